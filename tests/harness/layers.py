"""Writes the files of each layer of configuration, and reads back what they come to."""

import json

from harness import BUILD, REFUSED

PROJECT = ".cagestack.yaml"
USER = "~/.config/cagestack/config.yaml"


def _installed(world, path, text):
    if world.prefix == BUILD:
        world.install()
    return world.write(world.prefix / path, text)


def site(world, text, name="50-site.yaml"):
    return _installed(world, f"etc/cagestack/stack.d/{name}", text)


def vendor(world, text, name="50-vendor.yaml"):
    return _installed(world, f"share/cagestack/stack.d/{name}", text)


def named_stack(world, name, text):
    return _installed(world, f"etc/cagestack/stacks/{name}.yaml", text)


def entry(module, **options):
    """A file with one entry. JSON is YAML."""
    options = {name.replace("_", "-"): value for name, value in options.items()}
    return json.dumps({"stack": [{"module": module, **options}]}, default=str) + "\n"


def active_rules(world, *flags, **options):
    explained = json.loads(world.cagestack("explain", "--json", *flags, **options).ok().stdout)
    return [rule for rule in explained["rules"] if rule["state"] == "active"]


def allows(world, operation, target, *flags, **options):
    result = world.cagestack("why", *flags, operation, target, **options)
    assert result.returncode in (0, 1), repr(result)
    return result.returncode == 0


def refused(result, *causes):
    assert result.returncode == REFUSED, repr(result)
    for cause in causes:
        assert str(cause) in result.stderr, repr(result)
    return result
