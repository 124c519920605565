"""One network's training: what names it, and the file that it leaves."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._files import atomic, digest
from mtlbook.datasets import Split
from mtlbook.networks import (
    CSN_SETTINGS,
    LATER_SETTINGS,
    TRAINING_VERSION,
    Recipe,
    weights_identity,
)


class Model(NamedTuple):
    """The weights of one run at the best epoch for its task number `role`."""

    key: str
    role: int


# [pair][method][seed][main task]: the models whose heads, in order, answer for the pair.
Models = list[dict[str, list[list[list[Model]]]]]
# [pair][rival][seed][main task]: a scikit-learn model's outputs, for that task alone.
Rivals = list[dict[str, list[list[Model]]]]


def kept_models(models: Models, method: str) -> set[Model]:
    return {one for pair in models for seed in pair[method] for heads in seed for one in heads}


def unused_by(architecture: str) -> set[str]:
    """The recipe's settings that are for other architectures."""
    return {"learning_rate"} if architecture == "csn" else set(CSN_SETTINGS)


@dataclass(frozen=True, eq=False)
class Run:
    """Everything that decides one network's weights. `starts` are a CSN's one-task networks."""

    architecture: str
    inputs_digest: str
    labels: NDArray[np.int64]
    n_classes: tuple[int, ...]
    split: Split
    recipe: Recipe
    seed: int
    starts: tuple[Model, ...] = ()
    validation_weights: NDArray[np.float64] | None = None
    faded: bool = False  # whether wide columns that say little are turned down

    @property
    def key(self) -> str:
        """A name that changes with the data, the seed and every setting that the run reads."""
        unused = unused_by(self.architecture)
        unused |= set(LATER_SETTINGS) - set(self.recipe.model_dump(exclude_defaults=True))
        settings = self.recipe.model_dump(exclude={*unused, "weigh_validation"})
        settings["weights"] = weights_identity(self.recipe.weights)
        network = (TRAINING_VERSION, self.architecture, settings, self.seed, self.starts)
        rows = [*self.split, *[self.validation_weights] * (self.validation_weights is not None)]
        key = digest(network, self.inputs_digest, self.labels, self.n_classes, *rows)
        return digest(key, "faded") if self.faded else key


@dataclass(frozen=True)
class RunStore:
    """A folder with one safetensors file per finished run."""

    folder: Path

    def path(self, key: str) -> Path:
        if not key.isalnum():  # keys may come from someone else's study.json
            raise InputError(f"{key!r} is not the name of a run. The study folder is damaged.")
        return self.folder / f"{key}.safetensors"

    @property
    def scratch(self) -> Path:
        """For inputs and locks, while runs are being trained."""
        return self.folder / ".scratch"

    def checkpoint(self, key: str) -> Path:
        return self.path(key).with_suffix(".checkpoint")

    def write(self, key: str, arrays: dict[str, NDArray[Any]], facts: dict[str, Any]) -> None:
        """Store arrays named ROLE/PART/NAME, where PART is weights, encoder, validation or test."""
        arrays = {name: np.require(array, requirements="C") for name, array in arrays.items()}
        facts = facts | {"checksums": {name: zlib.crc32(a.data) for name, a in arrays.items()}}
        with atomic(self.path(key)) as scratch:
            scratch.write_bytes(safetensors.numpy.save(arrays, {"facts": json.dumps(facts)}))

    def facts(self, key: str) -> dict[str, Any]:
        """How the run was made, and each role's best epoch and validation loss."""
        with self._open(key) as file:
            return dict(json.loads(file.metadata()["facts"]))

    def read(self, model: Model, part: str) -> dict[str, NDArray[Any]]:
        prefix = f"{model.role}/{part}/"
        with self._open(model.key) as file:
            sums = json.loads(file.metadata()["facts"]).get("checksums", {})
            names = [name for name in file.keys() if name.startswith(prefix)]  # noqa: SIM118
            arrays = {name: file.get_tensor(name) for name in names}
        if any(zlib.crc32(arrays[name].data) != sums[name] for name in sums.keys() & arrays):
            raise self._damaged(model.key, "its numbers have changed")
        return {name.removeprefix(prefix): array for name, array in arrays.items()}

    def heads(self, models: list[Model], split: str) -> tuple[NDArray[np.float32], ...]:
        """The log probabilities that the models gave on a held-out split, head after head."""
        parts = [self.read(model, split) for model in models]
        return tuple(part[str(head)] for part in parts for head in range(len(part)))

    def _open(self, key: str) -> Any:
        try:
            return safetensors.safe_open(self.path(key), "numpy")
        except (FileNotFoundError, safetensors.SafetensorError) as error:
            raise self._damaged(key, error) from error

    def _damaged(self, key: str, why: object) -> InputError:
        return InputError(
            f"The run {self.path(key)} is absent or damaged ({why}). Delete what is left of it, "
            "and repeat `mtlbook study` to train it again."
        )
