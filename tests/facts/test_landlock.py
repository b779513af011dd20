"""What Landlock stops, and what it leaves to mounts, seccomp and the guard."""

import pytest

pytestmark = pytest.mark.linux


def test_attributes_and_metadata_are_not_covered(holds):
    holds("""
        put("file")
        watcher = libc.inotify_init()
        landlock(CHANGES | READ_FILE)
        assert outcome(open, "file") == "EACCES"
        os.chmod("file", 0o600)
        os.chown("file", -1, os.getgid())
        os.utime("file", (1, 1))
        assert outcome(os.setxattr, "file", "user.a", b"b") in ("ok", "ENOTSUP")
        assert os.fstat(os.open("file", os.O_PATH)).st_mtime == 1
        assert libc.inotify_add_watch(watcher, b"file", 2) >= 0
    """, abi=1)


def test_without_the_truncate_right_any_file_can_be_emptied(holds):
    holds("""
        put("closed"), put("readable"), put("mode3")
        landlock(CHANGES | READ_FILE, grants={"readable": READ_FILE})
        os.truncate("closed", 0)
        os.open("readable", os.O_RDONLY | os.O_TRUNC)
        os.open("mode3", 3 | os.O_TRUNC)
        assert [os.path.getsize(name) for name in ("closed", "readable", "mode3")] == [0, 0, 0]
    """, abi=1)


def test_the_truncate_right_covers_every_way(holds):
    holds("""
        put("file")
        landlock(TRUNCATE)
        assert outcome(os.truncate, "file", 0) == "EACCES"
        assert outcome(os.open, "file", os.O_RDONLY | os.O_TRUNC) == "EACCES"
        assert os.path.getsize("file") == 1
    """, abi=3)


def test_without_refer_nothing_moves_between_directories(holds):
    holds("""
        put("a/file"), put("b/other")
        landlock(CHANGES, grants={".": CHANGES})
        assert outcome(os.rename, "a/file", "b/file") == "EXDEV"
        assert outcome(os.link, "a/file", "b/file") == "EXDEV"
        os.rename("a/file", "a/renamed")
    """, abi=1)


def test_a_link_cannot_gain_rights(holds):
    holds("""
        put("closed/file"), put("open/file")
        landlock(CHANGES | REFER, grants={"open": CHANGES | REFER})
        assert outcome(os.link, "closed/file", "open/link") == "EXDEV"
        os.link("open/file", "open/link")
    """, abi=2)


def test_rights_add_up_along_a_path_and_across_mounts(holds):
    holds("""
        put("top/inner/file"), put("elsewhere/file")
        enter_namespaces()
        bind("elsewhere", "top/inner")
        landlock(WRITE_FILE | READ_FILE, grants={"top": WRITE_FILE, "top/inner": READ_FILE})
        assert outcome(open, "top/inner/file", "w") == "ok"
        assert outcome(open, "elsewhere/file", "w") == "EACCES"
    """, abi=1, namespaces=True)


def test_a_domain_cannot_inspect_a_process_outside_it(holds):
    holds("""
        def inspect():
            environment = f"/proc/{os.getppid()}/environ"
            assert outcome(open, environment) == "ok"
            landlock(WRITE_FILE)
            assert outcome(open, environment) == "EACCES"
            assert outcome(call, "ptrace", 0x4206, os.getppid()) == "EPERM"
            assert outcome(open, f"/proc/{os.getppid()}/cmdline") == "ok"
        in_child(inspect)
    """, abi=1)


def test_a_domain_can_set_the_limits_of_a_process_outside_it(holds):
    holds("""
        import resource
        def lower():
            landlock(WRITE_FILE)
            resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE, (77, 77))
        in_child(lower)
        assert resource.getrlimit(resource.RLIMIT_NOFILE) == (77, 77)
    """, abi=1)


def test_a_tcp_rule_misses_listen_without_bind(holds):
    holds("""
        enter_namespaces(NEWNET)
        landlock(net=3)
        assert outcome(socket.socket().bind, ("127.0.0.1", 0)) == "EACCES"
        socket.socket().listen()
    """, abi=4, namespaces=True)


def test_the_signal_scope_shows_in_a_null_signal(holds):
    holds("""
        def probe():
            os.kill(os.getppid(), 0)
            landlock(scoped=SCOPE_SIGNAL)
            assert outcome(os.kill, os.getppid(), 0) == "EPERM"
            os.kill(os.getpid(), 0)
        in_child(probe)
    """, abi=6)


def test_the_abstract_scope_spares_the_domains_own_sockets(holds):
    holds("""
        before = listen("")
        landlock(scoped=SCOPE_ABSTRACT)
        after = listen("")
        assert outcome(connect, before.getsockname()) == "EPERM"
        connect(after.getsockname())
    """, abi=6)


def test_a_scope_layer_that_grants_refer_lets_files_move(holds):
    holds("""
        put("a/file"), put("b/other")
        landlock(REFER, scoped=SCOPE_SIGNAL, grants={"/": REFER})
        landlock(CHANGES | REFER, grants={".": CHANGES | REFER})
        os.rename("a/file", "b/file")
    """, abi=6)


def test_file_rights_do_not_cover_connecting(holds):
    holds("""
        server = listen("socket")
        landlock(CHANGES | READ_FILE)
        connect("socket")
    """, abi=1)


def test_resolve_unix_spares_the_domains_own_sockets(holds):
    holds("""
        before = listen("before")
        landlock(RESOLVE_UNIX)
        after = listen("after")
        assert outcome(connect, "before") == "EACCES"
        connect("after")
    """, abi=9)
