"""Training speed: `python tests/benchmarks/training.py`.

A whole study against the GMTL authors' arrangement, with the same networks, epochs and one thread:
a run for each role, images decoded in every epoch, and a network pass for each α. Then the training
loop against a bare forward-and-backward loop on batches that are ready.
"""

import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image

from mtlbook import datasets, gmtl, studies
from mtlbook.networks import Recipe, _training, make_network

TASKS = ["a", "b", "c", "d"]
PAIRS = [[0, 1], [0, 2], [3, 0]]
N_IMAGES, SIDE, ALPHAS = 600, 64, np.linspace(0, 1, 11)
RECIPE = {"preset": "convnet", "image_size": (SIDE, SIDE), "width": 32, "epochs": 4, "patience": 4}


@contextmanager
def timed(seconds, name):
    started = time.perf_counter()
    yield
    seconds[name] = time.perf_counter() - started


class DecodedEveryTime:
    def __init__(self, paths):
        self.paths, self.shape = paths, (len(paths), 3, SIDE, SIDE)

    def __getitem__(self, rows):
        images = [Image.open(self.paths[row]).resize((SIDE, SIDE), 2) for row in rows]
        return np.stack(images).transpose(0, 3, 1, 2)


def write_photos(folder):
    """JPEGs of a street photo's size, 171 × 256, with four arbitrary labels each."""
    images, _ = datasets.fashion_mnist()
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(N_IMAGES, 4)), columns=TASKS)
    table["file"] = [f"{row}.jpg" for row in table.index]
    for name in table["file"]:
        colours = images[rng.integers(len(images), size=3)].transpose(1, 2, 0)
        Image.fromarray(colours).resize((171, 256)).save(folder / name)
    table.to_csv(folder / "labels.csv", index=False)
    return {"table": folder / "labels.csv", "images": folder}


def authors_arrangement(source):
    """Like the authors, this trains a task's own network once for all its pairs."""
    data, recipe = datasets.read_labelled(datasets.TableSource(**source), TASKS), Recipe(**RECIPE)
    inputs, split = DecodedEveryTime(data.inputs.paths), datasets.split_rows(data, 0)

    def trained(architecture, tasks, role, starts=()):
        network = make_network(architecture, [2] * len(tasks), inputs, recipe)
        for task, start in enumerate(starts):
            network.columns[task].load_state_dict(start.state_dict())
        best = _training.train(network, inputs, data.labels[:, tasks], split, recipe, roles=[role])
        network.load_state_dict(best[role].weights)
        return network

    singles = [trained("stn", [task], 0) for task in range(len(TASKS))]
    for pair in PAIRS:
        nps, prior = [singles[t] for t in pair], gmtl.joint_prior(data.labels[:, pair], (2, 2))
        methods = [nps]
        for role in (0, 1):
            methods += [[trained("stn", pair, role)], [trained("csn", pair, role, nps)]]
        for networks in methods:
            for alpha in ALPHAS:
                for rows in (split.validation, split.test):
                    heads = [h for n in networks for h in _training.infer(n, inputs, rows, recipe)]
                    gmtl.predict([head.numpy() for head in heads], prior, alpha)


def loop_speeds(recipe, shape, n_batches):
    """Images a second in a whole epoch of the library's loop, and in a bare one."""
    rng, n = np.random.default_rng(0), n_batches * recipe.batch_size
    inputs, labels = (
        rng.integers(256, size=(n, *shape), dtype=np.uint8),
        rng.integers(2, size=(n, 2)),
    )
    network = make_network("stn", (2, 2), inputs, recipe).train()
    _training.place(network, torch.device("cpu"))
    adam = _training.make_optimiser(network, recipe)
    batch, target = (torch.from_numpy(array[: recipe.batch_size]) for array in (inputs, labels))
    batch = _training.centre_crop(batch, recipe).contiguous()
    rounds = []
    for _ in range(4):
        seconds = {}
        with timed(seconds, "ours"):
            _training.train_epoch(network, adam, inputs, labels, np.arange(n), recipe, rng)
        with timed(seconds, "bare"):
            for _ in range(n_batches):
                sum(map(torch.nn.functional.nll_loss, network(batch), target.T)).backward()
                adam.step()
        rounds.append(seconds)
    return n / pd.DataFrame(rounds[1:]).median()


def main():
    torch.set_num_threads(1)
    print("| Network | Bare loop, images/s | Ours | Share |\n|---|---|---|---|")
    for name, recipe, shape, n_batches in [
        ("ConvNet, 36 × 36", Recipe(preset="convnet"), (1, 36, 36), 100),
        (
            "ResNet-18, 64 × 64, augmented",
            Recipe(preset="fine-tune", crop=(64, 64)),
            (3, 72, 72),
            2,
        ),
    ]:
        speed = loop_speeds(recipe, shape, n_batches)
        print(f"| {name} | {speed.bare:,.0f} | {speed.ours:,.0f} | {speed.ours / speed.bare:.0%} |")

    seconds = {}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["MTLBOOK_CACHE"] = f"{scratch}/cache"
        (Path(scratch) / "photos").mkdir()
        source = write_photos(Path(scratch) / "photos")
        pairs = [[TASKS[task] for task in pair] for pair in PAIRS]
        description = {"data": source, "pairs": pairs, "recipe": RECIPE, "seeds": 1}
        with timed(seconds, "ours"):
            studies.run(description, f"{scratch}/study", jobs=1, methods=["nps", "stn", "csn"])
        with timed(seconds, "theirs"):
            authors_arrangement(source)
    print("\n| The authors' arrangement | `mtlbook study` | Speed-up |\n|---|---|---|")
    theirs, ours = seconds["theirs"], seconds["ours"]
    print(f"| {theirs:.0f} s | {ours:.0f} s | {theirs / ours:.1f} × |")


if __name__ == "__main__":
    main()
