"""An edition's measures on its test rows, for its networks and their rivals."""

import json
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from mtlbook._files import atomic
from mtlbook.studies._analysis import _contenders
from mtlbook.studies._analysis._measures import CONTESTS, Answers, lead, measure
from mtlbook.studies._analysis._pair_results import PairResults
from mtlbook.studies._store._edition import Edition

MOST_PARTS = 64  # with more groups and classes, only the recommended rule lists each


def get_measures(edition: Edition, index: int) -> pd.DataFrame:
    """One pair's measures, computed unless they are stored."""
    if (stored := edition.measures(index)) is not None:
        return stored
    edition.require_examples("the measures")
    results, frames = edition.results(index), {}
    contest, our_rule = CONTESTS[results.goal]
    for main, task in enumerate(results.tasks):
        ours = None
        for (method, rule), runs in _answers(edition, index, results, main):
            found = measure(runs, results.prior, main, results.classes, edition.groups)
            if method == "recommended":
                ours = runs if rule == our_rule else ours
            elif ours and contest != "worst-group":  # whose group may differ between the two
                ahead = lead(runs, ours, results.prior, main, contest, edition.groups)
                found = pd.concat([found, ahead], ignore_index=True)
            parts = found["measure"].isin(["recall", "group"])
            listed = method == "recommended" or parts.sum() <= MOST_PARTS
            frames[task, method, rule] = found if listed else found[~parts]
    keys = ["main", "method", "rule"]
    return pd.concat(frames, names=keys).reset_index(keys).reset_index(drop=True).round(5)


def store_measures(edition: Edition, index: int, folder: Path) -> pd.DataFrame:
    table = get_measures(edition, index)
    with atomic(folder / f"measures-{index}.json") as scratch:
        scratch.write_text(json.dumps(table.to_dict("list")))
    return table


def _answers(
    edition: Edition, index: int, results: PairResults, main: int
) -> Iterator[tuple[tuple[str, str], list[Answers]]]:
    """The networks, then the recommended ones, and last their rivals."""
    manifest, plain, adjusted = edition.manifest, {}, {}
    task, goal = manifest.pairs[index][main], manifest.goal
    for method in manifest.methods:
        runs = [edition.outputs(index, method, seed, main) for seed in range(manifest.seeds)]
        advised = zip(runs, edition.results(index, [method]).recommend(task).alphas, strict=True)
        plain[method] = [_contenders.adjusted(run, 0, goal) for run in runs]
        adjusted[method] = [_contenders.adjusted(run, alpha, goal) for run, alpha in advised]
        yield (method, "plain"), plain[method]
        yield (method, "adjusted"), adjusted[method]
        yield (method, "one-task"), [_contenders.one_task(run, goal) for run in runs]
    chosen = results.recommend(task).methods
    for rule, answers in {"plain": plain, "adjusted": adjusted}.items():
        yield ("recommended", rule), [answers[method][seed] for seed, method in enumerate(chosen)]
    yield ("constant", "plain"), [*map(_contenders.constant, runs)]
    if manifest.inputs == "outputs" and goal == "accuracy":  # the other goals calibrate anyway
        yield ("calibrated", "plain"), [*map(_contenders.calibrated, runs)]
    for rival, models in (manifest.rivals[index] if manifest.rivals else {}).items():
        scores = (edition.store.heads([by_main[main]], "test")[0] for by_main in models)
        yield (rival, "plain"), [*map(_contenders.from_scores, runs, scores)]
