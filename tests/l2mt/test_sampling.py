import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics.pairwise import cosine_similarity

from mtlbook import InputError
from mtlbook.l2mt import Problem, ProblemSampler, class_mean_covariance

LABELS = np.repeat(np.arange(6), 80)
COUNTS = np.random.default_rng(0).poisson(0.5, (len(LABELS), 30)).astype(float)
POOLS = ("training", "validation", "test")


def test_no_example_has_two_roles_or_two_pools():
    sampler = ProblemSampler.from_classes(COUNTS, LABELS)
    used = {}
    for pool, index in itertools.product(POOLS, range(15)):
        pairs, rows = sampler.rows(pool, index, (6, 4, 200))
        assert 4 <= len(pairs) <= 8
        for role, tasks in enumerate(rows):
            for pair, task in zip(pairs, tasks, strict=True):
                assert pair[0] != pair[1] and len(set(task)) == len(task)
                assert LABELS[task].tolist() == np.repeat(pair, len(task) // 2).tolist()
                used.setdefault((pool, role), set()).update(task)
    assert sum(map(len, used.values())) == len(set().union(*used.values())) > 400


def test_unseen_classes_appear_in_test_problems_only():
    sampler = ProblemSampler.from_classes(COUNTS, LABELS, unseen_classes=True)
    seen, checked, tested = (
        {int(c) for index in range(10) for c in sampler.draw(pool, index).pairs.ravel()}
        for pool in POOLS
    )
    assert seen == checked and not seen & tested and len(tested) == 3


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_array])
def test_scaling_is_fitted_on_the_training_pools_seen_classes_alone(kind):
    options = {"n_words": 10, "unseen_classes": True}
    sampler = ProblemSampler.from_classes(kind(COUNTS), LABELS, **options)
    known = (sampler.pools == 0) & np.isin(LABELS, sampler.classes[0])
    altered = np.where(known[:, None], COUNTS, np.arange(30) % 3)
    other = ProblemSampler.from_classes(kind(altered), LABELS, **options)
    assert abs(other.features[known] - sampler.features[known]).max() == 0
    assert abs(other.features - sampler.features).max() > 0


def test_a_problem_keeps_its_pairs_at_every_size():
    sampler = ProblemSampler.from_classes(COUNTS, LABELS)
    small, large = (sampler.draw("test", 3, n_train) for n_train in (4, 10))
    assert np.array_equal(small.pairs, large.pairs)
    assert set(small.train.sizes) == {4} and set(large.train.sizes) == {10}


def test_bad_input_is_named():
    sampler = ProblemSampler.from_classes(COUNTS, LABELS)
    with pytest.raises(ValueError, match="pool"):
        sampler.draw("train", 0)
    with pytest.raises(ValueError, match="even"):
        sampler.draw("test", 0, 5)
    with pytest.raises(InputError, match="too few examples"):
        ProblemSampler.from_classes(COUNTS[::20], LABELS[::20]).draw("validation", 0)
    with pytest.raises(InputError, match="two classes"):
        ProblemSampler.from_classes(COUNTS, LABELS % 3, unseen_classes=True)


def test_class_mean_covariance_with_unequal_classes_and_a_constant_task():
    x, y = COUNTS[:27].reshape(3, 9, 30), np.array([[1] * 2 + [0] * 7, [0] * 4 + [1] * 5, [1] * 9])
    a, b = (x[i][y[i] == 1].mean(0) - x[i][y[i] == 0].mean(0) for i in range(2))
    cosine = a @ b / np.linalg.norm(a) / np.linalg.norm(b)
    expected = np.array([[1, cosine, 0], [cosine, 1, 0], [0, 0, 1]]) / 3
    for labels in (y, y == 1, np.where(y, "yes", "no")):
        np.testing.assert_allclose(class_mean_covariance(Problem(x, labels)), expected)


def test_word_weights_are_not_weighted_again():
    weights = sparse.random_array((200, 30), density=0.3, random_state=0, format="csr")
    sampler = ProblemSampler.from_classes(weights, np.arange(200) % 2)
    assert (sampler.features @ sampler.features.T).toarray() == pytest.approx(
        cosine_similarity(weights)
    )


def test_a_data_frame_with_text_labels_gives_the_same_problems():
    inputs, labels = np.random.default_rng(0).normal(size=(900, 4)), np.arange(900) % 3
    forms = (inputs, labels), (pd.DataFrame(inputs), pd.Series([*"abc"] * 300))
    first, second = (ProblemSampler.from_classes(*f).draw("test", 0, 4, 4, 4) for f in forms)
    np.testing.assert_allclose(first.train.features, second.train.features)


def test_numbers_keep_their_names_and_a_missing_label_is_no_class():
    inputs, labels = np.random.default_rng(0).normal(size=(600, 4)), np.arange(600) % 12
    assert (ProblemSampler.from_classes(inputs, labels.astype(object)).labels == labels).all()
    with pytest.raises(ValueError, match="missing value"):
        ProblemSampler.from_classes(inputs, pd.Series(["a", "b", None] * 200))


@pytest.mark.parametrize("names", [(-1, 1), (-3, -2), (2, 5)])
def test_a_class_s_label_finds_its_own_mean(names):
    sampler = ProblemSampler.from_classes(COUNTS, labels := np.take(names, LABELS % 2))
    for name in names:
        own = sampler.features[labels == name].mean(axis=0)
        assert sampler.class_means()[name] == pytest.approx(own)
