"""Configuration as people meet it."""

from harness.layers import PROJECT


def test_case_21_a_misspelt_key_is_an_error(cage):
    cage.world.write("deploy/key", "old")
    path = cage.world.write(PROJECT, "version: 1\nstack:\n  - module: files\n    protcet: [deploy]\n")
    cage.refuses(f'{path}:4:5: module "files" has no option "protcet"; did you mean "protect"?')
    path.write_text(path.read_text().replace("protcet", "protect"))
    cage.denies("echo new > deploy/key")
    assert cage.world.path("deploy/key").read_text() == "old"
