"""Each stress test has a quick form, and a full one: tests/run BUILD stress --full"""

import pytest

from harness import need


@pytest.fixture
def size(request):
    return lambda quick, full: full if request.config.getoption("full") else quick


@pytest.fixture
def unshare(world):
    """The start of a command line for a user and mount namespace of the test's own."""
    need("unshare", "setpriv", "prlimit")
    words = ["unshare", "--map-current-user", "--mount"]
    if world.run(*words, "--pid", "--fork", "--mount-proc", "true").returncode != 0:
        pytest.skip("needs user namespaces in which /proc can be mounted")
    return words


@pytest.fixture
def isolated(unshare):
    """Adds a PID namespace and a low process limit, so that no fault can reach anything else."""
    return [*unshare, "--pid", "--fork", "--kill-child", "--mount-proc", "prlimit", "--nproc=128", "--"]
