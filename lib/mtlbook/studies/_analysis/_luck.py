"""95% intervals for the figures that a recommendation quotes, from counts by run and cell."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from mtlbook import gmtl
from mtlbook.studies._analysis._case import Case
from mtlbook.studies._analysis._measures import around_least
from mtlbook.studies._analysis._scorer import Floats, Scorer, distinct, unshifted

Counts = NDArray[np.int32]
Estimate = tuple[float, float, float]  # a value, and the ends of its interval


def change(
    scorer: Scorer, weights: Floats, net: Counts, spoilt: Counts | int = 0, effect: float = 1
) -> Estimate:
    """The runs' mean change in accuracy, from the `net` gain in right answers. All are (R, C).

    The interval is Bonett and Price's (2012) for paired shares, at the effective size, less the
    term that narrows it for a large change. Its two imagined changes keep a few rows from looking
    certain. `effect` is the design effect of rows that come in groups.
    """
    value = float((weights * net).sum(axis=1).mean())
    # Runs that share their rows share their luck, so averaging them removes none.
    squares = effect * weights**2 * scorer.repeats[:, None] / len(weights) ** 2
    size = 1 / (squares * scorer.examples).sum()
    changed = np.maximum(abs(net), net + 2 * spoilt)  # answers mended and spoilt cancel in `net`
    radius = ndtri(0.975) * np.sqrt(size**2 * (squares * changed).sum() + 2)
    low, high = (size * value + np.array([-radius, radius])) / (size + 2)
    return value, float(np.clip(low, -1, value)), float(np.clip(high, value, 1))


def accuracy(scorer: Scorer, right: Counts, effect: float) -> Estimate:
    """The runs' mean accuracy with no shift, and Wilson's interval at the effective size."""
    value = unshifted(scorer, right)
    low, high = gmtl.wilson(np.asarray(value), effect / scorer.severities["effective_size"][0])
    return value, min(float(low), value), max(float(high), value)


def unweighted(scorer: Scorer, right: Counts, effect: float) -> Estimate:
    """The accuracy on the examples as they are, whatever their mix."""
    size = distinct(scorer).sum()
    value = min(float(1 / scorer.repeats @ right.sum(axis=1) / size), 1)
    low, high = gmtl.wilson(np.asarray(value), effect / size)
    return value, float(low), float(high)


def around_goal(case: Case, right: Counts, goal: str, value: float, effect: float) -> Estimate:
    """Wilson's interval for balanced or worst-group accuracy on the test rows, as in `measure`."""
    cells, hits, examples = case.tally.cells, 1 / case.test.repeats @ right, distinct(case.test)
    if goal == "worst-group" and examples[(cells >= 0).all(axis=1)].any():
        pooled = gmtl.pool_small_groups(cells, case.task, examples)
        _, sizes, shares = gmtl.by_group(pooled, hits, examples)
        low, high = around_least(shares, sizes, effect)
    else:
        _, sizes, shares = gmtl.by_group(cells[:, [case.task]], hits, examples)
        # A rare class's recall may be far less sure than the mean's own value suggests.
        squares = shares * (1 - shares) + (shares - value) ** 2
        unsure = np.mean(squares / sizes) / max(value * (1 - value), 1e-9)
        inverse_size = effect * max(np.mean(1 / sizes), unsure) / len(sizes)
        low, high = map(float, gmtl.wilson(np.asarray(value), inverse_size))
    return value, float(min(low, value)), float(max(high, value))


def points(estimate: Estimate) -> str:
    return "{:+z.1f} ({:+z.1f} to {:+z.1f})".format(*(100 * share for share in estimate))


def percent(estimate: Estimate) -> str:
    return "{:.1%} ({:.1%} to {:.1%})".format(*estimate)
