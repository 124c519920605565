"""The multitask architectures. NPS is several one-task `SharedTrunk`s, trained apart."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from mtlbook.networks._backbones import Backbone


class Network(nn.Module):
    """A network whose `forward` gives a list of log probabilities, one tensor per head."""

    def loss(self, heads: list[Tensor], labels: Tensor) -> Tensor:
        """The training loss for (n, T) labels, in which -1 counts for nothing."""
        return self.task_losses(heads, labels).sum()

    def task_losses(self, heads: list[Tensor], labels: Tensor) -> Tensor:
        """Each task's mean cross-entropy over the rows that have its label; 0 if none has."""
        totals = [
            functional.nll_loss(head, column, ignore_index=-1, reduction="sum")
            for head, column in zip(heads, labels.T, strict=True)
        ]
        return torch.stack(totals) / (labels >= 0).sum(0).clamp(min=1)


class SharedTrunk(Network):
    """STN: one backbone, and a linear head for each task."""

    def __init__(self, backbone: Backbone, n_classes: Sequence[int]) -> None:
        super().__init__()
        self.backbone = backbone
        self.heads = nn.ModuleList(nn.Linear(backbone.n_features, k) for k in n_classes)

    def forward(self, inputs: Tensor) -> list[Tensor]:
        features = self.backbone(inputs)
        return [head(features).float().log_softmax(1) for head in self.heads]


class JointHead(Network):
    """One softmax over whole label tuples, of shape (n, K_1, ..., K_T)."""

    def __init__(self, backbone: Backbone, n_classes: Sequence[int]) -> None:
        super().__init__()
        self.backbone, self.n_classes = backbone, tuple(n_classes)
        self.head = nn.Linear(backbone.n_features, math.prod(n_classes))

    def forward(self, inputs: Tensor) -> list[Tensor]:
        scores = self.head(self.backbone(inputs)).float()
        return [scores.log_softmax(1).unflatten(1, self.n_classes)]

    def loss(self, heads: list[Tensor], labels: Tensor) -> Tensor:
        (table,) = heads
        rows = torch.arange(len(labels), device=labels.device)
        for column in labels.T:  # take each label's slice, or sum over a missing one
            known = (column >= 0).view(-1, *[1] * (table.ndim - 2))
            table = torch.where(known, table[rows, column], table.logsumexp(1))
        return -table.sum() / (labels >= 0).any(1).sum().clamp(min=1)

    def task_losses(self, heads: list[Tensor], labels: Tensor) -> Tensor:
        (table,) = heads
        marginals = [
            table.movedim(axis, 1).flatten(2).logsumexp(2) for axis in range(1, table.ndim)
        ]
        return super().task_losses(marginals, labels)


class CrossStitch(Network):
    """CSN: one-task networks whose channels are mixed after every stage.

    Each network starts by keeping the share `start` of its own activation.

    Examples
    --------
    At first, each channel takes a tenth of its value from the other network.

    >>> import numpy as np
    >>> from mtlbook.networks import Recipe, make_network
    >>> singles = [make_network("stn", [k], np.zeros((1, 4)), Recipe(width=8)) for k in (2, 3)]
    >>> network = CrossStitch(singles, start=0.9)
    >>> print(network.stitches[0][:, :, 0].detach())
    tensor([[0.9000, 0.1000],
            [0.1000, 0.9000]])
    """

    def __init__(self, networks: Sequence[SharedTrunk], start: float) -> None:
        super().__init__()
        self._columns = list(networks)
        self.columns = nn.ModuleList(networks)
        n = len(networks)
        mix = torch.full((n, n), (1 - start) / (n - 1)).fill_diagonal_(start)
        self.stitches = nn.ParameterList(
            mix[..., None].repeat(1, 1, channels) for channels in networks[0].backbone.channels
        )

    def forward(self, inputs: Tensor) -> list[Tensor]:
        backbones = [column.backbone for column in self._columns]
        states = [backbone.prepare(inputs) for backbone in backbones]
        for depth, stitch in enumerate(self.stitches):
            states = [b.stages[depth](s) for b, s in zip(backbones, states, strict=True)]
            states = [_mix(states, shares) for shares in stitch]
        return [
            column.heads[0](column.backbone.readout(state)).float().log_softmax(1)
            for column, state in zip(self._columns, states, strict=True)
        ]


def _mix(states: list[Tensor], shares: Tensor) -> Tensor:
    """The sum of T activations, weighted per channel by `shares` of shape (T, channels)."""
    shares = shares.view(*shares.shape, *[1] * (states[0].ndim - 2))
    mixed = states[0] * shares[0]
    for state, share in zip(states[1:], shares[1:], strict=True):
        mixed = mixed.addcmul(state, share)
    return mixed
