# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small:
#       seeds: 2
#       summary: [waterbirds, street-photos, fashion-products, garments-binary, garments, yeast]
# ---

# %% [markdown]
# # Choosing α within a budget
#
# A larger $\alpha$ buys robustness to shift, at the cost of accuracy when there is none. Nobody
# knows the coming shift, so how should $\alpha$ be chosen? Appendix A.6 of the GMTL paper (Makino
# et al., 2022) has a rule that works like insurance: decide what you can afford to lose, and buy as
# much cover as you can get for it.
#
# This chapter makes the counterparts of the paper's Figures 1 to 4, on the studies that
# [an earlier chapter](gmtl_accuracy.ipynb) introduced.

# %% tags=["parameters"]
study: str = "waterbirds"  # one of the book's studies, a study file, or a study's folder
pair: list[str] = []  # its tasks; empty means the study's first pair
main: str = ""  # the main task that leads; empty means the pair's first
methods: list[str] = []  # empty means the paper's three: nps, stn and csn
seeds: int | None = None  # at most so many runs; None means all
alphas: list[float] = []  # empty means the study's own grid
recompute: bool = False  # train recorded studies again, from their data
# The studies that join the summary. None means the book's: beside yours, only the recorded ones.
summary: list[str] | None = None
# The budgets to draw; 0.02 is two points. The tables and verdicts are for the study's own budget.
budgets: list[float] = [0.0, 0.01, 0.02, 0.05]

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), budgets=(0, 1))

# %%
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from mtlbook import figures, gmtl, studies
from mtlbook.publish import claim, confirm, escape, say, show, show_table

# %% [markdown]
# ## The rule, by hand
#
# Measure accuracy on the validation set for each $\alpha$ of a grid. With a budget $b$, choose
#
# $$
# \alpha^\star = \max \big\{ \alpha : \text{accuracy}(\alpha) \ge \text{accuracy}(0) - b \big\} .
# $$
#
# | $\alpha$ | 0 | 0.25 | 0.5 | 0.75 | 1 |
# |---|---|---|---|---|---|
# | validation accuracy | 0.90 | 0.90 | 0.87 | 0.88 | 0.80 |
#
# With a budget of two points the floor is 0.88. The value 0.5 falls below it, but 0.75 is back on
# it, so the answer is 0.75. Accuracy need not fall steadily, and a search that stops at the first
# failure would give 0.25. `gmtl.select_alpha` therefore scans the whole grid.

# %%
grid, validation = [0, 0.25, 0.5, 0.75, 1], np.array([0.90, 0.90, 0.87, 0.88, 0.80])
chosen = gmtl.select_alpha(grid, validation, budget=0.02)

# %%
stopped = grid[np.argmax(validation < validation[0] - 0.02) - 1]  # stops at the first failure
confirm("The library agrees with the answer by hand", chosen, 0.75, wrong=stopped)

# %% [markdown]
# The appendix does not say whether its budget is in points or a fraction of the accuracy, and our
# copy of it does not show which budgets it plots. Ours are in points.
#
# Why should a small budget buy much? At $\alpha = 0$ a good model sits at the top of its accuracy
# curve, where the slope is zero, so the first steps cost only in proportion to $\alpha^2$. Under a
# shift towards rare groups, $\alpha = 0$ is on a slope, and the same steps gain in proportion to
# $\alpha$.
#
# ## The rule on a real pair
#
# Each run chooses its own $\alpha$, from its own validation rows. The budget is spent on accuracy
# with *no shift*, which means under the training mix of labels. Validation rows of another mix, as
# in Waterbirds, are first [weighted](gmtl_waterbirds.ipynb) back to it.
#
# Two calls on a pair's `results` give what the rule needs. `correct` counts the right answers of
# each run, at each $\alpha$, in each group of labels. A `scorer` turns such counts into accuracies
# at each severity, of which the first is no shift.

# %% tags=["hide-input"]
study = studies.with_tasks(study, [*pair, main])
gathered = studies.gather(
    study, pair, summary, methods=methods, seeds=seeds, alphas=alphas, recompute=recompute
)
results = gathered[0]
roles = results.roles(main)
task, method, budget = roles[0], results.methods[0], results.budget

# %%
right = results.correct(method, task, "validation")
accuracy = results.scorer(task, "validation").per_run(right)[:, 0]  # by run and α
choices = [gmtl.select_alpha(results.alphas, run, budget) for run in accuracy]

# %% tags=["hide-input"]
confirm("These are the study's own choices", choices, results.chosen_alphas(method, task))
figure, ax = figures.subplots(height=3)
for run, alpha in zip(100 * (accuracy - accuracy[:, :1]), choices, strict=True):
    color = figures.color(method if method in ("nps", "stn", "csn", "joint-head") else "method")
    ax.plot(results.alphas, run, color=color, linewidth=1, alpha=0.6)
    ax.plot(alpha, run[results.alphas == alpha][0], "o", color=color)
ax.axhline(0, color=figures.color("baseline"), linestyle="--", linewidth=1, label="α = 0")
ax.axhline(-100 * budget, color=figures.color("reference"), linestyle=":", label="the budget")
ax.set(xlabel="α", ylabel="change in validation\naccuracy, in points")
figure.legend(loc="outside upper center", ncols=2)
show(
    figure,
    f"Each run of {figures.method_name(method)} with {escape(task)} as the main task, for "
    f"{escape(results)}. A dot marks the largest $\\alpha$ within the {100 * budget:g}-point "
    "budget.",
)
ends = " and ".join(f"{alpha:g}" for alpha in sorted({min(choices), max(choices)}))
say(
    "A curve moves only when an answer changes, and the first to change are the near toss-ups, "
    f"which cost least. Each run goes as far right as it can above the dotted line. "
    f"The choices lie {'between' if len(set(choices)) > 1 else 'at'} {ends}."
)

# %% [markdown]
# ## What the budget buys
#
# Only now do we turn to the test rows. `within_budget` lets each run keep its $\alpha$, pools the
# runs' answers, and estimates their accuracy under [simulated shifts](gmtl_shift.ipynb) of each
# severity.

# %%
table = results.within_budget(budgets)

# %% tags=["hide-input"]
show(
    figures.budget_curves(table, roles),
    f"Test accuracy against severity for {escape(results)}, with $\\alpha$ chosen on validation "
    f"data. With several {results.spread}, a band shows one standard deviation for the "
    f"largest budget. {results.scorer(task).caution}",
)

# %% [markdown]
# A budget is spent at the left of each panel, and any return comes at the right, where the rare
# groups count most. A loss under mild shift is no accident. Such a shift keeps the order of the
# groups, and often makes the commonest one commoner still, while $\alpha$ has bet on the opposite.
#
# Two numbers sum up a line. Its *cost* is the accuracy lost with no shift. Its *gain* is the
# accuracy above that of $\alpha = 0$, which we take under the harshest shifts. A gain means little
# if one could do as well without looking at the input, so we also score the *best constant answer*:
# the one class that does best under those shifts.


# %% tags=["hide-input"]
def bought(each):
    """What the budget does at each severity, with its margin and the best constant answer."""
    margins, constants = [], []
    for task, name in product(each.tasks, each.methods):
        right = each.correct(name, task)
        places = each.alphas.searchsorted(each.chosen_alphas(name, task, budget))
        changed = right[np.arange(len(right)), places] - right[:, 0]
        margins.extend(studies.change_interval(each, task, changed)[1])
        constants.extend(each.best_constant(task))
    table = each.within_budget([budget])
    return table.assign(margin=margins, constant=constants, top=each.alphas[-1])


def points(value, margin):
    return f"{100 * value:z.1f}" + ("" if np.isnan(margin) else f" ± {100 * margin:.1f}")


everything = studies.stack(gathered, bought)
compared = everything.dropna(subset="accuracy").groupby(["case", "method"], sort=False)
none, harshest = compared.first(), compared.last()
cost, gain = -none["gain"], harshest["gain"]
figures_of = {
    "main task": harshest["main"],
    "method": harshest.index.get_level_values("method").map(figures.method_name),
    "cost": [*map(points, cost, none["margin"])],
    "gain": [*map(points, gain, harshest["margin"])],
    "accuracy, %": (100 * harshest["accuracy"]).round(1),
    "best constant, %": (100 * harshest["constant"]).round(1),
}
show_table(
    pd.DataFrame(figures_of).head(len(results.tasks) * len(results.methods)).reset_index(drop=True),
    f"The {100 * budget:g}-point budget for {escape(results)}, in points with 95% "
    "[intervals](gmtl_accuracy.ipynb). The last three columns are under the harshest shifts.",
)

# %% [markdown]
# ## Is the budget kept?
#
# On the validation rows it is kept by construction, so only the test rows can say. We now take
# every pair, and make one *comparison* with $\alpha = 0$ for each main task and method. The rule
# is a promise about what it will cost, so we count it as kept if the measured cost is within the
# budget. The intervals then say how much of a miss could be the test rows' luck.


# %%
data = escape(", ".join(everything["study"].unique()))
least, most = cost - none["margin"], cost + none["margin"]
kept = cost <= budget + 1e-9
by_intervals, words = studies.judge(most <= budget, least > budget)
keeping = (
    f"On test rows, the measured cost is over the {100 * budget:g}-point budget in "
    f"{(~kept).sum()} of {len(kept)} comparisons. Is it kept beyond doubt? That is {words}."
)
say(
    f"{keeping} The rule takes the largest $\\alpha$ that passes, so it aims at the very limit, "
    "and luck often decides on which side a cost falls."
)
sizes = f"The median cost is {100 * cost.median():z.1f} points, "
sizes += f"and the largest {100 * cost.max():z.1f}."
basis = (
    "The verdict goes by the measured costs alone, so luck can decide it. By intervals it would be "
    f"*{by_intervals}*, and A.6 itself promises the budget only on validation data."
)
claim("gmtl-budget-kept", studies.verdict(kept), f"{keeping} {sizes} {basis}", data)

# %% [markdown]
# ## Is it worth its cost?
#
# Here is the same budget, spent on every main task.

# %% tags=["hide-input"]
panels = {
    figures.method_name(name): rows for name, rows in everything.groupby("method", sort=False)
}
show(
    figures.heat_overview(panels, "severity", "gain"),
    f"Points gained over $\\alpha = 0$ with a {100 * budget:g}-point budget, for each main task "
    "(and its auxiliary). Blue is a gain. A dash marks a severity that no shift reached.",
)

# %% [markdown]
# The first column of each panel is the price, and the others are what it buys. One price buys very
# different amounts, because $\alpha$ can only repair rare groups that the model gets wrong by a
# narrow margin.
#
# We say that the budget is *worth its cost* if the cost is at most twice the budget, and the gain
# is above both zero and the cost. That is true if it holds at the least favourable ends of the two
# intervals, and false if it fails even at the most favourable. The paper sets aside the task whose
# accuracy [rises with shift](gmtl_anomaly.ipynb), so we count such comparisons apart.

# %% tags=["hide-input"]
rises = harshest["accuracy"] - gain > none["accuracy"] - none["gain"]
tested = (harshest["severity"] != "none") & (harshest["top"] > 0)  # needs a shift, and an α
worth = (most <= 2 * budget) & (gain - harshest["margin"] > most.clip(lower=0))
wasted = (least > 2 * budget) | (gain + harshest["margin"] <= least.clip(lower=0))
beats = harshest["accuracy"] > harshest["constant"]
kinds = pd.DataFrame({"cost": 100 * cost, "gain": 100 * gain, "yes": worth, "no": wasted})
columns = {
    "comparisons": ("yes", "size"),
    "median cost": ("cost", "median"),
    "median gain": ("gain", "median"),
    "worth it": ("yes", "sum"),
    "not worth it": ("no", "sum"),
    "above the constant": ("beats", "sum"),
}
trend = rises.map({False: "falls", True: "rises"}).rename("under shift, accuracy")
show_table(
    kinds.assign(beats=beats)[tested].groupby(trend).agg(**columns).round(1).reset_index(),
    "Costs and gains in points. The intervals leave the other comparisons open. The last column "
    "counts those that end above the best constant answer, under the harshest shifts.",
)
mild = everything.loc[everything["severity"] == "mild", "gain"].dropna()
verdict, words = studies.judge(worth[tested & ~rises], wasted[tested & ~rises])
buying = f"Where shift hurts, is the budget worth its cost? That is {words}."
say(f"{buying} Of all {len(mild)}, {(mild < 0).sum()} lose accuracy under mild shift.")
claim(
    "gmtl-budget-pays",
    verdict,
    f"{buying} Of all {len(gain)}, {beats.sum()} end above the best constant answer under the "
    f"harshest shifts, and {(mild < 0).sum()} lose under mild shift. {sizes}",
    data,
)

# %% [markdown]
# ## How large can the gain be?
#
# The paper reports an improvement of about 20% for one task: long hair, with hat as its auxiliary,
# on Attributes of People. Only that task can confirm or refute the figure. Given its study, we read
# the figure as points, and ask for an interval that lies between 15 and 25. Our other tasks show
# how widely a gain varies, and the largest of many noisy results is no typical one.

# %%
top = gain.idxmax()
spread = (
    f"Over our {len(gain)} comparisons the median gain is {100 * gain.median():.1f} points, at a "
    f"median cost of {100 * cost.median():.1f}."
)
largest = (
    f"The largest, picked on test rows, is {points(gain[top], harshest['margin'][top])} at a cost "
    f"of {points(cost[top], none['margin'][top])}: {figures.method_name(top[1])} on "
    f"{escape(top[0])}. It reaches {harshest['accuracy'][top]:.1%}, where the best constant answer "
    f"scores {harshest['constant'][top]:.1%}."
)
say(f"{spread} {largest}")
names = gain.index.get_level_values("case")
hair = harshest[names.str.fullmatch(r"attributes-of-people .*: long_hair \(hat\)")]
off = (hair["gain"] - 0.2).abs()
verdict, words = studies.judge(off + hair["margin"] <= 0.05, off - hair["margin"] > 0.05)
measured = f"On that task, is the gain 15 to 25 points? That is {words}."
if hair.empty:
    measured = "That task was not run, and ours only give the scale."
claim("gmtl-budget-twenty-points", verdict, f"{measured} {spread} {largest}", data)

# %% [markdown]
# ## Where the rule fails
#
# - **It leaves no room for luck.** Its promise is about the validation rows alone.
# - **It spends the budget whether or not there is anything to buy.** It never looks at the benefit,
#   which the same shifts could estimate from the validation rows.
# - **It insures against one kind of shift.** Any $\alpha > 0$ bets that rare groups will become
#   commoner. With unlabelled examples from the new distribution, one can estimate the shift and
#   stop betting. [Part III](beyond_adaptation.ipynb) does so.
#
# Everything above uses the paper's rule as printed. The library's `recommend` is **our cautious
# version**, meant for the first two faults. It keeps a margin below the budget, and advises
# $\alpha = 0$ unless the gain under the harshest shifts is larger than both its cost and its noise.
# We tuned it after seeing the book's studies, so they are no independent test of it.

# %%
advised = []
for each in (each for each in gathered if each.goal == "accuracy"):
    printed = each.within_budget([budget]).query("severity == 'none'").set_index(["method", "main"])
    runs, places = [*range(len(each.seeds))], [*range(len(each.alphas))]
    for m, name in enumerate(each.methods):
        tally = each.tally.subset([m], runs, places)
        one = replace(each, tally=tally, methods=(name,), budget=budget)
        for role in one.tasks:
            costs = -printed.loc[(name, role), "gain"], one.on_test_rows(role).loc["cost", "test"]
            advised.append([*(np.array(costs) <= budget + 1e-9), one.recommend(role).helps])
paper_kept, ours_kept, adjusts = np.array(advised, dtype=bool).reshape(-1, 3).T
if advised:
    say(
        f"It has a budget in the {len(advised)} comparisons whose study's goal is accuracy. There "
        f"its measured cost on test rows is within the budget in {ours_kept.sum()}, and that of "
        f"the paper's rule in {paper_kept.sum()}. It really adjusts in {adjusts.sum()}, which "
        f"matters because $\\alpha = 0$ keeps any budget, and keeps {ours_kept[adjusts].sum()} of "
        "those."
    )

# %% [markdown]
# ## The advice for this pair
#
# `recommend` also chooses the network, among all that the study has trained unless you name some in
# `methods`. Only validation rows choose it. With the study's own methods, runs and grid of
# $\alpha$, this is the advice that opens its report.

# %% tags=["hide-input"]
opened = studies.load(study, seeds=seeds, recompute=recompute)
offered = opened.results(pair, methods=methods, seeds=results.seeds, alphas=alphas)

# %%
advice = {task: offered.recommend(task) for task in roles}

# %%
if alphas:
    say("You gave another grid, so the report's advice may differ. A coarse one can allow only 0.")
if results.goal != "accuracy":
    say(
        f"This study's goal is {results.goal} accuracy, so here `recommend` has **no budget**. It "
        "takes the best $\\alpha$ for that goal, as [for Waterbirds](gmtl_waterbirds.ipynb)."
    )
for role in roles:
    tested = offered.on_test_rows(role)["test"]
    say(
        f"> {escape(advice[role])}\n\nOn test rows with no shift, the advice takes accuracy from "
        f"{tested['accuracy']:.1%} to {tested['accuracy'] - tested['cost']:.1%}. Always giving the "
        f"commonest class scores {tested['constant']:.1%}."
    )
for caution in dict.fromkeys(line for role in roles for line in offered.cautions(role)):
    say(f"**Warning.** {escape(caution)}")

# %% [markdown]
# ## Summary

# %%
say(
    "- The budget rule takes the largest $\\alpha$ that loses no more than a set amount of "
    "validation accuracy. It needs no knowledge of the shift.\n"
    f"- {keeping}\n- {spread} {buying}\n"
    "- `recommend` leaves a margin for luck, and declines to adjust when there is nothing to buy."
)

# %% [markdown]
# ## Exercises
#
# **1.** Can a budget of zero give an $\alpha$ above zero? Is that $\alpha$ then free?
#
# ```{admonition} Solution
# :class: dropdown
# It can: in the table at the top it gives 0.25. A small $\alpha$ changes few answers, and those are
# near toss-ups, so about half the time it ties or wins on validation rows. On new data it may
# still cost a little. It is truly free if the model was too fond of common labels to begin with.
# ```
#
# **2.** An $\alpha$ loses 2 points with no shift and gains 14 under a severe one. If those are the
# only two futures, how likely must the severe one be for $\alpha$ to be worth having?
#
# ```{admonition} Solution
# :class: dropdown
# With probability $\pi$ the expected gain is $14\pi - 2(1 - \pi)$, which is positive above
# $\pi = 1/8$.
# ```
#
# **3.** On 300 validation rows, an $\alpha$ turns 18 right answers wrong and 12 wrong ones right.
# It just meets a two-point budget. How well is its cost known?
#
# ```{admonition} Solution
# :class: dropdown
# Only the 30 changed answers matter. Their net count has a standard error of about $\sqrt{30}
# \approx 5.5$, or 1.8 points. The true cost could well be 0 or 4, which is why the runs above
# need not agree on $\alpha$.
# ```
