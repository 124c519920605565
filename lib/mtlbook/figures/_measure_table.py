"""The measures of `Study.measures` and of `evaluate`, as a table to read."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from mtlbook.figures._naming import method_name
from mtlbook.gmtl import FEWEST_IN_GROUP

_MEASURES = {
    "accuracy": "accuracy",
    "no-shift": "with no shift",
    "balanced": "balanced",
    "worst-group": "worst group",
    "auroc": "AUROC",
}
_RULES = {"plain": "α = 0", "adjusted": "GMTL", "one-task": "one-task adjustment"}
_RIVALS = {
    "constant": "best constant",
    "calibrated": "your model, calibrated",
    "reference": "scikit-learn",
    "without-text": "scikit-learn, without the text",
    "class-weighted": "class-weighted",
    "group-reweighted": "group-reweighted",
    "dfr": "refitted on validation (DFR)",
}


def measure_table(measures: pd.DataFrame, *, parts: bool = False) -> pd.DataFrame:
    """Each way of answering against each measure, as text in per cent with its interval.

    Parameters
    ----------
    measures : pandas.DataFrame
        One main task's rows of ``Study.measures()``, or of ``Evaluation.measures``.
    parts : bool
        Give a row to each class's recall and each group's accuracy, and a column to each way.
    """
    wanted = ("recall", "group") if parts else _MEASURES
    rows = measures[measures["measure"].isin(wanted)].to_dict("records")
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        way = row["rule"]
        if method := row.get("method"):
            name = "chosen model" if method == "recommended" else method_name(method)
            way = _RIVALS.get(method, f"{name}, {_RULES[way]}")
        what = _MEASURES.get(
            row["measure"], f"{row['measure']} {row['of']} (n = {row['examples']:,})"
        )
        value, low, high = (100 * row[name] for name in ("value", "low", "high"))
        text = f"{value:.1f} ({low:.1f}–{high:.1f})" if value == value else "–"
        cells.setdefault(way, {})[what] = text + _smaller_group(measures, row)
    table = pd.DataFrame(cells)
    return table if parts else table.T


def _smaller_group(measures: pd.DataFrame, row: dict[Hashable, Any]) -> str:
    """Words for any group that does worse than the worst, but is too small to count."""
    if row["measure"] != "worst-group":
        return ""
    way = [name for name in ("main", "method", "rule") if name in row]
    own = measures[(measures[way] == [row[name] for name in way]).all(axis=1)]
    small = own[own["measure"].isin(["group", "recall"]) & (own["examples"] < FEWEST_IN_GROUP)]
    if not (small["value"] < row["value"]).any():
        return ""
    least = small.sort_values(["value", "examples"], ascending=[True, False]).iloc[0]
    return f"; a group of {least['examples']} has {100 * least['value']:.0f}"
