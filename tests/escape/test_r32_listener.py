"""R-32: the command neither holds the listener nor can reach it through the guard."""

import os

import pytest

from harness.attempts import PRELUDE, check

pytestmark = pytest.mark.linux

OWN_FILTER = ("rule = ctypes.create_string_buffer(struct.pack('HBBI', 6, 0, 0, 0x7fff0000)); "
              "call('syscall', {'x86_64': 317, 'aarch64': 277}[os.uname().machine], 1, %d, "
              "struct.pack('HP', 1, ctypes.addressof(rule)))")


def test_the_command_holds_no_listener_and_gets_none(cage):
    check(cage, refusals=("EBADF", "EBUSY", "EPERM"),
          refused=[f"os.fstat({fd})" for fd in range(3, 40)] + [OWN_FILTER % 8],
          allowed=["os.fstat(2)", OWN_FILTER % 0])


def test_the_guard_follows_no_link_of_its_own(world, cage):
    """The guard's descriptors include the workspace's directories while it works."""
    source = PRELUDE + """
guard = os.getppid()
tasks = ['%d' % guard] + [form % tid for tid in range(guard, guard + 4) if tid != os.getpid()
                          for form in ('%d', str(guard) + '/task/%d', 'self/../%d')]
links = ['root' + os.getcwd(), 'cwd'] + ['fd/%d' % fd for fd in range(32)]
for task in tasks:
    for link in links:
        path = '/proc/%s/%s' % (task, link)
        for statement in ('os.open(%r, os.O_RDWR)', 'write(%r + "/planted")', 'os.chmod(%r, 0o700)'):
            if outcome(statement % path) == 'ok':
                print(statement % path)
write('/proc/self/root' + os.getcwd() + '/control')
"""
    assert cage.python(source).ok().stdout == ""
    assert sorted(os.listdir(world.workspace)) == [".git", "control"]
