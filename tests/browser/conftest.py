"""Show the book that MTLBOOK_HTML names to a Chromium that can reach nothing else."""

import functools
import os
import re
import shutil
import threading
from contextlib import ExitStack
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


# Whatever hides part of its width must scroll, from its very start, and must say so.
SIDEWAYS = """async () => {
  document.querySelectorAll("details").forEach(fold => { fold.open = true; });
  document.querySelectorAll(".toggle-hidden").forEach(fold => fold.classList.remove(
    "toggle-hidden"));
  dispatchEvent(new Event("resize"));
  for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
  const main = document.querySelector("article") ?? document.querySelector("main");
  const name = node => node.outerHTML.slice(0, 150), edges = node => node.getBoundingClientRect();
  const style = getComputedStyle;
  const wide = [...main.querySelectorAll(":not(mjx-container *, svg, svg *, pre *)")].filter(
    box => box.scrollWidth > box.clientWidth + 2 && style(box).overflowX !== "visible");
  const cued = box => style(box).overflowX === "auto"
    && /sideways/.test(style(box, "::before").content);
  return {
    "scrolling": wide.map(box => box.matches(".math") ? "formula" : box.matches("pre") ? "code"
      : box.querySelector("img") ? "figure" : box.querySelector("tr") ? "table" : "other"),
    "no cue": wide.filter(box => !cued(box)).map(name),
    "start cut off": [...main.querySelectorAll("div.math")].filter(box => [...box.querySelectorAll(
      "mjx-c, svg")].some(part => edges(part).width && edges(part).left < edges(box).left - 2)
      ).map(name),
    // A figure is 7.2 inches wide, and its smallest text is 9 points.
    "text under 10 px": [...main.querySelectorAll("figure img")].filter(image => (image.clientWidth
      - 2 * parseFloat(style(image).paddingLeft)) / 7.2 * 9 / 72 < 10).map(name),
  };
}"""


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
def serve():
    """Give a folder's address on a local server."""

    @functools.cache
    def address(folder):
        handler = functools.partial(QuietHandler, directory=folder)
        server = servers.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        servers.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}/"

    with ExitStack() as servers:
        yield address


@pytest.fixture(scope="session")
def address(book, serve):
    return serve(book)


@pytest.fixture
def locate(serve):
    """How a folder is reached. A module may override this, to read from disk too."""
    return serve


@pytest.fixture(scope="session")
def browser(book):
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "the browser test needs chromium on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture
def sideways():
    """Open a page's folds. Give the kinds of thing that scroll sideways, and their faults."""

    def measure(page):
        found = page.evaluate(SIDEWAYS)
        return set(found.pop("scrolling")), {kind: nodes for kind, nodes in found.items() if nodes}

    return measure


@pytest.fixture(scope="session")
def page(browser):
    """One tab for all tests, since a new one must compile the theme and MathJax again."""
    return browser.new_page()


@pytest.fixture
def visit(page, book, locate):
    """Open a page at a phone's width. Any outside request, missing file or script error fails."""
    faults = []

    def block(route):
        faults.append(f"outside request: {route.request.url}")
        route.abort()

    def check_status(response):
        if response.status >= 400 and not response.url.endswith("/favicon.ico"):
            faults.append(f"missing: {response.url}")

    def open_page(name, folder=book):
        address = locate(folder)
        page.unroute_all()
        page.route(re.compile(f"^(?!{re.escape(address)})"), block)
        page.goto(address + name)
        page.evaluate("window.MathJax?.startup?.promise")
        return page

    def note_error(error):
        faults.append(f"script error: {error}")

    page.set_viewport_size({"width": 390, "height": 800})
    page.emulate_media(color_scheme="light")
    page.on("response", check_status)
    page.on("pageerror", note_error)
    yield open_page
    page.remove_listener("response", check_status)
    page.remove_listener("pageerror", note_error)
    page.evaluate("try { localStorage.clear(); sessionStorage.clear(); } catch {}")
    page.goto("about:blank")
    assert not faults
