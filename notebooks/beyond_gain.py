# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small:
#       seeds: 2
#       others: [street-photos, fashion-products]
#       strengths: [0.9]
#       n_train: 500
#       n_images: 300
# ---

# %% [markdown]
# # Where the gain comes from
#
# The paper explains GMTL's gain by confounding: a hidden cause ties two labels together, and the
# rule unties them. But the same rule does a second thing. It favours rare classes of the main task,
# and one task is enough for that. It is known as *logit adjustment* (Menon et al., 2021), and is
# the one-task adjustment of [the Waterbirds chapter](gmtl_waterbirds.ipynb).
#
# So we ask when the second task matters, of every pair in the book. Then we look at a shift that
# neither rule can correct.

# %% tags=["parameters"]
study: str = "waterbirds"  # a study's name, file or folder
pair: list[str] = []  # by default, the study's first
main: str = ""  # by default, the pair's first task
methods: list[str] = []  # the first is used; by default nps, or else the study's first
seeds: int | None = None  # at most so many runs of each study; None means all
others: list[str] | None = None  # by default the book's; beside your own, only the recorded ones
strengths: list[float] = [0.0, 0.9]  # of the confounder, in the live sweep
n_train: int = 2000  # training images in the live sweep
noises: list[float] = [0.0, 0.1, 0.2, 0.3, 0.4]  # pixel noise, where white is 1
n_images: int = 1000  # in each noisy batch
recompute: bool = False  # train the recorded studies again

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), strengths=(0, 1), n_train=1, noises=0, n_images=1)

# %%
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from mtlbook import datasets, figures, gmtl, studies
from mtlbook.publish import confirm, escape, say, show, show_table

# %% [markdown]
# ## Three terms in one
#
# Write the joint prior as the product of its margins, times what is left:
#
# $$
# \log p(y, y') = \log p(y) + \log p(y') + \log \frac{p(y, y')}{p(y)\,p(y')} .
# $$
#
# GMTL subtracts $\alpha$ times all three terms. The first is logit adjustment of the main task. The
# second concerns only $y'$. The third favours any *group*, or combination of labels, that is rarer
# than its margins suggest. Only through that term can the auxiliary head change the main answer.
#
# Take the margins $(0.9, 0.1)$ and $(0.8, 0.2)$, and independent labels. The third term is zero. A
# main head that says $(0.7, 0.3)$ has the ratios 0.78 and 3 to its prior, so at $\alpha = 1$ the
# rare class wins, whatever the other head says.
#
# `gmtl.predict` takes any number of heads. Given only the main one and its margin, it is logit
# adjustment. We try both on random outputs.

# %%
heads = list(np.log(np.random.default_rng(0).dirichlet([1, 1], (2, 1000))))
independent = np.outer([0.9, 0.1], [0.8, 0.2])
with_both = gmtl.predict(heads, independent, alpha=1)[:, 0]
with_one = gmtl.predict(heads[:1], [0.9, 0.1], alpha=1)[:, 0]

# %%
dependent = np.array([[0.78, 0.12], [0.02, 0.08]])  # the same margins
tied = gmtl.predict(heads, dependent, alpha=1)[:, 0]
confirm("With independent labels, GMTL is logit adjustment", with_both, with_one, wrong=tied)

# %% [markdown]
# We measure dependence by Cramér's $V$, which runs from 0 to 1. For two binary labels it is the
# size of their correlation, $|\varphi|$.


# %%
def dependence(prior):
    if prior.ndim == 1:  # a single task has nothing to depend on
        return 0.0
    table = prior.reshape(len(prior), -1)
    expected = np.outer(table.sum(axis=1), table.sum(axis=0))
    return np.sqrt(((table - expected) ** 2 / expected).sum() / (min(table.shape) - 1))


# %%
confirm("$V$ is the correlation", dependence(dependent), (0.08 - 0.1 * 0.2) / (0.3 * 0.4))

# %% [markdown]
# How dependent are the paper's own labels? These are our counts of its three pairs, from the
# training labels of Attributes of People, which do not come with the book. The rows are no hat and
# hat, and the columns are without and with the other attribute.

# %%
with_hat = {
    "long hair": [[1508, 649], [41, 19]],
    "glasses": [[1646, 462], [181, 137]],
    "long sleeves": [[1115, 1016], [183, 235]],
}
ties = {name: dependence(np.divide(counts, np.sum(counts))) for name, counts in with_hat.items()}

# %%
*first, last = (f"{tie:.3f} with {name}" for name, tie in ties.items())
say(f"Wearing a hat has $V$ of {', '.join(first)} and {last}. All are far nearer to 0 than to 1.")

# %% [markdown]
# ## One pair
#
# `studies.gather` collects the results of this page's pair, followed by those of the other studies'
# pairs. A pair's `sweep` gives the accuracy at every $\alpha$ and severity under either rule, from
# the same networks.

# %%
study = studies.with_tasks(study, [*pair, main])
gathered = studies.gather(study, pair, others, methods=methods, seeds=seeds, recompute=recompute)
results = gathered[0]
sweeps = {"GMTL": results.sweep("joint"), "logit adjustment": results.sweep("one-task")}

# %% tags=["hide-input"]
STYLES = {
    "GMTL": {"color": figures.color("method"), "marker": "o"},
    "logit adjustment": {"color": figures.color("rival"), "marker": "s"},
    "joint head, summed": {"color": figures.color("joint-head"), "marker": "^"},
}
DOTTED = {"color": figures.color("reference"), "linestyle": ":", "linewidth": 1.4}
DASHED = {"color": figures.color("baseline"), "linestyle": "--", "linewidth": 1.2}
main, method = results.roles(main)[0], results.methods[0]
harshest = results.scorer(main).harshest
constant = dict(
    zip(results.scorer(main).severities["severity"], results.best_constant(main), strict=True)
)
figure, axes = figures.subplots(1, 2, sharey=True)
gain = {}
for ax, severity in zip(axes, ["none", harshest], strict=True):
    for rule, sweep in sweeps.items():
        line = sweep.query("main == @main and method == @method and severity == @severity")
        ax.plot(line["alpha"], 100 * line["accuracy"], label=rule, **STYLES[rule])
        gain[rule, severity] = 100 * line["gain"].iloc[-1]
    ax.axhline(100 * constant[severity], label="best constant", **DOTTED)
    ax.set(title="no shift" if severity == "none" else f"{severity} shift", xlabel="α")
axes[0].set_ylabel("accuracy, %")
figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=3)
kind = "recorded" if results.recorded else "live"
origin = f"{escape(results.study)} ({kind}), {figures.method_name(method)}"
if len(results.tasks) == 1:
    say("**This study has one task,** so the two rules are the same, and no second task can help.")
show(
    figure,
    f"The same network under both rules: {origin}, main task {escape(main)}. This pair has "
    f"$V = {dependence(results.prior):.2f}$. The dotted line always gives one answer, the best for "
    f"that severity. {results.scorer(main).caution}",
)
say(
    "Whatever separates the two lines is the third term's work, for better under shift or for "
    f"worse without it. Under {harshest.replace('none', 'no')} shift, "
    f"$\\alpha = {results.alphas[-1]:g}$ gains "
    f"{gain['GMTL', harshest]:z.1f} points with GMTL, and "
    f"{gain['logit adjustment', harshest]:z.1f} with logit adjustment."
)

# %% [markdown]
# That is what these two rules get. How much *could* the second task give? We set two oracles on the
# [batches that adaptation was tried on](beyond_adaptation.ipynb). One knows the whole test prior,
# and the other only how common the main task's classes are.

# %%
opened = studies.load(study, seeds=seeds, recompute=recompute)
harsh = opened.table("adaptation", pair, method=method, main=main).iloc[-1]
worth = 100 * (harsh["oracle"] - harsh["one_task_oracle"])
say(
    f"On the batches of {harsh['severity'].replace('none', 'no')} shift, "
    f"$\\alpha = 0$ scores {harsh['alpha_0']:.1%}. "
    f"Knowing the main task's margin gives {harsh['one_task_oracle']:.1%}, and knowing the whole "
    f"prior {harsh['oracle']:.1%}. To an oracle, then, the second task is worth "
    + ("less than a point here." if worth < 1 else f"{worth:.1f} points here.")
)

# %% [markdown]
# ## Every pair
#
# The third term is zero for independent labels, so we expect the second task to matter more as $V$
# rises. To see, take each pair with each of its tasks as the main one, and subtract one rule's
# accuracy from the other's.
#
# One $\alpha$ need not mean the same thing to both rules, and a rule can gain more under shift just
# by giving up more without it. So we also give each the same budget of validation accuracy, and let
# it choose its own $\alpha$ by [the heuristic](gmtl_budget.ipynb).

# %% tags=["hide-input"]
rows = []
for each in [each for each in gathered if len(each.tasks) > 1] or gathered:
    network = each.methods[0]
    for task in each.tasks:
        scorer, found = each.scorer(task), {}
        worst = scorer.severities["severity"].tolist().index(scorer.harshest)
        for rule in ("joint", "one-task"):
            correct = each.correct(network, task, rule=rule)
            chosen = each.alphas.searchsorted(each.chosen_alphas(network, task, rule=rule))
            budgeted = scorer.pooled(correct[range(len(chosen)), chosen] - correct[:, 0])
            found[rule] = 100 * scorer.pooled(correct), 100 * budgeted[worst]
        (joint, joint_budgeted), (alone, alone_budgeted) = found.values()
        auxiliary = " + ".join(other for other in each.tasks if other != task) or "none"
        rows.append(
            {
                "study": f"{each.study} ({'recorded' if each.recorded else 'live'})",
                "main task (auxiliary)": f"{task} ({auxiliary})",
                "V": dependence(each.prior),
                "α = 0": joint[worst, 0],
                "logit adjustment": alone[worst, -1],
                "GMTL": joint[worst, -1],
                "best constant": 100 * each.best_constant(task)[worst],
                "cost of logit adjustment": alone[0, 0] - alone[0, -1],
                "cost of GMTL": joint[0, 0] - joint[0, -1],
                "budgeted": joint_budgeted - alone_budgeted,
            }
        )
gains = pd.DataFrame(rows)
gains["extra"] = gains["GMTL"] - gains["logit adjustment"]
gains["calm"] = gains["cost of logit adjustment"] - gains["cost of GMTL"]

top = f"α = {results.alphas[-1]:g}"
titles = {"extra": f"{top}, harshest shift", "calm": f"{top}, no shift"}
titles |= {"budgeted": "one budget, harshest shift"}
figure, axes = figures.subplots(1, 3, height=3.9, sharex=True, sharey=True)
for ax, (column, title) in zip(axes, titles.items(), strict=True):
    ax.axhline(0, **DOTTED)
    by_study = gains.groupby("study", sort=False)
    for (name, group), marker in zip(by_study, "osD^vPX*" * 9, strict=False):
        look = {"color": figures.color("method"), "mec": "0.25", "mew": 0.5, "ms": 6}
        ax.plot(group["V"], group[column], marker, label=figures.plain(name), **look)
    ax.set(title=title, xlabel="dependence V", xlim=(-0.04, 1))
axes[0].set_ylabel("GMTL less logit adjustment, points")
figure.legend(handles=axes[0].lines[1:], loc="outside lower center", ncols=3)
show(
    figure,
    "What the second task adds. A marker is one pair with one main task, and the harshest shift is "
    "the harshest that its pair reaches. On the dotted line the rules tie.",
)
if gains["V"].round(9).nunique() > 2:
    rank = gains[["extra", "budgeted"]].corrwith(gains["V"].round(9), method="spearman")
    say(
        (
            "The second task tends to matter more where the labels are more dependent. "
            if rank.min() > 0.3
            else "These pairs do not show clearly that dependence decides it. "
        )
        + f"The rank correlation with $V$ is {rank['extra']:.2f} on the left, and "
        f"{rank['budgeted']:.2f} on the right. Markers share their data, so this is a "
        "description and no test."
    )
BANDS = {False: "weak, V < 0.3", True: "stronger"}
bands = gains.groupby((gains["V"] >= 0.3).map(BANDS).rename("dependence"))
means = bands[list(titles)].mean().sort_index(ascending=False)
shown = means.map("{:+z.1f}".format).rename(columns=titles)
shown["over a point within the budget"] = bands["budgeted"].agg(
    lambda s: f"{sum(s > 1)} of {len(s)}"
)
show_table(shown.reset_index(), "The means of the three panels, in points.")

# %% [markdown]
# A difference between two rules does not say that either is any use. Here are the accuracies
# themselves, with their costs and the best constant answer.

# %% tags=["hide-input"]
listed = gains.drop(columns=["budgeted", "extra", "calm"]).sort_values("V", ascending=False)
show_table(
    listed.round(dict.fromkeys(listed.columns, 1) | {"V": 2}),
    f"Accuracy in per cent under the harshest shift, with both rules at {top}. A cost is the "
    "points lost with no shift. The constant is the best one for that shift, so it is an oracle.",
)
say(
    f"The constant beats GMTL in {(gains['best constant'] > gains['GMTL']).sum()} of the "
    f"{len(gains)} rows. It does well wherever a harsh shift makes one class dominant, but one "
    "would have to know the shift to choose it."
)

# %% [markdown]
# ## Turning the confounder up
#
# Real pairs differ in many ways at once. On the garment pairs we can vary one thing: the chance
# that a label follows the hidden cause. It sets the dependence and leaves both margins alone, so
# logit adjustment has the same imbalance to correct throughout.

# %% tags=["hide-input"]
recorded = studies.confounder_sweep()


def gains_at_one(sweep, network, severity):
    rows = sweep[(sweep["method"] == network) & (sweep["severity"] == severity)]
    by_alpha = rows.set_index(["alpha", "confounding"])[["paper", "one_task", "joint_summed"]]
    found = 100 * by_alpha.loc[1].sub(by_alpha.loc[0]["paper"], axis=0)
    priors = [datasets.garment_prior("garments-binary", strength) for strength in found.index]
    return found.assign(V=[dependence(prior) for prior in priors])


LINES = [("stn", "paper"), ("stn", "one_task"), ("joint-head", "joint_summed")]
PANELS = {"none": "no shift", "uniform": "uniform prior", "severe": "severe shift"}
figure, axes = figures.subplots(1, 3, height=3.6, sharey=True)
for ax, (severity, title) in zip(axes, PANELS.items(), strict=True):
    for (network, rule), (label, style) in zip(LINES, STYLES.items(), strict=True):
        found = gains_at_one(recorded, network, severity)
        ax.plot(found["V"], found[rule], label=label, **style)
    ax.axhline(0, **DASHED)
    ax.set(title=title, xlabel="dependence V")
axes[0].set_ylabel("gain of α = 1, points")
figure.legend(handles=axes[0].lines[:3], loc="outside lower center", ncols=3)
about = recorded.attrs
show(
    figure,
    f"The recorded sweep on garments-binary, main task top: {about['seeds']} seeds at each "
    f"strength, made by `{about['command']}`. The first two lines share an STN.",
)
severe = gains_at_one(recorded, "stn", "severe")
lead = severe["paper"] - severe["one_task"]
say(
    "With independent labels GMTL and logit adjustment are all but one rule, so their lines start "
    f"together. Under severe shift GMTL leads by {lead.iloc[0]:z.1f} points there, and by "
    f"{lead.iloc[-1]:.1f} at the strongest dependence. The left panel shows what that lead costs "
    "if nothing shifts."
)

# %% [markdown]
# The severe shifts are drawn afresh around each strength's prior, so the right panel's lines are
# rough. Compare the rules at one strength, where they face the same shifts.
#
# A small version of the sweep is trained live, with one seed and fewer images. Its networks are
# weaker, so compare the order of the two rules and not the size of the gains.

# %% tags=["hide-input"]
trains_ours = others is not None or not Path(study).exists()
LEFT_OUT = "*This part trains the book's networks. Beside your own study, it needs `others`.*"
if trains_ours:
    live = studies.confounder_sweep(strengths, n_train=n_train)
    small = pd.concat({title: gains_at_one(live, "stn", s) for s, title in PANELS.items()})
    small = small[["paper", "one_task"]].set_axis(["GMTL", "logit adjustment"], axis=1)
    show_table(
        small.round(1).rename_axis(["shift", "strength"]).reset_index(),
        f"The live sweep, on {n_train:,} training images: the gain of $\\alpha = 1$, in points. "
        "The strength is the chance that a label follows the hidden cause.",
    )
else:
    say(LEFT_OUT)

# %% [markdown]
# ## A shift that no rule here corrects
#
# Every correction so far multiplies a posterior by a ratio of priors. That is right only if
# $p(x \mid y, y')$ stays fixed, so that a shirt with a coat looks as it did in training. We break
# that by adding noise to the pixels of new garment pairs, first under the training prior and then
# under its reverse.


# %% tags=["hide-input"]
def under_noise():
    garments = studies.load("garments-binary", seeds=seeds)
    run = garments.outputs(None, "stn", "top")
    adjuster, rows = run.adjuster(), {}
    calibration = adjuster.calibration_
    shifts = {"training prior": run.prior, "reversed prior": gmtl.shift_path(run.prior, 2)}
    for (name, q), noise in product(shifts.items(), noises):
        batch = datasets.draw_garments("garments-binary", q, n_images, noise=noise)
        outputs = garments.apply(batch.inputs, None, "stn", "top").arrays
        calibrated = calibration.apply(outputs)
        answers = {
            "α = 0": gmtl.predict(outputs, run.prior, 0),
            "budget heuristic": adjuster.predict(outputs),
            "adaptation, forced": adjuster.adapt(outputs, force=True),
            "known prior (oracle)": gmtl.predict_under(calibrated, calibration.prior, q),
        }
        row = {rule: np.mean(each[:, 0] == batch.labels[:, 0]) for rule, each in answers.items()}
        row["error"] = gmtl.total_variation(q, adjuster.estimate_prior(outputs))
        rows[name, noise] = row | {"refused": adjuster.diagnose(outputs).shift == "other"}
    return pd.DataFrame.from_dict(rows, orient="index")


if trains_ours:
    noisy = under_noise()
    styles = [DASHED, STYLES["GMTL"], {"color": figures.color("ours"), "marker": "D"}, DOTTED]
    figure, axes = figures.subplots(1, 2, height=3.6, sharey=True)
    for ax, (title, table) in zip(axes, noisy.groupby(level=0, sort=False), strict=True):
        for rule, style in zip(table, styles, strict=False):
            ax.plot(table.index.get_level_values(1), 100 * table[rule], label=rule, **style)
        ax.set(title=title, xlabel="pixel noise")
    axes[0].set_ylabel("accuracy, %")
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=4)
    show(figure, f"One live STN on batches of {n_images:,} noisy images, main task top.")
    clean, dirty = (noisy.loc["training prior", noise] for noise in (min(noises), max(noises)))
    refused, dirtied = noisy["refused"], noisy.index.get_level_values(1) > 0
    say(
        "On the left the prior never moves, so every loss is the noise's doing. In the noisiest "
        f"batch the oracle scores {dirty['known prior (oracle)']:.1%}, and adaptation "
        f"{dirty['adaptation, forced']:.1%}.\n\n"
        "Adaptation has only one explanation for a batch that looks different, and that is a "
        "change of labels. With the noise, the share of probability that EM puts in the wrong "
        f"groups goes from {clean['error']:.0%} to {dirty['error']:.0%}.\n\n"
        "That is why `adapt` first tests whether any mix of labels explains the batch, unless it "
        f"is forced. Here it would have refused {refused[dirtied].sum()} of the {dirtied.sum()} "
        f"noisy batches, and {refused[~dirtied].sum()} of the {(~dirtied).sum()} clean ones."
    )
else:
    say(LEFT_OUT)

# %% [markdown]
# Noise that happens to mimic a change of labels passes that test. So before trusting any of these
# rules, ask whether the camera, the lighting or the source of the data has changed.
#
# ## Summary
#
# - GMTL is logit adjustment of each task, plus a term for their dependence. With independent labels
#   that term is zero, and the second task changes nothing.
# - With dependent labels it favours rare groups, which no threshold on one task can do. That
#   has a cost of its own if nothing shifts.
# - So measure your labels' dependence first, and always try the one-task rule beside GMTL.
# - Neither rule corrects a change in what each group looks like.
#
# ## Exercises
#
# **1.** Both labels have the margins $(0.5, 0.5)$, and the prior is $(0.45, 0.05, 0.05, 0.45)$.
# What does logit adjustment do? What does GMTL do?
#
# ```{admonition} Solution
# :class: dropdown
# Logit adjustment subtracts the same number from both classes, and changes nothing. GMTL gives the
# two groups in which the labels differ a bonus of $\alpha \log 9$. Here all of its effect needs the
# second task. Our real pairs are imbalanced, which is why the two effects must be told apart.
# ```
#
# **2.** The training labels are independent, and at test time they become dependent while their
# margins stay put. Can any $\alpha$ help? Can adaptation?
#
# ```{admonition} Solution
# :class: dropdown
# Every $q \propto p^{1-\alpha}$ is then a product too, so no $\alpha$ stands for the new prior. EM
# estimates all the groups freely. It can find the new dependence, and then use the auxiliary head
# as evidence about the main label.
# ```
#
# **3.** Noise makes a network call every top a shirt, with probability 0.6. What does EM conclude,
# if shirts were a quarter of the training set?
#
# ```{admonition} Solution
# :class: dropdown
# Each input has the ratios $0.4 / 0.75$ for t-shirt and $0.6 / 0.25$ for shirt. The likelihood is
# largest when $q$ is all shirts. EM turns a mild bias into a certainty.
# ```
