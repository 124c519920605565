"""Whether a batch has more odd rows than any mix of the training labels would give it."""

import numpy as np
from numpy.typing import NDArray

FEWEST_TO_STORE = 3  # rows; a rarer category or word may be someone's name
FEWEST_IN_GROUP = 10
LEVEL = 1e-6  # a table may have thousands of columns

Groups = NDArray[np.int64]  # (n, G): the numbers of all the groups that each row is in


def label_groups(labels: NDArray[np.int64]) -> Groups:
    """Each row's combination of labels, and then its class of each task, since those are larger."""
    labels = labels.reshape(len(labels), -1)
    each = [np.unique(by, axis=0, return_inverse=True)[1].ravel() for by in (labels, *labels.T)]
    starts = np.cumsum([0, *(numbers.max() + 1 for numbers in each[:-1])])
    return np.asarray(np.column_stack(each) + starts)


def share_in_small_classes(groups: Groups) -> float:
    """Of the task that has most. No yardstick covers a shift to those."""
    is_small = np.bincount(groups.ravel()) < FEWEST_IN_GROUP
    return float(is_small[groups[:, 1:]].mean(axis=0).max())


def highest_share(odd: NDArray[np.bool_], groups: Groups, errors: float = 0) -> float:
    """Of any group or of all rows, plus standard `errors`. Two imagined rows avoid 0 and 1."""
    sizes = np.append(np.bincount(groups.ravel()), len(odd))
    counts = np.append(np.bincount(groups[odd].ravel(), minlength=len(sizes) - 1), odd.sum())
    shares = (counts + 1) / (sizes + 2)
    shares += errors * np.sqrt(shares * (1 - shares) / (sizes + 2))
    return float(shares[sizes >= min(FEWEST_IN_GROUP, len(odd))].max())


def are_too_many(odd: NDArray[np.bool_], usual: float, way: float = 0.5) -> bool:
    """Whether their share is so much of the way from the usual one to all, and not by chance."""
    from scipy.special import bdtrc

    many, rows = int(odd.sum()), len(odd)
    return many > rows * (usual + way * (1 - usual)) and bool(bdtrc(many - 1, rows, usual) < LEVEL)
