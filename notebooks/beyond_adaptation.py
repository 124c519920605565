# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {seeds: 2, others: [], batches: 100}
# ---

# %% [markdown]
# # Estimating the shift instead of guessing α
#
# The appendix offers two ways to choose $\alpha$. The budget heuristic (A.6) is a guess, made
# before any test input is seen. The optimal $\alpha$ (A.7) is an oracle, which needs test labels.
#
# Between them lies something that we often do have: a batch of test *inputs*, with no labels. If
# most of today's photos seem to show hats, hats have probably become common. This chapter turns
# that thought into a rule, first for large batches and then for small ones.

# %% tags=["parameters"]
study: str = "street-photos"  # a study's name, file or folder
pair: list[str] = []  # by default, the study's first
main: str = ""  # by default, the pair's first task
methods: list[str] = []  # by default, all; the first is shown in full
seeds: int = 5  # runs of a live study; a recorded one has those that it has
large: str = "fashion-products"  # a study with many classes
others: list[str] | None = None  # more studies; by default three live ones, but none beside yours
recompute: bool = False  # train the recorded studies again
batches: int = 400  # simulated batches for each point; a tenth as many on the large grid

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), batches=1)

# %%
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import rel_entr, softmax
from tqdm import tqdm

from mtlbook import figures, gmtl, studies
from mtlbook.publish import confirm, escape, say, show, show_table

# %% [markdown]
# ## EM, by hand
#
# Take one binary task with the training prior $p = (0.5, 0.5)$. On a batch of three inputs, the
# model gives class 0 the probabilities 0.9, 0.9 and 0.1. Their mean, 0.633, is a first estimate of
# that class's share in the test prior $q$.
#
# But those probabilities assumed $p$. Under the new estimate, the odds of class 0 are 0.633 / 0.367
# times larger, and the three become 0.940, 0.940 and 0.161. Their mean is 0.680. Repeating this is
# the expectation-maximisation algorithm, or EM (Saerens et al., 2002). With two tasks, $c$ runs
# over the *groups*, which are the combinations of labels:
#
# $$
# q(c \mid x_i) \propto p(c \mid x_i)\,\frac{q(c)}{p(c)}, \qquad
# q(c) \leftarrow \frac{1}{n} \sum_{i=1}^{n} q(c \mid x_i) .
# $$


# %%
def em_round(posteriors, p, q):
    reweighted = posteriors * q / p
    return (reweighted / reweighted.sum(axis=1, keepdims=True)).mean(axis=0)


# %% [markdown]
# Each round raises the batch's likelihood, $\prod_i \sum_c q(c)\,p(c \mid x_i)/p(c)$. For our three
# inputs that is proportional to $(0.1 + 0.8q)^2 (0.9 - 0.8q)$, which peaks at $q = 17/24$. The
# library's `gmtl.estimate_prior` finds the same peak, from the logarithms of the posteriors.

# %%
three, even = np.array([[0.9, 0.1], [0.9, 0.1], [0.1, 0.9]]), np.array([0.5, 0.5])
q = even
for _ in range(100):
    q = em_round(three, even, q)
library = gmtl.estimate_prior(np.log(three), even, tol=1e-10)


# %%
def em(posteriors, p, trust=1.0):
    """100 rounds on a whole stack of batches. Only MAPLS, below, lowers `trust`."""
    ratios, q = np.float32(posteriors / p), p[None]
    for _ in range(100):
        q = np.float32(q + 1e-15)  # a share that sinks further only slows the arithmetic
        mean_posterior = q * (1 / (q @ ratios.mT) @ ratios) / ratios.shape[-2]
        q = trust * mean_posterior + (1 - trust) / len(p)
    return q


ends = [q[0], library[0], em(three, even)[0, 0]]
confirm("EM ends at 17/24", ends, 17 / 24, tolerance=1e-6, wrong=em_round(three, even, even)[0])

# %% [markdown]
# ## Small batches
#
# EM lets each row vote for its own group, and then labels the row by the result of that vote. With
# thousands of rows, one vote does not matter. With ten rows and hundreds of groups, EM finds a
# large shift in every batch, even when there is none.
#
# `gmtl.adapt_posterior` does not settle on one $q$. The method is ours, and in neither paper.
#
# 1. **Hold several beliefs about $q$.** Each is a Dirichlet distribution, which acts as imagined
#    counts $a_c$ in the groups. They are spread like $p$, like $\sqrt{p}$ or evenly, and add up to
#    anything from half a row to 512. One more belief, with half the weight, is "nothing has moved".
# 2. **Weigh each by how well it foretells the batch.** Predict a row from the counts so far, add
#    its posterior to the counts, and go on to the next.
# 3. **Label each row from the other rows,** so that none votes for itself. Repeat this until it
#    settles, and average the result over the beliefs:
#
# $$
# q(c \mid x_i) \propto \frac{p(c \mid x_i)}{p(c)} \Big( a_c + \sum_{j \ne i} q(c \mid x_j) \Big) .
# $$
#
# Here is one doubtful row, in the company of more and more clear examples of the rare class.

# %%
doubtful, clear, skewed = [0.7, 0.3], [0.01, 0.99], np.array([0.8, 0.2])
company = {n: np.log([doubtful] + [clear] * n) for n in (0, 1, 2, 5, 20)}
ours = {n: gmtl.adapt_posterior(batch, skewed)[0, 1] for n, batch in company.items()}

# %%
by_em = {}
for n, batch in company.items():
    by_em[n] = np.exp(gmtl.reweight(batch, skewed, gmtl.estimate_prior(batch, skewed)))[0, 1]
show_table(
    pd.DataFrame({"EM": by_em, "ours": ours}).T.round(2).rename_axis(columns="clear examples"),
    "The doubtful row's probability of the rare class. The model said 0.3, under a prior of 0.2.",
)
say(
    f"With no company at all, EM turns the 0.3 into {by_em[0]:.2f}, on the row's own vote. Ours "
    f"gives {ours[0]:.2f}, and moves further as the evidence comes in."
)

# %% [markdown]
# ### A rival, and a limit
#
# The nearest published method is MAPLS (Ye et al., WACV 2024). It is EM with a symmetric Dirichlet
# prior: each round keeps a share $\lambda$ of EM's update, and spreads the rest evenly. We set
# $\lambda$ for each batch by the rule and the constants in
# [the authors' code](https://github.com/ChangkunYe/MAPLS), with its 100 rounds, and take the groups
# for its classes. Mostly, $\lambda$ grows with the distance from plain EM's estimate to uniform.
#
# How well could *any* rule do? If we know that $q$ comes from the
# [GMTL authors' recipe](gmtl_shift.ipynb), the best rule averages over its draws, each weighted by
# the batch's likelihood. This is the *Bayes limit*. With four groups, a few thousand draws are
# enough to compute it.


# %% tags=["hide-input"]
def mapls(posteriors, p, by_em):
    def far(a, b, level):  # a KL divergence, squashed so that 0.5 becomes `level`
        odds = 2 * rel_entr(a, b + 1e-8).sum(axis=-1, keepdims=True) * level / (1 - level)
        return odds / (1 + odds)

    level = 1 - far(p, 1 / len(p), 0.2)
    trust = 0.9 * far(by_em, 1 / len(p), level) + 0.1 * (1 - far(by_em, p, level))
    return em(posteriors, p, trust)


def bayes_limit(ratios, draws):
    evidence = np.float32(ratios) @ draws.T  # each row's likelihood under each draw
    weights = softmax(np.log(evidence).sum(axis=0))
    likely = weights > 1e-9
    return ratios * ((weights[likely] / evidence[:, likely]) @ draws[likely])


# %% [markdown]
# ### The comparison
#
# We simulate a model whose posteriors are exact, so that only the estimate of $q$ can be at fault.
# Each task has one input for each class: standard normal noise, plus a signal on the true class.
# We try two tasks of two classes each, and two with 31 and 20. EM runs for 100 rounds. Each rule
# is set against an *oracle* that is told $q$ itself.

# %% tags=["hide-input"]
SIZES = [10, 20, 50, 150, 500]
rng = np.random.default_rng(0)


def shortfalls(prior, signal, shifts, size, draws):
    """For one batch from each shift, the points by which each rule trails the oracle."""
    p = prior.ravel()
    labels = np.unravel_index([rng.choice(p.size, size, p=q) for q in shifts], prior.shape)
    first, second = (
        softmax(signal * (signal * np.eye(k)[y] + rng.standard_normal((*y.shape, k))), axis=2)
        for y, k in zip(labels, prior.shape, strict=True)
    )
    ratios = (first[..., :, None] * second[..., None, :]).reshape(len(shifts), size, -1)
    ratios /= (ratios @ p)[..., None]
    posteriors = ratios * p
    by_em = em(posteriors, p)
    scores = {
        "plain": posteriors,
        "EM": ratios * by_em,
        "MAPLS": ratios * mapls(posteriors, p, by_em),
        "ours": np.array([gmtl.adapt_posterior(batch, p) for batch in np.log(posteriors)]),
    }
    if draws is not None:
        scores["Bayes limit"] = np.array([bayes_limit(batch, draws) for batch in ratios])

    def by_class(score):
        return score.reshape(len(shifts), size, *prior.shape).sum(axis=3)

    # An answer earns its true probability of being right: accuracy, with less noise.
    truth = by_class(ratios * shifts[:, None])
    lost = 100 * (truth.max(axis=2, keepdims=True) - truth) / truth.sum(axis=2, keepdims=True)
    answers = {rule: by_class(s).argmax(axis=2, keepdims=True) for rule, s in scores.items()}
    return pd.DataFrame(
        {r: np.take_along_axis(lost, a, 2).mean((1, 2)) for r, a in answers.items()}
    )


def simulate(prior, signal, n_batches, kind, size):
    shifts, draws = np.tile(prior.ravel(), (n_batches, 1)), None
    if kind == "shifted":
        shifts = gmtl.sample_shifts(prior, n_batches, seed=2).reshape(shifts.shape)
        if prior.size == 4:
            draws = np.float32(gmtl.sample_shifts(prior, 2000, seed=1).reshape(-1, 4))
    step = max(2**18 // (size * prior.size), 1)  # batches that fit in the processor's cache
    stacks = (shifts[start : start + step] for start in range(0, n_batches, step))
    return pd.concat(shortfalls(prior, signal, stack, size, draws) for stack in stacks)


long_tailed = np.outer(1 / np.arange(1, 32), 1 / np.arange(1, 21))
long_tailed *= np.random.default_rng(0).lognormal(sigma=1.5, size=long_tailed.shape)
GRIDS = {
    "2 × 2": (np.array([[0.6, 0.05], [0.1, 0.25]]), 1.0, max(batches, 2)),  # or no interval
    "31 × 20": (long_tailed / long_tailed.sum(), 2.5, max(batches // 10, 2)),
}
KINDS = ["no shift", "shifted"]
points = tqdm(list(product(GRIDS, KINDS, SIZES)), "Simulating", delay=2)
trials = pd.concat({point: simulate(*GRIDS[point[0]], *point[1:]) for point in points})
short, error = (trials.groupby(level=[0, 1, 2]).agg(how) for how in ("mean", "sem"))

rival = {"color": figures.color("rival"), "linewidth": 1.4}
styles = {
    "EM": rival | {"marker": "s", "markersize": 7, "markerfacecolor": "white"},
    "MAPLS": rival | {"marker": "^", "linestyle": "-."},
    "ours": {"color": figures.color("ours"), "marker": "D"},
}
figure, axes = figures.subplots(2, 2, height=5.6, sharex=True, sharey="row")
for ax, (grid, kind) in zip(axes.flat, product(GRIDS, KINDS), strict=True):
    lines = short.loc[grid, kind]
    for rule, style in styles.items():
        ax.plot(SIZES, lines[rule], label=rule, **style)
    if lines["Bayes limit"].notna().all():
        limit = {"color": figures.color("reference"), "linestyle": ":"}
        ax.plot(SIZES, lines["Bayes limit"], label="Bayes limit", **limit)
    note = f"not adapting: {lines['plain'].mean():.0f}"
    ax.text(0.97, 0.95, note, ha="right", va="top", transform=ax.transAxes)
    ax.set(title=f"{grid} groups, {kind}", xscale="log")
    ax.set_xticks(SIZES, map(str, SIZES))
    ax.minorticks_off()
figure.supylabel("points short of the oracle (lower is better)")
for ax in axes[1]:
    ax.set_xlabel("unlabelled rows in the batch")
figure.legend(handles=axes[0, 1].lines, loc="outside lower center", ncols=4)
show(
    figure,
    "What it costs to estimate $q$ and not be told it, with exact posteriors. On the left nothing "
    "has shifted, so the oracle is the same as not adapting. On the right each batch has its own "
    "shift, by the GMTL authors' recipe. Each corner gives the shortfall of not adapting at all.",
)
few = short.loc["2 × 2", "shifted", 10]
say(
    "In small batches EM and MAPLS chase noise, which on the left is pure loss. Ours keeps half "
    "its weight on no shift, so it loses little there, and is slower to believe a real shift. With "
    f"ten shifted rows on four groups it is {few['ours'] - few['Bayes limit']:.1f} points behind "
    f"the Bayes limit, and EM {few['EM'] - few['Bayes limit']:.1f}. No rule can close the gap from "
    "that limit to the oracle, since ten rows do not reveal $q$."
)
listed = short.map("{:.1f}".format) + " ± " + (1.96 * error).map("{:.1f}".format)
listed = listed.loc[(slice(None), slice(None), [10, 50]), ["plain", *styles]].sort_index()
show_table(
    listed.rename(columns={"plain": "not adapting"}).reset_index(names=["groups", "mix", "rows"]),
    "The same shortfalls in small batches, in points, with 95% intervals over the batches.",
)

# %% [markdown]
# What MAPLS spreads over hundreds of groups is too thin to outweigh a row's own vote, so there it
# acts much as EM does. It was made for large data sets, and these batches are far from its home.
# We chose our beliefs on simulations like this one, so it is no independent test of them.
#
# ## With a real model
#
# Every method here takes the model's outputs for true probabilities, and they seldom are. So
# `gmtl.Adjuster` first calibrates them on validation data (Alexandari et al., 2020), with one
# temperature and one bias for each group. (Heads that are unequally sure first get their own.) To
# see it work, we make a simulated model three times too confident. `fit` takes labelled validation
# rows, and `adapt` labels a batch.

# %%
model = gmtl.GaussianExample([[0.6, 0.05], [0.1, 0.25]])
x, labels = model.sample(2000, seed=0)
adjuster = gmtl.Adjuster(kind="logits").fit(3 * model.log_joint(x), labels, model.prior)

# %%
x, labels = model.sample(500, shift=[[0.05, 0.1], [0.7, 0.15]], seed=2)
outputs = 3 * model.log_joint(x)
adapted = adjuster.adapt(outputs)  # no labels go in

# %%
calibration = adjuster.calibration_
by_hand = gmtl.adapt_posterior(calibration.apply(outputs), calibration.prior).sum(axis=2).argmax(1)
raw = gmtl.adapt_posterior(outputs, model.prior).sum(axis=2).argmax(1)
confirm("`adapt` is calibration, then `adapt_posterior`", adapted[:, 0], by_hand, wrong=raw)
plain = gmtl.predict_joint(outputs, model.prior, 0, "marginal")[:, 0]
before, rough, after = (np.mean(each == labels[:, 0]) for each in (plain, raw, by_hand))
constant = np.bincount(labels[:, 0]).max() / len(labels)
say(
    f"On this shifted batch, plain prediction gets {before:.1%} of the main labels right. Adapting "
    f"gets {rough:.1%} without the calibration, and {after:.1%} with it. Always giving the batch's "
    f"commoner label would get {constant:.1%}, so most of the gain lies in finding that label."
)

# %% [markdown]
# If small batches come one after another with the same mix, `adapt(batch, earlier=recent)` lets
# the recent ones add their evidence. `adapt` also has a guard. If no mix of labels explains the
# outputs, it warns and gives the plain answers, unless you pass `force=True`. The
# [next chapter](beyond_real_shift.ipynb) shows why.
#
# Now for trained networks. For each of the authors' shifts we resample a batch from one run's test
# examples. These are label shifts by construction, so the guard is off. A study's table
# `"adaptation"` has every rule's accuracy on those batches.

# %%
opened = studies.load(study, seeds=seeds, recompute=recompute)
results = opened.results(pair, methods=methods)
main, method = results.roles(main)[0], results.methods[0]
trial = opened.table("adaptation", pair, method=method, main=main)

# %% tags=["hide-input"]
rule = "adapted" if "adapted" in trial else "em"
kind = "recorded" if opened.recorded else "live"
origin = f"{escape(opened.name)} ({kind}), {figures.method_name(method)}"
show(
    figures.adaptation_by_severity(trial, 500),
    f"Batches of 500: {origin}, main task {escape(main)}. The dotted lines are oracles. *α from "
    "the batch* takes the likeliest $q \\propto p^{1-\\alpha}$."
    + (" This recording is older than our method, so EM stands in for it." if rule == "em" else ""),
)
worst = trial[trial["batch_size"] == 500].iloc[-1]
reading = (
    "Adapting can pass that oracle, because one $\\alpha$ must serve all the shifts of a severity, "
    "and no $\\alpha \\le 1$ stands for a prior beyond uniform."
    if worst[rule] > worst["best_alpha"]
    else f"So adapting does not reach that oracle here. At $\\alpha = 0$ the score is "
    f"{worst['alpha_0']:.1%}. Adapting needs outputs that tell the groups apart, and enough "
    "validation rows in each group to calibrate them: `mtlbook evaluate` asks for ten."
)
flattering = (
    "Two things make these scores look good. The recipe often puts nearly all its weight on one "
    "class, so "
    f"always answering $q$'s commonest class already scores {worst['commonest']:.1%} there. And "
    f"resampling repeats examples: these batches average {worst['distinct_in_batch']:.0f} distinct "
    "ones."
)
say(
    f"Under {worst['severity'].replace('none', 'no')} shift, the best $\\alpha$ scores "
    f"{worst['best_alpha']:.1%} and adapting {worst[rule]:.1%}. {reading}\n\n"
    + (results.scorer(main).caution if worst["severity"] == "none" else flattering)
)

# %% [markdown]
# One network could be a lucky one. The next table adds others, and the first pair of other studies,
# each with the network that its report recommends.

# %% tags=["hide-input"]
if others is None:  # a reader's own study trains none of ours
    others = [] if Path(study).exists() else ["garments-binary", "garments", "yeast"]
networks = results.methods if opened.recorded or methods else [method]
compared = [(opened, results.tasks, network, main) for network in networks]
for each in (studies.load(name, seeds=seeds, recompute=recompute) for name in [large, *others]):
    task = each.pairs[0][0]
    compared.append((each, each.pairs[0], each.results().recommend(task).method, task))
summary = []
for each, tasks, network, task in tqdm(compared, "Studies", delay=2):
    table = each.table("adaptation", tasks, method=network, main=task)
    column = "adapted" if "adapted" in table else "em"
    gains = table.set_index(["batch_size", "severity"])
    gains = 100 * gains[[column, "oracle"]].sub(gains["alpha_0"], axis=0)
    harshest = table["severity"].iloc[-1]
    summary.append(
        {
            "study": f"{each.name} ({'recorded' if each.recorded else 'live'})",
            "network": figures.method_name(network),
            "method": "ours" if column == "adapted" else "EM",
            **{f"no shift, {n}": gains[column][n, "none"] for n in (50, 500)},
            **{f"harshest, {n}": gains[column][n, harshest] for n in (50, 500)},
            "oracle, 500": gains["oracle"][500, harshest],
        }
    )
summary = pd.DataFrame(summary).set_index(["study", "network", "method"])
show_table(
    summary.map("{:+z.1f}".format).reset_index(),
    "The gain of adapting over $\\alpha = 0$ in points, calibration included, in batches of 50 and "
    "500, with no shift and at the harshest severity. A recording that is older than our method "
    "has EM, shrunk towards the prior, in its place.",
)
say(
    f"With no shift, the worst change is {summary['no shift, 50'].min():+z.1f} points in batches "
    f"of 50, and {summary['no shift, 500'].min():+z.1f} in batches of 500. "
    "A real model has one more source of error than the simulation had: its calibration is learnt "
    "from few examples of the rare groups. No batch size removes that error."
)

# %% [markdown]
# ## Summary
#
# - A batch's unlabelled outputs reveal its mix of labels. EM finds the likeliest mix.
# - In a small batch EM overfits. `gmtl.adapt_posterior` averages over the mixes that could have
#   made the batch, "no shift" among them, and labels each row from the others.
# - Both need calibrated outputs, and one mix for the whole batch. A row's answer now depends on the
#   company that it arrives in.
# - Both assume that only the labels' frequencies have changed. [A real
#   shift](beyond_real_shift.ipynb) may not oblige. On [later years and other
#   places](../book/manual/advice-tested.md#on-a-later-year-or-another-place), adapting gained
#   nothing on average.
#
# ## Exercises
#
# **1.** A model is useless: it answers $p(c \mid x) = p(c)$ for every input. What does EM return?
#
# ```{admonition} Solution
# :class: dropdown
# Reweighting turns every posterior into the current $q$, whose mean is $q$. So EM stays where it
# started, at $p$. A shift can be seen only through inputs that tell the groups apart.
# ```
#
# **2.** Run EM on a batch of *one* input, with the posterior $(0.7, 0.3)$ and the prior
# $(0.8, 0.2)$. Which class is predicted, and which $\alpha$ would do the same?
#
# ```{admonition} Solution
# :class: dropdown
# The likelihood is $0.875\,q(0) + 1.5\,q(1)$, which is largest at $q = (0, 1)$. So the answer is
# the class with the larger $p(c \mid x) / p(c)$. That is the answer at $\alpha = 1$: on a single
# input, EM forgets the prior altogether.
# ```
#
# **3.** Ours moves that lone input too, though it has no other row to learn from. Why?
#
# ```{admonition} Solution
# :class: dropdown
# Only the imagined counts $a_c$ are left, and some beliefs spread them more evenly than $p$. So
# before it has seen anything, the method hedges a little, as a small $\alpha$ does.
# ```
