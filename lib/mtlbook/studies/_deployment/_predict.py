"""Labelling new examples with a finished study."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from mtlbook import gmtl
from mtlbook._errors import InputError, log_warnings
from mtlbook.datasets import like_source
from mtlbook.studies._analysis._recommendation import deciding_runs
from mtlbook.studies._deployment import _stakes
from mtlbook.studies._deployment._committee import Committee, NewBatch, diagnose
from mtlbook.studies._study import Study

SUPPOSED = (
    "Where no shift shows, the forecasts suppose the training mix. If the mix has moved unseen, "
    "adapting can gain where they say that it loses."
)
OFF_GOAL = "Warning: {0} gives up the study's goal, {1}, for every task. Leave out {0} to keep it."
CHANGED = (
    "Warning: for {}, no mix of labels explains these examples, so they themselves have changed, "
    "and the measured accuracy does not hold. Look for a recoded or misaligned column, or another "
    "source, and give `mtlbook evaluate` a few dozen labelled rows."
)
OWN_IMAGES = (
    "Warning: these images include files that the study learnt from. If you meant new ones with "
    "the same names, give their folder with --images."
)
REPLACED = "From the study: its cautions speak of its own advice and α, which --alpha has replaced."
UNCALIBRATED = (
    " by the paper's rule, uncalibrated. The study's advice is another rule, so even its α can "
    "score very differently here"
)


def predict(
    study: Study,
    source: str | os.PathLike[str] | pd.DataFrame,
    *,
    pair: Sequence[str] | None = None,
    method: str | None = None,
    alpha: float | None = None,
    adapt: bool = False,
    force: bool = False,
    calibrate: bool = False,
    probabilities: bool = False,
    device: str = "auto",
    weights: str | None = None,
    backbone: Callable[..., Any] | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """Label new examples as the study's report recommends.

    Each task takes its turn as the main one. The runs vote, each with the method and the α that
    its own validation rows chose, and their mean probability breaks a tie. With `adapt`, their
    probabilities are averaged instead. With a goal other than accuracy, so are those of the runs
    that adjust, or of the others if they are more.

    Parameters
    ----------
    source : path or pandas.DataFrame
        A table of features, a table that names images, or a folder of images. For a study of
        saved outputs, more outputs of the same kind.
    pair : sequence of str, optional
        Label these tasks, with this pair's networks. By default every task is labelled, by the
        first pair that has it.
    method, alpha : optional
        In place of the recommended ones. A given α is for the paper's rule, whatever the goal.
    adapt, force : bool
        Estimate the label distribution of these examples, and correct for it in place of α. If
        more than the labels has shifted, that warns and gives the answers of α = 0, unless forced.
        A study with a goal other than accuracy then keeps its own rule.
    calibrate : bool
        Calibrate the outputs on the validation rows, in place of α, and estimate no mix.
    probabilities : bool
        Add a column TASK:CLASS for each class, with the runs' mean probability under the same rule.
    device, weights, backbone
        As for `Study.apply`.
    **reading
        `images`, `image_column`, `id_column`, `skip_bad_images`, `ragged_rows` and `encoding`,
        as for `mtlbook.datasets.TableSource`.

    Returns
    -------
    DataFrame
        The ids, and a column of class names for each task. `attrs["notes"]` says what was done.
        The warnings among them are logged too. For a DataFrame, the rows keep their index, and
        classes that are all integers or booleans come as such. Otherwise they are text.
    """
    if alpha is not None and (adapt or not 0 <= alpha < np.inf):
        raise InputError(f"alpha must be at least 0, and cannot go with adapt; got {alpha}.")
    if calibrate and (adapt or alpha is not None):
        raise InputError("calibrate cannot go with alpha, nor with adapt, which calibrates too.")
    if force and not adapt:
        raise InputError("force only makes adapt go on where it looks unsafe. Give adapt too.")
    batch = NewBatch(study, source, reading, labelled=False)
    columns: dict[str, Any] = {"example" if "id" in study.classes else "id": batch.ids}
    by_pair = batch.committees(pair, method, device=device, weights=weights, backbone=backbone)
    chances, notes = dict[str, Any](), batch.notes + [OWN_IMAGES] * batch.has_own_images
    for tasks, committees in by_pair.items():
        goal = next(iter(committees.values())).advice.goal
        refused = adapt and (found := diagnose(committees)).shift == "other" and not force
        if refused:
            rule = "α = 0" if goal == "accuracy" else "the study's own rule"
            notes.append(f"Not adapted. {found} These are the answers of {rule}; --force adapts.")
            warnings.warn(notes[-1], stacklevel=2)
        elif adapt:
            notes.append("Warning: " * (found.shift == "other") + found.finding)
            notes += _stakes.of_groups(next(iter(committees.values()))) * (found.shift != "other")
        is_checked = not adapt and _needs_check(batch, next(iter(committees.values())))
        shift = _shift(committees) if is_checked or calibrate else "none"
        notes += [CHANGED.format(" and ".join(tasks))] * (is_checked and shift == "other")
        notes += batch.other_causes(found.shift if adapt else shift)
        for main, committee in committees.items():
            advice, how = committee.advice, "adapted to this batch"
            classes = study.classes[main]
            fixed = 0 if refused and goal == "accuracy" else alpha
            if adapt and not refused:
                answers, shares = committee.adapted
                if goal != "accuracy":
                    notes.append(f"Warning: {gmtl.GIVES_UP.format(goal)}")
                if committee.against_adapting:
                    notes.append(f"Warning: {committee.against_adapting}")
                if found.shift != "other":  # it adapts under "none" too, so give that forecast
                    notes.append(f"{main}: {replace(committee.diagnosis, shift='labels').outlook}")
                    notes += [SUPPOSED] * (committee.diagnosis.shift == "none")
                    notes += _stakes.of_adapting(committee)
                notes += _stakes.of_lost_classes(committee, "adapted", classes)
            elif calibrate:
                (answers, shares), how = committee.calibrated, "calibrated, with no α"
                notes += _stakes.of_lost_classes(committee, "calibrated", classes)
                if shift != "none":
                    notes += _stakes.under_shift(committee, "calibrating", answers)
            else:
                answers, shares = committee.at(fixed)
                advised = compress(advice.alphas, deciding_runs(advice))
                alphas = [*advised] if fixed is None else [fixed]
                how = "α = " + ", ".join(f"{a:g}" for a in alphas)
                if goal != "accuracy" and any(alphas):
                    how += " on calibrated outputs" if fixed is None else UNCALIBRATED
                elif fixed is None and shift == "labels":
                    notes += _stakes.under_shift(committee, "α", answers)
            if goal != "accuracy" and (calibrate or (alpha is not None and advice.helps)):
                notes.append(OFF_GOAL.format("--calibrate" if calibrate else "--alpha", goal))
            columns[main] = np.array(classes, object)[answers].tolist()
            chances |= {f"{main}:{name}": shares[:, k] for k, name in enumerate(classes)}
            how += f", from {' × '.join(tasks)}" * (len(study.pairs) > 1)
            notes.append(f"{main}: {', '.join(dict.fromkeys(advice.methods))}, {how}.")
            notes += _stakes.of_alpha(committee, alpha) if alpha else []
            is_replaced = alpha is not None and {*advice.alphas} != {alpha}
            notes += [REPLACED] * bool(is_replaced and committee.cautions)
            notes += (f"From the study: {caution}" for caution in committee.cautions)
    frame = pd.DataFrame(columns | chances if probabilities else columns)
    frame = like_source(frame, source, batch.places, study.classes)
    frame.attrs["notes"] = tuple(dict.fromkeys(notes))
    log_warnings(frame.attrs["notes"])
    return frame


def _needs_check(batch: NewBatch, committee: Committee) -> bool:
    """Whether the outputs may show what no feature did, given the validation rows to tell."""
    return not (committee.unfamiliar or committee.against_adapting or batch.has_own_rows(committee))


def _shift(committees: dict[str, Committee]) -> str:
    """The verdict of `evaluate`, on a sample of the rows."""
    return diagnose(
        {task: each.sample(gmtl.ROWS_TO_CHECK) for task, each in committees.items()}
    ).shift
