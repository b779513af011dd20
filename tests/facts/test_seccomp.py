"""What the seccomp filter relies on."""

import pytest

pytestmark = pytest.mark.linux


def test_ioctl_ignores_the_upper_half_of_its_request(holds):
    holds("""
        import termios
        read_end, write_end = os.pipe()
        os.write(write_end, b"abc")
        waiting = ctypes.c_int()
        call("ioctl", read_end, termios.FIONREAD | 1 << 32, ctypes.byref(waiting))
        assert waiting.value == 3
    """)


def test_threads_start_when_clone3_is_absent(holds):
    holds("""
        import threading
        filter_call(NUMBERS["clone3"], ERRNO | errno.ENOSYS)
        ran = threading.Event()
        threading.Thread(target=ran.set).start()
        assert ran.wait(30)
    """)


def test_flags_are_checked_before_the_program_is_read(holds):
    holds("""
        assert outcome(call, "seccomp", 1, NEW_LISTENER, 0) == "EFAULT"
        assert outcome(call, "seccomp", 1, 1 << 30, 0) == "EINVAL"
    """)


def test_there_is_one_listener_until_it_is_closed(holds):
    holds("""
        listener = filter_call(NUMBERS["kcmp"], NOTIFY, NEW_LISTENER)
        assert outcome(filter_call, NUMBERS["kcmp"], NOTIFY, NEW_LISTENER) == "EBUSY"
        os.close(listener)
        filter_call(NUMBERS["kcmp"], NOTIFY, NEW_LISTENER)
    """)


def test_a_notifying_call_fails_once_the_listener_is_closed(holds):
    holds("""
        call("unshare", 0)
        os.close(filter_call(NUMBERS["unshare"], NOTIFY, NEW_LISTENER))
        assert outcome(call, "unshare", 0) == "ENOSYS"
    """)


def test_a_listener_cannot_be_reopened_and_does_not_survive_exec(holds):
    holds("""
        listener = filter_call(NUMBERS["kcmp"], NOTIFY, NEW_LISTENER)
        assert not os.get_inheritable(listener)
        assert outcome(os.open, f"/proc/self/fd/{listener}", os.O_RDWR) in ("ENXIO", "EACCES")
    """)


def test_a_later_filter_cannot_allow_what_an_earlier_one_refuses(holds):
    holds("""
        filter_call(NUMBERS["unshare"], ERRNO | errno.EPERM)
        filter_call(NUMBERS["unshare"], NOTIFY, NEW_LISTENER)
        filter_call(NUMBERS["unshare"], ALLOW)
        assert outcome(call, "unshare", 0) == "EPERM"
    """)


def test_a_datagram_pair_can_send_to_a_path(holds):
    holds("""
        server = listen("socket", socket.SOCK_DGRAM)
        for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW):
            socket.socketpair(socket.AF_UNIX, kind)[0].sendto(b"hello", "socket")
            assert server.recv(9) == b"hello"
    """)


@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_SEQPACKET"])
def test_a_connected_pair_cannot_be_aimed_again(holds, kind):
    holds(f"""
        server, datagrams = listen("socket", socket.{kind}), listen("datagrams", socket.SOCK_DGRAM)
        one, other = socket.socketpair(socket.AF_UNIX, socket.{kind})
        for peer_is_open in (True, False):
            outcome(one.sendto, b"hello", "datagrams")
            assert outcome(one.connect, "socket") == "EISCONN"
            other.close()
        assert outcome(datagrams.recv, 9, socket.MSG_DONTWAIT) == "EAGAIN"
    """)
