# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Which tasks should learn together?
#
# This is the report of `mtlbook relate`. It takes a table of small tasks and asks three things.
# Which model should you use? Which tasks gain from being learned together, and which are hurt? And
# which are alike?
#
# Every error here was measured on rows that played no part in fitting or tuning that model. [The
# manual](../book/manual/relate.md) explains how to run it on a table of your own.

# %% tags=["parameters"]
folder: str = ""  # what `mtlbook relate --out` wrote; empty for our recorded run on School
example_rows: int | None = None  # or a live example on clothes, with so many training rows a task

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), example_rows=2)

# %% tags=["hide-input"]
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from mtlbook import datasets, figures, sources_dir, studies
from mtlbook.publish import escape, say, show, show_table


def example_table():
    """Tasks that tell two kinds of clothing apart, each from its own images."""
    images, labels = datasets.fashion_mnist()
    kinds = ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker"]
    patches = images.reshape(-1, 7, 4, 7, 4).mean(axis=(2, 4)).reshape(-1, 49)
    unused = [iter(patches[labels == kind]) for kind in range(len(kinds))]
    parts = np.repeat(["train", "validation", "test"], [example_rows // 2, example_rows // 2, 150])
    rows = [
        [f"{kinds[a]} or {kinds[b]}", side, part, *next(unused[kind])]
        for a, b in [(0, 6), (0, 2), (0, 4), (3, 6), (3, 4), (6, 2), (6, 4), (5, 7)]
        for side, kind in [("first", a), ("second", b)]
        for part in parts
    ]
    return pd.DataFrame(rows, columns=["task", "label", "split", *(f"p{k}" for k in range(49))])


if folder:
    found = studies.Relations.load(folder)
elif example_rows is None:
    found = studies.Relations.load(sources_dir() / "data/recorded/relate-school")
    say(
        f"""
        **This copy is our recorded run on School**, the usual benchmark for multitask regression
        (Goldstein, 1991, as coded in the MALSAR package). A row is a pupil, and a task is one of
        {len(found.tasks)} London schools. The label is an exam score.

        ```sh
        mtlbook relate school.csv.gz --task school --label score --out schools
        mtlbook predict schools new-pupils.csv --out scores.csv
        ```
        """
    )
else:
    with tempfile.TemporaryDirectory() as scratch:
        datasets.write_table(example_table(), table := Path(scratch, "clothes.csv"))
        found = studies.relate(table, "task", "label", scratch)
    say(
        "**This copy shows an example.** Each task tells two kinds of Fashion-MNIST clothing "
        "apart, from the mean brightness of 49 patches. No image serves two tasks. "
        f"A task trains on {example_rows // 2 * 2} images. We changed that split once after "
        "seeing results, so this is an illustration and no benchmark."
    )

# %% [markdown]
# ## Which model should I use?
#
# The *relative error* is a model's error, averaged over tasks, divided by that of learning each
# task alone. Below 1, the model does better than that.

# %% tags=["hide-input"]
results = found.results.set_index("model")
best, alone = results.loc["best-on-validation"], results.loc["single-task", "error"]
verdict = f"**{found.verdict}**"
if alone:
    margin = 2 * best.standard_error
    spread = f" ± {margin:.2f}" if np.isfinite(margin) else ""
    verdict += (
        f" Choosing the model on validation rows gives a relative error of "
        f"{best.relative_error:.2f}{spread}. L2MT gives "
        f"{results.loc['l2mt', 'relative_error']:.2f}, and pooling "
        f"{results.loc['pooled', 'relative_error']:.2f}."
    )
chosen = found.recommended or "best-on-validation"
if found.recommended:
    say(
        f"**`{chosen}` is saved**, refitted on all rows: `mtlbook predict DIR new.csv --out "
        "answers.csv` applies it. That is the best model on the validation rows, unless `--model` "
        f"named another. On the test rows its {found.metric} is {results.error[chosen]:.3g}, and "
        f"{results.tasks_hurt[chosen]} of the {len(found.tasks)} tasks do worse than alone. "
        "Winning flatters a model, since one fold's validation rows are another's test rows. "
        f"A fair estimate for the winner is {best.error:.3g}."
    )
for warning in (note for note in found.notes if note.startswith("Warning")):
    say(f"**{escape(warning)}**")
say(f"{verdict} Alone, the tasks' {found.metric} averages {alone:.3g}.")
if "constant" in results.index:
    ranking = (
        " An error rate says little where one class is rare. The AUROC, the chance of ranking a "
        f"positive row above a negative one, is {best.auroc:.3f} when choosing and "
        f"{results.auroc['single-task']:.3f} alone; a constant has 0.5."
        if "auroc" in results
        else ""
    )
    say(
        f"One constant answer for each task has {results.error['constant']:.3g}, against "
        f"{best.error:.3g} when choosing on validation rows.{ranking}"
    )

# %% [markdown]
# ## Which tasks gain, and which are hurt?
#
# An average gain can hide a task that loses. A task's *change* is its test error less its error
# alone, so a negative change is good. It is *clear* if it exceeds two standard errors.


# %% tags=["hide-input"]
def listed(tasks):
    more = f" and {len(tasks) - 20} more" if len(tasks) > 20 else ""
    return (", ".join(f"*{escape(task)}*" for task in tasks[:20]) or "none") + more


say(
    f"Under `{chosen}`:\n\n- Clearly gain: {listed(found.helped(chosen))}.\n"
    f"- Clearly hurt: {listed(found.hurt(chosen, clearly=True))}."
)
rows = found.task_errors.set_index("task").groupby("model")
by_task = rows.get_group(chosen)[["test_rows", "error", "change", "standard_error"]]
by_task.insert(1, "error alone", rows.get_group("single-task").error)
by_task = by_task.sort_values("change").reset_index()
many = len(by_task) > 30
show_table(
    (by_task.iloc[np.r_[:8, -8:0]] if many else by_task).rename(
        columns=lambda name: name.replace("_", " ")
    ),
    f"The {found.metric} under `{chosen}` of "
    + ("the eight tasks at each extreme" if many else "each task")
    + ". `task_errors.csv` has every task and model.",
)

# %% [markdown]
# Of tasks that sharing neither helps nor harms, about one in forty looks clearly hurt by chance,
# and as many clearly helped. If a task that matters to you is clearly hurt, repeat `relate` with
# `--model single-task`, which saves each task's own fit.

# %% [markdown]
# ## Every model
#
# All the models are linear, and differ in their *task covariance* Ω, the matrix that says how much
# each pair of tasks shares.
#
# - `single-task` shares nothing, and `pooled` gives all tasks the same weights. Each task keeps
#   its own intercept.
# - Ten [models come from L2MT's Table 1](l2mt_formulation.ipynb), each with its own rule for Ω.
# - `l2mt` is our reconstruction of the meta-learner. It learns to choose Ω from small problems cut
#   out of the training rows. `l2mt-feature-free` is our own meta-learner, which comes trained.
# - `mixed-effects` is the usual choice in statistics: common weights, plus a random intercept and
#   random slopes for each task. `constant` gives each task its training mean or commonest class.
# - `best-on-validation` is whichever of these did best on each run's validation rows.

# %% tags=["hide-input"]
figure, axis = figures.subplots(height=3.8)
places = np.arange(len(results))
meanings = {"l2mt": "method", "l2mt-feature-free": "ours", "single-task": "baseline"}
for place, (name, row) in zip(
    places, results.fillna({"standard_error": 0}).iterrows(), strict=True
):
    color = figures.color("reference" if name == "constant" else meanings.get(name, "rival"))
    axis.errorbar(row.relative_error, place, xerr=2 * row.standard_error, fmt="o", color=color)
axis.axvline(1, color=figures.color("baseline"), linestyle="--", linewidth=1)
axis.set_yticks(places, results.index)
axis.invert_yaxis()
axis.set_xlabel(f"{found.metric}, relative to single-task")
show(figure, "Each model's relative error, with two standard errors of its gap to `single-task`.")
show_table(
    found.results.rename(columns=lambda name: name.replace("_", " ")),
    "The contents of `results.csv`. *Unconverged* counts chosen fits that ran out of steps.",
)

# %% [markdown]
# Do not simply take the lowest row: among so many models, one is lucky. The `best-on-validation`
# row is the fair estimate of what choosing gets you. The bars count only the luck of the test rows,
# and treat those as independent, unless there is a group column. So they are on the narrow side.
#
# ## Which tasks are alike?
#
# Blue joins tasks whose weights move together, and red those whose weights are opposed. The
# diagonal says how large a task's weights are allowed to be. Unrelated tasks colour it too:
# with few features, their weights can be strongly alike by chance.

# %% tags=["hide-input"]
learner = "l2mt-feature-free" if "l2mt-feature-free" in found.covariances else "l2mt"
drawn = {name: found.covariances[name] for name in (learner, "schatten-1")}
groups = [drawn] if len(found.tasks) <= 10 else [{name: omega} for name, omega in drawn.items()]
for omegas in groups:
    show(
        figures.covariances(omegas, found.tasks),
        f"Ω under {', '.join(f'`{name}`' for name in omegas)}, averaged over the runs.",
    )

# %%
omega = found.covariances["schatten-1"]
scale = np.sqrt(np.where(omega.diagonal() > 0, omega.diagonal(), np.inf))
first, second = np.triu_indices(len(omega), 1)
correlations = (omega / np.outer(scale, scale))[first, second]
strongest = [k for k in np.argsort(-np.abs(correlations))[:3] if abs(correlations[k]) >= 0.1]
listing = "".join(
    f"\n- *{escape(found.tasks[first[k]])}* with *{escape(found.tasks[second[k]])}*: "
    f"{correlations[k]:+.2f}"
    for k in strongest
)
say(
    f"The strongest correlations under `schatten-1`, the trace norm, are:\n{listing}"
    if strongest
    else "The trace norm, `schatten-1`, finds no correlation of 0.1 or more between two tasks."
)

# %% [markdown]
# Small samples throw up chance correlations, so trust these only as far as sharing lowered the
# error.

# %% [markdown]
# ## What was read

# %%
say("\n".join(f"- {escape(note)}" for note in found.notes))

# %%
if not folder:
    reviews = studies.Relations.load(sources_dir() / "data/recorded/relate-reviews")
    table = reviews.results.set_index("model")
    names = ["single-task", "pooled", "l2mt", "l2mt-feature-free", "mixed-effects", "constant"]
    say(
        f"""
        ## A second example: text

        Free text needs no preparation. In this **recorded** run a row is a product review (Liu,
        Qiu and Huang, 2017), and a task is to tell the sentiment within one of
        {len(reviews.tasks)} categories.

        ```sh
        mtlbook relate reviews.csv.gz --task category --label sentiment --out reviews
        ```
        """
    )
    columns = ["error", "relative_error", "standard_error", "auroc"]
    show_table(
        table.loc[["best-on-validation", *names], columns].rename(
            columns=lambda name: name.replace("_", " ")
        ),
        "Some of the models, on the reviews' own test rows.",
    )
    say(
        f"Choosing on validation rows, {len(reviews.helped('best-on-validation'))} categories "
        f"clearly gain, and {len(reviews.hurt('best-on-validation', clearly=True))} are clearly "
        "hurt. `relate` sees only the text's 100 leading directions, so a model of all the words "
        "may do better than any of these."
    )
