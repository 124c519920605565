"""One finished edition, read from disk: its tallies, and its runs' outputs."""

import json
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook._errors import InputError, unknown
from mtlbook.studies._analysis._held_out import HELD_OUT, Heads, Outputs, RunOutputs
from mtlbook.studies._analysis._pair_results import PairResults
from mtlbook.studies._analysis._tally import Tally
from mtlbook.studies._store._folder import read_manifest, reading
from mtlbook.studies._store._runs import RunStore


class Edition:
    """Here a pair and a main task are given by position. `Study` takes their names."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.manifest = folder, read_manifest(folder)
        self.store = RunStore(folder.parent.parent / "runs")
        self.recorded = not (folder / "examples.npz").exists()
        self._priors: dict[tuple[int, int], NDArray[np.float64]] = {}

    def find_pair(self, pair: Sequence[str] | None) -> int:
        """The position of a pair, given in any order. None is the first."""
        pairs = self.manifest.pairs
        for index, tasks in enumerate(pairs):
            if not pair or sorted(tasks) == sorted(pair):
                return index
        raise unknown("studied pair", " × ".join(pair or ()), map(" × ".join, pairs))

    def results(
        self,
        index: int,
        methods: Sequence[str] = (),
        seeds: Sequence[int] = (),
        alphas: Sequence[float] = (),
    ) -> PairResults:
        """A pair's results, for all that the edition has unless told otherwise."""
        manifest, tasks = self.manifest, self.manifest.pairs[index]
        methods, seeds = methods or manifest.methods, seeds or range(manifest.seeds)
        alphas = sorted({0.0, *(round(float(alpha), 12) for alpha in alphas or manifest.alphas)})
        stored = [round(alpha, 12) for alpha in manifest.alphas]
        if set(alphas) <= set(stored):
            with reading(self.folder / f"tally-{index}.npz") as path:
                whole = Tally.load(path)
            tally = whole.subset(
                [*map(manifest.methods.index, methods)], [*seeds], [*map(stored.index, alphas)]
            )
        else:
            self.require_examples(f"α = {min(set(alphas) - set(stored))}")
            tally = self.count(index, methods, seeds, alphas)
        return PairResults(
            tally=tally,
            study=manifest.name,
            tasks=tasks,
            classes=tuple(manifest.classes[task] for task in tasks),
            methods=tuple(methods),
            seeds=tuple(seeds),
            spread=manifest.spread,
            recorded=self.recorded,
            n_shifts=manifest.n_shifts,
            budget=manifest.budget,
            goal=manifest.goal,
            _measures=self.measures(index),
            _sizes=None if self.recorded or manifest.goal == "accuracy" else self._sizes(index),
        )

    def measures(self, index: int) -> pd.DataFrame | None:
        """One pair's stored measures. A folder in format 1 has none."""
        path = self.folder / f"measures-{index}.json"
        if not path.is_file():
            return None
        with reading(path):
            return pd.DataFrame(json.loads(path.read_bytes()))

    def outputs(self, index: int, method: str, seed: int, main: int) -> RunOutputs:
        self.require_examples("the networks' outputs")
        manifest, labels = self.manifest, self._labels(index)
        models = manifest.models[index][method][seed][main]
        rows = {part: self._examples[f"{part}-{seed}"] for part in HELD_OUT}
        held_out = {
            part: Outputs(rows[part], labels[rows[part]], Heads(self.store.heads(models, part)))
            for part in HELD_OUT
        }
        if (index, seed) not in self._priors:  # every method and main task has the same
            self._priors[index, seed] = self._prior(index, seed)
        return RunOutputs(seed, main, self._priors[index, seed].copy(), **held_out)

    def count(
        self, index: int, methods: Sequence[str], seeds: Sequence[int], alphas: Sequence[float]
    ) -> Tally:
        runs = partial(self.outputs, index), methods, seeds
        return Tally.count(*runs, self._labels(index), alphas, self.manifest.goal, self.groups)

    @property
    def local_weights(self) -> str | None:
        """The file that the study last named. Its runs may have been trained before it moved."""
        weights = self.manifest.provenance.get("recipe", {}).get("weights")
        return weights if weights and Path(weights).is_file() else None

    @property
    def groups(self) -> NDArray[np.int64] | None:
        """Each row's group, if some rows had to stay together."""
        return self._examples.get("groups")

    def has_learnt(self, images: Sequence[str]) -> NDArray[np.bool_]:
        """Which of these files, by their digests, some run trained or stopped on."""
        known = self._examples.get("images")
        if known is None:
            return np.zeros(len(images), bool)
        parts = (v for k, v in self._examples.items() if k.startswith(("train-", "validation-")))
        return np.isin(np.array(images, bytes), known[np.concatenate([*parts])])

    def require_examples(self, wanted: str) -> None:
        if self.recorded:
            name = self.manifest.name
            raise InputError(
                f"The recorded study {name} keeps tallies only, and lacks {wanted}. With its "
                f"data at hand, repeat its `mtlbook study` command. For one of the book's, that is "
                f"`mtlbook study {name} --out DIR`, or a notebook's parameter recompute=True."
            )

    @cached_property
    def _examples(self) -> dict[str, NDArray[Any]]:
        with reading(self.folder / "examples.npz") as path, path.open("rb") as file:
            return dict(np.load(file, allow_pickle=False))

    def _prior(self, index: int, seed: int) -> NDArray[np.float64]:
        """The tally's own once there is one, since α was chosen under it."""
        manifest, tally = self.manifest, self.folder / f"tally-{index}.npz"
        if tally.exists():
            with reading(tally), tally.open("rb") as file:
                return np.asarray(np.load(file, allow_pickle=False)["priors"][seed])
        n_classes = [len(manifest.classes[task]) for task in manifest.pairs[index]]
        training = self._labels(index)[self._examples[f"train-{seed}"]]
        return gmtl.joint_prior(training, n_classes, manifest.pseudocount, partial=True)

    def _sizes(self, index: int) -> list[NDArray[np.int64]]:
        """For each task, its classes' numbers of training rows and of all rows: (2, K)."""
        labels, tasks = self._labels(index), self.manifest.pairs[index]
        parts = labels[self._examples["train-0"]], labels
        shapes = ((len(self.manifest.classes[task]),) for task in tasks)
        return [
            np.array([gmtl.cell_counts(part[:, [t]], shape) for part in parts], np.int64)
            for t, shape in enumerate(shapes)
        ]

    def _labels(self, index: int) -> NDArray[np.int64]:
        columns = map([*self.manifest.classes].index, self.manifest.pairs[index])
        return self._examples["labels"][:, [*columns]]
