"""Handing a grid's runs, and their inputs, to whatever executes them."""

import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from functools import cached_property, partial
from typing import Any, Self

import joblib
import numpy as np
from scipy import sparse

from mtlbook import networks
from mtlbook._files import atomic, digest
from mtlbook.datasets import Column, ImageFiles, Split, Subjects
from mtlbook.networks import TRAINING_VERSION, TableEncoder
from mtlbook.studies._analysis._measures import WITHOUT_TEXT
from mtlbook.studies._running._executors import call_all, open_executor
from mtlbook.studies._running._inputs import Prepared, embedded, features_digest, needs_encoder
from mtlbook.studies._running._references import Rival, contestants
from mtlbook.studies._running._run_grid import Grid, Pair
from mtlbook.studies._store._runs import Model, Rivals, Run

MAX_DEFAULT_JOBS = 8  # each process holds its own copy of torch
MOST_WEIGHTS_FOR_A_CPU = 2**20  # below it, a GPU's step is nearly all overhead


class Dispatcher:
    """Trains runs. It starts workers only once there is a run to train."""

    def __init__(
        self,
        grid: Grid,
        module: Callable[..., Any] | None,
        jobs: int | None,
        scheduler: str | None,
        device: str,
        progress: bool,
    ) -> None:
        self._grid, self._module, self._jobs, self._scheduler = grid, module, jobs, scheduler
        self._device, self._progress = device, progress
        self._cleanup, self._prepared = ExitStack(), dict[str, Prepared]()

    def train(self, runs: list[Run], title: str) -> None:
        # Epochs get a bar of their own where they are slow, and ours is the only one.
        epoch_bars = self._progress and self._executor is None and runs[0].recipe.trains_on_pixels
        how = (self._grid.store, self._module, self._training_device, epoch_bars)
        calls = [partial(_execute, run, self._inputs(run.split), *how) for run in runs]
        call_all(self._executor, calls, title, self._progress)

    def rivals(self, pairs: list[Pair], goal: str) -> Rivals:
        """Fit the scikit-learn models that the store lacks, and say which answers for what."""
        grid, seen = self._grid, contestants(self._grid.data, goal)
        plans: dict[str, Rival] = {}

        def plan(name: str, pair: Pair, split: Split, main: int) -> Model:
            rival = Rival.of(name, goal, seen[name], pair, main, split, grid.recipes[0])
            return Model(plans.setdefault(rival.key, rival).key, 0)

        found = [
            {n: [[plan(n, p, s, t) for t in range(len(p))] for s in grid.splits] for n in seen}
            for p in pairs
        ]
        if absent := [rival for key, rival in plans.items() if not grid.store.path(key).exists()]:
            own = {WITHOUT_TEXT: seen[WITHOUT_TEXT].columns} if WITHOUT_TEXT in seen else {}
            calls = [
                partial(one.fit, self._inputs(one.split, own.get(one.name)), grid.store)
                for one in absent
            ]
            call_all(self._executor, calls, "Fitting scikit-learn", self._progress)
        return found

    def subjects(self) -> str | None:
        """Store what the training photos show, if a frozen model describes them. Gives its key."""
        data, recipe, split = self._grid.data, self._grid.recipes[0], self._grid.splits[0]
        if not recipe.frozen:
            return None
        key = digest(TRAINING_VERSION, "subjects", self._features, data.labels, *split)
        if not self._grid.store.path(key).exists():
            found = Subjects.of(self._embedded[0], data.labels, split)._asdict()
            self._grid.store.write(key, {f"0/subjects/{k}": v for k, v in found.items()}, {})
        return key

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *fault: Any) -> None:
        self._cleanup.__exit__(*fault)
        # Dask cannot stop a task, so after a fault its workers may still need their inputs.
        if not (self._scheduler and fault[0]):
            shutil.rmtree(self._grid.store.scratch, ignore_errors=True)

    @cached_property
    def _executor(self) -> Executor | None:
        jobs, device = self._jobs or 1, self._training_device
        if not (self._scheduler or self._jobs) and (
            device == "cpu" or networks.choose_device(device).type == "cpu"
        ):
            jobs = min(joblib.cpu_count(), MAX_DEFAULT_JOBS)
        return self._cleanup.enter_context(open_executor(jobs, self._scheduler))

    @cached_property
    def _training_device(self) -> str:
        """Unless a device is named, small networks keep to the CPU, where they are quicker."""
        recipe, is_free = self._grid.recipes[0], self._device == "auto" and not self._scheduler
        if not is_free or "MTLBOOK_DEVICE" in os.environ or self._module or recipe.trains_on_pixels:
            return self._device
        encoder = self._inputs(self._grid.splits[0]).encoder
        n_features = encoder.n_features if encoder else self._embedded[0].shape[1]
        n_weights = (n_features + recipe.width) * recipe.width
        return "cpu" if n_weights <= MOST_WEIGHTS_FOR_A_CPU else "auto"

    @cached_property
    def _embedded(self) -> tuple[Any, Sequence[Column]]:
        data, recipe = self._grid.data, self._grid.recipes[0]
        device = "auto" if self._scheduler else self._device  # the named one is the workers'
        return embedded(data.inputs, data.columns, recipe, device, self._progress)

    @cached_property
    def _features(self) -> str:
        return features_digest(self._grid.data, self._grid.recipes[0])

    def _inputs(self, split: Split, only: Sequence[Column] | None = None) -> Prepared:
        """Arrays go through the study's folder, where every worker can read one copy."""
        (inputs, columns), store = self._embedded, self._grid.store
        if isinstance(inputs, ImageFiles):
            return Prepared(inputs)
        encode = inputs.ndim == 2 and needs_encoder(columns, self._grid.recipes[0])
        columns = columns if only is None else only
        # Named by their content, since a task of an earlier command may yet look for its own.
        name = self._features + (f"-{digest(split.train, len(columns))}.npz" if encode else ".npy")
        if name not in self._prepared:
            levels = bool(columns)
            encoder = TableEncoder.fit(inputs, columns, split.train, levels) if encode else None
            with atomic(store.scratch / name) as scratch:
                if encoder:
                    sparse.save_npz(scratch, encoder.transform(inputs, columns), compressed=False)
                else:
                    np.save(scratch, inputs)
            self._prepared[name] = Prepared(store.scratch / name, encoder)
        return self._prepared[name]


def _execute(*given: Any) -> None:
    """Only the process that trains loads torch."""
    from mtlbook.studies._running._worker import execute

    execute(*given)
