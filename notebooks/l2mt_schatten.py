# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {n_draws: 200, powers: [0.5, 2.0]}
# ---

# %% [markdown]
# # Theorems 1 and 2: from Ω to Schatten norms
#
# Two rows of [Table 1](l2mt_formulation.ipynb) restrain the task covariance through
# $\operatorname{tr}\Omega^r$: one as a penalty, and one as a constraint. What do they do to the
# weights?
#
# The supplement's Theorems 1 and 2 answer by solving for $\Omega$ and putting it back. What is left
# depends only on the singular values of $W$, and it draws the tasks towards a few shared
# directions. The supplement has the proofs but not the statements, so we derived those.

# %% tags=["parameters"]
powers: list[float] = [0.5, 1.0, 2.0, 3.0]  # the values of r to test
lambda1: float = 0.8
lambda2: float = 0.3
n_draws: int = 2000  # random covariances tried against the trace inequality
seed: int = 0

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(
    globals(), powers="(0, inf)", lambda1="(0, inf)", lambda2="(0, inf)", n_draws=1, seed=0
)

# %%
import itertools

import numpy as np
import pandas as pd
import sympy
from scipy.linalg import fractional_matrix_power as power
from scipy.optimize import minimize
from scipy.stats import ortho_group

from mtlbook import figures, l2mt
from mtlbook.publish import claim, confirm, say, show, show_table

rng = np.random.default_rng(seed)

# %% [markdown]
# ## One number, by hand
#
# With one task and one feature, $W$ is a number $\sigma$ and $\Omega$ is a number $\omega$. The two
# penalties of problem (1) are
#
# $$
# \frac{\lambda_1}{2} \frac{\sigma^2}{\omega} + \lambda_2\, \omega^r .
# $$
#
# Take $r = 1$ and $\lambda_1/2 = \lambda_2 = 1$. Then $\sigma^2/\omega + \omega$ is least at
# $\omega = \lvert\sigma\rvert$, where it equals $2\lvert\sigma\rvert$. Each fixed $\omega$ gives a
# smooth parabola in $\sigma$, and yet the best of them has a corner.

# %% tags=["hide-input"]
sigma = np.linspace(-2, 2, 401)
figure, (left, right) = figures.subplots(1, 2, height=2.9)
for k, omega in enumerate(np.geomspace(0.08, 2, 9)):
    left.plot(sigma, sigma**2 / omega + omega, color=figures.color("ordered", k, 9), linewidth=0.8)
left.plot(sigma, 2 * np.abs(sigma), color=figures.color("method"), linewidth=2.5)
left.set(ylim=(0, 4), xlabel="σ", ylabel="penalty", title="Parabolas and their envelope (r = 1)")
for k, r in enumerate(powers):
    color = figures.color("ordered", k, len(powers))
    right.plot(sigma, np.abs(sigma) ** (2 * r / (r + 1)), color=color, label=f"r = {r:g}")
right.set(xlabel="σ", title="The envelope's shape for each r")
right.legend(loc="upper center")
show(figure, "Learning $\\omega$ turns a ridge penalty into $|\\sigma|^{2r/(r+1)}$.")

# %% [markdown]
# A small $\sigma$ picks a narrow parabola, so the penalty stays steep all the way down to zero.
# Such a corner is what makes the lasso set coefficients to exactly zero. Here it will set *singular
# values* to zero. For any $r > 0$, the derivative in $\omega$ vanishes at one point,
#
# $$
# \omega = \Big(\frac{\lambda_1 \sigma^2}{2\lambda_2 r}\Big)^{\frac{1}{r+1}} .
# $$
#
# There the first term is $r$ times the second, so the total is $1 + 1/r$ times the first. That
# comes to $\lambda_r \lvert\sigma\rvert^{\hat r}$, with $\hat r = 2r/(r+1)$ and
#
# $$
# \lambda_r = \Big(1 + \frac1r\Big) \Big(\frac{\lambda_1^r \lambda_2 r}{2^r}\Big)^{\frac{1}{r+1}} .
# $$
#
# The supplement does not define $\lambda_r$, so we have SymPy confirm ours.

# %%
s, w, l1, l2, q = sympy.symbols("sigma omega lambda_1 lambda_2 r", positive=True)
trace_term, g_term = l1 / 2 * s**2 / w, l2 * w**q
best = {w: (l1 * s**2 / (2 * l2 * q)) ** (1 / (q + 1))}
lambda_r = (1 + 1 / q) * (l1**q * l2 * q / 2**q) ** (1 / (q + 1))


def log_ratio(a, b):
    """Zero exactly when two products of powers are equal."""
    return sympy.simplify(sympy.expand_log(sympy.log((a / b).subs(best))))


slopes, terms = log_ratio(-trace_term.diff(w), g_term.diff(w)), log_ratio(trace_term, g_term)
confirm("at this $\\omega$ the derivative is zero", slopes, 0, wrong=terms)
value = lambda_r * s ** (2 * q / (q + 1))
total, doubled = log_ratio((1 + 1 / q) * trace_term, value), log_ratio(2 * trace_term, value)
confirm("the minimum is $\\lambda_r \\sigma^{\\hat r}$", total, 0, wrong=doubled)

# %% [markdown]
# ## Theorem 1
#
# Write $S = W^\top W$, and $\sigma_i$ for the singular values of $W$. The *Schatten $p$-norm*
# $\lVert W \rVert_{S(p)}$ is the ordinary $p$-norm of the $\sigma_i$.
#
# ```{admonition} Theorem 1
# For $g(\Omega) = \operatorname{tr}\Omega^r$, the two penalties together are least at
#
# $$
# \Omega = \Big(\frac{\lambda_1}{2\lambda_2 r}\Big)^{\frac{1}{r+1}} S^{\frac{1}{r+1}},
# $$
#
# where they equal $\lambda_r \lVert W \rVert_{S(\hat r)}^{\hat r}$.
# ```
#
# It is the scalar result, once for each singular value. The proof has three steps, which we check
# on a random $W$ for every $r$.
#
# **Step 1: the derivative vanishes.** It is
# $-\frac{\lambda_1}{2}\Omega^{-1} S \Omega^{-1} + \lambda_2 r\, \Omega^{r-1}$.

# %%
W = rng.normal(size=(6, 4))
S, sigma = W.T @ W, np.linalg.svd(W, compute_uv=False)
omegas = {r: power(lambda1 / (2 * lambda2 * r) * S, 1 / (r + 1)) for r in powers}


def derivative(omega, r):
    inverse = np.linalg.inv(omega)
    return -lambda1 / 2 * inverse @ S @ inverse + lambda2 * r * power(omega, r - 1)


at_best, at_square = ([derivative(power(omegas[r], k), r) for r in powers] for k in (1, 2))
confirm("the derivative is zero at the theorem's $\\Omega$", at_best, 0, wrong=at_square)

# %% [markdown]
# **Step 2: put it back.** Both terms become multiples of $\operatorname{tr} S^{r/(r+1)}$.


# %%
def strength(r):
    return float(lambda_r.subs({l1: lambda1, l2: lambda2, q: r}))


def penalties(omega, r):
    return lambda1 / 2 * np.trace(np.linalg.solve(omega, S)) + lambda2 * np.trace(power(omega, r))


traces = np.array([np.trace(power(S, r / (r + 1))) for r in powers])
confirm(
    "the penalties equal $\\lambda_r \\operatorname{tr} S^{r/(r+1)}$",
    traces * [strength(r) for r in powers],
    [penalties(omegas[r], r) for r in powers],
    wrong=traces * lambda2,
)

# %% [markdown]
# **Step 3: recognise the norm.** With the singular value decomposition $W = U \Sigma V^\top$ we
# have $S = V \Sigma^2 V^\top$, so the eigenvalues of $S$ are the $\sigma_i^2$. (The supplement
# [misplaces the transpose](errata_l2mt.ipynb), which leaves the trace as it is.)

# %%
sums, halved = ([np.sum(sigma ** (k * r / (r + 1))) for r in powers] for k in (2, 1))
confirm("that trace is the sum of the $\\sigma_i^{\\hat r}$", sums, traces, wrong=halved)

# %% [markdown]
# There is a gap. A zero derivative proves a minimum only if the function is convex, and
# $\operatorname{tr}\Omega^r$ is concave for $r < 1$. The theorem is true there too, but the reason
# is an inequality from the next proof.

# %%
left, middle, right = (1 / omega + omega**0.5 for omega in (9, 17, 25))
claim(
    "l2mt-theorem-1-proof",
    "holds with a correction" if middle > (left + right) / 2 else "holds",
    "Each step checks out. For $r < 1$ the objective is not convex, so a zero derivative is not "
    "enough; the trace inequality completes the argument.",
    "a random $W$, and SymPy",
)

# %% [markdown]
# ## Theorem 2
#
# ```{admonition} Theorem 2
# Under the constraint $\operatorname{tr}\Omega^r \le 1$, the least value of
# $\operatorname{tr}(\Omega^{-1} S)$ is $\lVert W \rVert_{S(\hat r)}^2$. It is reached at
#
# $$
# \Omega = S^{\frac{1}{r+1}} \Big/ \big(\operatorname{tr} S^{\frac{r}{r+1}}\big)^{1/r} .
# $$
# ```
#
# **Step 1: line up the eigenvectors.** Fix the eigenvalues $\omega_i$ of $\Omega$, and let its
# eigenvectors turn freely. With both lists in descending order,
#
# $$
# \sum_i \frac{\sigma_i^2}{\omega_i} \le \operatorname{tr}(\Omega^{-1} S)
# \le \sum_i \frac{\sigma_i^2}{\omega_{m+1-i}} .
# $$
#
# The right half is von Neumann's trace inequality in its usual form. The proof needs the left half:
# the trace is least when the largest variance lies along the largest direction of $W$.

# %%
spectrum = np.array([0.4, 0.3, 0.2, 0.1])
turns = ortho_group.rvs(4, size=n_draws, random_state=rng).reshape(-1, 4, 4)
values = np.einsum("nij,j,nkj,ki->n", turns, 1 / spectrum, turns, S)
low, high = np.sum(sigma**2 / spectrum), np.sum(sigma**2 / spectrum[::-1])
between, reversed_bound = np.clip(values, low, high), np.maximum(values, high)
confirm("every rotation lies between the two bounds", between, values, wrong=reversed_bound)

# %% tags=["hide-input"]
figure, axis = figures.subplots(height=2.4)
axis.hist(values, bins=40, color=figures.color("group"))
for bound, name, side in [(low, " same order", "left"), (high, "opposite order ", "right")]:
    axis.axvline(bound, color=figures.color("reference"), linestyle=":")
    axis.text(bound, 1.03, name, ha=side, transform=axis.get_xaxis_transform())
axis.set(xlabel="tr(Ω⁻¹S)", ylabel="rotations")
show(figure, f"The trace for {n_draws:,} random rotations of one $\\Omega$, and its two bounds.")

# %% [markdown]
# Random rotations pile up between the bounds, since reaching one takes every eigenvector to be in
# its place. So the eigenvalues alone do not give equality, although the supplement's condition
# names only them. $\Omega$ also needs the eigenvectors of $S$, in the same order.
#
# This step also closes the gap in Theorem 1. The value of $\operatorname{tr}\Omega^r$ does not
# change as $\Omega$ turns, so the best $\Omega$ is lined up with $S$. That leaves $m$ separate
# copies of the one-number problem, which we solved for every $r > 0$.
#
# **Step 2: share out the budget.** It remains to minimise $\sum_i \sigma_i^2/\omega_i$ subject to
# $\sum_i \omega_i^r \le 1$. Hölder's inequality gives
#
# $$
# \begin{aligned}
# \sum_i \sigma_i^{\hat r}
# &= \sum_i \Big(\frac{\sigma_i^2}{\omega_i}\Big)^{\frac{r}{r+1}} (\omega_i^r)^{\frac{1}{r+1}} \\
# &\le \Big(\sum_i \frac{\sigma_i^2}{\omega_i}\Big)^{\frac{r}{r+1}} ,
# \end{aligned}
# $$
#
# with equality when $\omega_i$ is proportional to $\sigma_i^{2/(r+1)}$. Raise both sides to the
# power $(r+1)/r$, and the theorem follows.


# %%
def spent(shape, r):
    """The trace, for eigenvalues in these proportions that use the whole budget."""
    return np.sum(sigma**2 / shape, axis=-1) * np.linalg.norm(shape, r, axis=-1)


norms = np.array([np.linalg.norm(sigma, 2 * r / (r + 1)) ** 2 for r in powers])
tried = np.array([spent(rng.random((n_draws, 4)), r).min() for r in powers])
confirm("no random eigenvalues beat the bound", np.minimum(tried, norms), norms)
reached, rooted = ([spent(sigma ** (k / (r + 1)), r) for r in powers] for k in (2, 1))
confirm("the theorem's eigenvalues reach it", reached, norms, wrong=rooted)
first, swapped = (np.sum(np.array([4, 1]) * 3 / order) for order in ([2, 1], [1, 2]))
claim(
    "l2mt-theorem-2-proof",
    "holds with a correction" if swapped > first else "holds",
    f"The trace inequality held for {np.sum(values >= low):,} of {n_draws:,} rotations. Equality "
    f"needs the eigenvectors too: the same eigenvalues give {first:g} or {swapped:g}.",
    "random rotations, and $S = \\operatorname{diag}(4, 1)$",
)

# %% [markdown]
# ## An independent judge
#
# To check the conclusions too, we hand the original problems to a general optimiser. It searches
# over all positive definite $\Omega = e^H$, with $H$ symmetric, and is told nothing about singular
# values. For Theorem 2 it rescales $\Omega$ to meet the constraint. We try tall, wide and
# rank-deficient $W$, since the proofs assume that $S$ can be inverted.


# %% tags=["hide-input"]
def search(W, r, constrained):
    """The least value of the two penalties that BFGS can find."""
    nudges = 1e-5 * np.vstack([np.zeros(9), np.eye(9), -np.eye(9)])  # for central differences

    def log_value_and_slope(flat):
        halves = (flat + nudges).reshape(-1, 3, 3)
        logs, vectors = np.linalg.eigh(halves + halves.transpose(0, 2, 1))
        omega = np.exp(np.clip(logs, -60, 60))
        trace = lambda1 / 2 * np.sum(np.sum((W @ vectors) ** 2, axis=1) / omega, axis=1)
        size = np.sum(omega**r, axis=1)
        value = np.log(trace * size ** (1 / r) if constrained else trace + lambda2 * size)
        return value[0], (value[1:10] - value[10:]) / 2e-5

    return np.exp(minimize(log_value_and_slope, np.zeros(9), jac=True, tol=1e-7).fun)


rows = []
for (d, rank), r in itertools.product([(5, 3), (3, 3), (2, 2), (5, 1)], powers):
    W = rng.normal(size=(d, rank)) @ rng.normal(size=(rank, 3))
    sigma, p = np.linalg.svd(W, compute_uv=False)[:rank], 2 * r / (r + 1)
    for theorem, penalty, formula, wrong in [
        (1, l2mt.Schatten(r), strength(r) * np.sum(sigma**p), strength(r) * np.sum(sigma**2)),
        (2, l2mt.SquaredSchatten(r), lambda1 / 2 * np.linalg.norm(sigma, p) ** 2, np.sum(sigma**2)),
    ]:
        library, shape = penalty.step(W.T, lambda1, lambda2).value, f"{d} × 3, rank {rank}"
        rows.append((theorem, shape, formula, library, search(W, r, theorem == 2), wrong))
results = pd.DataFrame(rows, columns=["theorem", "W", "formula", "library", "search", "wrong"])
results["excess"] = results.search / results.formula - 1
worst = 1e6 * results.pivot_table("excess", "W", "theorem", "max", sort=False).abs()
show_table(
    worst.round(1).add_prefix("Theorem ").rename_axis(index=None, columns=None),
    "How far the search ends from the closed form, in parts per million: the most over all $r$.",
)

# %% [markdown]
# At full rank the two meet. When $W$ has rank below $m$, the theorems' $\Omega$ is singular, so no
# positive definite matrix attains the minimum and the search can only creep towards it. The
# theorems stay true if the trace is read as its limit for $\Omega + \varepsilon I$.

# %%
confirm("the library's steps agree", results.library, results.formula, wrong=results.wrong)
full = results[results.W.str.endswith("rank 3")]
confirm(
    "at rank $m$ the search agrees", full.formula, full.search, tolerance=1e-5, wrong=full.wrong
)
for theorem, gaps in results.groupby("theorem").excess:
    claim(
        f"l2mt-theorem-{theorem}",
        "holds" if gaps.min() > -1e-9 else "does not hold here",
        f"Of {len(gaps)} direct searches, {(gaps < -1e-9).sum()} went below the closed form. The "
        f"furthest ended {gaps.max():.2%} above it"
        + ", so that search had not converged, and shows little" * bool(gaps.max() > 0.1)
        + ".",
        "random $W$ of four shapes and ranks",
    )

# %% [markdown]
# ## What r does to a fit
#
# As $r$ grows from 0 to infinity, the exponent $\hat r$ runs from 0 to 2: from counting the rank of
# $W$, through the trace norm at $r = 1$, to a ridge that shares nothing. To see it, we fit six
# tasks whose true weights have rank 2. The method `path` fits a model at each of several strengths,
# here with $\lambda_1 = \lambda_2$.

# %% tags=["hide-input"]
truth = rng.normal(size=(6, 2)) @ rng.normal(size=(2, 10)) / 4
x = rng.normal(size=(6, 40, 10))
problem = l2mt.Problem(x, np.einsum("ind,id->in", x, truth) + rng.normal(size=(6, 40)) / 2)

# %%
strengths, singular = np.geomspace(3, 0.01, 20), {}
for r in powers:
    models = l2mt.MultitaskModel(l2mt.Schatten(r), loss="squared").path(problem, strengths)
    singular[r] = np.linalg.svd([model.coef_ for model in models], compute_uv=False)

# %% tags=["hide-input"]
exact = {r: np.sum((singular[r] > 1e-6).sum(axis=1) == 2) for r in powers}
figure, axes = figures.subplots(1, len(powers), height=2.7, sharey=True, squeeze=False)
for axis, r in zip(axes.flat, powers, strict=True):
    axis.semilogx(strengths, singular[r][:, :2], color=figures.color("group"))
    axis.semilogx(strengths, singular[r][:, 2:], color=figures.color("group", 1), linewidth=1)
    axis.set(title=f"r = {r:g}", xlabel="strength")
    axis.minorticks_off()
axes[0, 0].set_ylabel("singular value of W")
show(figure, "The two largest singular values (thick) are signal. The other four are noise.")

# %% [markdown]
# For $r \le 1$ the penalty has its corner, so the noise drops to exactly zero while the signal is
# still there. For larger $r$ the penalty is smooth: every singular value shrinks, and none
# vanishes. Just above $r = 1$ the noise can still become too small to see.

# %% [markdown]
# ## Where it fails
#
# The theorems suggest a simple algorithm: fit $W$ for the current $\Omega$, set $\Omega$ by the
# formula, and repeat. It works well while $W$ has rank $m$. But the point of the trace norm is to
# lose rank, and a singular $\Omega$ confines the next $W$ to its range. That range can never turn
# again, and a nearly singular $\Omega$ turns very slowly.


# %% tags=["hide-input"]
def alternate(omega, strength, n_steps=60):
    """The objective of (1) after each round of plain alternation, for r = 1."""
    for _ in range(n_steps):
        model = l2mt.MultitaskModel(l2mt.Given(omega), strength, loss="squared").fit(problem)
        omega, value = l2mt.Schatten(1).step(model.coef_, strength, strength)
        yield model.errors(problem).sum() / 2 + value


descent = l2mt.MultitaskModel(l2mt.Schatten(1), 0.3, loss="squared", tol=1e-13).fit(problem)
runs = {
    "alternation from Ω = I": np.array(list(alternate(np.eye(6), 0.3))),
    "alternation from a rank-1 Ω": np.array(list(alternate(np.ones((6, 6)), 0.3))),
    "the library's descent": descent.objective_,
}
least = min(run.min() for run in runs.values())
figure, axis = figures.subplots(height=2.8)
styles = [("rival", "-"), ("rival", "-."), ("ours", "-")]
for (name, run), (meaning, style) in zip(runs.items(), styles, strict=True):
    above = np.maximum(run - least, 1e-12)
    axis.semilogy(np.arange(len(run)) + 1, above, style, color=figures.color(meaning), label=name)
axis.set(xlabel="step", ylabel="objective above its minimum")
figure.legend(loc="outside upper center", ncols=3)
show(figure, "Three ways to fit the same convex problem. Gaps below $10^{-12}$ are drawn there.")

# %% [markdown]
# Alternation levels off once $\Omega$ has lost rank, and from a start of rank 1 that is at once.
# The library takes another route. With $W$ at its best, the objective is a smooth function of
# $\Omega$ even where $\Omega$ is singular. So it takes projected gradient steps on $\Omega$, and
# uses the theorems' formula only now and then.
#
# For $r < 1$ the Ω-step is still solved exactly, but the penalty on $W$ is not convex, and the
# library's fit is a local minimum that depends on where it starts.
#
# ## Summary

# %%
say(f"""
    - Learning $\\Omega$ under $\\operatorname{{tr}}\\Omega^r$ is the same as penalising the
      singular values of $W$, with the exponent $2r/(r+1)$.
    - A constraint in place of the penalty gives the square of the same norm.
    - Only $r \\le 1$ gives exact zeros. Counting a singular value under $10^{{-6}}$ as zero, of
      our {len(strengths)} strengths the true rank was found by
      {", ".join(f"{count} for $r = {r:g}$" for r, count in exact.items())}.
    - The closed forms are exact, but alternating with them can stall once $\\Omega$ loses rank.
""")

# %% [markdown]
# ## Exercises
#
# **1.** Find the least value of the two penalties for $r = 1$ and $W = \operatorname{diag}(3, 4)$,
# with $\lambda_1 = 2$ and $\lambda_2 = 1$. Which $\Omega$ gives it?
#
# ```{admonition} Solution
# :class: dropdown
# Here $\lambda_r = \sqrt{2\lambda_1\lambda_2} = 2$ and the trace norm is 7, so the value is 14, at
# $\Omega = \operatorname{diag}(3, 4)$. Check it with
# `l2mt.Schatten(1).step(np.diag([3, 4]), 2, 1)`.
# ```
#
# **2.** Two tasks have unit weight vectors at an angle $\phi$. At which angles is the trace norm
# least, and what does that say about the relations that it rewards?
#
# ```{admonition} Solution
# :class: dropdown
# The eigenvalues of $S$ are $1 \pm \cos\phi$, so the norm is
# $\sqrt{1 + \cos\phi} + \sqrt{1 - \cos\phi}$. It is $\sqrt2$ at $0$ and $\pi$, and 2 at a right
# angle. Opposite tasks are rewarded as much as equal ones, which a graph cannot do.
# ```
#
# **3.** For the same $r \ge 1$, do the Schatten and squared Schatten rows give different sets of
# models as the strength varies?
#
# ```{admonition} Solution
# :class: dropdown
# No. Each penalty is an increasing function of the same norm, so each fit minimises the loss among
# all $W$ of no greater norm. The two rows trace one path at different speeds. The exception is
# $W = 0$ for $r = 1$, which the unsquared row reaches at a finite strength.
# ```
