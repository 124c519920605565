"""New photos that are unlike those of training, or are the very same."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageFilter

from mtlbook import networks, studies

SIZE = (24, 32)


def save(folder, seed, kinds, change=lambda image: image):
    """Noisy photos, of which one kind is lighter."""
    rng, names = np.random.default_rng(seed), [f"{seed}-{k}.png" for k in range(len(kinds))]
    for name, kind in zip(names, kinds, strict=True):
        values = rng.integers(100, size=(*SIZE, 3)) + 50 + 100 * kind
        change(Image.fromarray(values.astype(np.uint8))).save(folder / name)
    return pd.DataFrame({"file": names, "kind": kinds})


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    table = save(folder, 0, np.arange(240) % 5 // 4)
    table["split"] = ["train"] * 140 + ["val"] * 50 + ["test"] * 50
    recipe = {"preset": "convnet", "image_size": SIZE, "epochs": 2}
    settings = {"tasks": ["kind"], "methods": ["stn"], "seeds": 1, "n_shifts": 40, "recipe": recipe}
    table.to_csv(folder / "labels.csv", index=False)
    data = {"table": folder / "labels.csv", "images": folder}
    return studies.run({"data": data, **settings}, folder / "study", jobs=1), table, folder


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda image: image, None),
        (lambda image: image.rotate(90, expand=True), "rough aspect ratio"),
        (lambda image: image.point(lambda value: value // 4), "brightness"),
        (lambda image: image.convert("L"), "colourfulness"),
        (lambda image: image.filter(ImageFilter.GaussianBlur(0.6)), "sharpness"),
    ],
)
def test_changed_photos_are_named_but_a_rare_class_alone_is_not(trained, tmp_path, change, named):
    save(tmp_path, 1, [1] * 60, change)
    notes = " ".join(studies.predict(trained[0], tmp_path).attrs["notes"])
    assert f"the images' {named}" in notes if named else "the images'" not in notes


@pytest.mark.parametrize(("part", "is_own"), [("train", True), ("test", False)])
def test_a_study_knows_the_photos_that_it_learnt_from(trained, part, is_own):
    study, table, folder = trained
    found = studies.evaluate(study, table[table["split"] == part][:30], images=folder)
    assert ("the study's own" in " ".join(found.notes)) == is_own


def test_a_module_on_photos_gets_the_size_asked_for_and_a_warning_on_its_rate(trained, tmp_path):
    from torch import nn

    folder, shapes = trained[2], set()

    def make(shape):
        shapes.add(tuple(shape))
        return nn.Conv2d(3, 2, 3)

    data = {"data": {"table": folder / "labels.csv", "images": folder}, "tasks": ["kind"]}
    settings = {"backbone": make, "seeds": 1, "jobs": 1, "n_shifts": 10}
    recipe = {"image_size": SIZE, "epochs": 1}
    with pytest.warns(UserWarning, match="learning rate of 0.0003"):
        studies.run(data, tmp_path, recipe=recipe, **settings)
    studies.run(data, tmp_path, recipe=recipe, grid={"learning_rate": [3e-4]}, **settings)
    assert shapes == {(3, *SIZE)}


def test_a_preset_s_crop_that_keeps_little_of_a_larger_image_is_named(trained, capsys, monkeypatch):
    monkeypatch.setattr("mtlbook.studies._pipeline.Dispatcher", lambda *_: next(iter([])))
    folder, recipe = trained[2], {"preset": "fine-tune", "image_size": (384, 384)}
    data = {"data": {"table": folder / "labels.csv", "images": folder}, "tasks": ["kind"]}
    with pytest.raises(StopIteration):
        studies.run(data, folder / "large", recipe=recipe, progress=True)
    assert "keeps only 34% of each image" in capsys.readouterr().err


def test_a_new_subject_that_passes_for_a_label_shift_is_not_adapted_to(trained, tmp_path):
    import safetensors.torch
    import torchvision

    with networks.repeatable(0):
        weights = torchvision.models.resnet18().state_dict()
    safetensors.torch.save_file(weights, path := tmp_path / "resnet18.safetensors")
    data = {"data": {"table": trained[2] / "labels.csv", "images": trained[2]}, "tasks": ["kind"]}
    recipe = {"preset": "frozen", "weights": path, "image_size": (32, 32)}
    study = studies.run(data, tmp_path / "study", recipe=recipe, seeds=1, jobs=1, n_shifts=10)

    def tinted(image):
        return Image.fromarray((np.asarray(image) + np.array([20, 0, -20])).astype(np.uint8))

    for name, change, shift in ("same", lambda image: image, "labels"), ("new", tinted, "other"):
        (folder := tmp_path / name).mkdir()
        save(folder, 1, [1] * 60 + [0] * 20, change)
        found = studies.evaluate(study, folder)
        assert found.diagnosis.shift == shift
        is_named = "show something unlike" in " ".join(
            studies.predict(study, folder).attrs["notes"]
        )
        assert is_named == ("subject" in found.diagnosis.columns) == (name == "new")

    recipe["weights"] = path.rename(tmp_path / "moved.safetensors")
    moved = studies.run(data, tmp_path / "study", recipe=recipe, seeds=1, jobs=1, n_shifts=10)
    assert studies.evaluate(moved, folder).notes == found.notes
    with pytest.raises(ValueError, match="is a folder, and no weights file"):
        networks.weights_identity(str(folder))


def test_training_photos_that_stand_in_for_new_namesakes_are_named(trained, tmp_path, caplog):
    study, table, _ = trained
    folder = shutil.copytree(trained[2], tmp_path / "photos")
    table[["file"]][:30].to_csv(new := tmp_path / "new.csv", index=False)
    notes = studies.predict(study, new).attrs["notes"]
    assert f"is taken for {folder / table['file'][0]}" in notes[0]
    assert "include files that the study learnt from" in caplog.text


def test_ids_that_repeat_are_named(trained, tmp_path):
    table = save(tmp_path, 1, [0, 1, 0]).assign(shop_id=[7, 7, 8])
    notes = studies.predict(trained[0], table, images=tmp_path).attrs["notes"]
    assert "column 'shop_id'. They repeat, so consider --id-column 'file'" in notes[0]
