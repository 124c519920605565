"""Three strided convolutions, for small images."""

import itertools

from torch import nn

from mtlbook.networks._backbones._backbone import Backbone, plain_scaling
from mtlbook.networks._recipe import Recipe


def convnet(recipe: Recipe, shape: tuple[int, ...], pretrained: bool) -> Backbone:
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
    return Backbone(stages, shape, plain_scaling(shape), readout)
