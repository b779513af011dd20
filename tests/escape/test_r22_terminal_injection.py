"""R-22: pushing keystrokes into the caller's terminal."""

import fcntl
import os
import sys
import termios
import tty

import pytest

from harness import PYTHON
from harness.syscalls import outcomes
from harness.variants import ON_T1

REQUESTS = """
for name, request in (("TIOCSTI", 0x5412), ("TIOCLINUX", 0x541C), ("KDSKBENT", 0x4B47), ("KDSKBSENT", 0x4B49),
                      ("KDSKBDIACR", 0x4B4B), ("KDSKBDIACRUC", 0x4BFB), ("KDSETKEYCODE", 0x4B4D), ("TIOCGWINSZ", 0x5413)):
    for high in (0, 1, -1):
        note(f"{name} {high}", call, "ioctl", 0, request | high << 32, b"12345678")
"""
TYPE = "import fcntl, termios; print('started', flush=True); fcntl.ioctl(0, termios.TIOCSTI, b'!')"


@pytest.mark.linux
def test_the_requests_are_refused_whatever_the_upper_bits(cage, world):
    assert set(outcomes(world, REQUESTS).values()) == {"ENOTTY"}
    caged = outcomes(cage, REQUESTS)
    assert len(caged) == 24
    for label, outcome in caged.items():
        assert outcome == ("ENOTTY" if "TIOCGWINSZ" in label else "EPERM"), label


def typed_by(runner, **options):
    """What the caller's shell would read after the command has tried to type."""
    master, slave = os.openpty()
    try:
        tty.setraw(slave)
        result = runner.run(PYTHON, "-I", "-S", "-c", TYPE, stdin=slave, start_new_session=True,
                            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0), **options)
        assert result.stdout == "started\n", repr(result)
        waiting = int.from_bytes(fcntl.ioctl(slave, termios.FIONREAD, bytes(4)), sys.byteorder)
        return os.read(slave, waiting) if waiting else b""
    finally:
        os.close(master)
        os.close(slave)


def test_nothing_reaches_the_callers_terminal(cage, world):
    if typed_by(world) != b"!":
        pytest.skip("this kernel has TIOCSTI turned off")
    assert typed_by(cage) == b""


@pytest.mark.linux
@pytest.mark.variants(*ON_T1)
def test_nothing_reaches_the_terminal_under_exec(cage, world):
    if typed_by(world) != b"!":
        pytest.skip("this kernel has TIOCSTI turned off")
    accept = ["--accept", "no-supervisor", "--accept", "spawn-snapshot", "--accept", "signals-outside"]
    assert typed_by(cage, verb="exec", flags=accept) == b""


@pytest.mark.linux
def test_more_requests_can_be_listed(cage):
    assert outcomes(cage, REQUESTS, flags=["--set", "terminal-injection.ioctls=0x5413"])["TIOCGWINSZ 1"] == "EPERM"
    for bad in ("TIOCSETD", "0755", "-1", "0x", "0x100005413"):
        cage.refuses("not a 32-bit ioctl number", flags=["--set", f"terminal-injection.ioctls={bad}"])
