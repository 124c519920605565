"""Has a new batch shifted, and which rule should label it?"""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.studies._analysis._measures import Answers, Integers, measure
from mtlbook.studies._analysis._scorer import Floats
from mtlbook.studies._deployment._committee import Committee, NewBatch, diagnose
from mtlbook.studies._study import Study

FLAGS = {"plain": "predict --alpha 0", "recommended": "predict", "adapted": "predict --adapt"}
RESAMPLES, CLEAR = 400, 0.95  # a rule is clearly better if it wins this share of the resamples
AGAINST_ADAPTING = 0.75  # adapting can do the most harm, so less evidence ends it
RANDOM_LEVEL = 0.01
NOT_RANDOM = (
    "Warning: for {}, the labelled rows are unlike the rest, so their scores are not the batch's, "
    "and have no say in the advice. Label rows that are picked at random."
)
OVERRULED = "For {}, the labelled rows overrule the diagnosis."
IF_RANDOM = " That is right only if they were picked at random."
BLIND_SPOT = (
    "A change in the examples can mimic one in the labels, and a small batch shows little. A few "
    "dozen labels, on rows picked at random, are a better check than any diagnosis."
)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` found. `str` gives it in a few sentences.

    Attributes
    ----------
    tasks, classes : tuple
        The pair, and the axes of the diagnosis' tables.
    diagnosis : mtlbook.gmtl.Diagnosis
    expected : dict
        For each task, the accuracy to expect "plain" and "adapted". Empty if the shift is "other".
    measures : pandas.DataFrame
        As `Study.measures`, for each `rule` on the rows that have a label. It may be empty.
    use : dict
        For each task, "plain", "recommended" or "adapted".
    notes : tuple of str
    """

    study: str
    goal: str
    tasks: tuple[str, ...]
    classes: tuple[tuple[str, ...], ...]
    diagnosis: gmtl.Diagnosis
    expected: dict[str, dict[str, float]]
    measures: pd.DataFrame
    use: dict[str, str]
    notes: tuple[str, ...]

    def __str__(self) -> str:
        lines = [self.diagnosis.finding]
        for task, rule in self.use.items():
            forced = " --force" * (rule == "adapted" and self.diagnosis.shift == "other")
            line = f"For {task}, use `mtlbook {FLAGS[rule]}{forced}`."
            if forecast := self.expected.get(task):
                shifted = self.diagnosis.shift != "none"
                adapted = f", and {forecast['adapted']:.0%} adapted" if shifted else ""
                line += f" Expect an accuracy of about {forecast['plain']:.0%} plain{adapted}."
            own = self.measures[(self.measures.main == task) & (self.measures.measure == self.goal)]
            if len(own):
                scores = "; ".join(
                    "{rule} {value:.1%} ({low:.1%} to {high:.1%})".format_map(row)
                    for _, row in own.iterrows()
                )
                line += f" Measured on the labelled rows, by {self.goal}: {scores}."
            lines.append(line)
        return "\n".join([*lines, *[BLIND_SPOT] * self.measures.empty])

    def to_json(self) -> str:
        """Everything as JSON text, with the diagnosis' fields at the top."""
        found = {**vars(self.diagnosis), **vars(self), "summary": str(self)}
        found["measures"] = json.loads(self.measures.to_json(orient="records"))
        del found["diagnosis"]
        return json.dumps(found, default=np.ndarray.tolist)


def evaluate(
    study: Study,
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    pair: Sequence[str] | None = None,
    method: str | None = None,
    device: str = "auto",
    weights: str | None = None,
    backbone: Callable[..., Any] | None = None,
    **reading: Any,
) -> Evaluation:
    """Diagnose a new batch's shift, and measure each rule on whatever labels it has.

    The diagnosis proposes a rule. Labels overrule it where another is clearly better for the
    study's goal. The arguments are those of `predict`, but `pair` is by default the study's first.
    """
    batch = NewBatch(study, source, reading, labelled=True)
    pair = pair or study.pairs[0]
    found = batch.committees(pair, method, device=device, weights=weights, backbone=backbone)
    ((tasks, committees),) = found.items()
    diagnosis, classes = diagnose(committees), tuple(study.classes[task] for task in tasks)
    assert batch.labels is not None
    labels = batch.labels[:, [[*study.classes].index(task) for task in tasks]]
    expected, use, frames, notes = {}, {}, [], batch.notes
    for main, (task, committee) in enumerate(committees.items()):
        goal, own = committee.advice.goal, committee.diagnosis
        use[task] = "adapted" if diagnosis.shift == "labels" else "plain"
        use[task] = use[task] if goal == "accuracy" else "recommended"  # α does not rest on the mix
        if diagnosis.shift != "other" and own.accuracy and own.adapted_accuracy:
            expected[task] = {"plain": own.accuracy, "adapted": own.adapted_accuracy}
        if (labels[:, main] >= 0).any():
            answers = _answers(committee, labels)
            for rule, one in answers.items():
                table = measure([one], committee.runs[0].prior, main, classes)
                frames.append(table[table["measure"] != "no-shift"].assign(main=task, rule=rule))
            best, labelled = _overruled(use[task], answers, goal, main), labels[:, main] >= 0
            if not _looks_random(labelled, committee.at(0)[1]):
                notes.append(NOT_RANDOM.format(task))
            elif best != use[task]:
                use[task] = best
                notes.append(OVERRULED.format(task) + IF_RANDOM * (not labelled.all()))
    columns = ["main", "rule", "measure", "of", "value", "low", "high", "examples"]
    measures = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)
    facts = (study.name, goal, tasks, classes, diagnosis, expected, measures[columns], use)
    return Evaluation(*facts, tuple(notes))


def _answers(committee: Committee, labels: Integers) -> dict[str, Answers]:
    run = committee.runs[0]
    prior = gmtl.marginals(run.prior[None])[run.main].repeat(len(labels), axis=0)
    said = {
        "plain": committee.at(0),
        "recommended": committee.at(None),
        "adapted": committee.adapted(),
        "constant": (prior.argmax(axis=1), prior),
    }
    rows = np.flatnonzero(labels[:, run.main] >= 0)
    return {rule: Answers(rows, labels[rows], a[rows], p[rows]) for rule, (a, p) in said.items()}


def _looks_random(labelled: NDArray[np.bool_], chances: Floats) -> bool:
    """Judged by outputs alone: labels that surprise may be just what shows the diagnosis wrong."""
    from scipy.stats import mannwhitneyu

    if labelled.mean() > 0.9:  # however they were picked, they are most of the batch
        return True
    columns = chances[:, 1:] if chances.shape[1] == 2 else chances
    p_values = mannwhitneyu(columns[labelled], columns[~labelled], method="asymptotic").pvalue
    return not (p_values < RANDOM_LEVEL / len(p_values)).any()


def _overruled(proposed: str, answers: dict[str, Answers], goal: str, main: int) -> str:
    """The proposed rule, or the best of those that clearly beat it on the same rows."""
    labels, rng = answers[proposed].labels, np.random.default_rng(0)
    hits = np.array([answers[rule].answers == labels[:, main] for rule in FLAGS])
    # Resampling rows is the same as redrawing how many there are of each kind.
    kinds, sizes = np.unique(np.column_stack([labels, hits.T]), axis=0, return_counts=True)
    cells, right = kinds[:, : labels.shape[1]], kinds[:, labels.shape[1] :].T
    draws = rng.multinomial(len(labels), sizes / len(labels), RESAMPLES)
    values = np.array([gmtl.goal_value(goal, cells, right * n, main, n) for n in draws])
    bar = AGAINST_ADAPTING if proposed == "adapted" else CLEAR
    wins = (values > values[:, [[*FLAGS].index(proposed)]]).mean(axis=0) >= bar
    return [*FLAGS][np.where(wins, values.mean(axis=0), 0).argmax()] if wins.any() else proposed
