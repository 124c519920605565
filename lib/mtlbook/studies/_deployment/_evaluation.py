"""What `evaluate` found, in words and as JSON."""

import json
import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mtlbook import gmtl

FLAGS = {
    "plain": "predict --alpha 0",
    "recommended": "predict",
    "adapted": "predict --adapt",
    "calibrated": "predict --calibrate",
}
ONLY_IF = " if you know that only the mix of labels has changed. If not, {} `--adapt`"
MIMICS = (
    "A later year or another place often passes for a label shift. In our trials, adapting to "
    "those gained nothing on average."
)
OTHER_RULES = "That rule has no forecast, but `--alpha 0` (plain) has. "
BY_COLUMN = "Each command labels every task, so run each, and keep only its own task's column."
BLIND_SPOT = (
    "A change in the examples can mimic one in the labels, and a small batch shows little. A few "
    "dozen labels, on rows picked at random, are a better check than any diagnosis."
)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What `evaluate` found. `str` gives it in a few sentences.

    Attributes
    ----------
    tasks, classes : tuple
        The pair, and the axes of the diagnosis' tables.
    diagnosis : mtlbook.gmtl.Diagnosis
    expected : dict
        For each task, the accuracy to expect "plain" and "adapted". Empty if the shift is "other".
    intervals : dict
        For each such task, its diagnosis' `intervals`.
    measures : pandas.DataFrame
        As `Study.measures`, for each `rule` on the rows that have a label. It may be empty.
    use : dict
        For each task, "plain", "recommended", "calibrated" or "adapted".
    unproven : tuple of str
        The tasks whose "adapted" no labels back. Use it only if you know that nothing but the mix
        of labels has changed, and otherwise "plain", or "recommended" under any goal but accuracy.
    notes : tuple of str
        The warnings among them are logged too.
    """

    study: str
    goal: str
    tasks: tuple[str, ...]
    classes: tuple[tuple[str, ...], ...]
    diagnosis: gmtl.Diagnosis
    expected: dict[str, dict[str, float]]
    measures: pd.DataFrame
    use: dict[str, str]
    notes: tuple[str, ...]
    intervals: dict[str, dict[str, tuple[float, float]]]
    _outlooks: dict[str, str]
    _options: tuple[str, ...]  # what `mtlbook predict` needs to use the same pair and method
    unproven: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [self.diagnosis.finding]
        instead = "put `--alpha 0` in place of" if self.goal == "accuracy" else "leave out"
        for task, rule in self.use.items():
            forced = " --force" * (rule == "adapted" and self.diagnosis.shift == "other")
            command = f"mtlbook {FLAGS[rule]}{forced} {shlex.join(self._options)}".strip()
            outlook = self._outlooks.get(task, "")
            if outlook and rule in ("recommended", "calibrated"):
                outlook = OTHER_RULES + outlook
            condition = ONLY_IF.format(instead) * (task in self.unproven)
            line = f"For {task}, use `{command}`{condition}. {outlook}".strip()
            own = self.measures[self.measures.main == task]
            # With no label for another task, no row has a group.
            by = self.goal if self.goal in set(own.measure) else "balanced"
            if len(own := own[own.measure == by]):
                scores = "; ".join(
                    "{rule} {value:.1%} ({low:.1%} to {high:.1%})".format_map(row)
                    for _, row in own.iterrows()
                )
                line += f" Measured on the labelled rows, by {by}: {scores}."
            lines.append(line)
        lines += [BY_COLUMN] * (len({*self.use.values()}) > 1)
        lines += [MIMICS] * bool(self.unproven)
        return "\n".join([*lines, *[BLIND_SPOT] * self.measures.empty])

    def to_json(self) -> str:
        """Everything as JSON text, with the diagnosis' fields at the top."""
        found = {**vars(self.diagnosis), **vars(self), "summary": str(self)}
        found["measures"] = json.loads(self.measures.to_json(orient="records"))
        del found["diagnosis"], found["_outlooks"], found["_options"]
        return json.dumps(found, default=np.ndarray.tolist)
