"""What training several small networks as one model would gain, and whether weights would change.

    python tests/benchmarks/batched.py

The batched side is a best case: no data is read, and no network stops before the others.
"""

import time

import numpy as np
import torch
from torch.nn.functional import nll_loss

from mtlbook._adam import Adam
from mtlbook.networks import Recipe, make_network
from mtlbook.networks._training import make_optimiser, train_epoch

FEATURES, BATCH, STEPS = 64, 64, 500


def ours(recipe):
    inputs = np.random.default_rng(0).normal(size=(BATCH * STEPS, FEATURES)).astype(np.float32)
    labels, rows = (inputs[:, :1] > 0).astype(int), np.arange(len(inputs))
    network = make_network("stn", [2], inputs, recipe, train_rows=rows)
    adam, start = make_optimiser(network, recipe), time.process_time()
    train_epoch(network, adam, inputs, labels, rows, recipe, np.random.default_rng(0))
    return (time.process_time() - start) / STEPS


def batched(recipe, company):
    """The time of one network's step, and the first network's weights."""
    streams = [torch.Generator().manual_seed(seed) for seed in range(company)]
    width, kept = recipe.width, 1 - recipe.dropout

    def drawn(draw, *shape):
        return torch.stack([draw(shape, generator=stream) for stream in streams])

    sizes = [(FEATURES, width), (width, width), (width, 2)]
    layers = [[drawn(torch.randn, k, out) / 20 for k in (1, n)] for n, out in sizes]
    weights = [each.requires_grad_() for layer in layers for each in layer]
    inputs, adam = drawn(torch.randn, BATCH, FEATURES), Adam([(weights, recipe.learning_rate)])
    labels, start = (inputs[..., 0] > 0).long().flatten(), time.process_time()
    for _ in range(STEPS):
        hidden = inputs
        for bias, weight in layers[:-1]:
            dropout = drawn(torch.rand, BATCH, width).lt_(kept).div_(kept)
            hidden = bias.baddbmm(hidden, weight).relu() * dropout
        scores = layers[-1][0].baddbmm(hidden, layers[-1][1]).log_softmax(2).flatten(0, 1)
        (nll_loss(scores, labels, reduction="sum") / BATCH).backward()
        adam.step()
    return (time.process_time() - start) / STEPS / company, [each[0] for each in weights]


if __name__ == "__main__":
    torch.set_num_threads(1)
    for preset in ("mlp", "table"):
        recipe = Recipe(preset=preset, batch_size=BATCH)
        step, alone = min(ours(recipe) for _ in range(3)), batched(recipe, 1)[1]
        for company in (5, 20):
            times, weights = zip(*(batched(recipe, company) for _ in range(3)), strict=True)
            same = all(map(torch.equal, alone, weights[0]))
            print(f"{preset}, {company} at once: {step / min(times):.1f} ×; same weights: {same}")
