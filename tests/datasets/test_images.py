import errno
import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from mtlbook import InputError, datasets
from mtlbook.datasets import (
    ImageFiles,
    TableSource,
    decode_images,
    describe,
    read_labelled,
    split_rows,
)
from mtlbook.datasets._images import _decoding
from mtlbook.datasets._images._lookup import ImageFolder, inspect_images
from mtlbook.datasets._user._new_examples import read_inputs

TASKS = ["hat", "colour"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MTLBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(_decoding, "SPARE_DISK", 0)
    return tmp_path / "cache" / "images"


@pytest.fixture
def files(tmp_path, photo):
    return ImageFiles(tuple(photo(tmp_path / "photos" / f"{i}.jpg") for i in range(12)))


@pytest.fixture
def source(files, write):
    """Make a source over the twelve photos, with some columns or settings changed."""

    def make(columns=(), **settings):
        names = [path.name for path in files.paths]
        table = {"file": names, "hat": ["no", "yes"] * 6, "colour": list("aabb") * 3}
        path = write(pd.DataFrame(table | dict(columns)))
        return TableSource(table=path, images=files.paths[0].parent, **settings)

    return make


def pixels(path, size=(6, 4)):
    return decode_images(ImageFiles((path,)), size)[np.array([0])][0]


@pytest.mark.parametrize(
    ("image", "suffix", "colour"),
    [
        (Image.new("L", (9, 9), 100), "png", [100] * 3),
        (Image.new("1", (9, 9), 1), "png", [255] * 3),
        (Image.new("RGB", (9, 9), (255, 0, 51)).convert("P"), "gif", [255, 0, 51]),
        (Image.new("RGBA", (9, 9), (10, 20, 30, 255)), "png", [10, 20, 30]),
        (Image.new("RGBA", (9, 9), (0, 0, 0, 0)), "png", [255] * 3),
        (Image.new("LA", (9, 9), (0, 128)), "png", [127] * 3),
        (Image.new("CMYK", (9, 9), (255, 0, 0, 0)), "jpg", [0, 255, 255]),
        (Image.new("I;16", (9, 9), 100 * 257), "png", [100] * 3),
        (Image.new("I;16B", (9, 9), 100 * 257), "tif", [100] * 3),
        (Image.new("F", (9, 9), 0.2), "tif", [51] * 3),
    ],
)
def test_modes(image, suffix, colour, tmp_path):
    image.save(tmp_path / f"a.{suffix}")
    found = pixels(tmp_path / f"a.{suffix}")
    assert found.shape == (3, 6, 4)
    np.testing.assert_allclose(found[:, 2, 2], colour, atol=1)


@pytest.mark.parametrize(("suffix", "tolerance"), [("png", 0), ("tif", 0), ("jpg", 4)])
def test_exif_orientation(suffix, tolerance, tmp_path):
    upright, exif = Image.linear_gradient("L").resize((32, 64)), Image.Exif()
    exif[0x0112] = 6
    upright.save(tmp_path / f"a.{suffix}")
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / f"b.{suffix}", exif=exif)
    twins = [pixels(tmp_path / f"{name}.{suffix}").astype(int) for name in "ab"]
    np.testing.assert_allclose(*twins, atol=tolerance)


def test_decoded_once_and_keyed_by_content(files, photo, monkeypatch):
    decoded, read = [], _decoding.read_image
    monkeypatch.setattr(_decoding, "read_image", lambda p, size: decoded.append(p) or read(p, size))
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: decode_images(files, (24, 16)), range(2))
    assert (len(decoded), len(first), second.shape) == (12, 12, (12, 3, 24, 16))
    with Image.open(files.paths[5]) as image:
        assert np.array_equal(first[np.array([5, 1])][0].transpose(1, 2, 0), image)
    assert np.array_equal(pickle.loads(pickle.dumps(first))[:], second[np.arange(12)])
    photo(files.paths[0])
    assert not np.array_equal(decode_images(ImageFiles(files.paths), (24, 16))[0], first[0])


@pytest.mark.parametrize("foreseen", [True, False])
def test_a_full_disk_decodes_on_demand(foreseen, files, cache, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        if foreseen:
            patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
        else:
            patch.setattr("os.fsync", fail)
        on_demand = decode_images(files, (6, 4))
    assert not list(cache.glob("*.rgb"))
    rows = np.array([3, 0, 3])
    assert np.array_equal(on_demand[rows], decode_images(files, (6, 4))[rows])


def test_the_pixel_limit_is_found_from_the_header(tmp_path):
    for side in (13_000, 60_000):  # past our limit, and past Pillow's too
        (tmp_path / "a.ppm").write_bytes(f"P6 {side} {side} 255 ".encode())
        with pytest.raises(InputError, match=r"a.ppm has more than the limit of 150,000,000"):
            pixels(tmp_path / "a.ppm")


@pytest.mark.parametrize(
    "form", ["{}", "{}.JPG", "{}.jpeg", ".\\{}.jpg", "photos/{}.jpg", "C:\\me\\photos\\{}.jpg"]
)
def test_names_are_found(form, source, files):
    columns = {"file": [form.format(i) for i in range(12)], "age": [1, 2, 3] * 4}
    assert read_labelled(source(columns), TASKS).inputs.paths == files.paths


def test_names_in_subfolders(tmp_path, photo, write):
    for name in ("cats/1.jpg", "dogs/1.jpg", "dogs/2.jpg", "3.jpg", "3.png", "cats/._2.jpg"):
        photo(tmp_path / name)
    table = write("file\ncats\\1.jpg\n2\n1.jpg\n3\ncats/2.jpg\n")
    ids, found, notes, *_ = read_inputs(table, skip_bad_images=True)
    assert ids == ["cats\\1.jpg", "2"]
    assert found.paths == (tmp_path / "cats/1.jpg", tmp_path / "dogs/2.jpg")
    assert "row 4: '1.jpg' could be any of 'cats/1.jpg', 'dogs/1.jpg'" in notes[0]
    assert "row 5: '3' could be any of '3.jpg', '3.png'" in notes[0]
    assert "row 6: 'cats/2.jpg' is absent" in notes[0]


@pytest.mark.parametrize("form", ["data/case{}/scans/0.png", "case{}\\scans\\0"])
def test_thousands_of_namesakes_are_told_apart_quickly(form, tmp_path):
    names = [f"case{k}/scans/0.png" for k in range(10_000)]
    folder, start = ImageFolder(tmp_path, names), time.process_time()
    found = [folder.fits(form.format(k)) for k in range(len(names))]
    assert time.process_time() - start < 3
    assert found == [[tmp_path / name] for name in names]


def test_an_index_is_not_taken_for_the_image_column(source, files):
    columns = {"file": range(11, -1, -1), "Unnamed: 0": range(12)}
    assert read_labelled(source(columns), TASKS).inputs.paths == files.paths[::-1]


def test_the_image_column_must_be_clear(source, files):
    mirrored = {"mask": [path.name for path in files.paths[::-1]]}
    with pytest.raises(InputError, match="'file', 'mask' all name images"):
        read_labelled(source(mirrored), TASKS)
    data = read_labelled(source(mirrored, image_column="mask"), TASKS)
    assert data.inputs.paths == files.paths[::-1]
    with pytest.raises(InputError, match="No column"):
        read_labelled(source({"file": "x"}), TASKS)


def test_bad_images_are_listed_at_once_and_skipping_keeps_rows_aligned(source, files):
    whole = read_labelled(source(), TASKS)
    files.paths[1].write_bytes(files.paths[1].read_bytes()[:-100])
    files.paths[2].write_bytes(b"")
    files.paths[7].unlink()
    listing = (
        r"(?s)3 images.*skip_bad_images.*row 3.*truncated.*'2.jpg' is empty.*'7.jpg' is absent"
    )
    with pytest.raises(InputError, match=listing):
        read_labelled(source(), TASKS)
    assert len(describe(source(), TASKS).bad_files) == 3
    data = read_labelled(source(skip_bad_images=True), TASKS)
    kept = [int(path.stem) for path in data.inputs.paths]
    assert kept == [0, 3, 4, 5, 6, 8, 9, 10, 11]
    assert np.array_equal(data.labels, whole.labels[kept])


def test_an_image_in_two_splits_is_named(source, files):
    split = {"split": ["train"] * 8 + ["test"] * 4}
    twice = {"file": [f"{i}.jpg" for i in range(11)] + ["0.JPG"]}
    with pytest.raises(InputError, match=r"two splits.*'0.jpg' in row 2 and '0.JPG' in row 13"):
        read_labelled(source(split | twice), TASKS)
    shutil.copy(files.paths[0], files.paths[11])
    notes = "\n".join(read_labelled(source(split), TASKS).notes)
    assert "leak across the split: '0.jpg' in row 2 and '11.jpg' in row 13" in notes


def test_copies_share_a_fold_along_with_their_groups(source, files):
    shutil.copy(files.paths[0], files.paths[11])
    data = read_labelled(source({"who": [0, *range(11)]}, group_column="who"), TASKS)
    for seed in range(5):
        assert any({0, 1, 11} <= set(rows) for rows in split_rows(data, seed))


def test_new_images(files, write, tmp_path):
    folder = files.paths[0].parent
    (folder / "notes.txt").write_text("not an image")
    ids, found, _, *_ = read_inputs(folder)
    assert ids == sorted(path.name for path in files.paths) == [path.name for path in found.paths]
    assert read_inputs(files.paths[3])[0] == ["3.jpg"]
    ids, found, _, *_ = read_inputs(write("id,file\n007,2.jpg\n7,1.jpg\n"), images=folder)
    assert (ids, found.paths) == (["007", "7"], (files.paths[2], files.paths[1]))
    with pytest.raises(InputError, match="Add a header"):
        read_inputs(write("1.jpg\n2.jpg\n"), images=folder)
    (folder / "phone.heic").write_bytes(b"not readable")
    with pytest.raises(InputError, match=r"'phone.heic' is none of JPEG"):
        read_inputs(folder)
    Path(tmp_path, "empty").mkdir()
    with pytest.raises(InputError, match="no images"):
        read_inputs(tmp_path / "empty")


def test_kaggle_layout(files, write):
    rows = [f"{i},{'ab'[i % 2]},{'cdd'[i // 6]},A name{', long' * (i == 3)}" for i in range(13)]
    table = write("\n".join(["id,articleType,baseColour,productDisplayName", *rows]))
    settings = {"ragged_rows": True, "skip_bad_images": True}
    source = TableSource(table=table, images=files.paths[0].parent, **settings)
    assert read_labelled(source, ["articleType", "baseColour"]).inputs.paths == files.paths


def test_near_twins_stay_in_one_fold(frame, write, tmp_path):
    rng = np.random.default_rng(0)
    scenes = rng.integers(200, size=(21, 12, 8, 3), dtype=np.uint8)
    for row in range(42):  # each scene twice: once larger, lighter and as a JPEG
        image = Image.fromarray(scenes[row % 21] + np.uint8(20 * (row > 20)))
        image.resize((64 + row, 96), Image.Resampling.BICUBIC).save(tmp_path / f"{row}.jpg")
    table = write(frame.assign(file=[f"{row}.jpg" for row in range(42)]))
    data = read_labelled(TableSource(table=table, images=tmp_path), TASKS)
    assert data.groups.tolist() == [*range(21)] * 2
    assert "21 images in one fold with a near twin" in " ".join(data.notes)


@pytest.mark.parametrize(
    "cell",
    [
        "shot%20{}.png",
        "https://example.org/bucket/shot%20{}.png?token=abc",
        "/data/local-files/?d=photos%5Cshot%20{}.png",
        "/data/upload/1/b4483e53-shot {}.png",
    ],
)
def test_a_labelling_tool_s_paths_are_found(cell, frame, write, photo, tmp_path):
    paths = tuple(photo(tmp_path / f"photos/shot {row}.png") for row in range(42))
    table = write(frame.assign(image=[cell.format(row) for row in range(42)]))
    assert (
        read_labelled(TableSource(table=table, images=paths[0].parent), TASKS).inputs.paths == paths
    )


def test_after_a_quota_has_refused_the_cache_no_run_tries_again(photo, tmp_path, monkeypatch):
    files, tries = ImageFiles((photo(tmp_path / "a.png"),)), []

    def over_quota(path):
        tries.append(path)
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    monkeypatch.setattr(_decoding, "atomic", over_quota)
    assert [decode_images(files, (4, 4))[:].shape for _ in range(3)] == [(1, 3, 4, 4)] * 3
    assert len(tries) == 1


def test_checking_and_decoding_show_progress_even_in_a_log(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MTLBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("mtlbook._progress.QUIET_SECONDS", 0)
    Image.new("RGB", (4, 4)).save(path := tmp_path / "a.png")
    inspect_images([path])
    datasets.decode_images(datasets.ImageFiles((path,)), (2, 2))
    shown = capsys.readouterr().err
    assert "Checking images" in shown and "Decoding images" in shown


def bursts(folder, shots):
    """A table of scenes, each with so many shots that differ in brightness."""
    rng, rows = np.random.default_rng(0), []
    for scene, n in enumerate(shots):
        values = rng.integers(200, size=(12, 8, 3), dtype=np.uint8)
        for shot in range(n):
            Image.fromarray(values + np.uint8(shot)).save(folder / f"{scene}-{shot}.png")
            rows.append((f"{scene}-{shot}.png", scene % 2, scene // 2 % 2, scene, shot))
    return pd.DataFrame(rows, columns=["file", *TASKS, "scene", "shot"])


@pytest.mark.parametrize("longest", [5, 9])
def test_a_long_burst_stays_together_and_parts_no_other(tmp_path, longest):
    table = bursts(tmp_path, [longest] + [3] * 40)
    data = read_labelled(TableSource(table=table, images=tmp_path), TASKS)
    assert data.groups.tolist() == table["scene"].tolist()


def test_twins_that_cannot_stay_together_are_named(tmp_path):
    table = bursts(tmp_path, [30] + [2] * 30)
    data = read_labelled(TableSource(table=table, images=tmp_path), TASKS)
    assert len(set(data.groups[30:])) == 30 and "too much alike" in " ".join(data.notes)


@pytest.mark.parametrize(("by", "leaks"), [("shot", True), ("scene", False)])
def test_near_twins_across_a_reader_s_split_are_named(tmp_path, by, leaks):
    table = bursts(tmp_path, [3] * 36)
    table["split"] = np.array(["train", "val", "test"])[table[by] % 3]
    data = read_labelled(TableSource(table=table, images=tmp_path), TASKS)
    assert ("near twins lie across the split: '0-0.png'" in " ".join(data.notes)) == leaks


def test_identical_images_are_not_named_again_as_near_twins(tmp_path):
    table = bursts(tmp_path, [1] * 36).assign(split=["train", "val", "test"] * 12)
    for name in table["file"][:2]:
        Image.new("RGB", (8, 12)).save(tmp_path / name)
    notes = " ".join(read_labelled(TableSource(table=table, images=tmp_path), TASKS).notes)
    assert "Warning: identical images leak" in notes and "near twins" not in notes


def test_a_namesake_does_not_stand_in_for_a_missing_photo(tmp_path, photo):
    for name in "new/1.jpg", "2.jpg":
        photo(tmp_path / "photos" / name)
    with pytest.raises(InputError, match=r"'new/2.jpg' is absent"):
        read_inputs(pd.DataFrame({"file": ["new/1.jpg", "new/2.jpg"]}), images=tmp_path / "photos")
    for name, is_noted in (
        ("old/2.jpg", True),
        ("C:/photos/2.jpg", False),
        ("?d=new%2F1.jpg", False),
    ):
        notes = read_inputs(pd.DataFrame({"file": [name]}), images=tmp_path / "photos").notes
        assert any("'old/2.jpg' is taken for 'photos/2.jpg'" in x for x in notes) == is_noted
        assert len(notes) == is_noted


@pytest.mark.parametrize(("white", "is_black"), [(255, True), (4095, True), (65535, False)])
def test_deep_files_that_use_few_of_their_bits_are_named(tmp_path, white, is_black):
    Image.fromarray(np.linspace(0, white, 64).reshape(8, 8).astype("u2")).save(tmp_path / "a.png")
    assert ("nearly black" in " ".join(read_inputs(tmp_path / "a.png").notes)) == is_black


def test_a_folder_s_other_files_are_counted_and_a_folder_is_no_table(files):
    folder = files.paths[0].parent
    for name in "raw.CR2", ".DS_Store":
        (folder / name).touch()
    assert read_inputs(folder).notes == (
        "Passed over 1 file with no image's extension: 'raw.CR2'.",
    )
    with pytest.raises(InputError, match="it is a folder"):
        describe(TableSource(table=folder), TASKS)


def test_a_missing_photo_does_not_hand_the_rows_to_another_column(files, photo):
    folder, names = files.paths[0].parent, [path.name for path in files.paths]
    table = pd.DataFrame({"file": [*names[:11], "gone.jpg"], "related": names[::-1]})
    with pytest.raises(InputError, match="'related', 'file' all name images"):
        read_inputs(table, images=folder)
    with pytest.raises(InputError, match=r"'gone.jpg' is absent"):
        read_inputs(table, images=folder, trained_on="file")
    assert not read_inputs(table.assign(file=range(11, -1, -1)), images=folder).notes


@pytest.mark.parametrize(
    ("with_suffix", "bare", "form", "is_warning"),
    [
        ("file_name", "id", "{}", False),
        ("file_name", "id", "./{}", True),
        ("related", "id", "{}", True),
        ("related_image", "id", "{}", True),
        ("path", "photo", "{}", True),
    ],
)
def test_bare_numbers_may_be_the_right_image_column(files, with_suffix, bare, form, is_warning):
    names = [path.name for path in files.paths[::-1]]
    table = pd.DataFrame({bare: map(form.format, range(12)), with_suffix: names})
    note = read_inputs(table, images=files.paths[0].parent).notes[0]
    assert f"{with_suffix!r}, and not from {bare!r}" in note
    assert note.startswith("Warning") == is_warning


def test_a_task_that_is_named_like_an_id_does_not_name_the_photos(files):
    table = pd.DataFrame({"file": [path.name for path in files.paths[:2]], "class_id": [1, 0]})
    found = read_inputs(table, images=files.paths[0].parent, labels=["class_id"])
    assert found.ids == table["file"].tolist()


def test_names_in_two_folders_that_come_down_to_one_photo_are_warned_of(files):
    names = ["cam0/1.jpg", "cam1/1.jpg", "up/2.jpg?sign=a&end=1", "up/2.jpg?sign=b&end=1"]
    notes = read_inputs(pd.DataFrame({"file": names}), images=files.paths[0].parent).notes
    assert notes[-1].startswith("Warning: for 1 file,") and "'cam1/1.jpg'" in notes[-1]


@pytest.mark.parametrize(("turned", "is_named"), [(0, False), (3, False), (20, True)])
def test_a_minority_of_turned_photos_is_named(tmp_path, photo, turned, is_named):
    old = ImageFiles(tuple(photo(tmp_path / "old" / f"{k}.png") for k in range(200)))
    familiar = datasets.familiar_images(old, np.arange(200), np.arange(200) % 2)
    for path in [photo(tmp_path / "new" / f"{k}.png") for k in range(100)][:turned]:
        Image.open(path).rotate(90, expand=True).save(path)
    odd = read_inputs(tmp_path / "new", familiar=familiar).unfamiliar
    assert bool(odd) == ("rough aspect ratio" in odd) == is_named


@pytest.mark.parametrize("layout", ["{}/day1/{}.png", "day1/{}/{}.png"])
def test_class_folders_give_labels_at_the_top_or_the_bottom(tmp_path, photo, layout):
    for k, name in enumerate(["cat", "dog", "dog"]):
        photo(tmp_path / "new" / layout.format(name, k))
    labels, _ = datasets.find_labels(read_inputs(tmp_path / "new"), {"a": ["dog", "cat"]}, (), ())
    assert labels.ravel().tolist() == [1, 0, 0]


def test_class_folders_may_have_underscores_and_a_server_s_thumbnails(tmp_path, photo):
    for name in "casual_shoes/a.png", "T-shirts/b.png", "T-shirts/@eaDir/b.png/THUMB_M.png":
        photo(tmp_path / "new" / name)
    new = read_inputs(tmp_path / "new")
    labels, _ = datasets.find_labels(new, {"a": ["Casual Shoes", "T shirts"]}, (), ())
    assert dict(zip(new.ids, labels[:, 0], strict=True)) == {
        "casual_shoes/a.png": 0,
        "T-shirts/b.png": 1,
    }


def test_an_image_that_changes_before_it_is_decoded_is_not_cached(photo, tmp_path, cache):
    files = ImageFiles((path := photo(tmp_path / "a.png"),))
    original, _ = path.read_bytes(), files.digest
    Image.open(path).rotate(180).save(path)
    with pytest.raises(InputError, match=r"a\.png has changed"):
        decode_images(files, (4, 4))
    path.write_bytes(original)
    assert np.array_equal(decode_images(files, (4, 4))[0], _decoding.read_image(path, (4, 4)))
