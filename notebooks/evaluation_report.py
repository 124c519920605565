# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% tags=["parameters"]
evaluation: str = ""  # what `mtlbook evaluate --json` prints

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals())

# %% tags=["remove-input"]
import json
from itertools import product

import numpy as np
import pandas as pd

from mtlbook import InputError, figures
from mtlbook.publish import escape, say, show_table

if not evaluation:
    raise InputError("This page is written by `mtlbook evaluate DIR INPUT --out REPORT.html`.")
found = json.loads(evaluation)
finding, *advice = (escape(line).replace("\\`", "") for line in found["summary"].splitlines())
say(f"# {escape(found['study'])}, {escape(' × '.join(found['tasks']))}: has this batch shifted?")
say(f"**{finding}** They were compared with the study {escape(found['study'])}.")
say("\n".join(f"- {line}" for line in [*advice, *map(escape, found["notes"])]))

# %% [markdown]
# ## The mix of labels

# %% tags=["remove-input"]
cells = [", ".join(cell) for cell in product(*found["classes"])]
mix = pd.DataFrame(
    {k: 100 * np.ravel(found[k]) for k in ("prior", "estimate", "low", "high")}, cells
)
mix = mix.iloc[np.sort(np.argsort(-abs(mix["estimate"] - mix["prior"]).to_numpy())[:12])]
side_by_side = {
    "with no shift": mix["prior"].map("{:.1f}".format),
    "in this batch": ["{:.1f} ({:.1f}–{:.1f})".format(*row[1:]) for row in mix.to_numpy()],
}
show_table(
    pd.DataFrame(side_by_side).rename_axis(", ".join(found["tasks"])),
    "The share of each group, or combination of labels, in per cent. The first column is what the "
    "calibrated model expects, which can differ a little from the training rows. The batch's is "
    "estimated from the model's outputs alone, with a 95% interval."
    + (" These twelve moved most." if len(cells) > 12 else "")
    + (
        " **Do not trust it:** more than the labels has changed."
        if found["shift"] == "other"
        else ""
    ),
)

# %% tags=["remove-input"]
if found["measures"]:
    say("## On the rows that have labels")
    for task, own in pd.DataFrame(found["measures"]).fillna(np.nan).groupby("main", sort=False):
        show_table(
            figures.measure_table(own),
            f"**{escape(task)}**, in per cent with 95% intervals, on "
            f"{own['examples'].iloc[0]:,} rows. *Plain* is α = 0, *recommended* is the study's "
            "α, *adapted* estimates the batch's own mix, and *constant* always gives the commonest "
            "training class."
            + " *Calibrated* corrects the outputs, and assumes the training mix."
            * ("calibrated" in set(own["rule"])),
        )
