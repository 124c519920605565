"""A finished study, opened for reading."""

import os
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook import gmtl
from mtlbook._errors import InputError, unknown
from mtlbook.datasets import ImageFiles
from mtlbook.studies._analysis._outputs import Heads, Outputs, RunOutputs
from mtlbook.studies._analysis._results import PairResults
from mtlbook.studies._analysis._tally import Tally
from mtlbook.studies._folder import find_edition, read_manifest
from mtlbook.studies._runs import HELD_OUT, RunStore
from mtlbook.studies._tables import get_table


class Study:
    """The study in a folder. Opening it runs no code from the folder, and needs no torch.

    Attributes
    ----------
    name, about : str
    pairs : list of tuple of str
        The tasks that were trained together. A "pair" may have more than two.
    classes : dict
        Each task's class names.
    methods : list of str
    seeds : int
        The number of runs of each method.
    notes : tuple of str
        What was merged, dropped or assumed while the data was read.
    provenance : dict
        The data's digest, the settings, and the commits and hardware that trained it.
    recorded : bool
        Whether it keeps only tallies and tables, and no example or network.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._edition = find_edition(Path(folder).absolute())
        self._manifest = manifest = read_manifest(self._edition)
        self._store = RunStore(self._edition.parent.parent / "runs")
        self.name, self.about, self.notes = manifest.name, manifest.about, manifest.notes
        self.pairs, self.classes = manifest.pairs, manifest.classes
        self.methods, self.seeds = manifest.methods, manifest.seeds
        self.provenance = manifest.provenance
        self.recorded = not (self._edition / "examples.npz").exists()

    def __repr__(self) -> str:
        return f"<Study {self.name}: {', '.join(' × '.join(pair) for pair in self.pairs)}>"

    def results(
        self,
        pair: Sequence[str] | None = None,
        *,
        methods: Sequence[str] | None = None,
        seeds: int | Sequence[int] | None = None,
        alphas: Sequence[float] | None = None,
    ) -> PairResults:
        """One pair's results.

        Parameters
        ----------
        pair : sequence of str, optional
            Its tasks, in any order. By default, the first pair.
        methods, seeds, alphas : optional
            By default, all that the study has. A number of seeds means the first so many. α = 0
            is always added. A recorded study has only the alphas that it was recorded with.
        """
        manifest, index = self._manifest, self._pair_index(pair)
        methods, seeds = self._methods(methods), self._seeds(seeds)
        alphas = manifest.alphas if alphas is None or not len(alphas) else alphas
        alphas = sorted({0.0, *(round(float(alpha), 12) for alpha in alphas)})
        stored = [round(alpha, 12) for alpha in manifest.alphas]
        if set(alphas) <= set(stored):
            tally = Tally.load(self._edition / f"tally-{index}.npz").subset(
                [self.methods.index(m) for m in methods], seeds, [stored.index(a) for a in alphas]
            )
        else:
            self._require_examples(f"α = {min(set(alphas) - set(stored))}")
            tally = self._count(index, methods, seeds, alphas)
        tasks = self.pairs[index]
        return PairResults(
            tally=tally,
            study=self.name,
            tasks=tasks,
            classes=tuple(self.classes[task] for task in tasks),
            methods=tuple(methods),
            seeds=tuple(seeds),
            spread=manifest.spread,
            recorded=self.recorded,
            n_shifts=manifest.n_shifts,
            budget=manifest.budget,
        )

    def outputs(
        self, pair: Sequence[str] | None, method: str, main: str, seed: int = 0
    ) -> RunOutputs:
        """One run's training prior, and its log probabilities on validation and test rows."""
        self._require_examples("the networks' outputs")
        return self._outputs(*self._locate(pair, method, main, seed))

    def apply(
        self,
        inputs: NDArray[Any] | ImageFiles,
        pair: Sequence[str] | None,
        method: str,
        main: str,
        seed: int = 0,
        *,
        device: str = "auto",
        weights: str | None = None,
    ) -> Heads:
        """One run's log probabilities for new inputs, of the kind that it was trained on.

        `weights` is needed only if a frozen ResNet's local weights file has moved.
        """
        self._require_examples("the networks")
        if self._manifest.inputs == "outputs":
            raise InputError(f"{self.name} is a study of saved outputs, and holds no network.")
        from mtlbook.studies._apply import apply  # loads torch

        index, method, seed, role = self._locate(pair, method, main, seed)
        models = self._manifest.models[index][method][seed][role]
        return Heads(
            tuple(h for m in models for h in apply(m, inputs, self._store, device, weights))
        )

    def _locate(
        self, pair: Sequence[str] | None, method: str, main: str, seed: int
    ) -> tuple[int, str, int, int]:
        index = self._pair_index(pair)
        if main not in self.pairs[index]:
            raise unknown("task", main, self.pairs[index])
        (method,), (seed,) = self._methods([method]), self._seeds([seed])
        return index, method, seed, self.pairs[index].index(main)

    def table(
        self,
        name: str,
        pair: Sequence[str] | None = None,
        *,
        method: str | None = None,
        main: str | None = None,
    ) -> pd.DataFrame:
        """An analysis that needs the networks' outputs, over all runs. It is computed once.

        Parameters
        ----------
        name : {"rules", "adaptation", "intervals", "reversal", "path", "budget"}
            The manual's page on these tables explains every column.
        pair, method, main : optional
            By default, the first of each.
        """
        index = self._pair_index(pair)
        tasks, method = self.pairs[index], self._methods([method] if method else None)[0]
        if main and main not in tasks:
            raise unknown("task", main, tasks)
        return get_table(self, name, index, method, tasks.index(main) if main else 0)

    def _outputs(self, index: int, method: str, seed: int, main: int) -> RunOutputs:
        labels, models = self._labels(index), self._manifest.models[index][method][seed][main]
        n_classes = [len(self.classes[task]) for task in self.pairs[index]]
        training = labels[self._examples[f"train-{seed}"]]
        prior = gmtl.joint_prior(training, n_classes, self._manifest.pseudocount)
        rows = {split: self._examples[f"{split}-{seed}"] for split in HELD_OUT}
        held_out = {
            split: Outputs(
                rows[split], labels[rows[split]], Heads(self._store.heads(models, split))
            )
            for split in HELD_OUT
        }
        return RunOutputs(seed, main, prior, **held_out)

    def _count(
        self, index: int, methods: Sequence[str], seeds: Sequence[int], alphas: Sequence[float]
    ) -> Tally:
        outputs = partial(self._outputs, index)
        return Tally.count(outputs, methods, seeds, self._labels(index), alphas)

    @cached_property
    def _examples(self) -> dict[str, NDArray[Any]]:
        with np.load(self._edition / "examples.npz", allow_pickle=False) as arrays:
            return dict(arrays)

    def _labels(self, index: int) -> NDArray[np.int64]:
        return self._examples["labels"][:, [[*self.classes].index(t) for t in self.pairs[index]]]

    def _require_examples(self, wanted: str) -> None:
        if self.recorded:
            raise InputError(
                f"The recorded study {self.name} keeps tallies only, and lacks {wanted}. With its "
                f"data at hand, recompute it: `mtlbook study {self.name} --out DIR`, or give a "
                "notebook the parameter recompute=True."
            )

    def _pair_index(self, pair: Sequence[str] | None) -> int:
        if not pair:
            return 0
        for index, tasks in enumerate(self.pairs):
            if sorted(tasks) == sorted(pair):
                return index
        raise unknown(f"{self.name} pair", " × ".join(pair), map(" × ".join, self.pairs))

    def _methods(self, methods: Sequence[str] | None) -> list[str]:
        for method in methods or ():
            if method not in self.methods:
                raise unknown(f"{self.name} method", method, self.methods)
        return list(dict.fromkeys(methods or self.methods))

    def _seeds(self, seeds: int | Sequence[int] | None) -> list[int]:
        seeds = self.seeds if seeds is None else seeds
        chosen = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))
        if not chosen or not set(chosen) <= set(range(self.seeds)):
            raise InputError(
                f"{self.name} has {self.seeds} runs, with seeds 0 to {self.seeds - 1}; got "
                f"seeds={seeds}. For more, run `mtlbook study` with --seeds."
            )
        return chosen
