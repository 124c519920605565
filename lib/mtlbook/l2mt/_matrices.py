"""Argument checks and the few matrix helpers that the models share."""

from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.linalg import lapack

Array: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = Any  # a dense array or a SciPy sparse one

# Wide enough for a matrix that was computed in single precision.
ROUNDING = 1e-6


def finite(name: str, values: ArrayLike, ndim: int) -> Array:
    """`values` as a non-empty float array with `ndim` axes and no NaN or infinity."""
    try:
        if np.iscomplexobj(values):
            raise TypeError("they are complex")
        if isinstance(values, np.ma.MaskedArray) and values.mask.any():
            raise TypeError("some are masked")
        array = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None
    if array.ndim != ndim or array.size == 0:
        raise ValueError(f"{name} must be a non-empty {ndim}-d array; its shape is {array.shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite; it holds {array[~np.isfinite(array)][0]}")
    return array


def positive(name: str, value: object) -> float:
    """`value` as a finite float above zero."""
    if not isinstance(value, Real) or not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be a positive number; got {value!r}")
    return float(value)


def square(name: str, values: ArrayLike, size: int | None = None) -> Array:
    """`values` as a finite square matrix, with `size` rows if that is given."""
    matrix = finite(name, values, 2)
    size = size or len(matrix)
    if matrix.shape != (size, size):
        raise ValueError(f"{name} must have shape {(size, size)}; its shape is {matrix.shape}")
    return matrix


def symmetric(name: str, values: ArrayLike, size: int | None = None) -> Array:
    """`values` as an exactly symmetric matrix, if only rounding stands in the way."""
    matrix = square(name, values, size)
    skew = np.abs(matrix - matrix.T).max()
    if skew > ROUNDING * np.abs(matrix).max():
        raise ValueError(f"{name} must be symmetric; it differs from its transpose by {skew:g}")
    return matrix / 2 + matrix.T / 2


def spectrum(matrix: Array) -> tuple[Array, Array]:
    """Ascending eigenvalues, and eigenvectors. Values below zero or within rounding are zero."""
    values, vectors, _ = lapack.dsyevd(matrix)  # NumPy's wrapper doubles the cost at this size
    values[values < 1e-15 * len(values) * max(values[-1], 0.0)] = 0.0
    return values, vectors


def compose(values: Array, vectors: Array) -> Array:
    """The symmetric matrix with these non-negative eigenvalues and these eigenvectors."""
    factor = vectors * np.sqrt(values)
    return factor @ factor.T


def shrink(values: Array, threshold: Array | float) -> Array:
    """Move each entry towards zero by `threshold`, stopping there."""
    return values - np.minimum(np.maximum(values, -threshold), threshold)
