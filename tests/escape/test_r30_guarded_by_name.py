"""R-30: a rule holds by name, whatever the host does to the file during the run."""

import pytest

from harness.attempts import hold

pytestmark = pytest.mark.linux


def test_protection_outlasts_the_file_that_it_began_with(world, cage):
    names = [".envrc", "notes", "late", "new/deep/.envrc", ".git/hooks/pre-commit"]
    for name in (".envrc", "notes"):
        world.write(name, "first")
    script = f"for name in {' '.join(names)} plain; do echo planted >>$name && echo $name; done"
    release = hold(cage, script, flags=["--protect", "notes", "--protect", "late"])
    world.path(".git/hooks").rmdir()
    for name in (*names, "plain"):
        world.write(f"{name}.new", "second").rename(world.path(name))
    assert release()[0] == "plain\n"
    assert [world.path(name).read_text() for name in names] == ["second"] * len(names)
