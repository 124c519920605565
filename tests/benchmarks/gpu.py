"""The GPU tests and a benchmark: `python tests/benchmarks/gpu.py [DEVICE]`.

It needs no network, no book tools and no outside data, and runs from a clone that is not installed.
It prints the table for the performance page.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

ROOT = Path(__file__).resolve().parents[2]
TESTS = ["tests/networks/test_training.py", "tests/gmtl/test_rule.py"]
SECONDS = 20  # for each side of each row


def images_a_second(step, n_images, device):
    def timed():
        start = time.perf_counter()
        step()
        torch.ones(1, device=device).item()  # waits for the device
        return time.perf_counter() - start

    times = [timed()]  # a warm-up, left out below
    while len(times) < 2 or sum(times[1:]) < SECONDS:
        times.append(timed())
    return n_images / np.median(times[1:])


def speeds(architecture, recipe, shape, n_batches, device):
    """Images a second in a bare loop over one batch that is on the device, and in our epoch."""
    from mtlbook.networks import _devices, _training, make_network

    rng, n = np.random.default_rng(0), n_batches * recipe.batch_size
    inputs, labels = (
        rng.integers(256, size=(n, *shape), dtype=np.uint8),
        rng.integers(2, size=(n, 2)),
    )
    network = make_network(architecture, (2, 2), inputs, recipe).train()  # random weights
    _training.place(network, device)
    adam = _training.make_optimiser(network, recipe)
    batch, target = (torch.from_numpy(a[: recipe.batch_size]).to(device) for a in (inputs, labels))
    batch = _training.centre_crop(batch, recipe).contiguous()

    def bare():
        for _ in range(n_batches):
            with _devices.mixed_precision(device):
                heads = network(batch)
            network.loss(heads, target).backward()
            adam.step()

    def ours():
        _training.train_epoch(network, adam, inputs, labels, np.arange(n), recipe, rng)

    return [images_a_second(step, n, device) for step in (bare, ours)]


def main(name="cuda"):
    sys.path.insert(0, str(ROOT / "lib"))
    from mtlbook import InputError, networks

    try:
        device = networks.choose_device(name)
    except InputError as error:
        sys.exit(str(error))
    command = [sys.executable, "-m", "pytest", "-q", "-k", "gpu or cuda or device", *TESTS]
    tests = subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(ROOT / "lib")})
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    print(f"\n{card}, torch {torch.__version__}\n")
    print("| Network | Bare loop, images/s | Ours | Share |\n|---|--:|--:|--:|")
    rows = [("ConvNet STN, 36 × 36", "stn", "convnet", (1, 36, 36), 100)]
    if device.type != "cpu":
        rows += [
            ("ResNet-18 STN, 224 × 224", "stn", "fine-tune", (3, 256, 256), 20),
            ("ResNet-50 CSN, 224 × 224", "csn", "paper", (3, 256, 256), 10),
        ]
    for title, architecture, preset, shape, n_batches in rows:
        bare, ours = speeds(architecture, networks.Recipe(preset=preset), shape, n_batches, device)
        print(f"| {title} | {bare:,.0f} | {ours:,.0f} | {ours / bare:.0%} |")
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main(*sys.argv[1:])
