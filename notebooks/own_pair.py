# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {seeds: 1}
# ---

# %% [markdown]
# # Your own task pair
#
# You have examples with two labels each, and you expect the mix of labels to be different where
# the model is used. Would GMTL help, and with which $\alpha$? Three commands answer that, and none
# needs a change to the library:
#
# ```sh
# mtlbook check tags.csv --tasks hat sunglasses --images photos
# mtlbook study tags.csv --tasks hat sunglasses --images photos --out hats
# mtlbook predict hats new_photos --out labels.csv
# ```
#
# There are three ways in.
#
# | You have | Give | What is trained |
# |---|---|---|
# | Labels and images | The table, and `--images` | Small networks on a frozen ResNet-18 |
# | Labels and features | The table | Small networks on the features |
# | A model of your own | Its saved outputs | Nothing |
#
# This chapter takes the second way step by step, with the Python call behind each command, and then
# the third. The first differs from the second only by `--images`, and by one download of the
# ResNet's weights. (On a GPU it fine-tunes the ResNet.)

# %% tags=["parameters"]
tasks: list[str] = ["class1", "class2"]  # two or more of the yeast set's class1 to class14
methods: list[str] = ["nps", "stn"]  # of nps, stn, csn and joint-head
seeds: int = 5  # runs of each method
budget: float = 0.02  # the accuracy that may be given up; 0.02 is two points

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals())

# %%
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from mtlbook import InputError, datasets, figures, gmtl, studies
from mtlbook.publish import confirm, escape, say, show, show_table

scratch = tempfile.TemporaryDirectory()  # this chapter's files go here, and vanish with it
os.chdir(scratch.name)

# %% [markdown]
# ## A table like yours
#
# In place of your file we use the embedded yeast genes: 103 measurements of each gene, and whether
# it belongs to each of several functional classes. We set the last 200 genes aside to play new
# data.

# %%
yeast = datasets.load("yeast", tasks)
genes = pd.DataFrame(yeast.inputs, columns=yeast.feature_names)
labels = pd.DataFrame(np.where(yeast.labels == 1, "yes", "no"), columns=tasks)
genes = pd.concat([labels, genes], axis=1).rename("{:04d}".format).rename_axis("id")
known, new = genes[:-200].copy(), genes[-200:]

# %% [markdown]
# Real tables are untidy, so we spoil this one in three ordinary ways: a second spelling of a class,
# some labels left blank, and the semicolons and decimal commas of a European spreadsheet.

# %%
known.iloc[::7, 0] = known.iloc[::7, 0].str.title()
known.iloc[::10, 1] = ""
known.to_csv("genes.csv", sep=";", decimal=",")
new.drop(columns=tasks).to_csv("new.csv")
print(*(line[:60] for line in Path("genes.csv").read_text().splitlines()[:4]), sep="\n")

# %% [markdown]
# ## Check it
#
# ```sh
# mtlbook check genes.csv --tasks class1 class2
# ```
#
# This reads the table just as a study would, and trains nothing. Start with a mistake:

# %%
source = datasets.TableSource(table="genes.csv")
try:
    datasets.describe(source, [tasks[0], "clas" + tasks[1].removeprefix("class")])
except InputError as error:
    print(str(error).partition(" Its columns")[0], "…")

# %% [markdown]
# With the names right, it shows what it found.

# %%
print(*(line[:69] for line in datasets.describe(source, tasks).to_text().splitlines()), sep="\n")

# %% [markdown]
# Read three things here.
#
# - **The inputs.** The ids are not among them. Any other column that gives the answer away must go,
#   with `--exclude`.
# - **The joint table.** GMTL moves predictions towards its rare cells, so a cell with a handful of
#   rows gives noisy results.
# - **The notes.** The two spellings became one class. A row with a blank label still trains the
#   other task.
#
# If several rows come from one patient or one video, name that column with `--group-column`, so
# that they never cross a split. If you have a split of your own, name it with `--split-column`.
# Otherwise a table of this size is cross-validated in five folds.
#
# ## Run the study
#
# ```sh
# mtlbook study genes.csv --tasks class1 class2 --methods nps stn --out genes
# ```
#
# The same can be said in a [study file](../book/manual/study-files.md), or as a dictionary.

# %%
description = {"name": "genes", "data": {"table": "genes.csv"}, "pairs": [tasks]}
study = studies.run(description, "genes", methods=methods, seeds=seeds, budget=budget, jobs=1)
results = study.results()

# %% [markdown]
# The command also writes `genes/report.html`, which looks like any page of the
# [gallery](../book/gallery.md). It opens with a recommendation for each task.

# %%
for task in tasks:
    say(f"> {escape(results.recommend(task))}")

# %% [markdown]
# Every number in that advice comes from validation rows, so the test rows can judge it. (The method
# is picked on all folds' validation rows, which are other folds' test rows, so its lead over the
# other method may be a little flattered.)

# %%
show(
    figures.budget_curves(results.within_budget([0, budget]), tasks),
    "Test accuracy against the severity of the shift, for a live run on the table above. "
    "The band, for the larger budget, is one standard deviation across folds.",
)

# %%
for task in tasks:
    advice = results.recommend(task)
    tested = results.within_budget().query("main == @task and method == @advice.method")
    gains = 100 * tested.dropna(subset="gain").set_index("severity")["gain"]
    say(
        f"For **{escape(task)}** with the recommended method, spending the budget changes test "
        f"accuracy by {gains.iloc[0]:+.1f} points with no shift, and by {gains.iloc[-1]:+.1f} "
        f"under {gains.index[-1]} shift."
    )

# %% [markdown]
# The test accuracy at every $\alpha$ and severity is in `genes/results.csv`. If the command is
# stopped, repeating it resumes. If you change a setting, the
# [folder](../book/manual/study-folder.md) keeps the old results too.
#
# ## Label new data
#
# ```sh
# mtlbook predict genes new.csv --out labels.csv
# ```

# %%
predicted = studies.predict(study, "new.csv")
show_table(predicted.head(), "The first new genes, with their ids and class names as typed.")

# %% [markdown]
# $\alpha$ is a bet that rare cells will become commoner. Given a whole batch, `--adapt`
# [estimates the shift](beyond_adaptation.ipynb) from it and does not bet. We know these genes'
# labels, so we can compare.

# %%
ways = {"α = 0": {"alpha": 0}, "recommended": {}, "--adapt": {"adapt": True}}
answers = {way: studies.predict(study, "new.csv", **options) for way, options in ways.items()}
scores = {way: (a.set_index("id") == new[tasks]).mean() for way, a in answers.items()}
show_table(
    pd.DataFrame(scores).rename_axis("task").round(3),
    f"Accuracy on the {len(new)} new genes. We did not shift them, so this shows each "
    f"way's price. Each accuracy has a standard error of up to {0.5 / len(new) ** 0.5:.3f}.",
)

# %% [markdown]
# ## A model of your own
#
# GMTL changes only the last step of prediction, so any classifier will do. Here is one logistic
# regression for each task.

# %%
train, validation, test = datasets.split_rows(yeast, seed=0)
models = [LogisticRegression().fit(yeast.inputs[train], y) for y in yeast.labels[train].T]


def outputs(rows):
    return [model.predict_proba(yeast.inputs[rows]) for model in models]


# %% [markdown]
# An `Adjuster` chooses $\alpha$ within the budget, predicts, and is saved as JSON. You must say
# what kind of numbers it gets, because probabilities can pass for logits.

# %%
prior = gmtl.joint_prior(yeast.labels[train], yeast.n_classes)
adjuster = gmtl.Adjuster(budget=budget, kind="probabilities")
adjuster.fit(outputs(validation), yeast.labels[validation], prior)
adjuster.save("adjuster.json")
decided = gmtl.Adjuster.load("adjuster.json").predict(outputs(test))

# %%
plain = outputs(test)[0].argmax(axis=1)
say(
    f"It chose $\\alpha$ = {adjuster.alpha_:.2f}, which changes the answer for {escape(tasks[0])} "
    f"on {(decided[:, 0] != plain).sum()} of {len(test)} test genes."
)

# %% [markdown]
# For the full report on your model, save its outputs: for each task, an array of scores and one of
# labels. A [table](../book/manual/your-files.md) works too.

# %%
for name, rows in {"train": train, "validation": validation, "test": test}.items():
    truth = {f"{task}_labels": y for task, y in zip(tasks, yeast.labels[rows].T, strict=True)}
    np.savez(name, **dict(zip(tasks, outputs(rows), strict=True)), **truth)

# %% [markdown]
# ```sh
# mtlbook study validation.npz --tasks class1 class2 --test test.npz \
#     --train-labels train.npz --kind probabilities --out mine
# ```

# %%
files = {"validation": "validation.npz", "test": "test.npz", "train_labels": "train.npz"}
mine = studies.run({"data": files | {"kind": "probabilities"}, "pairs": [tasks]}, "mine")
from_files = studies.predict(mine, "test.npz", alpha=adjuster.alpha_)[tasks].astype(int)
confirm(
    "At one $\\alpha$, the files and the fitted object give the same answers", from_files, decided
)

# %%
say(f"> {escape(mine.results().recommend(tasks[0]))}")

# %% [markdown]
# A report chooses $\alpha$ on a grid, while an `Adjuster` follows the
# [exact path](beyond_path.ipynb), so their choices can differ.

# %% [markdown]
# ## Put it in the book
#
# `mtlbook init mybook` makes an editable copy of this book. One line in its `book/gallery.yml`,
# such as `- {study: ../genes}`, adds your study as a page at the next `mtlbook build`. The chapters
# of Parts I and III that have a `study` parameter take your folder too:
#
# ```sh
# mtlbook run gmtl_budget -p study genes -o budget.html
# ```
#
# ## When this will not help
#
# Every rule here assumes that only the *frequencies* of the labels change. If the examples
# themselves change, with a new camera or a new laboratory, [no $\alpha$ repairs
# that](beyond_gain.ipynb). And the shifts in the report are simulated: they say what would happen,
# and not how likely it is.
#
# ## Exercises
#
# **1.** Your table has a column `hat_score`, which is the annotation tool's confidence in the label
# `hat`. What happens if you leave it in?
#
# ```{admonition} Solution
# :class: dropdown
# It is numeric and no exact copy of the label, so it becomes a feature. Accuracy will be nearly
# perfect, and new data will lack the column. `check` lists the features so that you can spot this,
# and `--exclude hat_score` removes it.
# ```
#
# **2.** Five folds choose five values of $\alpha$. Why not pool their validation rows, and choose
# one?
#
# ```{admonition} Solution
# :class: dropdown
# One fold's validation rows are another's test rows. An $\alpha$ chosen on the pool would have seen
# the labels that later score it.
# ```
