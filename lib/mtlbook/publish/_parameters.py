"""A notebook's parameters: what it declares, and whether the values it is given fit."""

import ast
import builtins
import itertools
import math
import os
import re
import types
import typing
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml

from mtlbook._errors import InputError, unknown

INJECTED_HEADER = "# Parameters\n"  # how papermill opens the cell that it adds


def check_parameters(
    namespace: dict[str, Any], **ranges: float | tuple[float, float] | str
) -> None:
    """Check a notebook's parameters against their annotations, converting text in place.

    Call it as ``check_parameters(globals())`` straight after the parameters cell. papermill only
    warns of a misspelt name, and passes ``[0,0.5]``, ``false`` or ``1e-3`` on as text.

    Parameters
    ----------
    namespace : dict
        The notebook's ``globals()``.
    **ranges : number, pair of numbers, or str
        A parameter's least value, its least and its greatest, or an interval with an open end,
        such as ``"(0, 1]"``. Each item of a list must fit.

    Raises
    ------
    InputError
        If a name was not declared, or a value does not fit its annotation or its range.

    Examples
    --------
    >>> namespace = {"__annotations__": {"alphas": list[float]}, "alphas": "[0,0.5]"}
    >>> check_parameters(namespace)
    >>> namespace["alphas"]
    [0.0, 0.5]
    """
    kinds: dict[str, Any] = namespace.get("__annotations__", {})
    injected: list[str] = []
    # The cells run so far tell parameters from other variables, even if this one is run again.
    for source in namespace.get("In", []):
        if declaration := declared(source):
            kinds, injected = declaration, []
        elif source.startswith(INJECTED_HEADER):
            nodes = ast.walk(ast.parse(source))
            injected = [n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store]
    namespace.update(checked({name: namespace[name] for name in [*kinds, *injected]}, kinds))
    for name, ends in ranges.items():
        value, (low, high, allowed) = namespace[name], _range(ends)
        items = value if isinstance(value, list | tuple) else [value]
        if not all(item is None or low <= item <= high for item in items):
            raise InputError(f"The parameter {name!r} must be {allowed}, got {value}.")


def _range(ends: float | tuple[float, float] | str) -> tuple[float, float, str]:
    """The least and the greatest value, and words for them."""
    if isinstance(ends, tuple):
        return *ends, "from {:g} to {:g}".format(*ends)
    if not isinstance(ends, str):
        return ends, math.inf, f"at least {ends:g}"
    low, high = map(float, ends[1:-1].split(","))
    low = math.nextafter(low, high) if ends[0] == "(" else low
    return low, math.nextafter(high, low) if ends[-1] == ")" else high, f"in {ends}"


def declared(source: str) -> dict[str, Any]:
    """The type of each name in a cell of annotated literals; nothing for any other cell."""
    kinds = {}
    try:
        for node in ast.parse(source).body:
            if not isinstance(node, ast.AnnAssign) or node.value is None:
                return {}
            ast.literal_eval(node.value)
            kinds[ast.unparse(node.target)] = eval(ast.unparse(node.annotation), {**vars(builtins)})
    except (SyntaxError, ValueError, NameError):
        return {}
    return kinds


def checked(values: Mapping[str, object], kinds: Mapping[str, Any]) -> dict[str, Any]:
    """Convert each value to its declared type, or say which one does not fit."""
    converted = {}
    for name, value in values.items():
        if not kinds:
            raise InputError(f"This notebook takes no parameters, but got {name!r}.")
        if name not in kinds:
            raise unknown("parameter", name, kinds)
        try:
            converted[name] = _convert(value, kinds[name])
        except (ValueError, yaml.YAMLError):
            kind = kinds[name].__name__ if type(kinds[name]) is type else kinds[name]
            lost_text = "str" in str(kind) and isinstance(value, int | float)
            hint = " To pass it as text, use papermill's -r in place of -p." if lost_text else ""
            message = f"The parameter {name!r} must be {kind}, got {value!r}.{hint}"
            raise InputError(message) from None
    return converted


def _convert(value: object, kind: Any) -> object:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        if types.NoneType in arguments and value in (None, "None", "null"):
            return None
        for option in sorted(arguments, key=lambda option: option is not type(value)):
            with suppress(ValueError):
                return _convert(value, option)
        raise ValueError
    if origin in (list, tuple, dict):
        return _convert_container(value, origin, arguments)
    return _convert_scalar(value, kind)


def _convert_container(value: Any, origin: type, arguments: tuple[Any, ...]) -> object:
    if isinstance(value, str):
        # BaseLoader leaves every item as text, so that a class named `no` or `007` keeps its name.
        bracketed = value if value.lstrip().startswith(("[", "{")) else f"[{value}]"
        value = yaml.load(bracketed, yaml.BaseLoader)
    if isinstance(value, dict) != (origin is dict):
        raise ValueError
    if origin is not dict and not isinstance(value, list | tuple):
        value = [value]
    if not arguments:
        return origin(value)
    if origin is dict:
        return {_convert(k, arguments[0]): _convert(v, arguments[1]) for k, v in value.items()}
    if origin is tuple and arguments[-1] is not Ellipsis:
        return tuple(itertools.starmap(_convert, zip(value, arguments, strict=True)))
    return origin(_convert(item, arguments[0]) for item in value)


def _convert_scalar(value: object, kind: type) -> object:
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str) and kind is bool:
        value = {"true": True, "false": False}.get(value.lower())
    elif isinstance(value, str) and kind in (int, float) and re.fullmatch(r"[-+.\deE ]+", value):
        value = kind(value)
    if isinstance(value, bool) != (kind is bool):
        raise ValueError
    if kind is float and isinstance(value, int | float) and math.isfinite(value):
        return float(value)
    if kind is float or not isinstance(value, kind):
        raise ValueError
    return value
