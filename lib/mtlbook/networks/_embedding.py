"""A frozen model's features for each image, computed once."""

from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from mtlbook._files import atomic, cache_dir, digest
from mtlbook._progress import counted
from mtlbook.datasets import ImageFiles, decode_images, require_unchanged
from mtlbook.networks._backbones._hub_vision import ModelViews, hub_vision
from mtlbook.networks._backbones._resnet import resnet
from mtlbook.networks._batches import Inputs, batches, in_groups
from mtlbook.networks._devices import choose_device
from mtlbook.networks._hub import locate
from mtlbook.networks._recipe import TRAINING_VERSION, Recipe, weights_identity
from mtlbook.networks._training import place


def embed(
    files: ImageFiles,
    backbone: str = "resnet18",
    weights: str = "huggingface",
    image_size: tuple[int, int] | None = (224, 224),
    *,
    bands: int = 4,
    revision: str | None = None,
    device: str = "auto",
    progress: bool = False,
) -> NDArray[np.float32]:
    """Describe each image by a pretrained model's features.

    "resnet18" and "resnet50" give all four stages, averaged in horizontal bands: early stages keep
    colour and late ones shape, and the bands keep how high up a thing is. Any other `backbone` is a
    timm or Hugging Face model. It gives its own summary of the image, and with two or more `bands`
    their means too. With no `image_size`, it also crops and resizes in its own way.

    Returns
    -------
    ndarray of shape (n, d)
        A read-only map of a file in the cache, so it need not fit in memory.
    """
    weights = str(weights)  # a Path will do
    recipe = Recipe(backbone=backbone, weights=weights, image_size=image_size, bands=bands)
    source = locate(backbone, revision)[1] if recipe.hub_model else weights_identity(weights)
    recipe = recipe.model_copy(update={"frozen": True, "revision": source, "dropout": 0.0})
    settings = (Path(backbone).name, source, image_size, bands, TRAINING_VERSION)
    path = cache_dir("embeddings") / f"{digest(files.digest, settings)}.npy"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            _write_features(path, files, recipe, choose_device(device), progress)
    features: NDArray[np.float32] = np.load(path, mmap_mode="r")
    return features


def pixels_for(files: ImageFiles, recipe: Recipe) -> Inputs:
    """Image files at the size that a recipe's backbone reads."""
    if recipe.image_size is None:
        return ModelViews(files, recipe)
    return decode_images(files, recipe.image_size)


@torch.no_grad()
def _write_features(
    path: Path, files: ImageFiles, recipe: Recipe, device: torch.device, progress: bool
) -> None:
    pixels = pixels_for(files, recipe)
    network = (hub_vision if recipe.hub_model else resnet)(recipe, pixels.shape[1:], True)
    place(network, device)
    width = network.n_features if recipe.hub_model else recipe.bands * sum(network.channels[1:])
    groups = in_groups(np.arange(pixels.shape[0]), 16 if device.type == "cpu" else 128)
    shown = counted(groups, "Embedding images", progress)
    # Written, not mapped: a full disk is then an error rather than a crash.
    with atomic(path) as scratch, scratch.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (pixels.shape[0], width)}
        np.lib.format.write_array_header_1_0(file, header)
        for _, batch in zip(shown, batches(pixels, groups, device), strict=True):
            stages = network.stage_outputs(batch)
            features = stages[0] if recipe.hub_model else _pool(stages[1:], recipe.bands)
            file.write(features.cpu().numpy().tobytes())
        require_unchanged(files)


def _pool(stages: list[Tensor], bands: int) -> Tensor:
    if stages[0].device.type == "mps":  # which pools only where the bands divide the height
        stages = [stage.cpu() for stage in stages]
    pooled = [functional.adaptive_avg_pool2d(stage, (bands, 1)).flatten(1) for stage in stages]
    # The root tames the long tails of rectified activations before they are standardised.
    return torch.cat(pooled, dim=1).sqrt()
