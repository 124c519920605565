import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from PIL import Image

from mtlbook import InputError
from mtlbook.datasets import ImageFiles, decode_images
from mtlbook.networks import Recipe, _embedding, embed
from mtlbook.networks._backbones import _resnet


def resnet(name, weights):
    return _resnet.resnet(Recipe(backbone=name, weights=weights), (3, 32, 32), True)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    model, folder = torchvision.models.resnet18().eval(), tmp_path_factory.mktemp("weights")
    torch.save(model.state_dict(), folder / "resnet18.pth")
    safetensors.torch.save_file(model.state_dict(), folder / "model.safetensors")
    model.fc = torch.nn.Identity()
    return model, folder


@pytest.mark.parametrize(
    "source", ["resnet18.pth", "model.safetensors", "huggingface", "torchvision"]
)
def test_stages_compute_what_torchvision_does(reference, source, monkeypatch):
    model, folder = reference
    hub, saved = _resnet.huggingface_hub, folder / "model.safetensors"
    monkeypatch.setattr(hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(hub, "hf_hub_download", lambda *_: str(saved))
    monkeypatch.setattr(torch.hub, "load_state_dict_from_url", lambda *_, **__: model.state_dict())
    pixels = torch.randint(256, (2, 3, 40, 40), dtype=torch.uint8)
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    ours = resnet("resnet18", str(folder / source) if "." in source else source)
    torch.testing.assert_close(ours(pixels), model(normalise(pixels / 255)), atol=1e-4, rtol=1e-4)


def test_bad_weights_are_named_and_never_replaced_by_random_ones(reference, tmp_path, monkeypatch):
    def refuse(*_, **__):
        raise OSError("no route")

    whole = reference[1] / "model.safetensors"
    (tmp_path / "cut.safetensors").write_bytes(whole.read_bytes()[:5000])
    monkeypatch.setattr(torch.hub, "load_state_dict_from_url", refuse)
    monkeypatch.setattr(_resnet, "_from_hub", refuse)
    for name, weights, named in [
        ("resnet18", str(tmp_path / "cut.safetensors"), "cut.safetensors"),
        ("resnet50", str(whole), "model.safetensors"),
        ("resnet18", "torchvision", "resnet18-f37072fd.pth"),
        ("resnet18", "huggingface", "resnet18.a1_in1k"),
    ]:
        with pytest.raises(InputError, match=f"(?s){named}.*--weights"):
            resnet(name, weights)


def test_images_are_embedded_once_and_again_when_they_change(reference, tmp_path, monkeypatch):
    paths, weights = (tmp_path / "a.png", tmp_path / "b.png"), str(reference[1] / "resnet18.pth")
    for path, colour in zip(paths, ("red", "blue"), strict=True):
        Image.new("RGB", (30, 50), colour).save(path)
    first = embed(ImageFiles(paths), "resnet18", weights, (64, 32), bands=2)
    assert first.shape == (2, 2 * (64 + 128 + 256 + 512))
    with monkeypatch.context() as patch:
        patch.delattr(_embedding, "resnet")
        assert np.array_equal(
            embed(ImageFiles(paths), "resnet18", weights, (64, 32), bands=2), first
        )
    Image.new("RGB", (30, 50), "blue").save(paths[0])
    changed = embed(ImageFiles(paths), "resnet18", weights, (64, 32), bands=2)
    np.testing.assert_allclose(changed, first[[1, 1]], atol=1e-4)
    decode_images(files := ImageFiles(paths), (32, 32))
    Image.new("RGB", (30, 50), "green").save(paths[0])
    with pytest.raises(InputError, match="has changed"):
        embed(files, "resnet18", weights, (32, 32))


def test_the_paper_preset_is_the_paper_s_recipe():
    assert Recipe(preset="paper").model_dump().items() >= {
        ("backbone", "resnet50"),
        ("image_size", (256, 256)),
        ("crop", (224, 224)),
        ("flip", True),
        ("batch_size", 64),
        ("weight_decay", 1e-6),
        ("final_learning_rate", 1e-8),
        ("epochs", 100),
        ("patience", 20),
        ("stitch_start", 0.9),
    }
