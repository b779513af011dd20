"""Approval of a project's file."""

import os
import pty
import shutil

import pytest

from harness import SOURCE, need
from harness.layers import PROJECT, USER, allows, entry, refused


@pytest.fixture
def asking(world):
    world.write(PROJECT, entry("files", read=world.outside, hide="private"))
    return world


def ask(world, *flags, **options):
    return world.cagestack("why", *flags, "read", world.outside, **options)


def approvals(world):
    return list(world.path("~/.local/state/cagestack/approvals").iterdir())


def test_approve_list_and_revoke(asking):
    refused(ask(asking), f"adds {asking.outside} to files.read", "cagestack trust")
    assert "note:" in asking.cagestack("check").ok().stdout
    tightening, loosening = asking.cagestack("trust", "--yes").ok().stdout.split("It loosens the cage")
    assert "adds private to files.hide" in tightening and f"adds {asking.outside} to files.read" in loosening
    ask(asking).ok()
    digest = asking.run("sha256sum", PROJECT).stdout.split()[0]
    assert asking.cagestack("trust", "--list").ok().stdout == f"{digest}  {asking.workspace}\n"
    [record] = approvals(asking)
    assert record.read_text().startswith("cagestack-approval 1\n") and record.stat().st_mode & 0o077 == 0
    asking.cagestack("trust", "--revoke").ok()
    refused(ask(asking), "not approved")


@pytest.mark.parametrize("answer, status", [(b"y\n", 0), (b"n\n", 1), (b"\n", 1), (b"\x04", 1)])
def test_the_question_at_a_terminal(asking, answer, status):
    master, slave = pty.openpty()
    os.write(master, answer)
    result = asking.cagestack("trust", stdin=slave)
    os.close(master)
    os.close(slave)
    assert result.returncode == status and "Approve it?" in result.stdout, repr(result)
    assert (ask(asking).returncode == 0) == (status == 0)


def test_a_pipe_cannot_answer(asking):
    refused(asking.cagestack("trust", input="y\n"), "--yes")
    refused(ask(asking), "not approved")


def test_the_review_shows_what_changed_as_text(asking):
    asking.cagestack("trust", "--yes").ok()
    asking.write(PROJECT, entry("files", read=asking.outside, protect="a\x1b[2K\rb"))
    shown = asking.cagestack("trust").stdout
    assert r"adds a\x1b[2K\x0db to files.protect  [new]" in shown and "files.read  [new]" not in shown
    assert "it no longer:\n  adds private to files.hide" in shown


def test_removal_stops_the_run_until_revoked(asking):
    asking.cagestack("trust", "--yes").ok()
    asking.path(PROJECT).unlink()
    refused(ask(asking), "has been removed", "--revoke")
    asking.cagestack("trust", "--revoke").ok()
    assert not allows(asking, "read", asking.outside)


def test_an_approval_stays_with_its_workspace(asking):
    asking.cagestack("trust", "--yes").ok()
    copy = shutil.copytree(asking.workspace, asking.home / "copy")
    refused(ask(asking, cwd=copy), "not approved")


@pytest.mark.parametrize("damage, cause", [
    (lambda text: text.replace("approval 1", "approval 2"), "format 2"),
    (lambda text: text[:60], "damaged"),
    (lambda text: "", "damaged"),
])
def test_an_unreadable_approval_refuses_the_run(asking, damage, cause):
    asking.cagestack("trust", "--yes").ok()
    [record] = approvals(asking)
    record.write_text(damage(record.read_text()))
    refused(ask(asking), cause)
    asking.cagestack("trust", "--revoke").ok()


def test_a_digest_approves_only_those_bytes(asking):
    digest = asking.run("sha256sum", PROJECT).stdout.split()[0]
    ask(asking, "--project-digest", digest).ok()
    refused(ask(asking), "not approved")
    asking.write(PROJECT, entry("files", hide="private"))
    refused(ask(asking, "--project-digest", digest), "does not match")
    asking.path(PROJECT).unlink()
    refused(ask(asking, "--project-digest", digest), "there is no")


def test_loosening_is_judged_against_the_layers_beneath(world):
    world.write(PROJECT, entry("limits", timeout=600))
    assert allows(world, "write", "x")
    world.write(USER, entry("limits", timeout=60))
    refused(ask(world), "sets limits.timeout to 600")


@pytest.mark.parametrize("make, cause", [
    (lambda world, path: path.symlink_to(world.path("~/.netrc")), "is a symlink"),
    (lambda world, path: path.symlink_to("absent"), "is a symlink"),
    (lambda world, path: os.mkfifo(path), "not a regular file"),
    (lambda world, path: path.mkdir(), "not a regular file"),
    (lambda world, path: (path.touch(), os.truncate(path, 1 << 36)), "larger than"),
])
def test_only_a_small_regular_file_is_read(world, make, cause):
    make(world, world.path(PROJECT))
    refused(ask(world), cause)


def test_a_project_never_loads_code(world):
    # If it were opened, the error would be that it is no shared object.
    world.write(world.install() / "lib/cagestack/cage_extra.so", "junk")
    world.write(PROJECT, entry("extra"))
    refused(world.cagestack("trust", "--yes"), "a project cannot load it")
    world.write(PROJECT, entry("extra", control="optional"))
    assert allows(world, "write", "x")


def test_the_review_says_what_a_waiver_puts_at_stake(world):
    world.write(PROJECT, "waive: ['trust-handoff:.git/hooks']")
    assert "git runs these hooks" in world.cagestack("trust").stdout


MISMARKED = """
#include <cagestack/module.h>
static const struct cage_option options[] = {{"paths", CAGE_PATHS, CAGE_TIGHTENS, NULL, "help"}};
static int contribute(const struct cage_host *host, struct cage_instance *self)
{
    return cage_add_option(host, self, "paths", CAGE_RULE(.kind = CAGE_READ, .reason = "a slip"));
}
CAGE_MODULE(.name = "slip", .summary = "grants", .module_class = CAGE_FEATURE, CAGE_OPTIONS(options),
            .contribute = contribute)
"""


def test_a_list_that_is_marked_as_tightening_cannot_grant(world):
    need("cc")
    module = world.install() / "lib/cagestack/cage_slip.so"
    world.run("cc", "-shared", "-fPIC", f"-I{SOURCE}/include", "-xc", "-", "-o", module, input=MISMARKED).ok()
    world.write(USER, entry("slip", paths=world.runtime))
    assert allows(world, "read", world.runtime)
    world.write(PROJECT, entry("slip", paths=world.outside))
    refused(ask(world), 'module "slip" marks "paths" as tightening')
