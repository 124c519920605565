import json
import pickle
import re
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from mtlbook import InputError, gmtl

PRIOR = np.array([[0.6, 0.05], [0.1, 0.25]])
SHIFT = np.array([[0.05, 0.1], [0.8, 0.05]])
MODEL = gmtl.GaussianExample(PRIOR)
X, LABELS = MODEL.sample(2000)
X_TEST, TEST_LABELS = MODEL.sample(2000, SHIFT, seed=1)
AS_KIND = {
    "logits": lambda head: head + np.arange(len(head))[:, None] % 7,
    "log-probabilities": lambda head: head,
    "probabilities": np.exp,
}


def fitted(**settings):
    adjuster = gmtl.Adjuster(**{"kind": "log-probabilities"} | settings)
    return adjuster.fit(MODEL.log_probs(X), LABELS, PRIOR)


@pytest.mark.parametrize("rule", ["joint", "marginal"])
@pytest.mark.parametrize("main", [0, 1])
def test_alpha_is_the_largest_within_the_budget(rule, main):
    adjuster = fitted(rule=rule, main=main, budget=0.01)
    grid = np.arange(101) / 100
    hits = gmtl.predict(MODEL.log_probs(X), PRIOR, grid, rule)[:, :, main] == LABELS[:, main]
    assert 0 < gmtl.select_alpha(grid, hits.mean(axis=1), 0.01) <= adjuster.alpha_ < 1
    kept = (adjuster.predict(MODEL.log_probs(X))[:, main] == LABELS[:, main]).mean()
    assert kept >= hits[0].mean() - 0.01 - 1e-12


@pytest.mark.parametrize("kind", AS_KIND)
def test_every_kind_and_tensors_give_the_same_answers(kind):
    import torch

    def outputs(x):
        return [torch.tensor(AS_KIND[kind](head)) for head in MODEL.log_probs(x)]

    adjuster, reference = gmtl.Adjuster(kind=kind).fit(outputs(X), LABELS, PRIOR), fitted()
    test = MODEL.log_probs(X_TEST)
    assert adjuster.alpha_ == pytest.approx(reference.alpha_)
    np.testing.assert_array_equal(adjuster.predict(outputs(X_TEST)), reference.predict(test))
    np.testing.assert_array_equal(adjuster.adapt(outputs(X_TEST)), reference.adapt(test))


@pytest.mark.parametrize("declared", ["probabilities", "log-probabilities"])
def test_a_wrong_declaration_is_refused(declared):
    for kind in set(AS_KIND) - {declared}:
        outputs = [AS_KIND[kind](head) for head in MODEL.log_probs(X)]
        with pytest.raises(ValueError, match=rf"outputs\[0\] was declared as {declared}"):
            gmtl.Adjuster(kind=declared).fit(outputs, LABELS, PRIOR)


# Each perfect marginal also uses the other task's evidence. Their product counts that twice, which
# no bias can undo, so separate heads stay further from the oracle.
@pytest.mark.parametrize(("head", "shortfall"), [(MODEL.log_probs, 0.05), (MODEL.log_joint, 0.01)])
def test_adapting_nears_the_oracle(head, shortfall):
    adjuster = gmtl.Adjuster(kind="logits").fit(head(X), LABELS, PRIOR)
    oracle = gmtl.predict_under(MODEL.log_joint(X_TEST), PRIOR, SHIFT)
    fixed, adapted, best = (
        (decided[:, 0] == TEST_LABELS[:, 0]).mean()
        for decided in (adjuster.predict(head(X_TEST)), adjuster.adapt(head(X_TEST)), oracle)
    )
    assert fixed + 0.1 < adapted > best - shortfall


def test_probabilities_of_exactly_zero():
    outputs = [np.eye(2)[column] for column in LABELS.T]
    adjuster = gmtl.Adjuster(kind="probabilities").fit(outputs, LABELS, PRIOR)
    np.testing.assert_array_equal(adjuster.predict(outputs), LABELS)
    np.testing.assert_array_equal(adjuster.adapt(outputs), LABELS)


def test_saving_loses_nothing(tmp_path):
    adjuster, test = fitted(rule="marginal", main=np.int64(1)), MODEL.log_probs(X_TEST)
    adjuster.save(tmp_path / "new" / "a.json")
    loaded = gmtl.Adjuster.load(str(tmp_path / "new" / "a.json"))
    assert (repr(loaded), loaded.alpha_) == (repr(adjuster), adjuster.alpha_)
    np.testing.assert_array_equal(loaded.predict(test), adjuster.predict(test))
    np.testing.assert_array_equal(loaded.estimate_prior(test), adjuster.estimate_prior(test))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: json.dumps(state)[:200], "cannot be read"),
        (lambda state: "[]", "cannot be read"),
        (lambda state: "{}", "lacks 'format'"),
        (lambda state: json.dumps(state | {"version": 99}), "version 99"),
        (lambda state: json.dumps(state | {"prior": [0.5, 0.5]}), "does not fit"),
    ],
)
def test_a_spoilt_file_is_named(tmp_path, spoil, message):
    fitted().save(path := tmp_path / "a.json")
    path.write_text(spoil(json.loads(path.read_text())))
    with pytest.raises(InputError, match=f"a.json.*{message}"):
        gmtl.Adjuster.load(path)


def test_misuse_is_refused():
    with pytest.raises(TypeError, match="kind"):
        gmtl.Adjuster()
    with pytest.raises(ValueError, match="kind must be one of"):
        gmtl.Adjuster(kind="scores")
    with pytest.raises(ValueError, match="not fitted"):
        gmtl.Adjuster(kind="logits").predict(MODEL.log_probs(X))
    with pytest.raises(ValueError, match="must come from separate heads"):
        fitted().adapt(MODEL.log_joint(X))
    with pytest.raises(ValueError, match="main must be a task number"):
        fitted(main=2)


def test_the_papers_tables_cover_both_roles_of_each_pair():
    tables = gmtl.paper_tables().set_index(["main", "auxiliary", "method"])
    assert len(tables) == 24
    assert {(b, a, method) for a, b, method in tables.index} == set(tables.index)
    assert tables.loc["scene", "object", "csn"].tolist() == [4, "taskonomy", 0.737, 0.001]


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "book/manual/gmtl.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names := {})
    np.testing.assert_array_equal(names["decided"], names["adapted"][:, 0])


def test_named_columns_in_another_order_are_refused(tmp_path):
    import pandas as pd

    a, b = (pd.DataFrame(h).add_prefix(t) for t, h in zip("ab", MODEL.log_probs(X), strict=True))
    gmtl.Adjuster(kind="logits").fit([a, b], LABELS, PRIOR).save(tmp_path / "a.json")
    adjuster = gmtl.Adjuster.load(tmp_path / "a.json")
    assert (adjuster.predict([a, b]) == adjuster.predict([a.add_suffix("!"), b.values])).all()
    for swapped in ([b, a], [a[["a1", "a0"]], b]):
        with pytest.raises(ValueError, match="in fit their order was"):
            adjuster.predict(swapped)


def test_a_single_table_s_columns_keep_their_order():
    import pandas as pd

    table = pd.DataFrame(MODEL.log_probs(X)[0], columns=["no", "yes"])
    adjuster = gmtl.Adjuster(kind="logits").fit(table, LABELS[:, :1], PRIOR.sum(axis=1))
    with pytest.raises(ValueError, match="in fit their order was"):
        adjuster.predict(table[["yes", "no"]])


def test_one_that_the_first_release_pickled_still_works(tmp_path):
    old, outputs = fitted(), MODEL.log_probs(X_TEST)
    for name in ("goal", "mix_", "_bins", "_columns"):
        delattr(old, name)
    adjuster = pickle.loads(pickle.dumps(old))
    assert (adjuster.predict(outputs) == fitted().predict(outputs)).all()
    with pytest.warns(UserWarning, match="adapts unchecked"):
        assert (adjuster.adapt(outputs) == fitted().adapt(outputs)).all()
    adjuster.save(tmp_path / "a.json")


def test_labels_that_do_not_match_their_columns_get_a_warning():
    with pytest.warns(UserWarning, match="task 1 does worse than chance"):
        gmtl.Adjuster(kind="logits").fit(MODEL.log_probs(X), LABELS ^ [0, 1], PRIOR)


def test_a_goal_needs_the_main_task_s_classes():
    adjuster, first = gmtl.Adjuster(kind="logits", goal="balanced"), LABELS[:, 0] == 0
    with pytest.raises(InputError, match="two or more classes"):
        adjuster.fit(MODEL.log_probs(X[first]), LABELS[first], PRIOR)
    with pytest.warns(UserWarning, match=r"no label is of the class \[2\]"):
        adjuster.fit([np.eye(3)[LABELS[:, 0]] * 2 - 1], LABELS[:, :1], [0.6, 0.3, 0.1])


def test_probabilities_that_pass_for_logits_are_noticed_in_any_form_and_batch(caplog):
    chances = [np.exp(head) for head in MODEL.log_probs(X)]
    lone, adjuster = [head[:, 1] for head in chances], gmtl.Adjuster(kind="logits")
    with pytest.warns(UserWarning, match="Set kind to probabilities"):
        gmtl.Adjuster(kind="logits").fit(lone, LABELS, PRIOR)
    caplog.clear()
    adjuster.fit(MODEL.log_probs(X), LABELS, PRIOR).predict([np.log(p / (1 - p)) for p in lone])
    assert not caplog.messages
    adjuster.predict(chances)
    assert "Set kind to probabilities" in caplog.text


@pytest.mark.parametrize("dtype", [np.int8, np.float16])
def test_narrow_logits_give_the_probabilities_of_their_values(dtype):
    adjuster, narrow = fitted(kind="logits"), [(h + 66.5).astype(dtype) for h in MODEL.log_probs(X)]
    expected = adjuster.predict_proba([head.astype(float) for head in narrow])
    np.testing.assert_allclose(adjuster.predict_proba(narrow), expected)


def test_tuning_for_a_goal_does_not_hold_every_answer_at_every_alpha():
    fitted(goal="balanced")  # loads SciPy
    x, labels = MODEL.sample(20_000)
    tracemalloc.start()
    gmtl.Adjuster(kind="logits", goal="balanced").fit(MODEL.log_probs(x), labels, PRIOR)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(gmtl.FINE_ALPHAS) * labels.nbytes / 2


def test_a_failed_fit_does_not_pair_the_old_alpha_with_the_new_prior():
    adjuster = fitted()
    with pytest.raises(ValueError, match="none with a label for task 0"):
        adjuster.fit(MODEL.log_probs(X), LABELS | [-1, 0], SHIFT)
    with pytest.raises(ValueError, match="not fitted"):
        adjuster.predict(MODEL.log_probs(X))
