"""One task pair's results: the tables of `mtlbook.studies.PairResults`, drawn."""

from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from mtlbook.figures._naming import BASELINE, distinct, method_name, method_style
from mtlbook.figures._style import color, subplots

if TYPE_CHECKING:
    import pandas as pd

MAX_WRITTEN_CLASSES, MAX_NAMED_CLASSES, MAX_NAMED_GROUPS = 6, 40, 8
TAU_RANGES = {
    "mild": "τ ≥ 0.5",
    "moderate": "0 ≤ τ < 0.5",
    "strong": "−0.5 ≤ τ < 0",
    "severe": "τ < −0.5",
}
_NOTE: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 9, "color": "0.25"}


def joint_table(prior: Any, tasks: Sequence[str], classes: Sequence[Sequence[str]]) -> Figure:
    """The training prior of the first two tasks, with any further task summed out.

    Examples
    --------
    >>> figure = joint_table([[0.6, 0.1], [0.05, 0.25]], ["hat", "coat"], [["no", "yes"]] * 2)
    >>> [cell.get_text() for cell in figure.axes[0].texts]
    ['60.0%', '10.0%', '5.0%', '25.0%']
    """
    table = np.atleast_3d(np.reshape(prior, (*np.shape(prior)[:2], -1))).sum(axis=2)
    figure, ax = subplots(height=float(np.clip(1.7 + 0.16 * len(table), 2.2, 8)))
    few = max(table.shape) <= MAX_WRITTEN_CLASSES
    scale = {"vmin": 0, "vmax": 2 * table.max()} if few else {"norm": LogNorm()}
    image = ax.imshow(table, cmap="Blues", aspect="auto", interpolation="nearest", **scale)
    for axis, task, names in zip((ax.yaxis, ax.xaxis), tasks, classes, strict=False):
        axis.set_label_text(distinct(tasks)[task])
        if len(names) <= MAX_NAMED_CLASSES:
            axis.set_ticks(range(len(names)), distinct(names, 16).values())
    ax.xaxis.set_visible(len(tasks) > 1)
    if few:
        for (row, column), share in np.ndenumerate(table):
            ax.text(column, row, f"{share:.1%}", ha="center", va="center")
    else:
        figure.colorbar(image, label="share of training rows")
        ax.tick_params("x", labelrotation=90)
    ax.grid(False)
    return figure


def cell_accuracies(cells: "pd.DataFrame", roles: Sequence[str]) -> Figure:
    """Each group's accuracy against its share, from one method's `PairResults.cell_accuracies`."""
    rows = -(-len(roles) // 2)
    figure, axes = subplots(rows, 2, height=0.8 + 2.7 * rows, sharey=True, squeeze=False)
    names = cells["cell"].unique()
    named = names if len(names) <= MAX_NAMED_GROUPS else []
    colors = {name: color("group", number) for number, name in enumerate(named)}
    # The palette comes round again, so a colour's second use has a ring.
    rings = {n: "black" for k, n in enumerate(named) if colors[n] in [*colors.values()][:k]}
    for ax, main in zip(axes.flat, roles, strict=False):
        own = cells[cells["main"] == main]
        ax.scatter(
            own["share"],
            own["accuracy"],
            10 + 900 * own["shifted_share"],
            [colors.get(name, color("group")) for name in own["cell"]],
            edgecolors="black",
            linewidths=[float(name in rings) for name in own["cell"]],
            alpha=0.8 if colors else 0.3,
        )
        plain, shifted = (own[share] @ own["accuracy"] for share in ("share", "shifted_share"))
        ax.axhline(plain, label="no shift", **BASELINE)
        ax.axhline(shifted, label="harshest shifts", **BASELINE | {"linestyle": "-"})
        ax.set_title(f"main task: {distinct(roles)[main]}")
        ax.set(xscale="log", xmargin=0.2, ylim=(-0.06, 1.1))
        low, high = ax.get_xlim()
        if high < 10 * low:  # or a narrow axis has one tick, or a crowd
            ax.xaxis.set_major_locator(MaxNLocator(3))
        else:
            multiples = (1, 3) if own["share"].min() > 1e-3 else (1,)
            ax.xaxis.set_major_locator(LogLocator(subs=multiples))
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        ax.xaxis.set_minor_formatter(NullFormatter())
        ax.set_xlabel("group's share with no shift")
    for ax in axes.flat[len(roles) :]:
        ax.remove()
    axes[0, 0].set_ylabel("accuracy in the group")
    discs = [
        Line2D([], [], color=c, mec=rings.get(n, c), marker="o", ls="", label=distinct(names)[n])
        for n, c in colors.items()
    ]
    _legend(figure, axes[0, 0], *discs, ncols=3)
    return figure


def budget_curves(table: "pd.DataFrame", roles: Sequence[str]) -> Figure:
    """Accuracy against severity for each budget, from `PairResults.within_budget`."""
    methods = table["method"].unique()
    figure, axes = subplots(
        len(roles), len(methods), height=1 + 2.1 * len(roles), sharey="row", squeeze=False
    )
    for (row, column), ax in np.ndenumerate(axes):
        own = table[(table["main"] == roles[row]) & (table["method"] == methods[column])]
        budgets = own.groupby("budget")
        for step, ((_, line), marker) in enumerate(zip(budgets, cycle("os^D"), strict=False)):
            shade, budget = color("ordered", step, len(budgets)), line["budget"].iloc[0]
            label = f"{100 * budget:g}-point budget"
            _line(ax, line["accuracy"], color=shade, marker=marker, label=label)
        _band(ax, range(len(line)), line, shade)
        _line(ax, line["accuracy"] - line["gain"], label="α = 0", marker="x", **BASELINE)
        _severity_axis(ax, line, labelled=row == len(roles) - 1)
        ax.set_title(method_name(methods[column]) if row == 0 else "")
        ax.set_ylabel(f"accuracy on {distinct(roles, 14)[roles[row]]}" if column == 0 else "")
    _legend(figure, axes[0, 0])
    return figure


def oracle_curves(table: "pd.DataFrame", roles: Sequence[str]) -> Figure:
    """The oracle's α and its accuracy against severity, from `PairResults.oracle`."""
    figure, axes = subplots(len(roles), 2, height=1 + 2.1 * len(roles), squeeze=False)
    for (left, right), main in zip(axes, roles, strict=True):
        methods = table[table["main"] == main].groupby("method", sort=False)
        for number, (method, line) in enumerate(methods):
            # Methods often tie, so each stands a little aside.
            style, aside = method_style(method), 0.1 * (number - (len(methods) - 1) / 2)
            hollow = style | BASELINE | {"fillstyle": "none", "linewidth": 0.8}
            _line(left, line["accuracy"], aside, label=method_name(method), **style)
            _line(left, line["accuracy"] - line["gain"], aside, **hollow)
            _line(right, line["oracle_alpha"], aside, **style)
        left.set_ylabel(f"accuracy on {distinct(roles, 14)[main]}")
        top = max(1, table["oracle_alpha"].max())
        right.set(ylabel="oracle α", ylim=(-0.06 * top, 1.06 * top))
        for ax in (left, right):
            _severity_axis(ax, line, labelled=main == roles[-1])
    axes[0, 0].set_title("At the oracle α, and at α = 0")
    axes[0, 1].set_title("The oracle α, chosen on test data")
    _legend(figure, axes[0, 0], Line2D([], [], label="α = 0", **BASELINE))
    return figure


def alpha_sweeps(table: "pd.DataFrame", main: str) -> Figure:
    """Accuracy against α, by method (rows) and severity (columns), from `PairResults.sweep`."""
    methods = table[table["main"] == main].groupby("method", sort=False)
    height = 1.3 + 1.25 * len(methods)
    figure, axes = subplots(len(methods), 4, height=height, sharex=True, sharey=True, squeeze=False)
    for row, (method, own) in zip(axes, methods, strict=True):
        style = method_style(method)
        for ax, severity in zip(row, TAU_RANGES, strict=True):
            line = own[own["severity"] == severity]
            if line["accuracy"].isna().all():
                ax.text(0.5, 0.5, "no shift of\nthis severity", transform=ax.transAxes, **_NOTE)
                ax.set_facecolor("0.95")
                ax.grid(False)
                continue
            ax.plot(line["alpha"], line["accuracy"], ms=3, **style)
            _band(ax, line["alpha"], line, style["color"])
            ax.axhline(line["accuracy"].iloc[0], **BASELINE | {"linewidth": 0.8})
        row[0].set_ylabel(method_name(method), weight="bold")
    for top, bottom, (severity, taus) in zip(axes[0], axes[-1], TAU_RANGES.items(), strict=True):
        top.set_title(f"{severity}\n{taus}")
        bottom.set_xlabel("α")
    figure.supylabel(f"accuracy on {distinct(table['main'], 18)[main]}")
    _legend(figure, axes[0, 0], Line2D([], [], label="accuracy at α = 0", **BASELINE))
    return figure


def _line(ax: Axes, values: "pd.Series[float]", aside: float = 0, **style: Any) -> None:
    ax.plot(np.arange(len(values)) + aside, values.to_numpy(), markersize=4, **style)


def _band(ax: Axes, x: Any, line: "pd.DataFrame", shade: str) -> None:
    low, high = line["accuracy"] - line["sd"], line["accuracy"] + line["sd"]
    low, high = low.clip(lower=0), high.clip(upper=1)
    ax.fill_between(x, low, high, color=shade, alpha=0.18, linewidth=0)
    alone = (low.notna() & low.shift(1).isna() & low.shift(-1).isna()).to_numpy()
    if alone.any():  # a band needs two points
        ax.vlines(np.asarray(x)[alone], low[alone], high[alone], shade, alpha=0.18, linewidth=10)


def _severity_axis(ax: Axes, line: "pd.DataFrame", labelled: bool) -> None:
    """Every severity keeps its place, and one without shifts is greyed out."""
    names = line["severity"] if labelled else [""] * len(line)
    ax.set_xticks(range(len(line)), names, rotation=40, ha="right", rotation_mode="anchor")
    ax.set_xlim(-0.3, len(line) - 0.6)
    for place in np.flatnonzero(line["accuracy"].isna()).tolist():
        ax.axvspan(place - 0.5, place + 0.5, color="0.93", linewidth=0)
        ax.text(place, 0.5, "empty", rotation=90, transform=ax.get_xaxis_transform(), **_NOTE)


def _legend(figure: Figure, ax: Axes, *more: Line2D, ncols: int = 5) -> None:
    handles = [*ax.get_legend_handles_labels()[0], *more]
    figure.legend(handles=handles, loc="outside upper center", ncols=ncols, columnspacing=1.2)
