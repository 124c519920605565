"""A recommendation, tried on the test rows that had no part in it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook.studies._analysis import _luck
from mtlbook.studies._analysis._case import Case
from mtlbook.studies._analysis._measures import CONTESTS, RIVALS, WITHOUT_TEXT
from mtlbook.studies._analysis._recommendation import (
    MEASURES,
    SMALLEST_GAIN,
    Recommendation,
    advised_counts,
    deciding_runs,
    figures,
    passes_over_joint_head,
)
from mtlbook.studies._analysis._row_cautions import of_rows, unjudged
from mtlbook.studies._analysis._scorer import unshifted

NO_JOINT_HEAD = (
    "For {}, the joint head was passed over, whatever its score: it can fail on a group without "
    "labels, and the validation rows would not show it."
)
TRY_OTHERS = "Try other settings, or use such a model."
TRY_WITHOUT_TEXT = (
    "It reads no free text, which a network can learn by heart. Try --exclude with the columns of "
    "text, or use such a model."
)


def on_test_rows(cases: dict[str, Case], advice: Recommendation) -> pd.DataFrame:
    case, columns = cases[advice.method], {}
    for split, (name, scorer) in enumerate(case.scorers.items()):
        counts = advised_counts(cases, advice.methods, np.array(advice.alphas), split)
        constant = unshifted(scorer, case.constant(scorer))
        columns[name] = figures(case, scorer, *counts, advice.goal) | {"constant": constant}
    table = pd.DataFrame(columns)
    if advice.harshest == "none":
        table.loc[["gain", "harshest_gain"]] = np.nan
    return table.drop(["goal_before", "goal_after"] if advice.goal == "accuracy" else [])


def cautions(
    cases: dict[str, Case], advice: Recommendation, measures: pd.DataFrame | None
) -> list[str]:
    case = cases[advice.method]
    counts = advised_counts(cases, advice.methods, np.array(advice.alphas), 1)
    against = [
        *_against_a_constant(case, advice, *counts),
        *(() if measures is None else _against_rivals(advice, measures)),
        *(() if measures is None else _against_chance(case, advice, measures)),
        *_against_a_guess(case, advice),
        *_against_adjusting(case, advice),
    ]
    found = [*of_rows(case, advice.main, advice.goal)]
    found += _of_split_runs(case, advice, *counts)
    found += [NO_JOINT_HEAD.format(advice.main)] * passes_over_joint_head(cases)
    return [*found, *(f"For {advice.main}, the test rows {line}" for line in against)]


def _of_split_runs(
    case: Case, advice: Recommendation, before: NDArray[np.int32], after: NDArray[np.int32]
) -> Iterator[str]:
    """The figures are means over all runs, and `predict` then leaves some of them out."""
    if (deciding := deciding_runs(advice)).all():
        return
    adjusting = f"{np.count_nonzero(advice.alphas)} of the {len(deciding)} runs"
    start = f"For {advice.main}, only {adjusting} found that α helps, and the study's figures are "
    if np.any(advice.alphas, where=deciding):
        cost = case.test.per_run(before - after)[deciding, 0].mean()
        yield (
            f"{start}means over all. But predict uses those runs alone. On their test rows, α "
            f"changes accuracy with no shift by {-100 * cost:+z.1f} points."
        )
    else:
        yield (
            f"{start}means over all. But predict follows the others, so it uses α = 0, and has "
            "neither that gain nor that cost. More rows of the rare cases could settle it."
        )


def _against_a_constant(
    case: Case, advice: Recommendation, before: NDArray[np.int32], after: NDArray[np.int32]
) -> Iterator[str]:
    always, scorer = case.constant(case.test), case.test
    plain, advised, constant = (unshifted(scorer, c) for c in (before, after, always))
    against = f"always giving the commonest class scores {constant:.1%}."
    meets_goal = advice.goal != "accuracy" and advice.tested["goal_after"][1] > case.chance
    effect = case.design_effect("lead")
    is_better = _luck.change(scorer, scorer.run_weights[:, 0], before - always, 0, effect)[1] > 0
    if advised < constant:
        guess = f"is not clearly better than a random guess ({case.chance:.0%})"
        verdict = "does beat it" if meets_goal else guess
        price = f" It {verdict} on your goal, {MEASURES.get(advice.goal)}."
        yield (
            "put the advice below a constant: with no shift its accuracy is "
            f"{advised:.1%}, and {against}{price * (advice.goal != 'accuracy')}"
        )
    elif not (is_better or meets_goal):
        yield (
            "do not show that the model beats a constant by more than luck: with no shift and "
            f"α = 0 it scores {plain:.1%}, and {against} If one class is rare, read the AUROC too."
        )


def _against_rivals(advice: Recommendation, measures: pd.DataFrame) -> Iterator[str]:
    """Where calibration, or a model of scikit-learn, leads by more than luck."""
    measure, rule = CONTESTS[advice.goal]
    words = MEASURES.get(advice.goal, "accuracy with no shift")
    rows = measures[measures["main"] == advice.main].to_dict("records")
    scores = {(row["method"], row["rule"]): row for row in rows if row["measure"] == measure}
    paired = {row["method"]: row["value"] - row["low"] for row in rows if row["measure"] == "lead"}
    # With no fully labelled test row, no group has a score, and so no rival has either.
    for name in (*RIVALS[advice.goal], WITHOUT_TEXT, "calibrated"):
        if (rival := scores.get((name, "plain"))) is None:
            continue
        ours = scores[advice.method if len(set(advice.methods)) == 1 else "recommended", rule]
        luck = np.hypot(rival["value"] - rival["low"], ours["high"] - ours["value"])
        if rival["value"] - ours["value"] <= max(paired.get(name, luck), SMALLEST_GAIN):
            continue
        if name == "calibrated":
            old, new = (_balanced(measures, advice.main, row["method"]) for row in (ours, rival))
            yield (
                f"favour calibrating your model: that takes {words} from {ours['value']:.1%} to "
                f"{rival['value']:.1%}, and balanced accuracy from {old['value']:.1%} to "
                f"{new['value']:.1%}. For the first, use predict --calibrate. If "
                "rare classes matter more, repeat the study with --goal balanced."
            )
        else:
            yield (
                f"favour a plain scikit-learn model ({name!r} in measures.csv): {words} "
                f"is {rival['value']:.1%} for it, and {ours['value']:.1%} for the networks. "
                + (TRY_WITHOUT_TEXT if name == WITHOUT_TEXT else TRY_OTHERS)
            )


def _balanced(measures: pd.DataFrame, main: str, method: str) -> "pd.Series[Any]":
    keys = measures[["main", "method", "rule", "measure"]]
    return measures[(keys == [main, method, "plain", "balanced"]).all(axis=1)].iloc[0]


def _against_chance(case: Case, advice: Recommendation, measures: pd.DataFrame) -> Iterator[str]:
    balanced = _balanced(measures, advice.main, advice.method)
    if balanced["high"] < case.chance:
        yield (
            f"show a balanced accuracy of {balanced['value']:.0%}, which is worse than chance. "
            "Check that the outputs' columns, and the labels, name the right classes."
        )


def _against_a_guess(case: Case, advice: Recommendation) -> Iterator[str]:
    if advice.goal != "worst-group":
        return
    if (reached := advice.tested["goal_after"])[2] < case.chance:
        yield (
            f"show that the goal is missed: the worst group gets {_luck.percent(reached)}, and a "
            f"random guess {case.chance:.0%}. No α mends a model that cannot tell that group's "
            "classes apart. It needs better features, or more rows of the group."
        )
    elif not reached[0]:
        yield (
            "have a group in which the advice gets no row right. Among many small groups one "
            "nearly always fails, and α then costs accuracy for nothing. Try --goal balanced."
        )


def _against_adjusting(case: Case, advice: Recommendation) -> Iterator[str]:
    def against(is_clear: bool) -> str:
        return (
            "contradict the advice:" if is_clear else "do not confirm the advice, perhaps by luck:"
        )

    alone, tested = ", for this task's column only", advice.tested
    instead = f"Consider predict --alpha 0{alone * (len(case.classes) > 1)}."
    if advice.helps and advice.goal != "accuracy":
        # Without the group that the advice helps, the test rows would see only its price.
        unseen = unjudged(case, case.test) & ~unjudged(case, case.validation)
        (before, *_), (after, _, high) = tested["goal_before"], tested["goal_after"]
        if (advice.goal == "balanced" or not unseen.any()) and after <= before:
            yield f"{against(high <= before)} {MEASURES[advice.goal]} does not rise. {instead}"
        elif after <= before:
            yield (
                f"cannot confirm the advice: their worst group goes from {before:.1%} to "
                f"{after:.1%}, but they have too few rows of some groups that it may help."
            )
    elif advice.helps:
        if (cost := tested["cost"])[0] > advice.budget:
            past = f"it costs {100 * cost[0]:.1f} points, which is past the budget."
            yield f"{against(cost[1] > advice.budget)} {past} {instead}"
        if (gain := tested["harshest_gain"])[0] <= 0:
            nothing = f"it gains nothing under {advice.harshest} shift."
            yield f"{against(gain[2] <= 0)} {nothing} {instead}"
        if (gain := tested["gain"])[0] <= -0.0005 and advice.gain > 0:
            yield f"{against(gain[2] <= 0)} over all shifts it loses {-100 * gain[0]:.1f} points."
