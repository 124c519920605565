"""Free text as the mean of a Hugging Face encoder's tokens, computed once."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._files import atomic, cache_dir, digest
from mtlbook._progress import counted
from mtlbook.datasets import Column
from mtlbook.networks._devices import choose_device
from mtlbook.networks._hub import load_model, load_part, locate
from mtlbook.networks._recipe import TRAINING_VERSION, Recipe

MOST_TOKENS = 256  # the time grows faster than the length, and sentence encoders train on no more
# On the left, padding would move each text's positions by the length of its neighbours.
READING = {"padding_side": "right"}
BATCH = 32


def embed_texts(
    columns: Sequence[Column], recipe: Recipe, device: str, progress: bool
) -> tuple[Column, ...]:
    """A column of vectors for each column of text, from the recipe's `text_encoder`."""
    name, found = str(recipe.text_encoder), []
    _, revision = locate(name, recipe.revision)
    for column in (column for column in columns if column.kind == "text"):
        key = digest(column.digest, revision, READING, TRAINING_VERSION)
        path = cache_dir("embeddings") / f"{key}.npy"
        if not path.exists():
            vectors = _embed(column.values, name, revision, choose_device(device), progress)
            with atomic(path) as scratch:
                np.save(scratch, vectors)
        found.append(Column(column.name, "vector", np.load(path)))
    return tuple(found)


@torch.no_grad()
def _embed(
    texts: NDArray[np.object_], name: str, revision: str, device: torch.device, progress: bool
) -> NDArray[np.float32]:
    model = load_model(name, revision)
    if model.main_input_name != "input_ids":
        raise InputError(f"The model {name} does not read text. Choose a text encoder.")
    tokeniser = load_part("AutoTokenizer", name, revision, **READING)
    if len(tokeniser) - len(tokeniser.all_special_ids) < 2:  # what transformers makes of no files
        raise InputError(f"The model {name} has no vocabulary. Save its tokenizer there too.")
    model = (model.get_encoder() if model.config.is_encoder_decoder else model).to(device)
    tokeniser.pad_token = tokeniser.pad_token or tokeniser.eos_token
    limits = {"truncation": True, "max_length": min(MOST_TOKENS, tokeniser.model_max_length)}
    order, means = np.argsort([*map(len, texts)]), []  # like lengths need little padding
    for start in counted(range(0, len(order), BATCH), "Embedding text", progress):
        batch = [text or "." for text in texts[order[start : start + BATCH]]]
        tokens = tokeniser(batch, padding=True, return_tensors="pt", **limits).to(device)
        mask = tokens["attention_mask"][..., None]
        means.append(((model(**tokens).last_hidden_state * mask).sum(1) / mask.sum(1)).cpu())
    return torch.cat(means).numpy()[order.argsort()]
