"""Weighted Kendall's tau of one vector against many.

With additive weights, the sum over pairs of (w_i + w_j) a_ij b_ij is the sum over items of w_i c_i,
where c_i counts the items that agree with i in order, less those that disagree. One pass with a
Fenwick tree finds every c_i, and serves both of the rankings that SciPy averages.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mtlbook.gmtl._checks import Floats, Integers, as_floats
from mtlbook.gmtl._compute import BLOCK, blocks, compiled, in_threads

UNSORTED = 2.0  # no tau; the kernel's answer for a row whose order is wrong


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
        y = np.require(rows[part], requirements=("C", "W"))
        _taus(level, size, y, _nearly_descending(y), taus[part])
        for row in np.flatnonzero(taus[part] == UNSORTED):
            one = slice(row, row + 1)
            _taus(level, size, y[one], np.argsort(-y[one]), taus[part][one])

    in_threads(work, blocks(len(rows), first.size, BLOCK // 4))
    return float(taus[0]) if single else taus


def _nearly_descending(y: Floats) -> Integers:
    """Each row's order, but for values that differ only in their last few bits.

    Those bits carry the position instead, because sorting is several times faster than argsort.
    """
    position = (1 << y.shape[1].bit_length()) - 1
    bits = y.view(np.int64)
    keys: Integers = ~bits ^ ((bits >> 63) & (2**63 - 1))  # integers that fall as the floats rise
    keys &= ~position
    keys |= np.arange(y.shape[1])
    keys.sort(axis=1)
    keys &= position
    return keys


@compiled("void(i8[::1], i8[::1], f8[:, ::1], i8[:, ::1], f8[::1])")
def _taus(level: Integers, size: Integers, y: Floats, order: Integers, taus: Floats) -> None:
    """Item i is in the `level[i]`-th largest tie group of x, which has `size[level[i]]` items."""
    n, ahead = len(level), np.cumsum(size) - size
    weight = 1 / np.arange(1, n + 1)
    # The tree counts visited items by level. Walks through it have a fixed length, which is faster
    # than a loop whose end is mispredicted; they idle in node 0, or in the spare last node.
    depth, spare = int(np.log2(len(size))) + 1, len(size) + 1
    tree, seen = np.empty(spare + 1, np.int64), np.empty(len(size), np.int64)
    larger, equal, turn = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    values, groups, sums = np.empty(n), np.empty(n, np.uint64), np.empty((2, 3))

    def visited_above(group: int) -> int:
        count, node = 0, np.int64(group)
        for _ in range(depth):
            count += tree[np.uint64(node)]
            node &= node - 1
        return count

    def visit(group: int) -> None:
        seen[group] += 1
        node = np.int64(group) + 1
        for _ in range(depth):
            tree[np.uint64(node if node < spare else spare)] += 1
            node += node & -node

    def add(group: int, balance: int, ties: int, rank_by_x: int, rank_by_y: int) -> None:
        # A balance is a number of items with a larger x, less the number with a smaller.
        agreement = balance - (2 * ahead[group] + size[group] - n)
        for ranking, rank in enumerate((rank_by_x, rank_by_y)):
            w = weight[np.uint64(rank)]
            sums[ranking, 0] += w * agreement
            sums[ranking, 1] += w * (n - size[group])
            sums[ranking, 2] += w * (n - ties)

    for row in range(len(y)):
        rises = False
        for k in range(n):
            item = np.uint64(order[row, k])
            values[k], groups[k] = y[row, item], level[item]
            rises |= k > 0 and values[k] > values[k - 1]
        if rises:
            taus[row] = UNSORTED
            continue
        tree[:], seen[:], sums[:] = 0, 0, 0
        start = 0
        while start < n:  # visit the tie groups of y, largest first
            end = start + 1
            while end < n and values[end] == values[start]:
                end += 1
            if end == start + 1:  # the usual case; the general one below would do, more slowly
                group = groups[start]
                balance = 2 * visited_above(group) + seen[group] - start
                add(group, 2 * balance, 1, ahead[group] + seen[group], start)
                visit(group)
            else:
                for k in range(start, end):
                    larger[k], equal[k] = visited_above(groups[k]), seen[groups[k]]
                for k in range(start, end):
                    turn[k] = seen[groups[k]]
                    visit(groups[k])
                for k in range(start, end):
                    group = groups[k]
                    larger_now = visited_above(group)
                    before = 2 * larger[k] + equal[k] - start
                    after = 2 * larger_now + seen[group] - end
                    rank_by_y = start + larger_now - larger[k] + turn[k] - equal[k]
                    add(group, before + after, end - start, ahead[group] + turn[k], rank_by_y)
            start = end
        tau = 0.0
        for ranking in range(2):
            scale = np.sqrt(sums[ranking, 1] * sums[ranking, 2])
            tau += sums[ranking, 0] / scale / 2 if scale else np.nan
        taus[row] = np.minimum(np.maximum(tau, -1.0), 1.0)
