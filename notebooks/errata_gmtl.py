# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Errata: the GMTL appendix
#
# The appendix of Makino, Geras and Cho (2022) has one statement that is false as printed: a loose
# "∝", which changes no result. This page keeps it apart from three other things: conditions that
# the text leaves out, remarks of our own, and damage to our copy. The examples are executed when
# the book is built.
#
# We worked from machine-extracted text of the appendix, without the main paper, which may well
# supply what we call missing.
#
# A *group* is one pair $(y, y')$ of a main and an auxiliary label. We list four groups in the order
# (0, 0), (0, 1), (1, 0), (1, 1).

# %% tags=["parameters"]
tolerance: float = 1e-9  # allowed in the checks against exact fractions

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), tolerance="(0, 0.0588)")  # past 1/17, a wrong answer would pass

# %%
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import norm, weightedtau

from mtlbook import gmtl
from mtlbook.publish import confirm, say, show_table

# %% [markdown]
# ## False as printed
#
# ### 1. A constant is added, not multiplied (A.2)
#
# The line $\log q \propto (1 - \alpha) \log p$ should read $\log q = (1 - \alpha) \log p - \log Z$,
# where $Z = \sum p^{1 - \alpha}$. Read literally, it says that $\log q / \log p$ is the same in
# every group. Take $p = (0.8, 0.2)$ and $\alpha = 1/2$, so that $q = (2/3, 1/3)$.

# %% tags=["hide-input"]
log_p, log_q = np.log([0.8, 0.2]), np.log(gmtl.shift_path([0.8, 0.2], 0.5))
ratio, difference = log_q / log_p, log_q - log_p / 2
show_table(
    pd.DataFrame(
        [ratio, difference],
        ["as printed: log q ÷ log p", "corrected: log q − ½ log p"],
        ["first group", "second group"],
    ).round(3),
    "What each version says is the same in both groups. Only the corrected one is.",
)
confirm(
    "the difference is constant", np.ptp(difference), 0, tolerance=tolerance, wrong=np.ptp(ratio)
)

# %% [markdown]
# The brace under Eq. (1) drops the same constant. The conclusion, $q \propto p^{1 - \alpha}$, is
# right. See [Where the rule comes from](gmtl_derivation.ipynb).
#
# ## Missing conditions
#
# Nothing here is false. In each place, a reader who implements the appendix needs something that it
# does not say.
#
# ### 2. The prior must have no empty group (A.3)
#
# If a group has prior 0, its score is $+\infty$ for every $\alpha > 0$. At $\alpha = 0$ it is NaN,
# which `numpy.argmax` also picks. Let the groups have 5, 3, 2 and 0 training examples, and let both
# heads give 0.99 to class 0, so that (0, 0) should win.

# %%
log_joint, counts = np.log(np.outer([0.99, 0.01], [0.99, 0.01])), np.array([[5, 3], [2, 0]])
with np.errstate(divide="ignore", invalid="ignore"):
    raw = [np.argmax(log_joint - alpha * np.log(counts / 10)) for alpha in (0, 0.5)]
smoothed = [np.argmax(log_joint - alpha * np.log((counts + 1) / 14)) for alpha in (0, 0.5)]
confirm("the empty group wins, at $\\alpha = 0$ and at 0.5", raw, [3, 3], wrong=smoothed)

# %% [markdown]
# **What to do:** add a positive pseudocount to every group, and report it. The authors' repository
# has an argument for one. See [The rule in a few lines](gmtl_rule.ipynb).
#
# ### 3. The best pair is optimal when both labels are scored (A.2, A.3)
#
# The experiments score the main task alone, and for that the best group need not hold the best
# label. Take undecided heads, the prior $(0.15, 0.45, 0.2, 0.2)$ and $\alpha = 1$. The best group
# has $y = 0$, although $y = 1$ has probability $9/17$.

# %%
heads, prior = [np.log([[0.5, 0.5]])] * 2, np.array([[0.15, 0.45], [0.2, 0.2]])
belief = (1 / prior).sum(axis=1) / (1 / prior).sum()
paired, summed = (gmtl.predict(heads, prior, 1, rule)[0, 0] for rule in ("joint", "marginal"))
confirm(
    "the best group's main label has probability 8/17",
    belief[paired],
    8 / 17,
    tolerance=tolerance,
    wrong=belief[summed],
)

# %% [markdown]
# **What to do:** sum over the auxiliary label before the argmax. If the scores are the true
# probabilities, no other rule does better on the main task. See
# [The rule in a few lines](gmtl_rule.ipynb).
#
# ### 4. τ needs its weights, its direction and a rule for ties (A.1)
#
# The formula names none of the three. The authors' code calls SciPy's `weightedtau`. That uses the
# weights $1/i + 1/j$, with rank 1 for the largest value, and averages the formula over both orders
# of its arguments. Take $x = (3, 2, 1)$ and $y = (2, 1, 3)$.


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
# With a tie, as in $x = (2, 1, 1)$ against $y = (3, 2, 1)$, the formula depends on how it is
# broken. And the appendix allows any real weights, but a negative one can take the result outside
# $[-1, 1]$, as it does for $x = (3, 2, 1)$ and $y = (3, 1, 2)$.

# %%
broken = [formula([2, 1 + nudge, 1], [3, 2, 1]) for nudge in (1e-9, -1e-9)]
confirm("the two ways to break the tie give 1 and 6/11", broken, [1, 6 / 11], tolerance=tolerance)
negative = formula(x, [3, 1, 2], lambda i, j: 4.5 - i - j)
confirm("the weights $4.5 - i - j$ give 5/3", negative, 5 / 3, tolerance=tolerance)

# %% [markdown]
# **What to do:** use SciPy's definition. See [Measuring a shift](gmtl_tau.ipynb).
#
# ### 5. The budget needs a unit (A.6)
#
# The appendix chooses the largest $\alpha$ that loses no more than a *budget* of validation
# accuracy. It leaves open whether the budget is in points or is a fraction of the accuracy. Ours is
# in points. See [the budget rule](gmtl_budget.ipynb).
#
# ## Our remarks
#
# These are no faults of the text. They are limits of the method or of its evidence, which a user
# should know.
#
# ### 6. The stated assumption can be costly (A.2)
#
# The derivation replaces $p(y, y' \mid x)$ by $p(y \mid x)\, p(y' \mid x)$, and says so. But
# confounded labels stay dependent unless $x$ settles them. The rule then divides out a dependence
# that the product never held. Of all the entries here, this one matters most in practice.
#
# Let $x$ carry no information, and let $\alpha = 1$. Every group should then be equally likely. The
# rule prefers those that were rare in training.

# %% tags=["hide-input"]
prior, uniform = np.array([[0.4, 0.1], [0.1, 0.4]]), np.full((2, 2), 0.25)
product = np.outer(prior.sum(axis=1), prior.sum(axis=0))
exact, printed = np.exp(gmtl.reweight(np.log([prior, product]), prior, uniform))
show_table(
    pd.DataFrame(
        np.reshape([prior, printed, exact], (3, 4)),
        ["prior", "with the assumption", "without it"],
        [str(group) for group in np.ndindex(2, 2)],
    ),
    "Each group's probability in training, and then after the rule.",
)
confirm("without it, every group gets 1/4", exact, uniform, tolerance=tolerance, wrong=printed)

# %% [markdown]
# It matters with informative inputs too. In a Gaussian example, both heads are perfect, and the
# test distribution is the one that $\alpha = 1$ assumes.

# %%
model = gmtl.GaussianExample([[0.6, 0.05], [0.1, 0.25]], separation=0.7)
heads, joint = model.log_probs(model.points), model.log_joint(model.points)
before, after = model.accuracy(gmtl.predict(heads, model.prior, [0, 1]), uniform)
best = model.accuracy(gmtl.predict_joint(joint, model.prior, 1), uniform)
say(
    f"Accuracy is {before:.3f} at $\\alpha = 0$ and {after:.3f} at $\\alpha = 1$. Without the "
    f"assumption it is {best:.3f}."
)
confirm("the last is the best possible", best, norm.cdf(0.7), tolerance=1e-3, wrong=after)

# %% [markdown]
# **What to do:** model $p(y, y' \mid x)$ with one softmax over the groups. See
# [Where the rule comes from](gmtl_derivation.ipynb).
#
# ### 7. τ measures order, not the size of a shift (A.5, A.8)
#
# The appendix reads $\tau = 1$ as the mildest shift and $\tau = -1$ as the most severe. But the
# share of the probability that a shift moves, its *total variation*, can tell another story.

# %% tags=["hide-input"]
large = [0.4, 0.3, 0.2, 0.1], [0.97, 0.015, 0.01, 0.005]
slight = [0.253, 0.251, 0.249, 0.247], [0.247, 0.249, 0.251, 0.253]
rows = [(p, q, gmtl.weighted_tau(p, q), gmtl.total_variation(p, q)) for p, q in (large, slight)]
measures = pd.DataFrame(rows, columns=["p", "q", "τ", "total variation"])
show_table(measures, "A large shift that keeps the order, and a slight one that reverses it.")
by_hand = [(1, 0.57), (-1, 0.008)]
confirm("both rows match the sums by hand", measures.iloc[:, 2:], by_hand, tolerance=tolerance)

# %% [markdown]
# Nor does $\tau$ say whether probability moves to hard groups or to easy ones, so accuracy can rise
# with severity, as the authors themselves report in A.5.
#
# **What to do:** report total variation and each group's accuracy too. See
# [Measuring a shift](gmtl_tau.ipynb) and [the anomaly](gmtl_anomaly.ipynb).
#
# ### 8. The values of α within a budget can have gaps (A.6)
#
# The appendix takes the largest $\alpha$ of a grid that meets the budget, which is well defined.
# But accuracy can fall and then recover, so a search that stops at the first failure, or bisects,
# can give another answer. One task with the prior $(0.8, 0.2)$ and two validation examples are
# enough. The head gives class 1 a probability of 0.45 for an example of class 0, and of 0.3 for an
# example of class 1.

# %% tags=["hide-input"]
alphas, head = np.arange(11) / 10, np.log([[0.55, 0.45], [0.7, 0.3]])
accuracy = (gmtl.predict([head], [0.8, 0.2], alphas)[:, :, 0] == [0, 1]).mean(axis=1)
stopped = alphas[np.argmax(accuracy < accuracy[0]) - 1]
stretches = pd.Series(alphas).groupby(np.cumsum(np.diff(accuracy, prepend=0) != 0))
spans = [f"{own.min():g} to {own.max():g}" for _, own in stretches]
show_table(
    pd.DataFrame({"α": spans, "accuracy": [accuracy[own.index[0]] for _, own in stretches]}),
    "Validation accuracy along the grid.",
)
confirm(
    "with a budget of 0, the appendix's rule gives $\\alpha = 1$",
    gmtl.select_alpha(alphas, accuracy, budget=0),
    1,
    wrong=stopped,
)

# %% [markdown]
# With two tasks, even a single example can lose its main label and regain it. Take the heads
# $(0.55, 0.45)$ and $(0.7, 0.3)$, and the prior $(0.15, 0.05, 0.1, 0.7)$.

# %%
heads = [np.log([[0.55, 0.45]]), np.log([[0.7, 0.3]])]
answers = gmtl.predict(heads, [[0.15, 0.05], [0.1, 0.7]], [0, 0.7, 1])[:, 0, 0]
confirm("the main label is 0, 1 and 0 at $\\alpha$ = 0, 0.7 and 1", answers, [0, 1, 0])

# %% [markdown]
# **What to do:** scan every $\alpha$, as the appendix does. See
# [the budget rule](gmtl_budget.ipynb).
#
# ### 9. The lead of cross-stitch networks is mostly within the spread (A.4)
#
# The appendix says that cross-stitch networks (CSN) beat separate networks (NPS) on most tasks.
# That is true of the printed means. But it does not say what the ± figures are, and the ranges that
# they mark mostly overlap.

# %% tags=["hide-input"]
tables = gmtl.paper_tables().pivot(index=["main", "auxiliary"], columns="method")
lead = (tables["accuracy", "csn"] - tables["accuracy", "nps"]).round(3)
spreads = (tables["spread", "csn"] + tables["spread", "nps"]).round(3)
show_table(
    lead.to_frame("CSN less NPS").assign(**{"sum of the two ±": spreads}).reset_index(),
    "From the paper's Tables 1 to 4. These are the paper's numbers, not our runs.",
)
found = [(lead > 0).sum(), (lead == 0).sum(), (lead > spreads).sum()]
confirm("CSN leads in six rows, ties in two, and is clear of NPS in one", found, [6, 2, 1])

# %% [markdown]
# If the ± figures are standard deviations over seeds, overlapping ranges do not rule out a real
# difference; the tables alone cannot settle it. See [our own comparison](gmtl_accuracy.ipynb).
#
# ## Likely damage to our copy
#
# In our text, the second line of Eq. (1) repeats the first. The extraction may have caused that,
# and the derivation reads correctly without the line.
#
# ## Summary
#
# - The one false statement is a loose "∝", and the conclusion that follows it is right.
# - To implement the appendix, add a pseudocount to the prior, take SciPy's definition of $\tau$,
#   and give the budget a unit.
# - The rule is optimal for the pair of labels, under an assumption that the appendix states. For
#   the main label alone, or where the assumption fails, another rule can do better.
# - $\tau$ measures how far a shift reorders the groups, and not how large or how harmful it is.
