"""The limits module: each limit bites, and the command cannot raise it."""

import signal

import pytest

from harness import PYTHON
from harness.syscalls import outcomes


def limit(**values):
    return [word for name, value in values.items() for word in ("--set", f"limits.{name.replace('_', '-')}={value}")]


def test_limits_are_hard(cage):
    raise_each = """
import resource
for name in ("CPU", "NOFILE", "FSIZE", "CORE"):
    which = getattr(resource, "RLIMIT_" + name)
    soft, hard = resource.getrlimit(which)
    try:
        resource.setrlimit(which, (soft, hard + 1))
    except ValueError:
        print(soft, hard)
"""
    result = cage.python(raise_each, flags=limit(cpu=100, files=50, file_size="1M", core=0)).ok()
    assert result.stdout.splitlines() == ["100 100", "50 50", "1048576 1048576", "0 0"]


def test_cpu(cage):
    result = cage.sh("while :; do :; done", flags=limit(cpu=1, core=0))
    assert result.returncode - 128 in (signal.SIGKILL, signal.SIGXCPU), repr(result)


@pytest.mark.linux
def test_memory(cage):
    reserve = 'import mmap; note("map", mmap.mmap, -1, 400 << 20, mmap.MAP_PRIVATE)'
    assert outcomes(cage, reserve) == {"map": "ok"}
    assert outcomes(cage, reserve, flags=limit(memory="200M")) == {"map": "ENOMEM"}


@pytest.mark.linux
def test_processes(cage):
    fork_many = """
import signal
def fork_many():
    for _ in range(20):
        if os.fork() == 0:
            signal.pause()
note("fork", fork_many)
"""
    assert outcomes(cage, fork_many) == {"fork": "ok"}
    assert outcomes(cage, fork_many, flags=[*limit(processes=10), "--accept", "process-limit"]) == {"fork": "EAGAIN"}


def test_files(cage):
    open_many = 'note("open", lambda: [os.open(f"file{n}", os.O_CREAT | os.O_WRONLY) for n in range(40)])'
    assert outcomes(cage, open_many) == {"open": "ok"}
    assert outcomes(cage, open_many, flags=limit(files=20)) == {"open": "EMFILE"}


def test_file_size(cage, world):
    grow = """
file = os.open("big", os.O_CREAT | os.O_WRONLY)
note("write", lambda: [os.write(file, bytes(1024)) for _ in range(8)])
note("truncate", os.truncate, "big", 8192)
"""
    assert outcomes(cage, grow, flags=limit(file_size="4K")) == {"write": "EFBIG", "truncate": "EFBIG"}
    assert world.path("big").stat().st_size == 4096
    assert outcomes(cage, grow) == {"write": "ok", "truncate": "ok"}


def test_timeout(cage):
    assert cage.run("sleep", "1000", flags=limit(timeout=1)).returncode == 124
    cage.run("true", flags=limit(timeout=1000)).ok()
    cage.refuses('write "unlimited"', flags=limit(timeout=0))


def test_no_fork_leaves_threads(cage):
    start = """
import threading
note("thread", threading.Thread().start)
note("fork", lambda: os.fork() or os._exit(0))
note("spawn", os.posix_spawn, "/usr/bin/true", ["true"], {})
"""
    assert outcomes(cage, start) == {"thread": "ok", "fork": "ok", "spawn": "ok"}
    assert outcomes(cage, start, flags=limit(no_fork="true")) == {"thread": "ok", "fork": "EPERM", "spawn": "EPERM"}


@pytest.mark.linux
def test_no_other_programs(cage):
    execute = """
import glob
def in_child(start):
    child = os.fork()
    if child == 0:
        try:
            start()
        except OSError as error:
            os._exit(error.errno)
    if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
        raise OSError(status, "")
copy = os.memfd_create("copy")
os.write(copy, open("/bin/true", "rb").read())
loader = (glob.glob("/lib64/ld-linux*") + glob.glob("/lib/ld-linux*"))[0]
note("path", in_child, lambda: os.execv("/bin/true", ["true"]))
note("loader", in_child, lambda: os.execv(loader, [loader, "/bin/true"]))
note("memory", in_child, lambda: os.execve(copy, ["true"], {}))
"""
    assert list(outcomes(cage, execute).values()) == ["ok"] * 3
    assert list(outcomes(cage, execute, flags=limit(no_other_programs="true")).values()) == ["EACCES"] * 3


@pytest.mark.linux
def test_a_script_is_the_named_program(cage, world):
    script = world.write("script", f"#!{PYTHON} -IS\nprint('ran')\n", mode=0o755)
    assert cage.run(script, flags=limit(no_other_programs="true")).ok().stdout == "ran\n"
