"""Results in, figures out. Nothing here computes a result."""

from mtlbook.figures._style import COLORS, plain, subplots

__all__ = [
    "COLORS",
    "plain",
    "subplots",
]
