# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
# ---

# %% [markdown]
# # Multitask learning, executed
#
# A companion to the appendices of two papers, with every result computed by a notebook that you
# can run.

# %% tags=["parameters", "remove-cell"]
study: str = "street-photos"  # the GMTL study on the left; its first pair, method and task
size: int = 20  # training examples a task in the recorded L2MT experiment: 10, 20, 40 or 60
recompute: bool = False  # train the GMTL study again, from its data

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals())

# %% tags=["remove-input"]
from mtlbook import figures, studies
from mtlbook.publish import escape, say, show

opened = studies.load(study, recompute=recompute)
shifted = opened.table("adaptation").query("batch_size == batch_size.max()").set_index("severity")
mild, harshest = shifted.loc["mild"], shifted.iloc[-1]
models = studies.L2MTResults.load("l2mt-newsgroups").table().set_index(["size", "model"]).loc[size]
fixed = [name for name in models.index if not name.startswith(("l2mt", "single", "best", "class"))]
error = models["relative_error"]
best_fixed = error[fixed].idxmin()
unseen = studies.L2MTResults.load("l2mt-newsgroups-unseen").table().set_index("model")
unseen_error = unseen["relative_error"]

# %%
say(
    "**GMTL** (Makino, Geras and Cho, 2022) claims that subtracting $\\alpha \\log p(y, y')$ from "
    "a multitask classifier's scores makes it robust to a shift in its labels. For "
    f"*{escape(opened.pairs[0][0])}* in the {escape(opened.name)} study, its heuristic takes "
    f"accuracy from {mild['alpha_0']:.0%} to {mild['budget']:.0%} under mild shift, and from "
    f"{harshest['alpha_0']:.0%} to {harshest['budget']:.0%} under {harshest.name} shift. There, "
    f"estimating the shift from unlabelled examples gives {harshest['em']:.0%}, and merely knowing "
    f"the commonest class gives {harshest['commonest']:.0%}."
)
say(
    "**L2MT** (Zhang, Wei and Yang, 2018) claims that experience on earlier problems can choose a "
    f"better multitask model than any fixed one. With {size} examples a task, our plain "
    f"reconstruction has {error['l2mt-plain']:.2f} times the error of learning each task alone. "
    f"With our remedies it has {error['l2mt']:.2f}, against {error[best_fixed]:.2f} for the best "
    "fixed model, "
    + ("a clear lead" if models.loc[best_fixed, "behind_low"] > 0 else "which is no clear lead")
    + f". On classes that it has not seen, it has {unseen_error['l2mt']:.2f} against "
    f"{unseen_error[fixed].min():.2f}."
)

# %% tags=["remove-input"]
figure, (left, right) = figures.subplots(1, 2, height=2.7, width_ratios=[3, 2])
rules = {"em": "shift estimated", "budget": "GMTL's heuristic", "alpha_0": "no adjustment"}
for (rule, label), marker in zip(rules.items(), "Dso", strict=True):
    left.plot(shifted.index.tolist(), 100 * shifted[rule], marker=marker, label=label)
left.set(title="GMTL", xlabel="severity of the shift", ylabel="accuracy, %")
left.legend()
for classes, table in {"seen": models, "unseen": unseen}.items():
    shown = table.loc[["l2mt", table.loc[fixed, "relative_error"].idxmin()]]
    names = [f"{name},\n{classes} classes" for name in ("L2MT, remedied", "best fixed model")]
    margins = shown["high"] - shown["relative_error"]
    right.errorbar(shown["relative_error"], names, xerr=margins, fmt="o")
right.axvline(1, color="black", linestyle="--", linewidth=1)
right.set(title="L2MT", xlabel="error ÷ single-task error", ylim=(3.5, -0.5))
show(
    figure,
    f"Recorded runs on {escape(opened.name)}, and on 20 Newsgroups with 95% intervals. "
    "We did not run GMTL's own data sets.",
)

# %% [markdown]
# - **Read.** Begin with [the problem in a picture](gmtl_problem.ipynb) or with
#   [L2MT's formulation](l2mt_formulation.ipynb). The [ledger](../book/ledger.md) has a verdict on
#   every claim.
# - **Re-execute.** `make book` [builds it all](../book/manual/install.md) on a laptop, and any
#   chapter [runs again](../book/manual/re-executing.md) with your parameters.
# - **Adapt.** One command studies [your own task pair](own_pair.ipynb), and another asks
#   [which of your tasks should learn together](relate_report.ipynb).
