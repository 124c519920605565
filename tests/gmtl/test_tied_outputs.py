"""Models with few distinct outputs, such as small trees, whose rows turn in blocks."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from mtlbook import gmtl
from mtlbook.datasets import read_outputs
from mtlbook.gmtl._goals import CLEARANCE, CLIFF, clear_of_cliffs


@pytest.mark.parametrize("decimals", [2, 4, 6])
def test_rounding_new_outputs_does_not_tip_a_block_past_the_budget(decimals):
    chances = np.repeat([0.1 / 3, 1 / 3 - 1e-2 / 3 - 1e-3 / 3, 0.9], [500, 400, 100])
    labels = (np.random.default_rng(0).random(1000) < chances).astype(int)
    adjuster = gmtl.Adjuster(kind="probabilities").fit([chances], labels, [0.76, 0.24])
    rounded = np.ceil(chances * 10**decimals) / 10**decimals
    assert 0.5 < adjuster.alpha_ < 0.7
    np.testing.assert_array_equal(adjuster.predict([rounded]), adjuster.predict([chances]))


def test_a_block_that_turns_just_past_one_is_kept_clear_of():
    chances = np.repeat([0.02, 0.19999, 0.9], [500, 400, 100])
    labels = (np.random.default_rng(0).random(1000) < chances).astype(int)
    adjuster = gmtl.Adjuster(kind="probabilities").fit([chances], labels, [0.8, 0.2])
    np.testing.assert_array_equal(adjuster.predict([chances + 1e-4]), adjuster.predict([chances]))


@given(
    st.lists(st.tuples(st.integers(1, 15), st.sampled_from([0.9, 0.89, 0.875, 0.5])), max_size=9)
)
def test_the_alpha_is_the_largest_that_a_fine_scan_finds_clear(steps):
    # In thousandths, and in threes, so that no step ends at the very edge of a cliff's reach.
    ends = 3 * np.cumsum([0, *(width for width, _ in steps)])
    accuracies, reach = np.array([0.9, *(value for _, value in steps)]), round(1000 * CLEARANCE)
    scan = accuracies[ends.searchsorted(np.arange(ends[-1] + 1))]
    clear = [
        k
        for k in np.flatnonzero(scan >= 0.88)
        if not k or scan[max(k - reach + 1, 0) : k + reach + 1].min() >= 0.88 - CLIFF
    ]
    found = clear_of_cliffs(ends / 1000, accuracies, 0.02)
    assert found == pytest.approx(max(clear) / 1000, abs=1e-5)


def test_equal_outputs_keep_equal_probabilities_whatever_the_other_head_says():
    rng = np.random.default_rng(0)
    heads = [np.log([[0.7, 0.3]] * 200), rng.normal(size=(200, 3))]
    main, other = gmtl.tilt(heads, np.full((2, 3), 1 / 6), 0)
    assert len(np.unique(main, axis=0)) == 1
    np.testing.assert_allclose(other, gmtl.tilt(heads, np.full((2, 3), 1 / 6), 1)[1])


@pytest.mark.parametrize("dtype", [np.float32, float])
def test_three_classes_may_be_rounded_to_one_decimal(tmp_path, dtype):
    rng = np.random.default_rng(0)
    chances = rng.dirichlet([1, 1, 1], 300).round(1).astype(dtype)
    np.savez(tmp_path / "a.npz", a=chances)
    assert len(read_outputs(tmp_path / "a.npz", ["a"], "probabilities").ids) == 300
    adjuster = gmtl.Adjuster(kind="probabilities")
    assert adjuster.fit([chances], chances.argmax(axis=1), [0.4, 0.3, 0.3]).alpha_ >= 0
