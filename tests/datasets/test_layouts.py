import shutil

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from mtlbook import InputError
from mtlbook.datasets import ImageFiles, TableSource, load, read_labelled, split_rows
from mtlbook.datasets._named import _taskonomy
from mtlbook.datasets._named._attributes import TASKS, read_annotations


@pytest.fixture
def street(data_root, photo):
    folder = data_root / "clothing-co-parsing"
    for half, name, variables in [
        ("pixel-level", "0001", {"groundtruth": [[0, 2], [2, 0]]}),
        ("image-level", "0002", {"tags": [0, 1, 2]}),
    ]:
        (folder / "annotations" / half).mkdir(parents=True)
        savemat(folder / "annotations" / half / f"{name}.mat", variables)
        photo(folder / "photos" / f"{name}.jpg")
    savemat(folder / "label_list.mat", {"label_list": np.array(["null", "hat", "tie"], object)})
    return folder


def test_street_photos(street):
    data = load("street-photos")
    assert (data.tasks, data.classes[0]) == (("hat", "tie"), ("no", "yes"))
    assert (data.labels.tolist(), data.strata.tolist()) == ([[0, 1], [1, 1]], [0, 1])
    assert "has 2 examples, and the published set 2,098" in data.notes[0]
    savemat(street / "annotations" / "image-level" / "0002.mat", {"tags": [0]})
    assert load("street-photos").labels.tolist() == [[0, 1], [0, 0]]


def test_damaged_street_photos(street):
    (street / "annotations" / "image-level" / "0002.mat").write_bytes(b"cut")
    with pytest.raises(InputError, match=r"0002.mat"):
        load("street-photos")
    (street / "photos" / "0001.jpg").unlink()
    with pytest.raises(InputError, match=r"0001.jpg is absent"):
        load("street-photos")


def test_real_street_photos_agree_with_their_table(real_data):
    folder = real_data("clothing-co-parsing")
    if not (folder / "tags.csv").exists():
        pytest.skip("needs tags.csv")
    data, key = load("street-photos"), pd.read_csv(folder / "tags.csv")
    assert np.array_equal(data.labels, key[list(data.tasks)]) and not data.notes
    assert np.array_equal(data.strata, key.annotation != "pixel")
    source = TableSource(table=folder / "tags.csv", images=folder / "photos")
    own = read_labelled(source, ["hat", "sunglasses"])
    assert own.inputs.paths == data.inputs.paths
    assert np.bincount(own.labels @ [2, 1]).tolist() == [1247, 579, 219, 53]


@pytest.fixture
def people(data_root, photo):
    folder = data_root / "attributes_dataset"
    for part, n in [("train", 20), ("test", 5)]:
        lines = [
            f"{photo(folder / part / f'{i:05d}.jpg').name}  NaN  NaN  NaN  NaN  1 -1  0 "
            f"{[1, -1][i % 2]:2}  0 {[1, -1, 0][i % 3]:2}  0  0 -1\n"
            for i in range(n)
        ]
        (folder / part / "labels.txt").write_text("".join(lines))
    return folder


def test_attributes_of_people(people):
    data = load("attributes-of-people", ["hat", "long_sleeves"])
    assert data.labels[:3].tolist() == [[1, 1], [0, 0], [1, -1]]
    split = split_rows(data, 0)
    assert [len(rows) for rows in split] == [16, 4, 5]
    assert "has 25 examples" in data.notes[0]
    assert {data.inputs.paths[row].parent.name for row in split.test} == {"test"}
    assert np.array_equal(data.split, load("attributes-of-people", ["glasses", "male"]).split)


def test_damaged_attributes(people):
    (people / "test" / "labels.txt").write_text("\n00000.jpg 1 1 1 1 1 -1\n")
    with pytest.raises(InputError, match=r"labels.txt, line 2"):
        load("attributes-of-people")
    shutil.rmtree(people / "test")
    with pytest.raises(InputError, match="Unpack the whole"):
        load("attributes-of-people")


def test_real_attribute_labels(real_data):
    annotations = read_annotations(real_data("attributes_dataset") / "train" / "labels.txt")
    labels = np.array([labels for _, labels in annotations])
    pair = labels[:, [TASKS.index("long_hair"), TASKS.index("hat")]]
    assert len(labels) == 4013
    assert np.bincount(pair[pair.min(axis=1) >= 0] @ [2, 1]).tolist() == [1508, 41, 649, 19]


@pytest.fixture
def rooms(data_root, photo):
    folder = data_root / "taskonomy"
    for building in ("aloha", "beach", "cosmos", "unlisted"):
        for point in range(2):
            stem = f"taskonomy/{building}/point_{point}_view_0_domain"
            photo(folder / f"rgb/{stem}_rgb.png")
            for file, size, best in [
                (folder / f"class_object/{stem}_class_object.npy", 1000, [409, 999][point]),
                (folder / f"class_scene/{stem}_class_places.npy", 365, [23, 3][point]),
            ]:
                file.parent.mkdir(parents=True, exist_ok=True)
                np.save(file, np.eye(size)[best] + 5 * np.eye(size)[0])  # 0 is not selected
    (folder / "splits_taskonomy").mkdir()
    (folder / "splits_taskonomy" / "train_val_test_medium.csv").write_bytes(
        b"id,train,val,test\raloha,1,0,0\rbeach,0,0,1\rcosmos,0,1,0\rdunes,1,0,0\runlisted,0,0,0"
    )
    return folder


def test_taskonomy(rooms):
    data = load("taskonomy")
    assert (data.tasks, data.n_classes) == (("object", "scene"), (100, 63))
    assert data.labels.tolist() == [[2, 1], [99, 0]] * 3
    assert data.split.tolist() == [0, 0, 2, 2, 1, 1]
    assert data.inputs.digest == ImageFiles(data.inputs.paths).digest
    assert "'dunes'" in data.notes[0]


def test_taskonomy_is_not_read_twice(rooms, monkeypatch):
    first = load("taskonomy").digest
    monkeypatch.setattr(_taskonomy, "_best", None)
    monkeypatch.setattr("mtlbook.datasets._images._lookup._inspect", None)
    assert load("taskonomy").digest == first


def test_taskonomy_survives_corrupt_files(rooms):
    load("taskonomy")
    view = rooms / "rgb/taskonomy/aloha/point_0_view_0_domain_rgb.png"
    view.write_bytes(view.read_bytes()[:200])
    (rooms / "class_scene/taskonomy/beach/point_0_view_0_domain_class_places.npy").write_bytes(b"")
    data = load("taskonomy")
    assert data.labels[:2].tolist() == [[99, 0], [2, -1]]
    assert len(data.inputs) == len(data.split) == 5
    assert "1 corrupt image: 'aloha/point_0" in data.notes[1]


def test_taskonomy_options(rooms, write):
    split_file = write("id,train,val,test\nunlisted,1,0,0\naloha,0,0,1\n")
    assert load("taskonomy", split_file=str(split_file)).split.tolist() == [2, 2, 0, 0]
    with pytest.raises(InputError, match=r"train_val_test_tiny.csv is absent"):
        load("taskonomy", subset="tiny")
    shutil.rmtree(rooms / "class_scene")
    with pytest.raises(InputError, match="class_scene has no readable scores"):
        load("taskonomy")


def test_no_building_crosses_the_split(rooms, write):
    head = "id,train,val,test\naloha,1,0,0\nbeach,1,0,0\ncosmos,0,0,1\n"
    data = load("taskonomy", split_file=write(head))
    buildings = [{data.inputs.paths[row].parent.name for row in r} for r in split_rows(data, 0)]
    assert [*map(len, buildings)] == [1, 1, 1]
    with pytest.raises(InputError, match="is in two parts"):
        load("taskonomy", split_file=write(head + "beach,0,0,1\n"))


def test_a_set_may_keep_its_archive_s_top_folder(street, monkeypatch):
    street.rename(inner := street.with_name("set-fe34fb7"))
    street.mkdir()
    inner.rename(street / inner.name)
    monkeypatch.setenv("HOME", str(street.parent.parent))
    monkeypatch.setenv("MTLBOOK_DATA", f"~/{street.parent.name}")
    assert len(load("street-photos")) == 2


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("street-photos", r"Fetch https://github.com/.*clothing-co-parsing.tar.gz"),
        ("attributes-of-people", r"Fetch https://.*unpack it as .*attributes_dataset"),
        ("taskonomy", r"omnitools.download .* --dest .*taskonomy"),
    ],
)
def test_an_absent_set_says_what_to_fetch_and_where(name, message, data_root):
    with pytest.raises(InputError, match=message):
        load(name)
    assert not data_root.exists()


def test_waterbirds_in_its_official_layout(data_root, photo):
    rows = ["img_id,img_filename,y,split,place,place_filename"]
    for k in range(6):
        photo(data_root / f"waterbirds/001.Gull/{k}.jpg")
        rows.append(f"{k},001.Gull/{k}.jpg,{k % 2},{k % 3},{k // 3},/o/ocean/{k}.jpg")
    (data_root / "waterbirds/metadata.csv").write_text("\n".join(rows))
    data = load("waterbirds", ["background", "bird"])
    assert data.labels.tolist() == [[k // 3, k % 2] for k in range(6)]
    assert (data.split.tolist(), data.classes[1]) == ([0, 1, 2] * 2, ("landbird", "waterbird"))
    assert "has 6 examples" in data.notes[0]
    data.inputs.paths[2].unlink()
    with pytest.raises(InputError, match=r"2\.jpg is absent"):
        load("waterbirds")


def test_the_real_waterbirds_have_the_published_groups(real_data):
    real_data("waterbirds")
    data = load("waterbirds")
    train, _, test = (np.bincount(data.labels[rows] @ [2, 1]) for rows in split_rows(data, 0))
    assert (train.tolist(), test.tolist()) == ([3498, 184, 56, 1057], [2255, 2255, 642, 642])
    assert not data.notes
