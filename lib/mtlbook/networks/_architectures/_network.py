"""What training asks of every architecture."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Network(nn.Module):
    """A network whose `forward` gives a list of log probabilities, one tensor per head."""

    def loss(self, heads: list[Tensor], labels: Tensor) -> Tensor:
        """The training loss for (n, T) labels, in which -1 counts for nothing."""
        return self.task_losses(heads, labels).sum()

    def task_losses(self, heads: list[Tensor], labels: Tensor) -> Tensor:
        """Each task's mean cross-entropy over the rows that have its label; 0 if none has."""
        totals = [
            functional.nll_loss(head, column, ignore_index=-1, reduction="sum")
            for head, column in zip(self.marginals(heads), labels.T, strict=True)
        ]
        return torch.stack(totals) / (labels >= 0).sum(0).clamp(min=1)

    def marginals(self, heads: list[Tensor]) -> list[Tensor]:
        """Each task's own log probabilities."""
        return heads
