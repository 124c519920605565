"""Outputs of a declared kind, as log scores."""

import numpy as np

from mtlbook._compute import blocks
from mtlbook._errors import log_once
from mtlbook.gmtl._arrays import Array, as_numpy
from mtlbook.gmtl._checks import ONE_ROW, check_outputs, is_lone

KINDS = ("logits", "log-probabilities", "probabilities")
SUM_TOLERANCE = 0.10001  # rounded tables pass, even at a sum of 1.1; other kinds of output do not
NOT_LOGITS = (
    "the outputs were declared as logits, but every row looks like probabilities or percentages. "
    "Set kind to probabilities or, if the earlier outputs were logits, give logits again."
)
SURE = 20  # rows that all look like probabilities
NOT_LOGS = "{} must hold logits or log probabilities, but looks like probabilities. Take their log."


def are_probabilities(head: Array) -> bool:
    """Whether all rows look like probabilities or percentages, as logits hardly do by chance."""
    sample = head[:1000].astype(np.float64)
    if len(sample) < SURE and not sample[:, 0].any():  # as when 0 is stacked beside one logit
        return False
    totals, slack = sample.sum(axis=1), 0.02 if len(sample) > 2 else 1e-6
    return bool(sample.min() >= 0) and any(np.allclose(totals, k, slack, 0) for k in (1, 100))


def doubt_logits(outputs: Array, heads: list[Array]) -> str:
    """Why outputs that were declared as logits may be probabilities. `heads` are their scores."""
    if any(map(are_probabilities, heads)):
        return NOT_LOGITS
    if not isinstance(outputs, list | tuple):
        return ""
    for given, head in zip(outputs, heads, strict=True):
        lone = np.diff(head[:1000]) if np.shape(given)[1:] in ((), (1,)) else np.empty(0)
        if lone.size >= SURE and 0 <= lone.min() < lone.max() <= 1:
            return NOT_LOGITS
    return ""


def doubt_scores(name: str, given: Array, heads: list[Array]) -> None:
    """For the functions that take log scores alone. `heads` are the `given` ones, checked."""
    sample = [as_numpy(name, head[:1000]) for head in heads]
    if doubt_logits(given, sample):
        log_once("mtlbook.gmtl", NOT_LOGS.format(name))
    if isinstance(given, list | tuple) and all(np.shape(head) == (2,) for head in given):
        totals = [np.logaddexp.reduce(np.diff(head).ravel().astype(float)) for head in sample]
        if np.allclose(totals, 0, atol=1e-3):
            raise ValueError(ONE_ROW.format(name))


def log_scores(outputs: Array, kind: str, shape: tuple[int, ...]) -> list[Array]:
    """`check_outputs` as log scores, refusing numbers that cannot be of this kind."""
    separate = isinstance(outputs, list | tuple)
    if separate and kind != "logits" and len(outputs) == len(shape):
        outputs = [_completed(head, k, kind) for head, k in zip(outputs, shape, strict=True)]
    heads = check_outputs(outputs, shape)
    for task, head in enumerate(heads if kind != "logits" else []):
        _check_kind(f"outputs[{task}]" if separate else "outputs", head, kind)
    if kind == "probabilities":
        with np.errstate(divide="ignore"):
            heads = [np.log(head, dtype=np.float64) for head in heads]
    return heads


def _completed(head: Array, n_classes: int, kind: str) -> Array:
    """A head that gives only the second class's probability, with the first's before it."""
    head = as_numpy("outputs", head)
    if not is_lone(head, n_classes):
        return head
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        first = 1 - head if kind == "probabilities" else np.log(-np.expm1(head))
    return np.column_stack([first, head])


def _check_kind(name: str, head: Array, kind: str) -> None:
    for rows in blocks(*head.shape):
        values = head[rows].astype(np.float64)
        with np.errstate(over="ignore"):
            values = values if kind == "probabilities" else np.exp(values)
        totals, lowest = values.sum(axis=1), values.min(axis=1)
        wrong = (np.abs(totals - 1) > SUM_TOLERANCE) | (lowest < 0)
        if wrong.any():
            row = int(wrong.argmax())
            fault = f"sum to {totals[row]:g}" if lowest[row] >= 0 else f"include {lowest[row]:g}"
            raise ValueError(
                f"{name} was declared as {kind}, but the probabilities of row {rows.start + row} "
                f"then {fault}. Set kind to what the model gives: {', '.join(KINDS)}."
            )
