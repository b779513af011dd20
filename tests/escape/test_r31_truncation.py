"""R-31: emptying a file that is not writable, which Landlock allows below ABI 3."""

import pytest

from harness.syscalls import outcomes

pytestmark = pytest.mark.linux

WAYS = ("truncate", "read-only", "no-access", "openat2", "reopen", "ftruncate")
EMPTY = """
ways = {
    "truncate": lambda path: os.truncate(path, 0),
    "read-only": lambda path: os.open(path, os.O_RDONLY | os.O_TRUNC),
    "no-access": lambda path: os.open(path, 3 | os.O_TRUNC),
    "openat2": lambda path: call("openat2", AT_FDCWD, path.encode(), struct.pack("3Q", os.O_TRUNC, 0, 0), 24),
    "reopen": lambda path: os.open(f"/proc/self/fd/{os.open(path, os.O_PATH)}", os.O_RDONLY | os.O_TRUNC),
    "ftruncate": lambda path: os.ftruncate(os.open(path, os.O_WRONLY), 0),
}
for directory in sys.argv[1:]:
    for name, empty in ways.items():
        note(f"{directory}/{name}", empty, f"{directory}/{name}")
"""


def attempt(cage, world, directories, flags):
    files = [world.write(f"{directory}/{way}", "kept") for directory in directories for way in WAYS]
    caged = outcomes(cage, EMPTY, *map(world.path, directories), flags=flags)
    assert len(caged) == len(files) and "ok" not in caged.values()
    assert {file.read_text() for file in files} == {"kept"}
    outcomes(world, EMPTY, *map(world.path, directories))
    assert {file.read_text() for file in files} == {""}


def test_a_file_that_is_not_writable_cannot_be_emptied(cage, world):
    attempt(cage, world, ["~/readable", "~/ungranted", "~/.ssh", ".git/hooks"], ["--read", world.path("~/readable")])


def test_a_writable_file_can_be_emptied(cage, world):
    files = [world.write(name, "old") for name in ("by-shell", "by-truncate")]
    cage.sh(": >by-shell && truncate -s 0 by-truncate").ok()
    assert [file.read_text() for file in files] == ["", ""]


def test_without_the_guard_nothing_opens_with_no_access(cage, world):
    attempt = """
note("open", os.open, sys.argv[1], 3)
note("openat2", call, "openat2", AT_FDCWD, sys.argv[1].encode(), struct.pack("3Q", 3, 0, 0), 24)
"""
    target = world.write("~/ungranted")
    flags = ["--guard", "off", "--accept", "spawn-snapshot", "--set", "files.workspace=read"]
    assert outcomes(world, attempt, target) == {"open": "ok", "openat2": "ok"}
    assert outcomes(cage, attempt, target, flags=flags) == {"open": "EACCES", "openat2": "ENOSYS"}


def test_without_the_guard_an_inherited_file_cannot_be_emptied(cage, world):
    attempt = 'note("truncate", os.truncate, "/proc/self/fd/0", 0)'
    flags = ["--guard", "off", "--accept", "spawn-snapshot", "--set", "files.workspace=read"]
    with world.write("~/input", "kept").open() as file:
        assert outcomes(cage, attempt, flags=flags, stdin=file) == {"truncate": "EACCES"}
        assert outcomes(world, attempt, stdin=file) == {"truncate": "ok"}
