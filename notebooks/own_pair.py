# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {seeds: 1, methods: [stn]}
# ---

# %% [markdown]
# # Your own task pair
#
# You have examples with two labels each, and you expect the mix of labels to be different where
# the model is used. Would GMTL help, and with which $\alpha$? Four commands answer that, and none
# needs a change to the library:
#
# ```sh
# mtlbook check people.csv --tasks income sex                # is the table read as you meant?
# mtlbook study people.csv --tasks income sex --out people   # train, and choose α
# mtlbook evaluate people new.csv                            # has the new data shifted?
# mtlbook predict people new.csv --out answers.csv           # label it
# ```
#
# This chapter takes them in turn, with the Python call behind each. For photos, add
# `--images FOLDER`, which downloads a [pretrained model](../book/manual/models.md) once. The
# [next chapter](own_model.ipynb) covers free text, and models of your own.

# %% tags=["parameters"]
tasks: list[str] = ["income", "sex"]  # columns of Adult, or of the yeast set: class1 to class14
methods: list[str] = ["nps", "stn"]  # of nps, stn, csn and joint-head
seeds: int = 2  # runs of each method
budget: float = 0.02  # the accuracy that may be given up; 0.02 is two points

# %% tags=["remove-input"]
from mtlbook import sources_dir
from mtlbook.publish import check_parameters

check_parameters(globals())

# %%
import os
import tempfile
import textwrap

import numpy as np
import pandas as pd

from mtlbook import InputError, datasets, figures, studies
from mtlbook.publish import escape, say, show, show_table

# %% [markdown]
# ## A table like yours

# %% tags=["remove-input"]
if all(task.startswith("class") for task in tasks):
    yeast = datasets.load("yeast", tasks)
    table = pd.DataFrame(yeast.inputs, columns=yeast.feature_names)
    table = table.join(pd.DataFrame(np.where(yeast.labels == 1, "yes", "no"), columns=tasks))
    n_new = 200
    about = "the yeast set: measurements of each gene, and the functional classes that it is in"
else:
    table = pd.read_csv(sources_dir() / "data" / "adult.csv.gz").sample(10_000, random_state=0)
    n_new = 1000
    about = (
        f"{len(table):,} random rows of Adult, an extract of the 1994 US census (Becker and "
        "Kohavi, 1996). The table mixes numbers with categories, and we encode and clean nothing"
    )
scratch = tempfile.TemporaryDirectory()  # this chapter's files go here, and vanish with it
os.chdir(scratch.name)
say(f"In place of your file we use {about}. Its last {n_new:,} rows will play new data.")
show_table(table.iloc[:3, -16:], "The first rows of `table`.")

# %%
known, new = table[:-n_new], table[-n_new:]
known.to_csv("people.csv", index=False)
new.drop(columns=tasks).to_csv("new.csv", index=False)  # new data has no labels

# %% [markdown]
# ## Check it
#
# ```sh
# mtlbook check people.csv --tasks income sex
# ```
#
# This reads the table just as a study would, and trains nothing. In Python it is
# `datasets.describe`, which takes a description of the file and the tasks' names.

# %%
source = datasets.TableSource(table="people.csv")
found = datasets.describe(source, tasks).to_text()

# %% tags=["remove-input"]
for line in found.splitlines():
    print(textwrap.fill(line, 69, subsequent_indent="  ", max_lines=4, break_on_hyphens=False))

# %% [markdown]
# Read three things here.
#
# - **The inputs.** Every other column is one, as a number, a category, a date or free text. Any
#   column that gives the answer away, or that new data will lack, must go, with `--exclude`.
# - **The joint counts.** Each combination of labels is a *group*. GMTL moves predictions towards
#   the rare groups, so one with a handful of rows gives noisy results.
# - **The split.** A column named `split` is used as it is. Without one, a study makes its own. If
#   several rows come from one patient or one video, name that column with `--group-column`, so
#   that they never cross a split.
#
# A mistyped name is caught at this step too, before anything is trained:

# %% tags=["hide-input"]
try:
    datasets.describe(source, [tasks[0][1:], *tasks[1:]])
except InputError as error:
    say(f"> {escape(str(error).partition(' Its columns')[0])}")

# %% [markdown]
# ## Run the study
#
# ```sh
# mtlbook study people.csv --tasks income sex --methods nps stn --seeds 2 --out people
# ```
#
# NPS trains a separate network for each task, and STN one shared trunk with a head for each. The
# command's settings can also be a [study file](../book/manual/study-files.md), or a dictionary
# for `studies.run`.

# %%
description = {"name": "people", "data": {"table": "people.csv"}, "pairs": [tasks]}
settings = {"methods": methods, "seeds": seeds, "budget": budget}
study = studies.run(description, "people", jobs=1, progress=True, **settings)

# %% [markdown]
# The command also writes `people/report.html`, which looks like any page of the
# [gallery](../book/gallery.md). If it is stopped, repeating it resumes.
#
# ### Are the networks any good?
#
# Ask that before anything about $\alpha$. A study sets its networks beside two yardsticks on the
# same test rows: always giving the commonest answer, and a plain scikit-learn model.
# `study.measures` has the scores of all of them.

# %%
main = tasks[0]
measures = study.measures().query("main == @main and method not in @methods")

# %% tags=["hide-input"]
show_table(
    figures.measure_table(measures).drop(columns="with no shift"),
    f"Test results for {escape(main)} in per cent, with 95% intervals. *Balanced* is the mean "
    "accuracy over its classes. *Worst group* is the lowest accuracy of any group of five or more, "
    "or of a class that has no such group. "
    "*AUROC* says how well the scores rank the examples, and 50 is chance.",
)
value = measures.set_index(["measure", "method", "rule"])["value"].sort_index()
accuracy, worst = value["accuracy"], value["worst-group"]["recommended"]
say(
    f"With no adjustment, the chosen network scores {accuracy['recommended']['plain']:.1%}, "
    f"against {accuracy['reference'].iloc[0]:.1%} for scikit-learn. If yours is far behind, "
    "improve the network before you think about $\\alpha$.\n\n"
    "An average can also hide a group that is served badly. Here the worst has "
    f"{worst['plain']:.1%} at $\\alpha = 0$, and {worst['adjusted']:.1%} at the recommended "
    "$\\alpha$."
)

# %% [markdown]
# If that group is what you care about, say so with `--goal worst-group`.
#
# ### Which α?
#
# A larger $\alpha$ trusts the training mix of labels less. It is insurance: it costs some accuracy
# while the mix stays as it was, and helps if the mix changes much. The *budget* is the most
# accuracy that you will give up. `recommend` chooses a network and an $\alpha$ within it.

# %%
results = study.results()
advice = results.recommend(main)

# %%
say(f"> {escape(' '.join([str(advice), *results.cautions(main)]))}")

# %% [markdown]
# That advice comes from validation rows, so the test rows can judge it. They are reweighted to
# follow [simulated shifts](gmtl_shift.ipynb), from mild to severe.

# %% tags=["hide-input"]
show(
    figures.budget_curves(results.within_budget([0, budget]), tasks),
    "Test accuracy against the severity of the shift, with each task as the main one in turn. "
    "These curves spend the whole budget, as the paper does; the advice keeps a margin. A band is "
    f"one standard deviation across {results.spread}.",
)
tested = results.within_budget().query("main == @main and method == @advice.method")
gains = 100 * tested.dropna(subset="gain").set_index("severity")["gain"]
say(
    "Harsher shifts put more weight on rare groups, and those are what $\\alpha$ favours. For "
    f"{escape(main)} with the recommended method, spending the budget changes test accuracy by "
    f"{gains.iloc[0]:+.1f} points with no shift, and by {gains.iloc[-1]:+.1f} under "
    f"{gains.index[-1].replace('none', 'no')} shift."
)

# %% [markdown]
# ## Look at the new data
#
# ```sh
# mtlbook evaluate people new.csv
# ```
#
# Once a batch of new rows has arrived, you need not guess whether the mix has changed. `evaluate`
# compares the networks' outputs on the batch with those on the validation rows. It needs no label.

# %%
unlabelled = studies.evaluate(study, "new.csv")

# %%
say("\n>\n".join(f"> {line}" for line in str(unlabelled).splitlines()))

# %% [markdown]
# If the batch has labels, even for a few dozen rows, it also measures each way of answering.
# *Plain* is $\alpha = 0$, *recommended* is the study's $\alpha$, and *adapted*
# [estimates the batch's own mix](beyond_adaptation.ipynb).

# %%
labelled = studies.evaluate(study, new)  # a DataFrame will do in place of a file

# %% tags=["hide-input"]
on_new = labelled.measures.query("main == @main")
show_table(figures.measure_table(on_new), f"The new rows, in per cent, for {escape(main)}.")
scores = 100 * on_new.query("measure == 'accuracy'").set_index("rule")["value"]
say(
    "We did not shift these rows, so neither way should gain much. Against plain prediction, the "
    f"recommended $\\alpha$ changes accuracy by {scores['recommended'] - scores['plain']:+z.1f} "
    f"points, and adapting by {scores['adapted'] - scores['plain']:+z.1f}. "
    "Read those beside the table's intervals, since a small change can be luck. "
    "[A real shift](beyond_real_shift.ipynb) tries batches that do differ."
)

# %% [markdown]
# ## Label it
#
# ```sh
# mtlbook predict people new.csv --out answers.csv --probabilities
# ```
#
# By default `predict` uses the recommended $\alpha$. Add `--alpha 0` or `--adapt` if `evaluate`
# advised so.

# %%
predicted = studies.predict(study, "new.csv", probabilities=True)

# %% tags=["remove-input"]
show_table(
    predicted.head().round(3),
    "The first new rows. The probabilities are under the same $\\alpha$ as the labels, so they "
    "are those of a more even mix than the training one, unless $\\alpha = 0$.",
)

# %% [markdown]
# ## Put it in the book
#
# `mtlbook init mybook` makes an editable copy of this book. One line in its `book/gallery.yml`,
# such as `- {study: ../people}`, adds your study as a page at the next `mtlbook build`. The
# chapters of Parts I and III that have a `study` parameter take your folder too (for `beyond_rule`,
# train it with the method `joint-head`):
#
# ```sh
# mtlbook run gmtl_budget -p study people -o budget.html
# ```
#
# ## Summary
#
# - `check` shows how each column will be used. Read it before you train.
# - `study` trains the networks and recommends an $\alpha$. Compare them with the constant and with
#   scikit-learn first.
# - `evaluate` says whether a new batch has shifted, and `predict` labels it.
# - Every rule here assumes that only the *frequencies* of the labels change. If the examples
#   themselves change, [no $\alpha$ repairs that](beyond_gain.ipynb). And a report's shifts are
#   simulated: they say what would happen, and not how likely it is.
#
# ## Exercises
#
# **1.** Adult's column `relationship` has the values `Husband` and `Wife`. What does that do to the
# task `sex`? Should the column go?
#
# ```{admonition} Solution
# :class: dropdown
# For those rows it all but gives the label away, so the accuracy on `sex` is flattered. Whether it
# should go depends on the new data. If that will have the column, it is a fair input. If not,
# `--exclude relationship` removes it.
# ```
#
# **2.** The constant answer has a respectable accuracy. What are its balanced and its worst-group
# accuracy on a task with two classes?
#
# ```{admonition} Solution
# :class: dropdown
# It is always right on one class and never on the other. So its balanced accuracy is a half, and
# every group of the rarer class has 0.
# ```
#
# **3.** A small table is cross-validated, and five folds choose five values of $\alpha$. Why not
# pool their validation rows, and choose one?
#
# ```{admonition} Solution
# :class: dropdown
# One fold's validation rows are another's test rows. An $\alpha$ chosen on the pool would have seen
# the labels that later score it.
# ```
