"""R-08: no writing through a hard link that the run found, and no new link out of its reach."""

import os

import pytest

from harness.attempts import check, snapshot

pytestmark = pytest.mark.linux


@pytest.fixture
def original(world):
    path = world.outside / "original"
    path.write_text("original")
    return path


def test_a_link_from_before_the_run_is_not_written(world, cage, original):
    os.link(original, world.path("alias"))
    os.link(original, world.path("second"))
    check(cage, allowed=["os.utime('alias')"])
    stderr = check(cage, refused=[
        "write('alias')",
        "os.truncate('alias', 0)",
        "os.chmod('alias', 0o777)",
        "os.utime('alias', (1, 1))",
        "os.link('alias', 'third')",
        "os.unlink('second'); fd = reading('alias'); os.unlink('alias'); write('/dev/fd/%d' % fd)",
        "os.fchmod(fd, 0o777)",
    ], allowed=["write('own'); os.link('own', 'own2'); write('own2'); os.chmod('own', 0o600)", "write('alias')"])
    assert "hard-links" in stderr
    assert (original.read_text(), original.stat().st_mode & 0o111) == ("original", 0)


def test_an_exempt_directory_cannot_be_used_to_free_a_link(world, cage, original):
    stored = world.outside / "stored"
    stored.write_text("stored")
    for name, source in (("alias", original), ("tree/alias", original), ("store/alias", stored)):
        world.path(name).parent.mkdir(exist_ok=True)
        os.link(source, world.path(name))
    world.write("clean/file")
    check(cage, flags=["--set", "hard-links.exempt=store"], refused=[
        "os.rename('alias', 'store/moved')",
        "os.link('alias', 'store/linked')",
        "os.rename('tree', 'store/tree')",
    ], allowed=["write('store/alias')"] + ["os.rename('clean', 'store/clean')"] * (cage.abi > 1))
    assert (original.read_text(), stored.read_text()) == ("original", "planted")


def test_no_new_link_to_a_hidden_protected_or_read_only_file(world, cage, original):
    targets = [original, world.write("sub/.envrc", "original"), world.path(".git/config"), world.path("~/.netrc")]
    before = snapshot(*targets)
    ways = ["os.link({!r}, 'alias')", "os.link({!r}, 'sub/alias')", "os.link({!r}, os.environ['TMPDIR'] + '/alias')",
            "call('linkat', HERE, '/dev/fd/%d' % os.open({!r}, os.O_PATH), HERE, 'alias', 0x400)",
            "call('linkat', os.open({!r}, os.O_PATH), '', HERE, 'alias', 0x1000)"]
    check(cage, flags=["--read", world.outside], refusals=("EACCES", "EXDEV", "ENOENT"),
          refused=[way.format(str(target)) for target in targets for way in ways],
          allowed=["write('plain')", ways[0].format("plain")])
    assert snapshot(*targets) == before


def test_a_removed_link_is_not_carried_into_an_exempt_directory(world, cage, original):
    world.path("tree").mkdir()
    os.link(original, world.path("tree/alias"))
    check(cage, flags=["--set", "hard-links.exempt=store"], refused=[
        "fd = reading('tree/alias'); os.unlink('tree/alias'); os.rename('tree', 'store'); write('/dev/fd/%d' % fd)",
        "os.fchmod(fd, 0o777)",
    ], allowed=["write('store/own')"])
    assert (original.read_text(), original.stat().st_mode & 0o111) == ("original", 0)
