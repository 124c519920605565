"""Choosing alpha within a budget of validation accuracy."""

from numpy.typing import ArrayLike

from mtlbook.gmtl._checks import as_floats, check_alphas, check_number

ROUNDING = 1e-7  # a loss equal to the budget is within it, in float32 too


def select_alpha(alphas: ArrayLike, accuracies: ArrayLike, budget: float) -> float:
    """The largest alpha whose accuracy is within `budget` of the accuracy at alpha = 0.

    Accuracy can fall and recover as alpha grows, so every alpha is considered.

    Parameters
    ----------
    alphas : array of shape (A,)
        In any order; one of them must be 0.
    accuracies : array of shape (A,)
        Measured on validation data, from 0 to 1.
    budget : float
        Absolute: 0.02 allows two points.

    Examples
    --------
    >>> select_alpha([0, 0.5, 1], [0.90, 0.88, 0.80], budget=0.02)
    0.5
    """
    grid, scores = check_alphas("alphas", alphas), as_floats("accuracies", accuracies)
    budget = check_number("budget", budget, high=1)
    if grid.ndim != 1 or scores.shape != grid.shape:
        raise ValueError(
            f"alphas and accuracies must be lists of one length, got shapes {grid.shape} and "
            f"{scores.shape}."
        )
    if grid.min() != 0:
        raise ValueError(f"alphas must include 0, the budget's baseline; got {grid}.")
    if scores.min() < 0 or scores.max() > 1 + ROUNDING:
        raise ValueError(f"accuracies must be from 0 to 1, got {scores}.")
    return float(grid[scores >= scores[grid.argmin()] - budget - ROUNDING].max())
