"""A finished study, opened for reading."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook._errors import InputError, unknown
from mtlbook._words import fold_name, some
from mtlbook.datasets import Column, ImageFiles, column_uses
from mtlbook.studies._analysis._held_out import Heads, RunOutputs
from mtlbook.studies._analysis._pair_results import PairResults
from mtlbook.studies._store._edition import Edition
from mtlbook.studies._store._folder import find_edition
from mtlbook.studies._store._measured import get_measures
from mtlbook.studies._store._table_cache import get_table

KINDS = {
    "features": "Numbers.",
    "pixels": "Pixels.",
    "images": "Images.",
    "outputs": "The saved outputs of your model.",
}


class Study:
    """The study in a folder. Opening it runs no code from the folder, and needs no torch.

    Attributes
    ----------
    name, about : str
    folder : pathlib.Path
        Where this edition lies, inside the study's folder.
    pairs : list of tuple of str
        The tasks that were trained together. A "pair" may have more than two.
    classes : dict
        Each task's class names.
    methods : list of str
    seeds : int
        The number of runs of each method.
    notes : tuple of str
        What was merged, dropped or assumed while the data was read.
    rows : int
    inputs : list of str
        What the networks were given, in words.
    provenance : dict
        The data's digest, the settings, and the commits and hardware that trained it.
    recorded : bool
        Whether it keeps only tallies and tables, and no example or network.
    """

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = find_edition(Path(folder).absolute())
        self._edition = Edition(self.folder)
        manifest = self._edition.manifest
        self.name, self.about, self.notes = manifest.name, manifest.about, manifest.notes
        self.pairs, self.classes = manifest.pairs, manifest.classes
        self.methods, self.seeds = manifest.methods, manifest.seeds
        self.provenance, self.rows = manifest.provenance, manifest.rows
        named = [Column(name, kind, np.empty(0)) for name, kind, _ in manifest.columns]
        self.inputs = column_uses(manifest.feature_names, named) or [KINDS[manifest.inputs]]
        self.recorded = self._edition.recorded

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
        grid = [] if alphas is None else list(alphas)
        index = self._edition.find_pair(pair)
        return self._edition.results(index, self._methods(methods), self._seeds(seeds), grid)

    def measures(self, pair: Sequence[str] | None = None) -> pd.DataFrame:
        """One pair's rows of `measures.csv`: groups, recall, balanced accuracy and AUROC.

        Each `value` is on the test rows, with a 95% interval from `low` to `high`. The manual's
        page on results explains every `method`, `rule` and `measure`.
        """
        return get_measures(self._edition, self._edition.find_pair(pair))

    def outputs(
        self, pair: Sequence[str] | None, method: str, main: str, seed: int = 0
    ) -> RunOutputs:
        """One run's training prior, and its log probabilities on validation and test rows."""
        return self._edition.outputs(*self._locate(pair, method, main, seed))

    def apply(
        self,
        inputs: NDArray[Any] | pd.DataFrame | ImageFiles,
        pair: Sequence[str] | None,
        method: str,
        main: str,
        seed: int = 0,
        *,
        device: str = "auto",
        weights: str | None = None,
        columns: Sequence[Column] = (),
        backbone: Callable[..., Any] | None = None,
    ) -> Heads:
        """One run's log probabilities for new inputs, of the kind that it was trained on.

        `weights` is needed only if a pretrained model's local file or folder has moved, `columns`
        for a table with more than numbers, and `backbone` if you gave `run` a function.
        """
        self._edition.require_examples("the networks")
        if self._edition.manifest.inputs == "outputs":
            raise InputError(f"{self.name} is a study of saved outputs, and holds no network.")
        if isinstance(inputs, pd.DataFrame | pd.Series | list):
            inputs = _as_numbers(pd.DataFrame(inputs), self._edition.manifest.feature_names)
        from mtlbook.studies._running._apply import apply  # loads torch

        index, method, seed, role = self._locate(pair, method, main, seed)
        models = self._edition.manifest.models[index][method][seed][role]
        weights = weights or self._edition.local_weights
        given = (seed, inputs, columns, self._edition.store, device, weights, backbone)
        return Heads(tuple(head for model in models for head in apply(model, *given)))

    def _locate(
        self, pair: Sequence[str] | None, method: str, main: str, seed: int
    ) -> tuple[int, str, int, int]:
        index = self._edition.find_pair(pair)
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
        main = main or self.pairs[self._edition.find_pair(pair)][0]
        index, method, _, role = self._locate(pair, method or self.methods[0], main, 0)
        return get_table(self._edition, name, index, method, role)

    def _methods(self, methods: Sequence[str] | None) -> list[str]:
        methods = [methods] if isinstance(methods, str) and methods else methods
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


def _as_numbers(frame: pd.DataFrame, names: Sequence[str]) -> NDArray[np.float32]:
    """The study's columns by name, or else in the frame's order, unless a name says otherwise."""
    wanted, given = ([fold_name(str(name)) for name in each] for each in (names, frame.columns))
    if wanted and {*wanted} <= {*given}:
        frame = frame.iloc[:, [*map(given.index, wanted)]]
    elif any(name in wanted and wanted[k : k + 1] != [name] for k, name in enumerate(given)):
        lacking = (name for name in names if fold_name(name) not in given)
        raise InputError(f"The DataFrame lacks the study's column {some(lacking)}.")
    try:
        return frame.to_numpy(np.float32)
    except (TypeError, ValueError) as error:
        raise InputError("apply takes numbers. studies.predict reads any table.") from error
