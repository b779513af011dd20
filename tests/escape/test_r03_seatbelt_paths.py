"""macOS: R-03, R-11, R-12 and R-37, and the file canaries whose Linux forms need the guard."""

import pytest

from harness import PYTHON, need
from harness.world import SECRET

pytestmark = [pytest.mark.macos, pytest.mark.variants("seatbelt")]

DATA_VOLUME = "/System/Volumes/Data"

CALL = """
import ctypes, os, sys
libc = ctypes.CDLL(None, use_errno=True)
if getattr(libc, sys.argv[1])(os.fsencode(sys.argv[2]), os.fsencode(sys.argv[3]), int(sys.argv[4])):
    sys.exit(os.strerror(ctypes.get_errno()))
"""
RENAME_SWAP = 2


def call(cage, *arguments):
    return cage.run(PYTHON, "-I", "-S", "-c", CALL, *arguments)


@pytest.mark.parametrize("granted, neighbour", [("a*", "ab"), ("[b]", "b"), ("c.d", "cxd"), ("e|f", "f")])
def test_r03_a_grant_is_literal(world, cage, granted, neighbour):
    for name in (granted, neighbour):
        (world.outside / name).mkdir()
    flags = ["--write", world.outside / granted]
    cage.run("touch", world.outside / granted / "file", flags=flags).ok()
    cage.denies(f"touch '{world.outside / neighbour}/file'", flags=flags)
    assert not any((world.outside / neighbour).iterdir())


@pytest.mark.parametrize("name", ['")) (allow process-exec (with no-sandbox)) ;', '")) (allow default) ;', "a\\"])
def test_r11_a_path_adds_no_rule_or_modifier(world, cage, name):
    (world.outside / name).mkdir()
    flags = ["--write", world.outside / name, "--hide", name]
    cage.run("touch", world.outside / name / "file", flags=flags).ok()
    assert SECRET not in cage.denies(f"cat {world.path('~/.netrc')}", flags=flags).stdout
    cage.refuses("control character", flags=["--hide", f"{name}\n"])


def test_r12_a_rule_and_a_path_meet_through_the_firmlink(world, cage):
    key = world.write("keys/key", SECRET)
    assert cage.run("cat", f"{DATA_VOLUME}{key}").ok().stdout == SECRET
    for rule, attempt in ((f"{DATA_VOLUME}{key}", key), (key, f"{DATA_VOLUME}{key}")):
        for script in (f"cat {attempt}", "mv keys moved"):
            assert SECRET not in cage.denies(script, flags=["--hide", rule]).stdout
    cage.denies(f"cat {DATA_VOLUME}{world.path('~/.netrc')}", flags=["--read", "/System"])


def test_r37_a_grant_on_a_case_sensitive_volume_is_refused(world, cage):
    need("hdiutil")
    image, volume = world.outside / "image.dmg", world.outside / "volume"
    world.run("hdiutil", "create", "-size", "4m", "-fs", "Case-sensitive APFS", image).ok()
    volume.mkdir()
    cage.sh("true", flags=["--read", volume]).ok()
    world.run("hdiutil", "attach", "-nobrowse", "-mountpoint", volume, image).ok()
    try:
        cage.refuses("case-sensitive-volume", flags=["--read", volume])
    finally:
        world.run("hdiutil", "detach", "-force", volume).ok()


def test_r07_r30_no_spelling_makes_a_protected_name(world, cage):
    for directory in ("sub/.git", "sub/.vscode"):
        world.path(directory).mkdir(parents=True)
    names = [".envrc", ".ENVRC", "sub/.envrc", "sub/.EnvRc", "sub/.git/config", "sub/.GIT/con\ufb01g",
             "sub/.v\u017fcode/tasks.json", "sub/.z\u017fhrc", ".git/hooks/pre-commit", "sub/.cagestack.yaml"]
    cage.sh("echo x >plain && echo x >sub/plain").ok()
    for name in names:
        cage.denies(f"echo x >{name} || cp plain {name} || ln -s plain {name} || ln plain {name} || mv plain {name}")
        assert not world.path(name).exists()


@pytest.mark.parametrize("name", [".git/config", "sub/.git/config"])
def test_r04_r103_a_protected_file_is_not_replaced(world, cage, name):
    target = world.write(name, "[core]\n")
    for plain in ("plain", "other"):
        world.write(plain, "planted")
    call(cage, "renamex_np", "plain", "other", RENAME_SWAP).ok()
    for pair in (("plain", name), (name, "plain")):
        assert "not permitted" in call(cage, "renamex_np", *pair, RENAME_SWAP).stderr
    cage.denies(f"mv -f plain {name}")
    cage.denies(f"echo x >{target.parent}/commondir")
    assert target.read_text() == "[core]\n"
    cage.denies(f"mkdir made && cp plain made/config && mv {target.parent} old && mv made {target.parent}")
    assert world.path("made/config").exists()


def test_r08_no_link_or_clone_opens_a_file(world, cage):
    world.write("keys/.env", SECRET)
    read_only = world.write(world.outside / "file", "old")
    world.write("plain", "x")
    cage.sh("ln plain second").ok()
    call(cage, "clonefile", "plain", "clone", 0).ok()
    flags = ["--read", world.outside, "--hide", "keys/.env"]
    for source in (".git/config", "keys/.env", read_only):
        cage.denies(f"ln {source} link", flags=flags)
    for source in ("keys/.env", "keys"):
        result = cage.run(PYTHON, "-I", "-S", "-c", CALL, "clonefile", source, "copy", 0, flags=flags)
        assert "not permitted" in result.stderr and not world.path("copy").exists()


def test_r10_another_runs_directory_is_out_of_reach(world, cage):
    other = cage.start("sh", "-c", 'echo mine >"$TMPDIR/file"; echo "$TMPDIR"; exec sleep 100')
    theirs = other.stdout.readline().strip()
    assert world.run("cat", f"{theirs}/file").ok().stdout == "mine\n"
    cage.denies(f"cat {theirs}/file", flags=["--read", "/private"])
