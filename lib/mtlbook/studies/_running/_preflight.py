"""Refusing what could not be trained, before anything is."""

import math
from typing import Any, Literal

from numpy.typing import NDArray

from mtlbook import networks
from mtlbook._errors import InputError
from mtlbook.datasets import ImageFiles, LabelledData, Split
from mtlbook.networks import Recipe
from mtlbook.studies._description._settings import Description

MAX_JOINT_HEAD_OUTPUTS, MAX_SHIFT_NUMBERS, MANY_TASKS = 1_000_000_000, 200_000_000, 5

InputKind = Literal["features", "pixels", "images", "outputs"]


def kind_of(inputs: NDArray[Any] | ImageFiles) -> InputKind:
    if isinstance(inputs, ImageFiles):
        return "images"
    return "features" if inputs.ndim == 2 else "pixels"


def check_models(recipe: Recipe, has_text: bool, preset: str) -> None:
    """Refuse a pretrained model's settings that would be ignored."""
    if recipe.text_encoder and not has_text:
        raise InputError("text_encoder is set, but no column is free text. Name one under text.")
    if recipe.text_encoder and recipe.pretrained:
        raise InputError(f"A text encoder stays frozen. Leave out the preset {preset}.")
    if recipe.hub_model and recipe.weights not in networks.NAMED_WEIGHTS:
        raise InputError(
            "weights is only for the backbones resnet18 and resnet50. For your own version of "
            f"{recipe.hub_model}, save it to a folder, and give that as the backbone."
        )


def check_recipe(recipe: Recipe, inputs: NDArray[Any] | ImageFiles) -> None:
    """Refuse a recipe that cannot read these inputs."""
    kind = kind_of(inputs)
    readable = ("pixels", "images") if recipe.trains_on_pixels else ("features",)
    if kind not in (("images",) if recipe.frozen else readable) and recipe.backbone != networks.OWN:
        raise InputError(
            f"The backbone {recipe.backbone}{' (frozen)' * recipe.frozen} cannot read {kind}. "
            "Use the preset mlp or table for features, convnet for pixels, and dino, frozen, "
            "fine-tune, paper or convnet for image files."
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


def check_size(description: Description, data: LabelledData, pairs: list[Any]) -> list[str]:
    """Refuse more shifts than memory holds, and say beforehand what many tasks will cost."""
    cells = max(math.prod(data.n_classes[task] for task in pair) for pair in pairs)
    if cells * description.n_shifts > MAX_SHIFT_NUMBERS:
        raise InputError(
            f"n_shifts={description.n_shifts:,} over {cells:,} cells is past the limit of "
            f"{MAX_SHIFT_NUMBERS:,} numbers. Lower n_shifts."
        )
    if (n_tasks := max(map(len, pairs))) < MANY_TASKS:
        return []
    return [
        f"{n_tasks} tasks together make {cells:,} cells. Each task keeps its own copy of every "
        f"network, so expect roughly {n_tasks**2 // 4} times the time and disk of a pair. To spend "
        "less, study pairs, or use fewer --methods or --seeds."
    ]
