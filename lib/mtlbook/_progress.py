"""Signs of life during a wait, on standard error."""

import sys
from collections.abc import Iterable
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")
QUIET_SECONDS = 2


def tell(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def counted(items: Iterable[T], title: str, shown: bool = True, **options: Any) -> Iterable[T]:
    """The items, with a bar once they take a while. A log or a notebook gets fewer updates."""
    pause = 0.1 if sys.stderr.isatty() else 3
    return tqdm(items, title, disable=not shown, delay=QUIET_SECONDS, mininterval=pause, **options)
