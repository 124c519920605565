import shlex
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import sparse, stats
from typer.testing import CliRunner

from mtlbook import InputError, datasets, l2mt
from mtlbook._files import sources_dir
from mtlbook.cli import app
from mtlbook.l2mt import ProblemSampler, table1
from mtlbook.l2mt._contest._comparison import Comparison
from mtlbook.studies import L2MTExperiment, L2MTResults
from mtlbook.studies._l2mt._experiment import _command

TINY = L2MTExperiment(
    sizes=(6,), training_problems=2, validation_problems=1, test_problems=2, words=60, epochs=1
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("l2mt")
    TINY.run(out, jobs=1)
    return out


def test_every_model_is_reported_on_equal_terms(folder):
    table = pd.read_csv(folder / "results.csv").set_index("model")
    assert {"single-task", "class-mean", "l2mt-plain", "l2mt", *table1()} < set(table.index)
    assert {"single-task-on-directions", "class-mean-oracle", "l2mt-feature-free"} < set(
        table.index
    )
    assert table.loc["single-task", "relative_error"] == 1
    assert set(table.drop("best-on-validation")["fits"]) == {3}
    assert str(folder) not in (folder / "record.json").read_text()


def test_the_oracle_fits_with_the_covariance_that_it_brings():
    x = np.random.default_rng(0).normal(size=(2, 6, 3))
    problem, omega = l2mt.Problem(x, np.sign(x[..., 0])), np.array([[0.5, -0.4], [-0.4, 0.5]])
    (model,) = l2mt.fits("class-mean-oracle", [(1.0, 0.1)], problem, "squared", omega)
    assert model.covariance_ == pytest.approx(2 * omega)


def test_a_rerun_computes_only_what_is_missing(folder, tmp_path, monkeypatch):
    out, asked = shutil.copytree(folder, tmp_path / "copy"), []
    done = {path.stem: pd.read_csv(path) for path in (out / "size-6").iterdir()}

    def compare(self, sampler, size, jobs, progress):
        asked.append(size)
        return {name: table.assign(size=size) for name, table in done.items()}

    monkeypatch.setattr(L2MTExperiment, "_compare", compare)
    assert set(replace(TINY, sizes=(6, 8)).run(out, jobs=1).table()["size"]) == {6, 8}
    (out / "size-8" / "models.csv").unlink()
    with pytest.raises(InputError, match="unfinished"):
        L2MTResults.load(out)
    replace(TINY, sizes=(6, 8)).run(out, jobs=1)
    assert asked == [8, 8]


def test_a_folder_with_other_contents_is_left_alone(folder, tmp_path):
    before = (folder / "record.json").read_bytes()
    with pytest.raises(InputError, match="differs in seed"):
        replace(TINY, seed=1).run(folder)
    assert (folder / "record.json").read_bytes() == before
    (tmp_path / "results.csv").write_text("mine")
    with pytest.raises(InputError, match="no L2MT experiment"):
        TINY.run(tmp_path)
    assert (tmp_path / "results.csv").read_text() == "mine"


def test_no_choice_depends_on_the_test_problems():
    data = datasets.newsgroups()
    sampler = ProblemSampler.from_classes(data.inputs, data.labels, n_words=60)
    past = [[sampler.draw(pool, 0, 6)] for pool in ("training", "validation")]
    one, two = (
        Comparison(*past, [sampler.draw("test", index, 6)], "squared", 1, 0).run(ablate=False)
        for index in (0, 1)
    )
    assert one["models"]["shortlist"].equals(two["models"]["shortlist"])
    assert one["learners"].equals(two["learners"]) and not one["tasks"].equals(two["tasks"])


def test_no_choice_depends_on_a_test_problem_s_test_rows():
    data = datasets.newsgroups()
    sampler = ProblemSampler.from_classes(data.inputs, data.labels, n_words=60)
    past = [[sampler.draw(pool, 0, 6)] for pool in ("training", "validation")]
    problems = [sampler.draw("test", index, 6) for index in range(2)]

    def with_even_tasks_flipped(split):
        targets = [y if task % 2 else -y for task, y in enumerate(split.test.targets)]
        return split._replace(test=l2mt.Problem(split.test.features, targets))

    more = {"trainings": 2, "class_means": sampler.class_means()}
    one, two = (
        Comparison(*past, tested, "squared", 1, 0, **more).run(ablate=False)["tasks"]
        for tested in (problems, [*map(with_even_tasks_flipped, problems)])
    )
    # The same models give the same answers, so on a flipped task they err on just the other rows.
    even, models = one.index % 2 == 0, one.columns[4:]
    one.loc[even, models] = one.loc[even, models].rsub(one.examples[even], axis=0)
    pd.testing.assert_frame_equal(one, two)


def test_image_folders_go_through_the_backbone(tmp_path, monkeypatch):
    for index in range(90):
        (tmp_path / "abc"[index % 3]).mkdir(exist_ok=True)
        Image.new("L", (8, 8), index).save(tmp_path / "abc"[index % 3] / f"{index}.jpg")
    features = np.random.default_rng(0).normal(size=(90, 5)).astype(np.float32)
    monkeypatch.setattr("mtlbook.networks.embed", lambda files, *_, **__: features[: len(files)])
    record = replace(TINY, data=str(tmp_path), loss="logistic", test_problems=1).run(jobs=1).record
    assert (record["classes"], record["features"]) == (["a", "b", "c"], 5)
    assert str(tmp_path) not in str(record)


def test_intervals_cover_the_truth_when_classes_matter():
    """Each class shifts its tasks' errors, which an interval over problems alone would miss."""
    rng, covered, naive = np.random.default_rng(0), [], []
    models = pd.DataFrame(
        {"size": 2, "model": ["single-task", "l2mt"], "seconds": 0, "shortlist": ""}
    )
    for _ in range(20):
        effects, pairs = rng.normal(0, 50, 10), rng.random((600, 10)).argsort()[:, :2]
        mistakes = 900 + effects[pairs].sum(axis=1) + rng.normal(0, 30, 600)
        tasks = pd.DataFrame(pairs, columns=["positive", "negative"]).assign(
            size=2, problem=np.arange(600) // 6, examples=10_000, l2mt=mistakes
        )
        tasks["single-task"] = 1000
        row = L2MTResults({}, tasks, models, None, None).table().iloc[1]
        covered.append(row["low"] < 0.9 < row["high"])
        spread = tasks.groupby("problem")["l2mt"].mean().sem() / 1000
        naive.append(abs(row["relative_error"] - 0.9) < 2 * spread)
    assert np.mean(covered) >= 0.85 and np.mean(naive) < 0.5


def test_the_gap_to_l2mt_is_paired_by_problem():
    rng = np.random.default_rng(0)
    tasks = pd.DataFrame(rng.random((60, 6)).argsort()[:, :2], columns=["positive", "negative"])
    tasks = tasks.assign(size=2, problem=np.arange(60) // 6, examples=10_000)
    tasks["single-task"], tasks["l2mt"] = 1000, rng.integers(500, 1500, 60)
    tasks["rival"] = tasks["l2mt"] + 100
    names = ["single-task", "l2mt", "rival"]
    models = pd.DataFrame({"size": 2, "model": names, "seconds": 0, "shortlist": ""})
    rival = L2MTResults({}, tasks, models, None, None).table().iloc[2]
    assert rival["high"] - rival["low"] > 0.1
    assert [rival["behind_low"], rival["behind_high"]] == pytest.approx([0.1, 0.1], abs=1e-4)


def test_an_interval_covers_the_luck_of_a_training():
    pairs = np.random.default_rng(0).random((60, 6)).argsort()[:, :2]
    tasks = pd.DataFrame(pairs, columns=["positive", "negative"])
    tasks = tasks.assign(size=2, problem=np.arange(60) // 6, examples=10**6)
    names = ["single-task", "rival", "l2mt"]
    tasks[[*names, "l2mt#2", "l2mt#3"]] = [10**4, 9000, 7000, 8000, 9000]
    models = pd.DataFrame({"size": 2, "model": names, "seconds": 0, "shortlist": ""})
    results = L2MTResults({}, tasks, models, None, None)
    _, rival, ours = (row for _, row in results.table().iterrows())
    assert ours["relative_error"] == pytest.approx(0.8, abs=1e-4)
    assert ours["high"] - 0.8 == pytest.approx(0.1 * stats.t.ppf(0.975, 5), abs=1e-3)
    assert rival["behind_low"] < 0 and rival["high"] == pytest.approx(rival["low"], abs=1e-4)
    assert results.table("rival")["behind_low"][0] == pytest.approx(0.1, abs=1e-4)


@pytest.mark.parametrize("setting", [{"sizes": (5,)}, {"test_problems": 0}, {"loss": "hinge"}])
def test_bad_settings_are_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        L2MTExperiment(**setting)


def test_a_misspelt_data_set_is_named():
    with pytest.raises(InputError, match="Did you mean 'newsgroups'"):
        L2MTExperiment(data="newsgroup").run()


@pytest.mark.parametrize("name", ["newsgroups", "newsgroups-unseen", "fashion-mnist"])
def test_a_recorded_command_names_its_settings_and_data(name, tmp_path):
    """Run on a copy of its own folder, it must find nothing different and nothing left to do."""
    recorded = sources_dir() / "data" / "recorded" / f"l2mt-{name}"
    copy = shutil.copytree(
        recorded, tmp_path / "copy", ignore=shutil.ignore_patterns("results.csv")
    )
    record = L2MTResults.load(copy).record
    assert (
        _command(record["settings"] | {"sizes": tuple(record["settings"]["sizes"])})
        == record["command"]
    )
    words = [str(copy) if word == "DIR" else word for word in shlex.split(record["command"])]
    assert CliRunner().invoke(app, words[1:], catch_exceptions=False).exit_code == 0
    pd.testing.assert_frame_equal(*(pd.read_csv(f / "results.csv") for f in (copy, recorded)))


def classes_of(sizes, copies=1, units=1):
    rows = units * np.random.default_rng(0).normal(size=(sum(sizes), 5)).repeat(copies, axis=0)
    labels = np.repeat(np.arange(len(sizes)), sizes).repeat(copies)
    return datasets.ClassSet(rows, labels, tuple("abcd"[: len(sizes)]))


@pytest.mark.parametrize(
    ("examples", "settings", "words"),
    [
        (classes_of([60] * 4), {}, ""),
        (classes_of([20] * 4, copies=3), {}, "160 of 240 examples repeat another"),
        (classes_of([60] * 4), {"sizes": (40,)}, "trains on only 18 examples"),
        (classes_of([60] * 4), {"unseen_classes": True}, "only two classes are tested"),
        (classes_of([60] * 4, units=[1, 1, 300, 1, 2]), {}, "column 2 varies"),
    ],
)
def test_what_would_mislead_is_in_the_record(examples, settings, words):
    notes = replace(TINY, **settings).run(jobs=1, examples=examples).record["notes"]
    assert len(notes) == bool(words) and words in " ".join(notes)


def test_copies_are_counted_in_words_and_in_image_files(tmp_path):
    rows = np.random.default_rng(0).integers(256, size=(30, 64), dtype=np.uint8)[[*range(30), 3, 3]]
    for k, row in enumerate(rows):
        Image.fromarray(row.reshape(8, 8)).save(tmp_path / f"{k}.png")
    files = datasets.ImageFiles(tuple(tmp_path.iterdir()))
    assert [*map(datasets.count_copies, (rows, sparse.coo_array(rows), files))] == [2, 2, 2]


def test_a_tiny_class_is_named_and_leaves_the_folder_free(tmp_path):
    with pytest.raises(InputError, match=r"These have fewer: 'b \(6\)'"):
        TINY.run(tmp_path, jobs=1, examples=classes_of([60, 6, 60]))
    assert not [*tmp_path.iterdir()]


def test_a_folder_named_like_a_recorded_run_opens_by_its_path(
    folder, tmp_path, monkeypatch, caplog
):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "l2mt-newsgroups"))
    assert L2MTResults.load(".").record["settings"]["test_problems"] == 2
    monkeypatch.chdir(tmp_path)
    for path in ("./l2mt-newsgroups", "l2mt-newsgroups/"):
        assert L2MTResults.load(path).record["settings"]["test_problems"] == 2
    assert L2MTResults.load("l2mt-newsgroups").record["settings"]["test_problems"] == 150
    assert "write ./l2mt-newsgroups" in caplog.text


@pytest.mark.parametrize(
    ("name", "lines"),
    [("tasks", 0), ("tasks", 2), ("models", 9), ("learners", 2), ("estimates", 3)],
)
def test_a_damaged_table_is_computed_again(folder, tmp_path, name, lines):
    path = shutil.copytree(folder, tmp_path / "copy") / "size-6" / f"{name}.csv"
    whole = path.read_text()
    path.write_text("".join(whole.splitlines(keepends=True)[:lines]))
    TINY.run(tmp_path / "copy", jobs=1)
    assert len(path.read_text().splitlines()) == len(whole.splitlines())


def test_finished_sizes_open_after_a_new_one_is_interrupted(folder, tmp_path, monkeypatch):
    out = shutil.copytree(folder, tmp_path / "copy")
    monkeypatch.setattr(L2MTExperiment, "_compare", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        replace(TINY, sizes=(6, 8)).run(out, jobs=1)
    assert set(L2MTResults.load(out).table()["size"]) == {6}


def test_a_size_that_becomes_the_first_gets_its_ablation(tmp_path):
    for sizes in ((4, 6), (6,)):
        results = replace(TINY, sizes=sizes, ablate=True, epochs=0).run(tmp_path, jobs=1)
    assert "without link" in set(results.learners["learner"])


def test_examples_may_come_from_pandas():
    plain = classes_of([60, 60, 60])
    typed = (
        pd.DataFrame(plain.inputs),
        pd.Series(plain.labels, dtype=float),
        np.array(plain.classes),
    )
    assert datasets.ClassSet(*typed).digest == plain.digest
    assert datasets.ClassSet(np.eye(1), [0], [("a", 1)]).classes == (("a", 1),)


def test_reposts_with_a_word_more_count_as_copies():
    posts = datasets.newsgroups().inputs[:300].toarray()
    posts = posts[(posts > 0).sum(axis=1) > 50]
    reposts = posts[:40] + np.eye(40, posts.shape[1], dtype=posts.dtype)
    before, after = (
        datasets.count_copies(sparse.csr_array(x)) for x in (posts, np.r_[posts, reposts])
    )
    assert before < 5 and after == before + 40


def test_a_table_of_booleans_and_numbers_can_be_resumed():
    def examples():
        table = pd.DataFrame({"x": np.arange(4) / 7, "is_red": [True, False] * 2})
        return datasets.ClassSet(table, [0, 0, 1, 1], ("a", "b"))

    one, other = examples(), examples()
    assert one.digest == other.digest and one.inputs.dtype == float


@pytest.mark.parametrize("unit", [1, 0.5])
def test_a_sparse_column_s_sign_changes_only_its_sign(unit):
    rng = np.random.default_rng(0)
    counts, signs = unit * rng.poisson(0.4, (90, 30)), rng.choice([-1, 1], 30)
    plain, signed = (
        ProblemSampler.from_classes(sparse.csr_array(x), np.arange(90) % 3, n_words=10).features
        for x in (counts, counts * signs)
    )
    np.testing.assert_allclose(abs(signed.toarray()), plain.toarray())


@pytest.mark.parametrize(("dtype", "n_classes"), [(np.int8, 128), (np.uint8, 256)])
def test_small_integer_labels_do_not_overflow(dtype, n_classes):
    labels = np.arange(n_classes).repeat(30)
    rows = np.random.default_rng(0).random((len(labels), 2))
    small, wide = (ProblemSampler.from_classes(rows, y) for y in (labels.astype(dtype), labels))
    np.testing.assert_array_equal(small.roles, wide.roles)
    np.testing.assert_array_equal(small.class_means(), wide.class_means())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_missing_value_is_placed(form):
    rows = np.ones((60, 4))
    rows[7, 2] = np.nan
    with pytest.raises(InputError, match=r"inputs\[7, 2\] is NaN"):
        ProblemSampler.from_classes(form(rows), np.arange(60) % 2)


def test_a_namesake_folder_and_a_table_are_not_passed_over(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fashion-mnist").mkdir()
    (tmp_path / "rows.csv").touch()
    L2MTExperiment(data="fashion-mnist", sizes=np.arange(10, 40, 10))._load()
    assert "write ./fashion-mnist" in caplog.text
    with pytest.raises(InputError, match="ClassSet"):
        L2MTExperiment(data="rows.csv").run()


def test_examples_rescaled_in_place_are_other_data(tmp_path):
    inputs = np.random.default_rng(0).normal(size=(400, 5))
    examples = datasets.ClassSet(inputs, np.arange(400) % 4, tuple("abcd"))
    TINY.run(tmp_path, examples=examples, jobs=1)
    inputs[:, 0] *= 3
    with pytest.raises(InputError, match="differs in"):
        TINY.run(tmp_path, examples=examples, jobs=1)
