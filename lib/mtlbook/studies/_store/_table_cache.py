"""The tables that need a model's outputs: computed and cached, or read from a recording."""

import contextlib
import io
from collections.abc import Callable
from itertools import product
from pathlib import Path

import pandas as pd

from mtlbook._errors import InputError, unknown
from mtlbook._files import atomic, cache_dir, digest
from mtlbook.studies._analysis import _batch_trial, _rule_tables, _uncertainty
from mtlbook.studies._analysis._evidence import Evidence
from mtlbook.studies._store import _provenance
from mtlbook.studies._store._edition import Edition

TABLES: dict[str, Callable[[Evidence], pd.DataFrame]] = {
    "rules": _rule_tables.rules_table,
    "adaptation": _batch_trial.adaptation_table,
    "intervals": _uncertainty.intervals_table,
    "reversal": _uncertainty.reversal_table,
    "path": _rule_tables.path_table,
    "budget": _rule_tables.budget_table,
}
KEYS = ["method", "main"]


def get_table(edition: Edition, name: str, index: int, method: str, main: int) -> pd.DataFrame:
    """One table of pair number `index`. It always passes through text, so it never varies."""
    if name not in TABLES:
        raise unknown("table", name, TABLES)
    if edition.recorded:
        path = edition.folder / "tables" / f"{name}-{index}.csv"
        if not path.is_file():
            edition.require_examples(f"the table {name!r}")
        stacked = _read(path)
        own = stacked[(stacked["method"] == method) & (stacked["main"] == main)]
        return own.drop(columns=KEYS).reset_index(drop=True)

    def compute() -> str:
        return _text(TABLES[name](_evidence(edition, index, method, main)))

    with contextlib.suppress(OSError):  # with no cache to write to, compute every time
        manifest = (edition.folder / "study.json").read_bytes()
        key = digest(manifest, edition.folder.name, _provenance.analysis_code())
        path = cache_dir("tables") / f"{digest(key, name, index, method, main)}.csv"
        if not path.is_file():
            with atomic(path) as scratch:
                scratch.write_text(compute())
        return _read(path)
    return pd.read_csv(io.StringIO(compute()))


def write_tables(edition: Edition, folder: Path) -> None:
    """Write each table of each pair as NAME-PAIR.csv, with all methods and main tasks stacked."""
    folder.mkdir()
    for name, (index, pair) in product(TABLES, enumerate(edition.manifest.pairs)):
        roles = product(edition.manifest.methods, range(len(pair)))
        parts = {role: get_table(edition, name, index, *role) for role in roles}
        stacked = pd.concat(parts, names=KEYS).reset_index(KEYS)
        (folder / f"{name}-{index}.csv").write_text(_text(stacked))


def _text(table: pd.DataFrame) -> str:
    return table.to_csv(index=False, float_format="%.5g", lineterminator="\n")


def _evidence(edition: Edition, index: int, method: str, main: int) -> Evidence:
    results = edition.results(index, [method])
    bins = results.scorer(results.tasks[main]).shifts.groupby("severity", observed=True)
    return Evidence(
        runs=[edition.outputs(index, method, seed, main) for seed in results.seeds],
        prior=results.prior,
        bins={str(severity): results.shifts[rows.index] for severity, rows in bins},
        alphas=results.alphas,
        budget=results.budget,
        row_groups=edition.groups,
    )


def _read(path: Path) -> pd.DataFrame:
    try:
        return pd.read_csv(path)
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). Delete it, or restore it.") from error
