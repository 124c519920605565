# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {n_inputs: 200}
# ---

# %% [markdown]
# # Where the rule comes from
#
# GMTL subtracts $\alpha \log p(y, y')$ from the sum of two classifiers' log probabilities. Why
# that? Appendix A.2 answers that it is the best rule for one particular test distribution,
#
# $$
# q(y, y') \propto p(y, y')^{1 - \alpha} ,
# $$
#
# provided that the two labels are independent once the input is known. We check the argument with
# symbols and with numbers. Then we remove the proviso, and measure what is lost.

# %% tags=["parameters"]
prior_cells: list[float] = [0.6, 0.05, 0.1, 0.25]  # p(y, y') of the Gaussian example, row by row
separation: float = 0.7  # half the distance between its means, in standard deviations
n_inputs: int = 1000  # distinct inputs of the model in which the assumption holds
seed: int = 0

# %% tags=["remove-input"]
from mtlbook import InputError
from mtlbook.publish import check_parameters

check_parameters(globals(), prior_cells="(0, 1]", separation=(0, 5), n_inputs=1, seed=0)
if len(prior_cells) != 4:
    raise InputError(f"prior_cells must be four numbers, got {prior_cells}.")

# %%
import numpy as np
import pandas as pd
import sympy

from mtlbook import figures, gmtl
from mtlbook.publish import claim, confirm, say, show, show_table

# %% [markdown]
# ## One label, by hand
#
# A classifier was trained where the classes have shares $p = (0.8, 0.2)$. For some input it says
# $(0.6, 0.4)$. At test time the classes are equally common. What should it say?
#
# Its output mixes two things: the evidence in the input, and the training shares. Divide the shares
# out to leave the evidence, $(0.6/0.8,\ 0.4/0.2) = (0.75,\ 2)$. Multiply by the new shares and
# normalise, to get $(3/11,\ 8/11)$. The decision flips. `gmtl.reweight` does this sum, on log
# probabilities.

# %%
moved = gmtl.reweight(np.log([[0.6, 0.4]]), prior=[0.8, 0.2], shift=[0.5, 0.5])

# %%
confirm("the library agrees with the sum by hand", np.exp(moved[0]), [3 / 11, 8 / 11])

# %% [markdown]
# ## Two labels, in three steps
#
# **Step 1: Bayes' rule.** A target shift keeps $p(x \mid y, y')$, so the test distribution is
# $q(x, y, y') = p(x \mid y, y')\, q(y, y')$. Just as above,
#
# $$
# \log q(x, y, y') = \log p(y, y' \mid x) - \log p(y, y') + \log q(y, y') + \log p(x) .
# $$
#
# **Step 2: the assumption.** A network with one output layer, or *head*, for each task gives
# $p(y \mid x)$ and $p(y' \mid x)$, not their joint. So assume that
# $p(y, y' \mid x) = p(y \mid x)\, p(y' \mid x)$. This gives the appendix's Eq. (1).
#
# **Step 3: a guess at $q$.** Take $q = p^{1 - \alpha} / Z$, where $Z$ makes it sum to one. Then
#
# $$
# \log q(x, y, y') = \underbrace{\log p(y \mid x) + \log p(y' \mid x) - \alpha \log p(y, y')}
# _{\text{the GMTL score}} + \log p(x) - \log Z .
# $$
#
# The last two terms are the same for every group, that is, for every pair $(y, y')$. So they do not
# affect which group wins. SymPy can check the algebra for all values at once, by taking the score
# away from the left side.

# %%
head, head_aux, p, p_x, Z = sympy.symbols("h h' p p(x) Z", positive=True)
alpha = sympy.Symbol("alpha", real=True)
likelihood = head * head_aux * p_x / p  # steps 1 and 2
score = sympy.log(head) + sympy.log(head_aux) - alpha * sympy.log(p)


def leftover(q):
    return sympy.expand(sympy.expand_log(sympy.log(likelihood * q) - score))


say(
    f"What is left is ${sympy.latex(leftover(p ** (1 - alpha) / Z))}$, in which nothing depends on "
    "the group. Had we guessed $q \\propto p^\\alpha$, something would."
)
constant = sympy.log(p_x) - sympy.log(Z)
confirm(
    "the score is $\\log q(x, y, y')$ up to a constant",
    leftover(p ** (1 - alpha) / Z) == constant,
    True,
    wrong=leftover(p**alpha / Z) == constant,
)

# %% [markdown]
# ## The same, with numbers
#
# Let us build a world in which the assumption is true. There are finitely many inputs, and each has
# its own $p(y \mid x)$ and $p(y' \mid x)$. Their product defines everything else.

# %%
rng = np.random.default_rng(seed)
first, second = rng.dirichlet([1.5, 0.8, 0.4], n_inputs), rng.dirichlet([1, 0.5], n_inputs)
world = first[:, :, None] * second[:, None, :] / n_inputs  # p(x, y, y')
prior = world.sum(axis=0)

# %% [markdown]
# For each $\alpha$ we form the test distribution $q(x, y, y')$ in full, and look up each input's
# most probable group. GMTL, which never sees that table, should pick the same groups.

# %%
alphas = np.linspace(0, 1, 11)
tested = world / prior * gmtl.shift_path(prior, alphas)[:, None]  # (alphas, x, y, y')
best = tested.reshape(len(alphas), n_inputs, -1).argmax(axis=2)
chosen = gmtl.predict([np.log(first), np.log(second)], prior, alphas) @ [2, 1]  # group numbers
confirm("GMTL picks the most probable group under $q$", chosen, best, wrong=chosen[::-1])

# %%
claim(
    "gmtl-equation-1",
    "holds" if (chosen == best).all() else "does not hold here",
    f"Where the labels are independent given $x$, the rule picks the most probable group in "
    f"{(chosen == best).sum():,} of {best.size:,} decisions, and SymPy confirms the algebra.",
    "a finite model built to meet the assumption",
)

# %% [markdown]
# ## What α means
#
# So choosing $\alpha$ is betting on a test distribution. The bets lie on a path from the training
# prior to the uniform distribution, and `gmtl.shift_path` gives the $q$ at any point of it.

# %%
bets = np.linspace(0, 2, 81)
path = gmtl.shift_path(np.reshape(prior_cells, (2, 2)), bets)  # (bets, y, y')

# %% tags=["hide-input"]
example = gmtl.GaussianExample(np.reshape(prior_cells, (2, 2)), separation)
figure, ax = figures.subplots(height=2.8)
ax.axvspan(1, 2, color="0.93", zorder=0)
for g, (group, marker) in enumerate(zip(np.ndindex(2, 2), "os^D", strict=True)):
    paint = figures.color("group", g)
    ax.plot(bets, path[:, *group], color=paint, marker=marker, markevery=10, label=str(group))
ax.set(xlabel="α", ylabel="assumed q(y, y′)", xlim=(-0.03, 2.03), ylim=(0, None))
ax.legend(title="group (y, y′)", loc="center left", bbox_to_anchor=(1, 0.5))
show(figure, "The test distribution that each $\\alpha$ assumes. The paper stops at $\\alpha = 1$.")

# %% [markdown]
# Up to $\alpha = 1$ the lines do not cross: the bet is that rare groups become less rare, never
# that they become the common ones. GMTL hedges against a reversal; it does not expect one.
#
# The appendix reaches this $q$ through the line $\log q \propto (1 - \alpha) \log p$. That is a
# loose use of the sign, and changes no prediction: the two sides differ by an added constant,
# $-\log Z$, and not by a factor.

# %%
two = np.array([0.8, 0.2])
log_q = np.log(gmtl.shift_path(two, 0.5))
ratios, differences = log_q / np.log(two), log_q - 0.5 * np.log(two)
confirm("the difference is constant", np.ptp(differences), 0, wrong=np.ptp(ratios))

# %%
claim(
    "gmtl-implied-prior",
    "holds with a correction" if np.ptp(ratios) > 1e-9 > np.ptp(differences) else "holds",
    f"The conclusion is right. The line before it needs an added constant: for $p = (0.8, 0.2)$ "
    f"and $\\alpha = 1/2$, $\\log q / \\log p$ is {ratios[0]:.2f} in one group and {ratios[1]:.2f} "
    "in the other.",
    "two groups, by hand",
)

# %% [markdown]
# ## Where the assumption fails
#
# The appendix states step 2 as an assumption, and it is the weak step. GMTL is meant for labels
# that a confounder has made dependent, and the labels stay dependent unless the input settles them.
# The extreme is an input that says nothing. Then $p(y, y' \mid x)$ is just the prior, and each head
# reports its own label's shares.

# %% tags=["hide-input"]
linked = np.array([[0.4, 0.1], [0.1, 0.4]])
product = np.outer(linked.sum(axis=1), linked.sum(axis=0))
beliefs = np.exp(gmtl.reweight(np.log([linked, product]), linked, shift=np.full((2, 2), 0.25)))
show_table(
    pd.DataFrame(
        np.reshape([linked, product, *beliefs], (4, 4)),
        ["prior", "product of the heads", "truth under q", "GMTL's belief"],
        [str(group) for group in np.ndindex(2, 2)],
    ),
    "The probability of each group $(y, y')$, for an input that says nothing. The test "
    "distribution $q$ is uniform, and $\\alpha = 1$.",
)

# %% [markdown]
# We know nothing, so under a uniform $q$ every group is as likely as another. GMTL believes
# otherwise. It has divided out a dependence that the product of heads never held, and so it invents
# the opposite one.
#
# How much does this cost when the input is informative? Take two binary labels, and let each move
# one coordinate of a Gaussian input by $\pm s$, the `separation`:
#
# $$
# x \sim \mathcal N\bigl(s\,(2y - 1,\ 2y' - 1),\ I\bigr) .
# $$
#
# `gmtl.GaussianExample` is this model. Its `log_probs` are two perfect heads, and its `log_joint`
# is the true $\log p(y, y' \mid x)$, so no error comes from training. Let the test distribution be
# uniform, which is just what $\alpha = 1$ assumes. We compare four rules:
#
# 1. no adjustment;
# 2. the rule as printed;
# 3. the same scores, added up over each main class's groups, where the printed rule takes the best
#    single group ([the next chapter](gmtl_rule.ipynb) explains why);
# 4. the rule without step 2, which `gmtl.predict_joint` applies to the true joint.


# %%
def four_rules(model, x):
    heads = model.log_probs(x)
    return {
        "α = 0": gmtl.predict(heads, model.prior, 0),
        "α = 1, as printed": gmtl.predict(heads, model.prior, 1),
        "α = 1, y′ summed out": gmtl.predict(heads, model.prior, 1, rule="marginal"),
        "α = 1, true joint": gmtl.predict_joint(model.log_joint(x), model.prior, 1),
    }


# %% tags=["hide-input"]
axis = np.linspace(-3, 3, 201)
plane = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
figure, axes = figures.subplots(1, 4, height=2.4, sharex=True, sharey=True)
for ax, (name, decided) in zip(axes, four_rules(example, plane).items(), strict=True):
    regions = decided[:, 0].reshape(201, 201)
    paint = [figures.color("group", y) for y in (0, 1)]
    ax.contourf(axis, axis, regions, [-0.5, 0.5, 1.5], colors=paint, alpha=0.3)
    for x, y in [(-2.8, 0), (2.8, 1)]:
        ax.text(x, -2.6 + 4.8 * y, f"y = {y}", size=9, ha=("left", "right")[y])
    ax.scatter(*separation * np.array([[-1, -1, 1, 1], [-1, 1, -1, 1]]), color="black", s=12)
    ax.axvline(0, color=figures.color("reference"), linestyle=":")
    ax.set(title=name.replace(", ", ",\n"), xlabel="$x_1$", aspect="equal")
axes[0].set_ylabel("$x_2$")
show(
    figure,
    "Where each rule answers $y = 0$ (violet, left) and $y = 1$ (olive, right). The dots are the "
    "four means, and the dotted line is the best boundary under a uniform $q$.",
)

# %% [markdown]
# Only $x_1$ depends on the main label. Any tilt in a boundary is therefore a use of $x_2$, which is
# the shortcut through the confounder. To score the rules we integrate over the plane numerically,
# so there is no sampling noise either.


# %% tags=["hide-input"]
def accuracies(model):
    rules = four_rules(model, model.points)
    return pd.Series(model.accuracy(list(rules.values()), np.full((2, 2), 0.25)), list(rules))


scores = accuracies(example)
ordinary, printed, summed, exact = scores
show_table(scores.round(3).to_frame("accuracy"), "Accuracy on the main task under a uniform $q$.")

# %% [markdown]
# The best possible rule answers by the sign of $x_1$, and is right with probability $\Phi(s)$,
# where $\Phi$ is the normal distribution function. That gives an independent check of both the rule
# and the integration.

# %%
bayes_rate = float((1 + sympy.erf(separation / sympy.sqrt(2))) / 2)
confirm("with the true joint, $\\alpha = 1$ reaches $\\Phi(s)$", exact, bayes_rate, tolerance=1e-3)

# %%
say(
    f"Knowing the shift is worth {100 * (exact - ordinary):.1f} points here. The rule as printed "
    f"changes the accuracy by {100 * (printed - ordinary):+.1f} points, and with $y'$ summed out "
    f"by {100 * (summed - ordinary):+.1f}. Both heads are perfect and $\\alpha$ is exactly right, "
    "so whatever is missing is the price of step 2."
)

# %% [markdown]
# Is this one unlucky example? We vary how much the input reveals, and measure the dependence that
# is left: the mutual information of the labels given $x$, which is zero exactly when step 2 holds.


# %% tags=["hide-input"]
def dependence_left(model):
    x, labels = model.sample(20_000, seed=seed)
    (main, aux), rows, (y, y_aux) = model.log_probs(x), np.arange(len(x)), labels.T
    nats = model.log_joint(x)[rows, y, y_aux] - main[rows, y] - aux[rows, y_aux]
    return nats.mean() / np.log(2)


separations = np.linspace(0.1, 2.5, 9)
models = [gmtl.GaussianExample(example.prior, s) for s in separations]
sweep = pd.DataFrame([accuracies(model) for model in models], separations)
shortfall = 100 * sweep.iloc[:, :3].rsub(sweep.iloc[:, 3], axis=0)

# %% tags=["hide-input"]
figure, (left, right) = figures.subplots(1, 2, sharex=True)
left.plot(
    separations, [dependence_left(model) for model in models], "o-", color=figures.color("ordered")
)
left.set(xlabel="separation s", ylabel="dependence given x (bits)")
styles = {"baseline": "o--", "method": "s-", "ours": "^-"}
for name, (meaning, style) in zip(shortfall, styles.items(), strict=True):
    right.plot(shortfall[name], style, color=figures.color(meaning), label=name)
right.set(xlabel="separation s", ylabel="points below the best rule")
right.legend()
show(figure, "How far the assumption is from true (left), and what each rule loses (right).")

# %%
loss = shortfall.iloc[:, 1]
worse = loss > shortfall.iloc[:, 0] + 0.1
cost = (
    "It costs most when the input is weak, but not so weak that every rule must guess: the printed "
    f"rule's largest loss is {loss.max():.1f} points, at $s = {loss.idxmax():.1f}$."
    if loss.max() >= 0.05
    else "With this prior it costs next to nothing at any separation."
)
say(
    "The dependence fades as the input settles the labels, and the assumption then does no harm. "
    + cost
    + " At some separations it is even worse than no adjustment." * bool(worse.any())
)

# %% [markdown]
# The remedy is to model $p(y, y' \mid x)$ itself, with one softmax over the groups.
# [Part III](beyond_rule.ipynb) tries such a *joint head* on real data.

# %%
bits = dependence_left(example)
claim(
    "gmtl-factorisation",
    "does not hold here" if bits > 1e-3 else "not testable here",  # this example then shows nothing
    f"A.2 assumes this, and does not assert it. Under the paper's own graph the labels share "
    f"{bits:z.2f} bits given $x$, and with perfect heads the rule scores {printed:.3f} where "
    f"{exact:.3f} is possible.",
    "the Gaussian example",
)

# %% [markdown]
# ## Summary

# %%
say(
    f"""
    - To move a classifier to a new prior, divide its output by the old prior and multiply by the
      new one.
    - GMTL does this for the guess $q \\propto p^{{1 - \\alpha}}$, which runs from no shift at
      $\\alpha = 0$ to equally common groups at $\\alpha = 1$.
    - It then picks the most probable group, provided that the labels are independent given the
      input.
    - A confounder breaks that proviso unless the input settles the labels. In the Gaussian example
      the rule scores {printed:.1%}, where {exact:.1%} is possible and no adjustment gives
      {ordinary:.1%}.
    """
)

# %% [markdown]
# ## Exercises
#
# **1.** Show that if the labels are independent in training, GMTL treats each task on its own.
#
# ```{admonition} Solution
# :class: dropdown
# With $p(y, y') = p(y)\,p(y')$ the score is $[\log p(y \mid x) - \alpha \log p(y)]$ plus the same
# expression in $y'$. Each bracket is maximised separately. This one-task rule is known as *logit
# adjustment* (Menon et al., 2021).
# ```
#
# **2.** Give a factorisation of $p(y, y' \mid x)$ that is always true. What would a network need in
# order to use it?
#
# ```{admonition} Solution
# :class: dropdown
# The chain rule: $p(y \mid x)\, p(y' \mid y, x)$. The second head must take the first label as an
# input, or equivalently there must be one auxiliary head for each main class.
# ```
#
# **3.** Set `prior_cells` to `[0.45, 0.05, 0.05, 0.45]`. One more rule now reaches the best
# accuracy. Which, and what does its boundary look like?
#
# ```{admonition} Solution
# :class: dropdown
# Summing out does, with the boundary $x_1 = 0$. On that line the input says nothing about $y$
# directly, and with this symmetric prior the pull of $x_2$ on the main head is cancelled exactly by
# the sum over $y'$. The default prior shows that this is not so in general.
# ```
