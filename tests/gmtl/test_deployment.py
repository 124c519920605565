"""Held-out rows of another mix, goals, small batches and the diagnosis, on known posteriors."""

import re
from contextlib import nullcontext
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings, strategies as st
from scipy.special import gammaln, log_softmax, softmax

from mtlbook import gmtl
from mtlbook.gmtl import _small_batches

PRIOR = np.array([[0.73, 0.04], [0.01, 0.22]])
EVEN = np.full((2, 2), 0.25)
MODEL = gmtl.GaussianExample(PRIOR, separation=1)


def fitted(n=3000, mix=None, seed=0, **settings):
    x, labels = MODEL.sample(n, mix, seed)
    return gmtl.Adjuster(kind="logits", **settings).fit(MODEL.log_joint(x), labels, PRIOR)


@pytest.fixture(scope="module")
def adjuster():
    return fitted()


@pytest.mark.parametrize("rule", ["joint", "marginal"])
def test_the_budget_is_spent_under_the_training_mix_whatever_the_validation_rows(rule):
    adjuster = fitted(40_000, EVEN, rule=rule)
    answers = gmtl.predict_joint(MODEL.log_joint(MODEL.points), PRIOR, [0, adjuster.alpha_], rule)
    plain, adjusted = MODEL.accuracy(answers, PRIOR)
    assert plain - adjusted == pytest.approx(0.02, abs=0.005)
    np.testing.assert_allclose(adjuster.mix_, EVEN, atol=0.01)
    assert fitted().mix_ is None


def test_calibration_on_balanced_rows_gives_the_training_posterior():
    calibration, (x, _) = fitted(20_000, EVEN).calibration_, MODEL.sample(200, seed=1)
    np.testing.assert_allclose(calibration.prior, PRIOR)
    found = np.exp(calibration.apply(MODEL.log_joint(x)))
    np.testing.assert_allclose(found, np.exp(MODEL.log_joint(x)), atol=0.03)


def test_smoothing_a_sparse_grid_is_no_other_mix():
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.full(620, 0.1))
    train, test = (
        np.transpose(np.unravel_index(rng.choice(620, n, p=truth), (31, 20))) for n in (6000, 2000)
    )
    prior = gmtl.joint_prior(train, (31, 20))
    assert gmtl.own_mix(test, prior) is None
    assert gmtl.own_mix(np.unique(test, axis=0).repeat(5, axis=0), prior) is not None


@pytest.mark.parametrize("spoilt", [-np.inf, -708.4, -1e9])
@pytest.mark.parametrize("n", [100, 2000])
def test_no_single_row_decides_a_calibration(spoilt, n):
    x, labels = MODEL.sample(n)
    heads = MODEL.log_probs(x)
    clean = gmtl.calibrate(heads, labels, PRIOR).temperature
    heads[0][0, labels[0, 0]] = spoilt
    assert gmtl.calibrate(heads, labels, PRIOR).temperature < (1 + 100 / n) * 1.05 * clean


@pytest.mark.parametrize("goal", ["balanced", "worst-group"])
def test_a_goal_is_met_nearly_as_well_as_by_the_best_alpha(goal):
    adjuster, posterior = fitted(8000, EVEN, goal=goal), MODEL.log_joint(MODEL.points)
    every = gmtl.predict_joint(posterior, PRIOR, np.arange(26) / 10, "marginal")
    groups = MODEL.accuracy(
        np.vstack([every, [adjuster.predict(posterior)]]), np.eye(4).reshape(4, 2, 2)
    )
    *best, ours = groups.min(axis=0) if goal == "worst-group" else groups.mean(axis=0)
    assert best[0] + 0.03 < ours > max(best) - 0.02
    chances = adjuster.predict_proba(posterior[::50])[0]
    np.testing.assert_array_equal(chances.argmax(axis=1), adjuster.predict(posterior[::50])[:, 0])


def test_probabilities_under_alpha_are_the_posterior_under_its_shift(adjuster):
    x, _ = MODEL.sample(50, seed=3)
    shifted = gmtl.GaussianExample(gmtl.shift_path(PRIOR, adjuster.alpha_), separation=1)
    np.testing.assert_allclose(
        adjuster.predict_proba(MODEL.log_joint(x)), np.exp(shifted.log_probs(x))
    )


def test_the_small_batch_posterior_is_near_the_exact_one():
    """Sum over every labelling of six rows, under the same mixture of priors."""
    prior, rng = np.array([0.8, 0.2]), np.random.default_rng(0)
    log_joint = np.log(prior) + 3 * np.eye(2)[[1, 1, 1, 1, 0, 1]] + rng.normal(size=(6, 2))
    ways = np.array(list(product(range(2), repeat=6)))
    counts = np.eye(2)[ways].sum(axis=1)
    centres = gmtl.shift_path(prior, _small_batches.CENTRES)
    beliefs = [size * centre for centre in centres for size in _small_batches.STRENGTHS]
    shifted = [
        np.exp((gammaln(b + counts) - gammaln(b)).sum(1) + gammaln(b.sum()) - gammaln(b.sum() + 6))
        for b in beliefs
    ]
    chance = np.mean(shifted, axis=0) + (prior**counts).prod(axis=1)
    weight = chance * np.exp((log_joint - np.log(prior))[np.arange(6), ways].sum(axis=1))
    exact = weight @ ways / weight.sum()
    np.testing.assert_allclose(gmtl.adapt_posterior(log_joint, prior)[:, 1], exact, atol=0.05)
    assert abs(softmax(log_joint, axis=1)[:, 1] - exact).max() > 0.15


@pytest.mark.parametrize("blur", [0, 1e-9])
@pytest.mark.parametrize("share", [0.03, 0.24, 0.7])
def test_a_tree_s_few_outputs_give_the_mix_that_explains_their_counts(share, blur):
    """Leaves have their expected sizes, so that the likeliest mix is the true one."""
    leaves, prior = np.array([[0.85, 0.35], [0.15, 0.65]]), np.array([0.76, 0.24])
    sizes = np.rint(2000 * leaves @ [1 - share, share]).astype(int)
    noise = np.random.default_rng(0).normal(0, blur, (2000, 2))
    found = gmtl.adapt_posterior(np.log(leaves * prior).repeat(sizes, axis=0) + noise, prior)
    assert found[:, 1].mean() == pytest.approx(share, abs=0.015)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(1, 40), st.integers(0, 99), st.sampled_from([0, 9]))
def test_the_order_of_a_batch_changes_nothing(n, seed, decimals):
    log_joint, order = (
        MODEL.log_joint(MODEL.sample(n, EVEN, seed)[0].round(decimals)),
        np.random.default_rng(0).permutation(n),
    )
    found = gmtl.adapt_posterior(log_joint, PRIOR)
    np.testing.assert_allclose(gmtl.adapt_posterior(log_joint[order], PRIOR), found[order])
    np.testing.assert_allclose(found.sum(axis=(1, 2)), 1)


@pytest.mark.parametrize(("n", "allowed"), [(10, 0.02), (50, 0.01)])
def test_on_a_large_grid_small_batches_lose_little_and_gain_under_shift(n, allowed):
    rng, shape = np.random.default_rng(1), (31, 20)
    prior = softmax(2 * rng.normal(size=shape))
    means = rng.normal(size=(31, 1, 6))
    means = 1.2 * (means + rng.normal(size=(20, 6))).reshape(-1, 6)

    def gain(shift):
        cells = rng.choice(prior.size, n, p=shift.ravel())
        x = means[cells] + rng.normal(size=(n, 6))
        scores = x @ means.T - (means**2).sum(axis=1) / 2 + np.log(prior).ravel()
        plain = log_softmax(scores, axis=1).reshape(n, *shape)
        both = (
            np.array([gmtl.adapt_posterior(plain, prior), np.exp(plain)]).sum(axis=3).argmax(axis=2)
        )
        return np.subtract(*(both == cells // 20).mean(axis=1))

    assert np.mean([gain(prior) for _ in range(2000 // n)]) > -allowed
    assert np.mean([gain(q) for q in gmtl.sample_shifts(prior, 2000 // n)]) > 0.05


def test_label_shift_seldom_raises_a_false_alarm_and_its_intervals_cover():
    found, shifts = [], gmtl.sample_shifts(PRIOR, 200)
    for seed, shift in enumerate(shifts):
        if seed % 20 == 0:
            adjuster = fitted(seed=1000 + seed)
        found.append(adjuster.diagnose(MODEL.log_joint(MODEL.sample(500, shift, seed)[0])))
    kinds = [one.shift for one in found]
    assert kinds.count("other") <= 4 and kinds.count("labels") > 160
    covered = [
        (d.low - 1e-3 <= q) & (q <= d.high + 1e-3) for d, q in zip(found, shifts, strict=True)
    ]
    assert np.mean(covered) > 0.9


def test_no_shift_is_none_and_the_forecast_holds(adjuster):
    calm = adjuster.diagnose(MODEL.log_joint(MODEL.sample(500, seed=1)[0]))
    x, labels = MODEL.sample(5000, PRIOR[::-1], seed=1)
    found, batch = adjuster.diagnose(MODEL.log_joint(x)), MODEL.log_joint(x)
    assert (calm.shift, found.shift) == ("none", "labels")
    answers = [gmtl.predict_joint(batch, PRIOR, 0), adjuster.adapt(batch)]
    real = (np.array(answers) == labels)[..., 0].mean(axis=1)
    np.testing.assert_allclose([found.accuracy, found.adapted_accuracy], real, atol=0.04)


def test_a_forecast_s_interval_covers_and_widens_where_the_model_is_weak():
    widths = {}
    for separation in (0.3, 2):
        model, held, found = gmtl.GaussianExample(PRIOR, separation=separation), [], []
        for seed, shift in enumerate(gmtl.sample_shifts(PRIOR, 40)):
            x, labels = model.sample(100, seed=1000 + seed)
            adjuster = gmtl.Adjuster(kind="logits").fit(model.log_joint(x), labels, PRIOR)
            x, labels = model.sample(300, shift, seed)
            if (one := adjuster.diagnose(model.log_joint(x))).shift == "labels":
                accuracy = (adjuster.adapt(model.log_joint(x)) == labels)[:, 0].mean()
                held.append(one.intervals["adapted"][0] <= accuracy <= one.intervals["adapted"][1])
                found.append(one)
        assert np.mean(held) > 0.85
        assert any("could lose" in str(one) for one in found) or separation == 2
        widths[separation] = np.median([np.ptp(one.intervals["adapted"]) for one in found])
    assert widths[0.3] > 2 * widths[2]


def test_a_group_that_is_plainly_absent_has_a_narrow_interval():
    model = gmtl.GaussianExample(PRIOR, separation=4)
    x, labels = model.sample(200)
    adjuster = gmtl.Adjuster(kind="logits").fit(model.log_joint(x), labels, PRIOR)
    found = adjuster.diagnose(model.log_joint(model.sample(300, [[0, 0], [0.5, 0.5]], 1)[0]))
    assert found.high[0].max() < 0.05 and "could lose" not in str(found)


def test_a_masked_label_is_missing():
    masked = np.ma.masked_array([[0, 0], [1, 1], [1, 0]], [[0, 0], [0, 0], [1, 0]])
    np.testing.assert_array_equal(
        *(gmtl.joint_prior(y, (2, 2)) for y in (masked, masked.filled(-1)))
    )


def test_changed_inputs_are_not_adapted_unless_forced(adjuster, tmp_path):
    batch = MODEL.log_joint(0.3 * MODEL.sample(500, seed=1)[0] + [0, 2])
    adjuster.save(tmp_path / "a.json")
    for each in (adjuster, gmtl.Adjuster.load(tmp_path / "a.json")):
        found = each.diagnose(batch)
        assert (found.shift, found.accuracy) == ("other", None)
        with pytest.warns(UserWarning, match="Not adapted.*force"):
            np.testing.assert_array_equal(each.adapt(batch), gmtl.predict_joint(batch, PRIOR, 0))
    assert (adjuster.adapt(batch, force=True) != gmtl.predict_joint(batch, PRIOR, 0)).any()


def test_earlier_batches_share_their_evidence(adjuster):
    stream = MODEL.log_joint(MODEL.sample(400, PRIOR[::-1], seed=2)[0])
    together = adjuster.adapt(stream[-5:], earlier=stream[:-5])
    np.testing.assert_array_equal(together, adjuster.adapt(stream)[-5:])


@pytest.mark.parametrize("dtype", ["Int64", "int64[pyarrow]", "Float64", "category"])
def test_frames_of_any_type_are_their_numbers(dtype):
    x, labels = MODEL.sample(300)
    frame = pd.DataFrame(labels).astype(dtype)
    frame.iloc[0, 0], labels[0, 0] = None, -1
    np.testing.assert_array_equal(gmtl.joint_prior(frame, (2, 2)), gmtl.joint_prior(labels, (2, 2)))
    heads = MODEL.log_probs(x)
    framed = [
        pd.DataFrame(heads[0]).astype("Float64"),
        pd.DataFrame(heads[1]).astype("double[pyarrow]"),
    ]
    np.testing.assert_array_equal(gmtl.predict(framed, PRIOR, 1), gmtl.predict(heads, PRIOR, 1))


@pytest.mark.parametrize("kind", ["logits", "log-probabilities", "probabilities"])
def test_a_binary_head_may_give_one_number(kind):
    x, labels = MODEL.sample(300)
    heads = MODEL.log_probs(x)
    lone = {
        "logits": [head[:, 1] - head[:, 0] for head in heads],
        "log-probabilities": [head[:, 1:] for head in heads],
        "probabilities": [np.exp(head[:, 1]) for head in heads],
    }[kind]
    full = gmtl.Adjuster(kind="logits").fit(heads, labels, PRIOR)
    found = gmtl.Adjuster(kind=kind).fit(lone, labels, PRIOR)
    np.testing.assert_allclose(found.predict_proba(lone), full.predict_proba(heads), atol=1e-6)


def test_a_small_batch_s_diagnosis_says_how_little_it_can_see(adjuster):
    outputs = MODEL.log_joint(MODEL.sample(500, PRIOR[::-1], seed=1)[0])
    assert "So few can hide" in str(adjuster.diagnose(outputs[:50]))
    assert "So few can hide" not in str(adjuster.diagnose(outputs))


def on_the_main_task(caplog):
    return [message for message in caplog.messages if "task 1" not in message]


@pytest.mark.filterwarnings("error")
def test_adapting_to_a_small_batch_logs_one_caution_and_raises_no_warning(caplog):
    adjuster, outputs = fitted(), MODEL.log_joint(MODEL.sample(200, PRIOR[::-1], seed=1)[0])
    adjuster.adapt(outputs)
    (stake,) = on_the_main_task(caplog)
    assert "adapting loses about" in stake
    caplog.clear()
    adjuster.adapt(outputs[:50], earlier=outputs[50:])
    forced = adjuster.adapt(outputs[:50], force=True)
    assert not caplog.records
    for _ in range(2):
        np.testing.assert_array_equal(adjuster.adapt(outputs[:50]), forced)
    fitted().predict_proba(outputs[:199], adapt=True)
    first, second, third = (each for each in caplog.records if "task 1" not in each.message)
    assert "adapting loses about" in third.message
    assert (first.name, first.levelname) == ("mtlbook.gmtl", "WARNING")
    assert "only 50 outputs. So few can hide" in first.message and "only 199" in second.message


@pytest.mark.filterwarnings("error")
def test_adapting_logs_what_each_batch_could_lose_and_once_what_it_gives_up(caplog):
    weak = gmtl.GaussianExample(PRIOR, separation=0.2)
    x, labels = weak.sample(150, seed=0)
    adjuster = gmtl.Adjuster(kind="logits", goal="balanced").fit(weak.log_joint(x), labels, PRIOR)
    batch = weak.log_joint(weak.sample(300, PRIOR[::-1], seed=1)[0])
    for _ in range(2):
        adjuster.adapt(batch)
    goal, risk, stake, *again = on_the_main_task(caplog)
    assert "adapting loses about" in stake and again == [risk, stake]
    assert "gives up the goal balanced" in goal and "adapting could lose" in risk


@pytest.mark.parametrize("unlabelled", [0, 1])
def test_adapting_cautions_of_too_few_validation_rows_also_once_saved(tmp_path, caplog, unlabelled):
    x, labels = MODEL.sample(10 * PRIOR.size, seed=0)
    labels[:unlabelled, 1] = -1
    gmtl.Adjuster(kind="logits").fit(MODEL.log_joint(x), labels, PRIOR).save(tmp_path / "a.json")
    gmtl.Adjuster.load(tmp_path / "a.json").adapt(MODEL.log_joint(MODEL.sample(300, seed=1)[0]))
    assert ("too few to estimate a mix" in caplog.text) == unlabelled


def test_what_is_at_stake_is_what_a_segment_loses_by_adapting():
    weak, rng = gmtl.GaussianExample(PRIOR, separation=0.5), np.random.default_rng(0)
    x, labels = weak.sample(20_000, seed=0)
    outputs = weak.log_joint(x)
    adjuster = gmtl.Adjuster(kind="logits").fit(outputs[:3000], labels[:3000], PRIOR)
    # Picked by the inputs alone, but just so that the outputs mimic a label shift.
    picked = 3000 + np.flatnonzero(rng.random(17_000) < np.exp(outputs[3000:, 1]).sum(axis=1))
    batch, truth = outputs[picked], labels[picked, 0]
    found, plain = adjuster.diagnose(batch), gmtl.predict_joint(batch, PRIOR, 0)[:, 0]
    lost = np.mean(plain == truth) - np.mean(adjuster.adapt(batch)[:, 0] == truth)
    assert found.shift == "labels" and lost > 0.1 and "adapting loses about" in str(found)
    assert found.at_stake == pytest.approx(lost, abs=0.03)


def test_a_vote_share_of_zero_is_not_taken_for_one_in_a_million():
    rng = np.random.default_rng(0)
    chance = rng.random(4000)
    votes, labels = rng.binomial(5, chance) / 5, (rng.random(4000) < chance).astype(int)
    with np.errstate(divide="ignore"):
        outputs = np.log(np.column_stack([1 - votes, votes]))
    found = np.exp(gmtl.calibrate(outputs, labels, [0.5, 0.5]).apply(outputs))[:, 1]
    np.testing.assert_allclose(found, (5 * votes + 1) / 7, atol=0.04)  # Laplace's rule is exact


def test_a_stream_logs_a_larger_risk_after_a_smaller_one_and_a_new_fit_logs_afresh(caplog):
    weak = gmtl.GaussianExample(PRIOR, separation=0.5)
    x, labels = weak.sample(5000, seed=0)
    adjuster = gmtl.Adjuster(kind="logits").fit(weak.log_joint(x), labels, PRIOR)
    mild, harsh = (
        weak.log_joint(weak.sample(5000, (1 - t) * weak.prior + t * weak.prior[::-1], seed=1)[0])
        for t in (0.5, 1)
    )
    stakes = [adjuster.diagnose(batch).at_stake for batch in (mild, harsh)]
    assert 0.05 < stakes[0] < stakes[1] - 0.05
    for batch in (mild, mild, harsh, mild, harsh):
        adjuster.adapt(batch[-199:], earlier=batch[:-199])
    adjuster.fit(weak.log_joint(x), labels, PRIOR).adapt(mild[-199:], earlier=mild[:-199])
    said = [re.search(r"loses about (\d+)", message)[1] for message in on_the_main_task(caplog)]
    assert said == [f"{100 * stakes[k]:.0f}" for k in (0, 1, 0)]


def test_a_refusal_to_adapt_keeps_the_goal():
    adjuster = fitted(goal="worst-group")
    batch = 0.3 * MODEL.log_joint(MODEL.sample(2000, seed=1)[0])
    with pytest.warns(UserWarning, match=f"answers of α = {adjuster.alpha_:g};"):
        answers, chances = adjuster.adapt(batch), adjuster.predict_proba(batch, adapt=True)
    np.testing.assert_array_equal(answers, adjuster.predict(batch))
    np.testing.assert_array_equal(chances, adjuster.predict_proba(batch))


@pytest.mark.parametrize("pseudocount", [0, 1])
def test_a_forest_s_outputs_on_its_own_training_rows_are_noticed(caplog, pseudocount):
    from sklearn.ensemble import RandomForestClassifier

    x, labels = MODEL.sample(2000, seed=0)
    forest = RandomForestClassifier(50, random_state=0).fit(x[:1000], labels[:1000])
    prior = gmtl.joint_prior(labels[:1000], (2, 2), pseudocount)
    adjuster = gmtl.Adjuster(kind="probabilities")
    adjuster.fit(forest.predict_proba(x[1000:]), labels[1000:], prior)
    adjuster.fit([np.eye(2)[own] for own in labels[1000:].T], labels[1000:], prior)
    adjuster.fit([*map(np.exp, MODEL.log_probs(x[:1000]))], labels[:1000], prior)
    adjuster.fit(forest.predict_proba(x[:1000]), labels[:1000], prior, held_out=True)
    assert not caplog.messages
    adjuster.fit(forest.predict_proba(x[:1000]), labels[:1000], prior)
    assert "look like the training rows" in caplog.text


@pytest.mark.parametrize(("share", "is_tuned"), [(1e-4, True), (0.01, False)])
def test_alpha_is_one_without_a_rare_group_but_tuned_without_an_impossible_one(share, is_tuned):
    prior = np.array([[0.7, 0.1], [share, 0.2 - share]])
    x, labels = MODEL.sample(1000, [[0.7, 0.1], [0, 0.2]], seed=0)
    adjuster = gmtl.Adjuster(kind="logits", goal="worst-group")
    with nullcontext() if is_tuned else pytest.warns(UserWarning, match="α is not tuned"):
        assert (adjuster.fit(MODEL.log_joint(x), labels, prior).alpha_ != 1) == is_tuned


@pytest.mark.parametrize(("separation", "says"), [(0.15, True), (2, False)])
def test_outputs_too_weak_to_show_a_shift_do_not_pass_for_its_absence(separation, says):
    model = gmtl.GaussianExample(PRIOR, separation=separation)
    (x, labels), (new, _) = model.sample(1000, seed=0), model.sample(300, seed=1)
    adjuster = gmtl.Adjuster(kind="logits").fit(model.log_joint(x), labels, PRIOR)
    found = adjuster.diagnose(model.log_joint(new))
    assert found.shift == "none" and ("could pass unseen" in str(found)) == says


@pytest.mark.parametrize(("rare", "has_rows"), [(0.0005, False), (0.0005, True), (0.1, False)])
def test_a_mix_that_rests_on_combinations_that_were_never_seen_is_named(caplog, rare, has_rows):
    model = gmtl.GaussianExample([[0.6, 0.2 - rare], [rare, 0.2]], separation=1)
    x, labels = model.sample(6000, seed=0)
    labels[(labels == [1, 0]).all(axis=1) & (not has_rows), 1] = -1
    adjuster = gmtl.Adjuster(kind="logits").fit(model.log_joint(x), labels, model.prior)
    adjuster.adapt(model.log_joint(model.sample(500, seed=1)[0]))
    assert "no validation row" not in caplog.text
    batch = model.log_joint(model.sample(500, EVEN, seed=1)[0])
    adjuster.adapt(batch)
    said = f"{adjuster.diagnose(batch).estimate[1, 0]:.0%} of the estimated mix lies on"
    assert (said in caplog.text) == (rare < 0.1 and not has_rows)
