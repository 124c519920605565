"""The best cell for many alphas, without scoring the cells that cannot win.

A cell's score is a line in alpha. If it is below the line of the alpha = 0 winner both at 0 and at
the largest alpha, it is below it throughout. The other cells are scored in order, with the same
arithmetic as the dense rule, so the answers are the same, ties included.
"""

import numpy as np

from mtlbook._compute import compiled
from mtlbook.gmtl._arrays import Floats, Integers

SLACK = 1e-12  # relative; thousands of times the rounding error of a score


def pruned_winners(
    lead: Floats, last: Floats, bonus: Floats, alphas: Floats, out: Integers
) -> None:
    """Fill `out` (A, n, T) with the cells that maximise lead[r] + last[k] + alpha * bonus[r, k]."""
    table = bonus.reshape(lead.shape[1], last.shape[1])
    lead, last = (np.require(part, requirements=("C", "W")) for part in (lead, last))
    cells = np.empty((len(alphas), len(lead)), dtype=np.int64)
    _search(lead, last, table, table.max(axis=1), alphas, cells)
    np.take(np.indices(bonus.shape).reshape(bonus.ndim, -1).T, cells, axis=0, out=out, mode="clip")


@compiled("void(f8[:, ::1], f8[:, ::1], f8[:, ::1], f8[::1], f8[::1], i8[:, ::1])")
def _search(
    lead: Floats, last: Floats, bonus: Floats, row_bonus: Floats, alphas: Floats, cells: Integers
) -> None:
    n_lead, n_last = bonus.shape
    top = alphas.max()
    reach = top * row_bonus.max()
    best = np.empty(len(alphas))
    for i in range(len(lead)):
        r0 = k0 = 0
        for r in range(n_lead):
            if lead[i, r] > lead[i, r0]:
                r0 = r
        for k in range(n_last):
            if last[i, k] > last[i, k0]:
                k0 = k
        winner = lead[i, r0] + last[i, k0]
        floor_at_zero = winner - SLACK * (abs(winner) + reach)
        floor_at_top = floor_at_zero + top * bonus[r0, k0]
        for a in range(len(alphas)):
            best[a] = -np.inf
        for r in range(n_lead):
            bound = lead[i, r] + last[i, k0]
            if bound < floor_at_zero and bound + top * row_bonus[r] < floor_at_top:
                continue
            for k in range(n_last):
                base = lead[i, r] + last[i, k]
                if base < floor_at_zero and base + top * bonus[r, k] < floor_at_top:
                    continue
                for a in range(len(alphas)):
                    score = base + alphas[a] * bonus[r, k]
                    if score > best[a]:
                        best[a] = score
                        cells[a, i] = r * n_last + k
