import pytest

from tests.support.broker import or_skip
from tests.support.deployment import Deployment


@pytest.fixture
def site(broker, tmp_path):
    """A topic prefix of the test's own, with no topic or worker yet."""
    with Deployment(broker, tmp_path) as site:
        yield site


@pytest.fixture(scope="session")
def registry():
    """The URL of a real schema registry that all tests share."""
    from tests.support.registry import any_registry

    with or_skip(), any_registry() as url:
        yield url
