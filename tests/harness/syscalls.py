"""Raw Linux system calls for the small Python programs that tests run, caged or not."""

import json
import platform

from harness import PYTHON

# As (x86-64, aarch64); from 424 on they are the same.
_DIFFERENT = {
    "add_key": (248, 217), "bpf": (321, 280), "chroot": (161, 51), "clone": (56, 220),
    "delete_module": (176, 106), "execveat": (322, 281), "finit_module": (313, 273),
    "init_module": (175, 105), "ioctl": (16, 29), "ioprio_set": (251, 30), "kcmp": (312, 272),
    "keyctl": (250, 219), "mount": (165, 40), "name_to_handle_at": (303, 264),
    "open_by_handle_at": (304, 265), "perf_event_open": (298, 241), "pivot_root": (155, 41),
    "prctl": (157, 167), "prlimit64": (302, 261), "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271), "ptrace": (101, 117), "request_key": (249, 218),
    "sched_setattr": (314, 274), "seccomp": (317, 277), "setns": (308, 268), "shmat": (30, 196),
    "shmctl": (31, 195), "shmget": (29, 194), "umount2": (166, 39), "unshare": (272, 97),
    "userfaultfd": (323, 282),
}
NUMBERS = {name: pair[platform.machine() != "x86_64"] for name, pair in _DIFFERENT.items()} | {
    "io_uring_setup": 425, "io_uring_enter": 426, "io_uring_register": 427, "open_tree": 428,
    "move_mount": 429, "fsopen": 430, "fsconfig": 431, "fsmount": 432, "fspick": 433,
    "clone3": 435, "openat2": 437, "pidfd_getfd": 438, "process_madvise": 440,
    "mount_setattr": 442, "landlock_create_ruleset": 444, "landlock_add_rule": 445,
    "landlock_restrict_self": 446, "open_tree_attr": 467,
}

PRELUDE = f"NUMBERS = {NUMBERS}" + '''
import ctypes, errno, os, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall.restype = ctypes.c_long
NEWNS, NEWUSER, NEWPID, NEWNET, AT_FDCWD = 0x20000, 0x10000000, 0x20000000, 0x40000000, -100

def call(name, *arguments):
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in (*arguments, *[0] * 6)]
    result = libc.syscall(NUMBERS.get(name, name), *words[:6])
    if result < 0:
        raise OSError(ctypes.get_errno(), str(name))
    return result

def outcome(function, *arguments):
    try:
        function(*arguments)
        return "ok"
    except OSError as error:
        return errno.errorcode[error.errno]

def note(label, function, *arguments):
    print(label, outcome(function, *arguments), flush=True)
'''


def program(source, *arguments):
    """The command line that runs the source after the prelude."""
    return [PYTHON, "-I", "-S", "-c", PRELUDE + source, *map(str, arguments)]


def outcomes(runner, source, *arguments, **options):
    """Runs the source in a world or a cage. Returns what it note()d: "ok" or an errno's name."""
    result = runner.run(*program(source, *arguments), **options).ok()
    return dict(line.rsplit(" ", 1) for line in result.stdout.splitlines())


def reported_calls(report):
    """The count of each refused call in a report file."""
    counts = {}
    for denial in json.loads(report.read_text())["denials"]:
        if denial["op"] == "syscall":
            counts[denial["target"]] = counts.get(denial["target"], 0) + denial["count"]
    return counts
