"""Every pair of several studies in one figure, from tables that `studies.stack` makes."""

from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mtlbook.figures._naming import BASELINE, distinct, method_name, method_style, short
from mtlbook.figures._style import color, subplots

if TYPE_CHECKING:
    import pandas as pd

MAX_WRITTEN_COLUMNS = 6


def accuracy_overview(table: "pd.DataFrame") -> Figure:
    """Each method's accuracy beside the majority rate, from `PairResults.in_distribution`.

    The first panel has each task's baseline: NPS, or failing that its first method. Methods differ
    far less than tasks do, so each other method has a panel for its difference from the baseline.
    """
    rows = _rows(table)
    table = table.assign(place=table["case"].map(rows))
    first = table.sort_values("method", key=lambda name: name != "nps", kind="stable")
    first = first.drop_duplicates("case").set_index("case")
    others = table[table["method"] != table["case"].map(first["method"])]
    methods, baselines = others.groupby("method", sort=False), first["method"].unique()
    widths = [1.5] + [1] * len(methods)
    figure, axes = subplots(
        1, len(widths), height=_height(rows), width_ratios=widths, squeeze=False
    )
    left, *panels = axes[0]
    for ax in panels[1:]:
        ax.sharex(panels[0])
    left.hlines(first["place"], first["majority"], first["accuracy"], color="0.85")
    left.plot(first["majority"], first["place"], "|", color=color("reference"), ms=9, mew=2)
    left.lines[0].set_label("majority class")
    for method, own in first.groupby("method", sort=False):
        _dots(left, own["accuracy"], own, method_style(method) | {"label": method_name(method)})
    name = method_name(baselines[0]) if len(baselines) == 1 else "baseline"
    left.set(title=name, xlabel="test accuracy at α = 0")
    for ax, (method, own) in zip(panels, methods, strict=True):
        lead = own["accuracy"] - own["case"].map(first["accuracy"])
        _dots(ax, 100 * lead, own.assign(sd=100 * own["sd"]), method_style(method))
        ax.axvline(0, **BASELINE | {"linewidth": 0.8})
        ax.set(title=f"{method_name(method)}\nminus {name}", xlabel="points")
    _name_rows([left, *panels], table)
    figure.legend(loc="outside upper right", ncols=5)
    return figure


def heat_overview(
    panels: "Mapping[str, pd.DataFrame]", columns: str, values: str, *, points: bool = True
) -> Figure:
    """A coloured table for each titled panel, with a row for each pair and main task.

    Parameters
    ----------
    panels : mapping
        Titles, and the rows to show under each. Rows that share a place are averaged.
    columns, values : str
        The names of two columns, such as "severity" and "gain".
    points : bool
        Show the values as percentage points, and not as they are.
    """
    import pandas as pd

    everything = pd.concat(panels.values())
    rows = _rows(everything)
    tables = [
        panel.pivot_table(values, "case", columns, dropna=False, observed=False)
        .reindex(list(rows))
        .set_axis(list(rows.values()))
        .mul(100 if points else 1)
        for panel in panels.values()
    ]
    limit = max(np.abs(np.nan_to_num(table)).max(initial=1e-9) for table in tables)
    figure, axes = subplots(1, len(panels), height=_height(rows), squeeze=False)
    for ax, title, table in zip(axes[0], panels, tables, strict=True):
        spaced = table.reindex(range(table.index[-1] + 1))
        image = ax.imshow(spaced, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
        written = table.shape[1] <= MAX_WRITTEN_COLUMNS
        if written:
            for (row, column), value in np.ndenumerate(table.to_numpy()):
                text = "–" if np.isnan(value) else f"{value:z.{0 if points else 1}f}"
                ink = "white" if abs(value) > 0.6 * limit else "black"
                place = column, table.index[row]
                ax.text(*place, text, ha="center", va="center", size=9, color=ink, in_layout=False)
        names = [f"{name:g}" if isinstance(name, float) else name for name in table.columns]
        step = 1 if written else -(-len(names) // MAX_WRITTEN_COLUMNS)
        ax.set_xticks(range(0, len(names), step), names[::step], rotation=90 * written)
        ax.set(title=title, facecolor="0.88", xlabel="α" if columns == "alpha" else "")
        ax.grid(False)
    if not written:
        figure.colorbar(image, ax=axes, label=f"{values}, in points" if points else values)
    _name_rows(list(axes[0]), everything)
    return figure


def forecast_overview(table: "pd.DataFrame") -> Figure:
    """Both validation forecasts against the change on test data, from `PairResults.diagnose`."""
    figure, axes = subplots(1, 2, height=4, sharex=True, sharey=True)
    titles = {"uniform_edge": "Uniform forecast", "mirror_edge": "Mirror forecast"}
    for ax, (forecast, title) in zip(axes, titles.items(), strict=True):
        marked = zip(table.groupby("study", sort=False), cycle("os^Dv"), strict=False)
        for number, ((study, own), marker) in enumerate(marked):
            x, y, paint = 100 * own[forecast], 100 * own["change"], color("group", number)
            ax.scatter(x, y, 12, paint, marker=marker, alpha=0.6, lw=0, label=short(study, 30))
        ax.axline((0, 0), slope=1, color=color("reference"), linestyle=":", linewidth=1.2)
        ax.axhline(0, color="0.4", linewidth=0.8)
        ax.axvline(0, color="0.4", linewidth=0.8)
        ax.set(title=title, xlabel="forecast from validation rows, in points")
    axes[0].set_ylabel("change on test rows, in points")
    handles = axes[0].get_legend_handles_labels()[0]
    figure.legend(handles=handles, loc="outside upper center", ncols=3, markerscale=1.8)
    return figure


def _dots(ax: Axes, x: "pd.Series[float]", own: "pd.DataFrame", style: dict[str, Any]) -> None:
    ax.errorbar(x, own["place"], xerr=own["sd"], ls="", ms=4, elinewidth=1, **style)


def _rows(table: "pd.DataFrame") -> dict[str, int]:
    """The place of each pair and main task. A row above each study is left for its name."""
    cases = table.drop_duplicates("case")
    headings = (cases["study"] != cases["study"].shift()).cumsum()
    return dict(zip(cases["case"], headings + np.arange(len(cases)), strict=True))


def _height(rows: dict[str, int]) -> float:
    return 1.5 + 0.2 * max(rows.values())


def _name_rows(axes: list[Axes], table: "pd.DataFrame") -> None:
    """Name each row's tasks, under a heading for each study."""
    cases = table.drop_duplicates("case").assign(place=list(_rows(table).values()))
    label = distinct([*cases["main"], *cases["auxiliary"]], 12)
    tasks = zip(cases["place"], cases["main"], cases["auxiliary"], strict=True)
    names = {place: f"{label[main]} ({label[auxiliary]})" for place, main, auxiliary in tasks}
    starts = cases[~(cases["place"] - 1).isin(names)]
    headings = dict(zip(starts["place"] - 1, starts["study"], strict=True))
    for ax in axes:
        ax.set(yticks=[], ylim=(max(names) + 0.5, -0.5))
        for place in headings:
            ax.axhspan(place - 0.5, place + 0.5, color="white", linewidth=0, zorder=3)
    titles = [short(study, 28) for study in headings.values()]
    axes[0].set_yticks([*headings, *names], [*titles, *names.values()])
    axes[0].grid(False, axis="y")
    for text in axes[0].get_yticklabels()[: len(headings)]:
        text.set_fontweight("bold")
