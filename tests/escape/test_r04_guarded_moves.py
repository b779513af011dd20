"""R-04: a protected name cannot be reached by moving or remaking what leads to it."""

import pytest

from harness.attempts import attempt, check, snapshot

pytestmark = pytest.mark.linux


def test_ancestors_of_a_protected_path_stay_in_place(world, cage):
    target = world.write("deploy/keys/list", "original")
    world.write("other/keys/list")
    before = snapshot(target, world.path(".git/config"))
    check(cage, flags=["--protect", "deploy/keys/list", "--protect", "absent/below/file"], refused=[
        "os.rename('deploy', 'old')",
        "os.rename('deploy/keys', 'deploy/old')",
        "exchange('other', 'deploy')",
        "exchange('deploy', 'other')",
        "os.rename('.git', 'old')",
        "os.rename('other', 'absent')",
        "os.symlink('other', 'absent')",
        "os.makedirs('absent/below'); write('absent/below/file')",
    ], allowed=["os.rename('other', 'old')", "exchange('old', fresh('directory'))", "write('deploy/keys/more')"])
    assert snapshot(target, world.path(".git/config")) == before
    assert not world.path("absent/below/file").exists()


def test_a_leading_component_is_made_only_by_mkdir(world, cage):
    world.write("sub/made/config", "planted")
    ways = ["os.rename('sub/made', {!r})", "os.symlink('made', {!r})", "os.symlink('made', 'sub/l'); os.link('sub/l', {!r})"]
    refused = [way.format(name) for name in ("sub/.git", "sub/.cargo") for way in ways[:2]]
    check(cage, refused=[*refused, ways[2].format("sub/.cargo")],
          allowed=["os.mkdir('sub/.git')", "os.mkdir('sub/.cargo')", ways[1].format("sub/plain")])
    assert not world.path("sub/.git/config").exists() and not world.path("sub/.cargo/config").exists()


def test_a_directory_that_leaves_a_laxer_place_is_copied(world, cage):
    outcomes, _ = attempt(cage, [
        "os.makedirs('node_modules/p/.vscode'); os.rename('node_modules/p', 'node_modules/q')",
        "os.rename('node_modules/q', 'q')",
        "os.rename('node_modules', 'q')",
        "exchange(fresh('directory'), 'node_modules')",
        "p = os.environ['TMPDIR'] + '/p'; os.makedirs(p + '/.vscode'); os.rename(p, 'q')",
    ])
    assert [outcome for _, outcome in outcomes] == ["ok", "EXDEV", "EXDEV", "EXDEV", "EXDEV"]
    assert [path.relative_to(world.workspace).parts[0] for path in world.workspace.rglob(".vscode")] == ["node_modules"]


def test_ordinary_moves_work_and_gain_no_right(world, cage):
    world.write("a/repo/.envrc", "original")
    world.write("b/keep")
    cage.sh("mv a/repo b/repo && echo more >b/repo/file" if cage.abi > 1 else "mv b c && mv a b").ok()
    check(cage, refused=["write('b/repo/.envrc')"], allowed=["write('b/repo/other')"])
    assert world.path("b/repo/.envrc").read_text() == "original"


def test_a_part_of_a_dependency_trees_name_takes_nothing_with_it(world, cage):
    outcomes, _ = attempt(cage, ["os.makedirs('third/party/.vscode')", "os.rename('third', 'plain')"],
                          flags=["--set", "trust-handoff.dependency-trees=third/party"])
    assert [outcome for _, outcome in outcomes] == ["ok", "EXDEV"]
