"""What a study's held-out rows cannot show: another mix, a missing class, a group too small."""

from collections.abc import Iterator, Sequence
from operator import getitem

import numpy as np
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook._words import count, quote, some
from mtlbook.studies._analysis._case import Case
from mtlbook.studies._analysis._scorer import Floats, Scorer, distinct, unshifted

LEAST_GAP, LEAST_MOVE, MOST_DROPPED = 0.02, 0.015, 10
MOST_EMPTY = 0.1  # of the training mix, in groups with no held-out row
LEAST_SHARE = 0.01  # of the training rows; accuracy hardly feels a rarer class
RESAMPLED = (
    "A task has more even classes in training than in the held-out rows, as after resampling. If "
    "new rows will be like the held-out ones, the scores with no shift do not hold for them. Then "
    "train on the rows as they were or, with saved outputs, give --train-labels as they were."
)


def of_rows(case: Case, main: str, goal: str) -> Iterator[str]:
    prior = case.tally.priors.mean(axis=0)
    shares, labels = gmtl.marginals(prior[None])[case.task][0], case.tally.cells[:, case.task]
    mixes = (
        gmtl.shares(gmtl.shared_out(case.tally.cells, prior, case.tally.examples[:, part].sum(0)))
        for part, scorer in enumerate(case.scorers.values())
        if scorer.mix is not None
    )
    if goal == "accuracy" and any(gmtl.looks_resampled(prior, mix) for mix in mixes):
        yield RESAMPLED
    for name, scorer in case.scorers.items():
        sizes = distinct(scorer)
        if scorer.mix is not None:
            rows = f"{name} rows" + f" that have one for {main}" * bool((labels < 0).any())
            yield (
                f"The mix of labels in the {rows} differs from that in training: "
                f"{gmtl.total_variation(prior, scorer.mix):.0%} of them would have to move. "
                'They are weighted to match the training mix, which is what "no shift" means.'
            ) + _unmended(case.tally.cells, prior, sizes)
        elif gmtl.differs_unmendably(case.tally.cells, shares, case.task, sizes):
            yield (
                f"For {main}, the {name} rows have other class shares than training, and too few "
                'have every label to mend that. So "no shift" is their own mix, and α may cost far '
                "more than it seems to. Label more of them for every task."
            )
        absent = np.setdiff1d(labels[labels >= 0], labels[scorer.examples.any(axis=0)])
        if len(absent) and (goal != "accuracy" or shares[absent].sum() > LEAST_SHARE):
            yield (
                f"For {main}, the {name} rows lack the class "
                f"{some(case.classes[case.task][k] for k in absent)}. No weight makes up for that, "
                "and their figures leave it out. Add such rows."
            )
        elif goal == "worst-group" and (small := unjudged(case, scorer)).any():
            yield (
                f"Too few {name} rows are of the group {_named(case, case.tally.cells[small])} to "
                "judge it. It may well be the worst, and then their figures for the worst group "
                "are too high."
            )
        elif (missed := case.unscored(scorer)).any():
            yield (
                f"For {main}, no labelled {name} row is of the group "
                f"{_named(case, np.argwhere(missed))}, which has {prior[missed].sum():.0%} of the "
                "training rows. No weight makes up for that: every figure and α leave those "
                "examples out, and the answers for them are unchecked. Label some."
            )
    if n_untuned := case.untuned(goal).sum():
        yield (
            f"For {main}, α is not tuned in {count(n_untuned, 'run')} of {len(case.seeds)}, where "
            f"some group has under {gmtl.FEWEST_IN_GROUP} validation rows. It is 1, which treats "
            "all groups as equally common."
        )
    yield from _unlabelled(case, main)
    yield from _unweighted(case, main)
    yield from _unlike_parts(case, main)
    same_rows = np.array_equal(case.validation.examples, case.test.examples)
    if same_rows and np.array_equal(case.validated, case.tested):
        yield (
            "The test rows score exactly as the validation rows do. If they are the same rows, the "
            "test figures are no second opinion: give each part its own rows."
        )


def _unmended(cells: NDArray[np.int64], prior: Floats, sizes: Floats) -> str:
    """What of another mix the weights cannot reach."""
    if (empty := prior[gmtl.stood_for(cells, prior, sizes) == 0].sum()) > MOST_EMPTY:
        return (
            f" But groups that hold {empty:.0%} of that mix have no row to weight, so accuracy can "
            "be a few points out. Add rows, or merge rare classes."
        )
    share = gmtl.stood_in(cells, prior, sizes)
    return (
        f" But in groups that hold {share:.0%} of that mix, few rows or none have every label. "
        "They are weighted by the labels that they have, so α may cost more than it seems to. "
        "Label more of them for every task."
    ) * (share > gmtl.SLACK)


def of_tiny_classes(
    tasks: Sequence[str], classes: Sequence[Sequence[str]], sizes: Sequence[NDArray[np.int64]]
) -> Iterator[str]:
    """`sizes` has each task's numbers of training rows, and of all rows, by class."""
    for task, names, (trained, whole) in zip(tasks, classes, sizes, strict=False):
        if tiny := np.flatnonzero((trained < gmtl.FEWEST_IN_GROUP) & (whole > 0)).tolist():
            least = whole[tiny].max() + 1  # a large one would drop other classes too
            how = f": for a table, with --min-class-count {least}" * bool(least <= MOST_DROPPED)
            yield (
                f"The class {some(names[k] for k in tiny)} of {task} has under "
                f"{gmtl.FEWEST_IN_GROUP} training rows, yet the goal counts it in full. It can "
                "take many answers from the other classes, in any task, and distorts the figures. "
                f"Correct it if it is mistyped, or drop its rows{how}."
            )


def _named(case: Case, cells: NDArray[np.int64]) -> str:
    return some(" + ".join(map(getitem, case.classes, cell)) for cell in cells)


def _unlabelled(case: Case, main: str) -> Iterator[str]:
    gap, which = (0, 0) if case.tally.unlabelled is None else case.tally.unlabelled[case.task]
    if gap:
        names = [*(f"the class {quote(name)}" for name in case.classes[case.task]), "its answer"]
        yield (
            f"For {main}, the rows without a label are unlike those with one: there the model "
            f"gives {names[int(which)]} {100 * abs(gap):.0f} points "
            f"{'more' if gap > 0 else 'less'} probability. Every figure and α describe the "
            "labelled rows, and can be far out for the rest. Label some of those, picked at random."
        )


def _unweighted(case: Case, main: str) -> Iterator[str]:
    """Weighting drops rows that lack another label, and they may be easier or harder than most."""
    sizes, weights = distinct(case.test), case.test.weights[0]
    right, examples = 1 / case.test.repeats @ case.tested[:, 0], case.test.examples.sum(axis=0)
    move = variance = 0.0
    for k in range(len(case.classes[case.task])):
        own = case.tally.cells[:, case.task] == k
        sides = np.array([own & (weights == 0), own & (weights > 0)])
        if (n := sides @ sizes).all():
            stake = (weights * examples)[own].sum() * n[0] / n.sum()
            scores, mean = sides @ right / n, right[own].sum() / n.sum()
            move += stake * (scores[0] - scores[1])
            variance += stake**2 * mean * (1 - mean) * (1 / n).sum()
    if abs(move) > max(3 * np.sqrt(variance * case.design_effect("accuracy")), LEAST_MOVE):
        yield (
            f"For {main}, weighting leaves out {sizes[weights == 0].sum():,.0f} test rows that "
            f"lack another task's label. They are {'easier' if move > 0 else 'harder'} than the "
            f"rest, so the accuracy with no shift is about {100 * abs(move):.0f} points too "
            f"{'low' if move > 0 else 'high'}. Label them, or make the blank a class of its own."
        )


def _unlike_parts(case: Case, main: str) -> Iterator[str]:
    """Validation rows that the model has seen, or that have others' labels, calibrate wrongly."""
    scores, variance = [], 0.0
    for scorer, right in (case.validation, case.validated), (case.test, case.tested):
        scores.append(share := unshifted(scorer, right[:, 0]))
        variance += share * (1 - share) / scorer.severities["effective_size"][0]
    clear = max(3 * np.sqrt(variance * case.design_effect("accuracy")), LEAST_GAP)
    if scores[1] - scores[0] > clear:
        yield (
            f"For {main}, accuracy with no shift is only {scores[0]:.1%} on the validation rows, "
            f"but {scores[1]:.1%} on the test rows. α, calibrating and adapting all rest on the "
            "former, and can lose tens of points if its labels are wrong. Check that each label "
            "belongs to its row, and that the rows are like the new ones."
        )
    elif scores[0] - scores[1] > clear:
        yield (
            f"For {main}, accuracy with no shift is {scores[0]:.1%} on the validation rows, but "
            f"only {scores[1]:.1%} on the test rows. The advice and every forecast rest on the "
            "former. Validate on rows that are like the new ones, and that the model has not seen."
        )


def unjudged(case: Case, scorer: Scorer) -> NDArray[np.bool_]:
    """The cells too small to count as the worst: in the pooled test, or in most runs' choices."""
    whole = (case.tally.cells >= 0).all(axis=1)
    parts = [distinct(scorer)] if scorer is case.test else [*scorer.examples]
    return np.asarray(whole & (np.mean([gmtl.judged(n * whole) for n in parts], axis=0) < 0.5))
