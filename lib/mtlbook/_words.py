"""Comparing what people type, and telling them about it."""

import re
import unicodedata
from collections.abc import Iterable

# Texts that often stand for a missing value, as `fold` gives them.
MISSING_WORDS = frozenset(
    {"na", "n/a", "n.a.", "<na>", "#n/a", "nan", "none", "null", "\\n"}
    | {"?", ".", "-", "--", "–", "—"}
)
SHEET_ERRORS = frozenset({"#value!", "#div/0!", "#ref!", "#name?", "#num!", "#null!"})
YES, NO = frozenset({"yes", "y", "true", "1"}), frozenset({"no", "n", "false", "0"})
# For character classes: scripts that put no space between words, and marks that `\w` leaves out.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u4e00-\u9fff"
VOWEL_SIGNS = "\u05b0-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff"
WORD = rf"[{UNSPACED}]|[\w{VOWEL_SIGNS}]+"
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")


def tidy(text: str) -> str:
    """Text without the differences that nobody can see."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split())


def fold(text: str) -> str:
    """Text without invisible differences or case."""
    return tidy(text).casefold()


def fold_name(name: str) -> str:
    """A column's name, with spaces, hyphens and underscores alike."""
    return re.sub(r"[\s_-]+", " ", fold(name))


def some(items: Iterable[object], limit: int = 5) -> str:
    """List the first few items, and count the rest."""
    items = list(items)
    shown = ", ".join(quote(item) if isinstance(item, str) else str(item) for item in items[:limit])
    return shown + (f" and {len(items) - limit:,} more" if len(items) > limit else "")


def quote(text: str) -> str:
    """A user's text, short and with no control characters."""
    return repr(str(text) if len(text) <= 80 else text[:77] + "...")


def count(n: int, noun: str) -> str:
    """A number with its noun: 1 row, 2 rows."""
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("s") else "s")


def words_of(cell: str, kind: str) -> Iterable[str]:
    """The words of a text, the tags of a list, or else the whole cell."""
    if kind == "text":
        return (word[0] for word in re.finditer(WORD, cell.lower()))
    return cell.splitlines() if kind == "tags" else [cell]
