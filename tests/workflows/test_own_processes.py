"""The processes that speed up a start and an end do their work, and go."""

import json
import os
import signal
import time

import pytest

from harness import HELPERS, PYTHON, REFUSED, processes, wait_until

pytestmark = [pytest.mark.linux, pytest.mark.variants("t1")]

ADOPT_ORPHANS = """
import ctypes, os, subprocess, sys
PR_SET_CHILD_SUBREAPER = 36
assert ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
print(subprocess.run(sys.argv[1:]).returncode)
try:
    while True:
        os.wait()
except ChildProcessError:
    print("none left")
"""


def paused_before_building(cage):
    run = cage.start("echo", "started", env={"LD_PRELOAD": str(HELPERS / "pause.so")})
    wait_until(lambda: processes.state(run.pid) == "T", "the plan")
    (builder,) = processes.children(run.pid)
    return run, builder


def test_a_scout_that_is_killed_does_not_lower_the_tier(world):
    def explain(number):
        env = {"LD_PRELOAD": str(HELPERS / "killed-scout.so"), "SCOUT_SIGNAL": str(int(number))}
        return world.cagestack("explain", "--json", env=env)

    assert json.loads(explain(signal.SIGSYS).ok().stdout)["tier"] == "t2"
    killed = explain(signal.SIGKILL)
    assert killed.returncode == REFUSED and "try again" in killed.stderr


def test_a_builder_that_dies_refuses_the_run(cage):
    run, _ = paused_before_building(cage)
    run.send_signal(signal.SIGCONT)
    assert (run.communicate()[0], run.returncode) == ("started\n", 0)

    run, builder = paused_before_building(cage)
    os.kill(builder, signal.SIGKILL)
    processes.wait_for_end(builder)
    run.send_signal(signal.SIGCONT)
    stdout, stderr = run.communicate()
    assert (stdout, run.returncode) == ("", REFUSED) and "builder" in stderr


def test_the_builder_ends_with_a_killed_supervisor(cage):
    run, builder = paused_before_building(cage)
    run.kill()
    run.communicate()
    processes.wait_for_end(builder)


def test_a_builder_that_is_held_up_ends_with_a_killed_supervisor(cage):
    run, builder = paused_before_building(cage)
    wait_until(lambda: processes.state(builder) == "S", "the builder to wait")
    os.kill(builder, signal.SIGSTOP)
    run.kill()
    try:
        processes.wait_for_end(builder)
    finally:
        if processes.state(builder) == "T":
            os.kill(builder, signal.SIGKILL)
    run.communicate()


def test_a_slow_builder_takes_nothing_from_the_process_limit(cage):
    source = """
import itertools, os, signal
for count in itertools.count():
    try:
        if os.fork() == 0:
            signal.pause()
    except BlockingIOError:
        break
print(count)
"""
    flags = ["--set", "limits.processes=10"]
    run = cage.start(PYTHON, "-c", source, flags=flags, env={"LD_PRELOAD": str(HELPERS / "pause.so")})
    wait_until(lambda: processes.state(run.pid) == "T", "the plan")
    (builder,) = processes.children(run.pid)
    os.kill(builder, signal.SIGSTOP)
    run.send_signal(signal.SIGCONT)
    time.sleep(0.5)
    os.kill(builder, signal.SIGCONT)
    assert run.communicate()[0] == cage.python(source, flags=flags).ok().stdout


def test_exec_hands_the_command_no_child(cage):
    flags = ["--accept", "no-supervisor", "--accept", "spawn-snapshot", "--accept", "signals-outside"]
    source = "import os\ntry: os.waitpid(-1, os.WNOHANG | 0x40000000)\nexcept ChildProcessError: print('none')"
    assert cage.python(source, flags=flags, verb="exec").ok().stdout == "none\n"


@pytest.mark.variants("t1", "t2")
@pytest.mark.parametrize("flags, status", [([], 7), (["--read", "absent"], REFUSED)])
def test_whatever_outlasts_the_supervisor_ends_by_itself(cage, flags, status):
    result = cage.world.run(PYTHON, "-I", "-S", "-c", ADOPT_ORPHANS, *cage.argv("sh", "-c", "exit 7", flags=flags))
    assert result.ok().stdout == f"{status}\nnone left\n"


def test_a_layout_of_many_messages_arrives_whole(cage, world):
    granted = [world.write(world.outside / f"{number:0200}" / "file", f"{number} ") for number in range(100)]
    hidden = world.write(granted[-1].with_name("hidden"), "secret")
    flags = [word for path in granted for word in ("--read", path.parent)] + ["--hide", hidden]
    assert cage.sh(f"cat {world.outside}/*/*", flags=flags).ok().stdout.split() == [*map(str, range(100))]
