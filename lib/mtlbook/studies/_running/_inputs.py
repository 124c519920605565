"""What a network's trained layers are given: pixels, embeddings or an encoded table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mtlbook import networks
from mtlbook._files import digest
from mtlbook.datasets import Column, ImageFiles, LabelledData
from mtlbook.networks import ENCODING_VERSION, Recipe, TableEncoder, weights_identity
from mtlbook.studies._store._runs import Model, RunStore

FEATURE_SETTINGS = {"backbone", "revision", "text_encoder", "image_size", "bands", "standardise"}


class Prepared(NamedTuple):
    """Inputs as they travel to a worker, and the encoder that made them, if any."""

    source: Path | ImageFiles
    encoder: TableEncoder | None = None


def embedded(
    inputs: NDArray[Any] | ImageFiles,
    columns: Sequence[Column],
    recipe: Recipe,
    device: str,
    progress: bool,
) -> tuple[Any, Sequence[Column]]:
    """The inputs and the columns, after any frozen model has described them."""
    if recipe.text_encoder:
        pinned = recipe.model_copy(update={"revision": hub_revision(recipe)})
        columns = [*columns, *networks.embed_texts(columns, pinned, device, progress)]
    if recipe.frozen and isinstance(inputs, ImageFiles):
        model = (recipe.backbone, recipe.weights, recipe.image_size)
        how = {"bands": recipe.bands, "revision": recipe.revision, "progress": progress}
        return networks.embed(inputs, *model, device=device, **how), columns  # type: ignore[arg-type]
    return inputs, columns


def hub_revision(recipe: Recipe) -> str | None:
    """With both a text encoder and a reader's module, `revision` is ENCODER+MODULE."""
    has_module = recipe.revision and recipe.backbone == networks.OWN
    return str(recipe.revision).partition("+")[0] if has_module else recipe.revision


def inputs_digest(data: LabelledData, recipe: Recipe) -> str:
    is_encoded = needs_encoder(data.columns, recipe)
    return digest(data.inputs_digest, ENCODING_VERSION) if is_encoded else data.inputs_digest


def features_digest(data: LabelledData, recipe: Recipe) -> str:
    settings = recipe.model_dump(include=FEATURE_SETTINGS), recipe.frozen
    return digest(inputs_digest(data, recipe), settings, weights_identity(recipe.weights))


def stored_encoder(store: RunStore, model: Model) -> TableEncoder | None:
    saved = store.read(Model(model.key, 0), "encoder")
    return TableEncoder.model_validate_json(saved["json"].tobytes()) if saved else None


def needs_encoder(columns: Sequence[Column], recipe: Recipe) -> bool:
    return bool(columns) or not recipe.standardise


def open_inputs(source: Any, recipe: Recipe) -> "networks.Inputs":
    """Rows to read in batches, from image files, an array or a sparse matrix, or either's file."""
    if isinstance(source, ImageFiles):
        return networks.pixels_for(source, recipe)
    if isinstance(source, Path):
        source = sparse.load_npz(source) if source.suffix == ".npz" else np.load(source, "r")
    inputs: networks.Inputs = networks.SparseRows(source) if sparse.issparse(source) else source
    return inputs


def first_input_shape(data: LabelledData, recipe: Recipe) -> tuple[int, ...]:
    """A shape to try a reader's module on. An encoded table's width varies a little by run."""
    if isinstance(data.inputs, ImageFiles):
        return (3, *(recipe.crop or recipe.image_size or ()))
    if needs_encoder(data.columns, recipe) and data.inputs.ndim == 2:
        rows = np.arange(len(data))
        encoder = TableEncoder.fit(data.inputs, data.columns, rows, levels=bool(data.columns))
        return (encoder.transform(data.inputs, data.columns).shape[1],)
    return data.inputs.shape[1:]
