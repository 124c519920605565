"""The one style that every figure shares."""

from typing import Any

import matplotlib as mpl
from cycler import cycler
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from mtlbook._errors import unknown

# Okabe and Ito's colour-blind-safe palette: blue, vermilion, green, orange, purple, sky, grey,
# yellow. Grey stands in for their black, which is kept for reference lines.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#666666", "#F0E442")

_MEANINGS = {
    "nps": COLORS[:1],
    "stn": COLORS[1:2],
    "csn": COLORS[2:3],
    "joint-head": COLORS[4:5],
    "method": COLORS[3:4],
    "ours": ("#8C510A",),
    "rival": COLORS[5:6],
    "baseline": ("#000000",),
    "reference": COLORS[6:7],
    "group": ("#332288", "#999933", "#882255", "#44AA99", "#CC6677", "#117733"),  # Paul Tol's
}
_WIDTH = 7.2  # inches; at the book's column width, 10-point labels then match its small print
_SETTINGS: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "0.8",
    "axes.grid": True,
    "axes.prop_cycle": cycler(color=list(COLORS)),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10.5,
    "figure.labelsize": 10,
    "figure.titlesize": 11,
    "grid.color": "0.92",
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.title_fontsize": 9,
    "lines.linewidth": 1.8,
    "lines.markersize": 4.8,
    "xtick.bottom": False,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "ytick.left": False,
}


def color(meaning: str, index: int = 0, count: int = 1) -> str:
    """The colour that the book keeps for one meaning.

    Parameters
    ----------
    meaning : str
        "nps", "stn", "csn" or "joint-head"; "method", a paper's own; "ours", a proposal of this
        book; "rival", any other; "baseline", doing nothing; "reference", a constant answer or an
        oracle; "group", a class, cell or task; or "ordered", a step of a quantity such as α.
    index, count : int
        Which group, or which step out of how many.

    Examples
    --------
    >>> color("method"), color("group", 1), color("ordered", 0, 3)
    ('#E69F00', '#999933', '#a89cc9')
    """
    if meaning == "ordered":
        light, dark = (0.66, 0.61, 0.79), (0.18, 0.0, 0.36)
        share = index / (count - 1) if count > 1 else 1
        red, green, blue = (a + share * (b - a) for a, b in zip(light, dark, strict=True))
        return to_hex((red, green, blue))
    if meaning not in _MEANINGS:
        raise unknown("meaning", meaning, [*_MEANINGS, "ordered"])
    return _MEANINGS[meaning][index % len(_MEANINGS[meaning])]


def subplots(
    nrows: int = 1, ncols: int = 1, *, height: float = 3.2, **kwargs: Any
) -> tuple[Figure, Any]:
    """Start a figure as wide as the page, and make the book's style matplotlib's default.

    Parameters
    ----------
    nrows, ncols : int
    height : float
        Of the whole figure, in inches.
    **kwargs
        For `matplotlib.figure.Figure.subplots`, such as ``sharey`` or ``width_ratios``.

    Returns
    -------
    figure : matplotlib.figure.Figure
        Unknown to pyplot, so it appears only where `mtlbook.publish.show` is called.
    axes : matplotlib.axes.Axes, or an array of them

    Examples
    --------
    >>> figure, (left, right) = subplots(1, 2, height=3, sharey=True)
    >>> figure.get_size_inches().tolist()
    [7.2, 3.0]
    """
    # Set for good, since legends and ticks read the style when they are added, after this returns.
    mpl.rcParams.update(_SETTINGS)
    figure = Figure(figsize=(_WIDTH, height), layout="constrained")
    FigureCanvasAgg(figure)
    return figure, figure.subplots(nrows, ncols, **kwargs)


def plain(name: object) -> str:
    r"""Make any name appear as it is written in a figure's title, tick or legend.

    Examples
    --------
    >>> print(plain("$x_$"))
    \$x_\$
    """
    text = str(name).replace("$", r"\$")
    # A legend drops any label that starts with an underscore.
    return "\N{ZERO WIDTH SPACE}" + text if text.startswith("_") else text
