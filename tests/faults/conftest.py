def pytest_addoption(parser):
    parser.addoption("--faults", help="how many points to fail in each scenario, distinct, all, or a pattern such as '0.0/mount/*'")
    parser.addoption("--fault-errno", help="what the failing call gives (default ENOMEM)")
