"""A reader's own `nn.Module`, as a backbone of one stage."""

import copy
import inspect
from collections.abc import Callable

import torch
from torch import nn

from mtlbook._errors import InputError
from mtlbook._files import digest
from mtlbook.networks._backbones._backbone import Backbone, Standardise
from mtlbook.networks._devices import repeatable

MakeModule = Callable[..., nn.Module]


def own_module(make: MakeModule, shape: tuple[int, ...]) -> Backbone:
    """The module gets standardised features, or pixels from 0 to 1, and gives features."""
    if isinstance(make, nn.Module) or not callable(make):
        raise InputError("backbone must be a function that makes a new nn.Module for each run.")
    needed = [p for p in inspect.signature(make).parameters.values() if p.default is p.empty]
    module = make(shape) if any(p.kind < p.VAR_POSITIONAL for p in needed) else make()
    if isinstance(module, nn.Module):
        module = _copied(module).cpu()  # it is tried out there
    if len(shape) == 1:
        prepare = Standardise(torch.zeros(shape), torch.ones(shape))
    else:
        prepare = Standardise(torch.tensor(0.0), torch.tensor(255.0))
    prepare.register_forward_hook(_usual_layout)
    try:
        backbone = Backbone([module], shape, prepare, nn.Flatten())
    except (RuntimeError, TypeError, AttributeError, IndexError) as error:
        raise InputError(
            f"Your backbone must be an nn.Module that turns a batch of shape (n, "
            f"{', '.join(map(str, shape))}) into one tensor of features, but: {error}"
        ) from error
    backbone.channels_last = False
    return backbone


def _usual_layout(_: nn.Module, __: object, inputs: torch.Tensor) -> torch.Tensor:
    """Not channels-last, on which the common `x.view(len(x), -1)` fails."""
    return inputs.contiguous()


def _copied(module: nn.Module) -> nn.Module:
    """Or `lambda: net` would carry what one fold has learnt into the next one's test rows."""
    tensors = (each for part in module.modules() for each in vars(part).values())
    derived = {id(t): t.detach() for t in tensors if torch.is_tensor(t) and not t.is_leaf}
    return copy.deepcopy(module, derived)  # which refuses such tensors as weight_norm leaves


def module_identity(make: MakeModule, shape: tuple[int, ...]) -> str:
    """A name that changes with the module's layers and with what it computes at the start."""
    with repeatable(0), torch.no_grad():
        backbone = own_module(make, shape)
        probe = backbone(torch.rand(2, *shape))
    return digest(repr(backbone), f"{probe.double().square().mean():.3e}")
