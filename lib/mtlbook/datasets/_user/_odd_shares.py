"""Whether a batch has more odd rows than any mix of the training labels would give it."""

import numpy as np
from numpy.typing import NDArray

FEWEST_TO_STORE = 3  # rows; a rarer category or word may be someone's name
FEWEST_IN_GROUP = 10
LEVEL = 1e-6  # a table may have thousands of columns


def highest_share(odd: NDArray[np.bool_], groups: NDArray[np.int64], errors: float = 0) -> float:
    """Of any group or of all rows, plus standard `errors`. Two imagined rows avoid 0 and 1."""
    sizes = np.append(np.bincount(groups), len(odd))
    shares = (np.append(np.bincount(groups, odd), odd.sum()) + 1) / (sizes + 2)
    shares += errors * np.sqrt(shares * (1 - shares) / (sizes + 2))
    return float(shares[sizes >= min(FEWEST_IN_GROUP, len(odd))].max())


def are_too_many(odd: NDArray[np.bool_], usual: float, way: float = 0.5) -> bool:
    """Whether their share is so much of the way from the usual one to all, and not by chance."""
    from scipy.special import bdtrc

    many, rows = int(odd.sum()), len(odd)
    return many > rows * (usual + way * (1 - usual)) and bool(bdtrc(many - 1, rows, usual) < LEVEL)
