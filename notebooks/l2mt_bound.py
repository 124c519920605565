# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {n_samples: 20, experience_sizes: [2, 6], n_repeats: 1, n_fresh: 4}
#     seconds: 12
# ---

# %% [markdown]
# # Theorem 4: does experience generalise?
#
# [The learner](l2mt_learner.ipynb) is trained on $q$ past problems, and
# [the contest](l2mt_experiment.ipynb) judged it on new ones. Could we have known beforehand that
# what it learned would carry over? Theorem 4 says how far its loss on a new problem can exceed its
# loss on the past ones.
#
# The supplement proves the theorem without restating it. Assembled from the proof, it says that
# with probability at least $1-\delta$, for every estimation function and embedding network $h$,
#
# $$
# \begin{aligned}
# \mathcal{E} \le \hat{\mathcal{E}} &+ \frac{c_1 L\, G(\{E_i\})}{q} \\
# &+ \frac{c_2 Q \sup_h \lVert E\rVert_F}{q} \\
# &+ \sqrt{\frac{9\ln(2/\delta)}{2q}} .
# \end{aligned}
# $$
#
# The *risk* $\mathcal{E}$ is the expected loss on a new problem, and $\hat{\mathcal{E}}$ is the
# mean loss on the past ones. We call their difference the *gap*. $E_i$ holds the embeddings of
# problem $i$'s tasks. $L$ and $Q$ measure how sharply the estimation functions respond to their
# input. $G$ is a *Gaussian average*, defined below, and the square root is the *confidence term*.
#
# The constants $c_1$ and $c_2$ have no stated value, so nobody can evaluate this bound. But its
# proof has four steps, and three of them can be run. The supplement cites its definitions from
# elsewhere; those below are our **reconstruction**.

# %% tags=["parameters"]
sample_sizes: list[int] = [25, 100, 400, 1600]  # q, for the synthetic learner
n_samples: int = 200  # samples of each size
delta: float = 0.05
experience_sizes: list[int] = [4, 12, 36]  # q, for the real meta-learner
n_repeats: int = 3  # real meta-learners at each size
n_fresh: int = 24  # new problems that estimate their risk
seed: int = 0

# %% tags=["remove-input"]
from mtlbook import InputError
from mtlbook.publish import check_parameters

check_parameters(
    globals(),
    sample_sizes=1,
    n_samples=1,
    delta="(0, 1)",
    experience_sizes=1,
    n_repeats=1,
    n_fresh=1,
    seed=0,
)
if len(set(sample_sizes)) < 2:
    raise InputError("sample_sizes needs two different sizes or more, to show a rate.")

# %%
import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from tqdm import tqdm

from mtlbook import datasets, figures, l2mt
from mtlbook.publish import claim, confirm, say, show, show_table

rng = np.random.default_rng(seed)

# %% [markdown]
# ## A Gaussian average, by hand
#
# A class of hypotheses overfits when it is rich enough to follow noise. To measure that, write each
# hypothesis as the vector of its $q$ values, call the set $Y$, and ask how well its best member
# lines up with pure noise $g \sim N(0, I)$:
#
# $$
# G(Y) = \mathbb{E} \max_{y \in Y}\, \langle g, y\rangle .
# $$
#
# One hypothesis has no choice, so $G = 0$. With two, $a$ and $b$, the maximum is
# $\langle g, b\rangle + \max(0, \langle g, a-b\rangle)$. The first term has mean zero. The second
# is the positive part of a normal variable, so $G = \lVert a-b\rVert/\sqrt{2\pi}$.
# `gaussian_average` estimates it for any finite set, by drawing the noise.

# %%
a, b = np.array([4.0, 1.0]), np.array([1.0, 5.0])  # 5 apart
estimate = l2mt.gaussian_average([a, b], n_draws=200_000, seed=seed)

# %%
say(f"It gives {estimate:.2f}, and the formula {5 / np.sqrt(2 * np.pi):.2f}.")
confirm(
    "the estimate agrees with the formula",
    estimate,
    5 / np.sqrt(2 * np.pi),
    tolerance=0.02,
    wrong=np.linalg.norm(a - b) * np.sqrt(2 / np.pi),  # the absolute value, not the positive part
)

# %% [markdown]
# ## Step 1: from the sample to the risk
#
# Let $S$ hold each hypothesis's $q$ losses. The proof starts from
#
# $$
# \mathcal{E} - \hat{\mathcal{E}} \le \frac{\sqrt{2\pi}}{q} G(S)
# + \sqrt{\frac{9\ln(2/\delta)}{2q}} .
# $$
#
# We call the right side the *margin*. All its constants are known, and `risk_margin` computes it.
# Take two hypotheses, of which one loses 0 on each of 100 problems and the other loses 1. They lie
# 10 apart, so by the formula above the first term is $10/100$.

# %%
two = np.array([np.zeros(100), np.ones(100)])
first_term = l2mt.risk_margin(two, delta, n_draws=200_000, seed=seed)
first_term -= np.sqrt(9 * np.log(2 / delta) / (2 * 100))
unscaled = l2mt.gaussian_average(two, 200_000, seed) / 100  # forgets the factor √(2π)
confirm("the margin's first term is 0.1", first_term, 0.1, tolerance=0.003, wrong=unscaled)

# %% [markdown]
# To test the inequality we need a learner whose risk is known too.
# So let a problem's outcome $v$ be uniform on $[0, 1]$. A hypothesis is a fixed guess $\theta$, one
# of fifty, and its loss is $\lvert\theta - v\rvert$. Its risk is exactly $\theta^2 - \theta + 1/2$.
# The inequality speaks of all hypotheses at once, so we record the worst gap in each sample.

# %%
guesses = np.linspace(0, 1, 50)[:, None]
risks = (guesses**2 - guesses + 0.5).ravel()


def one_sample(q):
    losses = np.abs(guesses - rng.random(q))
    margin = l2mt.risk_margin(losses, delta, n_draws=200, seed=rng.integers(2**32))
    return {"q": q, "worst gap": np.max(risks - losses.mean(axis=1)), "margin": margin}


# %%
samples = pd.DataFrame(one_sample(q) for q in sample_sizes for _ in range(n_samples))
violated = samples["worst gap"] > samples["margin"]
large = pd.DataFrame(one_sample(1000) for _ in range(20))  # a small q would hide the mistake
too_hopeful = large["worst gap"] > large["margin"] / large["q"]
confirm(
    "the gap exceeds the margin in at most a share $\\delta$ of the samples",
    violated.mean() <= delta,
    True,
    wrong=too_hopeful.mean() <= delta,  # a margin divided by q once too often
)

# %% tags=["hide-input"]
means = samples.groupby("q").mean()
means["confidence term"] = np.sqrt(9 * np.log(2 / delta) / (2 * means.index))
figure, axes = figures.subplots()
lines = [("margin", "method", "o-"), ("confidence term", "method", "s-.")]
for name, meaning, style in [*lines, ("worst gap", "reference", "o:")]:
    axes.loglog(means[name], style, color=figures.color(meaning), label=name)
axes.set(xlabel="problems, q", ylabel="loss")
axes.set_xticks(sample_sizes, sample_sizes)
axes.minorticks_off()
axes.legend()
show(
    figure,
    "The margin, its confidence term and the true worst gap, averaged over the samples.",
    alt="Three parallel falling lines on logarithmic axes, with the true gap far below the margin.",
)

# %% [markdown]
# A straight line on these axes is a power of $q$. The loss vectors' lengths grow like $\sqrt{q}$,
# so $G(S)/q$ falls like $q^{-1/2}$, as the confidence term and any sample mean's error do.

# %%
slopes = {name: np.polyfit(np.log(means.index), np.log(means[name]), 1)[0] for name in means}
rootless = np.polyfit(np.log(means.index), np.log(means["confidence term"] ** 2), 1)[0]
slack = (means["margin"] / means["worst gap"]).mean()
say(f"So the margin has the right rate, but it is about {slack:.0f} times the true gap.")
confirm("the margin falls like $q^{-1/2}$", slopes["margin"], -0.5, tolerance=0.03, wrong=rootless)

# %% [markdown]
# The step needs two conditions that the supplement does not state. The main paper may.
#
# **Losses must lie in $[0, 1]$.** Take one hypothesis, so that $G = 0$. Let it lose 1,000 on one
# problem in a thousand, and nothing otherwise. Its risk is 1, but a sample of 100 problems seldom
# meets the rare one.
#
# **The $q$ terms must be independent.** L2MT tries many models on each problem, and it is tempting
# to count every (problem, model) pair. In the extreme, copy one coin toss 100 times. The risk is
# 1/2, and the sample's mean is 0 or 1.

# %%
margin = l2mt.risk_margin(np.zeros((1, 100)), delta=0.05)
rare, tosses = 1000 * (rng.random((5000, 100)) < 0.001), rng.integers(2, size=(5000, 100))
unbounded, copied = np.mean(rare.mean(axis=1) + margin < 1), np.mean(tosses[:, 0] + margin < 0.5)
say(
    f"At $\\delta = 0.05$, the inequality fails in {unbounded:.0%} of samples with the unbounded "
    f"loss, and in {copied:.0%} with the copied toss."
)
confirm(
    "those are the chances of missing the rare problem, and of tossing a 0",
    [unbounded, copied],
    [0.999**100, 0.5],
    tolerance=0.04,
    wrong=[unbounded, np.mean(tosses.mean(axis=1) + margin < 0.5)],  # 100 separate tosses
)
covered = samples["worst gap"] <= samples["q"].map(means["confidence term"])
alone = f"The confidence term alone covers the gap in {covered.sum()} of {len(samples)} samples"
alone += ", so they do not test the need for the Gaussian average." if covered.all() else "."
claim(
    "l2mt-theorem-4-first-step",
    "holds with a correction" if violated.mean() <= delta else "does not hold here",
    f"Exceeded in {violated.sum()} of {len(samples)} samples. {alone} The inequality needs losses "
    f"in [0, 1] and independent problems: without them it failed {unbounded:.0%} and {copied:.0%} "
    "of the time at δ = 0.05.",
    "a synthetic learner with known risks",
)

# %% [markdown]
# ## Step 2: from losses to predictions
#
# Next the proof replaces the losses $S$ by the predictions $S'$, and says that $G(S) \le G(S')$.
# The reason is that the absolute loss never pulls two predictions further apart than they were.
# That takes a Lipschitz constant of at most 1, and a loss three times as steep breaks it.

# %%
outcomes = rng.random(100)
of_predictions = l2mt.gaussian_average(guesses * np.ones(100), 50_000, seed)
of_losses = l2mt.gaussian_average(np.abs(guesses - outcomes), 50_000, seed)
of_steep_losses = l2mt.gaussian_average(3 * np.abs(guesses - outcomes), 50_000, seed)
contracts = of_losses <= of_predictions
say(
    f"Our fifty guesses have $G(S') = {of_predictions:.1f}$. Their absolute losses have "
    f"$G(S) = {of_losses:.1f}$, and the steep losses {of_steep_losses:.1f}."
)
claim(
    "l2mt-theorem-4-contraction",
    "holds with a correction" if contracts else "does not hold here",
    f"G falls from {of_predictions:.2f} to {of_losses:.2f}. The Lipschitz constant must be at "
    f"most 1: with constant 3, G rises to {of_steep_losses:.2f}.",
    "a synthetic learner",
)

# %% [markdown]
# ## Step 3: through the network
#
# A prediction is an estimation function applied to an embedding. With $F$ for the class of those
# functions, and $D$ for a diameter (step 4), a chain rule for Gaussian averages separates the two:
#
# $$
# \begin{aligned}
# G(S') \le {} & c_1' L\, G(\{E_i\}) + c_2'\, D(\{E_i\})\, Q \\
# & + \min_E G(F(E)) .
# \end{aligned}
# $$
#
# This is the step that we cannot run, since $c_1'$ and $c_2'$ are unknown. Nor can we compute $G$
# for a neural network. Gradient ascent finds some member that lines up with the noise, but not
# the best one, so it gives a lower estimate where an upper one is needed.
#
# The proof then assumes that the last term is zero. We can test that on the estimation function as
# we reconstruct it, which has a term $\alpha_4 \operatorname{tr}\Omega^2$. That term ignores $E$.
# So whatever $E$ is, the class holds the two functions $\pm\operatorname{tr}\Omega^2$, and $G$ is
# at least theirs. Take 100 problems with $\Omega = I/4$.

# %%
squares = np.full(100, np.trace((np.eye(4) / 4) @ (np.eye(4) / 4)))
floor = l2mt.gaussian_average([squares, -squares], 200_000, seed)
confirm(
    "two functions that ignore $E$ already have a positive Gaussian average",
    floor,
    2 * np.linalg.norm(squares) / np.sqrt(2 * np.pi),
    tolerance=0.02,
    wrong=l2mt.gaussian_average([squares], 200_000, seed),  # only one of the two signs
)

# %% [markdown]
# The harm is small. With bounded weights this term grows like $\sqrt{q}$, so after the division by
# $q$ it changes the bound's constant and not its rate.

# %%
claim(
    "l2mt-theorem-4-chain-rule",
    "not testable here",
    "Its two constants have no stated value, and a network's Gaussian average cannot be computed.",
    "none",
)
claim(
    "l2mt-theorem-4-assumption",
    "does not hold here" if floor > 0 else "holds",
    f"At q = 100 it is at least {floor:.2f} for every embedding. The rate in q is unaffected.",
    "our reconstruction of the estimation function, which may differ from the paper's",
)

# %% [markdown]
# ## Step 4: the diameter
#
# $D$ is the largest distance between the embeddings that two networks give to the same problems.
# By the triangle inequality it is at most twice the largest norm. This is the factor 2 in
# $c_2 = 2\sqrt{2\pi}\,c_2'$.
#
# We try it on five embedding networks with random weights, and on problems from 20 Newsgroups.

# %%
news = datasets.newsgroups()
sampler = l2mt.ProblemSampler.from_classes(news.inputs, news.labels, n_words=1000, seed=seed)


def experience_of(index):
    train, _, test, _ = sampler.draw("training", index)
    train = l2mt.Problem([x.toarray() for x in train.features], train.targets)  # quicker when small
    return l2mt.gather_experience(train, test, n_probes=8, seed=index)


most = max(experience_sizes)
count = max(n_repeats * most, most + n_fresh)
pool = [experience_of(index) for index in tqdm(range(count), "Problems", delay=2)]
networks = [l2mt.MetaLearner(["sign", "size"], epochs=0, seed=s).fit(pool[:1]) for s in range(5)]
stacked = np.array([np.vstack([n.embed(e.problem) for e in pool[:4]]).ravel() for n in networks])
diameter, largest = pdist(stacked).max(), np.linalg.norm(stacked, axis=1).max()
within = diameter <= 2 * largest
confirm("$D \\le 2 \\sup \\lVert E \\rVert_F$", within, True, wrong=diameter <= largest)

# %% [markdown]
# Note that $E$ stacks all $q$ problems. Our embeddings have length 1, so $\lVert E\rVert_F$ is the
# square root of the number of tasks, and grows like $\sqrt{q}$. That term of the theorem looks as
# if it falls like $1/q$, but it too falls like $q^{-1/2}$.

# %%
claim(
    "l2mt-theorem-4-diameter",
    "holds" if within else "does not hold here",
    f"The diameter was {diameter / largest:.2f} times the largest norm.",
    "five random networks on problems from 20 Newsgroups",
)

# %% [markdown]
# ## The real learner's gap
#
# We cannot evaluate the bound, but we can measure the gap that it bounds. We train on $q$ problems
# and compare the loss on those with the loss on fresh ones. All are drawn independently from one
# pool of documents, as the theorem requires. The method `losses` counts each problem once, with the
# mean loss of the covariances that were tried on it.


# %%
def mean_losses(past, fresh):
    learner = l2mt.MetaLearner(epochs=5, seed=seed).fit(past)
    return learner.losses(past).mean(), learner.losses(fresh).mean()


# %% tags=["hide-input"]
rows = []
for repeat in tqdm(range(n_repeats), "Runs", delay=2):
    turned = pool[repeat * most :] + pool[: repeat * most]  # each run has a past of its own
    fresh = turned[most : most + n_fresh]
    rows += [(repeat, q, *mean_losses(turned[:q], fresh)) for q in sorted(set(experience_sizes))]
runs = pd.DataFrame(rows, columns=["run", "q", "past", "fresh"])

figure, axes = figures.subplots()
for k, (name, marker) in enumerate([("fresh", "o"), ("past", "s")]):
    color = figures.color("group", k)
    axes.plot(runs.groupby("q")[name].mean(), color=color)
    axes.plot(runs["q"], runs[name], marker, color=color, label=f"on {name} problems")
axes.set(xscale="log", xlabel="problems trained on, q", ylabel="mean loss", ylim=0)
axes.set_xticks(experience_sizes, experience_sizes)
axes.minorticks_off()
axes.legend()
show(figure, "**Live**, on 20 Newsgroups. Each mark is one run, and the lines join the means.")

# %% [markdown]
# The gap is the distance between the lines. A learner can fit the accidents of a few problems,
# which flatters its loss on them and does nothing for fresh ones. With more problems, accidents
# cancel.

# %% tags=["hide-input"]
by_run = runs.assign(gap=runs["fresh"] - runs["past"]).pivot(index="q", columns="run", values="gap")
gaps = by_run.agg(["mean", "min", "max"], axis=1).set_axis(["gap", "least", "most"], axis=1)
gaps["confidence term"] = np.sqrt(9 * np.log(2 / delta) / (2 * gaps.index))
show_table(
    gaps.round(3).reset_index(),
    "The mean gap and its range over the runs, beside the one term of the bound that is known.",
)

# %%
first, last = gaps["gap"].iloc[[0, -1]]
measured = f"{first:.3f} at q = {gaps.index[0]} and {last:.3f} at q = {gaps.index[-1]}"
fell = (by_run.iloc[-1] < by_run.iloc[0]).sum()
say(
    f"From the least experience to the most, the gap falls in {fell} of {n_repeats} runs. "
    + (
        "It stays below the confidence term alone, so these runs cannot contradict the theorem "
        "whatever its constants are. For the same reason the theorem is no guide to how much "
        "experience is enough. Held-out problems are."
        if (gaps["most"] < gaps["confidence term"]).all()
        else "It exceeds the confidence term, so the unknown constants matter here."
    )
)
claim(
    "l2mt-theorem-4",
    "not testable here",
    f"Its constants have no stated value. The measured gap is {measured}, where the confidence "
    f"term alone is {gaps['confidence term'].iloc[-1]:.2f}.",
    "our learner on 20 Newsgroups",
)

# %% [markdown]
# ## What the theorem does not say
#
# - It takes the link, which turns a relative error into the target $v$, as fixed. A link that is
#   learned, or standardised on the sample as ours is, lies outside its supremum.
# - Step 1 needs losses in $[0, 1]$, and nothing confines our learner's to that range.
# - It bounds the loss of predicting errors, and a low loss need not mean a good choice of $\Omega$.
#   [The plain learner](l2mt_learner.ipynb) can lower its loss without learning anything.
# - New problems must come from the same distribution as old ones. New classes are not covered.
#
# ## Summary

# %%
say(f"""
    - Theorem 4 bounds the gap between the loss on past problems and on new ones. Each of its terms
      that we can judge falls like $q^{{-1/2}}$.
    - It needs losses in $[0, 1]$, a loss of slope at most 1, and independent problems.
    - Two of its constants are unknown, and the known part is loose. At $\\delta = {delta:g}$ the
      confidence term alone needs {np.ceil(450 * np.log(2 / delta)):,.0f} problems to reach 0.1.
    - Our learner's measured gap was {measured}. To learn whether you have enough experience, hold
      some problems out.
""")

# %% [markdown]
# ## Exercises
#
# **1.** For which $q$ does the confidence term exceed 1 at $\delta = 0.05$? Why does the bound then
# say nothing?
#
# ```{admonition} Solution
# :class: dropdown
# The term is $\sqrt{4.5 \ln 40 / q}$, and $4.5 \ln 40 \approx 16.6$, so it exceeds 1 for
# $q \le 16$. A loss in $[0, 1]$ cannot have a gap above 1 anyway.
# ```
#
# **2.** Add the same vector $c$ to every member of $Y$. What happens to $G(Y)$? What if you
# multiply every member by 3?
#
# ```{admonition} Solution
# :class: dropdown
# The maximum grows by $\langle g, c\rangle$, whose mean is zero, so $G$ does not change. Scaling
# triples it, which is why the steep loss broke step 2.
# ```
#
# **3.** Replace the fifty guesses by five hundred. Predict what happens to the margin, then try
# it.
#
# ```{admonition} Solution
# :class: dropdown
# Almost nothing. Each new loss vector lies very near an old one, so it adds little freedom to
# follow noise. A Gaussian average measures how different the hypotheses are, and not how many there
# are.
# ```
