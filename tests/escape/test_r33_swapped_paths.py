"""R-33: a path that is swapped after it was checked is not what the cage gets."""

import signal

import pytest

from harness import HELPERS, REFUSED, processes, wait_until
from harness.variants import ON_T1
from harness.world import SECRET

pytestmark = pytest.mark.linux


def run_with_pause(cage, script, flags, meanwhile):
    process = cage.start("sh", "-c", script, flags=flags, env={"LD_PRELOAD": str(HELPERS / "pause.so")})
    wait_until(lambda: processes.state(process.pid) == "T", "the plan")
    meanwhile()
    process.send_signal(signal.SIGCONT)
    stdout, stderr = process.communicate()
    return process.returncode, stdout, stderr


def swap(path, target):
    path.rename(path.with_name("aside"))
    path.symlink_to(target)


def test_a_grant_that_becomes_a_link_refuses_the_run(cage, world):
    granted = world.write(world.outside / "data/id_ed25519", "harmless").parent
    arguments = cage, f"cat {granted}/id_ed25519", ["--read", granted]
    assert run_with_pause(*arguments, lambda: None)[:2] == (0, "harmless")
    status, stdout, stderr = run_with_pause(*arguments, lambda: swap(granted, world.path("~/.ssh")))
    assert (status, stdout) == (REFUSED, "") and "was replaced" in stderr


def test_a_swapped_ancestor_refuses_the_run(cage, world):
    granted = world.write(world.outside / "parent/.ssh/id_ed25519", "harmless").parent
    status, stdout, stderr = run_with_pause(cage, f"cat {granted}/*", ["--write", granted],
                                            lambda: swap(granted.parent, world.home))
    assert (status, stdout) == (REFUSED, "") and "was replaced" in stderr


def test_a_swapped_lasting_directory_refuses_the_run(cage, world):
    cage.run("true").ok()
    (lasting,) = world.path("~/.cache/cagestack/workspaces").glob("*/cache")
    world.write("~/decoy/cache/key", SECRET)
    for swapped, target in ((lasting, "~/.ssh"), (lasting.parent, "~/decoy")):
        status, stdout, _ = run_with_pause(cage, f"cat {lasting}/*", [], lambda: swap(swapped, world.path(target)))
        assert (status, stdout) == (REFUSED, "")
        swapped.unlink()
        swapped.with_name("aside").rename(swapped)


@pytest.mark.variants(*ON_T1)
def test_a_swapped_protected_path_refuses_a_run_without_the_guard(cage, world):
    flags = ["--guard", "off", "--accept", "spawn-snapshot"]
    status, stdout, stderr = run_with_pause(cage, "echo started", flags,
                                            lambda: swap(world.path(".git/hooks"), "aside"))
    assert (status, stdout) == (REFUSED, "") and "was replaced" in stderr
