"""Runs commands in a cage of one variant."""

import json

import pytest

from harness import PYTHON, REFUSED, variants

NEEDED_FLAGS = {}


class Cage:
    def __init__(self, world, variant):
        self.world = world
        self.variant = variant
        self.tier, self.abi, self.flags = variants.parse(variant)
        if variant not in NEEDED_FLAGS:
            NEEDED_FLAGS[variant] = self._acceptances()
        self.flags += NEEDED_FLAGS[variant]

    def _acceptances(self):
        """What the refusal tells a user to add, so that the default stack runs on an old kernel."""
        explained = self.world.cagestack("explain", "--json", *self.flags)
        if self.tier == "t1" and explained.returncode == REFUSED and "user namespace" in explained.stderr:
            pytest.skip("user namespaces are not available")
        approximations = json.loads(explained.ok().stdout)["approximations"]
        return [word for item in approximations if not item["accepted"] for word in ("--accept", item["name"])]

    def argv(self, *command, flags=(), verb="run"):
        return [self.world.program, verb, *self.flags, *flags, "--", *command]

    def run(self, *command, flags=(), verb="run", **options):
        return self.world.run(*self.argv(*command, flags=flags, verb=verb), **options)

    def start(self, *command, flags=(), verb="run", **options):
        return self.world.start(*self.argv(*command, flags=flags, verb=verb), **options)

    def sh(self, script, **options):
        return self.run("sh", "-c", script, **options)

    def python(self, source, **options):
        return self.run(PYTHON, "-I", "-S", "-c", source, **options)

    def denies(self, script, **options):
        """Asserts that the cage started and that the script then failed in it."""
        result = self.sh(f"echo started; {script}", **options)
        assert result.stdout.startswith("started\n") and result.returncode not in (0, REFUSED), repr(result)
        return result

    def refuses(self, cause, **options):
        """Asserts that the run is refused, naming the cause, before the command starts."""
        result = self.sh("echo started", **options)
        assert (result.returncode, result.stdout) == (REFUSED, ""), repr(result)
        assert cause in result.stderr, repr(result)
        return result
