"""What to use for one main task, chosen on validation rows alone."""

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.studies._analysis import _luck
from mtlbook.studies._analysis._case import Case
from mtlbook.studies._analysis._scorer import SEVERITIES, Floats, Scorer, distinct, unshifted

SMALLEST_GAIN = 0.005  # below half a point, an adjustment is not worth explaining to anyone
MEASURES = {"balanced": "balanced accuracy", "worst-group": "the worst group's accuracy"}


@dataclass(frozen=True)
class Recommendation:
    """Each run's method and α. `str` gives it in words.

    Every figure but `tested` is the mean over runs of an estimate from that run's own validation
    rows.

    Attributes
    ----------
    main, goal : str
    seeds, methods, alphas : tuple
        The runs, and what each should use. Only runs that share their validation rows decide
        together, so no choice rests on a row that tests it. Where no adjustment helps, α is 0.
    method : str
        The commonest of `methods`.
    budget, accuracy : float
        The accuracy is that at α = 0, with no shift.
    cost, gain : float
        What the adjustment loses with no shift, and gains over all the shifts. Unless it `helps`,
        these are for the one that was turned down.
    harshest, harshest_gain : str, float
        The highest severity that the shifts reach, and the gain there.
    helps : bool
        Whether any run adjusts.
    goal_before, goal_after : float
        The goal's measure at α = 0, and as recommended, on all runs' rows as they are.
    tested : dict
        `accuracy`, `cost`, `gain`, `harshest_gain` and a goal's two figures on the test rows, which
        had no say in the advice. Each is a value, and the two ends of its 95% interval.
    """

    main: str
    method: str
    seeds: tuple[int, ...]
    alphas: tuple[float, ...]
    budget: float
    accuracy: float
    cost: float
    gain: float
    harshest: str
    harshest_gain: float
    helps: bool
    methods: tuple[str, ...] = ()
    goal: str = "accuracy"
    goal_before: float = np.nan
    goal_after: float = np.nan
    tested: dict[str, _luck.Estimate] = field(default_factory=dict, compare=False)
    # The grid's first step, if no run could afford it. Then no adjustment was weighed at all.
    _too_large: float = field(default=0, compare=False, repr=False)
    # The test rows' accuracy as they are, where their mix is not training's.
    _unweighted: _luck.Estimate | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        names = {"own": "your model", "joint-head": "the joint head"}
        model = " or ".join(names.get(m, m.upper()) for m in Counter(self.methods or [self.method]))
        model += " (each fold chose its own)" * (len(set(self.methods)) > 1)
        budget = f"a {100 * self.budget:g}-point budget"
        if not self.helps:
            why = f"Its validation rows show no gain in {MEASURES.get(self.goal)}."
            if self.goal == "accuracy" and self.harshest == "none":
                why = "All cells are equally common, so a gain under shift was not measured."
            elif self._too_large == np.inf:
                why = "But alphas has only 0, so none was tried. Add some."
            elif self._too_large:
                why = (
                    f"Even α = {self._too_large:g}, the smallest tried, is not safely within "
                    f"{budget}. Finer alphas or a larger budget may find one that helps."
                )
            elif self.goal == "accuracy":
                why = (
                    f"The largest α that is safely within {budget} would change accuracy by "
                    f"{-100 * self.cost:+z.1f} points with no shift and by "
                    f"{100 * self.harshest_gain:+z.1f} under the harshest, which is no clear gain."
                )
            tried = " that was tried" * bool(self._too_large)
            return (
                f"For {self.main}, no adjustment{tried} helps here: use {model} with α = 0 "
                f"(accuracy {self.accuracy:.1%}). {why}{self._on_test_rows()}"
            )
        alpha = f"α = {self.alphas[0]:g}"
        if len(set(self.alphas)) > 1:
            alpha = f"each run's own α ({', '.join(f'{alpha:g}' for alpha in self.alphas)})"
        reason = f"the largest that is safely within {budget}"
        reason += ", or 0 where that would not clearly help" * (0 in self.alphas)
        if self.goal != "accuracy":
            reason = f"on calibrated outputs. That takes {MEASURES[self.goal]} from "
            reason += f"{self.goal_before:.1%} to {self.goal_after:.1%}. This goal has no budget"
        cost = f"costs {100 * self.cost:.1f} points" if self.cost >= 0.0005 else "costs nothing"
        verb = "loses" if self.harshest_gain <= -0.0005 else "gains"
        shifted = (
            f" Under {self.harshest} shift it {verb} "
            f"{100 * abs(self.harshest_gain):.1f} points. "
            f"Averaged over all shifts, mild ones included, the change is {100 * self.gain:+z.1f}."
        )
        return (
            f"For {self.main}, use {model} with {alpha}, {reason}. With no shift this {cost}, from "
            f"an accuracy of {self.accuracy:.1%}.{shifted * (self.harshest != 'none')}"
            f"{self._on_test_rows()}"
        )

    def _on_test_rows(self) -> str:
        if "accuracy" not in getattr(self, "tested", {}):  # an older pickle
            return ""
        start = (
            "\nThose figures are from the validation rows, which flatter their own choice. On the "
            "test rows, with 95% intervals, accuracy at α = 0 is "
            f"{_luck.percent(self.tested['accuracy'])}"
        )
        end = "."
        if self._unweighted:
            end += (
                " Those rows have another mix of labels, so accuracy is weighted to training's."
                f" As they are, their accuracy at α = 0 is {_luck.percent(self._unweighted)}."
            )
        if not self.helps:
            return start + end
        cost, low, high = self.tested["cost"]
        changes = f"{_luck.points((-cost, -high, -low))} with no shift"
        if self.harshest != "none":
            changes += f", {_luck.points(self.tested['harshest_gain'])} under {self.harshest} "
            changes += f"shift and {_luck.points(self.tested['gain'])} over all shifts"
        if self.goal != "accuracy":
            before = self.tested["goal_before"][0]
            reached = _luck.percent(self.tested["goal_after"])
            changes += f". There {MEASURES[self.goal]} goes from {before:.1%} to {reached}"
        return f"{start}, and the advice changes it, in points, by {changes}{end}"


def recommend(cases: dict[str, Case], main: str, budget: float, goal: str) -> Recommendation:
    first = next(iter(cases.values()))
    if passes_over_joint_head(cases):
        cases = {method: case for method, case in cases.items() if method != "joint-head"}
    offers = [_offer(case, budget, goal) for case in cases.values()]
    merits, alphas, helps = (np.array(part) for part in zip(*offers, strict=True))
    chosen = merits.argmax(axis=0), np.arange(len(first.seeds))
    methods, helpful = tuple([*cases][k] for k in chosen[0]), bool(helps[chosen].any())
    offered, used = alphas[chosen], alphas[chosen] * helps[chosen]
    counts = advised_counts(cases, methods, used if helpful else offered, 0)
    advice = Recommendation(
        main=main,
        method=Counter(methods).most_common(1)[0][0],
        seeds=first.seeds,
        alphas=tuple(used.tolist()),
        budget=budget,
        harshest=first.validation.harshest,
        helps=helpful,
        methods=methods,
        goal=goal,
        tested=_tested(cases, methods, used, goal),
        _too_large=0 if goal != "accuracy" or offered.any() else [*first.tally.alphas, np.inf][1],
        _unweighted=_unweighted(cases, methods),
        **figures(first, first.validation, *counts, goal),
    )
    return advice if helpful else replace(advice, goal_after=advice.goal_before)


def deciding_runs(advice: Recommendation) -> NDArray[np.bool_]:
    """Those that answer for new examples. Under a goal, the runs that adjust or the others do.

    One run's sharp, unadjusted probabilities would drown the flatter ones of all the rest.
    """
    adjusts = np.greater(advice.alphas, 0)
    return np.asarray((adjusts == (adjusts.mean() >= 0.5)) | (advice.goal == "accuracy"))


def passes_over_joint_head(cases: dict[str, Case]) -> bool:
    """It learns nothing of a group that is never labelled, where other heads generalise."""
    case = cases.get("joint-head")
    return bool(case and len(cases) > 1 and case.unscored(case.validation).any())


def advised_counts(
    cases: dict[str, Case], methods: tuple[str, ...], alphas: Floats, split: int
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The correct answers (R, C) of each run's method, at α = 0 and at its own α."""
    both = [_counts(cases[method], alphas, split)[:, run] for run, method in enumerate(methods)]
    before, after = np.stack(both, axis=1)
    return before, after


def figures(
    case: Case, scorer: Scorer, before: NDArray[np.int32], after: NDArray[np.int32], goal: str
) -> dict[str, float]:
    """Every number that the advice quotes, on one split."""
    changes = scorer.per_run(after - before).mean(axis=0)
    return {
        "accuracy": unshifted(scorer, before),
        "cost": float(-changes[0]),
        "gain": float(scorer.over_all_shifts(after - before).mean()),
        "harshest_gain": float(changes[SEVERITIES.index(scorer.harshest)]),
        "goal_before": _pooled_goal(case, scorer, before, goal),
        "goal_after": _pooled_goal(case, scorer, after, goal),
    }


def _unweighted(cases: dict[str, Case], methods: tuple[str, ...]) -> _luck.Estimate | None:
    if (case := cases[methods[0]]).test.mix is None:
        return None
    right = advised_counts(cases, methods, np.zeros(len(methods)), 1)[0]
    return _luck.unweighted(case.test, right, case.design_effect("accuracy"))


def _tested(
    cases: dict[str, Case], methods: tuple[str, ...], alphas: Floats, goal: str
) -> dict[str, _luck.Estimate]:
    """An interval from the validation rows would miss too often, since they made the choice."""
    case, (before, after) = cases[methods[0]], advised_counts(cases, methods, alphas, 1)
    spoilt = np.stack([_spoilt(cases[name], run, alphas[run]) for run, name in enumerate(methods)])
    weights = {
        "cost": -case.test.run_weights[:, 0],
        "gain": case.test.overall_weights,
        "harshest_gain": case.test.run_weights[:, SEVERITIES.index(case.test.harshest)],
    }
    cost, gain = (case.design_effect(name, alphas.max()) for name in ("cost", "gain"))
    effects = {"cost": cost, "gain": max(cost, gain), "harshest_gain": gain}
    found = {
        name: _luck.change(case.test, each, after - before, spoilt, effects[name])
        for name, each in weights.items()
    }
    found["accuracy"] = _luck.accuracy(case.test, before, case.design_effect("accuracy"))
    if goal != "accuracy":
        for name, right, alpha in ("goal_before", before, 0), ("goal_after", after, alphas.max()):
            value = _pooled_goal(case, case.test, right, goal)
            found[name] = _luck.around_goal(
                case, right, goal, value, case.design_effect("goal", alpha)
            )
    return found


def _spoilt(case: Case, run: int, alpha: float) -> NDArray[np.int32]:
    tally = case.tally
    if tally.spoilt is None or not alpha:
        return np.zeros(len(tally.cells), np.int32)
    return np.asarray(tally.spoilt[case.method, run, case.task, abs(tally.alphas - alpha).argmin()])


def _counts(case: Case, alphas: Floats, split: int) -> NDArray[np.int32]:
    correct, tally = (case.validated, case.tested)[split], case.tally
    if tally.goal_correct is None:
        after = correct[np.arange(len(correct)), tally.alphas.searchsorted(alphas)]
    else:
        adjusted = tally.goal_correct[case.method, :, case.task, split]
        after = np.where(alphas[:, None] > 0, adjusted, correct[:, 0])
    return np.stack([correct[:, 0], after])


def _validated_goal(case: Case, correct: NDArray[np.int32], goal: str) -> Floats:
    runs = zip(correct, case.validation.examples, strict=True)
    return np.array([gmtl.goal_value(goal, case.tally.cells, c, case.task, n) for c, n in runs])


def _pooled_goal(case: Case, scorer: Scorer, correct: NDArray[np.int32], goal: str) -> float:
    """Over all folds at once, since one alone may lack a rare class or group, the hardest."""
    right = 1 / scorer.repeats @ correct
    return float(gmtl.goal_value(goal, case.tally.cells, right, case.task, distinct(scorer)))


def _offer(case: Case, budget: float, goal: str) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """For each run: the method's merit, its α, and whether that α helps."""
    scorer, mates = case.validation, case.folds[:, None] == case.folds

    def shared(values: Floats) -> Floats:
        return np.asarray(mates / mates.sum(axis=1, keepdims=True) @ values)

    if case.tally.goal_alphas is not None:
        alphas = case.tally.goal_alphas[case.method, :, case.task]
        before, after = _counts(case, alphas, 0)
        old, new = (shared(_validated_goal(case, c, goal)) for c in (before, after))
        # The large groups alone would see only the price of helping the small ones.
        untuned = case.untuned(goal)
        balanced = shared(_validated_goal(case, after, "balanced"))
        helps = untuned | ((new > old + SMALLEST_GAIN) & (alphas > 0))
        return np.where(untuned, balanced, np.maximum(old, new)), alphas, helps
    alphas, ends = case.cautious_alphas(budget), [0, SEVERITIES.index(scorer.harshest)]
    before, after = _counts(case, alphas, 0)
    plain, gains = (shared(scorer.per_run(c)[:, ends]) for c in (before, after - before))
    # Runs that share their validation rows share their luck, so averaging leaves the error.
    error = np.sqrt(shared((scorer.run_weights[:, ends[1]] ** 2 * abs(after - before)).sum(axis=1)))
    helps = gains[:, 1] > np.maximum(np.maximum(-gains[:, 0], error), SMALLEST_GAIN) + 1e-12
    return (plain + helps[:, None] * gains).mean(axis=1), alphas, helps & (alphas > 0)
