"""Pass arguments of the right shape and range, or say by name what is wrong with them."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mtlbook.gmtl._arrays import Array, Floats, Integers, as_floats, as_numpy, first_true, is_tensor

PRIOR_ROUNDING = 1e-2  # a table of label shares is used as given, so it may be off by little
ONE_ROW = "{} looks like one example's scores. Keep the axis of rows: give head[[i]], not head[i]."


def check_number(name: str, value: Any, high: float = np.inf) -> float:
    """One finite number from 0 to `high`."""
    number = as_floats(name, value)
    if number.ndim or not (np.isfinite(number) and 0 <= number <= high):
        limits = "finite and at least 0" if high == np.inf else f"from 0 to {high:g}"
        raise ValueError(f"{name} must be one number, {limits}; got {value}.")
    return float(number)


def check_count(name: str, value: Any, low: int = 0) -> int:
    """One integer of at least `low`."""
    if not isinstance(value, int | np.integer) or value < low:
        raise ValueError(f"{name} must be an integer of at least {low}, got {value!r}.")
    return int(value)


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    """Refuse a value that is not one of the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_main(main: int, n_tasks: int) -> None:
    """Refuse a main task that is not one of the tasks."""
    if check_count("main", main) >= n_tasks:
        raise ValueError(f"main must be a task number from 0 to {n_tasks - 1}, got {main}.")


def check_alphas(name: str, value: ArrayLike) -> Floats:
    """One exponent or a list of them."""
    alphas = as_floats(name, value)
    if alphas.ndim > 1 or not alphas.size or not (np.isfinite(alphas) & (alphas >= 0)).all():
        raise ValueError(f"{name} must be one or a list of finite numbers >= 0, got {alphas}.")
    return alphas


def check_prior(prior: ArrayLike) -> Floats:
    """A table of positive probabilities, one axis a task."""
    table = as_floats("prior", prior)
    if table.ndim == 0 or table.size == 0:
        raise ValueError(f"prior must have one axis for each task, got shape {table.shape}.")
    if table.min() <= 0:
        cell = first_true(table <= 0)
        raise ValueError(
            f"prior must be positive in every cell, but cell {cell} is {table[cell]:g}. Pass "
            "probabilities, not logarithms, and smooth empty cells with a positive pseudocount."
        )
    if abs(table.sum() - 1) > PRIOR_ROUNDING:
        raise ValueError(f"prior must sum to 1, but sums to {table.sum():g}.")
    return table


def check_shifts(name: str, shifts: ArrayLike, shape: tuple[int, ...]) -> tuple[Floats, bool]:
    """Distributions as (S, *shape), and whether just one was given, without the first axis."""
    tables = as_numpy(name, shifts).astype(np.float64, copy=False)
    single = tables.shape == shape
    if not single and tables.shape[1:] != shape:
        raise ValueError(
            f"{name} must have the prior's shape {shape}, with or without an extra first axis; "
            f"got {tables.shape}."
        )
    tables = tables.reshape(-1, *shape)
    if not tables.size:
        return tables, single
    # Shifts can be the largest array in a study, so this reads them only twice.
    with np.errstate(invalid="ignore"):
        totals = tables.reshape(len(tables), -1) @ np.ones(tables[0].size)
    if not (tables.min() >= 0 and np.abs(totals - 1).max() <= PRIOR_ROUNDING):
        as_floats(name, shifts)  # names any NaN
        raise ValueError(
            f"{name} must hold probabilities that sum to 1; the smallest is {tables.min():g} and "
            f"the sums run from {totals.min():g} to {totals.max():g}."
        )
    return tables, single


def check_shift(name: str, shift: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """One distribution of this shape."""
    tables, single = check_shifts(name, shift, shape)
    if not single:
        raise ValueError(f"{name} must have the prior's shape {shape}, got {tables.shape}.")
    return tables.reshape(shape)


def check_labels(name: str, labels: ArrayLike, n_classes: Sequence[int]) -> Integers:
    """Class numbers as (n, T), with -1 for a missing one."""
    array = as_numpy(name, labels)
    if (hasattr(labels, "isna") or np.ma.isMaskedArray(labels)) and array.dtype.kind == "f":
        array = np.where(np.isnan(array), -1, array)
    if array.ndim == 1 and len(n_classes) == 1:
        array = array[:, None]
    if array.ndim != 2 or array.shape[1] != len(n_classes):
        raise ValueError(f"{name} must have shape (n, {len(n_classes)}), got {array.shape}.")
    for task, size in enumerate(n_classes):
        column = array[:, task]
        valid = (column >= -1) & (column < size)
        if array.dtype.kind == "f":
            valid &= column == np.floor(column)
        if not valid.all():
            row = int(valid.argmin())
            raise ValueError(
                f"{name}[{row}, {task}] is {column[row]}, but with {tuple(n_classes)} classes it "
                f"must be an integer from 0 to {size - 1}, or -1 for a missing label."
            )
    return array.astype(np.int64, copy=False)


def doubt_signs(labels: Integers, n_classes: Sequence[int]) -> list[str]:
    """Classes that are written as signs would pass for one class fewer, and missing labels."""
    signs = {2: [-1, 1], 3: [-1, 0, 1]}
    return [
        f"the labels of task {task} are {signs[size]}, but -1 means missing. If it is a class, "
        "number the classes from 0, or the prior and all adapting are wrong."
        for task, (column, size) in enumerate(zip(labels.T, n_classes, strict=True))
        if size in signs and np.unique(column).tolist() == signs[size]
    ]


def check_heads(name: str, heads: Sequence[Array], shape: tuple[int, ...]) -> list[Array]:
    """One (n, K_t) array of log scores for each task. Tensors stay tensors."""
    if len(heads) != len(shape):
        raise ValueError(
            f"{name} must be a list of {len(shape)} arrays, one for each axis of the prior "
            f"{shape}, but has length {len(heads)}."
        )
    arrays = [_array(f"{name}[{task}]", head) for task, head in enumerate(heads)]
    arrays = [two_columns(a) if is_lone(a, k) else a for a, k in zip(arrays, shape, strict=True)]
    shapes = [tuple(array.shape) for array in arrays]
    if any(len(each) != 2 for each in shapes):
        raise ValueError(f"each array of {name} must have shape (n, classes), got {shapes}.")
    rows, classes = zip(*shapes, strict=True)
    if len(set(rows)) > 1:
        raise ValueError(f"the arrays of {name} must have equally many rows, got {rows}.")
    _match_prior(name, classes, shape)
    for task, array in enumerate(arrays):
        _check_log_scores(f"{name}[{task}]", array)
    return arrays


def is_lone(head: Array, n_classes: int) -> bool:
    """Whether a binary task's head has one number for each example."""
    return n_classes == 2 and head.ndim > 0 and tuple(head.shape[1:]) in ((), (1,))


def two_columns(logit: Array) -> Array:
    """The second class's logit z as the scores (min(-z, 0), min(z, 0)), which survive ±inf."""
    xp: Any = sys.modules["torch"] if is_tensor(logit) else np
    z = 1.0 * logit.reshape(-1)  # as an int8, -128 is its own negative
    return xp.stack([-z, z], 1).clip(max=0)


def check_joint(name: str, joint: Array, shape: tuple[int, ...]) -> Array:
    """Log scores of shape (n, *shape), returned with the cells flattened."""
    array = _array(name, joint)
    if array.ndim != len(shape) + 1:
        raise ValueError(f"{name} must have shape (n, *{shape}), got {tuple(array.shape)}.")
    _match_prior(name, tuple(array.shape[1:]), shape)
    flat = array.reshape(len(array), int(np.prod(shape)))
    _check_log_scores(name, flat)
    return flat


def check_outputs(outputs: Array, shape: tuple[int, ...]) -> list[NDArray[Any]]:
    """A list of separate heads, or one joint array as a single head over all the cells."""
    if isinstance(outputs, list | tuple):
        return [as_numpy("outputs", head) for head in check_heads("outputs", outputs, shape)]
    return [as_numpy("outputs", check_joint("outputs", outputs, shape))]


def check_labelled(labels: ArrayLike, n_rows: int, shape: tuple[int, ...]) -> Integers:
    """The labels that go with `n_rows` outputs."""
    rows = check_labels("labels", labels, shape)
    if len(rows) != n_rows:
        raise ValueError(f"labels has {len(rows)} rows, but outputs has {n_rows}.")
    return rows


def _array(name: str, value: Array) -> Array:
    return value.detach() if is_tensor(value) else as_numpy(name, value)


def _match_prior(name: str, classes: tuple[int, ...], shape: tuple[int, ...]) -> None:
    if classes != shape:
        hint = " Is the prior transposed?" if sorted(classes) == sorted(shape) else ""
        raise ValueError(f"prior has shape {shape}, but {name} has {classes} classes.{hint}")


def _check_log_scores(name: str, scores: Array) -> None:
    # A row's maximum is finite unless the row holds NaN or +inf, or nothing but -inf.
    tops = as_numpy(name, scores.amax(1) if is_tensor(scores) else scores.max(1))
    if not np.isfinite(tops).all():
        row = int(np.isfinite(tops).argmin())
        fault = {np.inf: "holds +inf", -np.inf: "gives every class probability 0"}
        raise ValueError(f"{name} {fault.get(float(tops[row]), 'holds NaN')} in row {row}.")
