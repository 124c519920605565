import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.stats import binomtest

from mtlbook import gmtl

PRIOR = np.array([[0.6, 0.05], [0.1, 0.25]])
CELLS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


@pytest.mark.parametrize("right", [0, 1, 17, 40])
def test_with_no_shift_it_is_wilsons_interval(right):
    labels, correct = np.tile(CELLS, (10, 1)), np.arange(40) < right
    expected = binomtest(right, 40).proportion_ci(method="wilson")
    found = gmtl.accuracy_interval(labels, correct, PRIOR, PRIOR)
    np.testing.assert_allclose(found, [right / 40, *expected], atol=1e-6)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 60), st.integers(1, 5))
def test_it_surrounds_the_authors_estimate(seed, n, n_shifts):
    rng = np.random.default_rng(seed)
    labels, predictions = rng.integers(-1, 2, (n, 2)), rng.integers(0, 2, (3, n, 2))
    labels[0, 1] = 0
    shifts = gmtl.sample_shifts(PRIOR, n_shifts, seed)
    correct = predictions[:, :, 1] == labels[:, 1]
    accuracy, low, high = gmtl.accuracy_interval(labels, correct, PRIOR, shifts, main=1)
    expected = gmtl.shifted_accuracy(labels, predictions, PRIOR, shifts, main=1).mean(axis=0)
    np.testing.assert_allclose(accuracy, expected)
    assert ((low >= 0) & (low <= accuracy) & (accuracy <= high) & (high <= 1) & (low < high)).all()


@pytest.mark.parametrize(
    "shifts", [[[[0.7, 0.2], [0.05, 0.05]]], gmtl.shift_path(PRIOR, [1.0, 1.5, 2.0])]
)
def test_it_covers_the_truth(shifts):
    """The heavily weighted cell is the hard one, where Kish's size alone is too hopeful."""
    rng, by_cell = np.random.default_rng(0), np.array([0.99, 0.5, 0.9, 0.95])
    truth, covered = (np.reshape(shifts, (-1, 4)) @ by_cell).mean(), []
    for _ in range(600):
        cells = rng.choice(4, 600, p=PRIOR.ravel())
        correct = rng.random(600) < by_cell[cells]
        _, low, high = gmtl.accuracy_interval(CELLS[cells], correct, PRIOR, shifts)
        covered.append(low <= truth <= high)
    assert 0.92 <= np.mean(covered) <= 0.985


@pytest.mark.parametrize("correct", [[1, 0], [1, 0, 2, 0], [[[1, 0, 1, 0]]], 1])
def test_bad_hits_are_refused(correct):
    with pytest.raises(ValueError, match="correct must"):
        gmtl.accuracy_interval(CELLS, correct, PRIOR, PRIOR)


def test_a_shift_that_no_example_shows_is_refused():
    with pytest.raises(ValueError, match="shifts must each give some example weight"):
        gmtl.accuracy_interval([[0, 0]], [1], PRIOR, [[0, 0], [0, 1]])


def test_a_design_effect_never_narrows_an_interval():
    given = [0] * 10, [1] * 8 + [0] * 2, [0.5, 0.5], [0.5, 0.5]
    assert gmtl.accuracy_interval(*given, design_effect=0) == gmtl.accuracy_interval(*given)
