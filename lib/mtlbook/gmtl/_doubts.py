"""Signs that an `Adjuster` was given outputs and labels that do not belong together."""

from collections.abc import Iterator

import numpy as np

from mtlbook.gmtl._arrays import Array, Floats, Integers
from mtlbook.gmtl._goals import FEWEST_IN_GROUP, by_group
from mtlbook.gmtl._prior import cell_counts

CLEARLY = 3  # standard errors
FEWEST_ROWS, TOO_GOOD = 100, 0.99
TRAINED_ON = (
    "In fit, these look like the training rows: the prior is that of their labels, and the model "
    "misses next to none. If so, α, the calibration and every forecast are wrong. Fit on outputs "
    "for rows that the model has not seen, or pass held_out=True if these are such."
)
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


def look_trained_on(answers: Integers, labels: Integers, prior: Floats, main: int) -> bool:
    """Whether the prior was counted from these very rows, and next to none of them is missed."""
    counts, known = cell_counts(labels, prior.shape), labels[:, main] >= 0
    own = any(np.allclose(prior * (counts + k).sum(), counts + k, 0, 1e-3) for k in (0, 1))
    right = answers[known, main] == labels[known, main]
    return bool(own and len(right) >= FEWEST_ROWS and right.mean() >= TOO_GOOD)


def column_names(outputs: Array) -> list[str]:
    """The headings of those heads that are DataFrames."""
    heads = outputs if isinstance(outputs, list | tuple) else [outputs]
    return [str(name) for head in heads for name in getattr(head, "columns", ())]


def check_order(outputs: Array, fitted: list[str]) -> None:
    names = column_names(outputs)
    if names != fitted and sorted(names) == sorted(fitted):
        raise ValueError(f"outputs has the columns {names}, but in fit their order was {fitted}.")
