import shutil

import pytest

from mtlbook import InputError, studies
from mtlbook.networks import Recipe
from mtlbook.studies._description._study_file import bundled_studies, describe, write_study_file
from mtlbook.studies._running._settling import unused_settings


@pytest.mark.parametrize("name", bundled_studies())
def test_the_book_s_study_files_are_valid(name, monkeypatch):
    monkeypatch.setenv("MTLBOOK_DATA", "somewhere")
    description = describe(name, {})
    assert description.name == name
    assert description.recipes()


def test_a_split_file_is_found_beside_its_study_file(tmp_path):
    (path := tmp_path / "rooms.yml").write_text(
        "data: {name: taskonomy, split_file: parts.csv}\ntasks: [object, scene]"
    )
    assert describe(path, {}).data.split_file == "parts.csv"
    (tmp_path / "parts.csv").touch()
    assert describe(path, {}).data.split_file == str(tmp_path / "parts.csv")


def test_the_file_that_a_study_writes_repeats_it(shop_folder, tmp_path):
    (written,) = shop_folder.glob("editions/*/study.yml")
    studies.run(written, tmp_path, jobs=1)
    assert (tmp_path / "results.csv").read_bytes() == (shop_folder / "results.csv").read_bytes()


@pytest.mark.parametrize(
    "new", [{"preset": "fine-tune"}, {"preset": "frozen"}, {"backbone": "timm/resnet34"}]
)
@pytest.mark.parametrize("old", ["dino", "frozen"])
def test_a_new_preset_or_backbone_takes_effect_on_a_written_file(old, new, tmp_path):
    own = {"preset": old, "epochs": 3}
    pinned = own | {"revision": "abc"} if old == "dino" else own
    write_study_file(
        describe("street-photos", {}).model_copy(update={"recipe": pinned}), tmp_path / "s.yml"
    )
    assert describe(tmp_path / "s.yml", {"recipe": new}).recipes() == [Recipe(**own | new)]
    assert describe(tmp_path / "s.yml", {"recipe": own}).recipes() == [Recipe(**pinned)]


@pytest.mark.parametrize(
    ("old", "new", "sizes"),
    [
        ({"crop": (200, 200)}, "timm/resnet34", ((256, 256), (200, 200))),
        ({"backbone": "timm/resnet34"}, "resnet50", ((256, 256), (224, 224))),
    ],
)
def test_a_written_file_s_image_sizes_suit_a_new_backbone(old, new, sizes, tmp_path):
    update, path = {"recipe": {"preset": "fine-tune"} | old}, tmp_path / "s.yml"
    write_study_file(describe("street-photos", {}).model_copy(update=update), path)
    (recipe,) = describe(path, {"recipe": {"backbone": new}}).recipes()
    assert (recipe.image_size, recipe.crop) == sizes


def test_settings_that_nothing_reads_are_named(tmp_path, capsys):
    (tmp_path / "s.yml").write_text(
        "data: {validation: v.npz, test: t.npz, kind: logits}\n"
        "pairs: [[a, b]]\ntasks: [a, c]\nseeds: 3\n"
    )
    description = describe(tmp_path / "s.yml", {})
    assert "pairs is ignored" in capsys.readouterr().err
    assert "seeds has no effect" in unused_settings(description)[0]
    assert not unused_settings(describe(tmp_path / "s.yml", {"seeds": 5}))


def test_names_stay_as_typed_and_paths_start_at_the_file(shop, tmp_path):
    shutil.copy(shop["data"]["table"], tmp_path / "t.csv")
    (tmp_path / "mine.yml").write_text(
        "data: {table: t.csv, missing: [NA, -1, 007]}\npairs: [[no, 010]]\n"
        "recipe: {learning_rate: 1e-4, crop: null, flip: false}\nalphas: [1, 0.5]\n"
    )
    description = describe(tmp_path / "mine.yml", {"recipe": {"epochs": 3}})
    assert (description.pairs, description.alphas) == ([["no", "010"]], [0, 0.5, 1])
    assert description.data.table == tmp_path / "t.csv"
    assert description.data.missing == ("NA", "-1", "007")
    (recipe,) = description.recipes()
    assert (recipe.learning_rate, recipe.epochs, recipe.flip) == (1e-4, 3, False)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "Did you mean 'seeds'"),
        ({"seeds": 0}, "seeds.*greater than 0"),
        ({"methods": ["cns"]}, "no method 'cns'"),
        ({"pairs": [[]]}, "Each entry of pairs must be a list of at least 1"),
        ({"n_shifts": 10**9}, "n_shifts must be at most 100,000"),
        ({"seeds": "many"}, "seeds must be a whole number; got 'many'"),
        ({"data": {"exclude": "a"}}, "exclude must be a list"),
        ({"data": {"missing": [None]}}, "the text NULL, put it in quotes"),
        ({"data": {"colour": "a"}}, "no setting 'colour'"),
        ({"pairs": [["hat", "hat"]]}, "twice"),
        ({"pairs": [["hat", "size"], ["size", "hat"]]}, "both roles"),
        ({"pairs": [["hta", "size"]]}, "'hat'"),
        ({"seeds": 10**6}, "seeds must be at most 1,000"),
        ({"pseudocount": 1e308}, "pseudocount must be at most"),
        ({"recipe": {"width": 10**9}}, "width must be at most 32,768"),
        ({"budget": 2}, "budget"),
        ({"alphas": [-1]}, "alphas"),
        ({"grid": {"width": [1, 2]}}, "no grid setting 'width'"),
        ({"recipe": {"epoch": 3}}, "Did you mean 'epochs'"),
        ({"recipe": {"preset": "frozn"}}, "Did you mean 'frozen'"),
        ({"recipe": {"preset": "frozen"}}, "cannot read features"),
        ({"data": "yest"}, "Did you mean 'yeast'"),
        ({"jobs": 0}, "jobs"),
    ],
)
def test_bad_settings_are_named_before_anything_is_written(shop, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        studies.run(shop, tmp_path / "out", **change)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("data: [", "cannot be read"),
        ("seeds: 1\nseeds: 2", "gives 'seeds' twice"),
        ("recipe: {width: 1, width: 2}", "gives 'width' twice"),
        pytest.param("a: " + "[" * 5000, "limit of 20 levels", id="deep"),
        ("a: &a [*a]", "aliases pass the limit"),
        pytest.param(
            "a0: &a0 [x]\n"
            + "".join(f"a{k + 1}: &a{k + 1} [{f'*a{k},' * 9}]\n" for k in range(12)),
            "aliases pass the limit",
            id="laughs",
        ),
        ("- a", "must hold settings"),
        ("data: yeast\ntasks: a, b", r"tasks must be a list, such as \[a, b\]"),
        ("data: t.csv", "write {table: t.csv}"),
        ("data: yeast\ntasks: [class1]\nepochs: 2", "epochs belongs under recipe"),
        ("data: {name: yeast, tasks: [class1]}\ntasks: [class1]", "beside data, not under it"),
        ("data: {table: $MTLBOOK_DATA/t.csv}", "Set MTLBOOK_DATA"),
        ("data: {images: x}\npairs: [[a, b]]", "a `table`"),
    ],
)
def test_bad_study_files_are_named(tmp_path, monkeypatch, text, message):
    monkeypatch.delenv("MTLBOOK_DATA", raising=False)
    (tmp_path / "BAD.YML").write_text(text)
    with pytest.raises(InputError, match=message):
        studies.run(tmp_path / "BAD.YML", tmp_path / "out")


def test_a_table_in_place_of_a_study_is_told_how_to_study_it(shop, tmp_path):
    table, tasks = str(shop["data"]["table"]), ["hat", "size"]
    advice = {"data": {"table": table}}
    with pytest.raises(InputError, match="To study a table") as caught:
        studies.run(table, tmp_path / "out", tasks=tasks)
    assert f"studies.run({advice}, out, tasks=[" in str(caught.value)
    assert describe(advice, {"tasks": tasks}).pairs == [tasks]
    with pytest.raises(InputError, match=r"no study 'yest'.*Did you mean 'yeast'"):
        studies.run("yest", tmp_path / "out")
