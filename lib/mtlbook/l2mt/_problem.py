"""A multitask problem: the examples of several tasks in one feature space."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from mtlbook._errors import log_once
from mtlbook._words import some
from mtlbook.l2mt._matrices import Array, Matrix, finite

OTHER_COLUMNS = (
    "features has the column {}, which the first task, or fit, did not. Columns count by "
    "position, so check that each still means the same."
)


class Problem:
    """The examples of m tasks, checked once, with the products that every fit needs.

    Passing one `Problem` to many fits saves that work. Do not change its arrays afterwards.

    Parameters
    ----------
    features : sequence of m arrays or sparse matrices of shape (n_i, d)
    targets : sequence of m arrays of shape (n_i,)

    Attributes
    ----------
    features, targets : list
    sizes : ndarray of shape (m,)
    n_tasks, n_features : int

    Examples
    --------
    >>> problem = Problem([np.eye(2), np.ones((3, 2))], [[0, 1], [0, 1, 1]])
    >>> problem.n_tasks, problem.n_features, problem.sizes
    (2, 2, array([2, 3]))
    """

    _headings: Sequence[str] = ()

    def __init__(self, features: Sequence[Matrix], targets: Sequence[ArrayLike]) -> None:
        self.features, self._headings = check_features(features), headings(features)
        self.targets = check_targets(targets, self.features)
        self.sizes = np.array([len(y) for y in self.targets])
        self.n_tasks, self.n_features = len(self.sizes), int(self.features[0].shape[1])
        if not self.sizes.all():
            raise ValueError(f"every task needs an example; task {self.sizes.argmin()} has none")

    def __repr__(self) -> str:
        return f"Problem(sizes={self.sizes.tolist()}, n_features={self.n_features})"

    @cached_property
    def _rows(self) -> "Rows":
        return Rows(self.features)


class Rows:
    """The tasks' examples one under another, and the linear maps that the solvers apply."""

    def __init__(self, features: list[Matrix]) -> None:
        self.features, self.sparse = features, any(map(sparse.issparse, features))
        self.sizes = np.array([x.shape[0] for x in features])
        edges = [0, *np.cumsum(self.sizes).tolist()]
        self.edges, self.slices = np.array(edges), [slice(*pair) for pair in pairwise(edges)]
        self.task = np.repeat(np.arange(len(features)), self.sizes)
        self.share = 1 / self.sizes[self.task]  # each example's weight in (1)
        self.n, self.m, self.d = len(self.task), len(features), int(features[0].shape[1])
        # The squared loss asks for the same weights' scatter at every Ω.
        self._scattered: tuple[Array, Array] | None = None

    @cached_property
    def members(self) -> Array:
        """(n, m): 1 where the example belongs to the task."""
        return np.eye(self.m)[self.task]

    @cached_property
    def gram(self) -> Array:
        """(n, n): the inner product of every two examples."""
        if self.sparse:
            stacked = sparse.vstack([sparse.csr_array(x) for x in self.features], format="csr")
            return dense(stacked @ stacked.T)
        stacked = np.vstack(self.features) if self.m > 1 else self.features[0]
        return np.asarray(stacked @ stacked.T)

    @cached_property
    def centred(self) -> tuple[Array, Array]:
        """(n, d): dense examples less their task's mean; and the (m, d) means."""
        centred, means = np.empty((self.n, self.d)), np.empty((self.m, self.d))
        for x, mean, rows in zip(self.features, means, self.slices, strict=True):
            np.dot(self.share[rows], x, out=mean)
            np.subtract(x, mean, out=centred[rows])
        return centred, means

    @cached_property
    def apart(self) -> list["Rows"]:
        """Each task on its own."""
        return [Rows([x]) for x in self.features]

    @cached_property
    def blocks(self) -> Matrix | None:
        """(n, m d), block diagonal. One product with it beats a loop over many small tasks."""
        if self.m < 10 or sum(x.size for x in self.features) > 5000 * self.m:
            return None
        return sparse.block_diag([sparse.csr_array(x) for x in self.features], format="csr")

    def scatter(self, weights: Array) -> Array:
        """(m, d, d): each task's weighted scatter matrix."""
        if self._scattered is None or self._scattered[0] is not weights:
            means, each = self.combine(weights) / self.sums(weights)[:, None], []
            for x, mean, rows in zip(self.features, means, self.slices, strict=True):
                scaled = (dense(x) - mean) * np.sqrt(weights[rows, None])
                each.append(scaled.T @ scaled)
            self._scattered = weights, np.array(each)
        return self._scattered[1]

    def scores(self, coef: Array) -> Array:
        """(n,): each example times its own task's row of `coef`."""
        if self.blocks is not None:
            return np.asarray(self.blocks @ coef.ravel())
        return np.concatenate([x @ w for x, w in zip(self.features, coef, strict=True)])

    def combine(self, values: Array) -> Array:
        """(m, d): each task's examples, summed with the weights `values`."""
        if self.blocks is not None:
            return np.asarray(values @ self.blocks).reshape(self.m, self.d)
        pairs = zip(self.features, self.slices, strict=True)
        return np.array([values[rows] @ x for x, rows in pairs])

    def sums(self, values: Array) -> Array:
        """(m, ...): the sum of `values` within each task."""
        return np.add.reduceat(values, self.edges[:-1])


def dense(matrix: Matrix) -> Array:
    """`matrix` as a dense array."""
    return np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix)


def check_problem(problem: object) -> None:
    if not isinstance(problem, Problem):
        raise ValueError(
            f"problem must be Problem(features, targets); got {type(problem).__name__}"
        )


def check_features(features: Sequence[Matrix]) -> list[Matrix]:
    """One finite float matrix a task, all equally wide. A matrix may have no rows."""
    if isinstance(features, Mapping):
        raise ValueError("features must be a list with one matrix a task; pass the dict's values")
    if getattr(features, "ndim", 3) != 3 or len(features) == 0:
        shape = getattr(features, "shape", (0,))
        raise ValueError(f"features must be a list with one matrix a task; its shape is {shape}")
    checked = []
    for i, x in enumerate(features):
        if sparse.issparse(x) and x.ndim == 2:
            x = sparse.csr_array(x, dtype=np.float64)
            finite(f"features[{i}]", np.append(x.data, 0.0), 1)
        elif getattr(x, "ndim", 0) == 2 and len(x) == 0:
            x = np.empty(x.shape)
        else:
            x = finite(f"features[{i}]", x, 2)
        checked.append(x)
    if len({x.shape[1] for x in checked}) > 1:
        widths = [x.shape[1] for x in checked]
        raise ValueError(f"features must be equally wide in every task; the widths are {widths}")
    return checked


def headings(features: "Problem | Sequence[Matrix]", known: Sequence[str] = ()) -> list[str]:
    """The DataFrames' column names. Columns count by position, so a second order is refused."""
    if isinstance(features, Problem):
        each = [[*features._headings]]
    else:
        each = [[*map(str, getattr(x, "columns", ()))] for x in features]
    for i, names in enumerate(each):
        spelt = ([[*map(way, side)] for side in (names, known)] for way in (str, str.casefold))
        if any(new != old and sorted(new) == sorted(old) for new, old in spelt):
            raise ValueError(f"features[{i}] has its columns in another order than {some(known)}")
        known = known or names
    # No error, since a reader may have renamed a column and kept its place.
    others = {name for names in each if len(names) == len(known) for name in names} - {*known}
    if others and not any("".join(side).isdecimal() for side in (others, known)):  # or unnamed
        log_once("mtlbook.l2mt", OTHER_COLUMNS.format(some(sorted(others))))
    return [*known]


def check_targets(targets: Sequence[ArrayLike], features: list[Matrix]) -> list[Matrix]:
    """One vector a task, as long as its features."""
    if len(targets) != len(features):
        raise ValueError(f"targets has {len(targets)} tasks, but features has {len(features)}")
    checked = [np.asarray(y) for y in targets]
    for i, (x, y, given) in enumerate(zip(features, checked, targets, strict=True)):
        if y.shape != x.shape[:1]:
            raise ValueError(f"targets[{i}] must have shape {x.shape[:1]}; it has {y.shape}")
        if y.dtype.kind in "fc" and y.size:
            finite(f"targets[{i}]", y, 1)
        has_gap = y.dtype == object and not all(map(_is_label, y))
        if has_gap or (isinstance(given, np.ma.MaskedArray) and given.mask.any()):
            raise ValueError(f"targets[{i}] has a missing value; drop that row")
    return checked


def _is_label(value: object) -> bool:
    return np.isscalar(value) and value == value
