import pytest
from playwright.sync_api import sync_playwright

from tests.support.programs import need


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=need("chromium", "chromium-browser", "google-chrome"))
