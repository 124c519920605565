import functools
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.special import logsumexp

from mtlbook import gmtl
from mtlbook.gmtl import _rule

ALPHAS = np.array([0.5, 0, 0.1, 1, 2])
PRIOR = np.array([[0.6, 0.05], [0.1, 0.25]])


def case(shape, seed, tied, n=30):
    """Random heads and a prior. Tied ones use few values, and probability 0 among them."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 3 if tied else 1000, shape)
    heads = [rng.normal(0, 2, (n, size)) for size in shape]
    if tied:
        heads = [rng.choice([0, -np.log(2), -np.inf], head.shape) for head in heads]
        for head in heads:
            head[np.isinf(head).all(axis=1)] = 0
    return heads, counts / counts.sum()


def joint_of(heads):
    return np.array([functools.reduce(np.add.outer, row) for row in zip(*heads, strict=True)])


def plainly(joint, prior, alpha, rule):
    for scores in joint - alpha * np.log(prior):
        if rule == "joint" or prior.ndim == 1:
            yield np.unravel_index(scores.argmax(), prior.shape)
        else:
            sums = [
                logsumexp(np.moveaxis(scores, task, 0).reshape(size, -1), axis=1)
                for task, size in enumerate(prior.shape)
            ]
            yield [np.argmax(each >= each.max() - 1e-12) for each in sums]


@pytest.mark.parametrize(
    ("rule", "threshold"), [("joint", 0), ("joint", np.inf), ("marginal", np.inf)]
)
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=3), st.integers(0, 999), st.booleans())
def test_every_route_equals_brute_force(rule, threshold, shape, seed, tied):
    heads, prior = case(shape, seed, tied, n=8 if rule == "marginal" else 60)
    joint = joint_of(heads)
    expected = [list(plainly(joint, prior, alpha, rule)) for alpha in ALPHAS]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_rule, "WORTH_COMPILING", threshold)
        np.testing.assert_array_equal(gmtl.predict(heads, prior, ALPHAS, rule), expected)
        np.testing.assert_array_equal(gmtl.predict_joint(joint, prior, ALPHAS, rule), expected)


def test_many_blocks_in_threads_of_read_only_fortran_arrays(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    heads, prior = case((100, 3), 0, tied=False, n=6000)
    expected = (joint_of(heads) - np.log(prior)).reshape(6000, -1).argmax(axis=1)
    heads = [np.asfortranarray(head) for head in heads]
    for head in heads:
        head.flags.writeable = False
    found = gmtl.predict(heads, np.asfortranarray(prior), 1)
    np.testing.assert_array_equal(found @ [3, 1], expected)


@pytest.mark.parametrize("rule", ["joint", "marginal"])
@pytest.mark.parametrize("n", [50, 9000])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_tensors_are_decided_on_their_device(rule, n, device):
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    heads, prior = case((3, 5), 1, tied=True, n=n)
    heads = [head.astype(np.float32) for head in heads]
    tensors = [torch.tensor(head, device=device, requires_grad=True) for head in heads]
    found = gmtl.predict(tensors, torch.tensor(prior, device=device), ALPHAS, rule)
    assert found.device.type == device
    np.testing.assert_array_equal(found.cpu(), gmtl.predict(heads, prior, ALPHAS, rule))
    joint = tensors[0][:, :, None].bfloat16() + tensors[1][:, None, :].bfloat16()
    expected = gmtl.predict_joint(joint.detach().float().cpu().numpy(), prior, ALPHAS, rule)
    np.testing.assert_array_equal(gmtl.predict_joint(joint, prior, ALPHAS, rule).cpu(), expected)


@pytest.mark.parametrize("rule", ["joint", "marginal"])
def test_extreme_scores(rule):
    heads = [np.float32([[0, -200], [-np.inf, 0]]), np.float32([[-200, 0], [0, -np.inf]])]
    assert gmtl.predict(heads, PRIOR, 1, rule).tolist() == [[0, 1], [1, 0]]
    lopsided = np.array([[1e-300, 0.25], [0.25, 0.5]])
    assert gmtl.predict(heads, lopsided, 2, rule).tolist() == [[0, 0], [1, 0]]


def test_summing_out_can_differ_from_the_best_cell():
    heads, prior = [np.zeros((1, 2))] * 2, [[0.15, 0.45], [0.2, 0.2]]
    assert gmtl.predict(heads, prior, 1)[0, 0] == 0
    assert gmtl.predict(heads, prior, 1, rule="marginal")[0, 0] == 1


def test_no_rows():
    assert gmtl.predict([np.zeros((0, 2))] * 2, PRIOR, [0, 1]).shape == (2, 0, 2)


@pytest.mark.parametrize("rule", ["joint", "marginal"])
def test_memory_stays_far_below_the_joint_table(rule):
    heads, prior = case((100, 64), 0, tied=False, n=8000)
    gmtl.predict([head[:100] for head in heads], prior, 1)  # loads the kernel
    tracemalloc.start()
    gmtl.predict(heads, prior, 1, rule)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8000 * prior.nbytes / 10


GOOD = [np.zeros((4, 3)), np.zeros((4, 5))]
FLAT = np.full((3, 5), 1 / 15)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"prior": FLAT.T}, "prior has shape .5, 3.*transposed"),
        ({"prior": np.eye(3, 5) / 3}, r"prior.*cell \(0, 1\) is 0"),
        ({"prior": np.log(FLAT)}, "not logarithms"),
        ({"prior": FLAT * 2}, "prior must sum to 1"),
        ({"prior": FLAT * np.nan}, "prior holds NaN"),
        ({"log_probs": [GOOD[0], GOOD[1][:3]]}, r"log_probs.*rows, got \(4, 3\)"),
        ({"log_probs": [GOOD[0], GOOD[1] + [0, 0, np.nan, 0, 0]]}, r"log_probs\[1\] holds NaN"),
        ({"log_probs": [GOOD[0] + [0, np.inf, 0], GOOD[1]]}, r"log_probs\[0\] holds \+inf"),
        ({"log_probs": [GOOD[0] - np.inf, GOOD[1]]}, "every class probability 0 in row 0"),
        ({"log_probs": GOOD[:1]}, "list of 2 arrays"),
        ({"log_probs": [GOOD[0][0], GOOD[1][0]]}, r"shape \(n, classes\)"),
        ({"log_probs": [GOOD[0].astype(str), GOOD[1]]}, "must hold numbers"),
        ({"alpha": -1}, "alpha"),
        ({"alpha": [0, np.inf]}, "alpha"),
        ({"alpha": []}, "alpha"),
        ({"rule": "sum"}, "rule must be one of"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(ValueError, match=message):
        gmtl.predict(**{"log_probs": GOOD, "prior": FLAT, "alpha": 1} | change)


def run(code, **environment):
    return subprocess.Popen([sys.executable, "-c", code], env=os.environ | environment)


def test_import_and_small_calls_load_nothing_heavy():
    code = """
import sys
from mtlbook import gmtl
gmtl.predict([[[0.0, 1.0]]], [0.5, 0.5], 1)
assert not {"torch", "numba", "scipy", "pandas", "sklearn"} & set(sys.modules)
"""
    assert run(code).wait() == 0


def test_processes_share_one_cold_cache(tmp_path):
    code = "from mtlbook import gmtl; assert gmtl.weighted_tau(range(20), range(20)) > 0.999"
    processes = [run(code, MTLBOOK_CACHE=str(tmp_path)) for _ in range(2)]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(list(tmp_path.rglob("*_taus*.nbc"))) == 1


def test_an_unusable_cache_still_gives_a_kernel(tmp_path, monkeypatch):
    from mtlbook._compute import compiled

    (tmp_path / "file").touch()
    monkeypatch.setenv("MTLBOOK_CACHE", str(tmp_path / "file"))

    @compiled("void(f8[::1])")
    def fill(out):
        out[0] = 1

    fill(out := np.zeros(1))
    assert out[0] == 1


def test_the_lowest_quantised_logit_is_no_toss_up():
    assert gmtl.predict([np.int8([-128, -127, 127])], [0.9, 0.1], 1).tolist() == [[0], [0], [1]]
