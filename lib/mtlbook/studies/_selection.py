"""Results across studies: gathering them, and stacking their tables."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mtlbook.studies._analysis._pair_results import PairResults
from mtlbook.studies._catalogue import LIVE, load
from mtlbook.studies._study import Study

PAPER_METHODS = ("nps", "stn", "csn")
RECORDED = ("waterbirds", "street-photos", "fashion-products")


def with_tasks(study: str, tasks: Sequence[str]) -> str:
    """The study; or, for the chapters' default, the first recorded one that has these tasks."""
    wanted = {*tasks} - {""}
    if study != RECORDED[0] or not wanted:
        return study
    return next((name for name in RECORDED if wanted <= load(name).classes.keys()), study)


def gather(
    study: str,
    pair: Sequence[str] = (),
    others: Sequence[str] | None = (),
    *,
    methods: Sequence[str] = (),
    seeds: int | None = None,
    alphas: Sequence[float] = (),
    recompute: bool = False,
) -> list[PairResults]:
    """One pair's results, followed by those of every other pair of its study and of `others`.

    The first gets just what is asked for, or raises. The rest get as much of it as they have.

    Parameters
    ----------
    study, others : str, and sequence of str
        Whatever `load` takes. None stands for the book's studies. Only the recorded ones then join
        a study of your own, so that nothing of the book's is trained.
    pair : sequence of str
        By default, the study's first.
    methods : sequence of str
        By default, those of the paper's three that a study has, or else all of its own.
    seeds : int, optional
        At most so many runs.
    alphas : sequence of float
        By default a study's own grid, which a recorded one among the rest keeps if it lacks these.
    recompute : bool
        Train recorded studies again, unless they only join a study of your own.
    """
    if others is None:
        is_yours = study not in RECORDED + LIVE and Path(study).exists()
        others, recompute = (RECORDED, False) if is_yours else (RECORDED + LIVE, recompute)
    each = (load(s, seeds=seeds, recompute=recompute) for s in dict.fromkeys([study, *others]))
    lead = next(each)  # the rest may train, so a wrong pair is refused first

    def results(
        opened: Study, tasks: Sequence[str], chosen: Sequence[str], grid: Sequence[float]
    ) -> PairResults:
        chosen = chosen or [method for method in PAPER_METHODS if method in opened.methods]
        runs = None if seeds is None else min(seeds, opened.seeds)
        return opened.results(tasks, methods=chosen, seeds=runs, alphas=grid)

    gathered = [results(lead, pair, methods, alphas)]
    namesakes = Counter[tuple[str, bool]]()
    by_folder = {other.folder.resolve(): other for other in each}
    by_folder.pop(lead.folder.resolve(), None)
    for opened in [lead, *by_folder.values()]:
        namesakes[opened.name, opened.recorded] += 1  # a study is named after its table
        name = f"{opened.name} {namesakes[opened.name, opened.recorded]}".removesuffix(" 1")
        stored = opened.results().alphas.round(12)
        lacks = opened.recorded and any(round(alpha, 12) not in stored for alpha in alphas)
        shared = [method for method in methods if method in opened.methods]
        gathered += [
            replace(results(opened, tasks, shared, () if lacks else alphas), study=name)
            for tasks in opened.pairs
            if opened is not lead or tasks != gathered[0].tasks
        ]
    return gathered


def stack(
    gathered: Iterable[PairResults], analysis: Callable[[PairResults], pd.DataFrame]
) -> pd.DataFrame:
    """One analysis of many pairs, such as `PairResults.oracle`, in one table.

    It gains the columns `study`, which says "recorded" or "live", and `case`, which names a study,
    a main task and, in brackets, its auxiliary task.

    Examples
    --------
    >>> table = stack(gather("street-photos", methods=["nps"]), PairResults.in_distribution)
    >>> table.case[0]
    'street-photos (recorded): hat (sunglasses)'
    """
    table = pd.concat(
        analysis(each).assign(study=f"{each.study} ({'recorded' if each.recorded else 'live'})")
        for each in gathered
    ).reset_index(drop=True)
    return table.assign(
        case=table["study"] + ": " + table["main"] + " (" + table["auxiliary"] + ")"
    )
