# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small:
#       seeds: 2
#       summary: [waterbirds, street-photos, fashion-products, garments-binary, garments, yeast]
# ---

# %% [markdown]
# # When shift makes accuracy rise
#
# A harsher shift should hurt more. Appendix A.5 of the GMTL paper (Makino et al., 2022) reports one
# task, long sleeves with hat as its auxiliary, where accuracy *rises* with severity instead. The
# authors call this an anomaly, and conclude that their simulated shifts do not work for that task:
# exchanging its rarest and commonest classes happens to help.
#
# This chapter shows that nothing has gone wrong when that happens, and tests how well it can be
# foreseen from validation data. It uses the studies that [the last chapter](gmtl_accuracy.ipynb)
# introduced.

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
import numpy as np
import pandas as pd

from mtlbook import figures, gmtl, studies
from mtlbook.publish import claim, confirm, escape, say, show, show_table

# %% [markdown]
# ## Two models, by hand
#
# A *group* is one combination of labels, $g = (y, y')$. Take four groups, and two models that are
# equally accurate on the training distribution $p$. The shift $q$ reverses the order of the groups,
# so $\tau = -1$, the highest severity.

# %%
p = np.array([0.4, 0.3, 0.2, 0.1])
q = p[::-1]
models = {"A": np.array([0.9, 0.8, 0.7, 0.6]), "B": np.array([0.7, 0.8, 0.9, 1.0])}
toy = {name: [p @ accuracy, q @ accuracy] for name, accuracy in models.items()}

# %% tags=["hide-input"]
show_table(
    pd.DataFrame(toy, ["before the shift, p", "after it, q"]).add_prefix("model "),
    "Each model's accuracy: the mean of its four groups' accuracies, weighted by their shares.",
)

# %% [markdown]
# Model A is the usual kind, best where it had most examples, and the shift hurts it. Model B finds
# the rare groups easy, and the same shift helps it just as much.
#
# ## The equation
#
# A target shift leaves $p(x \mid y, y')$ alone. A fixed model therefore keeps its accuracy $a_g$ in
# every group, and only the mixture changes:
#
# $$
# \begin{aligned}
# \text{accuracy}(q) - \text{accuracy}(p) &= \sum_g (q_g - p_g)\, a_g \\
# &= \operatorname{Cov}_{g \sim p}\!\left( \frac{q_g}{p_g},\; a_g \right).
# \end{aligned}
# $$
#
# The second form follows because $q_g / p_g$ has mean 1 under $p$. Accuracy rises exactly when the
# groups that become commoner are the easier ones. The severity $\tau$ is computed from $p$ and $q$
# alone. It never sees $a$, so it cannot know the sign.

# %%
covariance = np.cov(q / p, models["B"], aweights=p, ddof=0)[0, 1]
unweighted = np.cov(q / p, models["B"], ddof=0)[0, 1]
change = toy["B"][1] - toy["B"][0]
confirm("Model B's change in accuracy is that covariance", covariance, change, wrong=unweighted)
confirm(r"This shift has $\tau = -1$", gmtl.weighted_tau(p, q), -1)

# %% [markdown]
# Why would a rare group be easy? Because it can be rare on account of the *auxiliary* label. In the
# paper's data, few people wear a hat, so (long sleeves, hat) is rare, but its sleeves need be no
# harder to see. A confounder does the opposite. A waterbird on land is rare, and it is also hard
# for a model that has learnt to read the background.
#
# ## The groups of a real pair
#
# The equation needs three numbers for each group, and `cell_accuracies` lists them from a pair's
# `results`: its accuracy, its share with no shift, and its mean share under the *harshest* shifts.
# Those are the simulated shifts of the highest severity that the pair reaches.

# %% tags=["hide-input"]
study = studies.with_tasks(study, [*pair, main])
gathered = studies.gather(
    study, pair, summary, methods=methods, seeds=seeds, alphas=alphas, recompute=recompute
)
results = gathered[0]
roles = results.roles(main)
method = results.methods[0]

# %%
groups = results.cell_accuracies().query("method == @method")
terms = (groups["shifted_share"] - groups["share"]) * groups["accuracy"]
change = terms.groupby(groups["main"]).sum()

# %% tags=["hide-input"]
show(
    figures.cell_accuracies(groups, roles),
    f"Accuracy in each group of {escape(results)}, for {figures.method_name(method)} at $\\alpha = "
    f"0$. Each disc is one combination of ({escape(', '.join(results.tasks))}). Its area is the "
    "weight that the harshest shifts give it, so the solid line is the discs' centre of mass. "
    + results.scorer(roles[0]).caution,
)
own = groups[groups["main"] == roles[0]]
heaviest = own.loc[own["shifted_share"].idxmax()]
say(
    "A harsh shift tends to move weight to the left, where the rare groups lie, and the solid line "
    f"follows the large discs. For **{escape(roles[0])}** the largest is "
    f"({escape(heaviest['cell'])}), where the model is right {heaviest['accuracy']:.0%} of the "
    f"time. In all, accuracy changes by {100 * change[roles[0]]:+z.1f} points."
)

# %% [markdown]
# ## Every pair
#
# Is a rise as rare here as in the paper? For each main task, we subtract the accuracy with no shift
# from the accuracy at each severity.

# %% tags=["hide-input"]
swept = studies.stack(gathered, studies.PairResults.sweep).query("alpha == 0")
start = swept.groupby(["case", "method"])["accuracy"].transform("first")
changes = swept.assign(change=swept["accuracy"] - start).query("severity != 'none'")
changes["severity"] = changes["severity"].cat.remove_categories("none")
show(
    figures.heat_overview(
        {figures.method_name(name): rows for name, rows in changes.groupby("method", sort=False)},
        "severity",
        "change",
    ),
    "The change in accuracy at $\\alpha = 0$, in points, for each main task (and its auxiliary). "
    "Blue is a rise. A dash marks a severity that no shift reached.",
)
by_severity = changes.groupby(["case", "severity"], observed=True)["change"].mean()
recovers = by_severity.groupby("case").diff() > 0.01
say(
    "A row that reddens to the right is model A's kind: its rare groups are its hard ones. But "
    "severity orders the shifts, and need not order their difficulty. In "
    f"{recovers.groupby('case').any().sum()} of the {changes['case'].nunique()} rows, some "
    "severity is more than a point *easier* than the one before it."
)

# %% [markdown]
# A small rise could be the luck of the test rows, since a rare group has few of them. The equation
# gives the interval too. A group with $n_g$ test rows adds $(q_g - p_g)^2 a_g (1 - a_g) / n_g$ to
# the variance of the change. We add one right and one wrong answer to each group, so that a tiny
# group cannot seem certain, and average over the methods. Accuracy *clearly* falls or rises if the
# whole 95% interval, under the harshest shifts, is on that side of zero.


# %% tags=["hide-input"]
pooled = studies.stack(gathered, studies.PairResults.cell_accuracies)
pooled = pooled.groupby(["case", "cell"], sort=False).mean(numeric_only=True)
smoothed = (pooled["accuracy"] * pooled["examples"] + 1) / (pooled["examples"] + 2)
pooled["variance"] = smoothed * (1 - smoothed) / (pooled["examples"] + 2)
moved = pooled["shifted_share"] - pooled["share"]
final = 100 * (moved * pooled["accuracy"]).groupby("case", sort=False).sum()
margin = 196 * np.sqrt((moved**2 * pooled["variance"]).groupby("case", sort=False).sum())
falls, rises = final < -margin, final > margin

listed = "".join(
    f"\n- {escape(name)}, by {final[name]:.1f} ± {margin[name]:.1f} points"
    for name in final.index[final > 0]
)
found = f"Under the harshest shifts, accuracy clearly falls on {falls.sum()} of the {len(final)} "
found += f"main tasks, and clearly rises on {rises.sum()}."
say(found + (f" These are all the estimates above zero:\n{listed}" if listed else ""))

data = escape(", ".join(swept["study"].unique()))
sleeves = final.index.str.fullmatch(r"attributes-of-people .*: long_sleeves \(hat\)")
claim(
    "gmtl-anomaly-long-sleeves",
    studies.judge(rises[sleeves], falls[sleeves], "main tasks")[0],
    f"Accuracy changes by {final[sleeves].mean():+.1f} ± {margin[sleeves].mean():.1f} points."
    if sleeves.any()
    else "Not run.",
    "Attributes of People" if sleeves.any() else "none",
)
others = ~sleeves & (margin > 0)  # with a uniform prior, no shift has a severity
verdict, words = studies.judge(falls[others], rises[others], "main tasks")
claim(
    "gmtl-anomaly-only-one",
    verdict,
    f"Does the harshest shift lower accuracy? That is {words}. It rises when the groups that "
    "become commoner are easy, which is no fault of the simulation.",
    data,
)

# %% [markdown]
# ## The paper's explanation
#
# The paper says that its task improves once the rarest and the commonest classes change places. By
# the equation, that exchange helps just when the rarest group is the easier of the two. A real
# shift moves every group, so the explanation could be wrong. We try it on each of our tasks whose
# accuracy clearly rises, with an interval for the difference between those two groups.

# %%
ranked = pooled.sort_values("share", kind="stable").groupby("case")
rarest, commonest = ranked.first().loc[final.index], ranked.last().loc[final.index]
easier = rarest["accuracy"] - commonest["accuracy"]
error = 1.96 * np.sqrt(rarest["variance"] + commonest["variance"])
verdict, words = studies.judge((easier > error)[rises], (easier < -error)[rises], "main tasks")
measured = (
    f"Where accuracy clearly rises, is the rarest group the easier? That is {words}. It is clearly "
    f"the easier for {(easier > error)[~rises].sum()} of the {(~rises).sum()} others."
    if rises.any()
    else "Accuracy clearly rises on none of these tasks, so there is nothing to explain."
)
say(measured)
claim(
    "gmtl-anomaly-cause",
    verdict,
    f"The paper says this of its one task, and we try it on ours. {measured} The exact condition "
    "involves every group: those that become commoner must be easier on average.",
    data,
)

# %% [markdown]
# ## Forecasting the sign
#
# We would like to know the sign in advance, without the test set and without drawing any shift. The
# equation tells us how: estimate each $a_g$ on validation rows, and put in a stand-in for $q$.
#
# The obvious stand-in is the uniform distribution, which gives the *balanced accuracy* over groups.
# But a severe shift does not level the groups. It turns their order upside down, and most of its
# weight lands on the rarest. So a second stand-in is the mirror image of the prior,
# $q_g \propto 1/p_g$. With $K$ groups, each gives a *forecast* of the change in accuracy:
#
# $$
# \begin{aligned}
# \text{uniform forecast} &= \frac1K \sum_g a_g - \text{accuracy}, \\
# \text{mirror forecast} &= \frac{\sum_g a_g / p_g}{\sum_g 1 / p_g} - \text{accuracy}.
# \end{aligned}
# $$
#
# Each run makes its forecast from its own validation rows, and is judged on its own test rows, so
# the two never share an example. `diagnose` does this for one pair, and `studies.stack` joins its
# tables for all the pairs that we have `gathered`.

# %%
diagnosis = studies.stack(gathered, studies.PairResults.diagnose).dropna()
plain = diagnosis.query("alpha == 0")

# %% tags=["hide-input"]
show(
    figures.forecast_overview(plain),
    "Forecast against outcome at $\\alpha = 0$, with a point for every main task, method and run. "
    "The outcome is the change from no shift to the harshest. On the dotted line they are equal.",
)
miss = {e: 100 * (plain[f"{e}_edge"] - plain["change"]).abs().mean() for e in ("uniform", "mirror")}
say(
    "The uniform forecast moves weight only part of the way to the rare groups, so it tends to "
    f"understate a change. It misses by {miss['uniform']:.1f} points on average, and the mirror "
    f"forecast by {miss['mirror']:.1f}."
)

# %% [markdown]
# A forecast must beat a guess. The guess here is the intuition that shift always hurts. We also
# score the largest $\alpha$, which favours rare groups on purpose and so makes rises common. There
# a forecast must also beat the opposite guess, that shift always helps.


# %% tags=["hide-input"]
def scores(runs):
    runs = runs[runs["change"].abs() > 1e-12]  # no change has no sign to forecast
    rose = runs["change"] > 0
    row = {"runs": len(runs), "always a rise": rose.sum(), "always a fall": (~rose).sum()}
    return row | {e: ((runs[f"{e}_edge"] > 0) == rose).sum() for e in ("uniform", "mirror")}


largest = diagnosis[diagnosis["alpha"] == diagnosis.groupby("case")["alpha"].transform("max")]
score = pd.DataFrame({"α = 0": scores(plain), "largest α": scores(largest)}).T
show_table(score, "The runs whose accuracy changed, and the signs that each guess got right.")
if len(rose := plain[plain["change"] > 0]):
    say(
        f"At $\\alpha = 0$ the rises are the hard part. The mirror forecast foresees "
        f"{(rose['mirror_edge'] > 0).sum()} of them, and the uniform one "
        f"{(rose['uniform_edge'] > 0).sum()}."
    )

# %% [markdown]
# ## Where the forecast fails
#
# - **It leans on the rarest groups,** and those have the fewest validation examples. A group with
#   25 of them has a standard error of up to ten points. Treat a small forecast as none.
# - **It forecasts a reversal.** With many groups the simulated shifts
#   [never come near one](gmtl_shift.ipynb), so its size means less than its sign.
# - **It forecasts an average.** Any single shift can go either way, whatever its $\tau$.
#
# We added the mirror forecast after seeing the uniform one miss on the **test rows** of the yeast
# pairs. So its record on yeast, and on any rise found there, is no independent test of it. The
# other studies played no part in that choice.
#
# ## Summary

# %%
right = score.loc["α = 0"]
say(
    "- A target shift changes only how much each group counts. Accuracy rises when the groups that "
    "become commoner are the easier ones.\n"
    "- The severity $\\tau$ never sees the model, so it does not measure difficulty.\n"
    f"- {found}\n"
    f"- From validation rows alone, the mirror forecast gets the sign right in {right['mirror']} "
    f"of the {right['runs']} runs that changed. Always guessing a fall gets "
    f"{right['always a fall']}."
)

# %% [markdown]
# ## Exercises
#
# **1.** Which models have the same accuracy under every target shift?
#
# ```{admonition} Solution
# :class: dropdown
# Those with the same $a_g$ in every group. If two groups differ, moving weight from one to the
# other changes the sum. In general, accuracy can be anything from $\min_g a_g$ to $\max_g a_g$.
# ```
#
# **2.** How much can a shift with $\tau = 1$ cost model B? Compare what the reversal costs model A.
#
# ```{admonition} Solution
# :class: dropdown
# Almost as much. Both start at 0.8, and A falls to 0.7. The shift
# $q = (0.97, 0.015, 0.01, 0.005)$ keeps the order of $p$, so $\tau = 1$, and takes B to 0.705. Its
# limit is B's worst group, 0.7. The mildest $\tau$ can do as much harm as the most severe.
# ```
#
# **3.** With $p = (0.6, 0.2, 0.15, 0.05)$ and $a = (0.8, 0.5, 0.6, 1)$, compute both forecasts.
#
# ```{admonition} Solution
# :class: dropdown
# The accuracy is 0.72 and the balanced accuracy 0.725, so the uniform forecast is 0.005. The
# mirror weights are $(0.05, 0.15, 0.2, 0.6)$, which give 0.835 and a forecast of 0.115. Only the
# second notices that the rarest group is the easiest.
# ```
