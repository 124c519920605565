"""Moving rows of inputs to a device, and augmenting images there."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mtlbook.networks._recipe import Recipe

Rows = NDArray[np.int64]


class Inputs(Protocol):
    """Features or pixels that can be read by row, in memory or from disk."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Rows, /) -> NDArray[Any]: ...


def in_groups(rows: Rows, size: int) -> list[Rows]:
    """Groups of at most `size` rows, evened out so that batch norm meets no lone last row."""
    return np.array_split(rows, max(1, -(-len(rows) // size)))


def batches(inputs: Inputs, groups: list[Rows], device: torch.device) -> Iterator[Tensor]:
    """Each group's inputs on the device. A GPU's next batch is read while it computes."""
    pinned = device.type == "cuda"  # unpinned memory may be reused before a copy has ended

    def read(rows: Rows) -> Tensor:
        batch = torch.from_numpy(np.require(inputs[rows], requirements=["C", "W"]))
        batch = batch.float() if batch.dtype == torch.float64 else batch
        return batch.pin_memory() if pinned else batch

    if device.type == "cpu":
        yield from map(read, groups)
        return
    with ThreadPoolExecutor(1) as reader:
        upcoming = reader.submit(read, groups[0])
        for rows in groups[1:]:
            ready, upcoming = upcoming, reader.submit(read, rows)
            yield ready.result().to(device, non_blocking=pinned)
        yield upcoming.result().to(device, non_blocking=pinned)


def augment(images: Tensor, recipe: Recipe, rng: np.random.Generator) -> Tensor:
    """Give each image its own random crop and flip, where the recipe has them."""
    if not (recipe.crop or recipe.flip):
        return images
    n, _, *size = images.shape
    height, width = recipe.crop or size
    rows = rng.integers(size[0] - height + 1, size=(n, 1)) + np.arange(height)
    columns = rng.integers(size[1] - width + 1, size=(n, 1)) + np.arange(width)
    if recipe.flip:
        columns = np.where(rng.random((n, 1)) < 0.5, columns[:, ::-1], columns)
    which, down, across = (
        torch.as_tensor(index).to(images.device, non_blocking=images.is_cuda)
        for index in (np.arange(n)[:, None, None], rows[:, :, None], columns[:, None, :])
    )
    return images[which, :, down, across].permute(0, 3, 1, 2)


def centre_crop(images: Tensor, recipe: Recipe) -> Tensor:
    """The view that validation, testing and prediction get."""
    for axis, length in enumerate(recipe.crop or (), start=2):
        images = images.narrow(axis, (images.shape[axis] - length) // 2, length)
    return images
