"""Judging a claim on many comparisons, each by its interval."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtrit

from mtlbook.studies._analysis._pair_results import PairResults
from mtlbook.studies._analysis._scorer import Floats


def verdict(passed: Iterable[bool | None]) -> str:
    """The ledger's verdict on a claim about every case, given whether it was true in each.

    None stands for a case whose interval leaves it open. The claim "usually holds" if it is true
    in three quarters of the cases, and "does not hold here" if it is false in over a quarter.

    Examples
    --------
    >>> verdict([True, True]), verdict([True, True, True, False])
    ('holds', 'usually holds')
    >>> verdict([True, None]), verdict([True, False])
    ('no clear evidence', 'does not hold here')
    """
    cases = Counter(None if pd.isna(case) else bool(case) for case in passed)
    if not cases:
        return "not testable here"
    if 4 * cases[True] >= 3 * cases.total():
        return "holds" if cases[True] == cases.total() else "usually holds"
    return "does not hold here" if 4 * cases[False] > cases.total() else "no clear evidence"


def judge(yes: ArrayLike, no: ArrayLike, unit: str = "comparisons") -> tuple[str, str]:
    """The verdict, and its counts in words, from what is clearly true and what clearly false."""
    found = [True if y else False if n else None for y, n in np.column_stack([yes, no])]
    true, false, unsettled = map(found.count, (True, False, None))
    words = f"true for {true} of {len(found)} {unit}, false for {false} and open for {unsettled}"
    return verdict(found), words


def change_interval(
    results: PairResults, main: str, changed: NDArray[Any], level: float = 0.95
) -> tuple[Floats, Floats]:
    """A change in right answers (run, ..., group) as one in accuracy, and its margin of error.

    The runs' luck and the rows' luck add up for seeds. Folds differ by both at once. One run
    shows only the rows' luck, so its margin is about that very network.
    """
    scorer, freedom, tail = results.scorer(main), max(len(changed) - 1, 1), (1 + level) / 2
    across = scorer.per_run(changed).std(axis=0) / np.sqrt(freedom)
    rows = np.sqrt(np.inner(scorer.weights**2, np.tensordot(scorer.repeats, abs(changed), 1)))
    combine = np.hypot if results.spread == "seeds" else np.maximum
    return scorer.pooled(changed), combine(stdtrit(freedom, tail) * across, ndtri(tail) * rows)


def plausible_alphas(results: PairResults, main: str, method: str) -> tuple[Floats, Floats]:
    """At each severity, the least and the greatest α that the best one does not clearly beat."""
    right = results.correct(method, main)
    best = np.nan_to_num(results.scorer(main).pooled(right)).argmax(axis=1)
    behind, margin = change_interval(results, main, right[:, None] - right[:, best, None])
    left = np.where((behind + margin).diagonal().T < -1e-12, np.nan, results.alphas)
    return np.nanmin(left, axis=1), np.nanmax(left, axis=1)
