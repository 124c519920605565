# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {seeds: 1, repeats: 20}
# ---

# %% [markdown]
# # A real shift
#
# So far we have made our own shifts, by drawing test examples with new label frequencies. Those are
# *label shifts* by construction: the mix of labels changes, and the examples with given labels look
# as they did. [Adapting to a batch](beyond_adaptation.ipynb) rests on that assumption.
#
# Real batches make no such promise. A model of income is trained on a whole census, and then used
# on graduates, or on the self-employed. When does adapting help there, when does it harm, and can
# we tell which before we have any labels?

# %% tags=["parameters"]
seeds: int = 3  # runs of each network
batch_size: int = 500  # rows in a batch; at most 1,900, the smallest slice
n_labels: int = 40  # rows that someone labels, in the last section
repeats: int = 100  # batches behind each rate; four times as many for false alarms

# %% tags=["remove-input"]
from mtlbook import sources_dir
from mtlbook.publish import check_parameters

check_parameters(globals(), batch_size=1, n_labels=1, repeats=1)

# %%
import numpy as np
import pandas as pd
from tqdm import tqdm

from mtlbook import figures, gmtl, studies
from mtlbook.publish import escape, say, show, show_table

# %% [markdown]
# ## Seven batches
#
# Adult is an extract of the 1994 US census (Becker and Kohavi, 1996). The main task is whether a
# person earns over 50,000 dollars, and the second is their sex. We train on its training rows, and
# cut slices from `people`, its test rows.

# %% tags=["remove-input"]
census = pd.read_csv(sources_dir() / "data" / "adult.csv.gz")
people = census[census["split"] == "test"].drop(columns="split")

# %%
slices = {
    "everyone": people,
    "women": people[people["sex"] == "Female"],
    "high earners": people[people["income"] == ">50K"],
    "graduates": people[people["education-num"] >= 13],
    "self-employed": people[people["workclass"].str.startswith("Self-emp")],
    "married": people[people["marital-status"].str.startswith("Married")],
    "under 30": people[people["age"] < 30],
}
batches = {name: rows.sample(batch_size, random_state=0) for name, rows in slices.items()}

# %% [markdown]
# Women and high earners are chosen *by their labels*. Every high-earning woman is as likely to be
# picked as any other, so these are true label shifts, if extreme ones. The last four are chosen by
# an *input*. Their mix of labels differs too, but that is not all that differs.
#
# We take one run of the network that the study recommends. The run has kept its outputs on every
# test row, and `run.adjuster()` is a `gmtl.Adjuster` that is fitted on its validation rows.

# %%
study, tasks = studies.load("adult", seeds=seeds), ["income", "sex"]
run = study.outputs(tasks, study.results().recommend("income").method, "income")
adjuster = run.adjuster()

# %% tags=["hide-input"]
position = pd.Series(
    range(len(run.test.rows)), run.test.rows
)  # of a census row among the test rows


def outputs(rows):
    """The run's outputs for some people, or for some positions among the test rows."""
    rows = position[rows.index] if isinstance(rows, pd.DataFrame) else rows
    return studies.Heads(tuple(head[rows] for head in run.test.heads.arrays)).outputs


plainly = np.column_stack([run.test.heads.marginal(task).argmax(axis=1) for task in (0, 1)])


def right(batch, answers=None):
    """For each row and task, whether the answer is right. By default it is the plain one."""
    rows = position[batch.index]
    answers = plainly[rows] if answers is None else answers
    return pd.DataFrame(answers == run.test.labels[rows], columns=tasks)


# %% [markdown]
# We label each batch twice: plainly, at $\alpha = 0$, and adapted to the batch. Our helper
# `outputs` looks up a batch's outputs, and `force=True` turns off a guard that we come to below.

# %%
adapted = {name: adjuster.adapt(outputs(batch), force=True) for name, batch in batches.items()}

# %% tags=["hide-input"]
plain = {name: right(batch) for name, batch in batches.items()}
forced = {name: right(batch, adapted[name]) for name, batch in batches.items()}
figure, axes = figures.subplots(1, 2, height=3.3, sharex=True, sharey=True)
for ax, task in zip(axes, tasks, strict=True):
    before, after = ([100 * way[name][task].mean() for name in batches] for way in (plain, forced))
    ax.hlines(list(batches), before, after, color="0.7", zorder=1)
    ax.plot(before, list(batches), "o", color=figures.color("baseline"), mfc="white", ms=8)
    ax.plot(after, list(batches), "D", color=figures.color("ours"))
    ax.set(title=task, xlabel="accuracy, %")
axes[0].invert_yaxis()
labels = ["plain", "adapted, with no guard"]
figure.legend(axes[0].lines, labels, loc="outside lower center", ncols=2)
show(figure, f"One batch of {batch_size} from each slice of Adult (live), labelled in two ways.")
won = 100 * pd.DataFrame({n: forced[n]["income"].astype(int) - plain[n]["income"] for n in batches})
gain = won.mean()
say(
    f"On income, adapting does best on *{gain.idxmax()}* ({gain.max():+.1f} points) and worst "
    f"on *{gain.idxmin()}* ({gain.min():+.1f})."
)

# %% [markdown]
# A slice that is chosen by a label has only one class of that task. Once the method has noticed
# this, that task is easy, and the other has little to gain. A milder label shift gives less.
#
# Why can adapting harm? Graduates do earn more. But the network *sees* education, and has already
# raised its probabilities for them. Adaptation finds many high outputs, concludes that high earners
# have become common, and raises every probability again. The same evidence is counted twice.

# %%
true_share = {name: np.mean(batch["income"] == ">50K") for name, batch in batches.items()}
graduates = adjuster.diagnose(outputs(batches["graduates"]))
say(
    f"Among the graduates, {true_share['graduates']:.0%} are high earners. Adaptation believes "
    f"that {graduates.estimate[1].sum():.0%} are."
)

# %% [markdown]
# ## Telling them apart, with no labels
#
# Label shift makes a prediction that we can check. The validation rows show what outputs each
# *group*, or combination of labels, produces. If only the mix of groups has changed, then a batch's
# outputs must be some mixture of those.
#
# Try it by hand. Say that 10% of low earners get a high output, and 60% of high earners. A batch in
# which 35% get one could be an even mix of the two. A batch in which 80% do is no mix at all: even
# high earners alone would reach only 60%.
#
# `adjuster.diagnose` does this with up to 24 kinds of output in place of "high" and "low". It finds
# the mixture that fits best, and a χ² test asks whether chance explains what is left over. Its
# diagnosis is `none` for no shift, `labels` for a label shift, or `other`.

# %%
diagnoses = {name: adjuster.diagnose(outputs(batch)) for name, batch in batches.items()}

# %%
findings = pd.DataFrame(
    {
        "diagnosis": {name: each.shift for name, each in diagnoses.items()},
        "p-value": {name: f"{each.p_labels:.1g}" for name, each in diagnoses.items()},
        "high earners": {name: f"{share:.0%}" for name, share in true_share.items()},
        "estimated": {name: f"{each.estimate[1].sum():.0%}" for name, each in diagnoses.items()},
        "gain": gain.map("{:+z.1f}".format) + (1.96 * won.sem()).map(" ± {:.1f}".format),
    }
)
show_table(
    findings,
    "A p-value under 0.005 rules label shift out, unless the misfit is slight. *Gain* is what "
    "unguarded adapting does to the accuracy on income, in points, with a 95% interval. The "
    "diagnosis saw no label.",
)
say(f"In its own words, for the graduates:\n\n> {escape(graduates)}")

# %% [markdown]
# This is the guard. Without `force`, `adapt` runs the same check, and on `other` it warns and gives
# the plain answers. Note that `other` does not say that adapting *will* harm, only that its reason
# is gone. The commands `mtlbook evaluate` and `mtlbook predict --adapt` make these two calls for
# every run of a study.
#
# ## How often is the check right?
#
# One batch could be a lucky one, so we draw many from each slice, without replacement.
#
# We also count *false alarms*, which are diagnoses of `other` under a pure label shift. For each
# such batch we draw a new mix by the [GMTL authors' recipe](gmtl_shift.ipynb), and fill it with
# test rows of the right groups, with replacement.

# %% tags=["hide-input"]
rng = np.random.default_rng(0)
groups = np.ravel_multi_index(run.test.labels.T, run.prior.shape)


def diagnose(rows):
    return adjuster.diagnose(outputs(rows)).shift


def label_shifted(q):
    return rng.choice(len(groups), batch_size, p=(q.ravel() / np.bincount(groups))[groups])


shifts = gmtl.sample_shifts(run.prior, 4 * repeats)
false_alarms = [diagnose(label_shifted(q)) == "other" for q in tqdm(shifts, "Shifts", delay=2)]
sizes = sorted({25, 50, 100, 200, batch_size})
by_input = ["graduates", "self-employed", "married", "under 30"]
found = {}
for name, rows in tqdm(slices.items(), "Slices", delay=2):
    pool = position[rows.index].to_numpy()
    for size in sizes if name in by_input else [batch_size]:
        drawn = [rng.choice(pool, size, replace=False) for _ in range(repeats)]
        found[name, size] = [diagnose(positions) for positions in drawn]
rates = pd.DataFrame(found).apply(lambda column: column.value_counts(normalize=True))
rates = 100 * rates.reindex(["none", "labels", "other"]).fillna(0).T
at_size = rates.xs(batch_size, level=1)
show_table(
    at_size.round().astype(int).rename_axis(columns=None),
    f"The diagnoses of {repeats} batches of {batch_size} from each slice, in per cent. A slice's "
    "batches share rows, and all rest on one set of validation rows.",
)
say(
    f"Of {len(shifts)} pure label shifts, {sum(false_alarms)} raised a false alarm "
    f"({np.mean(false_alarms):.1%}). Among the slices that are chosen by an input, the lowest "
    f"share of batches caught is {at_size.loc[by_input, 'other'].min():.0f}%. We designed the "
    "check with graduates, the self-employed and the married in view, so those three are no "
    "independent test of it."
)

# %% [markdown]
# ## What the check cannot see
#
# ### A small batch
#
# A test needs evidence. With few rows, a misfit could be chance, and the check lets it pass.

# %% tags=["hide-input"]
figure, ax = figures.subplots(height=2.9)
for index, (name, marker) in enumerate(zip(by_input, "os^D", strict=True)):
    ax.plot(
        sizes, rates["other"][name], marker=marker, color=figures.color("group", index), label=name
    )
ax.set(xscale="log", xlabel="rows in the batch", ylabel="diagnosed as other, %", ylim=(-4, 104))
ax.set_xticks(sizes, map(str, sizes))
ax.minorticks_off()
ax.legend()
show(figure, f"How often each slice is caught, in {repeats} batches of each size.")
say(
    f"Of the batches of 50 married people, {rates['other']['married', 50]:.0f}% are caught, and "
    f"{rates['labels']['married', 50]:.0f}% pass for a label shift, for which `evaluate` advises "
    "adapting, with a caution: on a small batch, `labels` means only that nothing else was seen."
)

# %% [markdown]
# ### A perfect imitation
#
# Some shifts fool it at any size. Suppose that a firm builds a mailing list, and takes each person
# with the probability that the model gives to their being a high earner, which we call `chances`.

# %% tags=["hide-input"]
chances = np.exp(run.test.heads.marginal(0)[position[people.index], 1])

# %%
mailing = people[rng.random(len(people)) < chances].sample(batch_size, random_state=0)
fooled = adjuster.diagnose(outputs(mailing))

# %% [markdown]
# The inputs on that list have the density $p(x)\,p(\text{high} \mid x)$, up to a constant. By
# Bayes' rule that is $p(x \mid \text{high})$: the inputs of real high earners. So if the model's
# probabilities are right, *no* check of inputs or outputs can tell the two batches apart. Yet many
# people on the list are not high earners.

# %%
plain["mailing list"] = right(mailing)
forced["mailing list"] = right(mailing, adjuster.adapt(outputs(mailing), force=True))
before, after = plain["mailing list"].mean(), forced["mailing list"].mean()
say(
    f"The diagnosis is `{fooled.shift}`, with an estimated "
    f"{fooled.estimate[1].sum():.0%} of high earners where there are "
    f"{np.mean(mailing['income'] == '>50K'):.0%}. Adapting takes the accuracy on income from "
    f"{before['income']:.1%} to {after['income']:.1%}."
)

# %% [markdown]
# Nor can it see a change in what a label *means*. If "high" came to mean 70,000 dollars, every
# input and every output would stay as it was.
#
# ## A few labels are the better check
#
# Labels test the thing that we care about: which rule is right more often. `studies.evaluate` takes
# a table in which some rows have labels and the rest are blank. It makes the diagnosis, and scores
# each rule on the labelled rows. It drops the diagnosis' advice if another rule wins in 95% of
# resamples of those rows. To stop adapting, 75% is enough.

# %%
known = mailing[tasks].sample(min(n_labels, len(mailing)), random_state=0)
checked = studies.evaluate(study, mailing.drop(columns=tasks).join(known))

# %%
show_table(
    figures.measure_table(checked.measures.query("main == 'income'"))[["accuracy"]],
    f"Income on {len(known)} labelled rows of the mailing list, in per cent with 95% intervals. "
    "*Recommended* is the study's $\\alpha$, and *constant* always gives the commonest training "
    "class. From 30 labels on, *calibrated* corrects the outputs to fit the validation labels, and "
    "estimates no mix. Here all the study's runs vote.",
)
unaided = studies.evaluate(study, mailing.drop(columns=tasks)).use["income"]
say(
    f"For income, the diagnosis alone would advise *{unaided}*. With these labels, the advice is "
    f"*{checked.use['income']}*."
)

# %% [markdown]
# So few rows can still leave it in doubt, so read the scores as well as the advice. Their
# intervals are wide, but the rules answer the *same* rows, so a difference between them is surer
# than either level. How often would a simple count of right answers point the right way?

# %% tags=["hide-input"]
ahead, labelled = {}, {}
for name in plain:
    gains = (forced[name]["income"].astype(int) - plain[name]["income"]).to_numpy()
    labelled[name] = rng.permuted(np.tile(gains, (1000, 1)), axis=1)[:, :n_labels]
    leads = labelled[name].sum(axis=1)
    ahead[name] = {
        "true gain": f"{100 * gains.mean():+z.1f}",
        "adapting is ahead": f"{np.mean(leads > 0):.0%}",
        "a tie": f"{np.mean(leads == 0):.0%}",
        "plain is ahead": f"{np.mean(leads < 0):.0%}",
    }
show_table(
    pd.DataFrame(ahead).T,
    f"Which rule gets more of {len(known)} labelled rows right on income, over 1,000 random "
    "choices of those rows. The true gain of adapting, in points, is on the whole batch.",
)
wins = [rng.choice(rows, (400, len(rows))).sum(axis=1) < 0 for rows in labelled["mailing list"]]
say(
    f"On the mailing list, plain prediction is ahead in {ahead['mailing list']['plain is ahead']} "
    f"of the choices, and in {np.mean(np.mean(wins, axis=1) >= 0.75):.0%} it leads by enough to "
    "clear `evaluate`'s bar. A few labels are least sure where the gain is near zero, and there "
    "the choice matters least. Do pick the rows at random, and not because they look doubtful."
)

# %% [markdown]
# ## Summary
#
# - A batch that is chosen by its labels is a label shift, and adapting can gain much.
# - A batch that is chosen by its inputs is not. The model has already used those inputs, and
#   adapting counts them twice.
# - `evaluate` checks whether some mix of labels explains a batch's outputs, and `--adapt` declines
#   if none does.
# - The check misses much in small batches, and some shifts at any size. Ask how the batch was
#   chosen, and label a few dozen of its rows.
#
# ## Exercises
#
# **1.** In the example by hand, 10% of low earners and 60% of high earners get a high output. In a
# batch, 50% do. What mix does that suggest? Could these two kinds of output have shown
# that it is wrong?
#
# ```{admonition} Solution
# :class: dropdown
# From $0.1\,(1 - q) + 0.6\,q = 0.5$ we get $q = 0.8$. Any share from 10% to 60% is fitted exactly,
# so no: only a share outside that range, like the 80% above, shows a misfit. With more kinds of
# output than groups, one can also show when each share on its own is within its range.
# ```
#
# **2.** Suppose that the study had `income` as its only task. Would a batch of women still be a
# label shift?
#
# ```{admonition} Solution
# :class: dropdown
# No. The low earners of the batch would differ from those of training, who include men, in their
# occupations and much else. It is a label shift only because `sex` is a label. That is GMTL's
# reason for a second task: make a label of what you expect to shift.
# ```
#
# **3.** A model's probabilities are exactly right, and a batch is chosen by an input that the model
# sees. Which rule is the most accurate on it?
#
# ```{admonition} Solution
# :class: dropdown
# Plain prediction. Choosing by $x$ changes $p(x)$ and leaves $p(y \mid x)$ as it was, so each row's
# most probable class is still the best answer. This is called *covariate shift*.
# ```
