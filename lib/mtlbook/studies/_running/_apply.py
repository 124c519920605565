"""Applying a stored network to new inputs. Loads torch."""

import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtlbook._errors import InputError
from mtlbook._words import count
from mtlbook.datasets import Column, ImageFiles
from mtlbook.networks import (
    OWN,
    Recipe,
    choose_device,
    infer,
    make_network,
    place,
    weights_identity,
)
from mtlbook.studies._running._inputs import embedded, open_inputs, stored_encoder
from mtlbook.studies._running._preflight import check_recipe
from mtlbook.studies._running._worker import probe, stored_weights
from mtlbook.studies._store._runs import Model, RunStore

OTHER_MODULE = (
    "With the stored weights, this backbone gives other outputs than the one that was trained, so "
    "its answers cannot be trusted. Give the same function, or run the study in a new folder."
)


def apply(
    model: Model,
    seed: int,
    source: NDArray[Any] | ImageFiles,
    columns: Sequence[Column],
    store: RunStore,
    device: str,
    weights: str | None,
    module: Callable[..., Any] | None,
) -> list[NDArray[np.float32]]:
    """Each head's log probabilities. `weights` says where a pretrained model's files now are."""
    facts = store.facts(model.key)
    recipe = _recipe(facts, weights, module)
    check_recipe(recipe, source)
    if not len(source):
        raise InputError("There are no inputs to apply the study to.")
    if isinstance(source, np.ndarray) and source.ndim > 2:
        _check_pixels(source)
    if isinstance(source, np.ndarray) and (source.ndim == 2 or source.dtype.kind == "f"):
        source = source.astype(np.float32, copy=False)
    features, columns = embedded(source, columns, recipe, device, sys.stderr.isatty())
    if encoder := stored_encoder(store, model):
        features = encoder.transform(features, columns)  # which clips what is infinite
    elif isinstance(source, np.ndarray) and len(wild := np.argwhere(np.isinf(source))):
        raise InputError(f"Input {wild[0, 0]} has an infinite value. Use NaN for a missing one.")
    inputs = open_inputs(features, recipe)
    if list(inputs.shape[1:]) != facts["input_shape"]:
        raise InputError(
            f"Each input must have shape {tuple(facts['input_shape'])}, got {inputs.shape[1:]}."
        )
    # The run's seed, since a module may draw tensors that it does not store.
    network = make_network(
        facts["architecture"], facts["n_classes"], inputs, recipe, seed=seed, backbone=module
    )
    try:
        network.load_state_dict(stored_weights(store, model))
    except RuntimeError as error:
        raise InputError(f"The stored weights do not fit this backbone: {error}") from error
    place(network, choose_device(device))
    for trained in store.read(model, "probe").values() if module else ():
        if not np.allclose(probe(network, inputs.shape[1:], recipe), trained, 0.01, 0.01):
            warnings.warn(OTHER_MODULE, stacklevel=2)
    heads = [head.numpy() for head in infer(network, inputs, np.arange(inputs.shape[0]), recipe)]
    if len(lost := np.flatnonzero(np.any([np.isnan(head).any(axis=1) for head in heads], axis=0))):
        raise InputError(
            f"The network gives NaN for {count(len(lost), 'input')}, first for input {lost[0]}, "
            "counting from 0. Look for extreme values there."
        )
    return heads


def frozen_features(
    model: Model, files: ImageFiles, store: RunStore, device: str, weights: str | None
) -> Any:
    """The photos as `apply` has the frozen model describe them, which the cache keeps."""
    recipe = _recipe(store.facts(model.key), weights, None)
    return embedded(files, (), recipe, device, sys.stderr.isatty())[0]


def _check_pixels(pixels: NDArray[Any]) -> None:
    """Refuse scaled, standardised and 16-bit pixels. Resizing may overshoot either end a little."""
    low, high = float(pixels.min()), float(pixels.max())
    if (pixels.dtype.kind == "f" and 0 < high <= 1) or low < -high / 8 or high > 2 * 255:
        raise InputError(
            f"Pixels must go from 0 to 255, as in training, and not from {low:.3g} to {high:.5g}."
        )


def _recipe(facts: dict[str, Any], weights: str | None, module: object) -> Recipe:
    recipe = Recipe.model_validate(facts["recipe"])
    if (recipe.backbone == OWN) != bool(module):
        raise InputError(
            "This study was trained on your own module, and a folder holds no code. In Python, "
            "give the function again: studies.predict(study, source, backbone=...)."
            if recipe.backbone == OWN
            else f"This study has the backbone {recipe.backbone}, and takes no other."
        )
    if weights:
        moved = "text_encoder" if recipe.text_encoder else "backbone"
        recipe = recipe.model_copy(update={moved if recipe.hub_model else "weights": weights})
    if recipe.frozen and weights_identity(recipe.weights) != facts["start_weights"]:
        raise InputError(
            f"The weights {recipe.weights} are not those that the study was trained on, which "
            f"came from {facts['recipe']['weights']}. Give that file with --weights, or leave it "
            "out if they were downloaded."
        )
    return recipe
