# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {rows: 2000}
# ---

# %% [markdown]
# # Text, and a model of your own
#
# The [last chapter](own_pair.ipynb) trained the book's networks on a table. But GMTL changes only
# the last step of prediction, where probabilities become answers, so any input and any classifier
# will do. Here are four short examples, and none needs a download.
#
# | You have | Give | What is trained |
# |---|---|---|
# | Free text | The table | The book's networks, on word weights |
# | A torch module | A function that makes it | Your module, with the book's heads |
# | A scikit-learn classifier | It, to `gmtl.AdjustedClassifier` | A copy for each task |
# | A trained model of any kind | Its saved outputs | Nothing |

# %% tags=["parameters"]
groups: list[str] = ["comp.graphics", "rec.autos", "sci.med", "sci.space"]  # of 20 Newsgroups
posts: int = 400  # at most so many from the first group, halved for each next (25 at least)
rows: int = 8000  # of Adult's 48,842

# %% tags=["remove-input"]
from mtlbook import InputError, sources_dir
from mtlbook.publish import check_parameters

check_parameters(globals(), rows=2)

# %%
import os
import tempfile

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split
from torch import nn

from mtlbook import datasets, figures, gmtl, studies
from mtlbook.publish import confirm, escape, say, show_table

# %% tags=["remove-input"]
news, rng = datasets.newsgroups(), np.random.default_rng(0)
with np.load(sources_dir() / "data" / "newsgroups.npz") as stored:
    words = stored["words"]
if not set(groups) <= set(news.classes):
    raise InputError(f"groups must be among {', '.join(news.classes)}.")
bags = []
for place, group in enumerate(groups):
    members = rng.permutation(np.flatnonzero(news.labels == news.classes.index(group)))
    for post in members[: max(posts >> place, 25)]:
        counts = news.inputs[[post]]
        bag = rng.permutation(np.repeat(words[counts.indices], counts.data.astype(int)))
        bags.append((" ".join(bag[:40]), group))
messages = pd.DataFrame(bags, columns=["text", "topic"]).sample(frac=1, random_state=0)
people = pd.read_csv(sources_dir() / "data" / "adult.csv.gz").drop(columns="split")
people = people.sample(rows, random_state=0)
scratch = tempfile.TemporaryDirectory()  # this chapter's files go here, and vanish with it
os.chdir(scratch.name)

# %% [markdown]
# ## Free text
#
# The book embeds 20 Newsgroups as word counts, and keeps no text. So the table `messages` holds
# *bags of words* that we rebuilt from those counts: up to 40 of a post's words, in a random order,
# with no stop words. Your own sentences would be read in the same way. A post's `topic` is its
# newsgroup, and we made some topics rarer than others.

# %% tags=["hide-input"]
glimpse = messages.head(3).assign(text=lambda frame: frame["text"].str[:60] + "…")
show_table(glimpse, "The first rows of `messages`.")
sizes = ", ".join(f"{n} from {escape(name)}" for name, n in messages.value_counts("topic").items())
say(f"There are {len(messages):,} in all: {sizes}.")

# %% [markdown]
# A column whose entries have several words is taken for free text. It becomes *tf-idf* features:
# each word is counted, and weighted down if many texts have it.
#
# This table has only one label, and that is a valid study. GMTL is then *logit adjustment*: each
# class's probability is divided by its training share to the power $\alpha$. The goal `balanced`
# chooses $\alpha$ for the mean accuracy over the classes, so a rare topic counts as much as a
# common one. `studies.run` takes the table, a folder for the results, and the study's settings.

# %%
quick = {"methods": ["nps"], "seeds": 1, "jobs": 1}  # one network for each task, trained once
topics = studies.run(messages, "topics", tasks=["topic"], goal="balanced", **quick)


# %% tags=["hide-input"]
def overview(study, task):
    measures = study.measures().query("main == @task and method not in @study.methods")
    return figures.measure_table(measures)[["accuracy", "balanced", "worst group"]]


show_table(
    overview(topics, "topic"),
    "Test results in per cent, with 95% intervals. With one task, a group is just a class.",
)
chosen = topics.measures().query("method == 'recommended' and measure == 'balanced'")
balanced = chosen.set_index("rule")["value"]
say(
    f"Balanced accuracy is {balanced['plain']:.1%} at $\\alpha = 0$ and {balanced['adjusted']:.1%} "
    "with the adjustment. A rare topic has few test rows, so read the intervals too."
)

# %% [markdown]
# Tf-idf knows nothing of meaning: "car" and "automobile" are unrelated features. For real
# sentences, name a pretrained encoder, whose embedding is added to them. That needs a download, so
# it is not run here.
#
# ```sh
# mtlbook study messages.csv --tasks topic --goal balanced --out topics \
#     --backbone sentence-transformers/all-MiniLM-L6-v2
# ```
#
# ## Your own network
#
# The other three examples use `people`, a random sample of the Adult census table, with the tasks
# `income` and `sex`. A *backbone* is the part of a network that turns inputs into features. Write
# yours as any `nn.Module`, and the study adds a head for each task.


# %%
class Gated(nn.Module):
    def __init__(self, n_inputs, width=32):
        super().__init__()
        self.value, self.gate = nn.Linear(n_inputs, width), nn.Linear(n_inputs, width)

    def forward(self, x):
        return self.value(x) * self.gate(x).sigmoid()


def backbone(shape):  # the shape of one input, after its categories are encoded
    return Gated(shape[0])


# %% [markdown]
# We pass a function and not a module, because each network must start from new weights. The study's
# folder keeps weights and never code, so `predict` needs the function again.

# %%
tasks = ["income", "sex"]
gated = studies.run(people, "gated", tasks=tasks, backbone=backbone, **quick)
labels = studies.predict(gated, people.head(), backbone=backbone)

# %% tags=["hide-input"]
show_table(
    overview(gated, "income"),
    "Test results for income in per cent, with `Gated` as the backbone. A *group* is one "
    "combination of income and sex.",
)

# %% [markdown]
# ## Any scikit-learn classifier
#
# `gmtl.AdjustedClassifier` fits a copy of your classifier for each task, and chooses $\alpha$ on
# cross-validated outputs. Here it wraps boosted trees. The goal `worst-group` asks for the best
# accuracy on whichever combination of income and sex is served worst. We train on half of
# `people`, `X_train` and `y_train`, and keep the other half as `X_rest` and `y_rest`.

# %% tags=["hide-input"]
X = people.drop(columns=tasks)
X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
X_train, X_rest, y_train, y_rest = train_test_split(X, people[tasks], test_size=0.5, random_state=0)

# %%
trees = HistGradientBoostingClassifier(max_iter=50, max_depth=4, random_state=0)
model = gmtl.AdjustedClassifier(trees, goal="worst-group").fit(X_train, y_train)
adjusted = model.predict(X_rest)[:, 0]  # a column for each task; the first is income
plain = model.estimators_[0].predict(X_rest)  # the trees alone

# %% tags=["hide-input"]
right = pd.DataFrame({"trees alone": plain, "with GMTL": adjusted}, y_rest.index)
right = right.eq(y_rest["income"], axis=0)
by_group = right.groupby([y_rest[task] for task in tasks])
shares = by_group.mean()
show_table(
    (100 * shares).round(1).assign(rows=by_group.size()).reset_index(),
    "Accuracy on income in each group of the held-out rows, in per cent.",
)
say(
    f"It chose $\\alpha$ = {model.alpha_:.2f}. The worst group goes from "
    f"{shares['trees alone'].min():.1%} to {shares['with GMTL'].min():.1%}, and the accuracy over "
    f"all rows from {right['trees alone'].mean():.1%} to {right['with GMTL'].mean():.1%}. The "
    "trees are the same in both columns: the rule only moves errors between the groups, and a "
    "large group's errors weigh more in the total."
)

# %% [markdown]
# ## Saved outputs
#
# Your model may live in another language, or be too costly to train again. Then save what it says
# about labelled rows that it did not train on, in one file for validation and one for testing. Each
# task needs its scores, their class names and the true labels. The trees stand in for such a model.


# %%
def save(name, X, y):
    arrays = {}
    for task, fitted in zip(tasks, model.estimators_, strict=True):
        arrays[task] = fitted.predict_proba(X)
        arrays[f"{task}_classes"] = fitted.classes_.astype(str)
        arrays[f"{task}_labels"] = y[task].to_numpy(str)
    np.savez(name, **arrays)


# %%
half = len(X_rest) // 2
save("validation.npz", X_rest[:half], y_rest[:half])
save("test.npz", X_rest[half:], y_rest[half:])
y_train.to_csv("train.csv", index=False)

# %% [markdown]
# The training labels give the prior. You must say what kind of numbers the scores are, because
# probabilities can pass for logits.
#
# ```sh
# mtlbook study validation.npz --tasks income sex --test test.npz \
#     --train-labels train.csv --kind probabilities --out mine
# ```

# %%
files = {"validation": "validation.npz", "test": "test.npz", "train_labels": "train.csv"}
mine = studies.run({"data": files | {"kind": "probabilities"}, "pairs": [tasks]}, "mine")

# %%
at_zero, at_one = (studies.predict(mine, "test.npz", alpha=a)["income"] for a in (0, 1))
confirm("At $\\alpha = 0$ the files give the trees' answers", at_zero, plain[half:], wrong=at_one)
advice = mine.results().recommend("income")
say(f"The study's advice, chosen on the validation file:\n\n> {escape(advice)}")

# %% [markdown]
# This study has a report, and works with `evaluate` and `predict`, like any other. To skip the
# files and stay with arrays, use [`gmtl.Adjuster`](../book/manual/gmtl.md).
#
# ## Summary
#
# - A column of free text is an input like any other, and one task is enough for a study.
# - `backbone=` trains your own module, and `gmtl.AdjustedClassifier` wraps a scikit-learn model.
# - All that GMTL needs from a model is its outputs on held-out rows, and the training labels.
#
# The manual has the details of [models](../book/manual/models.md) and of
# [files](../book/manual/your-files.md).
#
# ## Exercises
#
# **1.** One task has two classes, with training shares 0.8 and 0.2. At $\alpha = 1$, how probable
# must the model find the rare class before it is the answer?
#
# ```{admonition} Solution
# :class: dropdown
# It wins when $r / 0.2 > (1 - r) / 0.8$, that is, when its probability $r$ passes 0.2. For two
# classes, logit adjustment just moves the threshold, from a half to the class's training share.
# ```
#
# **2.** Why does `AdjustedClassifier` choose $\alpha$ on cross-validated outputs, and not on the
# fitted trees' outputs for their own training rows?
#
# ```{admonition} Solution
# :class: dropdown
# A flexible model is too sure of its training rows, and too often right on them. The rare groups
# would seem well served already, so the $\alpha$ that suits those rows need not suit new ones.
# ```
#
# **3.** You save probabilities, but declare them as logits. What happens?
#
# ```{admonition} Solution
# :class: dropdown
# At $\alpha = 0$ nothing, since the largest score is still the largest. But two "logits" now differ
# by at most 1, so the model seems unsure of everything, and $\alpha$ overrules it far more easily.
# ```
