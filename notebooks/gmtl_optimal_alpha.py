# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small:
#       seeds: 2
#       summary: [waterbirds, street-photos, fashion-products, garments-binary, garments, yeast]
# ---

# %% [markdown]
# # The best α for each severity
#
# Suppose that someone told us how severe the shift will be. Which $\alpha$ would we choose, and how
# much would it gain? Appendix A.7 of the GMTL paper (Makino et al., 2022) finds that the best
# $\alpha$ grows with severity, and that it gains a good deal. This chapter makes the counterparts
# of its Figures 5 to 10, on the studies that [an earlier chapter](gmtl_accuracy.ipynb) introduced.
#
# ```{warning}
# The best $\alpha$ is an **oracle**: it is chosen on the test data that then scores it. It shows
# what the method could do, and is not a result that anyone could have had in use.
# ```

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

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals())

# %%
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import logit

from mtlbook import figures, gmtl, studies
from mtlbook.publish import claim, confirm, escape, say, show, show_table

# %% [markdown]
# ## One task, by hand
#
# GMTL is right for the test prior $q \propto p^{1-\alpha}$. With two classes, that says that the
# odds under $q$ are the odds under $p$ to the power $1 - \alpha$. So every $q$ has its own best
# value,
#
# $$
# \alpha(q) = 1 - \frac{\log (q_1 / q_0)}{\log (p_1 / p_0)} .
# $$
#
# Let the training odds be 1 to 4. Test odds of 1 to 2 call for $\alpha = \frac12$, even odds for
# $\alpha = 1$, and the reversal, 4 to 1, for $\alpha = 2$. The more the rare class gains, the
# larger the $\alpha$. Notice that a reversal asks for more than the paper's grid, which ends at 1.
#
# We can check the formula by brute force. Let $x$ be normal with mean $-1$ or $+1$ according to the
# class, so that the model's log odds are exactly $2x + \log(p_1/p_0)$. `gmtl.predict` gives its
# answer at every $x$ and every $\alpha$. From those we get each class's *recall*, the share of it
# that is answered rightly, and search for the $\alpha$ with the best accuracy under each $q$.

# %%
x, grid = np.linspace(-7, 7, 7001), np.arange(251) / 100
scores = np.column_stack([0 * x, 2 * x + logit(0.2)])
answers = gmtl.predict([scores], [0.8, 0.2], grid)[:, :, 0]

# %%
density = [np.exp(-((x - mean) ** 2) / 2) for mean in (-1, 1)]
recalls = [np.average(answers == y, axis=1, weights=density[y]) for y in (0, 1)]
q1 = np.array([1 / 3, 1 / 2, 4 / 5])
searched = grid[(np.column_stack([1 - q1, q1]) @ recalls).argmax(axis=1)]

# %%
exponent = logit(q1) / logit(0.2)
confirm(
    "A search finds the formula's values", 1 - exponent, searched, tolerance=0.02, wrong=exponent
)

# %% [markdown]
# With two tasks there are at least four groups of labels and still one knob, so most shifts are not
# of the form $p^{1-\alpha}$ for any $\alpha$. The formula is gone, and we have to search. Let $S$
# be the [simulated shifts](gmtl_shift.ipynb) of one severity. The oracle takes
#
# $$
# \alpha_S = \operatorname*{argmax}_\alpha \; \frac{1}{|S|} \sum_{q \in S}
# \text{test accuracy}(\alpha, q),
# $$
#
# and the smallest $\alpha$ if several tie.
#
# ## One pair in full
#
# `oracle` makes that search in a pair's `results`, for each main task, method and severity.

# %% tags=["hide-input"]
study = studies.with_tasks(study, [*pair, main])
gathered = studies.gather(
    study, pair, summary, methods=methods, seeds=seeds, alphas=alphas, recompute=recompute
)
results = gathered[0]
roles = results.roles(main)
method, task = results.methods[0], roles[0]

# %%
table = results.oracle()

# %% tags=["hide-input"]
show(
    figures.oracle_curves(table, roles),
    f"The oracle for {escape(results)}. Left: test accuracy at the oracle's $\\alpha$ (solid) and "
    "at $\\alpha = 0$ (dashed). Right: that $\\alpha$. " + results.scorer(task).caution,
)
own = table.query("main == @task and method == @method").set_index("severity")
path = own["oracle_alpha"].dropna()
reading = (
    "The more a shift favours the rare groups, the more of the prior it is worth removing."
    if path.iloc[-1] > path.iloc[0]
    else "Here a harsher shift does not call for a larger $\\alpha$."
)
say(
    "A solid line cannot fall below its dashed one, since the oracle may always choose 0. "
    f"{reading} For "
    f"{figures.method_name(method)} on **{escape(task)}**, the oracle takes {path.iloc[0]:g} with "
    f"no shift and {path.iloc[-1]:g} under the harshest."
)

# %% [markdown]
# ## How much does the oracle flatter?
#
# The oracle has two advantages. It knows the severity, and it has seen the test answers. We can
# take away the second: let each run choose the best $\alpha$ for each severity on its own
# *validation* rows. As in [the last chapter](gmtl_budget.ipynb), `correct` counts right answers and
# a `scorer` turns them into accuracies.


# %%
def informed(each, task, method):
    """Right answers on test rows, at the α that validation rows choose for each severity."""
    validation = each.scorer(task, "validation").per_run(each.correct(method, task, "validation"))
    choices = np.nan_to_num(validation).argmax(axis=2)  # by run and severity
    return np.take_along_axis(each.correct(method, task), choices[:, :, None], axis=1)


# %% tags=["hide-input"]
def points(value, margin):
    return f"{100 * value:z.1f}" + ("" if np.isnan(margin) else f" ± {100 * margin:.1f}")


right, last = results.correct(method, task), own.index.get_loc(path.index[-1])
budgeted = results.alphas.searchsorted(results.chosen_alphas(method, task))
ways = {
    f"the {100 * results.budget:g}-point budget": right[np.arange(len(right)), budgeted],
    "severity known, validation rows": informed(results, task, method)[:, last],
    "oracle": right[:, results.alphas.searchsorted(path.iloc[-1])],
}
ladder, plain = {}, 100 * results.scorer(task).pooled(right[:, 0])[last]
for name, counts in ways.items():
    change, margin = studies.change_interval(results, task, counts - right[:, 0])
    cost, gain = points(-change[0], margin[0]), points(change[last], margin[last])
    ladder[name] = {"cost": cost, "gain": gain, "accuracy, %": round(plain + 100 * change[last], 1)}
show_table(
    pd.DataFrame(ladder).T.rename_axis("α is chosen by").reset_index(),
    f"For {figures.method_name(method)} on {escape(task)}: the points lost with no shift and "
    "gained under the harshest, with 95% [intervals](gmtl_accuracy.ipynb). Under those shifts, "
    "$\\alpha = 0$ scores "
    f"{plain:.1f}%, and the best constant answer {results.best_constant(task)[last]:.1%}.",
)

# %% [markdown]
# The step from the first row to the second is what it is worth to know the severity, and to be free
# of a budget. The step to the third is the flattery. It can be negative, because the oracle picks
# one $\alpha$ for all runs, while above it each run has its own.
#
# ## Does the best α grow?
#
# The paper finds that it does on every task but one. Here are all of ours.


# %% tags=["hide-input"]
def examined(each):
    """The oracle of each severity, with its cost, its candidates and bounds on the best gain."""
    rows, found = each.oracle(), []
    for task, name in product(each.tasks, each.methods):
        right = each.correct(name, task)
        gains, margins = studies.change_interval(each, task, right - right[:, :1])
        least = np.subtract(
            *studies.change_interval(each, task, informed(each, task, name) - right[:, :1])
        )
        cost = -gains[0, np.nan_to_num(gains).argmax(axis=1)]
        bounds = least.diagonal(), (gains + margins).max(axis=1)
        found.append(
            [*studies.plausible_alphas(each, task, name), *bounds, cost, each.best_constant(task)]
        )
    rows[["low", "high", "least", "most", "cost", "constant"]] = np.hstack(found).T
    return rows.assign(ceiling=each.alphas[-1])


everything = studies.stack(gathered, examined)
panels = {
    figures.method_name(name): rows for name, rows in everything.groupby("method", sort=False)
}
show(
    figures.heat_overview(panels, "severity", "oracle_alpha", points=False),
    "The oracle's $\\alpha$ for each main task (and its auxiliary). If the paper is right, each "
    "row darkens to the right. A dash marks a severity that no shift reached."
    + " The rows' grids differ: a recorded study keeps its own."
    * (everything["ceiling"].nunique() > 1),
)

# %% [markdown]
# The top of a flat curve can lie almost anywhere, so a row may darken or fade by luck. We therefore
# keep, as *candidates*, every $\alpha$ that the best one does not beat by more than the interval of
# their difference. Few test rows leave many candidates, and that is no evidence against the paper.
#
# Each main task and method makes one *comparison*. Its $\alpha$ *grows* if every candidate under
# the harshest shifts is above every candidate under mild ones, and there is no clear fall on the
# way. It does not if there is such a fall, or if no harsh candidate is above any mild one. Like the
# paper, we set aside comparisons whose accuracy [rises with shift](gmtl_anomaly.ipynb).


# %%
keys, data = ["case", "method"], escape(", ".join(everything["study"].unique()))
reached = everything.dropna(subset="accuracy").set_index(keys)
shifted = reached[reached["severity"] != "none"]
compared = shifted.groupby(keys, sort=False)
mildest, harshest = compared.first(), compared.last()
none = reached[reached["severity"] == "none"].loc[harshest.index]
rises = harshest["accuracy"] - harshest["gain"] > none["accuracy"] - none["gain"]
fell = (shifted["high"] < compared["low"].cummax()).groupby(keys, sort=False).any()
grows, stays = (harshest["low"] > mildest["high"]) & ~fell, harshest["high"] <= mildest["low"]
tested = ~rises & (compared.size() > 1)
verdict, words = studies.judge(grows[tested], (stays | fell)[tested])
growing = f"Where shift hurts, does the best $\\alpha$ grow? That is {words}."
growing += (
    f" Without the intervals, it ends higher than it began in "
    f"{(harshest['oracle_alpha'] > mildest['oracle_alpha']).sum()} of all {len(harshest)}."
)
at_top = (harshest["oracle_alpha"] == harshest["ceiling"]).sum()
tops = " or ".join(f"{top:g}" for top in sorted({*harshest["ceiling"]}))
topped = f"In {at_top} it ends at the top of its grid, {tops}, where a wider one might go on."
say(f"{growing} {topped if at_top else ''}")
reading = "It is chosen on test rows, which is how we read the paper's word *optimal*."
claim("gmtl-oracle-grows", verdict, f"{growing} {reading}", data)

# %% [markdown]
# ## Is the gain clear?
#
# The oracle's own gain cannot be negative, so it is poor evidence. We ask for two points under the
# harshest shifts, in a way that picking the best cannot flatter. The gain is there if even the
# $\alpha$ chosen on validation rows has its whole interval above two points. It is absent if no
# $\alpha$ on the grid has an interval that reaches them.

# %% tags=["hide-input"]
large, small = harshest["least"] >= 0.02, harshest["most"] < 0.02
beats = harshest["accuracy"] > harshest["constant"]
by_study = harshest.assign(large=large, beats=beats, **100 * harshest[["gain", "cost"]])
columns = {
    "comparisons": ("large", "size"),
    "median gain": ("gain", "median"),
    "median cost": ("cost", "median"),
    "clear gain": ("large", "sum"),
    "above the constant": ("beats", "sum"),
}
show_table(
    by_study.groupby("study", sort=False).agg(**columns).round(1).reset_index(),
    "The oracle for the harshest shifts: the points that it gains there, and those that it costs "
    "with no shift. The last column counts where it ends above the best constant answer.",
)
verdict, words = studies.judge(large[~rises], small[~rises])
gaining = (
    f"Under the harshest shifts the oracle gains a median of {100 * harshest['gain'].median():.1f} "
    f"points, at a median cost of {100 * harshest['cost'].median():.1f} with no shift. It ends "
    f"above the best constant answer in {beats.sum()} of {len(beats)} comparisons."
)
if harshest.empty:
    gaining = results.scorer(task).caution
measured = f"Where shift hurts, is there a gain of two points or more? That is {words}."
say(measured)
claim("gmtl-oracle-gains", verdict, f"{measured} {gaining}", data)

# %% [markdown]
# ## Where the oracle fails
#
# A severity's best $\alpha$ is best for the *average* of its shifts. But $\tau$ sees only the order
# of the groups, and two shifts with one $\tau$ can want opposite things. The scorer's `per_shift`
# gives the accuracy under each single shift, and so that shift's own best $\alpha$.

# %%
scorer = results.scorer(task)
per_shift = scorer.per_shift(results.correct(method, task))  # by shift and α
shifts = scorer.shifts.assign(best=results.alphas[per_shift.argmax(axis=1)])

# %% tags=["hide-input"]
figure, axes = figures.subplots(1, 4, height=2.3, sharex=True, sharey=True)
width = 0.8 * np.diff(results.alphas).min(initial=1)
for step, (ax, severity) in enumerate(zip(axes, own.index[1:], strict=True)):
    shares = shifts.loc[shifts["severity"] == severity, "best"].value_counts(normalize=True)
    ax.bar(shares.index, shares, width, color=figures.color("ordered", step, 4))
    ax.axvline(own.loc[severity, "oracle_alpha"], color=figures.color("reference"), linestyle=":")
    ax.set(title=severity if len(shares) else f"{severity}: empty", xlabel="the shift's best α")
axes[0].set_ylabel("share of the shifts")
show(
    figure,
    f"The best $\\alpha$ of single shifts, for {figures.method_name(method)} on {escape(task)}. "
    "The dotted line is the oracle's, for that severity as a whole.",
)
places = results.alphas.searchsorted(own["oracle_alpha"].reindex(shifts["severity"]).fillna(0))
used = per_shift[np.arange(len(shifts)), places]
if scorer.harshest != "none":
    say(
        "A single shift often puts most of its weight on one group, and wants whatever suits that "
        f"group. The best value is at an end of the grid for "
        f"{shifts['best'].isin(results.alphas[[0, -1]]).mean():.0%} of the shifts, and the "
        f"oracle's compromise is worse than $\\alpha = 0$ for "
        f"{(used < per_shift[:, 0]).mean():.0%}."
    )

# %% [markdown]
# ## Summary

# %%
say(
    "- With one task of two classes, every shift has an exact best $\\alpha$, and a reversal needs "
    "more than 1. With more groups, one $\\alpha$ is a compromise.\n"
    "- The oracle has seen the test answers. Read it beside an $\\alpha$ from validation rows.\n"
    f"- {growing}\n- {gaining}\n"
    "- Knowing the severity is not knowing the shift: two shifts with one $\\tau$ can want "
    "opposite values."
)

# %% [markdown]
# ## Exercises
#
# **1.** The training odds are 1 to 4, and the test odds 1 to 16. What is $\tau$, and what is the
# best $\alpha$?
#
# ```{admonition} Solution
# :class: dropdown
# The order is kept, so $\tau = 1$. The formula gives $\alpha = 1 - \log 16 / \log 4 = -1$: the
# model should trust the prior *more*. The best that the grid offers is 0.
# ```
#
# **2.** Suppose that $\alpha$ only changed answers at random. Would the oracle show a gain?
#
# ```{admonition} Solution
# :class: dropdown
# Usually, and never a loss. It takes the largest of several noisy numbers, one of which is the
# baseline. The noise is greatest under the harshest shifts, whose effective sample is smallest, so
# even the false gain would grow with severity. Choosing on validation rows guards against that.
# ```
#
# **3.** Look beyond the paper's grid. Run this chapter on a live study with $\alpha$ up to 2. Which
# severities can gain from it?
#
# ````{admonition} Solution
# :class: dropdown
# ```
# mtlbook run gmtl_optimal_alpha -p study yeast -p alphas "[0, 0.5, 1, 1.5, 2]" -o wide.html
# ```
# Look at strong and severe shift. Up to $\alpha = 1$ the assumed prior $p^{1-\alpha}$ keeps the
# order of $p$, so only a larger value can describe a shift with negative $\tau$. Nothing is trained
# again, since $\alpha$ acts on saved outputs.
# ````
