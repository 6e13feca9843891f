import shutil
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import Page, sync_playwright


@dataclass
class Visit:
    """An open page, with the errors that it logged and the requests that it made elsewhere."""

    page: Page
    errors: list[str] = field(default_factory=list)
    outside_requests: list[str] = field(default_factory=list)


# Playwright keeps an event loop running, which must not outlast the tests that need it.
@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    """`visit(url, width=1280, height=900)` opens a page. Outside requests are noted, not made."""
    contexts = []

    def open_page(url, width=1280, height=900):
        context = browser.new_context(viewport={"width": width, "height": height})
        contexts.append(context)
        opened = Visit(context.new_page())
        home = urlsplit(url)

        def is_outside(address):
            if home.scheme == "file":
                return address != url
            return urlsplit(address).netloc != home.netloc

        def block(route):
            opened.outside_requests.append(route.request.url)
            route.abort()

        def note_message(message):
            if message.type == "error":
                opened.errors.append(message.text)

        context.route(is_outside, block)
        opened.page.on("console", note_message)
        opened.page.on("pageerror", lambda error: opened.errors.append(str(error)))
        opened.page.goto(url)
        return opened

    yield open_page
    for context in contexts:
        context.close()
