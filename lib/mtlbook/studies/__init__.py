"""Studies: their descriptions, their grids of runs, their folders, and their results."""

from mtlbook.studies._catalogue import load
from mtlbook.studies._l2mt import L2MTExperiment
from mtlbook.studies._l2mt_results import L2MTResults
from mtlbook.studies._pipeline import run
from mtlbook.studies._record import record
from mtlbook.studies._recommendation import Recommendation
from mtlbook.studies._results import PairResults
from mtlbook.studies._scorer import Scorer
from mtlbook.studies._selection import gather
from mtlbook.studies._study import Study

__all__ = [
    "L2MTExperiment",
    "L2MTResults",
    "PairResults",
    "Recommendation",
    "Scorer",
    "Study",
    "gather",
    "load",
    "record",
    "run",
]
