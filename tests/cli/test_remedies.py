"""The flag that a denial offers."""


def test_a_new_file_is_no_reason_to_grant_a_home_or_a_shared_directory(world):
    shared = world.outside / "shared"
    shared.mkdir()
    shared.chmod(0o1777)
    for directory, offered in ((world.outside, True), (world.home, False), (shared, False)):
        result = world.cagestack("why", "write", directory / "absent/file")
        assert (result.returncode, "--write" in result.stdout) == (1, offered), repr(result)
