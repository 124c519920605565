# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {size: 10, training_problems: 3, validation_problems: 1, words: 500}
# ---

# %% [markdown]
# # Learning to choose Ω
#
# Every row of [Table 1](l2mt_formulation.ipynb) is a guess about how tasks relate. L2MT replaces
# the guess with experience. It looks at past problems, learns to predict how well a covariance
# $\Omega$ will do, and gives a new problem the $\Omega$ with the best prediction. This chapter
# builds that *meta-learner*, and [the next](l2mt_experiment.ipynb) asks whether it wins.
#
# **The learner is a reconstruction.** The supplement names its parts and proves things about them,
# but does not define them. We rebuilt them to fit its symbols and problem (7), so a failure here is
# a failure of our version.

# %% tags=["parameters"]
size: int = 20  # training documents a task; an even number
training_problems: int = 30
validation_problems: int = 6
words: int = 5000
seed: int = 0

# %%
import numpy as np
import pandas as pd

from mtlbook import datasets, figures, l2mt, sources_dir, studies
from mtlbook.publish import check_parameters, claim, confirm, say, show, show_table

check_parameters(globals(), size=2, training_problems=1, validation_problems=1, words=1, seed=0)

# %% tags=["hide-input"]
figure, ax = figures.subplots(height=2.7)
ax.set(xlim=(-0.55, 3.55), ylim=(-0.45, 1.65))
ax.axis("off")
steps = [
    "a new\nproblem|embed each\ntask: E|find the Ω with the\nlowest f(E, Ω)|fit the tasks\nunder Ω",
    "many past\nproblems|try several Ω\non each|note each\nerror|train E and f\nto predict it",
]
for y, (row, when) in enumerate(zip(steps, ["for each new problem", "once"], strict=True)):
    ax.text(-0.45, y + 0.36, when, style="italic")
    for x, text in enumerate(row.split("|")):
        learned = (y, x) in [(0, 1), (0, 2), (1, 3)]
        box = {
            "boxstyle": "round",
            "fc": "white",
            "ec": figures.color("method" if learned else "reference"),
            "lw": 1.5,
        }
        ax.text(x, y, text, ha="center", va="center", bbox=box, fontsize=9)
        if x:
            ax.annotate("", (x - 0.41, y), (x - 0.6, y), arrowprops={"arrowstyle": "->"})
arrow = {"arrowstyle": "->", "color": figures.color("method")}
for x in (1.3, 2.1):
    ax.annotate("", (x, 0.25), (2.8, 0.76), arrowprops=arrow)
show(figure, "L2MT in two stages. What is learnt from past problems is outlined in orange.")

# %% [markdown]
# ## A problem
#
# A *task* tells two newsgroups apart from a few posts. A *problem* is four to eight such tasks,
# drawn at random. `ProblemSampler` turns the posts into tf-idf vectors, which weigh a word by how
# rare it is, and draws problems from them.

# %%
news = datasets.newsgroups()
sampler = l2mt.ProblemSampler.from_classes(news.inputs, news.labels, n_words=words, seed=seed)
example = sampler.draw("validation", 4, size)

# %% tags=["hide-input"]
groups, vocabulary = [name.split(".", 1)[1] for name in news.classes], np.array(news.feature_names)
rarity, rows = np.log(len(news.labels) / (news.inputs > 0).sum(axis=0)), []
for pair, posts in zip(example.pairs, sampler.rows("validation", 4, [size])[1][0], strict=True):
    lean = np.repeat([1, -1], len(posts) // 2) @ (news.inputs[posts] > 0) * rarity
    telling = [", ".join(vocabulary[np.argsort(-side * lean)[:3]]) for side in (1, -1)]
    rows.append([groups[pair[0]], groups[pair[1]], *telling])
show_table(
    pd.DataFrame(rows, columns=["positive", "negative", "words for positive", "for negative"]),
    f"One problem, a task a row, with the words that best part each task's {size} training posts.",
)

# %% [markdown]
# With so few posts, some of those words are accidents. But tasks that share a group, or have
# similar ones, can lend each other evidence. The relation is negative when the shared group is
# positive in one task and negative in the other.
#
# Problems reuse posts, which makes leaks easy. So before any problem is drawn, each post is dealt
# to past, validation or test problems, and within those to training, validation or test rows.

# %%
claim(
    "l2mt-table-2",
    "not testable here",
    f"The table is missing from our text. Our 20 Newsgroups has {len(news.labels):,} documents.",
    "20 Newsgroups",
)

# %% [markdown]
# ## The three parts
#
# **A graph for each task.** Two training examples get $G_{jk} = 1$ if they have the same label,
# $-1$ if they are near neighbours with different labels, and 0 otherwise. Take three points on a
# line, at 0, 1 and 3, with one neighbour each. The last has the other label and its neighbour is
# the second, so $G_{23} = -1$ and $G_{13} = 0$.

# %%
signs = [1, 1, -1]
confirm(
    "the library gives that graph",
    l2mt.task_graph([[0], [1], [3]], signs, n_neighbours=1),
    [[1, 1, 0], [1, 1, -1], [0, -1, 1]],
    wrong=np.outer(signs, signs),  # every pair taken as neighbours
)

# %% [markdown]
# **An embedding.** With a task's examples as the columns of $X$, a small graph network computes
#
# $$
# \begin{aligned}
# H_1 &= \operatorname{ReLU}(L_1^\top X + \beta_1), \\
# H_2 &= \operatorname{ReLU}(L_2^\top X + H_1 G + \beta_2).
# \end{aligned}
# $$
#
# The task's embedding $e$ is the mean of the columns of $H_2$, and $E$ holds the problem's $m$
# embeddings.
#
# **An estimate.** With $K_{jk} = \exp(-\alpha_3^2 \lVert e_j - e_k\rVert^2)$, a covariance scores
#
# $$
# f(E, \Omega) = \operatorname{tr}(\Phi\Omega) + \rho \operatorname{tr}\Omega^2 ,
# $$
#
# where $\Phi = \alpha_1 E^\top E + \alpha_2 K$ and $\rho = \alpha_4$. This is the objective of
# [problem (7)](l2mt_covariance.ipynb), so Theorem 3 finds the best $\Omega$ at once.
#
# ## Training
#
# The *relative error* $o$ of a covariance is its test error divided by that of learning each task
# alone, so below 1 is good. We add one mistake to each, so that the ratio always exists. Training
# lowers $\lvert f - v(o)\rvert$, where the *link* $v(o) = \tanh(\gamma_1 o + \gamma_2)$ is learnt
# too. We multiply $\rho$ and $\Phi$ by $\gamma_1$, so that lower is always better.
#
# `gather_experience` tries twenty covariances on a past problem. They are random variations on the
# *class-mean* covariance, which holds the cosines between the tasks' differences of class means.
# `remedies=()` asks for the learner exactly as described so far, which we call *plain*.


# %%
def gather(pool, count):
    problems = [sampler.draw(pool, index, size) for index in range(count)]
    return [l2mt.gather_experience(p.train, p.test, seed=i) for i, p in enumerate(problems)]


past, held_out = gather("training", training_problems), gather("validation", validation_problems)
plain = l2mt.MetaLearner(remedies=(), seed=seed).fit(past, held_out)

# %%
say(
    f"On held-out problems the loss falls to {min(plain.validation_curve_):.3f}. But does $f$ put "
    "a problem's covariances in the right order? Its rank correlation with the true errors is "
    f"{plain.score(held_out):.2f}, where 0 is chance and 1 is perfect."
)

# %% [markdown]
# ## Why the plain learner collapses
#
# Never judge this learner by its loss. With $\gamma = 0$ and $\alpha = 0$ the loss is zero, and
# nothing is learnt. Training drifts that way. A short training, like this one, tends to give every
# problem the same pattern. After a long one, $\rho$ can be tiny or negative. Theorem 3 then usually
# gives an $\Omega$ of rank 1, which forces all tasks onto the same weights, up to scale.
#
# That is ruinous if the tasks' signs are random, and the embedding cannot see a sign. Swap one
# task's labels: its ideal weights change sign, but the graph records only whether labels agree.

# %%
train = example.train
swapped = l2mt.Problem(train.features, [-train.targets[0], *train.targets[1:]])
improved = l2mt.MetaLearner(epochs=5, seed=seed).fit(past, held_out)
flip = np.where(np.arange(train.n_tasks) == 0, -1, 1)[:, None]
before, after = improved.embed(train), improved.embed(swapped)
moved = plain.embed(swapped) - plain.embed(train)
confirm("the plain embedding ignores a swap", moved, 0, wrong=after - before)  # ours does not

# %% [markdown]
# So perhaps our random signs and tiny tasks are to blame. We gave the plain learner what we believe
# the paper has: 1,000 words, problems that share documents, and 30% of a task's documents to train
# on. We also made the earlier newsgroup of each pair the positive class.

# %% tags=["hide-input"]
recorded = sources_dir() / "data" / "recorded"
tried = pd.read_csv(recorded / "l2mt-plain" / "results.csv")
tried["setting"] = [
    f"{'fixed' if oriented else 'random'} signs, {documents:.0f} posts"
    for oriented, documents in zip(tried["oriented"], tried["documents"], strict=True)
]
tried["cell"] = [
    f"{row.relative_error:.2f} ± {2 * row.standard_error:.2f} ({row.rank:.1f})"
    for row in tried.itertuples()
]
show_table(
    tried.pivot_table("cell", "model", "setting", "first", sort=False).rename_axis(columns=None),
    "**Recorded** by `data/derive/plain_learner.py`: relative error ± two standard errors, with "
    "the mean rank of Ω in brackets. *All ones* is an Ω of rank 1 that needs no learner.",
)
fairest = tried[tried["model"].str.startswith("plain") & (tried["documents"] > 100)]
say(
    "With that share of training documents, the best of its trainings scores "
    f"{fairest['relative_error'].min():.2f}. "
    + (
        "So neither change cures it. "
        if fairest["relative_error"].min() > 1
        else "So they matter. "
    )
    + "This tells us about our reconstruction, and nothing about the authors' learner."
)

# %% [markdown]
# ## Six remedies
#
# By default `MetaLearner` has six remedies. They are ours, and each can be switched off.
#
# | Remedy | The trap | The change |
# |---|---|---|
# | `link` | A constant link has no loss | Fix the link, and fit differences within a problem |
# | `sign` | Label swaps are invisible | Pool as one class's mean minus the other's |
# | `size` | Embeddings grow with $n$ | Use $G/n$, and embeddings of length 1 |
# | `trace` | Past $\Omega$ have any trace; the search has trace 1 | Rescale them |
# | `rank` | $\rho \le 0$ gives $\Omega$ rank 1 | Fall back on $I/m$; scale $\rho$ by $m$ |
# | `start` | Few outcomes, many weights | Start from directions that parted past classes |
#
# `sign` also adds the class-mean covariance to $\Phi$, with a learnt weight.

# %%
confirm(
    "with them, a swap negates the embedding", after, flip * before, tolerance=1e-4, wrong=before
)
phi, rho = improved.coefficients(train)
probes = l2mt.gather_experience(train, example.test).covariances
least = improved.estimate(train, probes).min() + 1e-9
best, worst = improved.estimate(train, [l2mt.optimal_covariance(s * phi, s * rho) for s in (1, -1)])
confirm("no covariance tried scores below Theorem 3's", best <= least, True, wrong=worst <= least)

# %% tags=["hide-input"]
means = sampler.class_means()
ideal = means[example.pairs[:, 0]] - means[example.pairs[:, 1]]
ideal /= np.linalg.norm(ideal, axis=1, keepdims=True)
panels = {
    f"class means of {size} posts": l2mt.class_mean_covariance(train),
    "class means of all posts": ideal @ ideal.T,
    "the plain learner": plain.covariance(train),
    "with the remedies": improved.covariance(train),
}
names = [" / ".join(groups[c] for c in pair) for pair in example.pairs]
show(figures.covariances(panels, names, columns=2), "**Live:** four Ω for the problem above.")

# %% [markdown]
# A mean of few posts is mostly noise, and noise pulls cosines towards zero, so the first panel is
# paler than the second. The remedied embedding aims to drop that noise, by keeping only the
# directions in which past classes differed. The plain learner's pattern owes little to the tasks.

# %% tags=["hide-input"]
few, true, unaided, remedied = panels.values()
related = np.triu(np.abs(true) > 0.1, 1)
right = [np.sum(omega[related] * true[related] > 0) for omega in (few, unaided, remedied)]
say(
    "It need not succeed on any one problem. Count the pairs of tasks whose cosine, from all "
    f"posts, is beyond ±0.1: there are {related.sum()}. The first panel has the right sign for "
    f"{right[0]}, the plain learner for {right[1]}, and the remedied one for {right[2]}. The plain "
    f"learner's Ω has rank {np.linalg.matrix_rank(unaided, 1e-6)} of {len(true)}."
)

# %% [markdown]
# ## Does it predict errors?
#
# Only differences within a problem decide which $\Omega$ is chosen. So we take each test problem of
# the [recorded contests](l2mt_experiment.ipynb), and ask how well $f$ ranks the covariances tried
# on it. We ask for a mean rank correlation that is clearly above 0.3.

# %% tags=["hide-input"]
contests = {name: studies.L2MTResults.load(f"l2mt-{name}") for name in ("newsgroups", "reviews")}
agreement = {}
for name, contest in contests.items():
    scores = contest.estimates.query("size == 20").groupby("problem")
    ranks = scores[["relative_error", "l2mt-plain", "l2mt"]].corr("spearman")["relative_error"]
    for learner, label in {"l2mt-plain": "plain", "l2mt": "remedied"}.items():
        own = ranks.xs(learner, level=1).fillna(0)
        agreement[name, label] = {"rank correlation": own.mean(), "±": 2 * own.sem()}
agreement = pd.DataFrame(agreement).T.rename_axis(["data", "learner"])
show_table(agreement.round(2), "**Recorded**, at 20 documents a task, with two standard errors.")
remedied = agreement.xs("remedied", level=1)
claim(
    "l2mt-estimation",
    studies.verdict(None if abs(r - 0.3) <= margin else r > 0.3 for r, margin in remedied.values),
    "With our remedies the mean rank correlation within test problems is "
    + " and ".join(f"{r:.2f} on {name}" for name, r in remedied["rank correlation"].items())
    + f". Our plain reconstruction reaches {agreement.xs('plain', level=1).iloc[:, 0].max():.2f}.",
    "20 Newsgroups and product reviews, recorded",
)

# %% [markdown]
# Which remedies matter? We left each out in turn. That is a question about design, so it is put to
# the validation problems, and the errors are a little optimistic.

# %% tags=["hide-input"]
ablation = contests["newsgroups"].learners.query("size == 20").set_index("learner")
ablation = ablation.filter(regex="^with", axis=0)
headings = {"relative_error": "relative error", "rank_correlation": "rank correlation"}
headings["mean_rank"] = "mean rank of Ω"
show_table(
    ablation[list(headings)].rename(columns=headings).round(2),
    "**Recorded:** one training of each learner. *Probes* are the twenty random covariances, which "
    "add to Table 1's fits. *Without Adam*, the network stays at its start and only $f$ is fitted.",
)
harm = ablation["relative_error"] - ablation["relative_error"].iloc[0]
say(
    f"The costliest single omission is `{harm.drop('without any remedy').idxmax()}`. Without any "
    f"training of the graph network, the relative error moves by {harm['without Adam']:+.3f}"
    + (", so that training adds little." if harm["without Adam"] < 0.01 else ".")
)

# %% [markdown]
# ## Our proposal: a learner with no features
#
# $L_1$ and $L_2$ have a row for every word, so this learner belongs to one feature space.
# Experience with posts tells it nothing about images, or about your table.
#
# Yet what decides whether two tasks should share can be said without naming a feature: the cosine
# of their weights, how well each predicts the other, how strong each one's signal is, and how many
# examples it has. **Our own** second learner is a small network that reads only such statistics.
# For each pair of tasks it gives a number $A_{ij}$, and $\Omega$ is the correlation matrix of
# $AA^\top$. It is trained directly on held-out error, through the closed-form ridge fit, on five
# real data sets and on synthetic problems. Its weights come with the book.

# %%
omega = l2mt.feature_free_covariance(train)

# %%
confirm(
    "swapping a task's labels negates just its relations",
    l2mt.feature_free_covariance(swapped),
    flip * omega * flip.T,
    wrong=omega,
)

# %% [markdown]
# To see whether it transfers, we trained it five more times, each time without one of the data
# sets, and tested it on that one.

# %% tags=["hide-input"]
left_out = pd.read_csv(recorded / "l2mt-left-out" / "results.csv")
ours = left_out[left_out["model"] == "l2mt-feature-free"].set_index("left_out")
rivals = left_out[~left_out["model"].isin(["l2mt-feature-free", "single-task"])]
rival = rivals.loc[rivals.groupby("left_out")["relative_error"].idxmin()].set_index("left_out")
rival = rival.loc[ours.index]
columns = {
    "feature-free": ours.apply(
        lambda r: f"{r.relative_error:.3f} ± {2 * r.standard_error:.3f}", axis=1
    ),
    "best rival": rival["model"],
    "rival minus ours": rival.apply(
        lambda r: f"{r.behind:+.3f} ± {2 * r.behind_standard_error:.3f}", axis=1
    ),
}
show_table(
    pd.DataFrame(columns).rename_axis("left out"),
    "**Recorded** by `data/derive/feature_free.py`: relative errors on 100 test problems of 20 "
    "examples a task, ± two standard errors over problems. The rival is the best of three.",
)
distance = (ours["relative_error"] - 1) / (2 * ours["standard_error"])
lead = rival["behind"] / (2 * rival["behind_standard_error"])
say(
    f"It clearly beats single-task learning on {(distance < -1).sum()} of the {len(ours)} sets, "
    f"and clearly loses on {(distance > 1).sum()}. Against the best rival it is clearly ahead on "
    f"{(lead > 1).sum()} and clearly behind on {(lead < -1).sum()}."
)

# %% [markdown]
# ## Summary
#
# - L2MT embeds each task, estimates the error that an $\Omega$ would give, and takes the $\Omega$
#   with the lowest estimate.
# - As we first rebuilt it, it can reach a loss of zero without learning, and then gives one
#   pattern whatever the tasks, often of rank 1. Judge it by how it ranks covariances.
# - Our six remedies mend that, but the learner still belongs to one feature space.
# - Our feature-free learner reads only statistics of pairs of tasks, so it applies to any table.
#
# ## Exercises
#
# **1.** Two tasks are "A against B" and "C against A". The three class means are orthogonal and
# equally long. What is the cosine between the tasks' differences of means?
#
# ```{admonition} Solution
# :class: dropdown
# $(a - b)^\top (c - a) = -\lVert a\rVert^2$, and each difference has squared length
# $2\lVert a\rVert^2$. The cosine is $-1/2$. Relabel either task and it becomes $+1/2$, which the
# plain embedding cannot see.
# ```
#
# **2.** Let $\Phi = -E^\top E$ with embeddings of length 1, and $\rho = m/2$. Which $\Omega$ solves
# problem (7)?
#
# ```{admonition} Solution
# :class: dropdown
# Without constraints the minimum is at $-\Phi/(2\rho) = E^\top E/m$. That matrix is positive
# semidefinite and has trace 1, so it is the answer. With differences of class means as embeddings
# it is the class-mean covariance, so L2MT contains that rival as a special case.
# ```
#
# **3.** Run this chapter with `size` set to 60. What happens to the first heat map, and what does
# that leave for experience to do?
#
# ```{admonition} Solution
# :class: dropdown
# It grows towards the second, since the means are less noisy. Any model can then see how the tasks
# relate, and each task needs the others less.
# ```
