"""The one training loop, for every architecture and device."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.functional import nll_loss
from tqdm import tqdm

from mtlbook._adam import Adam
from mtlbook._errors import InputError
from mtlbook.datasets import Split
from mtlbook.networks import _checkpoint
from mtlbook.networks._architectures._cross_stitch import CrossStitch
from mtlbook.networks._architectures._network import Network
from mtlbook.networks._backbones._backbone import Backbone
from mtlbook.networks._batches import Inputs, Rows, augment, batches, centre_crop, in_groups
from mtlbook.networks._checkpoint import Best
from mtlbook.networks._devices import mixed_precision, repeatable
from mtlbook.networks._recipe import Recipe

# Writing after every epoch would take a small network longer than the epoch.
CHECKPOINT_SECONDS = 10.0


def train(
    network: Network,
    inputs: Inputs,
    labels: NDArray[np.int64],
    split: Split,
    recipe: Recipe,
    *,
    seed: int = 0,
    device: torch.device | str = "cpu",
    roles: Sequence[int] | None = None,
    validation_weights: NDArray[np.float64] | None = None,
    checkpoint: Path | None = None,
    progress: bool = False,
) -> dict[int, Best]:
    """Train with Adam on a cosine schedule, stopping early on each main task in turn.

    The main task only decides when to stop, so one run serves every role: a task's best
    weights are frozen when its patience runs out, while training goes on for the others.

    Parameters
    ----------
    inputs : array of shape (n, ...)
    labels : ndarray of shape (n, T)
        -1 marks a missing label.
    roles : sequence of int, optional
        The tasks to treat as main. By default, all.
    validation_weights : ndarray, optional
        How much each validation row counts in the loss that decides when to stop.
    checkpoint : Path, optional
        Where the run's state is kept. A run that finds it carries on, and on a CPU ends with
        the weights of an unbroken run.

    Returns
    -------
    dict
        For each role, its best `weights`, their validation `loss`, and their `epoch`.

    Examples
    --------
    Each task is the sign of one feature.

    >>> import numpy as np
    >>> from mtlbook.datasets import Split
    >>> from mtlbook.networks import Recipe, make_network
    >>> inputs = np.random.default_rng(0).normal(size=(300, 2))
    >>> labels = (inputs > 0).astype(int)
    >>> split = Split(*np.split(np.arange(300), [200, 250]))
    >>> recipe = Recipe(width=16, learning_rate=0.05, epochs=5)
    >>> network = make_network("stn", [2, 2], inputs, recipe, train_rows=split.train)
    >>> best = train(network, inputs, labels, split, recipe)
    >>> [best[role].loss < 0.3 for role in (0, 1)]
    [True, True]
    >>> network.load_state_dict(best[0].weights)  # the first task as the main one
    <All keys matched successfully>
    """
    labels = np.asarray(labels).astype(np.int64, casting="same_kind", copy=False)
    roles = _checked_roles(roles, inputs, labels, split)
    if validation_weights is not None and np.shape(validation_weights) != split.validation.shape:
        raise ValueError(
            f"validation_weights must have shape {split.validation.shape}, "
            f"got {np.shape(validation_weights)}"
        )
    device = torch.device(device)
    place(network, device)
    network.zero_grad()
    adam = make_optimiser(network, recipe)
    peak_rates = adam.rates
    epoch, best = 0, {role: Best() for role in roles}
    if checkpoint and checkpoint.exists():
        with suppress(SafetensorError):  # a damaged checkpoint only costs its epochs
            epoch, best = _checkpoint.restore(checkpoint, network, adam)
    labelled = split.train[(labels[split.train] >= 0).any(axis=1)]
    validation_labels = torch.from_numpy(labels[split.validation])
    saved_at = time.monotonic()

    with tqdm(
        total=recipe.epochs, initial=epoch, unit="epoch", leave=False, disable=not progress
    ) as bar:
        while epoch < recipe.epochs and (waiting := _waiting(best, epoch, recipe.patience)):
            done = epoch / recipe.epochs
            adam.rates = [cosine_rate(top, recipe.final_learning_rate, done) for top in peak_rates]
            # Each epoch has a stream of its own, so a checkpoint needs no generator state.
            rng = np.random.default_rng([seed, epoch])
            with repeatable(int(rng.integers(2**32)), device):
                train_epoch(network, adam, inputs, labels, labelled, recipe, rng)
                heads = infer(network, inputs, split.validation, recipe)
                losses = _losses(network, heads, validation_labels, validation_weights)
            epoch += 1
            for role in waiting:
                if losses[role] < best[role].loss:
                    best[role] = Best(losses[role], epoch, _checkpoint.snapshot(network))
            if checkpoint and time.monotonic() - saved_at >= CHECKPOINT_SECONDS:
                _checkpoint.save(checkpoint, epoch, network, adam, best)
                saved_at = time.monotonic()
            bar.update()

    if not all(record.weights for record in best.values()):
        rate = "csn_learning_rate" if isinstance(network, CrossStitch) else "learning_rate"
        raise InputError(
            f"Training diverged: the validation loss was never finite. Lower {rate} "
            f"(now {getattr(recipe, rate)}), or look for extreme feature values."
        )
    return best


def train_epoch(
    network: Network,
    adam: Adam,
    inputs: Inputs,
    labels: NDArray[np.int64],
    rows: Rows,
    recipe: Recipe,
    rng: np.random.Generator,
) -> None:
    """One shuffled pass over `rows`, which never waits for a number from the device."""
    device = next(network.parameters()).device
    network.train()
    order = rng.permutation(rows)
    groups = in_groups(order, recipe.batch_size)
    targets = torch.split(torch.from_numpy(labels[order]).to(device), [len(g) for g in groups])
    for batch, target in zip(batches(inputs, groups, device), targets, strict=True):
        with mixed_precision(device):
            heads = network(augment(batch, recipe, rng))
        torch.autograd.backward(network.loss(heads, target))
        adam.step()


@torch.no_grad()
def infer(network: Network, inputs: Inputs, rows: Rows, recipe: Recipe) -> list[Tensor]:
    """Each head's log probabilities for `rows`, on the CPU.

    Not in bfloat16, whose three digits would tie outputs and make them depend on the device.
    """
    device = next(network.parameters()).device
    network.eval()
    groups = in_groups(rows, 4 * recipe.batch_size)  # no gradients, so more fits
    outputs = [
        [head.cpu() for head in network(centre_crop(batch, recipe))]
        for batch in batches(inputs, groups, device)
    ]
    return [torch.cat(pieces) for pieces in zip(*outputs, strict=True)]


def place(network: torch.nn.Module, device: torch.device) -> None:
    """Move a network, with our convolutions channels-last, which CPUs prefer too."""
    for part in network.to(device).modules():
        if isinstance(part, Backbone) and part.channels_last:
            part.to(memory_format=torch.channels_last)


def cosine_rate(peak: float, final: float, done: float) -> float:
    """The learning rate once the share `done` of the epochs has passed."""
    return final + (peak - final) * (1 + math.cos(math.pi * done)) / 2


def make_optimiser(network: Network, recipe: Recipe) -> Adam:
    """Adam, with a rate of their own for cross-stitch units."""
    parts = [(network.parameters(), recipe.learning_rate)]
    if isinstance(network, CrossStitch):
        parts = [
            (network.columns.parameters(), recipe.csn_learning_rate),
            (network.stitches.parameters(), recipe.stitch_learning_rate),
        ]
    return Adam(parts, recipe.weight_decay)


def _losses(
    network: Network, heads: list[Tensor], labels: Tensor, weights: NDArray[np.float64] | None
) -> list[float]:
    if weights is None:
        return network.task_losses(heads, labels).tolist()
    each = zip(network.marginals(heads), labels.T, strict=True)
    by_row = torch.stack([nll_loss(*task, ignore_index=-1, reduction="none") for task in each])
    return [*map(float, by_row.numpy() @ weights / (weights @ (labels.numpy() >= 0)).clip(1e-12))]


def _checked_roles(
    roles: Sequence[int] | None, inputs: Inputs, labels: NDArray[np.int64], split: Split
) -> Sequence[int]:
    if labels.ndim != 2 or len(labels) != inputs.shape[0]:
        raise ValueError(f"labels must have shape ({inputs.shape[0]}, tasks), got {labels.shape}")
    tasks = range(labels.shape[1])
    for role in roles or tasks:
        if role not in tasks:
            raise ValueError(f"roles must be from 0 to {tasks[-1]}, got {roles}")
        # Its loss would be 0 throughout, and the first epoch would pass for the best.
        if (labels[split.validation, role] < 0).all():
            raise ValueError(f"labels has no validation label for task {role} to stop on")
    return roles or tasks


def _waiting(best: dict[int, Best], epoch: int, patience: int) -> list[int]:
    return [role for role, record in best.items() if epoch - record.epoch < patience]
