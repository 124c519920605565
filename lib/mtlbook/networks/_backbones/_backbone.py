"""Backbones: chains of stages, between which cross-stitch units can sit."""

import torch
from torch import Tensor, nn


class Standardise(nn.Module):
    """Centre and scale each channel. A blank (NaN) becomes the channel's mean."""

    mean: Tensor
    scale: Tensor

    def __init__(self, mean: Tensor, scale: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean.clone())
        self.register_buffer("scale", scale.clone())

    def forward(self, inputs: Tensor) -> Tensor:
        standard = (inputs - self.mean) / self.scale
        if inputs.ndim == 4:
            return standard.to(memory_format=torch.channels_last)
        return standard.nan_to_num(nan=0.0).clamp(-1e9, 1e9)  # or the layers would overflow


def plain_scaling(shape: tuple[int, ...]) -> Standardise:
    """Pixels go from 0 to 1. Features stay as they are, until their mean and scale are known."""
    if len(shape) == 1:
        return Standardise(torch.zeros(shape), torch.ones(shape))
    return Standardise(torch.tensor(0.0), torch.tensor(255.0))


class Backbone(nn.Module):
    """Stages that turn an input into a row of features.

    Parameters
    ----------
    stages : list of Module
        Each gives a tensor with its channels on axis 1.
    shape : tuple of int
        The shape of one input.
    prepare, readout : Module
        What comes before the first stage, and after the last.
    """

    channels_last = True  # whether the weights may be laid out so

    def __init__(
        self,
        stages: list[nn.Module],
        shape: tuple[int, ...],
        prepare: nn.Module,
        readout: nn.Module,
    ) -> None:
        super().__init__()
        self.prepare, self.stages, self.readout = prepare, nn.ModuleList(stages), readout
        self.eval()  # so that the probe leaves batch statistics alone
        with torch.no_grad():
            probe = self.stage_outputs(torch.zeros(1, *shape))
            self.channels = [output.shape[1] for output in probe]
            self.n_features: int = readout(probe[-1]).shape[1]

    def stage_outputs(self, inputs: Tensor) -> list[Tensor]:
        """What each stage gives for `inputs`."""
        outputs = [self.prepare(inputs)]
        for stage in self.stages:
            outputs.append(stage(outputs[-1]))
        return outputs[1:]

    def forward(self, inputs: Tensor) -> Tensor:
        features: Tensor = self.readout(self.stage_outputs(inputs)[-1])
        return features
