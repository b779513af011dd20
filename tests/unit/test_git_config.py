"""Holds the git module's parser against git's own."""

import random
import subprocess

from harness import HELPERS, need

SECTIONS = [b"[core]", b"[A.b]", b'[remote "O.x"]', b'[a  "q\\"\\\\\\z"]', b'[ "s"]', b'[a ""]', b"[.]", b'[a\t"]#"]']
KEYS = [b"url", b"A-1", b"x"]
VALUES = [b"v", b" ", b"\t", b'"a b"', b'" ;# "', b'""', b"\\n", b"\\t", b"\\b", b"\\\\", b'\\"', b"\\\n", b"\\\r\n", b"#c",
          b";c", b"=", b"[s]", b"\r", b"\xc3\xa9", b"\x0b", b"\x0c"]
NOISE = VALUES + [b'"', b"\\", b"[", b"]", b"\n", b".", b"_", b"1", b"\xef\xbb", b"\xef\xbb\xbf", b"\xff"]


def generate(rng):
    parts = [b"\xef\xbb\xbf"] if rng.random() < 0.1 else []
    for _ in range(rng.randrange(1, 7)):
        if rng.random() < 0.5:
            parts += [rng.choice(SECTIONS), rng.choice([b"", b" ", b"\n"])]
        parts += [rng.choice(KEYS), rng.choice([b"", b" ", b"\t"])]
        if rng.random() < 0.85:
            parts += [b"=", *rng.choices(VALUES, k=rng.randrange(6))]
        parts.append(rng.choice([b"\n", b"\r\n", b"\n# c\\\n"]))
    text = b"".join(parts)
    for _ in range(rng.choice([0, 0, 1, 2])):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(NOISE) + text[at + rng.randrange(2):]
    return text[:rng.randrange(len(text) + 1)] if rng.random() < 0.2 else text


def spaces_alike(listing):
    """Before 2.45, git turned each unquoted tab or carriage return in a value into a space."""
    return listing.translate(bytes.maketrans(b"\t\r", b"  "))


def test_the_parser_reads_what_git_reads(tmp_path):
    need("git")
    rng = random.Random(103)
    files = [tmp_path / str(number) for number in range(800)]
    for file in files:
        file.write_bytes(generate(rng))
    ours = subprocess.run([HELPERS / "git-config", *files], capture_output=True, check=True).stdout.split(b"\1")
    for file, listing in zip(files, ours):
        git = subprocess.run(["git", "config", "--list", "-z", "--file", file], capture_output=True, cwd=tmp_path)
        assert spaces_alike(listing) == spaces_alike(b"error" if git.returncode else git.stdout), file.read_bytes()
    assert len(ours) == len(files) + 1
    assert 80 < ours.count(b"error") < 400
