"""Settling a study's recipe, and refusing what could not be trained, before anything is."""

import math
import warnings
from collections.abc import Callable
from typing import Any, Literal

from numpy.typing import NDArray

from mtlbook import networks
from mtlbook._errors import InputError
from mtlbook._words import YES
from mtlbook.datasets import ImageFiles, LabelledData, Split
from mtlbook.networks import Recipe
from mtlbook.studies._description._settings import Description, OutputsSource
from mtlbook.studies._running._inputs import first_input_shape

MAX_JOINT_HEAD_OUTPUTS, MAX_SHIFT_NUMBERS = 1_000_000_000, 200_000_000
MANY_TASKS, FEWEST_STEPS = 5, 34  # the latter in an epoch, which makes 200 in the preset's six
TRUE_WORDS = YES | {"on", "t"}  # as pydantic will read the recipe, once it has a preset
ONE_TASK = "With one task the architectures are all NPS, and the rule is logit adjustment."
FOR_ALL = "So the other pairs get only NPS too. For more methods, give them a study of their own."
NO_STAGES = "CSN is left out: it mixes networks between stages, and this backbone shows none."
TRANSFORMER_RATE = 2e-5
GENTLER = (
    f"A transformer is fine-tuned at {TRANSFORMER_RATE:g}, since the preset's rate can wreck it."
)
ONE_RATE = (
    "Your module will train at a learning rate of {:g}. That can wreck a pretrained transformer, "
    "and is slow if only the heads learn. Set recipe={{'learning_rate': ...}}, or let the "
    "validation rows choose: grid={{'learning_rate': [1e-5, 3e-4, 1e-2]}}."
)
SMALL_CROP = "The preset's crop, {} × {}, keeps only {:.0%} of each image. Set crop as well."
TOO_SHORT = (
    "With so few images, the convnet preset may stop before it has learnt. Try a pretrained model, "
    "or a study file with recipe: {preset: convnet, epochs: 40, patience: 10}."
)

InputKind = Literal["features", "pixels", "images", "outputs"]


def kind_of(inputs: NDArray[Any] | ImageFiles) -> InputKind:
    if isinstance(inputs, ImageFiles):
        return "images"
    return "features" if inputs.ndim == 2 else "pixels"


def settle(
    description: Description,
    data: LabelledData,
    module: Callable[..., Any] | None,
    kept: str | None,
) -> tuple[Description, list[str]]:
    """Fill in the preset, pin the weights and drop what cannot be built. Gives notes on that.

    `kept` is the folder's last preset, which image files keep if the description leaves it open.
    """
    given = dict(description.recipe)
    has_text = any(column.kind == "text" for column in data.columns)
    if module:
        given["backbone"] = networks.OWN
        given |= {"crop": None} if given.keys() & {"image_size", "crop"} == {"image_size"} else {}
    elif given.get("backbone") == networks.OWN:
        raise InputError("This study used your own module. Run it from Python, with backbone=.")
    elif has_text and str(given.get("backbone", "mlp")) not in networks.BACKBONES:
        given["text_encoder"] = given.pop("backbone")
    if "preset" not in given:
        given = {"preset": _preset(given, data, kept)} | given
    if given["preset"] in ("table", "text") and len(data.labels) < 2048:
        # In batches of the usual size, a small table would get too few steps to learn from.
        given.setdefault("batch_size", max(len(data.labels) // 16, 8))
    recipe = description.model_copy(update={"recipe": given}).recipes()[0]
    if has_text and recipe.text_encoder and recipe.pretrained:
        raise InputError(f"A text encoder stays frozen. Leave out the preset {given['preset']}.")
    check_recipe(recipe, data.inputs)
    if recipe.hub_model and recipe.weights not in networks.NAMED_WEIGHTS:
        raise InputError(
            "weights is only for the backbones resnet18 and resnet50. For your own version of "
            f"{recipe.hub_model}, save it to a folder, and give that as the backbone."
        )
    if recipe.text_encoder and not has_text:
        raise InputError("text_encoder is set, but no column is free text. Name one under text.")
    methods, notes = description.methods, []
    takes_preset_rate = "learning_rate" not in given | description.grid
    if model := recipe.hub_model:
        given["revision"] = networks.locate(model, recipe.revision)[1]
        is_tuned = given["preset"] == "fine-tune" and recipe.trains_on_pixels and takes_preset_rate
        if is_tuned and networks.is_transformer(model, given["revision"]):
            given["learning_rate"], notes = TRANSFORMER_RATE, [GENTLER]
    elif module:
        shape = first_input_shape(data, recipe)
        given["revision"] = networks.module_identity(module, shape)
        if isinstance(data.inputs, ImageFiles) and takes_preset_rate:
            warnings.warn(ONE_RATE.format(recipe.learning_rate), stacklevel=3)
    if min(map(len, description.pairs)) == 1:
        methods = [method for method in methods if method not in ("stn", "csn", "joint-head")]
        is_mixed = max(map(len, description.pairs)) > 1 and methods != description.methods
        methods, notes = methods or ["nps"], [*notes, ONE_TASK, *[FOR_ALL] * is_mixed]
    elif "csn" in methods and not recipe.has_stages:
        methods, notes = [method for method in methods if method != "csn"], [*notes, NO_STAGES]
    # More epochs alone do not help, since the preset's patience runs out before learning starts.
    is_short = math.ceil(len(data) / recipe.batch_size) < FEWEST_STEPS
    if given["preset"] == "convnet" and is_short and not given.keys() >= {"epochs", "patience"}:
        notes.append(TOO_SHORT)
    if recipe.crop and recipe.image_size and "crop" not in given:
        share = math.prod(recipe.crop) / math.prod(recipe.image_size)
        notes += [SMALL_CROP.format(*recipe.crop, share)] * (share < 0.5)
    if not methods:
        raise InputError(f"{NO_STAGES} Choose another method.")
    return description.model_copy(update={"recipe": given, "methods": methods}), notes


def unused_settings(description: Description) -> list[str]:
    """A note on settings that were given, and that nothing in this study reads."""
    if isinstance(description.data, OutputsSource):
        given = description.model_dump(exclude_defaults=True)
        unused = [name for name in given if name in ("methods", "seeds", "recipe", "grid")]
        why = "saved outputs train nothing"
    elif "csn" in description.methods:
        return []
    else:
        unused = [name for name in description.grid if name in networks.CSN_SETTINGS]
        why = "CSN is not trained"
    return [f"Setting {', '.join(unused)} has no effect, since {why}."] * bool(unused)


def _preset(recipe: dict[str, Any], data: LabelledData, kept: str | None) -> str:
    """The preset that suits the inputs and the backbone."""
    name, kind = str(recipe.get("backbone", "")), kind_of(data.inputs)
    known = networks.BACKBONES.get(name)
    if kind == "features" and not (known and known.reads == "pixels"):
        if not recipe.get("text_encoder") and any(c.kind == "text" for c in data.columns):
            return "text"
        return "table" if data.columns else "mlp"
    if (known and not known.pretrained) or (kind == "pixels" and name in ("", networks.OWN)):
        return "convnet"
    on = {key for key, value in recipe.items() if str(value).lower() in TRUE_WORDS}
    augments = recipe.get("crop") or "flip" in on
    if "frozen" in recipe or augments or kind != "images" or name == networks.OWN:
        preset = ("frozen" if kept == "frozen" else "dino") if "frozen" in on else "fine-tune"
    else:  # also on a GPU: under shifted validation rows, fine-tuning can stop before it has learnt
        preset = kept if kept in ("frozen", "fine-tune") else "dino"
    return "frozen" if preset == "dino" and (name or "weights" in recipe) else preset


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
