"""The garment pair trained again at several strengths of its hidden cause."""

import json
from collections.abc import Sequence

import pandas as pd

from mtlbook._files import digest, sources_dir
from mtlbook.studies._catalogue import book_device, live_folder
from mtlbook.studies._pipeline import run

RECORDED = "data/recorded/confounder-sweep"


def confounder_sweep(
    strengths: Sequence[float] | None = None,
    *,
    methods: Sequence[str] = ("stn",),
    seeds: int = 1,
    n_train: int = 4000,
) -> pd.DataFrame:
    """The "rules" table of `garments-binary`, with `top` as main task, at each strength.

    Parameters
    ----------
    strengths : sequence of float, optional
        The probabilities, from 0 to 1, that a label follows the hidden cause. The networks are
        trained and cached. Left out, the recorded sweep is read and nothing is trained.
    methods, seeds, n_train
        What to train at each strength, how often, and on how many images.

    Returns
    -------
    pandas.DataFrame
        Its first columns are `confounding` and `method`. Its `attrs` say how it was made.
    """
    if strengths is None:
        table = pd.read_csv(sources_dir() / RECORDED / "results.csv")
        table.attrs = json.loads((sources_dir() / RECORDED / "provenance.json").read_bytes())
        return table
    if not len(strengths):
        raise ValueError(f"strengths must hold at least one strength, got {strengths!r}.")
    parts: dict[tuple[float, str], pd.DataFrame] = {}
    for strength in map(float, strengths):
        source = {"name": "garments-binary", "confounding": strength, "n_train": n_train}
        settings = {"data": source, "pairs": [["top", "outerwear"]], "methods": list(methods)}
        settings["recipe"] = {"preset": "convnet"}
        folder = live_folder("confounder-sweep", book_device()) / digest(source)
        study = run(settings, folder, jobs=1, device=book_device(), progress=None, seeds=seeds)
        parts |= {(strength, m): study.table("rules", method=m) for m in study.methods}
    keys = ["confounding", "method"]
    table = pd.concat(parts, names=keys).reset_index(keys).reset_index(drop=True)
    table.attrs = {"seeds": seeds, "n_train": n_train}
    table.attrs.update((k, v) for k, v in study.provenance.items() if k != "data_digest")
    return table
