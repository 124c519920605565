# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {seeds: 2, others: [street-photos]}
# ---

# %% [markdown]
# # The right rule
#
# Part I followed GMTL's appendix. This part asks what more can be had from the same idea, and
# nothing in it is a claim of the paper.
#
# GMTL takes two short cuts. It multiplies the outputs of two separate heads, where it needs the
# *joint posterior*, the probability of both labels together ([A.2](gmtl_derivation.ipynb)). And it
# picks the best *group*, or combination of labels, where only the main label is scored
# ([A.3](gmtl_rule.ipynb)). Both can be repaired. Here we measure what each one costs.

# %% tags=["parameters"]
study: str = "garments-binary"  # a study's name, file or folder; it needs the joint head
pair: list[str] = []  # by default, the study's first
main: str = ""  # by default, the pair's first task
methods: list[str] = []  # the networks to compare; by default, all
seeds: int = 5  # runs of a live study; a recorded one has those that it has
others: list[str] | None = None  # by default five of the book's; beside yours, three recorded ones
recompute: bool = False  # train the recorded studies again

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals())

# %%
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pandas as pd

from mtlbook import InputError, figures, gmtl, studies
from mtlbook.publish import confirm, escape, say, show, show_table

# %% [markdown]
# ## One example, by hand
#
# Suppose that a model knows the true joint posterior of one input, and that all four groups are
# equally likely at test time, which is what $\alpha = 1$ assumes. Dividing by the training prior
# then gives the test posterior, up to a constant.
#
# | Group $(y, y')$ | Prior | Posterior | Posterior / prior | Product of heads / prior |
# |---|---|---|---|---|
# | (0, 0) | 0.4 | 0.56 | **1.40** | 0.58 × 0.68 / 0.4 = 0.99 |
# | (0, 1) | 0.1 | 0.02 | 0.20 | 0.58 × 0.32 / 0.1 = 1.86 |
# | (1, 0) | 0.1 | 0.12 | 1.20 | 0.42 × 0.68 / 0.1 = **2.86** |
# | (1, 1) | 0.4 | 0.30 | 0.75 | 0.42 × 0.32 / 0.4 = 0.34 |
#
# In the fourth column the best group has $y = 0$. But $y = 1$ has more in all, 1.95 against 1.60,
# so it is the better answer. The last column replaces the posterior by the product of its margins.
# That product has lost the labels' dependence, and dividing by the prior takes the dependence out a
# second time. The two rare groups are inflated, and (0, 1) rises from last place to second.
#
# `gmtl.predict_joint` decides from the logarithm of a joint posterior. Its `rule` says whether to
# take the best group, or to sum over the auxiliary label first.

# %%
prior = np.array([[0.4, 0.1], [0.1, 0.4]])
posterior = np.array([[0.56, 0.02], [0.12, 0.30]])
by_group = gmtl.predict_joint(np.log([posterior]), prior, alpha=1, rule="joint")
by_sum = gmtl.predict_joint(np.log([posterior]), prior, alpha=1, rule="marginal")

# %%
product = np.outer(posterior.sum(axis=1), posterior.sum(axis=0))
confirm("The best group says 0, and the sum says 1", [by_group[0, 0], by_sum[0, 0]], [0, 1])
confirm("The table's last column", (product / prior).ravel().round(2), [0.99, 1.86, 2.86, 0.34])

# %% [markdown]
# ## The rule with both repairs
#
# If the test prior is $q \propto p^{1-\alpha}$ and $p(x \mid y, y')$ has not moved, the answer with
# the highest chance of being right is
#
# $$
# \hat y = \operatorname*{argmax}_{y} \sum_{y'} \frac{p(y, y' \mid x)}{p(y, y')^{\alpha}} .
# $$
#
# The sum needs no training: pass `rule="marginal"`. The joint posterior needs a network with one
# softmax over all the groups, which we call the *joint head*. Making neither repair, either or both
# gives four rules. The first is GMTL, and the last is the equation above.


# %%
def four_rules(heads, joint, prior, alpha):
    return [
        gmtl.predict(heads, prior, alpha, "joint"),  # product of heads, best group
        gmtl.predict(heads, prior, alpha, "marginal"),  # product of heads, summed
        gmtl.predict_joint(joint, prior, alpha, "joint"),  # joint posterior, best group
        gmtl.predict_joint(joint, prior, alpha, "marginal"),  # joint posterior, summed
    ]


# %% [markdown]
# ## Where the best is known
#
# To judge a rule apart from any network, we use `gmtl.GaussianExample`, whose posteriors are known
# exactly. Its input $x$ has two coordinates of standard normal noise, and each label moves its own
# coordinate by $\pm 0.7$.
#
# Under a uniform prior the second coordinate says nothing about $y$, so the best rule takes the
# sign of the first. Its accuracy, the *Bayes rate*, is the chance that a standard normal variable
# is below 0.7. Any shortfall from that is the rule's own.

# %% tags=["hide-input"]
RULES = {
    "paper": "product of heads, best group (GMTL)",
    "summed": "product of heads, summed",
    "joint_argmax": "joint posterior, best group",
    "joint_summed": "joint posterior, summed",
}


def accuracies(model, shift, alpha=1):
    heads, joint = model.log_probs(model.points), model.log_joint(model.points)
    answers = np.stack(four_rules(heads, joint, model.prior, alpha))
    return pd.Series(model.accuracy(answers, shift), list(RULES))


uniform, bayes_rate = np.full((2, 2), 0.25), NormalDist().cdf(0.7)
model = gmtl.GaussianExample([[0.6, 0.05], [0.1, 0.25]], separation=0.7)
exact = accuracies(model, uniform)
confirm(
    "With both repairs the rule reaches the Bayes rate",
    exact["joint_summed"],
    bayes_rate,
    tolerance=1e-3,
    wrong=exact["paper"],
)
plain = accuracies(model, uniform, alpha=0)["paper"]
confirm("The best group alone costs nothing", exact["joint_argmax"], bayes_rate, tolerance=1e-3)
listed = pd.Series({"α = 0": plain, **exact.rename(RULES), "Bayes rate": bayes_rate})
show_table(
    listed.map("{:.2%}".format).rename_axis("rule").reset_index(name="accuracy"),
    "The Gaussian example under a uniform prior, by quadrature. The four rules use $\\alpha = 1$.",
)
cost = 100 * (exact["joint_summed"] - exact)
say(
    f"GMTL is {cost['paper']:.1f} points below the Bayes rate, even though its $\\alpha$ is right "
    f"and its heads are perfect. The product alone costs {cost['summed']:.1f} points. The best "
    "group alone costs nothing in this model: the test posterior factorises, so the best group is "
    "made of the best labels."
)

# %% [markdown]
# The two costs need not add up, since the best group of a wrong table can do harm where that of the
# true one does none. In this model, both short cuts are harmless when the labels are independent.
# To see the harm grow, we keep the prior's margins and vary the weight on its diagonal. The labels'
# correlation is $\varphi$.

# %%
phis, independent = np.linspace(0, 0.8, 9), np.outer(model.prior.sum(1), model.prior.sum(0))
step = np.sqrt(independent[0, 0] * independent[1, 1]) * np.array([[1, -1], [-1, 1]])
priors = [independent + phi * step for phi in phis]
by_phi = pd.DataFrame([accuracies(gmtl.GaussianExample(p), uniform) for p in priors], phis)
tied, apart = by_phi.iloc[0], by_phi.iloc[-1]
confirm("With independent labels the four rules tie", tied, bayes_rate, tolerance=1e-3, wrong=apart)

# %% tags=["hide-input"]
# The colour says which posterior a rule reads, and a hollow marker that it takes the best group.
STYLES = {
    "paper": {"color": figures.color("method"), "marker": "o", "mfc": "white", "zorder": 3},
    "summed": {"color": figures.color("method"), "marker": "s", "ms": 3.5, "lw": 1},
    "joint_argmax": {"color": figures.color("joint-head"), "marker": "D", "mfc": "white"},
    "joint_summed": {"color": figures.color("joint-head"), "marker": "^", "ms": 3.5, "lw": 1},
}
figure, ax = figures.subplots()
for rule, label in RULES.items():
    ax.plot(phis, 100 * by_phi[rule], label=label, **STYLES[rule])
ax.set(xlabel="correlation φ of the training labels", ylabel="accuracy, %")
ax.legend()
show(
    figure,
    "The four rules with perfect posteriors, at $\\alpha = 1$ and under a uniform prior. The two "
    "that use the joint posterior lie on top of each other, at the Bayes rate.",
)
last = 100 * (by_phi["joint_summed"] - by_phi["paper"])
say(
    "The more the labels depend on each other, the more the product leaves out. At $\\varphi = "
    f"{phis[-1]:.1f}$, GMTL is {last.iloc[-1]:.1f} points short. So in this example it is weakest "
    "where the labels are most confounded, which is the setting that it was made for."
)

# %% [markdown]
# ## On a trained network
#
# Comparing a joint head with separate heads would mix two things: the rule, and the luck of another
# network. So we take *one* network, the joint head, and read it in all four ways. Summing its table
# along each axis gives the two heads that GMTL multiplies.
#
# `studies.load` opens a study, and its table `"rules"` has each rule's test accuracy for every
# $\alpha$ and shift.

# %%
opened = studies.load(study, seeds=seeds, recompute=recompute)
results = opened.results(pair, methods=methods)
main = results.roles(main)[0]  # by default, the first task
if "joint-head" not in opened.methods:
    raise InputError(
        "This chapter needs a study that trained the joint head, on two tasks or more."
    )
rules = opened.table("rules", pair, method="joint-head", main=main)

# %% tags=["hide-input"]
harshest = results.scorer(main).harshest
TITLES = {"none": "no shift", "uniform": "uniform prior"}
TITLES.setdefault(harshest, f"{harshest} shift")
figure, axes = figures.subplots(1, len(TITLES), height=3.6, sharey=True)
for ax, (severity, title) in zip(axes, TITLES.items(), strict=True):
    rows = rules[rules["severity"] == severity]
    for rule, label in RULES.items():
        ax.plot(rows["alpha"], 100 * rows[rule], label=label, **STYLES[rule])
    ax.set(title=title, xlabel="α")
    ax.locator_params(axis="x", nbins=3)
axes[0].set_ylabel("accuracy, %")
figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=2)
origin = f"{escape(opened.name)} ({'recorded' if opened.recorded else 'live'})"
show(figure, f"One joint head read in four ways: {origin}, main task {escape(main)}.")
top = rules["alpha"].max()
at_top = 100 * rules[rules["alpha"] == top].set_index("severity")
lead = at_top["joint_summed"] - at_top["paper"]
say(
    f"At $\\alpha = {top:g}$, making both repairs changes GMTL's accuracy by {lead['none']:+z.1f} "
    f"points with no shift, and by {lead['uniform']:+z.1f} under the uniform prior. GMTL takes the "
    "labels' dependence out twice, so expect it to act as a repaired rule would at a larger "
    "$\\alpha$: worse if nothing shifts, and better if the shift is harsh enough."
)

# %% [markdown]
# A joint head is of use only if it is as good a network as the others. The next table sets it
# beside them. Each is read with the best group, and with the sum.

# %% tags=["hide-input"]
rows = {}
for method in results.methods:
    table = opened.table("rules", pair, method=method, main=main).set_index(["severity", "alpha"])
    best, summed = list(RULES)[2:] if method == "joint-head" else list(RULES)[:2]
    rows[figures.method_name(method)] = {
        "no shift, α = 0": table.loc[("none", 0), summed],
        "uniform, α = 0": table.loc[("uniform", 0), summed],
        f"uniform, α = {top:g}, best group": table.loc[("uniform", top), best],
        f"uniform, α = {top:g}, summed": table.loc[("uniform", top), summed],
    }
networks = pd.DataFrame(rows).T.rename_axis("network")
show_table(networks.map("{:.1%}".format), f"Test accuracy on {origin}, over {opened.seeds} runs.")
spread = 100 * (networks.max() - networks.min())
say(
    f"The best and the worst network are {spread.iloc[0]:.1f} points apart with no shift, and "
    f"{spread.iloc[-1]:.1f} apart in the last column. Set that beside the differences between the "
    "rules before you choose a network for its rule."
)

# %% [markdown]
# ## On more studies
#
# We now read the joint head in all four ways for each pair of the studies named in the figure,
# with each task as the main one. A cost is the accuracy lost from the fully repaired rule, at the
# largest $\alpha$ and under the uniform prior.

# %% tags=["hide-input"]
if others is None:  # a reader's own study trains none of ours
    others = ["garments", "yeast"] * (not Path(study).exists())
    others += ["waterbirds", "street-photos", "fashion-products"]
every = [opened, *(studies.load(name, seeds=seeds, recompute=recompute) for name in others)]
found = {}
for each in (each for each in every if "joint-head" in each.methods):
    for tasks in each.pairs:
        for task in tasks:
            row = each.table("rules", tasks, method="joint-head", main=task).iloc[-1]
            rest = " + ".join(other for other in tasks if other != task)
            name = f"{each.name}{' (recorded)' * each.recorded}: {task} ({rest})"
            found[name] = 100 * (row["joint_summed"] - row[list(RULES)[:3]].astype(float))
costs = pd.DataFrame(found).T

figure, ax = figures.subplots(height=1.3 + 0.25 * len(costs))
CUTS = {"paper": "both (GMTL)", "summed": "the product", "joint_argmax": "the best group"}
for rule, label in CUTS.items():
    names = [*map(figures.plain, costs.index)]
    ax.plot(costs[rule], names, label=label, **STYLES[rule] | {"ls": "", "ms": 5.5, "mew": 1.4})
ax.axvline(0, color=figures.color("reference"), linewidth=0.8)
ax.set(xlabel="points of accuracy lost", ylim=(len(costs) - 0.5, -0.5))
figure.legend(loc="outside upper right", ncols=3)
show(
    figure,
    "What each short cut costs; left of zero, it helps. The auxiliary task is in brackets. Studies "
    "not marked as recorded are live.",
)
ahead = (costs["paper"] < 0).sum()
say(
    f"GMTL as printed is ahead of the repaired rule in {ahead} of the {len(costs)} rows. "
    + (
        "With exact posteriors the repairs could not lose under this prior, but with learned ones "
        "they can."
        if ahead
        else "That is what exact posteriors would give."
    )
)

# %% [markdown]
# ## Where the repairs fail
#
# The repaired rule is the best one on two conditions. The posterior must be true, and $q$ must be
# the one that $\alpha$ stands for. A trained network meets the first only roughly, and least of all
# in rare groups, which a uniform prior weights most. The estimates are [least
# certain](beyond_uncertainty.ipynb) there too, so small differences in the last figure mean little.
#
# Either condition can fail in GMTL's favour. Its double correction pushes answers towards the rare
# groups. That suits a network that underrates them, and also a shift that goes *past* uniform.
# The Gaussian example shows the second, once we reverse its prior so that rare groups are common.

# %%
reversed_prior = gmtl.shift_path(model.prior, 2)
past, told = (accuracies(model, reversed_prior, alpha) for alpha in (1, 2))
say(
    f"Under the reversed prior, GMTL at $\\alpha = 1$ scores "
    f"{past['paper']:.1%} and the repaired rule {past['joint_summed']:.1%}. Given the $\\alpha$ "
    f"that fits this shift, which is 2, the repaired rule scores {told['joint_summed']:.1%}. No "
    "repair makes up for not knowing the shift, which is the subject of the [next "
    "chapter](beyond_adaptation.ipynb)."
)

# %% [markdown]
# ## Summary

# %%
say(
    f"""
    - GMTL multiplies two heads and takes the best group. The most accurate rule uses the joint
      posterior, and sums over the auxiliary label.
    - The sum needs no training. The joint posterior needs a joint head, with an output for each
      group.
    - With exact posteriors and the right $\\alpha$, the short cuts cost {cost["paper"]:.1f} points
      in our example, and more as the labels grow more dependent.
    - On trained networks, under a uniform prior, the product costs {costs["summed"].mean():z.1f}
      points on average, the best group {costs["joint_argmax"].mean():z.1f}, and both together
      {costs["paper"].mean():z.1f}. The cost of both runs from {costs["paper"].min():z.1f} to
      {costs["paper"].max():z.1f}, so try them on your own pair.
    """
)

# %% [markdown]
# ## Exercises
#
# **1.** Show that at $\alpha = 0$ the two rules that multiply heads give the same answers. Is the
# same true of the two that use the joint posterior?
#
# ```{admonition} Solution
# :class: dropdown
# The largest product is the product of the largest factors, and summing $p(y \mid x)\,p(y' \mid x)$
# over $y'$ leaves $p(y \mid x)$. Both pick the main head's best class. A joint posterior need not
# be a product: with $(0.4, 0, 0.3, 0.3)$ the best group has $y = 0$, while $y = 1$ has 0.6.
# ```
#
# **2.** Let $x$ say nothing, so that the posterior is the prior $(0.4, 0.1, 0.1, 0.4)$. What scores
# do the product and the joint posterior give at $\alpha = 1$?
#
# ```{admonition} Solution
# :class: dropdown
# The joint posterior gives 1 in every group, as it should. Both heads are $(0.5, 0.5)$, so the
# product gives $0.25 / p$, or 0.625 on the diagonal and 2.5 off it. With no evidence at all, it is
# 80% sure that the labels differ.
# ```
#
# **3.** How many outputs does a joint head need for tasks with 100 and 64 classes? Suggest a model
# with a true joint posterior and fewer outputs.
#
# ```{admonition} Solution
# :class: dropdown
# It needs 6,400, against 164, and most would see few examples. The chain rule,
# $p(y \mid x)\,p(y' \mid y, x)$, is exact with a second head that also takes $y$ as an input. The
# next chapter has a cheaper approximation: keep the two heads, and fit one bias for each group.
# ```
