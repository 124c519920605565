"""The book's sources: where they are, how a notebook is read, and an editable copy."""

import ast
import copy
import os
import re
import shutil
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

import jupytext
import nbformat
import yaml
from nbformat import NotebookNode
from nbformat.v4 import new_markdown_cell

from mtlbook._errors import InputError, unknown
from mtlbook._files import atomic, sources_dir
from mtlbook.publish._parameters import declared

SOURCES = ("_config.yml", "_toc.yml", "book", "data", "notebooks")
LITTER = shutil.ignore_patterns("__pycache__", ".*")
_KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}
_INSTALL = """**To run this notebook**, install `mtlbook`, which is not on PyPI. In a clone of the
book's repository, with Python 3.11 or later, run `pip install . jupyterlab`, then `jupyter lab`."""
_DIRECTIVE = r"(?m)^( *)(`{3,}|:{3,}) *\{([\w-]+)\}(.*)\n((?: *:[\w-]+:.*\n)*)((?s:.*?))^ *\2 *$"
_LINK = re.compile(r"\[([^][]*)\]\((([\w./-]+)\.(?:ipynb|md))(?:#[^)\s]*)?\)")


def init(folder: str | Path) -> Path:
    """Make an editable copy of the book's sources, which `build` accepts as its root.

    Parameters
    ----------
    folder : path
        New or empty. Its ``ipynb/`` also gets every chapter in the form that Jupyter and plain
        papermill open. The build does not read those.

    Returns
    -------
    pathlib.Path
        The folder.
    """
    folder, root = Path(folder).expanduser(), sources_dir()
    if folder.exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise InputError(f"{folder} is in use. Name a new or empty folder.")
    if any(folder.resolve().is_relative_to((root / name).resolve()) for name in SOURCES):
        raise InputError(f"{folder} lies inside the sources to be copied. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in SOURCES:
        if (root / name).is_dir():
            shutil.copytree(root / name, folder / name, ignore=LITTER)
        else:
            shutil.copyfile(root / name, folder / name)
    chapters = {path.stem: read_notebook(path) for path in folder.glob("notebooks/*.py")}
    write_for_jupyter(chapters, folder / "ipynb")
    return folder


def is_book(folder: Path) -> bool:
    return all((folder / name).exists() for name in SOURCES)


def default_root() -> Path:
    """The book that is meant when none is named: the one we stand in, or else the package's."""
    around = () if os.environ.get("MTLBOOK_ROOT") else (Path.cwd(), *Path.cwd().parents)
    return next(filter(is_book, around), sources_dir().resolve())


def find_notebook(name: str | Path) -> Path:
    """The file of a notebook given by its path, or by its name as a chapter."""
    path = Path(name).expanduser()
    if path.suffix in (".py", ".ipynb") and path.is_file():
        return path.resolve()
    if path.parent not in (Path(), Path("notebooks")) or path.suffix not in ("", ".py"):
        raise InputError(f"There is no notebook (a .py or .ipynb file) at {path}.")
    return find_chapter(path.stem, default_root())


def find_chapter(name: str, root: Path) -> Path:
    chapters = {p.stem: p for kind in ("ipynb", "py") for p in root.glob(f"notebooks/*.{kind}")}
    if name not in chapters:
        raise unknown("chapter", name, sorted(chapters))
    return chapters[name]


def read_notebook(path: Path) -> NotebookNode:
    """Read a notebook with no outputs, such that the same source gives the same bytes."""
    try:
        with path.open(encoding="utf-8-sig") as file:  # a BOM would hide the header
            notebook: NotebookNode = jupytext.read(file, fmt={"extension": path.suffix})
        cells = notebook.cells
    except (ValueError, AttributeError, yaml.YAMLError, nbformat.ValidationError) as error:
        raise InputError(f"{path} is not a notebook: {error}") from None
    notebook.nbformat_minor = 5
    notebook.metadata = {"kernelspec": _KERNEL, "mtlbook": notebook.metadata.get("mtlbook") or {}}
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
        cell.metadata = {"tags": cell.metadata.get("tags", [])}
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = [], None
    if (cell := parameters_cell(notebook)) and not declared(cell.source):
        raise InputError(
            f"The parameters cell of {path.name} must hold only annotated literals, "
            "such as `alphas: list[float] = [0.0, 0.5]`."
        )
    return notebook


def write_notebook(notebook: NotebookNode, path: Path) -> None:
    with atomic(path) as scratch:
        nbformat.write(notebook, scratch)


def write_for_jupyter(notebooks: Mapping[str, NotebookNode], folder: Path) -> None:
    for name, notebook in notebooks.items():
        write_notebook(for_jupyter(notebook, notebooks), folder / f"{name}.ipynb")


def for_jupyter(notebook: NotebookNode, beside: Container[str] = ()) -> NotebookNode:
    """A copy that says what to install, has no MyST, and links only to chapters `beside` it."""
    notebook = copy.deepcopy(notebook)
    cells = notebook.cells = [cell for cell in notebook.cells if cell.source != _INSTALL]
    for cell in cells:  # code too, since it may `say` a link
        text = without_myst(cell.source) if cell.cell_type == "markdown" else cell.source
        cell.source = _LINK.sub(lambda m: f"[{m[1]}]({m[2]})" if m[3] in beside else m[1], text)
    cells.insert(0, new_markdown_cell(_INSTALL, id="install", metadata={"tags": ["remove-cell"]}))
    return notebook


def with_plain_prose(executed: NotebookNode, folder: Path) -> NotebookNode:
    """A copy whose prose, written or computed, has no MyST and no dead link in `folder`."""

    def link(found: re.Match[str]) -> str:
        return found[0] if (folder / found[2]).exists() else found[1]

    executed = copy.deepcopy(executed)
    for cell in executed.cells:
        if cell.cell_type == "markdown":
            cell.source = _LINK.sub(link, without_myst(cell.source))
        for output in cell.get("outputs", []):
            if text := output.get("data", {}).get("text/markdown"):
                output.data["text/markdown"] = _LINK.sub(link, without_myst(text))
    return executed


def without_myst(text: str) -> str:
    """Plain Markdown for MyST's labels and directives: maths, code, or any admonition."""

    def plain(found: re.Match[str]) -> str:
        indent, fence, name, title, options, body = found.groups()
        if name == "math" or name.startswith("code"):
            fence = "$$" if name == "math" else fence.replace(":", "`")
            return f"\n{indent}{fence}{title}\n{body.rstrip()}\n{indent}{fence}\n"
        state = "" if "dropdown" in name + options else " open"
        head = f"<details{state}><summary>{title.strip() or name.capitalize()}</summary>"
        return f"{indent}{head}\n\n{without_myst(body)}\n{indent}</details>\n"

    return re.sub(_DIRECTIVE, plain, re.sub(r"^\([\w-]+\)=\n", "", text, flags=re.M))


def read_yaml(path: Path) -> Any:
    try:
        return yaml.safe_load(path.read_text(encoding="utf-8"))
    except (yaml.YAMLError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None


def parameters_cell(notebook: NotebookNode) -> Any:
    return next((c for c in notebook.cells if "parameters" in c.metadata.get("tags", [])), None)


def parameter_types(notebook: NotebookNode) -> dict[str, Any]:
    return declared(cell.source) if (cell := parameters_cell(notebook)) else {}


def parameter_defaults(notebook: NotebookNode) -> dict[str, Any]:
    return {name: ast.literal_eval(node) for name, node in _default_nodes(notebook).items()}


def injected(notebook: NotebookNode) -> dict[str, Any]:
    """The parameters that an executed notebook was given, which papermill drops for new ones."""
    cells = [c for c in notebook.cells if "injected-parameters" in c.metadata.get("tags", [])]
    try:
        lines: list[Any] = [line for cell in cells for line in ast.parse(cell.source).body]
        values = {line.targets[0].id: ast.literal_eval(line.value) for line in lines}
    except (SyntaxError, ValueError, AttributeError):
        raise InputError(
            "The cell of injected parameters must hold only plain values, such as `seeds = 2`."
        ) from None
    return {name: value for name, value in values.items() if name in parameter_types(notebook)}


def with_defaults(notebook: NotebookNode, values: Mapping[str, object]) -> NotebookNode:
    """A copy whose parameters cell states `values` itself, with no injected cell after it."""
    notebook = copy.deepcopy(notebook)
    if not values:
        return notebook
    cell = parameters_cell(notebook)
    for name, value in values.items():
        node = _default_nodes(notebook)[name]
        if value != ast.literal_eval(node):
            lines = cell.source.encode().splitlines(keepends=True)  # ast counts columns in bytes
            head = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
            tail = b"".join(lines[node.end_lineno - 1 :])[node.end_col_offset :]
            cell.source = head.decode() + repr(value) + tail.decode()
    notebook.cells = [
        c for c in notebook.cells if "injected-parameters" not in c.metadata.get("tags", [])
    ]
    return notebook


def _default_nodes(notebook: NotebookNode) -> dict[str, Any]:
    cell = parameters_cell(notebook)
    lines: list[Any] = ast.parse(cell.source).body if cell else []
    return {line.target.id: line.value for line in lines}
