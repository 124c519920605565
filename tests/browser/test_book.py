"""Read the built book as a visitor with a phone would."""

import functools
import os
import re
import sys
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from bs4 import BeautifulSoup

RAW_TEX = r"\\[a-zA-Z]{2,}|\\[(\[]|\$\$|\$[^\s$][^$\n]*[^\s$]\$|\$\w\$"
RAW_MYST = r":::|```|\*\*\w[^*\n]*\*\*|\{(?:admonition|div|figure|note)\}"
NOISE = r"Traceback \(most|\w+Warning: |\d+%\|[^|]*\|| at 0x[0-9a-f]{6}|<Figure size|<Axes"
BARE = r"\b(?:array|tensor|np\.(?:float|int|bool|str)\w*)\(.{0,40}|np\.(?:True|False)_"
MACHINE_PATH = r"(?<![\w.~/])/(?:home|root|tmp|Users|var/folders)/\w|site-packages"

PROSE = """() => {
  const copy = document.body.cloneNode(true);
  copy.querySelectorAll("pre, code, script, style, mjx-container").forEach(node => node.remove());
  return copy.textContent;
}"""
# The theme hides what overflows, so the page's own width would not show it.
OVERFLOWING = """() => {
  const width = document.documentElement.clientWidth, article = document.querySelector("article");
  const scrolls = node => node !== article && (
    getComputedStyle(node).overflowX !== "visible" || scrolls(node.parentElement));
  const wide = [...article.querySelectorAll(":not(mjx-container *, svg *, .headerlink)")].filter(
    node => node.getBoundingClientRect().right > width + 1 && !scrolls(node.parentElement));
  if (document.documentElement.scrollWidth > width) wide.push(document.body);
  return wide.slice(0, 3).map(node => node.outerHTML.slice(0, 150));
}"""
FIGURES = """() => [...document.querySelectorAll("article img")].map(image => ({
  source: image.getAttribute("src").slice(0, 80),
  loaded: image.naturalWidth > 0,
  described: image.alt.trim().includes(" "),
  captioned: Boolean(image.closest("figure")?.querySelector("figcaption")?.textContent.trim()),
}))"""


@functools.cache
def parse(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser")


@functools.cache
def anchors(path):
    return set(re.findall(r'\bid="([^"]*)"', path.read_text(encoding="utf-8")))


def test_page_reads_well(visit, sideways, name):
    page = visit(name)
    _, faults = sideways(page)
    prose = page.evaluate(PROSE)
    bad_maths = page.locator("mjx-merror, mjx-mtext[style*='color: red']")
    figures = page.evaluate(FIGURES)
    faults |= {
        "raw TeX": re.findall(rf".{{0,30}}(?:{RAW_TEX}).{{0,30}}", prose),
        "raw MyST": re.findall(RAW_MYST, prose),
        "bad maths": bad_maths.evaluate_all(
            "nodes => nodes.map(n => n.closest('.math').textContent)"
        ),
        "overflow": page.evaluate(OVERFLOWING),
        "figures": [figure for figure in figures if not all(figure.values())],
        "dead sliders": [s.get_attribute("id") for s in sliders(page) if not responds(page, s)],
    }
    assert not {kind: found for kind, found in faults.items() if found}


def sliders(page):
    return page.locator("article input[type=range]").all()


def responds(page, slider):
    drawings = set()
    for key in ("Home", "End"):
        slider.press(key)
        page.evaluate("new Promise(requestAnimationFrame)")
        drawings.add(page.locator("article").inner_html())
    return len(drawings) == 2


def test_page_shows_no_error_and_nothing_of_the_machine(book, name):
    article = parse(book / name).article
    assert not article.select(".output.stderr, .output.traceback, .problematic, .system-message")
    assert not re.findall(NOISE, " ".join(node.text for node in article.select(".cell_output")))
    assert not re.findall(MACHINE_PATH, article.text)
    for folder in (Path(__file__).parents[2], Path(sys.prefix)):
        assert f"{folder}/" not in article.text


def test_page_shows_no_bare_array(book, name):
    article = parse(book / name).article
    shown = article.select(".cell_output, .mtl-table, .mtl-check, .mtl-claim, figcaption")
    prose = [text for p in article("p") for text in p.find_all(string=True, recursive=False)]
    assert not re.findall(BARE, " ".join([node.text for node in shown] + prose))


def test_links_lead_somewhere(book, name):
    broken = []
    for link in parse(book / name).select("a[href]"):
        url = urlsplit(link["href"])
        if url.scheme:
            continue
        target = ((book / name).parent / unquote(url.path) if url.path else book / name).resolve()
        if not target.is_file() or (url.fragment and unquote(url.fragment) not in anchors(target)):
            broken.append(link["href"])
    assert not broken
    assert name.startswith("book/") or parse(book / name).select("article a[download]")


def front_page(book):
    return re.search(r'url=([^"]*)', (book / "index.html").read_text())[1]


def test_menu_opens_and_leads_to_another_page(visit, book):
    from playwright.sync_api import expect

    page = visit(front_page(book))
    link = page.locator("nav.bd-links a.reference.internal:not(.current)").nth(1)
    expect(link).not_to_be_in_viewport()
    page.locator("button.primary-toggle:visible").first.click()
    expect(link).to_be_in_viewport()
    title = link.inner_text()
    link.click()
    expect(page.locator("article h1").first).to_contain_text(title)


def test_there_is_no_index_page_and_gallery_titles_name_their_pair(book):
    assert not [*book.glob("genindex*"), *book.glob("py-modindex*")]
    titles = [link.text for link in parse(book / "book/gallery.html").select(".toctree-wrapper a")]
    assert len(titles) == len(list(book.glob("notebooks/gallery_*.html")))
    assert all(" × " in title for title in titles)


def test_each_link_to_evidence_names_the_section_that_holds_its_claim(book):
    entries = parse(book / "book/ledger.html").select(".mtl-claim")
    assert entries
    for entry in entries:
        file, label = entry.find("a", string="See the evidence")["href"].split("#")
        target = parse((book / "book" / file).resolve()).find(id=label)
        section = target if target.name == "section" else target.parent
        assert section.name == "section" and not target.find_previous_sibling(re.compile(r"h\d"))
        assert entry.strong.text in [head.text for head in section.select("summary strong")]


def test_search_finds_the_ledger(visit, book):
    page = visit(front_page(book))
    page.locator("button.search-button:visible").first.click()
    field = page.locator("input[type=search]:visible").first
    field.fill("ledger")
    field.press("Enter")
    page.locator("#search-results a[href*='book/ledger.html']").first.wait_for()


def test_dark_mode_keeps_figures_on_white(visit, book):
    from playwright.sync_api import expect

    name = next(path for path in sorted(book.glob("notebooks/*.html")) if parse(path).figure)
    page = visit(f"notebooks/{name.name}")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    image = page.locator("article figure img").first
    expect(image).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(image).to_have_css("filter", "none")


@pytest.mark.skipif("MTLBOOK_HTML" not in os.environ, reason="needs a built book")
def test_the_reference_has_every_public_name_with_its_true_signature():
    page = Path(os.environ["MTLBOOK_HTML"], "book/reference.html").read_text(encoding="utf-8")
    for name in ("gmtl", "l2mt", "datasets", "networks", "studies", "figures", "publish"):
        for public in set(import_module(f"mtlbook.{name}").__all__) - {"COLORS"}:
            assert f'id="mtlbook.{name}.{public}"' in page
    text = re.sub(r"<[^>]+>", "", page)
    assert "Adjuster(budget=0.02, main=0, *, kind, rule='joint'" in text
    assert "L2MTExperiment(*, data='newsgroups'" in text
