"""Whether held-out rows have the training mix of labels, and how to weight them if not."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mtlbook.gmtl._arrays import Floats, Integers, marginals
from mtlbook.gmtl._partial_labels import shared_out, unlike_tasks
from mtlbook.gmtl._weighting import distinct_rows, ratios

LEVEL = 0.01  # a false alarm costs little on a small grid, and a few points on a sparse one
DISPERSION = 2.0  # the prior is counted from a sample too, seldom a smaller one
FEWEST_EXPECTED = 5.0  # Pearson's rule of thumb
ABSENT = 1e-12  # keeps an empty cell positive; it has no row to weight
FEW_PEERS, FAR_FEWER = 30, 0.25  # rows; a share of those that chance would leave
LEAST_LEAN = 0.1  # in log share; the luck of a small training sample gives less
EVENED = 0.1  # of the rows, that would have to move
LARGEST_SMALL, RAKINGS = 16, 20  # cells; rounds


def own_mix(labels: Integers, prior: Floats, counts: ArrayLike = 1) -> Floats | None:
    """The rows' shares by `stood_for`, if they clearly differ from the prior, else None.

    Each row of `labels` stands for `counts` examples.
    """
    observed = cell_counts(labels, prior.shape, counts)
    if not observed.any() or _follows(observed, prior):
        return None
    # The complete rows may differ only because of which labels are missing.
    is_selective = unlike_tasks(labels, prior.shape, counts)
    if is_selective and _follows(shared_out(labels, prior, counts), prior):
        return None
    return shares(stood_for(labels, prior, counts))


def scored_mix(labels: Integers, prior: Floats, main: int) -> Floats | None:
    """`own_mix` of the rows with a main label, which can differ though all rows together do not."""
    return own_mix(labels, prior, 1.0 * (labels[:, main] >= 0))


def looks_resampled(prior: Floats, mix: Floats) -> bool:
    """Whether some task's classes are clearly more even in training than in held-out rows.

    Give the `shared_out` mix of all those rows, since the complete ones may be unlike the rest.
    """
    each = marginals(np.stack([prior, mix]))
    return any(abs(own - held).sum() / 2 > EVENED and own @ own < held @ held for own, held in each)


def differs_unmendably(labels: Integers, shares: Floats, main: int, counts: ArrayLike = 1) -> bool:
    """Whether the main labels lack these `shares`, with too few complete rows to weight them."""
    sizes = np.broadcast_to(counts, len(labels))
    is_partial = sizes[(labels >= 0).all(axis=1)].sum() < sizes[labels[:, main] >= 0].sum() / 2
    return bool(is_partial) and own_mix(labels[:, [main]], shares, counts) is not None


def _follows(observed: Floats, prior: Floats) -> bool:
    """Where cells are too rare to show a change, each task's classes may yet show it."""
    is_sparse = prior.ndim > 1 and observed.sum() * prior.min() < FEWEST_EXPECTED
    unsmoothed = prior - prior.min() + ABSENT  # its least share may be a pseudocount alone
    by_task = zip(*(marginals(t[None]) for t in (observed, prior, unsmoothed)), strict=True)
    strays = (
        (_strays(own, p) and _strays(own, bare)) or _leans(own, p, bare) for own, p, bare in by_task
    )
    return _fits(observed, prior) and not (is_sparse and any(strays))


def _strays(observed: Floats, prior: Floats) -> bool:
    """Whether one class is far from its share. Rows in groups would swell a sum over them all."""
    from scipy.special import chdtrc

    share, n = prior / prior.sum(), observed.sum()
    squares = (observed - n * share) ** 2 / np.maximum(n * share * (1 - share), FEWEST_EXPECTED)
    return bool(chdtrc(1, squares.max() / (2 * DISPERSION)) < LEVEL / share.size)


def _leans(observed: Floats, *priors: Floats) -> bool:
    """Whether common classes lose to rare ones, or gain, as when a long tail is balanced.

    With many classes, none need move enough to show it. Every version of the prior must agree.
    """
    from scipy.special import ndtri

    n = observed.sum()
    scores = np.log(priors[0] + 1 / n).ravel()  # or one row of an untrained class could decide
    means = [np.average(scores, weights=table.ravel()) for table in (observed, *priors)]
    spread = np.cov(scores, aweights=priors[0].ravel(), ddof=0)
    margin = max(-ndtri(LEVEL / 2) * np.sqrt(2 * DISPERSION * spread / n), LEAST_LEAN)
    return bool(means[0] < min(means[1:]) - margin or means[0] > max(means[1:]) + margin)


def _fits(observed: Floats, prior: Floats) -> bool:
    from scipy.special import chdtrc

    expected = observed.sum() * prior / prior.sum()
    common = expected >= FEWEST_EXPECTED
    # Smoothing overstates the rare cells, so they count together, and only when in excess.
    rare = expected[~common].sum()
    excess = max(observed[~common].sum() - rare, 0)
    statistic = excess**2 / max(rare, FEWEST_EXPECTED)
    if observed[common].any():
        fitted = expected[common] * observed[common].sum() / expected[common].sum()
        statistic += ((observed[common] - fitted) ** 2 / fitted).sum()
    return bool(chdtrc(max(common.sum() - common.all(), 1), statistic / DISPERSION) >= LEVEL)


def cell_counts(labels: Integers, shape: tuple[int, ...], counts: ArrayLike = 1) -> Floats:
    """How many fully labelled examples each cell has."""
    table, complete = np.zeros(shape), (labels >= 0).all(axis=1)
    np.add.at(table, tuple(labels[complete].T), np.broadcast_to(counts, len(labels))[complete])
    return table


def shares(counts: Floats) -> Floats:
    return np.asarray(np.maximum(counts / max(counts.sum(), 1), ABSENT))


def stood_for(labels: Integers, prior: Floats, counts: ArrayLike = 1) -> Floats:
    """`cell_counts`, with each of the `stand_ins` spread over its cells as the prior is."""
    alone = np.where(stand_ins(labels, prior.shape, counts), counts, 0)
    complete = cell_counts(labels, prior.shape, counts)
    return complete + shared_out(labels, prior, alone) if alone.any() else complete


def stand_ins(labels: Integers, shape: tuple[int, ...], counts: ArrayLike = 1) -> NDArray[np.bool_]:
    """The partly labelled rows whose fully labelled peers are few, and far fewer than by chance."""
    sizes, complete = np.broadcast_to(counts, len(labels)), cell_counts(labels, shape, counts)
    peers = ratios(labels, np.ones(shape), complete[None])[0]
    peers *= np.where(labels < 0, shape, 1).prod(axis=1)  # from their mean in a cell to their sum
    _, alike, _ = distinct_rows(labels, shape, np.ones(len(labels), bool))
    by_chance = (peers + np.bincount(alike, sizes)[alike]) * complete.sum() / max(sizes.sum(), 1)
    return np.asarray((peers <= np.minimum(FAR_FEWER * by_chance, FEW_PEERS)) & (sizes > 0))


def stood_in(labels: Integers, prior: Floats, counts: ArrayLike = 1) -> float:
    """The prior's share on the cells of the `stand_ins`, in which no change of mix can be seen."""
    return float(
        prior[stood_for(labels, prior, counts) > cell_counts(labels, prior.shape, counts)].sum()
    )


def raked(mix: Floats, prior: Floats) -> Floats:
    """The table by which to divide the prior, to weight rows that have these shares.

    On a large grid, prior / mix would lose the cells with no row, and most from the rarest classes.
    So the weights are scaled, task by task in turn, until every class has its share of training.
    """
    if prior.size <= LARGEST_SMALL:
        return mix
    # Where many cells have the least share, it is a pseudocount's, and no share of training.
    is_smoothed = (prior == prior.min()).sum() > max(prior.size / 20, 1)
    target, weighted = prior - 0.99 * prior.min() * is_smoothed, prior * (mix > ABSENT)
    for task in [*range(prior.ndim)] * RAKINGS:
        others = tuple({*range(prior.ndim)} - {task})
        wanted, held = (table.sum(axis=others, keepdims=True) for table in (target, weighted))
        weighted = weighted * wanted / np.where(held > 0, held, 1)
    return np.divide(mix * prior, weighted, out=mix.copy(), where=weighted > 0)


def mix_weights(
    labels: Integers, prior: Floats, mix: Floats | None, counts: ArrayLike = 1
) -> Floats:
    """The weights that make rows drawn from `mix` follow the prior. With no `mix`, all are 1.

    A row with a missing label gets 0, since its cell is unknown, unless it is one of `stand_ins`.
    """
    if mix is None:
        return np.ones(len(labels))
    counted = (labels >= 0).all(axis=1) | stand_ins(labels, prior.shape, counts)
    return np.where(counted, ratios(labels, raked(mix, prior), prior[None])[0], 0)


def scored_weights(labels: Integers, prior: Floats, main: int) -> Floats:
    """The weights under which the rows with a main label follow the prior. The others get 0."""
    scored = labels[:, main] >= 0
    return mix_weights(labels, prior, scored_mix(labels, prior, main), scored) * scored
