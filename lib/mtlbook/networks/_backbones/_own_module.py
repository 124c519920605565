"""A reader's own `nn.Module`, as a backbone of one stage."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

from mtlbook._adam import is_dense
from mtlbook._errors import InputError, log_once
from mtlbook._files import digest
from mtlbook.networks._backbones._backbone import Backbone, plain_scaling
from mtlbook.networks._devices import repeatable

MakeModule = Callable[..., nn.Module]

NO_MAKER = "backbone must be a function that makes a new nn.Module for each run."
OWN_WIDTH = "With categories or text, each run has its own width: use shape[0]. "
RANDOM_IN_USE = (
    "Your backbone's outputs are random even in eval mode, so its answers will be too. If it calls "
    "F.dropout, give that training=self.training."
)
MIXES_ROWS = (
    "Your backbone's outputs for a row depend on the batch's other rows, even in eval mode, so the "
    "measured accuracy will not hold under a shift. Look for batch norm with no running "
    "statistics, or a recurrent or attention layer that takes the rows for a sequence."
)
OUT_OF_REACH = (
    "None of your backbone's own weights would be trained, though it computes with some. A copy "
    "of a scripted module, or of one whose forward was replaced, does that. Make or load the "
    "module inside the function, and have it hold its layers."
)


class OwnBackbone(Backbone):
    """The module gets standardised features, or pixels from 0 to 1, and gives features."""

    channels_last = False
    frozen: Sequence[nn.Module] = ()

    def __init__(self, module: nn.Module, shape: tuple[int, ...]) -> None:
        resting = [part for part in module.modules() if not part.training]
        super().__init__([module], shape, plain_scaling(shape), nn.Identity())
        self.learning = learning = self._learning(torch.zeros(3, *shape))
        weights = ((part, {*map(id, part.parameters())}) for part in resting)
        self.frozen = [part for part, own in weights if own and not own & learning]

    def _learning(self, inputs: Tensor) -> set[int]:
        """The weights that get a gradient in either mode. The trial leaves no trace."""
        statistics = [buffer.clone() for buffer in self.buffers()]
        with repeatable(0):
            for mode in (True, False):
                if len(features := self.train(mode)(inputs)) != len(inputs):
                    raise ValueError(f"{len(inputs)} inputs give {len(features)} rows.")
                if features.requires_grad:
                    features.sum().backward()
        for buffer, before in zip(self.buffers(), statistics, strict=True):
            buffer.detach().copy_(before)
        trainable = [weight for weight in self.parameters() if weight.requires_grad]
        learning = {id(w) for w in trainable if w.is_leaf and w.grad is not None}
        if features.requires_grad and trainable and not learning:
            raise InputError(OUT_OF_REACH)
        self.zero_grad()
        return learning

    def train(self, mode: bool = True) -> Self:
        """Layers that came frozen and in eval mode stay so, or their statistics would move."""
        super().train(mode)
        for part in self.frozen:
            part.eval()
        return self

    def stage_outputs(self, inputs: Tensor) -> list[Tensor]:
        # Contiguous, since the common `x.view(len(x), -1)` fails on channels-last.
        features = self.stages[0](self.prepare(inputs).contiguous())
        if not isinstance(features, Tensor):
            raise TypeError(f"it gives a {type(features).__name__}.")
        rows = features if features.ndim > 1 else features[None]  # `squeeze()` drops a lone row
        return [rows.flatten(1).to(torch.float32, copy=True)]


def own_module(make: MakeModule, shape: tuple[int, ...]) -> OwnBackbone:
    if isinstance(make, nn.Module) or not callable(make):
        raise InputError(NO_MAKER)
    needed = [p for p in inspect.signature(make).parameters.values() if p.default is p.empty]
    if any(p.kind < p.VAR_POSITIONAL for p in needed):
        make = partial(_given_shape, make, shape)
    module = make()
    if not isinstance(module, nn.Module):
        raise InputError(NO_MAKER)
    with repeatable(0):
        is_shared = _memory(module) & _memory(make())
    state = module.state_dict()
    if extra := [name for name, value in state.items() if not torch.is_tensor(value)]:
        raise InputError(f"A study stores only tensors, and your backbone's {extra[0]} is none.")
    if any(tensor.dtype == torch.bfloat16 for tensor in state.values()):
        raise InputError("Your backbone's weights are bfloat16. Call .float() on it.")
    if sparse := [name for name, tensor in state.items() if tensor.layout != torch.strided]:
        raise InputError(
            f"A study stores only dense tensors, and your backbone's {sparse[0]} is sparse. Call "
            ".to_dense() on it or, if it is fixed, register it as a buffer with persistent=False."
        )
    # What torch.export made refuses `train()`, but its copy does not.
    is_exported = any(isinstance(part, torch.fx.GraphModule) for part in module.modules())
    with _on_trial(shape), torch.enable_grad():
        return OwnBackbone((_copied(module) if is_shared or is_exported else module).cpu(), shape)


def _given_shape(make: MakeModule, shape: tuple[int, ...]) -> nn.Module:
    try:
        return make(shape)
    except TypeError as error:
        error.add_note(
            f"backbone is called with the shape of one input, which is the tuple {shape}."
        )
        raise


def module_identity(make: MakeModule, shape: tuple[int, ...]) -> str:
    """A name that changes with the layers, their weights, what is frozen and what it computes."""
    with repeatable(0), torch.no_grad():
        backbone, inputs = own_module(make, shape), torch.rand(2, *shape)
        inputs *= 255 if len(shape) > 1 else 1
        weights = [digest(tensor.numpy()) for tensor in backbone.state_dict().values()]
        # Older runs of such weights took wrong steps.
        weights += ["sliced"] * (not all(map(is_dense, backbone.parameters())))
        trainable = [weight.requires_grad for weight in backbone.parameters()]
        # `no_grad` and `detach` freeze weights too.
        if (learns := [id(w) in backbone.learning for w in backbone.parameters()]) != trainable:
            trainable += learns
        in_use, training = _summary(backbone.eval(), inputs), _in_training(backbone, inputs)
        _warn_if_unsteady(backbone.eval(), inputs)
        in_use += _on_wider_inputs(backbone, shape) + _behind_zeros(backbone, inputs)
    return digest(repr(backbone), weights, trainable, in_use, training)


def _on_wider_inputs(backbone: Backbone, shape: tuple[int, ...]) -> str:
    """Standardised features are often negative or large, where a clamp or an `abs` shows."""
    if len(shape) == 1:
        with suppress(Exception), repeatable(0):  # one that is made for counts may refuse them
            return _summary(backbone, 5 * torch.randn(8, *shape))
    return ""


def _in_training(backbone: Backbone, inputs: Tensor) -> str | bool:
    """The summary, unless it varies because the module draws random numbers from outside torch."""
    first, again = (_summary(backbone.train(), inputs) for _ in range(2))
    return first == again and first


def _behind_zeros(backbone: Backbone, inputs: Tensor) -> str:
    """A layer that starts at zero, as in LoRA, hides what is computed round it. This fills it."""
    named = backbone.named_parameters()
    weights = (w for name, w in named if w.requires_grad and not name.endswith("bias"))
    with suppress(Exception):  # the module need not work with such weights
        if zeros := [weight for weight in weights if not weight.any()]:
            for weight in zeros:
                weight.uniform_(0, 0.1)
            return str(_in_training(backbone, inputs))
    return ""


def _warn_if_unsteady(backbone: Backbone, inputs: Tensor) -> None:
    """A row's outputs must depend on that row alone."""
    same, outputs = partial(torch.allclose, rtol=1e-3, atol=1e-5, equal_nan=True), backbone(inputs)
    if not same(outputs, backbone(inputs)):
        warnings.warn(RANDOM_IN_USE, stacklevel=3)
    elif not all(same(outputs[k], backbone(inputs[[k, k]])[k]) for k in (0, 1)):
        log_once("mtlbook.networks", MIXES_ROWS)


def _summary(backbone: Backbone, inputs: Tensor) -> str:
    """A random mix of the outputs, whose size alone may be fixed, to digits that machines share."""
    with repeatable(0):
        outputs = backbone(inputs).double()
        return f"{(outputs * torch.randn(outputs.shape)).sum(1).square().sum():.3e}"


@contextmanager
def _on_trial(shape: tuple[int, ...]) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each module refuses in its own way
        sizes = ", as the recipe's image_size and crop set it," * (len(shape) == 3)
        width = OWN_WIDTH * (len(shape) == 1)
        raise InputError(
            f"Your backbone must be an nn.Module that turns a batch of shape (n, "
            f"{', '.join(map(str, shape))}){sizes} into one tensor of features, in training too. "
            f"{width}It raised {type(error).__name__}: {error}"
        ) from error


def _memory(module: nn.Module) -> set[int]:
    """Where its weights lie, which tells whether two modules share any."""
    tensors = (*module.parameters(), *module.buffers())
    return {
        id(t) if nn.parameter.is_lazy(t) or t.layout != torch.strided else t.data_ptr()
        for t in tensors
    }


def _copied(module: nn.Module) -> nn.Module:
    """Or `lambda: net` would carry what one fold has learnt into the next one's test rows."""
    tensors = (each for part in module.modules() for each in vars(part).values())
    derived = {id(t): t.detach() for t in tensors if torch.is_tensor(t) and not t.is_leaf}
    return copy.deepcopy(module, derived)  # which refuses such tensors as weight_norm leaves
