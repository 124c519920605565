"""Studies: their descriptions, their grids of runs, their folders, and their results."""

from mtlbook.studies._catalogue import load
from mtlbook.studies._pipeline import run
from mtlbook.studies._record import record
from mtlbook.studies._results import PairResults
from mtlbook.studies._study import Study

__all__ = [
    "PairResults",
    "Study",
    "load",
    "record",
    "run",
]
