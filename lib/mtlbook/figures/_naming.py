"""How methods and users' names appear in the figures of a study."""

from collections import Counter
from collections.abc import Iterable
from itertools import takewhile
from typing import Any

from mtlbook.figures._style import color, plain

# Markers as well as colours, so that a method can be told in grey too.
_METHOD_STYLES: dict[str, dict[str, Any]] = {
    "nps": {"color": color("nps"), "marker": "o"},
    "stn": {"color": color("stn"), "marker": "s"},
    "csn": {"color": color("csn"), "marker": "^"},
    "joint-head": {"color": color("joint-head"), "marker": "D"},
    "own": {"color": color("method"), "marker": "v"},
}
BASELINE: dict[str, Any] = {"color": color("baseline"), "linestyle": "--", "linewidth": 1.2}


def method_style(method: object) -> dict[str, Any]:
    return _METHOD_STYLES.get(str(method), {"color": color("rival"), "marker": "P"})


def method_name(method: object) -> str:
    """A method as the figures name it, such as "NPS" or "your model"."""
    return {"joint-head": "joint head", "own": "your model"}.get(str(method), str(method).upper())


def short(name: object, width: int = 24) -> str:
    """A name on one line, cut in the middle so that it cannot squeeze the axes out."""
    text, end = " ".join(str(name).split()), width // 3
    return plain(text if len(text) <= width else f"{text[: width - end - 1]}…{text[-end:]}")


def distinct(names: Iterable[object], width: int = 24) -> dict[Any, str]:
    """Each name's `short` label. Those that would read the same show where they first differ."""
    labels = {name: short(name, width) for name in names}
    for label in [label for label, n in Counter(labels.values()).items() if n > 1]:
        alike = [name for name in labels if labels[name] == label]
        letters = zip(*map(str, alike), strict=False)
        shared = takewhile(lambda column: len(set(column)) == 1, letters)
        start = max(len(list(shared)) - 3, 0)
        for number, name in enumerate(alike, 1):
            labels[name] = f"{short('…' * bool(start) + str(name)[start:], width - 3)} [{number}]"
    return labels
