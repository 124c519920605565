"""Arrays of any kind as NumPy's, and arithmetic on rows of log scores."""

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Array: TypeAlias = Any  # a NumPy array or a torch tensor; naming the latter would import torch

TIE = 1e-12  # sums that are equal on paper can differ by this much after rounding


def is_tensor(value: object) -> bool:
    """Whether this is a torch tensor. It cannot be one if torch was never imported."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_numpy(name: str, value: Array) -> NDArray[Any]:
    """A numeric NumPy array, not copied if it is one already."""
    if is_tensor(value):
        value = value.detach().cpu()
        value = (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy()
    try:
        is_masked = isinstance(value, np.ma.MaskedArray) and value.mask.any()
        array = value.astype(np.float64).filled(np.nan) if is_masked else np.asarray(value)
        if array.dtype == object and hasattr(value, "isna"):  # nullable, Arrow or categorical
            array = np.where(value.isna(), np.nan, array).astype(np.float64)
    except (ValueError, TypeError) as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, not values of type {array.dtype}.")
    return array


def as_floats(name: str, value: Array) -> Floats:
    """A float64 array with no NaN."""
    array = as_numpy(name, value).astype(np.float64, copy=False)
    if array.size and np.isnan(array.min()):
        raise ValueError(f"{name} holds NaN at index {first_true(np.isnan(array))}.")
    return array


def first_true(mask: NDArray[np.bool_]) -> tuple[int, ...]:
    return tuple(int(index) for index in np.unravel_index(mask.argmax(), mask.shape))


def outer_sum(heads: Sequence[Array]) -> Array:
    """Add (n, K_t) log scores into the (n, K_1 * ... * K_T) scores of all cells."""
    total = heads[0]
    for head in heads[1:]:
        cells = total.shape[1] * head.shape[1]
        total = (total[:, :, None] + head[:, None, :]).reshape(len(head), cells)
    return total


def first_best(xp: Any, mass: Array) -> Array:
    """The first column that holds each row's largest sum, rounding aside."""
    return xp.argmax((mass >= xp.amax(mass, axis=1, keepdims=True) * (1 - TIE)) * 1, axis=1)


def two_factors(heads: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Any number of heads as two, whose outer sum is the same."""
    return outer_sum(heads[:-1] or [np.zeros((len(heads[0]), 1))]), heads[-1]


def softmax_rows(scores: Floats) -> Floats:
    """Turn each row of log scores into probabilities, in place."""
    scores -= scores.max(axis=1, keepdims=True)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=1, keepdims=True)
    return scores


def log_softmax(scores: Array) -> Floats:
    """Each row of log scores as float64 log probabilities."""
    shifted: Floats = scores - scores.max(axis=1, keepdims=True).astype(np.float64)
    shifted -= np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return shifted


def marginals(joint: Floats) -> list[Floats]:
    """Each task's (n, K_t) probabilities, from those of the cells (n, K_1, ..., K_T)."""
    tasks = set(range(1, joint.ndim))
    return [joint.sum(axis=tuple(tasks - {task})) for task in sorted(tasks)]
