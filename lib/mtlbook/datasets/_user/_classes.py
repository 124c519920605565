"""From a column of text to classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import MISSING_WORDS, fold, quote, some, tidy
from mtlbook.datasets._data import MISSING
from mtlbook.datasets._tables._table import Table

BLANKED = (
    "Warning: {} has blanks, and no {}, which the model knows. If pandas has read that as a blank, "
    "the results are skewed: give it keep_default_na=False."
)


class Labels(NamedTuple):
    """One task's labels, as positions in its sorted classes."""

    codes: NDArray[np.int64]
    classes: tuple[str, ...]
    notes: tuple[str, ...] = ()

    def take(self, rows: NDArray[np.bool_]) -> "Labels":
        """Keep some rows, and the classes that they still have."""
        codes = self.codes[rows]
        used = np.unique(codes[codes != MISSING])
        codes = np.where(codes == MISSING, MISSING, np.searchsorted(used, codes))
        return Labels(codes, tuple(self.classes[k] for k in used), self.notes)

    def counts(self) -> NDArray[np.int64]:
        """The number of rows in each class."""
        return np.bincount(self.codes[self.codes != MISSING], minlength=len(self.classes))


def class_name(text: str) -> str:
    """A label without stray spaces, and a whole number without its .0 or its plus sign."""
    text = tidy(text)
    if re.fullmatch(r"[-+−]?[1-9][0-9]{0,2},000", text):  # may be thousands
        return text
    if re.fullmatch(r"-?\d\.\d{6,}e\+0\d", text) and float(text).is_integer():  # as NumPy saves it
        return str(int(float(text)))
    if whole := re.fullmatch(r"(?:\+|([-−]))?(0|[1-9][0-9]*)(?:[.,]0+)?", text):
        return f"-{whole[2]}" if whole[1] and whole[2] != "0" else whole[2]
    return text


def class_key(text: str) -> str:
    """What the spellings of one class have in common."""
    return fold(class_name(text))


def read_classes(table: Table, column: str, missing: Sequence[str] = ()) -> Labels:
    """Merge the spellings of each class, and name it by the commonest."""
    codes, texts = table.distinct(column)
    keys = [class_key(text) for text in texts]
    absent = {"", *map(class_key, missing)}
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for key, text, n in zip(keys, texts, np.bincount(codes).tolist(), strict=True):
        if key not in absent:
            spellings[key][text] = n
    names = {key: _commonest(found) for key, found in spellings.items()}
    position = {key: k for k, key in enumerate(sorted(names, key=names.__getitem__))}
    codes = np.array([position.get(key, MISSING) for key in keys], np.int64)[codes]

    task = f"Task {quote(column)}"
    merged = [key for key in position if len(spellings[key]) > 1]
    notes = [
        f"{task}: merged {some(sorted(spellings[key]))} into the class {quote(names[key])}."
        for key in merged[:20]
    ]
    if merged[20:]:
        notes.append(f"{task}: also merged the spellings of {some(map(names.get, merged[20:]))}.")
    return Labels(codes, tuple(names[key] for key in position), tuple(notes))


def _commonest(spellings: Counter[str]) -> str:
    names: Counter[str] = Counter()
    for text, n in spellings.items():
        names[class_name(text)] += n
    return max(names, key=lambda name: (names[name], name))  # a tie goes to lower case


def find_classes(
    texts: Sequence[str], classes: Sequence[str], repad: bool = True
) -> NDArray[np.int64]:
    """Where each text is among the classes: -1 if it is missing, and K if it is none of them.

    With `repad`, a code may have lost or gained leading zeros.
    """
    position = {"": MISSING, "-1": MISSING} | {class_key(c): k for k, c in enumerate(classes)}
    keys = [*map(class_key, texts)]
    if repad:
        position |= {given: position[meant] for given, meant in repadded(keys, position).items()}
    return np.array([position.get(key, len(classes)) for key in keys], np.int64)


def repadded(given: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Each unknown code that differs from just one known code only in its leading zeros."""
    return respelt(given, known, lambda code: code.lstrip("0") if code.isdecimal() else None)


def respelt(
    given: Iterable[str], known: Collection[str], meaning: Callable[[str], Hashable]
) -> dict[str, str]:
    """Each unknown text that means the same as just one known text. None means nothing."""
    spellings = defaultdict(list)
    for text in known:
        if (key := meaning(text)) is not None:
            spellings[key].append(text)
    peers = {text: spellings[meaning(text)] for text in given if text not in known}
    return {text: own[0] for text, own in peers.items() if len(own) == 1}


def blanked_classes(task: str, codes: NDArray[np.int64], classes: Sequence[str]) -> list[str]:
    """A warning where a class such as None may have become missing labels, and go unscored."""
    gone = [c for k, c in enumerate(classes) if class_key(c) in MISSING_WORDS and k not in codes]
    is_partial = 0 < (codes == MISSING).sum() < len(codes)
    return [BLANKED.format(f"column {quote(task)}", some(gone))] * bool(gone and is_partial)


def refuse_signs(where: str, texts: Sequence[str], classes: Sequence[str]) -> None:
    """Refuse labels of -1 and +1 alone, where -1 would be taken for a missing label."""
    keys = {*map(class_key, texts)} - {""}
    if keys == {"-1", "1"} and len(classes) == 2 and "-1" not in map(class_key, classes):
        raise InputError(
            f"{where}: the labels are -1 and +1, and here -1 means a missing label. Write 0 and 1, "
            "or name the classes -1 and 1. If they really are missing, leave them blank or NaN."
        )
