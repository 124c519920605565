"""The model that `relate` recommends, as plain values, and its answers for new rows."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import expit, log_expit, logit, softmax

from mtlbook._errors import InputError
from mtlbook._words import count, fold, some
from mtlbook.datasets import Column, Familiar, find_targets, find_tasks, like_source, read_inputs
from mtlbook.networks import TableEncoder
from mtlbook.studies._relate._new_tasks import NewTasks
from mtlbook.studies._relate._task_features import Array, Rows, TaskFeatures, task_means

UNSEEN = (
    "One model of all tasks' rows answers {} of new or blank tasks: {}. On tasks that it was "
    "tuned but not fitted on, its {} was {:.3g}, and a constant's {:.3g}. On a few new "
    "tasks it can be several times that."
)
AVERAGED = (
    "Warning: the average of the tasks' models answers {} of new or blank tasks: {}. It can be far "
    "worse than a constant. Repeat `mtlbook relate`, which now fits a model for such rows."
)
LEFT_OUT = (
    "The average of the tasks' models, drawn towards each task's own labels, answers {} of tasks "
    "that relate left out: {}. The measured errors do not cover those."
)
NEGATIVE = (
    "Warning: no training label was negative, but the answer is in {}. The models are linear, so "
    "for counts or amounts, try the label's logarithm."
)
FAR_FOR_A_TASK = 2  # widths of its labels' range
FAR_WITHIN, MANY_FAR = 10, 0.25  # standard deviations within tasks; of the rows


class SavedModel(BaseModel):
    """A linear model for each task. `lambda1`, `coef` and `intercept` have an entry a head.

    `left_out` has, for each task that could not be tested, each head's intercept and its factor
    on the tasks' average weights. Older folders lack `new_tasks`, and use the tasks' average.
    """

    name: str
    lambda1: list[float | None]
    task_column: str
    label_column: str
    tasks: list[str]
    classes: list[str]
    feature_names: list[str]
    columns: list[tuple[str, Any, bool | None]]
    features: TaskFeatures
    coef: list[list[list[float]]]
    intercept: list[list[float]]
    familiar: dict[str, Familiar] = {}
    table_name: str = ""  # of the file that it learnt from, which predict must not write over
    left_out: dict[str, list[tuple[float, float]]] = {}
    missing: list[str] = []
    label_range: tuple[float, float] | None = None
    task_ranges: list[tuple[float, float]] = []
    new_tasks: NewTasks | None = None

    def predict(
        self, source: str | Path | pd.DataFrame, probabilities: bool, error: str, **reading: Any
    ) -> pd.DataFrame:
        """`error` is the one to expect, which any labels are held against."""
        if probabilities and not self.classes:
            raise InputError(f"There are no probabilities, since {self.label_column} is a number.")
        features = self.model_dump(include={"feature_names", "columns"})
        features["vocabularies"] = self.features.encoder.words if self.features.encoder else ()
        features["labels"] = self.label_column, self.task_column
        new = read_inputs(source, familiar=self.familiar, **features, **reading)
        task, typed = find_tasks(new, self.task_column, known := [*self.tasks, *self.left_out])
        numbers = np.asarray(new.inputs, float)
        scores = self._scores(centred := self.features.transform(numbers, new.columns, task), task)
        notes = [*new.notes, f"Predicted with {self.name}, refitted on all of its table's rows."]
        if self.features.encoder:
            notes += self.features.encoder.unknown_categories(new.columns)
        if (unseen := task == len(known)).all():
            notes.append(f"No row is of a known task, such as {some(self.tasks, 3)}.")

        def named(rows: Any) -> tuple[str, str]:
            return count(rows.sum(), "row"), some(dict.fromkeys(np.array(typed)[rows].tolist()))

        if unseen.any() and self.new_tasks:
            encoded = self.features.encode(numbers, new.columns, task)[unseen]
            scores[unseen] = self._by_class(self.new_tasks.scores(encoded))
            notes.append(UNSEEN.format(*named(unseen), self._metric, *self.new_tasks.errors))
        elif unseen.any():
            notes.append(AVERAGED.format(*named(unseen)))
        if (left_out := (task >= len(self.tasks)) & ~unseen).any():
            notes.append(LEFT_OUT.format(*named(left_out)))
        guesses = self._guesses(scores)
        notes += self._against_spread(centred, new.columns, task < len(self.tasks))
        notes += self._beyond_training(numbers, centred, new.ids)
        notes += self._never_learnt(numbers, new.columns, task)
        notes += self._against_range(guesses, new.ids) + self._against_own(guesses, task, new.ids)
        truth, unread = find_targets(new, self.label_column, self.classes, self.missing)
        notes += unread + self._against_labels(guesses, truth, task, typed, error)
        said = np.array(self.classes)[guesses] if self.classes else guesses
        answers: dict[str, Any] = {self.task_column: typed, self.label_column: said}
        if probabilities:
            headings = (f"{self.label_column}:{name}" for name in self.classes)
            answers |= zip(headings, softmax(log_expit(scores), axis=1).T, strict=True)
        ids = {"row id" if "id" in answers else "id": new.ids}
        classes = {self.label_column: self.classes} if self.classes else {}
        frame = like_source(pd.DataFrame(ids | answers), source, new.places, classes)
        frame.attrs["notes"] = notes
        return frame

    def _scores(self, features: Array, task: Rows) -> Array:
        """A column for each class, or the one of a regression."""
        heads, own = [], task.clip(max=len(self.tasks))
        for k, (coef, intercept) in enumerate(zip(self.coef, self.intercept, strict=True)):
            usual = logit(expit(intercept).mean()) if self.classes else np.mean(intercept)
            others = [each[k] for each in self.left_out.values()]
            start, factor = np.array([*((each, 1) for each in intercept), *others, (usual, 1)]).T
            weights = np.vstack([coef, np.mean(coef, axis=0)])[own]
            heads.append(start[task] + factor[task] * np.einsum("nd,nd->n", features, weights))
        return self._by_class(np.column_stack(heads))

    def _by_class(self, heads: Array) -> Array:
        return np.hstack([-heads, heads]) if len(self.classes) == 2 else heads

    @property
    def _metric(self) -> str:
        return "error rate" if self.classes else "mean squared error"

    def _guesses(self, scores: Array) -> Any:
        return scores.argmax(axis=1) if self.classes else scores[:, 0]

    def _against_spread(self, centred: Array, columns: Sequence[Column], rows: Any) -> list[str]:
        """A slope is learnt within tasks, where a usual value of another task can be far out."""
        far, width = abs(centred) > FAR_WITHIN, len(self.feature_names)
        by_name = dict(zip(self.feature_names, far.T, strict=False))
        if not self.features.directions:
            for k, date in TableEncoder.trends(centred[:, :0], columns).items():
                by_name[date.name] = far[:, width + k]
        names = [name for name, own in by_name.items() if own[rows].sum() > MANY_FAR * rows.sum()]
        return [
            f"Warning: many rows have moved much further in {some(names)} than rows of one task "
            "did in training. The models are linear, so the answers can be far out."
        ] * bool(names)

    def _beyond_training(self, numbers: Array, centred: Array, ids: list[str]) -> list[str]:
        """Single cells, which a study would cap."""
        known = (self.familiar.get(name) for name in self.feature_names)
        ends = [(each and each.extremes) or (-np.inf, np.inf) for each in known]
        low, high = np.reshape(ends, (-1, 2)).T
        far = (abs(centred[:, : len(low)]) > FAR_WITHIN) & ((numbers < low) | (numbers > high))
        return [
            f"Warning: {some(np.array(self.feature_names)[far.any(axis=0)].tolist())} is beyond "
            "all of training, and far from its usual values, at the id "
            f"{some(np.array(ids)[far.any(axis=1)])}. The models are linear, so check those rows."
        ] * bool(far.any())

    def _never_learnt(self, numbers: Array, columns: Sequence[Column], task: Rows) -> list[str]:
        """Without a task's mean, the slope would add to its intercept what that already holds."""
        is_lost = (
            self.features.never_had(numbers, columns, task) & (task < len(self.tasks))[:, None]
        )
        names = np.array([*self.feature_names, *(column.name for column in columns)])
        return [
            f"Warning: {some(names[is_lost.any(axis=0)].tolist())} is "
            f"ignored in {count(is_lost.any(axis=1).sum(), 'row')}, whose task had it blank "
            "throughout training. Repeat `mtlbook relate` with rows that have it."
        ] * bool(is_lost.any())

    def _against_range(self, guesses: Array, ids: list[str]) -> list[str]:
        low, high = self.label_range or (-np.inf, np.inf)
        far = np.maximum(low - guesses, guesses - high) > (high - low) / 2
        if not far.any():
            negative = int((guesses < 0).sum()) if low >= 0 else 0
            return [NEGATIVE.format(count(negative, "row"))] if negative else []
        return [
            f"Warning: every training label was from {low:g} to {high:g}, and the answer is far "
            f"outside that in {count(far.sum(), 'row')}, with the id {some(np.array(ids)[far])}. "
            "Look there for changed units or codes."
        ]

    def _against_own(self, guesses: Array, task: Rows, ids: list[str]) -> list[str]:
        """A small task's wild answer can lie well within the large ones' range."""
        ranges = np.array([*self.task_ranges, (-np.inf, np.inf)])
        low, high = ranges[task.clip(max=len(self.task_ranges))].T
        far = np.maximum(low - guesses, guesses - high) > FAR_FOR_A_TASK * (high - low)
        return [
            f"Warning: the answer is far outside its own task's training labels in "
            f"{count(far.sum(), 'row')}, with the id {some(np.array(ids)[far])}. Check their "
            "features: the models are linear, and follow them however far they go."
        ] * bool(far.any())

    def _against_labels(
        self, guesses: Array, truth: Array, task: Rows, typed: list[str], error: str
    ) -> list[str]:
        # Each new task counts once too, as in the error that was quoted for them.
        new = len(self.tasks) + len(self.left_out)
        own = task + (task == new) * pd.factorize(np.array([*map(fold, typed)], object))[0]

        def measured(said: Array, rows: Any) -> float:
            losses = said != truth if self.classes else (said - truth) ** 2
            return float(np.nanmean(task_means(losses[rows].astype(float), own[rows])))

        notes, metric = [], self._metric
        labelled, tested = ~np.isnan(truth), task < len(self.tasks)
        if (rows := labelled & tested).any():
            usual = self._guesses(self._scores(np.zeros((len(task), len(self.coef[0][0]))), task))
            notes.append(
                f"On {count(rows.sum(), 'labelled row')}, the tasks' {metric} averages "
                f"{measured(guesses, rows):.3g}, where relate measured {error}. Giving all of "
                f"a task's rows the answer for its average row has {measured(usual, rows):.3g}. "
                "Only new rows are a fair test."
            )
        if (rows := labelled & ~tested).any():
            notes.append(
                f"On {count(rows.sum(), 'labelled row')} of new or left-out tasks, their {metric} "
                f"averages {measured(guesses, rows):.3g}."
            )
        return notes
