"""Serve the book that MTLBOOK_HTML names to a Chromium that can reach nothing else."""

import functools
import os
import shutil
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

BOOK = Path(os.environ["MTLBOOK_HTML"]).resolve() if os.environ.get("MTLBOOK_HTML") else None
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def book_pages():
    found = [*BOOK.glob("book/**/*.html"), *BOOK.glob("notebooks/*.html")] if BOOK else []
    return sorted(path.relative_to(BOOK).as_posix() for path in found)


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        metafunc.parametrize("name", book_pages())


@pytest.fixture(scope="session")
def book():
    if BOOK is None:
        pytest.skip("MTLBOOK_HTML names no built book")
    assert book_pages(), f"{BOOK} holds no book"
    return BOOK


@pytest.fixture(scope="session")
def address(book):
    handler = functools.partial(QuietHandler, directory=book)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.fixture(scope="session")
def browser(book):
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "the browser test needs chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def visit(browser, address):
    """Open a page at a phone's width. Any outside request, missing file or script error fails."""
    faults = []

    def block(route):
        faults.append(f"outside request: {route.request.url}")
        route.abort()

    def check_status(response):
        if response.status >= 400 and not response.url.endswith("/favicon.ico"):
            faults.append(f"missing: {response.url}")

    def open_page(name):
        page.goto(address + name)
        page.evaluate("window.MathJax?.startup?.promise")
        return page

    page = browser.new_page(viewport={"width": 390, "height": 800})
    page.route(lambda url: not url.startswith(address), block)
    page.on("response", check_status)
    page.on("pageerror", lambda error: faults.append(f"script error: {error}"))
    yield open_page
    page.close()
    assert not faults
