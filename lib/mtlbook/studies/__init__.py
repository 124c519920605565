"""Studies: their descriptions, their grids of runs, their folders, and their results."""

from mtlbook.studies._analysis._recommendation import Recommendation
from mtlbook.studies._analysis._results import PairResults
from mtlbook.studies._analysis._scorer import Scorer
from mtlbook.studies._catalogue import load
from mtlbook.studies._confounding import confounder_sweep
from mtlbook.studies._l2mt._experiment import L2MTExperiment
from mtlbook.studies._l2mt._results import L2MTResults
from mtlbook.studies._pipeline import run
from mtlbook.studies._predict import predict
from mtlbook.studies._record import record
from mtlbook.studies._relate._pipeline import relate
from mtlbook.studies._relate._results import Relations
from mtlbook.studies._selection import gather, stack, verdict
from mtlbook.studies._study import Study

__all__ = [
    "L2MTExperiment",
    "L2MTResults",
    "PairResults",
    "Recommendation",
    "Relations",
    "Scorer",
    "Study",
    "confounder_sweep",
    "gather",
    "load",
    "predict",
    "record",
    "relate",
    "run",
    "stack",
    "verdict",
]
