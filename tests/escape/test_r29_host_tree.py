"""On T1 the host's tree stays mounted beneath the cage's root, and nothing leads to it."""

import pytest

from harness.holding import hold, release
from harness.variants import ON_T1
from harness.world import SECRET

pytestmark = [pytest.mark.linux, pytest.mark.variants(*ON_T1)]


def test_no_dots_or_proc_link_lead_to_it(cage, world):
    """It asks only for metadata, which Landlock would not refuse."""
    starts = "/ . /usr /tmp /dev/pts /proc /proc/[0-9]*/root /proc/[0-9]*/cwd /proc/[0-9]*/fd/* /proc/1/task/*/root"
    script = f"""for start in {starts}; do for up in '' /.. {'/..' * 20}; do
        test -e $start$up{world.outside} && echo $start$up; done; done; true"""
    assert cage.sh(script).ok().stdout == ""
    assert "/proc/1/" not in (found := cage.sh(script, flags=["--read", world.outside]).ok().stdout)
    assert "/usr/..\n" in found


def test_a_directory_moved_out_of_a_grant_has_no_parent(cage, world):
    world.write("inner/file")
    world.write(world.outside / "secret", SECRET)
    running = hold(cage, before="cd inner", after="ls; ls ..; cat ../secret; echo >../planted")
    world.path("inner").rename(world.outside / "inner")
    assert release(running).stdout == "file\n"
    assert not (world.outside / "planted").exists()


def test_the_mount_table_lists_only_the_cages_own(cage):
    points = [line.split()[4] for line in cage.run("cat", "/proc/self/mountinfo").ok().stdout.splitlines()]
    assert points.count("/") == points.count("/proc") == 1
