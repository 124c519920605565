"""The API reference, read from the source so that the build need not import torch."""

import ast
import re
import textwrap
from collections import ChainMap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mtlbook._files import PACKAGE
from mtlbook.publish._ledger import fenced
from mtlbook.publish._outputs import escape

_FIRST = ("gmtl", "l2mt")  # what most readers come for
_LISTS = ("Parameters", "Returns", "Yields", "Raises", "Warns", "Attributes")


def reference() -> str:
    """Every name in each subpackage's `__all__`, with its signature and docstring, as MyST."""
    parts = []
    defined = {path: dict(_definitions(path)) for path in sorted(PACKAGE.rglob("_*.py"))}
    inits = sorted(PACKAGE.glob("[!_]*/__init__.py"))
    inits.sort(key=lambda init: init.parent.name not in _FIRST)
    for init in [*inits, PACKAGE / "__init__.py"]:
        module = ast.parse(init.read_bytes())
        package = ".".join(init.parent.relative_to(PACKAGE.parent).parts)
        parts += [f"## `{package}`", _docstring(module)]
        nearest_first = [init, *(path for path in defined if init.parent in path.parents), *defined]
        definitions: ChainMap[str, Any] = ChainMap(*(defined[path] for path in nearest_first))
        for name in ast.literal_eval(definitions["__all__"].value):
            parts += [f"### `{name}`", *_describe(definitions[name], f"{package}.")]
    return "\n\n".join(parts)


def _definitions(path: Path) -> Iterator[tuple[str, ast.stmt]]:
    for node in ast.parse(path.read_bytes()).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        elif isinstance(node, ast.Assign):
            yield ast.unparse(node.targets[0]), node
        elif isinstance(node, ast.AnnAssign):
            yield ast.unparse(node.target), node


def _describe(node: Any, prefix: str) -> Iterator[str]:
    if not isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield _signature(prefix + textwrap.shorten(ast.unparse(node), 300))
        return
    is_property = any("property" in ast.unparse(mark) for mark in node.decorator_list)
    yield _signature(prefix + node.name + ("" if is_property else f"({_arguments(node)})"))
    yield _docstring(node)
    for member in node.body if isinstance(node, ast.ClassDef) else []:
        if isinstance(member, ast.FunctionDef) and member.name[0] != "_" and _docstring(member):
            yield from _describe(member, f"{node.name}.")


def _signature(text: str) -> str:
    return fenced("{div} mtl-signature", f"```python\n{text}\n```")


def _arguments(node: Any) -> str:
    """A call's arguments without their annotations, which the docstring puts into words."""
    if isinstance(node, ast.ClassDef):
        for member in node.body:
            if isinstance(member, ast.FunctionDef) and member.name == "__init__":
                return _arguments(member)
        fields = [member for member in node.body if isinstance(member, ast.AnnAssign)]
        return ", ".join(filter(re.compile("[^_]").match, map(_field, fields)))
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(node.args))


def _field(node: ast.AnnAssign) -> str:
    default = "..." if isinstance(node.value, ast.Call) else node.value and ast.unparse(node.value)
    return ast.unparse(node.target) + (f"={default}" if default else "")


def _docstring(node: Any) -> str:
    """A numpydoc docstring as MyST."""
    summary, *sections = re.split(
        r"^(\w[\w ]*)\n-{3,}\n", ast.get_docstring(node) or "", flags=re.M
    )
    parts = [_prose(summary)]
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        parts.append(f"**{heading}**")
        if heading not in _LISTS:
            parts.append(_prose(body))
            continue
        items = []
        for head, text in re.findall(r"^(\S.*)\n?((?: .*\n?|\n)*)", body, flags=re.M):
            name, _, kind = head.partition(" : ")
            kind = f" ({escape(kind)})" if kind else ""
            items.append(f"- `{name}`{kind}" + (f": {_inline(text)}" if text.strip() else ""))
        parts.append("\n".join(items))
    return "\n\n".join(parts).strip()


def _prose(text: str) -> str:
    blocks = []
    for block in re.split(r"\n\s*\n", text.strip("\n")):
        if block.startswith((">>>", " ")):
            language = "pycon" if block.startswith(">>>") else "text"
            blocks.append(f"```{language}\n{textwrap.dedent(block)}\n```")
        elif block.startswith(("- ", "* ")):
            items = re.split(r"^[-*] ", block, flags=re.M)[1:]
            blocks.append("\n".join(f"- {_inline(item)}" for item in items))
        else:
            blocks.append(_inline(block.removesuffix(":") if block.endswith("::") else block))
    return "\n\n".join(blocks)


def _inline(text: str) -> str:
    """Keep code spans and maths, and make everything else literal."""

    def convert(found: re.Match[str]) -> str:
        if found["code"]:
            return f"${found['code']}$" if found["role"] == ":math:" else f"`{found['code']}`"
        return escape(found[0])

    pattern = r"(?P<role>:\w+:)?`+(?P<code>[^`]+)`+|[^\w\s]|_"
    return re.sub(pattern, convert, " ".join(text.split()))
