import pytest
from hypothesis import HealthCheck, settings

from tests.support.broker import any_broker, or_skip

# The same examples on every run. No deadline: the first example may compile a kernel.
settings.register_profile(
    "hedgerow", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("hedgerow")


@pytest.fixture(scope="session")
def broker():
    """The ``host:port`` of a real Kafka broker that all tests share. Each uses its own topic prefix."""
    with or_skip(), any_broker() as address:
        yield address


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "broker" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.kafka)
