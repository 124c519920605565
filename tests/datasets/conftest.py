import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image


@pytest.fixture
def real_data():
    """Give the folder of a real data set, or skip the test."""

    def find(name):
        root = os.environ.get("MTLBOOK_DATA")
        if not root or not Path(root, name).is_dir():
            pytest.skip(f"needs {name} in MTLBOOK_DATA")
        return Path(root, name)

    return find


@pytest.fixture
def data_root(tmp_path, monkeypatch):
    """An empty MTLBOOK_DATA."""
    monkeypatch.setenv("MTLBOOK_DATA", str(tmp_path / "sets"))
    return tmp_path / "sets"


@pytest.fixture
def write(tmp_path):
    """Save text, bytes or a frame as a file."""

    def save(content, name="table.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def photo():
    """Save a small image of noise, which differs from every other."""
    rng = np.random.default_rng(0)

    def save(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (24, 16, 3), np.uint8)).save(path)
        return path

    return save


@pytest.fixture
def frame():
    """A clean table with the tasks `hat` and `colour`, and two features."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"{3 * row:03d}" for row in range(42)],
            "hat": ["no", "yes"] * 21,
            "colour": ["café", "navy, dark", "red"] * 14,
            "height": rng.normal(size=42).round(2),
            "price": rng.uniform(100, 9000, 42).round(2),
        }
    )
