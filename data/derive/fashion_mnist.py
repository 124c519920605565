"""Keep the first 1,500 Fashion-MNIST training images of each class, unchanged.

python data/derive/fashion_mnist.py FOLDER

FOLDER holds the original `train-*-ubyte.gz` files. Debian's `dataset-fashion-mnist` installs them.
"""

import gzip
import lzma
import sys
from pathlib import Path

import numpy as np

PER_CLASS = 1500


def read_idx(path: Path, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)


source = Path(sys.argv[1])
images = read_idx(source / "train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
labels = read_idx(source / "train-labels-idx1-ubyte.gz", 8)
by_class = np.stack([images[labels == label][:PER_CLASS] for label in range(10)])
with lzma.open(Path(__file__).parents[1] / "fashion-mnist.npy.xz", "wb") as file:
    np.save(file, by_class)
