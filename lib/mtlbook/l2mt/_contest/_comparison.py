"""The L2MT experiment at one training size: tune, gather experience, learn, and test once."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.preprocessing import normalize

from mtlbook._progress import counted
from mtlbook.l2mt._contest._sampling import SplitProblem
from mtlbook.l2mt._contest._shortlists import (
    FEATURE_FREE,
    MODELS,
    ORACLE,
    SHORTLIST,
    Outcome,
    grid,
    shortlist,
    survey,
    tune,
)
from mtlbook.l2mt._contest._tuning import SINGLE_TASK, Candidate
from mtlbook.l2mt._matrices import Array
from mtlbook.l2mt._meta._class_means import past_directions
from mtlbook.l2mt._meta._experience import Experience, Loss, gather_experience, relative_error
from mtlbook.l2mt._meta._feature_free import feature_free_covariance
from mtlbook.l2mt._meta._learner import REMEDIES, MetaLearner
from mtlbook.l2mt._model import table1
from mtlbook.l2mt._problem import Problem

BEST, PLAIN, IMPROVED = "best-on-validation", "l2mt-plain", "l2mt"
DIRECTIONS = "single-task-on-directions"
N_PROBES = 20
N_BASELINES = 1 + len(table1())  # the fits that the paper's experience has: MODELS' first
Shortlists = Mapping[str, Sequence[Candidate]]
Entry = tuple[SplitProblem, Array | None]  # the rows as a model sees them, and the Ω that it brings


@dataclass(frozen=True)
class Comparison:
    """Compares the models on three disjoint lists of problems."""

    training: Sequence[SplitProblem]
    validation: Sequence[SplitProblem]
    test: Sequence[SplitProblem]
    loss: Loss
    epochs: int
    seed: int
    jobs: int = 1
    progress: bool = False
    trainings: int = 1
    class_means: Array | None = None

    def run(self, ablate: bool) -> dict[str, pd.DataFrame]:
        """The tables "tasks", "models", "learners" and "estimates"."""
        surveys = self._each("Tuning", _survey_all, [(p, self.loss) for p in self.validation])
        lists = {name: shortlist(name, [found[name] for found in surveys]) for name in MODELS}
        # Validation rows are few and often tie. A tie goes to the better model in the survey.
        ranking = sorted(MODELS, key=lambda name: np.mean([s[name] for s in surveys], axis=0).min())
        past = [experience for _, experience in self._try(self.training, lists, "Training")]
        checks = self._try(self.validation, lists, "Validation")
        held_out = [experience for _, experience in checks]

        learners = {PLAIN: self._learner(()).fit(_baselines(past), _baselines(held_out))}
        learners |= self._trainings(past, held_out)
        entrants = self._controls() | {name: _entrant(one) for name, one in learners.items()}
        tried = {name: self._survey(name, enter) for name, enter in entrants.items()}
        lists |= {name: shortlist(_kind(name), found) for name, found in tried.items()}
        ablated = dict(self._ablations(past, held_out)) if ablate else {}
        tried |= {name: self._survey(IMPROVED, _entrant(one)) for name, one in ablated.items()}
        diagnoses = [
            self._diagnose(name, learner, tried[name], checks)
            for name, learner in (learners | ablated).items()
        ]

        # Every choice has now been made. Only below are the test problems touched.
        trials = self._try(self.test, lists, "Test")
        for split, (outcomes, _) in zip(self.test, trials, strict=True):
            outcomes[BEST] = _best([outcomes[name] for name in ranking])
            for name, enter in entrants.items():
                seen, omega = enter(split)
                outcomes[name] = tune(_kind(name), lists[name], seen, self.loss, omega)
        results = [outcomes for outcomes, _ in trials]
        firsts = {name: learners[name] for name in (PLAIN, IMPROVED)}
        return {
            "tasks": _task_table(self.test, results),
            "models": self._model_table(results, lists),
            "learners": pd.DataFrame(diagnoses),
            "estimates": _estimate_table(firsts, [experience for _, experience in trials]),
        }

    def _trainings(
        self, past: list[Experience], held_out: list[Experience]
    ) -> dict[str, MetaLearner]:
        """Of several trainings, each has its own seed and its own two thirds of the experience."""
        rng, learners = np.random.default_rng(self.seed), {}
        for k in range(self.trainings):
            share = np.sort(rng.permutation(len(past))[: -(-2 * len(past) // 3)])
            own = [past[index] for index in share] if self.trainings > 1 else past
            learner = MetaLearner(epochs=self.epochs, seed=self.seed + k).fit(own, held_out)
            learners[f"{IMPROVED}#{k + 1}" if k else IMPROVED] = learner
        return learners

    def _controls(self) -> dict[str, Callable[[SplitProblem], Entry]]:
        """What experience of the features is worth, and the most that experience of Ω could be."""
        projection = past_directions([split.train for split in self.training], MetaLearner().width)

        def projected(split: SplitProblem) -> Entry:
            parts = (Problem([x @ projection for x in p.features], p.targets) for p in split[:3])
            return SplitProblem._make([*parts, split.pairs]), None

        def oracle(means: Array, split: SplitProblem) -> Entry:
            truth = normalize(means[split.pairs[:, 0]] - means[split.pairs[:, 1]])
            return split, truth @ truth.T / len(truth)

        known = {} if self.class_means is None else {ORACLE: partial(oracle, self.class_means)}
        shipped = {FEATURE_FREE: lambda split: (split, feature_free_covariance(split.train))}
        return {DIRECTIONS: projected, **known, **shipped}

    def _survey(self, name: str, enter: Callable[[SplitProblem], Entry]) -> list[Array]:
        entries = map(enter, self.validation)
        return self._each("Tuning", survey, [(_kind(name), p, self.loss, w) for p, w in entries])

    def _each(self, what: str, function: Callable[..., Any], calls: Sequence[Any]) -> list[Any]:
        work = Parallel(self.jobs, return_as="generator")(delayed(function)(*c) for c in calls)
        return list(counted(work, f"{what} problems", self.progress, total=len(calls)))

    def _try(
        self, splits: Sequence[SplitProblem], lists: Shortlists, what: str
    ) -> list[tuple[dict[str, Outcome], Experience]]:
        calls = [(split, lists, self.loss, seed) for seed, split in enumerate(splits)]
        tried = self._each(what, _try_all, calls)
        return [
            (outcomes, Experience(split.train, omegas, errors))
            for split, (outcomes, omegas, errors) in zip(splits, tried, strict=True)
        ]

    def _learner(self, remedies: Sequence[str]) -> MetaLearner:
        return MetaLearner(remedies, epochs=self.epochs, seed=self.seed)

    def _ablations(
        self, past: list[Experience], held_out: list[Experience]
    ) -> Iterable[tuple[str, MetaLearner]]:
        yield "with every remedy", self._learner(REMEDIES).fit(past, held_out)
        for remedy in REMEDIES:
            others = [other for other in REMEDIES if other != remedy]
            yield f"without {remedy}", self._learner(others).fit(past, held_out)
        yield "without probes", self._learner(REMEDIES).fit(_baselines(past), _baselines(held_out))
        yield "without Adam", MetaLearner(epochs=0, seed=self.seed).fit(past)
        yield "without any remedy", self._learner(()).fit(past, held_out)

    def _diagnose(
        self,
        name: str,
        learner: MetaLearner,
        surveys: Sequence[Array],
        checks: Sequence[tuple[dict[str, Outcome], Experience]],
    ) -> dict[str, Any]:
        """How a learner does on the validation problems."""
        omegas = [learner.covariance(split.train) for split in self.validation]
        ratios = np.mean(
            [
                relative_error(errors, found[SINGLE_TASK].test_errors.mean(), p.test.sizes.sum())
                for errors, (found, _), p in zip(surveys, checks, self.validation, strict=True)
            ],
            axis=0,
        )
        candidates = grid(PLAIN if name == PLAIN else IMPROVED)
        whole_gain = [candidate.shape == 1 for candidate in candidates]
        return {
            "learner": name,
            "relative_error": ratios.min(),
            "unshrunk_relative_error": ratios[whole_gain].min(),
            "rank_correlation": learner.score([experience for _, experience in checks]),
            "rho": learner.coefficients(self.validation[0].train)[1],
            "mean_rank": float(np.mean([np.linalg.matrix_rank(w, 1e-6) for w in omegas])),
        }

    def _model_table(self, results: list[dict[str, Outcome]], lists: Shortlists) -> pd.DataFrame:
        """Each model's settings and cost: for a new problem, and once, beforehand."""
        surveyed = {name: len(grid(_kind(name))) * len(self.validation) for name in lists}
        baselines = MODELS[:N_BASELINES]
        n_past = len(self.training) + len(self.validation)
        experience = sum(surveyed[name] + SHORTLIST * n_past for name in baselines)
        before = surveyed | {
            BEST: sum(surveyed[name] for name in MODELS),
            PLAIN: surveyed[PLAIN] + experience,
            IMPROVED: surveyed[IMPROVED] + experience + (1 + N_PROBES) * n_past,
        }
        return pd.DataFrame(
            {
                "model": name,
                "fits": results[0][name].fits,
                "weight_steps": np.mean([outcomes[name].weight_steps for outcomes in results]),
                "seconds": np.mean([outcomes[name].seconds for outcomes in results]),
                "fits_beforehand": before[name],
                "shortlist": " ".join(f"{c.shape:g}/{c.strength:g}" for c in lists.get(name, ())),
            }
            for name in results[0]
            if "#" not in name
        )


def _entrant(learner: MetaLearner) -> Callable[[SplitProblem], Entry]:
    return lambda split: (split, learner.covariance(split.train))


def _kind(name: str) -> str:
    """The model whose grid an entrant is tuned on."""
    return SINGLE_TASK if name == DIRECTIONS else name.partition("#")[0]


def _survey_all(split: SplitProblem, loss: Loss) -> dict[str, Array]:
    return {name: survey(name, split, loss) for name in MODELS}


def _try_all(
    split: SplitProblem, lists: Shortlists, loss: Loss, seed: int
) -> tuple[dict[str, Outcome], Array, Array]:
    """Every fixed model's outcome; then the covariances and relative errors of the experience."""
    outcomes = {name: tune(name, lists[name], split, loss) for name in MODELS}
    baselines = list(outcomes.values())[:N_BASELINES]
    errors = np.array([outcome.test_errors.mean() for outcome in baselines])
    lambda1s = [lists["class-mean"][0].strength]
    probed = gather_experience(
        split.train, split.test, n_probes=N_PROBES, lambda1s=lambda1s, loss=loss, seed=seed
    )
    omegas = np.array([*(outcome.covariance for outcome in baselines), *probed.covariances[1:]])
    ratios = relative_error(errors, errors[0], split.test.sizes.sum())
    return outcomes, omegas, np.append(ratios, probed.relative_errors[1:])


def _baselines(experience: Sequence[Experience]) -> list[Experience]:
    """The experience without its probes."""
    return [
        Experience(past.problem, past.covariances[:N_BASELINES], past.relative_errors[:N_BASELINES])
        for past in experience
    ]


def _best(outcomes: Sequence[Outcome]) -> Outcome:
    """The winner on the problem's validation rows, at the cost of all who ran."""
    return min(outcomes, key=lambda outcome: outcome.validation_error)._replace(
        fits=sum(outcome.fits for outcome in outcomes),
        weight_steps=sum(outcome.weight_steps for outcome in outcomes),
        seconds=sum(outcome.seconds for outcome in outcomes),
    )


def _task_table(splits: Sequence[SplitProblem], results: list[dict[str, Outcome]]) -> pd.DataFrame:
    """One row a test task: its classes, its number of test examples, and each model's mistakes."""
    return pd.concat(
        pd.DataFrame(
            {
                "problem": index,
                "positive": split.pairs[:, 0],
                "negative": split.pairs[:, 1],
                "examples": split.test.sizes,
            }
            | {
                name: np.rint(outcome.test_errors * split.test.sizes).astype(int)
                for name, outcome in outcomes.items()
            }
        )
        for index, (split, outcomes) in enumerate(zip(splits, results, strict=True))
    )


def _estimate_table(
    learners: Mapping[str, MetaLearner], experience: Sequence[Experience]
) -> pd.DataFrame:
    """One row a test problem and covariance: its true relative error, and each learner's score."""
    return pd.concat(
        pd.DataFrame(
            {
                "problem": index,
                "model": [*MODELS[:N_BASELINES], *["probe"] * N_PROBES],
                "relative_error": past.relative_errors,
            }
            | {
                name: each.estimate(past.problem, past.covariances)
                for name, each in learners.items()
            }
        )
        for index, past in enumerate(experience)
    )
