import html
import io
import math
import subprocess
import sys
from fractions import Fraction

import pytest
from hypothesis import given, settings, strategies as st
from matplotlib.colors import same_color

from mtlbook import InputError, figures
from mtlbook.publish import claim, confirm, escape
from mtlbook.publish._report import _markdown


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (1 + 1e-12, 1),
        (1e12 + 1, 1e12),
        ([0.0, 1e-10], 0),
        ([math.inf, 1e-12], [math.inf, 0]),
        (Fraction(1, 3), 1 / 3),
        ("hat", "hat"),
        (True, True),
    ],
)
def test_confirm_passes_equal_values(actual, expected, capsys):
    confirm("it", actual, expected)
    assert "Checked" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (1.001, 1),
        (math.nan, math.nan),
        (1.0, math.inf),
        ([1, 1], [[1, 1], [1, 1]]),
        (1, [1, 1]),
        ("1", "1.0"),
        (False, True),
        (None, 0),
    ],
)
def test_confirm_stops_at_different_values(actual, expected):
    with pytest.raises(AssertionError, match="it: got"):
        confirm("it", actual, expected)


def test_confirm_refuses_a_check_that_cannot_fail():
    with pytest.raises(AssertionError, match="passes too"):
        confirm("it", 1.0, 1.0, tolerance=0.5, wrong=1.2)
    with pytest.raises(ValueError, match="nothing to check"):
        confirm("it", [], [])


def test_claim_knows_its_verdicts():
    with pytest.raises(InputError, match="Did you mean 'holds'"):
        claim("id", "hold", "found", "data")


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(alphabet="a1\\`*_{}[]()<>#+-.!|$&~:;\"'", min_size=1, max_size=12))
def test_an_escaped_name_is_shown_as_written(name):
    shown = _markdown(escape(name)).removeprefix("<p>").removesuffix("</p>\n")
    assert "<" not in shown
    assert html.unescape(shown) == name


@pytest.mark.parametrize(
    ("myst", "expected"),
    [
        (
            "````{admonition} Why\n:class: dropdown\n```python\nx\n```\n````\n*After*",
            '<details><summary><p>Why</p></summary><pre><code class="language-python">x'
            "</code></pre></details><p><em>After</em></p>",
        ),
        (
            "(label)=\n::::{note}\n:::{tip} *So*\nA\n:::\n::::",
            "<details open><summary><p>Note</p></summary><details open><summary><p><em>So</em>"
            "</p></summary><p>A</p></details></details>",
        ),
        (
            "- A\n\n  ```{warning}\n  B\n  ```",
            "<ul><li><p>A</p><details open><summary><p>Warning</p></summary><p>B</p></details>"
            "</li></ul>",
        ),
        ("```{math}\n:label: a\nx\n```", r'<div class="math block">\[x\]</div>'),
        (":::{code-block}\n<x>\n:::", "<pre><code>&lt;x&gt;</code></pre>"),
    ],
)
def test_directives_become_plain_markdown(myst, expected):
    assert _markdown(myst).replace("\n", "") == expected


def test_a_plain_name_reaches_the_legend():
    figure, axes = figures.subplots()
    (line,) = axes.plot([0, 1], label=figures.plain("_$x_$"))
    assert len(axes.legend().get_texts()) == 1
    figure.savefig(io.BytesIO())  # raises if the name is read as TeX
    assert same_color(line.get_color(), figures.COLORS[0])


def test_the_notebook_api_and_the_command_line_load_nothing_heavy():
    code = "import sys, mtlbook.cli, mtlbook.publish; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "papermill", "matplotlib", "torch"} & set(loaded)
