"""Turn an executed notebook into a page of the book."""

import ast
import base64
import json
import re
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from mtlbook._errors import InputError
from mtlbook._files import cache_dir
from mtlbook.publish import _book_sources
from mtlbook.publish._contents import Chapter
from mtlbook.publish._display import escape
from mtlbook.publish._ledger import Claim, claim_box, fenced

_TITLE = re.compile(r"\A\s*# (.+)")
_HEADING = re.compile(r"^#{2,3} ", flags=re.M)
_SPEECH, _CHECKS = ("say", "claim"), ("confirm", "check_parameters")
_FOLDED, _REMOVED = "hide-input", "remove-input"


def write_page(
    chapter: Chapter, executed: NotebookNode, claims: Mapping[str, Claim], root: Path, folder: Path
) -> str:
    """Write the page and its images into `folder`, and return its title."""
    cells: list[Any] = []
    for number, cell in enumerate(_book_sources.with_defaults(executed, chapter.parameters).cells):
        tags = cell.metadata.get("tags", [])
        if "remove-cell" in tags or not cell.source.strip():
            continue
        if cell.cell_type != "code":
            cells.append(new_markdown_cell(cell.source))
            continue
        _add_code(cells, cell.source, tags)
        # Our own outputs leave the cell to become Markdown, which Sphinx treats like any prose.
        for index, output in enumerate(visible_outputs(cell)):
            if about := output.get("metadata", {}).get("mtlbook"):
                if about.kind == "claim":
                    _mark_section(cells, claims[about.id].label)
                image = folder / f"{chapter.name}-{number}-{index}.png"
                text = _markdown(about, output.data, claims, image)
                cells.append(new_markdown_cell(_without_paths(text, root)))
                continue
            if not cells or cells[-1].cell_type != "code":
                cells.append(new_code_cell(cell.source, metadata={"tags": [_REMOVED]}))
            texts = output.get("data", output)
            texts.update({k: _without_paths(texts[k], root) for k in texts if k.startswith("text")})
            cells[-1].outputs.append(output)
    title = _head(cells, chapter, claims)
    metadata = {key: executed.metadata[key] for key in ("kernelspec", "language_info")}
    page = new_notebook(cells=cells, metadata=metadata)
    _book_sources.write_notebook(page, folder / f"{chapter.name}.ipynb")
    return title


def visible_outputs(cell: NotebookNode) -> Iterator[Any]:
    """A cell's outputs, less warnings, progress bars and the captions meant for Jupyter."""
    for output in [] if "remove-output" in cell.metadata.get("tags", []) else cell.outputs:
        is_caption = output.get("metadata", {}).get("mtlbook", {}).get("kind") == "caption"
        is_widget = "application/vnd.jupyter.widget-view+json" in output.get("data", {})
        if not (is_caption or is_widget or output.get("name") == "stderr"):
            yield output


def _add_code(cells: list[Any], source: str, tags: list[str]) -> None:
    """Add a cell's code: shown, folded or not at all. Folds that follow each other become one."""
    tag = next((tag for tag in (_REMOVED, _FOLDED) if tag in tags), None)
    tag = tag or (_FOLDED if "parameters" in tags else _hiding(source))
    last = cells[-1] if cells else {}
    if tag == _FOLDED and last.get("outputs") == [] and _FOLDED in last["metadata"]["tags"]:
        last["source"] += f"\n\n{source}"
    elif tag != _REMOVED:
        tags = tags if tag in (None, *tags) else [*tags, _FOLDED]
        cells.append(new_code_cell(source, metadata={"tags": tags}))
        if "parameters" in tags:
            cells[-1].metadata.mystnb = {"code_prompt_show": "Show the parameters and imports"}


def _hiding(source: str) -> str | None:
    """Code is folded if it only imports, or ends in a check or in prose. Mere prose has none."""

    def calls(statement: ast.stmt, names: tuple[str, ...]) -> bool:
        if isinstance(statement, ast.If | ast.For):
            return calls(statement.body[-1], names)
        call = statement.value if isinstance(statement, ast.Expr) else None
        return isinstance(call, ast.Call) and ast.unparse(call.func).split(".")[-1] in names

    try:
        statements = ast.parse(source).body
    except SyntaxError:  # IPython's magics
        return None
    statements = [line for line in statements if not isinstance(line, ast.Import | ast.ImportFrom)]
    if statements and all(isinstance(s, ast.Expr) and calls(s, _SPEECH) for s in statements):
        return _REMOVED
    return _FOLDED if not statements or calls(statements[-1], _SPEECH + _CHECKS) else None


def _mark_section(cells: list[Any], label: str) -> None:
    """Label the section that the page has reached, so that a link lands on its start."""
    for cell in reversed(cells):
        if cell.cell_type == "markdown" and (headings := list(_HEADING.finditer(cell.source))):
            at = headings[-1].start()
            cell.source = f"{cell.source[:at]}({label})=\n{cell.source[at:]}"
            return
    cells.append(new_markdown_cell(f"({label})="))


def _markdown(about: Any, data: Any, claims: Mapping[str, Claim], image: Path) -> str:
    match about.kind:
        case "figure":
            image.write_bytes(base64.b64decode(data["image/png"]))
            options = f":alt: {json.dumps(about.alt, ensure_ascii=False)}\n:width: 100%"
            return fenced(f"{{figure}} {image.name}\n{options}", about.caption)
        case "table":
            html = re.sub(r"[\r\n]\s*[\r\n]", "\n", data["text/html"])  # a blank line would end it
            table = f'<div class="mtl-scroll" tabindex="0">\n{html}\n</div>'
            return fenced("{div} mtl-table", f"{about.caption}\n\n{table}")
        case "check":
            return fenced("{div} mtl-check", data["text/markdown"])
        case "claim":
            return claim_box(claims[about.id])
    return str(data["text/markdown"])


def _head(cells: list[Any], chapter: Chapter, claims: Mapping[str, Claim]) -> str:
    """Settle the page's title, and offer the notebook under it."""
    for cell in cells:
        if cell.cell_type == "markdown" and (found := _TITLE.match(cell.source)):
            title = escape(chapter.title) if chapter.title else found[1]
            if re.search(r"(?<!\\)\$", title):
                raise InputError(f"The title of {chapter.name} goes in menus: write α, not TeX.")
            # The link holds the notebook: from disk, a browser would show a file and not save it.
            notebook = json.dumps(_book_sources.for_jupyter(chapter.notebook)).encode()
            address = f"data:application/x-ipynb+json;base64,{base64.b64encode(notebook).decode()}"
            link = f'<a href="{address}" download="{chapter.name}.ipynb">'
            offer = f'<p class="mtl-download">{link}Download this page as a notebook</a></p>'
            # A search for a part of a paper starts with the chapters that test its claims.
            parts = sorted({claim.where.split(",")[0] for claim in claims.values()})
            offer += "".join(f"\n\n```{{index}} ! {part}\n```" for part in parts)
            cell.source = cell.source[found.end() :]
            cells.insert(0, new_markdown_cell(f"# {title}\n\n{offer}"))
            return title
    raise InputError(f"{chapter.name} needs a title: a Markdown cell that starts with `# `.")


def _without_paths(text: str, root: Path) -> str:
    """Shorten the paths that would tell a reader of the machine that built the book."""
    places = [
        (cache_dir(), "CACHE/"),
        (root, ""),
        (Path(sys.prefix), "PYTHON/"),
        (Path(tempfile.gettempdir()), "TEMP/"),
        (Path.home(), "~/"),
    ]
    for path, short in sorted(places, key=lambda place: -len(str(place[0]))):
        for spelling in (str(path), escape(path)):
            text = re.sub(rf"(?<![\w/.:<]){re.escape(spelling)}/(tmp[\w\\]{{8,}}/)?", short, text)
    return text
