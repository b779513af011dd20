"""Runs each C unit test program."""

import subprocess

import pytest

from harness import BUILD


@pytest.mark.parametrize("program", sorted(path.name for path in (BUILD / "unit").glob("[!.]*")))
def test_unit(program, tmp_path):
    result = subprocess.run([BUILD / "unit" / program], cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Checks: 0," not in result.stdout
