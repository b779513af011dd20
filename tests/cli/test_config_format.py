"""The file format: what reads alike, what is refused, and how the layers merge."""

import os

import pytest

from harness.layers import PROJECT, USER, active_rules, allows, entry, refused, site, vendor

CLEAN = """\
version: 1
stack:
  - module: files
    hide:
      - .env
    protect:
      - deploy
      - caf\u00e9
"""

SPELLINGS = {
    "bom": b"\xef\xbb\xbf" + CLEAN.encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "utf-16-le": b"\xff\xfe" + CLEAN.encode("utf-16-le"),
    "utf-16-be": b"\xfe\xff" + CLEAN.encode("utf-16-be"),
    "markers": f"%YAML 1.1\n---\n{CLEAN}...\n---\n",
    "flow": "{version: '1', stack: [{module: files, hide: [.env], protect: [deploy, \"caf\\xe9\"],},]}",
    "single": "stack:\n  module: files\n  hide: .env\n  protect: [deploy, caf\u00e9]\n  read:\n",
    "anchors": "x-a: &a [deploy]\nx-b: &b {module: files, hide: .env}\n"
               "stack: [{<<: *b, protect: [*a, caf\u00e9]}, secrets]",
}


def targets(world, *flags):
    return sorted((rule["kind"], rule["target"]) for rule in active_rules(world, *flags))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spellings_read_like_the_clean_file(world, spelling):
    world.write(PROJECT, CLEAN)
    clean = targets(world)
    assert ("protect", str(world.path("caf\u00e9"))) in clean and ("hide", str(world.path(".env"))) in clean
    world.write(PROJECT, SPELLINGS[spelling])
    assert targets(world) == clean


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "---\n", "stack:\nwaive:\n"])
def test_an_empty_file_changes_nothing(world, text):
    world.write(USER, text)
    assert allows(world, "write", "file") and not allows(world, "read", world.path("~/.netrc"))


@pytest.mark.parametrize("text, place, cause", [
    ("stak: []", "1:1", 'did you mean "stack"'),
    ("stack:\n- module: secret", "2:11", 'did you mean "secrets"'),
    ("stack:\n- modul: files", "2:3", 'did you mean "module"'),
    ("stack:\n- files:\n    hide: x", "2:3", "module: NAME"),
    ("stack:\n- module: proxy\n  alow: x", "3:3", 'has no option "alow"; did you mean "allow"'),
    ("stack:\n- module: files\n  lockd: true", "3:3", 'did you mean "locked"'),
    ("stack:\n- module: files\n  hide: a\n  hide: b", "4:3", 'duplicate key "hide"'),
    ("stack:\n- module: network\n  mode: prox", "3:9", 'did you mean "proxy"'),
    ("stack:\n- module: network\n  mode: [none]", "3:9", "a list"),
    ("stack:\n- module: limits\n  memory: lots", "3:11", "a size"),
    ("stack:\n- module: files\n  hide: {a: b}", "3:9", "a mapping"),
    ("stack:\n- module: files\n  read: ~", "3:9", "write ~/"),
    ("stack:\n- module: files\n  hide: $HOME/x", "3:9", "no variables"),
    ("stack:\n- module: files\n  hide: a, b", "3:9", "comma"),
    ("stack:\n- module: files\n  hide:\n    a\n    b", "4:5", "spans lines"),
    ("stack:\n- module: files\n  hide: \u201ca\u201d", "3:9", "curly quote"),
    ("stack:\n- module: ../../evil", "2:11", "not installed"),
    ("stack:\n- {module: paths, name: secrets}", "2:12", "is taken"),
    ("stack:\n- {module: paths, name: cagestack}", "2:12", "cannot name"),
    ("stack:\n- {module: files, locked: true}", "2:19", "only a site drop-in"),
    ("ceilings: {}", "1:1", "only a site drop-in"),
    ("module-directories: [/opt]", "1:1", "only a site drop-in"),
    ("waive: [secretz]", "1:9", 'did you mean "secrets"'),
    ("waive: [cagestack]", "1:9", "cannot be waived"),
    ("version: 2\nnovel: 1", "1:10", "version: 1"),
    ("- files", "1:1", "must be a mapping"),
    ('"\\e[2J": 1', "1:1", r"\x1b[2J"),
])
def test_a_mistake_is_refused_with_its_place(world, text, place, cause):
    path = world.write(USER, text)
    refused(world.cagestack("check"), f"{path}:{place}: ", cause)


@pytest.mark.parametrize("text, cause", [
    ("#" * (2 << 20), "larger than"),
    ("[" * 500_000, "levels deep"),
    ("".join(f"%TAG !t{n}! x\n" for n in range(50_000)) + "---\n", "%TAG"),
    ("x-0: &a0 [x, x]\n" + "".join(f"x-{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 12)), "aliases expanded"),
    (f"x-a: &a {'x' * 500_000}\nx-b: [{'*a,' * 100}]", "aliases expanded"),
    ("stack: [" + "files," * 300 + "]", "256 entries"),
], ids=["size", "depth", "tags", "laughs", "text", "entries"])
def test_limits(world, text, cause):
    world.write(PROJECT, text)
    refused(world.cagestack("check"), cause)


def test_lists_accumulate_and_a_later_scalar_wins(world):
    vendor(world, entry("files", hide="a"))
    site(world, entry("files", hide="b", workspace="read"))
    assert not allows(world, "write", "x")
    world.write(USER, entry("files", hide="c", workspace="write"))
    world.write(PROJECT, entry("files", hide="d"))
    assert allows(world, "write", "x")
    hidden = {rule["target"] for rule in active_rules(world, "--hide", "e") if rule["kind"] == "hide"}
    assert {str(world.path(name)) for name in "abcde"} <= hidden


def test_a_repeated_variable_still_overrides(cage):
    cage.world.write(USER, entry("environment", set=["A=1", "A=2"]))
    assert cage.sh("echo $A", flags=["--env", "A=1"]).ok().stdout == "1\n"


def test_an_option_implies_another_unless_the_layer_sets_it(world):
    assert allows(world, "connect", "example.org:443", "--allow-host", "example.org")
    assert not allows(world, "connect", "example.org:443", "--net", "none", "--allow-host", "example.org")


def test_an_optional_module_is_skipped_with_a_warning(world):
    world.write(USER, "stack: [{module: acme, control: optional, any: 1}]\nwaive: [acme]")
    assert 'skipped the optional module "acme"' in world.cagestack("why", "write", "x").ok().stderr


def test_deny_classes_lie_under_a_stack_file(world):
    stack = world.write(world.outside / "bare.yaml", "stack: [base, {module: files, read: ~/}]")
    assert allows(world, "read", world.path("~/.gitconfig"), "--stack", stack)
    assert not allows(world, "read", world.path("~/.ssh/id_ed25519"), "--stack", stack)
    assert not allows(world, "write", ".git/hooks/pre-commit", "--stack", stack)


def test_a_stack_may_come_from_a_pipe(world):
    result = world.cagestack("why", "--stack", "/dev/stdin", "write", "x", input=entry("files", workspace="read"))
    assert result.returncode == 1, repr(result)


def test_an_unknown_stack_names_the_nearest(world):
    refused(world.cagestack("explain", "--stack", "defalt"), 'did you mean "default"')


@pytest.mark.parametrize("name", [".cagestack.yml", "~/.config/cagestack/config.yml"])
def test_the_other_extension_is_pointed_out(world, name):
    world.write(name, entry("files", hide=".env"))
    assert "is not read; rename it" in world.cagestack("why", "write", "x").stderr


def test_an_unreadable_user_file_is_not_taken_for_absent(world):
    directory = world.write(USER, entry("files", hide=".env")).parent
    os.chmod(directory, 0)
    try:
        refused(world.cagestack("check"), "Permission denied")
    finally:
        os.chmod(directory, 0o700)


def test_a_new_user_file_is_checked_in_place_of_the_old(world):
    world.write(USER, "broken: true")
    world.cagestack("check", world.write(world.outside / "config.yaml", "version: 1")).ok()
