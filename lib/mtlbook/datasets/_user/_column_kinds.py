"""What a column holds, judged by its cells, and reading it as that."""

import json
import re
import unicodedata
from collections import Counter
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import MISSING_WORDS, UNSPACED, VOWEL_SIGNS, fold, fold_name, quote
from mtlbook.datasets._data import Column, Kind
from mtlbook.datasets._images._lookup import has_image_suffix
from mtlbook.datasets._tables._table import Table
from mtlbook.datasets._user._classes import class_key
from mtlbook.datasets._user._dates import DATE, read_dates

SAMPLE = 2000  # filled cells that decide a column's kind
FEW = 30  # so many different values are categories, whatever they look like
NAME = re.compile(r"(.*\b(first|last|full|user|sur|nick))?name|.+ name|e ?mail|phone|address|url")
RANGE = re.compile(r"[<>≤≥]=? ?[\d.]+|[\d.]+ ?(\+|(or )?more|plus|(-|–|to) ?[\d.]+)")
CURRENCY = (  # two letters need a space or a mark, or the gene variant rs1042 would be an amount
    r"[a-z]{1,2}\$|(?:kr|rs|fr)\.|(?:kr|rs|rp)(?: |(?=\d+[.,]\d))|(?:usd|eur|gbp|chf|jpy|cny|inr"
    r"|cad|aud|nzd|sek|nok|dkk|pln|czk|brl|mxn|zar|hkd|sgd|krw|rub)(?: |(?=[1-9]|\d+[.,]\d))"
)
DIGITS = r"-?\d(?:[\d.,'’]| (?=\d{3}))*+"
AMOUNT = re.compile(rf"{DIGITS} ?([^\W\d_][^\s\d]{{0,9}}|°[cf]?)|-?({CURRENCY}) ?{DIGITS}")
QUOTED = re.compile(r"""'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+["]""")
WORD = re.compile(rf"[{UNSPACED}]|[^\s]+")
LETTERS = re.compile(rf"(?:[^\W\d_]|[{UNSPACED}{VOWEL_SIGNS}])++")


def find_kind(table: Table, column: str) -> Kind | None:
    """How to use a column, or None if its values name the rows."""
    if table.is_numeric(column) and not _has_codes(table, column):
        return "number"
    cells = [cell for cell in table.text(column) if fold(cell) not in ("", *MISSING_WORDS)]
    n_distinct, sample = len(set(cells)), cells[:: 1 + len(cells) // SAMPLE]

    def share(fits: list[bool]) -> float:
        return sum(fits) / max(len(fits), 1)

    if share([cell[0] + cell[-1] == "[]" for cell in sample]) > 0.9:
        if share([_is_vector(_items(cell)) for cell in sample]) > 0.9:
            return "vector"
        return "text" if _is_prose(sample) else "tags"
    if share([bool(DATE.fullmatch(fold(cell))) for cell in sample]) > 0.5:
        return "date"
    repeats = 2 * n_distinct <= len(cells)
    if n_distinct <= FEW and repeats:
        return "category"
    if NAME.fullmatch(fold_name(column)) or share([*map(has_image_suffix, sample)]) > 0.5:
        return None
    if _are_tags({*sample}):
        return "tags"
    words = [word for cell in sample for word in WORD.findall(cell)]
    like_names = len(words) < 6 * len(sample) and share([w[0].isupper() for w in words]) > 0.8
    is_worded = share([bool(LETTERS.fullmatch(word)) for word in words]) > 0.3
    if len(words) >= 3 * len(sample) and is_worded and not like_names:
        return "text"
    return "category" if repeats else None


def has_units(table: Table, column: str) -> bool:
    """Whether a column has many amounts such as 85 kg or CHF 20, which are not read as numbers."""
    texts = table.distinct(column)[1][:SAMPLE]
    amounts = filter(None, (AMOUNT.fullmatch(fold(text[:100])) for text in texts))
    units = Counter(found[1] or found[2] for found in amounts)
    return len(texts) > FEW and sum(n for _, n in units.most_common(3)) > 0.9 * len(texts)


def _has_codes(table: Table, column: str) -> bool:
    """Whether the words among a column's numbers are values, such as 3+, and no stray cells."""
    is_text = table.is_text(column)
    if not is_text.any():
        return False
    words = Counter(map(fold, table.take(is_text).text(column)))
    if any(word.startswith("#") for word in words):  # a spreadsheet's errors
        return False
    if len(table.distinct(column)[1]) > FEW:
        return len(words) > FEW and is_text.mean() > 0.1
    n_codes = sum(n for word, n in words.items() if n > 2 or RANGE.fullmatch(word))
    return 2 * n_codes > words.total()  # one more rare band does not make them numbers


def read_column(
    table: Table, name: str, kind: Kind, day_first: bool | None = None, width: int = 0
) -> Column:
    """`day_first` settles dates that could be read either way, and `width` a list's length."""
    codes, texts = table.distinct(name)
    texts = ["" if fold(text) in MISSING_WORDS and kind != "category" else text for text in texts]
    if kind == "date":
        days, day_first = read_dates(table, name, [*map(str.strip, texts)], codes, day_first)
        return Column(name, kind, days[codes], day_first)
    if kind == "vector":
        return Column(name, kind, _vectors(table, name, texts, codes, width)[codes])
    if kind == "tags":
        texts = ["\n".join(map(class_key, _items(text))) for text in texts]
    values = map({"category": class_key, "text": _as_seen}.get(kind, str.strip), texts)
    return Column(name, kind, np.array([*values], object)[codes])


def _as_seen(text: str) -> str:
    """A list of sentences is one text. An accent typed after its letter would split the word."""
    text = text.strip()
    is_list = text.startswith(("['", '["')) and not QUOTED.sub("", text).strip("[], \n")
    return unicodedata.normalize("NFC", " ".join(_items(text)) if is_list else text)


def _are_tags(cells: set[str]) -> bool:
    """Whether these are many combinations of a few items, such as gift;new."""
    items = [class_key(item) for cell in cells for item in _items(cell)]
    are_short = len(" ".join(items).split()) < 2.5 * len(items)  # or they are a text's clauses
    return are_short and max(FEW, 2 * len({*items})) < len(cells) < len(items) / 1.2


def _is_prose(cells: list[str]) -> bool:
    """Whether what stands in brackets is sentences, which seldom recur, and not tags."""
    items = [item for cell in cells for item in _items(cell) or [cell]]
    return len({*items}) > FEW and len(WORD.findall(" ".join({*items}))) >= 3 * len(items)


def _items(cell: str) -> list[str]:
    """What a list holds, as JSON, Python or NumPy writes it."""
    inside = cell.strip().removeprefix("[").removesuffix("]")
    if re.search(r"""(^|[,:[({])\s*u?['"]""", inside):  # an apostrophe within a word is no quote
        return [_unquoted(item) for item in QUOTED.findall(inside)]
    inside = inside if cell.strip().startswith("[") else re.sub("[;|]", ",", inside)
    items = inside.split(",") if "," in inside or not _is_vector(inside.split()) else inside.split()
    return [item.strip() for item in items if item.strip()]


def _unquoted(item: str) -> str:
    with suppress(ValueError):  # only JSON escapes ordinary letters
        return str(json.loads(item, strict=False)).encode(errors="replace").decode()
    return item[1:-1]


def _is_vector(items: list[str]) -> bool:
    try:
        return len(np.array(items, float)) > 0
    except ValueError:
        return False


def _vectors(
    table: Table, name: str, texts: list[str], codes: NDArray[np.int64], width: int
) -> NDArray[np.float32]:
    lengths = Counter(filter(None, (len(_items(text)) for text in texts[:SAMPLE])))
    if not (width or lengths):
        raise InputError(f"{table.path}: column {quote(name)} is blank in every row. Fill it in.")
    vectors = np.full((len(texts), width or lengths.most_common(1)[0][0]), np.nan, np.float32)
    faulty = np.zeros(len(texts), bool)
    for k, items in enumerate(map(_items, texts)):
        if len(items) == vectors.shape[1] and _is_vector(items):
            with np.errstate(over="ignore"):
                vectors[k] = np.array(items, float)
        else:
            faulty[k] = bool(items)
    fault = f"is no list of {vectors.shape[1]} finite numbers. Correct it, or exclude the column"
    table.refuse((faulty | np.isinf(vectors).any(axis=1))[codes], name, fault)
    return vectors
