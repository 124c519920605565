# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Errata: the GMTL appendix
#
# These are the places where we had to correct or complete the appendix of Makino, Geras and Cho
# (2022) in order to run it, with the most consequential first. Each has a small example that is
# executed when the book is built. Only one is a false statement, and its conclusion stands. The
# rest are missing conditions and limits.
#
# We worked from machine-extracted text of the appendix, without the main paper. The extraction may
# have caused some faults, and the main text may settle others.
#
# Tables of cells have the main label $y$ in rows and the auxiliary label $y'$ in columns.

# %% tags=["parameters"]
tolerance: float = 1e-9  # allowed in the checks against exact fractions

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals())

# %%
from itertools import combinations

import numpy as np
from scipy.stats import norm, weightedtau

from mtlbook import gmtl
from mtlbook.publish import confirm, say, show_table

# %% [markdown]
# ## 1. The posterior does not factorise (A.2)
#
# *An assumption that the paper's own graph breaks.* The derivation replaces $p(y, y' \mid x)$ by
# $p(y \mid x)\, p(y' \mid x)$, and says so. But confounded labels stay dependent unless $x$ settles
# them. The rule then divides out a dependence that the product never held.
#
# Let $x$ carry no information, and let $\alpha = 1$. The test posterior should be uniform. The rule
# prefers the cells that were rare in training, by four to one.

# %%
prior, uniform = np.array([[0.4, 0.1], [0.1, 0.4]]), np.full((2, 2), 0.25)
product = np.outer(prior.sum(axis=1), prior.sum(axis=0))
exact, printed = np.exp(gmtl.reweight(np.log([prior, product]), prior, uniform))
confirm("only the joint posterior gives 1/4", exact, uniform, tolerance=tolerance, wrong=printed)
printed

# %% [markdown]
# It matters with informative inputs too. Here both heads are perfect, and the test distribution is
# the one that $\alpha = 1$ assumes.

# %%
model = gmtl.GaussianExample([[0.6, 0.05], [0.1, 0.25]], separation=0.7)
heads, joint = model.log_probs(model.points), model.log_joint(model.points)
before, after = model.accuracy(gmtl.predict(heads, model.prior, [0, 1]), uniform)
best = model.accuracy(gmtl.predict_joint(joint, model.prior, 1), uniform)
confirm("only the joint posterior is optimal", best, norm.cdf(0.7), tolerance=1e-3, wrong=after)

# %%
say(
    f"Accuracy is {before:.3f} at $\\alpha = 0$ and {after:.3f} at $\\alpha = 1$, where the joint "
    f"posterior gives {best:.3f}."
)

# %% [markdown]
# **Repair:** model $p(y, y' \mid x)$ with one softmax over the cells. See
# [Where the rule comes from](gmtl_derivation.ipynb).
#
# ## 2. An empty cell wins every example (A.3)
#
# *A missing condition.* If a pair of labels has prior 0, its score is $+\infty$ for every
# $\alpha > 0$. At $\alpha = 0$ it is NaN, which `numpy.argmax` also picks. Below, both heads give
# 0.99 to class 0, so cell 0 should win.

# %%
log_joint, counts = np.log(np.outer([0.99, 0.01], [0.99, 0.01])), np.array([[5, 3], [2, 0]])
with np.errstate(divide="ignore", invalid="ignore"):
    raw = [np.argmax(log_joint - alpha * np.log(counts / 10)) for alpha in (0, 0.5)]
smoothed = [np.argmax(log_joint - alpha * np.log((counts + 1) / 14)) for alpha in (0, 0.5)]
confirm("the empty cell, number 3, wins at both values of $\\alpha$", raw, [3, 3], wrong=smoothed)

# %% [markdown]
# **Repair:** add a positive pseudocount, and report it. The authors' repository has an argument for
# one. See [The rule in a few lines](gmtl_rule.ipynb).
#
# ## 3. The best pair does not give the best main label (A.2, A.3)
#
# *A missing condition.* The argmax over pairs is optimal when both labels must be right, but the
# experiments score the main task alone. With undecided heads and $\alpha = 1$, the best cell below
# has $y = 0$, although $y = 1$ has probability $9/17$.

# %%
heads, prior = [np.log([[0.5, 0.5]])] * 2, np.array([[0.15, 0.45], [0.2, 0.2]])
belief = (1 / prior).sum(axis=1) / (1 / prior).sum()
paired, summed = (gmtl.predict(heads, prior, 1, rule)[0, 0] for rule in ("joint", "marginal"))
confirm(
    "the best pair's main label has probability 8/17",
    belief[paired],
    8 / 17,
    tolerance=tolerance,
    wrong=belief[summed],
)

# %% [markdown]
# **Repair:** sum over the auxiliary label before the argmax. With a correct posterior, no other
# rule does better on the main task. See [The rule in a few lines](gmtl_rule.ipynb).
#
# ## 4. The printed τ is not the one computed (A.1)
#
# *An incomplete definition.* The formula names no weights, no direction for the ranks and no rule
# for ties. The authors' code calls SciPy's `weightedtau`. That uses the weights $1/i + 1/j$, with
# rank 1 for the largest value, and averages the formula over both orders of its arguments.


# %%
def formula(x, y, weight=lambda i, j: 1 / i + 1 / j):
    ranked = enumerate(np.array(y)[np.argsort(x)[::-1]], start=1)
    terms = [(np.sign(a - b), weight(i, j)) for (i, a), (j, b) in combinations(ranked, 2)]
    agreement, weights = np.transpose(terms)
    return np.average(agreement, weights=weights)


x, y = [3, 2, 1], [2, 1, 3]
both = [formula(x, y), formula(y, x)]
confirm("the two orders give $-2/11$ and $-6/11$", both, [-2 / 11, -6 / 11], tolerance=tolerance)
confirm("SciPy gives their mean", np.mean(both), weightedtau(x, y).statistic, wrong=both[0])

# %% [markdown]
# With a tie, the formula depends on how it is broken. And the appendix allows any real weights, but
# a negative one can take the result outside $[-1, 1]$.

# %%
broken = [formula([2, 1 + nudge, 1], [3, 2, 1]) for nudge in (1e-9, -1e-9)]
confirm("the two ways to break a tie give 1 and 6/11", broken, [1, 6 / 11], tolerance=tolerance)
negative = formula(x, [3, 1, 2], lambda i, j: 4.5 - i - j)
confirm("the weights $4.5 - i - j$ give 5/3", negative, 5 / 3, tolerance=tolerance)

# %% [markdown]
# **Repair:** state SciPy's definition. See [Measuring a shift](gmtl_tau.ipynb).
#
# ## 5. τ measures order, not the size of a shift (A.5, A.8)
#
# *A limit.* The appendix reads $\tau = 1$ as the mildest shift and $\tau = -1$ as the most severe.
# The first shift below moves more than half of the probability, and the second almost none.

# %%
large = [0.4, 0.3, 0.2, 0.1], [0.97, 0.015, 0.01, 0.005]
slight = [0.253, 0.251, 0.249, 0.247], [0.247, 0.249, 0.251, 0.253]
measures = [(gmtl.weighted_tau(p, q), gmtl.total_variation(p, q)) for p, q in (large, slight)]
confirm(
    "($\\tau$, total variation) is (1, 0.57) and (−1, 0.008)",
    measures,
    [(1, 0.57), (-1, 0.008)],
    tolerance=tolerance,
)

# %% [markdown]
# Nor does $\tau$ say whether probability moves to hard cells or to easy ones, so accuracy can rise
# with severity. **Repair:** report total variation and per-cell accuracies too. See
# [Measuring a shift](gmtl_tau.ipynb) and [the anomaly](gmtl_anomaly.ipynb).
#
# ## 6. The values of α within a budget can have gaps (A.6)
#
# *A trap, and a missing unit.* The appendix takes the largest $\alpha$ of a grid that meets the
# budget, which is well defined. But accuracy can fall and then recover, so a search that stops at
# the first failure, or bisects, can give another answer. Two validation examples and one task are
# enough.

# %%
alphas, head = np.arange(11) / 10, np.log([[0.55, 0.45], [0.7, 0.3]])
accuracy = (gmtl.predict([head], [0.8, 0.2], alphas)[:, :, 0] == [0, 1]).mean(axis=1)
stopped = alphas[np.argmax(accuracy < accuracy[0]) - 1]
confirm("the whole grid gives 1", gmtl.select_alpha(alphas, accuracy, budget=0), 1, wrong=stopped)
accuracy

# %% [markdown]
# With two tasks, even a single example can lose its main label and regain it.

# %%
heads = [np.log([[0.55, 0.45]]), np.log([[0.7, 0.3]])]
answers = gmtl.predict(heads, [[0.15, 0.05], [0.1, 0.7]], [0, 0.7, 1])[:, 0, 0]
confirm("the main label is 0, 1 and 0 at $\\alpha$ = 0, 0.7 and 1", answers, [0, 1, 0])

# %% [markdown]
# The appendix leaves open whether the budget is in points or is a fraction of the accuracy.
# **Repair:** state the unit (ours is points), and scan every $\alpha$, as the appendix does. See
# [the budget rule](gmtl_budget.ipynb).
#
# ## 7. A constant is added, not multiplied (A.2)
#
# *False as printed, with a correct conclusion.* The line $\log q \propto (1 - \alpha) \log p$
# should read $\log q = (1 - \alpha) \log p - \log Z$, where $Z = \sum p^{1 - \alpha}$. For
# $p = (0.8, 0.2)$ and $\alpha = 1/2$, $q$ is $(2/3, 1/3)$, and the ratio of the logarithms differs
# between the cells.

# %%
log_p, log_q = np.log([0.8, 0.2]), np.log(gmtl.shift_path([0.8, 0.2], 0.5))
spread = np.ptp(log_q - log_p / 2)
confirm("the difference is constant", spread, 0, tolerance=tolerance, wrong=np.ptp(log_q / log_p))
log_q / log_p

# %% [markdown]
# The brace under Eq. (1) drops the same constant, and in our copy the equation's second line
# repeats its first. Neither changes a prediction. See
# [Where the rule comes from](gmtl_derivation.ipynb).
#
# ## 8. The lead of cross-stitch networks is mostly within the spread (A.4)
#
# *Weak evidence.* The appendix says that cross-stitch networks (CSN) beat separate networks (NPS)
# on most tasks. That is true of the printed means. But it does not say what the ± figures are, and
# the ranges that they mark mostly overlap.

# %%
tables = gmtl.paper_tables().pivot(index=["main", "auxiliary"], columns="method")
lead = (tables["accuracy", "csn"] - tables["accuracy", "nps"]).round(3)
spreads = (tables["spread", "csn"] + tables["spread", "nps"]).round(3)
found = [(lead > 0).sum(), (lead == 0).sum(), (lead > spreads).sum()]
confirm("CSN leads in six rows, ties in two, and is clear of NPS in one", found, [6, 2, 1])

# %% tags=["hide-input"]
show_table(
    lead.to_frame("CSN less NPS").assign(**{"sum of the two ±": spreads}).reset_index(),
    "From the paper's Tables 1 to 4. These are the paper's numbers, not our runs.",
)

# %% [markdown]
# If the ± figures are standard deviations over seeds, overlapping ranges do not rule out a real
# difference; the tables alone cannot settle it. See [our own comparison](gmtl_accuracy.ipynb).
