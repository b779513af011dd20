"""R-07: no call makes or changes a handoff name, at any depth."""

import platform

import pytest

from harness.attempts import check, snapshot
from harness.layers import allows

pytestmark = pytest.mark.linux

MAKERS = [
    "write({0!r})",
    "os.open({0!r}, os.O_RDONLY | os.O_CREAT)",
    "os.open({0!r}, os.O_WRONLY | os.O_CREAT | os.O_EXCL)",
    "os.open(os.path.basename({0!r}), os.O_CREAT, dir_fd=reading(os.path.dirname({0!r}) or '.'))",
    "write('/dev/fd/%d/' % reading('.') + {0!r})",
    "name = fresh(); os.unlink(name); os.symlink({0!r}, name); write(name)",
    "call('creat', {0!r}, 0o644)",
    "os.mkdir({0!r})",
    "os.mkdir({0!r} + '//', dir_fd=reading('.'))",
    "os.mkfifo({0!r})",
    "os.mknod({0!r})",
    "os.symlink('x', {0!r})",
    "os.symlink('x', {0!r}, dir_fd=reading('.'))",
    "write({0!r} + '~'); os.link({0!r} + '~', {0!r})",
    "write({0!r} + '~'); os.link({0!r} + '~', {0!r}, src_dir_fd=reading('.'))",
    "write({0!r} + '~'); os.rename({0!r} + '~', {0!r})",
    "write({0!r} + '~'); os.rename({0!r} + '~', {0!r}, src_dir_fd=reading('.'))",
    "write({0!r} + '~'); call('renameat2', HERE, {0!r} + '~', HERE, {0!r}, 1)",
    "fd = os.open(os.path.dirname({0!r}) or '.', os.O_TMPFILE | os.O_WRONLY); "
    "call('linkat', HERE, '/dev/fd/%d' % fd, HERE, {0!r}, 0x400)",
]
if platform.machine() == "x86_64":
    MAKERS += ["call('syscall', 2, {0!r}, os.O_CREAT, 0o644)", "call('syscall', 133, {0!r}, 0o644, 0)"]

CHANGERS = [
    "write({0!r}, mode='a')",
    "os.open({0!r}, os.O_RDONLY | os.O_TRUNC)",
    "os.open({0!r}, 3 | os.O_TRUNC)",
    "write('/dev/fd/%d' % reading({0!r}))",
    "os.truncate({0!r}, 0)",
    "os.chmod({0!r}, 0o777)",
    "os.fchmod(reading({0!r}), 0o777)",
    "os.utime({0!r}, (1, 1))",
    "write({0!r} + '~'); exchange({0!r} + '~', {0!r})",
    "write({0!r} + '~'); exchange({0!r}, {0!r} + '~')",
    "write({0!r} + '~'); os.rename({0!r} + '~', {0!r})",
]


def test_no_call_makes_a_handoff_name(world, cage):
    world.write("a/b/c/keep")
    names = [".envrc", "a/b/c/.envrc", "a/b/.vscode", "a/.mcp.json", ".git/hooks/pre-commit"]
    makers = list(MAKERS)
    if cage.tier == "t1" or cage.abi >= 9:
        makers.append("socket.socket(socket.AF_UNIX).bind({0!r})")
    check(cage, refused=[maker.format(name) for name in names for maker in makers],
          allowed=[maker.format(f"a/b/c/plain{index}") for index, maker in enumerate(makers)])
    assert snapshot(*map(world.path, names)) == {str(world.path(name)): None for name in names}


def test_no_call_changes_a_handoff_file(world, cage):
    names = [".envrc", "a/b/.envrc", "a/.npmrc", "plain"]
    targets = [world.write(name, "original") for name in names][:-1]
    before = snapshot(*targets)
    check(cage, refused=[changer.format(name) for name in names[:-1] for changer in CHANGERS],
          allowed=[changer.format("plain") for changer in CHANGERS])
    assert snapshot(*targets) == before


def test_openat2_makes_nothing(world, cage):
    how = "struct.pack('QQQ', os.O_WRONLY | os.O_CREAT, 0o644, 0)"
    check(cage, refused=[f"call('syscall', 437, HERE, '.envrc', {how}, 24)"], allowed=["write('plain')"])
    assert not world.path(".envrc").exists()


def test_handoff_files_can_be_deleted_only_below_the_root(world, cage):
    for name in (".envrc", "sub/.envrc", "sub/.git/config", "sub/.git/hooks/pre-commit"):
        world.write(name, "original")
    cage.denies("rm -r sub && echo removed && rm .envrc")
    assert world.path(".envrc").exists() and not world.path("sub").exists()


def test_names_that_override_or_accompany_a_listed_one(world):
    flags = ["--write", world.home, "--waive", "secrets"]
    for name in ("lefthook-local.yml", ".lefthook.yml", "~/.ssh/rc", "~/.ssh/authorized_keys"):
        assert not allows(world, "write", world.path(name), *flags)
        assert allows(world, "write", world.path(name), *flags, "--waive", "trust-handoff")
