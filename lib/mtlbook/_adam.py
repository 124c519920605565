"""Adam, on torch's own kernel.

`torch.optim.Adam` takes the same steps. But it loads torch's compiler, which costs each process two
seconds, and its hooks are a fifth of a small network's step.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

_USUAL: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8}
_USUAL |= {"amsgrad": False, "maximize": False}


class Adam:
    """`parts` pairs weights with their learning rate. `state` has an entry for each weight."""

    def __init__(self, parts: Sequence[tuple[Iterable[Tensor], float]], decay: float = 0.0) -> None:
        self.rates, self.decay = [rate for _, rate in parts], decay
        self.groups = [[(weight, _start(weight)) for weight in weights] for weights, _ in parts]
        self.state = [state for group in self.groups for _, state in group]
        self._dense = all(is_dense(weight) for group in self.groups for weight, _ in group)

    @torch.no_grad()
    def step(self) -> None:
        """Move the weights that have a gradient, and forget it."""
        for group, rate in zip(self.groups, self.rates, strict=True):
            moving = [(w, w.grad, *state.values()) for w, state in group if w.grad is not None]
            weights, gradients, means, squares, steps = map(list, zip(*moving, strict=True))
            fused = self._dense and weights[0].device.type in ("cpu", "cuda")
            given: dict[str, Any] = {"lr": rate, "weight_decay": self.decay, "fused": fused}
            adam(weights, gradients, means, squares, [], steps, **given, **_USUAL)
            for weight in weights:
                weight.grad = None


def is_dense(weight: Tensor) -> bool:
    """Whether it has no gaps in memory, as a slice has. The fused kernel would step into those."""
    return weight.stride() == torch.empty_like(weight, device="meta").stride()


def _start(weight: Tensor) -> dict[str, Tensor]:
    step = torch.zeros((), device=weight.device if weight.is_cuda else "cpu")
    return {
        "exp_avg": torch.zeros_like(weight),
        "exp_avg_sq": torch.zeros_like(weight),
        "step": step,
    }
