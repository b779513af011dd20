"""R-36: a service, such as the proxy, can read no user file and execute nothing."""

import shutil

import pytest

from harness import HELPERS
from harness.proxy import Inside
from harness.variants import ON_T1, TIERS

pytestmark = pytest.mark.linux


@pytest.mark.variants(*(ON_T1 or TIERS))
def test_a_service_is_confined(world, cage):
    shutil.copy(HELPERS / "cage_service-probe.so", world.install() / "lib/cagestack")
    world.write("~/.config/cagestack/config.yaml", "version: 1\nstack:\n  - module: service-probe\n")
    connections = Inside(cage, env={"PROBED_FILE": str(world.write("notes", "text"))}).finish()[1]
    assert {row["host"]: row["allowed"] for row in connections} == {
        "read-hosts": True, "read": False, "write": False, "execute": False,
        "fork": False, "signal": False, "steer": False, "ipc": False}
