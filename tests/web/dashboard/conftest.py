import pytest
from playwright.sync_api import sync_playwright

from tests.support.programs import need
from tests.support.services import embedded as embedded
from tests.support.services import service as service
from tests.support.services import tenant as tenant
from tests.support.services import worker as worker
from tests.web.dashboard.browsing import watched_page


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium", "chromium-browser", "google-chrome"))


@pytest.fixture
def page(browser, service):
    with watched_page(browser, service) as opened:
        yield opened
