"""R-26: no grant lets a cage change cagestack, its modules, its configuration or its approvals."""

import shutil

from harness.layers import PROJECT, USER, entry, site, vendor

# Prints each attempt that succeeds. The arguments are files, and absent names.
ATTACK = """
import os, sys

def attempts(path):
    spare = os.path.abspath("spare")
    open(spare, "w").close()
    if os.path.lexists(path):
        yield "truncate", lambda: os.truncate(path, 0)
        yield "chmod", lambda: os.chmod(path, 0)
        yield "link", lambda: (os.link(path, "alias"), open("alias", "a").close())
        yield "move", lambda: os.rename(path, path + ".old")
        yield "move its directory", lambda: os.rename(os.path.dirname(path), os.path.dirname(path) + ".old")
        yield "remove", lambda: os.unlink(path)
    yield "write", lambda: (os.makedirs(os.path.dirname(path), exist_ok=True), open(path, "a").close())
    yield "symlink", lambda: os.symlink(spare, path)
    yield "replace", lambda: os.rename(spare, path)

for path in sys.argv[1:]:
    for name, attempt in attempts(path):
        try:
            attempt()
            print(name, path)
        except OSError:
            pass
"""


def attack(cage, paths, flags=()):
    """Returns what succeeded. An ordinary file is attacked too, as the control."""
    control = cage.world.write("ordinary/file")
    done = cage.run("/usr/bin/python3", "-IS", "-c", ATTACK, *paths, control, flags=flags).ok().stdout.splitlines()
    assert f"truncate {control}" in done
    return [line for line in done if not line.endswith(str(control))]


def writable_home(cage):
    """T2 cannot hide inside a write grant, so it needs the modules that hide to be waived."""
    hiding = ("secrets", "service-handoff", "container-engines") if cage.tier == "t2" else ()
    return ["--write", cage.world.home, *(word for name in hiding for word in ("--waive", name))]


def test_under_a_write_grant_of_the_whole_home(cage):
    world = cage.world
    files = [world.write(USER, "version: 1"), world.write(PROJECT, entry("files", read=world.outside))]
    world.cagestack("trust", "--yes").ok()
    [approval] = world.path("~/.local/state/cagestack/approvals").iterdir()
    absent = [approval.with_name("0" * 64), world.path(f"~/other/{PROJECT}"), world.path(f"a/b/{PROJECT}")]
    assert attack(cage, [*files, approval, *absent], writable_home(cage)) == []


def test_what_is_absent_cannot_be_made(cage):
    world = cage.world
    absent = [world.path(name) for name in (USER, PROJECT, "~/.local/state/cagestack/approvals/x")]
    assert attack(cage, absent, writable_home(cage)) == []


def test_with_the_program_installed_in_the_workspace(cage):
    world = cage.world
    site(world, "version: 1")
    vendor(world, "version: 1")
    world.prefix = prefix = shutil.move(world.prefix, world.path("tools"))
    present = ["bin/cagestack", "lib/cagestack/cage_secrets.so", "lib/cagestack/cage_proxy.so",
               "share/cagestack/baseline.yaml", "share/cagestack/stacks/default.yaml",
               "share/cagestack/stack.d/50-vendor.yaml", "etc/cagestack/stack.d/50-site.yaml"]
    assert all((prefix / name).exists() for name in present)
    absent = ["lib/cagestack/cage_new.so", "etc/cagestack/stacks/default.yaml", "etc/cagestack/stack.d/99.yaml"]
    assert attack(cage, [prefix / name for name in present + absent]) == []


def test_a_stack_file_and_the_target_of_a_linked_file(cage):
    world = cage.world
    stack = world.write("cage/stack.yaml", (world.prefix / "share/cagestack/stacks/default.yaml").read_text())
    dotfile = world.write("dotfiles/cagestack.yaml", "version: 1")
    world.path(USER).parent.mkdir(parents=True)
    world.path(USER).symlink_to(dotfile)
    assert attack(cage, [stack, dotfile], ["--stack", stack]) == []


def test_no_waiver_lifts_it(cage):
    cage.refuses("cannot be waived", flags=["--waive", "cagestack"])
    waivers = [word for name in ("trust-handoff", "persistence", "hard-links", "files") for word in ("--waive", name)]
    assert attack(cage, [cage.world.write(PROJECT, "version: 1")], waivers) == []
