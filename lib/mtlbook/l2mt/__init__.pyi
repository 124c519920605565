from ._bound import gaussian_average as gaussian_average, risk_margin as risk_margin
from ._contest._comparison import Comparison as Comparison
from ._contest._sampling import (
    POOLS as POOLS,
    ProblemSampler as ProblemSampler,
    SplitProblem as SplitProblem,
)
from ._contest._tuning import Candidate as Candidate, fits as fits
from ._meta._class_means import class_mean_covariance as class_mean_covariance
from ._meta._experience import (
    Experience as Experience,
    gather_experience as gather_experience,
    relative_error as relative_error,
)
from ._meta._feature_free import feature_free_covariance as feature_free_covariance
from ._meta._graph_network import task_graph as task_graph
from ._meta._learner import MetaLearner as MetaLearner
from ._meta._subproblems import learn_covariance as learn_covariance
from ._model import MultitaskModel as MultitaskModel, table1 as table1
from ._penalties._fixed import Given as Given, Graph as Graph
from ._penalties._sparse import (
    GraphicalLasso as GraphicalLasso,
    SparseCombination as SparseCombination,
    SparseCovariance as SparseCovariance,
)
from ._penalties._spectral import (
    Clustered as Clustered,
    Schatten as Schatten,
    SquaredSchatten as SquaredSchatten,
)
from ._problem import Problem as Problem
from ._simplex import (
    dual_scan as dual_scan,
    optimal_covariance as optimal_covariance,
    simplex_qp as simplex_qp,
)
from ._solver._descent import Penalty as Penalty
