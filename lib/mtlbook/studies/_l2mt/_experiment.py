"""The L2MT experiment: its settings, its data, and its folder."""

import json
import shlex
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

import joblib
import numpy as np
import pandas as pd
from filelock import FileLock
from threadpoolctl import threadpool_limits

from mtlbook import datasets, l2mt, networks
from mtlbook._errors import InputError, log_once, log_warnings, unknown
from mtlbook._files import atomic, cache_dir, digest
from mtlbook._words import some
from mtlbook.studies._catalogue import NAMESAKE
from mtlbook.studies._l2mt import _experiment_results as stored
from mtlbook.studies._l2mt._experiment_results import L2MTResults
from mtlbook.studies._store import _provenance

NAMED = ("newsgroups", "fashion-mnist", "rcv1")
FOR_TABLES = (
    "For a table of tasks, use `mtlbook relate`. For one of classes, give L2MTExperiment.run a "
    "datasets.ClassSet in Python."
)
DROWNS = 10  # times the median column's spread
MANY_COPIES = 0.02  # of the examples


@dataclass(frozen=True, kw_only=True)
class L2MTExperiment:
    """Compare L2MT with single-task learning and the fixed models, on pairs of classes.

    Parameters
    ----------
    data : str
        "newsgroups", "fashion-mnist", "rcv1", or a folder with one folder of images a class.
    sizes : tuple of int
        Training examples a task, half from each class. Each size gets its own meta-learners.
    training_problems, validation_problems, test_problems : int
    unseen_classes : bool
        Keep half of the classes for the test problems only.
    ablate : bool
        At the first size, also train with each remedy left out, on validation problems only.
    loss : {"squared", "logistic"}
    words : int
        The vocabulary's size, for text.
    epochs : int
    backbone, weights : str
        For image folders, as in `mtlbook.networks.embed`.
    seed : int
    trainings : int
        How often to train the learner, each time on two thirds of the experience if more than once.
    """

    data: str = "newsgroups"
    sizes: tuple[int, ...] = (20,)
    training_problems: int = 150
    validation_problems: int = 30
    test_problems: int = 150
    unseen_classes: bool = False
    ablate: bool = False
    loss: Literal["squared", "logistic"] = "squared"
    words: int = 5000
    epochs: int = 5
    backbone: str = "resnet18"
    weights: str = "huggingface"
    seed: int = 0
    trainings: int = 1

    def __post_init__(self) -> None:
        sizes = (n.item() if isinstance(n, np.integer) else n for n in self.sizes)
        object.__setattr__(self, "sizes", tuple(dict.fromkeys(sizes)))
        if not self.sizes or any(not isinstance(n, int) or n < 2 or n % 2 for n in self.sizes):
            raise InputError(f"sizes must be even numbers of at least 2, got {list(self.sizes)}.")
        least = {"training_problems": 1, "validation_problems": 1, "test_problems": 1, "words": 1}
        for name, floor in (least | {"trainings": 1, "epochs": 0, "seed": 0}).items():
            if not isinstance(value := getattr(self, name), int) or value < floor:
                raise InputError(f"{name} must be an integer of at least {floor}, got {value!r}.")
        if self.loss not in ("squared", "logistic"):
            raise unknown("loss", self.loss, ("squared", "logistic"))

    def run(
        self,
        out: str | Path | None = None,
        *,
        jobs: int | None = None,
        progress: bool = False,
        examples: datasets.ClassSet | None = None,
    ) -> L2MTResults:
        """Run the experiment.

        Parameters
        ----------
        out : path, optional
            A folder for the results. Sizes that it already holds are not computed again.
        jobs : int, optional
            Processes that fit models at once, by default one a core. The results do not change.
        progress : bool
        examples : ClassSet, optional
            Your own features and classes, for which `data` is then only a name.
        """
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs must be at least 1, got {jobs}.")
        jobs = jobs or joblib.cpu_count()
        found = examples or self._load()
        if isinstance(found.inputs, datasets.ImageFiles):  # old digests would hide edited files
            found = replace(found, inputs=replace(found.inputs))
        data = self._embedded(found, progress)
        sampler = l2mt.ProblemSampler.from_classes(
            data.inputs,
            data.labels,
            n_words=self.words,
            unseen_classes=self.unseen_classes,
            seed=self.seed,
        )
        record = self._record(data, sampler, given=examples is not None)
        record["notes"] = self._notes(found, sampler)
        log_warnings(record["notes"])
        if out is None:
            parts = [self._compare(sampler, size, jobs, progress) for size in self.sizes]
            return stored.join(record, parts)
        folder = Path(out)
        with FileLock(cache_dir("locks") / f"{digest(str(folder.resolve()))}.lock"):
            record = _begin(folder, record)
            for size in self.sizes:
                if not self._is_finished(folder, size):
                    for name, table in self._compare(sampler, size, jobs, progress).items():
                        _write(table, stored.table_path(folder, size, name))
            _write_record(folder, record)  # only now, so that the earlier sizes open until then
            results = L2MTResults.load(folder)
            _write(results.table(), folder / "results.csv")
        return results

    def _is_finished(self, folder: Path, size: int) -> bool:
        try:
            tables = stored.read_tables(folder, size)
            models, learners = tables["models"]["model"], tables["learners"]["learner"]
            problems = {tables[name]["problem"].nunique() for name in ("tasks", "estimates")}
        except (OSError, ValueError, KeyError):
            return False
        is_whole = problems == {self.test_problems} and "l2mt" in {*models} & {*learners}
        needs_ablation = self.ablate and size == self.sizes[0]
        return is_whole and (not needs_ablation or any(learners.str.startswith("without")))

    def _load(self) -> datasets.ClassSet:
        if self.data in NAMED and Path(self.data).is_dir():
            log_once("mtlbook.l2mt", NAMESAKE.format(self.data, "data"))
        if self.data == "newsgroups":
            return datasets.newsgroups()
        if self.data == "rcv1":
            return datasets.rcv1()
        if self.data == "fashion-mnist":
            images, labels = datasets.fashion_mnist()
            return datasets.ClassSet(
                images.reshape(len(images), -1), labels, datasets.FASHION_CLASSES
            )
        if Path(self.data).is_file():
            raise InputError(f"{self.data} is a file, and no folder of class folders. {FOR_TABLES}")
        if not Path(self.data).is_dir():
            raise unknown("data set or folder", self.data, NAMED)
        return datasets.class_folders(self.data)

    def _embedded(self, files: datasets.ClassSet, progress: bool) -> datasets.ClassSet:
        if not isinstance(files.inputs, datasets.ImageFiles):
            return files
        features = networks.embed(
            files.inputs, self.backbone, self.weights, bands=1, progress=progress
        )
        return datasets.ClassSet(np.array(features), files.labels, files.classes)

    def _notes(self, data: datasets.ClassSet, sampler: "l2mt.ProblemSampler") -> list[str]:
        """What the results would hide. A class that is too small is refused here, by its name."""
        try:
            drawn = {
                pool: [
                    sampler.rows(pool, index, (max(self.sizes), 2, 2))[1][0]
                    for index in range(getattr(self, f"{pool}_problems"))
                ]
                for pool in l2mt.POOLS
            }
        except InputError as error:
            sizes = np.bincount(data.labels)
            least = (
                f"{data.classes[k]} ({sizes[k]})" for k in sizes.argsort() if 0 < sizes[k] < 25
            )
            raise InputError(f"{error} These have fewer: {some(least)}.") from None
        notes, stock = [], [len(rows) for problem in drawn["test"] for rows in problem]
        if (copies := datasets.count_copies(data.inputs)) >= MANY_COPIES * len(data.labels):
            notes.append(
                f"Warning: {copies:,} of {len(data.labels):,} examples repeat another, or nearly. "
                "A copy that is tested after its twin was trained on flatters every model, and "
                "can pass for a gain from sharing. Keep one of each."
            )
        notes += [
            f"Warning: at size {size}, a test task trains on only {real:.0f} examples on average, "
            "since its classes are small."
            for size in self.sizes
            if (real := np.minimum(stock, size).mean()) < 0.9 * size
        ]
        notes += _unlike_scales(data)
        if len(sampler.classes[2]) < 3:
            notes.append(
                "Warning: only two classes are tested, so all tasks are one task, and sharing just "
                "pools its rows. That gain says nothing of related tasks, and has no interval."
            )
        return notes

    def _compare(
        self, sampler: "l2mt.ProblemSampler", size: int, jobs: int, progress: bool
    ) -> dict[str, pd.DataFrame]:
        training, validation, test = (
            [sampler.draw(pool, index, size) for index in range(getattr(self, f"{pool}_problems"))]
            for pool in l2mt.POOLS
        )
        how = self.loss, self.epochs, self.seed, jobs, progress, self.trainings
        comparison = l2mt.Comparison(training, validation, test, *how, sampler.class_means())
        with threadpool_limits(1):  # the matrices are small, and threads would reorder their sums
            tables = comparison.run(self.ablate and size == self.sizes[0])
        for table in tables.values():
            table.insert(0, "size", size)
        return tables

    def _record(
        self, data: datasets.ClassSet, sampler: "l2mt.ProblemSampler", given: bool
    ) -> dict[str, Any]:
        # A path's last part is enough: the digest names the data, and a record may be published.
        settings = asdict(self) | {"data": Path(self.data).name, "weights": Path(self.weights).name}
        return {
            "l2mt_version": stored.VERSION,
            "settings": settings | {"sizes": list(self.sizes)},
            "command": _command(settings, given),
            "data_digest": data.digest,
            "examples": len(data.labels),
            "features": sampler.features.shape[1],
            "classes": list(data.classes),
            "commit": _provenance.commit(),
            "hardware": _provenance.processor(),
        }


def _unlike_scales(data: datasets.ClassSet) -> list[str]:
    """Dense columns are only centred, which suits pixels and embeddings but not mixed units."""
    if not isinstance(data.inputs, np.ndarray) or not (spreads := data.inputs.std(axis=0)).any():
        return []
    ratio = float(spreads.max() / np.quantile(spreads[spreads > 0], 0.5, method="lower"))
    return [
        f"Warning: column {spreads.argmax()} varies {ratio:,.0f} times as much as the median one, "
        "so it drowns the rest. That can double every error, and change which model wins. If the "
        "columns have different units, standardise them."
    ] * (ratio > DROWNS)


def _command(settings: dict[str, Any], given: bool = False) -> str:
    """The shell command that repeats an experiment, or Python if that has no flag for a setting."""
    changed = {
        f.name: settings[f.name] for f in fields(L2MTExperiment) if settings[f.name] != f.default
    }
    if given or not set(changed) <= {"data", "sizes", "unseen_classes", "ablate", "trainings"}:
        arguments = ", ".join(f"{name}={value!r}" for name, value in changed.items())
        return f"mtlbook.studies.L2MTExperiment({arguments}).run('DIR'{', examples=...' * given})"
    sizes = [word for size in settings["sizes"] for word in ("--size", str(size))]
    flags = ["--" + name.replace("_", "-") for name, value in changed.items() if value is True]
    flags += ["--trainings", str(changed["trainings"])] if "trainings" in changed else []
    return shlex.join(["mtlbook", "l2mt", settings["data"], "--out", "DIR", *sizes, *flags])


def _begin(folder: Path, record: dict[str, Any]) -> dict[str, Any]:
    """The record to keep. Refuses a folder with anything but this experiment, at any sizes."""
    if folder.exists() and any(not path.name.startswith(".") for path in folder.iterdir()):
        old = stored.read_record(folder)
        before, now = (
            {"trainings": 1, **r["settings"], "data": r["data_digest"]} for r in (old, record)
        )
        if record["settings"]["data"] == "rcv1":  # version 1 applied idf to it a second time
            before["scaling"], now["scaling"] = old["l2mt_version"], record["l2mt_version"]
        if changed := [name for name in now if name != "sizes" and before.get(name) != now[name]]:
            raise InputError(
                f"{str(folder)!r} holds an experiment that differs in {', '.join(changed)}. "
                "Choose another folder."
            )
        return old | {"notes": record["notes"]} if before["sizes"] == now["sizes"] else record
    _write_record(folder, record)
    return record


def _write_record(folder: Path, record: dict[str, Any]) -> None:
    with atomic(folder / "record.json") as scratch:
        scratch.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def _write(table: pd.DataFrame, path: Path) -> None:
    with atomic(path) as scratch:
        table.to_csv(scratch, index=False, float_format="%.6g", lineterminator="\n")
