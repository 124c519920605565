# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {n_examples: 300}
# ---

# %% [markdown]
# # The rule in a few lines
#
# Appendix A.3 prints the whole of GMTL as three short functions: add the heads, subtract the prior,
# take the best group. We write our own version, and look at what $\alpha$ does to it in two
# pictures. Then we give it two things that it handles badly: a group that was never seen, and a
# user who cares about one task only.

# %% tags=["parameters"]
n_examples: int = 2000  # random examples on which the versions are compared
n_labels: int = 300  # training labels from which the sparse prior is counted
seed: int = 0

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), n_examples=1, n_labels=1, seed=0)

# %%
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import log_softmax, ndtr, ndtri

from mtlbook import datasets, figures, gmtl
from mtlbook.publish import claim, confirm, escape, say, show, show_table

# %% [markdown]
# ## One example, by hand
#
# The rule is
#
# $$
# (\hat y, \hat y') = \operatorname*{argmax}_{y, y'}\;
# \log p(y \mid x) + \log p(y' \mid x) - \alpha \log p(y, y') .
# $$
#
# A *head* is a classifier's output for one task, and a *group* is one pair $(y, y')$. Without the
# logarithms, a group's score is the product of the two heads, divided by a power of the prior.
# Suppose that the main head says $(0.6, 0.4)$ and the auxiliary head $(0.9, 0.1)$.
#
# | Group $(y, y')$ | Product of heads | Prior | Product / prior |
# |---|---|---|---|
# | (0, 0) | **0.54** | 0.60 | 0.90 |
# | (0, 1) | 0.06 | 0.05 | 1.20 |
# | (1, 0) | 0.36 | 0.10 | **3.60** |
# | (1, 1) | 0.04 | 0.25 | 0.16 |
#
# At $\alpha = 0$ the first group wins, and at $\alpha = 1$ the third. Read it this way: $y' = 0$ is
# nearly certain, and in training that meant $y = 0$ six times in seven. A main head that still
# gives $y = 1$ as much as 0.4 must have seen good evidence for it.
#
# ## The code
#
# Three lines do the work of the appendix's three functions. The first builds a table of shape
# (examples, main classes, auxiliary classes) by broadcasting. The second finds each example's best
# group, and the third turns that group's number back into two labels.


# %%
def rule(log_main, log_aux, prior, alpha):
    scores = log_main[:, :, None] + log_aux[:, None, :] - alpha * np.log(prior)
    best = scores.reshape(len(scores), -1).argmax(axis=1)
    return np.transpose(np.unravel_index(best, prior.shape))


# %% [markdown]
# The library's version is `gmtl.predict`. It takes the heads as a list, so that there can be any
# number of tasks, and several values of $\alpha$ at once. Here is the example above.

# %%
heads = [np.log([[0.6, 0.4]]), np.log([[0.9, 0.1]])]
prior = np.array([[0.6, 0.05], [0.1, 0.25]])
winners = gmtl.predict(heads, prior, alpha=[0, 1])  # (alphas, examples, tasks)

# %%
both = [winners, [rule(*heads, prior, alpha) for alpha in (0, 1)]]
confirm("both versions pick the groups found by hand", both, 2 * [[[[0, 0]], [[1, 0]]]])

# %% [markdown]
# Mistakes in such code hide in the axes, and a square table conceals them. So we test on tasks with
# 3 and 5 classes, against a search that uses neither logarithms nor broadcasting.

# %% tags=["hide-input"]
rng = np.random.default_rng(seed)
main, aux = rng.dirichlet(np.ones(3), n_examples), rng.dirichlet(np.ones(5), n_examples)
table = rng.dirichlet(np.ones(15)).reshape(3, 5)
alphas = [0, 0.5, 1]


def search(a, b, alpha):
    return max(product(range(3), range(5)), key=lambda c: a[c[0]] * b[c[1]] / table[c] ** alpha)


searched = np.array(
    [[search(a, b, alpha) for a, b in zip(main, aux, strict=True)] for alpha in alphas]
)

# %%
logs = [np.log(main), np.log(aux)]
ours = np.array([rule(*logs, table, alpha) for alpha in alphas])
wrong_sign = [rule(*logs, table, -alpha) for alpha in alphas]
confirm("three lines equal the search", ours, searched, wrong=wrong_sign)
confirm("so does `gmtl.predict`", gmtl.predict(logs, table, alphas), searched)
confirm("at $\\alpha = 0$ each head decides alone", ours[0].T, [main.argmax(1), aux.argmax(1)])

# %%
claim(
    "gmtl-inference-code",
    "holds" if (ours == searched).all() else "does not hold here",
    f"Our version of the three steps agrees with a direct search in "
    f"{(ours == searched).all(axis=2).sum():,} of {len(alphas) * n_examples:,} decisions, given a "
    "prior with no empty group.",
    "random heads with 3 and 5 classes",
)
claim(
    "gmtl-full-reproduction",
    "not testable here",
    "This book does not run the authors' repository. It implements the method afresh.",
    "none",
)

# %% [markdown]
# ## Scores are lines
#
# As $\alpha$ grows, each group's score rises along a straight line. Its slope is $-\log p(y, y')$,
# so rarer groups rise faster. The prediction is whichever line is on top.

# %% tags=["hide-input"]
grid = np.linspace(0, 1, 101)
figure, ax = figures.subplots()
lines = np.add.outer(heads[0][0], heads[1][0]).reshape(4, 1) - np.outer(np.log(prior), grid)
ax.plot(grid, lines.max(axis=0), color="0.85", linewidth=8, label="the winner")
for g, (group, marker) in enumerate(zip(np.ndindex(2, 2), "os^D", strict=True)):
    style = {"color": figures.color("group", g), "marker": marker, "markevery": (5, 15)}
    ax.plot(grid, lines[g], label=f"{group}, prior {prior[group]}", **style)
ax.set(xlabel="α", ylabel="score", xlim=(0, 1))
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
show(figure, "The four scores of the example done by hand.")

# %% [markdown]
# The library draws two uses from this picture. A line that is below the first winner at both ends
# can never win, so `gmtl.predict` skips it; that matters when there are thousands of groups. And
# the prediction changes only where lines cross, so `gmtl.alpha_path` finds every change exactly.

# %%
corners, _ = gmtl.alpha_path(heads, labels=[[1, 0]], prior=prior)
crossing = np.log(0.54 / 0.36) / np.log(0.6 / 0.1)
confirm("the prediction changes where the two lines cross", corners[1], crossing, tolerance=1e-6)

# %% [markdown]
# ## α moves a threshold along an ROC curve
#
# With two main classes there is a second picture. A classifier then measures some evidence $e$, and
# answers $y = 1$ when $e$ passes a threshold. Lower the threshold, and it catches more of the true
# ones, but raises more false alarms. The **ROC curve** plots the first rate against the second, for
# every threshold.
#
# Suppose that the auxiliary label is plain to see, as a background is. Only the two groups with
# that $y'$ can then win. The main head's log odds are the evidence plus the log odds in training,
# and the rule takes away $\alpha$ times the latter. So it answers $y = 1$ when
#
# $$
# \underbrace{\log \frac{p(x \mid 1, y')}{p(x \mid 0, y')}}_{\text{the evidence } e}
# > (1 - \alpha) \log \frac{p(0, y')}{p(1, y')} .
# $$
#
# There is one threshold for each $y'$, and $\alpha$ slides both to zero. In our prior, $y = 0$ is
# the commoner by six to one when $y' = 0$, and the rarer by five to one when $y' = 1$.

# %%
slide = np.linspace(0, 1, 5)  # the values of α
thresholds = np.outer(np.log(prior[0] / prior[1]), 1 - slide)  # (y', alphas)

# %% [markdown]
# To draw this, let $e$ be normal, with a standard deviation of 2 and a mean of $-2$ or $+2$ for the
# two main classes.


# %% tags=["hide-input"]
def rates(threshold):
    """The share of each main class whose evidence passes a threshold."""
    return ndtr((-2 - threshold) / 2), ndtr((2 - threshold) / 2)


e = np.linspace(-8, 8, 200)
paint = [figures.color("ordered", step, len(slide)) for step in range(len(slide))]
figure, (left, right) = figures.subplots(1, 2, height=3.5, width_ratios=[5, 4])
for y, mean in enumerate((-2, 2)):
    density = np.exp(-((e - mean) ** 2) / 8)
    left.fill_between(e, density, color=figures.color("group", y), alpha=0.3, linewidth=0)
    left.text(1.7 * mean, 0.3, f"y = {y}", ha="center")
right.plot(*rates(1.5 * e), color="0.7", zorder=1)
for y_aux, marker in enumerate("os"):
    own, height, size = thresholds[y_aux], 1.12 + 0.16 * y_aux, [42] * 4 + [42 + 50 * y_aux]
    style = {"color": paint, "marker": marker, "edgecolor": "white", "zorder": 4 - y_aux}
    left.vlines(own, 0, height, paint, linewidth=0.8)
    left.scatter(own, [height] * len(own), 42, **style)
    side = {"ha": ("left", "right")[y_aux], "va": "center", "size": 9}
    left.text(1.3 * own[0], height, f"y′ = {y_aux}, α = 0", **side)
    right.scatter(*rates(own), size, **style)
    start = {"xytext": (8, -10), "textcoords": "offset points", "size": 9}
    right.annotate(f"y′ = {y_aux}, α = 0", rates(own[0]), **start)
right.annotate("both, α = 1", rates(0), **start)
left.set(xlabel="evidence e", yticks=[], xlim=(-8, 8), ylim=(0, 1.4), title="Two thresholds")
left.grid(visible=False)
right.set(xlabel="false alarms: y = 0 called 1", ylabel="catches: y = 1 called 1")
right.set(xlim=(0, 1), ylim=(0, 1.02), title="One ROC curve")
show(
    figure,
    "Left: the evidence in each main class, and the threshold for each auxiliary label as "
    "$\\alpha$ goes from 0 (light) to 1 (dark) in quarters. Right: the same thresholds as points "
    "on the ROC curve.",
)

# %%
alarms, catches = rates(thresholds)
say(
    "At $\\alpha = 0$ the two points lie far apart, since each favours the class that was common "
    "beside its $y'$. As $\\alpha$ grows they move in *opposite* directions, and meet where both "
    "classes are treated alike. The share caught in the rare group $(1, 0)$ rises from "
    f"{catches[0, 0]:.0%} to {catches[0, -1]:.0%}, at the price of more false alarms in the common "
    "group $(0, 0)$."
)

# %% [markdown]
# So $\alpha$ does not improve the curve: that would take a better classifier. It chooses a point
# on it for each $y'$. Adjusting the main task alone cannot do the same, for it moves both points
# one way. To check the picture, we give `gmtl.predict` the heads of such a classifier, and count.

# %%
quantiles = 2 * ndtri((np.arange(2000) + 0.5) / 2000)
counted, alone = np.zeros((2, 2, 2, len(slide)))
for y, y_aux in np.ndindex(2, 2):
    odds = quantiles + 4 * y - 2 + np.log(prior[1, y_aux] / prior[0, y_aux])
    head = log_softmax(np.c_[0 * odds, odds], axis=1)
    certain = np.tile(log_softmax(50 * np.eye(2)[y_aux]), (len(odds), 1))
    counted[y, y_aux] = gmtl.predict([head, certain], prior, slide)[..., 0].mean(axis=1)
    alone[y, y_aux] = gmtl.predict([head], prior.sum(axis=1), slide)[..., 0].mean(axis=1)
confirm(
    "the rule's rates are the marked points",
    counted,
    [alarms, catches],
    tolerance=1e-3,
    wrong=alone,
)

# %% [markdown]
# When the auxiliary head is unsure, the picture blurs. Each example then has its own threshold on
# the main head's log odds, somewhere between those of the two values of $y'$.
#
# ## The empty group
#
# Suppose that one pair of labels never occurred in training, so that its counted prior is zero. Its
# line is then infinitely steep. Take an example about which both heads are almost certain.

# %%
sure = [np.log([[0.99, 0.01]])] * 2
holed = np.array([[0.5, 0.3], [0.2, 0.0]])
with np.errstate(divide="ignore", invalid="ignore"):
    trapped = {alpha: rule(*sure, holed, alpha)[0].tolist() for alpha in (0, 0.01, 1)}

# %%
picks = ", ".join(f"{tuple(group)} at $\\alpha = {alpha}$" for alpha, group in trapped.items())
say(f"The heads point to (0, 0). Our three lines answer {picks}.")

# %% [markdown]
# The group that was never seen wins, whatever the heads say. It wins even at $\alpha = 0$, where
# the prior should play no part: $0 \times \infty$ is NaN, and `argmax` takes NaN for the largest
# value.

# %% tags=["hide-input"]
try:
    gmtl.predict(sure, holed, alpha=0)
except ValueError as error:
    say(f"`gmtl.predict` refuses such a prior, calling a group a *cell*:\n\n> {escape(error)}")

# %% [markdown]
# The cure is to add a **pseudocount** to every group before normalising, as `gmtl.joint_prior`
# does. The authors' repository has such an argument, though the appendix does not mention it and we
# could not find the value that they used. Ours is 1.

# %%
seen = [[0, 0]] * 50 + [[0, 1]] * 30 + [[1, 0]] * 20
mended = gmtl.joint_prior(seen, n_classes=(2, 2), pseudocount=1)

# %%
smoothed = gmtl.predict(sure, mended, [0, 0.01, 1])[:, 0]
confirm("with a pseudocount the heads are believed", smoothed, 0, wrong=list(trapped.values()))

# %% [markdown]
# Smoothing makes the trap finite; it does not remove it. With pseudocount $k$, an empty group has a
# head start of $\alpha \log\bigl((n + k)/k\bigr)$ on a group that holds $n$ examples. To see the
# effect, we count a 10 × 10 prior from few labels, so that many groups are empty. The heads are
# simulated: each sees its own label through Gaussian noise.

# %% tags=["hide-input"]
truth = datasets.garment_prior("garments")
cells = rng.choice(truth.size, n_labels + n_examples, p=truth.ravel())
known, labels = np.split(np.transpose(np.unravel_index(cells, truth.shape)), [n_labels])
evidence = 2.5 * (2.5 * np.eye(10)[labels.T] + rng.normal(size=(2, n_examples, 10)))
noisy = [log_softmax(evidence[t] + np.log(truth.sum(axis=1 - t)), axis=1) for t in (0, 1)]
empty = np.ones(truth.shape, bool)
empty[*known.T] = False

# %% tags=["hide-input"]
pseudocounts, steps = [0.001, 0.1, 1, 10], np.linspace(0, 1, 11)
decided = np.array(
    [gmtl.predict(noisy, gmtl.joint_prior(known, (10, 10), k), steps) for k in pseudocounts]
)
in_empty = empty[decided[..., 0], decided[..., 1]].mean(axis=2)
accuracy = (decided[..., 0] == labels[:, 0]).mean(axis=2)

# %% tags=["hide-input"]
figure, (left, right) = figures.subplots(1, 2, sharex=True)
for step, (k, marker) in enumerate(zip(pseudocounts, "os^D", strict=True)):
    style = {"color": figures.color("ordered", step, len(pseudocounts)), "marker": marker}
    left.plot(steps, in_empty[step], label=f"{k:g}", **style)
    right.plot(steps, accuracy[step], **style)
left.set(xlabel="α", ylabel="share of predictions in empty groups")
right.set(xlabel="α", ylabel="main-task accuracy, no shift")
left.legend(title="pseudocount")
show(figure, "The same heads and the same labels, with four pseudocounts.")

# %%
say(
    "The smaller the pseudocount, the steeper the empty groups' lines, and the sooner they win. At "
    f"$\\alpha = 1$ they take {in_empty[0, -1]:.0%} of the predictions with the smallest "
    f"pseudocount, and they hold {empty[*labels.T].mean():.0%} of the test examples. On a "
    "sparse grid, a value of $\\alpha$ means little unless the pseudocount is given with it."
    if in_empty.any()
    else "Here no empty group ever wins, so the pseudocount hardly matters. Try fewer `n_labels`."
)
claim(
    "gmtl-empty-cells",
    "holds with a correction" if trapped[0] != [0, 0] == smoothed[0].tolist() else "holds",
    f"With one empty group, the steps return that group, {tuple(trapped[0])}, even at "
    "$\\alpha = 0$. The prior must be positive everywhere.",
    "four groups, by hand",
)

# %% [markdown]
# ## The best pair is not the best label
#
# The best group is the right answer when both labels must be correct. But the paper scores the main
# task alone. For that, the best answer is the class with the most probability *in total*:
#
# $$
# \hat y = \operatorname*{argmax}_y \sum_{y'}
# \frac{p(y \mid x)\, p(y' \mid x)}{p(y, y')^{\alpha}} .
# $$
#
# The two can differ. Let both heads be undecided, and take $\alpha = 1$.

# %%
undecided, uneven = [np.log([[0.5, 0.5]])] * 2, np.array([[0.15, 0.45], [0.2, 0.2]])

# %% tags=["hide-input"]
belief = pd.DataFrame(1 / uneven / (1 / uneven).sum(), ["y = 0", "y = 1"], ["y′ = 0", "y′ = 1"])
total = belief.sum(axis=1)
show_table(belief.assign(total=total).round(3), "The normalised scores, and each row's total.")

# %% [markdown]
# The largest score is in the first row, and the larger total is in the second. `gmtl.predict`
# offers both rules: the paper's is `"joint"`, and summing out is `"marginal"`.

# %%
by_group = gmtl.predict(undecided, uneven, 1, rule="joint")[0, 0]
by_total = gmtl.predict(undecided, uneven, 1, rule="marginal")[0, 0]

# %%
confirm("summing out picks the likelier class", by_total, total.argmax(), wrong=by_group)

# %% [markdown]
# This argument treats the normalised scores as real probabilities under $q$, and
# [the previous chapter](gmtl_derivation.ipynb) showed that they need not be. So summing out can
# also lose. Part I keeps the paper's rule, so that its results can be set beside the paper's.
# [Part III](beyond_rule.ipynb) compares the two.

# %%
claim(
    "gmtl-joint-argmax",
    "holds with a correction" if total.iloc[by_group] < total.max() else "holds",
    f"That is so when both labels are scored. For the main task it can pick a class of "
    f"probability {total.iloc[by_group]:.3f} over one of {total.max():.3f}.",
    "four groups, by hand",
)

# %% [markdown]
# ## Summary
#
# - The rule is three steps: add the heads' log probabilities, subtract $\alpha$ times the log
#   prior, and take the best group.
# - Each group's score is a line in $\alpha$, and rarer groups have steeper lines.
# - With two main classes, $\alpha$ moves one threshold for each auxiliary label along the
#   classifier's ROC curve. It trades one kind of error for another.
# - A group with a prior of zero wins every example, so add a pseudocount and report it.
# - The best group need not hold the most probable main label. Summing out $y'$ aims at that label.
#
# ## Exercises
#
# **1.** May we pass raw logits in place of log probabilities?
#
# ```{admonition} Solution
# :class: dropdown
# Yes. A head's logits differ from its log probabilities by one constant for each example, which
# raises all of that example's groups equally. Passing *probabilities* is a real mistake, and a
# silent one. That is why `gmtl.Adjuster` makes you declare what the outputs are.
# ```
#
# **2.** As $\alpha$ grows, can an example return to a group that it has left? To a main label?
#
# ```{admonition} Solution
# :class: dropdown
# Not to a group: two lines cross only once, and each new winner is steeper than the last. But
# groups share main labels, so a label can return. Try the heads $(0.55, 0.45)$ and $(0.7, 0.3)$
# with the prior `[[0.15, 0.05], [0.1, 0.7]]`. So accuracy need not be monotone in $\alpha$, which
# matters for [the budget rule](gmtl_budget.ipynb).
# ```
#
# **3.** How much memory does the table of scores in `rule` take for a million examples, with 100
# and 64 classes? How would you avoid it?
#
# ```{admonition} Solution
# :class: dropdown
# It has $6.4 \times 10^9$ numbers of 8 bytes, about 51 GB. Examples are decided independently, so
# they can be taken a block at a time, as `gmtl.predict` does.
# ```
