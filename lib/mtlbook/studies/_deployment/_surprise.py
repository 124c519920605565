"""Whether a batch's labels show more than a label shift, under which no group's accuracy moves."""

import numpy as np
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.studies._analysis._grouped_rows import design_effect
from mtlbook.studies._analysis._held_out import Heads, RunOutputs
from mtlbook.studies._analysis._measures import Integers
from mtlbook.studies._analysis._scorer import Floats
from mtlbook.studies._deployment._committee import Committee

LEAST_GAP, ERRORS = 0.05, 3  # of accuracy; standard errors
COMPARED = (
    "Warning: for {}, a run at α = 0 gets {:.0%} of the labelled rows right, against {:.0%} of the "
    "study's test rows with the same labels. "
)
WORSE = (
    "No label shift does that, so the examples or the labels' meaning have changed. Look for the "
    "cause, or train again on rows like these."
)
BETTER = "They may be easier, or else copies of its training examples, which flatter every figure."


def shown_by_labels(
    committee: Committee, labels: Integers, strange: NDArray[np.bool_], groups: Integers | None
) -> tuple[bool, list[str]]:
    """Whether they show a change for the worse, and warnings. `strange` rows are of new classes."""
    given = strange | (labels[:, committee.runs[0].main] >= 0)
    has_new = strange.sum() >= max(LEAST_GAP * given.sum(), gmtl.FEWEST_IN_GROUP)
    if not (gap := clear_gap(committee.runs, committee.heads, labels, groups, committee.groups)):
        return bool(has_new), []
    is_worse = gap[0] < gap[1]
    warning = COMPARED.format(committee.advice.main, *gap) + (WORSE if is_worse else BETTER)
    return bool(has_new or is_worse), [warning]


def clear_gap(
    runs: list[RunOutputs],
    heads: list[Heads],
    labels: Integers,
    groups: Integers | None,
    study_groups: Integers | None,
) -> tuple[float, float] | None:
    """Accuracy on the batch and on test rows like it, if those differ by more than luck."""
    main, shape = runs[0].main, runs[0].prior.shape
    if (known := labels[:, main] >= 0).sum() < gmtl.FEWEST_IN_GROUP:
        return None
    answers = [own.decide(run.prior, [0], main)[0] for run, own in zip(runs, heads, strict=True)]
    hits = np.mean(np.equal(answers, labels[:, main]), axis=0)[known]
    right, sizes, effect = _on_test_rows(runs, study_groups)
    cells, counts = np.unique(labels[known], axis=0, return_counts=True)
    places, found = np.arange(sizes.size).reshape(shape), float(hits.mean())
    each = [places[tuple(slice(None) if k < 0 else k for k in cell)].ravel() for cell in cells]
    for sign in 1, -1:
        # A row counts as of the group that would surprise least. An untested one scores anything.
        scores = np.where(sizes > 0, right / sizes.clip(1), sign < 0)
        kindest = [own[(sign * scores[own]).argmin()] for own in each]
        shares = np.bincount(kindest, counts, sizes.size) / len(hits)
        smoothed = (right + 1) / (sizes + 2)
        spread = smoothed * (1 - smoothed)
        of_batch = max(shares @ spread, hits.var()) / len(hits)
        variance = of_batch * design_effect(hits, 1, None if groups is None else groups[known])
        variance += effect * shares**2 @ (spread / sizes.clip(1))
        if sign * (shares @ scores - found) > max(LEAST_GAP, ERRORS * variance**0.5):
            return found, float(shares @ scores)
    return None


def _on_test_rows(runs: list[RunOutputs], groups: Integers | None) -> tuple[Floats, Floats, float]:
    """Each cell's right answers and rows, with a row counted once, and their design effect."""
    main, shape = runs[0].main, runs[0].prior.shape
    every = np.concatenate([run.test.rows for run in runs])
    rows, first, example = np.unique(every, return_index=True, return_inverse=True)
    labels = np.concatenate([run.test.labels for run in runs])
    answers = np.concatenate([run.test.heads.decide(run.prior, [0], main)[0] for run in runs])
    hits = np.bincount(example, answers == labels[:, main]) / np.bincount(example)
    labels = labels[first]
    right, sizes = (gmtl.cell_counts(labels, shape, each).ravel() for each in (hits, 1))
    own = None if groups is None else groups[rows]
    return right, sizes, design_effect(hits, (labels >= 0).all(axis=1), own)
