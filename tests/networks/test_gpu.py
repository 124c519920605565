"""A GPU repeats itself, and agrees with the CPU. Without one, only its settings are tested."""

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
import torchvision
import transformers
from PIL import Image
from torch import nn

from mtlbook import gmtl, networks, studies
from mtlbook.datasets import Column, ImageFiles, Split
from mtlbook.networks import Recipe, make_network, train

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
TF32 = 0.01  # on recent cards, convolutions keep about three digits
LAYERS = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2}
QUICK = {"seeds": 1, "n_shifts": 10, "methods": ["stn"], "tasks": ["red", "blue"]}


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    torch.manual_seed(0)
    path = tmp_path_factory.mktemp("weights") / "resnet18.safetensors"
    safetensors.torch.save_file(torchvision.models.resnet18().state_dict(), path)
    return str(path)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    table = pd.DataFrame(rng.integers(2, size=(160, 2)), columns=["red", "blue"])
    for row, (red, blue) in enumerate(table.to_numpy()):
        pixels = rng.integers(200, size=(64, 64, 3)) + 50 * np.array([red, 0, blue])
        Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{row:03d}.png")
    return {"table": table.assign(file=sorted(p.name for p in folder.iterdir())), "images": folder}


@pytest.fixture(scope="module")
def transformer(tmp_path_factory):
    """A small DINOv2, which stretches its positions to fit the image, as the real one does."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("transformer")
    config = transformers.Dinov2Config(image_size=70, patch_size=7, **LAYERS)
    transformers.Dinov2Model(config).save_pretrained(folder)
    transformers.BitImageProcessor().save_pretrained(folder)
    return str(folder)


def files_of(photos):
    return ImageFiles(tuple(sorted(photos["images"].iterdir())))


def test_the_caller_s_kernel_settings_come_back(monkeypatch):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "benchmark", True)
    with pytest.raises(KeyError), networks.repeatable(0):
        inside = cudnn.deterministic, cudnn.benchmark
        raise KeyError
    assert (inside, cudnn.deterministic, cudnn.benchmark) == ((True, False), False, True)


def trained_twice(photos, architecture, recipe):
    inputs = networks.pixels_for(files_of(photos), recipe)
    labels = photos["table"][["red", "blue"]].to_numpy()
    split = Split(*np.split(np.arange(160), [128, 144]))
    for _ in range(2):
        network = make_network(architecture, (2, 2), inputs, recipe, train_rows=split.train)
        yield train(network, inputs, labels, split, recipe, device="cuda")[0].weights


def on_both_devices(compute, folder, monkeypatch):
    for device in ("cpu", "cuda"):  # the cache does not tell them apart
        monkeypatch.setenv("MTLBOOK_CACHE", str(folder / device))
        yield compute(device)


@needs_gpu
@pytest.mark.parametrize("architecture", ["stn", "csn", "joint-head"])
@pytest.mark.parametrize("preset", ["convnet", "fine-tune"])
def test_a_seed_gives_the_same_weights_twice(photos, weights, architecture, preset):
    recipe = Recipe(preset=preset, weights=weights, epochs=2)
    torch.testing.assert_close(*trained_twice(photos, architecture, recipe), rtol=0, atol=0)


@needs_gpu
@pytest.mark.xfail(reason="attention and stretched positions sum their gradients in any order")
def test_a_seed_gives_a_transformer_the_same_weights_twice(photos, transformer):
    recipe = Recipe(preset="fine-tune", backbone=transformer, epochs=2)
    torch.testing.assert_close(*trained_twice(photos, "stn", recipe), rtol=0, atol=0)


@needs_gpu
@pytest.mark.parametrize("kind", ["resnet", "transformer"])
def test_embeddings_are_the_cpu_s(photos, weights, transformer, kind, tmp_path, monkeypatch):
    model = ("resnet18", weights) if kind == "resnet" else (transformer, "huggingface")

    def embed(device):
        return networks.embed(files_of(photos), *model, (63, 63), device=device)

    on_cpu, on_gpu = on_both_devices(embed, tmp_path, monkeypatch)
    assert np.linalg.norm(on_gpu - on_cpu) < TF32 * np.linalg.norm(on_cpu)


@needs_gpu
def test_a_text_s_embedding_is_the_cpu_s(tmp_path, monkeypatch):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "good", "bad", "very"]
    tokeniser = transformers.BertTokenizer(vocab={word: k for k, word in enumerate(words)})
    for part in (tokeniser, transformers.BertModel(transformers.BertConfig(**LAYERS))):
        part.save_pretrained(tmp_path / "bert")
    texts = [Column("t", "text", np.array(["very very good", "bad", "very bad"], object))]
    recipe = Recipe(text_encoder=str(tmp_path / "bert"))

    def embed(device):
        return networks.embed_texts(texts, recipe, device, False)[0].values

    np.testing.assert_allclose(*on_both_devices(embed, tmp_path, monkeypatch), atol=1e-4)


@needs_gpu
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_study_from_a_gpu_gives_the_same_outputs_on_a_cpu(photos, weights, tmp_path, jobs):
    recipe = {"preset": "fine-tune", "weights": weights, "epochs": 8, "batch_size": 16}
    recipe |= {"image_size": (64, 64), "crop": (56, 56)}
    study = studies.run(
        {"data": photos}, tmp_path, device="cuda", jobs=jobs, recipe=recipe, **QUICK
    )
    new = photos["images"]
    on_cpu, on_gpu = (
        studies.predict(study, new, probabilities=True, device=device) for device in ("cpu", "cuda")
    )
    pd.testing.assert_frame_equal(on_cpu, on_gpu, rtol=0, atol=TF32)
    assert (on_gpu["red"].astype(int) == photos["table"]["red"]).mean() > 0.9


@needs_gpu
def test_a_reader_s_module_may_be_on_the_gpu_already(photos, tmp_path):
    module = nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveAvgPool2d(1)).cuda()
    recipe = {"preset": "convnet", "learning_rate": 0.05, "epochs": 20, "patience": 20}
    own = {"backbone": lambda: module, "device": "cuda"}
    study = studies.run({"data": photos}, tmp_path, recipe=recipe, **own, **QUICK)
    answers = studies.predict(study, photos["images"], **own)
    assert (answers["red"].astype(int) == photos["table"]["red"]).mean() > 0.9
    assert module[0].weight.is_cuda


@needs_gpu
def test_an_adjuster_takes_a_gpu_s_tensors():
    prior = np.array([[0.6, 0.05], [0.1, 0.25]])
    model = gmtl.GaussianExample(prior, separation=1)
    x, labels = model.sample(500, prior, 0)
    heads = model.log_probs(x)
    tensors = [torch.tensor(head, device="cuda", requires_grad=True) for head in heads]
    there = [torch.tensor(array, device="cuda") for array in (labels, prior)]
    found = gmtl.Adjuster(kind="logits").fit(tensors, *there).predict(tensors)
    expected = gmtl.Adjuster(kind="logits").fit(heads, labels, prior).predict(heads)
    np.testing.assert_array_equal(found, expected)
