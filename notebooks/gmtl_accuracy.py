# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small:
#       seeds: 2
#       summary: [waterbirds, street-photos, fashion-products, garments-binary, garments, yeast]
# ---

# %% [markdown]
# # Accuracy with no shift
#
# Before asking how a model behaves under shift, ask whether it has learnt anything, and whether
# training two tasks together beats training them apart. Appendix A.4 of the GMTL paper (Makino et
# al., 2022) answers with four small tables. This chapter makes tables of the same kind, and then
# asks how much they can tell us.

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
from scipy.special import stdtrit

from mtlbook import figures, gmtl, studies
from mtlbook.publish import claim, confirm, escape, say, show, show_table

# %% [markdown]
# ## Four ways to learn two tasks
#
# A network passes its input $x$ through a few *stages*, and a last layer, the *head*, turns the
# result into probabilities. The methods differ in which of these the two tasks share.

# %% tags=["hide-input"]
figure, axes = figures.subplots(1, 4, height=2.9)
ONE, TWO, BOTH = {0: "stage"}, {-1: "stage", 1: "stage"}, {-1: "$p(y|x)$", 1: "$p(y'|x)$"}
DESIGNS = {
    "nps": ("NPS\nshares nothing", TWO, BOTH),
    "stn": ("STN\nshares the stages", ONE, BOTH),
    "csn": ("CSN\nlearns to mix", TWO, BOTH),
    "joint-head": ("Joint head\nshares everything", ONE, {0: "$p(y, y'|x)$"}),
}
for ax, (name, (title, stage, top)) in zip(axes, DESIGNS.items(), strict=True):
    levels, color = [{0: "$x$"}, stage, stage, top], figures.color(name)
    for height, level in enumerate(levels):
        for place, text in level.items():
            fill = (color, 0.2) if level is stage else "white"
            box = {"boxstyle": "round,pad=0.4", "fc": fill, "ec": color if height else "white"}
            ax.text(place, height, text, ha="center", va="center", size=10, bbox=box)
            for below in levels[height - 1] if height else ():
                crosses = below * place < 0
                if name == "csn" or not crosses:
                    arrow = {"arrowstyle": "->", "color": color if crosses else "0.3"}
                    ends = (place - 0.3 * place * crosses, height - 0.2), (below, height - 0.8)
                    ax.annotate("", *ends, arrowprops=arrow)
    ax.set(title=title, xlim=(-2.1, 2.1), ylim=(-0.2, 3.3))
    ax.set_axis_off()
show(figure, "The four networks, from the input at the bottom to the heads at the top.")

# %% [markdown]
# - **NPS**, no parameter sharing, trains a separate network for each task.
# - **STN**, a shared trunk network, has one set of stages and two heads, whose losses are added.
# - **CSN**, a cross-stitch network, takes the two trained NPS networks, joins them, and trains on.
# - **The joint head** has one softmax over every combination of the two labels. It is not in the
#   appendix, so we leave it out of this chapter's tables. [Part III](beyond_rule.ipynb) uses it.
#
# CSN's crossing arrows are its *stitches*. After every stage, let $h_k$ and $h'_k$ be the two
# networks' activations in channel $k$. Each network goes on with a mixture of the two:
#
# $$
# \begin{pmatrix} \tilde h_k \\ \tilde h'_k \end{pmatrix}
# = M_k \begin{pmatrix} h_k \\ h'_k \end{pmatrix},
# \qquad M_k \text{ starts at } \begin{pmatrix} 0.9 & 0.1 \\ 0.1 & 0.9 \end{pmatrix} .
# $$
#
# So activations of 2 and 0 at first become 1.8 and 0.2. Every stage and channel has its own matrix.
# Its four entries are learnt like any other weight, and its rows need not keep summing to 1. NPS
# and CSN follow the authors' code. The appendix only names STN, so ours is a reconstruction.
#
# ## With no shift, α is 0
#
# One task is the *main* task: its validation loss decides when training stops, and only its
# accuracy is reported. The other is *auxiliary*. Each task takes its turn as the main one.
#
# With no shift expected, A.4 sets $\alpha = 0$. The prior then drops out of the score, and the
# maximum of a sum of two separate terms is found term by term:
#
# $$
# \max_{y, y'} \big[ \log p(y \mid x) + \log p(y' \mid x) \big]
# = \max_{y} \log p(y \mid x) + \max_{y'} \log p(y' \mid x) .
# $$
#
# So NPS at $\alpha = 0$ is plain single-task learning, and is the baseline for the other two.

# %%
study = studies.with_tasks(study, [*pair, main])
gathered = studies.gather(
    study, pair, summary, methods=methods, seeds=seeds, alphas=alphas, recompute=recompute
)
results = gathered[0]
roles = results.roles(main)


rng = np.random.default_rng(0)
heads = [np.log(rng.dirichlet(np.ones(3), size=1000)) for _ in range(2)]
at_zero, at_one = gmtl.predict(heads, rng.dirichlet(np.ones(9)).reshape(3, 3), [0, 1])[:, :, 0]
alone = heads[0].argmax(axis=1)
confirm(r"At $\alpha = 0$ the auxiliary head changes no answer", at_zero, alone, wrong=at_one)
data = escape(", ".join(dict.fromkeys(each.study for each in gathered)))
same = [
    (each.correct("nps", task) == each.correct("nps", task, rule="one-task"))[:, 0].all()
    for each in gathered
    for task in each.tasks * ("nps" in each.methods)
]
measured = "NPS and the main task's network alone get as many right, in every run and group, on"
measured += f" {sum(same)} of {len(same)} main tasks."
claim("gmtl-nps-single-task", studies.verdict(same), measured, data)

# %% [markdown]
# ## What accuracy hides
#
# Suppose that 20 birds in 100 are waterbirds. A model that never looks at the photo and always says
# "landbird" is right 80 times. A model that finds 12 of the 20, and raises 2 false alarms, is right
# $12 + 78 = 90$ times. Ninety per cent sounds good, yet it misses two waterbirds in five.
#
# Accuracy is a mean of the classes' own accuracies, weighted by how common they are:
#
# $$
# \text{accuracy} = \sum_y p(y)\, \text{accuracy}(y)
# = 0.8 \cdot \tfrac{78}{80} + 0.2 \cdot \tfrac{12}{20} = 0.90 .
# $$
#
# So our tables have a column that the paper's lack: the accuracy of always answering the *majority*
# class of the training rows, which is the best constant answer when nothing shifts.
#
# ## One pair in full
#
# Unless you choose another study, [Waterbirds](gmtl_waterbirds.ipynb) leads this chapter and the
# next four. Its two tasks are to name the bird and the background, which nearly always match.

# %%
say(f"The leading pair is **{escape(results)}**. Here is how often its labels occur together.")
if results.scorer(roles[0]).mix is not None:
    say(
        "Its test rows have another mix of labels. We [weight them](gmtl_shift.ipynb) back to this "
        "one, so *no shift* always means the training mix."
    )

# %% tags=["hide-input"]
show(
    figures.joint_table(results.prior, results.tasks, results.classes),
    f"The training prior $p(y, y')$ of {escape(results)}, after smoothing.",
)

# %% [markdown]
# A *run* is one training of one method. A data set with a test set of its own gets several runs
# that differ in their seed. A small one without is cut into five folds, and each run tests on
# another fold. The spread across folds tends to be larger, because the test examples change
# as well as the network. `results` holds a pair's runs, and `in_distribution` scores them.

# %%
own = results.in_distribution()


# %% tags=["hide-input"]
def as_in_the_paper(table, spread, index):
    """One row for each main task, one column for each method, and mean ± spread in each place."""
    signs = table[spread].map(lambda value: "" if np.isnan(value) else f" ± {value:.3f}")
    cells = table.assign(text=table["accuracy"].map("{:.3f}".format) + signs)
    cells["text"] = cells["text"].str.replace(" ", "\N{NO-BREAK SPACE}")
    wide = cells.pivot_table("text", index, "method", aggfunc="first", sort=False)
    return wide.rename(columns=figures.method_name).rename_axis(columns=None).reset_index()


spread = f"mean ± standard deviation across {results.spread}"
spread = spread if len(results.seeds) > 1 else "one run, so there is no spread"
show_table(
    as_in_the_paper(own.round({"majority": 3}), "sd", ["main", "auxiliary", "majority"]),
    f"Test accuracy of {escape(results)}: {spread}.",
)

# %% [markdown]
# ## Is a difference real?
#
# It is tempting to see whether two ± ranges overlap. That wastes information. The methods of one
# run share their luck: they face the same test rows, and CSN starts from that run's NPS networks.
# Shared luck cancels in a *difference*, so subtract first, and take the spread afterwards.
#
# With $n$ runs whose differences have the standard deviation $s$, a 95% interval reaches
# $t\, s / \sqrt n$ to each side of their mean, where Student's $t$ is 2.78 for five runs. Seeds all
# share one test set, so we add the sampling error of the answers that changed on it. Folds already
# differ by such luck, so for them we take the larger of the two errors. Two networks that tie on
# $r$ rows may still differ on $3/r$ of all examples, so no margin between methods is less.
#
# The next chapters use such intervals too. A statement is *true* if it holds over the whole
# interval, *false* if it holds nowhere in it, and otherwise *open*.


# %% tags=["hide-input"]
def leads(each):
    """Each method's lead over NPS with no shift. `wide` makes all tasks' intervals hold at once."""
    rows, found = each.in_distribution().assign(runs=len(each.seeds)), []
    together = 1 - 0.05 / sum(len(other.tasks) for other in gathered)
    if "nps" not in each.methods:
        return rows.assign(lead=np.nan, margin=np.nan, wide=np.nan)
    for task, name in zip(rows["main"], rows["method"], strict=True):
        changed = (each.correct(name, task) - each.correct("nps", task))[:, 0]
        found.append(
            [
                *studies.change_interval(each, task, changed),
                studies.change_interval(each, task, changed, together)[1],
            ]
        )
    lead, margin, wide = 100 * np.array(found)[:, :, 0].T
    sizes = {task: each.scorer(task).severities["effective_size"][0] for task in each.tasks}
    least = 300 / rows["main"].map(sizes).to_numpy()  # in points: the rule of three
    margin, wide = np.maximum(margin, least), np.maximum(wide, least)
    if len(each.seeds) == 1:  # methods also differ by the luck of training, which one run hides
        margin = wide = np.nan
    return rows.assign(lead=lead, margin=margin, wide=wide)


rivals = leads(results).query("method != 'nps'").dropna()
for row in rivals[rivals["main"] == roles[0]].itertuples():
    outcome = "settles" if abs(row.lead) > row.margin else "leaves open"
    say(
        f"On {escape(row.main)}, {figures.method_name(row.method)} minus NPS is {row.lead:+z.2f} ± "
        f"{row.margin:.2f} points, which {outcome} which is better."
    )

# %% [markdown]
# ## Every pair
#
# One pair can mislead, so each chapter also looks at all of them. These are the book's
# [data sets](../book/manual/data-sets.md). A *live* study is trained when the book is built, or is
# your own. A *recorded* one was trained once, and its counts of right answers were kept.
#
# | Study | Kind | Data | Network |
# |---|---|---|---|
# | waterbirds | recorded | A bird and its background, confounded on purpose | Frozen DINOv2-small |
# | waterbirds-resnet18 | recorded | The same photos | Frozen ResNet-18 |
# | street-photos | recorded | What people wear: a weakly dependent contrast | Frozen DINOv2-small |
# | waterbirds-fine-tuned | recorded | Waterbirds again, in small photos | Fine-tuned ResNet-18 |
# | fashion-products | recorded | Article and colour, in part of Kaggle's set | Frozen ResNet-18 |
# | adult | live | Income and sex, from a census table | Small MLP |
# | garments, garments-binary | live | Two garments that share a hidden cause | Small ConvNet |
# | yeast | live | Functional classes of genes, from measured features | Small MLP |
#
# A *frozen* network only turns each photo into features. The three methods are small networks on
# top, so they have less to share than the paper's do. The two studies that repeat another's photos
# stay out of the summaries, and their reports are in the [gallery](../book/gallery.md).

# %% tags=["hide-input"]
everything = studies.stack(gathered, leads)
show(
    figures.accuracy_overview(everything),
    "Left: test accuracy of every main task, with its auxiliary task in brackets. Right: the other "
    "methods' differences from it. Bars reach one standard deviation of a method's runs.",
)
by_task = everything.groupby("case")["accuracy"]
span = 100 * (by_task.max() - by_task.min())[by_task.size() > 1]
apart = (
    " The choice of network needs a finer scale: a task's best and worst methods are a "
    f"median of {span.median():.1f} points apart, and at most {span.max():.1f}."
)
say(
    "The long grey lines belong to tasks on which a network learns much that the majority class "
    f"lacks.{apart if len(span) else ''}"
)
folded = ", ".join(dict.fromkeys(each.study for each in gathered if each.spread == "folds"))
named = everything.round({"majority": 3}).assign(task=everything["case"])
show_table(
    as_in_the_paper(named, "sd", ["task", "majority"]),
    "The same accuracies: mean ± standard deviation across seeds"
    + (f", or across folds for {escape(folded)}." if folded else "."),
)

# %% [markdown]
# ## Does sharing help?
#
# A.4 makes three claims, which we judge by each method's lead over NPS.
#
# - *Single-task learning is strong* on a task if neither STN nor CSN leads by more than a point.
# - *CSN is better on most tasks* if its interval lies above zero on more than half of them. That
#   fails if it lies at or below zero on at least half.
# - *STN is mixed* if it clearly helps one task and clearly harms another. Among so many tasks,
#   chance alone could do that, so here we widen the intervals until they all hold at once. It fails
#   if they rule out, on every task, a help of half a point, or else a harm of that size.

# %%
stn, csn = (everything.query("method == @m").dropna(subset="lead") for m in ("stn", "csn"))
both = pd.concat([stn, csn]).groupby("case").filter(lambda rows: len(rows) == 2)
near = (both["lead"] + both["margin"] <= 1).groupby(both["case"]).all()
beaten = (both["lead"] - both["margin"] > 1).groupby(both["case"]).any()
verdict, strong = studies.judge(near, beaten, "main tasks")
strong = f"Is NPS within a point of the best of the three methods? That is {strong}."
claim("gmtl-single-task-strong", verdict, strong, data)


def settle(rows, holds, fails):
    verdict = "holds" if holds else "does not hold here" if fails else "no clear evidence"
    return verdict if len(rows) else "not testable here"


ahead, not_ahead = csn["lead"] > csn["margin"], csn["lead"] + csn["margin"] <= 0
_, words = studies.judge(ahead, not_ahead, "main tasks")
better = f"Is CSN ahead of NPS? That is {words}. Without the intervals, it is "
better += f"ahead on {(csn['lead'] > 0).sum()}."
verdict = settle(csn, ahead.mean() > 0.5, not_ahead.mean() >= 0.5)
claim("gmtl-csn-usually-better", verdict, better, data)

low, high = stn["lead"] - stn["wide"], stn["lead"] + stn["wide"]
mixed = f"Of {len(stn)} main tasks, STN clearly helps {(low > 0).sum()} and clearly harms "
mixed += f"{(high < 0).sum()}."
measured = f"{mixed} Without the intervals, it is ahead of NPS on {(stn['lead'] > 0).sum()} and "
measured += f"behind on {(stn['lead'] < 0).sum()}."
verdict = settle(stn, low.max() > 0 > high.min(), (high < 0.5).all() or (low > -0.5).all())
claim("gmtl-stn-mixed", verdict, measured, data)
say(f"{strong}\n\n{better}\n\n{measured}")

# %% [markdown]
# ## The paper's tables
#
# These are **the paper's own figures, on other data**, from ResNet-50s fine-tuned on a GPU. They
# cannot be compared with ours number for number. What can be compared is the pattern: which method
# leads, and by how much.

# %% tags=["hide-input"]
paper = gmtl.paper_tables()
show_table(
    as_in_the_paper(paper, "spread", ["table", "main", "auxiliary"]),
    "From Makino et al. (2022), not computed here. Tables 1 to 3 are on Attributes of People, and "
    "Table 4 on Taskonomy. The appendix does not define its ±.",
)

# %%
printed = paper.pivot(index=["table", "main"], columns="method")
margin = printed["accuracy", "csn"] - printed["accuracy", "nps"]
clear = margin > printed["spread", "csn"] + printed["spread", "nps"] + 1e-9
say(
    f"In the paper, CSN is ahead of NPS in {(margin > 0).sum()} of {len(margin)} rows, by "
    f"{100 * margin.mean():.1f} points on average. The ± ranges are apart in {clear.sum()}."
)
ours = everything.assign(data=everything["study"].str.split().str[0].str.replace("-", "_"))
for name, title in (("attributes_of_people", "attributes"), ("taskonomy", "taskonomy")):
    rows = paper[paper["data"] == name].merge(ours, on=["data", "main", "auxiliary", "method"])
    gap = (rows["accuracy_x"] - rows["accuracy_y"]).abs()
    error = stdtrit(rows["runs"] - 1, 0.975) * rows["sd"] / np.sqrt(rows["runs"])
    verdict, words = studies.judge(gap + error <= 0.02, gap - error > 0.02, "main tasks")
    measured = f"Agreement within two points is {words.replace('main tasks', 'accuracies')}."
    if rows.empty:
        measured = f"Not run. With the data, `mtlbook study {name.replace('_', '-')}` makes them."
    claim(f"gmtl-accuracy-{title}", verdict, measured, data if len(rows) else "none")

# %% [markdown]
# With the paper's data and a GPU, our `paper` recipe trains the same experiments. Do not expect the
# same digits, because it differs from the authors' published code:
#
# | | The authors' code | Our recipe |
# |---|---|---|
# | Learning rate of Taskonomy's scene network | $10^{-5}$ | $10^{-6}$ |
# | Rate of CSN's mixing weights, with scene as the main task | $10^{-5}$ | $10^{-4}$ |
# | Rows with no label | Kept in the batches | Left out |
# | Hence, steps in an epoch on Attributes of People | 51 | 31 to 42 |
# | Resizing a photo | Keeps its aspect ratio | Makes it square |
# | STN's settings | Not published | Those of NPS |
#
# ## Where such a table fails
#
# - **It describes one distribution,** the training mix of labels. Two models with equal accuracy
#   here can be far apart once rare labels become common.
# - **Even our intervals are somewhat narrow.** Folds share most of their training rows. And a study
#   keeps only counts, so two answers that change in opposite ways can cancel unseen.
# - **Rows are not independent either.** A task that is in several pairs has the same NPS network in
#   each, in our tables as in the paper's. Counting wins over rows overstates the evidence.
#
# ## Summary

# %%
say(
    "- NPS shares nothing, STN shares its stages, and CSN learns how far to mix two networks.\n"
    "- At $\\alpha = 0$, NPS is single-task learning. Read any accuracy beside the majority's.\n"
    "- Compare two methods by their difference in each run, and give it an interval.\n"
    f"- CSN is clearly ahead of NPS on {ahead.sum()} of {len(csn)} main tasks. {mixed}"
)

# %% [markdown]
# ## Exercises
#
# **1.** The model above is right on 12 of 20 waterbirds and 78 of 80 landbirds. What is its
# accuracy on a coast where half of all birds are waterbirds? And that of always saying "landbird"?
#
# ```{admonition} Solution
# :class: dropdown
# Only the weights change: $\frac12 \cdot \frac{78}{80} + \frac12 \cdot \frac{12}{20} \approx 0.79$,
# against $0.5$. A lead of 10 points has become one of 29, although the model has lost 11.
# ```
#
# **2.** A test set has 4,000 examples, and a model's accuracy is 0.9. Five seeds give a standard
# deviation of 0.002. How far might that 0.9 be from the model's true accuracy?
#
# ```{admonition} Solution
# :class: dropdown
# The sampling error of one test set is $\sqrt{0.9 \cdot 0.1 / 4000} \approx 0.005$, more than twice
# the spread across seeds. All five seeds saw the same examples, so no number of seeds reveals it.
# ```
#
# **3.** Which stitch matrix makes CSN the same as NPS? Which makes it most like STN?
#
# ```{admonition} Solution
# :class: dropdown
# The identity keeps the networks apart. With $\frac12$ in every entry they get the same activations
# after each stage, so both heads read one set of features.
# ```
