"""Runs that wait while a test does something outside."""

import subprocess

from harness.world import Result


def hold(cage, before="true", after="true", **options):
    """Runs the first script, and returns once it is done. Its first line is in .said."""
    process = cage.start("sh", "-c", f"{before}; echo; read go; {after}", stdin=subprocess.PIPE, **options)
    line = process.stdout.readline()
    assert line, process.stderr.read()
    process.said = line.strip()
    if process.said:
        process.stdout.readline()
    return process


def release(process):
    """Lets the second script run, and returns the result."""
    stdout, stderr = process.communicate("\n")
    return Result(process.args, process.returncode, stdout, stderr)
