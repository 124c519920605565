"""Record the worked examples of `mtlbook relate`, from the sets in MTLBOOK_DATA.

python data/derive/relate_examples.py school reviews
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from mtlbook import studies

EXAMPLES = {"school": ("school", "score"), "reviews": ("category", "sentiment")}
DRAWN = ("l2mt-feature-free", "schatten-1")  # every Ω of 139 schools would take megabytes


def record(name: str, scratch: Path) -> None:
    table, start = Path(os.environ["MTLBOOK_DATA"], name, f"{name}.csv.gz"), time.process_time()
    studies.relate(table, *EXAMPLES[name], scratch, jobs=1)
    print(f"{name}: {time.process_time() - start:.0f} CPU seconds")
    out = Path(__file__).parents[1] / "recorded" / f"relate-{name}"
    out.mkdir(exist_ok=True)
    shutil.copy(scratch / "results.csv", out)
    saved = json.loads((scratch / "relations.json").read_bytes())
    scaled = {model: np.array(saved["covariances"][model]) for model in DRAWN}
    saved["covariances"] = {model: omega.round(5).tolist() for model, omega in scaled.items()}
    if name == "reviews":
        del saved["model"]  # it holds the reviews' vocabulary
    (out / "relations.json").write_text(json.dumps(saved, separators=(",", ":")))


if __name__ == "__main__":
    for example in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder:
            record(example, Path(folder))
