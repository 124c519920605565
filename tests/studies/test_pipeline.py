import errno
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from mtlbook import InputError, datasets, gmtl, publish, studies
from mtlbook.studies import _pipeline
from mtlbook.studies._running import _worker
from mtlbook.studies._store import _folder
from mtlbook.studies._store._runs import RunStore


@pytest.fixture
def copied(shop_folder, tmp_path):
    return shutil.copytree(shop_folder, tmp_path / "copy")


def run_files(folder):
    """The networks' files, without those of the scikit-learn models."""
    files = {path.name: path.read_bytes() for path in (folder / "runs").iterdir()}
    return {name: content for name, content in files.items() if b"architecture" in content}


def test_results_csv_is_the_authors_estimator_on_the_saved_outputs(shop_folder):
    study, table = studies.Study(shop_folder), pd.read_csv(shop_folder / "results.csv")
    assert not table.duplicated(["main", "auxiliary", "method", "alpha", "severity"]).any()
    assert set(table.method) == {"nps", "stn", "csn", "joint-head"}
    runs = [study.outputs(None, "csn", "size", seed) for seed in range(2)]
    labels = np.vstack([run.test.labels for run in runs])
    predictions = np.vstack([gmtl.predict(run.test.heads.arrays, run.prior, 0.7) for run in runs])
    prior = np.mean([run.prior for run in runs], axis=0)
    shifts = gmtl.sample_shifts(prior, 60)
    mild = shifts[gmtl.weighted_tau(prior, shifts) >= 0.5]
    found = table.query("main == 'size' and method == 'csn' and alpha == 0.7")
    accuracy = found.set_index("severity").accuracy
    assert accuracy["none"] == pytest.approx((predictions == labels)[:, 1].mean(), abs=1e-6)
    shifted = gmtl.shifted_accuracy(labels, predictions[None], prior, mild, main=1)
    assert accuracy["mild"] == pytest.approx(shifted.mean(), abs=1e-6)
    assert accuracy["none"] > 0.7


def test_the_prior_comes_from_each_run_s_training_rows(shop, shop_folder):
    data = datasets.read_labelled(datasets.TableSource(**shop["data"]), ["hat", "size"])
    training = data.labels[datasets.split_rows(data, 1).train]
    counts = pd.crosstab(*training.T).to_numpy() + 1
    run = studies.Study(shop_folder).outputs(None, "stn", "hat", seed=1)
    np.testing.assert_allclose(run.prior, counts / counts.sum())


def test_a_finished_study_trains_nothing_again(shop, copied, monkeypatch):
    monkeypatch.delattr(_worker, "train")
    studies.run(shop, copied, jobs=1)
    studies.run(shop, copied, jobs=1, alphas=[0.25], methods=["csn"], seeds=1)
    assert set(pd.read_csv(copied / "results.csv").alpha) == {0, 0.25}


@pytest.mark.parametrize("change", ["setting", "label", "feature"])
def test_a_change_neither_reuses_nor_destroys_the_old_runs(shop, copied, tmp_path, change):
    (old_edition,), old_runs = (copied / "editions").iterdir(), run_files(copied)
    table, old_results = pd.read_csv(shop["data"]["table"], dtype=str), copied / "results.csv"
    old_results = old_results.read_bytes()
    if change == "label":
        table.loc[0, "hat"] = {"yes": "no", "no": "yes"}[table.hat[0]]
    if change == "feature":
        table.loc[0, "a"] = "0.5"
    table.to_csv(tmp_path / "shop.csv", index=False)
    changes = {
        "data": {"table": tmp_path / "shop.csv"},
        "recipe": {"epochs": 6 - (change == "setting")},
    }
    studies.run(shop, copied, jobs=1, methods=["stn"], **changes)
    assert run_files(copied).items() > old_runs.items()
    assert len(run_files(copied)) == len(old_runs) + 2
    assert (old_edition / "results.csv").read_bytes() == old_results
    assert studies.Study(old_edition).outputs(None, "nps", "hat").test.rows.size == 80


def test_new_column_names_reach_predict_without_training_again(shop, tmp_path):
    table = pd.read_csv(shop["data"]["table"], dtype=str)
    settings = {"jobs": 1, "seeds": 1, "methods": ["stn"], "data": {"table": tmp_path / "t.csv"}}
    found = []
    for names in ({}, {"a": "b", "b": "a"}):
        table.rename(columns=names).to_csv(tmp_path / "t.csv", index=False)
        study = studies.run(shop, tmp_path / "out", **settings)
        found.append(studies.predict(study, tmp_path / "t.csv"))
    assert found[0].equals(found[1]) and len(run_files(tmp_path / "out")) == 1


def test_a_row_skipped_in_saved_outputs_is_reported(tmp_path):
    rows = [f"r{k},{k % 2},{k // 2 % 2},0,{k % 2},0,{k % 3}" for k in range(40)]
    header, file = "id,a,b,a:0,a:1,b:0,b:1", tmp_path / "outputs.csv"
    file.write_text("\n".join([header, *rows[:20], header, *rows[20:]]))
    data = {"validation": file, "test": file, "train_labels": file, "kind": "logits"}
    study = studies.run({"data": data, "pairs": [["a", "b"]]}, tmp_path / "out")
    assert "Training labels: Skipped the header repeated in row 22." in study.notes
    assert "Test outputs: Skipped the header repeated in row 22." in study.notes
    assert "Skipped the header repeated in row 22." in studies.predict(study, file).attrs["notes"]


def test_provenance_names_weights_only_where_some_are_used(shop_folder):
    assert "weights" not in studies.Study(shop_folder).provenance["recipe"]
    assert "weights" in studies.load("waterbirds-resnet18").provenance["recipe"]
    assert len(studies.load("street-photos").provenance["recipe"]["revision"]) == 40


def test_one_task_networks_serve_every_pair_and_three_tasks_work(shop, shop_table, tmp_path):
    table = shop_table(200, seed=1).assign(sign=lambda t: np.where(t.a > t.b, "up", "down"))
    table.loc[::3, "size"] = None
    table.to_csv(tmp_path / "three.csv", index=False)
    pairs = [["hat", "size"], ["sign", "hat"], ["hat", "size", "sign"]]
    changes = {"data": {"table": tmp_path / "three.csv"}, "pairs": pairs, "seeds": 1}
    study = studies.run(shop, tmp_path / "out", jobs=1, **changes)
    assert len(run_files(tmp_path / "out")) == 3 + 3 * 3
    assert study.outputs(pairs[2], "joint-head", "sign").test.heads.arrays[0].shape == (40, 2, 3, 2)
    results = pd.read_csv(tmp_path / "out/results.csv").query("severity == 'none'")
    assert results.groupby(["main", "auxiliary"]).ngroups == 2 + 2 + 3
    assert results.accuracy.notna().all()
    found = studies.evaluate(study, shop_table(60, seed=2))
    assert str(found).count("--tasks hat size`") == 2
    assert "--tasks: sign hat; hat size sign." in " ".join(found.notes)


def test_a_grid_is_decided_by_validation_loss_for_each_role(shop, tmp_path):
    def losses(rates):
        grid = {"learning_rate": rates}
        study = studies.run(shop, tmp_path, jobs=1, seeds=1, methods=["stn"], grid=grid)
        held_out = [study.outputs(None, "stn", main).validation for main in ("hat", "size")]
        return [
            -out.heads.marginal(t)[np.arange(len(out.rows)), out.labels[:, t]].mean()
            for t, out in enumerate(held_out)
        ]

    rates = [1e-5, 0.03, 0.3]
    np.testing.assert_array_equal(losses(rates), np.min([losses([r]) for r in rates], axis=0))


def test_a_study_says_which_of_the_grid_s_values_won(shop, tmp_path):
    grid = {"learning_rate": [1e-9, 0.02], "stitch_start": [0.8]}
    study = studies.run(shop, tmp_path, jobs=1, seeds=1, methods=["nps", "csn"], grid=grid)
    assert study.provenance["chosen"] == {
        "nps": {"learning_rate": ["0.02 in 2 of 2"]},
        "csn": {"stitch_start": ["0.8 in 2 of 2"]},
    }


def test_cross_stitch_starts_from_the_one_task_networks(shop, copied):
    standing = {"csn_learning_rate": 1e-12, "stitch_learning_rate": 1e-12, "stitch_start": 1}
    study = studies.run(shop, copied, jobs=1, recipe=standing | {"final_learning_rate": 0}, seeds=1)
    nps, csn = (study.outputs(None, m, "hat").test.heads.arrays for m in ("nps", "csn"))
    np.testing.assert_allclose(np.hstack(csn), np.hstack(nps), atol=1e-5)


def test_new_alphas_are_tallied_from_the_saved_outputs(shop_folder):
    study = studies.Study(shop_folder)
    stored = study.results(alphas=[0.3], methods=["csn", "nps"], seeds=[1]).tally
    counted = study.results(alphas=[0.3, 0.35], methods=["csn", "nps"], seeds=[1]).tally
    np.testing.assert_array_equal(counted.correct[..., :2, :], stored.correct)


@pytest.mark.parametrize("failing", ["*.safetensors", "*tally*", "*results*"])
def test_a_full_disk_leaves_the_last_study_whole(shop, copied, monkeypatch, failing):
    before, replace = (copied / "results.csv").read_bytes(), Path.replace

    def full(scratch, target):
        if target.match(failing):
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(scratch, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "replace", full)
        studies.run(shop, copied, jobs=1, seeds=3, methods=["stn"])
    assert (copied / "results.csv").read_bytes() == before
    assert studies.Study(copied).seeds == 2
    assert not list(copied.rglob("*partial*"))
    assert studies.run(shop, copied, jobs=1, seeds=3, methods=["stn"]).seeds == 3


def test_a_folder_holds_only_formats_that_run_no_code(shop_folder):
    for path in filter(Path.is_file, shop_folder.rglob("[!.]*")):
        assert path.suffix in (".json", ".csv", ".yml", ".npz", ".safetensors")
        if path.suffix == ".npz":
            with np.load(path, allow_pickle=False) as arrays:
                assert all(array.dtype != object for array in arrays.values())
    with pytest.raises(InputError, match="damaged"):
        RunStore(shop_folder).path("../elsewhere")


def test_folders_that_are_not_ours_to_read_or_write_are_refused(shop, copied, tmp_path):
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="not a study's folder"):
        studies.run(shop, tmp_path)
    with pytest.raises(InputError, match="no finished study"):
        studies.Study(tmp_path)
    (copied / "current.json").write_text(json.dumps({"format": 99}))
    for attempt in (lambda: studies.Study(copied), lambda: studies.run(shop, copied)):
        with pytest.raises(InputError, match="format 99"):
            attempt()
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_changed_numbers_in_a_run_are_not_blamed_on_the_examples(shop_table, copied):
    for path in (copied / "runs").iterdir():
        raw = path.read_bytes()
        header = 8 + int.from_bytes(raw[:8], "little")
        path.write_bytes(raw[:header].ljust(len(raw), b"\0"))
    with pytest.raises(InputError, match="its numbers have changed"):
        studies.predict(studies.Study(copied), shop_table(20, 1))


def test_an_abandoned_command_leaves_the_finished_study_s_preset(copied):
    finished = _folder.kept_preset(copied)
    _folder.keep_preset(copied, "fine-tune")
    assert _folder.kept_preset(copied) == finished != "fine-tune"


def test_a_moved_table_is_not_written_over_but_a_namesake_may_be(shop, tmp_path):
    (old := tmp_path / "old").mkdir()
    table, namesake = (shutil.copy(shop["data"]["table"], folder) for folder in (old, tmp_path))
    studies.run(shop | {"data": {"table": table}, "seeds": 1}, old / "s", jobs=1)
    studies.check_destination(Path(namesake), tmp_path / "new.csv", old / "s")
    moved = old.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="would replace"):
        studies.check_destination(moved / "shop.csv", tmp_path / "new.csv", moved / "s")


def test_a_study_file_finds_a_table_with_a_dollar_in_its_name(shop, tmp_path, monkeypatch):
    monkeypatch.setenv("PRICE", "elsewhere")
    table = shutil.copy(shop["data"]["table"], tmp_path / "$PRICE.csv")
    study = studies.run(shop | {"data": {"table": table}, "seeds": 1}, tmp_path / "s", jobs=1)
    assert studies.run(study.folder / "study.yml", tmp_path / "s", jobs=1).seeds == 1


def test_a_damaged_run_is_named(shop, copied):
    for path in (copied / "runs").iterdir():
        path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match=r"runs.*safetensors is absent or damaged"):
        studies.run(shop, copied)


@pytest.mark.parametrize(
    "name", ["results.csv", "tally-0.npz", "examples.npz", "study.json", "measures-0.json"]
)
def test_a_truncated_file_is_named_and_then_rebuilt_from_the_runs(shop, copied, name, monkeypatch):
    (path,), good = copied.glob(f"editions/*/{name}"), (copied / "results.csv").read_bytes()
    path.write_bytes(path.read_bytes()[:200])
    if name != "results.csv":
        with pytest.raises(InputError, match=f"{name}.*Repeat `mtlbook study`"):
            (
                (study := studies.Study(copied)).results(alphas=[0.33]),
                study.results(),
                study.measures(),
            )
    monkeypatch.delattr(_worker, "train")
    assert len(studies.run(shop, copied, jobs=1).measures())
    assert (copied / "results.csv").read_bytes() == good


def test_rebuilding_an_edition_loses_nothing_of_its_user_s(shop, copied):
    (edition,) = copied.glob("editions/*")
    written = (edition / "study.yml").read_text()
    mine = {"study.yml": written + "# mine", "notes.txt": "mine too", "report.ipynb": "and this"}
    for name, content in mine.items():
        (edition / name).write_text(content)
    for folder in edition, copied:
        (folder / "report.html").write_text("<html>of the edited study</html>")
    assert studies.run(shop, copied, jobs=1).folder == edition
    assert (edition / "study.yml").read_text() == written and _folder.is_whole(edition)
    assert not [*copied.rglob("report.*")]
    kept = [*edition.glob("kept-*"), edition / "notes.txt"]
    assert sorted(path.read_text() for path in kept) == sorted(mine.values())


def test_what_a_killed_write_left_is_swept_and_a_user_s_files_are_not(shop, copied):
    (edition,) = (copied / "editions").iterdir()
    ours = [place / ".results.0a1b2c3d.partial.csv" for place in (copied, edition, copied / "runs")]
    for path in (*ours, copied / ".notes.partial"):
        path.touch()
    (copied / "editions/.abc.partial").mkdir()
    studies.run(shop, copied, jobs=1)
    assert [path.name for path in copied.rglob("*partial*")] == [".notes.partial"]


def test_a_report_s_notebook_runs_after_the_folder_has_moved(shop, tmp_path):
    studies.run(shop, tmp_path / "here", jobs=1, seeds=1, methods=["stn"], alphas=[1])
    publish.write_study_reports(tmp_path / "here")
    assert str(tmp_path) not in (tmp_path / "here/report.ipynb").read_text(encoding="utf-8")
    moved = (tmp_path / "here").rename(tmp_path / "there")
    page = publish.write_report(moved / "report.ipynb", {}, tmp_path / "again.html")
    assert "hat × size on study" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("recipe", "kept", "expected"),
    [
        ({}, None, "dino"),
        ({}, "table", "dino"),
        ({}, "fine-tune", "fine-tune"),
        ({"backbone": "resnet50"}, None, "frozen"),
        ({"flip": "false", "crop": None}, None, "dino"),
        *(({"flip": word}, None, "fine-tune") for word in ("true", "On", "t", "y", 1)),
        ({"frozen": "on"}, "fine-tune", "dino"),
        ({"frozen": "on"}, "frozen", "frozen"),
        ({"crop": [200, 200]}, None, "fine-tune"),
        ({"frozen": False}, "dino", "fine-tune"),
    ],
)
def test_photos_get_a_frozen_model_even_on_a_gpu_unless_the_study_or_folder_says_otherwise(
    recipe, kept, expected, tmp_path, monkeypatch
):
    def stop(grid, *_):
        raise StopIteration

    files = [tmp_path / f"{k}.png" for k in range(20)]
    for file in files:
        file.write_text(file.name)
    labels = np.arange(20)[:, None] % 2
    data = datasets.LabelledData(datasets.ImageFiles(tuple(files)), labels, ("hat",), (("n", "y"),))
    monkeypatch.setattr("mtlbook.networks.choose_device", lambda _: SimpleNamespace(type="cuda"))
    monkeypatch.setattr("mtlbook.networks.locate", lambda *_: (None, "revision"))
    monkeypatch.setattr(_pipeline, "Dispatcher", stop)
    _folder.keep_preset(tmp_path / "study", kept)
    with pytest.raises(StopIteration):
        studies.run(data, tmp_path / "study", device="cuda", recipe=recipe)
    assert _folder.kept_preset(tmp_path / "study") == expected


@pytest.mark.parametrize(
    ("recipe", "is_noted"),
    [({}, True), ({"epochs": 40}, True), ({"epochs": 40, "patience": 10}, False)],
)
def test_a_convnet_with_few_steps_is_noted(recipe, is_noted, tmp_path, capsys, monkeypatch):
    pixels, labels = np.zeros((40, 1, 8, 8), np.uint8), np.arange(40)[:, None] % 2
    data = datasets.LabelledData(pixels, labels, ("hat",), (("n", "y"),))
    monkeypatch.setattr(_pipeline, "Dispatcher", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        studies.run(data, tmp_path, recipe=recipe, progress=True)
    assert ("stop before it has learnt" in capsys.readouterr().err) == is_noted


def test_many_tasks_are_priced_before_they_start(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(_worker, "train", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        studies.run(
            "yeast", tmp_path, tasks=[f"class{k + 1}" for k in range(12)], jobs=1, progress=True
        )
    assert "12 tasks together make 4,096 cells" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({}, None),
        ({"about": "other words", "recipe": {"dropout": 0.3}}, None),
        ({"goal": "balanced"}, "holds: goal was 'accuracy' and is now 'balanced'. "),
        ({"recipe": {"epochs": 7}}, "holds: epochs was 6 and is now 7. "),
        ({"recipe": {"preset": "table"}}, "holds: preset was 'mlp' and is now 'table'. "),
        (
            {"data": {"exclude": ["a"]}},
            "exclude was [] and is now ['a']; it no longer uses the features 'a'. ",
        ),
        ({"grid": {"stitch_start": [0.5]}, "methods": ["stn"]}, "stitch_start has no effect"),
        ({"pairs": [["hat", "size"], ["hat"]]}, "the other pairs get only NPS too"),
    ],
)
def test_a_study_that_will_replace_another_says_so_before_it_trains(
    shop, copied, settings, said, monkeypatch, capsys
):
    monkeypatch.setattr(_pipeline, "Dispatcher", lambda *_: next(iter([])))
    with pytest.raises(StopIteration):
        studies.run(shop, copied, progress=True, **settings)
    told, (edition,) = capsys.readouterr().err, (copied / "editions").iterdir()
    assert (said in told and str(edition) in told) if said else "folder holds" not in told


def test_other_rows_are_named_though_a_feature_is_new_too(
    shop, shop_table, copied, monkeypatch, capsys
):
    monkeypatch.setattr(_pipeline, "Dispatcher", lambda *_: next(iter([])))
    with pytest.raises(StopIteration):
        studies.run(shop, copied, progress=True, data=shop_table(300, 1).eval("c = a * b"))
    assert "had 400 rows and now have 300; new rows will also need" in capsys.readouterr().err


@pytest.mark.parametrize("agreement", [0.95, 0.5])
def test_pixels_stop_on_the_training_mix_where_validation_has_another(tmp_path, agreement):
    rng, split = np.random.default_rng(0), np.repeat([0, 1, 2], [400, 200, 100])
    first = rng.random(700) < 0.5
    labels = np.column_stack([first, first ^ (rng.random(700) > np.where(split, agreement, 0.95))])
    pixels = rng.integers(0, 100, (700, 1, 8, 8)) + 100 * labels[:, 1, None, None, None]
    data = datasets.LabelledData(
        pixels.astype(np.uint8), labels, ("a", "b"), (("n", "y"),) * 2, split
    )
    settings = {"jobs": 1, "seeds": 1, "methods": ["nps"], "n_shifts": 20}
    studies.run(data, tmp_path, recipe={"epochs": 2, "weigh_validation": False}, **settings)
    plain = run_files(tmp_path)
    study = studies.run(data, tmp_path, recipe={"epochs": 2}, **settings)
    assert (run_files(tmp_path) == plain) == (agreement == 0.95)

    run = study.outputs(None, "nps", "a")
    held_out = run.validation.labels
    losses = pd.Series(-run.validation.heads.arrays[0][np.arange(200), held_out[:, 0]])
    by_group = losses.groupby([*held_out.T]).mean().to_numpy() @ run.prior.ravel()
    model = _folder.read_manifest(study.folder).models[0]["nps"][0][0][0]
    (stopped_on,) = RunStore(tmp_path / "runs").facts(model.key)["losses"]
    assert stopped_on == pytest.approx(losses.mean() if agreement == 0.95 else by_group, rel=1e-4)


def test_pairs_need_no_grid_or_rows_in_common(shop, shop_table, tmp_path):
    table, rng = shop_table(400, 0), np.random.default_rng(0)
    for k, name in enumerate(tags := [f"tag{k}" for k in range(6)]):
        table[name] = np.where(np.arange(400) % 3 == k // 2, rng.choice([*"abcdefg"], 400), "")
    pairs = [tags[:2], tags[2:4], tags[4:]]  # together, 117,649 cells and no complete row
    study = studies.run(shop, tmp_path, jobs=1, data=table, pairs=pairs, methods=["stn"], seeds=1)
    notes = " ".join(study.notes)
    assert "of 'tag2' × 'tag3' that never occur" in notes and " of 49." in notes
    assert "one pair's task is no feature for another" in notes
    assert set(tags) < set(studies.predict(study, table))
    with pytest.raises(InputError, match="every task of 'tag0' × 'tag2'"):
        studies.run(shop, tmp_path, jobs=1, data=table, pairs=[tags[:2], tags[0:3:2]])


def test_features_that_a_study_loses_are_named(shop, copied, monkeypatch, capsys):
    monkeypatch.setattr(_pipeline, "Dispatcher", lambda *_: next(iter([])))
    with pytest.raises(StopIteration):
        studies.run(shop, copied, progress=True, data={"features": ["a"], "categories": ["b"]})
    said = capsys.readouterr().err
    assert "no longer uses the features 'b'" in said and "data have changed" not in said
    assert "must be under features too, or it is not used: 'b'" in said


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, "cpu"),
        ({"device": "cuda"}, "cuda"),
        ({"recipe": {"width": 2048}}, "auto"),
        ({"embedding": 4096, "recipe": {"width": 512}}, "auto"),
        ({"backbone": lambda shape: torch.nn.Linear(shape[0], 4)}, "auto"),
    ],
)
def test_a_small_network_keeps_to_the_cpu_unless_told(
    settings, expected, shop_table, tmp_path, monkeypatch
):
    def stop(run, inputs, store, module, device, progress):
        raise LookupError(device)

    monkeypatch.delenv("MTLBOOK_DEVICE", raising=False)
    monkeypatch.setattr(_worker, "execute", stop)
    table = shop_table(200, 0)
    if length := settings.pop("embedding", 0):
        table["embedding"] = [*np.random.default_rng(0).random((200, length))]
    with pytest.raises(LookupError, match=expected):
        studies.run(table, tmp_path, tasks=["hat", "size"], jobs=1, **settings)


@pytest.mark.parametrize(("agreement", "weigh"), [(0.5, False), (0.5, True), (0.97, False)])
def test_a_run_that_another_mix_stops_at_once_is_named(tmp_path, agreement, weigh):
    rng, split = np.random.default_rng(0), np.repeat([0, 1, 2], [400, 200, 100])
    a = rng.random(700) < 0.5
    labels = np.column_stack([a, a ^ (rng.random(700) > np.where(split, agreement, 0.97))])
    inputs = labels * [0.3, 2] + rng.normal(size=labels.shape)
    data = datasets.LabelledData(inputs, labels, ("a", "b"), (("n", "y"),) * 2, split)
    settings = {"jobs": 1, "seeds": 1, "n_shifts": 20, "recipe": {"weigh_validation": weigh}}
    said = " ".join(studies.run(data, tmp_path, **settings).notes)
    assert ("for a, training kept its first" in said) == (agreement == 0.5 and not weigh)
