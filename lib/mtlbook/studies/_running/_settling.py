"""Settling what a study leaves open: its preset, its model's revision, and its methods."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from mtlbook import networks
from mtlbook._errors import InputError
from mtlbook._words import YES, some
from mtlbook.datasets import ImageFiles, LabelledData
from mtlbook.networks import TRANSFORMER_RATE, Recipe
from mtlbook.studies._description._settings import Description, OutputsSource
from mtlbook.studies._running._inputs import first_input_shape, hub_revision, needs_encoder
from mtlbook.studies._running._preflight import check_models, check_recipe, kind_of

FEWEST_STEPS = 34  # in an epoch, which makes 200 in the preset's six
SMALL_TABLE, MOST_STRETCH = 2048, 5  # rows, below which a preset would take too few steps
ON_FEATURES = ("mlp", "table", "dino", "frozen")  # text gained nothing by it
TRUE_WORDS = YES | {"on", "t"}  # as pydantic will read the recipe, once it has a preset
ONE_TASK = "With one task the architectures are all NPS, and the rule is logit adjustment."
FOR_ALL = "So the other pairs get only NPS too. For more methods, give them a study of their own."
NO_STAGES = "CSN is left out: it mixes networks between stages, and this backbone shows none."
GENTLER = (
    f"A transformer is fine-tuned at {TRANSFORMER_RATE:g}, since the preset's rate can wreck it."
)
ONE_RATE = (
    "Your module will train at a learning rate of {:g}. That can wreck a pretrained transformer, "
    "and is slow if only the heads learn. Set recipe={{'learning_rate': ...}}, or let the "
    "validation rows choose: grid={{'learning_rate': [1e-5, 3e-4, 1e-2]}}."
)
SPOILT = (
    "Warning: the networks will learn little from {}: wild values flatten a column, and a "
    "checkbox's blanks are filled in with its tick. Set standardise: false in the recipe."
)
KEPT_SHORT = (
    "This folder's networks trained for their preset's epochs, which can be too few for so few "
    "rows. That length is kept. In a new folder, the study would train for longer."
)
SMALL_CROP = "The preset's crop, {} × {}, keeps only {:.0%} of each image. Set crop as well."
TOO_SHORT = (
    "With so few images, the convnet preset may stop before it has learnt. Try a pretrained model, "
    "or a study file with recipe: {preset: convnet, epochs: 40, patience: 10}."
)


def settle(
    description: Description,
    data: LabelledData,
    module: Callable[..., Any] | None,
    kept: str | None,
    short: set[str],
) -> tuple[Description, list[str]]:
    """Fill in the preset, pin the weights and drop what cannot be built. Gives notes on that.

    `kept` is the folder's last preset, which image files keep if the description leaves it open.
    Under a preset in `short`, few rows get no more epochs, so the folder's runs are used again.
    """
    given = _with_preset(dict(description.recipe), data, module is not None, kept)
    recipe = description.model_copy(update={"recipe": given}).recipes()[0]
    spoilt = _spoilt_columns(recipe, data) if given["preset"] == "mlp" else ""
    if spoilt and not description.recipe.keys() & {"preset", "standardise"} and not module:
        given["standardise"], spoilt = False, ""  # which hands them to the encoder
    longer, keeps_length = _stretched(given, recipe, len(data)), given["preset"] in short
    given |= {} if keeps_length else longer
    check_models(recipe, _has_text(data), given["preset"])
    check_recipe(recipe, data.inputs)
    methods, notes = _possible_methods(description, recipe)
    takes_preset_rate = "learning_rate" not in given | description.grid
    if model := recipe.hub_model:
        given["revision"] = networks.locate(model, hub_revision(recipe))[1]
        is_tuned = given["preset"] == "fine-tune" and recipe.trains_on_pixels and takes_preset_rate
        if is_tuned and networks.is_transformer(model, given["revision"]):
            given["learning_rate"], notes = TRANSFORMER_RATE, [GENTLER, *notes]
    if module:
        identity = networks.module_identity(module, first_input_shape(data, recipe))
        given["revision"] = f"{given['revision']}+{identity}" if model else identity
        if isinstance(data.inputs, ImageFiles) and takes_preset_rate:
            warnings.warn(ONE_RATE.format(recipe.learning_rate), stacklevel=3)
    notes += _unsuited_defaults(given, recipe, len(data)) + [SPOILT.format(spoilt)] * bool(spoilt)
    notes += [KEPT_SHORT] * bool(keeps_length and longer)
    return description.model_copy(update={"recipe": given, "methods": methods}), notes


def unused_settings(description: Description) -> list[str]:
    """A note on settings that were given, and that nothing in this study reads."""
    reasons: dict[str, set[str]] = {}
    if isinstance(description.data, OutputsSource):
        given = description.model_dump(exclude_defaults=True).keys()
        reasons["saved outputs train nothing"] = given & {"methods", "seeds", "recipe", "grid"}
    elif "csn" not in description.methods:
        reasons["CSN is not trained"] = description.grid.keys() & networks.CSN_SETTINGS
    if description.recipe.get("backbone") == networks.OWN:
        given = (description.recipe | description.grid).keys()
        reasons["your module has its own layers"] = given & {"width", "dropout"}
    return [
        f"Warning: setting {', '.join(sorted(unused))} has no effect, since {why}."
        for why, unused in reasons.items()
        if unused
    ]


def _with_preset(
    given: dict[str, Any], data: LabelledData, has_module: bool, kept: str | None
) -> dict[str, Any]:
    if has_module:
        given["backbone"] = networks.OWN
        given |= {"crop": None} if given.keys() & {"image_size", "crop"} == {"image_size"} else {}
    elif given.get("backbone") == networks.OWN:
        raise InputError("This study used your own module. Run it from Python, with backbone=.")
    elif _has_text(data) and str(given.get("backbone", "mlp")) not in networks.BACKBONES:
        given["text_encoder"] = given.pop("backbone")
    if "preset" not in given:
        given = {"preset": _preset(given, data, kept)} | given
    if given["preset"] in ("table", "text") and len(data.labels) < SMALL_TABLE:
        given.setdefault("batch_size", max(len(data.labels) // 16, 8))
    return given


def _spoilt_columns(recipe: Recipe, data: LabelledData) -> str:
    """Those of a table of numbers that only the encoder can use, in words."""
    if needs_encoder(data.columns, recipe) or not data.feature_names:
        return ""
    spoilt = networks.spoilt_by_standardising(np.asarray(data.inputs))
    return some(data.feature_names[j] for j in spoilt)


def _stretched(given: dict[str, Any], recipe: Recipe, n_rows: int) -> dict[str, int]:
    """More epochs and patience for few rows, unless either was set or an epoch is slow."""
    lengths, factor = recipe.model_dump(include={"epochs", "patience"}), round(SMALL_TABLE / n_rows)
    is_quick = given["preset"] in ON_FEATURES and (recipe.frozen or recipe.backbone == "mlp")
    if factor < 2 or given.keys() & lengths or not is_quick:
        return {}
    return {name: min(factor, MOST_STRETCH) * length for name, length in lengths.items()}


def _preset(recipe: dict[str, Any], data: LabelledData, kept: str | None) -> str:
    """The preset that suits the inputs and the backbone."""
    name, kind = str(recipe.get("backbone", "")), kind_of(data.inputs)
    known = networks.BACKBONES.get(name)
    if kind == "features" and not (known and known.reads == "pixels"):
        if not recipe.get("text_encoder") and _has_text(data):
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


def _has_text(data: LabelledData) -> bool:
    return any(column.kind == "text" for column in data.columns)


def _possible_methods(description: Description, recipe: Recipe) -> tuple[list[str], list[str]]:
    """The methods that can be built, and notes on the rest."""
    asked, sizes = description.methods, [*map(len, description.pairs)]
    if min(sizes) == 1:
        methods = [method for method in asked if method not in ("stn", "csn", "joint-head")]
        return methods or ["nps"], [ONE_TASK, *[FOR_ALL] * (max(sizes) > 1 and methods != asked)]
    if recipe.has_stages or "csn" not in asked:
        return asked, []
    if not (methods := [method for method in asked if method != "csn"]):
        raise InputError(f"{NO_STAGES} Choose another method.")
    return methods, [NO_STAGES]


def _unsuited_defaults(given: dict[str, Any], recipe: Recipe, n_rows: int) -> list[str]:
    # More epochs alone do not help, since the preset's patience runs out before learning starts.
    is_short = math.ceil(n_rows / recipe.batch_size) < FEWEST_STEPS
    is_lengthened = given.keys() >= {"epochs", "patience"}
    notes = [TOO_SHORT] * (given["preset"] == "convnet" and is_short and not is_lengthened)
    if recipe.crop and recipe.image_size and "crop" not in given:
        share = math.prod(recipe.crop) / math.prod(recipe.image_size)
        notes += [SMALL_CROP.format(*recipe.crop, share)] * (share < 0.5)
    return notes
