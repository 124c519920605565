import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy import special, stats

from mtlbook import gmtl
from mtlbook.gmtl import _shifts, _tau

PRIOR = np.array([[0.6, 0.05], [0.1, 0.25]])
quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def test_prior_counts_complete_rows():
    labels = [[0, 0, 1], [0, 0, 1], [1, 2, 0], [1, -1, 0]]
    prior = gmtl.joint_prior(labels, (2, 3, 2), pseudocount=0.5)
    expected = np.full((2, 3, 2), 0.5)
    expected[0, 0, 1], expected[1, 2, 0] = 2.5, 1.5
    np.testing.assert_allclose(prior, expected / 9)


@quick
@given(st.integers(2, 40), st.sampled_from([2, 5, 10**6]), st.sampled_from([2, 5, 10**6]))
def test_tau_is_scipys_with_and_without_ties(size, x_values, y_values):
    rng = np.random.default_rng(size)
    x, rows = rng.integers(x_values, size=size), rng.integers(y_values, size=(6, size))
    expected = [stats.weightedtau(x, y).statistic for y in rows]
    np.testing.assert_allclose(gmtl.weighted_tau(x, rows), expected, atol=1e-12)


def test_tau_on_a_large_grid_and_at_the_edges():
    prior = gmtl.joint_prior(np.random.default_rng(0).integers(64, size=(9000, 2)), (100, 64))
    shifts = gmtl.sample_shifts(prior, 45)
    expected = [stats.weightedtau(prior, q).statistic for q in shifts[::11]]
    np.testing.assert_allclose(gmtl.weighted_tau(prior, shifts)[::11], expected, atol=1e-12)
    assert gmtl.weighted_tau([0, -np.inf, 1], [2, 1, 3]) == 1
    assert np.isnan(gmtl.weighted_tau(PRIOR, np.full((2, 2), 0.25)))


@pytest.mark.parametrize("levels", [2, 4, 5, 17, 300])
def test_tau_is_the_same_in_the_tree_for_huge_arrays(monkeypatch, levels):
    rng = np.random.default_rng(0)
    x, rows = np.arange(300) % levels, rng.integers([[4], [10**9]], size=(2, 300))
    expected = [stats.weightedtau(x, y).statistic for y in rows]
    np.testing.assert_allclose(gmtl.weighted_tau(x, rows), expected, atol=1e-12)
    monkeypatch.setattr(_tau, "PACKABLE", 0)
    np.testing.assert_allclose(gmtl.weighted_tau(x, rows), expected, atol=1e-12)


@pytest.mark.parametrize("size", [_tau.PACKABLE - 1, _tau.PACKABLE + 9])
def test_taus_counts_do_not_overflow(size):
    x = np.append(np.full(size - 4, 5.0), [4, 3, 2, 1])
    assert gmtl.weighted_tau(x, [x, -x]) == pytest.approx([1, -1], abs=1e-6)


def test_tau_tells_neighbouring_floats_apart():
    rng = np.random.default_rng(0)
    x, steps = rng.integers(9, size=50), rng.integers(30, size=(4, 50))
    rows = (1 + steps * np.finfo(float).eps) * [[1], [-1], [1], [0]]
    rows[2], rows[3, :9], rows[3, 9:20] = rng.normal(size=50), -0.0, 1
    expected = [stats.weightedtau(x, y).statistic for y in rows]
    np.testing.assert_allclose(gmtl.weighted_tau(x, rows), expected, atol=1e-12)


@pytest.mark.parametrize("outliers", [(0, 2), (-np.inf, 1e308), (-1e300, 5e-324)])
@pytest.mark.parametrize("spread", [1e-15, 1e-5, 1e-3])
def test_tau_orders_a_tight_cluster_between_outliers(outliers, spread):
    rng = np.random.default_rng(0)
    x, y = rng.integers(9, size=300), np.append(outliers, 1 + spread * rng.normal(size=298))
    assert gmtl.weighted_tau(x, y) == pytest.approx(stats.weightedtau(x, y).statistic, abs=1e-12)


def test_the_seeded_shifts_behind_the_recorded_results_do_not_change():
    last = gmtl.sample_shifts(PRIOR, 1000)[-1].ravel()
    np.testing.assert_allclose(last, [0.81712353, 0.01866400, 0.10081746, 0.06339501], atol=1e-8)


def test_the_quick_exponential_is_exact_to_twelve_digits():
    x = np.linspace(-70, 70, 100_001)
    np.testing.assert_allclose(_shifts._exp(x), np.exp(x), rtol=1e-12)


def test_shifts_equal_plain_arithmetic_on_the_same_draws():
    prior = special.softmax(np.random.default_rng(0).normal(0, 30, 101))
    shares, scales, picks, noises = np.random.default_rng([7, 0]).spawn(4)
    for q in gmtl.sample_shifts(prior, 50, seed=7):
        cells, log_q, moved = np.arange(101), np.log(prior), 2 * int(shares.uniform(0, 0.5) * 101)
        for here in range(moved):
            there = here + int(picks.random() * (101 - here))
            cells[[here, there]] = cells[[there, here]]
        pairs = cells[:moved].reshape(-1, 2)
        log_q[pairs] = log_q[pairs[:, ::-1]]
        noise = noises.normal(0, scales.uniform(1e-12, 5), 101)
        np.testing.assert_allclose(q, special.softmax(log_q + noise), rtol=1e-12)


@pytest.mark.parametrize("size", [4, 7])
def test_shifts_follow_the_recipe(size):
    rng, prior = np.random.default_rng(1), stats.geom.pmf(np.arange(1, size + 1), 0.95)
    prior /= prior.sum()
    plain = np.tile(np.log(prior), (4000, 1))
    for row in plain:
        for i, j in rng.choice(size, (int(rng.uniform(0, 0.5) * size), 2), replace=False):
            row[i], row[j] = row[j], row[i]
        row += rng.normal(0, rng.uniform(1e-12, 5), size)
    ours = np.log(gmtl.sample_shifts(prior, 4000))
    for cell in range(1, size):
        test = stats.ks_2samp(ours[:, cell] - ours[:, 0], plain[:, cell] - plain[:, 0])
        assert test.pvalue > 1e-3


def test_shifts_are_seeded_and_extend_whatever_the_threads(monkeypatch):
    prior = np.full((100, 64), 1 / 6400)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    shifts = gmtl.sample_shifts(prior, 90, seed=3)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    np.testing.assert_array_equal(shifts[:50], gmtl.sample_shifts(prior, 50, seed=3))
    np.testing.assert_allclose(shifts.sum(axis=(1, 2)), 1)
    assert not np.allclose(shifts[0], gmtl.sample_shifts(prior, 1, seed=4)[0])


@quick
@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.integers(0, 999))
def test_estimator_equals_weighting_each_example(shape, seed):
    rng = np.random.default_rng(seed)
    main = seed % len(shape)
    labels = rng.integers(-1, shape, (40, len(shape)))
    predictions = rng.integers(0, shape, (3, *labels.shape))
    prior = gmtl.joint_prior(labels, shape)
    shifts = gmtl.sample_shifts(prior, 5, seed)
    places = [tuple(slice(None) if y < 0 else y for y in row) for row in labels]
    weights = np.array([[q[at].sum() / prior[at].sum() for at in places] for q in shifts])
    np.testing.assert_allclose(gmtl.cell_weights(labels, prior, shifts), weights)

    weights *= labels[:, main] >= 0
    correct = predictions[:, :, main] == labels[:, main]
    expected = [[np.average(hits, weights=w) for hits in correct] for w in weights]
    found = gmtl.shifted_accuracy(labels, predictions, prior, shifts, main)
    np.testing.assert_allclose(found, expected)
    one = gmtl.shifted_accuracy(labels, predictions[1], prior, shifts[2], main)
    assert one == pytest.approx(expected[2][1])
    np.testing.assert_allclose(
        gmtl.effective_sample_size(labels, prior, shifts, main),
        weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1),
    )


def test_a_shift_that_misses_every_example_has_no_estimate():
    labels, q = [[0, 0]], [[0, 0], [0, 1]]
    assert np.isnan(gmtl.shifted_accuracy(labels, labels, PRIOR, q))
    assert gmtl.effective_sample_size(labels, PRIOR, q) == 0


def test_the_path_reverses_the_prior():
    path = gmtl.shift_path(PRIOR, [0, 0.5, 1, 2])
    np.testing.assert_allclose(path[1], PRIOR**0.5 / (PRIOR**0.5).sum())
    np.testing.assert_allclose(gmtl.weighted_tau(PRIOR, path), [1, 1, np.nan, -1])
    np.testing.assert_allclose(gmtl.total_variation(PRIOR, path[::2]), [0, 0.35], atol=1e-15)


def test_budget_rule_looks_past_gaps_and_rounding():
    assert gmtl.select_alpha([1, 0, 0.5, 2], [0.5, 0.5, 0, 0.4], 0) == 1
    assert gmtl.select_alpha([0, 1], np.float32([0.8, 0.7]), 0.1) == 1
    assert gmtl.select_alpha([0, 1], [0.8, 0.699999], 0.1) == 0


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (gmtl.joint_prior, ([[0, 2]], (2, 2)), r"labels\[0, 1\] is 2"),
        (gmtl.joint_prior, ([[0, np.nan]], (2, 2)), r"labels\[0, 1\] is nan"),
        (gmtl.joint_prior, ([[0, 0.5]], (2, 2)), r"labels\[0, 1\] is 0.5"),
        (gmtl.joint_prior, ([[0, -1]], (2, 2)), "none with a label for every task"),
        (gmtl.joint_prior, ([[0, 1]], (2, 2), 0), "pseudocount must be positive"),
        (gmtl.joint_prior, ([[0, 1]], (2, 2), -1), "pseudocount"),
        (gmtl.joint_prior, ([[0, 1]], (10**5, 10**5)), "limit"),
        (gmtl.joint_prior, ([[0, 1]], 2), "n_classes"),
        (gmtl.sample_shifts, (PRIOR, 2.5), "n must be an integer"),
        (gmtl.weighted_tau, ([1, 2], [1, 2, 3]), "y must have the shape"),
        (gmtl.weighted_tau, ([1, 2], [1, np.nan]), "y holds NaN"),
        (
            gmtl.weighted_tau,
            ([1, 2], np.append(np.ones((10**5, 2)), [[1, np.nan]], 0)),
            "100000, 1",
        ),
        (gmtl.cell_weights, ([[0, 0]], PRIOR, np.log(PRIOR)), "shifts must hold probabilities"),
        (gmtl.cell_weights, ([[0, 0]], PRIOR, [[1, 0], [np.nan, 0]]), r"NaN at index \(1, 0\)"),
        (gmtl.cell_weights, ([[0, 0]], PRIOR, [[np.inf, 0], [-np.inf, 0]]), "must hold prob"),
        (gmtl.cell_weights, ([[0, 0]], PRIOR, PRIOR.ravel()), "shifts must have"),
        (gmtl.shifted_accuracy, ([[0, 0]], [[0, 0]] * 2, PRIOR, PRIOR), "predictions must"),
        (gmtl.shifted_accuracy, ([[0, 0]], [[0.3, 0]], PRIOR, PRIOR), r"predictions\[0, 0\]"),
        (gmtl.shifted_accuracy, ([[-1, 0]], [[0, 0]], PRIOR, PRIOR), "label for task 0"),
        (gmtl.shifted_accuracy, ([[0, 0]], [[0, 0]], PRIOR, PRIOR, 2), "main must"),
        (gmtl.select_alpha, ([0.1, 1], [1, 1], 0), "must include 0"),
        (gmtl.select_alpha, ([0, 1], [1], 0), "one length"),
        (gmtl.select_alpha, ([0, 1], [90, 80], 0), "accuracies must be from 0 to 1"),
        (gmtl.select_alpha, ([0, 1], [1, 1], 2), "budget"),
    ],
)
def test_refusals(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)


@quick
@given(st.lists(st.integers(1, 5), min_size=1, max_size=16), st.integers(0, 99))
def test_a_small_grid_gets_the_kernels_answers_without_compiling_them(counts, seed):
    prior = np.array(counts) / sum(counts)

    def answers():
        shifts = gmtl.sample_shifts(prior, 30, seed)
        return np.column_stack([shifts, gmtl.weighted_tau(prior, shifts.round(1))])

    with patch("mtlbook._compute._compile", side_effect=AssertionError):
        plain = answers()
    with patch.object(_shifts, "FEW_CELLS", 0), patch.object(_tau, "FEW_CELLS", 0):
        np.testing.assert_allclose(plain, answers(), rtol=1e-12, atol=1e-14)


def test_many_tasks_take_little_more_memory_than_their_prior():
    labels = np.random.default_rng(0).integers(2, size=(500, 14))
    labels[:100, 0], labels[50:150, 1] = -1, -1
    prior, answers = np.full([2] * 14, 0.5**14), np.ones_like(labels)
    tracemalloc.start()
    found = gmtl.shifted_accuracy(labels, answers, prior, prior)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == pytest.approx(labels[100:, 0].mean())
    assert peak < 30 * prior.nbytes
