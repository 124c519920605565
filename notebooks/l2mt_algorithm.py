# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {n_cases: 200, largest: 10000}
# ---

# %% [markdown]
# # Algorithm 1: a scan along the dual
#
# [Theorem 3](l2mt_covariance.ipynb) reduces the choice of a task covariance to the supplement's
# problem (8). Given numbers $\kappa_1 \ge \dots \ge \kappa_m$ and $\rho > 0$,
#
# $$
# \min_\mu \; \rho \lVert \mu \rVert^2 + \mu^\top \kappa \tag{8}
# $$
#
# over all $\mu \ge 0$ that sum to 1. Any solver of quadratic programs can do this. The supplement's
# Algorithm 1 is made for this one problem, and needs only a pass or two over $\kappa$.
#
# We derive the method, mend its pseudocode, and then time it. That pseudocode is
# visibly garbled in our copy, which is machine-extracted text. So wherever we say *as printed*, the
# fault may lie with the extraction and not with the authors.

# %% tags=["parameters"]
n_cases: int = 2000  # random problems for the printed and the corrected scan
largest: int = 1000000  # entries in the longest timed problem
seed: int = 0

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), n_cases=2, largest=1, seed=0)

# %%
from fractions import Fraction
from functools import partial
from timeit import repeat

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.optimize import minimize

from mtlbook import figures, l2mt
from mtlbook.publish import claim, confirm, say, show, show_table

rng = np.random.default_rng(seed)

# %% [markdown]
# ## Two numbers, by hand
#
# Take $\kappa = (1, 0)$ and $\rho = 1$. With $\mu = (p, 1 - p)$ the objective is
# $p^2 + (1-p)^2 + p$. Its derivative $4p - 1$ vanishes at $p = 1/4$, so $\mu = (1/4, 3/4)$. The
# cheaper entry gets more, and the quadratic term stops it from getting everything.
#
# With $\kappa = (3, 0)$ the derivative is $4p + 1$, which is positive all the way. So
# $\mu = (0, 1)$. The difficulty of the general problem lies in finding out which entries are zero.
#
# ## The dual
#
# Only the constraint $\sum_i \mu_i = 1$ ties the entries together. Give it a multiplier $\tau$, and
# the Lagrangian falls apart into one parabola an entry:
#
# $$
# \sum_i \big(\rho\mu_i^2 + (\kappa_i + \tau)\mu_i\big) - \tau .
# $$
#
# Each parabola is least at its vertex, or at zero if the vertex is negative:
#
# $$
# \mu_i = \max\Big(0,\; -\frac{\kappa_i + \tau}{2\rho}\Big) . \tag{13}
# $$
#
# Put these $\mu_i$ back and multiply by $-4\rho$. What is left is the *dual*, a function $D(\tau)$
# of one variable, and we want its minimum:
#
# $$
# 4\rho\tau + \sum_{i:\; \tau \le -\kappa_i} (\tau + \kappa_i)^2 . \tag{14}
# $$


# %%
def primal(tau, kappa, rho):
    return np.array([max(0, -(k + tau) / (2 * rho)) for k in kappa])


def dual(tau, kappa, rho):
    return 4 * rho * tau + sum(np.minimum(tau + k, 0) ** 2 for k in kappa)


# %% [markdown]
# We check both equations against a numerical minimisation of the Lagrangian, at a few values of
# $\tau$.

# %%
kappa, rho, taus = np.array([3, 1.5, 0.5, 0]), 1, np.array([-4, -2, -1, -0.2])


def lagrangian(mu, tau):
    return rho * mu @ mu + mu @ kappa + tau * (mu.sum() - 1)


found = [minimize(lagrangian, np.ones(4), (t,), bounds=[(0, None)] * 4, tol=1e-12) for t in taus]
mus, values = [f.x for f in found], np.array([f.fun for f in found])
unclipped = -(kappa + taus[:, None]) / (2 * rho)
confirm(
    "Equation (13)", [primal(t, kappa, rho) for t in taus], mus, tolerance=1e-6, wrong=unclipped
)
every_term = 4 * rho * taus + np.sum((taus[:, None] + kappa) ** 2, axis=1)
confirm("Equation (14)", dual(taus, kappa, rho), -4 * rho * values, wrong=every_term)
claim(
    "l2mt-equations-13-14",
    "holds" if np.allclose(dual(taus, kappa, rho), -4 * rho * values) else "does not hold here",
    f"Both match a numerical minimisation of the Lagrangian at {len(taus)} multipliers.",
    "a four-entry example",
)

# %% [markdown]
# ## Piece by piece
#
# Far to the left, every term of the sum is present. Each time $\tau$ passes some $-\kappa_i$, that
# term drops out. So on piece $i$, from $-\kappa_{i-1}$ to $-\kappa_i$, the terms $i, \dots, m$
# remain and $D$ is a parabola $c_2\tau^2 + c_1\tau + c_0$ with
#
# $$
# \begin{aligned}
# c_2 &= m - i + 1, \\
# c_1 &= 4\rho + 2(\kappa_i + \dots + \kappa_m), \\
# c_0 &= \kappa_i^2 + \dots + \kappa_m^2 .
# \end{aligned}
# $$

# %% tags=["hide-input"]
grid, edges = np.linspace(-4, 0.6, 461), np.append(-np.inf, -kappa)
figure, axis = figures.subplots(height=3.3)
for i in range(len(kappa)):
    color = figures.color("group", i)
    c2, c1, c0 = len(kappa) - i, 4 * rho + 2 * kappa[i:].sum(), np.sum(kappa[i:] ** 2)
    piece = np.linspace(max(edges[i], grid[0]), edges[i + 1])
    lowest = np.clip(-c1 / (2 * c2), edges[i], edges[i + 1])
    axis.plot(grid, np.polyval([c2, c1, c0], grid), color=color, linewidth=0.8, linestyle="--")
    axis.plot(piece, dual(piece, kappa, rho), color=color, linewidth=3, label=f"piece {i + 1}")
    axis.plot(lowest, dual(lowest, kappa, rho), "o", color=color, markeredgecolor="black", zorder=3)
beyond = np.array([0, 0.6])
axis.plot(beyond, dual(beyond, kappa, rho), color=figures.color("group", 4), label="no term left")
axis.set(xlabel="τ", ylabel="D(τ)", ylim=(-4.5, 12), xlim=(-4, 0.6))
figure.legend(loc="outside right center")
show(
    figure,
    "The dual for $\\kappa = (3, 1.5, 0.5, 0)$ and $\\rho = 1$. Each piece follows its own "
    "parabola (dashed), and a dot marks its lowest point.",
)

# %% [markdown]
# The pieces join into one smooth bowl. Only one of them holds its own parabola's vertex, and each
# of the others is lowest at the end that faces it. After the last piece no term is left, and $D$
# only rises.
#
# ## The algorithm
#
# So visit the pieces from left to right, and keep the lowest point. Here is Algorithm 1 in our own
# words, with the supplement's line numbers. Two steps differ from our copy.
#
# 1. Work out $c_2$, $c_1$ and $c_0$ for piece 1, which has every term (lines 1 to 3).
# 2. Find that piece's lowest point, and call it the best so far (lines 4 and 5).
# 3. Move to the next piece, $i$, and take the term of $\kappa_{i-1}$ out of the coefficients
#    (lines 6 to 10). **Changed:** as printed, lines 8 and 9 take out the term of $\kappa_i$.
# 4. Find this piece's lowest point: its parabola's vertex, or the nearer end if the vertex lies
#    outside. If it is lower than the best so far, keep it (lines 11 to 16).
# 5. Go back to step 3 until piece $m$ is done. **Changed:** we drop line 17, which adds 1 to $i$
#    although the loop already does.
# 6. Put the best $\tau$ into (13), which gives $\mu$.
#
# From one piece to the next the coefficients change by a single term, so the scan takes $O(m)$
# steps. In Python we count from zero. The argument `leaving` says whose term step 3 takes out, so
# that we can run both versions. Neither has line 17, which `stride=2` will imitate below.


# %%
def lowest_point(c2, c1, c0, left, right):
    tau = min(right, max(left, -c1 / (2 * c2)))
    return c2 * tau**2 + c1 * tau + c0, tau


# %%
def scan(kappa, rho, leaving, stride=1):
    c2, c1, c0 = len(kappa), 4 * rho + 2 * sum(kappa), sum(k**2 for k in kappa)
    best = lowest_point(c2, c1, c0, -np.inf, -kappa[0])
    for i in range(1, len(kappa), stride):
        gone = kappa[leaving(i)]
        c2, c1, c0 = c2 - 1, c1 - 2 * gone, c0 - gone**2
        best = min(best, lowest_point(c2, c1, c0, -kappa[i - 1], -kappa[i]))
    return primal(best[1], kappa, rho)


printed = partial(scan, leaving=lambda i: i)
corrected = partial(scan, leaving=lambda i: i - 1)


# %% tags=["hide-input"]
def written(vector):
    return f"({', '.join(str(Fraction(entry).limit_denominator()) for entry in vector)})"


examples = [[1, 0], [3, 0]]
answers = {
    "by hand": [[1 / 4, 3 / 4], [0, 1]],
    "corrected": [corrected(kappa, 1) for kappa in examples],
    "as printed": [printed(kappa, 1) for kappa in examples],
}
table = pd.DataFrame(answers, [f"κ = {written(kappa)}" for kappa in examples])
show_table(table.map(written).T, "The answers $\\mu$ to our two examples, with $\\rho = 1$.")
by_hand, mended, as_printed = answers.values()
confirm("the corrected scan gives both answers found by hand", mended, by_hand, wrong=as_printed)

# %% [markdown]
# The printed answers do not even sum to 1. On entering piece $i$, the multiplier has just passed
# $-\kappa_{i-1}$, so that is the term that leaves. The term of $\kappa_i$ is still there. The
# printed scan minimises the wrong parabola, and may believe a value that $D$ never takes.
#
# ## How often does it matter?
#
# To judge many answers we need no solver. The problem is convex, so $\mu$ is optimal exactly when
# it sums to 1 and no mass can move to an entry with a lower slope $2\rho\mu_i + \kappa_i$.


# %%
def is_optimal(mu, kappa, rho):
    slopes = 2 * rho * mu + kappa
    return sum(mu) == 1 and max(slopes[mu > 0]) == min(slopes)


# %% [markdown]
# We compute in fractions, so that the test is exact, and draw $\kappa$ from a coarse grid, so that
# ties are common.


# %% tags=["hide-input"]
def judged():
    quarters = np.sort(rng.integers(-12, 13, rng.integers(2, 9)))[::-1]
    kappa = np.array([Fraction(int(quarter), 4) for quarter in quarters])
    rho = Fraction(int(rng.integers(1, 41)), 4)
    mu = corrected(kappa, rho)
    return {
        "solution": "has a zero" if min(mu) == 0 else "is all positive",
        "problems": 1,
        "corrected": is_optimal(mu, kappa, rho),
        "as printed": is_optimal(printed(kappa, rho), kappa, rho),
    }


outcomes = pd.DataFrame(judged() for _ in range(n_cases))
counts = outcomes.groupby("solution", as_index=False).sum()
show_table(counts, "How many random problems each scan gets right.")

# %% [markdown]
# Steps 1 and 2 are the same in both versions. They deal with piece 1, on which every $\mu_i$ is
# positive, and that is why the printed scan often gets such problems right. The corrected scan also
# bears out the supplement's remark that, once piece 1 is solved, only the $\tau$ from $-\kappa_1$
# to $-\kappa_m$ remain to be searched. It looks nowhere else.

# %%
right, failures = outcomes["corrected"], (~outcomes["as printed"]).sum()
confirm("the corrected scan is optimal every time", right, True, wrong=outcomes["as printed"])
claim(
    "l2mt-algorithm-1",
    "holds with a correction" if failures else "holds",
    f"As printed it failed {failures:,} times. Removing $\\kappa_{{i-1}}$ in lines 8 and 9, in "
    f"place of $\\kappa_i$, it failed {(~right).sum()} times. Our copy of the pseudocode is "
    "garbled, so the fault may not be the authors'.",
    f"{n_cases:,} random problems in exact arithmetic",
)
claim(
    "l2mt-multiplier-range",
    "holds" if right.all() else "does not hold here",
    f"A search of the first piece and of that range found the optimum {right.sum():,} times.",
    f"{n_cases:,} random problems in exact arithmetic",
)

# %% [markdown]
# ## Where it fails
#
# Even the corrected scan has three ways to go wrong in practice.
#
# **Order.** The largest $\kappa_i$ must come first, but `numpy.linalg.eigh` puts it last.
#
# **Line 17.** Python ignores a change to a loop's counter, but C does not. There, keeping line 17
# skips every other piece.

# %% tags=["hide-input"]
slips = {
    "not sorted": ([0, 3], 1, corrected([0, 3], 1)),
    "with line 17": ([2, 1, 0], Fraction(1, 4), corrected([2, 1, 0], 1 / 4, stride=2)),
}
rows = {
    name: [written(kappa), str(rho), written(l2mt.simplex_qp(kappa, float(rho))), written(mu)]
    for name, (kappa, rho, mu) in slips.items()
}
show_table(pd.DataFrame(rows, ["κ", "ρ", "right μ", "the scan's μ"]), "What each slip does.")

# %% [markdown]
# **Rounding.** Adding a constant to every $\kappa_i$ leaves the solution unchanged. But the scan
# compares values of $D$ that are small differences of terms as large as $\kappa^2$, and in floating
# point those differences drown.
#
# The library has two remedies. `dual_scan` is the corrected Algorithm 1, after sorting and
# subtracting the least $\kappa_i$. `simplex_qp` does not compare values at all. Since $D$ is
# convex, the right piece is the one that holds its own vertex, and running sums find it.

# %% tags=["hide-input"]
offsets, samples = 10.0 ** np.arange(0, 13), np.sort(rng.normal(size=(40, 6)))[:, ::-1]
solvers = {"corrected scan": corrected, "dual_scan": l2mt.dual_scan, "simplex_qp": l2mt.simplex_qp}
styles = {
    "corrected scan": {"color": figures.color("method"), "marker": "o"},
    "dual_scan": {"color": figures.color("ours"), "marker": "s", "markerfacecolor": "white"},
    "simplex_qp": {"color": figures.color("ours"), "marker": "x", "linestyle": "-."},
    "CVXPY": {"color": figures.color("rival"), "marker": "^"},
}


def errors(kappa):
    truth = corrected([Fraction(k) for k in kappa], 1).astype(float)
    return [np.abs(solve(kappa, 1) - truth).max() for solve in solvers.values()]


found = [np.max([errors(kappa) for kappa in samples + offset], axis=0) for offset in offsets]
worst = pd.DataFrame(found, offsets, list(solvers))
figure, axis = figures.subplots(height=2.8)
for name in solvers:
    axis.loglog(worst[name].clip(1e-17), label=name, **styles[name])
axis.set(xlabel="constant added to κ", ylabel="worst error in μ")
axis.legend()
show(figure, "Error against exact arithmetic, in double precision. Zero is drawn at $10^{-17}$.")

# %% [markdown]
# The bare scan does well as long as rounding is too small to make it prefer the wrong piece. Beyond
# that its answer is worthless. The library's solvers remove the constant first, and never see it.

# %%
confirm(
    "the library's two solvers are unharmed by any offset",
    np.maximum(worst["simplex_qp"], worst["dual_scan"]),
    0,
    tolerance=1e-7,
    wrong=worst["corrected scan"],
)

# %% [markdown]
# ## Against CVXPY
#
# On larger problems, in any order, we compare objectives with CVXPY, a general solver.


# %%
def by_cvxpy(kappa, rho):
    mu = cp.Variable(len(kappa), nonneg=True)
    cost = rho * cp.sum_squares(mu) + kappa @ mu
    return cp.Problem(cp.Minimize(cost), [cp.sum(mu) == 1]).solve("CLARABEL")


def value(solve, kappa, rho):
    mu = solve(kappa, rho)
    return rho * mu @ mu + mu @ kappa


problems = [(rng.normal(size=m), rho) for m in (10, 100, 1000) for rho in (0.1, 10)]
best = [by_cvxpy(*problem) for problem in problems]
as_printed = [value(printed, np.sort(kappa)[::-1], rho) for kappa, rho in problems]
for solve in (l2mt.dual_scan, l2mt.simplex_qp):
    ours = [value(solve, *problem) for problem in problems]
    confirm(f"`{solve.__name__}` matches CVXPY", ours, best, tolerance=1e-6, wrong=as_printed)

# %% [markdown]
# ## How the time grows
#
# These timings were taken while this page was built, so they differ from one build to the next.
# Each is the best of three. CVXPY's include the time that it spends translating the problem, and we
# stop it at 10,000 entries. We call the scan faster only if it wins at every size.


# %% tags=["hide-input"]
def seconds(solve, m):
    kappa, number = rng.normal(size=m), 1 if solve is by_cvxpy else max(1, 300 // m)
    return min(repeat(lambda: solve(kappa, 1.0), number=number, repeat=3)) / number


sizes = np.geomspace(10, largest, 6).round().astype(int)
timed = {"CVXPY": by_cvxpy, "dual_scan": l2mt.dual_scan, "simplex_qp": l2mt.simplex_qp}
times = {
    name: pd.Series({m: seconds(solve, m) for m in sizes if name != "CVXPY" or m <= 10_000})
    for name, solve in timed.items()
}
figure, axis = figures.subplots(height=3)
for name, series in times.items():
    axis.loglog(series, label=name, **styles[name])
linear = 3 * times["dual_scan"].iloc[-1] * sizes[3:] / largest
axis.loglog(sizes[3:], linear, ":", color=figures.color("reference"), label="slope 1")
axis.set(xlabel="entries of κ", ylabel="seconds")
axis.legend()
show(figure, "Time to solve problem (8) for unsorted $\\kappa$.")

# %%
ratios = (times["CVXPY"] / times["dual_scan"]).dropna()
slope = np.polyfit(np.log(sizes[-3:]), np.log(times["dual_scan"].iloc[-3:]), 1)[0]
say(
    "The curves start flat, because a small problem's time is all the overhead of the call. "
    + (
        f"At the right, the scan's time grows like $m^{{{slope:.1f}}}$, sorting included."
        if slope > 0.5
        else "These sizes are too small to show how the scan's time grows. Raise `largest`."
    )
)

# %% [markdown]
# Keep this in proportion. In L2MT, $m$ is the number of tasks, which is rarely more than a hundred,
# and as $m$ grows, the eigendecomposition that yields $\kappa$ soon costs more than the scan. The
# method matters in inner loops: the library calls `simplex_qp` at every step of a squared
# trace-norm fit.
#
# Timings are noisy, so to judge the cost we count how often a method reads an entry of $\kappa$.
# Ten times the entries should take ten times the reads. The control evaluates (14) afresh at each
# breakpoint, which should take a hundred times as many.


# %% tags=["hide-input"]
class Counted(list):
    reads = 0

    def __getitem__(self, i):
        self.reads += 1
        return super().__getitem__(i)

    def __iter__(self):
        return (self[i] for i in range(len(self)))


def growth(method):
    """The power of m by which the reads grow, from 30 entries to 300."""
    short, long = (Counted(range(m, 0, -1)) for m in (30, 300))
    method(short, 1)
    method(long, 1)
    return np.log10(long.reads / short.reads)


power, afresh = growth(corrected), growth(lambda kappa, rho: [dual(-k, kappa, rho) for k in kappa])
confirm("the scan's reads grow like $m$", power, 1, tolerance=0.05, wrong=afresh)
claim(
    "l2mt-algorithm-1-cost",
    "holds" if power < 1.05 else "does not hold here",
    f"Its reads of κ grow like $m^{{{power:.2f}}}$, against $m^{{{afresh:.2f}}}$ if each piece is "
    "summed afresh. That assumes sorted input, and leaves out the $O(m^3)$ eigendecomposition that "
    "produces it.",
    "counts for 30 and 300 entries; the chapter also draws timings",
)
speed = f"CVXPY took {ratios.min():,.0f} to {ratios.max():,.0f} times as long as the corrected scan"
claim(
    "l2mt-algorithm-1-speed",
    "holds" if ratios.min() > 1 else "does not hold here",
    f"{speed}, for up to {ratios.index[-1]:,} entries.",
    "random problems, timed in this build",
)

# %% [markdown]
# ## Summary

# %%
say(f"""
    - One multiplier turns problem (8) into a bowl made of $m$ parabolas. A scan finds its bottom.
    - As printed in our garbled copy, the scan takes out the wrong term, and it failed on
      {failures / n_cases:.0%} of our random problems. Corrected, it failed on {(~right).sum()}.
    - It needs sorted input, with any large constant removed. `simplex_qp` sees to both.
    - {speed}.
""")

# %% [markdown]
# ## Exercises
#
# **1.** Solve $\kappa = (3, 1, 0)$ with $\rho = 1$ by hand. Which piece holds its own vertex?
#
# ```{admonition} Solution
# :class: dropdown
# Piece 1 has its vertex at $-(4 + 8)/6 = -2$, but it ends at $-3$. Piece 2 has its vertex at
# $-(4 + 2)/4 = -3/2$, which lies in $(-3, -1]$. So $\tau = -3/2$ and $\mu = (0, 1/4, 3/4)$.
# ```
#
# **2.** Show that $D'(\tau) = 4\rho\,(1 - \sum_i \mu_i)$, with $\mu$ from (13). What cheap test of
# the scan's answer does that suggest?
#
# ```{admonition} Solution
# :class: dropdown
# Each term that is present contributes $2(\tau + \kappa_i) = -4\rho\mu_i$. So $\tau$ is optimal
# exactly when the $\mu_i$ sum to 1. That one assertion catches every failure in this chapter.
# ```
#
# **3.** Use `simplex_qp` to find the probability vector nearest to a given vector $v$.
#
# ```{admonition} Solution
# :class: dropdown
# Expand $\frac12\lVert \mu - v \rVert^2$ and drop the constant. What is left is (8) with
# $\kappa = -v$ and $\rho = 1/2$, so the answer is `l2mt.simplex_qp(-v, 0.5)`.
# ```
