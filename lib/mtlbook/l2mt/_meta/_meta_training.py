"""How the meta-learner's network starts, and how it is trained."""

from collections.abc import Sequence
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import nnls
from torch import Tensor

from mtlbook._adam import Adam
from mtlbook.l2mt._meta._class_means import past_directions
from mtlbook.l2mt._meta._graph_network import Encoded, Network
from mtlbook.l2mt._problem import Problem

# Under the "link" remedy, relating similar tasks can only lower f, and a large Ω only raise it.
SIGNS = torch.tensor([-1.0, -1.0, -1.0, 1.0])


class Lesson(NamedTuple):
    """One problem's experience, as tensors."""

    problem: Encoded
    covariances: Tensor  # (k, m, m)
    outcomes: Tensor  # (k,): the relative errors


def start_at_random(network: Network, generator: torch.Generator) -> None:
    bound = len(network.layers) ** -0.5
    network.layers.data.uniform_(-bound, bound, generator=generator)
    network.weights.data.uniform_(-0.1, 0.1, generator=generator)


def start_from_class_means(
    network: Network, problems: Sequence[Problem], lessons: Sequence[Lesson]
) -> None:
    """Make the last layer a projection on `past_directions`."""
    projection = torch.tensor(past_directions(problems, network.biases.shape[1])).float()
    reach = max(float((lesson.problem.rows @ projection).abs().max()) for lesson in lessons) or 1.0
    network.layers.data *= 0.01 / reach  # the graph's share starts small, and training may raise it
    network.layers.data[:, -1, : projection.shape[1]] = projection / reach
    network.biases.data[-1] = 1  # so the rectifier passes everything at first


def fix_link(network: Network, lessons: Sequence[Lesson]) -> None:
    """Freeze v at the tanh of the standardised error, and fit f's weights by least squares."""
    outcomes = torch.cat([lesson.outcomes for lesson in lessons])
    # Three deviations keep the usual outcomes where tanh is nearly straight.
    slope = 1 / (3 * float(outcomes.std(correction=0)) or 1.0)
    network.link.requires_grad_(False).copy_(torch.tensor([slope, -slope * float(outcomes.mean())]))
    with torch.no_grad():
        terms, targets = zip(*(_sides(network, lesson) for lesson in lessons), strict=True)
    sizes, _ = nnls((torch.cat(terms) * SIGNS).numpy(), torch.cat(targets).numpy())
    network.weights.data = SIGNS * torch.tensor(sizes, dtype=torch.float32)


def _sides(network: Network, lesson: Lesson) -> tuple[Tensor, Tensor]:
    terms = network.terms(lesson.problem, lesson.covariances)
    targets = torch.tanh(network.link[0] * lesson.outcomes + network.link[1])
    if "link" in network.remedies:
        # Only differences within a problem choose its Ω; the rest is the single-task error's luck.
        return terms - terms.mean(0), targets - targets.mean()
    return terms, targets


def losses(network: Network, lesson: Lesson) -> Tensor:
    """(k,): |f - v(o)| for each of the problem's covariances."""
    terms, targets = _sides(network, lesson)
    return (terms @ network.weights - targets).abs()


def mean_loss(network: Network, lessons: Sequence[Lesson]) -> float:
    with torch.no_grad():
        return float(np.mean([float(losses(network, lesson).mean()) for lesson in lessons]))


def train(
    network: Network,
    lessons: Sequence[Lesson],
    held_out: Sequence[Lesson],
    *,
    epochs: int,
    learning_rate: float,
    decay: float,
    rng: np.random.Generator,
) -> list[float]:
    """Run Adam on one problem a step, and keep the epoch that does best on `held_out`, if any.

    Returns the held-out loss before training and after each epoch.
    """
    informed = "start" in network.remedies
    anchor = network.layers.detach().clone() if informed else torch.zeros(())
    # Adam moves every entry by about the rate, which would erase an informed start in a few steps.
    layer_rate = learning_rate / (len(anchor) ** 0.5 if informed else 1)
    others = [network.biases, network.weights, network.bandwidth, network.link]
    adam = Adam([([network.layers], layer_rate), (others, learning_rate)])
    peak_rates, steps = adam.rates, epochs * len(lessons)
    curve = [mean_loss(network, held_out)] if held_out else []
    best = deepcopy(network.state_dict())
    for epoch in range(epochs):
        for step, index in enumerate(rng.permutation(len(lessons)), epoch * len(lessons)):
            adam.rates = [peak * (1 - step / steps) for peak in peak_rates]
            errors = losses(network, lessons[index])
            loss = errors.mean() if "link" in network.remedies else errors[rng.choice(len(errors))]
            loss.backward()  # type: ignore[no-untyped-call]
            # The gradient of decay * |L - anchor|², by hand, to spare autograd's copies of L.
            assert network.layers.grad is not None
            network.layers.grad.add_(network.layers.data - anchor, alpha=2 * decay)
            adam.step()
            if "link" in network.remedies:
                network.weights.data *= network.weights.data * SIGNS > 0
        if held_out:
            curve.append(mean_loss(network, held_out))
            if curve[-1] < min(curve[:-1]):
                best = deepcopy(network.state_dict())
    if held_out:
        network.load_state_dict(best)
    return curve
