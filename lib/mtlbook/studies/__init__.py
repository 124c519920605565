"""Studies: their descriptions, their grids of runs, their folders, and their results."""

from mtlbook.studies._analysis._batch_rules import BATCH_RULES as BATCH_RULES
from mtlbook.studies._analysis._held_out import Heads, Outputs, RunOutputs
from mtlbook.studies._analysis._pair_results import PairResults
from mtlbook.studies._analysis._recommendation import Recommendation
from mtlbook.studies._analysis._scorer import Scorer
from mtlbook.studies._analysis._tally import Tally
from mtlbook.studies._catalogue import load
from mtlbook.studies._confounding import confounder_sweep
from mtlbook.studies._deployment._evaluate import evaluate
from mtlbook.studies._deployment._evaluation import Evaluation
from mtlbook.studies._deployment._predict import predict
from mtlbook.studies._description._command_line import (
    from_options as from_options,
    recording_command as recording_command,
)
from mtlbook.studies._judging import (
    change_interval as change_interval,
    judge as judge,
    plausible_alphas as plausible_alphas,
    verdict,
)
from mtlbook.studies._l2mt._experiment import L2MTExperiment
from mtlbook.studies._l2mt._experiment_results import L2MTResults
from mtlbook.studies._pipeline import run
from mtlbook.studies._record import record
from mtlbook.studies._relate._relating import relate
from mtlbook.studies._relate._relations import Relations
from mtlbook.studies._selection import gather, stack, with_tasks as with_tasks
from mtlbook.studies._store._folder import (
    check_destination as check_destination,
    copy_reports as copy_reports,
    writing as writing,
)
from mtlbook.studies._study import Study

__all__ = [
    "Evaluation",
    "Heads",
    "L2MTExperiment",
    "L2MTResults",
    "Outputs",
    "PairResults",
    "Recommendation",
    "Relations",
    "RunOutputs",
    "Scorer",
    "Study",
    "Tally",
    "confounder_sweep",
    "evaluate",
    "gather",
    "load",
    "predict",
    "record",
    "relate",
    "run",
    "stack",
    "verdict",
]
