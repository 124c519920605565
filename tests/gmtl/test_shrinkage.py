import numpy as np
import pytest

from mtlbook import gmtl

MODEL = gmtl.GaussianExample([[0.6, 0.05], [0.1, 0.25]])


def errors(shift, n):
    """How far the plain and the shrunk estimates are from the truth, over many batches."""
    found = []
    for seed in range(40):
        posterior = MODEL.log_joint(MODEL.sample(n, shift, seed)[0])
        plain = gmtl.estimate_prior(posterior, MODEL.prior)
        both = [plain, gmtl.shrink_prior(posterior, MODEL.prior, plain)]
        found.append(gmtl.total_variation(shift, both))
    return np.mean(found, axis=0)


def test_with_certain_labels_the_evidence_is_the_g_statistic():
    posterior = np.log(np.array([[1, 1e-30], [1e-30, 1]]).repeat([14, 6], axis=0))
    g = 2 * (14 * np.log(14 / 10) + 6 * np.log(6 / 10))
    shrunk = gmtl.shrink_prior(posterior, [0.5, 0.5], [0.7, 0.3])
    assert shrunk[0] == pytest.approx(0.5 + 0.2 * (1 - 1 / g))


def test_a_batch_has_no_more_free_parameters_than_rows():
    posterior, prior = np.log(np.eye(100)[[0, 0, 0]] + 1e-30), np.full(100, 0.01)
    shrunk = gmtl.shrink_prior(posterior, prior, np.eye(100)[0])
    assert shrunk[0] == pytest.approx(0.01 + 0.99 * (1 - 3 / (2 * 3 * np.log(100))))


def test_it_removes_most_of_the_noise_when_nothing_shifts():
    plain, shrunk = errors(MODEL.prior, 50)
    assert shrunk < plain / 2


def test_it_keeps_a_large_shift():
    plain, shrunk = errors([[0.05, 0.25], [0.6, 0.1]], 500)
    assert shrunk == pytest.approx(plain, abs=0.005)


def test_an_estimate_that_the_batch_contradicts_is_dropped():
    assert gmtl.shrink_prior(np.log([[0.9, 0.1]] * 50), [0.5, 0.5], [0, 1]).tolist() == [0.5, 0.5]


def test_several_estimates_are_refused():
    with pytest.raises(ValueError, match="estimate must have the prior's shape"):
        gmtl.shrink_prior(np.log([[0.9, 0.1]]), [0.5, 0.5], [[0.7, 0.3]])


@pytest.mark.parametrize("rounded", [0.333, 0.335])
def test_a_rounded_prior_is_no_evidence_either_way(rounded):
    counts = np.array([6800, 6500, 6700])
    posterior, estimate = np.log(np.eye(3) + 1e-30).repeat(counts, axis=0), counts / counts.sum()
    kept = 1 - 2 / (2 * counts @ np.log(3 * estimate))
    shrunk = gmtl.shrink_prior(posterior, [rounded] * 3, estimate)
    np.testing.assert_allclose(shrunk, rounded + kept * (estimate - rounded))
