# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Multitask learning, executed
#
# A companion to the appendices of two papers:
# [*Generative multitask learning mitigates target-causing confounding*][gmtl] (GMTL; Makino, Geras
# and Cho, 2022) and [*Learning to multitask*][l2mt] (L2MT; Zhang, Wei and Yang, 2018). Every result
# comes from a notebook that you can run.
#
# **GMTL is for a classifier that leans on a coincidence**, such as telling a waterbird by the water
# behind it. It predicts two labels, such as the bird and the background, and discounts the
# combinations, or *groups*, that were common in training. One number, α, sets how strongly. Nothing
# is retrained.
#
# [gmtl]: https://arxiv.org/abs/2202.04136
# [l2mt]: https://arxiv.org/abs/1805.07541

# %% tags=["parameters", "remove-cell"]
study: str = "waterbirds"  # the GMTL study; its first pair and task
size: int = 20  # training examples a task in the recorded L2MT experiment: 10, 20, 40 or 60
recompute: bool = False  # train the GMTL study again, from its data

# %% tags=["remove-input"]
from mtlbook import InputError
from mtlbook.publish import check_parameters

check_parameters(globals())
if size not in (10, 20, 40, 60):
    raise InputError(f"The recorded experiment has the sizes 10, 20, 40 and 60, got {size}.")

# %% tags=["remove-input"]
import numpy as np
import pandas as pd
from matplotlib.patches import Patch

from mtlbook import figures, studies
from mtlbook.publish import escape, say, show

opened = studies.load(study, recompute=recompute)
results = opened.results()
task = results.tasks[0]
method, scorer = results.recommend(task).method, results.scorer(task)
origin = f"{'recorded' if opened.recorded else 'live'} runs on {escape(opened.name)}"


def group_name(labels):
    names = [classes[k] for classes, k in zip(results.classes, labels, strict=True)]
    if results.tasks == ("bird", "background"):
        return " on ".join(names)
    return ", ".join(f"{each}: {name}" for each, name in zip(results.tasks, names, strict=True))


# Of many groups, the two commonest and the two rarest among the better tested half.
cells, examples = results.tally.cells, scorer.examples.sum(axis=0)
tested = np.flatnonzero((cells >= 0).all(axis=1) & (examples > 0))
shown = tested if len(tested) <= 8 else tested[examples[tested] >= np.median(examples[tested])]
shown = shown[np.argsort(-results.prior[*cells[shown].T])]
shown = shown if len(shown) <= 4 else shown[[0, 1, -2, -1]]
shares = [float(f"{100 * share:.2g}") for share in results.prior[*cells[shown].T]]
names = [f"{group_name(cells[g])} ({share:g}%)" for g, share in zip(shown, shares, strict=True)]
correct = results.correct(method, task)
accuracy = pd.DataFrame(correct.sum(axis=0)[:, shown] / examples[shown], results.alphas, names)
say(
    f"**Move α**, and watch the test accuracy for *{escape(task)}* in "
    + ("each group. " if len(shown) == len(tested) else "two common groups and two rare ones. ")
    + "Brackets give a group's share of the training set, and dashes mark where it started. "
    f"These are our {origin}."
)
figures.group_slider(accuracy.assign(**{"all, in the training mix": scorer.pooled(correct)[0]}))

# %% tags=["remove-input"]
by_group = results.goal == "worst-group"


def under_shift(results):
    """The first task's accuracy at each severity, with each rule held to the study's budget."""
    task, scorer = results.tasks[0], results.scorer(results.tasks[0])
    method, columns = results.recommend(task).method, {}
    for rule, name in {"joint": "GMTL", "one-task": "main task alone"}.items():
        own = results.within_budget(rule=rule).query("main == @task and method == @method")
        columns[name] = own["accuracy"].to_numpy()
    columns["no adjustment"] = scorer.pooled(results.correct(method, task))[:, 0]
    columns["best constant"] = results.best_constant(task)
    return pd.DataFrame(columns, scorer.severities["severity"].tolist()).dropna()


def against_rivals(results):
    """GMTL's lead over each rival under the harshest shift, judged on the same test rows."""
    task, scorer = results.tasks[0], results.scorer(results.tasks[0])
    method, right = results.recommend(task).method, {}
    harshest = scorer.severities["severity"].tolist().index(scorer.harshest)
    for rule in ("joint", "one-task"):
        chosen = results.alphas.searchsorted(results.chosen_alphas(method, task, rule=rule))
        right[rule] = results.correct(method, task, rule=rule)[range(len(chosen)), chosen]
    labels = results.tally.cells[:, 0]
    constants = scorer.examples[:, None] * (labels == np.unique(labels)[:, None])
    rivals = {
        "no adjustment": results.correct(method, task)[:, 0],
        "adjusting for hats alone": right["one-task"],
        "the best constant answer": constants[:, scorer.pooled(constants)[harshest].argmax()],
    }
    parts = []
    for name, rival in rivals.items():
        leads, margins = studies.change_interval(results, task, right["joint"] - rival)
        lead, margin = leads[harshest], margins[harshest]
        word = "above" if lead > 0 else "below"
        word = word if abs(lead) > margin else "not clearly different from"
        parts.append(f"{word} {name}")
    return f"under {scorer.harshest} shift is {', '.join(parts[:-1])}, and {parts[-1]}"


common, rare = accuracy.iloc[-1, [0, -1]] - accuracy.iloc[0, [0, -1]]
reading = (
    "As α grows, the rarest group rises and the commonest falls. That trade can be worth making if "
    "every group matters, or if the mix of groups may change."
    if rare > 0 > common
    else "GMTL is meant to trade accuracy in common groups for accuracy in rare ones, but these "
    "groups do not show that trade."
)
if opened.name != "street-photos":
    hats = studies.load("street-photos").results(["hat", "sunglasses"])
    reading += (
        " It is no cure-all: for hats in street photos, which are only weakly tied to sunglasses, "
        f"GMTL {against_rivals(hats)}."
    )
say(reading)

# %% [markdown]
# **L2MT is for many small tasks that might help each other**, each with too few examples to learn
# well alone. There are many models of how tasks should share what they learn, and trying them all
# is slow. L2MT uses experience on earlier problems to choose the sharing for a new one.

# %% tags=["remove-input"]
UNSEEN = "unseen\nclasses"
recorded = {"reviews": "reviews", "newsgroups": "newsgroups", UNSEEN: "newsgroups-unseen"}
contests, CONTROL = {}, "single-task-on-directions"
for title, name in recorded.items():
    table = studies.L2MTResults.load(f"l2mt-{name}").table()
    contests[title] = table[table["size"] == (size if name == "newsgroups" else 20)].set_index(
        "model"
    )
fixed = [
    name for name in table["model"] if not name.startswith(("l2mt", "single", "best", "class"))
]
error = contests["reviews"]["relative_error"]
rival, unseen = contests["reviews"].loc[error[fixed].idxmin()], contests[UNSEEN].loc[CONTROL]
say(
    f"On product reviews, our plain reconstruction of L2MT makes {error['l2mt-plain']:.2f} times "
    "the errors of learning each task alone. With [remedies of our own](l2mt_learner.ipynb) that "
    f"becomes {error['l2mt']:.2f}, where the best fixed model has {rival.relative_error:.2f}: a "
    f"lead of {rival.behind:z.3f} ± {rival.behind_high - rival.behind:.3f}. "
    "[Spent on the features instead](l2mt_experiment.ipynb), the same experience gives "
    f"{error[CONTROL]:.2f}, but that is on classes that it has seen. On unseen newsgroups it gives "
    f"{unseen.relative_error:.2f} ({unseen.low:.2f} to {unseen.high:.2f})."
)

# %% tags=["remove-input"]
meanings = {"no adjustment": "baseline", "GMTL": "method", "best constant": "reference"}
figure, (left, right) = figures.subplots(1, 2, height=3.4, width_ratios=[3, 2])
if by_group:
    ways = {
        "no adjustment": ("recommended", "plain"),
        "main task alone": (method, "one-task"),
        "GMTL": ("recommended", "adjusted"),
        "groups reweighted": ("group-reweighted", "plain"),
        "refitted (DFR)": ("dfr", "plain"),
        "best constant": ("constant", "plain"),
    }
    measures = opened.measures().query("main == @task").set_index(["method", "rule"])
    for measure, offset in {"worst-group": -0.2, "no-shift": 0.2}.items():
        table = measures[measures["measure"] == measure].reindex(list(ways.values()))
        table = table.set_axis(list(ways)).dropna(subset="value")
        value, low, high = 100 * table[["value", "low", "high"]].to_numpy().T
        rows = np.arange(len(table))
        paint = [figures.color(meanings.get(name, "rival")) for name in table.index]
        left.barh(rows + offset, value, 0.34, color=paint if offset < 0 else "white", ec=paint)
        left.hlines(rows + offset, low, high, color="white", linewidth=2.6)
        left.hlines(rows + offset, low, high, color="black", linewidth=1)
        for x, end, row in zip(value, high, rows + offset, strict=True):
            left.text(end + 1.5, row, f"{x:.0f}", va="center_baseline", fontsize=9)
    left.set(yticks=rows, yticklabels=table.index, xlabel="accuracy, %", xlim=(0, 109))
    left.invert_yaxis()
    left.grid(visible=False, axis="y")
    keys = [Patch(fc=fill, ec="black") for fill in ("black", "white")]
    labels = ["filled: worst group", "hollow: training mix"]
    figure.legend(keys, labels, loc="outside lower left", ncols=2)
    details = (
        "GMTL has calibrated outputs here, unlike in the slider, and an α chosen on validation "
        "data. Its rivals, on the same features, are adjusting the main task alone"
    )
    details += (
        ", training with the groups reweighted, and refitting the last layer (DFR)."
        if "refitted (DFR)" in table.index
        else " and a constant answer."
    )
else:
    shifted = under_shift(results)
    for name, style in zip(shifted, ["D-", "s-", "o--", ":"], strict=True):
        paint = figures.color(meanings.get(name, "rival"))
        left.plot(shifted.index, 100 * shifted[name], style, color=paint, label=name)
    left.set(xlabel="severity of the shift", ylabel="accuracy, %")
    left.legend()
    details = "GMTL and its rival, adjusting the main task alone, choose α on validation data."
left.set_title(f"GMTL on {figures.plain(opened.name)}")
entrants = {"L2MT, remedied": "method", "best fixed model": "rival"}
for row, table in enumerate(contests.values()):
    models = "l2mt", table.loc[fixed, "relative_error"].idxmin()
    for model, (name, meaning), offset in zip(models, entrants.items(), (-0.12, 0.12), strict=True):
        x, high = table.loc[model, ["relative_error", "high"]]
        style = {"fmt": "o" if model == "l2mt" else "s", "color": figures.color(meaning)}
        right.errorbar(x, row + offset, xerr=high - x, label="" if row else name, **style)
right.axvline(1, color=figures.color("baseline"), linestyle="--", linewidth=1)
right.set(title="L2MT on text", xlabel="error ÷ single-task error", ylim=(2.5, -0.5))
right.set_yticks(range(len(contests)), contests)
figure.legend(
    *right.get_legend_handles_labels(),
    loc="outside lower right",
    ncols=2,
    columnspacing=0.8,
    handletextpad=0.2,
)
show(
    figure,
    f"Each method beside its rivals. Left: our {origin}. "
    f"{details} Right: recorded runs with 20 examples a task"
    + ("" if size == 20 else f" ({size} for the newsgroups)")
    + ". The last is on newsgroups that L2MT has never seen. Horizontal lines are 95% intervals.",
)

# %% [markdown]
# - **Read.** Begin with [the problem in a picture](gmtl_problem.ipynb),
#   [the Waterbirds experiment](gmtl_waterbirds.ipynb) or
#   [L2MT's formulation](l2mt_formulation.ipynb). The [ledger](../book/ledger.md) has a verdict on
#   every claim.
# - **Re-execute.** `make book` [builds it all](../book/manual/install.md) on a laptop, and any
#   chapter [runs again](../book/manual/re-executing.md) with your parameters.
# - **Adapt.** One command studies [your own task pair](own_pair.ipynb), and another asks
#   [which of your tasks should learn together](relate_report.ipynb).
