"""One task's labels that are missing mostly, or always, for one class of the other."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy.optimize import minimize
from scipy.special import softmax
from scipy.stats import chi2_contingency

from mtlbook import datasets, gmtl, studies
from mtlbook.studies._analysis._batch_trial import _drawn_from
from mtlbook.studies._analysis._evidence import weighting
from mtlbook.studies._analysis._scorer import Scorer, Shifts

PRIOR = np.array([[0.45, 0.1], [0.15, 0.3]])
MODEL = gmtl.GaussianExample(PRIOR, separation=0.7)


def sample(seed, kept, mix=PRIOR, n=4000):
    """Rows of a's class 0 keep their label for b with the chance `kept`."""
    x, labels = MODEL.sample(n, mix, seed)
    labels[(labels[:, 0] == 0) & (np.random.default_rng(seed + 99).random(n) >= kept), 1] = -1
    return x, labels


def study_of(folder, training, held_out, mix=PRIOR):
    parts = {
        "train_labels": sample(0, training),
        "validation": sample(1, held_out, mix),
        "test": sample(2, held_out, mix),
    }
    for part, (x, labels) in parts.items():
        a, b = MODEL.log_probs(x)
        np.savez(folder / f"{part}.npz", a=a, b=b, a_labels=labels[:, 0], b_labels=labels[:, 1])
    data = {part: folder / f"{part}.npz" for part in parts} | {"kind": "logits"}
    return studies.run({"data": data, "tasks": ["a", "b"], "n_shifts": 40}, folder / "study")


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_prior_of_all_rows_is_the_likeliest_that_scipy_finds(seed):
    rng, shape = np.random.default_rng(seed), (2, 3, 2)
    labels = rng.integers(0, shape, (600, 3))
    labels[(labels[:, 0] == 0) & (rng.random(600) < 0.7), 1] = -1
    labels[rng.random(labels.shape) < 0.1] = -1
    cells = np.indices(shape).reshape(3, -1).T
    allowed = ((cells == labels[:, None]) | (labels[:, None] < 0)).all(axis=2)

    own = [np.bincount(column[column >= 0]) + 1 for column in labels.T]
    imagined = 12 * np.einsum("i,j,k->ijk", *(each / each.sum() for each in own)).ravel()

    def loss(z):
        return -np.log(allowed @ softmax(z)).sum() - imagined @ np.log(softmax(z))

    shares = (allowed * softmax(minimize(loss, np.zeros(12)).x))[(labels >= 0).any(axis=1)]
    counts = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=0) + 0.5
    found = gmtl.joint_prior(labels, shape, 0.5, partial=True)
    np.testing.assert_allclose(found.ravel(), counts / counts.sum(), atol=1e-5)


def test_a_class_that_never_has_the_other_label_gets_that_task_s_own_shares():
    labels = sample(0, 0)[1]
    unseen, seen = gmtl.joint_prior(labels, (2, 2), partial=True)
    np.testing.assert_allclose(unseen / unseen.sum(), seen / seen.sum(), atol=0.01)


@pytest.mark.parametrize("kept", [1, 0.97, 0.9, 0.8, 0.5])
def test_rows_are_unlike_where_scipy_s_test_says_so(kept):
    labels = sample(0, kept, n=600)[1]
    labels[::3, 1] = -1
    _, p_value, *_ = chi2_contingency(pd.crosstab(labels[:, 1] < 0, labels[:, 0]), False)
    assert gmtl.unlike_tasks(labels, (2, 2)) == [0] * bool(p_value < 0.001)


def test_labels_missing_by_chance_keep_the_authors_prior_and_others_get_a_caution(caplog):
    labels = sample(0, 1)[1]
    labels[np.random.default_rng(0).random(labels.shape) < 0.4] = -1
    plain = gmtl.joint_prior(labels, (2, 2))
    assert (gmtl.joint_prior(labels, (2, 2), partial=True) == plain).all() and not caplog.text
    assert gmtl.joint_prior(sample(0, 0.1)[1], (2, 2))[0].sum() < 0.2
    assert "partial=True" in caplog.text


def test_a_study_calibrates_to_the_mix_of_all_its_training_rows(tmp_path):
    study = study_of(tmp_path, training=0.1, held_out=1)
    np.testing.assert_allclose(study.results().prior, PRIOR, atol=0.04)
    assert "not missing by pure chance" in " ".join(study.notes)
    assert "constant" not in " ".join(study.results().cautions("a"))
    x, labels = sample(2, 1)
    best = np.exp(MODEL.log_joint(x)).sum(axis=2).argmax(axis=1)
    found = studies.predict(study, tmp_path / "test.npz", calibrate=True)["a"].astype(int)
    assert np.mean(found == labels[:, 0]) > np.mean(best == labels[:, 0]) - 0.01


def test_an_older_folder_keeps_the_prior_that_chose_its_alpha(tmp_path, monkeypatch):
    with monkeypatch.context() as older:
        older.setattr("mtlbook.gmtl._prior.unlike_tasks", lambda *_: [])
        stored = study_of(tmp_path, training=0.1, held_out=0.1).results().prior
    assert stored[0].sum() < 0.2
    run = studies.Study(tmp_path / "study").outputs(("a", "b"), "own", "a", 0)
    np.testing.assert_allclose(run.prior, stored)


def test_a_fully_labelled_task_is_not_weighted_for_the_other_s_gaps(tmp_path):
    results = study_of(tmp_path, training=0.1, held_out=0.1).results()
    assert results.scorer("a").mix is None
    assert "test rows that have one for b differs" in " ".join(results.cautions("b"))


def test_pseudocounts_are_not_taken_for_groups_that_lack_a_row(tmp_path):
    rng, data = np.random.default_rng(0), {"kind": "logits"}
    for part, n in {"train_labels": 40, "validation": 2000, "test": 2000}.items():
        labels = rng.integers(10, size=n)
        heads = {task: rng.normal(size=(n, 10)) + 2 * np.eye(10)[labels] for task in "ab"}
        data[part] = tmp_path / f"{part}.npz"
        np.savez(data[part], **heads, a_labels=labels, b_labels=labels)
    study = studies.run({"data": data, "tasks": ["a", "b"], "n_shifts": 20}, tmp_path / "study")
    assert "no labelled" not in " ".join(study.results().cautions("a"))


@pytest.mark.parametrize("training", [0, 1])
def test_a_task_is_scored_on_all_its_rows_and_the_other_s_gap_is_named(tmp_path, training):
    results = study_of(tmp_path, training, held_out=0).results()
    x, labels = sample(2, 0)
    accuracy = np.mean(MODEL.log_probs(x)[0].argmax(axis=1) == labels[:, 0])
    assert results.on_test_rows("a").loc["accuracy", "test"] == pytest.approx(accuracy)
    assert not any("no labelled" in line for line in results.cautions("a"))
    assert "no labelled test row is of the group '0 + 0', '0 + 1'" in str(results.cautions("b"))


def test_a_large_group_that_the_held_out_rows_lack_is_named(tmp_path):
    results = study_of(tmp_path, 1, 1, mix=[[0, 0.2], [0.3, 0.5]]).results()
    assert "no labelled validation row is of the group '0 + 0'" in " ".join(results.cautions("a"))


def test_a_joint_head_is_not_advised_for_groups_that_it_never_saw(tmp_path):
    x, labels = sample(0, 0, n=1000)
    table = pd.DataFrame(np.c_[x, np.where(labels < 0, np.nan, labels)], columns=[*"uvab"])
    found = datasets.describe(datasets.TableSource(table=table), ["a", "b"]).to_text()
    assert "not missing by pure chance" in found and "never occur" not in found
    recipe = {"learning_rate": 1e-9, "epochs": 1}  # so that either method wins some fold
    settings = {"methods": ["nps", "joint-head"], "recipe": recipe, "n_shifts": 20, "jobs": 1}
    results = studies.run(table, tmp_path, tasks=["a", "b"], **settings).results()
    assert set(results.recommend("b").methods) == {"nps"}
    assert "joint-head" in results.recommend("a").methods
    assert "joint head was passed over" in " ".join(results.cautions("b"))
    assert "passed over" not in " ".join(results.cautions("a"))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_gap_of_unlabelled_rows_is_that_of_least_squares_within_the_other_labels(seed):
    rng = np.random.default_rng(seed)
    others = rng.integers(-1, 2, (900, 2))
    chances = softmax(rng.normal(size=(900, 3)) + others[:, :1] * [0, 1, 2], axis=1)
    labelled = rng.random(900) > chances[:, 1]
    gap, which = gmtl.unlabelled_gap(chances, labelled, others)
    design = np.c_[~labelled, pd.get_dummies(others @ [1, 3])].astype(float)
    assert which == 1 and gap == pytest.approx(np.linalg.lstsq(design, chances[:, 1])[0][0])


def test_whole_groups_that_lack_labels_by_chance_are_no_gap():
    def alarms(seed):
        rng, groups = np.random.default_rng(seed), np.arange(30).repeat(40)
        chances, labelled = rng.dirichlet([1, 1], 30)[groups], (rng.random(30) < 0.5)[groups]
        given = chances, labelled, np.zeros((len(groups), 0))
        return [bool(gmtl.unlabelled_gap(*given, each)[0]) for each in (groups, None)]

    allowed_for, ignored = np.mean([*map(alarms, range(40))], axis=0)
    assert allowed_for == 0 and ignored > 0.3


CAUSES = {
    "chance": (lambda x, labels: np.arange(len(x)) % 2, None),
    "the other label": (lambda x, labels: labels[:, 0], None),
    "their own class": (lambda x, labels: labels[:, 1], r"the class '0' \d+ points less"),
    "a hard row": (lambda x, labels: abs(x[:, 1]) < 0.7, r"points \w+ probability"),
}


@pytest.mark.parametrize(("hides", "warning"), CAUSES.values(), ids=CAUSES)
def test_a_study_and_an_adjuster_warn_of_unlabelled_rows_that_are_unlike_the_rest(
    tmp_path, caplog, hides, warning
):
    x, labels = sample(0, 1, n=2000)
    labels[(hides(x, labels) > 0) & (np.random.default_rng(1).random(2000) < 0.8), 1] = -1
    table = pd.DataFrame(np.c_[x, np.where(labels < 0, np.nan, labels)], columns=[*"uvab"])
    settings = {"methods": ["stn"], "seeds": 2, "n_shifts": 20, "jobs": 1}
    study = studies.run(table, tmp_path, tasks=["a", "b"], **settings)
    said = " ".join(study.results(seeds=1).cautions("b"))
    assert re.search(warning, said) if warning else "without a label" not in said
    assert "without a label" not in " ".join(study.results().cautions("a"))
    assert "of the rows have no label for 'b'" in " ".join(study.notes)
    gmtl.Adjuster(main=1, kind="log-probabilities").fit(MODEL.log_probs(x), labels, PRIOR)
    assert ("than those without" in caplog.text) == bool(warning)


def test_every_figure_with_no_shift_is_that_of_all_rows_though_labels_go_missing(tmp_path):
    study, (x, labels) = study_of(tmp_path, 0.2, 0.2), sample(3, 1, n=400_000)
    truth = (MODEL.log_probs(x)[1].argmax(axis=1) == labels[:, 1]).mean()
    quoted = study.results().recommend("b").tested["accuracy"][0]
    assert quoted == pytest.approx(truth, abs=0.02)
    measures = study.measures().query("main == 'b' and method == 'own' and rule == 'plain'")
    tables = {name: study.table(name, main="b") for name in ("intervals", "rules", "reversal")}
    found = [
        measures.set_index("measure").value["no-shift"],
        tables["intervals"].accuracy[0],
        tables["rules"].paper[0],
        tables["reversal"].accuracy[0],
    ]
    assert found == pytest.approx([quoted] * 4, abs=1e-4)


def test_the_adjuster_s_budget_is_for_all_rows_though_labels_go_missing():
    (x, labels), (_, whole) = sample(1, 0.1, n=100_000), sample(1, 1, n=100_000)
    heads = MODEL.log_probs(x)
    fitted = gmtl.Adjuster(0.05, main=1, kind="logits").fit(heads, labels, PRIOR)
    plain, adjusted = (gmtl.predict(heads, PRIOR, [0, fitted.alpha_])[..., 1] == whole[:, 1]).mean(
        1
    )
    assert plain - adjusted == pytest.approx(0.05, abs=0.006) and fitted.mix_ is not None


def test_one_blank_label_does_not_send_the_oracle_to_groups_that_no_row_has():
    labels = np.array([[0, 0]] * 50 + [[1, 1]] * 49 + [[1, -1]])
    shift = np.array([[0.01, 0.96], [0.01, 0.02]])
    weights = gmtl.cell_weights(labels, [[0.49, 0.01], [0.01, 0.49]], shift)
    known = _drawn_from(labels, weights, shift)
    assert known[0, 1] == 0 and known[0].sum() == pytest.approx(weights[:50].sum() / weights.sum())


@pytest.mark.parametrize("mix", [PRIOR, PRIOR[::-1] * [[0.4], [1.49]]])
def test_another_mix_is_told_though_no_held_out_row_has_both_labels(tmp_path, mix):
    data = {"kind": "logits"}
    for seed, part in enumerate(["train_labels", "validation", "test"]):
        x, labels = MODEL.sample(2000, mix / mix.sum() if seed else PRIOR, seed)
        if seed:
            labels[:1000, 0] = labels[1000:, 1] = -1
        (a, b), data[part] = MODEL.log_probs(x), tmp_path / f"{part}.npz"
        np.savez(data[part], a=a, b=b, a_labels=labels[:, 0], b_labels=labels[:, 1])
    study = studies.run({"data": data, "tasks": ["a", "b"], "n_shifts": 40}, tmp_path / "study")
    said = " ".join(study.results().cautions("a"))
    assert ("too few have every label to mend that" in said) == (mix is not PRIOR)


def test_folds_that_differ_from_the_prior_only_together_are_each_weighted():
    cells, examples = np.array([[0], [1]]), np.tile([40, 60], (5, 1))
    scorer = Scorer(Shifts(np.array([0.52, 0.48]), cells, 10), examples, np.ones(5, int))
    assert gmtl.own_mix(cells, np.array([0.52, 0.48]), examples[0]) is None
    assert scorer.per_run(examples * [1, 0])[:, 0] == pytest.approx([0.52] * 5)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_rows_that_alone_show_their_cells_get_those_cells_share(seed):
    rng, shape = np.random.default_rng(seed), (2, 2, 3)
    prior = rng.dirichlet(np.ones(12)).reshape(shape)
    labels = rng.integers(0, shape, (3000, 3))
    labels[(labels[:, 0] == 0) | (rng.random(3000) < 0.3), 2] = -1
    labels[rng.random(3000) < 0.3, 1] = -1
    weights = gmtl.scored_weights(labels, prior, 1)
    found = pd.Series(weights / weights.sum()).groupby([*labels.T]).sum()
    expected = {(0, b, -1): prior[0, b].sum() for b in range(2)}
    expected |= {(1, *cell): share for cell, share in np.ndenumerate(prior[1])}
    assert found[found > 0].to_dict() == pytest.approx(expected)


def test_a_class_that_never_has_the_other_label_still_counts_in_another_mix(tmp_path):
    mix = PRIOR * [[0.2 / 0.55], [0.8 / 0.45]]
    study, (x, labels) = study_of(tmp_path, 1, 0, mix), sample(3, 1, n=400_000)
    advice = study.results().recommend("a")
    answers = gmtl.predict(MODEL.log_probs(x), PRIOR, [0, advice.alphas[0]])
    plain, adjusted = (answers[..., 0] == labels[:, 0]).mean(axis=1)
    measures = study.measures().query("main == 'a' and method == 'own' and rule == 'plain'")
    assert advice.tested["accuracy"][0] == pytest.approx(plain, abs=0.02)
    assert measures.set_index("measure").value["no-shift"] == pytest.approx(
        advice.tested["accuracy"][0], abs=1e-4
    )
    assert plain - adjusted < 0.035
    assert "weighted by the labels that they have" in " ".join(study.results().cautions("a"))
    x, labels = sample(1, 0, mix, n=100_000)
    fitted = gmtl.Adjuster(kind="logits").fit(MODEL.log_probs(x), labels, PRIOR)
    assert fitted.accuracies_[0] == pytest.approx(plain, abs=0.005)


@pytest.mark.parametrize("n_complete", [1, 3, 20])
def test_a_few_complete_rows_do_not_carry_their_whole_class(n_complete):
    x, labels = sample(1, 1, PRIOR * [[0.2 / 0.55], [0.8 / 0.45]])
    hits = MODEL.log_probs(x)[0].argmax(axis=1) == labels[:, 0]
    by_class = [hits[labels[:, 0] == k].mean() for k in (0, 1)] @ PRIOR.sum(axis=1)
    labels[np.flatnonzero(labels[:, 0] == 0)[n_complete:], 1] = -1
    weights = gmtl.scored_weights(labels, PRIOR, 0)
    assert np.average(hits, weights=weights) == pytest.approx(by_class, abs=0.01)
    assert gmtl.stood_in(labels, PRIOR) == pytest.approx(0.55)


def test_on_a_sparse_grid_a_task_s_classes_show_another_mix_and_pseudocounts_do_not(tmp_path):
    rng, shape = np.random.default_rng(0), (10, 30)
    usual = np.outer(1 / np.arange(1, 11) ** 1.3, np.ones(30))
    other = usual * np.c_[[3] + [1] * 9]

    def draw(n, mix):
        cells = rng.choice(mix.size, n, p=mix.ravel() / mix.sum())
        return np.transpose(np.unravel_index(cells, shape))

    for n_training in (500, 30_000):
        prior = gmtl.joint_prior(draw(n_training, usual), shape)
        assert all(gmtl.own_mix(draw(400, usual), prior) is None for _ in range(20))
        noticed = sum(gmtl.own_mix(draw(400, other), prior) is not None for _ in range(20))
        assert noticed >= 18
    parts = {
        "train_labels": draw(5000, usual),
        "validation": draw(400, other),
        "test": draw(400, other),
    }
    for part, labels in parts.items():
        a, b = (
            rng.normal(size=(len(labels), k)) + 2 * np.eye(k)[labels[:, t]]
            for t, k in enumerate(shape)
        )
        np.savez(tmp_path / f"{part}.npz", a=a, b=b, a_labels=labels[:, 0], b_labels=labels[:, 1])
    data = {part: tmp_path / f"{part}.npz" for part in parts} | {"kind": "logits"}
    study = studies.run({"data": data, "tasks": ["a", "b"], "n_shifts": 40}, tmp_path / "study")
    assert "have no row to weight" in " ".join(study.results().cautions("a"))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_on_a_large_grid_each_class_gets_its_share_of_training_though_cells_are_empty(seed):
    rng, shape = np.random.default_rng(seed), (6, 40)
    usual = rng.dirichlet(np.full(6, 5))[:, None] * rng.dirichlet(np.full(40, 20))

    def draw(n, mix):
        cells = rng.choice(mix.size, n, p=mix.ravel() / mix.sum())
        return np.transpose(np.unravel_index(cells, shape))

    training, held_out = draw(400, usual), draw(600, usual * np.c_[[8, 1, 1, 1, 1, 1]])
    prior = gmtl.joint_prior(training, shape)
    weights = gmtl.scored_weights(held_out, prior, 0)
    found = np.bincount(held_out[:, 0], weights) / weights.sum()
    assert found == pytest.approx(np.bincount(training[:, 0]) / 400, abs=0.01)
    by_tables = gmtl.cell_weights(*weighting(held_out, prior, 0), prior)
    np.testing.assert_allclose(by_tables / by_tables.sum(), weights / weights.sum())


def test_rows_that_lack_a_label_by_chance_do_not_drown_those_that_show_another_mix():
    rng, prior = np.random.default_rng(0), np.tile([[20, 1], [1, 20]], (5, 1)) / 210
    labels = rng.integers(0, prior.shape, (2000, 2))
    labels[rng.random(2000) < 0.9, 1] = -1
    weights = gmtl.scored_weights(labels, prior, 0)
    assert not weights[labels[:, 1] < 0].any() and gmtl.stood_in(labels, prior) == 0


@pytest.mark.parametrize(("shape", "imbalance"), [((100, 20), 10), ((200, 10), 100)])
def test_balanced_rows_of_a_long_tail_are_another_mix(shape, imbalance):
    rng, tail = np.random.default_rng(0), np.geomspace(imbalance, 1, shape[0])

    def draw(n, odds):
        first = rng.choice(shape[0], n, p=odds / odds.sum())
        return np.c_[first, rng.integers(shape[1], size=n)]

    for _ in range(10):
        prior = gmtl.joint_prior(draw(12_000, tail), shape)
        assert gmtl.own_mix(draw(2000, np.ones(shape[0])), prior) is not None
        assert gmtl.own_mix(draw(2000, tail), prior) is None


def test_a_tiny_pseudocount_lets_no_untrained_class_pass_for_another_mix():
    rng, tail = np.random.default_rng(0), 1 / np.arange(1, 101) ** 1.5

    def draw(n):
        return np.c_[rng.choice(100, n, p=tail / tail.sum()), rng.integers(3, size=n)]

    priors = (gmtl.joint_prior(draw(1500), (100, 3), 1e-9) for _ in range(40))
    assert sum(gmtl.own_mix(draw(500), prior) is not None for prior in priors) <= 2
