# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {seeds: 2, checked: [garments-binary], n_pool: 2000, n_repeats: 60}
# ---

# %% [markdown]
# # Honest uncertainty
#
# Neither the paper nor our studies collect a test set for each shift. An accuracy under shift is
# estimated from the one unshifted test set, by giving each example the weight $q/p$ of its *group*,
# or combination of labels. When a shift favours a rare group, a handful of examples carry the whole
# estimate.
#
# The spread across seeds does not show this, because every seed is scored on the same handful. This
# chapter puts an interval on each shifted accuracy, and then checks the interval.

# %% tags=["parameters"]
study: str = "street-photos"  # a study's name, file or folder
pair: list[str] = []  # by default, the study's first
main: str = ""  # by default, the pair's first task
methods: list[str] = []  # the first is used; by default, the study's first
seeds: int = 5  # runs of a live study; a recorded one has those that it has
large: str = "fashion-products"  # a study with many classes
checked: list[str] | None = None  # for coverage: both garment pairs, but none beside your study
n_pool: int = 8000  # new images that stand for the whole population
n_test: int = 1000  # examples in each simulated test set
n_repeats: int = 300  # simulated test sets
recompute: bool = False  # train the recorded studies again

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), n_pool=2, n_test=1, n_repeats=1)

# %%
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import binomtest
from tqdm import tqdm

from mtlbook import datasets, figures, gmtl, studies
from mtlbook.publish import confirm, escape, say, show, show_table

# %% [markdown]
# ## A hundred examples that are worth fifteen
#
# A test set has 96 examples of one class and 4 of another, just as in training. We want the
# accuracy when the two are equally common. The weights are $0.5/0.96$ and $0.5/0.04$, so each rare
# example counts 24 times as much as a common one. Getting one of them wrong costs 12.5 points.
#
# Kish's *effective sample size* says how many equally weighted examples would be as precise:
#
# $$
# n_\text{eff} = \frac{\left(\sum_i w_i\right)^2}{\sum_i w_i^2}
# = \frac{100^2}{26.04 + 625} = 15.36 .
# $$
#
# The library computes it from the test labels, the training prior and the shifted one.

# %%
labels, prior, even = np.repeat([0, 1], [96, 4]), [0.96, 0.04], [0.5, 0.5]
size = gmtl.effective_sample_size(labels, prior, even)

# %%
w = np.divide(even, prior)  # one weight a class, where the sums need one an example
confirm("The effective size is 15.36", size, 15.36, wrong=w.sum() ** 2 / np.sum(w**2))

# %% [markdown]
# Our interval is Wilson's interval for a proportion, with $n_\text{eff}$ in place of $n$. If the
# heavy examples are also the hard ones, even that is too hopeful. So we also estimate the variance
# from the examples themselves, and use whichever size is smaller. With no shift, all of this must
# come down to the textbook interval. `gmtl.accuracy_interval` also needs to know which answers were
# right.

# %%
correct = np.arange(100) % 9 > 0  # wrong on 11 common examples, and on 1 rare one
unshifted = gmtl.accuracy_interval(labels, correct, prior, prior)
shifted = gmtl.accuracy_interval(labels, correct, prior, even)

# %%
textbook = binomtest(correct.sum(), 100).proportion_ci(method="wilson")
confirm("With no shift it is SciPy's interval", unshifted[1:], textbook, wrong=shifted[1:])

# %% [markdown]
# Now suppose that five seeds all gave these same answers. Pooling them gives 500 rows, and it is
# tempting to treat those as 500 examples.

# %%
pooled = gmtl.accuracy_interval(np.tile(labels, 5), np.tile(correct, 5), prior, even)

# %%
say(
    f"Under the shift, the estimate is {shifted.accuracy:.0%} and its interval runs from "
    f"{shifted.low:.0%} to {shifted.high:.0%}. Pooling would shrink that to {pooled.low:.0%} to "
    f"{pooled.high:.0%}, although nothing new has been seen. So we list each example once, and "
    "score it by the share of the seeds that got it right."
)

# %% [markdown]
# ## The intervals of one pair
#
# Every accuracy in a study's `results.csv` has its interval in the table `"intervals"`. Beside
# $\tau$ stands the *total variation*, the share of probability that a shift moves, because $\tau$
# [sees only order](gmtl_tau.ipynb).

# %%
opened = studies.load(study, seeds=seeds, recompute=recompute)
results = opened.results(pair, methods=methods)
main, method = results.roles(main)[0], results.methods[0]
intervals = opened.table("intervals", pair, method=method, main=main)


# %% tags=["hide-input"]
def origin(each, network, task):
    kind = "recorded" if each.recorded else "live"
    return f"{escape(each.name)} ({kind}), {figures.method_name(network)}, main task {escape(task)}"


show_table(
    figures.interval_table(intervals),
    f"Accuracy with its 95% interval: {origin(opened, method, main)}. The effective size is that "
    "of a typical single shift.",
)
plain = intervals[intervals["alpha"] == 0]
calm, harsh = plain.iloc[0], plain.iloc[-1]
scorer = results.scorer(main)
distinct = (scorer.examples.sum(axis=1) / scorer.repeats).sum()  # runs may share their examples
say(
    "The harsher the shift, the more it leans on a few rare examples, and the wider the interval. "
    f"The {distinct:,.0f} test examples are worth {harsh['effective_size']:,.0f} under "
    + ("no shift." if harsh["severity"] == "none" else f"a typical {harsh['severity']} shift.")
    + f" Even with no shift they are worth {calm['effective_size']:,.0f}, because they must be "
    "weighted to the training mix." * (scorer.mix is not None)
)

# %% [markdown]
# The table warns when the effective size is below 30, or when more than a tenth of $q$ lies on
# groups with no test example. The estimator simply leaves those groups out.
#
# ## Do the intervals cover?
#
# A 95% interval should hold the truth in 95% of test sets. On the garment pairs we can find out. We
# draw a large pool of new images, with all groups equally likely, and let it stand for the
# population. A network's accuracy in each group $c$ of the pool then gives its true accuracy under
# any shift, $\sum_c q(c)\,\text{accuracy}(c)$.
#
# Each repeat then does what a study does. It counts a training prior from 4,000 new labels, and
# draws a test set from the pool. It estimates the accuracy under one of the study's shifts, and
# also the mean over all shifts of that severity. We ask whether the interval holds the truth, and
# whether a warning would be given. For comparison, we ask the same of the interval that counts each
# seed's answers as new examples.


# %% tags=["hide-input"]
def population(trained):
    truth = datasets.garment_prior(trained.name)
    pool = datasets.draw_garments(trained.name, np.full(truth.shape, 1 / truth.size), n_pool)
    runs = [trained.apply(pool.inputs, None, "stn", pool.tasks[0], seed) for seed in range(seeds)]
    hits = np.mean([heads.marginal(0).argmax(axis=1) == pool.labels[:, 0] for heads in runs], 0)
    cells = np.ravel_multi_index(pool.labels.T, truth.shape)
    sizes = np.bincount(cells)
    return pool.labels, hits, (truth.ravel() / sizes)[cells], np.bincount(cells, hits) / sizes


def check(labels, hits, prior, shifts, by_cell):
    truth = shifts.mean(axis=0).ravel() @ by_cell
    effective = np.median(gmtl.effective_sample_size(labels, prior, shifts))
    tested = np.zeros(prior.shape, bool)
    tested[*labels.T] = True
    covered = shifts.mean(axis=0)[tested].sum()
    row = {"warned": effective < 30 or covered < 0.9}
    for kind, copies in {"each example once": 1, "once per seed": seeds}.items():
        found = gmtl.accuracy_interval(labels.repeat(copies, 0), hits.repeat(copies), prior, shifts)
        row[kind] = found.low <= truth <= found.high
    return row


def repeats(name):
    trained, rng = studies.load(name, seeds=seeds), np.random.default_rng(0)
    labels, hits, chance, by_cell = population(trained)
    faced = trained.results()
    severity = faced.scorer(faced.tasks[0]).shifts["severity"].to_numpy()
    for k in tqdm(rng.integers(len(severity), size=n_repeats), name, delay=2):
        training, test = (rng.choice(len(labels), n, p=chance) for n in (4000, n_test))
        prior = gmtl.joint_prior(labels[training], faced.prior.shape)
        for estimate, chosen in {"one shift": [k], "a severity": severity == severity[k]}.items():
            found = check(labels[test], hits[test], prior, faced.shifts[chosen], by_cell)
            yield {"pair": name, "estimate": estimate, **found}


if checked is None:  # a reader's own study trains none of ours
    checked = [] if Path(study).exists() else ["garments-binary", "garments"]
if checked:
    coverage = pd.DataFrame(row for name in checked for row in repeats(name))
    kinds = coverage.groupby(["warned", "pair", "estimate"])
    shares = kinds.mean().map("{:.0%}".format).assign(repeats=kinds.size()).reset_index()
    show_table(
        shares.assign(warned=shares["warned"].map({True: "yes", False: "no"})),
        f"How often the 95% interval held the true accuracy, with test sets of {n_test:,} (live).",
    )
    for warned, rows in coverage.groupby("warned"):
        lowest = kinds["each example once"].mean().xs(warned).min()
        say(
            f"With {'a' if warned else 'no'} warning, {rows['each example once'].mean():.1%} of "
            f"the intervals hold the truth, and {lowest:.0%} in the table's worst such row."
        )
    say(
        "Counting each example once per seed makes the intervals narrower with no new evidence. "
        f"Over all rows, {coverage['once per seed'].mean():.0%} of those hold the truth."
        if seeds > 1
        else "With one seed, the two ways of counting are the same."
    )
else:
    say("*This check trains the book's networks. Beside your own study, it needs `checked`.*")

# %% [markdown]
# An interval can err on the safe side. An example on which the seeds disagree varies less than a
# coin does, and we take no credit for that. It errs on the other side when the estimate itself is
# biased: by a group with no test example, or by a pseudocount that shrinks a rare group's weight.
#
# ## Reaching a reversal with many groups
#
# The [authors' recipe](gmtl_shift.ipynb) for a shift makes up to half as many swaps as there are
# groups, and adds noise. With four groups, that now and then reverses the prior. With hundreds it
# almost never does.

# %%
wide = studies.load(large, seeds=seeds, recompute=recompute)
wide_results, task = wide.results(), wide.pairs[0][0]
drawn, wide_prior = wide_results.scorer(task).shifts, wide_results.prior
say(
    f"On {escape(wide.name)}, with {wide_prior.size:,} groups, the lowest $\\tau$ of the recipe's "
    f"{len(drawn):,} shifts is {drawn['tau'].min():.2f}, where a reversal has −1."
)

# %% [markdown]
# A reversal can be reached with any number of groups, along the path
#
# $$
# q_\beta \propto p^{\,1-\beta}, \qquad 0 \le \beta \le 2 .
# $$
#
# It starts at $p$, is uniform at $\beta = 1$, and beyond that has the groups in the opposite order.
# It also shows why $\tau$ is not enough: $\tau$ jumps from 1 to −1, while total variation grows
# steadily. `gmtl.shift_path` gives the priors along it.

# %%
along = gmtl.shift_path(wide_prior, [0.5, 1.5, 2])
taus = gmtl.weighted_tau(wide_prior, along)

# %%
# Rounding can make or break a tie between two equally common groups.
confirm("$\\tau$ is 1 before the uniform prior, and −1 after it", taus, [1, -1, -1], tolerance=0.01)

# %% tags=["hide-input"]
shape, path = " × ".join(map(str, wide_prior.shape)), wide.table("reversal")
show(
    figures.reversal(path),
    f"Towards a reversal of {shape} groups: {origin(wide, wide.methods[0], task)}. Bands are 95% "
    "intervals. A cross marks a warning, for either of its two reasons.",
)
plain = path[path["alpha"] == 0].set_index("beta")
steps = plain.loc[[0, 0.4, 0.8, 1, 1.4, 2], ["tau", "total_variation", "effective_size", "covered"]]
steps.columns = ["τ", "total variation", "effective size", "share of q with a test example"]
show_table(
    steps.round(2).astype({"effective size": int}).rename_axis("β").reset_index(),
    "The evidence along the path. A uniform prior has no order, and so no $\\tau$.",
)
end, flagged = plain.iloc[-1], plain.index[plain["collapsed"]]
say(
    "Along the path, weight moves to groups with few test examples, which widens the bands, and to "
    "groups with none, which no band can show. The accuracy at the far end describes only the "
    f"{end['covered']:.0%} of $q$ that lies on groups with a test example. "
    + (f"The warning first comes at $\\beta = {flagged[0]:g}$." if len(flagged) else "")
)

# %% [markdown]
# ## What the intervals leave out
#
# They answer one question: how would the estimate vary with another test set? They do not cover
# another training set, which the spread across folds hints at. Unless the study has a group column,
# they treat examples as independent, so several photos of one person count as several. And two
# overlapping intervals do not show that two rules tie, since both are scored on the same examples
# and tend to err together.
#
# ## Summary
#
# - A shifted accuracy reweights one test set, so it can rest on very few examples. The effective
#   size says how many.
# - The interval counts each example once, however many seeds have answered it. The spread across
#   seeds is no substitute.
# - No interval covers groups that have no test example. So read the warning, and the share of the
#   shift that was tested.
# - The path $q \propto p^{1-\beta}$ reaches harsh shifts that the authors' recipe does not, once
#   there are many groups.
#
# ## Exercises
#
# **1.** A shift puts all its weight on one group, which has 12 test examples. What is the effective
# sample size? What is it after pooling 20 seeds?
#
# ```{admonition} Solution
# :class: dropdown
# Twelve equal weights give $n_\text{eff} = 12$. More seeds tell us more about the training method,
# but it is still tried on twelve examples.
# ```
#
# **2.** Show that in a large test set $n / n_\text{eff}$ tends to $\sum_c q(c)^2 / p(c)$. How many
# examples does the opening example need, to be worth 400?
#
# ```{admonition} Solution
# :class: dropdown
# The mean weight tends to $\sum_c p \cdot q/p = 1$, and the mean squared weight to
# $\sum_c p \cdot (q/p)^2$. Here that is $0.25/0.96 + 0.25/0.04 = 6.51$, so about 2,600 are needed.
# Collecting 200 of each class would do as well.
# ```
#
# **3.** Can the effective size be large while the estimate is worthless?
#
# ```{admonition} Solution
# :class: dropdown
# Yes. Put 99% of $q$ on a group with no test example, and spread the rest as $p$ is. Every example
# has the same weight, so $n_\text{eff} = n$, and the estimate is the unshifted accuracy. That is
# why the warning also looks at the share of $q$ that has examples.
# ```
