"""The model that `relate` recommends, as plain values, and its answers for new rows."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy.special import expit, log_expit, logit, softmax

from mtlbook._errors import InputError
from mtlbook._words import count, some
from mtlbook.datasets import Familiar, find_tasks, read_inputs
from mtlbook.studies._relate._task_features import Array, Rows, TaskFeatures


class SavedModel(BaseModel):
    """A linear model for each task. `lambda1`, `coef` and `intercept` have an entry a head."""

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

    def predict(
        self, source: str | Path | pd.DataFrame, probabilities: bool, **reading: Any
    ) -> pd.DataFrame:
        if probabilities and not self.classes:
            raise InputError(f"There are no probabilities, since {self.label_column} is a number.")
        features = self.model_dump(include={"feature_names", "columns"})
        new = read_inputs(source, familiar=self.familiar, **features, **reading)
        task, typed = find_tasks(new, self.task_column, self.tasks)
        numbers = np.asarray(new.inputs, float)
        scores = self._scores(self.features.transform(numbers, new.columns, task), task)
        notes = [*new.notes, f"Predicted with {self.name}, refitted on all of its table's rows."]
        if self.features.encoder:
            notes += self.features.encoder.unknown_categories(new.columns)
        if (unseen := task == len(self.tasks)).any():
            names = some(list(dict.fromkeys(np.array(typed)[unseen].tolist())))
            if unseen.all():
                notes.append(f"No row is of a known task, such as {some(self.tasks, 3)}.")
            notes.append(
                f"The average of the tasks' models answers {count(unseen.sum(), 'row')} of new or "
                f"blank tasks: {names}. The measured errors do not cover those."
            )
        answers: dict[str, Any] = {self.task_column: typed, self.label_column: scores[:, 0]}
        if self.classes:
            scores = scores if len(self.classes) > 2 else scores * [-1, 1]
            answers[self.label_column] = np.array(self.classes)[scores.argmax(axis=1)]
        if probabilities:
            headings = (f"{self.label_column}:{name}" for name in self.classes)
            answers |= zip(headings, softmax(log_expit(scores), axis=1).T, strict=True)
        frame = pd.DataFrame({"row id" if "id" in answers else "id": new.ids, **answers})
        frame.attrs["notes"] = notes
        return frame

    def _scores(self, features: Array, task: Rows) -> Array:
        heads = []
        for coef, intercept in zip(self.coef, self.intercept, strict=True):
            usual = logit(expit(intercept).mean()) if self.classes else np.mean(intercept)
            weights = np.vstack([coef, np.mean(coef, axis=0)])[task]
            heads.append(
                np.einsum("nd,nd->n", features, weights) + np.append(intercept, usual)[task]
            )
        return np.column_stack(heads)
