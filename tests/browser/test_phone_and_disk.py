"""What a reader does on a phone, with the book served and with it opened from disk."""

import base64
import io
import re

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from mtlbook import figures
from mtlbook.publish._report import render

TOP = "node => node.getBoundingClientRect().top"


@pytest.fixture(params=["served", "from disk"])
def locate(request, serve):
    return serve if request.param == "served" else lambda folder: f"{folder.as_uri()}/"


@pytest.fixture
def expect():
    return pytest.importorskip("playwright.sync_api").expect


def test_the_ledger_filters_by_verdict_and_leads_to_the_evidence(visit):
    page = visit("book/ledger.html")
    claims = page.locator(".mtl-claim:visible")
    headings = page.locator("section:has(.mtl-claim) > :is(h2, h3):visible")
    everything, *choices = page.locator(".mtl-filter label").all()
    total = claims.count()
    assert len(choices) > 1
    for choice in choices:
        choice.click()
        verdict, count = re.fullmatch(r"(.*) \((\d+)\)", choice.inner_text().strip()).groups()
        assert claims.locator(".mtl-verdict").all_inner_texts() == [verdict] * int(count)
        assert headings.evaluate_all(
            "all => all.every(h => [...h.parentNode.querySelectorAll('.mtl-claim')]"
            ".some(claim => claim.offsetParent))"
        )
    everything.click()
    assert claims.count() == total

    page.locator(".mtl-claim a[href*='l2mt_covariance.html#claim']").first.click()
    page.wait_for_url("**/l2mt_covariance.html#*")
    page.evaluate("MathJax.startup.promise.then(() => new Promise(requestAnimationFrame))")
    section = page.locator("section:target, section:has(> span:target)")
    assert 40 < section.locator("h2, h3").first.evaluate(TOP) < 200
    claim = section.locator("details.mtl-claim").first
    assert not claim.get_by_text("Here:").is_visible()
    claim.locator("summary").click()
    assert claim.get_by_text("Here:").is_visible()


def test_a_chapter_on_a_phone(visit, sideways, expect):
    page = visit("notebooks/gmtl_accuracy.html")
    kinds, faults = sideways(page)
    assert kinds >= {"formula", "code", "figure", "table"}
    assert not faults

    page.locator("button.secondary-toggle").click()
    link = page.locator("dialog[open] .toc-h2 > a").nth(2)
    heading = page.locator(f"{link.get_attribute('href')} > h2")
    link.click()
    expect(page.locator("dialog[open]")).to_have_count(0)
    expect(heading).to_be_in_viewport()

    page.locator("button.primary-toggle:visible").first.click()
    page.locator("dialog[open] a.current").click()
    expect(page.locator("dialog[open]")).to_have_count(0)

    with page.expect_download(timeout=5000) as saving:
        page.get_by_text("Download this page as a notebook").click()
    assert saving.value.suggested_filename == "gmtl_accuracy.ipynb"
    notebook = nbformat.read(saving.value.path(), as_version=4)
    nbformat.validate(notebook)
    text = "\n".join(cell.source for cell in notebook.cells)
    assert "pip install" in notebook.cells[0].source
    assert "<details><summary>Solution</summary>" in text
    assert not re.findall(r"\{admonition\}|\.ipynb[)#]|\.md[)#]", text)


def test_a_report_on_a_phone(visit, sideways, tmp_path):
    png, terms = io.BytesIO(), [f"x_{{{i}}}" for i in range(30)]
    figures.subplots()[0].savefig(png, format="png", dpi=160)
    shown = [
        {"image/png": base64.b64encode(png.getvalue()).decode()},
        {"text/html": f"<table><tr><td>{'<td>'.join(terms)}</table>"},
        {"text/plain": " ".join(terms)},
    ]
    cells = [
        new_markdown_cell(f"# Wide\n\n$$\n{' + '.join(terms)} \\tag{{1}}\n$$"),
        new_code_cell(outputs=[new_output("display_data", data) for data in shown]),
    ]
    report = render(new_notebook(cells=cells), "report.ipynb")
    (tmp_path / "report.html").write_text(report, encoding="utf-8")
    page = visit("report.html", tmp_path)
    assert sideways(page) == ({"formula", "table", "code", "figure"}, {})
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize(
    ("query", "chapter"),
    [
        ("A.6", "gmtl_budget"),
        ("a.4", "gmtl_accuracy"),
        ("Theorem 3", "l2mt_covariance"),
        ("budget", "gmtl_budget"),
    ],
)
def test_search_puts_the_chapter_first(visit, expect, query, chapter):
    page = visit(f"search.html?q={query}")
    expect(page.locator(".search-summary")).to_contain_text("Search finished")
    found = page.locator("#search-results li > a").evaluate_all("all => all.map(a => a.pathname)")
    found = [path.rpartition("/")[2].removesuffix(".html") for path in found]
    assert chapter in found[: 1 if query == "budget" else 3]  # two may test one section's claims
    assert "ledger" in found
    assert found == sorted(found, key=lambda name: name.startswith("gallery_"))


def test_a_late_page_offers_search_on_a_phone_and_on_a_laptop(visit, expect):
    page = visit("book/manual/limits.html")
    button = page.locator(".bd-header-article .search-button")
    expect(button).to_be_in_viewport()
    page.set_viewport_size({"width": 1366, "height": 768})
    page.keyboard.press("End")
    expect(button).to_be_in_viewport()
    button.click()
    expect(page.locator("dialog input[type=search]")).to_be_focused()
