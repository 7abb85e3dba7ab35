import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs chromium on PATH")
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def page(browser, tmp_path):
    """Afterwards: nothing was logged but for a missing file, and nothing was loaded but the page and videos."""
    page, problems = browser.new_page(offline=True), []

    def check_request(request):
        is_own = request.url.startswith((tmp_path.as_uri(), "blob:"))
        if not is_own or request.resource_type not in ("document", "media"):
            problems.append(request.url)

    page.on("console", lambda message: "ERR_FILE_NOT_FOUND" in message.text or problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error.message))
    page.on("request", check_request)
    yield page
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    page.close()
    assert problems == []
