import numpy as np
import pandas as pd
import pytest

from mtlbook import studies


def _shop_table(n, seed):
    """Two dependent tasks with text labels, each partly readable from its own feature."""
    rng = np.random.default_rng(seed)
    hat = rng.random(n) < 0.2
    size = np.where(rng.random(n) < 0.6, 2 * hat, rng.integers(3, size=n))
    return pd.DataFrame(
        {
            "id": [f"{row:04d}" for row in range(n)],
            "a": 2 * hat + rng.normal(size=n),
            "b": 2 * size + rng.normal(size=n),
            "hat": np.where(hat, "yes", "no"),
            "size": np.array(["large", "medium", "small"])[size],
        }
    )


@pytest.fixture(scope="session")
def shop_table():
    return _shop_table


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The description of a study that trains in a moment."""
    table = tmp_path_factory.mktemp("shop") / "shop.csv"
    _shop_table(400, seed=0).to_csv(table, index=False)
    return {
        "data": {"table": table},
        "pairs": [["hat", "size"]],
        "seeds": 2,
        "n_shifts": 60,
        "recipe": {"width": 16, "epochs": 6, "learning_rate": 0.02},
    }


@pytest.fixture(scope="session")
def shop_folder(shop, tmp_path_factory):
    """That study, finished. Tests copy it before they write."""
    folder = tmp_path_factory.mktemp("finished")
    studies.run(shop, folder, jobs=1)
    return folder
