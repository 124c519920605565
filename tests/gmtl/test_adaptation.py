import json

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm

from mtlbook import InputError, gmtl

PRIOR = np.array([[0.6, 0.05], [0.1, 0.25]])
SHIFT = np.array([[0.1, 0.4], [0.45, 0.05]])
MODEL = gmtl.GaussianExample(PRIOR)


def random_batch(shape, n, seed):
    rng = np.random.default_rng(seed)
    prior = rng.dirichlet(np.full(np.prod(shape), 0.5)) + 1e-4
    prior = (prior / prior.sum()).reshape(shape)
    return rng.normal(0, 2, (n, *shape)) + np.log(prior), prior


@pytest.mark.parametrize("strength", [0, 7])
def test_em_finds_what_a_convex_solver_finds(strength):
    import cvxpy as cp

    log_joint, prior = random_batch((3, 4), 60, 0)
    q = cp.Variable(12, nonneg=True)
    objective = cp.sum(cp.log((np.exp(log_joint) / prior).reshape(60, 12) @ q))
    if strength:
        objective += strength * prior.ravel() @ cp.log(q)
    cp.Problem(cp.Maximize(objective), [cp.sum(q) == 1]).solve()
    found = gmtl.estimate_prior(log_joint, prior, strength=strength)
    np.testing.assert_allclose(found.ravel(), q.value, atol=2e-4)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.sampled_from([(2,), (2, 2), (2, 3, 2), (31, 20)]), st.integers(1, 50), st.integers(0, 99))
def test_em_meets_the_optimality_conditions(shape, n, seed):
    log_joint, prior = random_batch(shape, n, seed)
    q = gmtl.estimate_prior(log_joint, prior, max_iter=2000).ravel()
    likelihood = (np.exp(log_joint) / prior).reshape(n, -1)
    assert (likelihood / (likelihood @ q)[:, None]).mean(axis=0).max() < 1 + 2e-6


def test_em_counts_certain_examples():
    with np.errstate(divide="ignore"):
        log_joint = np.log(np.eye(4)[[0, 1, 1, 1]]).reshape(4, 2, 2)
    counts = np.array([[1, 3], [0, 0]])
    np.testing.assert_allclose(gmtl.estimate_prior(log_joint, PRIOR), counts / 4, atol=1e-9)
    smoothed = gmtl.estimate_prior(log_joint, PRIOR, strength=2)
    np.testing.assert_allclose(smoothed, (counts + 2 * PRIOR) / 6)


def test_em_warns_when_cut_short():
    from sklearn.exceptions import ConvergenceWarning

    with pytest.warns(ConvergenceWarning):
        gmtl.estimate_prior(*random_batch((3, 4), 60, 0), max_iter=1)


def test_alpha_is_the_likeliest_on_the_path():
    x, _ = MODEL.sample(5000, gmtl.shift_path(PRIOR, 0.6))
    means = 0.7 * np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
    density = norm.pdf(x[:, None], means).prod(axis=2)
    best = minimize_scalar(
        lambda beta: -np.log(density @ gmtl.shift_path(PRIOR, beta).ravel()).sum(), bounds=(0, 1)
    )
    assert gmtl.estimate_alpha(MODEL.log_joint(x), PRIOR) == pytest.approx(best.x, abs=0.006)
    assert gmtl.estimate_alpha(MODEL.log_joint(x), np.full((2, 2), 0.25)) == 0


def test_reweighting_gives_the_other_models_posterior():
    x, _ = MODEL.sample(300)
    truth = gmtl.GaussianExample(SHIFT)
    np.testing.assert_allclose(gmtl.reweight(MODEL.log_joint(x), PRIOR, SHIFT), truth.log_joint(x))
    decided = gmtl.predict_under(MODEL.log_joint(x), PRIOR, SHIFT)
    np.testing.assert_array_equal(decided.T, np.argmax(truth.log_probs(x), axis=2))
    assert gmtl.predict_under([[0, -np.inf, -np.inf]], [0.5, 0.3, 0.2], [0, 0.2, 0.8]) == [[2]]


def test_quadrature_matches_closed_forms():
    for threshold in (0, 0.33, -1.2):
        found = MODEL.accuracy(MODEL.points > threshold, [PRIOR, SHIFT], main=1)
        rates = [norm.cdf(threshold + 0.7), norm.cdf(0.7 - threshold)]
        np.testing.assert_allclose(found, np.sum([PRIOR, SHIFT], axis=1) @ rates, atol=5e-4)


@pytest.mark.parametrize("separate", [True, False])
def test_calibration_recovers_the_true_posterior(separate):
    x, labels = MODEL.sample(20_000)
    labels[:5000, 0] = labels[5000:10_000, 1] = -1
    # Five times too confident. The separate heads have the true likelihoods, and no dependence.
    heads = [5 * (np.outer(x[:, t], [-0.7, 0.7]) + np.log(PRIOR.sum(axis=1 - t))) for t in (0, 1)]
    outputs = heads if separate else 5 * MODEL.log_joint(x) + [[0, 3], [-2, 1]]
    calibration = gmtl.calibrate(outputs, labels, PRIOR)
    posterior = calibration.apply(outputs)
    assert calibration.temperature == pytest.approx(5, rel=0.04)
    assert np.abs(np.exp(posterior) - np.exp(MODEL.log_joint(x))).mean() < 0.01
    unshifted = gmtl.estimate_prior(posterior, calibration.prior)
    np.testing.assert_allclose(unshifted, calibration.prior, atol=1e-9)


def sure_heads(x, factors):
    """Heads with the true likelihoods, each too confident by its own factor."""
    true = [np.outer(x[:, t], [-0.7, 0.7]) + np.log(PRIOR.sum(axis=1 - t)) for t in (0, 1)]
    return [factor * head for factor, head in zip(factors, true, strict=True)]


@pytest.mark.parametrize("factors", [(8, 1), (1, 8), (0.3, 3)])
@pytest.mark.parametrize("mix", [PRIOR, np.full((2, 2), 0.25)])
def test_unequally_sure_heads_are_calibrated_to_the_true_posterior(factors, mix):
    x, labels = MODEL.sample(20_000, shift=mix)
    labels[:5000, 0] = -1
    posterior = gmtl.calibrate(sure_heads(x, factors), labels, PRIOR).apply(sure_heads(x, factors))
    assert np.abs(np.exp(posterior) - np.exp(MODEL.log_joint(x))).mean() < 0.015


def test_a_forest_s_zeros_do_not_flatten_the_other_head():
    x, labels = MODEL.sample(4000)
    sharp, plain = sure_heads(x, (1, 1))
    sharp[:200] = 40 * np.eye(2)[labels[:200, 0]]  # which puts the shared floor far down
    with np.errstate(divide="ignore"):
        votes = np.log(np.exp(log_softmax(2 * plain, axis=1)).round(1))
    posterior = gmtl.calibrate([sharp, votes], labels, PRIOR).apply([sharp, votes])
    best, found = (np.exp(each).sum(axis=2).argmax(1) for each in (MODEL.log_joint(x), posterior))
    assert np.mean(found == labels[:, 0]) > np.mean(best == labels[:, 0]) - 0.02


def test_heads_keep_one_temperature_unless_the_labels_show_them_unequal():
    x, labels = MODEL.sample(2000)
    assert not gmtl.calibrate(sure_heads(x, (3, 3)), labels, PRIOR).heads
    labels[10:, 1] = -1
    assert not gmtl.calibrate(sure_heads(x, (8, 1)), labels, PRIOR).heads


def test_each_head_s_calibration_is_saved_and_checked(tmp_path):
    x, labels = MODEL.sample(2000)
    heads, path = sure_heads(x, (8, 1)), tmp_path / "a.json"
    adjuster = gmtl.Adjuster(kind="logits").fit(heads, labels, PRIOR)
    adjuster.save(path)
    again = gmtl.Adjuster.load(path).calibration_
    np.testing.assert_array_equal(again.apply(heads), adjuster.calibration_.apply(heads))
    with pytest.raises(ValueError, match="separate heads"):
        again.apply(MODEL.log_joint(x))
    saved = json.loads(path.read_text())
    saved["calibration"]["heads"].pop()
    path.write_text(json.dumps(saved))
    with pytest.raises(InputError, match="does not fit its prior"):
        gmtl.Adjuster.load(path)


def test_calibration_minimises_its_stated_loss():
    rng, shape = np.random.default_rng(0), (2, 3, 2)
    labels = rng.integers(0, shape, (40, 3))
    prior = gmtl.joint_prior(labels[:9], shape)
    heads = [rng.normal(size=(40, k)) + np.eye(k)[labels[:, t]] for t, k in enumerate(shape)]
    labels[rng.random(labels.shape) < 0.3] = -1
    marginals = [prior.sum(axis=axes) for axes in ((1, 2), (0, 2), (0, 1))]
    ratios = [np.exp(head) / p for head, p in zip(heads, marginals, strict=True)]
    evidence = np.log(np.einsum("ni,nj,nk->nijk", *ratios))
    cells = np.moveaxis(np.indices(shape), 0, -1)
    allowed = np.array([((cells == row) | (row < 0)).all(axis=-1) for row in labels])

    def posterior(z):
        scores = np.exp(z[0]) * evidence + np.log(prior) + z[1:].reshape(shape)
        return log_softmax(scores, axis=(1, 2, 3))

    def loss(z):
        fit = logsumexp(posterior(z), b=allowed, axis=(1, 2, 3)).sum()
        return -fit + z[0] ** 2 / 8 + 0.5 * z[1:] @ z[1:] / 2

    found = gmtl.calibrate(heads, labels, prior, ridge=0.5).apply(heads)
    np.testing.assert_allclose(found, posterior(minimize(loss, np.zeros(13)).x), atol=2e-3)


@pytest.mark.parametrize("gap", [np.inf, 200, 0])
@pytest.mark.parametrize("labels", [[[0, 0], [1, 1]], [[0, 0], [0, 0]]])
def test_calibration_of_extreme_outputs_and_absent_cells_is_finite(gap, labels):
    heads = [np.float32([[0, -gap], [-gap, 0]])] * 2
    calibration = gmtl.calibrate(heads, labels, PRIOR)
    assert np.isfinite(calibration.apply(heads)).all()
    assert calibration.prior.min() > 0


@pytest.mark.parametrize("joint", [False, True])
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.integers(0, 999), st.booleans())
def test_the_path_is_the_accuracy_at_every_alpha(joint, shape, seed, tied):
    rng, main = np.random.default_rng(seed), seed % len(shape)
    labels = rng.integers(-1, shape, (40, len(shape)))
    prior = gmtl.joint_prior(labels, shape)
    sizes = [shape] if joint else [[size] for size in shape]
    outputs = [rng.normal(0, 0.5, (40, *size)) for size in sizes]
    outputs = [np.log(np.ceil(np.exp(each))) if tied else each for each in outputs]
    outputs[0].reshape(40, -1)[::7, 0] = -np.inf
    outputs, rule = (outputs[0], gmtl.predict_joint) if joint else (outputs, gmtl.predict)

    alphas, accuracies = gmtl.alpha_path(outputs, labels, prior, main, max_alpha=1.5)
    probes = np.append(alphas, rng.uniform(0, 1.5, 100))
    hits = rule(outputs, prior, probes)[:, :, main] == labels[:, main]
    expected = hits[:, labels[:, main] >= 0].mean(axis=1)
    np.testing.assert_allclose(accuracies[np.searchsorted(alphas, probes)], expected)


def test_the_path_finds_a_step_that_the_grid_misses():
    # These rows turn to class 1 at alpha = 0.42 and 0.47.
    head = np.log(4) * np.array([[0.42, 0], [0.47, 0]])
    path = gmtl.alpha_path([head], [1, 0], [0.8, 0.2])
    assert path[1].tolist() == [0.5, 0.5, 1, 0.5]
    assert path[0] == pytest.approx([0, 0.42, 0.47, 1], abs=1e-6)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        (gmtl.estimate_prior, (np.zeros((0, 2, 2)), PRIOR), "at least one row"),
        (gmtl.estimate_prior, (np.zeros((3, 4)), PRIOR), "log_joint must have shape"),
        (gmtl.estimate_prior, (np.full((3, 2, 2), np.nan), PRIOR), "log_joint holds NaN"),
        (gmtl.reweight, (np.zeros((3, 2, 2)), PRIOR, [SHIFT] * 2), "shift must have"),
        (gmtl.calibrate, (np.zeros((3, 2, 2)), [[0, 0]], PRIOR), "labels has 1 rows"),
        (gmtl.calibrate, (np.zeros((1, 2, 2)), [[-1, -1]], PRIOR), "not one label"),
        (gmtl.alpha_path, (np.zeros((1, 2, 2)), [[-1, 0]], PRIOR), "label for task 0"),
        (gmtl.GaussianExample, ([0.5, 0.5],), r"prior must have shape \(2, 2\)"),
        (MODEL.accuracy, (np.zeros((5, 2)), PRIOR), "predictions must be made at"),
    ],
)
def test_refusals(function, arguments, message):
    with pytest.raises(ValueError, match=message):
        function(*arguments)
