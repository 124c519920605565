"""The results that a chapter's parameters ask for."""

from collections.abc import Sequence

from mtlbook.studies._catalogue import load
from mtlbook.studies._results import PairResults
from mtlbook.studies._study import Study

PAPER_METHODS = ("nps", "stn", "csn")


def gather(
    study: str,
    pair: Sequence[str] = (),
    others: Sequence[str] = (),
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
        Whatever `load` takes.
    pair : sequence of str
        By default, the study's first.
    methods : sequence of str
        By default, those of the paper's three that a study has, or else all of its own.
    seeds : int, optional
        At most so many runs.
    alphas : sequence of float
        By default a study's own grid, which a recorded one among the rest keeps if it lacks these.
    recompute : bool
        Train recorded studies again.
    """
    lead, *rest = (
        load(s, seeds=seeds, recompute=recompute) for s in dict.fromkeys([study, *others])
    )

    def results(
        opened: Study, tasks: Sequence[str], chosen: Sequence[str], grid: Sequence[float]
    ) -> PairResults:
        chosen = chosen or [method for method in PAPER_METHODS if method in opened.methods]
        runs = None if seeds is None else min(seeds, opened.seeds)
        return opened.results(tasks, methods=chosen, seeds=runs, alphas=grid)

    gathered = [results(lead, pair, methods, alphas)]
    for opened in [lead, *rest]:
        stored = opened.results().alphas.round(12)
        lacks = opened.recorded and any(round(alpha, 12) not in stored for alpha in alphas)
        shared = [method for method in methods if method in opened.methods]
        gathered += [
            results(opened, tasks, shared, () if lacks else alphas)
            for tasks in opened.pairs
            if opened is not lead or tasks != gathered[0].tasks
        ]
    return gathered
