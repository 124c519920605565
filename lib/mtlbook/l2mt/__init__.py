"""Learning to Multitask: task-covariance models, their solvers, and the meta-learner."""

from mtlbook.l2mt._fixed import Given, Graph
from mtlbook.l2mt._model import MultitaskModel, table1
from mtlbook.l2mt._problem import Problem
from mtlbook.l2mt._simplex import dual_scan, optimal_covariance, simplex_qp
from mtlbook.l2mt._sparse import GraphicalLasso, SparseCombination, SparseCovariance
from mtlbook.l2mt._spectral import Clustered, Schatten, SquaredSchatten

__all__ = [
    "Clustered",
    "Given",
    "Graph",
    "GraphicalLasso",
    "MultitaskModel",
    "Problem",
    "Schatten",
    "SparseCombination",
    "SparseCovariance",
    "SquaredSchatten",
    "dual_scan",
    "optimal_covariance",
    "simplex_qp",
    "table1",
]
