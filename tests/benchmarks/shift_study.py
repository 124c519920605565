"""Time the shift study against the authors' procedure, and show how inference scales.

    python tests/benchmarks/shift_study.py [--cpu]

The baseline runs on a few shifts, and on 100 x 64 a share of the rows, and is scaled up. Its
answers are checked against the library's. Both sides get the best of five runs. `--cpu` counts
processor time, for a busy machine.
"""

import sys
import time
import tracemalloc

import numpy as np
from scipy.special import log_softmax, softmax
from scipy.stats import weightedtau
from sklearn.metrics import accuracy_score

from mtlbook import gmtl

N_ROWS, N_SHIFTS, ALPHAS = 20_000, 1000, np.linspace(0, 1, 11)
BASELINE_SHIFTS, BASELINE_SCORES = 10, 16_000_000
TARGETS = {(2, 2): 3000, (100, 64): 400}
clock = time.process_time if "--cpu" in sys.argv else time.perf_counter


def problem(shape):
    """Long-tailed dependent labels, and float32 heads that are right about 3 times in 4."""
    rng = np.random.default_rng(0)
    truth = softmax(rng.normal(0, 2 if np.prod(shape) > 4 else 1, np.prod(shape)))
    cells = rng.choice(truth.size, 6 * N_ROWS, p=truth)
    labels = np.transpose(np.unravel_index(cells, shape))
    prior, labels = gmtl.joint_prior(labels[N_ROWS:], shape), labels[:N_ROWS]
    log_probs = []
    for task, size in enumerate(shape):
        signal = 1.0 if size == 2 else 3.1
        evidence = rng.normal(size=(N_ROWS, size)) + signal * np.eye(size)[labels[:, task]]
        logits = signal * evidence + np.log(prior.sum(axis=1 - task))
        log_probs.append(log_softmax(logits, axis=1).astype(np.float32))
    return log_probs, labels, prior


def timed(function, *arguments, repeats=5):
    times = []
    for _ in range(repeats):
        start = clock()
        result = function(*arguments)
        times.append(clock() - start)
    return result, min(times)


def plain_predictions(log_probs, prior):
    first, second = (head.astype(np.float64) for head in log_probs)
    predictions = []
    for alpha in ALPHAS:
        scores = first[:, :, None] + second[:, None, :] - alpha * np.log(prior)
        predictions.append([np.unravel_index(row.argmax(), prior.shape) for row in scores])
    return np.array(predictions)


def plain_shifts(prior, n):
    rng, shifts = np.random.default_rng(0), []
    for _ in range(n):
        log_q = np.log(prior).ravel()
        pairs = rng.choice(prior.size, (int(rng.uniform(0, 0.5) * prior.size), 2), replace=False)
        log_q[pairs] = log_q[pairs[:, ::-1]]
        shifts.append(softmax(log_q + rng.normal(0, rng.uniform(1e-12, 5), prior.size)))
    return shifts


def plain_taus(prior, shifts):
    return [weightedtau(np.log(prior).ravel(), np.log(q).ravel()).statistic for q in shifts]


def plain_accuracies(labels, predictions, prior, shifts):
    table = []
    for q in shifts:
        weights = np.array([q[tuple(row)] / prior[tuple(row)] for row in labels])
        table.append(
            [accuracy_score(labels[:, 0], p[:, 0], sample_weight=weights) for p in predictions]
        )
    return table


def compare(shape):
    log_probs, labels, prior = problem(shape)
    predictions, predicting = timed(gmtl.predict, log_probs, prior, ALPHAS)
    shifts, drawing = timed(gmtl.sample_shifts, prior, N_SHIFTS)
    taus, ranking = timed(gmtl.weighted_tau, prior, shifts)
    table, scoring = timed(gmtl.shifted_accuracy, labels, predictions, prior, shifts)

    rows, few = min(N_ROWS, BASELINE_SCORES // prior.size), shifts[:BASELINE_SHIFTS]
    plain = [
        timed(plain_predictions, [head[:rows] for head in log_probs], prior),
        timed(plain_shifts, prior, len(few)),
        timed(plain_taus, prior, few),
        timed(plain_accuracies, labels, predictions, prior, few),
    ]
    np.testing.assert_array_equal(plain[0][0], predictions[:, :rows])
    np.testing.assert_allclose(plain[2][0], taus[: len(few)], atol=1e-12)
    np.testing.assert_allclose(plain[3][0], table[: len(few)], atol=1e-12)

    scales = [N_ROWS / rows] + [N_SHIFTS / len(few)] * 3
    baseline = [seconds * scale for (_, seconds), scale in zip(plain, scales, strict=True)]
    ours = [predicting, drawing, ranking, scoring]
    steps = ["`predict`", "`sample_shifts`", "`weighted_tau`", "`shifted_accuracy`"]
    lines = [*zip(steps, baseline, ours, strict=True)]
    lines.append((f"**all** (target {TARGETS[shape]:,} ×)", sum(baseline), sum(ours)))
    for step, slow, fast in lines:
        print(
            f"| {shape[0]} × {shape[1]} | {step} | {slow:.2f} | {fast:.4f} | {slow / fast:,.0f} × |"
        )


def scale(shape):
    log_probs, _, prior = problem(shape)
    for times in (1, 10, 100):
        heads = [np.tile(head, (times, 1)) for head in log_probs]
        tracemalloc.start()
        predictions, seconds = timed(gmtl.predict, heads, prior, ALPHAS, repeats=1)
        extra = tracemalloc.get_traced_memory()[1] - predictions.nbytes
        tracemalloc.stop()
        held = predictions.nbytes + sum(head.nbytes for head in heads)
        print(f"| {times * N_ROWS:,} | {seconds:.2f} | {held / 1e6:,.0f} | {extra / 1e6:.0f} |")


if __name__ == "__main__":
    print(f"{N_ROWS:,} examples, {len(ALPHAS)} alphas, {N_SHIFTS:,} shifts; {clock.__name__}\n")
    print("| Grid | Step | Baseline (s) | mtlbook (s) | Speed-up |\n|---|---|--:|--:|--:|")
    for grid in TARGETS:
        compare(grid)
    print("\n| Rows on 100 × 64 | `predict` (s) | Inputs and outputs (MB) | Peak beyond (MB) |")
    print("|--:|--:|--:|--:|")
    scale((100, 64))
