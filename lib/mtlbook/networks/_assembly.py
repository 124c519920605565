"""From a recipe to a network, new or with saved weights."""

from collections.abc import Sequence
from pkgutil import resolve_name

import numpy as np
import torch

from mtlbook._errors import unknown
from mtlbook.networks._architectures._cross_stitch import CrossStitch
from mtlbook.networks._architectures._network import Network
from mtlbook.networks._architectures._shared_trunk import SharedTrunk
from mtlbook.networks._backbones._backbone import Backbone, Standardise
from mtlbook.networks._backbones._own_module import MakeModule, own_module
from mtlbook.networks._batches import Inputs, Rows, in_groups
from mtlbook.networks._devices import repeatable
from mtlbook.networks._kinds_of_network import ARCHITECTURES, BACKBONES
from mtlbook.networks._recipe import Recipe


def make_network(
    architecture: str,
    n_classes: Sequence[int],
    inputs: Inputs,
    recipe: Recipe,
    *,
    train_rows: Rows | None = None,
    seed: int = 0,
    backbone: MakeModule | None = None,
) -> Network:
    """Build an `stn`, a `csn` or a `joint-head`. An `stn` with one task is a network of NPS.

    With `train_rows`, the network is ready to train: a ResNet has its ImageNet weights, and an
    MLP standardises features by those rows. Without, it waits for `load_state_dict`. `backbone`
    is a function that makes your own `nn.Module`, in place of the recipe's.

    Examples
    --------
    A joint head gives one table of log probabilities for each row.

    >>> import numpy as np
    >>> import torch
    >>> inputs = np.zeros((5, 4), np.float32)
    >>> for architecture in ("stn", "joint-head"):
    ...     network = make_network(architecture, [2, 3], inputs, Recipe(width=8))
    ...     print([tuple(head.shape) for head in network(torch.from_numpy(inputs))])
    [(5, 2), (5, 3)]
    [(5, 2, 3)]
    """
    if architecture not in ARCHITECTURES:
        raise unknown("architecture", architecture, ARCHITECTURES)
    if architecture == "csn" and len(n_classes) < 2:
        raise ValueError(f"n_classes must have two or more tasks for a csn, got {n_classes}")
    if not backbone and len(inputs.shape) != (4 if recipe.trains_on_pixels else 2):
        shape = "(n, channels, height, width)" if recipe.trains_on_pixels else "(n, features)"
        raise ValueError(f"inputs must have shape {shape} for this recipe, got {inputs.shape}")

    def make_backbone() -> Backbone:
        shape = (inputs.shape[1], *recipe.crop) if recipe.crop else inputs.shape[1:]
        if backbone:
            made = own_module(backbone, shape)
        else:
            kind = BACKBONES["mlp"] if recipe.frozen else recipe.kind
            build = resolve_name(f"mtlbook.networks._backbones.{kind.build}")
            made = build(recipe, shape, train_rows is not None)
        if train_rows is not None and len(shape) == 1 and recipe.standardise:
            made.prepare = _standardiser(inputs, train_rows)
        return made

    with repeatable(seed):
        if architecture == "csn":
            columns = [SharedTrunk(make_backbone(), [k]) for k in n_classes]
            return CrossStitch(columns, recipe.stitch_start)
        assemble = resolve_name(f"mtlbook.networks._architectures.{ARCHITECTURES[architecture]}")
        network: Network = assemble(make_backbone(), n_classes)
        return network


def _standardiser(inputs: Inputs, rows: Rows) -> Standardise:
    """Each feature's mean and spread over `rows`, blanks aside, read a chunk at a time."""
    chunks = in_groups(rows, 1024)
    count = np.maximum(sum((~np.isnan(inputs[chunk])).sum(axis=0) for chunk in chunks), 1)
    mean = sum(np.nansum(inputs[chunk], axis=0, dtype=np.float64) for chunk in chunks) / count
    variance = sum(np.nansum((inputs[chunk] - mean) ** 2, axis=0) for chunk in chunks) / count
    # A feature that is constant in training taught nothing; an infinite scale silences it.
    # In float64, the rounding of its mean leaves it a spread far below what float32 can hold.
    scale = np.where(variance > (1e-12 * mean) ** 2, np.sqrt(variance), np.inf)
    return Standardise(torch.tensor(mean).float(), torch.tensor(scale).float())
