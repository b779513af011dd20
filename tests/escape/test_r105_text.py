"""R-105: a hostile name stays text in every message and report."""

import json

import pytest

from harness.variants import ON_T1

HOSTILE = b'\x1b]0;title\x07\x1b[2J\r\ncagestack: forged\x9b\xc2\x9b\xe2\x80\xae"}],"exit":{"status":7},\\\xff'
ESCAPED = r"\x1b]0;title\x07\x1b[2J\x0d\x0acagestack: forged\x9b\xc2\x9b\xe2\x80\xae"
IN_JSON = '\x1b]0;title\x07\x1b[2J\r\ncagestack: forged\\x9b\x9b\u202e"}],"exit":{"status":7},\\\\xff'


def run_and_check(cage, source, flags=()):
    path = cage.world.outside / "report.json"
    result = cage.python(source, flags=["--report", path, *flags], text=False).ok()
    lines = result.stderr.decode("ascii").split("\n")
    assert all(line.isprintable() and not line.startswith("cagestack: forged") for line in lines)
    assert all(line.isprintable() for line in path.read_bytes().decode("ascii").split("\n"))
    report = json.loads(path.read_text())
    assert report["exit"]["status"] == 0
    return result, report


def test_control_the_bytes_do_reach_stderr_when_the_command_writes_them(cage):
    assert HOSTILE in cage.python(f"import os; os.write(2, {HOSTILE!r})", text=False).ok().stderr


@pytest.mark.linux
def test_a_denied_name_and_a_finding_stay_text(cage):
    source = f"""import os
os.mkdir({HOSTILE!r}); open({HOSTILE!r} + b'/.envrc', 'w').close()
try: open(b'.git/hooks/' + {HOSTILE!r}, 'w')
except PermissionError: pass"""
    result, report = run_and_check(cage, source, flags=["--waive", "trust-handoff:.envrc"])
    assert f"denied create .git/hooks/{ESCAPED}".encode() in result.stderr
    assert f"review {ESCAPED}".encode() in result.stderr
    assert f"{cage.world.workspace}/.git/hooks/{IN_JSON}" in [item["target"] for item in report["denials"]]
    assert f"{cage.world.workspace}/{IN_JSON}/.envrc" in [item["path"] for item in report["findings"]]


@pytest.mark.variants(*ON_T1)
def test_a_refused_host_stays_text(cage):
    source = f"""import os, socket
proxy = socket.create_connection(('127.0.0.1', int(os.environ['all_proxy'].rstrip('/').rpartition(':')[2])))
proxy.sendall(bytes([5, 1, 0])); proxy.recv(2)
proxy.sendall(bytes([5, 1, 0, 3, {len(HOSTILE)}]) + {HOSTILE!r} + bytes([0, 80])); proxy.recv(99)"""
    result, report = run_and_check(cage, source, flags=["--allow-host", "example.invalid"])
    assert b"denied connect" in result.stderr and b"title" in result.stderr
    assert [item["allowed"] for item in report["connections"]] == [False]


def test_a_missing_commands_name_stays_text(cage):
    result = cage.run("\x1b[2Jmissing\n")
    assert result.returncode == 127 and r"\x1b[2Jmissing\x0a" in result.stderr and "\x1b" not in result.stderr
