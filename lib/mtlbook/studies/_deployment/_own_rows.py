"""Knowing a study's own rows again in a batch, by their outputs."""

import numpy as np

from mtlbook.studies._analysis._held_out import Heads, Outputs
from mtlbook.studies._analysis._scorer import Floats

SAME = 1e-4  # of outputs, which vary a little with their batch and machine


def are_among(validation: Outputs, heads: Heads) -> bool:
    """Whether most of the validation rows are among the examples that gave these outputs."""
    from scipy.spatial import KDTree

    known, new = _leading(validation.heads), _leading(heads)
    most = 0.8 * len(known)
    # Outputs that merely repeat, as a forest's do, would not find just one twin each.
    gaps = KDTree(new).query(np.unique(known, axis=0), 2, p=np.inf, distance_upper_bound=SAME)
    if (np.isfinite(gaps[0]).sum(axis=1) == 1).sum() > most:
        return True  # a large batch, which would match nearly every sum below by chance
    known, new = (each @ np.linspace(1, 2, each.shape[1]) for each in (known, new))
    for at in np.arange(len(known)), validation.rows:
        if at.max() < len(new) and np.ptp(known) and np.allclose(known, new[at], 0, SAME):
            return True  # the very file or table, which repeated outputs would hide below
    known, new = np.unique(known), np.unique(new)

    def matched(marks: Floats) -> int:
        return int((new.searchsorted(marks - SAME) < new.searchsorted(marks + SAME)).sum())

    return matched(known) - matched(known + 3 * SAME) > most


def _leading(heads: Heads) -> Floats:
    """Enough of each row's outputs to know it by."""
    flat = np.hstack([head.reshape(len(head), -1)[:, :8] for head in heads.arrays])
    return np.asarray(np.fmax(flat, -100), float)  # a NaN is left for the rules to name
