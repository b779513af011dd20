"""A cage that root starts leaves no program that would make its user root."""

import pytest

from harness import need

pytestmark = [pytest.mark.linux, pytest.mark.as_root]


def test_no_setuid_program_is_left_behind(cage, world):
    source = """
import os
for attempt in (lambda: (open("a", "w"), os.chmod("a", MODE)), lambda: os.open("b", os.O_CREAT, MODE),
                lambda: os.mknod("c", 0o100000 | MODE)):
    try:
        attempt()
        print("made")
    except PermissionError:
        print("refused")
"""
    need("unshare")
    plain = cage.argv
    cage.argv = lambda *command, **options: ["unshare", "--pid", "--fork", "--mount-proc", *plain(*command, **options)]
    for mode in ("0o4755", "0o2755"):
        assert cage.python(source.replace("MODE", mode)).ok().stdout.split() == ["refused"] * 3
    assert [path for path in world.workspace.iterdir() if path.stat().st_mode & 0o6000] == []
    assert cage.python(source.replace("MODE", "0o755")).ok().stdout.split() == ["made"] * 3
