"""The measures of `Study.measures` and of `evaluate`, as a table to read."""

import pandas as pd

from mtlbook.figures._naming import method_name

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
    rows = measures[measures["measure"].isin(_MEASURES) != parts].to_dict("records")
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
        cells.setdefault(way, {})[what] = text
    table = pd.DataFrame(cells)
    return table if parts else table.T
