"""The GPU tests and a benchmark: `python tests/benchmarks/gpu.py [DEVICE]`.

It needs no network, no book tools and no outside data, and runs from a clone that is not installed.
It prints the tables for the performance page.
"""

import os
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch

ROOT = Path(__file__).resolve().parents[2]
TESTS = ["tests/networks/test_gpu.py", "tests/networks/test_training.py", "tests/gmtl/test_rule.py"]
SECONDS = 2  # for each figure
LARGE = [
    ("ResNet-18 STN", "stn", "fine-tune", (1280, 3, 256, 256)),
    ("ResNet-50 CSN", "csn", "paper", (640, 3, 256, 256)),
]
SMALL = [
    ("`table`, 100 columns", "stn", "table", (4096, 100)),
    ("`dino`, 1,920 features", "stn", "dino", (4096, 1920)),
    ("`text`, 20,000 words", "stn", "text", (2048, 20_000)),
    ("`convnet`, 36 × 36", "stn", "convnet", (4096, 1, 36, 36)),
]


def loops(architecture, preset, shape, device):
    """A bare loop over one batch that is on the device, our epoch, and our prediction."""
    from mtlbook.networks import Recipe, _devices, _training, make_network

    rng, recipe, rows = np.random.default_rng(0), Recipe(preset=preset), np.arange(shape[0])
    inputs, labels = (
        rng.integers(256, size=shape, dtype=np.uint8),
        rng.integers(2, size=(len(rows), 2)),
    )
    inputs = inputs if recipe.trains_on_pixels else inputs / np.float32(255)
    network = make_network(architecture, (2, 2), inputs, recipe)  # random weights
    _training.place(network, device)
    adam = _training.make_optimiser(network, recipe)
    batch, target = (torch.from_numpy(a[: recipe.batch_size]).to(device) for a in (inputs, labels))
    batch = _training.centre_crop(batch, recipe).contiguous()

    def bare():
        network.train()
        for _ in rows[:: recipe.batch_size]:
            with _devices.mixed_precision(device):
                heads = network(batch)
            network.loss(heads, target).backward()
            adam.step()

    def train():
        _training.train_epoch(network, adam, inputs, labels, rows, recipe, rng)

    return bare, train, lambda: _training.infer(network, inputs, rows, recipe)


def in_any_order(loop):
    torch.backends.cudnn.deterministic = False  # until `repeatable` ends
    loop()


def rows_a_second(loop, n_rows, device):
    from mtlbook.networks import repeatable

    def timed():
        start = time.perf_counter()
        with repeatable(0, device):  # on one thread, as in a study
            loop()
        torch.ones(1, device=device).item()  # waits for the device
        return time.perf_counter() - start

    times = [timed()]  # a warm-up, left out below
    while len(times) < 4 or sum(times[1:]) < SECONDS:
        times.append(timed())
    return n_rows / np.median(times[1:])


def show(title, speeds):
    print("|", " | ".join([title, *(f"{speed:,.0f}" for speed in speeds)]), "|", flush=True)


def benchmark(device):
    print("| Network | Bare loop | Training | Training, sums in any order | Predicting |")
    print("|---|--:|--:|--:|--:|")
    for title, architecture, preset, shape in LARGE if device.type != "cpu" else []:
        bare, train, predict = loops(architecture, preset, shape, device)
        each = bare, train, partial(in_any_order, train), predict
        show(title, [rows_a_second(loop, shape[0], device) for loop in each])
    print("\n| Preset | One CPU core | GPU |\n|---|--:|--:|")
    for title, architecture, preset, shape in SMALL:
        each = [
            (loops(architecture, preset, shape, d)[1], d) for d in (torch.device("cpu"), device)
        ]
        show(title, [rows_a_second(train, shape[0], d) for train, d in each])


def main(name="cuda"):
    sys.path.insert(0, str(ROOT / "lib"))
    from mtlbook import InputError, networks

    try:
        device = networks.choose_device(name)
    except InputError as error:
        sys.exit(str(error))
    command = [sys.executable, "-m", "pytest", "-q", "-k", "gpu or cuda or device", *TESTS]
    paths = {"PYTHONPATH": os.pathsep.join(sys.path)}
    tests = subprocess.run(command, cwd=ROOT, env=os.environ | paths)
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"\n{card}, torch {torch.__version__}, in rows a second\n")
    benchmark(device)
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
