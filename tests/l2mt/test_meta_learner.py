import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings, strategies as st
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scipy import sparse
from sklearn.exceptions import NotFittedError

from mtlbook import InputError
from mtlbook.l2mt import Experience, MetaLearner, Problem, gather_experience, task_graph
from mtlbook.l2mt._meta._experience import errors_under, relative_error, unit_trace

D = 40
MEANS = np.random.default_rng(0).normal(size=(3, D)) * 0.25


def draw(seed, n=12, m=4):
    """Training and test rows of tasks that are pairs of three Gaussian classes."""
    rng = np.random.default_rng(seed)
    pairs = [rng.permutation(3)[:2] for _ in range(m)]
    return [
        Problem(
            [
                (MEANS[np.repeat(pair, size // 2)] + rng.normal(size=(size, D))) / D**0.5
                for pair in pairs
            ],
            [np.repeat([1.0, -1.0], size // 2)] * m,
        )
        for size in (n, 100)
    ]


@pytest.fixture(scope="module")
def past():
    return [gather_experience(*draw(seed), n_probes=10, seed=seed) for seed in range(40)]


@pytest.fixture(scope="module")
def improved(past):
    return MetaLearner(width=6, epochs=2).fit(past[:30], past[30:])


@pytest.fixture(scope="module")
def plain(past):
    return MetaLearner((), width=6, epochs=1).fit(past[:10])


def test_tiny_targets_still_tell_covariances_apart():
    def errors(unit):
        parts = (Problem(p.features, [unit * y for y in p.targets]) for p in draw(0))
        return gather_experience(*parts, n_probes=5, regression=True).relative_errors

    np.testing.assert_allclose(errors(1e-4), errors(1), atol=0.01)
    assert np.ptp(errors(1)) > 0.03


def flip_first(problem):
    return Problem(problem.features, [-problem.targets[0], *problem.targets[1:]])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 9), st.integers(0, 10))
def test_task_graph_matches_its_definition(seed, n, k):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(n, 3)), rng.integers(2, size=n)
    near = [
        sorted(set(range(n)) - {i}, key=lambda j: np.linalg.norm(x[i] - x[j]))[:k] for i in range(n)
    ]
    expected = [
        [1 if y[i] == y[j] else -(j in near[i] or i in near[j]) for j in range(n)] for i in range(n)
    ]
    assert task_graph(x, y, k).tolist() == expected
    assert task_graph(sparse.csr_array(x), y, k).tolist() == expected


@pytest.mark.parametrize("targets", [[0.1, 0.2, 5.0, 7.0, 0.15], [1, 2, 9, 9, 9]])
def test_regression_targets_are_cut_at_the_median(targets):
    x = np.arange(5.0)[:, None]
    upper = np.array(targets) >= 5
    assert np.array_equal(task_graph(x, targets, 2), task_graph(x, upper, 2))


def test_plain_network_and_estimate_match_the_formulas(plain):
    problem = draw(99)[0]
    state = {name: value.double().numpy() for name, value in plain._network.state_dict().items()}
    (l1, l2), (b1, b2) = state["layers"].transpose(1, 0, 2), state["biases"]
    e = np.array(
        [
            np.maximum(x @ l2 + task_graph(x, y) @ np.maximum(x @ l1 + b1, 0) + b2, 0).mean(axis=0)
            for x, y in zip(problem.features, problem.targets, strict=True)
        ]
    )
    assert e.any()
    np.testing.assert_allclose(plain.embed(problem), e, atol=1e-5)
    omega = np.cov(np.random.default_rng(0).normal(size=(4, 9)))
    kernel = np.exp(-((state["bandwidth"] * (e[:, None] - e)) ** 2).sum(-1))
    terms = np.trace(e @ e.T @ omega), np.trace(kernel @ omega), 0, np.trace(omega @ omega)
    expected = state["link"][0] * state["weights"] @ terms
    assert plain.estimate(problem, [omega]) == pytest.approx([expected], rel=1e-4)


@pytest.mark.parametrize("which", ["plain", "improved"])
def test_no_feasible_covariance_has_a_lower_estimate(which, request):
    learner, problem = request.getfixturevalue(which), draw(99)[0]
    omega = learner.covariance(problem)
    factors = np.random.default_rng(0).normal(size=(300, 4, 2))
    rivals = 0.8 * omega + 0.2 * unit_trace(factors @ factors.transpose(0, 2, 1))
    assert np.trace(omega) == pytest.approx(1)
    assert learner.estimate(problem, [omega])[0] <= learner.estimate(problem, rivals).min() + 1e-9


def test_it_learns_to_beat_single_task_learning(improved, past):
    ratios = []
    for seed in range(100, 120):
        train, test = draw(seed)
        omegas = improved.covariance(train), np.eye(4) / 4
        ratios.append(np.divide(*(errors_under(w, train, test, [0.03], "squared") for w in omegas)))
    assert np.mean(ratios) < 0.95
    assert improved.score(past[30:]) > 0.3
    assert improved.losses(past[30:]).mean() == pytest.approx(min(improved.validation_curve_))


def test_only_the_plain_link_collapses(past):
    spreads = []
    for remedies in ((), ("link",)):
        learner = MetaLearner(remedies, width=2, epochs=8, learning_rate=0.1).fit(past[:10])
        slope, offset = learner._network.link.numpy()
        spreads.append(np.tanh(slope * past[0].relative_errors + offset).std())
    assert spreads[0] < spreads[1] / 3


def test_swapping_labels_is_seen_only_with_the_sign_remedy(plain, improved):
    problem = draw(99)[0]
    np.testing.assert_array_equal(plain.embed(flip_first(problem)), plain.embed(problem))
    expected = improved.embed(problem) * np.array([[-1], [1], [1], [1]])
    np.testing.assert_allclose(improved.embed(flip_first(problem)), expected, atol=1e-5)


def test_embeddings_grow_with_n_only_without_the_size_remedy(past):
    def growth(remedies):
        learner = MetaLearner(remedies, epochs=0).fit(past[:1])
        small, large = (np.linalg.norm(learner.embed(draw(0, n)[0])) for n in (20, 160))
        return large / small

    assert growth(()) > 5
    assert growth(("size",)) == pytest.approx(1)


def test_the_trace_remedy_ignores_the_scale_of_past_covariances(past):
    scaled = [Experience(e.problem, 50 * e.covariances, e.relative_errors) for e in past[:8]]
    omegas = [
        MetaLearner(width=4, epochs=0).fit(part).covariance(past[9].problem)
        for part in (past[:8], scaled)
    ]
    np.testing.assert_allclose(*omegas, atol=1e-4)
    np.testing.assert_array_equal(unit_trace(np.zeros((1, 2, 2))), [np.eye(2) / 2])


@pytest.mark.parametrize(("remedies", "rank"), [((), 1), (("rank",), 4)])
def test_a_negative_rho_gives_rank_one_unless_remedied(past, remedies, rank):
    learner = MetaLearner(remedies, epochs=0).fit(past[:1])
    learner._network.weights[3] = -1
    assert np.linalg.matrix_rank(learner.covariance(past[0].problem), 1e-9) == rank


def test_relative_error_exists_when_single_task_learning_is_perfect():
    assert relative_error(0.0, 0.0, 100) == 1
    assert relative_error(0.01, 0.0, 100) == pytest.approx(2)


def test_experience_that_never_varies_relates_no_tasks(past):
    flat = [Experience(e.problem, e.covariances, np.ones(11)) for e in past[:3]]
    learner = MetaLearner(epochs=0).fit(flat)
    np.testing.assert_allclose(learner.covariance(past[0].problem), np.eye(4) / 4)
    assert learner.score(flat) == 0


def test_sparse_and_dense_features_agree_and_task_order_does_not_matter(improved):
    problem = draw(99)[0]
    backwards = Problem([sparse.csr_array(x) for x in problem.features[::-1]], problem.targets)
    np.testing.assert_allclose(
        improved.covariance(backwards)[::-1, ::-1], improved.covariance(problem), atol=1e-5
    )


def test_fitting_is_seeded_and_leaves_torchs_generator_alone(past):
    before = torch.get_rng_state()
    first, again, other = (
        MetaLearner((), width=3, epochs=1, seed=seed).fit(past[:3]).embed(past[0].problem)
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


@pytest.mark.parametrize("which", ["plain", "improved"])
def test_save_and_load(which, request, tmp_path):
    learner, problem = request.getfixturevalue(which), draw(99)[0]
    learner.save(tmp_path / "learner.safetensors")
    loaded = MetaLearner.load(tmp_path / "learner.safetensors")
    np.testing.assert_array_equal(loaded.covariance(problem), learner.covariance(problem))
    assert tuple(loaded.remedies) == learner.remedies


def test_load_refuses_other_files(improved, tmp_path):
    path = tmp_path / "learner.safetensors"
    with pytest.raises(InputError, match="not a readable"):
        MetaLearner.load(path)
    improved.save(path)
    with safe_open(path, "pt") as file:
        header = json.loads(file.metadata()["mtlbook"]) | {"version": 99}
    save_file(load_file(path), tmp_path / "newer", {"mtlbook": json.dumps(header)})
    with pytest.raises(InputError, match="version 99"):
        MetaLearner.load(tmp_path / "newer")
    (tmp_path / "cut").write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="not a readable"):
        MetaLearner.load(tmp_path / "cut")


@pytest.mark.parametrize(
    "setting", [{"remedies": "link"}, {"remedies": ["luck"]}, {"width": 0}, {"epochs": 1.5}]
)
def test_bad_settings_are_named(setting, past):
    with pytest.raises(ValueError, match=next(iter(setting))):
        MetaLearner(**setting).fit(past[:1])


def test_bad_input_is_named(improved, past):
    problem = past[0].problem
    with pytest.raises(NotFittedError):
        MetaLearner().covariance(problem)
    with pytest.raises(ValueError, match="empty"):
        MetaLearner().fit([])
    with pytest.raises(ValueError, match="2 features"):
        improved.covariance(Problem([np.eye(2)], [[1, -1]]))
    with pytest.raises(ValueError, match=r"\(k, 4, 4\)"):
        Experience(problem, np.ones((1, 3, 3)), [1.0])
    with pytest.raises(ValueError, match="relative_errors"):
        Experience(problem, np.ones((1, 4, 4)), [np.nan])
    with pytest.raises(ValueError, match=r"\+1 or -1"):
        gather_experience(*[Problem([np.eye(2)], [[0, 1]])] * 2)


def test_importing_the_package_does_not_import_torch():
    code = "import sys, mtlbook.l2mt, mtlbook.studies; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_columns_must_keep_their_order_also_after_saving(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 10, 3)), [np.tile([1, -1], 5)] * 2
    past, new = (
        Problem([pd.DataFrame(own, columns=[*names]) for own in x], y) for names in ("abc", "cba")
    )
    learner = MetaLearner(epochs=1).fit([gather_experience(past, past, n_probes=2)])
    learner.save(tmp_path / "learner")
    for each in (learner, MetaLearner.load(tmp_path / "learner")):
        assert each.covariance(past).shape == (2, 2)
        with pytest.raises(ValueError, match="another order"):
            each.covariance(new)


@pytest.mark.parametrize("unit", [0.01, 30])
def test_experience_does_not_depend_on_the_features_unit(unit):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, 3, 20, 8))
    y = x @ rng.normal(size=8) + rng.normal(size=x.shape[:3])

    def errors(scale, offset):
        parts = map(Problem, map(list, scale * x + offset), map(list, y))
        return gather_experience(*parts, n_probes=4, regression=True).relative_errors

    np.testing.assert_allclose(errors(unit, 5), errors(1, 0), rtol=1e-3)


def test_experience_on_rows_of_length_one_has_the_usual_strength():
    x = np.random.default_rng(0).normal(size=(2, 3, 20, 8)) + 1
    x /= np.linalg.norm(x, axis=3, keepdims=True)
    parts = [Problem([*rows], [*np.sign(rows[..., 0] - 0.2)]) for rows in x]
    usual, given = (gather_experience(*parts, **how) for how in ({}, {"lambda1s": [0.03]}))
    np.testing.assert_array_equal(usual.relative_errors, given.relative_errors)
