"""The tables that need a model's outputs: computed and cached, or read from a recording."""

import contextlib
import io
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from mtlbook._errors import InputError, unknown
from mtlbook._files import atomic, cache_dir, digest
from mtlbook.studies import _provenance
from mtlbook.studies._analysis import _adaptation, _rules, _uncertainty
from mtlbook.studies._analysis._evidence import Evidence

if TYPE_CHECKING:
    from mtlbook.studies._study import Study

TABLES: dict[str, Callable[[Evidence], pd.DataFrame]] = {
    "rules": _rules.rules_table,
    "adaptation": _adaptation.adaptation_table,
    "intervals": _uncertainty.intervals_table,
    "reversal": _uncertainty.reversal_table,
    "path": _rules.path_table,
    "budget": _rules.budget_table,
}
KEYS = ["method", "main"]


def get_table(study: "Study", name: str, index: int, method: str, main: int) -> pd.DataFrame:
    """One table of pair number `index`. It always passes through text, so it never varies."""
    if name not in TABLES:
        raise unknown("table", name, TABLES)
    if study.recorded:
        path = study._edition / "tables" / f"{name}-{index}.csv"
        if not path.is_file():
            study._require_examples(f"the table {name!r}")
        stacked = _read(path)
        own = stacked[(stacked["method"] == method) & (stacked["main"] == main)]
        return own.drop(columns=KEYS).reset_index(drop=True)

    def compute() -> str:
        return _text(TABLES[name](_evidence(study, index, method, study.pairs[index][main])))

    with contextlib.suppress(OSError):  # with no cache to write to, compute every time
        manifest = (study._edition / "study.json").read_bytes()
        key = digest(manifest, study._edition.name, _provenance.analysis_code())
        path = cache_dir("tables") / f"{digest(key, name, index, method, main)}.csv"
        if not path.is_file():
            with atomic(path) as scratch:
                scratch.write_text(compute())
        return _read(path)
    return pd.read_csv(io.StringIO(compute()))


def write_tables(study: "Study", folder: Path) -> None:
    """Write each table of each pair as NAME-PAIR.csv, with all methods and main tasks stacked."""
    folder.mkdir()
    for name, (index, pair) in product(TABLES, enumerate(study.pairs)):
        roles = product(study.methods, range(len(pair)))
        parts = {role: get_table(study, name, index, *role) for role in roles}
        stacked = pd.concat(parts, names=KEYS).reset_index(KEYS)
        (folder / f"{name}-{index}.csv").write_text(_text(stacked))


def _text(table: pd.DataFrame) -> str:
    return table.to_csv(index=False, float_format="%.5g", lineterminator="\n")


def _evidence(study: "Study", index: int, method: str, main: str) -> Evidence:
    pair = study.pairs[index]
    results = study.results(pair, methods=[method])
    bins = results.scorer(main).shifts.groupby("severity", observed=True)
    return Evidence(
        runs=[study.outputs(pair, method, main, seed) for seed in results.seeds],
        prior=results.prior,
        bins={str(severity): results.shifts[rows.index] for severity, rows in bins},
        alphas=results.alphas,
        budget=results.budget,
    )


def _read(path: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(path)
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it, or restore it.") from error
