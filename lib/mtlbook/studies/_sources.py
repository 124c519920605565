"""From a description's `data` to the examples and inputs that its runs need."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mtlbook import datasets, networks
from mtlbook._errors import InputError
from mtlbook.datasets import ImageFiles, LabelledData, Split, TableSource
from mtlbook.networks import Recipe
from mtlbook.studies._description import Description, NamedSource, OutputsSource

MAX_JOINT_HEAD_OUTPUTS = 1_000_000_000

InputKind = Literal["features", "pixels", "images", "outputs"]


def read_data(description: Description) -> LabelledData:
    source = description.data
    if isinstance(source, NamedSource):
        return datasets.load(source.name, description.tasks, **source.model_extra or {})
    if isinstance(source, TableSource):
        return datasets.read_labelled(source, description.tasks)
    return _read_outputs(source, description.tasks)


def kind_of(inputs: NDArray[Any] | ImageFiles) -> InputKind:
    if isinstance(inputs, ImageFiles):
        return "images"
    return "features" if inputs.ndim == 2 else "pixels"


def with_preset(description: Description, data: LabelledData, device: str) -> Description:
    """Give a description that names no preset the one that suits its inputs and backbone."""
    recipe, kind = description.recipe, kind_of(data.inputs)
    if "preset" in recipe:
        return description
    if recipe.get("backbone") in ("mlp", "convnet"):
        preset = recipe["backbone"]
    elif kind == "images" or "backbone" in recipe:
        from mtlbook.networks._devices import choose_device  # loads torch

        on_cpu = choose_device(device).type == "cpu"
        frozen = str(recipe.get("frozen", on_cpu and kind == "images")).lower() in ("true", "yes")
        preset = "frozen" if frozen else "fine-tune"
    else:
        preset = "mlp" if kind == "features" else "convnet"
    return description.model_copy(update={"recipe": {"preset": preset} | recipe})


def check_recipe(recipe: Recipe, inputs: NDArray[Any] | ImageFiles) -> None:
    """Refuse a recipe that cannot read these inputs."""
    kind = kind_of(inputs)
    readable = ("pixels", "images") if recipe.trains_on_pixels else ("features",)
    if kind not in (("images",) if recipe.frozen else readable):
        raise InputError(
            f"The backbone {recipe.backbone}{' (frozen)' * recipe.frozen} cannot read {kind}. "
            "Use the preset mlp for features, convnet for pixels, and frozen, fine-tune, paper or "
            "convnet for image files."
        )


def check_labels(data: LabelledData, splits: list[Split]) -> None:
    """Refuse a task that some run could not train, stop or test."""
    for seed, split in enumerate(splits):
        for part, rows in split._asdict().items():
            for task, column in zip(data.tasks, data.labels[rows].T, strict=True):
                if not (column >= 0).any():
                    raise InputError(
                        f"The task {task!r} has no label in the {part} rows of run {seed}. "
                        "Label more rows, or change the split."
                    )


def check_joint_head(data: LabelledData, pairs: list[tuple[int, ...]]) -> None:
    """Refuse a joint head whose saved outputs would not fit in memory."""
    cells = max(math.prod(data.n_classes[task] for task in pair) for pair in pairs)
    if cells * len(data) > MAX_JOINT_HEAD_OUTPUTS:
        raise InputError(
            f"A joint head over {cells:,} cells and {len(data):,} rows passes the limit of "
            f"{MAX_JOINT_HEAD_OUTPUTS:,} outputs. Leave it out: --methods nps stn csn."
        )


def network_inputs(
    inputs: NDArray[Any] | ImageFiles, recipe: Recipe, device: str, progress: bool
) -> NDArray[Any] | ImageFiles:
    """What the trained layers see: for a frozen ResNet, its features."""
    if not (recipe.frozen and isinstance(inputs, ImageFiles)):
        return inputs
    settings = (recipe.backbone, recipe.weights, recipe.image_size)
    return networks.embed(inputs, *settings, bands=recipe.bands, device=device, progress=progress)


def _read_outputs(source: OutputsSource, tasks: list[str]) -> LabelledData:
    """Saved outputs as one data set, whose features are the heads' log probabilities."""
    validation = datasets.read_outputs(source.validation, tasks, source.kind)
    test = datasets.read_outputs(source.test, tasks, source.kind, validation.classes)
    parts = {"Validation": validation, "Test": test}
    notes = tuple(f"{name} outputs: {note}" for name, part in parts.items() for note in part.notes)
    if source.train_labels:
        training = datasets.read_labels(source.train_labels, tasks, validation.classes)
    else:
        training = validation.labels
        notes += ("No training labels were given, so the prior comes from the validation labels.",)
    held_out = np.vstack([np.hstack(part.log_probs) for part in (validation, test)])
    inputs = np.pad(held_out, ((len(training), 0), (0, 0)))
    labels = (training, validation.labels, test.labels)
    split = np.repeat(np.arange(3), [len(part) for part in labels])
    return LabelledData(
        inputs, np.vstack(labels), tuple(tasks), validation.classes, split, notes=notes
    )
