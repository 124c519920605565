"""Signs that an `Adjuster`'s outputs and labels do not belong together, or show too little."""

from collections.abc import Iterator

import numpy as np

from mtlbook._words import count, some
from mtlbook.gmtl._arrays import Array, Floats, Integers, marginals
from mtlbook.gmtl._checks import ONE_ROW
from mtlbook.gmtl._goals import FEWEST_IN_GROUP, by_group, goal_value
from mtlbook.gmtl._held_out_mix import cell_counts, differs_unmendably, stood_in
from mtlbook.gmtl._partial_labels import unlabelled_gap
from mtlbook.gmtl._track_record import CLEARLY, TrackRecord, beats_luck

FEWEST_ROWS, TOO_GOOD = 100, 0.99
TRAINED_ON = (
    "In fit, these look like the training rows: the prior is that of their labels, and the model "
    "misses next to none. If so, α, the calibration and every forecast are wrong. Fit on outputs "
    "for rows that the model has not seen, or pass held_out=True if these are such."
)
UNRELATED = (
    "In fit, the outputs say nothing of the main task's labels. Check that both have their rows in "
    "the same order: a pandas index is not used."
)
RESAMPLED = (
    "In fit, the prior is more even than the labels, as after resampling, and all is tuned for "
    "new rows that follow the prior. If they will be like these, count it from the training labels "
    "as they were before resampling."
)
STACKED = (
    "In fit, one array is read as a joint head, but this one does clearly better as two heads. If "
    "you stacked those, give them as a list: [outputs[:, 0], outputs[:, 1]]."
)
BEHIND = 0.02  # in a goal's measure
UNKNOWN_COST = "{}. So α may cost far more than the budget. Fit on more rows, picked at random."
PICKED = "the rows with a label for the main task have other outputs than those without"
MAY_NOT_SUIT = "{}. So α may not suit the rest. Label some of those, picked at random."
SWOLLEN, LEAST_SWOLLEN = 5, 0.05  # times a class's share of the labels; and of all answers
SLACK = 0.03  # of accuracy, or of the prior: an error this small is not worth a caution
MANY_TOSS_UPS = 6  # at even odds, all come right once in 64 times, and the other rows must too
ONE_SIDED = 1.645  # standard errors, for 95%
UNTUNED = (
    f"In fit, some group has under {FEWEST_IN_GROUP} validation rows, so α is not tuned. It is 1, "
    "which treats all groups as equally common."
)


def of_labels(
    answers: Integers, labels: Integers, shape: tuple[int, ...], main: int, goal: str
) -> Iterator[str]:
    """`answers` are those of α = 0."""
    for task, size in enumerate(shape):
        if (labels[:, task] < 0).all():
            continue
        seen, sizes, recalls = by_group(labels[:, [task]], answers[:, task] == labels[:, task])
        if len(seen) < size:
            if task == main and goal != "accuracy":
                absent = np.setdiff1d(np.arange(size), seen).tolist()
                yield f"no label is of the class {absent}, so the goal leaves it out."
        elif 1 - recalls.sum() > CLEARLY * np.sqrt((size - 1) / size**2 * (1 / sizes).sum()):
            yield (
                f"task {task} does worse than chance, with a balanced accuracy of "
                f"{recalls.mean():.0%}. Check that label k means column k of its outputs."
            )


def are_stacked(joint: Array, answers: Integers, labels: Integers, shape: tuple[int, ...]) -> bool:
    """Two binary heads, stacked, have the shape of their joint head, whose `answers` these are."""
    if shape != (2, 2):
        return False
    apart = joint.reshape(-1, 2, 2).argmax(axis=2)
    return beats_luck((apart == labels).sum(axis=1) - (answers == labels).sum(axis=1))


def of_goal(
    goal: str, plain: Integers, chosen: Integers, labels: Integers, main: int
) -> Iterator[str]:
    """Every α is applied to calibrated groups, so none need give the model's `plain` answers."""
    hits = np.array([plain[:, main], chosen[:, main]]) == labels[:, main]
    before, after = goal_value(goal, labels, hits, main)
    if before > after + BEHIND:
        alone = " Try the main task alone, too." * (goal == "balanced" and labels.shape[1] > 1)
        yield (
            f"the model's own answers meet the goal {goal} better than α does: {before:.0%} "
            f"against {after:.0%} on these rows. Compare the two on other labelled rows.{alone}"
        )


def of_echoes(chances: Floats, truth: Integers) -> str:
    """Why these labels may be the model's own answers, if they may."""
    chances, truth = chances[truth >= 0], truth[truth >= 0]
    if not len(truth) or (chances.max(axis=1) > chances[np.arange(len(truth)), truth]).any():
        return ""
    leads = np.diff(np.log(np.sort(chances)[:, -2:].clip(1e-300)))
    # A timid model's leads are all small, but if it is always right, few are far below the rest.
    close = int(((leads > 0) & (leads < min(np.log(2), np.median(leads) / 5))).sum())
    return (
        f"every label is the model's own answer, even in {close:,} near toss-ups. If the labels "
        "are its predictions, or it was trained on these rows, no figure means anything."
    ) * (close >= MANY_TOSS_UPS)


def say_nothing(chances: Floats, truth: Integers) -> bool:
    """Whether enough rows give their own classes no more probability than other rows do."""
    chances, truth = chances[truth >= 0], truth[truth >= 0]
    if len(truth) - np.bincount(truth, minlength=1).max() < FEWEST_ROWS:
        return False
    own = np.arange(len(truth)), truth
    leads = (chances - chances.mean(axis=0))[own]
    return bool(abs(leads.sum()) <= 2 * np.sqrt(leads @ leads))


def of_mix(labels: Integers, chances: Floats, prior: Floats, is_weighted: bool, main: int) -> str:
    """Why the rows cannot stand for the training mix, if they cannot."""
    truth, shares = labels[:, [main]], marginals(prior[None])[main][0]
    absent = np.setdiff1d(np.arange(len(shares)), truth)
    if shares[absent].sum() > SLACK:
        return f"no label is of the class {some(absent)}"
    if is_weighted and prior[empty := cell_counts(labels, prior.shape) == 0].sum() > SLACK:
        return f"no row has the labels {some(np.argwhere(empty).tolist())}"
    if is_weighted and (share := stood_in(labels, prior, labels[:, main] >= 0)) > SLACK:
        return f"few rows have all their labels, in groups that hold {share:.0%} of the prior"
    if not is_weighted and differs_unmendably(labels, shares, main):
        return "the labels do not follow the prior, and too few rows have all theirs to mend that"
    return of_unlabelled(labels, chances, main)


def of_unlabelled(labels: Integers, chances: Floats, main: int) -> str:
    gap, _ = unlabelled_gap(chances, labels[:, main] >= 0, np.delete(labels, main, axis=1))
    return PICKED if gap else ""


def of_tiny_classes(answers: Integers, truth: Integers, task: int) -> Iterator[str]:
    """Classes with too few labels to judge, to which a goal's α hands many of a task's answers."""
    given = np.bincount(answers[truth >= 0])
    sizes = np.bincount(truth[truth >= 0], minlength=len(given))[: len(given)]
    is_swollen = given > np.maximum(SWOLLEN * sizes.clip(1), LEAST_SWOLLEN * given.sum())
    for k in np.flatnonzero(is_swollen & (sizes < FEWEST_IN_GROUP)):
        yield (
            f"for task {task}, α gives {given[k] / given.sum():.0%} of the answers to class {k}, "
            f"which has only {count(sizes[k], 'label')}. If it is mistyped or too rare to learn, "
            "merge or drop it."
        )


def of_other_tasks(
    answers: Integers, labels: Integers, weights: Floats, budget: float, main: int
) -> Iterator[str]:
    """The tasks that pay far more than the budget. `answers` (2, n, T) are before and after α."""
    for task, truth in enumerate(labels.T):
        own = weights * (truth >= 0)
        before, after = (answers[..., task] == truth) @ own / (own.sum() or 1)
        if task != main and before - after > budget + SLACK:
            yield (
                f"the budget holds for task {main} alone, and α takes task {task} from "
                f"{before:.0%} to {after:.0%}. If you use its answers, fit again with main={task}."
            )


def of_accuracy(lost: Floats, weights: Floats, budget: float, record: TrackRecord) -> Iterator[str]:
    """Why `predict` may be far less accurate than it seems, given what each row `lost` by α."""
    # One imagined loss, or a few rows that α leaves alone would prove it free.
    most = weights @ lost + ONE_SIDED * np.sqrt(weights**2 @ lost**2 + weights.max() ** 2)
    if most > budget + SLACK:
        yield (
            f"the {np.count_nonzero(weights):,} labelled rows show α's cost only roughly: it could "
            f"be {100 * most:.0f} points, against a budget of {100 * budget:g}. Fit on more rows."
        )
    if record.gain > 0:
        yield record.for_calibrating


def look_trained_on(answers: Integers, labels: Integers, prior: Floats, main: int) -> bool:
    """Whether the prior was counted from these very rows, and next to none of them is missed."""
    counts, known = cell_counts(labels, prior.shape), labels[:, main] >= 0
    own = any(np.allclose(prior * (counts + k).sum(), counts + k, 0, 1e-3) for k in (0, 1))
    right = answers[known, main] == labels[known, main]
    return bool(own and len(right) >= FEWEST_ROWS and right.mean() >= TOO_GOOD)


def column_names(outputs: Array) -> list[str]:
    """The headings of those heads that are DataFrames, or named Series."""
    heads = outputs if isinstance(outputs, list | tuple) else [outputs]
    each = (getattr(head, "columns", [getattr(head, "name", None)]) for head in heads)
    return [str(name) for names in each for name in names if name is not None]


def are_flat(outputs: Array) -> bool:
    """Whether every head has one number a row."""
    return isinstance(outputs, list | tuple) and all(np.shape(h)[1:] in ((), (1,)) for h in outputs)


def check_not_one_row(outputs: Array, shape: tuple[int, ...]) -> None:
    """A binary head's row would pass for two examples that have one number each."""
    if isinstance(outputs, list | tuple) and [*map(np.shape, outputs)] == [*zip(shape)]:
        raise ValueError(ONE_ROW.format("outputs"))


def check_order(outputs: Array, fitted: list[str]) -> None:
    names = column_names(outputs)
    if names != fitted and sorted(names) == sorted(fitted):
        raise ValueError(f"outputs has the columns {names}, but in fit their order was {fitted}.")
