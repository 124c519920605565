# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {n_repeats: 2}
# ---

# %% [markdown]
# # One formulation, seven models
#
# You have eight small data sets, each too small to learn from alone, and you suspect that some of
# them are alike. Many methods exist for sharing among such tasks. *Learning to Multitask* (L2MT;
# Zhang, Wei and Yang, 2018) begins by observing that a good number of them are one method: they
# differ only in how they choose a small matrix $\Omega$ that says which tasks resemble which.
# Choosing a model is then choosing a matrix, and a program can learn to do it.
#
# We go through the seven models in Table 1 of the paper's supplement, and then try them on tasks
# whose relations we planted. The factors $\lambda_1/2$ and $\lambda_2$ below are our
# reconstruction, which two of the supplement's formulas bear out.

# %% tags=["parameters"]
n_train: int = 20  # training examples a task; as many again are for validation
n_features: int = 12
noise: float = 0.7  # standard deviation of the labels' noise
n_repeats: int = 6  # independent draws of the planted tasks
seed: int = 0

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), n_train=2, n_features=1, noise=0, n_repeats=1, seed=0)

# %%
from functools import partial

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.stats import multivariate_normal, t
from sklearn.covariance import graphical_lasso
from sklearn.linear_model import Lasso
from tqdm import tqdm

from mtlbook import figures, l2mt, studies
from mtlbook.publish import claim, confirm, say, show, show_table

rng = np.random.default_rng(seed)

# %% [markdown]
# ## Two tasks, by hand
#
# Give each of two tasks one example, $x = 1$ with label $y_i$, and one weight $w_i$. Fit both at
# once, by minimising $\lVert w - y \rVert^2 + w^\top \Omega^{-1} w$ with
#
# $$
# \Omega = \begin{pmatrix} 1 & c \\ c & 1 \end{pmatrix}.
# $$
#
# Setting the gradient to zero gives $w = \Omega (\Omega + I)^{-1} y$. Let the first task see the
# label 3, and the second the label 0.


# %%
def by_hand(c):
    omega = np.array([[1, c], [c, 1]])
    return omega @ np.linalg.solve(omega + np.eye(2), [3, 0])


# %% tags=["hide-input"]
weights = pd.DataFrame([[c, *by_hand(c)] for c in (-1, 0, 0.5, 1)], columns=["c", "w1", "w2"])
show_table(weights, "The two weights as the covariance $c$ of the tasks varies.")

# %% [markdown]
# With $c = 0$ the second task ignores the first. With $c > 0$ it borrows some of the first task's
# evidence, and with $c < 0$ it borrows the opposite. At $c = 1$ the two weights are forced to be
# equal: the tasks are pooled. So $\Omega$ acts as the covariance of a Gaussian prior on the
# weights, and we call it the *task covariance*.
#
# ## Problem (1)
#
# Now take $m$ tasks. Task $i$ has $n_i$ examples in $\mathbb{R}^d$, weights $w_i$ and a bias $b_i$.
# The weights are the columns of a $d \times m$ matrix $W$. With a loss $\ell$, and over all $W$,
# $b$ and positive semidefinite $\Omega$, minimise
#
# $$
# \begin{aligned}
# &\sum_{i=1}^m \frac{1}{n_i} \sum_{j=1}^{n_i} \ell\big(w_i^\top x_j^i + b_i,\; y_j^i\big) \\
# &+ \frac{\lambda_1}{2} \operatorname{tr}\big(W \Omega^{-1} W^\top\big) + \lambda_2\, g(\Omega) .
# \qquad (1)
# \end{aligned}
# $$
#
# Left alone, $\Omega$ would grow without bound and switch the penalty off. The function $g$
# prevents that, and each choice of $g$ is a model. A constraint is a $g$ that is zero where the
# constraint holds and infinite elsewhere. Here are the seven, under their names in `mtlbook.l2mt`.
#
# | Row | $g(\Omega)$ |
# |---|---|
# | `Graph` | $\Omega^{-1} = L$, a Laplacian |
# | `Clustered` | $\operatorname{tr}\Omega = a$, and $bI \preceq \Omega \preceq cI$ |
# | `GraphicalLasso` | $\frac{d\lambda_1}{2\lambda_2}\ln\det\Omega$ plus $\Vert\Omega^{-1}\Vert_1$ |
# | `SparseCovariance` | $\lVert\Omega\rVert_1$ |
# | `Schatten` | $\operatorname{tr}\Omega^r$ |
# | `SquaredSchatten` | $\operatorname{tr}\Omega^r \le 1$ |
# | `SparseCombination` | $\lVert A\rVert_1$, where $\Omega^{-1}$ is $(I - A)(I - A)^\top$ |
#
# Problem (1) is convex, except for the graphical lasso, the sparse combination and $r < 1$.
#
# To understand a row, freeze $W$ and ask which $\Omega$ it picks. That is the *Ω-step*, and each
# class has it as the method `step`. It takes one row of weights a task, which is $W^\top$, and
# returns the best `covariance` and the `value` of the two penalties there. We check each row on one
# random $W$, with $\lambda_1 = \lambda_2 = 1$ unless we say otherwise. The general solver CVXPY is
# our independent judge.

# %% tags=["hide-input"]
d, m = 6, 4
W = 1 + rng.normal(size=(d, m)) / 2  # four tasks with something in common
I, Omega = np.eye(m), cp.Variable((m, m), symmetric=True)  # noqa: E741


def judge(g=0, constraints=()):
    """The least value of the two penalties for this W."""
    cost = cp.matrix_frac(W.T, Omega) / 2 + g
    return cp.Problem(cp.Minimize(cost), list(constraints)).solve("CLARABEL")


# %% [markdown]
# ## Graph: similar tasks get similar weights
#
# Suppose that you know a similarity $s_{ij} = s_{ji} \ge 0$ for each pair of tasks. The natural
# penalty is $\sum_{ij} s_{ij} \lVert w_i - w_j \rVert^2$. The supplement says that this is the
# trace in (1) when $\Omega^{-1}$ is the graph's Laplacian,
# $L = \operatorname{diag}(s\mathbf{1}) - s$. It is twice that trace, because the sum meets every
# pair twice.

# %%
s = rng.random((m, m))
s = s + s.T
L = np.diag(s.sum(axis=1)) - s
pairs = sum(s[i, j] * np.sum((W[:, i] - W[:, j]) ** 2) for i in range(m) for j in range(m))
trace = np.trace(W @ L @ W.T)
confirm(r"the pairwise sum is $2\operatorname{tr}(W L W^\top)$", 2 * trace, pairs, wrong=trace)

# %% [markdown]
# The factor is harmless, since $\lambda_1$ absorbs it. A second point is not. Adding one vector to
# every $w_i$ changes no difference, so $L\mathbf{1} = 0$ and the $L^{-1}$ of Table 1 does not
# exist. The library uses $\Omega^{-1} = L + \varepsilon I$, which puts a small ridge on what all
# tasks have in common.

# %%
charged, ridged = l2mt.Graph(s, ridge=0.1).step(W.T).value, pairs / 4 + 0.1 / 2 * np.sum(W**2)
confirm("`Graph` charges the pairwise sum plus a ridge", charged, ridged, wrong=trace / 2)
claim(
    "l2mt-graph-row",
    "holds" if np.isclose(pairs, trace) else "holds with a correction",
    f"The sum is {pairs / trace:.0f} times the trace, and $L$ has rank "
    f"{np.linalg.matrix_rank(L)} of {m}, so it needs a ridge before it can be inverted.",
    "random weights and similarities",
)

# %% [markdown]
# ## Clustered: k-means on the tasks
#
# Split the tasks into clusters, and let $M$ be the matrix that replaces each task's weights by its
# cluster's mean. Put $\Omega = b(I - M) + cM$ with $b < c$. The trace then charges $1/b$ for the
# spread within clusters, which is the objective of k-means, and only $1/c$ for the means
# themselves.

# %%
b, c = 0.2, 1.8
M = np.kron(np.eye(2), np.full((2, 2), 1 / 2))  # the clusters {1, 2} and {3, 4}
within, between = np.sum((W - W @ M) ** 2), np.sum((W @ M) ** 2)
partition = np.trace(W @ np.linalg.inv(b * (I - M) + c * M) @ W.T)
split, swapped = within / b + between / c, within * b + between * c
confirm("the trace splits into k-means' two sums of squares", split, partition, wrong=swapped)

# %% [markdown]
# Searching all partitions is hard. But each such $\Omega$ has its eigenvalues in $[b, c]$, and with
# two clusters its trace is $a = 2c + (m-2)b$. Jacob et al. (2008) keep only those two facts, which
# describe a convex set. It is empty unless $mb \le a \le mc$, a condition that Table 1 leaves out.

# %%
a = 2 * c + (m - 2) * b
relaxed = l2mt.Clustered(a, b, c).step(W.T).value
best = judge(constraints=[cp.trace(Omega) == a, Omega >> b * I, Omega << c * I])
confirm("the clustered step matches CVXPY", relaxed, best, tolerance=1e-6, wrong=partition / 2)

# %% [markdown]
# Does the relaxed step still find clusters? We plant two: each task gets one of two random centres,
# plus noise a fifth as large. The step is not told which. It has found them if every entry of
# $\Omega$ within a cluster is above every entry between clusters.


# %%
def finds_clusters(planter, spread):
    cluster = planter.permutation([0, 0, 1, 1])
    weights = spread * planter.normal(size=(2, 20))[cluster] + planter.normal(size=(m, 20)) / 5
    omega, same = l2mt.Clustered(a, b, c).step(weights).covariance, cluster[:, None] == cluster
    return omega[same].min() > omega[~same].max()


planter = np.random.default_rng(seed)
found, by_luck = ([finds_clusters(planter, spread) for _ in range(100)] for spread in (1, 0))
recovery = (
    f"Ω finds the two planted clusters in {sum(found)} of {len(found)} draws. With the noise alone "
    f"and no centres, it passes the same test in {sum(by_luck)}."
)
say(recovery)
claim(
    "l2mt-clustered-row",
    studies.verdict(found),
    f"{recovery} The constraints need $mb \\le a \\le mc$.",
    "four tasks with 20 planted weights each",
)

# %% [markdown]
# ## Graphical lasso: few direct links
#
# Take the prior seriously: each of the $d$ rows of $W$ is a draw from $N(0, \Omega)$. Its negative
# log-likelihood holds both the trace and a term $\frac{d}{2}\ln\det\Omega$, which explains the odd
# coefficient in this row's $g$. The $\ell_1$ norm then sets entries of $\Omega^{-1}$ to zero. A
# zero there means that two tasks are independent, given the others.

# %%
lambda2 = 0.1
omega, value = l2mt.GraphicalLasso().step(W.T, 1, lambda2)
surprise = -multivariate_normal(cov=omega).logpdf(W).sum() - d * m / 2 * np.log(2 * np.pi)
total = surprise + lambda2 * np.abs(np.linalg.inv(omega)).sum()
confirm("the penalties are that likelihood term plus the norm", total, value, wrong=surprise)

# %% [markdown]
# So this step is the graphical lasso of statistics. scikit-learn's version leaves the diagonal out
# of the norm, and adding the penalty to the sample covariance's diagonal makes up for that.

# %%
alpha, tight = 2 * lambda2 / d, {"tol": 1e-8, "enet_tol": 1e-12, "max_iter": 1000}
theirs = graphical_lasso(W.T @ W / d + alpha * I, alpha, **tight)[0]
unshifted = graphical_lasso(W.T @ W / d, alpha, **tight)[0]
confirm("the step matches scikit-learn's", theirs, omega, tolerance=1e-4, wrong=unshifted)
inverses = [np.linalg.inv(l2mt.GraphicalLasso().step(W.T, 1, each)[0]) for each in (0.001, 100)]
zeros = np.sum(np.abs(inverses) < 1e-9, axis=(1, 2))
claim(
    "l2mt-graphical-lasso-row",
    "holds" if zeros[1] > zeros[0] else "does not hold here",
    f"The step is the graphical lasso. A weak $\\lambda_2$ leaves {zeros[0]} zeros in "
    f"$\\Omega^{{-1}}$, and a strong one {zeros[1]}.",
    "random weights",
)

# %% [markdown]
# ## Sparse: a row that cannot share
#
# With many tasks, most pairs are probably unrelated, so why not make $\Omega$ itself sparse? Try
# $g = \lVert\Omega\rVert_1$ on two tasks whose weights are almost the same.

# %%
twins = np.array([[1, 0], [0.99, np.sqrt(1 - 0.99**2)]])  # unit vectors with cosine 0.99
omega = l2mt.SparseCovariance().step(twins, lambda1=2).covariance

# %%
say(f"The relation that it finds is $\\Omega_{{12}} = {omega[0, 1]:g}$.")

# %% [markdown]
# No $W$ does better. Start at $\Omega \propto \operatorname{diag}(\lVert w_i \rVert)$. Each unit
# that $\Omega_{ij}$ moves from zero saves $\lambda_2 \lvert\cos(w_i, w_j)\rvert$ in the trace, and
# costs $\lambda_2$ in the norm. A cosine never exceeds 1, and the step is convex, so the diagonal
# matrix is optimal. What remains is $\sqrt{2\lambda_1\lambda_2} \sum_i \lVert w_i \rVert$, one
# separate penalty for each task.

# %%
printed = judge(cp.sum(cp.abs(Omega)))
off_diagonal = np.abs(Omega.value * (1 - I)).max()
lengths = np.linalg.norm(W, axis=0)
confirm(
    "CVXPY's minimum over all $\\Omega$ is the sum of the tasks' separate penalties",
    [np.sqrt(2) * lengths.sum(), l2mt.SparseCovariance().step(W.T).value],
    [printed, printed],
    tolerance=1e-6,
    wrong=[np.sqrt(2) * np.linalg.norm(W, "nuc"), printed],
)

# %% [markdown]
# The paper that the supplement cites for this row, which we have not read, may define it
# differently. The argument also suggests a repair, which is ours: charge only $\theta < 1$ for the
# entries off the diagonal. Tasks then start to share once a cosine passes $\theta$.

# %%
omega = l2mt.SparseCovariance(theta=0.25).step(twins, lambda1=2).covariance

# %%
say(f"Now the same two tasks get $\\Omega_{{12}} = {omega[0, 1]:.2f}$.")
repaired = l2mt.SparseCovariance(theta=0.25).step(W.T).value
best = judge(cp.sum(cp.multiply(np.where(I, 1, 0.25), cp.abs(Omega))))
confirm("the repaired step matches CVXPY", repaired, best, tolerance=1e-6, wrong=printed)
claim(
    "l2mt-sparse-row",
    "does not hold here" if off_diagonal < 1e-3 else "holds",
    f"The optimal $\\Omega$ is diagonal for every $W$. CVXPY's largest entry off the diagonal is "
    f"{off_diagonal:.3f}.",
    "random weights",
)

# %% [markdown]
# ## The Schatten rows: a few shared directions
#
# These two rows penalise the singular values of $W$, which draws the tasks into a common subspace.
# With $r = 1$ they give the trace norm, the sum of the singular values, and its square.
# [The next chapter](l2mt_schatten.ipynb) derives the penalty for every $r$.
#
# ## Sparse combination: each task is a mix of a few others
#
# If $w_i \approx W a_i$ with few nonzero entries in $a_i$, the natural penalty is
# $\lVert W - WA \rVert_F^2$. Equation (9) of the supplement puts it in the form of (1).

# %%
A = rng.normal(size=(m, m))
residual, as_trace = np.sum((W - W @ A) ** 2), np.trace(W @ (I - A) @ (I - A).T @ W.T)
transposed = np.trace(W @ (I - A).T @ (I - A) @ W.T)
confirm("Equation (9) gives the residual of the mix", as_trace, residual, wrong=transposed)
claim(
    "l2mt-equation-9",
    "holds" if np.isclose(as_trace, residual) else "does not hold here",
    "The trace equals the residual. Several $A$ can give one $\\Omega$; $g$ must take the least.",
    "random $W$ and $A$",
)

# %% [markdown]
# There is an obvious way to cheat: $A = I$ explains each task by itself. The supplement expects the
# $\ell_1$ norm to prevent that. But $A = I$ costs only $\lambda_2 m$, however large $W$ is. The
# step is one lasso a task, so we can watch it happen for $W = 2I$ and $\lambda_2 = 0.1$.

# %%
# scikit-learn divides the residual by the two rows, so its strength is half of ours.
two = 2 * np.eye(2)
cheat, undivided = (Lasso(each, fit_intercept=False).fit(two, two).coef_ for each in (0.05, 0.1))
confirm("the lasso picks $A = (1 - \\lambda_2/4) I$", cheat, 0.975 * np.eye(2), wrong=undivided)
claim(
    "l2mt-sparse-combination-diagonal",
    "does not hold here" if cheat[0, 0] > 0.5 else "holds",
    f"For $W = 2I$ and $\\lambda_2 = 0.1$ the best $A$ is ${cheat[0, 0]:.3f} I$. "
    "The diagonal has to be held at zero, as the library does.",
    "a two-task example",
)

# %% [markdown]
# ## Planted relations
#
# Do the rows find relations that are really there? We make eight regression tasks. Three are small
# variations on a weight vector A, and one is A's opposite. Three vary a vector B. The last has
# nothing to do with the rest.

# %% tags=["hide-input"]
names = ["A1", "A2", "A3", "not A", "B1", "B2", "B3", "alone"]
loadings = np.eye(3)[[0, 0, 0, 0, 1, 1, 1, 2]] * np.array([1, 1, 1, -1, 1, 1, 1, 1])[:, None]
planted = loadings @ loadings.T + 0.2**2 * np.eye(8)


def draw_tasks():
    """Training, validation and test problems for one draw of the true weights."""
    truth = np.linalg.cholesky(planted) @ rng.normal(size=(8, n_features)) / np.sqrt(n_features)
    for n in (n_train, n_train, 1000):
        x = rng.normal(size=(8, n, n_features))
        yield l2mt.Problem(x, np.einsum("ind,id->in", x, truth) + noise * rng.normal(size=(8, n)))


# %% [markdown]
# `MultitaskModel` solves problem (1) for any row. It is fitted to a `Problem`, which holds each
# task's inputs and labels, and keeps the $\Omega$ that it learned as `covariance_`.

# %%
draws = [list(draw_tasks()) for _ in range(n_repeats)]
train, validation, test = draws[0]
model = l2mt.MultitaskModel(l2mt.Schatten(r=1), lambda1=0.1, loss="squared").fit(train)

# %%
_, twin, _, opposite, *_ = model.covariance_[0]
say(f"This fit relates A1 to A2 by {twin:.2f}, and to A's opposite by ${opposite:.2f}$.")

# %% [markdown]
# The seven rows make ten models: each Schatten row runs with $r = 1$ and $r = 2$, and the sparse
# row both as printed and repaired. The graph takes its similarities from the training data. We add
# single-task learning, $\Omega = I$, and an oracle that is handed the planted $\Omega$.
#
# Each model tries ten values of $\lambda_1$, and weaker ones too if you lower the noise. The
# validation examples choose among them. We keep
# $\lambda_2 = \lambda_1$, except in the two non-convex rows. There the ratio sets the sparsity, and
# a tenth suits weights of about unit length.

# %% tags=["hide-input"]
penalties = {"planted": l2mt.Given(planted), "single-task": l2mt.Given(), **l2mt.table1()}
weakest = max(0.003 * min(noise / 0.7, 1) ** 2, 3e-7)
strengths = np.geomspace(3, weakest, round(3 * np.log10(3 / weakest)) + 1)


def tuned(name, train, validation):
    fit = partial(l2mt.MultitaskModel, penalties[name], loss="squared", tol=1e-5)
    if name in ("graphical-lasso", "sparse-combination"):
        models = [fit(strength, strength / 10).fit(train) for strength in strengths]
    else:  # a convex fit may start from the last one
        models = fit().path(train, strengths)
    return min(models, key=lambda model: model.errors(validation).mean())


fitted = [{name: tuned(name, *draw[:2]) for name in penalties} for draw in tqdm(draws, delay=2)]
drawn = ["planted", "schatten-1", "graph", "sparse"]
show(
    figures.covariances({name: fitted[0][name].covariance_ for name in drawn}, names),
    "The planted task covariance, and what three of the models learn from the first draw.",
)

# %% [markdown]
# Look along the row of *not A*. The Schatten model is free to make it red, as it was planted. The
# graph model has no red anywhere, because a Laplacian can only pull tasks together. The sparse row
# as printed has only its diagonal, as we proved.
#
# A good picture is not the aim, though. Our measure is the *relative error*: a model's test error
# over that of single-task learning. A model *clearly* helps if its 95% interval lies below 1.

# %% tags=["hide-input"]
tests = zip(fitted, (draw[2] for draw in draws), strict=True)
errors = np.array([[model.errors(test) for model in row.values()] for row, test in tests])
relative = pd.DataFrame(errors.mean(axis=2) / errors[:, 1:2].mean(axis=2), columns=list(penalties))
by_task = pd.DataFrame(errors.mean(axis=0) / errors[:, 1].mean(axis=0), list(penalties), names)
overall = {"all tasks": relative.mean(), "±": t.ppf(0.975, n_repeats - 1) * relative.sem()}
table = pd.DataFrame(overall).join(by_task[["not A", "alone"]]).drop("single-task")
show_table(
    table.round(2),
    f"Relative test error over {n_repeats} draws: for all tasks, with a 95% interval, and for two.",
)

# %%
learnt = table.drop("planted")
winner, helping = learnt["all tasks"].idxmin(), (learnt["all tasks"] + learnt["±"] < 1).sum()
helped = f"{helping} of the {len(learnt)} models clearly beat single-task learning"
if n_repeats == 1:
    helped = "one draw gives no interval, so no model can clearly help"
say(
    f"Here {helped}. The lowest relative error is that of `{winner}`, "
    f"{learnt.loc[winner, 'all tasks']:.2f}, and knowing the planted $\\Omega$ gives "
    f"{table.loc['planted', 'all tasks']:.2f}."
    + " But with next to no noise all errors are near 0, and their ratios say little."
    * bool(errors[:, 1].mean() < 1e-6)
)
claim(
    "l2mt-table-1",
    "holds with a correction" if off_diagonal < 1e-3 or cheat[0, 0] > 0.5 else "holds",
    "Each row's identity checks out, and one solver fits them all. The graph, sparse and "
    f"sparse-combination rows need repairs. On planted tasks, {helped}.",
    f"{n_repeats} draws of eight planted tasks",
)

# %% [markdown]
# ## Where it fails
#
# **Sharing can hurt.** A task with no relatives has nothing to borrow, and chance correlations in a
# small sample drag it towards the others. It must also use the strength that suits the rest, so it
# can lose even under the planted $\Omega$. An average over tasks hides this, so look at each one.
#
# **One $\Omega$ serves all features.** Two tasks that agree on half of the features and disagree on
# the rest look unrelated.
#
# **A singular $\Omega$ needs care.** At $c = 1$ our first example had no $\Omega^{-1}$, yet its
# weights were well defined: they are the limit for $\Omega + \varepsilon I$. In that limit,
# directions outside the range of $\Omega$ are *forbidden*. A pseudo-inverse would leave them
# *free*, which is the opposite. The library never inverts $\Omega$, and gives the limit.

# %%
ones, null_space = np.ones((8, 8)), np.eye(8) - 1 / 8
pooled, nearly, free = (
    l2mt.MultitaskModel(l2mt.Given(omega), 0.1, loss="squared").fit(train).coef_
    for omega in (ones, ones + 1e-10 * np.eye(8), ones + 1e6 * null_space)
)
confirm("a singular $\\Omega$ gives that limit", pooled, nearly, tolerance=1e-6, wrong=free)

# %% [markdown]
# ## Summary

# %%
lone = errors[:, :, list(names).index("alone")]
harm = pd.DataFrame(lone - lone[:, 1:2], columns=list(penalties))[learnt.index]
rose = (harm.mean() > t.ppf(0.975, n_repeats - 1) * harm.sem()).sum()
clearly = f", and by more than its 95% margin under {rose}" * (n_repeats > 1)
say(f"""
    - The task covariance $\\Omega$ says which tasks borrow from which, and with what sign.
    - Seven multitask models are one problem, (1). They differ only in the penalty $g(\\Omega)$.
    - Three need a repair: a ridge for the graph, a lower charge off the diagonal for the sparse
      row, and a zero diagonal for the sparse combination.
    - On planted tasks, {helped}. The unrelated task's mean error rose under
      {(harm.mean() > 0).sum()} of the {len(learnt)}{clearly}.
""")

# %% [markdown]
# ## Exercises
#
# **1.** In the first example, the second task's label was 0, yet its weight was not. Find $w_2$ as
# a function of $c$.
#
# ```{admonition} Solution
# :class: dropdown
# Since $\Omega(\Omega + I)^{-1} = I - (\Omega + I)^{-1}$ and $\det(\Omega + I) = 4 - c^2$, we get
# $w_2 = 3c / (4 - c^2)$. It has the sign of $c$, and reaches 1 at $c = 1$.
# ```
#
# **2.** In the two Schatten rows, $\lambda_1$ and $\lambda_2$ look like two settings to tune. Show
# that the fitted $W$ depends on only one number.
#
# ```{admonition} Solution
# :class: dropdown
# Replace $\Omega$ by $t\Omega$. The penalties become those of $\lambda_1 / t$ and $\lambda_2 t^r$,
# so only $\lambda_1^r \lambda_2$ can matter. In the squared row $g$ is a constraint, and
# $\lambda_2$ plays no part at all.
# ```
#
# **3.** Predict what more data do to the relative errors, and then run
# `mtlbook run l2mt_formulation -p n_train 200`.
#
# ```{admonition} Solution
# :class: dropdown
# They all move towards 1. With enough examples each task is learned well alone, and what is left of
# the error is the noise in the labels, which no model can remove. Multitask learning is a remedy
# for small samples.
# ```
