"""What the tests share: a throw-away user's world, and the cage that runs in it."""

import os
import shutil
import time
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["CAGESTACK_BUILD"])
HELPERS = BUILD / "helpers"
PYTHON = "/usr/bin/python3"
REFUSED = 125


def need(*programs):
    for program in programs:
        if shutil.which(program) is None:
            pytest.skip(f"{program} is not installed")


def wait_until(condition, what, seconds=30):
    """The limit only ends a hang; no test measures time."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
