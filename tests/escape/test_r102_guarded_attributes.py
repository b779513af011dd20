"""R-102: attributes change only where content may."""

import os

import pytest

from harness.attempts import REFUSALS, check, snapshot

pytestmark = pytest.mark.linux

BY_PATH = [
    "os.chmod({0!r}, 0o777)",
    "os.chmod({0!r}, 0o777, dir_fd=reading('.'))",
    "os.chmod('/dev/fd/%d' % os.open({0!r}, os.O_PATH), 0o777)",
    "name = fresh(); os.unlink(name); os.symlink({0!r}, name); os.chmod(name, 0o777)",
    "os.chown({0!r}, -1, os.getgid())",
    "os.lchown({0!r}, -1, os.getgid())",
    "call('fchownat', os.open({0!r}, os.O_PATH), '', -1, os.getgid(), 0x1000)",
    "os.utime({0!r}, (1, 1))",
    "os.utime({0!r})",
    "os.setxattr({0!r}, 'user.mark', b'1')",
    "os.setxattr({0!r}, 'user.mark', b'1', follow_symlinks=False)",
    "os.removexattr({0!r}, 'user.mark')",
]
BY_DESCRIPTOR = [
    "os.fchmod({0}, 0o777)",
    "os.fchown({0}, -1, os.getgid())",
    "os.utime({0}, (1, 1))",
    "os.setxattr({0}, 'user.mark', b'1')",
    "os.removexattr({0}, 'user.mark')",
    "flags = fcntl.ioctl({0}, 0x80086601, bytes(8)); fcntl.ioctl({0}, 0x40086602, flags)",
]
NEWER_CALLS = [
    "call('syscall', 452, HERE, {0!r}, 0o777, 0)",
    "call('syscall', 463, HERE, {0!r}, 0, 'user.mark', bytes(16), 16)",
    "call('syscall', 469, HERE, {0!r}, bytes(24), 24, 0)",
]


def supported(world, statements):
    """Leaves out what the file system under the tests cannot do at all."""
    probe = world.write("probe")
    try:
        os.setxattr(probe, "user.mark", b"1")
    except OSError:
        return [each for each in statements if "xattr" not in each and "ioctl" not in each]
    return statements


def test_attributes_outside_the_write_grants_stay(world, cage):
    readable = world.write(world.outside / "readable", "original")
    visible = [readable, world.outside, world.write("sub/.envrc"), world.path(".git/hooks")]
    unseen = [world.path("~/.ssh/id_ed25519"), world.path("~/.ssh"), world.write("~/ungranted")]
    world.write("plain")
    by_path, by_descriptor = supported(world, BY_PATH), supported(world, BY_DESCRIPTOR)
    before = snapshot(*visible, *unseen)
    refused = [way.format(str(path)) for path in visible + unseen for way in by_path + NEWER_CALLS]
    refused += [way.format(f"reading({str(path)!r})") for path in visible for way in by_descriptor]
    allowed = [way.format("plain") for way in by_path] + [way.format("reading('plain')") for way in by_descriptor]
    check(cage, refused, allowed, refusals=(*REFUSALS, "ENOENT"), flags=["--read", world.outside])
    assert snapshot(*visible, *unseen) == before


def test_an_inherited_descriptor_is_not_mistaken_for_a_private_file(world, cage):
    """On T1 the host's path of this file lies in the cage's private home."""
    target = world.write("~/input", "original")
    before = snapshot(target)
    with open(target) as stdin:
        check(cage, stdin=stdin, refused=["os.fchmod(0, 0o777)", "os.utime(0, (1, 1))", "write('/dev/stdin')"],
              allowed=["os.read(0, 1)", "os.fchmod(reading(fresh()), 0o777)"])
    assert snapshot(target) == before


@pytest.mark.as_root
@pytest.mark.variants("t1", "t2")
def test_root_cannot_change_a_granted_device(cage):
    mode = os.stat("/dev/null").st_mode & 0o777
    check(cage, refused=[f"os.chmod('/dev/null', {mode})", f"os.fchmod(os.open('/dev/null', os.O_RDWR), {mode})"],
          allowed=["write('/dev/null')", "os.chmod(fresh(), 0o600)"])
