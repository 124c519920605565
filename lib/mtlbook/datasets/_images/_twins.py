"""Photos that are nearly the same, and so must not lie on both sides of a split."""

import numpy as np
from numpy.typing import NDArray

from mtlbook._compute import blocks
from mtlbook.datasets._data import ImageFiles
from mtlbook.datasets._images._decoding import decode_images

SIZE = (32, 32)
MOST_IMAGES = 20_000  # every pair is compared
NEIGHBOURS = 5
# The likeness of two street photos passes 0.6 only for one shot, but that of two shoes on white
# does easily. So a set gets the lowest of these at which no large group forms.
LIKENESSES = (0.6, 0.7, 0.8, 0.9, 0.93, 0.96, 0.99)
LARGEST_SHARE, LARGEST_SMALL_GROUP = 0.005, 4
# A burst of shots may be larger. Its images are all alike, and not only each like the next.
LARGEST_BURST = 0.1
UNSEARCHED = (
    "Warning: {}, so near twins may lie in different splits, and flatter every score. If several "
    "images show one thing, set group_column."
)


def near_twins(files: ImageFiles) -> tuple[NDArray[np.int64], list[str]]:
    """A number for each image, shared by those whose edges match, and notes on any left apart."""
    from scipy.sparse import coo_array, csgraph

    n = len(files)
    if not NEIGHBOURS < n <= MOST_IMAGES:
        too_many = UNSEARCHED.format(f"only sets of up to {MOST_IMAGES:,} images are compared")
        return np.arange(n), [too_many] * (n > MOST_IMAGES)
    grey = decode_images(files, SIZE)[:].mean(axis=1, dtype=np.float32)
    edges = np.hstack([np.diff(grey, axis=axis).reshape(n, -1) for axis in (1, 2)])
    edges /= np.linalg.norm(edges, axis=1, keepdims=True).clip(min=1e-6)
    nearest, likeness = np.empty((n, NEIGHBOURS), np.int64), np.empty((n, NEIGHBOURS))
    for rows in blocks(n, n, 2**23):
        cosines = edges[rows] @ edges.T
        nearest[rows] = np.argpartition(-cosines, NEIGHBOURS)[:, :NEIGHBOURS]
        likeness[rows] = np.take_along_axis(cosines, nearest[rows], axis=1)
    for least in LIKENESSES:
        own, rank = np.nonzero(likeness > least)
        links = coo_array((np.ones(len(own)), (own, nearest[own, rank])), shape=(n, n))
        groups = csgraph.connected_components(links, directed=False)[1]
        sizes, sums = np.bincount(groups), coo_array((np.ones(n), (groups, np.arange(n)))) @ edges
        # A sum of unit vectors, squared, adds up the likenesses of all their pairs.
        alike = (sums**2).sum(axis=1) - sizes > least * sizes * (sizes - 1)
        is_small = sizes <= max(LARGEST_SHARE * n, LARGEST_SMALL_GROUP)
        if (kept := (is_small | (alike & (sizes <= LARGEST_BURST * n)))[groups]).all():
            return np.asarray(groups, np.int64), []
    apart = UNSEARCHED.format(f"{(~kept).sum():,} images are too much alike to be kept together")
    return np.unique(np.where(kept, groups, n + np.arange(n)), return_inverse=True)[1], [apart]
