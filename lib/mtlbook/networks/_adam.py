"""Adam, on torch's own kernel.

`torch.optim.Adam` takes the same steps. But it loads torch's compiler, which costs each process two
seconds, and its hooks are a fifth of a small network's step.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from mtlbook.networks._architectures._cross_stitch import CrossStitch
from mtlbook.networks._architectures._network import Network
from mtlbook.networks._recipe import Recipe

_USUAL: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
_USUAL |= {"amsgrad": False, "maximize": False}


class Adam:
    """Cross-stitch units have a rate of their own. `state` has an entry for each weight."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        parts: list[tuple[nn.Module, float]] = [(network, recipe.learning_rate)]
        if isinstance(network, CrossStitch):
            rates = recipe.csn_learning_rate, recipe.stitch_learning_rate
            parts = list(zip((network.columns, network.stitches), rates, strict=True))
        self.rates, self.decay = [rate for _, rate in parts], recipe.weight_decay
        self.groups = [[(w, _start(w)) for w in part.parameters()] for part, _ in parts]
        self.state = [state for group in self.groups for _, state in group]

    @torch.no_grad()
    def step(self) -> None:
        """Move the weights that have a gradient, and forget it."""
        for group, rate in zip(self.groups, self.rates, strict=True):
            moving = [(w, w.grad, *state.values()) for w, state in group if w.grad is not None]
            weights, gradients, means, squares, steps = map(list, zip(*moving, strict=True))
            fused = weights[0].device.type in ("cpu", "cuda")
            given = _USUAL | {"lr": rate, "weight_decay": self.decay, "fused": fused}
            adam(weights, gradients, means, squares, [], steps, **given)
            for weight in weights:
                weight.grad = None


def _start(weight: Tensor) -> dict[str, Tensor]:
    step = torch.zeros((), device=weight.device if weight.is_cuda else "cpu")
    return {
        "exp_avg": torch.zeros_like(weight),
        "exp_avg_sq": torch.zeros_like(weight),
        "step": step,
    }
