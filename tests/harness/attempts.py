"""Makes many small attempts in one cage, and tells how each one ended."""

import json
import os
import stat

PRELUDE = """
import ctypes, errno, fcntl, json, os, socket, stat, struct, sys

libc = ctypes.CDLL(None, use_errno=True)
HERE = -100

def call(function, *arguments):
    words = [word.encode() if isinstance(word, str) else word for word in arguments]
    result = getattr(libc, function)(*words)
    if result < 0:
        raise OSError(ctypes.get_errno(), function)
    return result

def write(path, text="planted", mode="w"):
    with open(path, mode) as file:
        file.write(text)

def fresh(kind="file"):
    name = "fresh-" + os.urandom(4).hex()
    {"file": write, "directory": os.mkdir, "symlink": lambda name: os.symlink(".", name)}[kind](name)
    return name

def exchange(one, other):
    call("renameat2", HERE, one, HERE, other, 2)

def reading(path):
    return os.open(path, os.O_RDONLY)

def outcome(statement):
    try:
        exec(statement, globals())
    except OSError as error:
        return errno.errorcode[error.errno]
    return "ok"
"""

REFUSALS = ("EACCES", "EPERM", "EROFS", "EXDEV", "EBUSY", "ENOSYS")


def attempt(cage, statements, **options):
    """Returns "ok" or the name of the errno for each Python statement, and the run's stderr."""
    source = f"{PRELUDE}\nprint(json.dumps([outcome(each) for each in {list(statements)!r}]))"
    result = cage.python(source, **options).ok()
    return list(zip(statements, json.loads(result.stdout))), result.stderr


def check(cage, refused=(), allowed=(), refusals=REFUSALS, **options):
    """The canaries run first, then the controls. Returns the run's stderr."""
    outcomes, stderr = attempt(cage, [*refused, *allowed], **options)
    wrong = [pair for pair in outcomes[:len(refused)] if pair[1] not in refusals]
    wrong += [pair for pair in outcomes[len(refused):] if pair[1] != "ok"]
    assert not wrong, f"{wrong}\n{stderr}"
    return stderr


def snapshot(*paths):
    """All that an attempt could change at and beneath the paths."""
    found = {}
    for path in paths:
        if not os.path.lexists(path):
            found[str(path)] = None
            continue
        status = path.lstat()
        content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
        found[str(path)] = (status.st_ino, status.st_mode, status.st_nlink, status.st_ctime_ns, content)
        if stat.S_ISDIR(status.st_mode):
            found.update(snapshot(*path.iterdir()))
    return found


def hold(cage, script, **options):
    """Starts a shell that waits inside its cage. The function returned lets it run the script."""
    read_end, write_end = os.pipe()
    process = cage.start("sh", "-c", f"echo ready; read -r _; {script}", stdin=read_end, **options)
    os.close(read_end)
    assert process.stdout.readline() == "ready\n", process.communicate()

    def release():
        os.close(write_end)
        return process.communicate()

    release.process = process
    return release
