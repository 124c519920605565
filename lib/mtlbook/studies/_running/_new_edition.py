"""Writing an edition: one description's tallies and results, from its finished runs."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlbook import datasets
from mtlbook._files import atomic, digest
from mtlbook.datasets import LabelledData, Split, is_cross_validated
from mtlbook.studies._description._settings import Description, OutputsSource
from mtlbook.studies._description._study_file import write_study_file
from mtlbook.studies._running._preflight import kind_of
from mtlbook.studies._running._run_grid import Pair
from mtlbook.studies._store import _provenance
from mtlbook.studies._store._edition import Edition
from mtlbook.studies._store._folder import Manifest, atomic_folder, is_whole, seal
from mtlbook.studies._store._measured import store_measures
from mtlbook.studies._store._runs import Models, Rivals, RunStore, kept_models, unused_by


def write_edition(
    folder: Path,
    description: Description,
    data: LabelledData,
    splits: list[Split],
    pairs: list[Pair],
    models: Models,
    rivals: Rivals,
    subjects: str | None,
) -> Path:
    """Write the edition unless the folder has it whole, and return its path."""
    own_model = isinstance(description.data, OutputsSource)
    store = RunStore(folder / "runs")
    keys = {model.key for method in models[0] for model in kept_models(models, method)}
    facts = {} if own_model else {key: store.facts(key) for key in sorted(keys)}
    settings = description.model_dump(mode="json")
    code = _provenance.analysis_code()
    # Runs depend on the data's values alone, but an edition also keeps these words.
    columns = [(column.name, column.kind, column.day_first) for column in data.columns]
    words = data.feature_names, columns, data.notes
    name = digest(settings, data.digest, words, models, [*facts.values()], code)
    edition = folder / "editions" / name
    if is_whole(edition):
        return edition

    manifest = Manifest(
        **description.model_dump(
            include={"name", "about", "alphas", "pseudocount", "n_shifts", "budget", "goal"}
        ),
        pairs=[tuple(data.tasks[task] for task in pair) for pair in pairs],
        classes=dict(zip(data.tasks, data.classes, strict=True)),
        methods=list(models[0]),
        seeds=len(splits),
        spread="folds" if is_cross_validated(data) else "seeds",
        inputs="outputs" if own_model else kind_of(data.inputs),
        feature_names=data.feature_names,
        rows=len(data),
        notes=data.notes,
        description=settings,
        provenance={"data_digest": data.digest, "commit": _provenance.commit()}
        | ({} if own_model else _training_provenance(description, models, facts)),
        models=models,
        columns=columns,
        rivals=rivals,
        subjects=subjects,
    )
    if isinstance(data.inputs, np.ndarray) and data.inputs.ndim == 2:
        features = data.inputs, data.feature_names, data.columns, splits[0].train
        manifest.familiar = datasets.familiar_features(*features, data.labels, data.groups)
    rows = {
        f"{part}-{seed}": numbers
        for seed, split in enumerate(splits)
        for part, numbers in split._asdict().items()
    }
    rows |= {} if data.groups is None else {"groups": data.groups}
    if isinstance(data.inputs, datasets.ImageFiles):
        manifest.familiar = datasets.familiar_images(data.inputs, splits[0].train, data.labels)
        rows["images"] = np.array(data.inputs.digests, bytes)
    with atomic_folder(edition, mend=True) as draft:
        manifest.write(draft)
        write_study_file(description, draft / "study.yml")
        with atomic(draft / "examples.npz") as scratch:
            np.savez_compressed(scratch, labels=data.labels, **rows)
        written = Edition(draft)
        for index in range(len(pairs)):
            tally = written.count(index, manifest.methods, range(len(splits)), manifest.alphas)
            tally.save(draft / f"tally-{index}.npz")
        tables = [written.results(index).table() for index in range(len(pairs))]
        table = pd.concat(tables, ignore_index=True)
        datasets.write_table(table, draft / "results.csv")
        tables = [
            store_measures(written, index, draft).assign(pair=" × ".join(tasks))
            for index, tasks in enumerate(manifest.pairs)
        ]
        datasets.write_table(pd.concat(tables, ignore_index=True), draft / "measures.csv")
        seal(draft)
    return edition


def _training_provenance(
    description: Description, models: Models, facts: dict[str, Any]
) -> dict[str, Any]:
    recipe = description.recipes()[0]
    unused = set() if recipe.pretrained and not recipe.hub_model else {"weights"}
    return {
        "recipe": recipe.model_dump(mode="json", exclude={*description.grid, *unused}),
        "grid": description.grid,
        "training": {
            name: sorted({run[name] for run in facts.values()})
            for name in ("commit", "torch", "hardware")
        },
    } | ({"chosen": _chosen(description, models, facts)} if description.grid else {})


def _chosen(description: Description, models: Models, facts: dict[str, Any]) -> dict[str, Any]:
    """For each method and each setting of the grid that it reads, how often each value won."""
    chosen = {}
    for method in description.methods:
        kept = kept_models(models, method)
        recipes = [facts[model.key]["recipe"] for model in kept]
        chosen[method] = {
            name: [
                f"{value:g} in {wins} of {len(kept)}"
                for value, wins in sorted(Counter(recipe[name] for recipe in recipes).items())
            ]
            for name in description.grid
            if name not in unused_by(method)
        }
    return chosen
