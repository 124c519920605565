# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {seeds: 2}
# ---

# %% [markdown]
# # Simulating a shift
#
# Every figure in Appendices A.6 to A.8 of the GMTL paper (Makino et al., 2022) shows accuracy under
# target shift, yet the authors had only ordinary test sets. They *simulate* shifts: draw a new
# distribution $q(y, y')$, and weight the test examples as if they had come from it.
#
# Does that work? With photographs there is no way to know. Our garment pairs are different: each
# image is two real Fashion-MNIST garments, put together after their labels were drawn. So we can
# really draw a test set under any $q$, and see what the estimate should have said. Both garment
# studies are live: their networks are trained when the book is built.

# %% tags=["parameters"]
method: str = "stn"  # nps, stn, csn or joint-head
alpha: float = 0.0
seeds: int | None = None  # how many runs the studies train; this chapter uses the first
per_bin: int = 5  # shifts of each severity for which a test set is really drawn
n_drawn: int = 1000  # the size of each of those test sets

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), alpha=0, per_bin=1, n_drawn=1)

# %%
import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

from mtlbook import datasets, figures, gmtl, studies
from mtlbook.publish import claim, confirm, say, show, show_table

# %% [markdown]
# ## Ten examples, by hand
#
# Take one task. Its test set has 8 examples of a common class, of which the model gets 7 right, and
# 2 of a rare class, of which it gets 1. Its accuracy is 0.8. What would it be if the classes were
# equally common?
#
# Give each example the weight $q/p$ of its class: $0.5/0.8 = 0.625$ for a common one, and
# $0.5/0.2 = 2.5$ for a rare one. The weights sum to 10, and the right answers carry
# $7 \cdot 0.625 + 2.5 = 6.875$ of that. So the estimate is 0.6875. `gmtl.shifted_accuracy` does
# this sum, given the labels and the answers with a column for each task.

# %%
labels = np.c_[[0, 0, 0, 0, 0, 0, 0, 0, 1, 1]]
answers = np.c_[[0, 0, 0, 0, 0, 0, 0, 1, 1, 0]]
estimate = gmtl.shifted_accuracy(labels, answers, prior=[0.8, 0.2], shifts=[0.5, 0.5])

# %%
confirm("the library's estimate is 0.6875", estimate, 0.6875, wrong=(labels == answers).mean())

# %% [markdown]
# This is *importance sampling*. A target shift leaves $p(x \mid y, y')$ alone, so the ratio of the
# two densities of an example depends on its labels only:
#
# $$
# \text{accuracy}(q) \approx \frac{\sum_i w_i \, [\hat y_i = y_i]}{\sum_i w_i},
# \qquad w_i = \frac{q(y_i, y'_i)}{p(y_i, y'_i)} .
# $$
#
# There is a price. Half of our estimate now rests on two examples. The *effective sample size* says
# how many unweighted examples would be as precise:
#
# $$
# n_\text{eff} = \frac{\big(\sum_i w_i\big)^2}{\sum_i w_i^2}
# = \frac{10^2}{8 \cdot 0.625^2 + 2 \cdot 2.5^2} = 6.4 .
# $$

# %%
effective = gmtl.effective_sample_size(labels, [0.8, 0.2], [0.5, 0.5])
confirm("`gmtl.effective_sample_size` gives 6.4", effective, 6.4)

# %% [markdown]
# ## Where the shifts come from
#
# The appendix does not give the recipe, so we follow the authors' published code. Start from the
# table $\log p$, with an entry for each of the $K$ groups.
#
# 1. Draw $f$ uniformly from $(0, \frac12)$, and swap $\lfloor fK \rfloor$ disjoint pairs of
#    entries.
# 2. Draw $\sigma$ uniformly from $(0, 5)$, and add normal noise of that size to every entry.
# 3. Take the softmax. That is $q$, and its severity is the [weighted τ](gmtl_tau.ipynb) between $p$
#    and $q$.
#
# We cut the range of $\tau$ into four equal parts, the **severities**: *mild* from 1 down to 0.5,
# then *moderate*, *strong*, and *severe* below $-0.5$.
#
# A *study* is a data set together with the networks trained on it. `studies.load` opens one, its
# `results` hold the counts of right answers, and a `scorer` holds the shifts and weights the counts
# by them. We open two studies, with $2 \times 2$ and $10 \times 10$ groups.

# %%
opened = {name: studies.load(name, seeds=seeds) for name in ("garments-binary", "garments")}
results = {name: study.results(seeds=1) for name, study in opened.items()}
scorers = {name: each.scorer(each.tasks[0]) for name, each in results.items()}

# %% tags=["hide-input"]
shades = [figures.color("ordered", step, 2) for step in (0, 1)]
figure, axes = figures.subplots(1, 2, sharex=True, sharey=True)
for ax, (name, scorer) in zip(axes, scorers.items(), strict=True):
    shifts, shape = scorer.shifts, " × ".join(map(str, results[name].prior.shape))
    dots = ax.scatter(
        *shifts[["tau", "effective_size"]].to_numpy().T,
        s=7,
        c=shifts["total_variation"],
        clim=(0, 1),
        cmap=LinearSegmentedColormap.from_list("ordered", shades),
    )
    ax.axhline(scorer.examples.sum(), color=figures.color("reference"), linestyle=":")
    ax.set(title=f"{name}, {shape}", xlabel="τ (more severe to the right)", yscale="log")
    ax.set(xlim=(1.08, -1.08), xticks=[1, 0.5, 0, -0.5, -1])
axes[0].set_ylabel("effective sample size")
figure.colorbar(dots, ax=axes, label="total variation")
show(
    figure,
    "Each dot is one shift. Total variation is the share of probability that it moves. The dotted "
    "line is the size of the test set.",
)

# %%
small, large = (scorer.shifts for scorer in scorers.values())
say(
    "The more probability a shift moves, the more it leans on groups with few test examples, so "
    "the dark dots lie low. A hundred groups spread the test set thinner than four do: the median "
    f"shift is worth {small['effective_size'].median():,.0f} examples on the left, and "
    f"{large['effective_size'].median():,.0f} on the right."
)

# %% [markdown]
# The size of the grid also decides which severities occur at all. With four groups the recipe
# makes at most one swap, but that and the noise can reverse so short a list. They almost never
# reverse a long one.

# %% tags=["hide-input"]
table = pd.concat({name: s.severities.set_index("severity") for name, s in scorers.items()})
table = table.drop(index="none", level="severity")
table["effective_size"] = table["effective_size"].map("{:,.0f}".format, na_action="ignore")
show_table(
    table.round(2).rename(columns=lambda name: name.replace("_", " ").replace("tau", "τ")),
    "The number of shifts of each severity, and their medians. *Covered* is the share of $q$ on "
    "groups that have a test example.",
)
reaches = [(shifts["severity"] == "severe").any() for shifts in (small, large)]
claim(
    "gmtl-shift-range",
    "holds with a correction" if reaches == [True, False] else studies.verdict(reaches),
    f"We ask whether any of {len(small):,} shifts has $\\tau < -0.5$. The lowest $\\tau$ is "
    f"${small['tau'].min():.2f}$ with 4 groups, and ${large['tau'].min():.2f}$ with 100."
    + (" The missing condition is a small grid." if reaches == [True, False] else ""),
    "garments-binary and garments (live)",
)

# %% [markdown]
# ## The estimate against the truth
#
# Take the first few shifts of each severity. For each, we compute two numbers with one trained
# network ([a later chapter](gmtl_accuracy.ipynb) describes the kinds): the estimate from the
# ordinary test set, and its plain accuracy on a new test set drawn under that shift. No image in
# either was used in training.


# %% tags=["hide-input"]
def compare(name):
    study, pair, main = opened[name], results[name], results[name].tasks[0]
    chosen = scorers[name].shifts.groupby("severity", observed=True).head(per_bin)
    run = study.outputs(None, method, main)
    answers = run.test.heads.decide(run.prior, [alpha], run.main)[0]
    predictions = np.column_stack([answers, 0 * answers])  # only the main task is scored
    shifts = pair.shifts[chosen.index]

    drawn = [datasets.draw_garments(name, q, n_drawn, seed) for seed, q in enumerate(shifts)]
    heads = study.apply(np.concatenate([each.inputs for each in drawn]), None, method, main)
    fresh = heads.decide(run.prior, [alpha], run.main).reshape(len(drawn), n_drawn)
    return chosen.assign(
        estimated=gmtl.shifted_accuracy(run.test.labels, predictions, pair.prior, shifts),
        unweighted=(answers == run.test.labels[:, 0]).mean(),
        drawn=(fresh == [each.labels[:, 0] for each in drawn]).mean(axis=1),
    )


trials = pd.concat({name: compare(name) for name in opened}, names=["study", "shift"])

# %% [markdown]
# Both numbers are noisy. An accuracy $a$ measured on $n$ examples has a variance of $a(1-a)/n$, so
# their difference should have a standard error near
#
# $$
# \sqrt{a (1 - a) \left( \frac{1}{n_\text{eff}} + \frac{1}{n_\text{drawn}} \right)} .
# $$

# %% tags=["hide-input"]
a = (trials["drawn"] * n_drawn + 1) / (n_drawn + 2)  # kept off 0 and 1, where the variance vanishes
trials["noise"] = np.sqrt(a * (1 - a) * (1 / trials["effective_size"] + 1 / n_drawn))
trials["error"] = trials["estimated"] - trials["drawn"]
trials["naive"] = trials["unweighted"] - trials["drawn"]  # the error of ignoring the shift

# %% tags=["hide-input"]
figure, axes = figures.subplots(1, 2, height=3.6)
for ax, (name, own) in zip(axes, trials.groupby("study", sort=False), strict=True):
    for severity, rows in own.groupby("severity", observed=True):
        step = ["mild", "moderate", "strong", "severe"].index(severity)
        style = {"fmt": "os^D"[step], "color": figures.color("ordered", step, 4), "linewidth": 0.8}
        ax.errorbar(rows["drawn"], rows["estimated"], 2 * rows["noise"], label=severity, **style)
    ax.axline((own["drawn"].mean(),) * 2, slope=1, color=figures.color("reference"), linestyle=":")
    plain = {"color": figures.color("baseline"), "linestyle": "--", "linewidth": 1}
    ax.axhline(own["unweighted"].iloc[0], label="no weights", **plain)
    ax.set(title=name, xlabel="accuracy on a drawn test set")
axes[0].set_ylabel("estimate from the weights")
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
show(
    figure,
    f"The estimate against the truth for {figures.method_name(method)} at $\\alpha = {alpha:g}$. "
    "Bars reach two standard errors. A perfect estimate would lie on the dotted line.",
)

# %%
errors = 100 * trials[["error", "naive"]].abs().groupby("study", sort=False).mean()
within = trials["error"].abs() <= 2 * trials["noise"]
say(
    "Without weights, the estimate is the same for every shift. With them it can follow the "
    f"diagonal, and is off by {errors['error'].iloc[0]:.1f} points on average on the left and by "
    f"{errors['error'].iloc[1]:.1f} on the right. The long bars belong to shifts that rest on few "
    "test examples."
)

# %%
scaled = trials[["error", "naive"]].div(trials["noise"], axis=0).loc["garments-binary"]
confirm(
    "on the small grid, each error is under four standard errors",
    scaled["error"],
    0,
    tolerance=4,
    wrong=scaled["naive"] if alpha == 0 and n_drawn >= 500 else None,  # or noise hides its error
)

# %% [markdown]
# All the estimates in a panel come from one test set, so their errors are not independent. If that
# set's rare group happens to be easy, every shift that favours the group is too hopeful. Averaging
# over a thousand shifts, as the next chapters do, does not average that luck away.

# %%
thin = trials["effective_size"] < 30
agrees = [None if close and few else close for close, few in zip(within, thin, strict=True)]
claim(
    "gmtl-shift-estimate",
    studies.verdict(agrees),
    "An estimate fails if it is over two standard errors from the drawn test set. Otherwise it "
    "passes, or is left open if it is worth fewer than 30 examples. Of "
    f"{len(agrees)} shifts, {agrees.count(True)} pass, {agrees.count(False)} fail and "
    f"{agrees.count(None)} are open. The mean error is {errors['error'].iloc[0]:.1f} points with 4 "
    f"groups and {errors['error'].iloc[1]:.1f} with 100; with no weights it is "
    f"{errors['naive'].iloc[0]:.1f} and {errors['naive'].iloc[1]:.1f}.",
    "garments-binary and garments (live)",
)

# %% [markdown]
# ## Where the estimate fails
#
# **The weights collapse.** Noise of size $\sigma = 5$ in the logarithm puts most of $q$ on a few
# groups. On a large grid those are usually rare ones, with a handful of test examples each.
#
# **Some of $q$ is never seen.** A group with no test example gets no say at all. The estimate
# then describes only the *covered* groups, and gives no sign of it.

# %%
worst = trials.loc[trials["error"].abs().idxmax()]
say(
    f"On the large grid, {(large['effective_size'] < 30).mean():.0%} of the shifts are worth fewer "
    f"than 30 examples, and {(large['covered'] < 0.9).mean():.0%} leave more than a tenth of $q$ "
    f"uncovered. The largest error above, of {100 * abs(worst['error']):.0f} points, is for a "
    f"shift that is worth {worst['effective_size']:,.0f} examples, and has {worst['covered']:.0%} "
    "of $q$ covered."
)

# %% [markdown]
# A test set of a given size gets thinner as the grid grows. The paper's largest grid, for the
# Taskonomy data, has 6,400 groups, and the appendix does not give the size of its test set. Our
# reports and every `results.csv` give the effective size and the covered share beside the accuracy.
#
# **The test set may not follow $p$.** The weight $q/p$ assumes that it does. In Waterbirds, a
# benchmark of birds pasted on land or water, the background nearly always matches the bird in
# training, but only half of the time in the held-out rows. So the library tests each split against
# $p$, and where they clearly differ, it divides by the split's own shares instead. *No shift*, the
# severity `none`, then means the training mix, and not the test set as it is.

# %%
birds = studies.load("waterbirds").results(methods=["nps"])
right, scorer = birds.correct("nps", "bird")[:, 0], birds.scorer("bird")
say(
    f"It matters. For $q = p$, every $q/p$ is 1, which puts the accuracy on the bird at "
    f"{right.sum() / scorer.examples.sum():.1%}. The test rows' own shares put it at "
    f"{scorer.pooled(right)[0]:.1%}. [The next chapter](gmtl_waterbirds.ipynb) is about these "
    "recorded runs."
)

# %% [markdown]
# **The shift may be of another kind.** If the images themselves change, so that $p(x \mid y, y')$
# moves, no weights on the labels can show it.
#
# ## Summary

# %%
say(
    f"""
    - To estimate the accuracy under a shift, weight each test example by $q/p$ for its group.
    - Against test sets that we really drew, that estimate was within two standard errors for
      {within.sum()} of {len(within)} shifts.
    - The effective sample size says what an estimate is worth for the groups that are covered. On
      a large grid it can be a handful of examples, and much of $q$ may not be covered at all.
    - If the test set does not follow the training prior, divide by its own shares in place of $p$.
    """
)

# %% [markdown]
# ## Exercises
#
# **1.** In the ten examples, let $q$ put everything on the rare class. What are the estimate and
# its effective sample size?
#
# ```{admonition} Solution
# :class: dropdown
# The common examples get weight 0, and the two rare ones 5 each. The estimate is $1/2$, and
# $n_\text{eff} = 10^2 / 50 = 2$. In general, a shift onto one group is worth that group's examples.
# ```
#
# **2.** Show that if the test set has exactly the frequencies $p$, then
# $n_\text{eff} = n / \sum_g q_g^2 / p_g$. What is that for a uniform $q$ on the groups
# $(0.9, 0.09, 0.009, 0.001)$?
#
# ```{admonition} Solution
# :class: dropdown
# Group $g$ has $n p_g$ examples of weight $q_g / p_g$, so the weights sum to $n$ and their squares
# to $n \sum_g q_g^2 / p_g$. Here that sum is about 70, so 7,000 examples are worth 100. The rarest
# group sets the price almost alone.
# ```
#
# **3.** Suppose that by chance the test set has 4 rare examples of 10, and not 2, while $p$ is
# still $(0.8, 0.2)$. For $q = (0.5, 0.5)$, what share of the weight does the rare class get?
#
# ```{admonition} Solution
# :class: dropdown
# It gets $4 \cdot 2.5 = 10$ of $13.75$, which is 73% and not 50%. The weights use the *training*
# prior, so they assume that the test set resembles it. Dividing by its own shares, $(0.6, 0.4)$,
# gives exactly 50%. The library does that only where chance cannot explain the difference, and
# otherwise keeps the authors' estimator, so that our figures mean what theirs do.
# ```
