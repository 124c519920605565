"""Has a new batch shifted, and which rule should label it?"""

import os
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import getitem
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from mtlbook import gmtl
from mtlbook._errors import log_warnings
from mtlbook._words import some
from mtlbook.studies._analysis._grouped_rows import design_effect
from mtlbook.studies._analysis._measures import COLUMNS, Answers, Integers, measure
from mtlbook.studies._analysis._scorer import Floats
from mtlbook.studies._deployment import _stakes
from mtlbook.studies._deployment._committee import Committee, NewBatch, as_other, diagnose
from mtlbook.studies._deployment._evaluation import Evaluation
from mtlbook.studies._deployment._surprise import are_echoes, clear_gap
from mtlbook.studies._study import Study

Said = dict[str, tuple[Integers, Floats]]  # each rule's answers and probabilities

RESAMPLES, CLEAR = 400, 0.95  # a rule is clearly better if it wins this share of the resamples
AGAINST_ADAPTING = 0.75  # adapting can do the most harm, so less evidence ends it
RANDOM_LEVEL = 0.01
NOT_RANDOM = (
    "Warning: for {}, the labelled rows are unlike the rest, so their scores are not the batch's. "
    "They have a say only where no labels on the rest could undo it. Label rows picked at random."
)
OWN_ROWS = (
    "Warning: these examples seem to include the study's own. It has learnt from those, so "
    "every figure here flatters it, and the labels have no say. Give it new examples."
)
ECHOES = (
    "Warning: for {}, every label equals one rule's answer, which seems too good to be true. They "
    "may be the model's own predictions, so they have no say. If they are true, go by their scores."
)
TOO_FEW = (
    "Warning: for {}, under {} labelled rows are of {}. Rare cases are what the study's α "
    "protects, so the scores here can flatter the other rules, and do not change the advice. "
    "{}"
)
LABEL_MORE, ALL_LABELLED = "Label more rows, for every task.", "This batch has no more of them."
LOSES = (
    "Warning: for {}, always giving the commonest training class does better on the labelled rows "
    "than the advised rule. Train again on rows like these."
)
MENDS = "calibrating the outputs clearly raises accuracy on the validation rows"
AIMS = {"adapted": "adapting aims at accuracy", "calibrated": "calibrating aims at accuracy"}
FEWEST_TO_BACK = 30  # labelled rows
MAY_NOT_MEND = (
    f"Warning: for {{}}, {MENDS}. On changed examples it can gain or lose tens of points, so "
    "labelled rows must decide whether to use `--calibrate`."
)
RARE_PAY = (
    "For {}, {}. Rare classes often pay for that: if they matter, repeat the study with --goal "
    "balanced."
)
ONE_PAIR = "This covers {} only. Evaluate each other pair by its --tasks: {}."
OVERRULED = "For {}, the labelled rows overrule the diagnosis."
IF_RANDOM = " That is right only if they were picked at random."
IF_NEW = " The unscored rows had no say: if they spell a class another way, correct them first."
IF_TRUE = " Every label equals that rule's answer: check that they are not the model's own."
STILL_WARNS = " `predict` reads no labels, so it may warn against this rule all the same."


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
    places = [[*study.classes].index(task) for task in tasks]
    labels = batch.labels[:, places]
    is_blank = (labels < 0) & ~batch.is_new_class[:, places]  # no rule gets a new class
    expected, intervals, outlooks, use, frames = {}, {}, {}, {}, []
    unproven: tuple[str, ...] = ()
    is_own = batch.has_own_rows(committees[tasks[0]])
    notes, answered, is_random = batch.notes + [OWN_ROWS] * is_own, {}, {}
    has_say = [not is_own] * len(tasks)
    for main, committee in enumerate(committees.values()):
        if not (labelled := labels[:, main] >= 0).any():
            continue
        answered[main] = _answers(committee, len(labels))
        chances = answered[main]["plain"][1]
        is_random[main] = _looks_random(labelled, is_blank[:, main], chances, batch.groups)
        rules = [answered[main][rule][0] for rule in ("plain", "recommended", "adapted")]
        if not is_own and are_echoes(committee, labels[:, main], [*rules, committee.calibrated[0]]):
            notes.append(ECHOES.format(tasks[main]))
            has_say[main] = False
        if (
            is_random[main]
            and has_say[main]
            and (gap := clear_gap(committee, labels, batch.groups))
        ):
            notes.append(gap.warning(committee.advice.main))
            diagnosis = as_other(diagnosis) if gap.is_worse else diagnosis
    notes += batch.other_causes(diagnosis.shift)
    if diagnosis.shift != "other" and (labels >= 0).any(axis=1).sum() < FEWEST_TO_BACK:
        notes += _stakes.of_groups(committees[tasks[0]])
    for main, (task, committee) in enumerate(committees.items()):
        goal, own, labelled = committee.advice.goal, committee.diagnosis, labels[:, main] >= 0
        notes += (f"From the study: {caution}" for caution in committee.cautions)
        use[task], why = _proposed(committee, diagnosis.shift)
        notes += why
        if diagnosis.shift != "other" and own.accuracy and own.adapted_accuracy:
            expected[task] = {"plain": own.accuracy, "adapted": own.adapted_accuracy}
            intervals[task] = own.intervals
            if labelled.mean() < 0.5:  # or the measured scores say it better
                outlooks[task] = replace(own, shift=diagnosis.shift).outlook
        if len(rows := np.flatnonzero(labelled)):
            said, rivals = answered[main], _rivals(committee, diagnosis.shift, len(rows))
            if "calibrated" in rivals:
                said["calibrated"] = committee.calibrated
            for rule, (answers, chances) in said.items():
                one = Answers(rows, labels[rows], answers[rows], chances[rows])
                table = measure([one], committee.runs[0].prior, main, classes, batch.groups)
                frames.append(table[table["measure"] != "no-shift"].assign(main=task, rule=rule))
            truth, blank = labels.copy(), is_blank[:, main]
            if not is_random[main]:
                notes.append(NOT_RANDOM.format(task))
                truth[blank, main] = said[use[task]][0][blank]  # as kind as labels could be
            best = _overruled(use[task], said, truth, batch.groups, goal, main, rivals)
            if few := committee.unjudged(labels, goal):
                which = slice(None) if goal == "worst-group" else slice(main, main + 1)
                named = (" + ".join(map(getitem, classes[which], group)) for group in few)
                cure = LABEL_MORE if is_blank[:, which].any() else ALL_LABELLED
                notes.append(TOO_FEW.format(task, gmtl.FEWEST_IN_GROUP, some(named), cure))
            elif best != use[task] and has_say[main]:
                use[task], warns = best, best != "plain" or goal != "accuracy"
                caveats = IF_RANDOM * (-1 in truth[blank, main])
                caveats += IF_NEW * bool(batch.is_new_class[:, places[main]].any())
                caveats += IF_TRUE * np.array_equal(said[best][0][rows], labels[rows, main])
                notes.append(OVERRULED.format(task) + caveats + STILL_WARNS * warns)
            by = "balanced" if few else goal
            best = _overruled(use[task], said, truth, batch.groups, by, main, ["constant"])
            if best == "constant" and not committee.unjudged(labels, by):
                notes.append(LOSES.format(task))
        is_backed = labelled.sum() >= FEWEST_TO_BACK and is_random[main] and has_say[main]
        if use[task] == "adapted" and not (is_backed and _is_safe(committee, labels, batch.groups)):
            unproven += (task,) * (diagnosis.shift != "other")  # or the labels have chosen it
            notes += _stakes.of_adapting(committee, is_backed)
        elif use[task] == "calibrated" and diagnosis.shift != "none" and not is_backed:
            notes += _stakes.under_shift(committee, "calibrating", committee.calibrated[0])
        if use[task] in AIMS:
            mends = use[task] == "calibrated" and committee.needs_calibration
            aim = MENDS if mends else AIMS[use[task]]
            notes += [RARE_PAY.format(task, aim)] * (goal == "accuracy")
            notes += _stakes.of_lost_classes(committee, use[task], classes[main])
    columns = ["main", "rule", *COLUMNS]
    measures = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)
    facts = (study.name, goal, tasks, classes, diagnosis, expected, measures[columns], use)
    options: tuple[str, ...] = ("--method", method) if method else ()
    if others := [shlex.join(other) for other in study.pairs if {*other} != {*tasks}]:
        options += ("--tasks", *tasks)  # or the advised command would change unchecked tasks too
        notes.append(ONE_PAIR.format(" and ".join(tasks), "; ".join(others)))
    distinct = tuple(dict.fromkeys(notes))
    log_warnings(distinct)
    return Evaluation(*facts, distinct, intervals, outlooks, options, unproven)


def _proposed(committee: Committee, shift: str) -> tuple[str, list[str]]:
    """The rule that the diagnosis and the validation rows call for, and any notes on it."""
    if committee.advice.goal != "accuracy":
        return "recommended", []  # α does not rest on the mix
    task, needs_calibration = committee.advice.main, committee.needs_calibration
    if shift == "labels" and not committee.against_adapting:
        return "adapted", [MAY_NOT_MEND.format(task)] * needs_calibration
    against = [f"For {task}, {committee.against_adapting}"] * (shift == "labels")
    if not needs_calibration:
        return "plain", against
    if shift == "other":
        return "plain", [MAY_NOT_MEND.format(task)]
    return "calibrated", against


def _rivals(committee: Committee, shift: str, n_labels: int) -> list[str]:
    """The rules that labels can put first. A risky one that nothing else speaks for needs more."""
    rivals, has_many = ["plain", "recommended"], n_labels >= FEWEST_TO_BACK
    if has_many or shift != "other":
        rivals.append("adapted")
    if committee.advice.goal == "accuracy" and (has_many or committee.needs_calibration):
        rivals.append("calibrated")
    return rivals


def _answers(committee: Committee, n_rows: int) -> Said:
    run = committee.runs[0]
    prior = gmtl.marginals(run.prior[None])[run.main].repeat(n_rows, axis=0)
    return {
        "plain": committee.plain,
        "recommended": committee.at(None),
        "adapted": committee.adapted,
        "constant": (prior.argmax(axis=1), prior),
    }


def _is_safe(committee: Committee, labels: Integers, groups: Integers | None) -> bool:
    """Whether the labelled rows rule out that adapting loses enough to be worth a warning."""
    rows = (truth := labels[:, committee.runs[0].main]) >= 0
    lead = (1.0 * (committee.adapted[0] == truth) - (committee.plain[0] == truth))[rows]
    effect = design_effect(lead, 1, None if groups is None else groups[rows]) if lead.any() else 1
    error = np.sqrt(effect * (lead.var() + 1 / len(lead)) / len(lead))
    return bool(lead.mean() - ndtri(CLEAR) * error > -gmtl.WORTH_WARNING)


def _looks_random(
    labelled: NDArray[np.bool_], blank: NDArray[np.bool_], chances: Floats, groups: Integers | None
) -> bool:
    """Judged by outputs alone: labels that surprise may be just what shows the diagnosis wrong."""
    from scipy.stats import mannwhitneyu

    if labelled.sum() > 9 * blank.sum():  # however they were picked, they are most of the batch
        return True
    columns = chances[:, 1:] if chances.shape[1] == 2 else chances
    p_values = mannwhitneyu(columns[labelled], columns[blank], method="asymptotic").pvalue
    own = None if groups is None else groups[labelled]
    effects = np.array([design_effect(column, 1, own) for column in columns[labelled].T])
    return not (ndtri(p_values / 2) < ndtri(RANDOM_LEVEL / 2 / len(p_values)) * effects**0.5).any()


def _overruled(
    proposed: str,
    said: Said,
    truth: Integers,
    groups: Integers | None,
    goal: str,
    main: int,
    rivals: Iterable[str],
) -> str:
    """The proposed rule, or the best of the rivals that clearly beat it on the same rows."""
    rows, rng = truth[:, main] >= 0, np.random.default_rng(0)
    if rows.sum() < gmtl.FEWEST_IN_GROUP:  # every resample of so few would look the same
        return proposed
    labels, rules = truth[rows], [*dict.fromkeys([*rivals, proposed])]
    hits = np.array([said[rule][0][rows] == labels[:, main] for rule in rules])
    # Resampling rows is the same as redrawing how many there are of each kind.
    kinds, sizes = np.unique(np.column_stack([labels, hits.T]), axis=0, return_counts=True)
    leads, own = 1.0 * hits - hits[rules.index(proposed)], None if groups is None else groups[rows]
    effect = max((design_effect(lead, 1, own) for lead in leads if lead.any()), default=1)
    if goal == "balanced":
        # Rules often agree on a rare class's few rows, and no resample of those would doubt that.
        # So each class gets an imagined row that only the proposal has right, and its opposite.
        alone, firsts = np.equal(rules, proposed), np.unique(labels[:, main], return_index=True)[1]
        imagined = [[*row, *hit] for row in labels[firsts] for hit in (alone, ~alone)]
        kinds, sizes = np.vstack([kinds, imagined]), np.append(sizes, [effect] * len(imagined))
    cells, right = kinds[:, : labels.shape[1]], kinds[:, labels.shape[1] :].T
    draws = effect * rng.multinomial(round(sizes.sum() / effect), sizes / sizes.sum(), RESAMPLES)
    values = np.array([gmtl.goal_value(goal, cells, right * n, main, n) for n in draws])
    bar = AGAINST_ADAPTING if proposed == "adapted" else CLEAR
    wins = (values > values[:, [rules.index(proposed)]]).mean(axis=0) >= bar
    return rules[np.where(wins, values.mean(axis=0), 0).argmax()] if wins.any() else proposed
