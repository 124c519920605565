# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {n_shifts: 200, n_vectors: 20}
# ---

# %% [markdown]
# # Measuring a shift: weighted Kendall's τ
#
# To plot accuracy against the severity of a shift, we need one number for how far the test
# distribution $q$ is from the training distribution $p$. The GMTL paper asks how far the *order* of
# the groups, the combinations of labels, has changed. If every group keeps its place from commonest
# to rarest, $\tau = 1$. If the order is reversed, $\tau = -1$.
#
# Appendix A.1 defines this number. Here we compute it by hand, find the choices that make the
# printed formula agree with the code that the authors ran, and see what it cannot measure.

# %% tags=["parameters"]
n_vectors: int = 100  # random pairs of vectors on which the formula meets SciPy
n_shifts: int = 1000  # random shifts of each prior
seed: int = 0

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), n_vectors=1, n_shifts=1, seed=0)

# %%
from itertools import permutations

import numpy as np
import pandas as pd
from scipy.stats import kendalltau, weightedtau

from mtlbook import datasets, figures, gmtl, studies
from mtlbook.publish import claim, confirm, say, show, show_table

# %% [markdown]
# ## Counting pairs
#
# As in A.1, $x$ and $y$ in this chapter are any two lists of scores, and not an input and a label.
#
# Take three items, scored $x = (3, 2, 1)$ by one judge and $y = (2, 1, 3)$ by another. Number the
# items by their rank in $x$, with rank 1 for the largest. For each pair, ask whether the judges put
# it in the same order.
#
# | Pair $(i, j)$ | $x$ prefers | $y$ prefers | Agreement | Weight $1/i + 1/j$ |
# |---|---|---|---|---|
# | (1, 2) | 1 | 1 | $+1$ | $9/6$ |
# | (1, 3) | 1 | 3 | $-1$ | $8/6$ |
# | (2, 3) | 2 | 3 | $-1$ | $5/6$ |
#
# Kendall's $\tau$ is the mean agreement, $-1/3$. But a swap among the commonest groups matters more
# than a swap among the rarest, so we take a weighted mean instead. With the weights of the last
# column it is $(9 - 8 - 5)/22 = -2/11$.
#
# ## The formula of A.1
#
# Keep that numbering, and let $R_i$ be the rank that $y$ gives item $i$. For symmetric weights
# $w_{ij}$,
#
# $$
# T(x, y) = \frac{\sum_{i \ne j} w_{ij} \operatorname{sgn}(i - j) \operatorname{sgn}(R_i - R_j)}
# {\sum_{i, j} w_{ij} - \sum_i w_{ii}} .
# $$
#
# The product of signs is the agreement, and the denominator is the total weight of the pairs. We
# write $T$ for this formula, and keep $\tau$ for the number in the paper's plots. In code, `signs`
# makes the table of all the pairs' signs at once.


# %%
def signs(values):
    return np.sign(np.subtract.outer(values, values))


# %%
def formula(x, y, weight=lambda i, j: 1 / i + 1 / j):
    i = np.arange(1, len(x) + 1)
    ranks_in_y = np.argsort(np.argsort(-y)) + 1
    w = weight(i[:, None], i) * np.ones((len(x), len(x)))
    return (w * signs(i) * signs(ranks_in_y[np.argsort(-x)])).sum() / (w.sum() - w.trace())


# %%
x, y = np.array([3, 2, 1]), np.array([2, 1, 3])
unweighted = formula(x, y, lambda i, j: 1)
confirm("the formula gives the $-2/11$ found by hand", formula(x, y), -2 / 11, wrong=unweighted)

# %% [markdown]
# ## The formula against SciPy
#
# The appendix leaves the weights open. The authors' public code settles the matter: it calls
# `scipy.stats.weightedtau` with its default options, whose weights are those of our table. Yet the
# answers differ.

# %%
say(
    f"For our three items, $T(x, y) = {formula(x, y):.3f}$ and $T(y, x) = {formula(y, x):.3f}$, "
    f"but SciPy gives ${weightedtau(x, y).statistic:.3f}$."
)

# %% [markdown]
# $T$ is not symmetric, because the weights come from the ranks of its first argument. SciPy lets
# each vector supply the ranks in turn, and averages (Vigna, 2015):
#
# $$
# \tau(x, y) = \tfrac12 \bigl(T(x, y) + T(y, x)\bigr) .
# $$
#
# One example could be luck, so we try random vectors.

# %%
pairs = np.random.default_rng(seed).normal(size=(n_vectors, 2, 8))
one_way = np.array([formula(a, b) for a, b in pairs])
averaged = (one_way + [formula(b, a) for a, b in pairs]) / 2
default = np.array([weightedtau(a, b).statistic for a, b in pairs])
confirm("the average of both directions is SciPy's default", averaged, default, wrong=one_way)

# %% [markdown]
# Other weights give other members of the family, and SciPy has those too.

# %%
confirm(
    "equal weights give the ordinary Kendall's $\\tau$",
    [formula(a, b, lambda i, j: 1) for a, b in pairs],
    [kendalltau(a, b).statistic for a, b in pairs],
)
confirm(
    "the weights $1/(ij)$ give `weightedtau(x, y, rank=None, additive=False)`",
    [formula(a, b, lambda i, j: 1 / (i * j)) for a, b in pairs],
    [weightedtau(a, b, rank=None, additive=False).statistic for a, b in pairs],
)

# %% [markdown]
# **Ties** need one more rule. A prior made of counts has many ties: on a large grid, most groups
# hold the same few small numbers. Ranks are then not defined, and $T$ depends on how the tie is
# broken.

# %%
tied, falling = np.array([2, 1, 1]), np.array([3, 2, 1])
nudge = np.array([0, 1e-9, 0])
say(
    f"Against $y = (3, 2, 1)$, the list $x = (2, 1, 1)$ has $T = "
    f"{formula(tied + nudge, falling):.2f}$ if we rank its second item above its third, and "
    f"$T = {formula(tied - nudge, falling):.2f}$ if below."
)

# %% [markdown]
# SciPy takes the signs from the values instead, so a tied pair counts as zero. With
# $a_{ij} = \operatorname{sgn}(x_i - x_j)$ and $b_{ij} = \operatorname{sgn}(y_i - y_j)$, one
# direction is a weighted cosine,
#
# $$
# \frac{\sum w_{ij}\, a_{ij} b_{ij}}{\sqrt{\sum w_{ij}\, a_{ij}^2 \, \sum w_{ij}\, b_{ij}^2}} ,
# $$
#
# where the items are sorted by $x$, and ties in $x$ by $y$.


# %% tags=["hide-input"]
def cosine(x, y):
    order = np.lexsort((-y, -x))
    a, b, h = signs(x[order]), signs(y[order]), 1 / np.arange(1, len(x) + 1)
    w = np.add.outer(h, h)
    return (w * a * b).sum() / np.sqrt((w * a * a).sum() * (w * b * b).sum())


# %%
counts = np.random.default_rng(seed).integers(4, size=(n_vectors, 2, 20))
with_ties = np.array([weightedtau(a, b).statistic for a, b in counts])
cosines = np.array([(cosine(a, b) + cosine(b, a)) / 2 for a, b in counts])
ranked = [(formula(a, b) + formula(b, a)) / 2 for a, b in counts]
confirm("with ties, the averaged cosine is SciPy's default", cosines, with_ties, wrong=ranked)

# %% [markdown]
# From here on we use `gmtl.weighted_tau`, which gives SciPy's number. It takes a prior and one
# shift, or a whole stack of shifts.

# %%
p = [0.4, 0.3, 0.2, 0.1]
swaps = [[0.3, 0.4, 0.2, 0.1], [0.4, 0.3, 0.1, 0.2]]
top_swapped, bottom_swapped = gmtl.weighted_tau(p, swaps)

# %%
say(
    f"Swapping the two commonest groups gives $\\tau = {top_swapped:.2f}$, and swapping the two "
    f"rarest gives {bottom_swapped:.2f}. Each is one swap, so the difference is the weights' doing."
)
confirm("the library agrees with SciPy", [gmtl.weighted_tau(a, b) for a, b in counts], with_ties)

# %%
gap = np.abs(one_way - default).max()
repaired = np.allclose(averaged, default) and np.allclose(cosines, with_ties)
claim(
    "gmtl-tau-definition",
    "holds" if gap < 1e-9 else "holds with a correction" if repaired else "does not hold here",
    f"With the weights $1/i + 1/j$ the printed formula differs from the authors' statistic by up "
    f"to {gap:.2f}. It matches once both directions are averaged and ties count as zero.",
    f"{2 * n_vectors} random pairs of vectors",
)

# %% [markdown]
# ## Which weights are allowed
#
# The appendix allows any real weights. But a weighted mean of $\pm 1$ is sure to stay between $-1$
# and $1$ only if no weight is negative. The weights $w_{ij} = 4.5 - i - j$ are bounded and
# symmetric, and they take $x = (3, 2, 1)$ and $y = (3, 1, 2)$ out of range.

# %%
extreme = formula(x, np.array([3, 1, 2]), lambda i, j: 4.5 - i - j)
say(f'The "correlation" is then {extreme:.2f}.')
claim(
    "gmtl-tau-weights",
    "holds with a correction" if extreme > 1 >= np.abs(one_way).max() else "holds",
    f"One negative weight gives a correlation of {extreme:.2f}. Weights must be non-negative.",
    "three items, by hand",
)

# %% [markdown]
# ## What τ cannot see
#
# $\tau$ depends on order alone. So it is the same for $q$ as for $\log q$, and it says nothing
# about how much probability has moved. **Total variation**,
# $\frac12 \sum_g |p(g) - q(g)|$ over the groups $g$, measures exactly that. It is also the most by
# which the shift can change any classifier's accuracy.

# %% tags=["hide-input"]
cases = {
    "one group takes nearly all": ([0.4, 0.3, 0.2, 0.1], [0.97, 0.015, 0.01, 0.005]),
    "a near-tie is reversed": ([0.253, 0.251, 0.249, 0.247], [0.247, 0.249, 0.251, 0.253]),
}
rows = [(p, q, gmtl.weighted_tau(p, q), gmtl.total_variation(p, q)) for p, q in cases.values()]
blind = pd.DataFrame(rows, list(cases), ["p", "q", "τ", "total variation"])
show_table(blind, "Two shifts that $\\tau$ and total variation put in opposite orders.")

# %% [markdown]
# By $\tau$, the first is no shift at all and the second is the worst possible. These two were
# built to mislead. How do the two measures compare on the random shifts that the paper uses? Those
# swap some entries of $\log p$ and add noise; [a later chapter](gmtl_shift.ipynb) has the details.
# `gmtl.sample_shifts` draws them. We start from the priors of the garment pairs, with 2 and with 10
# classes a task.

# %%
taus, moved = {}, {}
for grid, name in {"2 × 2": "garments-binary", "10 × 10": "garments"}.items():
    prior = datasets.garment_prior(name)
    shifts = gmtl.sample_shifts(prior, n_shifts, seed)
    taus[grid], moved[grid] = gmtl.weighted_tau(prior, shifts), gmtl.total_variation(prior, shifts)

# %% tags=["hide-input"]
figure, axes = figures.subplots(1, 2, sharex=True, sharey=True)
for ax, grid in zip(axes, taus, strict=True):
    ax.scatter(taus[grid], moved[grid], 9, figures.color("ordered"), alpha=0.35, linewidths=0)
    ax.set(title=f"{grid} groups", xlabel="τ (more severe to the right)", xlim=(1.08, -1.08))
axes[0].set(ylabel="total variation", ylim=(-0.02, 1.02))
show(figure, "Each dot is one random shift of a garment prior, under the two measures.")

# %%
small, large = taus
orders = gmtl.weighted_tau([4, 3, 2, 1], list(permutations(range(4))))
mildest = moved[small][taus[small] == taus[small].max()]
say(
    f"The left panel has stripes because the orders of four groups give only "
    f"{len(set(orders.round(9)))} values of $\\tau$, and each stripe holds large shifts and small. "
    f"On the right, $\\tau$ never falls below ${taus[large].min():.2f}$, since random swaps "
    "scramble a long list but rarely reverse it."
)


def link(grid):
    """The rank correlation of -τ with total variation, and its 95% bootstrap interval."""
    draws = np.random.default_rng(seed).integers(n_shifts, size=(200, n_shifts))
    again = [kendalltau(-taus[grid][rows], moved[grid][rows]).statistic for rows in draws]
    return kendalltau(-taus[grid], moved[grid]).statistic, *np.quantile(again, [0.025, 0.975])


links = {grid: link(grid) for grid in taus}
found = " and ".join(
    f"{value:.2f} ({low:.2f} to {high:.2f}) on {grid} groups"
    for grid, (value, low, high) in links.items()
)
claim(
    "gmtl-tau-severity",
    studies.verdict(
        True if low > 0 else False if high < 0 else None for _, low, high in links.values()
    ),
    "We ask whether shifts with a lower $\\tau$ tend to move more probability: whether the 95% "
    f"interval of the rank correlation of $-\\tau$ with total variation is above 0. It is {found}. "
    "That is a tendency only. One shift made by hand moves "
    f"{blind['total variation'].iloc[0]:.0%} of the probability and has "
    f"$\\tau = {blind['τ'].iloc[0]:.0f}$.",
    f"{n_shifts:,} random shifts of each garment prior",
)

# %% [markdown]
# Neither measure says whether a shift is *harmful*. That depends on whether probability moves to
# groups where the classifier is weak, which is the key to
# [the anomaly of A.5](gmtl_anomaly.ipynb). We keep $\tau$ as the axis, so that our plots can be
# read beside the paper's.
#
# ## Summary

# %%
say(
    f"""
    - $\\tau$ compares the order of the groups in training and at test time, from 1 for the same
      order to −1 for its reverse. Swaps among common groups count most.
    - The printed formula gives the authors' number once we add SciPy's choices: the weights
      $1/i + 1/j$, the mean of both directions, and zero for a tie.
    - $\\tau$ does not say how much probability has moved. Among our mildest shifts of four groups,
      one moved {mildest.max():.0%} of it. Total variation measures that.
    - Neither number says whether a shift will hurt.
    """
)

# %% [markdown]
# ## Exercises
#
# **1.** Compute $T(y, x)$ by hand for the first example, and then $\tau$.
#
# ```{admonition} Solution
# :class: dropdown
# In the order of $y$ the items are 3, 1, 2. The first of these disagrees with both others, with
# weights $9/6$ and $8/6$, and the last pair agrees, with weight $5/6$. So $T(y, x) = -12/22$, and
# $\tau = (-2/11 - 6/11)/2 = -4/11$.
# ```
#
# **2.** GMTL assumes that $q \propto p^{1 - \alpha}$. What is $\tau(p, q)$ for $\alpha = 0.9$, for
# $\alpha = 1$ and for $\alpha = 1.1$? Check with `gmtl.shift_path`.
#
# ```{admonition} Solution
# :class: dropdown
# A positive power keeps the order, so $\tau = 1$. At $\alpha = 1$ every pair is tied in $q$, the
# cosine is $0/0$, and the library returns NaN. A negative power reverses the order, so $\tau = -1$.
# The three distributions are almost the same.
# ```
#
# **3.** Show that a target shift changes a fixed classifier's accuracy by at most the total
# variation.
#
# ```{admonition} Solution
# :class: dropdown
# The change is $\sum_g (q(g) - p(g))\, \text{accuracy}(g)$, and each accuracy lies in $[0, 1]$. The
# sum is largest when the accuracy is 1 wherever $q > p$ and 0 elsewhere. It then equals the total
# excess of $q$ over $p$, which is half of $\sum_g |q(g) - p(g)|$. The same holds for a fall.
# ```
