"""Two hidden layers, for rows of features."""

from torch import nn

from mtlbook.networks._backbones._backbone import Backbone, plain_scaling
from mtlbook.networks._recipe import Recipe


def mlp(recipe: Recipe, shape: tuple[int, ...], pretrained: bool) -> Backbone:
    (n_inputs,) = shape
    stages: list[nn.Module] = [
        nn.Sequential(nn.Linear(n, recipe.width), nn.ReLU(), nn.Dropout(recipe.dropout))
        for n in (n_inputs, recipe.width)
    ]
    return Backbone(stages, shape, plain_scaling(shape), nn.Identity())
