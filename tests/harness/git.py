"""Repositories made outside the cage, and the findings of a run."""

import json

from harness import PYTHON, need

# As git writes these files: a shell's redirection would close the descriptor first.
WRITE = f"""put() {{ {PYTHON} -ISc 'import sys
with open(sys.argv[1], "w") as file: print(sys.argv[2], file=file)' "$@"; }}
"""


def git(world, *arguments, **options):
    need("git")
    return world.run("git", *arguments, **options).ok().stdout.strip()


def commit_all(world, directory=None):
    need("git")
    world.sh("git add -A && git commit -q --allow-empty -m start", cwd=directory or world.workspace).ok()


def make_repository(world, path, *flags):
    git(world, "init", "-q", "-b", "main", *flags, path)
    if "--bare" not in flags:
        (path / "file").write_text("one\n")
        commit_all(world, path)
    return path


def make_linked(world, main=None):
    """Returns a linked work tree of the workspace's repository, or of another."""
    if main is None:
        commit_all(world)
    linked = world.home / "linked"
    git(world, "worktree", "add", "-q", "-b", "side", linked, cwd=main or world.workspace)
    return linked


def add_submodule(world):
    library = make_repository(world, world.outside / "library")
    git(world, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "lib")
    commit_all(world)
    return library


def audited(cage, script, flags=(), **options):
    """Returns the result, and whether each (kind, path in the workspace) needs review."""
    world = cage.world
    report = world.outside / "report.json"
    result = cage.run("sh", "-ec", script, flags=["--report", report, *flags], **options).ok()
    findings = json.loads(report.read_text())["findings"]
    return result, {(item["kind"], item["path"].removeprefix(f"{world.workspace}/")): item["needs_review"]
                    for item in findings}
