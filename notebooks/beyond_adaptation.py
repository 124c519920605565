# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {seeds: 2, others: []}
# ---

# %% [markdown]
# # Estimating the shift instead of guessing α
#
# The appendix offers two ways to choose $\alpha$. The budget heuristic (A.6) is a guess, made
# before any test input is seen. The optimal $\alpha$ (A.7) is an oracle, which needs test labels.
#
# Between them lies something that we often do have: a batch of test *inputs*, with no labels. If
# most of today's photos seem to show hats, hats have probably become common. This chapter turns
# that thought into an estimate of the whole test prior $q$.

# %% tags=["parameters"]
study: str = "street-photos"  # a study's name, file or folder
pair: list[str] = []  # by default, the study's first
main: str = ""  # by default, the pair's first task
methods: list[str] = []  # by default, all; the first is shown in full
seeds: int = 5  # runs of a live study; a recorded one has those that it has
large: str = "fashion-products"  # a study with many classes
others: list[str] = ["garments-binary", "garments", "yeast"]  # their first pairs are summed up
recompute: bool = False  # train the recorded studies again

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals())

# %%
import numpy as np
import pandas as pd

from mtlbook import figures, gmtl, studies
from mtlbook.publish import confirm, escape, say, show, show_table

# %% [markdown]
# ## Three inputs, by hand
#
# Take one binary task with the training prior $p = (0.5, 0.5)$. On a batch of three inputs, the
# model gives class 0 the probabilities 0.9, 0.9 and 0.1. Their mean, 0.633, is a first estimate of
# $q(0)$.
#
# But those probabilities assumed $p$. Under the new estimate, the odds of class 0 are 0.633 / 0.367
# times larger, and the three become 0.940, 0.940 and 0.161. Their mean is 0.680. Repeating this is
# the EM algorithm (Saerens et al., 2002). With $c$ for a cell, that is, a pair of labels:
#
# $$
# q(c \mid x_i) \propto p(c \mid x_i)\,\frac{q(c)}{p(c)}, \qquad
# q(c) \leftarrow \frac{1}{n} \sum_{i=1}^{n} q(c \mid x_i) .
# $$
#
# Each round raises the batch's likelihood, $\prod_i \sum_c q(c)\,p(c \mid x_i)/p(c)$. Its logarithm
# is concave in $q$, so there is no local optimum to be caught in.


# %%
def em(posteriors, prior, rounds):
    q = prior
    for _ in range(rounds):
        moved = posteriors * q / prior
        q = (moved / moved.sum(axis=1, keepdims=True)).mean(axis=0)
    return q


# %% [markdown]
# For our three inputs the likelihood is proportional to $(0.1 + 0.8q)^2 (0.9 - 0.8q)$, with
# $q = q(0)$. Its derivative is zero at $q = 17/24$.

# %%
batch, even = np.array([[0.9, 0.1], [0.9, 0.1], [0.1, 0.9]]), np.array([0.5, 0.5])
confirm("two rounds give 0.680", em(batch, even, 2)[0], 0.680, tolerance=5e-4)
confirm("EM ends at 17/24", em(batch, even, 200)[0], 17 / 24, wrong=em(batch, even, 1)[0])
library = gmtl.estimate_prior(np.log(batch), even, tol=1e-10)
confirm("so does `gmtl.estimate_prior`", library[0], 17 / 24, tolerance=1e-6)

# %% [markdown]
# ## EM believes what it is told
#
# EM takes the model's outputs for true probabilities, and they seldom are. To see the damage, we
# make the Gaussian example's joint posterior three times too confident, and estimate the prior of a
# batch that has *not* shifted.

# %%
model = gmtl.GaussianExample([[0.6, 0.05], [0.1, 0.25]])


def scores(x):
    return 3 * model.log_joint(x)


x, labels = model.sample(4000, seed=1)
naive = gmtl.estimate_prior(scores(x), model.prior)

# %% [markdown]
# The cure is to calibrate on validation data (Alexandari et al., 2020). We fit one temperature, and
# one bias for each *cell*. The temperature removes the overconfidence. For separate heads, the
# biases put back part of the dependence that [their product loses](beyond_rule.ipynb).

# %%
held_out, held_out_labels = model.sample(2000, seed=0)
calibration = gmtl.calibrate(scores(held_out), held_out_labels, model.prior)
careful = gmtl.estimate_prior(calibration.apply(scores(x)), calibration.prior)

# %% tags=["hide-input"]
estimates = {"the truth": model.prior, "EM alone": naive, "calibration, then EM": careful}
cells = pd.DataFrame({name: q.ravel() for name, q in estimates.items()}, [*np.ndindex(2, 2)])
show_table(cells.T.round(3).rename(columns=str), "The prior of an unshifted batch, cell by cell.")
off = {name: gmtl.total_variation(model.prior, q) for name, q in estimates.items()}
say(
    f"EM alone puts {off['EM alone']:.0%} of the probability in the wrong cells. After calibration "
    f"that share is {off['calibration, then EM']:.0%}."
)

# %% [markdown]
# ## EM always finds something
#
# Even an unshifted batch differs from the prior by chance, and EM follows it. We hold it back in
# two ways. We chose both by trying them on the garment pairs, so the results on those pairs are not
# an independent test. The photos played no part in the choice.
#
# First, we add imagined examples that are spread as the prior is: as many as the square root of the
# number of cells.
#
# Second, we ask how much better the estimate $\hat q$ explains the batch than $p$ does. Let $G$ be
# twice the log of that likelihood ratio. By chance alone $G$ is about $d$, the number of cells less
# one, or the batch's size if that is smaller. So we keep only part of the change, as the
# James–Stein estimator does:
#
# $$
# q = p + \max\left(0,\; 1 - \frac{d}{G}\right) (\hat q - p) .
# $$
#
# Last, we reweight each posterior by $q/p$ and sum out the auxiliary task. This is the whole
# method. `gmtl.Adjuster` packs it up, and `mtlbook predict --adapt` applies it to your own study.


# %%
def adapt(outputs):
    posteriors, p = calibration.apply(outputs), calibration.prior
    estimate = gmtl.estimate_prior(posteriors, p, strength=np.sqrt(p.size))
    return gmtl.predict_under(posteriors, p, gmtl.shrink_prior(posteriors, p, estimate))


# %%
x, labels = model.sample(500, shift=[[0.05, 0.1], [0.7, 0.15]], seed=2)
plain = gmtl.predict_joint(scores(x), model.prior, 0, "marginal")
adapted = adapt(scores(x))  # no labels go in
adjuster = gmtl.Adjuster(kind="logits").fit(scores(held_out), held_out_labels, model.prior)
confirm("`Adjuster.adapt` gives the same answers", adjuster.adapt(scores(x)), adapted, wrong=plain)

# %%
say(
    f"On this shifted batch, ordinary prediction gets {np.mean(plain[:, 0] == labels[:, 0]):.1%} "
    f"of the main labels right, and adaptation {np.mean(adapted[:, 0] == labels[:, 0]):.1%}."
)

# %% [markdown]
# ## The trial
#
# We face a trained network with the shifts of Part I. For each shift we resample a batch from one
# run's test examples, with chances in proportion to $q/p$. Every rule answers the same batches.
#
# | Rule | What it knows besides the validation data |
# |---|---|
# | $\alpha = 0$, and the budget heuristic | nothing |
# | $\alpha$ from the batch | the batch's inputs; it takes the likeliest $q \propto p^{1-\alpha}$ |
# | adaptation by EM | the batch's inputs |
# | best $\alpha$ | the test labels of each severity |
# | known prior | $q$, which it uses in place of EM's estimate |
# | $q$'s commonest class | $q$; it never looks at the input |

# %%
opened = studies.load(study, seeds=seeds, recompute=recompute)
results = opened.results(pair, methods=methods)
main, method = results.roles(main)[0], results.methods[0]
trial = opened.table("adaptation", pair, method=method, main=main)


# %% tags=["hide-input"]
def origin(each, network, task):
    kind = "recorded" if each.recorded else "live"
    return f"{escape(each.name)} ({kind}), {network}, main task {escape(task)}"


def of_size(table, size):
    return table[table["batch_size"] == size].set_index("severity")


big, small = of_size(trial, 500), of_size(trial, 50)
harshest, worst = big.index[-1], big.iloc[-1]
show(
    figures.adaptation_by_severity(trial, 500),
    f"Batches of 500: {origin(opened, method, main)}. Only the solid lines need no oracle.",
)
say(
    f"At the harshest severity ({harshest}), $\\alpha = 0$ scores {worst['alpha_0']:.1%}, the "
    f"heuristic {worst['budget']:.1%}, and the best $\\alpha$ {worst['best_alpha']:.1%}. Taking "
    f"$\\alpha$ from the batch gives {worst['batch_alpha']:.1%}. EM gives {worst['em']:.1%}, and "
    f"knowing the prior {worst['oracle']:.1%}."
)

# %% [markdown]
# Both rules that see the batch can pass the best $\alpha$, which is one number for all the shifts
# of a severity. EM can go further, since no $\alpha \le 1$ stands for a prior beyond uniform.
#
# Two things should temper the picture. Shifts drawn by the authors' recipe often put nearly all
# their weight on one class, and then it is easy to be accurate. And a resampled batch repeats its
# examples, above all when a run has only one fold to draw from.

# %%
lead = 100 * (worst["em"] - worst["commonest"])
say(
    f"Always answering $q$'s commonest class scores {worst['commonest']:.1%} at that severity, so "
    f"EM is {abs(lead):.1f} points {'above' if lead >= 0 else 'below'} an oracle that ignores the "
    f"input. A batch of 500 holds {worst['distinct_in_batch']:.0f} distinct examples on average "
    f"there, against {big.loc['none', 'distinct_in_batch']:.0f} with no shift. All "
    f"{worst['batches']:.0f} batches together hold {worst['distinct']:,.0f}, and the rare cells' "
    "few examples are drawn again and again."
)

# %% [markdown]
# ## Three aims
#
# We set three aims for the street photos, with NPS and batches of 500. EM should match the
# heuristic at every severity, get 95% of the known prior's gain at the harshest, and lose less than
# one point when nothing has shifted. Here they are for the pair on show, at both 500 and 50.
#
# EM and the known-prior oracle use the same posteriors, so any gap between them is the error of the
# estimated prior. Two things feed that error: a batch has few distinct examples, and the
# calibration saw few examples of the rare cells.


# %% tags=["hide-input"]
def measures(rows):
    last, shifted = rows.iloc[-1], rows.iloc[1:]
    possible = last["oracle"] - last["alpha_0"]
    return {
        "edge": 100 * (shifted["em"] - shifted["budget"]).min(),
        "share": (last["em"] - last["alpha_0"]) / possible if possible > 0 else np.nan,
        "change": 100 * (rows.loc["none", "em"] - rows.loc["none", "alpha_0"]),
    }


def aims(rows):
    found = measures(rows)
    judged = {
        "least lead over the heuristic": (f"{found['edge']:+.1f}", found["edge"] >= 0),
        "share of the oracle's gain": (f"{found['share']:.1%}", found["share"] >= 0.95),
        "change with no shift": (f"{found['change']:+z.1f}", found["change"] > -1),
    }
    return {aim: f"{text}, {'met' if met else 'missed'}" for aim, (text, met) in judged.items()}


def reasons(rows):
    found, last, calm = measures(rows), rows.iloc[-1], rows.loc["none"]
    if found["edge"] < 0:
        row = rows.loc[(rows["em"] - rows["budget"]).iloc[1:].idxmin()]
        yield (
            f"Under {row.name} shift EM scores {row['em']:.1%}, the heuristic {row['budget']:.1%} "
            f"and $\\alpha = 0$ {row['alpha_0']:.1%}. Its estimate misplaces "
            f"{row['em_distance']:.0%} of the probability; the true prior gives "
            f"{row['oracle']:.1%}."
        )
    if not found["share"] >= 0.95:
        yield (
            f"Under {last.name} shift EM gets {found['share']:.0%} of the oracle's gain. Its "
            f"estimate, from {last['distinct_in_batch']:.0f} distinct examples, leaves "
            f"{last['em_distance']:.0%} of the probability in the wrong cells. It scores "
            f"{last['em']:.1%} with the shrinking and {last['em_unshrunk']:.1%} without."
        )
    if found["change"] <= -1:
        yield (
            f"With no shift, calibration changes the accuracy by "
            f"{100 * (calm['calibrated'] - calm['alpha_0']):+.1f} points. Then EM moves "
            f"{calm['em_distance']:.0%} of a prior that needed no moving, which changes it by "
            f"{100 * (calm['em'] - calm['calibrated']):+.1f}."
        )


def verdict(rows, size):
    missed = list(reasons(rows))
    count = ["no aim is", "one aim is", "two aims are", "all three aims are"][len(missed)]
    return " ".join([f"**With batches of {size}, {count} missed.**", *missed])


judged = pd.DataFrame({"batches of 500": aims(big), "batches of 50": aims(small)})
show_table(judged.reset_index(names="aim"), "The aims. Leads and changes are in points.")
say(f"{verdict(big, 500)}\n\n{verdict(small, 50)}")

# %% [markdown]
# ## How small a batch will do?
#
# A smaller batch gives a noisier estimate. When the shift is large, even a rough estimate is better
# than none. When there is no shift, EM has nothing to find. Small batches also mean few scored
# examples, so the left end of each panel is the least certain.

# %% tags=["hide-input"]
show(
    figures.adaptation_by_batch_size(trial),
    "Gain over $\\alpha = 0$ on the same batches. The panels have different scales. The rules that "
    "ignore the batch vary only by chance.",
)
tiny, fewer = measures(of_size(trial, 10)), small.iloc[-1]
by_noise = fewer["em_distance"] * np.sqrt(fewer["distinct_in_batch"] / worst["distinct_in_batch"])
say(
    f"With only 10 inputs, EM has {tiny['share']:.0%} of the oracle's gain under {harshest} shift. "
    f"With no shift it changes the accuracy by {tiny['change']:+.1f} points. From 50 inputs to "
    f"500, the share of probability that it misplaces under {harshest} shift goes from "
    f"{fewer['em_distance']:.0%} to {worst['em_distance']:.0%}. An error that fell with the square "
    f"root of the number of distinct examples would have reached {by_noise:.0%}."
)

# %% [markdown]
# ## A large grid
#
# With many classes there can be more cells than inputs in a batch, and many cells have no
# validation example to calibrate on. We never need each cell's probability, though. We need only
# enough of $q$ to choose the main label.

# %% tags=["hide-input"]
wide = studies.load(large, seeds=seeds, recompute=recompute)
wide_trial, wide_task = wide.table("adaptation"), wide.pairs[0][0]
shape = " × ".join(str(len(wide.classes[task])) for task in wide.pairs[0])
show(
    figures.adaptation_by_severity(wide_trial, 500),
    f"Batches of 500 on a {shape} grid: {origin(wide, wide.methods[0], wide_task)}. Each point "
    f"is the mean of {wide_trial['batches'].iloc[0]} batches. Severities that no shift reaches are "
    "left out.",
)
rows = of_size(wide_trial, 500)
last = rows.iloc[-1]
say(
    f"Under {last.name} shift, the harshest that the recipe draws here, accuracy goes from "
    f"{last['alpha_0']:.1%} to {last['budget']:.1%} with the heuristic and to {last['em']:.1%} "
    f"with EM. The oracle has {last['oracle']:.1%}.\n\n{verdict(rows, 500)}"
)
calm = 100 * rows.loc["none"]
say(
    f"With no shift, calibration and EM change the accuracy by {calm['em'] - calm['alpha_0']:+.1f} "
    "points here. Without the shrinking, that would be "
    f"{calm['em_unshrunk'] - calm['alpha_0']:+.1f}."
)

# %% [markdown]
# ## The other networks, pairs and studies
#
# One pair could be a lucky one. The table judges the same aims on the pair's other networks, on the
# study's other pairs, and on the first pair of each other study.

# %% tags=["hide-input"]
cases = [(opened, results.tasks, network, main) for network in results.methods]
cases += [(opened, tasks, method, task) for tasks in opened.pairs for task in tasks]
cases += [(wide, wide.pairs[0], wide.methods[0], task) for task in wide.pairs[0]]
for each in (studies.load(name, seeds=seeds, recompute=recompute) for name in others):
    cases.append((each, each.pairs[0], each.methods[0], each.pairs[0][0]))
summary = {}
for each, tasks, network, task in cases:
    rest = " + ".join(other for other in tasks if other != task)
    table = each.table("adaptation", tasks, method=network, main=task)
    name = f"{each.name} ({'recorded' if each.recorded else 'live'})"
    summary[name, f"{task} ({rest})", network] = aims(of_size(table, 500))
summary = pd.DataFrame(summary).T.rename_axis(["study", "main (auxiliary)", "network"])
show_table(summary.reset_index(), "The three aims with batches of 500.")
met = summary.map(lambda text: text.endswith("met")).sum()
say(
    f"Of these {len(summary)} cases, {met.iloc[0]} meet the first aim, {met.iloc[1]} the second "
    f"and {met.iloc[2]} the third."
)

# %% [markdown]
# ## Where adaptation fails
#
# - **Inputs that come one at a time.** There must be a batch, and one prior must hold for all of
#   it. An input's label now depends on the company that it arrives in.
# - **Poor calibration.** EM's error has a part that no batch size removes. It comes from the
#   validation set, where a rare cell may have a handful of examples.
# - **Another kind of shift.** If the inputs of a given pair of labels change, EM reads that as a
#   change of prior. The [next chapter](beyond_gain.ipynb) shows it.
#
# ## Exercises
#
# **1.** A model is useless: it answers $p(c \mid x) = p(c)$ for every input. What does EM return?
#
# ```{admonition} Solution
# :class: dropdown
# Reweighting turns every posterior into the current $q$, whose mean is $q$. So EM stays where it
# started, at $p$. The likelihood is flat: a shift can be seen only through inputs that tell the
# cells apart.
# ```
#
# **2.** Run EM on a batch of *one* input, with the posterior $(0.3, 0.7)$, the prior
# $(0.2, 0.8)$ and nothing to hold EM back. Which class is predicted?
#
# ```{admonition} Solution
# :class: dropdown
# The likelihood is $1.5\,q(0) + 0.875\,q(1)$, which is largest at $q = (1, 0)$. So the answer is
# class 0, the class with the larger $p(c \mid x) / p(c)$. That is the answer at $\alpha = 1$: on a
# single input, unrestrained EM forgets the prior altogether.
# ```
#
# **3.** `calibration.prior` is the mean calibrated posterior of the validation set. Why is it given
# to EM in place of the training labels' frequencies?
#
# ```{admonition} Solution
# :class: dropdown
# The first round sets $q$ to the batch's mean posterior. If $p$ is the validation set's mean
# posterior, a batch like that set returns $q = p$, and EM stops. With any other $p$, it would
# report a shift where there is none.
# ```
