"""Learning to Multitask: task-covariance models, their solvers, and the meta-learner."""

from importlib import import_module
from typing import TYPE_CHECKING

from mtlbook.l2mt._bound import gaussian_average, risk_margin
from mtlbook.l2mt._class_means import class_mean_covariance
from mtlbook.l2mt._experience import Experience, gather_experience
from mtlbook.l2mt._fixed import Given, Graph
from mtlbook.l2mt._model import MultitaskModel, table1
from mtlbook.l2mt._problem import Problem
from mtlbook.l2mt._sampling import ProblemSampler
from mtlbook.l2mt._simplex import dual_scan, optimal_covariance, simplex_qp
from mtlbook.l2mt._sparse import GraphicalLasso, SparseCombination, SparseCovariance
from mtlbook.l2mt._spectral import Clustered, Schatten, SquaredSchatten

if TYPE_CHECKING:
    from mtlbook.l2mt._meta_learner import MetaLearner
    from mtlbook.l2mt._meta_network import task_graph

__all__ = [
    "Clustered",
    "Experience",
    "Given",
    "Graph",
    "GraphicalLasso",
    "MetaLearner",
    "MultitaskModel",
    "Problem",
    "ProblemSampler",
    "Schatten",
    "SparseCombination",
    "SparseCovariance",
    "SquaredSchatten",
    "class_mean_covariance",
    "dual_scan",
    "gather_experience",
    "gaussian_average",
    "optimal_covariance",
    "risk_margin",
    "simplex_qp",
    "table1",
    "task_graph",
]

_NEED_TORCH = {"MetaLearner": "_meta_learner", "task_graph": "_meta_network"}


def __getattr__(name: str) -> object:
    """Import torch only for those who ask for the meta-learner."""
    if name not in _NEED_TORCH:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_NEED_TORCH[name]}"), name)
