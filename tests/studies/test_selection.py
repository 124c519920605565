"""Gathering the results that a chapter's parameters ask for."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from mtlbook import InputError, studies
from mtlbook._files import sources_dir

RECIPE = {"preset": "mlp", "epochs": 1}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """A live study of two pairs and two runs, and a recording of a smaller one."""
    root = tmp_path_factory.mktemp("gather")
    pairs = [["class1", "class2"], ["class3", "class4"]]
    common = {"data": "yeast", "recipe": RECIPE, "n_shifts": 20}
    live = {"name": "big", "pairs": pairs, "methods": ["stn", "joint-head"], "seeds": 2}
    studies.run(common | live, root / "live", jobs=1)
    small = {"name": "small", "pairs": pairs[:1], "methods": ["joint-head"], "seeds": 1}
    studies.run(common | small, root / "small", jobs=1)
    (edition,) = (root / "small" / "editions").iterdir()
    shutil.copytree(edition, root / "recorded", ignore=shutil.ignore_patterns("examples.npz"))
    return str(root / "live"), str(root / "recorded")


def test_the_chosen_pair_leads_and_every_pair_comes_once(folders):
    gathered = studies.gather(folders[0], ["class4", "class3"], folders, seeds=5)
    assert [str(each) for each in gathered] == [
        "class3 × class4 on big (live, 2 folds)",
        "class1 × class2 on big (live, 2 folds)",
        "class1 × class2 on small (recorded, one run)",
    ]
    assert [each.methods for each in gathered] == [("stn",), ("stn",), ("joint-head",)]
    cases = studies.stack(gathered, studies.PairResults.in_distribution)["case"]
    assert cases.is_unique
    assert cases.iloc[-1] == "small (recorded): class2 (class1)"


def test_only_the_leading_pair_must_have_what_is_asked_for(folders):
    live, recorded = folders
    gathered = studies.gather(live, others=[recorded], methods=["stn"], alphas=[1.5])
    assert [each.alphas[-1] for each in gathered] == [1.5, 1.5, 1.0]
    with pytest.raises(InputError, match="recompute"):
        studies.gather(recorded, alphas=[1.5])
    with pytest.raises(InputError, match="no small method 'stn'"):
        studies.gather(recorded, methods=["stn"])


def test_no_case_is_no_verdict():
    assert studies.verdict([]) == "not testable here"


@pytest.mark.parametrize(
    ("passed", "verdict"),
    [
        ([True] * 4, "holds"),
        ([True] * 3 + [False], "usually holds"),
        ([True] * 3 + [None], "usually holds"),
        ([True, True, None, False], "no clear evidence"),
        ([True, True, float("nan"), float("nan")], "no clear evidence"),
        ([True, None, False, False], "does not hold here"),
    ],
)
def test_an_open_case_counts_for_neither_side(passed, verdict):
    assert studies.verdict(passed) == verdict


def test_none_of_the_books_studies_is_trained_beside_a_readers(folders):
    gathered = studies.gather(folders[0], others=None, recompute=True)
    assert {each.study for each in gathered if not each.recorded} == {"big"}
    assert "waterbirds" in {each.study for each in gathered}


def test_a_folder_that_one_of_the_books_studies_hides_is_named(folders, tmp_path, monkeypatch):
    shutil.copytree(folders[0], tmp_path / "waterbirds")
    monkeypatch.chdir(tmp_path)
    with pytest.warns(UserWarning, match=r"write \./waterbirds"):
        assert studies.load("waterbirds").recorded
    assert studies.load("./waterbirds").name == "big"


def test_the_best_constant_is_the_commonest_class_with_no_shift():
    results = studies.load("street-photos").results(["hat", "sunglasses"])
    examples, labels = results.scorer("hat").examples.sum(axis=0), results.tally.cells[:, 0]
    commonest = max(examples[labels == k].sum() for k in (0, 1)) / examples.sum()
    assert results.best_constant("hat")[0] == pytest.approx(commonest)


def test_a_live_study_is_read_again_only_when_its_sources_change(tmp_path, monkeypatch):
    data = tmp_path / "book" / "data"
    (data / "studies").mkdir(parents=True)
    shutil.copy(sources_dir() / "data" / "yeast.npz", data)
    monkeypatch.setenv("MTLBOOK_ROOT", str(data.parent))
    monkeypatch.setenv("MTLBOOK_CACHE", str(tmp_path / "cache"))
    runs = []

    def run(*given, **settings):
        runs.append(studies.run(*given, jobs=1, **settings))
        return runs[-1]

    monkeypatch.setattr("mtlbook.studies._catalogue.run", run)
    text = "data: yeast\ntasks: [class1, class2]\nmethods: [stn]\nseeds: 1\nrecipe: {epochs: 1}\n"
    for count, n_shifts in enumerate((10, 20), start=1):
        (data / "studies" / "yeast.yml").write_text(f"{text}n_shifts: {n_shifts}")
        assert [studies.load("yeast").results().n_shifts for _ in "ab"] == [n_shifts] * 2
        assert len(runs) == count


@pytest.mark.parametrize(
    ("call", "beside_a_gpu"),
    [
        (lambda: studies.load("yeast"), "cpu"),
        (lambda: studies.confounder_sweep([0.5]), "cpu"),
        (lambda: studies.load("waterbirds", recompute=True), "cuda:0"),
    ],
)
def test_a_build_on_the_cpu_never_finds_a_gpu_s_networks(call, beside_a_gpu, monkeypatch):
    def run(study, folder, device="auto", **_):
        raise LookupError(folder, device)

    def where():
        with pytest.raises(LookupError) as stopped:
            call()
        return stopped.value.args

    for module in ("_catalogue", "_confounding"):
        monkeypatch.setattr(f"mtlbook.studies.{module}.run", run)
    monkeypatch.setattr("mtlbook.networks.choose_device", lambda: "cuda:0")
    monkeypatch.setenv("MTLBOOK_DEVICE", "cpu")
    built, _ = where()
    monkeypatch.delenv("MTLBOOK_DEVICE")
    folder, device = where()
    assert (device, folder == built) == (beside_a_gpu, beside_a_gpu == "cpu")


def test_the_margin_of_a_change_is_a_t_interval_over_folds_when_those_differ():
    results = studies.load("street-photos").results(["hat", "sunglasses"])
    right = results.correct("nps", "hat")
    changed = (right[:, 0].T * np.linspace(0, 0.2, len(right))).T
    by_fold = results.scorer("hat").per_run(changed)[:, 0]
    low, high = stats.ttest_1samp(by_fold, 0).confidence_interval()
    assert studies.change_interval(results, "hat", changed)[1][0] == pytest.approx((high - low) / 2)
    assert studies.change_interval(results, "hat", 0 * changed)[1][0] == 0


def test_one_run_s_margin_is_the_luck_of_its_rows():
    results = studies.load("waterbirds").results(seeds=1)
    scorer, changed = results.scorer(main := results.tasks[0]), np.zeros((1, 4))
    changed[0, 0], rows = 50, scorer.examples[0, 0]
    share = results.prior[0, 0] * np.sqrt(50) / rows  # 50 rare events in the first group
    assert studies.change_interval(results, main, changed)[1][0] == pytest.approx(
        1.96 * share, rel=0.01
    )


def test_studies_of_one_table_are_told_apart(folders, tmp_path):
    twins = [str(shutil.copytree(folders[1], tmp_path / name)) for name in "ab"]
    gathered = studies.gather(folders[1], others=[*twins, twins[0] + "/", folders[1] + "/"])
    assert [each.study for each in gathered] == ["small", "small 2", "small 3"]


def test_a_coarse_grid_is_not_taken_for_proof_that_no_alpha_helps(shop_folder):
    study = studies.Study(shop_folder)
    coarse = str(study.results(methods="stn", alphas=[5, 25]).recommend("hat"))
    assert "no adjustment that was tried helps" in coarse and "Even α = 5," in coarse
    assert "Even α" not in str(study.results(alphas=[1e-6]).recommend("hat"))
    assert "none was tried" in str(study.results(alphas=[0]).recommend("hat"))


def test_a_run_that_saw_no_gain_is_not_said_to_lack_the_budget(shop_folder):
    advice = replace(studies.Study(shop_folder).results().recommend("hat"), helps=True, tested={})
    said = [str(replace(advice, alphas=alphas)) for alphas in ((0.0, 0.4), (0.2, 0.4))]
    assert ["or 0 where that would not clearly help" in each for each in said] == [True, False]
