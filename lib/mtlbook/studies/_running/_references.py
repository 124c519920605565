"""Plain scikit-learn models on the same rows and features, which the networks must beat."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from threadpoolctl import threadpool_limits

from mtlbook import gmtl
from mtlbook._files import digest
from mtlbook.datasets import ImageFiles, LabelledData, Split, decode_images
from mtlbook.networks import TRAINING_VERSION, Recipe
from mtlbook.studies._analysis._measures import RIVALS, WITHOUT_TEXT
from mtlbook.studies._running._inputs import Prepared, features_digest
from mtlbook.studies._store._runs import RunStore

STRENGTHS = (1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0)  # logistic regression's C, chosen on validation rows
THUMBNAIL = (16, 16)  # what a linear model sees of an image that no frozen model has described
MOST_NUMBERS = 10**8  # a larger training set is sampled
MOST_TREE_FEATURES, MOST_BOOSTED_CLASSES = 1000, 10  # past these, boosting takes minutes
FEWEST_FOR_TREES = 1000  # training rows; with fewer, a linear model is often better
FOREST_ROWS, FOREST_SHARES = 20_000, 100_000  # that one tree sees; that its leaves hold
AIMS = {name: goal for goal in reversed(RIVALS) for name in RIVALS[goal]}  # the first that has it

Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Rival:
    """One such model for one task. `labels` has that task first."""

    name: str
    aim: str
    inputs_digest: str
    labels: NDArray[np.int64]
    n_classes: int
    split: Split
    trees: bool

    @classmethod
    def of(
        cls,
        name: str,
        goal: str,
        data: LabelledData,
        pair: Any,
        main: int,
        split: Split,
        recipe: Recipe,
    ) -> Self:
        by_group = (aim := AIMS.get(name, goal)) == "worst-group"
        tasks = [pair[main], *(task for task in pair if task != pair[main] and by_group)]
        inputs = features_digest(data, recipe)
        is_table = isinstance(data.inputs, np.ndarray) and data.inputs.ndim == 2
        trees = is_table and not any(column.kind in ("text", "vector") for column in data.columns)
        return cls(name, aim, inputs, data.labels[:, tasks], data.n_classes[tasks[0]], split, trees)

    @cached_property
    def key(self) -> str:
        name = self.name if self.name in AIMS else f"{self.name} for {self.aim}"
        name += ", then balanced" * (self.aim == "worst-group")  # so that older fits are not used
        model = TRAINING_VERSION, name, MOST_BOOSTED_CLASSES, FEWEST_FOR_TREES, MOST_NUMBERS
        return digest(*model, self.inputs_digest, self.labels, self.n_classes, *self.split)

    def fit(self, inputs: Prepared, store: RunStore) -> None:
        """Store the model's log probabilities on the test rows."""
        import sklearn  # noqa: F401  # the limit on threads reaches only what is already loaded

        skips = self._is_plain and self.trees and inputs.encoder
        features, width = _features(inputs.source, skips.level_columns if skips else [])
        train, validation = (self._known(rows) for rows in self.split[:2])
        # What is too wide for trees is never made dense, so its zeros cost nothing.
        stays_sparse = width > MOST_TREE_FEATURES and sparse.issparse(features(train[:1]))
        size = (features(train).nnz // len(train) if stays_sparse else width) or 1
        train = np.sort(np.random.default_rng(0).permutation(train)[: MOST_NUMBERS // size])

        def accuracy(fitted: tuple[Any, Any]) -> float:
            model, read = fitted
            return float(model.score(read(validation), self.labels[validation, 0]))

        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            fits = [fit(features, train, validation) for fit in self._kinds(width, len(train))]
            model, read = max(fits, key=accuracy) if fits[1:] else fits[0]
            chances = np.full((len(self.split.test), self.n_classes), 1e-30, np.float32)
            found = model.predict_proba(read(self.split.test))
            chances[:, model.classes_] += found[:, : len(model.classes_)]
        store.write(self.key, {"0/test/0": np.log(chances)}, {"model": type(model).__name__})

    @property
    def _is_plain(self) -> bool:
        return self.aim == "accuracy"

    def _kinds(self, width: int, n_rows: int) -> list[Callable[..., tuple[Any, Any]]]:
        """The models between which the validation rows choose."""
        if not self._is_plain or not self.trees or not 0 < width <= MOST_TREE_FEATURES:
            return [self._linear]
        is_enough = n_rows >= FEWEST_FOR_TREES and self.n_classes <= MOST_BOOSTED_CLASSES
        return [self._trees] if is_enough else [self._linear, self._trees]

    def _known(self, rows: Rows) -> Rows:
        return np.asarray(rows[self.labels[rows, 0] >= 0])

    def _trees(self, features: Any, train: Rows, validation: Rows) -> tuple[Any, Any]:
        from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

        def dense(rows: Rows) -> Any:
            return found.toarray() if sparse.issparse(found := features(rows)) else found

        def read(rows: Rows) -> Any:
            return dense(rows)[:, filled]

        truth, filled = self.labels[:, 0], ~np.isnan(dense(train)).all(axis=0)
        if self.n_classes > MOST_BOOSTED_CLASSES:
            limits = {"max_samples": min(len(train), FOREST_ROWS), "random_state": 0}
            leaves = max(FOREST_SHARES // self.n_classes, 2)
            forest = RandomForestClassifier(50, max_leaf_nodes=leaves, **limits)
            return forest.fit(read(train), truth[train]), read
        seen = validation[np.isin(truth[validation], truth[train])]
        stop = {"X_val": read(seen), "y_val": truth[seen]} if len(seen) else {}
        model = HistGradientBoostingClassifier(early_stopping=bool(stop), random_state=0)
        return model.fit(read(train), truth[train], **stop), read

    def _linear(self, features: Any, train: Rows, validation: Rows) -> tuple[Any, Any]:
        """DFR (Kirichenko et al., 2023) fits on the validation rows, with their groups balanced."""
        from sklearn.dummy import DummyClassifier
        from sklearn.linear_model import LogisticRegression
        from sklearn.preprocessing import StandardScaler

        sample = features(train)
        scaler = None if sparse.issparse(sample) else StandardScaler().fit(sample)

        def read(rows: Rows) -> Any:
            return np.nan_to_num(scaler.transform(features(rows))) if scaler else features(rows)

        def fitted(rows: Rows, strength: float) -> Any:
            groups = np.unique(self.labels[rows], axis=0, return_inverse=True)[1].ravel()
            even = len(rows) / (groups.max() + 1) / np.bincount(groups)[groups]
            varies = sample.shape[1] and len(np.unique(self.labels[rows, 0])) > 1
            model = LogisticRegression(C=strength, tol=1e-3) if varies else DummyClassifier()
            return model.fit(read(rows), self.labels[rows, 0], None if plain else even)

        def merit(strength: float) -> list[float]:
            answers = [fitted(fit, strength).predict(read(check)) for fit, check in trials]
            labels = self.labels[np.concatenate([check for _, check in trials])]
            right = np.hstack(answers) == labels[:, 0]
            # On a sparse grid the worst group is often 0 throughout, and the first is a constant.
            aims = [self.aim, "balanced"] if self.aim == "worst-group" else [self.aim]
            return [float(gmtl.goal_value(aim, labels, right, 0)) for aim in aims]

        plain, trials = self._is_plain, [(train, validation)]
        if self.name == "dfr" and len(validation) >= 5:
            train, folds = validation, np.arange(len(validation)) % 5
            trials = [(train[folds != k], train[folds == k]) for k in range(5)]
        return fitted(train, max(STRENGTHS, key=merit)), read


def contestants(data: LabelledData, goal: str) -> dict[str, LabelledData]:
    """Each rival, and what it sees. Useless text harms the linear one as it harms the networks."""
    rest = tuple(column for column in data.columns if column.kind != "text")
    is_mixed = len(rest) < len(data.columns) and (rest or np.size(np.asarray(data.inputs)))
    blind = {WITHOUT_TEXT: replace(data, columns=rest)} if is_mixed else {}
    return dict.fromkeys(RIVALS[goal], data) | blind


def _features(source: Path | ImageFiles, skipped: list[int]) -> tuple[Any, int]:
    """A function from row numbers to flat rows, and their width."""
    if isinstance(source, ImageFiles):
        stored: Any = decode_images(source, THUMBNAIL)
    elif source.suffix == ".npz":
        stored = sparse.load_npz(source)
        if skipped:
            stored = stored[:, np.delete(np.arange(stored.shape[1]), skipped)]
        return stored.__getitem__, stored.shape[1]
    else:
        stored = np.load(source, "r")
    width = int(np.prod(stored.shape[1:]))
    return lambda rows: stored[rows].reshape(-1, width).astype(np.float32), width
