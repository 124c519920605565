"""A study of what a user's own model has already said."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mtlbook import datasets, gmtl
from mtlbook._files import digest
from mtlbook.datasets import LabelledData, SavedOutputs
from mtlbook.studies._analysis._held_out import HELD_OUT
from mtlbook.studies._description._settings import OWN_MODEL, OutputsSource
from mtlbook.studies._running._run_grid import Pair
from mtlbook.studies._store._runs import Model, Models, RunStore


@dataclass(frozen=True)
class OwnOutputs:
    """The labels of all three parts, with no inputs, and the outputs on the two held-out ones."""

    data: LabelledData
    held_out: tuple[SavedOutputs, SavedOutputs]

    @cached_property
    def runs(self) -> list[tuple[Model, Any]]:
        """Each task's held-out outputs, after the model that they name."""
        by_task = zip(*(part.log_probs for part in self.held_out), strict=True)
        return [(Model(digest(*heads), 0), heads) for heads in by_task]

    def store(self, pairs: list[Pair], store: RunStore) -> Models:
        """Keep the outputs as one run without weights for each task."""
        for model, heads in self.runs:
            arrays = {f"0/{part}/0": head for part, head in zip(HELD_OUT, heads, strict=True)}
            store.write(model.key, arrays, {})
        return [{OWN_MODEL: [[[self.runs[t][0] for t in pair] for _ in pair]]} for pair in pairs]


def read_own_outputs(source: OutputsSource, tasks: list[str]) -> OwnOutputs:
    validation = datasets.read_outputs(source.validation, tasks, source.kind)
    test = datasets.read_outputs(source.test, tasks, source.kind, validation.classes)
    parts = {"Validation": validation, "Test": test}
    notes = tuple(_of(f"{name} outputs", n) for name, part in parts.items() for n in part.notes)
    for task, head, truth in zip(tasks, validation.log_probs, validation.labels.T, strict=True):
        if echo := gmtl.of_echoes(np.exp(head), truth):
            notes += (f"Warning: for {task}, in the validation outputs, {echo}",)
    for name, part in parts.items():
        notes += tuple(_of_orders(tasks, part, name.lower()))
    if source.train_labels:
        training, found = datasets.read_noted_labels(source.train_labels, tasks, validation.classes)
        notes += tuple(_of("Training labels", note) for note in found)
    else:
        training = validation.labels
        notes += ("No training labels were given, so the prior comes from the validation labels.",)
    labels = (training, validation.labels, test.labels)
    split = np.repeat(np.arange(3), [len(part) for part in labels])
    nothing = np.empty((len(split), 0), np.float32)
    groups = np.arange(len(split))
    for number, part in enumerate(parts.values(), start=1):
        if part.groups is not None:
            groups[split == number] = groups[split == number][0] + part.groups
    grouped = groups if any(part.groups is not None for part in parts.values()) else None
    data = LabelledData(
        nothing, np.vstack(labels), tuple(tasks), validation.classes, split, grouped, notes=notes
    )
    data = replace(data, notes=(*notes, *datasets.selective_labels(data)))
    return OwnOutputs(data, (validation, test))


def _of(file: str, note: str) -> str:
    """A warning is known, and logged, by its first word."""
    rest = note.removeprefix("Warning: ")
    return "Warning: " * (rest != note) + f"{file}: {rest}"


def _of_orders(tasks: list[str], part: SavedOutputs, name: str) -> Iterator[str]:
    for task, head, truth, classes in zip(
        tasks, part.log_probs, part.labels.T, part.classes, strict=True
    ):
        if doubt := gmtl.of_column_order(head.argmax(axis=1), truth, classes, part.groups):
            yield f"Warning: for {task}, in the {name} outputs, {doubt}"
