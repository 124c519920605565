"""Weighted Kendall's tau of one vector against many.

With additive weights, the sum over pairs of (w_i + w_j) a_ij b_ij is the sum over items of w_i c_i,
where c_i counts the items that agree with i in order, less those that disagree. One pass with a
tree of counts finds every c_i, and serves both of the rankings that SciPy averages.
"""

from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mtlbook._compute import BLOCK, FEW_CELLS, blocks, compiled, in_threads
from mtlbook.gmtl._arrays import Floats, Integers, as_floats, as_numpy

Order: TypeAlias = NDArray[np.uint32]

PACKABLE = 2**21  # three counts below this fit in one integer
UNSORTED = 2.0  # no tau; the kernel's answer for a row whose order is too wrong to mend


def weighted_tau(x: ArrayLike, y: ArrayLike) -> Any:
    """Rank correlation in which the largest entries count most.

    This is `scipy.stats.weightedtau` with its default options, on the flattened arrays. It depends
    on order alone, so probabilities and their logarithms give the same value.

    Parameters
    ----------
    x : array
    y : array of shape x.shape or (S,) + x.shape

    Returns
    -------
    float or ndarray of shape (S,)
        From -1 to 1, and NaN where either array is constant.

    Examples
    --------
    >>> round(weighted_tau([3, 2, 1], [2, 1, 3]) * 11, 9)
    -4.0
    """
    first, second = as_floats("x", x), as_numpy("y", y)
    single = second.shape == first.shape
    if not first.size or not (single or second.shape[1:] == first.shape):
        raise ValueError(
            f"y must have the shape of a non-empty x, {first.shape}, with or without an extra "
            f"first axis; got {second.shape}."
        )
    rows = second.reshape(-1, first.size)
    _, level, size = np.unique(-first.ravel(), return_inverse=True, return_counts=True)
    fill = partial(_taus, level.astype(np.uint32), size, 2 if first.size < PACKABLE else 1)
    taus = np.empty(len(rows))

    def work(part: slice) -> None:
        block = np.require(rows[part], np.float64, ("C", "W"))
        if np.isnan(block.min()):  # checked here, where it also brings the block into the cache
            as_floats("y", y)
        if first.size <= FEW_CELLS:
            taus[part] = _by_pairs(first.ravel(), block)
            return
        fill(block, _nearly_descending(block), taus[part])
        for row in np.flatnonzero(taus[part] == UNSORTED):
            one = slice(row, row + 1)
            fill(block[one], np.argsort(-block[one]).astype(np.uint32), taus[part][one])

    in_threads(work, blocks(len(rows), first.size, BLOCK // 4))
    return float(taus[0]) if single else taus


def _by_pairs(x: Floats, y: Floats) -> Floats:
    """Each row's tau, from all pairs of items. The rows go last, so that the sums are long."""
    a, b = ((v[:, None] > v).view(np.int8) - (v[:, None] < v) for v in (x[:, None], y.T.copy()))
    agree, x_differs, y_differs = (a * b).sum(axis=1), abs(a).sum(axis=1), abs(b).sum(axis=1)
    earlier, total = np.tri(len(x), k=-1, dtype=np.int8)[..., None], np.zeros(len(y))
    for first, second in (a, b), (b, a):  # ranked by one, with ties broken by the other
        weight = 1 / (1 + (4 * first + 2 * second < earlier).sum(axis=1))
        both, in_x, in_y = ((weight * each).sum(axis=0) for each in (agree, x_differs, y_differs))
        with np.errstate(invalid="ignore"):
            total += both / np.sqrt(in_x * in_y)
    return (total / 2).clip(-1, 1)


def _nearly_descending(y: Floats) -> Order:
    """Each row's order, but for values that nearly agree.

    It sorts 32-bit keys whose last bits are the position, which is far faster than argsort.
    """
    keys, position_bits = np.empty(y.shape, np.uint32), y.shape[1].bit_length()
    _sort_keys(y.view(np.int64), position_bits, keys)
    keys.sort(axis=1)
    keys &= (1 << position_bits) - 1
    return keys


@compiled("void(i8[:, ::1], i8, u4[:, ::1])")
def _sort_keys(bits: Integers, position_bits: int, keys: Order) -> None:
    for row in range(len(bits)):
        # Integers that rise with the floats, quartered so that their range cannot overflow.
        rising = (bits[row] ^ ((bits[row] >> 63) & (2**63 - 1))) >> 2
        top, dropped = rising.max(), 0
        span = top - rising.min()
        while span >> dropped >> (32 - position_bits):
            dropped += 1
        for k in range(len(rising)):
            keys[row, k] = (top - rising[k]) >> dropped << position_bits | k


@compiled("void(u4[::1], i8[::1], i8, f8[:, ::1], u4[:, ::1], f8[::1])")
def _taus(level: Order, size: Integers, fork: int, y: Floats, order: Order, taus: Floats) -> None:
    """Item i is in the `level[i]`-th largest tie group of x, which has `size[level[i]]` items."""
    n, ahead = len(level), np.cumsum(size) - size
    weight, depth = 1 / np.arange(1, n + 1), int(np.ceil(np.log2(len(size)) / fork))
    # A tree over the levels, with 2^fork children to a node. A node is one integer, whose `width`
    # bits at `place[c]` count the visited items under the children before c.
    tree, seen = np.empty(1 << fork * depth, np.int64), np.empty(len(size), np.int64)
    children, width = 1 << fork, 63 // ((1 << fork) - 1)
    place, one_in = np.full(children, 63), np.zeros(children, np.int64)  # bit 63 stays 0
    for child in range(children - 1, 0, -1):
        place[child] = width * (child - 1)
        one_in[child - 1] = one_in[child] + (1 << place[child])
    larger, equal, turn = np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n, np.int64)
    values, groups = np.empty(n), np.empty(n, np.uint32)  # unsigned indices need no sign check
    # A balance is a number of items with a larger x, less the number with a smaller.
    overall = 2 * ahead + size - n
    # The weight of the pairs that differ in x when x ranks them, and in y if y has no ties.
    x_by_x, untied = np.sum(weight * (n - np.repeat(size, size))), weight.sum() * (n - 1)

    def arrange(row: int) -> bool:
        """Fill `values` and `groups` by insertion sort, unless that takes long."""
        moves = 0
        for k in range(n):
            value, group = y[row, order[row, k]], level[order[row, k]]
            while k and value > values[np.uint64(k - 1)]:
                values[k], groups[k] = values[k - 1], groups[k - 1]
                k, moves = k - 1, moves + 1
            values[np.uint64(k)], groups[np.uint64(k)] = value, group
            if moves > 8 * n:
                return False
        return True

    def visited_above(group: int, visits: int) -> int:
        """Count the visited items with a larger x, and add `visits` to this group."""
        count, node = 0, np.uint64(group) + np.uint64(len(tree))
        for _ in range(depth):
            child = node & np.uint64(children - 1)
            node >>= np.uint64(fork)
            count += tree[node] >> place[child] & (1 << width) - 1
            tree[node] += one_in[child] * visits
        seen[group] += visits
        return count

    for row in range(len(y)):
        if not arrange(row):
            taus[row] = UNSORTED
            continue
        if not depth or values[0] == values[-1]:
            taus[row] = np.nan
            continue
        tree[:], seen[:] = 0, 0
        agree_by_x, agree_by_y, x_by_y, y_by_x, y_by_y = 0.0, 0.0, 0.0, untied, untied
        start = 0
        while start < n:  # visit the tie groups of y, largest first
            end = start + 1
            while end < n and values[np.uint64(end)] == values[np.uint64(start)]:
                end += 1
            if end == start + 1:  # the usual case; the general one below would do, more slowly
                group, w = groups[np.uint64(start)], weight[np.uint64(start)]
                before = seen[group]
                agreement = 2 * (2 * visited_above(group, 1) + before - start) - overall[group]
                agree_by_x += weight[np.uint64(ahead[group] + before)] * agreement
                agree_by_y += w * agreement
                x_by_y += w * (n - size[group])
            else:
                for k in range(start, end):
                    larger[k], equal[k] = visited_above(groups[k], 0), seen[groups[k]]
                for k in range(start, end):
                    turn[k] = seen[groups[k]]
                    visited_above(groups[k], 1)
                for k in range(start, end):
                    group, now = groups[k], visited_above(groups[k], 0)
                    balances = 2 * (larger[k] + now) + equal[k] + seen[group] - start - end
                    w_by_x = weight[ahead[group] + turn[k]]
                    w = weight[start + now - larger[k] + turn[k] - equal[k]]
                    agree_by_x += w_by_x * (balances - overall[group])
                    agree_by_y += w * (balances - overall[group])
                    x_by_y += w * (n - size[group])
                    y_by_x -= w_by_x * (end - start - 1)
                    y_by_y -= w * (end - start - 1)
            start = end
        tau = (agree_by_x / np.sqrt(x_by_x * y_by_x) + agree_by_y / np.sqrt(x_by_y * y_by_y)) / 2
        taus[row] = min(max(tau, -1.0), 1.0)
