from types import SimpleNamespace

import numpy as np
import pytest

from mtlbook.datasets import Split


@pytest.fixture
def toy():
    """Two tasks on six features. The second is noisy, so that it overfits and stops first."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(200, 6)).astype(np.float32)
    noisy = inputs[:, 1] + 2 * rng.normal(size=200)
    labels = np.column_stack([inputs[:, 0] > 0, np.digitize(noisy, [-1, 1])]).astype(np.int64)
    split = Split(np.arange(100), np.arange(100, 150), np.arange(150, 200))
    return SimpleNamespace(inputs=inputs, labels=labels, split=split, n_classes=(2, 3))


@pytest.fixture
def pictures(toy):
    pixels = np.random.default_rng(0).integers(256, size=(200, 3, 12, 12), dtype=np.uint8)
    return SimpleNamespace(**vars(toy) | {"inputs": pixels})
