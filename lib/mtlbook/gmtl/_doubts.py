"""Signs that an `Adjuster` was given outputs and labels that do not belong together."""

from collections.abc import Iterator

import numpy as np

from mtlbook.gmtl._arrays import Array, Integers
from mtlbook.gmtl._goals import by_group

CLEARLY = 3  # standard errors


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


def column_names(outputs: Array) -> list[str]:
    """The headings of those heads that are DataFrames."""
    heads = outputs if isinstance(outputs, list | tuple) else [outputs]
    return [str(name) for head in heads for name in getattr(head, "columns", ())]


def check_order(outputs: Array, fitted: list[str]) -> None:
    names = column_names(outputs)
    if names != fitted and sorted(names) == sorted(fitted):
        raise ValueError(f"outputs has the columns {names}, but in fit their order was {fitted}.")
