"""GMTL for the saved outputs of any model, as one fitted object."""

import json
import logging
import warnings
from collections.abc import Iterator
from dataclasses import KW_ONLY, asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mtlbook._compute import blocks
from mtlbook._errors import InputError
from mtlbook._files import atomic
from mtlbook.gmtl import _doubts, _guard
from mtlbook.gmtl._adaptation import default_estimates, estimate_prior, reweight, tilt
from mtlbook.gmtl._arrays import Array, Floats, Integers, as_floats, marginals
from mtlbook.gmtl._calibration import calibrate, restored
from mtlbook.gmtl._checks import (
    check_choice,
    check_count,
    check_labelled,
    check_main,
    check_number,
    check_prior,
    doubt_signs,
)
from mtlbook.gmtl._column_order import of_column_order
from mtlbook.gmtl._diagnosis import (
    FEWEST_TO_TRUST,
    ROWS_TO_CHECK,
    WORTH_WARNING,
    Bins,
    Diagnosis,
    too_few_to_adapt,
)
from mtlbook.gmtl._goals import (
    CLEARANCE,
    FINE_ALPHAS,
    GOALS,
    clear_of_cliffs,
    goal_alpha,
    goal_value,
    too_few_to_choose,
)
from mtlbook.gmtl._held_out_mix import looks_resampled, mix_weights, scored_mix, shares
from mtlbook.gmtl._kinds import KINDS, doubt_logits, log_scores
from mtlbook.gmtl._partial_labels import shared_out
from mtlbook.gmtl._path import alpha_path, grid_accuracy
from mtlbook.gmtl._rule import RULES, decide, predict_joint
from mtlbook.gmtl._small_batches import adapt_posterior
from mtlbook.gmtl._track_record import GroupRecord, TrackRecord

FORMAT, VERSION = "mtlbook.gmtl.Adjuster", 3
CANNOT_CHECK = "This Adjuster was saved in format 1, so it cannot check a batch for other shifts."
MAX_EM_SIZE = 2 * 10**7  # rows times cells; 160 MB


@dataclass(eq=False)
class Adjuster:
    """Choose alpha on validation outputs, then label new outputs.

    Throughout, `outputs` is a list with one (n, K_t) array for each task, or one
    (n, K_1, ..., K_T) array from a joint head. Tensors are accepted; results are NumPy arrays.

    Parameters
    ----------
    budget : float
        The validation accuracy that may be given up: 0.02 is two points.
    main : int
        The task for which alpha is chosen and forecasts are made. The others get answers too,
        but the budget does not hold for them.
    kind : {"logits", "log-probabilities", "probabilities"}
        What the outputs are. It is never guessed.
    rule : {"joint", "marginal"}
        As in `predict`. Alpha is found exactly for the first, and to 0.01 for the second.
    goal : {"accuracy", "balanced", "worst-group"}
        For the last two, the outputs are calibrated, the other tasks are summed out, and alpha is
        the best for the goal from 0 to 2.5. `budget` and `rule` then play no part in `predict`.
        For the worst group it is 1, with a warning, if a possible group has under 5 rows.

    Attributes
    ----------
    alpha_ : float
    alphas_, accuracies_ : ndarray of shape (M,)
        The goal's measure on the validation rows, against alpha.
    prior_ : ndarray of shape (K_1, ..., K_T)
    calibration_ : Calibration
    mix_ : ndarray of shape (K_1, ..., K_T), or None
        The validation rows' mix of labels, if it clearly differs from the prior. They are then
        weighted to follow the prior, so that the budget is spent under the training mix.

    Examples
    --------
    >>> from mtlbook.gmtl import GaussianExample
    >>> model = GaussianExample([[0.6, 0.05], [0.1, 0.25]])
    >>> x, labels = model.sample(500)
    >>> adjuster = Adjuster(budget=0.02, kind="log-probabilities")
    >>> adjuster.fit(model.log_probs(x), labels, model.prior).predict(model.log_probs(x)).shape
    (500, 2)
    """

    budget: float = 0.02
    main: int = 0
    _: KW_ONLY
    kind: str
    rule: str = "joint"
    goal: str = "accuracy"

    def __post_init__(self) -> None:
        self.budget = check_number("budget", self.budget, high=1)
        self.main = check_count("main", self.main)
        check_choice("kind", self.kind, KINDS)
        check_choice("rule", self.rule, RULES)
        check_choice("goal", self.goal, GOALS)
        self._logged, self._unchecked = dict[str, float](), (0, 0)

    def __getstate__(self) -> dict[str, Any]:
        """Without what it has logged, so that predicting changes no pickle or hash."""
        return {k: v for k, v in vars(self).items() if k not in ("_logged", "_unchecked")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """One that an earlier version pickled lacks these."""
        lacking = {"mix_": None, "_bins": None, "_labelled": None, "_record": TrackRecord()}
        vars(self).update(lacking | {"_columns": [], "_flat": None, "_by_group": None} | state)
        self._logged, self._unchecked = {}, (0, 0)

    def fit(
        self, outputs: Array, labels: ArrayLike, prior: ArrayLike, *, held_out: bool = False
    ) -> Self:
        """Choose alpha and calibrate, on validation data.

        Parameters
        ----------
        outputs : list of arrays, or array
        labels : array of shape (n, T)
            Class numbers, and -1 for a missing label.
        prior : array of shape (K_1, ..., K_T)
            The training labels' distribution, from `joint_prior`.
        held_out : bool
            Vouch that the model has not seen these rows, as in cross-validation. Otherwise a
            caution is logged if they look like its training rows, or the labels like its answers.

        Notes
        -----
        It also logs a caution to "mtlbook.gmtl" if the rows cannot show that alpha keeps the
        budget, if it costs another task far more, if calibrating clearly gains accuracy, or if the
        outputs say nothing of the labels.
        """
        table = check_prior(prior).copy()
        heads = log_scores(outputs, self.kind, table.shape)
        rows = check_labelled(labels, len(heads[0]), table.shape)
        check_main(self.main, table.ndim)
        if self.kind == "logits" and (doubt := doubt_logits(outputs, heads)):
            warnings.warn(f"In fit, {doubt}", stacklevel=2)
        if self.goal != "accuracy" and len({*rows[:, self.main].tolist()} - {-1}) < 2:
            raise InputError(
                f"The goal {self.goal} needs validation labels of two or more classes of the main "
                "task. Add some."
            )
        plain = decide(heads, table, 0, "joint")
        for doubt in _doubts.of_labels(plain, rows, table.shape, self.main, self.goal):
            warnings.warn(f"In fit, {doubt}", stacklevel=2)
        vars(self).pop("alpha_", None)  # if the rest fails, half of an earlier fit must not answer
        self._columns, self._logged, self._unchecked = _doubts.column_names(outputs), {}, (0, 0)
        self._flat: bool | None = _doubts.are_flat(outputs)
        may_be_stacked = len(heads) == 1 and self.kind == "logits"  # other kinds' sums would tell
        if may_be_stacked and _doubts.are_stacked(heads[0], plain, rows, table.shape):
            self._caution("stacked", _doubts.STACKED)
        for task, size in enumerate(table.shape):
            if doubt := of_column_order(plain[:, task], rows[:, task], [*map(str, range(size))]):
                self._caution(f"order {task}", f"In fit, for task {task}, {doubt}")
        if not held_out and _doubts.look_trained_on(plain, rows, table, self.main):
            self._caution("training", _doubts.TRAINED_ON)
        self.prior_, self._n_heads = table, len(heads)
        self.mix_ = scored_mix(rows, table, self.main)
        is_weighted = self.goal == "accuracy" and self.mix_ is not None
        if is_weighted and looks_resampled(table, shares(shared_out(rows, table))):
            self._caution("resampled", _doubts.RESAMPLED)
        for doubt in doubt_signs(rows, table.shape):
            self._caution(doubt, f"In fit, {doubt}")
        self.calibration_ = calibrate(self._shaped(heads), rows, table)
        self._labelled: int | None = int((rows >= 0).all(axis=1).sum())
        if self.goal == "accuracy":
            if self.rule == "joint":
                alphas, values = alpha_path(self._shaped(heads), rows, table, self.main)
            else:
                alphas = np.arange(101) / 100
                values = grid_accuracy(heads, rows, table, self.main, alphas, self.rule)
            self.alphas_, self.accuracies_ = alphas, values
            past = np.array([1 + CLEARANCE])  # a cliff may begin just there
            values = np.r_[values, grid_accuracy(heads, rows, table, self.main, past, self.rule)]
            self.alpha_ = clear_of_cliffs(np.r_[alphas, past], values, self.budget)
        else:
            hits = np.empty((len(FINE_ALPHAS), len(rows)), bool)
            for part in blocks(len(rows), len(FINE_ALPHAS)):
                answers = self._decide([head[part] for head in heads], FINE_ALPHAS)
                hits[:, part] = answers[..., self.main] == rows[part, self.main]
            self.alphas_ = FINE_ALPHAS
            self.accuracies_ = goal_value(self.goal, rows, hits, self.main)
            self.alpha_ = goal_alpha(self.goal, rows, table, self.accuracies_)
            if too_few_to_choose(self.goal, rows, table):
                warnings.warn(_doubts.UNTUNED, stacklevel=2)
            answers = self._decide(heads, self.alpha_)
            for doubt in _doubts.of_goal(self.goal, plain, answers, rows, self.main):
                self._caution(doubt, f"In fit, {doubt}")
            for task, chosen in enumerate(answers.T):
                for doubt in _doubts.of_tiny_classes(chosen, rows[:, task], task):
                    self._caution(doubt, f"In fit, {doubt}")
        self._review(self._sample(heads), rows[_sampled_rows(len(rows), table.size)], held_out)
        return self

    def predict(self, outputs: Array) -> Integers:
        """The (n, T) class numbers at the chosen alpha. Each row is decided on its own.

        The budget holds only with no shift. So a caution is logged to "mtlbook.gmtl" if a batch of
        200 rows or more has shifted, and alpha changes over 5% of the main task's answers. Smaller
        batches cannot be checked, which is logged if it changes as many in 200 of their rows.
        """
        heads = self._heads(outputs)
        answers = self._decide(heads, self.alpha_)
        self._check_budget(heads, answers[:, self.main], self.rule)
        return answers

    def estimate_prior(self, outputs: Array, strength: float | None = None) -> Floats:
        """The label distribution of an unlabelled batch, by EM on calibrated outputs.

        By default EM has as many pseudocounts as the square root of the number of cells, and
        `shrink_prior` follows. Given a `strength`, it is `mtlbook.gmtl.estimate_prior` alone.
        Past 20 million rows times cells, a fixed random sample of rows is used.
        """
        posterior = self._posterior(self._sample(self._heads(outputs)))
        if strength is None:
            return default_estimates(posterior, self.calibration_.prior)[1]
        return estimate_prior(posterior, self.calibration_.prior, strength=strength)

    def diagnose(self, outputs: Array, *, design_effect: float = 1.0) -> Diagnosis:
        """Say whether a batch has shifted, and whether in its labels alone. It needs no label.

        If rows come in groups, `design_effect` is how many are worth one independent row.
        """
        effect = max(check_number("design_effect", design_effect), 1)
        return next(self._diagnoses(self._heads(outputs), effect))[1]

    def adapt(
        self,
        outputs: Array,
        strength: float | None = None,
        *,
        force: bool = False,
        earlier: Array = None,
    ) -> Integers:
        """The (n, T) class numbers under the batch's own mix of labels. Alpha plays no part.

        If `diagnose` would say "other", it warns and gives the answers of alpha = 0, or those
        of `predict` if the goal is not accuracy. It also logs a
        caution to "mtlbook.gmtl" the first time that adapting could lose any task over 5 points,
        gives up the goal, or rests on too few rows, new or validation. These show on standard
        error. A loss is logged again for each batch of 200 rows or more, and for smaller ones
        whenever it has grown by another 5 points.

        Parameters
        ----------
        outputs : list of arrays, or array
        strength : float, optional
            Use EM with so many pseudocounts, in place of `adapt_posterior`.
        force : bool
            Adapt whatever the diagnosis.
        earlier : list of arrays, or array, optional
            The outputs of recent rows with the same mix of labels, which then count as evidence
            too. Unless `force` is set, they are left out if this batch is clearly unlike them.
        """
        heads = self._heads(outputs)
        is_first = earlier is None or not len(earlier)
        window = heads if is_first else self._window(heads, earlier, force)
        if not (force or self._may_adapt(window, len(heads[0]))):
            return self._decide(heads, self._unadapted_alpha)
        answers = [
            np.stack([each.argmax(axis=1) for each in marginals(part)], axis=1)
            for part in self._adapted(window, strength)
        ]
        return np.concatenate(answers)[len(window[0]) - len(heads[0]) :]

    def predict_proba(
        self, outputs: Array, *, adapt: bool = False, force: bool = False
    ) -> list[Floats]:
        """Each task's (n, K_t) probabilities, under the chosen alpha or as `adapt` has them.

        They sum the other tasks out, so near a tie the rule "joint" can choose the less likely.
        The batch is checked as in `predict`, or as in `adapt`, unless `force` is set.
        """
        heads = self._heads(outputs)
        if adapt and (force or self._may_adapt(heads, len(heads[0]))):
            parts = [*map(marginals, self._adapted(heads, None))]
        elif self.goal == "accuracy":
            chances = tilt(self._shaped(heads), self.prior_, 0 if adapt else self.alpha_)
            if not (adapt or force):
                self._check_budget(heads, chances[self.main].argmax(axis=1), "marginal")
            return chances
        else:
            prior = self.calibration_.prior
            parts = [tilt(self._posterior(part), prior, self.alpha_) for part in self._parts(heads)]
        return [np.concatenate(task) for task in zip(*parts, strict=True)]

    def save(self, path: str | PathLike[str]) -> None:
        """Write the settings and the fit as JSON, replacing the file only once it is whole."""
        self._require_fit()
        state = {
            "format": FORMAT,
            "version": VERSION,
            "settings": asdict(self),
            "heads": self._n_heads,
            "alpha": self.alpha_,
            "alphas": self.alphas_,
            "accuracies": self.accuracies_,
            "prior": self.prior_,
            "calibration": asdict(self.calibration_),
            "mix": self.mix_,
            "columns": self._columns,
            "labelled": self._labelled,
            "flat": self._flat,
            "record": asdict(self._record),
            "by_group": self._by_group and asdict(self._by_group),
            "bins": self._bins and asdict(self._bins),
        }
        with atomic(Path(path)) as scratch:
            scratch.write_text(json.dumps(state, default=np.ndarray.tolist), encoding="utf-8")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read what `save` wrote. Nothing in the file is executed."""
        try:
            state = json.loads(Path(path).read_text(encoding="utf-8"))
            if state["format"] != FORMAT or state["version"] not in (1, 2, VERSION):
                raise ValueError(
                    f"it holds version {state['version']} of {state['format']}, and this mtlbook "
                    f"reads up to version {VERSION} of {FORMAT}."
                )
            return cls._restore(cls(**state["settings"]), state)
        except KeyError as error:
            raise InputError(f"{path} is not a saved Adjuster: it lacks {error}.") from None
        except (OSError, TypeError, ValueError) as error:
            raise InputError(f"{path} cannot be read as a saved Adjuster: {error}") from None

    def _review(self, heads: list[Array], rows: Integers, held_out: bool) -> None:
        """Keep what the validation rows show of the fit, and log what they put in doubt."""
        posterior, truth = np.exp(self._posterior(heads)), rows[:, self.main]
        self._bins: Bins | None = Bins.fit(posterior, rows, self.calibration_.prior)
        both = np.array([0, self.alpha_])
        answers = decide(heads, self.prior_, both, self.rule)
        self._by_group = GroupRecord.of(answers[0], rows, self.prior_.shape)
        plain, hedged = answers[..., self.main]
        in_mix = mix_weights(rows, self.prior_, self.mix_, truth >= 0)
        weights = in_mix * (truth >= 0)
        beliefs, weights = marginals(posterior)[self.main], weights / (weights.sum() or 1)
        chances = tilt(self._shaped(heads), self.prior_, 0)[self.main]
        unlike = _doubts.of_mix(rows, chances, self.prior_, self.mix_ is not None, self.main)
        # The calibration was fitted to these rows, and flatters a few of them.
        few = too_few_to_adapt((rows >= 0).all(axis=1).sum(), self.prior_.size)
        self._record = (
            TrackRecord() if unlike or few else TrackRecord.of(beliefs, plain, truth, weights)
        )
        if not held_out and (echo := _doubts.of_echoes(chances, truth)):
            self._caution("echo", f"In fit, {echo}")
        if _doubts.say_nothing(chances, truth):
            self._caution("unrelated", _doubts.UNRELATED)
        elif self.goal == "accuracy":
            lost = 1.0 * (plain == truth) - (hedged == truth)
            doubts = [
                *_doubts.of_accuracy(lost, weights, self.budget, self._record),
                *_doubts.of_other_tasks(answers, rows, in_mix, self.budget, self.main),
            ]
            for doubt in [_doubts.UNKNOWN_COST.format(unlike)] if unlike else doubts:
                self._caution(doubt, f"In fit, {doubt}")
        elif picked := _doubts.of_unlabelled(rows, chances, self.main):
            self._caution(picked, f"In fit, {_doubts.MAY_NOT_SUIT.format(picked)}")

    def _restore(self, state: dict[str, Any]) -> Self:
        self.alpha_ = check_number("alpha", state["alpha"])
        self.alphas_ = as_floats("alphas", state["alphas"])
        self.accuracies_ = as_floats("accuracies", state["accuracies"])
        self.prior_ = check_prior(state["prior"])
        self._n_heads = check_count("heads", state["heads"], low=1)
        check_main(self.main, self.prior_.ndim)
        self.calibration_ = restored(state["calibration"], self.prior_.shape)
        mix, bins = state.get("mix"), state.get("bins")  # format 1 has neither
        self._columns = [*map(str, state.get("columns", ()))]
        self._labelled = state.get("labelled") and check_count("labelled", state["labelled"])
        self._flat, record = state.get("flat"), dict(state.get("record", {}))
        self._record = TrackRecord(**{name: float(value) for name, value in record.items()})
        self.mix_ = mix and check_prior(mix)
        self._bins = bins and Bins(*(as_floats(key, bins[key]) for key in ("centres", "counts")))
        by_group = state.get("by_group")
        self._by_group = GroupRecord.restored(by_group, self.prior_.shape) if by_group else None
        return self

    def _require_fit(self) -> None:
        if not hasattr(self, "alpha_"):
            raise ValueError("This Adjuster is not fitted yet: call fit first.")

    def _heads(self, outputs: Array) -> list[Array]:
        self._require_fit()
        _doubts.check_order(outputs, self._columns)
        if self._flat is False:
            _doubts.check_not_one_row(outputs, self.prior_.shape)
        heads = log_scores(outputs, self.kind, self.prior_.shape)
        if len(heads) != self._n_heads:
            fitted = "a joint head" if self._n_heads == 1 else "separate heads"
            raise ValueError(f"outputs must come from {fitted}, as they did in fit.")
        if self.kind == "logits" and (doubt := doubt_logits(outputs, heads)):
            self._caution("kind", f"In this batch, {doubt}")
        return heads

    def _shaped(self, heads: list[Array]) -> Array:
        return heads[0].reshape(-1, *self.prior_.shape) if len(heads) == 1 else heads

    def _posterior(self, heads: list[Array]) -> Floats:
        return self.calibration_.apply(self._shaped(heads))

    def _parts(self, heads: list[Array]) -> Iterator[list[Array]]:
        for rows in blocks(len(heads[0]), self.prior_.size) or [slice(0)]:
            yield [head[rows] for head in heads]

    def _sample(self, heads: list[Array]) -> list[Array]:
        rows = _sampled_rows(len(heads[0]), self.prior_.size)
        return [head[rows] for head in heads]

    @property
    def _unadapted_alpha(self) -> float:
        """A goal's α does not rest on the batch's mix, as a budget's insurance does."""
        return 0 if self.goal == "accuracy" else self.alpha_

    def _decide(self, heads: list[Array], alphas: Floats | float) -> Integers:
        if self.goal == "accuracy":
            return np.asarray(decide(heads, self.prior_, alphas, self.rule))
        posteriors = (self._posterior(part) for part in self._parts(heads))
        prior = self.calibration_.prior
        return np.concatenate([predict_joint(p, prior, alphas, "marginal") for p in posteriors], -2)

    def _adapted(self, heads: list[Array], strength: float | None) -> Iterator[Floats]:
        sample, prior = self._posterior(self._sample(heads)), self.calibration_.prior
        if strength is not None:
            shift = estimate_prior(sample, prior, strength=strength)
        elif len(sample) < len(heads[0]):
            shift = adapt_posterior(sample, prior).mean(axis=0)
        else:
            return iter([adapt_posterior(sample, prior)])
        return (np.exp(reweight(self._posterior(p), prior, shift)) for p in self._parts(heads))

    def _window(self, heads: list[Array], earlier: Array, force: bool) -> list[Array]:
        """The earlier rows and then the batch, or the batch alone if they would mislead."""
        try:
            before = self._heads(earlier)
        except ValueError as error:
            raise ValueError(f"earlier must be like outputs, as one batch. Yet {error}") from None
        if not force and len(before[0]) and len(heads[0]):
            old, new = (np.exp(self._posterior(self._sample(h))) for h in (before, heads))
            is_broken = self._bins and self._bins.test(new, self.calibration_.prior)[0] == "other"
            if is_broken or any(map(_guard.are_unlike, marginals(old), marginals(new))):
                self._caution("earlier", _guard.UNLIKE_EARLIER)
                return heads
        return [np.concatenate(pair) for pair in zip(before, heads, strict=True)]

    def _diagnoses(self, heads: list[Array], effect: float = 1) -> Iterator[tuple[int, Diagnosis]]:
        """One for each task, the main one first."""
        if self._bins is None:
            raise InputError(f"{CANNOT_CHECK} Fit it again.")
        heads = self._sample(heads)
        posterior, prior = self._posterior(heads), self.calibration_.prior
        plain, adapted = decide(heads, self.prior_, 0, self.rule), adapt_posterior(posterior, prior)
        tasks = dict.fromkeys([self.main, *range(prior.ndim)])
        given = np.exp(posterior), adapted, prior, plain, tasks
        mix = adapted.mean(axis=0)
        p_answers = self._by_group.p_labels(mix, plain, effect) if self._by_group else 1
        each = self._bins.diagnose(*given, effect, self._labelled, p_answers)
        for task, found in zip(tasks, each, strict=True):
            yield task, self._record.corrected(found) if task == self.main else found

    def _check_budget(self, heads: list[Array], answers: Integers, rule: str) -> None:
        """α can cost only those of the main task's `answers` that it changes."""
        if self.goal != "accuracy":
            return
        if self._bins is None or too_few_to_adapt(self._labelled or 0, self.prior_.size):
            return
        if len(answers) < FEWEST_TO_TRUST:
            return self._tally(decide(heads, self.prior_, 0, rule)[:, self.main] != answers)
        rows = _sampled_rows(len(answers), self.prior_.size, ROWS_TO_CHECK)
        heads = [head[rows] for head in heads]
        changed = (decide(heads, self.prior_, 0, rule)[:, self.main] != answers[rows]).mean()
        if changed > WORTH_WARNING:
            posterior = np.exp(self._posterior(heads))
            if self._bins.test(posterior, self.calibration_.prior)[0] != "none":
                self._caution("budget", _guard.UNDER_SHIFT.format(changed), again=True)

    def _tally(self, is_changed: Array) -> None:
        """Pooled, a stream's rows would be no fair sample: one may be sent many times."""
        rows, changed = self._unchecked[0] + len(is_changed), self._unchecked[1] + is_changed.sum()
        self._unchecked = (rows, changed) if rows < FEWEST_TO_TRUST else (0, 0)
        if rows >= FEWEST_TO_TRUST and (share := changed / rows) > WORTH_WARNING:
            self._caution("unchecked", _guard.UNCHECKED.format(share, rows), share)

    def _may_adapt(self, heads: list[Array], n_new: int) -> bool:
        if self._bins is None:
            warnings.warn(f"{CANNOT_CHECK} It adapts unchecked.", stacklevel=3)
            return True
        diagnoses = self._diagnoses(heads)
        if (found := next(diagnoses)[1]).shift == "other":
            warnings.warn(_guard.refusal(found, self._unadapted_alpha, self._record), stacklevel=3)
            return False
        setting = _guard.of_setting(len(heads[0]), self._labelled, self.prior_.size, self.goal)
        for caution in setting:
            self._caution(*caution)
        is_unseen = self._bins.counts.sum(axis=1).reshape(self.prior_.shape) < 1.5  # 1 is imagined
        for caution in _guard.of_losses(found, diagnoses, is_unseen):
            self._caution(*caution, again=n_new >= FEWEST_TO_TRUST)
        return True

    def _caution(self, kind: str, message: str, loss: float = 0, again: bool = False) -> None:
        """Log it once, and then only if the loss has clearly grown, or if told to `again`.

        A warning would stop older programs that run with warnings as errors.
        """
        if again or loss > self._logged.get(kind, -1) + WORTH_WARNING:
            self._logged[kind] = loss
            logging.getLogger("mtlbook.gmtl").warning(message)


def _sampled_rows(n_rows: int, n_cells: int, limit: int = MAX_EM_SIZE) -> slice | Integers:
    if not n_rows:
        raise ValueError("outputs must have at least one row to estimate from, but has none.")
    most = min(max(1, MAX_EM_SIZE // n_cells), limit)
    return np.random.default_rng(0).permutation(n_rows)[:most] if n_rows > most else slice(None)
