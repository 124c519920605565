# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {seeds: 2}
# ---

# %% tags=["parameters"]
study: str = "yeast"  # one of the book's studies, a study file, or a study's folder
pair: list[str] = []  # its tasks; empty means the study's first pair
main: str = ""  # the main task that leads; empty means the pair's first
methods: list[str] = []  # empty means all that the study has
seeds: int | None = None  # at most so many runs; None means all
alphas: list[float] = []  # empty means the study's own grid
recompute: bool = False  # train a recorded study again, from its data

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals())

# %% tags=["remove-input"]
import shlex

import numpy as np
import pandas as pd

from mtlbook import InputError, figures, gmtl, studies
from mtlbook.publish import escape, say, show, show_table

opened = studies.load(study, seeds=seeds, recompute=recompute)
runs = None if seeds is None else min(seeds, opened.seeds)
results = opened.results(pair, methods=methods, seeds=runs, alphas=alphas)
roles = results.roles(main)
advice = {task: results.recommend(task) for task in roles}
chosen = {
    task: figures.method_name(own.method)
    + ", the runs' commonest choice" * (len({*own.methods}) > 1)
    for task, own in advice.items()
}
spread = f"one standard deviation across {results.spread}"
if len(results.seeds) == 1:
    spread = "absent, since one run has no spread"
say(f"# Report on {escape(opened.name)}: {escape(' × '.join(results.tasks))}")

# %% [markdown]
# Generative multitask learning (GMTL; Makino et al., 2022) subtracts $\alpha \log p(y, y')$ from a
# model's scores, where $p(y, y')$ is how often the labels occur together in training. A larger
# $\alpha$ protects against a *shift* in those frequencies, and costs some accuracy if there is
# none. The *main* task is the one that is scored. A.4 to A.8 in the headings are the sections of
# that paper's appendix which make the same analyses, on its own data.
#
# NPS (no parameter sharing) trains a network for each task, STN (a shared trunk network) shares one
# between the tasks, and CSN (a cross-stitch network) lets separate networks mix. The *joint head*,
# which is not in the appendix, has one softmax over all combinations of labels.
#
# ## Recommendation

# %% tags=["remove-input"]
for task in roles:
    say("\n- " + "\n  - ".join(map(escape, str(advice[task]).splitlines())))
by_budget = results.goal == "accuracy"
rule = (
    "The budget is the accuracy that may be lost with no shift"
    if by_budget
    else "*Calibrated* outputs are corrected to fit the validation labels"
)
say(
    f"This is for {escape(results)}. Only validation rows have a say, and each run chooses "
    f"on its own rows. {rule}, and a point is "
    "one percentage point. A gain is accuracy above that of $\\alpha = 0$. These gains are "
    "averages over simulated shifts, and one shift can lose."
)
doubts = [note.removeprefix("Warning: ") for note in opened.notes if note.startswith("Warning: ")]
doubts = [doubt[0].upper() + doubt[1:] for doubt in doubts]
for caution in dict.fromkeys(doubts + [line for task in roles for line in results.cautions(task)]):
    say(f"**Warning.** {escape(caution)}")

# %% [markdown]
# ## On the test rows
#
# A *group* is one combination of labels. *Balanced* accuracy is the mean of the classes' recalls.
# AUROC is the chance that an example of a class scores above one of another.

# %% tags=["remove-input"]
try:
    measures = opened.measures(pair)
except InputError:  # a recording in format 1
    measures = pd.DataFrame(columns=["main"])
recipe = opened.provenance.get("recipe", {})
thumbnails = opened.inputs == ["Images."] and not recipe.get("frozen")
for task, own in measures.groupby("main", sort=False):
    advised, is_subset = (
        own["method"] == advice[task].method,
        len(results.methods) < len(opened.methods),
    )
    networks = own["method"].isin([*opened.methods, *["recommended"] * is_subset])
    lead = own[~networks | (advised & (is_subset | (own["rule"] == "one-task")))]
    same_mix = results.scorer(task).mix is None
    show_table(
        figures.measure_table(lead[lead["measure"] != "no-shift"] if same_mix else lead),
        f"**{escape(task)}**, in per cent with 95% intervals, over all the study's runs. The "
        "rivals had the same rows: adjusting this task alone, always giving one answer, and any "
        "plain models of scikit-learn."
        + " Those saw only 16 × 16 thumbnails, so beating them says little." * thumbnails
        + " The task alone is adjusted at α = 1, with no budget." * by_budget
        + " Only the column with no shift is weighted to the training mix." * (not same_mix)
        + " The runs chose different networks, and only one of those is adjusted alone."
        * (len({*advice[task].methods}) > 1),
    )
    parts = figures.measure_table(own[own["method"] == "recommended"], parts=True)
    show_table(
        parts.head(24),
        f"Each class and group for **{escape(task)}**."
        + " This model was chosen among all of the study's methods." * is_subset
        + (" These are the first 24; `measures.csv` has all." if len(parts) > 24 else ""),
    )

# %% tags=["remove-input"]
meanings = {
    "accuracy": "accuracy at α = 0, with no shift",
    "constant": "accuracy of the best constant, the commonest training class",
    "cost": "cost with no shift",
    "harshest_gain": "gain under the harshest shift",
    "gain": "gain over all shifts",
    "goal_before": f"{results.goal}, at α = 0",
    "goal_after": f"{results.goal}, as recommended",
}
checked = pd.concat({task: results.on_test_rows(task) for task in roles}, axis=1)
checked = checked.loc[[name for name in meanings if name in checked.index]].rename(meanings)
show_table(
    (100 * checked).map("{:z.1f}".format, na_action="ignore").fillna("not measured"),
    "Every figure of the recommendation, in per cent or points. The rows that make a choice tend "
    "to flatter it, so trust the test columns. Advice not to adjust spends nothing.",
)

# %% [markdown]
# ## The data

# %% tags=["remove-input"]
say(f"**{escape(opened.name)}** has {opened.rows:,} rows. {escape(opened.about)} The inputs are:")
say("\n".join(f"- {escape(line)}" for line in opened.inputs))
if notes := [note for note in opened.notes if not note.startswith("Warning: ")]:
    say("\n".join(["Notes on reading it:", "", *(f"- {escape(note)}" for note in notes)]))
if results.recorded:
    say(
        "**These results are recorded:** the networks were trained once, and their counts of right "
        "answers were kept. The last section says how."
    )

# %% tags=["remove-input"]
show(
    figures.joint_table(results.prior, results.tasks, results.classes),
    f"How often the labels of {escape(' and '.join(results.tasks[:2]))} occur together in "
    "training, after smoothing.",
)

# %% [markdown]
# Shifts are simulated by drawing new label frequencies $q$ and weighting the test rows to match.
# Their severity is the weighted rank correlation $\tau$ between $q$ and the table above: *mild*
# down to 0.5, *moderate* down to 0, *strong* down to $-0.5$, and *severe* below that.

# %% tags=["remove-input"]
bins = pd.concat({task: results.scorer(task).severities for task in roles}, names=["main"])
bins = bins.reset_index("main").reset_index(drop=True)
shared = len(bins.drop(columns="main").drop_duplicates()) == bins["severity"].nunique()
shown = bins[bins["main"] == roles[0]].drop(columns="main") if shared else bins
sizes = shown["effective_size"].map("{:,.0f}".format, na_action="ignore")
shown = shown.round(2).assign(effective_size=sizes)
show_table(
    shown.rename(columns=lambda name: name.replace("_", " ").replace("tau", "τ")),
    "The number of shifts of each severity, and their medians. Total variation is the share of "
    "probability moved. The effective size is how many test examples an estimate is worth, each "
    "counted once. The last column is the share of $q$ on groups that have a test example."
    + " Rows that had to stay together count as independent here, but not in the intervals."
    * (results.tally.design_effects is not None),
)

# %% tags=["remove-input"]
if results.scorer(roles[0]).harshest == "none":
    say("**No shift has a severity.** All groups are equally common, so there is no $\\tau$.")
if len(thin := bins[bins["effective_size"] < 30]):
    say(
        f"**Read with care:** at severity {', '.join(thin['severity'].unique())}, a typical "
        "estimate is worth fewer than 30 test examples."
    )
if bins["covered"].min() < 0.9:
    say(
        f"**Some groups are untested.** At the worst severity, a typical shift puts "
        f"{1 - bins['covered'].min():.0%} of its weight on groups with no fully labelled test "
        "example. The estimates say little about those."
    )

# %% [markdown]
# ## Accuracy with no shift (A.4)

# %% tags=["remove-input"]
accuracy = results.in_distribution()
show_table(
    accuracy.round(3),
    f"Test accuracy at $\\alpha = 0$, under the training mix. The column sd is {spread}. The "
    "last column is the accuracy of always answering the commonest training class.",
)

# %% tags=["remove-input"]
for task, own in accuracy.groupby("main", sort=False):
    if own["accuracy"].max() <= own["majority"].max():
        say(f"**No method beats the commonest class on {escape(task)}.**")

# %% tags=["remove-input"]
paper = gmtl.paper_tables()
paper = paper[paper["data"] == opened.name.replace("-", "_")].drop(columns="data")
theirs = paper.rename(columns={"accuracy": "the paper's accuracy", "spread": "the paper's ±"})
beside = accuracy.drop(columns="majority").merge(theirs, on=["main", "auxiliary", "method"])
if len(beside):
    show_table(
        beside.assign(difference=beside["accuracy"] - beside["the paper's accuracy"]).round(3),
        "This study beside Tables 1 to 4 of Makino et al. (2022), who do not define their ±.",
    )

# %% [markdown]
# ## Does shift raise or lower accuracy? (A.5)
#
# A shift changes only how much each group counts. Harsh shifts favour rare groups, so accuracy
# falls if those are hard, and rises if they are easy.

# %% tags=["remove-input"]
recommended = pd.DataFrame(
    [(task, advice[task].method) for task in roles], columns=["main", "method"]
)
show(
    figures.cell_accuracies(results.cell_accuracies().merge(recommended), roles),
    "Test accuracy in each group at $\\alpha = 0$, for each task's commonest advised method. "
    "Each disc is one "
    f"combination of ({escape(', '.join(results.tasks))}), and its area is its weight under the "
    "harshest shifts.",
)

# %% tags=["remove-input"]
diagnosis = recommended.merge(results.diagnose()).query("alpha == 0")
outcomes = 100 * diagnosis.groupby("main", sort=False)[["mirror_edge", "change"]].mean().dropna()
for task, (forecast, change) in outcomes.iterrows():
    if advice[task].harshest == "none":
        continue
    say(
        f"For **{escape(task)}**, turning the label frequencies upside down changes validation "
        f"accuracy by {forecast:+.1f} points. The harshest simulated shifts change test "
        f"accuracy by {change:+.1f}, as a mean over runs."
        + " Both are rises, as in the paper's anomalous task."
        * bool(min(forecast, change) > 0)
    )

# %% [markdown]
# ## Choosing α within a budget (A.6)
#
# Each run takes the largest $\alpha$ that loses no more than the budget on its validation rows.
# That is the paper's rule.

# %% tags=["remove-input"]
say(
    "The recommendation above keeps a margin for luck, so its α is usually smaller."
    if by_budget
    else f"**From here on, this page is about plain accuracy, and not your goal, {results.goal}.** "
    "The recommendation above follows another rule, and can spend far more."
)
budgeted = results.within_budget(sorted({0.0, 0.01, results.budget, 0.05}))
show(
    figures.budget_curves(budgeted, roles),
    f"Test accuracy against severity. The band, for the largest budget, is {spread}.",
)

# %% tags=["remove-input"]
tested = recommended.merge(budgeted[budgeted["budget"] == results.budget].dropna(subset="accuracy"))
for task, own in tested.groupby("main", sort=False):
    changes = ", ".join(f"{100 * row.gain:+.1f} ({row.severity})" for row in own.itertuples())
    say(
        f"For **{escape(task)}** with {chosen[task]}, the "
        f"{100 * results.budget:g}-point budget changes test accuracy by these points: {changes}."
    )

# %% [markdown]
# ## The best α for each severity (A.7)
#
# This is an **oracle**: $\alpha$ is chosen on the test rows that then score it. It shows what was
# there to be had, and is not a recommendation.

# %% tags=["remove-input"]
show(
    figures.oracle_curves(results.oracle(), roles),
    "Left: test accuracy at the oracle's $\\alpha$ (solid), and at $\\alpha = 0$ (dashed, with "
    "hollow markers). Right: that $\\alpha$.",
)

# %% [markdown]
# ## The whole range of α (A.8)

# %% tags=["remove-input"]
sweep = results.sweep()
for task in roles:
    show(
        figures.alpha_sweeps(sweep, task),
        f"Test accuracy against $\\alpha$ with {escape(task)} as main task, in a row for each "
        f"network. Bands are {spread}.",
    )

# %% [markdown]
# ## Beyond the paper
#
# This section is ours, and no part of the appendix. Part III of the book explains it.

# %% tags=["remove-input"]
task, network = roles[0], advice[roles[0]].method
extra = {
    name: opened.table(name, pair, method=network, main=task)
    for name in ("intervals", "rules", "budget", "adaptation", "reversal")
}
say(
    f"It covers **{escape(task)}** with {chosen[task]}, over all of the study's runs and "
    "its own grid of $\\alpha$."
)
show_table(
    figures.interval_table(extra["intervals"]),
    "Test accuracy in per cent, with a 95% interval that counts each test example once. Accuracy, "
    "$\\tau$ and total variation are means over a severity's shifts, but the effective size is "
    "that of one typical shift. A warning means that it is below 30, or that over a tenth of $q$ "
    "is untested.",
)
rules = extra["rules"][extra["rules"]["alpha"] == extra["rules"]["alpha"].max()]
names = {
    "paper": "GMTL (product of heads)",
    "summed": "other tasks summed out",
    "joint_argmax": "joint head",
    "joint_summed": "joint head, summed",
    "one_task": "main task alone",
}
show_table(
    (100 * rules.set_index("severity")[list(names)].dropna(axis=1)).round(1).rename(columns=names),
    f"Test accuracy in per cent under other rules, at $\\alpha = {rules['alpha'].max():g}$. Where "
    "the last column is as high as the first, the gain does not need an auxiliary task. The last "
    "row makes all groups equally common.",
)

# %% tags=["remove-input"]
choices = extra["budget"][np.isclose(extra["budget"]["budget"], results.budget)]
choices = choices.groupby("search")["alpha"].mean()
say(
    f"With no grid, the budget allows $\\alpha = {choices['exact']:.2f}$ on average, against "
    f"{choices['grid']:.2f} on the grid. If inputs come in batches, $\\alpha$ need not be guessed: "
    "`mtlbook predict --adapt` estimates the label frequencies from the batch. That can lose, "
    "above all with few validation rows for each combination of labels, so ask `mtlbook evaluate` "
    "first."
    + " **Adapting gives up your goal:** rare classes and groups can fare far worse."
    * (not by_budget)
)
show(
    figures.adaptation_by_severity(extra["adaptation"], 500),
    "Accuracy on unlabelled batches of 500, resampled from test rows. Dotted lines are oracles. "
    "Each severity has few batches, so its level is noisier than in the tables above.",
)
trial = extra["adaptation"].set_index(["batch_size", "severity"])
adapted, how = ("adapted", "adapting") if "adapted" in trial else ("em", "EM, an older method,")
for size in (500, 50):
    calm, harsh = trial.loc[size].iloc[0], trial.loc[size].iloc[-1]
    say(
        f"With batches of {size} at the harshest severity ({harsh.name}), {how} scores "
        f"{harsh[adapted]:.1%} and the budget heuristic {harsh['budget']:.1%}. α = 0 has "
        f"{harsh['alpha_0']:.1%}, and always giving the shift's commonest class, which one would "
        f"have to know, {harsh['commonest']:.1%}. With no shift, "
        f"the first changes accuracy by {100 * (calm[adapted] - calm['alpha_0']):+z.1f} points. "
        f"A shifted batch holds about {harsh['distinct_in_batch']:.0f} distinct examples."
    )

# %% [markdown]
# The sliders move $\alpha$ and the shift $q \propto p^{1-\beta}$: none at $\beta = 0$, uniform at
# 1, and reversed at 2. The solid line is the accuracy under that shift, with its 95% interval. The
# dashed line is the accuracy with no shift.

# %% tags=["remove-input"]
figures.shift_slider(extra["reversal"])

# %% [markdown]
# ## How these results were made

# %% tags=["remove-input"]
facts = pd.json_normalize(opened.provenance, sep=": ").iloc[0].dropna()
values = [", ".join(map(str, np.atleast_1d(value))) for value in facts]
show_table(
    pd.DataFrame({"what": facts.index, "value": values}),
    "The data's digest, the code, the settings and the hardware. The recipe is listed whole, with "
    "any settings that this kind of network does not use.",
)

# %% [markdown]
# ## What to run next
#
# With this study's folder as `DIR`, first ask whether your new examples have shifted. The answer
# names the rule to use on them. Then label them.

# %% tags=["remove-input"]
others = [escape(" × ".join(tasks)) for tasks in opened.pairs if tasks != results.tasks]
which = " --tasks TASKS" * bool(others)
say(
    f"```sh\nmtlbook evaluate DIR NEW{which}\nmtlbook predict DIR NEW{which} --out answers.csv\n```"
)
if others:
    say(
        f"`TASKS` is this page's pair: {escape(shlex.join(results.tasks))}. Without it, a task is "
        "answered by the first pair that has it. The other pairs have pages of their own: "
        f"{'; '.join(others)}."
    )
