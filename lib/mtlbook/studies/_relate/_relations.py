"""What `relate` found, and its files."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mtlbook._edited_notebooks import set_aside_if_edited
from mtlbook._errors import InputError, log_warnings
from mtlbook._files import atomic
from mtlbook.datasets import write_table
from mtlbook.studies._relate._saved_model import SavedModel

SAVED, FORMAT = "relations.json", 1
FRAMES = ("results", "task_errors")
LEAST_NOISE = 0.005  # two models that barely differ can have a gap that is sure, and yet nothing
USEFUL_AUROC = 0.7  # small tasks with random labels often pass 0.6
RANKS = (
    " That is by the error rate, which says little where a class is rare. Its AUROC is {:.2f}, and "
    "a constant's 0.5, so its probabilities may still be of use."
)
FILES = (SAVED, "results.csv", "task_errors.csv", "covariances.csv", "report.html", "report.ipynb")


@dataclass(frozen=True, eq=False)
class Relations:
    """Multitask models compared on a long table.

    Attributes
    ----------
    results : pandas.DataFrame
        One row a model, as in ``results.csv``.
    task_errors : pandas.DataFrame
        One row a model and task, as in ``task_errors.csv``.
    covariances : dict from model to ndarray of shape (m, m)
        Each fit's Ω over its trace, averaged over folds and classes.
    tasks : list of m str
    metric : {"error rate", "mean squared error"}
    notes : list of str
        What was left out or assumed.
    """

    results: pd.DataFrame
    task_errors: pd.DataFrame
    covariances: dict[str, NDArray[np.float64]]
    tasks: list[str]
    metric: str
    notes: list[str]
    _model: SavedModel | None = field(default=None, repr=False)

    @property
    def recommended(self) -> str | None:
        """The model that `predict` uses. None in a folder that has no saved model."""
        return self._model.name if self._model else None

    @property
    def verdict(self) -> str:
        """Whether sharing helped on the test rows, with the model chosen on validation rows."""
        results = self.results.set_index("model")
        errors, best = results["error"], results.to_dict("index")["best-on-validation"]
        ratio, noise = best["relative_error"], np.maximum(best["standard_error"], LEAST_NOISE)
        if not errors["single-task"]:
            return "Single-task learning made no error, so sharing has nothing to add."
        if best["error"] >= (1 - 1e-9) * errors.get("constant", np.inf):
            ranking = RANKS.format(auroc) if (auroc := best.get("auroc", 0)) > USEFUL_AUROC else ""
            return (
                f"The chosen model does no better than one constant answer for each task.{ranking}"
            )
        if not abs(ratio - 1) > 2 * noise:
            return "These rows do not show a clear gain or loss from sharing."
        # Unlike single-task, it gives each task a penalty of its own, which alone can gain or lose.
        diagonal = results["relative_error"]["sparse"]
        if abs(diagonal - ratio) <= min(2 * noise, abs(ratio - 1) / 2):
            return (
                f"The chosen model does {'better' if ratio < 1 else 'worse'} than single-task, but "
                "so does `sparse`, which shares nothing. Sharing is not shown to be the cause."
            )
        return "Sharing helps." if ratio < 1 else "Sharing did harm here."

    def predict(
        self, source: str | Path | pd.DataFrame, *, probabilities: bool = False, **reading: Any
    ) -> pd.DataFrame:
        """Label a table's rows. A task that was not seen gets one model of all tasks' rows.

        If the table has labels, a note gives the error on them.
        `reading` takes `id_column`, `ragged_rows` and `encoding`. Notes are in ``attrs["notes"]``.
        """
        if self._model is None:
            raise InputError("This folder holds no saved model. Repeat `mtlbook relate`.")
        # A winner's own row flatters it, and that of the choice may be of another model.
        errors = self.results.set_index("model")["error"]
        own, chosen = (f"{errors[name]:.3g}" for name in (self._model.name, "best-on-validation"))
        both = f"{own} for this model, and {chosen} for best-on-validation"
        error = own if own == chosen else both
        labels = self._model.predict(source, probabilities, error, **reading)
        log_warnings(labels.attrs["notes"])
        return labels

    def helped(self, model: str) -> list[str]:
        """The tasks that do better under a model than alone by two standard errors, best first."""
        rows = self._rows(model).sort_values("change", kind="stable")
        least = np.maximum(2 * rows["standard_error"], 1e-4 * rows["error"])  # solvers' tolerance
        return list(rows[-rows["change"] > least]["task"])

    def hurt(self, model: str, *, clearly: bool = False) -> list[str]:
        """The tasks that do worse under a model than alone, worst first.

        With `clearly`, only those that do so by more than two standard errors.
        """
        rows = self._rows(model)
        rows = rows[rows["clearly_hurt" if clearly else "hurt"]]
        return list(rows.sort_values("change", ascending=False, kind="stable")["task"])

    def _rows(self, model: str) -> pd.DataFrame:
        if model not in (known := list(self.results["model"])):
            raise ValueError(f"model must be one of {known}; got {model!r}")
        return self.task_errors[self.task_errors["model"] == model]

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read what `relate` wrote to a folder."""
        path = Path(folder) / SAVED
        try:
            saved = json.loads(path.read_bytes())
            if saved["format"] != FORMAT:
                raise ValueError(f"its format is {saved['format']}, not {FORMAT}")
            omegas = {name: np.array(omega) for name, omega in saved["covariances"].items()}
            frames = (pd.DataFrame(saved[name]).fillna(np.nan) for name in FRAMES)
            results, task_errors = (frame.infer_objects() for frame in frames)
            model = SavedModel.model_validate(saved["model"]) if "model" in saved else None
            about = saved["tasks"], saved["metric"], saved["notes"]
            return cls(results, task_errors, omegas, *about, model)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"Cannot read {path} ({error}). Run `mtlbook relate`.") from error


def save(found: Relations, folder: Path) -> None:
    """Write the files. An earlier report goes first, since it describes other numbers."""
    content: dict[str, Any] = {"format": FORMAT, **vars(found)}
    content["model"] = content.pop("_model").model_dump()
    content["covariances"] = {name: omega.tolist() for name, omega in found.covariances.items()}
    for name in FRAMES:
        frame = content[name]
        content[name] = frame.astype(object).where(frame.notna(), None).to_dict("list")
    set_aside_if_edited(folder / "report.ipynb")
    for name in ("report.html", "report.ipynb"):
        (folder / name).unlink(missing_ok=True)
    with atomic(folder / SAVED) as scratch:
        scratch.write_text(json.dumps(content, allow_nan=False), encoding="utf-8")
    pairs = pd.MultiIndex.from_product([list(found.covariances), found.tasks, found.tasks])
    covariances = pairs.to_frame(index=False, name=["model", "task", "other_task"])
    covariances["covariance"] = np.ravel(list(found.covariances.values()))
    write_table(covariances, folder / "covariances.csv")
    write_table(found.task_errors, folder / "task_errors.csv")
    write_table(found.results, folder / "results.csv")


def check_folder(folder: Path, table: object) -> None:
    """Refuse a folder where `save` would replace a file that it did not write."""
    if folder.is_file():
        raise InputError(f"{folder} is a file. --out takes a folder.")
    for path in (folder / name for name in FILES):
        is_table = isinstance(table, Path) and path.resolve() == table.resolve()
        if path.exists() and (is_table or not (folder / SAVED).exists()):
            raise InputError(f"{path} would be replaced. Choose another folder for --out.")
    if (folder / SAVED).exists():
        try:
            Relations.load(folder)
        except InputError as error:
            raise InputError(
                f"{folder / SAVED} would be replaced. Choose another folder."
            ) from error
    with atomic(folder / ".writable") as scratch:  # fail now, not after the fits
        scratch.touch()
    (folder / ".writable").unlink()
