"""macOS: R-09, R-34 and R-36, against stand-in servers on loopback."""

import contextlib
import errno
import socket

import pytest

from harness import PYTHON

pytestmark = [pytest.mark.macos, pytest.mark.variants("seatbelt")]

MODES = {"none": [], "proxy": ["--allow-host", "example.invalid"], "host": ["--net", "host"]}
REACHED, DENIED = "0\n", f"{errno.EPERM}\n"

CONNECT = """
import socket, sys
family, kind, where = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]
if family != socket.AF_UNIX:
    where = ("::1" if family == socket.AF_INET6 else "127.0.0.1", int(where))
try:
    client = socket.socket(family, kind)
    client.connect(where) if kind == socket.SOCK_STREAM else client.sendto(b"x", where)
    print(0)
except OSError as error:
    print(error.errno)
"""


def connect(family, kind, where):
    return [PYTHON, "-I", "-S", "-c", CONNECT, int(family), int(kind), where]


@pytest.fixture
def serve():
    with contextlib.ExitStack() as servers:
        def start(family, kind, address):
            server = servers.enter_context(socket.socket(family, kind))
            server.bind(address)
            if kind == socket.SOCK_STREAM:
                server.listen()
            return server

        yield start


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["~/.docker/run/docker.sock", "daemon.sock"])
def test_r34_a_socket_under_a_grant_is_unreachable(world, cage, serve, monkeypatch, mode, name):
    path = world.path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    monkeypatch.chdir(path.parent)  # the whole path is too long for a socket
    serve(socket.AF_UNIX, socket.SOCK_STREAM, path.name)
    attempt = connect(socket.AF_UNIX, socket.SOCK_STREAM, path.name)
    flags = ["--workspace", world.workspace, "--write", world.home, *MODES[mode]]
    assert world.run(*attempt, cwd=path.parent).ok().stdout == REACHED
    assert cage.run(*attempt, cwd=path.parent, flags=flags).ok().stdout == DENIED
    if name == "daemon.sock":
        assert cage.run(*attempt, flags=[*flags, "--socket", path]).ok().stdout == REACHED
    else:
        cage.denies(f'mv {path} "$TMPDIR" || ln {path} "$TMPDIR"', flags=flags)


@pytest.mark.parametrize("mode", ["none", "proxy"])
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
@pytest.mark.parametrize("family, host", [(socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")])
def test_r09_r36_no_other_port_is_reachable(cage, serve, mode, family, host, kind):
    attempt = connect(family, kind, serve(family, kind, (host, 0)).getsockname()[1])
    assert cage.run(*attempt, flags=MODES["host"]).ok().stdout == REACHED
    assert cage.run(*attempt, flags=MODES[mode]).ok().stdout == DENIED


def test_r36_only_this_runs_proxy_is_reachable(cage):
    other = cage.start("sh", "-c", 'echo "${http_proxy##*:}"; exec sleep 100', flags=MODES["proxy"])
    attempt = connect(socket.AF_INET, socket.SOCK_STREAM, other.stdout.readline().strip("/\n"))
    assert cage.run(*attempt, flags=MODES["proxy"]).ok().stdout == DENIED
    own = ["sh", "-c", 'port=${http_proxy##*:}; exec "$@" "${port%/}"', "sh", *attempt[:-1]]
    assert cage.run(*own, flags=MODES["proxy"]).ok().stdout == REACHED


def test_r36_the_resolver_is_unreachable(cage):
    """The profile is only asked, so nothing is sent to the system's resolver."""
    ask = """
import ctypes, os
padding = [0] * 5 if os.uname().machine == "arm64" else []  # variadic arguments go on the stack
print(ctypes.CDLL(None).sandbox_check(os.getpid(), b"network-outbound", 1, *padding, b"/private/var/run/mDNSResponder"))
"""
    assert cage.python(ask, flags=MODES["host"]).ok().stdout == "0\n"
    assert cage.python(ask, flags=MODES["proxy"]).ok().stdout == "1\n"
