from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse

from mtlbook import InputError, datasets


def test_newsgroups():
    data = datasets.newsgroups()
    assert data.inputs.shape == (18_781, 18_128) and data.classes[0] == "alt.atheism"
    assert np.bincount(data.labels).min() > 600 and (data.inputs > 0).sum(axis=0).min() >= 10


def test_class_folders_pass_over_what_is_not_an_image(tmp_path):
    names = ["b/2.JPG", "b/1.png", "b/._1.png", "b/notes.txt", "a/1.ppm", ".x/1.jpg", "c/d.txt"]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(b"")
    data = datasets.class_folders(tmp_path)
    assert data.classes == ("a", "b") and data.labels.tolist() == [0, 1, 1]
    assert [path.name for path in data.inputs.paths] == ["1.ppm", "1.png", "2.JPG"]
    with pytest.raises(InputError, match="two or more classes"):
        datasets.class_folders(tmp_path / "a")
    with pytest.raises(InputError, match="no folder"):
        datasets.class_folders(tmp_path / "absent")


def test_rcv1_keeps_stories_with_one_leaf_topic(monkeypatch):
    names = ["C15", "C151", "C152", "CCAT", "GSPO"]
    stories = [[0, 1, 3]] * 4 + [[0, 1, 2, 3], [0, 3], [0, 2, 3], [4], [4]]
    corpus = SimpleNamespace(
        data=sparse.csr_matrix(np.arange(9.0)[:, None]),
        target=sparse.csr_matrix([np.isin(range(5), story) for story in stories], dtype=np.uint8),
        target_names=np.array(names, dtype=object),
    )
    monkeypatch.setattr("sklearn.datasets.fetch_rcv1", lambda data_home: corpus)
    data = datasets.rcv1(min_documents=2, max_documents=2)
    assert data.classes == ("C151", "GSPO") and data.labels.tolist() == [0, 0, 1, 1]
    assert data.inputs.toarray().ravel().tolist() == [0, 2, 7, 8]
    with pytest.raises(InputError, match="min_documents=3"):
        datasets.rcv1(min_documents=3)


def test_rcv1_offline(monkeypatch):
    def refuse(data_home):
        raise OSError("no route")

    monkeypatch.setattr("sklearn.datasets.fetch_rcv1", refuse)
    with pytest.raises(InputError, match="could not be downloaded"):
        datasets.rcv1()


def test_class_set_checks_its_labels():
    with pytest.raises(ValueError, match=r"\(3,\)"):
        datasets.ClassSet(np.eye(2), np.zeros(3, int), ("a",))
    with pytest.raises(ValueError, match="positions"):
        datasets.ClassSet(np.eye(2), np.arange(2), ("a",))
