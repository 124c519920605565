"""The one style that every figure shares."""

from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

# Okabe and Ito's colour-blind-safe palette: blue, vermilion, green, orange, purple, sky, grey,
# yellow. Grey stands in for their black, which is kept for reference lines.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#666666", "#F0E442")

_WIDTH = 7.2  # inches; at the book's column width, 10-point labels then match its small print
_SETTINGS = {
    "axes.labelsize": 10,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10.5,
    "figure.labelsize": 10,
    "figure.titlesize": 11,
    "font.size": 10,
    "grid.color": "0.92",
    "image.cmap": "viridis",
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.title_fontsize": 9,
    "lines.linewidth": 1.8,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
}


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
    import seaborn  # slow to import, and not every user of this package draws

    # Set for good, since legends and ticks read the style when they are added, after this returns.
    seaborn.set_theme("paper", "whitegrid", list(COLORS), font="DejaVu Sans", rc=_SETTINGS)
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
