"""What a notebook shows: sentences, figures, tables, checks and claims.

Each output reads well in Jupyter as it is. Its metadata lets the book and the report typeset it.
"""

import base64
import inspect
import io
import re
import sys
import warnings
from typing import TYPE_CHECKING, Any

from mtlbook._errors import unknown

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

VERDICTS = (
    "holds",
    "holds with a correction",
    "usually holds",
    "no clear evidence",
    "does not hold here",
    "not testable here",
)
_ROUNDING = 1e-9  # a smaller difference is the arithmetic's own, and is not worth a reader's time


def say(markdown: str) -> None:
    """Show a sentence made from results as prose. The book hides the code that made it.

    Parameters
    ----------
    markdown : str
        Markdown, with maths between dollar signs. Pass a user's names through `escape`.

    Examples
    --------
    >>> say(f"Accuracy was {0.914:.0%}, over $n = {500}$ examples.")
    Accuracy was 91%, over $n = 500$ examples.
    """
    _emit({"text/markdown": inspect.cleandoc(markdown)}, kind="prose")


def escape(text: object) -> str:
    r"""Make any name appear as it is written inside `say` or a caption.

    Examples
    --------
    >>> print(escape("$x_$"))
    \$x\_\$
    """
    return re.sub(r"""([\\`*_{}\[\]<>#+\-.!|$&~:@%"'])""", r"\\\1", " ".join(str(text).split()))


def show(figure: "Figure", caption: str, alt: str | None = None) -> None:
    """Show a figure with its caption.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
    caption : str
        Markdown, with maths between dollar signs.
    alt : str, optional
        What the figure shows, for a reader who cannot see it. By default, the caption.
    """
    if not caption.strip():
        raise ValueError(f"caption must say what the figure shows, got {caption!r}")
    png = io.BytesIO()
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph")
        figure.savefig(png, format="png", dpi=160, facecolor="white", metadata={"Software": None})
    if any(str(warning.message).startswith("Glyph") for warning in caught):
        caption += " The figure's font lacks some characters and draws boxes. The tables have them."
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close(figure)  # or the notebook would draw it a second time
    alt = " ".join((alt or re.sub(r"\\(\W)|[\\$*`{}]", r"\1", caption)).split())
    image = {"image/png": base64.b64encode(png.getvalue()).decode(), "text/plain": alt}
    _emit(image, kind="figure", caption=caption, alt=alt)
    _emit({"text/markdown": caption}, kind="caption")


def show_table(frame: "pd.DataFrame", caption: str) -> None:
    """Show a table with its caption. Cells are plain text, and a wide table scrolls.

    Parameters
    ----------
    frame : pandas.DataFrame
        Floats get at most four decimals. An index that only numbers the rows is left out.
    caption : str
        Markdown, with maths between dollar signs.

    Examples
    --------
    >>> import pandas as pd
    >>> show_table(pd.DataFrame({"method": ["nps", "stn"], "accuracy": [2 / 3, 0.7]}), "At α = 0.")
    At α = 0.
    method  accuracy
       nps    0.6667
       stn    0.7000
    """
    import pandas as pd

    index = any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index.dtype)
    with pd.option_context("display.precision", 4):
        html = frame.to_html(index=index, na_rep="–", border=0)
        text = frame.to_string(index=index)
    _emit({"text/markdown": caption}, kind="caption")
    _emit({"text/html": html, "text/plain": text}, kind="table", caption=caption)


def confirm(
    what: str, actual: Any, expected: Any, *, tolerance: float = 1e-9, wrong: Any = None
) -> None:
    """Show that two values agree, or stop the notebook.

    Parameters
    ----------
    what : str
        What is being checked, in Markdown.
    actual, expected : number, array, or anything that ``==`` compares
        Arrays have one shape, unless `expected` is a single value. NaN agrees with nothing.
    tolerance : float
        The largest difference allowed: absolute, or relative where `expected` exceeds 1 in size.
    wrong : optional
        The control: what a deliberately wrong formula gives in place of `actual`. It must fail
        the same check, which shows that the check can fail.

    Raises
    ------
    AssertionError
        If `actual` differs from `expected`, or `wrong` does not.

    Examples
    --------
    >>> confirm("The sum of 1 to 4", sum(range(1, 5)), 4 * 5 / 2, wrong=sum(range(4)))
    **Checked, with a control:** The sum of 1 to 4.
    >>> confirm("A third", 0.33, 1 / 3, tolerance=1e-3)
    Traceback (most recent call last):
    AssertionError: A third: got 0.33, expected 0.3333333333333333 (off by 0.00333, allowed 0.001)
    """
    gap = _gap(actual, expected)
    if not gap <= tolerance:
        raise AssertionError(
            f"{what}: got {actual}, expected {expected} (off by {gap:.3g}, allowed {tolerance:g})"
        )
    if wrong is not None and _gap(wrong, expected) <= tolerance:
        raise AssertionError(
            f"{what}: the deliberately wrong value {wrong} passes too. So nothing is refuted, but "
            "with these inputs the check proves nothing. Try other parameters."
        )
    control = "" if wrong is None else ", with a control"
    detail = f" (to within {gap:.2g})" if gap > _ROUNDING else ""
    text = f"**Checked{control}:** {what.rstrip('.')}{detail}."
    _emit({"text/markdown": text}, kind="check")


def claim(id: str, verdict: str, measured: str, data: str) -> None:
    """Give the verdict on one of a paper's claims. The book's ledger links to this section.

    Parameters
    ----------
    id : str
        The claim's name in ``book/claims/CHAPTER.yml``.
    verdict : str
        "holds", "holds with a correction", "usually holds", "no clear evidence", "does not hold
        here" or "not testable here".
    measured : str
        What was found, in Markdown.
    data : str
        What it was found on, in Markdown.

    Examples
    --------
    >>> claim("shift", "holds", "The best α rises with severity.", "garments")
    **The claim `shift`: holds.** The best α rises with severity. (Data: garments)
    """
    if verdict not in VERDICTS:
        raise unknown("verdict", verdict, VERDICTS)
    text = f"**The claim `{id}`: {verdict}.** {measured} (Data: {data})"
    _emit(
        {"text/markdown": text}, kind="claim", id=id, verdict=verdict, measured=measured, data=data
    )


def _gap(actual: Any, expected: Any) -> float:
    """The largest difference, relative where the expected value is large."""
    import numpy as np

    left, right = np.asarray(actual), np.asarray(expected)
    if left.size == 0:
        raise ValueError(f"there is nothing to check: the value has shape {left.shape}")
    if right.ndim and left.shape != right.shape:
        return np.inf
    equal = np.asarray(left == right)
    if equal.all():
        return 0.0
    if left.dtype.kind in "US" or right.dtype.kind in "US":
        return np.inf
    try:
        left, right = (side[~equal].astype(complex) for side in np.broadcast_arrays(left, right))
    except (TypeError, ValueError):
        return np.inf
    with np.errstate(invalid="ignore"):
        return float(np.max(abs(left - right) / np.maximum(1, abs(right))))


def _emit(content: dict[str, str], **metadata: str) -> None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if shell is None:
        print(content.get("text/plain") or content["text/markdown"])
    else:
        shell.display_pub.publish(content, metadata={"mtlbook": metadata})
