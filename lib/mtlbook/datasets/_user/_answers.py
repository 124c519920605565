"""Answers for a DataFrame, in the form in which they can be compared and joined with it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
BOOLEANS = {"True": True, "False": False, "true": True, "false": False}


def like_source(
    answers: pd.DataFrame, source: object, places: Any, classes: Mapping[str, Sequence[str]]
) -> pd.DataFrame:
    """Give the answers a DataFrame's index, and integers or booleans where the classes are such.

    `places` are the rows that were read. A task that it holds as text stays text.
    """
    if not isinstance(source, pd.DataFrame):
        return answers
    texts = {str(name) for name, own in source.items() if _is_text(own)}
    for task in classes.keys() & {*answers} - texts:
        if all(map(INTEGER.fullmatch, classes[task])):
            answers[task] = answers[task].astype(int)
        elif {*classes[task]} <= {*BOOLEANS}:
            answers[task] = answers[task].map(BOOLEANS)
    index = source.index[places]
    # pandas refuses to sort or merge by a name that an index and a column share.
    return answers.set_axis(index.set_names([None if n in answers else n for n in index.names]))


def _is_text(column: "pd.Series[Any]") -> bool:
    return pd.api.types.infer_dtype(column.dropna().to_numpy(object)) == "string"
