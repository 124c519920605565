"""The joint head, which needs no factorisation of the labels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mtlbook.networks._architectures._network import Network
from mtlbook.networks._backbones._backbone import Backbone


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

    def marginals(self, heads: list[Tensor]) -> list[Tensor]:
        (table,) = heads
        return [table.movedim(axis, 1).flatten(2).logsumexp(2) for axis in range(1, table.ndim)]
