# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {n_train: 1000, n_test: 1000}
# ---

# %% [markdown]
# # The problem in a picture
#
# A classifier can be accurate for the wrong reason. If shirts mostly come with coats in the
# training photos, it learns to say "shirt" when it sees a coat. That works until shirts and coats
# stop going together.
#
# *Generative multitask learning* (GMTL; Makino, Geras and Cho, 2022) is a cure that needs no
# retraining. This chapter shows the disease. We draw its cause as a graph, work an example by hand,
# and then break a classifier on real images without changing how any garment looks.

# %% tags=["parameters"]
confounding: float = 0.8  # how often a training label follows the hidden cause, from 0 to 1
n_train: int = 4000  # training images
n_test: int = 10000  # images in each test set
seed: int = 0

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters

check_parameters(globals(), confounding=(0, 1), n_train=2, n_test=2, seed=0)

# %%
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from mtlbook import datasets, figures, gmtl
from mtlbook.publish import claim, confirm, say, show, show_table

# %% [markdown]
# ## A hidden cause of two labels
#
# An image $x$ has two labels. The **main task** $y$ is the one that we care about: is the top a
# t-shirt or a shirt? The **auxiliary task** $y'$ is another thing in the picture: is the outerwear
# a pullover or a coat?
#
# The labels cause the image, since the garments are there before the photo is taken. The labels in
# turn share a cause $u$ that nobody recorded, such as the weather. It is called a **confounder**.
# The paper's appendix takes this graph for granted; we know it from the caption of the main text's
# Figure 1.

# %% tags=["hide-input"]
nodes = {"$u$": (0, 0), "$y$": (2, 0.7), "$y'$": (2, -0.7), "$x$": (4, 0)}
notes = ["weather\n(hidden)", "top\n(main task)", "outerwear\n(auxiliary task)", "image"]
figure, ax = figures.subplots(height=2.6)
for cause, effect in [("$u$", "$y$"), ("$u$", "$y'$"), ("$y$", "$x$"), ("$y'$", "$x$")]:
    arrow = {"arrowstyle": "-|>", "color": "black", "shrinkA": 19, "shrinkB": 19}
    ax.annotate("", nodes[effect], nodes[cause], arrowprops=arrow)
for (name, at), note, fill in zip(nodes.items(), notes, ["white"] + 3 * ["0.88"], strict=True):
    ax.scatter(*at, s=1100, color=fill, edgecolor="black")
    ax.text(*at, name, ha="center", va="center", size=14)
    ax.text(at[0], at[1] + (0.62 if at[1] > 0 else -0.62), note, ha="center", va="center")
ax.set(xlim=(-1.2, 5.2), ylim=(-1.6, 1.6))
ax.set_axis_off()
show(
    figure,
    "The causal graph of GMTL. Grey variables are observed in training. No arrow runs from the "
    "confounder straight to the image.",
    alt="A diamond of arrows: u points to y and to y prime, and both of those point to x.",
)

# %% [markdown]
# The graph says that the data are generated as
#
# $$
# p(x, y, y') = \underbrace{p(x \mid y, y')}_{\text{how garments look}}\;
# \underbrace{\sum_u p(u)\, p(y \mid u)\, p(y' \mid u)}_{p(y,\, y')\text{: what is worn together}} .
# $$
#
# Move to a city with other weather, and $p(u)$ changes. That changes the second factor and leaves
# the first alone. Such a change is a **target shift**. Throughout Part I, $p(y, y')$ is the
# training distribution of the labels, which we call the **prior**, and $q(y, y')$ is the test
# distribution. One combination of labels, such as shirt and coat, is a **group**.
#
# ## An example to do by hand
#
# On warm days, one person in ten wears a shirt and one in ten a coat. On cold days, seven in ten
# wear a shirt and nine in ten a coat. Given the weather, the two choices are independent. Half
# the days are cold in the north, and one in twenty in the south. A city's prior is the mix of its
# two kinds of day.

# %%
warm = np.outer([0.9, 0.1], [0.9, 0.1])  # rows: t-shirt, shirt; columns: pullover, coat
cold = np.outer([0.3, 0.7], [0.1, 0.9])
north, south = 0.5 * warm + 0.5 * cold, 0.95 * warm + 0.05 * cold

# %% tags=["hide-input"]
garments = ["t-shirt", "shirt"], ["pullover", "coat"]
cities = {"north": pd.DataFrame(north, *garments), "south": pd.DataFrame(south, *garments)}
show_table(pd.concat(cities, axis=1), "The share of each group in the two cities.")

# %% [markdown]
# The north's table leans on its diagonal: the labels are dependent, although neither causes the
# other.
#
# Now take a photo so blurred that it shows a coat and nothing else. The best guess about the top
# comes from the coat's column of the table.

# %%
shirt_if_coat = [city[1, 1] / city[:, 1].sum() for city in (north, south)]

# %%
confirm("the two answers match Bayes' rule by hand", shirt_if_coat, [0.32 / 0.5, 0.041 / 0.14])
say(
    f"The same photo shows a shirt with probability {shirt_if_coat[0]:.2f} in the north and "
    f"{shirt_if_coat[1]:.2f} in the south. A perfect northern classifier gives the wrong answer "
    "in the south, and no amount of northern data would mend it."
)

# %% [markdown]
# The information travelled along the path $x \leftarrow y' \leftarrow u \rightarrow y$. It passes
# through $u$, so it depends on $p(u)$.

# %%
claim(
    "gmtl-posterior-moves",
    "holds" if abs(np.diff(shirt_if_coat)[0]) > 1e-9 else "does not hold here",
    f"Changing only $p(u)$ moves $p(y \\mid x)$ from {shirt_if_coat[0]:.2f} to "
    f"{shirt_if_coat[1]:.2f}.",
    "an exact two-weather example",
)

# %% [markdown]
# ## The same thing on real images
#
# The *garment pairs* are built by this graph. A hidden number chooses two labels; a real
# Fashion-MNIST photo is drawn for each; and the two are laid over each other.
#
# `datasets.load` makes the images, and `datasets.split_rows` says which are for training.
# `gmtl.joint_prior` then counts the groups among their labels, which gives the prior.

# %%
data = datasets.load("garments-binary", confounding=confounding, n_train=n_train, seed=seed)
train = datasets.split_rows(data, seed).train
prior = gmtl.joint_prior(data.labels[train], data.n_classes)

# %% tags=["hide-input"]
figure, axes = figures.subplots(2, 2, height=3.0)
for (y, y_aux), ax in np.ndenumerate(axes):
    rows = train[(data.labels[train] == [y, y_aux]).all(axis=1)][:3]
    ax.imshow(np.hstack([*data.inputs[rows, 0], np.zeros((36, 1))]), cmap="gray_r")
    ax.set_title(f"{data.classes[0][y]} and {data.classes[1][y_aux]}: {prior[y, y_aux]:.0%}")
    ax.set_axis_off()
show(
    figure,
    "Training images from each group, with the group's share of the training set. The top lies at "
    "the upper left, and the outerwear at the lower right.",
)

# %% [markdown]
# A t-shirt is hard to tell from a shirt at this size, so any extra clue is welcome. We fit one
# logistic regression for each task, on images that `pixels` shrinks to 12 × 12. Nothing in this
# chapter needs a stronger model.


# %% tags=["hide-input"]
def pixels(images):
    average_threes = np.kron(np.eye(12), np.full(3, 1 / 3))
    return np.reshape(average_threes @ images @ average_threes.T, (-1, 144)) / 255


# %%
def fit(images, labels):
    return LogisticRegression(solver="newton-cholesky").fit(pixels(images), labels)


models = [fit(data.inputs[train], column) for column in data.labels[train].T]

# %% [markdown]
# Because we own the generator, `datasets.draw_garments` can draw a test set under any $q$. First
# let every group be equally common, to see how the main task's classifier does in each.

# %%
even = datasets.draw_garments("garments-binary", np.full((2, 2), 0.25), n_test, seed)
right = models[0].predict(pixels(even.inputs)) == even.labels[:, 0]

# %% tags=["hide-input"]
per_group = pd.Series(right).groupby([*even.labels.T]).mean().unstack().to_numpy()
show_table(
    pd.DataFrame(per_group, *data.classes).round(3),
    "Accuracy on the main task (the row's garment) in each group.",
)
say(
    f"A shirt is recognised {per_group[1, 1]:.0%} of the time beside a coat, and "
    f"{per_group[1, 0]:.0%} of the time beside a pullover. The shirts come from the same pool in "
    "both groups. Only their company differs."
)

# %% [markdown]
# ## A shift that no single label reveals
#
# Overall accuracy is the average of that table, weighted by how common each group is:
#
# $$
# \text{accuracy under } q = \sum_{y, y'} q(y, y')\, \text{accuracy}(y, y') .
# $$
#
# We now move $q$ in the least visible way. The share of shirts stays fixed, and so does the share
# of coats. Only the share of shirts that come with a coat changes, from all of them to none.

# %%
true_prior = datasets.garment_prior("garments-binary", confounding)
shirts, coats = true_prior[1].sum(), true_prior[:, 1].sum()
with_coat = np.linspace(1, 0, 6)
shifts = [[[1 - shirts - coats + b, coats - b], [shirts - b, b]] for b in shirts * with_coat]
confirm("every shift has the same share of shirts", np.sum(shifts, axis=2)[:, 1], shirts)

# %% [markdown]
# For comparison, we train the same model on images whose labels were drawn independently. It has
# no reason to take the coat as a sign of a shirt. Both models then face a fresh test set for each
# $q$.

# %% tags=["hide-input"]
unconfounded = datasets.load("garments-binary", confounding=0.0, n_train=n_train, seed=seed)
control = fit(unconfounded.inputs[train], unconfounded.labels[train, 0])
tests = (datasets.draw_garments("garments-binary", q, n_test, seed + 1) for q in shifts)
tests = [(pixels(test.inputs), test.labels[:, 0]) for test in tests]
confounded, controlled = (
    np.array([model.score(*test) for test in tests]) for model in (models[0], control)
)
from_table = np.tensordot(shifts, per_group)

figure, ax = figures.subplots()
black, trained_share = figures.color("baseline"), true_prior[1, 1] / shirts
ax.plot(with_coat, confounded, "o--", color=black, label="trained with the confounder")
ax.plot(
    with_coat, from_table, "o", color=black, mfc="none", ms=11, label="from its table of groups"
)
ax.plot(with_coat, controlled, "s-", color=figures.color("rival"), label="trained without it")
ax.axvline(trained_share, color=figures.color("reference"), linewidth=1, label="share in training")
ax.set(xlabel="share of shirts that come with a coat", ylabel="accuracy on the top")
ax.invert_xaxis()
figure.legend(loc="outside upper center", ncols=2)
show(
    figure,
    "Accuracy on fresh test sets as the dependence between the labels turns round. The rings are "
    "the weighted sum above. The test sets share their random numbers, so sampling error moves "
    "a whole line up or down.",
)

# %%
say(
    f"From left to right, the confounded classifier goes from {confounded[0]:.0%} to "
    f"{confounded[-1]:.0%}. "
    + (
        "It falls because the shirts move into a group where the outerwear misleads it. Yet the "
        "shortcut is no mistake of training: on the left, where the habit holds, it wins."
        if confounded[0] > controlled[0] and confounded[-1] < controlled[-1]
        else "With these settings its line does not cross the other's from above."
    )
)

# %% [markdown]
# That was a gentle shift. The paper goes further, and lets the rare groups become the common ones.

# %%
mirrored = (1 / prior) / (1 / prior).sum()
upside_down = datasets.draw_garments("garments-binary", mirrored, n_test, seed + 2)
broken = models[0].score(pixels(upside_down.inputs), upside_down.labels[:, 0])
say(
    f"With each group's share in inverse proportion to the prior, accuracy is {broken:.1%}. "
    f"Always naming the top that is now commoner would score {mirrored.sum(axis=1).max():.1%}."
)

# %% [markdown]
# ## What stays fixed
#
# The rings in the figure used one table of the groups' accuracies for every test set. That can work
# only because a group's images look the same under every $q$. Conditioning on *both* labels blocks
# every path from $u$ to $x$, so $p(x \mid y, y')$ does not move.

# %%
error = np.abs(from_table - confounded).max()
noise = 4 * np.sqrt(0.25 / n_test * (1 + 4 * np.square(shifts).sum(axis=(1, 2)).max()))
claim(
    "gmtl-likelihood-stays",
    "holds" if error < noise else "does not hold here",
    f"One table of the groups' accuracies predicts {len(shifts)} shifted test sets to within "
    f"{100 * error:.1f} points, where four standard errors are at most {100 * noise:.1f}. The "
    "generator is built to obey the graph, so this illustrates the claim and does not show that "
    "other data obey it.",
    "garment pairs, logistic regression",
)

# %% [markdown]
# ## The cure
#
# So rely on the part that stays fixed. Choose the pair of labels that makes the *image* most
# likely, not the pair that is most likely given the image. By Bayes' rule this means dividing the
# classifiers' output by the prior. GMTL divides by a power of it:
#
# $$
# \operatorname*{argmax}_{y, y'}\; \log p(y \mid x) + \log p(y' \mid x) - \alpha \log p(y, y') .
# $$
#
# At $\alpha = 0$ nothing changes. At $\alpha = 1$ the whole prior is divided out. `gmtl.predict`
# applies this rule to the two classifiers' log probabilities, for as many values of $\alpha$ as we
# give it.

# %%
log_probs = [model.predict_log_proba(pixels(even.inputs)) for model in models]
alphas = [0, 0.5, 1]
decided = gmtl.predict(log_probs, prior, alphas)  # (alphas, examples, tasks)

# %% tags=["hide-input"]
hits = pd.DataFrame((decided == even.labels)[:, :, 0].T, columns=[f"α = {a}" for a in alphas])
by_group = hits.groupby([*even.labels.T]).mean()
by_group.index = [f"{top} and {outer}" for top in data.classes[0] for outer in data.classes[1]]
trained_on = true_prior.ravel() @ by_group
table = pd.concat([by_group, trained_on.to_frame("all, in the training mix").T])
show_table(table.round(3), "Accuracy on the main task in each group, as $\\alpha$ grows.")

# %% [markdown]
# So $\alpha$ takes accuracy from the commonest group and gives it to the rarest, while the groups
# in between can go either way. Whether that is a good trade depends on the $q$ that turns up, and
# the rest of Part I measures it. The next chapters ask
# [how to measure a shift](gmtl_tau.ipynb), [where the rule comes from](gmtl_derivation.ipynb) and
# [how to compute it](gmtl_rule.ipynb).
#
# ## Where the picture fails
#
# - **The confounder touches the image.** If cold days are also dark, there is an arrow from $u$ to
#   $x$. Then $p(x \mid y, y')$ moves too, and no change of prior repairs it.
# - **A third label is missing.** If the weather also brings scarves, which nobody labelled, the
#   path through the scarf stays open.
# - **Nothing shifts.** Then the shortcut is real evidence, and throwing it away only costs.
#
# ## Summary

# %%
worst = by_group.min()
say(
    f"""
    - A hidden cause of two labels makes them dependent, and a classifier of one learns to use the
      other as a clue.
    - A target shift changes how common the groups are, and leaves their looks alone. It can do
      harm while each label's own shares stay fixed.
    - Accuracy under any such shift is a weighted average of the groups' accuracies.
    - GMTL divides out a power $\\alpha$ of the prior. Here $\\alpha = 1$ took the worst group from
      {worst.iloc[0]:.0%} to {worst.iloc[-1]:.0%}, and the accuracy under the training mix from
      {trained_on.iloc[0]:.0%} to {trained_on.iloc[-1]:.0%}.
    """
)

# %% [markdown]
# ## Exercises
#
# **1.** In the example by hand, how rare must cold days be before the best answer for a coat
# changes from "shirt" to "t-shirt"?
#
# ```{admonition} Solution
# :class: dropdown
# Let $c$ be the share of cold days. Shirt and coat has probability $0.01(1 - c) + 0.63c$, and
# t-shirt and coat has $0.09(1 - c) + 0.27c$. They are equal when $0.36c = 0.08(1 - c)$, that is
# at $c = 2/11$.
# ```
#
# **2.** A colleague watches for shift by plotting the weekly share of shirts, and that of coats,
# from true labels. Would either plot reveal the gentle shift of this chapter? What would?
#
# ```{admonition} Solution
# :class: dropdown
# No: both shares were held fixed. Only the joint table moves, so that is the thing to watch. For
# two binary labels with fixed shares it has one free number, such as their correlation.
# ```
#
# **3.** Run the chapter with `confounding` set to 0. Before you look, predict the figure's two
# lines. Does $\alpha$ still change the predictions?
#
# ```{admonition} Solution
# :class: dropdown
# The two models are now trained on the same data, so the lines coincide. But $\alpha$ still acts.
# The prior is close to $p(y)\,p(y')$, so the rule splits into one rule for each task, and each
# favours its rarer class. GMTL corrects imbalance as well as dependence.
# ```
