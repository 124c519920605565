"""Record the confounder sweep: 36 small networks, a few minutes on one core."""

import json
from pathlib import Path

from mtlbook import studies

COMMAND = "python data/derive/confounder_sweep.py"

if __name__ == "__main__":
    strengths = [0.0, 0.4, 0.6, 0.7, 0.8, 0.9]
    sweep = studies.confounder_sweep(strengths, methods=["stn", "joint-head"], seeds=3)
    folder = Path(__file__).parents[1] / "recorded" / "confounder-sweep"
    folder.mkdir(parents=True, exist_ok=True)
    sweep.to_csv(folder / "results.csv", index=False, lineterminator="\n")
    provenance = json.dumps({"command": COMMAND, **sweep.attrs}, indent=1)
    (folder / "provenance.json").write_text(provenance + "\n")
