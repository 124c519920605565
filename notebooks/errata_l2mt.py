# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Errata for the L2MT supplement
#
# These are the places where we could not make the supplement of *Learning to Multitask* (Zhang, Wei
# and Yang, 2018) work as written, grouped by the kind of fault. Each numbered entry has the
# smallest example that we know, executed as this page was built. The last section holds remarks of
# ours, which are not faults.
#
# We offer them with respect, and with two cautions. We worked from machine-extracted text, and the
# extraction may have caused some of them. And we did not have the main paper, which may state
# conditions that the supplement leaves out. None of this touches the central ideas: the closed
# forms of Theorems 1 and 2, Theorem 3 for $\rho > 0$, and Equations (12) to (14) all pass our
# checks.

# %% tags=["parameters"]
delta: float = 0.05  # the failure probability allowed in Theorem 4

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), delta="(0, 1]")

# %%
from timeit import repeat

import cvxpy as cp
import numpy as np
import pandas as pd
from scipy.stats import binom
from sklearn.linear_model import Lasso

from mtlbook import l2mt
from mtlbook.publish import confirm, say, show_table

# %% [markdown]
# ## Wrong in our copy of Algorithm 1
#
# That block is visibly garbled in our text, where line 14 appears twice. So these two faults may
# come from the extraction, and not from the authors.
#
# ### 1. Algorithm 1 removes the wrong term
#
# On entering piece $i$ of the dual, lines 8 and 9 remove the term of $\kappa_i$. The one that has
# just left the sum is that of $\kappa_{i-1}$. For $\kappa = (1, 0)$ and $\rho = 1$ the printed
# algorithm returns a vector that does not sum to 1. [The chapter](l2mt_algorithm.ipynb) counts how
# often this happens.


# %% tags=["hide-input"]
def scan(kappa, rho, *, printed=False, stride=1):
    c0, c1, c2 = np.sum(kappa**2), 2 * (np.sum(kappa) + 2 * rho), len(kappa)
    tau = min(-kappa[0], -c1 / (2 * c2))
    lowest = c0 + c1 * tau + c2 * tau**2
    for i in range(1, len(kappa), stride):
        gone = kappa[i if printed else i - 1]
        c0, c1, c2 = c0 - gone**2, c1 - 2 * gone, c2 - 1
        vertex = min(-kappa[i], max(-kappa[i - 1], -c1 / (2 * c2)))
        if (value := c0 + c1 * vertex + c2 * vertex**2) < lowest:
            tau, lowest = vertex, value
    return np.maximum(-(kappa + tau) / (2 * rho), 0) + 0.0


def written(vector):
    return f"({', '.join(f'{entry:.3g}' for entry in np.round(vector, 6) + 0.0)})"


def contrast(caption, heading, answers):
    show_table(pd.Series(answers).map(written).to_frame(heading), caption)


kappa = np.array([1.0, 0])
mended, as_printed = scan(kappa, 1), scan(kappa, 1, printed=True)
answers = {"as printed (wrong)": as_printed, "corrected (right)": mended}
contrast("The scan's answer for $\\kappa = (1, 0)$ and $\\rho = 1$.", "μ", answers)
confirm("the corrected answer is the one found by hand", mended, [0.25, 0.75], wrong=as_printed)

# %% [markdown]
# ### 2. Line 17 of Algorithm 1 skips pieces
#
# It adds 1 to $i$ inside a `for` loop. In a language that allows this, every other piece is
# skipped, even after the first erratum is mended. Delete the line.

# %%
kappa = np.array([2.0, 1, 0])
skipping = scan(kappa, 1 / 4, stride=2)
mended, solution = scan(kappa, 1 / 4), l2mt.simplex_qp(kappa, 1 / 4)
answers = {"with line 17 (wrong)": skipping, "without it (right)": mended}
contrast("The scan's answer for $\\kappa = (2, 1, 0)$ and $\\rho = 1/4$.", "μ", answers)
confirm("without line 17 the scan solves problem (8)", mended, solution, wrong=skipping)

# %% [markdown]
# ## Wrong as printed
#
# ### 3. The sparse row of Table 1 cannot relate any tasks
#
# With $g(\Omega) = \lVert\Omega\rVert_1$, summed over all entries as the supplement defines it, the
# optimal $\Omega$ is diagonal for every $W$. Problem (1) then splits into separate tasks. Charging
# less for the entries off the diagonal [repairs it](l2mt_formulation.ipynb). The cited work, which
# we have not read, may define the model differently.

# %%
coef = np.linalg.cholesky([[1, 0.9], [0.9, 1]])
omega = cp.Variable((2, 2), symmetric=True)
cp.Problem(cp.Minimize(cp.matrix_frac(coef, omega) + cp.sum(cp.abs(omega)))).solve("CLARABEL")
repaired = l2mt.SparseCovariance(theta=0.5).step(coef, lambda1=2).covariance
rows = {"as printed (no relation)": omega.value[0], "repaired (half the charge)": repaired[0]}
show_table(
    pd.DataFrame(rows, ["Ω₁₁", "Ω₁₂"]).T.round(2) + 0.0,
    "The optimal $\\Omega$ for two tasks whose weights have cosine 0.9.",
)
confirm("as printed, CVXPY finds $I$", omega.value, np.eye(2), tolerance=1e-3, wrong=repaired)

# %% [markdown]
# ### 4. Equation (9) still allows the trivial solution
#
# After Equation (9), the $\ell_1$ penalty is said to avoid the trivial solution $A = I$. That
# solution costs only $\lambda_2 m$, however large $W$ is, so the best $A$ approaches it as $W$
# grows. Take $W = 2I$, $\lambda_1 = 1$ and $\lambda_2 = 0.1$. The cure is to [hold the diagonal at
# zero](l2mt_formulation.ipynb).

# %%
W = 2 * np.eye(2)
A = Lasso(0.1 / len(W), fit_intercept=False).fit(W, W).coef_
undivided = Lasso(0.1, fit_intercept=False).fit(W, W).coef_  # forgets scikit-learn's 1 / len(W)
confirm("as printed, the best $A$ is $0.975 I$", A, 0.975 * np.eye(2), wrong=undivided)

# %% [markdown]
# Also, $\Omega$ does not determine $A$, so $g$ has to be the least norm among those that fit. With
# one task, $\Omega^{-1} = (1 - A)^2$.

# %%
candidates = np.array([0, 2])
at_0, at_2 = 1 / (1 - candidates) ** 2
unsquared = 1 / (1 - candidates[1])
confirm("$A = 0$ and $A = 2$ give the same $\\Omega$", at_2, at_0, wrong=unsquared)

# %% [markdown]
# ### 5. A Laplacian has no inverse
#
# The first row of Table 1 sets $\Omega = L^{-1}$, but $L\mathbf{1} = 0$ for every graph. Use
# $\Omega^{-1} = L + \varepsilon I$. The pairwise penalty is also *twice*
# $\operatorname{tr}(W L W^\top)$, where (1) has $\lambda_1 / 2$ times that trace. See
# [the chapter](l2mt_formulation.ipynb).


# %%
def laplacian(s):
    return np.diag(s.sum(axis=1)) - s


s, w = np.array([[0, 1], [1, 0]]), np.array([1, 0])
L, gaps = laplacian(s), np.subtract.outer(w, w) ** 2
pairs = np.sum(s * gaps)
confirm("$L$ is singular", np.linalg.det(L), 0, wrong=np.linalg.det(L + np.eye(2)))
confirm("the pairwise sum is twice the trace", 2 * w @ L @ w, pairs, wrong=w @ L @ w)

# %% [markdown]
# The similarities must also be symmetric and non-negative. With $s_{12} = 1$ and $s_{21} = 0$, even
# twice the trace is wrong until we average $s$ with its transpose. With $s_{12} = s_{21} = -1$, $L$
# has a negative eigenvalue, so the penalty rewards weights that move apart without limit.

# %%
one_way = np.array([[0, 1], [0, 0]])
raw, averaged = (2 * w @ laplacian(each) @ w for each in (one_way, (one_way + one_way.T) / 2))
confirm("averaging restores the pairwise sum", averaged, np.sum(one_way * gaps), wrong=raw)
negative, positive = (np.linalg.eigvalsh(laplacian(each))[0] for each in (-s, s))
confirm("a similarity of −1 gives the eigenvalue −2", negative, -2, wrong=positive)

# %% [markdown]
# ### 6. Theorem 3 lists too few solutions when ρ = 0
#
# If the least eigenvalue of $\Phi$ repeats, the proof places the solutions in the convex hull of
# the $u_i u_i^\top$. All of those are solutions, but so is every other feasible matrix whose range
# lies in that eigenspace. With $\Phi = I$ and the standard basis, the hull holds only diagonal
# matrices. Yet the $\Omega$ that pools two tasks, with 1/2 in every entry, is optimal too.
# [The chapter](l2mt_covariance.ipynb) gives the full sets.

# %%
pooled, omega = np.full((2, 2), 0.5), cp.Variable((2, 2), PSD=True)


def excess(phi):
    problem = cp.Problem(cp.Minimize(cp.trace(phi @ omega)), [cp.trace(omega) == 1])
    return np.trace(phi @ pooled) - problem.solve("CLARABEL")


distinct = excess(np.diag([2, 1]))
confirm(
    "a matrix outside the hull is optimal", excess(np.eye(2)), 0, tolerance=1e-6, wrong=distinct
)

# %% [markdown]
# ## Conditions that are missing
#
# ### 7. The inverse of a singular Ω is not defined
#
# Theorems 1 to 3 can all return a singular $\Omega$, and problem (1) inverts it. The pseudo-inverse
# is the tempting reading, and the wrong one. It leaves the null space unpenalised, where the limit
# of $\Omega + \varepsilon I$ forbids it. With the loss $(w_1 - 1)^2 + (w_2 + 1)^2$, $\lambda_1 = 2$
# and two pooled tasks, the limit is $w = (0, 0)$. The pseudo-inverse lets the "pooled" tasks take
# opposite weights.


# %%
def weights(precision):
    return np.linalg.solve(np.eye(2) + precision, [1, -1])


limit, pseudo = weights(np.linalg.inv(pooled + 1e-9 * np.eye(2))), weights(np.linalg.pinv(pooled))
answers = {"pseudo-inverse (wrong)": pseudo, "limit (right)": limit}
contrast("The two pooled tasks' weights under each reading.", "w", answers)
confirm("the limit gives both tasks the weight 0", limit, 0, tolerance=1e-6, wrong=pseudo)

# %% [markdown]
# ### 8. Theorem 4 needs more than its proof states
#
# The algebra is right, and the main paper may make these assumptions. [The
# chapter](l2mt_bound.ipynb) tests what can be tested. The first two examples use a class of one
# hypothesis. Its Gaussian average is zero, so the bound is the empirical risk plus
# $\sqrt{9\ln(2/\delta)/2q}$.
#
# **The loss must lie in [0, 1].** Suppose that it is 1,000 with probability 0.001 and otherwise
# zero, so that the risk is 1. Most samples of $q = 100$ never see it.


# %%
def confidence(q):
    return np.sqrt(9 * np.log(2 / delta) / (2 * q))


def violated(size, chance, q):
    """How often the bound fails when the loss is `size` with this chance, and otherwise zero."""
    hits = np.arange(q + 1)
    return binom.pmf(hits, q, chance)[size * hits / q + confidence(q) < size * chance].sum()


bounded, unbounded = violated(1, 0.5, 100), violated(1000, 0.001, 100)
say(
    f"The bound may fail with probability {delta:g}. With this loss it fails with probability "
    f"{unbounded:.2f}; with a fair coin for a loss, {bounded:.1g}."
    + " So this δ is too large to show the fault. Try 0.05."
    * bool(unbounded <= delta)
)

# %% [markdown]
# **The $q$ terms must be independent.** If several models are tried on each problem, then $q$ has
# to count the problems, not the (problem, model) pairs. In the extreme, one toss of a fair coin is
# copied $q$ times. The risk is $1/2$, and half of the time the empirical risk is 0.

# %%
copies = next(q for q in range(1, 10**6) if confidence(q) < 1 / 2)
say(
    f"From $q = {copies}$ copies on, the bound is then below $1/2$, so it fails half of the time."
    + " That breaks the theorem only for a δ under $1/2$." * (delta >= 1 / 2)
)

# %% [markdown]
# **The loss must be 1-Lipschitz** for $G(S) \le G(S')$; otherwise its constant multiplies the right
# side. For the two predictions 0 and 1, the Gaussian average is $\mathbb{E}\max(0, g)$, and a loss
# of slope 10 makes it ten times as large.

# %%
g = np.random.default_rng(0).normal(size=(200_000, 1))


def gaussian_average(values):
    return np.max(g * values, axis=1).mean()


gentle, steep = gaussian_average([0, 1]), gaussian_average([0, 10])
confirm("a slope of 10 multiplies the average by 10", 10 * gentle, steep, wrong=gentle)

# %% [markdown]
# **The link must be fixed beforehand.** The supremum does not range over the link $v$, which maps
# an observed error to the value that is estimated. Let the only hypothesis answer 0, and let $v$ be
# 0 at the errors seen so far and 1 elsewhere. A link with a parameter or two can do far less harm,
# but the proof does not cover it either.

# %%
seen, fresh = np.random.default_rng(0).random((2, 1000))
learned, fixed = (lambda o: ~np.isin(o, seen)), (lambda o: o > 1 / 2)
gap, fixed_gap = (v(fresh).mean() - v(seen).mean() for v in (learned, fixed))
confirm("with that link the risk exceeds the empirical risk by 1", gap, 1, wrong=fixed_gap)
say(f"The bound allows {confidence(len(seen)):.2f} for these {len(seen):,} problems.")

# %% [markdown]
# ### 9. Algorithm 1 needs sorted input of moderate size, and a positive ρ
#
# It needs $\kappa$ in descending order, which is the reverse of what `numpy.linalg.eigh` returns.
# It compares differences of terms of size $\kappa^2$, so a constant added to $\kappa$, which should
# change nothing, can ruin it. Subtract the least entry first, as
# [the library does](l2mt_algorithm.ipynb). Last, (13) is a minimum only if $\rho > 0$.

# %% tags=["hide-input"]
broken = {
    "κ = (0, 3)": (np.array([0.0, 3]), 1),
    "κ = (3, 1, 0) + 10⁹": (np.array([3.0, 1, 0]) + 1e9, 1),
    "κ = (1, 0), ρ = −1": (np.array([1.0, 0]), -1),
}
bare = [scan(*problem) for problem in broken.values()]
right = [l2mt.simplex_qp(*problem) for problem in broken.values()]
show_table(
    pd.DataFrame({"scan (wrong)": bare, "library (right)": right}, list(broken)).map(written),
    "The answer $\\mu$ when each condition is broken, with the first two errata already mended. "
    "Unless stated, $\\rho = 1$.",
)
right, bare, by_hand = np.concatenate(right), np.concatenate(bare), [1, 0, 0, 0.25, 0.75, 0, 1]
confirm("the library's answers are those found by hand", right, by_hand, wrong=bare)

# %% [markdown]
# ### 10. Theorem 2's equality needs the eigenvectors too
#
# The trace inequality is right if both spectra are sorted the same way. But the eigenvalues of
# $\Omega$ do not suffice for equality: its eigenvectors must be those of $W^\top W$, in the same
# order. For $W^\top W = \operatorname{diag}(4, 1)$ and $r = 1$, two matrices with the same
# eigenvalues give different traces. See [the chapter](l2mt_schatten.ipynb).

# %%
squares, spectrum = np.array([4, 1]), np.array([2 / 3, 1 / 3])
aligned, crossed = np.sum(squares / spectrum), np.sum(squares / spectrum[::-1])
say(
    f"Lined up, $\\Omega = \\operatorname{{diag}}(2/3, 1/3)$ gives {aligned:g}. Crossed, "
    f"$\\Omega = \\operatorname{{diag}}(1/3, 2/3)$ gives {crossed:g}, which is not the minimum."
)
confirm("the lined-up $\\Omega$ gives the theorem's $(2 + 1)^2$", aligned, 9, wrong=crossed)

# %% [markdown]
# ### 11. Theorem 1's proof assumes convexity
#
# A zero derivative shows a minimum only for $r \ge 1$ and an invertible $W^\top W$. For $r < 1$ the
# objective is not convex: $1/\omega + \sqrt\omega$ lies above its chord from 9 to 25. The theorem
# is [true all the same](l2mt_schatten.ipynb), for every $r > 0$.


# %%
def above_chord(r):
    left, middle, right = (1 / omega + omega**r for omega in (9, 17, 25))
    return middle > (left + right) / 2


confirm("it is not convex for $r = 1/2$", above_chord(1 / 2), True, wrong=above_chord(1))

# %% [markdown]
# If $W^\top W$ is singular, the derivative need not vanish anywhere. For $r = 1$ a singular value
# $\sigma$ contributes $\sigma^2/\omega + \omega$, whose slope at $\sigma = 0$ is always 1.

# %%
omegas = np.linspace(0.5, 2, 1501)
least, usual = (np.abs(np.gradient(s**2 / omegas + omegas, omegas)).min() for s in (0, 1))
confirm("with $\\sigma = 0$ the slope never falls below 1", least, 1, wrong=usual)

# %% [markdown]
# ### 12. The clustered row can be empty
#
# It is feasible only if $mb \le a \le mc$. Two tasks with eigenvalues from 1 to 2 cannot have a
# trace of 1.


# %%
def feasible(a):
    omega = cp.Variable((2, 2), symmetric=True)
    limits = [cp.trace(omega) == a, omega >> np.eye(2), omega << 2 * np.eye(2)]
    return cp.Problem(cp.Minimize(0), limits).solve("CLARABEL") < np.inf


confirm("no $\\Omega$ has $a = 1$, $b = 1$ and $c = 2$", feasible(1), False, wrong=feasible(3))

# %% [markdown]
# ## Slips of notation
#
# In the proof of Theorem 1, $V^\top\Sigma^2 V$ should be $V\Sigma^2 V^\top$. The first is another
# matrix, and cannot even be formed if $W$ has rank below $m$.

# %%
V, sigma = np.array([[0.6, -0.8], [0.8, 0.6]]), np.diag([2, 1])
W = sigma @ V.T
confirm("$W^\\top W = V\\Sigma^2 V^\\top$", V @ sigma**2 @ V.T, W.T @ W, wrong=V.T @ sigma**2 @ V)

# %% [markdown]
# The rest have nothing to execute.
#
# - In the proof of Theorem 1, $\lambda_r$ is not defined, though the main paper may define it.
#   [We derive it](l2mt_schatten.ipynb). And $U_W$ has $d$ rows, not $\hat d$.
# - In the proof of Theorem 3 for $\rho = 0$, "linear in terms of $\Phi$" should name $\Omega$.
#
# These look like damage from the extraction:
#
# - In the proof of Theorem 2, our text has $\operatorname{tr}(\Omega^T)$ for
#   $\operatorname{tr}(\Omega^r)$, and a garbled formula for the eigenvalues.
# - The proof of Theorem 3 writes both $m$ and $\tilde m$ for the number of tasks.
# - Above Table 1, $q(\cdot)$ stands for $g(\cdot)$.
#
# ## Our remarks, which are not faults
#
# **Theorem 4's term $\lVert E \rVert_F / q$ falls more slowly than it seems to.** The diameter step
# works only if $E$ holds the embeddings of every past problem. Give each problem one embedding of
# length 1. Then four times as many problems halve the term, where $1/q$ suggests a quarter.

# %%
embedding = [0.6, 0.8]
few, many = (np.linalg.norm(np.tile(embedding, (q, 1))) / q for q in (100, 400))
unstacked = [np.linalg.norm(embedding) / q for q in (100, 400)]  # E as one problem's embedding
confirm(
    "from $q = 100$ to 400 the term halves", many / few, 1 / 2, wrong=unstacked[1] / unstacked[0]
)

# %%
informative = next(q for q in range(1, 10**6) if confidence(q) < 1)
tight = next(q for q in range(1, 10**6) if confidence(q) < 0.1)
say(
    f"**Theorem 4 is loose.** At $\\delta = {delta:g}$ its last term alone needs "
    f"{informative} problems to fall below 1, and {tight:,} to fall below 0.1."
)

# %% [markdown]
# **Our reconstruction does not meet one of Theorem 4's stated assumptions,** that
# $\min_E G(F(E)) = 0$. The paper's own estimation function may. Even at $E = 0$ ours is
# $\alpha_2 \mathbf{1}^\top\Omega\mathbf{1} + \alpha_4\operatorname{tr}\Omega^2$, which varies over
# the class. Take one problem with $\Omega = I/2$, and let only $\alpha_4$ vary, over $[-1, 1]$. No
# choice of $E$ removes that variation.

# %%
ends = np.array([-1, 1]) * np.sum((np.eye(2) / 2) ** 2)
varying, held = gaussian_average(ends), gaussian_average(ends[1:])  # the second holds α₄ at 1
confirm(
    "its Gaussian average is $1/\\sqrt{2\\pi}$",
    varying,
    (2 * np.pi) ** -0.5,
    tolerance=0.01,
    wrong=held,
)

# %% [markdown]
# **Algorithm 1's $O(m)$ cost is for the scan alone.** Finding $\kappa$ takes an eigendecomposition,
# which is $O(m^3)$.

# %%
phi = np.cov(np.random.default_rng(0).normal(size=(400, 400)))
decomposing = min(repeat(lambda: np.linalg.eigh(phi), number=1, repeat=3))
scanning = min(repeat(lambda: l2mt.dual_scan(phi[0], 1), number=1, repeat=3))
say(f"For {len(phi)} tasks, that took {decomposing / scanning:,.0f} times as long as the scan.")

# %% [markdown]
# **The multiplier $\phi$ in the proof of Theorem 3 is the $-\tau$ of Algorithm 1.** The proof has
# $\mu = \max(0, (\phi - \kappa) / 2\rho)$. For $\kappa = (1, 0)$ and $\rho = 1$, a search over
# the dual finds $\tau$.

# %%
kappa, taus = np.array([1.0, 0]), np.linspace(-3, 0, 301)
dual = 4 * taus + np.sum(np.minimum(taus[:, None] + kappa, 0) ** 2, axis=1)
tau = taus[dual.argmin()]
negated, unchanged = (np.maximum(0, (multiplier - kappa) / 2) for multiplier in (-tau, tau))
confirm("$\\phi = -\\tau$ solves (8)", negated, l2mt.simplex_qp(kappa, 1), wrong=unchanged)

# %% [markdown]
# ## Summary
#
# - In our copy, Algorithm 1 needs two small repairs. The extraction may be to blame for both.
# - The graph, sparse and sparse-combination rows of Table 1 each need a repair before they can do
#   what is meant.
# - Theorems 1 to 3 give the right minima. Their proofs leave out some conditions, and Theorem 3
#   lists too few solutions when $\rho = 0$.
# - Theorem 4's algebra is right. It rests on assumptions that the main paper may state.
