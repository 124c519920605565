"""Learning to Multitask: task-covariance models, their solvers, and the meta-learner."""

import lazy_loader

# Only the meta-learner needs torch, which takes seconds to load.
__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

__all__ = [
    "Clustered",
    "Experience",
    "Given",
    "Graph",
    "GraphicalLasso",
    "MetaLearner",
    "MultitaskModel",
    "Penalty",
    "Problem",
    "ProblemSampler",
    "Schatten",
    "SparseCombination",
    "SparseCovariance",
    "SplitProblem",
    "SquaredSchatten",
    "class_mean_covariance",
    "dual_scan",
    "feature_free_covariance",
    "gather_experience",
    "gaussian_average",
    "optimal_covariance",
    "risk_margin",
    "simplex_qp",
    "table1",
    "task_graph",
]
