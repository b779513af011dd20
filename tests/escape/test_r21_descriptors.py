"""R-21: only the standard streams and those named by --keep-fd are inherited."""

import contextlib
import fcntl
import os
import resource
import socket

import pytest

from harness.variants import ON_T1
from harness.world import SECRET

LIST_OPEN = """
import os, sys
def is_open(fd):
    try:
        return bool(os.fstat(fd))
    except OSError:
        return False
print(*filter(is_open, [*range(100), int(sys.argv[1])]))
"""


@pytest.fixture
def inherited(world):
    """The secret, open at a low number and at the highest."""
    with contextlib.ExitStack() as stack:
        low = stack.enter_context(open(world.path("~/.netrc"))).fileno()
        high = fcntl.fcntl(low, fcntl.F_DUPFD, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 1)
        stack.callback(os.close, high)
        yield low, high


def open_descriptors(cage, inherited, *flags, verb="run"):
    command = ["/usr/bin/python3", "-I", "-S", "-c", LIST_OPEN, str(inherited[1])]
    return list(map(int, cage.run(*command, flags=flags, verb=verb, pass_fds=inherited).ok().stdout.split()))


def test_inherited_descriptors_are_closed_at_any_number(cage, inherited):
    assert open_descriptors(cage, inherited) == [0, 1, 2]
    assert open_descriptors(cage, inherited, "--keep-fd", inherited[1]) == [0, 1, 2, inherited[1]]


@pytest.mark.linux
def test_exec_closes_them_too(cage, inherited):
    flags = ["--set", "files.workspace=read", "--accept", "no-supervisor", "--accept", "spawn-snapshot",
             "--accept", "signals-outside"]
    assert open_descriptors(cage, inherited, *flags, verb="exec") == [0, 1, 2]


@pytest.mark.linux
def test_a_stream_cannot_be_reopened_with_more_rights(cage, world):
    source = world.write(world.outside / "source", SECRET)
    with open(source) as stdin, open(world.outside / "sink", "w") as stdout:
        cage.sh("cat /dev/stdin >/dev/stdout && ! echo changed >/dev/stdin && ! cat /dev/fd/3 3>&1 >&2",
                stdin=stdin, stdout=stdout).ok()
    assert source.read_text() == (world.outside / "sink").read_text() == SECRET


@pytest.mark.linux
def test_an_inherited_ip_socket_must_be_accepted(cage):
    with socket.socket() as handed:
        flags = ["--keep-fd", handed.fileno()]
        cage.refuses("inherited-socket", flags=flags, pass_fds=[handed.fileno()])
        cage.refuses("inherited-socket", stdin=handed)
        cage.run("true", flags=[*flags, "--accept", "inherited-socket"], pass_fds=[handed.fileno()]).ok()


@pytest.mark.linux
@pytest.mark.variants(*ON_T1)
def test_an_inherited_directory_must_be_accepted(cage, world):
    directory = os.open(world.workspace, os.O_RDONLY)
    try:
        cage.refuses("inherited-directory", flags=["--keep-fd", directory], pass_fds=[directory])
    finally:
        os.close(directory)
