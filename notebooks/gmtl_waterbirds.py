# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {seeds: 1}
# ---

# %% [markdown]
# # Waterbirds and the worst group
#
# Waterbirds are mostly photographed on water, and landbirds on land. A classifier that is asked for
# the bird can score well by reading the background, until it meets a duck on a lawn. This is the
# confounding that GMTL is meant for: give the background a head of its own, and subtract what the
# training labels say about the two together.
#
# *Waterbirds* (Sagawa et al., 2020) is the standard test of this problem. Its makers pasted birds
# onto backgrounds, so both labels are known. The GMTL paper's appendix does not use it, and the
# experiment is ours. We ask whether the rule repairs the rare groups, what that costs, and how it
# compares with methods that were designed for the purpose.

# %% tags=["parameters"]
bird_studies: list[str] = ["waterbirds", "waterbirds-resnet18"]  # of Waterbirds; the first leads
method: str = "nps"  # the network that is followed step by step: nps, stn, csn or joint-head
seeds: int | None = None  # how many runs the live Adult study trains; None means its own number
recompute: bool = False  # train the recorded studies again, from the photos

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals())

# %% tags=["hide-input"]
import json

import numpy as np
import pandas as pd
from matplotlib.patches import Ellipse, Polygon, Rectangle

from mtlbook import figures, studies
from mtlbook.publish import confirm, escape, say, show, show_table

# %% [markdown]
# ## Four groups
#
# The main task $y$ is the bird, and the auxiliary task $y'$ is the background. A *group* is one
# combination of the two, such as a waterbird on land.
#
# A *study* trains the networks and keeps a *tally*: how many rows each group has, and how many of
# them were answered rightly at each $\alpha$. The photos are for research use only, so the book
# holds the tally and shows none of them. `studies.load` opens a study, and `results` picks one pair
# of its tasks.

# %%
birds = studies.load(bird_studies[0], recompute=recompute)
results = birds.results(["bird", "background"])
validation_rows, test_rows = results.tally.examples[0]  # a count for each group
p = results.prior.ravel()  # the groups' shares in training

# %% tags=["hide-input"]
n_train = birds.rows - validation_rows.sum() - test_rows.sum()
pseudocount = json.loads((birds.folder / "study.json").read_bytes())["pseudocount"]
train_rows = np.rint(p * (n_train + p.size * pseudocount) - pseudocount).astype(int)
groups = [f"{bird} on {place}" for bird in results.classes[0] for place in results.classes[1]]


def sketch(ax, swims, on_water):
    ax.add_patch(Rectangle((0, 0), 10, 7, color="#EAF4FB"))
    x = np.linspace(0, 10, 120)
    ground = 1.9 + 0.15 * np.sin(4 * x) if on_water else 1.6 + 0.5 * np.cos(0.55 * x)
    ax.fill_between(x, ground, color="#8FBBD9" if on_water else "#9CC58A", linewidth=0)
    if swims:
        parts = [Ellipse((4.6, 2.9), 4.2, 1.8), Ellipse((6.1, 4.2), 0.7, 2.6)]
        parts += [Ellipse((6.3, 5.4), 1.2, 1), Ellipse((7.2, 5.25), 1.1, 0.35)]
        parts += [Polygon([(1.9, 3.9), (3.6, 3.5), (2.8, 2.5)])]
    else:
        parts = [Ellipse((5, 3.6), 2.6, 1.7, angle=25), Ellipse((6.1, 4.6), 1.2, 1.2)]
        parts += [Polygon([(6.6, 4.85), (7.3, 4.6), (6.6, 4.4)])]
        parts += [Polygon([(4.3, 3.7), (2.3, 2.9), (2.5, 2.4), (4.4, 3)])]
        parts += [Rectangle((left, 1.3), 0.08, 1.7) for left in (4.8, 5.3)]
    for part in parts:
        ax.add_patch(part).set(color="0.2")
    ax.set(xlim=(0, 10), ylim=(0, 7), aspect="equal", xticks=[], yticks=[])
    ax.spines[:].set_visible(False)


figure, axes = figures.subplots(1, 4, height=2.1)
splits = {"train": train_rows, "validation": validation_rows, "test": test_rows}
for g, ax in enumerate(axes):
    sketch(ax, *results.tally.cells[g])
    lines = [f"{name} {rows[g]:,} ({rows[g] / rows.sum():.0%})" for name, rows in splits.items()]
    ax.set_title(groups[g], fontsize=10)
    ax.set_xlabel("\n".join(lines), fontsize=9, linespacing=1.5)
show(figure, "A sketch of the four groups, with each one's count and share in every split.")
say(
    f"The background matches the bird in {train_rows[[0, 3]].sum() / n_train:.0%} of the training "
    f"photos, but in {test_rows[[0, 3]].sum() / test_rows.sum():.0%} of the test photos. The "
    "held-out rows were balanced on purpose, so that the rare groups can be measured. These "
    f"results are **{'recorded' if birds.recorded else 'live'}**, and are means over "
    f"the runs, of which there {'is one' if birds.seeds == 1 else f'are {birds.seeds}'}."
)

# %% [markdown]
# Each group's accuracy is its right answers divided by its rows. `results.correct` has the right
# answers by run, $\alpha$ and group, and we pool the runs.


# %%
def by_group(results, main, split="test", rule="joint"):
    right = results.correct(method, main, split, rule).sum(axis=0)
    return right / results.scorer(main, split).examples.sum(axis=0)  # (alphas, groups)


accuracy = by_group(results, "bird")

# %%
say(
    f"Take the plain classifier, at $\\alpha = 0$. Under the training mix it is right "
    f"{accuracy[0] @ p:.1%} of the time. Its **worst group**, {groups[accuracy[0].argmin()]}, gets "
    f"{accuracy[0].min():.1%}. We follow both numbers from here on: the worst group is what we "
    "want to raise, and the accuracy under the training mix is where the cost shows."
)

# %% [markdown]
# ## Rows of another mix need their own shares
#
# [The last chapter](gmtl_shift.ipynb) estimated the accuracy under a mix $q$ by giving each test
# row the weight $q/p$. That takes for granted that the test rows follow $p$, and these do not.
#
# Try it by hand. Two groups have $p = (0.9, 0.1)$ and the accuracies 1.0 and 0.6, and the test set
# holds 50 rows of each. With no shift, the true accuracy is $0.9 + 0.1 \cdot 0.6 = 0.96$. But
# $q = p$ makes every weight 1, and the estimate is $80 / 100 = 0.80$.
#
# The cure is to divide by the test rows' own shares $t$. Each group then counts for exactly $q$:
#
# $$
# w_i = \frac{q(y_i, y'_i)}{t(y_i, y'_i)}
# \quad\Longrightarrow\quad
# \text{accuracy}(q) = \sum_{g} q(g)\, \text{accuracy}(g) .
# $$
#
# This function makes the estimate for any mix that we assume the test rows to have.


# %%
def estimate(q, assumed):
    weight = test_rows * q / assumed  # of all of a group's rows together
    return weight @ accuracy.T / weight.sum(axis=-1, keepdims=True)


t = test_rows / test_rows.sum()

# %%
scorer = results.scorer("bird")  # the library's estimator, with the study's simulated shifts
shifts = results.shifts.reshape(-1, 4)
library = scorer.per_shift(results.correct(method, "bird"))
confirm("the library divides by $t$", estimate(shifts, t), library, wrong=estimate(shifts, p))

# %% tags=["hide-input"]
WEIGHTS = [(t, "o-", "ours", "right: q / t"), (p, "s-", "rival", "wrong: q / p")]
mixes = {"no shift": p[None], "mild shift": shifts[scorer.shifts["severity"] == "mild"]}
figure, axes = figures.subplots(1, 2, height=2.9, sharey=True)
for ax, (title, q) in zip(axes, mixes.items(), strict=True):
    for assumed, style, meaning, label in WEIGHTS:
        curve = 100 * estimate(q, assumed).mean(axis=0)
        ax.plot(results.alphas, curve, style, color=figures.color(meaning), label=label)
    ax.set(title=title, xlabel="α")
axes[0].set_ylabel("accuracy on bird, %")
figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=2)
show(figure, "The same answers, under two weightings.")
right, wrong = (100 * (estimate(p, assumed)[-1] - estimate(p, assumed)[0]) for assumed in (t, p))
say(
    f"With no shift, $\\alpha = {results.alphas[-1]:g}$ changes the accuracy by {right:+.1f} "
    f"points. The wrong weights report {wrong:+.1f}, because they count the rare groups far too "
    "often. The library tests each split against $p$, and uses the split's own shares where the "
    "two differ."
)

# %% [markdown]
# ## What α does to each group
#
# GMTL subtracts $\alpha \log p(y, y')$, so it favours rare *combinations*. Compare it with
# **one-task adjustment**, which ignores the background and subtracts $\alpha \log p(y)$. That can
# only favour the rarer *bird*.

# %% tags=["hide-input"]
RULES = {"joint": "GMTL", "one-task": "one-task adjustment"}


def group_curves(results, main, names):
    figure, axes = figures.subplots(1, 2, height=3.3, sharey=True)
    for ax, (rule, title) in zip(axes, RULES.items(), strict=True):
        curves = 100 * by_group(results, main, rule=rule)
        ax.plot(results.alphas, curves.min(axis=1), color="0.87", linewidth=8, label="the worst")
        for g, name in enumerate(names):
            style = {"color": figures.color("group", g), "marker": "os^D"[g], "markersize": 4}
            ax.plot(results.alphas, curves[:, g], label=figures.plain(name), **style)
        ax.set(title=title, xlabel="α")
    axes[0].set_ylabel("test accuracy, %")
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=3)
    return figure


show(group_curves(results, "bird", groups), f"Each group's accuracy: {escape(results)}, {method}.")

# %% [markdown]
# The two rare groups need opposite corrections. On land the classifier should say "waterbird" more
# readily, and on water "landbird". GMTL reads the background, so it can do both. One-task
# adjustment has one threshold for all photos, so whatever it gives to waterbirds on land, it takes
# from landbirds on water.
#
# ## Choosing α
#
# We may not pick $\alpha$ from that figure, which shows test rows. We take the $\alpha$ whose worst
# group is best on the validation rows, and only then look at the test rows.


# %%
def tuned(results, main, rule="joint"):
    best = by_group(results, main, "validation", rule).min(axis=1).argmax()
    return results.alphas[best], by_group(results, main, "test", rule)[best]


alpha, after = tuned(results, "bird")

# %%
say(
    f"The validation rows choose $\\alpha = {alpha:g}$. On the test rows, the worst group then "
    f"gets {after.min():.1%}, and the accuracy under the training mix is {after @ p:.1%}."
)

# %% [markdown]
# A study with `--goal worst-group` does this with more care. Each run first *calibrates* its
# outputs on the validation rows, so that they can be read as probabilities. It then
# [sums the background out](gmtl_rule.ipynb), and searches $\alpha$ finely, past 1 if need be.
# `measures` scores the outcome on the test rows.

# %%
own = birds.measures().query("main == 'bird' and method == @method and measure == 'group'")

# %% tags=["hide-input"]
parts = figures.measure_table(own, parts=True).rename(lambda name: name.removeprefix("group "))
show_table(parts, "Each group before and after, in per cent with 95% intervals.")

# %% [markdown]
# ## Against the rivals
#
# A comparison is fair only on the same features. So our two studies pass the photos through a
# pretrained *backbone*, which stays frozen, and every method starts from its output. The study
# `waterbirds` has DINOv2-small, and `waterbirds-resnet18` the older ResNet-18.
#
# | Method | What it is |
# |---|---|
# | NPS, STN, CSN | The paper's networks: one for each task, one shared, or two that mix |
# | Joint head | A network with one softmax over the four groups |
# | One-task adjustment | The same networks' bird scores, with a moved threshold |
# | Group-reweighted | Logistic regression in which the four training groups weigh the same |
# | DFR | Deep feature reweighting (Kirichenko et al., 2023): that, fitted on the validation rows |
# | scikit-learn | Plain logistic regression |
# | Best constant | Always the commoner bird |
#
# GMTL's calibration and its $\alpha$ use validation rows whose groups are labelled, as DFR does.
# Like group reweighting, and unlike DFR, it also needs the backgrounds' labels in training. No
# method needs them at test time.

# %% tags=["hide-input"]
NETWORKS = {"nps": "NPS", "stn": "STN", "csn": "CSN", "joint-head": "joint head"}
RIVALS = {"group-reweighted": "group-reweighted", "dfr": "DFR", "reference": "scikit-learn"}
ROWS = NETWORKS | RIVALS | {"constant": "best constant"}
WAYS = {"plain": "α = 0", "one-task": "one-task adjustment", "adjusted": "GMTL"}
STYLES = {"plain": ("o", "baseline", -0.24), "one-task": ("s", "rival", 0)}
STYLES |= {"adjusted": ("D", "method", 0.24)}
PANELS = {"worst-group": "worst group", "no-shift": "training mix"}
opened = [birds, *(studies.load(name, recompute=recompute) for name in bird_studies[1:])]
tables = [each.measures().query("main == 'bird' and measure in @PANELS") for each in opened]

figure, axes = figures.subplots(
    len(opened), 2, height=0.5 + 2.9 * len(opened), sharex="col", sharey=True, squeeze=False
)
handles = {}
for each, table, pair_of_axes in zip(opened, tables, axes, strict=True):
    for ax, (measure, title) in zip(pair_of_axes, PANELS.items(), strict=True):
        for row in table[(table["measure"] == measure) & table["method"].isin(ROWS)].itertuples():
            way, (marker, meaning, offset) = WAYS[row.rule], STYLES[row.rule]
            if row.method in RIVALS:
                way, marker, meaning, offset = "other rivals", "^", "rival", 0
            elif row.method == "constant":
                way, marker, meaning, offset = "constant", "x", "reference", 0
            y, color = list(ROWS).index(row.method) + offset, figures.color(meaning)
            ax.hlines(y, 100 * row.low, 100 * row.high, color=color)
            (handles[way],) = ax.plot(100 * row.value, y, marker, color=color, markersize=4)
        ax.set_title(f"{figures.plain(each.name)}: {title}", fontsize=10)
axes[0, 0].set(yticks=range(len(ROWS)), yticklabels=ROWS.values(), ylim=(len(ROWS) - 0.5, -0.7))
figure.legend(handles.values(), handles, loc="outside lower center", ncols=5)
for ax in axes[-1]:
    ax.set_xlabel("test accuracy, %")
show(figure, "Accuracy in the worst group and under the training mix, with 95% intervals.")


def standing(ours, rivals):
    words = {}
    for name, rival in rivals.items():
        word = "behind" if ours.high < rival.low else "not clearly different from"
        word = "ahead of" if ours.low > rival.high else word
        words.setdefault(word, []).append(f"{name} ({rival.value:.1%})")
    return ", and ".join(f"{word} {' and '.join(names)}" for word, names in words.items())


for each, table in zip(opened, tables, strict=True):
    chosen = each.results().recommend("bird").method
    worst, usual = (table[table["measure"] == m].set_index(["method", "rule"]) for m in PANELS)
    ours, before = ("recommended", "adjusted"), ("recommended", "plain")
    rivals = {"one-task adjustment": (chosen, "one-task")}
    rivals |= {"group-reweighted training": ("group-reweighted", "plain"), "DFR": ("dfr", "plain")}
    raised, lowered = (
        f"from {part.value[before]:.1%} to {part.value[ours]:.1%}, which is "
        + standing(part.loc[ours], {name: part.loc[key] for name, key in rivals.items()})
        for part in (worst, usual)
    )
    say(
        f"On **{escape(each.name)}**, the validation rows choose {NETWORKS[chosen]}.\n\n"
        f"- GMTL takes the worst group {raised}.\n"
        f"- It takes the accuracy under the training mix {lowered}. The best constant has "
        f"{usual.value['constant', 'plain']:.1%}."
    )
    if not each.provenance["recipe"]["frozen"]:
        say(
            "**That comparison is not fair.** This study trains its backbone, and so has no frozen "
            "features to share. Its logistic regressions, DFR included, saw 16 × 16 thumbnails."
        )

# %% [markdown]
# "Not clearly different" means that the two intervals overlap, which does not show that the methods
# are equal. The intervals count the luck of the test photos, and not that of the one training set
# or the one validation set.
#
# ### Published figures, for context

# %% tags=["hide-input"]
data_folder = studies.load("waterbirds").folder.parents[1]
published = pd.read_csv(data_folder / "paper" / "waterbirds.csv").fillna("–")
published["worst_group"] = (100 * published["worst_group"]).round(1)
published["fits_on_validation"] = published["fits_on_validation"].map({True: "yes", False: "no"})
show_table(
    published.set_axis(["method", "source", "worst group, %", "fitted on validation"], axis=1),
    "Other people's results, all with a fine-tuned ResNet-50. We read them second-hand, in later "
    "papers' tables and repositories, and did not run these methods with it.",
)

# %% [markdown]
# These are no like-for-like comparison with ours. They have another backbone, and train all of
# it. A change of backbone moves every method, so matching a published number would not
# show that GMTL matches the method behind it.
#
# ## A second real pair: Adult
#
# Nobody arranged the labels of *Adult*, a table from the 1994 US census. The main task is whether a
# person earns over 50,000 dollars, and the auxiliary task is their sex. This study is small enough
# to train **live**, and the two functions above work on it unchanged.

# %%
adult = studies.load("adult", seeds=seeds).results(["income", "sex"])
choices = {name: tuned(adult, "income", rule) for rule, name in RULES.items()}

# %% tags=["hide-input"]
people = [f"{sex}, {income}" for income in adult.classes[0] for sex in adult.classes[1]]
show(group_curves(adult, "income", people), f"Each group's accuracy: {escape(adult)}, {method}.")
commoner = adult.tally.cells[:, 0] == adult.prior.sum(axis=1).argmax()
ways = {"α = 0": by_group(adult, "income")[0]}
ways |= {f"{name}, α = {a:g}": found for name, (a, found) in choices.items()}
ways |= {"best constant": commoner.astype(float)}
scores = pd.DataFrame(
    [(found.min(), found @ adult.prior.ravel()) for found in ways.values()], ways, PANELS.values()
)
show_table((100 * scores).round(1), "Test accuracy in per cent. Validation rows chose each α.")
_, joint, alone, _ = 100 * scores["worst group"]
say(
    f"On the worst group, GMTL less one-task adjustment is {joint - alone:+.1f} points here. The "
    f"smallest group has {adult.tally.examples[0, 1].min():,} test rows, so its accuracy is known "
    f"to within {98 / np.sqrt(adult.tally.examples[0, 1].min()):.0f} points or better. "
    "[Part III](beyond_gain.ipynb) asks, of every pair in the book, when the second task matters."
)

# %% [markdown]
# ## Where it fails
#
# Back to the birds. The correction is a bet that the rare groups matter more than their share. Let
# a share $s$ of each kind of bird appear on the unusual background, and find where the bet wins.

# %%
s = np.linspace(0, 1, 1001)[:, None]
unusual = np.array([False, True, True, False])
q = np.where(unusual, s, 1 - s) * results.prior.sum(axis=1).repeat(2)
wins = s[q @ after > q @ accuracy[0]]

# %%
smallest = validation_rows.min()
say(
    f"- **It can lower the overall accuracy.** At $\\alpha = {alpha:g}$, "
    + (
        f"overall accuracy improves only once $s$ passes {wins.min():.0%}. "
        if len(wins)
        else "overall accuracy improves at no $s$. "
    )
    + f"In training, $s$ is {p[unusual].sum():.0%}.\n"
    f"- **The choice of $\\alpha$ rests on few rows.** The smallest validation group has "
    f"{smallest} photos, so one photo moves its accuracy by {100 / smallest:.1f} points. Had the "
    f"validation rows followed the training mix, it would have had about "
    f"{p.min() * validation_rows.sum():.0f}.\n"
    "- **The confounder must be labelled.** We knew that the background was the culprit. The rule "
    "does nothing about a shortcut that no task names.\n"
    "- **It cannot improve the features.** It only moves decisions, so birds that the backbone "
    "cannot tell apart stay confused."
)

# %% [markdown]
# ## Summary
#
# - An average can hide a failing group. Report the worst group, the accuracy under the training
#   mix, and the best constant together.
# - If held-out rows do not follow the training prior, weight them by their own shares.
# - GMTL can move two rare groups in opposite directions, which one-task adjustment cannot. It needs
#   no new training for each $\alpha$, but it does need the second label.
# - Compare methods on the same features, with everything chosen on validation rows.
#
# The next five chapters make the appendix's own analyses, [starting with A.4](gmtl_accuracy.ipynb).
#
# ## Exercises
#
# **1.** A classifier ignores the bird, and answers "waterbird" whenever it sees water. Use the
# first figure to find its accuracy under the training mix, on the test set, and on its worst group.
#
# ```{admonition} Solution
# :class: dropdown
# It is always right in the two matching groups, and never in the others. So its accuracy is their
# share: about 95% in training, and half on the test set. Its worst group is 0.
# ```
#
# **2.** Take the prior $(0.72, 0.04, 0.01, 0.23)$, in the first figure's order, and a background
# head that is certain. At $\alpha = 1$, how much probability must the bird head give "waterbird"
# for that answer to win on land? On water? Under one-task adjustment?
#
# ```{admonition} Solution
# :class: dropdown
# On land we need $r / 0.01 > (1 - r) / 0.72$, so $r > 1/73$, about 0.014. On water it is
# $r > 0.23 / 0.27$, about 0.85. One-task adjustment asks for $r > 0.24$ on both.
# ```
#
# **3.** Show that the worst group's accuracy is the lowest accuracy under any mix $q$. What kind of
# shift could still do worse?
#
# ```{admonition} Solution
# :class: dropdown
# The sum $\sum_g q(g)\, \text{accuracy}(g)$ is an average of the groups' accuracies, and is lowest
# when all of $q$ is on the worst. That holds those accuracies fixed. New species or a new camera
# change the photos within a group, and then it is no floor.
# ```
