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
# take the best cell. We write our own version, check it against the library, and then give it the
# two cases that it handles badly: a pair of labels that was never seen, and a user who cares about
# one task only.

# %% tags=["parameters"]
n_examples: int = 2000  # random examples on which the versions are compared
n_labels: int = 300  # training labels from which the sparse prior is counted
seed: int = 0

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals())

# %%
from itertools import product
from textwrap import fill

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from mtlbook import datasets, figures, gmtl
from mtlbook.publish import claim, confirm, say, show, show_table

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
# Without the logarithms, a cell's score is the product of the two heads, divided by a power of the
# prior. Suppose that the main head says $(0.6, 0.4)$ and the auxiliary head $(0.9, 0.1)$.
#
# | Cell $(y, y')$ | Product of heads | Prior | Product / prior |
# |---|---|---|---|
# | (0, 0) | **0.54** | 0.60 | 0.90 |
# | (0, 1) | 0.06 | 0.05 | 1.20 |
# | (1, 0) | 0.36 | 0.10 | **3.60** |
# | (1, 1) | 0.04 | 0.25 | 0.16 |
#
# At $\alpha = 0$ the first cell wins, and at $\alpha = 1$ the third. Read it this way: $y' = 0$ is
# nearly certain, and in training that meant $y = 0$ six times in seven. A main head that still
# gives $y = 1$ as much as 0.4 must have seen good evidence for it.
#
# ## The code


# %%
def rule(log_main, log_aux, prior, alpha):
    scores = log_main[:, :, None] + log_aux[:, None, :] - alpha * np.log(prior)
    best = scores.reshape(len(scores), -1).argmax(axis=1)
    return np.transpose(np.unravel_index(best, prior.shape))


# %%
heads = [np.log([[0.6, 0.4]]), np.log([[0.9, 0.1]])]
prior = np.array([[0.6, 0.05], [0.1, 0.25]])
confirm(
    "the code picks the cells above", [rule(*heads, prior, a)[0] for a in (0, 1)], [[0, 0], [1, 0]]
)

# %% [markdown]
# The three lines do the work of the appendix's three functions. The first builds a table of shape
# (examples, main classes, auxiliary classes) by broadcasting. The second finds each example's best
# cell, and the third turns that cell's number back into two labels.
#
# Mistakes in such code hide in the axes, and a square table conceals them. So we test on tasks with
# 3 and 5 classes, against a search that uses neither logarithms nor broadcasting.

# %%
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
    "prior with no empty cell.",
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
# As $\alpha$ grows, each cell's score rises along a straight line. Its slope is $-\log p(y, y')$,
# so rarer cells rise faster. The prediction is whichever line is on top.

# %% tags=["hide-input"]
grid = np.linspace(0, 1, 101)
figure, ax = figures.subplots()
lines = np.add.outer(heads[0][0], heads[1][0]).reshape(4, 1) - np.outer(np.log(prior), grid)
ax.plot(grid, lines.max(axis=0), color="0.85", linewidth=8, label="the winner")
for cell, line, style in zip(np.ndindex(2, 2), lines, ["-", "--", "-.", ":"], strict=True):
    ax.plot(grid, line, style, label=f"{cell}, prior {prior[cell]}")
ax.set(xlabel="α", ylabel="score", xlim=(0, 1))
ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))
show(figure, "The four scores of the example done by hand.")

# %% [markdown]
# The library draws two uses from this picture. A line that is below the first winner at both ends
# can never win, so `gmtl.predict` skips it; that matters when there are thousands of cells. And the
# prediction changes only where lines cross, so `gmtl.alpha_path` finds every change exactly.

# %%
corners, _ = gmtl.alpha_path(heads, labels=[[1, 0]], prior=prior)
crossing = np.log(0.54 / 0.36) / np.log(0.6 / 0.1)
confirm("the prediction changes where the two lines cross", corners[1], crossing, tolerance=1e-6)

# %% [markdown]
# ## The empty cell
#
# Suppose that one pair of labels never occurred in training, so that its counted prior is zero. Its
# line is then infinitely steep. Take an example about which both heads are almost certain.

# %%
sure = [np.log([[0.99, 0.01]])] * 2
holed = np.array([[0.5, 0.3], [0.2, 0.0]])
with np.errstate(divide="ignore", invalid="ignore"):
    trapped = {alpha: rule(*sure, holed, alpha)[0].tolist() for alpha in (0, 0.01, 1)}
trapped

# %% [markdown]
# The cell that was never seen wins, whatever the heads say. It wins even at $\alpha = 0$, where the
# prior should play no part: $0 \times \infty$ is NaN, and `argmax` takes NaN for the largest value.
# The library refuses such a prior.

# %%
try:
    gmtl.predict(sure, holed, alpha=0)
except ValueError as error:
    print(fill(str(error), 90))

# %% [markdown]
# The cure is to add a **pseudocount** to every cell before normalising, as `gmtl.joint_prior` does.
# The authors' repository has such an argument, though the appendix does not mention it and we could
# not find the value that they used. Ours is 1.

# %%
seen = [[0, 0]] * 50 + [[0, 1]] * 30 + [[1, 0]] * 20
smoothed = gmtl.predict(sure, gmtl.joint_prior(seen, (2, 2), pseudocount=1), [0, 0.01, 1])[:, 0]
confirm("with a pseudocount the heads are believed", smoothed, 0, wrong=list(trapped.values()))

# %%
claim(
    "gmtl-empty-cells",
    "holds with a correction" if trapped[0] != [0, 0] == smoothed[0].tolist() else "holds",
    f"With one empty cell, the steps return that cell, {tuple(trapped[0])}, even at $\\alpha = 0$. "
    "The prior must be positive everywhere.",
    "four cells, by hand",
)

# %% [markdown]
# Smoothing makes the trap finite; it does not remove it. With pseudocount $k$, an empty cell gains
# $\alpha \log\bigl((n + k)/k\bigr)$ on a cell that holds $n$ examples. To see the effect, we count
# a 10 × 10 prior from few labels, so that many cells are empty. The heads are simulated: each sees
# its own label through Gaussian noise.

# %%
truth = datasets.garment_prior("garments")
cells = rng.choice(truth.size, n_labels + n_examples, p=truth.ravel())
known, labels = np.split(np.transpose(np.unravel_index(cells, truth.shape)), [n_labels])
evidence = 2.5 * (2.5 * np.eye(10)[labels.T] + rng.normal(size=(2, n_examples, 10)))
noisy = [log_softmax(evidence[t] + np.log(truth.sum(axis=1 - t)), axis=1) for t in (0, 1)]
empty = np.ones(truth.shape, bool)
empty[*known.T] = False

# %%
pseudocounts, steps = [0.001, 0.1, 1, 10], np.linspace(0, 1, 11)
decided = np.array(
    [gmtl.predict(noisy, gmtl.joint_prior(known, (10, 10), k), steps) for k in pseudocounts]
)
in_empty = empty[decided[..., 0], decided[..., 1]].mean(axis=2)
accuracy = (decided[..., 0] == labels[:, 0]).mean(axis=2)

# %% tags=["hide-input"]
figure, (left, right) = figures.subplots(1, 2, sharex=True)
for k, share, right_share, marker in zip(pseudocounts, in_empty, accuracy, "os^D", strict=True):
    left.plot(steps, share, marker=marker, markersize=4, label=f"{k:g}")
    right.plot(steps, right_share, marker=marker, markersize=4)
left.set(xlabel="α", ylabel="share of predictions in empty cells")
right.set(xlabel="α", ylabel="main-task accuracy, no shift")
left.legend(title="pseudocount")
show(figure, "The same heads and the same labels, with four pseudocounts.")

# %%
say(
    f"Of the 100 cells, {empty.sum()} are empty, and they hold {empty[*labels.T].mean():.0%} of "
    f"the test examples. At $\\alpha = 1$ they receive {in_empty[0, -1]:.0%} of the predictions "
    f"with a pseudocount of {pseudocounts[0]}, and {in_empty[2, -1]:.0%} with {pseudocounts[2]}. "
    "On a sparse grid, a value of $\\alpha$ means little unless the pseudocount is given with it."
)

# %% [markdown]
# ## The best pair is not the best label
#
# The best cell is the right answer when both labels must be correct. But the paper scores the main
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
belief = pd.DataFrame(1 / uneven / (1 / uneven).sum(), ["y = 0", "y = 1"], ["y′ = 0", "y′ = 1"])
total = belief.sum(axis=1)
show_table(belief.assign(total=total).round(3), "The normalised scores, and each row's total.")

# %% [markdown]
# The largest cell is in the first row, and the larger total is in the second. The library offers
# both rules.

# %%
by_cell = gmtl.predict(undecided, uneven, 1, rule="joint")[0, 0]
by_total = gmtl.predict(undecided, uneven, 1, rule="marginal")[0, 0]
confirm("summing out picks the likelier class", by_total, total.argmax(), wrong=by_cell)

# %%
claim(
    "gmtl-joint-argmax",
    "holds with a correction" if total.iloc[by_cell] < total.max() else "holds",
    f"That is so when both labels are scored. For the main task it can pick a class of "
    f"probability {total.iloc[by_cell]:.3f} over one of {total.max():.3f}.",
    "four cells, by hand",
)

# %% [markdown]
# This argument treats the normalised scores as real probabilities under $q$, and
# [the previous chapter](gmtl_derivation.ipynb) showed that they need not be. So summing out can
# also lose. Part I keeps the paper's rule, so that its results can be set beside the paper's.
# [Part III](beyond_rule.ipynb) compares the two.
#
# ## Exercises
#
# **1.** May we pass raw logits in place of log probabilities?
#
# ```{admonition} Solution
# :class: dropdown
# Yes. A head's logits differ from its log probabilities by one constant for each example, which
# raises all of that example's cells equally. Passing *probabilities* is a real mistake, and a
# silent one. That is why `gmtl.Adjuster` makes you declare what the outputs are.
# ```
#
# **2.** As $\alpha$ grows, can an example return to a cell that it has left? To a main label?
#
# ```{admonition} Solution
# :class: dropdown
# Not to a cell: two lines cross only once, and each new winner is steeper than the last. But cells
# share main labels, so a label can return. Try the heads $(0.55, 0.45)$ and $(0.7, 0.3)$ with the
# prior `[[0.15, 0.05], [0.1, 0.7]]`. So accuracy need not be monotone in $\alpha$, which matters
# for [the budget rule](gmtl_budget.ipynb).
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
