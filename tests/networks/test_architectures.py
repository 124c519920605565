import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies as st

from mtlbook.networks import Recipe, make_network

FEATURES = np.zeros((1, 4), np.float32)
PIXELS = np.zeros((1, 3, 32, 32), np.uint8)
label_rows = st.lists(
    st.tuples(st.integers(-1, 1), st.integers(-1, 2), st.integers(-1, 1)), min_size=1, max_size=6
)


@given(label_rows)
@settings(max_examples=25, deadline=None, derandomize=True)
def test_separate_heads_average_over_the_rows_that_have_each_label(rows):
    network = make_network("stn", (2, 3, 2), FEATURES, Recipe(width=4))
    heads = network(torch.randn(len(rows), 4))
    expected = 0.0
    for task, head in enumerate(heads):
        terms = [-head[i, row[task]].item() for i, row in enumerate(rows) if row[task] >= 0]
        expected += np.mean(terms) if terms else 0.0
    assert network.loss(heads, torch.tensor(rows)).item() == pytest.approx(expected, abs=1e-5)


@given(label_rows)
@settings(max_examples=25, deadline=None, derandomize=True)
def test_joint_head_sums_over_a_missing_label(rows):
    network = make_network("joint-head", (2, 3, 2), FEATURES, Recipe(width=4))
    heads = network(torch.randn(len(rows), 4))

    def surprise(i, row):
        cells = itertools.product(range(2), range(3), range(2))
        fitting = [c for c in cells if all(y in (-1, k) for y, k in zip(row, c, strict=True))]
        return -np.log(sum(heads[0][i][cell].exp().item() for cell in fitting))

    joint = [surprise(i, row) for i, row in enumerate(rows) if max(row) >= 0] or [0]
    second = [surprise(i, (-1, row[1], -1)) for i, row in enumerate(rows) if row[1] >= 0] or [0]
    labels = torch.tensor(rows)
    assert network.loss(heads, labels).item() == pytest.approx(np.mean(joint), abs=1e-5)
    assert network.task_losses(heads, labels)[1].item() == pytest.approx(np.mean(second), abs=1e-5)


@pytest.mark.parametrize(
    ("backbone", "inputs", "channels"),
    [
        ("mlp", FEATURES, [4, 4]),
        ("convnet", PIXELS, [4, 8, 16]),
        ("resnet18", PIXELS, [64, 64, 128, 256, 512]),
        ("resnet50", PIXELS, [64, 256, 512, 1024, 2048]),
    ],
)
def test_cross_stitch_that_keeps_everything_is_its_separate_networks(backbone, inputs, channels):
    recipe = Recipe(backbone=backbone, width=4, stitch_start=1)
    network = make_network("csn", (2, 3), inputs, recipe).eval()
    batch = torch.rand(2, *inputs.shape[1:]) * 255
    assert [tuple(stitch.shape) for stitch in network.stitches] == [(2, 2, c) for c in channels]
    with torch.no_grad():
        for head, column in zip(network(batch), network.columns, strict=True):
            torch.testing.assert_close(head, column(batch)[0])


def test_cross_stitch_mixes_each_channel_with_its_own_shares():
    network = make_network("csn", (2, 3), FEATURES, Recipe(width=5)).eval()
    torch.testing.assert_close(network.stitches[0][..., 3], torch.tensor([[0.9, 0.1], [0.1, 0.9]]))
    batch = torch.randn(7, 4)
    states = [batch, batch]
    for depth, stitch in enumerate(network.stitches):
        stitch.data.uniform_()
        own = [c.backbone.stages[depth](s) for c, s in zip(network.columns, states, strict=True)]
        states = torch.einsum("ijc,jnc->inc", stitch, torch.stack(own))
    for head, column, state in zip(network(batch), network.columns, states, strict=True):
        torch.testing.assert_close(head, column.heads[0](state).log_softmax(1))


def test_features_are_standardised_and_imputed_from_training_rows_alone():
    inputs = np.array([[1, 5, np.nan], [3, 5, np.nan], [np.nan, 5, np.nan], [99, 7, 1]], "float32")
    network = make_network("stn", (2,), inputs, Recipe(), train_rows=np.arange(3))
    prepared = network.backbone.prepare(torch.from_numpy(inputs))
    assert prepared.tolist() == [[-1, 0, 0], [1, 0, 0], [0, 0, 0], [97, 0, 0]]


def test_a_constant_feature_is_silenced_though_its_mean_is_rounded():
    inputs = np.vstack([np.full((200, 2), 0.1), [0.5, 0.5]])  # float64, whose sum is not exact
    network = make_network("stn", (2,), inputs, Recipe(), train_rows=np.arange(200))
    assert not network.backbone.prepare(torch.from_numpy(inputs).float()).any()
