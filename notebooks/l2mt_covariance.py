# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {n_draws: 1000, rhos: [0.5, 2.0]}
# ---

# %% [markdown]
# # Theorem 3: the best Ω for a new problem
#
# L2MT learns from experience a function that predicts how well a task covariance $\Omega$ will do
# on a problem. Faced with a new problem, it picks the $\Omega$ with the best prediction. That
# function is quadratic in $\Omega$, so the choice is the supplement's problem (7):
#
# $$
# \min_\Omega \; \rho \operatorname{tr}(\Omega^2) + \operatorname{tr}(\Phi\Omega) \tag{7}
# $$
#
# over the *feasible* $\Omega$, those that are positive semidefinite and have trace 1. The symmetric
# matrix $\Phi$ describes the new problem, and the number $\rho$ is learned.
# [A later chapter](l2mt_learner.ipynb) shows where they come from. Here we take them as given.
#
# Since $\rho$ is learned, it can have either sign, and for $\rho < 0$ the problem is not even
# convex. Theorem 3 says that one eigendecomposition solves it all the same. We take positive, zero
# and negative $\rho$ in turn, and look closely at what happens when eigenvalues repeat.

# %% tags=["parameters"]
eigenvalues: list[float] = [2.0, 1.0, 0.3, -0.5, -0.5]  # of Φ; the least one is repeated
rhos: list[float] = [0.05, 0.5, 2.0, 20.0]  # positive; their negatives are tested too
n_draws: int = 20000  # random feasible matrices tried against the theorem
seed: int = 0

# %% tags=["remove-input"]
from mtlbook import InputError
from mtlbook.publish import check_parameters

check_parameters(globals(), n_draws=2, seed=0)
if min(rhos) <= 0 or len(set(eigenvalues)) < 2:
    raise InputError("rhos must be positive, and eigenvalues must hold two different values.")

# %%
import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.optimize import minimize

from mtlbook import figures, l2mt
from mtlbook.publish import claim, confirm, say, show, show_table

rng = np.random.default_rng(seed)

# %% [markdown]
# ## Two tasks, by hand
#
# Every symmetric $2 \times 2$ matrix with trace 1 can be written
#
# $$
# \Omega = \frac12 \begin{pmatrix} 1 + x & y \\ y & 1 - x \end{pmatrix},
# $$
#
# and it is positive semidefinite when $x^2 + y^2 \le 1$. So the feasible set is a disc. Its centre
# is single-task learning. Its rim holds the matrices of rank 1: at the top the two tasks are
# pooled, and at the bottom they are exact opposites.
#
# Take $\Phi = \begin{pmatrix} 0 & -1 \\ -1 & 0 \end{pmatrix}$, which rewards a positive relation.
# The objective becomes
#
# $$
# \frac{\rho}{2}\,(1 + x^2 + y^2) - y .
# $$
#
# For $\rho > 0$ this is a bowl with its bottom at $x = 0$, $y = 1/\rho$, or on the rim if that
# point lies outside the disc. For $\rho = 0$ it is a slope, and for $\rho < 0$ a dome, and the
# lowest point of both is the top of the rim. `optimal_covariance` solves (7) for any $\rho$.

# %%
reward = np.array([[0.0, -1], [-1, 0]])
omega = l2mt.optimal_covariance(reward, rho=2)

# %%
say(f"For $\\rho = 2$ it gives $\\Omega_{{12}} = {omega[0, 1]:g}$, so $y = {2 * omega[0, 1]:g}$.")
examples = (4, 2, 0.5, 0, -1)
confirm(
    "it finds $y = 1/\\rho$, or the rim, for five values of $\\rho$",
    [2 * l2mt.optimal_covariance(reward, rho)[0, 1] for rho in examples],
    [1 / 4, 1 / 2, 1, 1, 1],
    wrong=[1 / rho if rho > 0 else 1 for rho in examples],  # the bowl's bottom, even off the disc
)

# %% tags=["hide-input"]
radius, angle = np.meshgrid(np.linspace(0, 1, 40), np.linspace(0, 2 * np.pi, 120))
x, y = radius * np.cos(angle), radius * np.sin(angle)
figure, axes = figures.subplots(1, 3, height=3, sharey=True)
for axis, rho in zip(axes, (2, 0, -2), strict=True):
    axis.contourf(x, y, rho / 2 * (1 + radius**2) - y, levels=12, cmap="Purples_r")
    axis.plot(x[:, -1], y[:, -1], color=figures.color("reference"), linewidth=0.8)
    omega = l2mt.optimal_covariance(reward, rho)
    axis.plot(
        2 * omega[0, 0] - 1, 2 * omega[0, 1], "o", color=figures.color("method"), markersize=9
    )
    axis.set(title=f"ρ = {rho}".replace("-", "−"), xlabel="x", aspect="equal")
    axis.set(xlim=(-1.15, 1.15), ylim=(-1.15, 1.15))
axes[0].set_ylabel("y")
show(
    figure,
    "Problem (7) on the disc of $2 \\times 2$ covariances. Darker is lower; the dot is least.",
)

# %% [markdown]
# The slope from $\Phi$ pushes the answer upwards in every panel, and only the bowl pushes back. So
# $\Phi$ says *which way* to share, and $\rho$ says *how cautiously*.
#
# ## The theorem
#
# Let $\kappa_1 \ge \dots \ge \kappa_m$ be the eigenvalues of $\Phi$, with eigenvectors in the
# columns of $U$. Let the least one occur $t$ times, and let the $m \times t$ matrix $U_t$ hold its
# orthonormal eigenvectors. We derived this statement from the supplement's proof.
#
# ```{admonition} Theorem 3
# - If $\rho > 0$, the one solution is $U \operatorname{diag}(\mu)\, U^\top$, where $\mu$ solves
#   problem (8): minimise $\rho \lVert\mu\rVert^2 + \mu^\top\kappa$ subject to $\mu \ge 0$ and
#   $\sum_i \mu_i = 1$.
# - If $\rho = 0$, the solutions are the matrices $U_t M U_t^\top$ with $M \succeq 0$ and
#   $\operatorname{tr} M = 1$. The minimum is $\kappa_m$.
# - If $\rho < 0$, the solutions are the matrices $uu^\top$ with $u$ a unit vector in the span of
#   $U_t$. The minimum is $\rho + \kappa_m$.
# ```
#
# To test it, we build a $\Phi$ with chosen eigenvalues and random eigenvectors.

# %% tags=["hide-input"]
kappa = np.sort(eigenvalues)[::-1]
m, t = len(kappa), int(np.sum(kappa == kappa[-1]))
U = np.linalg.qr(rng.normal(size=(m, m)))[0]
phi, least = U * kappa @ U.T, U[:, m - t :]


def objective(omega, rho):
    return rho * np.sum(omega**2, axis=(-2, -1)) + np.sum(phi * omega, axis=(-2, -1))


def by_cvxpy(rho):
    omega = cp.Variable((m, m))  # CVXPY 1.9.2 mishandles the squares of a PSD=True variable
    cost = rho * cp.sum_squares(omega) + cp.trace(phi @ omega)
    feasible = [omega == omega.T, omega >> 0, cp.trace(omega) == 1]
    return cp.Problem(cp.Minimize(cost), feasible).solve("CLARABEL")


# %% [markdown]
# ## Positive ρ: fill the lowest eigenvalues first
#
# Completing the square turns the objective into $\rho \lVert \Omega + \Phi / 2\rho \rVert_F^2$ plus
# a constant. So the answer is the feasible matrix nearest to $-\Phi/2\rho$. The constraints see
# only eigenvalues, so the nearest one keeps the eigenvectors of $\Phi$. The supplement reaches the
# same place with a multiplier $\phi$ for the trace, and finds
#
# $$
# \mu_i = \max\Big(0,\; \frac{\phi - \kappa_i}{2\rho}\Big) .
# $$
#
# Picture $2\rho$ units of water poured over a floor whose heights are the $\kappa_i$. The water
# settles at the level $\phi$, and $\mu_i$ is the share of it that stands above step $i$.

# %% tags=["hide-input"]
figure, axes = figures.subplots(1, len(rhos), height=2.6, squeeze=False)
steps, base = np.arange(1, m + 1), kappa[-1] - 0.5
for axis, rho in zip(axes.flat, rhos, strict=True):
    depth = 2 * rho * l2mt.simplex_qp(kappa, rho)
    axis.bar(steps, kappa - base, 1, base, color=figures.color("group", 1), label="floor, κ")
    axis.bar(steps, depth, 1, kappa, color=figures.color("group", 3), label="water, 2ρμ")
    axis.set(title=f"ρ = {rho:g}", xticks=steps if m * len(rhos) <= 30 else [1, m], xlabel="i")
figure.legend(*axis.get_legend_handles_labels(), loc="outside upper center", ncols=2)
show(figure, "Problem (8) as water over a floor. Each panel has its own scale.")

# %% [markdown]
# A little water wets only the lowest steps, so $\Omega$ has a low rank and the tasks are tied
# closely together. A flood stands almost equally deep everywhere, which is single-task learning.
#
# The whole solution is three lines. `simplex_qp` pours the water, and is the subject of
# [the next chapter](l2mt_algorithm.ipynb).


# %%
def by_theorem(phi, rho):
    kappa, vectors = np.linalg.eigh(phi)
    mu = l2mt.simplex_qp(kappa, rho)
    return vectors @ np.diag(mu) @ vectors.T


# %% [markdown]
# The general solver CVXPY makes no use of eigenvectors, so it is an independent judge.

# %% tags=["hide-input"]
solutions = [by_theorem(phi, rho) for rho in rhos]
ours = np.array([objective(omega, rho) for omega, rho in zip(solutions, rhos, strict=True)])
theirs = np.array([by_cvxpy(rho) for rho in rhos])
ranks = [np.linalg.matrix_rank(omega, tol=1e-9) for omega in solutions]
table = pd.DataFrame({"ρ": rhos, "Theorem 3": ours, "CVXPY": theirs, "rank of Ω": ranks})
show_table(table.round(3), "The minimum of (7) by the theorem and by a general solver.")
on_axes = [np.diag(l2mt.simplex_qp(kappa, rho)) for rho in rhos]  # without Φ's eigenvectors
astray = [objective(omega, rho) for omega, rho in zip(on_axes, rhos, strict=True)]
confirm("the two minima agree", ours, theirs, tolerance=1e-6, wrong=astray)
library = [l2mt.optimal_covariance(phi, rho) for rho in rhos]
confirm("`optimal_covariance` gives the same matrices", library, solutions, wrong=on_axes)

# %% [markdown]
# A repeated eigenvalue does no harm here. Its eigenvectors are not unique, but they all get the
# same $\mu_i$, so every choice of them gives the same $\Omega$.

# %%
turned = U.copy()
turned[:, m - t :] = least @ np.linalg.qr(rng.normal(size=(t, t)))[0]
mu = l2mt.simplex_qp(kappa, rhos[0])
confirm(
    "another basis of the eigenspace gives the same $\\Omega$",
    turned * mu @ turned.T,
    solutions[0],
    wrong=turned * mu[::-1] @ turned.T,
)
claim(
    "l2mt-theorem-3-positive",
    "holds" if np.allclose(ours, theirs, atol=1e-6) else "does not hold here",
    f"It agrees with CVXPY to $10^{{-6}}$ for {len(rhos)} values of $\\rho$.",
    f"a random {m} × {m} matrix whose least eigenvalue occurs {t} times",
)

# %% [markdown]
# ## Zero ρ: anything in the lowest eigenspace
#
# Now the objective is linear. Since $\Xi = \Phi - \kappa_m I$ is positive semidefinite,
#
# $$
# \operatorname{tr}(\Phi\Omega) = \kappa_m + \operatorname{tr}(\Xi\Omega) \ge \kappa_m ,
# $$
#
# with equality exactly when the range of $\Omega$ lies in the null space of $\Xi$. This is the
# supplement's dual argument, and $\Xi$ is its multiplier for $\Omega \succeq 0$.


# %%
def random_covariances(size, n):
    """Positive semidefinite matrices of trace 1 and of every rank."""
    kept = np.arange(size) <= rng.integers(size, size=(n, 1, 1))
    factors = rng.normal(size=(n, size, size)) * kept
    products = factors @ factors.transpose(0, 2, 1)
    return products / np.trace(products, axis1=1, axis2=2)[:, None, None]


inside, anywhere = least @ random_covariances(t, 100) @ least.T, random_covariances(m, n_draws)
confirm(
    "every $U_t M U_t^\\top$ reaches CVXPY's minimum, which is $\\kappa_m$",
    np.append(objective(inside, 0), kappa[-1]),
    by_cvxpy(0),
    tolerance=1e-6,
    wrong=objective(anywhere, 0),
)

# %% [markdown]
# The supplement concludes that the solutions lie in the convex hull of the $u_i u_i^\top$, for the
# $t$ eigenvectors $u_i$. Every point of that hull is a solution. But the hull holds only the $M$
# that are *diagonal*, so for $t > 1$ it misses most of them.
#
# The smallest example is $\Phi = 0$ with two tasks. Every point of the disc is then optimal, while
# the hull is just one diameter.

# %%
pooled = np.full((2, 2), 1 / 2)
hull = np.array([np.diag([share, 1 - share]) for share in np.linspace(0, 1, 101)])
distance, single = (np.linalg.norm(hull - x, axis=(1, 2)).min() for x in (pooled, np.eye(2) / 2))
confirm("the pooled $\\Omega$ is $1/\\sqrt2$ away from the hull", distance, 0.5**0.5, wrong=single)

# %% [markdown]
# A program has to return one of them. The library returns $U_t U_t^\top / t$, the only choice that
# does not depend on the basis that the eigenvalue routine happened to pick. It is also where the
# solution for $\rho > 0$ goes as $\rho$ falls to zero.

# %%
confirm(
    "the choice at $\\rho = 0$ is the limit from above",
    l2mt.optimal_covariance(phi, 0),
    l2mt.optimal_covariance(phi, 1e-6),
    tolerance=1e-6,
    wrong=np.outer(U[:, 0], U[:, 0]),
)
claim(
    "l2mt-theorem-3-zero",
    "holds with a correction" if distance > 0 else "holds",
    "The minimum is $\\kappa_m$, and every listed point reaches it. When that eigenvalue repeats "
    f"there are more solutions: one lies {distance:.2f} from the hull.",
    f"the same {m} × {m} matrix, and $\\Phi = 0$",
)

# %% [markdown]
# ## Negative ρ: both terms can be satisfied at once
#
# A concave objective usually means a hard problem. The supplement's way out is neat: minimise the
# two terms separately, and look for a matrix that is best for both.
#
# The second term, its problem (11), is the one that we have just solved. The first, its problems
# (10) and (12), asks for the largest $\operatorname{tr}(\Omega^2)$. The eigenvalues of $\Omega$ lie
# in $[0, 1]$ and sum to 1, so their squares sum to at most 1, with equality only at rank 1.

# %%
purity = np.sum(anywhere**2, axis=(1, 2))
rank_one = np.linalg.matrix_rank(anywhere, tol=1e-12) == 1
trace_m = np.sum((m * anywhere) ** 2, axis=(1, 2))  # Ω scaled to trace m, like the identity
confirm("$\\operatorname{tr}(\\Omega^2) \\le 1$", np.maximum(purity, 1), 1, wrong=trace_m)
confirm("rank 1 reaches that bound", purity[rank_one], 1, wrong=purity)

# %% [markdown]
# Any $uu^\top$ with $u$ in the lowest eigenspace wins both contests, so it solves (7). CVXPY cannot
# judge a non-convex problem, so we use two other judges. One is a pile of random matrices. The
# other is a local search over $\Omega = RR^\top / \lVert R \rVert_F^2$, from several starts.


# %% tags=["hide-input"]
def by_search(rho):
    def value(flat):
        root = flat.reshape(m, m)
        return objective(root @ root.T / np.sum(root**2), rho)

    return min(minimize(value, rng.normal(size=m * m), tol=1e-7).fun for _ in range(3))


negative = pd.DataFrame({"ρ": -np.array(rhos)})
negative["ρ + least κ"] = negative["ρ"] + kappa[-1]
reached = [objective(l2mt.optimal_covariance(phi, -rho), -rho) for rho in rhos]
negative["local search"] = [by_search(-rho) for rho in rhos]
negative["best random"] = [objective(anywhere, -rho).min() for rho in rhos]
show_table(negative.round(3), "The theorem's minimum of (7), and two attempts to beat it.")

# %%
bound = negative["ρ + least κ"]
spread = [objective(np.eye(m) / m, -rho) for rho in rhos]
confirm("the library reaches $\\rho + \\kappa_m$", reached, bound, wrong=spread)
confirm("the search finds the same", bound, negative["local search"], tolerance=1e-5, wrong=spread)
claim(
    "l2mt-problems-10-to-12",
    "holds" if purity.max() <= 1 + 1e-12 else "does not hold here",
    f"The largest $\\operatorname{{tr}}(\\Omega^2)$ was {purity.max():.6f}, and every matrix of "
    "rank 1 reached it.",
    f"{n_draws:,} random feasible matrices",
)
beaten = int((negative[["local search", "best random"]].min(axis=1) < bound - 1e-9).sum())
claim(
    "l2mt-theorem-3-negative",
    "does not hold here" if beaten else "holds",
    f"Local search and {n_draws:,} random matrices beat the theorem's value for {beaten} of "
    f"{len(rhos)} values of $\\rho$.",
    f"the same {m} × {m} matrix",
)

# %% [markdown]
# ## Where it fails
#
# The theorem is sound, but it warns of a fragile model. Follow the eigenvalues of the solution as
# $\rho$ passes through zero.

# %% tags=["hide-input"]
full = np.sum(kappa[0] - kappa) / 2  # the ρ at which the water reaches the highest step
sweep = full * np.concatenate([np.linspace(-0.25, -1e-9, 20), np.linspace(0, 1.5, 200)])
spectra = np.linalg.eigvalsh([l2mt.optimal_covariance(phi, rho) for rho in sweep])[:, ::-1]
figure, axis = figures.subplots(height=2.7)
colors = [figures.color("ordered", m - 1 - i, m) for i in range(m)]
labels = [f"eigenvalue {i + 1}" for i in range(m)]
axis.stackplot(sweep, spectra.T, labels=labels, colors=colors, edgecolor="white", linewidth=0.6)
axis.set(xlabel="ρ", ylabel="share of the trace", xlim=sweep[[0, -1]], ylim=(0, 1))
figure.legend(loc="outside right center", reverse=True)
show(figure, "The eigenvalues of the optimal $\\Omega$, stacked with the largest at the bottom.")

# %%
say(
    "Left of zero, one eigenvalue takes the whole trace. To the right, the others come in as the "
    f"water rises, and the rank is full only beyond $\\rho = {full:.3g}$. "
    "Until then $\\Omega$ is singular, and problem (1) must be solved without inverting it."
)

# %% [markdown]
# At rank 1, every task's weights are a multiple of one vector. That is a drastic model, and a
# learner that is free to choose $\rho$ can fall into it.
#
# It is also an unstable one. When the two least eigenvalues are close, a tiny change in $\Phi$
# swaps them, and the answer jumps. For $\rho > 0$ it cannot jump: a projection never stretches
# distances, so $\Omega$ moves at most $1/(2\rho)$ times as far as $\Phi$ does.

# %%
before, after = np.diag([0, 1e-6]), np.diag([1e-6, 0])
moved = {
    rho: np.linalg.norm(l2mt.optimal_covariance(before, rho) - l2mt.optimal_covariance(after, rho))
    for rho in (-1, 1)
}
say(
    f"Moving $\\Phi$ by {np.linalg.norm(before - after):.1e} moves $\\Omega$ by {moved[1]:.1e} "
    f"when $\\rho = 1$, and by {moved[-1]:.2f} when $\\rho = -1$."
)

# %% [markdown]
# ## Summary
#
# - To choose $\Omega$ for a new problem, L2MT minimises a quadratic function over matrices of
#   trace 1. One eigendecomposition of $\Phi$ solves that, whatever the sign of $\rho$.
# - For $\rho > 0$, $\Omega$ has the eigenvectors of $\Phi$, and favours those with low eigenvalues.
#   The larger $\rho$ is, the less the tasks share.
# - For $\rho = 0$, every feasible matrix within the lowest eigenspace is a solution. If that
#   eigenvalue repeats, these are more than the supplement lists.
# - For $\rho < 0$ the answer has rank 1, and a tiny change in $\Phi$ can make it jump.
#
# ## Exercises
#
# **1.** Show that adding a multiple of $I$ to $\Phi$ does not change the solution, and nor does
# multiplying both $\Phi$ and $\rho$ by a positive number.
#
# ```{admonition} Solution
# :class: dropdown
# The first adds a constant to the objective, because $\operatorname{tr}\Omega = 1$. The second
# scales it. So for $\rho > 0$ only the gaps $(\kappa_i - \kappa_m)/\rho$ matter, which is the form
# in which `simplex_qp` computes.
# ```
#
# **2.** For which $\rho$ does the solution have full rank? What does it tend to as $\rho$ grows?
#
# ```{admonition} Solution
# :class: dropdown
# The water must cover the highest step, which takes $2\rho > \sum_i (\kappa_1 - \kappa_i)$. From
# then on $\Omega = I/m - (\Phi - \bar\kappa I)/2\rho$, where $\bar\kappa$ is the mean eigenvalue.
# It tends to $I/m$, which is single-task learning.
# ```
#
# **3.** You want (7) to return a particular covariance $\Omega_0$ of trace 1. Which $\Phi$ does
# that?
#
# ```{admonition} Solution
# :class: dropdown
# For any $\rho > 0$, take $\Phi = -2\rho\,\Omega_0$. The feasible matrix nearest to $\Omega_0$ is
# itself. So (7) can express every covariance, and the whole difficulty lies in learning $\Phi$.
# ```
