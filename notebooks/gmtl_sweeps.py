# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small:
#       seeds: 2
#       summary: [waterbirds, street-photos, fashion-products, garments-binary, garments, yeast]
# ---

# %% [markdown]
# # The whole range of α
#
# [The oracle](gmtl_optimal_alpha.ipynb) reports only the top of each curve. It cannot say whether
# that top is a sharp peak or a plateau, nor what a wrong guess costs. Appendix A.8 of the GMTL
# paper (Makino et al., 2022) draws the whole curves, in four panels from mild to severe shift, and
# reads them as a trade-off. This chapter makes the counterparts of its Figures 11 to 18, on the
# studies that [an earlier chapter](gmtl_accuracy.ipynb) introduced.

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

from mtlbook import figures, studies
from mtlbook.publish import claim, confirm, escape, say, show, show_table

# %% [markdown]
# ## A trade-off, by hand
#
# Raising $\alpha$ moves answers from common labels to rare ones. Say that it does this to a model's
# accuracy on a common class and a rare one.

# %% tags=["hide-input"]
toy = pd.DataFrame(
    {"common": [0.95, 0.85, 0.60], "rare": [0.40, 0.70, 0.85]},
    index=pd.Index([0, 0.5, 1], name="α"),
)
mixtures = {f"{q:.0%} rare": toy @ [1 - q, q] for q in (0.1, 0.5, 0.9)}
show_table(toy.assign(**mixtures), "Accuracy in each class, and in three mixtures of them.")

# %% [markdown]
# Read down the last three columns. The first falls, the second has a hump, and the third rises. Yet
# all come from the same two columns on the left, and differ only in their weights.
#
# The same is true of any pair of tasks. Write $a_g(\alpha)$ for the accuracy in the group of labels
# $g = (y, y')$, and $\bar q_g$ for the mean weight that the shifts of one severity give that group.
# Then that severity's panel shows
#
# $$
# \text{accuracy}(\alpha) = \sum_g \bar q_g\, a_g(\alpha) .
# $$
#
# To understand four panels, it is enough to understand one curve for each group.
#
# ## The groups of a real pair
#
# A group's curve is its right answers, which `correct` counts in a pair's `results`, divided by its
# examples. We pool the runs, and leave out any group with no test example.

# %% tags=["hide-input"]
study = studies.with_tasks(study, [*pair, main])
gathered = studies.gather(
    study, pair, summary, methods=methods, seeds=seeds, alphas=alphas, recompute=recompute
)
results = gathered[0]
roles = results.roles(main)
method, task = results.methods[0], roles[0]

# %%
right = results.correct(method, task).sum(axis=0)  # by α and group
examples = results.scorer(task).examples.sum(axis=0)
in_group = right[:, examples > 0] / examples[examples > 0]

# %% tags=["hide-input"]
groups = results.cell_accuracies().query("main == @task and method == @method").reset_index()
figure, ax = figures.subplots()
ranked = groups.sort_values("share", ascending=False, kind="stable")
drawn = ranked.iloc[np.unique(np.geomspace(1, len(ranked), 6).round().astype(int)) - 1]
for number, (place, group) in enumerate((ranked if len(ranked) <= 6 else drawn).iterrows()):
    color = figures.color("group", place if len(ranked) <= 6 else number)
    label = figures.plain(f"{group['cell'][:30]} ({group['share']:.1%})")
    ax.plot(results.alphas, in_group[:, place], "os^Dv<"[number] + "-", color=color, label=label)
ax.set(xlabel="α", ylabel="accuracy in the group")
figure.legend(loc="outside right center", title="group (share)")
show(
    figure,
    f"The accuracy of {figures.method_name(method)} on {escape(task)} in single groups, from the "
    f"commonest to the rarest in training, for {escape(results)}. A group is named by its labels "
    f"for ({escape(', '.join(results.tasks))}).",
)
moved = in_group[-1] - in_group[0]
say(
    "Each answer that $\\alpha$ moves to a rare group is taken from a commoner one, so some curves "
    f"climb as others sink. Those that sink hold {groups['share'][moved < 0].sum():.0%} of the "
    f"weight with no shift, and {groups['shifted_share'][moved < 0].sum():.0%} under the harshest."
    f" {results.scorer(task).caution}"
)

# %% [markdown]
# Mixing these curves with the weights of the harshest shifts should give their panel, which we can
# also compute the long way, one shift at a time.

# %%
scorer = results.scorer(task)
is_harsh = scorer.shifts["severity"] == scorer.harshest
if is_harsh.any():
    one_by_one = scorer.per_shift(results.correct(method, task))[is_harsh].mean(axis=0)
    confirm("The panel is a mixture of the groups", in_group @ groups["shifted_share"], one_by_one)

# %% [markdown]
# ## The four panels
#
# Our copy of the appendix does not show where its severities begin and end, so we cut the range of
# $\tau$ into four equal parts. `sweep` gives the test accuracy at every $\alpha$ in each of them.

# %%
sweep = results.sweep()

# %% tags=["hide-input"]
for role in roles:
    show(
        figures.alpha_sweeps(sweep, role),
        f"Test accuracy against $\\alpha$ with {escape(role)} as the main task, for "
        f"{escape(results)}. Bands reach one standard deviation across {results.spread}.",
    )

# %% [markdown]
# Read along a row. Every panel mixes the same groups' curves, and from left to right the weight
# passes to the rare groups. So the panel's shape turns from that of the common groups into theirs.
# Where a line is above the dashed one, $\alpha$ gains. The table says how much evidence each has.

# %% tags=["hide-input"]
evidence = scorer.severities.round(2)
sizes = scorer.severities["effective_size"]
evidence["effective_size"] = sizes.map("{:,.0f}".format, na_action="ignore")
show_table(
    evidence.rename(columns=lambda name: name.replace("_", " ").replace("tau", "τ")),
    "The number of shifts behind each panel, and their medians. The effective size counts each "
    "test example once. The last column is the share of $q$ on groups that have a test example.",
)

# %% [markdown]
# ## The cost of a wrong guess
#
# Whoever does not know the severity must use one $\alpha$ in every panel. Its *regret* in a panel
# is how far it lies below that panel's top. A cautious choice makes the largest regret small.

# %%
curves = sweep.query("main == @task and method == @method")
curves = 100 * curves.pivot_table("accuracy", index="alpha", columns="severity", observed=True)
regret = curves.max() - curves
worst = regret.max(axis=1)

# %% tags=["hide-input"]
shown = regret.rename(columns=str).assign(largest=worst).rename_axis(index="α", columns=None)
show_table(
    shown.round(1).reset_index(),
    f"The regret of {figures.method_name(method)} on {escape(task)}, in points.",
)
say(
    f"The largest regret is least at $\\alpha = {worst.idxmin():g}$, where it is {worst.min():.1f} "
    "points. This table is made from test rows, so it explains the trade-off and must not be used "
    "to choose."
)

# %% [markdown]
# ## Is there always a trade-off?
#
# Each row below is a sweep seen from above, with colour for height.


# %% tags=["hide-input"]
def swept(each):
    """The sweep, with each gain's margin and the best constant answer."""
    margins, constants = [], []
    for task, name in product(each.tasks, each.methods):
        right = each.correct(name, task)
        margins.extend(studies.change_interval(each, task, right - right[:, :1])[1].ravel())
        constants.extend(each.best_constant(task).repeat(len(each.alphas)))
    return each.sweep().assign(margin=margins, constant=constants)


everything = studies.stack(gathered, swept).dropna(subset="accuracy")
is_harshest = everything["severity"] == everything.groupby("case")["severity"].transform("max")
calm, harsh = everything[everything["severity"] == "none"], everything[is_harshest]
show(
    figures.heat_overview({"No shift": calm, "The harshest shifts": harsh}, "alpha", "gain"),
    "The gain over $\\alpha = 0$, averaged over methods, for each main task (and its auxiliary).",
)

# %% [markdown]
# A trade-off shows as red in the left panel and blue in the right one, at the same $\alpha$. The
# left panel stays pale for longer, because the first steps of $\alpha$ change only near toss-ups.
#
# Each main task and method makes one *comparison*, of the largest $\alpha$ with 0. It is a
# trade-off if the 95% [interval](gmtl_accuracy.ipynb) lies below zero with no shift, and above zero
# under the harshest. It is none if either interval lies wholly on the other side. As in the paper,
# comparisons whose accuracy [rises with shift](gmtl_anomaly.ipynb) are set aside.


# %%
keys, data = ["case", "method"], escape(", ".join(everything["study"].unique()))
falls = harsh.groupby(keys)["accuracy"].first() <= calm.groupby(keys)["accuracy"].first()
before, after = calm.groupby(keys).last(), harsh.groupby(keys).last()
traded = (before["gain"] < -before["margin"]) & (after["gain"] > after["margin"])
untraded = (before["gain"] >= before["margin"]) | (after["gain"] <= -after["margin"])
tested = falls & (after["severity"] != "none") & (after["alpha"] > 0)  # needs a shift, and an α
verdict, words = studies.judge(traded[tested], untraded[tested])
trading = f"Where shift hurts, is the largest $\\alpha$ a trade-off? That is {words}."
price = (
    f"Over all {len(falls)}, it costs a median of {-100 * before['gain'].median():z.1f} points and "
    f"gains {100 * after['gain'].median():z.1f}. Under the harshest shifts it ends above the best "
    f"constant answer, which never looks at the input, in "
    f"{(after['accuracy'] > after['constant']).sum()}."
)
say(f"{trading} {price}")
aside = f"The {(~falls).sum()} whose accuracy rises with shift are set aside."
claim("gmtl-sweep-trade-off", verdict, f"{trading} {aside} {price}", data)

# %% [markdown]
# ## Small, middling and large
#
# The paper also says where each panel's top lies. To test that, we must give its words numbers. We
# call $\alpha$ *small* below $\frac13$ and *large* above $\frac23$. It is *in between* if its mean
# over the two middle severities is strictly between the values for mild and for severe shift.
#
# A top can be flat, so we use the last chapter's [candidates](gmtl_optimal_alpha.ipynb): every
# $\alpha$ that the best one does not clearly beat. A statement is true if it holds for all of them,
# and false if it holds for none. An open answer means that the test rows are too few to say.


# %% tags=["hide-input"]
def tops(each):
    rows, found = each.oracle(), product(each.tasks, each.methods)
    rows[["low", "high"]] = np.hstack([studies.plausible_alphas(each, *which) for which in found]).T
    return rows.assign(ceiling=each.alphas[-1])


def between(below, middle, above):
    return (below["mild"] < middle[0]) & (middle[1] < above["severe"])


best = studies.stack(gathered, tops).pivot(index=keys, columns="severity").loc[falls.index[falls]]
top = best["oracle_alpha"].astype(float)
low, high = best["low"].astype(float), best["high"].astype(float)
at, least, most = (part[["moderate", "strong"]].mean(axis=1) for part in (top, low, high))
# A grid that stops short of "large" could answer only one way.
spans = best["ceiling"].astype(float).max(axis=1) > 2 / 3
tests = {  # the question; where it can be tried; and if it is clearly true, clearly false, true
    "mild": (
        "Is the best α small under mild shift?",
        top["mild"].notna(),
        (high["mild"] < 1 / 3, low["mild"] >= 1 / 3, top["mild"] < 1 / 3),
    ),
    "middle": (
        "Is the best α in between under moderate and strong shift?",
        top.notna().all(axis=1),
        (
            between(high, (least, most), low),
            ~between(low, (most, least), high),
            between(top, (at, at), top),
        ),
    ),
    "severe": (
        "Is the best α large under severe shift?",
        top["severe"].notna(),
        (low["severe"] > 2 / 3, high["severe"] <= 2 / 3, top["severe"] > 2 / 3),
    ),
}
placing = []
for name, (question, tried, (yes, no, plainly)) in tests.items():
    verdict, words = studies.judge(yes[tried & spans], no[tried & spans])
    placing.append(f"{question} That is {words}.")
    placing[-1] += f" Taking just the oracle's α, it is true for {plainly[tried & spans].sum()}."
    placing[-1] = placing[-1] if spans.any() else question
    placing[-1] += " A grid that stops short of a large α cannot say." * (not spans.all())
    claim(f"gmtl-sweep-{name}", verdict, f"{placing[-1]} {aside}", data)
say("\n\n".join(placing))

# %% [markdown]
# ## Where the sweeps mislead
#
# - **Neighbouring points are not fresh evidence.** They come from the same test examples, so a
#   curve is smooth even when its level is uncertain. Look at the effective size, not at the line.
# - **The panels have the same examples too.** A rare group with a lucky handful of them lifts the
#   whole severe panel.
# - **A trade-off does not prove a confounder.** The paper explains it by the removal of a spurious
#   dependence between the tasks. But the table at the top of this page has one task and the same
#   three shapes. [Part III](beyond_gain.ipynb) measures how much of the gain needs the second task.

# %%
for key in harsh.query("study == 'street-photos (recorded)'").set_index(keys).index[:1]:
    start, end = before.loc[key], after.loc[key]
    margin = "" if np.isnan(end["margin"]) else f" ± {100 * end['margin']:.1f}"
    say(
        f"Take {escape(key[0])}, whose labels depend on each other only weakly. With "
        f"{figures.method_name(key[1])}, the largest $\\alpha$ still gains "
        f"{100 * end['gain']:z.1f}{margin} points under the harshest shifts, at a cost of "
        f"{-100 * start['gain']:z.1f}. It reaches {end['accuracy']:.1%} there, and the best "
        f"constant answer {end['constant']:.1%}."
    )
claim(
    "gmtl-sweep-cause",
    "not testable here",
    "A sweep cannot show it, since correcting one task's class imbalance gives the same shapes. "
    "The chapter *Where the gain comes from* separates the two effects on our data.",
    "none",
)

# %% [markdown]
# ## Summary

# %%
say(
    "- Each group has one curve of accuracy against $\\alpha$. Every panel is a mixture of those "
    "curves, and a shift changes only the weights.\n"
    f"- {trading}\n- {placing[0]}\n- {placing[2]}\n"
    "- One task with a rare class gives the same shapes, so a trade-off proves no confounder."
)

# %% [markdown]
# ## Exercises
#
# **1.** In the table at the top, above what share of the rare class does $\alpha = 0.5$ beat
# $\alpha = 0$? Above what share does $\alpha = 1$ beat $\alpha = 0.5$?
#
# ```{admonition} Solution
# :class: dropdown
# The first step loses 0.10 on the common class and wins 0.30 on the rare one, so it helps when
# $0.30\,q > 0.10\,(1 - q)$, that is above $q = 1/4$. The second loses 0.25 and wins 0.15, and helps
# above $q = 5/8$. Each step buys less and costs more, so the best $\alpha$ grows with $q$.
# ```
#
# **2.** What do the four panels look like if the training prior is exactly uniform?
#
# ```{admonition} Solution
# :class: dropdown
# The term $\alpha \log p(y, y')$ is the same in every group, so every curve is flat. The panels are
# also empty: a uniform prior has no order, so no shift has a $\tau$.
# ```
#
# **3.** In the table at the top, any of the three mixtures may turn up. Which $\alpha$ has the
# smallest largest regret?
#
# ```{admonition} Solution
# :class: dropdown
# The columns' tops are 0.895, 0.775 and 0.825. In points, the regrets are $(0, 10, 37)$ at
# $\alpha = 0$, $(6, 0, 11)$ at 0.5, and $(27, 5, 0)$ at 1. So the middle value is the cautious one,
# although it is best in only one mixture.
# ```
