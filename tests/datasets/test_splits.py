from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from mtlbook import InputError
from mtlbook._files import digest
from mtlbook.datasets import LabelledData, load, split_rows
from mtlbook.datasets._splits import is_cross_validated


def make(n, **fields):
    labels = (np.random.default_rng(0).random((n, 2)) < [0.1, 0.3]).astype(np.int64)
    return LabelledData(np.zeros((n, 1)), labels, ("a", "b"), (("0", "1"),) * 2, **fields)


def same(one, other):
    return all(map(np.array_equal, one, other))


def test_folds_have_not_changed():
    assert digest(*split_rows(load("yeast", ["class1", "class2"]), 3)) == "258bf9c7b3f94aed2c3a"


def test_each_row_is_tested_once_and_folds_are_balanced():
    data = make(1000, strata=np.arange(1000) // 500)
    splits = [split_rows(data, seed) for seed in range(5)]
    assert sorted(np.concatenate([split.test for split in splits])) == list(range(1000))
    assert [len(rows) for rows in splits[0]] == [640, 160, 200]
    cells = data.labels @ [1, 2] + 4 * data.strata
    assert np.ptp([np.bincount(cells[s.test], minlength=8) for s in splits], axis=0).max() <= 1
    assert same(split_rows(data, 7), splits[2])


def test_the_order_of_tasks_changes_nothing():
    data = make(200)
    swapped = replace(data, labels=data.labels[:, ::-1], tasks=("b", "a"))
    assert same(split_rows(data, 1), split_rows(swapped, 1))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 30), min_size=7, max_size=25), st.integers(0, 4))
def test_no_group_crosses_and_no_part_is_empty(sizes, seed):
    groups = np.random.default_rng(0).permutation(np.repeat(range(len(sizes)), sizes))
    split = split_rows(make(len(groups), groups=groups), seed)
    assert sorted(np.concatenate(split)) == list(range(len(groups)))
    assert all(map(len, split))
    assert sum(len(set(groups[rows])) for rows in split) == len(sizes)


def test_grouped_folds_are_balanced():
    data = make(1500, groups=np.arange(1500) // 3)
    tests = [split_rows(data, seed).test for seed in range(5)]
    assert np.ptp([len(rows) for rows in tests]) <= 15
    assert np.ptp([data.labels[rows, 0].sum() for rows in tests]) <= 5


def test_a_split_is_obeyed_and_validation_is_carved_by_group():
    data = make(120, split=np.repeat([0, 2], [100, 20]), groups=np.arange(120) // 4)
    split = split_rows(data, 0)
    assert not is_cross_validated(data)
    assert same(split, split_rows(data, 3))
    assert split.test.tolist() == list(range(100, 120))
    assert 16 <= len(split.validation) <= 24
    assert not set(data.groups[split.train]) & set(data.groups[split.validation])
    assert set(data.split) == {0, 2}


def test_a_large_set_has_one_split():
    assert is_cross_validated(make(20_000))
    assert same(split_rows(make(20_001), 0), split_rows(make(20_001), 1))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (make(4), "7 rows, and there are 4"),
        (make(40, groups=np.arange(40) % 3), "7 groups, and there are 3"),
        (make(4, split=np.array([0, 0, 1, 1])), "no test rows"),
        (make(2, split=np.array([0, 2])), "validation"),
    ],
)
def test_too_little(data, message):
    with pytest.raises(InputError, match=message):
        split_rows(data, 0)


def test_the_largest_site_does_not_always_validate():
    groups = np.repeat(range(11), [500, 300, *range(100, 109)])
    splits = [split_rows(make(len(groups), groups=groups), seed) for seed in range(5)]
    assert min(sum(site in groups[split.train] for split in splits) for site in (0, 1)) >= 3
    for sizes in [90, 10, 20], [40, 30, 30, 30, 30, 30, 20]:
        groups = np.repeat(range(len(sizes)), sizes)
        own = make(len(groups), split=2 * (groups == groups[-1]), groups=groups)
        assert 0 in groups[split_rows(own, 0).train]


def test_a_tiny_or_unlabelled_site_does_not_validate():
    sizes = [900, 700, 500, 300, 4, 100]
    groups = np.repeat(range(6), sizes)
    data = make(len(groups), split=2 * (groups == 5), groups=groups)
    assert len(split_rows(data, 0).validation) == 500
    data.labels[groups == 2, 1] = -1
    assert len(split_rows(data, 0).validation) == 700
