"""Task covariances as heat maps."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from mtlbook.figures._naming import distinct
from mtlbook.figures._style import plain, subplots

LONGEST_NAME = 30
LONGEST_UNDER = 6  # columns with longer names are numbered, to spare the reader sideways text
LINE, LETTER = 0.15, 0.08  # the inches that a 9-point label needs


def covariances(omegas: Mapping[str, ArrayLike], names: Sequence[str], columns: int = 3) -> Figure:
    """Draw task covariances side by side, each divided by its largest entry.

    Blue is a positive relation, and red a negative one.

    Parameters
    ----------
    omegas : mapping from title to array of shape (m, m)
    names : sequence of m str
        The tasks. Of more than about 35, only every second, third, ... is named.
    columns : int
        The most panels in a row. Rows are shorter where that lets every task be named.

    Examples
    --------
    >>> figure = covariances({"apart": [[1, 0], [0, 1]], "alike": [[2, 1], [1, 2]]}, ["a", "b"])
    >>> figure.axes[1].images[0].get_array().tolist()
    [[1.0, 0.5], [0.5, 1.0]]
    """
    m, labels = len(names), [*map(distinct(names, LONGEST_NAME).get, names, names)]
    under = labels
    if max(map(len, labels)) > LONGEST_UNDER:
        under = [str(k + 1) for k in range(m)]
        labels = [f"{label} ({number})" for label, number in zip(labels, under, strict=True)]
    room, below = 6.9 - LETTER * max(map(len, labels)), LETTER * max(map(len, under))
    rows = ceil(len(omegas) / min(columns, max(1, int(room / (LINE * m + 0.1)))))
    columns = ceil(len(omegas) / rows)
    side = min(room / columns - 0.1, max(2, m / 4))
    step = ceil(LINE * m / side)
    upright = below < 0.8 * step * side / m
    height = rows * (side + 0.35) + (LINE if upright else below) + 1 + LINE * (step > 1)
    figure, axes = subplots(rows, columns, height=height, squeeze=False)
    figure.set_layout_engine("compressed")
    for k, (axis, (title, omega)) in enumerate(zip(axes.flat, omegas.items(), strict=False)):
        matrix = np.asarray(omega, dtype=float)
        if matrix.shape != (m, m):
            raise ValueError(f"{title} has shape {matrix.shape}, but there are {m} names")
        image = axis.imshow(matrix / (np.abs(matrix).max() or 1), cmap="RdBu", vmin=-1, vmax=1)
        axis.set(title=plain(title), xticks=[], yticks=[])
        if k % columns == 0:
            axis.set_yticks(range(0, m, step), labels[::step])
        if k + columns >= len(omegas):
            axis.set_xticks(range(0, m, step), under[::step], rotation=0 if upright else 90)
            axis.set_xlabel(f"{m} tasks; one in {step} is named" if step > 1 else "")
        axis.tick_params(left=step > 1, bottom=step > 1)
        axis.spines[:].set_visible(True)
        axis.grid(visible=False)
    for axis in axes.flat[len(omegas) :]:
        axis.remove()
    bar = figure.colorbar(image, ax=figure.axes, location="bottom", aspect=30, shrink=0.8, pad=0.03)
    bar.set_ticks([-1, 0, 1], labels=["−1\nopposed", "0\nunrelated", "1\nalike"])
    bar.set_label("Ω over its largest entry")
    return figure
