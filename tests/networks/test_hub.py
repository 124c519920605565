"""Pretrained models by name or folder. Tiny random ones stand in, so nothing is downloaded."""

import json
import os

import numpy as np
import pandas as pd
import pytest
import timm
import torch
import transformers
from PIL import Image

from mtlbook import InputError, networks, studies
from mtlbook.datasets import Column, ImageFiles
from mtlbook.studies._description._study_file import describe

SMALL = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 16,
}
QUICK = {"jobs": 1, "seeds": 1, "n_shifts": 10}
needs_hub = pytest.mark.skipif("MTLBOOK_HUB" not in os.environ, reason="downloads; set MTLBOOK_HUB")


@pytest.fixture
def vit(tmp_path):
    torch.manual_seed(0)
    config = transformers.ViTConfig(image_size=16, patch_size=8, **SMALL)
    transformers.ViTForImageClassification(config).save_pretrained(tmp_path / "vit")
    sizes = {"size": {"shortest_edge": 20}, "crop_size": {"height": 16, "width": 16}}
    transformers.BitImageProcessor(**sizes, image_mean=[0.2, 0.5, 0.7]).save_pretrained(
        tmp_path / "vit"
    )
    return tmp_path / "vit"


@pytest.fixture
def photos(tmp_path):
    rng, rows = np.random.default_rng(0), []
    (tmp_path / "photos").mkdir()
    for i, (red, blue) in enumerate(rng.integers(2, size=(60, 2))):
        pixels = rng.integers(50, size=(30, 24, 3)) + 200 * np.array([red, 0, blue])
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / f"photos/{i:02d}.png")
        rows.append({"file": f"{i:02d}.png", "red": str(red), "blue": str(blue)})
    return {"table": pd.DataFrame(rows), "images": tmp_path / "photos"}


def files_of(photos, n=3):
    return ImageFiles(tuple(sorted(photos["images"].iterdir())[:n]))


def class_tokens(model, files):
    inputs = transformers.AutoImageProcessor.from_pretrained(model)(
        [Image.open(path).convert("RGB") for path in files.paths], return_tensors="pt"
    )
    return transformers.AutoModel.from_pretrained(model)(**inputs).last_hidden_state[:, 0].detach()


def test_a_model_gets_its_own_preprocessing_and_no_random_pooler(vit, photos):
    found = networks.embed(files_of(photos), str(vit), image_size=None, bands=1)
    np.testing.assert_allclose(found, class_tokens(vit, files_of(photos)), atol=1e-4)


def test_a_timm_model_gives_what_timm_does(photos, tmp_path):
    model = timm.create_model("test_resnet").eval()
    timm.models._hub.save_for_hf(model, tmp_path / "timm", safe_serialization=True)
    view = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    pixels = torch.stack([view(Image.open(path).convert("RGB")) for path in files_of(photos).paths])
    expected = model.forward_head(model.forward_features(pixels), pre_logits=True).detach()
    found = networks.embed(files_of(photos), str(tmp_path / "timm"), image_size=None, device="cpu")
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("frozen", [True, False])
def test_a_study_pins_its_model_and_says_where_csn_cannot_be_built(vit, photos, tmp_path, frozen):
    recipe = {"frozen": frozen, "learning_rate": 0.01, "batch_size": 8, "epochs": 8}
    settings = {
        "data": photos,
        "tasks": ["red", "blue"],
        "methods": ["stn", "csn"],
        "recipe": recipe,
    }
    study = studies.run(settings, tmp_path / "s", backbone=vit, **QUICK)
    assert study.methods == ["stn", "csn"][: 1 + frozen]
    assert ("CSN is left out" in study.notes[-1]) != frozen
    assert study.provenance["recipe"]["revision"] == networks.locate(str(vit))[1]
    moved = vit.rename(tmp_path / "moved")
    found = studies.predict(study, photos["images"], weights=str(moved), alpha=0)
    assert (found[["red", "blue"]] == photos["table"][["red", "blue"]]).mean(axis=None) > 0.9
    (moved / "config.json").write_text((moved / "config.json").read_text() + " ")
    with pytest.raises(InputError, match="has changed"):
        studies.predict(study, photos["images"], weights=str(moved))


def test_a_model_s_own_code_never_runs(vit, photos, tmp_path):
    (vit / "custom.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    custom = {
        "model_type": "custom",
        "auto_map": {"AutoConfig": "custom.C", "AutoModel": "custom.M"},
    }
    (vit / "config.json").write_text(json.dumps(custom))
    with pytest.raises(InputError, match="needs code of its own"):
        networks.embed(files_of(photos), str(vit), image_size=None)
    assert not (tmp_path / "ran").exists()


def test_missing_weights_and_unknown_names_are_refused(vit, photos):
    config = json.loads((vit / "config.json").read_text())
    (vit / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 2}))
    for name, message in [(str(vit), "has no weights for"), ("resnet35", "no model of timm")]:
        with pytest.raises(InputError, match=message):
            networks.embed(files_of(photos), name, image_size=None)


@pytest.mark.parametrize("side", ["right", "left"])
def test_a_text_encoder_averages_each_text_s_own_tokens(tmp_path, side, monkeypatch):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "very"]
    tokeniser = transformers.BertTokenizer(
        vocab={word: k for k, word in enumerate(words)}, padding_side=side
    )
    model = transformers.BertModel(transformers.BertConfig(vocab_size=8, **SMALL)).eval()
    for part in (tokeniser, model):
        part.save_pretrained(tmp_path)
    texts = np.array(["very very good", "bad", "very bad"], object)
    recipe = networks.Recipe(text_encoder=str(tmp_path))
    given = [Column("t", "text", texts)], recipe, "cpu", False
    with monkeypatch.context() as older:  # what it left in the cache must not be served
        older.setattr("mtlbook.networks._text_encoder.READING", {})
        networks.embed_texts(*given)
    (found,) = networks.embed_texts(*given)
    alone = [
        model(**tokeniser(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in texts
    ]
    np.testing.assert_allclose(found.values, torch.stack(alone).detach(), atol=1e-5)


def test_a_text_encoder_that_cannot_read_is_refused(vit, tmp_path):
    transformers.BertModel(transformers.BertConfig(**SMALL)).save_pretrained(tmp_path / "mute")
    texts = [Column("t", "text", np.array(["a hat"], object))]
    faults = {"mute": "Save its tokenizer", "vit": "does not read text", "gone": "--weights"}
    for folder, message in faults.items():
        recipe = networks.Recipe(text_encoder=str(tmp_path / folder))
        with pytest.raises(InputError, match=message):
            networks.embed_texts(texts, recipe, "cpu", False)


def test_a_hub_model_takes_no_weights_file(vit, photos, tmp_path):
    recipe = {"weights": vit / "model.safetensors"}
    with pytest.raises(InputError, match="only for the backbones resnet18"):
        studies.run({"data": photos}, tmp_path / "s", tasks=["red"], backbone=vit, recipe=recipe)


def test_only_a_transformer_is_fine_tuned_more_gently(vit, photos, tmp_path):
    timm.models._hub.save_for_hf(
        timm.create_model("test_resnet"), tmp_path / "timm", safe_serialization=True
    )
    data = {"table": photos["table"].assign(caption="a square"), "images": photos["images"]}
    settings = {"tasks": ["red"], "recipe": {"preset": "fine-tune", "epochs": 1}, **QUICK}
    for model, rate in ((vit, 2e-5), (tmp_path / "timm", 3e-4)):
        study = studies.run({"data": data}, tmp_path / "s", backbone=model, **settings)
        assert study.provenance["recipe"]["learning_rate"] == rate
    assert "only input. Not used: 'blue', 'caption'" in " ".join(study.notes)


@pytest.mark.parametrize("change", [{"backbone": "resnet18"}, {"preset": "frozen"}])
def test_a_transformer_s_rate_stays_behind_with_it(vit, photos, tmp_path, change):
    settings = {"tasks": ["red"], "recipe": {"preset": "fine-tune", "epochs": 1}, **QUICK}
    written = studies.run({"data": photos}, tmp_path, backbone=vit, **settings).folder / "study.yml"
    assert describe(written, {}).recipes()[0].learning_rate == networks.TRANSFORMER_RATE
    assert describe(written, {"recipe": change}).recipes()[0].learning_rate == 3e-4


@needs_hub
def test_the_locked_versions_load_the_default_models(photos):
    found = networks.embed(files_of(photos), "facebook/dinov2-small", image_size=None, bands=1)
    folder, revision = networks.locate("facebook/dinov2-small")
    np.testing.assert_allclose(found, class_tokens(folder, files_of(photos)), atol=1e-3)
    assert len(revision) == 40
    texts = Column("t", "text", np.array(["a warm hat", "a woollen cap", "tax law"], object))
    recipe = networks.Recipe(text_encoder="sentence-transformers/all-MiniLM-L6-v2")
    likeness = np.corrcoef(networks.embed_texts([texts], recipe, "cpu", False)[0].values)[0]
    assert likeness[1] > likeness[2] + 0.2


def test_a_changed_module_is_trained_again_beside_a_text_encoder(tmp_path):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "very"]
    tokeniser = transformers.BertTokenizer(vocab={word: k for k, word in enumerate(words)})
    for part in tokeniser, transformers.BertModel(transformers.BertConfig(vocab_size=8, **SMALL)):
        part.save_pretrained(tmp_path / "bert")
    table = pd.DataFrame({"note": ["very good", "very bad"] * 30, "kind": ["a", "b"] * 30})
    recipe = {"text_encoder": str(tmp_path / "bert"), "epochs": 1}
    source = {"data": {"table": table, "text": ["note"]}, "tasks": ["kind"], "recipe": recipe}
    for width in 4, 8:

        def make(shape, width=width):
            return torch.nn.Linear(shape[0], width)

        study = studies.run(source, tmp_path / "s", backbone=make, **QUICK)
        assert len(studies.predict(study, table, backbone=make)) == len(table)
    pinned = source | {"recipe": study.provenance["recipe"] | {"preset": "table"}}
    runs = [*tmp_path.glob("s/runs/*")]
    studies.run(pinned, tmp_path / "s", backbone=make, **QUICK)
    assert [*tmp_path.glob("s/runs/*")] == runs
