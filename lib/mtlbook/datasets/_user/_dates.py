"""A column of dates, as people write them."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import fold, quote
from mtlbook.datasets._tables._table import Table

DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](?:\d\d){1,2}"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}|[a-z]{3,9} \d\d?,? \d{4})(?:(?:t|,? )(\d\d?:.*))?"
)
ZONE = re.compile(r"(?i)(:[\d.,]+(?: ?[ap]\.?m\.?)?)\s*(?:z|utc|gmt)?(?:[+-]\d\d?(?::?\d\d)?)?$")
YEAR_AT_EITHER_END = re.compile(r"\d\d-\d\d?-\d\d")
CLEAR_FORMS = ("%Y %m %d", "%d %b %Y", "%d %b %y", "%b %d %Y")
# By the day's being first.
FORMS = {True: ("%d %m %Y", "%d %m %y"), False: ("%m %d %Y", "%m %d %y")}
DOUBTFUL_FROM = 21_915  # 1 January 2030: Excel reads the years 30 to 68 as 19xx, and Python as 20xx
# Not in nanoseconds, which reach only from 1677 to 2262.
EPOCH, DAY = pd.Timestamp(0, tz="UTC").as_unit("us"), pd.Timedelta(days=1).as_unit("us")


def read_dates(
    table: Table, name: str, texts: list[str], codes: NDArray[np.int64], day_first: bool | None
) -> tuple[NDArray[np.float64], bool | None]:
    """Days since 1970, and whether days come first where the cells could leave that in doubt."""
    texts = [ZONE.sub(r"\1", text) for text in texts]  # the hour is local, and Excel keeps no zone
    filled, iso = np.array(texts, object) != "", _days(_moments(pd.Series(texts), "ISO8601"))
    if not np.isnan(iso[filled]).any():
        return iso, None
    if day_first is False and any(re.match(r"\d\d?\.", text) for text in texts):
        day_first = None  # those who write points put the day first, whatever training did
    dates, times = (pd.Series(part) for part in zip(*map(_date_and_time, texts), strict=True))
    which, distinct = pd.factorize("1970-01-01 " + times)  # reading AM and PM is slow
    clock, readings = (_moments(pd.Series(distinct), "mixed") - EPOCH).to_numpy()[which], {}
    for first, forms in FORMS.items():
        each = [_days(_moments(dates, form) + clock) for form in (*CLEAR_FORMS, *forms)]
        readings[first] = np.fmax.reduce(each)
    unread = {first: np.isnan(days) & filled for first, days in readings.items()}
    best = min(unread, key=lambda first: (unread[first].sum(), first != day_first))
    fault = "is no date like the others, or no clear one. Write it as 2024-01-31"
    table.refuse(unread[best][codes], name, f"{fault}, or list the column under categories")
    short = ~dates.str.contains(r"\d{4}").to_numpy(bool)
    fault = "could be in the 1900s or the 2000s. Write years with four digits"
    table.refuse((short & (readings[best] >= DOUBTFUL_FROM))[codes], name, fault)
    differ = filled & (readings[best] != readings[not best])
    if day_first is None and differ.any() and not unread[not best].any():
        raise InputError(
            f"{table.path}, column {quote(name)}: {quote(texts[differ.argmax()])} could have "
            "the day or the month first. Write dates as 2024-01-31, or exclude the column."
        )
    return readings[best], best if differ.any() else day_first


def _date_and_time(text: str) -> tuple[str, str]:
    """The date has spaces between its parts, and three letters of a month's name."""
    if not (found := DATE.fullmatch(fold(text))) or YEAR_AT_EITHER_END.fullmatch(found[1]):
        return "", "0:00"
    parts = re.findall(r"\d+|\b[a-z]{3}", found[1])
    return " ".join(parts), (found[2] or "0:00").upper()


def _moments(texts: "pd.Series[str]", form: str) -> Any:
    with warnings.catch_warnings(action="ignore"):  # of a time zone's name, which is ambiguous
        return pd.to_datetime(texts, format=form, errors="coerce", utc=True).dt.as_unit("us")


def _days(moments: Any) -> NDArray[np.float64]:
    return np.asarray((moments - EPOCH) / DAY, float)
