"""Whether a batch's labels show more than a label shift, under which no group's accuracy moves."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook.studies._analysis._contenders import adjusted
from mtlbook.studies._analysis._grouped_rows import design_effect
from mtlbook.studies._analysis._held_out import RunOutputs
from mtlbook.studies._analysis._measures import Integers, each_once
from mtlbook.studies._analysis._scorer import Floats
from mtlbook.studies._deployment._committee import Committee

LEAST_GAP, ERRORS = 0.05, 3  # of accuracy; standard errors
ECHO_LEVEL = 0.01
LEAST_COMPLETE = 0.8  # of the test rows; fewer may have been picked by their features
WORSE = (
    "A label shift does not explain that, so the examples or the labels' meaning have changed. "
    "Look for the cause, or train again on rows like these."
)
BETTER = "They may be easier, or else copies of its training examples, which flatter every figure."


class Gap(NamedTuple):
    """One run's accuracy at α = 0 on a batch, and the nearest that the test rows would explain."""

    found: float
    usual: float

    @property
    def is_worse(self) -> bool:
        return self.found < self.usual

    def warning(self, task: str) -> str:
        bound, why = ("more", WORSE) if self.is_worse else ("less", BETTER)
        return (
            f"Warning: for {task}, a run at α = 0 gets {self.found:.0%} of the labelled rows "
            f"right, where the study's test rows suggest {self.usual:.0%} or {bound} for such "
            f"labels. {why}"
        )


def clear_gap(committee: Committee, labels: Integers, groups: Integers | None) -> Gap | None:
    """The gap, if neither luck nor the labels that are missing can explain it."""
    runs, main, shape = committee.runs, committee.runs[0].main, committee.runs[0].prior.shape
    right, sizes, effect = _on_test_rows(runs, committee.groups)
    if (known := labels[:, main] >= 0).sum() < gmtl.FEWEST_IN_GROUP or not sizes.any():
        return None
    each = zip(runs, committee.heads, strict=True)
    answers = [heads.decide(run.prior, [0], main)[0] for run, heads in each]
    hits = np.mean(np.equal(answers, labels[:, main]), axis=0)[known]
    cells, counts = np.unique(labels[known], axis=0, return_counts=True)
    options = [_places(cell, sizes.reshape(shape)) for cell in cells]
    smoothed = (right + 1) / (sizes + 2)
    spread = smoothed * (1 - smoothed)
    # Rows whose groups are not given are taken to be as alike as the study's.
    own_effect = effect if groups is None else design_effect(hits, 1, groups[known])
    # A partly labelled row may also be of a group that is too thin to judge, if the outputs say so.
    thin = committee.diagnosis.estimate.ravel()[~gmtl.judged(sizes)].sum()
    excuse = thin * (labels[known] < 0).any(axis=1).mean()
    for sign in 1, -1:
        scores = np.where(sizes > 0, right / sizes.clip(1), sign < 0)  # untested: anything goes
        kindest = [places[(sign * scores[places]).argmin()] for places in options]
        shares = np.bincount(kindest, counts, sizes.size) / len(hits)
        variance = own_effect * max(shares @ spread, hits.var()) / len(hits)
        variance += effect * shares**2 @ (spread / sizes.clip(1))
        usual = shares @ scores - sign * excuse
        if sign * (usual - hits.mean()) > max(LEAST_GAP, ERRORS * variance**0.5):
            return Gap(float(hits.mean()), float(usual))
    return None


def are_echoes(committee: Committee, truth: Integers, answers: list[Integers]) -> bool:
    """Whether the labels equal some rule's `answers`, in more rows than it could get right."""
    rows = np.flatnonzero(truth >= 0)
    if not any(np.array_equal(own[rows], truth[rows]) for own in answers):
        return False
    labels, hits, _ = _tested(committee.runs, None)
    missed = 1 - hits[labels[:, committee.runs[0].main] >= 0]
    # A batch can be easier than the test rows, and a model can doubt itself without cause.
    by_record = missed.sum() * np.log(len(missed) / (len(missed) + len(rows)))
    beliefs = (own[1][rows, truth[rows]] for own in (committee.adapted, committee.calibrated))
    by_belief = max(np.log(own.clip(1e-300)).sum() for own in beliefs)
    return bool(max(by_record, by_belief) < np.log(ECHO_LEVEL) * committee.design_effect)


def _places(cell: Integers, sizes: Floats) -> NDArray[np.intp]:
    """The groups that these labels could be of. One with a few test rows would excuse anything."""
    fitting = tuple(slice(None) if k < 0 else k for k in cell)
    places = np.arange(sizes.size).reshape(sizes.shape)[fitting].ravel()
    return np.asarray(places[gmtl.judged(sizes[fitting].ravel())])


def _on_test_rows(runs: list[RunOutputs], groups: Integers | None) -> tuple[Floats, Floats, float]:
    """Each cell's right answers and rows, with a row counted once, and their design effect."""
    main, shape = runs[0].main, runs[0].prior.shape
    labels, hits, together = _tested(runs, groups)
    complete = (labels >= 0).all(axis=1)
    counted = complete & (complete.sum() >= LEAST_COMPLETE * (labels[:, main] >= 0).sum())
    right, sizes = (gmtl.cell_counts(labels, shape, n * counted).ravel() for n in (hits, 1))
    return right, sizes, design_effect(hits, counted, together)


def _tested(
    runs: list[RunOutputs], groups: Integers | None
) -> tuple[Integers, Floats, Integers | None]:
    """Each test row's labels, its share of right answers at α = 0, and its group."""
    return each_once([adjusted(run, 0, "accuracy") for run in runs], runs[0].main, groups)[1:]
