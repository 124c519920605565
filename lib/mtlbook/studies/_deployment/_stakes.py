"""What a rule may cost on a batch that has no labels, as warnings."""

import numpy as np

from mtlbook import gmtl
from mtlbook._words import count, quote
from mtlbook.studies._analysis._measures import Integers
from mtlbook.studies._deployment._committee import Committee

LEAST_SHARE, FEWEST_ROWS, VANISHED = 0.05, 20, 0.1  # the last is a share of a class's answers
LABEL_SOME = "Label a few dozen rows, picked at random, and give them to `mtlbook evaluate`."
UNSETTLED = "The labelled rows are too few to rule out a loss."


def of_adapting(committee: Committee, has_labels: bool = False) -> list[str]:
    changed = float(np.mean(committee.plain[0] != committee.adapted[0]))
    task, loss = committee.advice.main, min(gmtl.possible_loss(committee.diagnosis), changed)
    said = f"Warning: for {task}, adapting is a bet that can cost {100 * loss:.0f} points here."
    cure = UNSETTLED if has_labels else LABEL_SOME
    labels = np.vstack([run.validation.labels for run in committee.runs])
    is_unseen = gmtl.cell_counts(labels, committee.runs[0].prior.shape) == 0
    unseen = gmtl.rests_on_unseen(committee.diagnosis, is_unseen)
    is_bet = bool(loss > gmtl.WORTH_WARNING)
    return [f"{said} {cure}"] * is_bet + [f"Warning: for {task}, {unseen}"] * bool(unseen)


def of_alpha(committee: Committee, alpha: float) -> list[str]:
    """What a given α costs with no shift, which no budget has limited."""
    accuracies = []
    for run in committee.runs:
        labels, heads = run.validation.labels, run.validation.heads
        if (weights := gmtl.scored_weights(labels, run.prior, run.main)).any():
            right = heads.decide(run.prior, [0, alpha], run.main) == labels[:, run.main]
            accuracies.append(right @ gmtl.shares(weights))
    before, after = np.mean(accuracies or [(0, 0)], axis=0)
    return [
        f"Warning: for {committee.advice.main}, α = {alpha:g} takes accuracy with no shift "
        f"from {before:.0%} to {after:.0%} on the validation rows. A shift may not win that back. "
        + LABEL_SOME
    ] * bool(before - after > gmtl.WORTH_WARNING)


def of_lost_classes(committee: Committee, rule: str, classes: tuple[str, ...]) -> list[str]:
    """Accuracy hardly moves when a rule gives up a smallish class, so no forecast shows it."""
    task, plain = committee.advice.main, committee.plain[0]
    answers = (committee.adapted if rule == "adapted" else committee.calibrated)[0]
    before, after = (np.bincount(each, minlength=len(classes)) for each in (plain, answers))
    is_lost = (before >= max(LEAST_SHARE * len(plain), FEWEST_ROWS)) & (after <= VANISHED * before)
    return [
        f"Warning: for {task}, the {rule} answers have {quote(classes[k])} in "
        f"{count(after[k], 'row')}, where α = 0 has it in {before[k]:,}. If that class matters, "
        "check some of those rows."
        for k in np.flatnonzero(is_lost)
    ]


def under_shift(committee: Committee, rule: str, answers: Integers) -> list[str]:
    """For a rule that was chosen with no shift. It can cost only the answers that it changes."""
    task, changed = committee.advice.main, np.mean(committee.plain[0] != answers)
    return [
        f"Warning: these examples have shifted, and the cost of {rule} was measured with no shift. "
        f"For {task}, it changes {changed:.0%} of the answers, for better or worse. {LABEL_SOME}"
    ] * bool(changed > gmtl.WORTH_WARNING)


def of_groups(committee: Committee) -> list[str]:
    """Where the luck of a few sites or people could hide a shift, however many rows they have."""
    rows = min(committee.diagnosis.rows, len(committee.runs[0].validation.rows))
    worth = rows / committee.design_effect
    return [
        "Warning: the study's groups of rows are few or unlike, so the diagnosis has the evidence "
        f"of only about {count(max(round(worth), 1), 'independent row')}. Even a broken column can "
        f"then pass unseen. {LABEL_SOME}"
    ] * (worth < min(gmtl.FEWEST_TO_TRUST, rows / 2))
