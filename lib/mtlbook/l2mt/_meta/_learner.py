"""L2MT's meta-learner: from experience of past problems to Ω for a new one."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from mtlbook._errors import InputError
from mtlbook._files import atomic
from mtlbook.l2mt._meta import _meta_training as training
from mtlbook.l2mt._meta._experience import Experience, check_covariances, unit_trace
from mtlbook.l2mt._meta._graph_network import Encoded, Network, encode
from mtlbook.l2mt._problem import Problem, check_problem, headings
from mtlbook.l2mt._simplex import optimal_covariance

REMEDIES = ("link", "sign", "size", "trace", "rank", "start")
FORMAT, VERSION = "mtlbook.l2mt.MetaLearner", 1


class MetaLearner(BaseEstimator):  # type: ignore[misc]
    """Learn to predict a covariance's relative error, then choose the covariance by Theorem 3.

    The network, the estimation function and the link are reconstructions. ``remedies=()`` gives
    them as they stand. Each remedy is our own change:

    - ``"link"`` fixes the link, so that training cannot reach zero loss by predicting a constant,
      fits differences within each problem, and fixes the signs of f's weights.
    - ``"sign"`` pools a task's rows as one class minus the other, so that swapping its labels
      negates its embedding, and lets Φ also use the raw differences of class means.
    - ``"size"`` divides the graph by n and gives embeddings length 1.
    - ``"trace"`` scales the experience's covariances to trace 1, where the search takes place.
    - ``"rank"`` multiplies tr(Ω²) by m, and answers I/m if ρ is not positive, where Theorem 3
      would force all tasks on one direction.
    - ``"start"`` begins from the principal directions of past tasks' class-mean differences.

    Parameters
    ----------
    remedies : sequence of str
    width, depth : int
        The embedding's length, and the number of layers.
    n_neighbours : int
        For `task_graph`.
    epochs : int
        Passes over the problems, one problem a step.
    learning_rate : float
        Adam's first rate; it falls linearly to zero.
    decay : float
        The weight of the layers' squared distance from zero, or from their informed start.
    seed : int

    Attributes
    ----------
    n_features_in_ : int
    validation_curve_ : list of float
        The loss on the validation experience, before training and after each epoch.

    Examples
    --------
    >>> from mtlbook import datasets, l2mt
    >>> news = datasets.newsgroups()
    >>> sampler = l2mt.ProblemSampler.from_classes(news.inputs, news.labels, n_words=200)
    >>> past = [sampler.draw("training", index, 20) for index in range(3)]
    >>> experience = [l2mt.gather_experience(p.train, p.test, n_probes=5) for p in past]
    >>> new = sampler.draw("test", 0, 20).train
    >>> omega = MetaLearner(epochs=1).fit(experience).covariance(new)
    >>> omega.shape == (new.n_tasks, new.n_tasks), round(float(omega.trace()), 9)
    (True, 1.0)
    """

    _headings: Sequence[str] = ()

    def __init__(
        self,
        remedies: Sequence[str] = REMEDIES,
        *,
        width: int = 50,
        depth: int = 2,
        n_neighbours: int = 6,
        epochs: int = 10,
        learning_rate: float = 0.01,
        decay: float = 0.1,
        seed: int = 0,
    ) -> None:
        self.remedies = remedies
        self.width = width
        self.depth = depth
        self.n_neighbours = n_neighbours
        self.epochs = epochs
        self.learning_rate = learning_rate
        self.decay = decay
        self.seed = seed

    def fit(
        self, experience: Sequence[Experience], validation: Sequence[Experience] = ()
    ) -> "MetaLearner":
        """Train on `experience`, and keep the epoch with the least loss on `validation`, if any."""
        self._check_settings()
        if not experience:
            raise ValueError("experience must hold at least one problem; it is empty.")
        self.n_features_in_ = experience[0].problem.n_features
        self._headings = headings(experience[0].problem)
        lessons, held_out = (list(map(self._lesson, part)) for part in (experience, validation))
        network = Network(self.n_features_in_, self.width, self.depth, self.remedies)
        training.start_at_random(network, torch.Generator().manual_seed(self.seed))
        if "start" in self.remedies:
            training.start_from_class_means(network, [past.problem for past in experience], lessons)
        if "link" in self.remedies:
            training.fix_link(network, lessons)
        self.validation_curve_ = training.train(
            network,
            lessons,
            held_out,
            epochs=self.epochs,
            learning_rate=self.learning_rate,
            decay=self.decay,
            rng=np.random.default_rng(self.seed),
        )
        self._network = network.requires_grad_(False)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_network")

    def embed(self, problem: Problem) -> NDArray[np.float64]:
        """The tasks' embeddings, of shape (m, width)."""
        check_is_fitted(self)
        return self._network.embed(self._encode(problem)).double().numpy()

    def coefficients(self, problem: Problem) -> tuple[NDArray[np.float64], float]:
        """Φ, of shape (m, m), and ρ: the problem (7) whose solution is this problem's Ω."""
        check_is_fitted(self)
        phi, rho = self._network.coefficients(self._encode(problem))
        return ((phi + phi.T) / 2).double().numpy(), float(rho)

    def covariance(self, problem: Problem) -> NDArray[np.float64]:
        """The Ω with the least estimated error: shape (m, m), trace 1, and perhaps singular."""
        phi, rho = self.coefficients(problem)
        if rho <= 0 and "rank" in self.remedies:
            return np.eye(len(phi)) / len(phi)
        return optimal_covariance(phi, rho)

    def estimate(self, problem: Problem, covariances: ArrayLike) -> NDArray[np.float64]:
        """Score (k, m, m) covariances by γ1 f. Within a problem, lower should mean fewer errors."""
        phi, rho = self.coefficients(problem)
        omegas = self._scaled(check_covariances(covariances, problem.n_tasks))
        return np.asarray(((phi + rho * omegas) * omegas).sum(axis=(1, 2)))

    def losses(self, experience: Sequence[Experience]) -> NDArray[np.float64]:
        """Each problem's mean of ``|f - v(o)|``, the loss that training lowers."""
        check_is_fitted(self)
        return np.array([training.mean_loss(self._network, [self._lesson(e)]) for e in experience])

    def score(self, experience: Sequence[Experience]) -> float:
        """The mean over problems of Spearman's correlation between estimated and true errors.

        Judge a meta-learner by this: without the "link" remedy, a useless one can have no loss.
        A problem counts as 0 if either side is constant.
        """
        correlations = []
        for past in experience:
            sides = [self.estimate(past.problem, past.covariances), past.relative_errors]
            ranks = rankdata(sides, axis=1)
            correlations.append(np.corrcoef(ranks)[0, 1] if np.ptp(ranks, axis=1).all() else 0.0)
        return float(np.mean(correlations))

    def save(self, path: str | Path) -> None:
        """Write the weights and settings as a safetensors file."""
        check_is_fitted(self)
        header = {"format": FORMAT, "version": VERSION, "curve": self.validation_curve_}
        header["settings"] = self.get_params() | {"remedies": list(self.remedies)}
        header["columns"] = [*self._headings]
        text = json.dumps(header, default=lambda number: number.item())
        with atomic(Path(path)) as scratch:
            scratch.write_bytes(save(self._network.state_dict(), {"mtlbook": text}))

    @classmethod
    def load(cls, path: str | Path) -> "MetaLearner":
        """Read what `save` wrote. Nothing in the file is executed."""
        try:
            with safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {})["mtlbook"])
                state = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if (header["format"], header["version"]) != (FORMAT, VERSION):
                found = f"{header['format']} version {header['version']}"
                raise ValueError(f"it holds {found}, and this mtlbook reads version {VERSION}")
            learner = cls(**header["settings"])
            learner._check_settings()
            n_features, depth, width = state["layers"].shape
            network = Network(n_features, width, depth, learner.remedies)
            network.load_state_dict(state)
            learner.n_features_in_, learner.validation_curve_ = n_features, header["curve"]
            learner._headings = [*map(str, header.get("columns", ()))]
        except (OSError, SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{str(path)!r} is not a readable meta-learner: {error}") from error
        learner._network = network.requires_grad_(False)
        return learner

    def _check_settings(self) -> None:
        if isinstance(self.remedies, str) or not set(self.remedies) <= set(REMEDIES):
            raise ValueError(f"remedies must be a list from {REMEDIES}, got {self.remedies!r}.")
        least = {"width": 1, "depth": 1, "n_neighbours": 0, "epochs": 0, "seed": 0}
        for name, floor in (least | {"learning_rate": 0, "decay": 0}).items():
            value, whole = getattr(self, name), name in least
            if not floor <= value < np.inf or (whole and not isinstance(value, int | np.integer)):
                kind = "an integer" if whole else "a number"
                raise ValueError(f"{name} must be {kind} of at least {floor}, got {value!r}.")

    def _encode(self, problem: Problem) -> Encoded:
        check_problem(problem)
        if problem.n_features != self.n_features_in_:
            raise ValueError(
                f"problem has {problem.n_features} features, but this meta-learner's weights "
                f"belong to a space of {self.n_features_in_}."
            )
        headings(problem, self._headings)
        return encode(problem, self.n_neighbours, self.remedies)

    def _scaled(self, covariances: NDArray[np.float64]) -> NDArray[np.float64]:
        return unit_trace(covariances) if "trace" in self.remedies else covariances

    def _lesson(self, past: Experience) -> training.Lesson:
        return training.Lesson(
            self._encode(past.problem),
            torch.tensor(self._scaled(past.covariances), dtype=torch.float32),
            torch.tensor(past.relative_errors, dtype=torch.float32),
        )
