"""The one writer of tables."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from mtlbook._errors import InputError
from mtlbook._files import atomic


def write_table(frame: pd.DataFrame, path: Path | str) -> None:
    """Write a frame as UTF-8 CSV without its index, whole or not at all.

    Text that a spreadsheet would run as a formula gets an apostrophe in front.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import pandas as pd
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "labels.csv")
    ...     write_table(pd.DataFrame({"id": ["007", "8"], "size": ["=1+1", "-1"]}), path)
    ...     path.read_text().splitlines()
    ['id,size', "007,'=1+1", '8,-1']
    """
    path = Path(path)
    if path.suffix.lower() in (".xls", ".xlsx", ".parquet"):
        raise InputError(f"{path} would hold CSV text, which its name denies. End it in .csv.")
    safe = frame.rename(columns=_inert)
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biuf":
            safe.isetitem(j, frame.iloc[:, j].astype(object).map(_inert).to_numpy())
    with atomic(path) as scratch:
        safe.to_csv(scratch, index=False, lineterminator="\n", errors="backslashreplace")


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")  # a bare CR would go unquoted
    is_formula = re.match(r"\s*[=+\-@＝＋－＠]", cell)
    is_number = is_formula and re.fullmatch(r"[+-]\d+\.?\d*([eE][+-]?\d+)?", cell)
    return f"'{cell}" if is_formula and not is_number else cell
