"""Backbones: chains of stages, between which cross-stitch units can sit."""

import itertools

import torch
from torch import Tensor, nn

from mtlbook.networks._recipe import Recipe
from mtlbook.networks._weights import resnet_stages

_IMAGENET_MEAN = (123.675, 116.28, 103.53)
_IMAGENET_SCALE = (58.395, 57.12, 57.375)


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
        return standard.nan_to_num(nan=0.0)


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


def make_backbone(recipe: Recipe, shape: tuple[int, ...], *, pretrained: bool) -> Backbone:
    """The trained part of a recipe's backbone. On a frozen ResNet that is an MLP."""
    if not recipe.trains_on_pixels:
        return _mlp(recipe, shape)
    if recipe.crop:
        shape = (shape[0], *recipe.crop)
    if recipe.backbone == "convnet":
        return _convnet(recipe, shape)
    return resnet(recipe.backbone, recipe.weights if pretrained else None, recipe.dropout)


def resnet(name: str, weights: str | None, dropout: float = 0.0) -> Backbone:
    """A ResNet that takes 8-bit pixels. One grey channel is spread over the three."""
    mean, scale = (torch.tensor(v).view(3, 1, 1) for v in (_IMAGENET_MEAN, _IMAGENET_SCALE))
    readout = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(dropout))
    return Backbone(resnet_stages(name, weights), (3, 32, 32), Standardise(mean, scale), readout)


def _mlp(recipe: Recipe, shape: tuple[int, ...]) -> Backbone:
    (n_inputs,) = shape
    stages: list[nn.Module] = [
        nn.Sequential(nn.Linear(n, recipe.width), nn.ReLU(), nn.Dropout(recipe.dropout))
        for n in (n_inputs, recipe.width)
    ]
    prepare = Standardise(torch.zeros(n_inputs), torch.ones(n_inputs))
    return Backbone(stages, shape, prepare, nn.Identity())


def _convnet(recipe: Recipe, shape: tuple[int, ...]) -> Backbone:
    channels = (shape[0], recipe.width, 2 * recipe.width, 4 * recipe.width)
    stages: list[nn.Module] = [
        nn.Sequential(
            nn.Conv2d(before, after, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(after),
            nn.ReLU(),
        )
        for before, after in itertools.pairwise(channels)
    ]
    # Flattened, not averaged: where a thing is can decide which task it belongs to.
    readout = nn.Sequential(nn.Flatten(), nn.Dropout(recipe.dropout))
    return Backbone(stages, shape, Standardise(torch.tensor(0.0), torch.tensor(255.0)), readout)
