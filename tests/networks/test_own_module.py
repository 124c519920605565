"""A reader's module, as people write them."""

import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import normalize

from mtlbook import InputError
from mtlbook._errors import log_once
from mtlbook.networks import Recipe, infer, make_network, module_identity, train

RECIPE = Recipe(preset="convnet", epochs=1)


def convolution():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*layers)


class Wrapped(nn.Module):
    def __init__(self, compute, layers=None):
        super().__init__()
        self.compute, self.layers = compute, layers or convolution()

    def forward(self, pixels):
        return self.compute(self.layers, pixels)


def viewing(layer, *shape):
    return Wrapped(lambda f, x: f(x.view(-1, *shape)).view(len(x), -1), layer)


def scripted():
    with warnings.catch_warnings(action="ignore"):  # it is deprecated, but such files abound
        return torch.jit.script(convolution())


def exported():
    rows, example = ({0: torch.export.Dim.AUTO},), (torch.rand(2, 3, 12, 12),)
    return torch.export.export(convolution().eval(), example, dynamic_shapes=rows).module()


def with_sparse_buffer():
    module = convolution()
    module.register_buffer("graph", torch.eye(4).to_sparse(), persistent=False)
    return module


def patched():
    module = convolution()
    module.forward = lambda x: module[1](module[0](x))
    return module


def hooked():
    layers, seen = convolution(), {}
    layers[1].register_forward_hook(lambda _, __, output: seen.update(output=output))
    return Wrapped(lambda f, x: (f(x), seen["output"])[1], layers)


def fit(pictures, make):
    """The network, and the names in its module's state that training changed."""
    network = make_network("stn", (2, 3), pictures.inputs, RECIPE, backbone=make)
    module = network.backbone.stages[0]
    before = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    train(network, pictures.inputs, pictures.labels, pictures.split, RECIPE)
    return network, [
        name for name, now in module.state_dict().items() if not now.equal(before[name])
    ]


@pytest.mark.parametrize(
    "make",
    [
        lambda: viewing(nn.Conv2d(3, 4, 3), 3, 12, 12),
        lambda: viewing(nn.Conv3d(1, 4, 3), 1, 3, 12, 12),
        lambda: viewing(nn.Linear(432, 4), 432),
        lambda: Wrapped(lambda f, x: f(x).squeeze()),
        lambda: Wrapped(lambda f, x: f(x.double()), convolution().double()),
        lambda: nn.Sequential(nn.LazyConv2d(4, 3), nn.LazyBatchNorm2d()),
        lambda: convolution().eval(),
        scripted,
        patched,
        hooked,
        exported,
        with_sparse_buffer,
        lambda: Wrapped(lambda f, x: torch.set_grad_enabled(f.training)(f)(x)).eval(),
    ],
)
@pytest.mark.filterwarnings("ignore:.*LeafSpec:FutureWarning")  # torch 2.11 warns of its own code
def test_it_is_trained_and_answers_a_lone_row_as_in_company(pictures, make):
    network, moved = fit(pictures, make)
    assert any(name.endswith("weight") for name in moved)
    alone, together = (infer(network, pictures.inputs, np.arange(n), RECIPE)[0] for n in (1, 9))
    torch.testing.assert_close(alone[0], together[0])


@pytest.mark.parametrize(
    "make",
    [
        lambda: convolution().requires_grad_(False).eval(),
        lambda: Wrapped(torch.no_grad()(lambda f, x: f(x)), convolution().eval()),
        lambda: Wrapped(torch.inference_mode()(lambda f, x: f(x)), convolution().eval()),
    ],
)
def test_a_frozen_module_in_eval_mode_keeps_its_statistics(pictures, make):
    assert not fit(pictures, make)[1]


@pytest.mark.parametrize("make", [scripted, patched])
@pytest.mark.filterwarnings("ignore:The .grad attribute")
def test_a_copy_that_could_not_learn_is_refused(make):
    module = make()
    with pytest.raises(InputError, match="inside the function"):
        module_identity(lambda: module, (3, 12, 12))


def test_weights_that_two_modules_share_are_copied(pictures):
    saved = convolution().state_dict()
    before = saved["0.weight"].clone()

    def make():
        (module := convolution()).load_state_dict(saved, assign=True)
        return module

    assert "0.weight" in fit(pictures, make)[1]
    assert saved["0.weight"].equal(before)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Wrapped(lambda f, x: (f(x), x) if f.training else f(x)), "gives a tuple"),
        (lambda: Wrapped(lambda f, x: f(x).transpose(0, 1)), "3 inputs give 4 rows"),
        (
            lambda: Wrapped(lambda f, x: torch._assert(x.shape[2] == 384, "384!")),
            "image_size.*384!",
        ),
        (lambda: convolution().bfloat16(), r"\.float\(\)"),
    ],
)
def test_what_cannot_be_trained_is_refused_at_once(make, message):
    with pytest.raises(InputError, match=message):
        module_identity(make, (3, 12, 12))


def test_the_trial_leaves_a_module_s_statistics_and_its_outside_encoder_alone(pictures):
    network = make_network("stn", (2, 3), pictures.inputs, RECIPE, backbone=convolution)
    assert network.backbone.stages[0][1].running_var.tolist() == [1] * 4
    outside = convolution().eval()
    assert not fit(pictures, lambda: Wrapped(lambda _, x: outside(x), nn.Identity()))[1]


def test_noise_from_outside_torch_leaves_the_identity_alone():
    rng = np.random.default_rng(0)

    def make():
        return Wrapped(lambda f, x: f(x) + f.training * rng.normal())

    assert module_identity(make, (3, 12, 12)) == module_identity(make, (3, 12, 12))


def test_each_change_gives_another_identity_though_the_outputs_are_normalised():
    def unit(layers=None, compute=lambda f, x: f(x)):
        return Wrapped(lambda f, x: normalize(compute(f, x)), layers)

    makers = [
        unit,
        lambda: unit().requires_grad_(False),
        lambda: unit((convolution(), convolution())[1]),
        lambda: unit(compute=lambda f, x: f(x - 0.5)),
        lambda: unit(compute=lambda f, x: f[1:](f[0](x).detach())),
        lambda: unit(compute=lambda f, x: torch.dropout(f(x), 0.5, f.training)),
    ]
    first, again = ([module_identity(make, (3, 12, 12)) for make in makers] for _ in range(2))
    assert first == again
    assert len(set(first)) == len(makers)


def test_a_change_behind_a_layer_of_zeros_gives_another_identity():
    zeros = nn.Linear(6, 6)
    for weight in zeros.parameters():
        nn.init.zeros_(weight)

    def identity(compute):
        return module_identity(lambda: Wrapped(lambda f, x: x + compute(f, x), zeros), (6,))

    def fussy(f, x):
        assert not f.weight.any()
        return f(x)

    ways = [
        lambda f, x: f(x),
        lambda f, x: 4 * f(x),
        lambda f, x: f(torch.dropout(x, 0.5, f.training)),
        lambda f, x: f(x + np.random.default_rng().random()),
        fussy,
    ]
    first, again = ([*map(identity, ways)] for _ in range(2))
    assert first == again and len({*first}) == len(ways) and not zeros.weight.any()


def test_a_sliced_weight_takes_the_steps_of_its_copy(toy):
    def maker(keep):
        def make():
            layer = nn.Linear(18, 8)
            layer.weight = nn.Parameter(keep(layer.weight.data[:, :6]))
            return layer

        return make

    makers, recipe, found = [maker(torch.as_tensor), maker(torch.clone)], Recipe(epochs=2), []
    for make in makers:
        network = make_network("stn", toy.n_classes, toy.inputs, recipe, backbone=make)
        found.append(train(network, toy.inputs, toy.labels, toy.split, recipe)[0].weights)
    torch.testing.assert_close(*found)
    assert len({module_identity(make, (6,)) for make in makers}) == 2


def test_a_module_that_is_random_in_use_gets_a_warning():
    with pytest.warns(UserWarning, match="random even in eval mode"):
        module_identity(lambda: Wrapped(lambda f, x: nn.functional.dropout(f(x))), (3, 12, 12))


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4, track_running_stats=False)),
        lambda: Wrapped(lambda f, x: f(x).cumsum(0)),
    ],
)
def test_a_module_that_mixes_a_batch_s_rows_gets_a_warning(make, caplog):
    log_once.cache_clear()
    module_identity(make, (3, 12, 12))
    assert "depend on the batch's other rows" in caplog.text


def test_a_module_whose_state_cannot_be_stored_is_refused():
    class Versioned(nn.Linear):
        def get_extra_state(self):
            return {"version": 1}

    def with_buffer(scale):
        layer = nn.Linear(6, 4)
        layer.register_buffer("scale", scale)
        return layer

    for make, cause in [
        (lambda: Versioned(6, 4), "only tensors"),
        (lambda: with_buffer(torch.ones(4, dtype=torch.bfloat16)), "bfloat16"),
        (lambda: with_buffer(torch.eye(4).to_sparse()), "scale is sparse"),
    ]:
        with pytest.raises(InputError, match=cause):
            module_identity(make, (6,))
