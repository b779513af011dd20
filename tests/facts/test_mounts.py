"""What mounts and namespaces hold, and how they fail."""

import functools

import pytest

pytestmark = pytest.mark.linux


@pytest.fixture
def holds(holds):
    return functools.partial(holds, namespaces=True)


def test_a_read_only_mount_stops_attribute_changes_but_not_connecting(holds):
    holds("""
        put("dir/file")
        server = listen("dir/socket")
        enter_namespaces()
        bind_read_only("dir")
        assert outcome(os.chmod, "dir/file", 0o600) == outcome(os.truncate, "dir/file", 0) == "EROFS"
        connect("dir/socket")
    """)


def test_capabilities_can_clear_read_only_under_landlock(holds):
    holds("""
        put("dir/file")
        enter_namespaces()
        bind_read_only("dir")
        landlock(MAKE_REG)
        assert outcome(bind, "dir", "dir") == "EPERM"
        set_read_only("dir", False)
        put("dir/file", "changed")
    """, abi=1)


def test_the_parent_of_a_mount_can_be_renamed(holds):
    holds("""
        put("git/config")
        enter_namespaces()
        bind_read_only("git/config")
        assert outcome(put, "git/config") == "EROFS"
        os.rename("git", "away")
        put("git/config")
    """)


def test_a_pin_splits_renames_unless_it_is_buried(holds):
    holds("""
        put("tree/git/config"), put("tree/file")
        enter_namespaces()
        bind("tree/git", "tree/git")
        assert outcome(os.rename, "tree/git", "tree/away") == "EBUSY"
        assert outcome(os.rename, "tree/file", "tree/git/file") == "EXDEV"
        bind("tree", "tree")
        assert outcome(os.rename, "tree/git", "tree/away") == "EBUSY"
        os.rename("tree/file", "tree/git/file")
    """)


def test_a_symlink_can_be_pinned(holds):
    holds("""
        os.symlink("nowhere", "link")
        enter_namespaces()
        CLONE, NO_FOLLOW, FROM_DESCRIPTOR = 1, 0x100, 4
        call("move_mount", call("open_tree", AT_FDCWD, b"link", CLONE | NO_FOLLOW), b"", AT_FDCWD, b"link", FROM_DESCRIPTOR)
        assert outcome(os.unlink, "link") == "EBUSY"
        assert os.readlink("link") == "nowhere"
    """)


def test_a_mask_goes_when_the_host_replaces_the_file_and_mountinfo_tells(holds):
    holds("""
        import select
        put("secret", "old"), put("new", "new"), put("mask", "")
        ours, theirs = socket.socketpair()
        if os.fork() == 0:
            ours.close()
            if theirs.recv(1):
                os.rename("new", "secret")
            os._exit(0)
        enter_namespaces()
        bind("mask", "secret")
        mounts, watch = open("/proc/self/mountinfo"), select.poll()
        watch.register(mounts, select.POLLPRI)
        assert open("secret").read() == "" and not watch.poll(0)
        ours.send(b"!")
        os.wait()
        assert open("secret").read() == "new" and watch.poll(0)
    """)


def test_a_working_directory_from_before_bypasses_a_mount(holds):
    holds("""
        put("dir/file")
        path = os.path.abspath("dir")
        enter_namespaces()
        os.chdir(path)
        bind_read_only(path)
        assert outcome(put, path + "/file") == "EROFS"
        put("file")
    """)


def test_a_hard_link_cannot_cross_mounts(holds):
    holds("""
        put("dir/file")
        enter_namespaces()
        bind_read_only("dir")
        assert outcome(os.link, "dir/file", "link") == "EXDEV"
    """)


def test_a_pid_namespace_ends_with_its_first_process(holds):
    holds("""
        import signal
        read_end, write_end = os.pipe()
        enter_namespaces(NEWPID)
        def leave_a_daemon():
            if os.fork() == 0:
                os.setsid()
                signal.pause()
        in_child(leave_a_daemon)
        os.close(write_end)
        os.set_blocking(read_end, False)
        assert os.read(read_end, 1) == b""
    """)


def test_a_users_priority_covers_only_the_pid_namespace(holds):
    holds("""
        enter_namespaces(NEWPID)
        def compare():
            assert os.getpriority(os.PRIO_USER, 0) == os.nice(0)
        in_child(lambda: (os.nice(3), compare()))
    """)
