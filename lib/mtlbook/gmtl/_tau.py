"""Weighted Kendall's tau of one vector against many.

With additive weights, the sum over pairs of (w_i + w_j) a_ij b_ij is the sum over items of w_i c_i,
where c_i counts the items that agree with i in order, less those that disagree. One pass with a
Fenwick tree finds every c_i, and serves both of the rankings that SciPy averages.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mtlbook.gmtl._checks import Floats, Integers, as_floats
from mtlbook.gmtl._compute import blocks, compiled, in_threads


def weighted_tau(x: ArrayLike, y: ArrayLike) -> Any:
    """Rank correlation in which the largest entries count most.

    This is `scipy.stats.weightedtau` with its default options, on the flattened arrays. It depends
    on order alone, so probabilities and their logarithms give the same value.

    Parameters
    ----------
    x : array
    y : array of shape x.shape or (S, *x.shape)

    Returns
    -------
    float or ndarray of shape (S,)
        From -1 to 1, and NaN where either array is constant.

    Examples
    --------
    >>> round(weighted_tau([3, 2, 1], [2, 1, 3]) * 11, 9)
    -4.0
    """
    first, second = as_floats("x", x), as_floats("y", y)
    single = second.shape == first.shape
    if not first.size or not (single or second.shape[1:] == first.shape):
        raise ValueError(
            f"y must have the shape of a non-empty x, {first.shape}, with or without an extra "
            f"first axis; got {second.shape}."
        )
    rows = second.reshape(-1, first.size)
    _, level, size = np.unique(-first.ravel(), return_inverse=True, return_counts=True)
    taus = np.empty(len(rows))

    def work(part: slice) -> None:
        negated = np.ascontiguousarray(-rows[part])
        _taus(level, size, size.cumsum() - size, negated, negated.argsort(axis=1), taus[part])

    in_threads(work, blocks(len(rows), first.size))
    return float(taus[0]) if single else taus


@compiled("void(i8[::1], i8[::1], i8[::1], f8[:, ::1], i8[:, ::1], f8[::1])")
def _taus(
    level: Integers, size: Integers, ahead: Integers, y: Floats, order: Integers, taus: Floats
) -> None:
    """Item i is in x's tie group `level[i]`, which has `size` items and `ahead` larger ones."""
    n = len(level)
    tree = np.empty(len(size) + 1, np.int64)  # counts the visited items by level
    seen = np.empty(len(size), np.int64)
    larger, equal, turn = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)

    def visited_above(node: int) -> int:
        count = 0
        while node > 0:
            count += tree[node]
            node &= node - 1
        return count

    for row in range(len(y)):
        tree[:] = 0
        seen[:] = 0
        items = order[row]
        agree_x = xx = xy = agree_y = yx = yy = 0.0
        start = 0
        while start < n:  # visit the tie groups of y, largest first
            end = start + 1
            while end < n and y[row, items[end]] == y[row, items[start]]:
                end += 1
            for k in range(start, end):
                larger[k] = visited_above(level[items[k]])
                equal[k] = seen[level[items[k]]]
            for k in range(start, end):
                group = level[items[k]]
                turn[k] = seen[group]
                seen[group] += 1
                node = group + 1
                while node < len(tree):
                    tree[node] += 1
                    node += node & -node
            for k in range(start, end):
                group = level[items[k]]
                larger_now = visited_above(group) if end - start > 1 else larger[k]
                # Each balance is the number of items with a larger x, less those with a smaller.
                before = 2 * larger[k] + equal[k] - start
                after = 2 * larger_now + seen[group] - end
                overall = 2 * ahead[group] + size[group] - n
                agreement = before - (overall - after)
                by_x = 1 / (1 + ahead[group] + turn[k])
                by_y = 1 / (1 + start + larger_now - larger[k] + turn[k] - equal[k])
                untied_x, untied_y = n - size[group], n - (end - start)
                agree_x += by_x * agreement
                xx += by_x * untied_x
                xy += by_x * untied_y
                agree_y += by_y * agreement
                yx += by_y * untied_x
                yy += by_y * untied_y
            start = end
        if xx * xy == 0:
            taus[row] = np.nan
        else:
            tau = (agree_x / np.sqrt(xx * xy) + agree_y / np.sqrt(yx * yy)) / 2
            taus[row] = min(1.0, max(-1.0, tau))
