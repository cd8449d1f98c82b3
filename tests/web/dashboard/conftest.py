import pytest

from tests.support.chromium import browser as browser
from tests.support.services import embedded as embedded
from tests.support.services import service as service
from tests.support.services import tenant as tenant
from tests.support.services import worker as worker
from tests.web.dashboard.browsing import watched_page


@pytest.fixture
def page(browser, service):
    with watched_page(browser, service) as opened:
        yield opened
