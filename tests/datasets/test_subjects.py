"""Photos of a new subject, by a frozen model's features."""

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from mtlbook.datasets import Split, Subjects

CENTRES = 3 * np.random.default_rng(0).normal(size=(4, 300))
SPLIT = Split(*np.split(np.arange(600), [400, 500]))


def draw(kinds, seed):
    """Kind 2 is more varied than the others."""
    noise = np.random.default_rng(seed).normal(size=(len(kinds), 300))
    return CENTRES[kinds] + noise * np.where(np.equal(kinds, 2), 1.3, 1)[:, None]


def test_a_distance_is_what_pca_leaves():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(600, 64)) @ rng.normal(size=(64, 300)) + draw([0] * 600, 1)
    standard = scale(features[SPLIT.train])
    pca = PCA(64, svd_solver="full").fit(standard)
    left = np.linalg.norm(standard - pca.inverse_transform(pca.transform(standard)), axis=1)
    found = Subjects.of(features, np.zeros((600, 1), int), SPLIT)
    np.testing.assert_allclose(found.distances(features[SPLIT.train]), left, rtol=0.01)


@pytest.mark.parametrize("seed", range(5))
def test_no_mix_of_known_kinds_is_named_but_a_new_kind_is(seed):
    rng, names = np.random.default_rng(seed), [*map(str, range(200))]
    kinds = rng.choice(3, 600, p=[0.6, 0.25, 0.15])
    known = Subjects.of(draw(kinds, seed), kinds[:, None], SPLIT)
    for mix in [*np.eye(3), rng.dirichlet([1, 1, 1])]:
        assert not known.difference(draw(rng.choice(3, 200, p=mix), 9), names)
    note = known.difference(draw([3] * 160 + [0] * 40, 9), ["new"] * 160 + ["old"] * 40)
    assert "80% of the images" in note and "'old'" not in note


def test_identical_photos_are_no_fault():
    same = np.ones((600, 8), np.float32)
    known = Subjects.of(same, np.zeros((600, 1), int), SPLIT)
    assert not known.difference(same, ["a"] * 600)
    assert known.difference(np.random.default_rng(0).random((50, 8)), ["a"] * 50)


@pytest.mark.parametrize("rare", [3, 100])
def test_a_class_with_few_held_out_photos_leaves_the_warning_unsure(rare):
    kinds = np.random.default_rng(0).permutation([1] * rare + [0] * (600 - rare))
    known = Subjects.of(draw(kinds, 0), kinds[:, None], SPLIT)
    assert known.is_sure == (rare == 100)
    assert ("few photos of" in known.difference(draw([3] * 50, 1), ["a"] * 50)) == (rare == 3)
