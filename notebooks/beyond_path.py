# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {seeds: 2, n_grid: 201}
# ---

# %% [markdown]
# # Every α at once
#
# In the [budget heuristic](gmtl_budget.ipynb) of A.6, you decide how much validation accuracy you
# can spare, and take the largest $\alpha$ that costs no more. The authors try eleven values, from 0
# to 1. No grid is needed: accuracy is a step function of $\alpha$, and its steps can be found
# exactly.
#
# We find them, ask whether they are worth having, and end with two sliders that sum up the method.

# %% tags=["parameters"]
study: str = "street-photos"  # a study's name, file or folder
pair: list[str] = []  # by default, the study's first
main: str = ""  # by default, the pair's first task
methods: list[str] = []  # the first is used; by default, the study's first
seeds: int = 5  # runs of a live study; a recorded one has those that it has
n_grid: int = 2001  # points of the fine grid against which the path is checked
recompute: bool = False  # train the recorded studies again

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), n_grid=1)

# %%
import numpy as np
import pandas as pd
from scipy.stats import t

from mtlbook import figures, gmtl, studies
from mtlbook.publish import confirm, escape, say, show, show_table

# %% [markdown]
# ## Two examples, by hand
#
# Take one task with the prior $(0.8, 0.2)$. The rule raises the rare class's score by
# $\alpha \log 4$ more than the common one's. So an example switches to the rare class when
# $4^\alpha$ passes the model's odds against it.
#
# | Example | Model's odds against class 1 | Switches at | True class | The switch makes it |
# |---|---|---|---|---|
# | A | $\sqrt 2$ to 1 | $\alpha = 0.25$ | 0 | wrong |
# | B | $2\sqrt 2$ to 1 | $\alpha = 0.75$ | 1 | right |
#
# Accuracy is one half up to 0.25, zero up to 0.75, and one half again after that. With a budget of
# zero the heuristic takes $\alpha = 1$. A search that stopped at the first loss would take 0.25.
#
# `gmtl.alpha_path` takes a model's log scores, the true labels and the prior. It returns
# $\alpha = 0$ and then the right end of each step, each with its accuracy. `gmtl.select_alpha`
# makes the heuristic's choice among them.

# %%
odds = [np.log([[2**0.5, 1], [2**1.5, 1]])]  # one head, and a row for each of A and B
ends, accuracies = gmtl.alpha_path(odds, [0, 1], [0.8, 0.2])
choice = gmtl.select_alpha(ends, accuracies, budget=0)

# %%
confirm("The steps end where the table says", ends, [0, 0.25, 0.75, 1], tolerance=1e-6)
confirm("Their accuracies are a half, zero and a half", accuracies, [0.5, 0.5, 0, 0.5])
confirm("The heuristic chooses $\\alpha = 1$", choice, 1, wrong=ends[1])

# %% [markdown]
# ## Walking along the top
#
# With two tasks, each *group* $c$, or combination of labels, has a score that is
# [a line in $\alpha$](gmtl_rule.ipynb), $s_c + \alpha b_c$, with the slope $b_c = -\log p(c)$. If
# $c$ is winning, only a steeper line $d$ can overtake it, and does so at
#
# $$
# \alpha = \frac{s_c - s_d}{b_d - b_c} .
# $$
#
# The earliest such line is the next winner. We call the meeting a *corner*, and walk from one to
# the next until none is left before $\alpha = 1$.


# %%
def corners(scores, slopes):
    winner = scores.argmax()
    while (steeper := np.flatnonzero(slopes > slopes[winner])).size:
        meets = (scores[winner] - scores[steeper]) / (slopes[steeper] - slopes[winner])
        if meets.min() > 1:
            return
        yield meets.min(), winner, steeper[meets.argmin()]
        winner = steeper[meets.argmin()]


# %% [markdown]
# Only a corner at which the *main* label changes can change the accuracy. We collect those for 300
# examples of the Gaussian model, whose groups 0 and 1 have $y = 0$, and compare with the library.

# %%
model = gmtl.GaussianExample([[0.6, 0.05], [0.1, 0.25]])
x, labels = model.sample(300)
heads = model.log_probs(x)
scores = (heads[0][:, :, None] + heads[1][:, None, :]).reshape(-1, 4)
slopes = -np.log(model.prior).ravel()
ours = sorted(at for row in scores for at, old, new in corners(row, slopes) if old // 2 != new // 2)
ends, accuracies = gmtl.alpha_path(heads, labels, model.prior)
confirm("Our corners are the library's", ends[1:-1], ours, tolerance=1e-6)

# %% [markdown]
# A second check shares no code with the walk. We apply the rule at every point of a fine grid, and
# look each point up on the path.

# %%
fine = np.linspace(0, 1, n_grid)
direct = (gmtl.predict(heads, model.prior, fine)[:, :, 0] == labels[:, 0]).mean(axis=1)
step = np.searchsorted(ends, fine)
confirm("The path agrees with the fine grid", accuracies[step], direct, wrong=accuracies[step - 1])

# %% [markdown]
# ## The path of a trained network
#
# A study keeps its first run's path in the table `"path"`. The table `"budget"` has every run's
# choice of $\alpha$, made once on the grid and once on the path.

# %%
opened = studies.load(study, seeds=seeds, recompute=recompute)
results = opened.results(pair, methods=methods)
main, method = results.roles(main)[0], results.methods[0]
path = opened.table("path", pair, method=method, main=main)
choices = opened.table("budget", pair, method=method, main=main)

# %% tags=["hide-input"]
validation = results.scorer(main, "validation")
examples = validation.examples[0].sum()
on_grid = validation.per_run(results.correct(method, main, "validation"))[0, 0]
first = choices[(choices["seed"] == 0) & np.isclose(choices["budget"], results.budget)]
chosen = first.set_index("search")["alpha"]

figure, ax = figures.subplots()
colors = {"exact": figures.color("ours"), "grid": figures.color("method")}
ax.step(path["alpha"], 100 * path["accuracy"], color=colors["exact"], label="the exact path")
ax.plot(results.alphas, 100 * on_grid, "o", color=colors["grid"], label="the grid")
limit = 100 * (on_grid[0] - results.budget)
ax.axhline(limit, color=figures.color("reference"), ls=":", lw=1.4, label="the budget's limit")
for search, color in colors.items():
    ax.axvline(chosen[search], color=color, linestyle="-.", lw=1.2, label=f"{search} choice")
ax.set(xlabel="α", ylabel="validation accuracy, %")
figure.legend(loc="outside right center")
kind = "recorded" if opened.recorded else "live"
origin = f"{escape(opened.name)} ({kind}), {figures.method_name(method)}, main task {escape(main)}"
weighted = "" if validation.mix is None else ", weighted to the training mix"
show(figure, f"The first run's accuracy on its {examples:,} validation rows{weighted}: {origin}.")
on_path = path["accuracy"].to_numpy()[path["alpha"][:-1].searchsorted(results.alphas - 1e-9)]
if weighted and results.spread == "folds":
    say("The dots are weighted with all folds in view and the path with one, so they may differ.")
else:  # a stored step's end is rounded, which can put an example on the wrong side of a dot
    slack = 2 * validation.run_weights[0, 0, validation.examples[0] > 0].max() + 1e-4
    confirm("The grid's dots lie on the path", on_grid, on_path, tolerance=slack)
say(
    "Each step is an example that changes its answer, for better or worse. Either search takes "
    "its last point that is not below the dotted line. The grid sees only the dots, and chooses "
    f"$\\alpha = {chosen['grid']:g}$. The path also sees between them, and chooses "
    f"$\\alpha = {chosen['exact']:.3f}$."
)

# %% [markdown]
# ## Is it worth having?
#
# The path includes the grid's points, so it never chooses a smaller $\alpha$. A larger one buys
# more protection, and spends more of the budget. The test set says what each is worth.

# %% tags=["hide-input"]
scorer = results.scorer(main)
harshest = scorer.harshest.replace("none", "no")
severities = scorer.severities["severity"].tolist()
at_zero = pd.Series(scorer.per_run(results.correct(method, main))[:, :, 0].mean(0), severities)
means = choices.groupby(["budget", "search"], sort=False).mean()
worth = pd.DataFrame(
    {
        "α": means["alpha"].round(3),
        "validation cost": (100 * means["spent"]).round(1),
        "test cost": (100 * (at_zero["none"] - means["none"])).round(1),
        "gain": (100 * (means[scorer.harshest] - at_zero[scorer.harshest])).round(1),
    }
)
show_table(
    worth.rename(lambda budget: f"{100 * budget:g}", level="budget").reset_index(),
    "Means over the runs. Budgets, costs and gains are in points. The costs are with "
    f"no shift, and the gain is under {harshest} shift.",
)
by_run = choices.groupby(["search", "seed"]).mean()
change = by_run.loc["exact"] - by_run.loc["grid"]


def in_points(changes):
    """The mean of the runs' changes, with its 95% margin."""
    mean, margin = 100 * changes.mean(), 100 * t.ppf(0.975, len(changes) - 1) * changes.sem()
    if len(changes) == 1:
        return f"{mean:+z.1f} points (one run gives no interval)"
    return f"{mean:+z.1f} ± {margin:.1f} points" + " (no clear difference)" * int(
        abs(mean) <= margin
    )


effect = (
    f"changes the gain under {harshest} shift by {in_points(change[scorer.harshest])}, and "
    f"the cost with no shift by {in_points(-change['none'])}"
)
say(
    f"Averaged over the budgets, the path raises $\\alpha$ by {change['alpha'].mean():.2f}. That "
    f"{effect}."
    + f" The 95% intervals are across the {results.spread}." * (len(change) > 1)
    + " They leave out the luck of the test rows." * (len(change) > 1 and results.spread == "seeds")
)

# %%
picked = choices.pivot(index=["seed", "budget"], columns="search", values="alpha")
never_smaller = (picked["exact"] >= picked["grid"] - 1e-5).all()
confirm("In no run does the path choose a smaller α", never_smaller, True)

# %% [markdown]
# ## Where exactness fails
#
# The path is exact for the validation set, and the validation set is a sample. Its choice sits at
# the very end of a step, where one more example is about to go wrong. Another sample would put
# that end elsewhere.

# %%
own = choices[(choices["search"] == "exact") & np.isclose(choices["budget"], results.budget)]
excess = at_zero["none"] - own["none"].mean() - results.budget
low, high = own["alpha"].min(), own["alpha"].max()
spread = (
    f"ranges from {low:.2f} to {high:.2f} across the runs"
    if len(own) > 1
    else f"is {low:.2f}, and one run cannot show how that varies"
)
say(
    f"The exact choice for the {100 * results.budget:g}-point budget {spread}. On test data its "
    "mean cost is "
    f"{100 * abs(excess):.1f} points {'over' if excess > 0 else 'under'} that budget. The path "
    "removes the grid's rounding, and leaves this noise as it was."
)

# %% [markdown]
# ## Try it
#
# The first slider sets $\alpha$. The second moves the test prior along
# [the path $q \propto p^{1-\beta}$](beyond_uncertainty.ipynb): the training prior at $\beta = 0$,
# uniform at 1, and reversed at 2. The solid line is the accuracy under that shift, with its 95%
# interval. The dashed line is the accuracy with no shift.

# %% tags=["hide-input"]
shifted = opened.table("reversal", pair, method=method, main=main)
figures.shift_slider(shifted)

# %%
best = shifted.loc[shifted.groupby("beta")["accuracy"].idxmax()].set_index("beta")["alpha"]
say(
    f"The sliders show {origin}. Move $\\beta$ and watch the peak. With true joint posteriors and "
    "[the summed rule](beyond_rule.ipynb), the best $\\alpha$ would equal $\\beta$. On these test "
    f"rows it is {best[0]:g} with no shift, and {best[1]:g} under the uniform prior."
)

# %% [markdown]
# ## Summary

# %%
say(
    f"""
    - Each group's score is a line in $\\alpha$, so an answer changes only where two lines cross.
    - Those crossings give the validation accuracy at every $\\alpha$, with no grid.
    - On this pair, the exact path {effect}.
    - It removes rounding and not noise. Another validation set would choose another $\\alpha$.
    """
)

# %% [markdown]
# ## Exercises
#
# **1.** At most how many corners can one example have, if there are $K$ groups?
#
# ```{admonition} Solution
# :class: dropdown
# Each corner leads to a steeper line, so no group wins twice, and there are at most $K - 1$. Groups
# with equal priors are parallel, so all the empty groups of a sparse table give at most one corner.
# ```
#
# **2.** In the opening example, which $\alpha$ does a budget of zero choose if example B's odds are
# 8 to 1? What does the authors' grid choose?
#
# ```{admonition} Solution
# :class: dropdown
# B would now switch at $\alpha = 1.5$, so the accuracy never recovers. The path chooses 0.25, less
# a hair to stay off the tie. The grid chooses 0.2.
# ```
#
# **3.** Why does the walk not work for the rule that sums out the auxiliary task?
#
# ```{admonition} Solution
# :class: dropdown
# A class's score is then $\log \sum_{y'} \exp(s_{yy'} + \alpha b_{yy'})$, which is a curve.
# Accuracy is still a step function, but the crossings have no closed form. For that rule,
# `gmtl.Adjuster` uses a grid of 101 points.
# ```
