import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser(program):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=quiet)
