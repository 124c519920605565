"""Turning a model's outputs into joint posteriors that can be trusted as probabilities."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mtlbook.gmtl._arrays import (
    Array,
    Floats,
    Integers,
    as_floats,
    log_softmax,
    marginals,
    outer_sum,
    two_factors,
)
from mtlbook.gmtl._checks import check_labelled, check_number, check_outputs, check_prior
from mtlbook.gmtl._held_out_mix import own_mix, shares, stood_for
from mtlbook.gmtl._partial_labels import possible_classes

LOG_TEMPERATURE_SPREAD = 2.0  # a wide normal prior; it keeps a perfect classifier's fit finite
HIGHEST_FLOOR = -14.0  # what probability 0 stands for, unless the labels deny it
LOG_ZERO = -700.0  # a score this low is a mask or an underflow, and says nothing of the scale
MAX_EXPONENT = 300.0  # the biases' range must survive exp()
# Heads are calibrated alone first if that lowers the log loss by so much in all, and so much a row.
CLEARLY_BETTER, WORTH_IT = 2.0, 0.01
FEWEST_ALONE = 30  # labels; with ten, a head's own calibration lost points


@dataclass(frozen=True, eq=False)
class Calibration:
    """What `calibrate` fits: a posterior proportional to ``exp(scores / temperature + bias)``.

    Attributes
    ----------
    temperature : float
        Above 1 for a model that was too confident.
    bias : ndarray of shape (K_1, ..., K_T)
    prior : ndarray of shape (K_1, ..., K_T)
        The mean calibrated posterior on the validation data, or the training prior if their mix
        of labels is another. Give this prior, not the label counts,
        to `estimate_prior`, `estimate_alpha`, `reweight` and `predict_under`.
    floor : float
        Log probabilities below this, -inf among them, are raised to it.
    heads : tuple of Calibration
        One for each head, which it passes through first. Empty if one temperature suits all.
    """

    temperature: float
    bias: Floats
    prior: Floats
    floor: float
    heads: tuple["Calibration", ...] = ()

    def apply(self, outputs: Array) -> Floats:
        """Calibrated log posteriors (n, K_1, ..., K_T) of outputs like those that were fitted."""
        heads = check_outputs(outputs, self.bias.shape)
        if self.heads and len(heads) == 1:
            raise ValueError("outputs must come from separate heads, as they did in calibrate.")
        heads = [own.apply(head) for own, head in zip(self.heads, heads, strict=False)] or heads
        scores = outer_sum([np.maximum(log_softmax(head), self.floor) for head in heads])
        posterior = log_softmax(scores / self.temperature + self.bias.ravel())
        return posterior.reshape(-1, *self.bias.shape)


def calibrate(
    outputs: Array, labels: ArrayLike, prior: ArrayLike, *, ridge: float = 1.0
) -> Calibration:
    """Fit one temperature, and one bias for each cell, by log loss on validation data.

    This is bias-corrected temperature scaling (Alexandari et al., 2020). For separate heads the
    biases also put back the dependence between labels that a product of heads leaves out,
    as far as it does not vary with x. Each head is first calibrated alone if that fits clearly
    better, as it does when they are models of two kinds.

    Parameters
    ----------
    outputs : list of T arrays of shape (n, K_t), or one array of shape (n, K_1, ..., K_T)
        Logits or log probabilities, of separate heads or of a joint head.
    labels : array of shape (n, T)
        A row with a missing label (-1) counts by the probability of the labels that it has.
    prior : array of shape (K_1, ..., K_T)
        The training distribution of the labels.
    ridge : float
        The precision of a normal prior on each bias, centred where the training prior puts it.
        So a cell with few validation examples, or none, falls back on the training counts.

    Returns
    -------
    Calibration

    Examples
    --------
    A model that claims 99% and is right 3 times in 4:

    >>> outputs = np.log([[0.99, 0.01]] * 400 + [[0.01, 0.99]] * 400)
    >>> labels = [0, 0, 0, 1] * 100 + [1, 1, 1, 0] * 100
    >>> np.exp(calibrate(outputs, labels, [0.5, 0.5]).apply(outputs[:1])).round(2)
    array([[0.75, 0.25]])
    """
    table = check_prior(prior)
    heads = [log_softmax(head) for head in check_outputs(outputs, table.shape)]
    rows = check_labelled(labels, len(heads[0]), table.shape)
    if not (rows >= 0).any():
        raise ValueError(f"labels has {len(rows)} rows, but not one label to calibrate on.")
    if not check_number("ridge", ridge):
        raise ValueError("ridge must be positive, or an absent cell's bias is infinite; got 0.")
    loss, together = _fit(heads, rows, table, ridge)
    if len(heads) == 1 or (rows >= 0).sum(axis=0).min() < FEWEST_ALONE:
        return together
    tasks = zip(heads, rows.T, marginals(table[None]), strict=True)
    alone = tuple(_fit([head], column[:, None], own[0], ridge)[1] for head, column, own in tasks)
    evened = [each.apply(head) for each, head in zip(alone, heads, strict=True)]
    evened_loss, after = _fit(evened, rows, table, ridge)
    is_better = loss - evened_loss > max(CLEARLY_BETTER, WORTH_IT * len(rows))
    return replace(after, heads=alone) if is_better else together


def restored(saved: dict[str, Any], shape: tuple[int, ...]) -> Calibration:
    """The inverse of `dataclasses.asdict`, for a file that anyone may have edited."""
    bias, prior = as_floats("bias", saved["bias"]), check_prior(saved["prior"])
    temperature, heads = check_number("temperature", saved["temperature"]), saved.get("heads", ())
    if not (temperature and bias.shape == prior.shape == shape and len(heads) in (0, len(shape))):
        raise ValueError("its calibration does not fit its prior.")
    alone = tuple(restored(head, (size,)) for head, size in zip(heads, shape, strict=False))
    return Calibration(temperature, bias, prior, float(saved["floor"]), alone)


def _fit(
    heads: list[Floats], rows: Integers, table: Floats, ridge: float
) -> tuple[float, Calibration]:
    fits = (_fit_at(heads, rows, table, ridge, floor) for floor in _floors(heads))
    return min(fits, key=lambda fit: fit[0])


def _fit_at(
    heads: list[Floats], rows: Integers, table: Floats, ridge: float, floor: float
) -> tuple[float, Calibration]:
    """The least loss at this floor, and the calibration that has it."""
    from scipy.optimize import minimize

    factors = two_factors([np.maximum(head, floor) for head in heads])
    possible = possible_classes(rows, table.shape)
    masks = two_factors(possible if len(heads) > 1 else [outer_sum(possible)])

    # The temperature scales the evidence alone: the scores less the prior that the heads imply.
    independent = functools.reduce(np.multiply.outer, marginals(table[None]))
    implied = np.log(independent if len(heads) > 1 else table).ravel()
    differs = own_mix(rows, table) is not None
    held_out = shares(stood_for(rows, table) + table) if differs else table
    log_prior = np.log(held_out).ravel()
    unit = 1 / np.sqrt(ridge + len(rows) * np.append(1, held_out))  # evens out the curvature

    def unpack(point: Floats) -> tuple[float, Floats]:
        sharpness = np.exp(point[0] * unit[0])
        return sharpness, log_prior - sharpness * implied + point[1:] * unit[1:]

    def loss(point: Floats) -> tuple[float, Floats]:
        sharpness, bias = unpack(point)
        everything = _moments(factors, (0, 0), sharpness, bias)
        observed = _moments(factors, masks, sharpness, bias)
        value, score, counts = (a - b for a, b in zip(everything, observed, strict=True))
        free = point * unit
        pull = np.append(free[0] / LOG_TEMPERATURE_SPREAD**2, ridge * free[1:])
        slope = np.append(sharpness * (score - counts @ implied), counts)
        return value + pull @ free / 2, (slope + pull) * unit

    sharpest = np.log(MAX_EXPONENT / max(np.ptp(implied), 1))
    bounds = [(None, sharpest / unit[0])] + [(None, None)] * table.size
    options = {"ftol": 1e-12, "gtol": 1e-4}
    fit = minimize(
        loss, np.zeros(len(unit)), jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    sharpness, bias = unpack(fit.x)
    mean = np.maximum(_moments(factors, (0, 0), sharpness, bias)[2] / len(rows), 1e-12)
    if differs:  # move the posteriors from the validation rows' mix to that of training
        bias, mean = bias + np.log(table.ravel() / mean), table
    bias, mean = (bias - bias.mean()).reshape(table.shape), mean.reshape(table.shape)
    return fit.fun, Calibration(float(1 / sharpness), bias, mean / mean.sum(), floor)


def _floors(heads: list[Floats]) -> list[float]:
    """Somewhat below nearly every row's lowest score, so that no one row decides the fit.

    A forest's or a rounded 0 is only just below the least probability, so that is tried too.
    """
    lowest = np.min([np.where(head > LOG_ZERO, head, 0).min(axis=1) for head in heads], axis=0)
    outliers = min(max(0.01, 3 / len(lowest)), 0.5)
    usual = float(min(1.5 * np.quantile(lowest, outliers), HIGHEST_FLOOR))
    near, has_zeros = float(lowest.min() - 1), any(head.min() <= LOG_ZERO for head in heads)
    return [usual, near] if has_zeros and near > usual else [usual]


def _moments(
    factors: tuple[Floats, Floats], masks: tuple[Any, Any], sharpness: float, bias: Floats
) -> tuple[Any, Any, Floats]:
    """Over all rows: the log normaliser, the expected score, and each cell's expected count.

    Matrix products do the sums over cells, so the (n, cells) table is never built.
    """
    lead, last = factors
    scaled = [sharpness * factor + mask for factor, mask in zip(factors, masks, strict=True)]
    tops = [each.max(axis=1, keepdims=True) for each in scaled]
    left, right = (np.exp(each - top) for each, top in zip(scaled, tops, strict=True))
    weights = np.exp(bias - bias.max()).reshape(lead.shape[1], last.shape[1])
    lead_mass = left * (right @ weights.T)
    totals = np.maximum(lead_mass.sum(axis=1, keepdims=True), 1e-300)
    left /= totals
    log_normaliser = (np.log(totals) + tops[0] + tops[1] + bias.max()).sum()
    score = np.vdot(lead_mass / totals, lead) + np.vdot(right * (left @ weights), last)
    return log_normaliser, score, (weights * (left.T @ right)).ravel()
