import pytest

from tests.support.deployment import Deployment


@pytest.fixture
def site(broker, tmp_path):
    """A topic prefix of the test's own, with no topic or worker yet."""
    with Deployment(broker, tmp_path) as site:
        yield site
