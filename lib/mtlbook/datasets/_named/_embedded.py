"""The small data sets that come with the package."""

import io
import lzma
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mtlbook._files import source_file, sources_dir
from mtlbook.datasets._data import NO_YES, LabelledData
from mtlbook.datasets._user._labelled import read_labelled
from mtlbook.datasets._user._source import TableSource

FASHION_CLASSES = (
    "t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "boot",
)  # fmt: skip


@cache
def fashion_by_class() -> NDArray[np.uint8]:
    """The embedded images, read-only, with shape (10 classes, 1500, 28, 28)."""
    packed = (sources_dir() / "data" / "fashion-mnist.npy.xz").read_bytes()
    images: NDArray[np.uint8] = np.load(io.BytesIO(lzma.decompress(packed)))
    images.flags.writeable = False
    return images


def fashion_mnist() -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The embedded part of Fashion-MNIST: 1,500 images of each class.

    Returns
    -------
    images : ndarray of shape (15000, 28, 28)
        Read-only, in uint8, and sorted by class.
    labels : ndarray of shape (15000,)
        0 to 9 for t-shirt, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag and boot.
    """
    images = fashion_by_class()
    return images.reshape(-1, 28, 28), np.repeat(np.arange(10, dtype=np.int64), images.shape[1])


def yeast() -> LabelledData:
    """2,417 genes with 103 features and 14 functional classes."""
    with np.load(sources_dir() / "data" / "yeast.npz") as file:
        features, labels = file["features"], file["labels"].astype(np.int64)
    return LabelledData(
        features,
        labels,
        tasks=tuple(f"class{t + 1}" for t in range(labels.shape[1])),
        classes=(NO_YES,) * labels.shape[1],
        feature_names=tuple(f"att{j + 1}" for j in range(features.shape[1])),
    )


def adult() -> LabelledData:
    """48,842 census rows with the tasks `income` and `sex`, in the official split."""
    source = TableSource(table=source_file("data/adult.csv.gz"))
    return read_labelled(source, ["income", "sex"])
