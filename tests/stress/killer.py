"""Usage: killer.py SEED ROUNDS COMMAND...

Starts the run again and again, kills one or two of cagestack's processes at a random moment, and
fails if anything outlives that. It must be the first process of a PID namespace, and so sees them all.
"""

import collections
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path


def living():
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            name, _, rest = (entry / "stat").read_text().partition("(")[2].rpartition(")")
        except OSError:
            continue
        if entry.name != "1" and rest.split()[0] not in "ZX":
            found[int(entry.name)] = name
    return found


def await_silence(what):
    deadline = time.monotonic() + 30
    while True:
        try:
            if os.waitpid(-1, os.WNOHANG)[0] != 0:
                continue
        except ChildProcessError:
            return
        if time.monotonic() > deadline:
            sys.exit(f"{what} left {living()}")
        time.sleep(0.002)


def start(command):
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def time_to_start(command):
    began = time.monotonic()
    process = start(command)
    assert process.stdout.readline() == b"up\n", "the control run did not start"
    taken = time.monotonic() - began
    assert len(living()) > 3, "the control run has no process to leave behind"
    process.terminate()
    process.communicate()
    await_silence("the control run")
    return taken


def kill_one(process, chance):
    """Returns the victim's place in the order of starting. Until it is executed, the command is ours too."""
    ours = sorted({process.pid} | {pid for pid, name in living().items() if name.startswith("cage")})
    index = int(chance.random() * len(ours))
    try:
        os.kill(ours[index], signal.SIGKILL)
    except ProcessLookupError:
        process.kill()
    return index


def ends_within(process, seconds):
    try:
        process.wait(seconds)
    except subprocess.TimeoutExpired:
        return False
    return True


def main():
    assert os.getpid() == 1, "not in a PID namespace of its own"
    chance, rounds, command = random.Random(int(sys.argv[1])), int(sys.argv[2]), sys.argv[3:]
    span = min(time_to_start(command) for _ in range(2))
    hits = collections.Counter()
    for number in range(rounds):
        process = start(command)
        if number % 4 == 0:
            process.stdout.readline()
        time.sleep(chance.uniform(0, span))
        victim = kill_one(process, chance)
        if number % 3 == 0:
            process.kill()
        # A helper of the set-up may have done its work already. The run goes on, and is hit again.
        if number % 4 != 0 and not ends_within(process, 3):
            hits[victim] += 1
            victim = kill_one(process, chance)
        hits[victim] += 1
        if not ends_within(process, 30):
            sys.exit(f"round {number}: the run went on without process {victim}: {living()}")
        assert process.returncode in (-signal.SIGKILL, 125, 128 + signal.SIGKILL), f"round {number}: {process}"
        await_silence(f"round {number}: killing process {victim}")
        process.stdout.close()
    print(dict(sorted(hits.items())))


main()
