"""The ways a cage can be enforced: a tier, and perhaps a cap on the Landlock ABI."""

import ctypes
import functools
import sys

import pytest

ABI_CAPS = (1, 2, 4, 6, 9)
TIERS = ("t1", "t2") if sys.platform == "linux" else ("seatbelt",)
EVERY_VARIANT = TIERS + tuple(f"{tier}-abi{cap}" for tier in TIERS if tier != "seatbelt" for cap in ABI_CAPS)
ON_T1 = tuple(name for name in EVERY_VARIANT if name.startswith("t1"))
ON_T2 = tuple(name for name in EVERY_VARIANT if name.startswith("t2"))

LANDLOCK_CREATE_RULESET = 444


@functools.cache
def kernel_abi():
    if sys.platform != "linux":
        return 0
    return max(0, ctypes.CDLL(None).syscall(LANDLOCK_CREATE_RULESET, None, ctypes.c_size_t(0), 1))


def parse(variant):
    """Returns the tier, the ABI in force and the flags that select them."""
    tier, _, cap = variant.partition("-abi")
    if tier not in TIERS:
        pytest.skip(f"this platform has no tier {tier}")
    if cap and int(cap) > kernel_abi():
        pytest.skip(f"this kernel's Landlock is older than ABI {cap}")
    flags = [] if tier == "seatbelt" else ["--tier", tier]
    return tier, int(cap or kernel_abi()), flags + (["--landlock-abi", cap] if cap else [])
