# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {size: 10, training_problems: 3, validation_problems: 1, test_problems: 2, words: 500}
#     seconds: 30
# ---

# %% [markdown]
# # The contest: what is experience worth?
#
# We believe that the L2MT paper reports a learnt $\Omega$ beating every fixed model. We did not
# have its main text, so that claim and its test are reconstructions, like
# [our learner](l2mt_learner.ipynb). We run the test, and then ask a question of our own: is
# choosing $\Omega$ a good way to spend experience at all? Every number here is ours.

# %% tags=["parameters"]
data: str = "newsgroups"  # for the live contest; or "fashion-mnist", "rcv1" or an image folder
size: int = 20  # training examples a task, in the live runs
training_problems: int = 20
validation_problems: int = 4
test_problems: int = 12
words: int = 5000
seed: int = 0
recompute: bool = False  # run again those recorded contests whose data comes with the book

# %%
import numpy as np
import pandas as pd

from mtlbook import datasets, figures, l2mt, studies
from mtlbook.publish import check_parameters, claim, confirm, escape, say, show, show_table

check_parameters(globals(), seed=0)

# %% [markdown]
# ## The rules
#
# A model's score on a problem is its *relative error*: its test error over that of learning each
# task alone, with one mistake added to both. If single-task learning makes 99 mistakes and a model
# makes 89, it scores $90/100 = 0.9$.
#
# | Entrant | Its $\Omega$ |
# |---|---|
# | Ten *fixed* models | Fitted by a rule of [Table 1](l2mt_formulation.ipynb) |
# | `class-mean` | Cosines of the tasks' differences of class means; `-amplified` rescales them |
# | `best-on-validation` | Whichever of the above does best on the problem's validation rows |
# | `l2mt`, `l2mt-plain` | From the reconstructed learner, with our remedies and without |
# | `l2mt-feature-free` | From our own learner, which gets no past problems from this contest |
#
# Every entrant is tuned in the same two steps. On validation problems it tries six values of
# $\lambda_1$, times four of a second setting if it has one, and keeps its best three. On a new
# problem, up to 40 validation examples a task choose among those three. A learner's second setting
# shrinks $\Omega$ off the diagonal, because a quadratic estimate misses how fast errors rise as
# $\Omega$ loses rank. We use the squared loss and, by default, 5,000 words; the paper, we believe,
# uses cross-entropy and 1,000.
#
# `L2MTExperiment` does all of that. Here is a small run.

# %%
counts = {"training_problems": training_problems, "validation_problems": validation_problems}
experiment = studies.L2MTExperiment(
    data=data, sizes=(size,), test_problems=test_problems, words=words, seed=seed, **counts
)
live = experiment.run(jobs=1, progress=True)

# %%
by_task = live.tasks[["single-task", "clustered"]].div(live.tasks["examples"], axis=0)
errors = by_task.groupby(live.tasks["problem"]).mean()
errors = errors.add(1 / live.tasks.groupby("problem")["examples"].sum(), axis=0)
confirm(
    "the table's relative error is the mean of the problems' ratios",
    live.table().set_index("model").loc["clustered", "relative_error"],
    (errors["clustered"] / errors["single-task"]).mean(),
)

# %% tags=["hide-input"]
CONTROL, ORACLE, FIXED = "single-task-on-directions", "class-mean-oracle", list(l2mt.table1())
MEANINGS = {"l2mt": "method", "l2mt-feature-free": "ours", ORACLE: "reference", CONTROL: "baseline"}


def draw_ranking(table):
    table = table[~table["model"].isin([CONTROL, ORACLE, "single-task", "l2mt-plain"])]
    table = table.sort_values("relative_error", ascending=False)
    figure, ax = figures.subplots(height=3.9)
    for y, row in enumerate(table.itertuples()):
        color = figures.color(MEANINGS.get(row.model, "rival"))
        ax.plot([row.low, row.high], [y, y], color=color)
        ax.plot(row.relative_error, y, "o", color=color)
    ax.axvline(1, color=figures.color("baseline"), linestyle="--", linewidth=1)
    ax.set(yticks=range(len(table)), yticklabels=table["model"], xlabel="relative test error")
    return figure


show(
    draw_ranking(live.table()),
    f"**Live:** {test_problems} test problems from {escape(live.record['settings']['data'])}, "
    f"after {training_problems} problems of experience, with 95% intervals. Lower is better. "
    "`l2mt-plain`, which [collapses](l2mt_learner.ipynb), is left out.",
)
for note in live.record["notes"]:
    say(escape(note))

# %% [markdown]
# So few problems cannot separate close rivals. The rest of this chapter uses **recorded** runs of
# the same code, each with 150 past, 30 validation and 150 test problems. Their intervals allow for
# three kinds of luck: that of the problems; that of the classes, measured by leaving each out in
# turn; and that of training, measured by training `l2mt` three times, on different experience.
#
# ## Does L2MT win?
#
# We chose the vocabulary's size and one remedy in a pilot on the newsgroups, whose posts overlap
# any test that we could draw from them. So the verdict rests on documents that no pilot touched:
# product reviews, in which a task tells two of 14 categories apart.
#
# The rule was fixed before that run. At each training size, `l2mt` meets the fixed model that did
# best on the test problems. It wins or loses only if the interval of their difference excludes 0.

# %% tags=["hide-input"]
EMBEDDED = {"newsgroups": "newsgroups", "newsgroups-unseen": "unseen newsgroups"}
EMBEDDED["fashion-mnist"] = "Fashion-MNIST"
TITLES = {"reviews": "reviews", **EMBEDDED, "rcv1-subset": "RCV1", "waterbirds": "bird species"}
contests = {name: studies.L2MTResults.load(f"l2mt-{name}") for name in TITLES}
for name in EMBEDDED if recompute else ():
    contests[name] = studies.L2MTExperiment(**contests[name].record["settings"]).run(progress=True)
if recompute:
    say("The contests on the newsgroups and on Fashion-MNIST were **run again** for this page.")
tables = {
    (TITLES[name], n): rows.set_index("model", drop=False)
    for name, contest in contests.items()
    for n, rows in contest.table().groupby("size")
}


def duel(rows, learner="l2mt", rivals=FIXED):
    """A learner beside the best of its rivals. `rows` must be measured from that learner."""
    rival = rows.loc[rows.loc[rivals, "relative_error"].idxmin()]
    result = "ahead" if rival.behind_low > 0 else "not clearly different"
    result = "behind" if rival.behind_high < 0 else result
    return {
        learner: f"{rows.loc[learner, 'relative_error']:.3f}",
        "best fixed model": f"{rival.relative_error:.3f} ({rival.model})",
        "its lead": f"{rival.behind:+z.3f} ± {rival.behind_high - rival.behind:.3f}",
        "it is": result,
    }


def judged(duels):
    return studies.verdict({"ahead": True, "behind": False}.get(each) for each in duels["it is"])


duels = pd.DataFrame({key: duel(rows) for key, rows in tables.items()}).T
duels = duels.rename_axis(["data", "size"])
show(draw_ranking(tables["reviews", 20]), "**Recorded:** reviews, 20 a task, with 95% intervals.")

# %% [markdown]
# Much of those intervals' width is shared, since some classes help every model. The difference on
# the same problems is sharper.

# %% tags=["hide-input"]
show_table(
    duels.loc[["reviews", "newsgroups"]],
    "**Recorded:** relative errors, and the lead of `l2mt` with its 95% margin. *Size* is the "
    "number of training documents a task. The pilot may flatter the newsgroups' rows.",
)
costs, headline = tables["reviews", 20], duels.loc["reviews"]
say(
    f"On a new problem `l2mt` is as cheap as single-task learning. But it needs "
    f"{costs.loc['l2mt', 'fits_beforehand']:,.0f} fits beforehand, where `clustered` needs "
    f"{costs.loc['clustered', 'fits_beforehand']:,.0f}."
)


def by_size(rivals):
    found = {n: duel(tables["reviews", n], rivals=rivals) for n in headline.index}
    return "; ".join(f"{r['it is']} at {n} a task ({r['its lead']})" for n, r in found.items())


ahead, new = duels.loc["newsgroups", "it is"] == "ahead", duels.loc["unseen newsgroups", 20]
limits = (
    "In both data sets, the test problems reuse the classes of past ones. On newsgroups that it "
    f"has never seen, `l2mt` is {new['it is']} ({new['its lead']}). And beside "
    "`class-mean-amplified`, which needs no learner, on reviews it is "
    f"{by_size(['class-mean-amplified'])}."
)
say(limits)
claim(
    "l2mt-headline",
    judged(headline),
    "On reviews, with our remedies and over three trainings, against the best fixed model it is "
    f"{by_size(FIXED)}. The verdict counts only these. On the newsgroups it is clearly ahead at "
    f"{ahead.sum()} of {len(ahead)} sizes. {limits} Our version starts from directions learnt on "
    "past documents, which no fixed model gets. On reviews at 20 a task it scores "
    f"{costs.relative_error['l2mt']:.2f}, single-task learning on those directions "
    f"{costs.relative_error[CONTROL]:.2f}, and our plain reconstruction "
    f"{costs.relative_error['l2mt-plain']:.2f}.",
    "product reviews and 20 Newsgroups, recorded",
)

# %% [markdown]
# ## Experience of features, and experience of Ω
#
# The contest is not quite fair. Our learner starts from the directions in which past classes
# differed, learnt from thousands of labelled documents, and no fixed model gets those. That is
# experience of the *features*. Two more entrants tell it apart from experience of $\Omega$:
#
# - a **control**, which is single-task learning with those 50 directions as its only inputs;
# - the **true-means $\Omega$**, a rescaled `class-mean` whose means come from every document. It
#   shows what that recipe gives without a small sample's noise. It is no bound: another $\Omega$
#   can suit the classifier better.

# %% tags=["hide-input"]
at_20 = {title: tables[title, 20] for title in TITLES.values()}
shown = {"best fixed model": None, "L2MT, remedied": "l2mt", "feature-free": "l2mt-feature-free"}
shown |= {"true-means Ω": ORACLE, "control: past directions": CONTROL}
figure, axes = figures.subplots(2, 3, height=4.4, sharey=True)
for ax, (title, rows) in zip(axes.flat, at_20.items(), strict=True):
    for y, name in enumerate(shown.values()):
        row = rows.loc[name or rows.loc[FIXED, "relative_error"].idxmin()]
        color = figures.color(MEANINGS.get(name, "rival"))
        ax.plot([row.low, row.high], [y, y], color=color)
        ax.plot(row.relative_error, y, "o", color=color)
    ax.axvline(1, color=figures.color("baseline"), linestyle="--", linewidth=1)
    ax.set(title=title, yticks=range(len(shown)), yticklabels=list(shown), ylim=(4.5, -0.5))
figure.supxlabel("relative test error")
show(figure, "**Recorded:** 20 examples a task, with 95% intervals. Each panel has its own scale.")

# %%
seen, unseen = at_20["newsgroups"]["relative_error"], at_20["unseen newsgroups"].loc[CONTROL]
say(
    f"On the newsgroups, the control removes {1 - seen[CONTROL]:.0%} of the errors, and the "
    f"true-means Ω {1 - seen[ORACLE]:.0%}. Through Ω, a task can borrow only from the few others "
    "in its problem, while the directions draw on every past document."
)
say(
    "But such experience is about particular classes. In the *unseen* contest, the test problems "
    "come from ten groups that no past problem had. There the control has a relative error of "
    f"{unseen.relative_error:.2f} ({unseen.low:.2f} to {unseen.high:.2f}), where 1 is no gain."
)

# %% [markdown]
# ## Other classes, other data
#
# We believe that the paper's four data sets are the newsgroups, RCV1, MIT Indoor 67 and
# Caltech-256. We have a subset of RCV1's news stories, with few topics. The photos of 200 bird
# species, described by a frozen ResNet-18, stand in for Caltech-256. Two random pairs out of 200
# species seldom have anything in common, so there is little to share.

# %% tags=["hide-input"]
others = [(title, 20) for title in TITLES.values() if title not in ("reviews", "newsgroups")]
show_table(
    duels.loc[others].droplevel("size"), "**Recorded:** `l2mt`, at up to 20 examples a task."
)
stories, rcv1 = contests["rcv1-subset"].record, duels.loc["RCV1", 20]
claim(
    "l2mt-rcv1",
    judged(duels.loc["RCV1"]),
    f"With our remedies it scores {rcv1['l2mt']}, and the best fixed model "
    f"{rcv1['best fixed model']}. Its lead is {rcv1['its lead']}.",
    f"{stories['examples']:,} stories in {len(stories['classes'])} topics of RCV1, recorded",
)
claim(
    "l2mt-other-data",
    "not testable here",
    "On bird species, our stand-in, its lead over the best fixed model with our remedies is "
    f"{duels.loc[('bird species', 20), 'its lead']}. `mtlbook l2mt` reads both of these sets, "
    "which we believe the paper used.",
    "Waterbirds' species, recorded",
)

# %% [markdown]
# The feature-free learner is the same few weights in every row below. It was trained on other
# examples of Fashion-MNIST and of ten newsgroups. It never saw a review, a news story, a bird or
# the ten unseen groups.

# %% tags=["hide-input"]
free = {
    TITLES[name]: duel(
        contest.table("l2mt-feature-free").query("size == 20").set_index("model", drop=False),
        "l2mt-feature-free",
    )
    for name, contest in contests.items()
}
free = pd.DataFrame(free).T.rename_axis("data")
show_table(
    free,
    "**Recorded:** our feature-free learner, at up to 20 examples a task. Its tuning may fall back "
    "on single-task learning, which scores exactly 1.",
)

# %% [markdown]
# ## When solving exactly hurts
#
# The trace norm, `schatten-1`, sometimes does worse than not sharing. Here is our explanation.
# With far more words than documents, the tasks' weights are nearly orthogonal. Adding them all into
# one shared vector then fits the training documents about as well, and has about the same trace
# norm. So slight correlations tip the optimum towards a low rank, and each task inherits the
# others' noise.
#
# A solver that stops early does not get that far. The contest stops every model at the same
# tolerance, $10^{-3}$, and does not tune it. Here we vary it, on validation problems.


# %% tags=["hide-input"]
def outcome(penalty, tol, split):
    model = l2mt.MultitaskModel(penalty, 0.03, loss="squared", tol=tol).fit(split.train)
    scores = zip(model.predict(split.test), split.test.targets, strict=True)
    mistakes = 1 + sum(np.sum(score * y <= 0) for score, y in scores)
    return mistakes, np.linalg.matrix_rank(model.covariance_, 1e-6)


news = datasets.newsgroups()
sampler = l2mt.ProblemSampler.from_classes(news.inputs, news.labels, n_words=words, seed=seed)
splits = [sampler.draw("validation", index, size) for index in range(training_problems)]
alone = np.array([outcome(l2mt.Given(), 0.1, split)[0] for split in splits])
stopping = {}
for name, penalty in {"schatten-1": l2mt.Schatten(), "clustered": l2mt.Clustered(b=0.8)}.items():
    for tol in (1e-1, 1e-3, 1e-6):
        mistakes, ranks = np.transpose([outcome(penalty, tol, split) for split in splits])
        stopping[name, f"{tol:g}"] = (mistakes / alone).mean().round(3), ranks.mean().round(1)
stopping = pd.DataFrame(stopping, ["relative error", "mean rank of Ω"]).T
show_table(
    stopping.rename_axis(["model", "tolerance"]),
    f"**Live:** {len(splits)} newsgroup problems, at $\\lambda_1 = 0.03$.",
)
spread = stopping["relative error"].groupby(level=0).agg(np.ptp)
say(
    f"The tolerance alone moves the trace norm's relative error by {spread['schatten-1']:.2f}, and "
    f"that of `clustered`, whose $\\Omega$ cannot lose rank, by {spread['clustered']:.2f}. "
    + (
        "A ranking of models that can lose rank is therefore partly one of stopping rules."
        if spread["schatten-1"].round(2) > spread["clustered"].round(2)
        else "So on these problems, losing rank does not make the stopping rule matter more."
    )
)

# %% [markdown]
# ## Summary

# %%
outcomes, ours = duels["it is"].value_counts(), free["it is"].value_counts()
errors = [rows["relative_error"] for rows in tables.values()]
room = [each[FIXED].min() - each[ORACLE] for each in errors]
plain = [each["l2mt-plain"] for each in errors]
say(
    f"""
    - In {len(duels)} contests with the best fixed model, L2MT with our remedies is clearly
      ahead in {outcomes.get("ahead", 0)} and clearly behind in {outcomes.get("behind", 0)}.
      Without them, our reconstruction has relative errors of {min(plain):.2f} to {max(plain):.2f}.
    - Our feature-free learner, which needs no past problems of yours, is clearly ahead in
      {ours.get("ahead", 0)} of {len(free)} and clearly behind in {ours.get("behind", 0)}.
    - Over all the contests, the true-means Ω's lead on the best fixed model runs from
      {min(room):+z.2f} to {max(room):+z.2f}.
    - For text whose new tasks reuse old classes, spend your experience on the features.
    - The [manual](../book/manual/l2mt-experiments.md) shows how to run the contest on other data.
    """
)

# %% [markdown]
# ## Exercises
#
# **1.** On one problem a model makes 9 mistakes where single-task learning makes 4. On another it
# makes 79 against 99. What is its mean relative error, and did it make fewer mistakes?
#
# ```{admonition} Solution
# :class: dropdown
# The ratios are $10/5$ and $80/100$, with a mean of 1.4, although it made 88 mistakes against 103.
# A mean of ratios gives easy problems a loud voice. `results.csv` has the plain error too.
# ```
#
# **2.** A task has 20 documents, and one other task in its problem shares one of its two classes.
# At most, by what factor can sharing cut the noise variance of its difference of class means?
#
# ```{admonition} Solution
# :class: dropdown
# One class's mean then rests on 20 documents in place of 10. The variance goes from
# $1/10 + 1/10$ to $1/20 + 1/10$, which is three quarters. So even a good $\Omega$ gains little.
# ```
