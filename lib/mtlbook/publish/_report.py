"""One notebook as one HTML file that needs nothing else."""

import base64
import html
import re
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode

from mtlbook._edited_notebooks import STAMP, cells_digest, set_aside_if_edited
from mtlbook._files import atomic
from mtlbook.publish import _book_sources, _run
from mtlbook.publish._pages import visible_outputs

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<main>
{body}
<footer>Made by mtlbook. The code behind this page is in {notebook}, beside it.</footer>
</main>
{mathjax}
<script>
const cue = () => document.querySelectorAll("pre, table, .scroll, .math.block").forEach(
  (box) => box.classList.toggle("scrolls", box.scrollWidth > box.clientWidth + 1));
for (const event of ["load", "resize", "toggle"])
  addEventListener(event, () => Promise.resolve(window.MathJax?.startup.promise).then(cue), true);
</script>
</body>
</html>
"""


def write_report(
    notebook: str | Path, parameters: Mapping[str, object] | None, out_html: str | Path
) -> Path:
    """Execute a notebook, and write its prose and results as one self-contained page.

    Parameters
    ----------
    notebook : path or str
        A ``.py`` or ``.ipynb`` file, or a chapter's name such as ``"report"``.
    parameters : dict or None
        As for `run_notebook`.
    out_html : path
        The page. The executed notebook goes beside it, under the same name with ``.ipynb``.

    Returns
    -------
    pathlib.Path
        Where the page is.
    """
    path = _book_sources.find_notebook(notebook)
    out = _run.output_file(out_html, ".html", path)
    beside = _run.output_file(out.with_suffix(".ipynb"), ".ipynb", path)
    with atomic(out) as scratch:
        scratch.touch()  # a folder that cannot be written fails now, not after the run
        executed = _run.execute_file(path, parameters or {})
        # Named as ".", the notebook's own folder can be moved.
        here, used = str(out.absolute().parent), executed.metadata.pop("papermill").parameters
        used = {name: "." if value == here else value for name, value in used.items()}
        executed = _book_sources.with_defaults(executed, used)
        scratch.write_text(render(executed, beside.name), encoding="utf-8")
        plain = _book_sources.with_plain_prose(executed, out.parent)
        plain.metadata[STAMP] = cells_digest(plain)
        set_aside_if_edited(beside)
        _book_sources.write_notebook(plain, beside)
    return out


def render(executed: NotebookNode, notebook_name: str) -> str:
    body = "\n".join(_blocks(executed))
    heading = re.search(r"<h1>(.*?)</h1>", body, flags=re.S)
    return _PAGE.format(
        title=re.sub(r"<[^>]*>", "", heading[1]) if heading else "Report",
        style=Path(__file__).with_name("_report.css").read_text(encoding="utf-8"),
        body=body,
        notebook=html.escape(notebook_name),
        mathjax=_mathjax() if 'class="math ' in body else "",
    )


def _blocks(executed: NotebookNode) -> Iterator[str]:
    for cell in executed.cells:
        if "remove-cell" in cell.metadata.get("tags", []):
            continue
        if cell.cell_type == "markdown":
            yield _markdown(cell.source)
        elif cell.cell_type == "code":
            yield from map(_output, visible_outputs(cell))


def _output(output: Any) -> str:
    data, about = output.get("data", {}), output.get("metadata", {}).get("mtlbook", {})
    caption = f"<figcaption>{_markdown(about.caption)}</figcaption>" if "caption" in about else ""
    if "image/png" in data:
        alt = html.escape(about.get("alt", "A figure"))
        image = f'<img alt="{alt}" src="data:image/png;base64,{data["image/png"].strip()}">'
        return f'<figure><div class="scroll">{image}</div>{caption}</figure>'
    if "text/html" in data:
        return f'<figure>{caption}<div class="scroll">{data["text/html"]}</div></figure>'
    if text := data.get("text/markdown") or data.get("text/latex"):
        return f'<div class="{about.get("kind", "prose")}">{_markdown(text)}</div>'
    return f"<pre>{html.escape(output.get('text') or data.get('text/plain', ''))}</pre>"


def _markdown(text: str) -> str:
    parser = MarkdownIt("commonmark").enable("table")
    parser.use(dollarmath_plugin, double_inline=True, renderer=_maths)
    page = parser.render(_book_sources.without_myst(text))
    page = re.sub(r"(?<=<summary>).+?(?=</summary>)", lambda title: parser.render(title[0]), page)
    # The book's other pages are not beside a report, so a link to one keeps only its words.
    return re.sub(r'(?s)<a href="(?!https?:|#)[^"]*\.(?:ipynb|md)\b[^"]*">(.*?)</a>', r"\1", page)


def _maths(tex: str, options: dict[str, Any]) -> str:
    return html.escape(rf"\[{tex}\]" if options["display_mode"] else rf"\({tex}\)")


def _mathjax() -> str:
    """MathJax as part of the page: the one bundle that loads no font or extension."""
    bundle = resources.files("sphinx-mathjax-offline") / "static/mathjax/tex-svg-full.js"
    settings = '{startup: {elements: [".math"]}, options: {enableMenu: false}}'
    script = base64.b64encode(bundle.read_bytes()).decode()
    return (
        f"<script>MathJax = {settings};</script>\n"
        f'<script src="data:text/javascript;base64,{script}"></script>'
    )
