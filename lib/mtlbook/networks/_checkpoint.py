"""The state of a run between two epochs, in one file that holds no code."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from mtlbook._adam import Adam
from mtlbook._files import atomic


@dataclass
class Best:
    """The epoch with the lowest validation loss so far on one task, and its weights."""

    loss: float = float("inf")
    epoch: int = 0
    weights: dict[str, Tensor] = field(default_factory=dict)


def snapshot(network: nn.Module) -> dict[str, Tensor]:
    """A copy of the weights on the CPU, from where they can go to any device."""
    return {name: _on_cpu(tensor) for name, tensor in network.state_dict().items()}


def save(path: Path, epoch: int, network: nn.Module, adam: Adam, best: dict[int, Best]) -> None:
    """Write the state after `epoch` epochs, atomically."""
    parts = {"network": network.state_dict()}
    parts |= {f"adam{index}": state for index, state in enumerate(adam.state)}
    parts |= {f"best{role}": record.weights for role, record in best.items()}
    tensors = {f"{part}/{k}": _on_cpu(v) for part, named in parts.items() for k, v in named.items()}
    progress = {"epoch": epoch, "best": [(r, b.loss, b.epoch) for r, b in best.items()]}
    with atomic(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, {"progress": json.dumps(progress)}))


def restore(path: Path, network: nn.Module, adam: Adam) -> tuple[int, dict[int, Best]]:
    """Load a checkpoint into the network and optimiser; return its epoch and best weights."""
    parts: dict[str, dict[str, Tensor]] = {}
    with safetensors.safe_open(path, "pt") as file:
        progress = json.loads(file.metadata()["progress"])
        for key in file.keys():  # noqa: SIM118 - the file is no mapping
            part, name = key.split("/", 1)
            parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
    network.load_state_dict(parts["network"])
    for index, state in enumerate(adam.state):
        for name, value in parts.get(f"adam{index}", {}).items():
            state[name].copy_(value)  # the fused step needs the moments laid out as the weights are
    best = {r: Best(loss, at, parts.get(f"best{r}", {})) for r, loss, at in progress["best"]}
    return progress["epoch"], best


def _on_cpu(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
