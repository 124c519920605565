import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import chisquare

from mtlbook import InputError
from mtlbook.datasets import draw_garments, fashion_mnist, garment_prior, load

NAMES = ["garments", "garments-binary"]
DIGESTS = ["1d4e1f1c0183470828fc", "5b8a0318029d6b4a1656", "a0c036ff752848287faa"]


def counts(data):
    table = np.zeros(data.n_classes)
    np.add.at(table, tuple(data.labels.T), 1)
    return table


def test_importing_does_not_load_torch():
    code = "import sys, mtlbook.datasets; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_embedded_sets_have_not_changed():
    assert [load(name).digest for name in [*NAMES, "yeast"]] == DIGESTS


def test_fashion_mnist():
    images, labels = fashion_mnist()
    assert images.shape == (15000, 28, 28)
    assert np.bincount(labels).tolist() == [1500] * 10
    assert len({image.tobytes() for image in images}) == 15000


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("confounding", [0, 0.8])
def test_labels_follow_the_exact_prior(name, confounding):
    seen = counts(load(name, confounding=confounding, n_train=15_000)).ravel()
    right, wrong = (garment_prior(name, c).ravel() * seen.sum() for c in (confounding, 0.4))
    assert chisquare(seen, right).pvalue > 1e-3
    assert chisquare(seen, wrong).pvalue < 1e-9


def test_prior_by_hand():
    independent = np.outer([0.75, 0.25], [0.65, 0.35])
    coupled = np.array([[0.65, 0.1], [0, 0.25]])
    expected = 0.75 * independent + 0.25 * coupled
    np.testing.assert_allclose(garment_prior("garments-binary", 0.5), expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_strength_leaves_the_marginals_alone(axis):
    weak, strong = (garment_prior("garments", c).sum(axis) for c in (0, 1))
    np.testing.assert_allclose(weak, strong)
    assert weak.max() > 3 * weak.min()


def test_pictures_show_their_labels_and_no_garment_crosses_a_split():
    images, labels = fashion_mnist()
    data = load("garments", n_train=300, n_validation=300, n_test=300)
    fresh = draw_garments("garments", garment_prior("garments"), 300)
    pictures = np.concatenate([data.inputs, fresh.inputs])[:, 0]
    truth, split = np.vstack([data.labels, fresh.labels]), np.append(data.split, fresh.split)
    part_of, n_traced = {}, 0
    # A band of eight rows at each end shows one garment only.
    for t, own, seen in [(0, np.s_[:8], np.s_[:8, :28]), (1, np.s_[20:], np.s_[28:, 8:])]:
        sources = {}
        for i, image in enumerate(images):
            sources.setdefault(image[own].tobytes(), []).append(i)
        for picture, label, part in zip(pictures, truth[:, t], split, strict=True):
            found = sources[picture[seen].tobytes()]
            assert label in labels[found]
            if len(found) == 1:
                assert part_of.setdefault(found[0], part) == part
                n_traced += 1
    assert n_traced > 1500


def test_each_split_has_its_own_stream():
    few, many = (load("garments", n_train=n, n_validation=5, n_test=20) for n in (10, 30))
    assert np.array_equal(few.inputs[-20:], many.inputs[-20:])
    assert few.digest != load("garments", n_train=10, n_validation=5, n_test=20, seed=1).digest


def test_draw_under_another_prior_and_with_noise():
    prior = [[0, 0.9], [0.1, 0]]
    clean, noisy = (draw_garments("garments-binary", prior, 2000, noise=s) for s in (0, 0.2))
    np.testing.assert_allclose(counts(clean) / 2000, prior, atol=0.02)
    assert np.array_equal(clean.labels, noisy.labels)
    grey = abs(clean.inputs - 128.0) < 10  # far from clipping
    assert (noisy.inputs - clean.inputs.astype(float))[grey].std() == pytest.approx(51, rel=0.03)


@pytest.mark.parametrize("prior", [np.ones(4) / 4, np.ones((2, 2)), [[np.nan, 1], [0, 0]]])
def test_bad_prior(prior):
    with pytest.raises(ValueError, match="prior"):
        draw_garments("garments-binary", prior, 5)


def test_tasks_select_and_order():
    whole, pair = load("yeast"), load("yeast", ["class4", "class3"])
    assert whole.inputs.shape == (2417, 103)
    assert pair.tasks == ("class4", "class3")
    assert np.array_equal(pair.labels, whole.labels[:, [3, 2]])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("yest", {}, "Did you mean 'yeast'"),
        ("yeast", {"seed": 1}, "no options"),
        ("yeast", {"tasks": ["class1", "class1"]}, "different"),
        ("garments", {"tasks": ["topleft"]}, "Did you mean 'top_left'"),
        ("garments", {"confound": 1}, "Did you mean 'confounding'"),
        ("garments", {"confounding": 1.5}, "from 0 to 1"),
        ("garments", {"n_train": "1e3"}, "n_train"),
    ],
)
def test_refusals(name, options, message):
    with pytest.raises(InputError, match=message):
        load(name, **options)
