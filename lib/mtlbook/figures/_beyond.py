"""Figures of `Study.table`: adaptation and intervals."""

from itertools import cycle
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from mtlbook.figures._naming import BASELINE
from mtlbook.figures._style import color, subplots

if TYPE_CHECKING:
    import pandas as pd

_ORACLE: dict[str, Any] = {"color": color("reference"), "linestyle": ":", "linewidth": 1.4}
_RULE_STYLES: dict[str, dict[str, Any]] = {
    "alpha_0": BASELINE,
    "budget": {"color": color("method"), "marker": "o"},
    "adapted": {"color": color("ours"), "marker": "D"},
    "oracle": _ORACLE,
    "commonest": _ORACLE | {"marker": "+", "markersize": 7},
    "best_alpha": _ORACLE | {"marker": "o", "fillstyle": "none"},
}


def _rule_styles(table: "pd.DataFrame") -> dict[str, dict[str, Any]]:
    """The line of each rule that the table has, since a recording may be older than a rule."""
    from mtlbook.studies import BATCH_RULES  # slow to import, and most figures do without it

    labels = {name: rule.label for name, rule in BATCH_RULES.items()}
    if "adapted" not in table:  # a recording in format 1 has only the older method
        labels["em"] = "EM, shrunk to the prior"
    labels["best_alpha"] = "best α (oracle)"
    rivals = ({"color": color("rival"), "marker": marker} for marker in cycle("^svP"))
    return {
        name: {"label": label} | (_RULE_STYLES.get(name) or next(rivals))
        for name, label in labels.items()
        if label and name in table
    }


def adaptation_by_severity(table: "pd.DataFrame", batch_size: int = 500) -> Figure:
    """Each rule's accuracy against severity. Dotted lines are oracles.

    Parameters
    ----------
    table : pandas.DataFrame
        From ``Study.table("adaptation")``.
    batch_size : int
        One of the table's.
    """
    rows = table[table["batch_size"] == batch_size]
    if rows.empty:
        sizes = table["batch_size"].unique().tolist()
        raise ValueError(f"batch_size must be one of {sizes}, got {batch_size}.")
    figure, ax = subplots(height=3.6)
    for rule, style in _rule_styles(table).items():
        ax.plot(rows["severity"].tolist(), 100 * rows[rule], **style)
    ax.set(xlabel="severity of the shift", ylabel="main-task accuracy, %")
    figure.legend(loc="outside right center")
    return figure


def adaptation_by_batch_size(table: "pd.DataFrame") -> Figure:
    """Each rule's gain over α = 0 against batch size, with no shift and at the harshest severity.

    Of the oracles, only the one that knows the prior is drawn.

    Parameters
    ----------
    table : pandas.DataFrame
        From ``Study.table("adaptation")``.
    """
    severities = list(dict.fromkeys(table["severity"].iloc[[0, -1]]))
    figure, axes = subplots(1, len(severities), height=3.4, squeeze=False)
    for ax, severity in zip(axes[0], severities, strict=True):
        rows = table[table["severity"] == severity]
        sizes = rows["batch_size"].tolist()
        for rule, style in _rule_styles(table).items():
            if rule not in ("commonest", "best_alpha"):
                ax.plot(sizes, 100 * (rows[rule] - rows["alpha_0"]), **style)
        title = "no shift" if severity == "none" else f"{severity} shift"
        ax.set(title=title, xscale="log", xlabel="unlabelled examples in the batch")
        ax.set_xticks(sizes, map(str, sizes))
        ax.xaxis.set_minor_locator(NullLocator())
    axes[0, 0].set_ylabel("gain over α = 0, in points")
    figure.legend(handles=axes[0, 0].lines, loc="outside lower center", ncols=3)
    return figure


def reversal(table: "pd.DataFrame") -> Figure:
    """Accuracy with its interval, and the effective sample size, on the way to a reversed prior.

    Parameters
    ----------
    table : pandas.DataFrame
        From ``Study.table("reversal")``. Its smallest and largest α are drawn.
    """
    table = table.assign(**{name: 100 * table[name] for name in ("accuracy", "low", "high")})
    figure, (left, right) = subplots(1, 2, sharex=True, width_ratios=[3, 2])
    alphas = sorted({*table["alpha"].agg(["min", "max"])})
    for alpha, style in zip(alphas, [BASELINE, {"color": color("method")}], strict=False):
        rows = table[table["alpha"] == alpha]
        left.plot(rows["beta"], rows["accuracy"], label=f"α = {alpha:g}", **style)
        band = rows["beta"], rows["low"], rows["high"]
        left.fill_between(*band, color=style["color"], alpha=0.25 if alpha else 0.1, lw=0)
    right.plot(rows["beta"], rows["effective_size"], color=color("reference"))
    if len(collapsed := rows[rows["collapsed"]]):
        for ax, column in ((left, "accuracy"), (right, "effective_size")):
            ax.plot(collapsed["beta"], collapsed[column], "kx", label="too little evidence")
    left.set(ylabel="main-task accuracy, %", xticks=[0, 0.5, 1, 1.5, 2])
    left.legend()
    right.set(
        ylabel="effective sample size", yscale="log", ylim=(1, 2 * table["effective_size"].max())
    )
    right.yaxis.set_major_formatter("{x:,.0f}")
    figure.supxlabel("shift β: 0 is the training prior, 1 is uniform, 2 is the prior reversed")
    return figure


def interval_table(table: "pd.DataFrame") -> "pd.DataFrame":
    """For each severity, the accuracy and interval at the smallest and largest α, as text.

    Parameters
    ----------
    table : pandas.DataFrame
        From ``Study.table("intervals")``.
    """
    table = table.set_index("severity")
    first = table[table["alpha"] == 0]
    shown = first[[]].copy()
    for alpha in sorted({0, table["alpha"].max()}):
        rows = table.loc[table["alpha"] == alpha, ["accuracy", "low", "high"]]
        shown[f"α = {alpha:g}"] = [
            "{:.1f} ({:.1f}–{:.1f})".format(*r) for r in 100 * rows.to_numpy()
        ]
    shown["τ"] = first["tau"].round(2)
    shown["total variation"] = first["total_variation"].round(2)
    shown["effective size"] = first["effective_size"].map("{:,.0f}".format)
    shown["warning"] = first["collapsed"].map({True: "too little evidence", False: "none"})
    return shown.reset_index()
