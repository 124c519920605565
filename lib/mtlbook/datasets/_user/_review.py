"""What a set's labels mean for a study: what stops it, and what its user should know."""

from collections.abc import Sequence

import numpy as np

from mtlbook._errors import InputError
from mtlbook._words import MISSING_WORDS, NO, SHEET_ERRORS, YES, fold, quote, some
from mtlbook.datasets._data import MISSING, LabelledData, select_tasks
from mtlbook.datasets._splits import distinct_splits, is_cross_validated
from mtlbook.datasets._user._partition import few_held_out
from mtlbook.gmtl import cell_counts, unlike_tasks

MANY_CLASSES = 20
MANY_MISSING = 0.2  # of one task's labels
SUSPECTS = MISSING_WORDS | SHEET_ERRORS | {"-1", "-99", "-999", "unknown", "missing"}

Pairs = Sequence[Sequence[int]]  # the numbers of the tasks that are studied together


def review(data: LabelledData, pairs: Pairs, will_train: bool) -> tuple[list[str], list[str]]:
    """Give problems and notes. The split is tried out only if there are inputs to train on."""
    problems, notes = [], []
    for task, classes, labels in zip(data.tasks, data.classes, data.labels.T, strict=True):
        sizes = np.bincount(labels[labels != MISSING], minlength=len(classes))
        notes += _doubtful_names(task, classes)
        single = [classes[k] for k in np.flatnonzero(sizes == 1)]
        if len(classes) < 2:
            has = f"only the class {some(classes)}" if classes else "no labels"
            problems.append(f"the task {quote(task)} has {has}. Choose one with two or more.")
        elif len(classes) > MANY_CLASSES and len(single) > sizes.sum() / 2:
            problems.append(
                f"the task {quote(task)} has {len(classes):,} classes in {sizes.sum():,} rows, "
                "like an id or a measurement. Choose another column, or bin this one."
            )
        elif single:
            notes.append(
                f"Task {quote(task)}: only one row has the class {some(single)}. It is kept, but "
                "cannot be both learnt and tested. min_class_count drops such classes."
            )
    if problems:
        return problems, notes
    for pair in pairs:
        own = select_tasks(data, [data.tasks[t] for t in pair], "")
        counts = cell_counts(own.labels, own.n_classes)
        of = f" of {' × '.join(map(quote, own.tasks))}" * (len(pairs) > 1)
        if not counts.any():
            problems.append(
                f"no row has a label for every task{of}, so their joint prior is unknown."
            )
            continue
        notes += [note for note in selective_labels(own) if note not in notes]
        if not counts.all() and not unlike_tasks(own.labels, own.n_classes):
            notes.append(
                f"Label combinations{of} that never occur: {(counts == 0).sum():,} of "
                f"{counts.size:,}. The prior's pseudocount keeps them possible."
            )
    if will_train or data.split is not None:
        try:
            notes += _try_split(data, strict=will_train)
        except InputError as error:
            (problems if will_train else notes).append(str(error))
    return problems, notes


def selective_labels(data: LabelledData) -> list[str]:
    """Notes, if the rows that lack a label are clearly unlike the rest, or are many."""
    unlike = [data.tasks[task] for task in unlike_tasks(data.labels, data.n_classes)]
    notes = [
        "Labels are not missing by pure chance: rows that lack one have other shares of the "
        f"classes of {some(unlike)}. The prior counts those rows too."
    ] * bool(unlike)
    return notes + [
        f"{share:.0%} of the rows have no label for {quote(task)}. If some classes are left blank "
        "more often than others, its figures will be wrong, and that cannot always be detected."
        for task, share in zip(data.tasks, (data.labels < 0).mean(axis=0), strict=True)
        if share >= MANY_MISSING
    ]


def _doubtful_names(task: str, classes: tuple[str, ...]) -> list[str]:
    notes = [
        f"{some(alike)} are separate classes. If they mean the same, spell them alike."
        for words in (YES, NO)
        if len(alike := [name for name in classes if fold(name) in words]) > 1
    ]
    if suspects := [name for name in classes if fold(name) in SUSPECTS]:
        notes.append(f"{some(suspects)} is a class. If it means unknown, list it under missing.")
    return [f"Task {quote(task)}: {note}" for note in notes]


def _try_split(data: LabelledData, strict: bool) -> list[str]:
    untrained: dict[int, set[int]] = {t: set() for t in range(len(data.tasks))}
    splits = distinct_splits(data)
    for split in splits:
        for t, task in enumerate(data.tasks):
            for part, rows in split._asdict().items():
                if strict and (data.labels[rows, t] == MISSING).all():
                    raise InputError(
                        f"a run's {part} rows have no label for the task {quote(task)}. "
                        "Label more rows, or change the split."
                    )
            unseen = np.setdiff1d(np.arange(data.n_classes[t]), data.labels[split.train, t])
            untrained[t].update(unseen.tolist())
    where = "some fold's training rows" if is_cross_validated(data) else "the training rows"
    return few_held_out(data.groups, splits) + [
        f"Task {quote(data.tasks[t])}: the class {some(data.classes[t][k] for k in sorted(unseen))}"
        f" is not in {where}. It keeps its place, and counts as an error wherever it is missed."
        for t, unseen in untrained.items()
        if unseen
    ]
