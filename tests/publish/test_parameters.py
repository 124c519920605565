import json
from contextlib import nullcontext

import pytest
from hypothesis import given, settings, strategies as st

from mtlbook import InputError
from mtlbook.publish import check_parameters


def received(annotation, value, name="x"):
    """What a notebook that declares `x` ends up with when papermill injects the value."""
    cells = [f"x: {annotation} = None", f"# Parameters\n{name} = {value!r}\n"]
    namespace = {"In": ["", *cells, "later = 1"], "x": None, "later": 1, name: value}
    check_parameters(namespace)
    return namespace["x"]


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        ("list[float]", "[0,0.5]", [0.0, 0.5]),
        ("list[float]", ["1e-3", 1], [0.001, 1.0]),
        ("list[float]", 0.5, [0.5]),
        ("list[str]", "[no, 007, 'a, b']", ["no", "007", "a, b"]),
        ("list[str]", "hat,sunglasses", ["hat", "sunglasses"]),
        ("list[str]", "[]", []),
        ("list[list[int]]", "[[1], [2, 3]]", [[1], [2, 3]]),
        ("tuple[int, str]", [1, "a"], (1, "a")),
        ("tuple[int, ...]", "1,2", (1, 2)),
        ("dict[str, float]", "{a: 1}", {"a": 1.0}),
        ("bool", "false", False),
        ("float", "1e-3", 0.001),
        ("int", "-3", -3),
        ("str", "3_8", "3_8"),
        ("int | None", "None", None),
        ("int | None", "4", 4),
        ("int | str", "4", "4"),
    ],
)
def test_unambiguous_text_is_converted(annotation, value, expected):
    assert repr(received(annotation, value)) == repr(expected)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        ("int", 2.5),
        ("int", True),
        ("int", "3_8"),
        ("int", None),
        ("float", "nan"),
        ("float", "1e999"),
        ("bool", 1),
        ("bool", "maybe"),
        ("str", 38),
        ("list[float]", "[0, half]"),
        ("list[float]", "[0, 1"),
        ("list[str]", "{a: b}"),
        ("tuple[int, int]", [1, 2, 3]),
    ],
)
def test_a_value_of_another_type_is_refused(annotation, value):
    with pytest.raises(InputError, match="'x' must be"):
        received(annotation, value)


@pytest.mark.parametrize(
    ("value", "ends", "fault"),
    [
        (0, 1, "at least 1, got 0"),
        ("[0.5, 2]", (0, 1), r"from 0 to 1, got \[0.5, 2.0\]"),
        ("[0, 1]", (0, 1), None),
        (None, 1, None),
        ("[1e-300, 1]", "(0, 1]", None),
        ("[0, 1e300]", "[0, inf)", None),
        (0, "(0, 1]", r"in \(0, 1\], got 0"),
        (1, "(0, 1)", r"in \(0, 1\), got 1"),
    ],
)
def test_a_value_outside_its_range_is_refused(value, ends, fault):
    namespace = {"__annotations__": {"x": int | list[float] | None}, "x": value}
    with pytest.raises(InputError, match=f"'x' must be {fault}") if fault else nullcontext():
        check_parameters(namespace, x=ends)


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(InputError, match=r"no parameter 'xx'\. Did you mean 'x'"):
        received("int | None", 1, name="xx")


def test_a_plain_script_is_checked_by_its_annotations():
    with pytest.raises(InputError, match="'n' must be int"):
        check_parameters({"__annotations__": {"n": int}, "n": 0.5})


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=5))
def test_floats_survive_being_typed(values):
    assert received("list[float]", json.dumps(values)) == values
