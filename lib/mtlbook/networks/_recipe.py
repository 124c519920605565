"""How a network is built and trained, as a value. Nothing here needs torch."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from mtlbook._errors import InputError, unknown
from mtlbook._files import digest_files
from mtlbook.networks._kinds_of_network import BACKBONES, HUB, OWN, BackboneKind

# The one sign that training has changed. Raise it whenever the same inputs would give other
# embeddings or weights, and no older run is reused.
TRAINING_VERSION = 1

Side = Annotated[int, Field(gt=0, le=4096)]  # of an image, in pixels

CSN_SETTINGS = ("csn_learning_rate", "stitch_learning_rate", "stitch_start")
# A grid may vary only what leaves the inputs and the shapes of the weights alone.
GRID_SETTINGS = ("learning_rate", "weight_decay", "dropout", "batch_size", *CSN_SETTINGS)
# Left out of a run's key while at their defaults, so that folders older than them still resume.
LATER_SETTINGS = ("revision", "text_encoder", "standardise")
NAMED_WEIGHTS = ("huggingface", "torchvision")
TRANSFORMER_RATE = 2e-5  # in place of `fine-tune`'s, which is for ResNets

_FINE_TUNE: dict[str, Any] = {
    "backbone": "resnet18",
    "image_size": (256, 256),
    "crop": (224, 224),
    "flip": True,
    "dropout": 0.0,
    "weight_decay": 1e-6,
}
_FROZEN: dict[str, Any] = {
    "backbone": "resnet18",
    "frozen": True,
    "dropout": 0.5,
    "learning_rate": 3e-4,
    "csn_learning_rate": 3e-5,
    "epochs": 20,
    "patience": 4,
}
_TABLE: dict[str, Any] = {"standardise": False, "learning_rate": 2e-3, "batch_size": 128}
PRESETS: dict[str, dict[str, Any]] = {
    "mlp": {},
    "table": _TABLE | {"width": 64, "patience": 4},
    "text": _TABLE | {"width": 256, "dropout": 0.7, "patience": 2},
    "convnet": {
        "backbone": "convnet",
        "image_size": (36, 36),
        "width": 8,
        "dropout": 0.0,
        "learning_rate": 2e-3,
        "csn_learning_rate": 5e-4,
        "epochs": 6,
        "patience": 2,
        "weigh_validation": True,
    },
    "frozen": _FROZEN,
    # The whole image, since a central crop can cut off what a task is about.
    "dino": _FROZEN
    | {"backbone": "facebook/dinov2-small", "image_size": (224, 224)}
    | {"learning_rate": 1e-3, "csn_learning_rate": 1e-4, "weight_decay": 0.01},
    "fine-tune": _FINE_TUNE
    | {"learning_rate": 3e-4, "csn_learning_rate": 3e-5, "epochs": 20, "patience": 4}
    | {"weigh_validation": True},
    "paper": _FINE_TUNE
    | {
        "backbone": "resnet50",
        "weights": "torchvision",
        "learning_rate": 1e-6,
        "csn_learning_rate": 1e-6,
        "stitch_learning_rate": 1e-3,
        "epochs": 100,
        "patience": 20,
    },
}


class Recipe(BaseModel):
    """The backbone and the training settings of a study's networks.

    `Recipe(preset="frozen", epochs=5)` starts from a preset: `mlp`, `table`, `text`, `convnet`,
    `dino`, `frozen`, `fine-tune` or `paper`. The manual's page on study files has every field.

    Examples
    --------
    >>> Recipe.model_validate({"preset": "paper", "batch_size": 32}).backbone
    'resnet50'
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    backbone: str = "mlp"
    frozen: bool = False
    weights: str = "huggingface"
    revision: str | None = None
    text_encoder: str | None = None
    standardise: bool = True
    image_size: tuple[Side, Side] | None = (224, 224)
    crop: tuple[Side, Side] | None = None
    flip: bool = False
    bands: int = Field(default=4, gt=0, le=64)
    width: int = Field(default=128, gt=0, le=32_768)
    dropout: float = Field(default=0.3, ge=0, lt=1)
    learning_rate: PositiveFloat = 1e-3
    csn_learning_rate: PositiveFloat = 1e-4
    stitch_learning_rate: PositiveFloat = 1e-3
    final_learning_rate: NonNegativeFloat = 1e-8
    stitch_start: float = Field(default=0.9, gt=0, le=1)
    weight_decay: NonNegativeFloat = 1e-4
    batch_size: int = Field(default=64, ge=2)
    epochs: PositiveInt = 40
    patience: PositiveInt = 5
    weigh_validation: bool = False

    @model_validator(mode="before")
    @classmethod
    def _start_from_preset(cls, settings: Any) -> Any:
        if not isinstance(settings, dict):
            return settings
        overrides = dict(settings)
        preset = overrides.pop("preset", "mlp")
        if not isinstance(preset, str) or preset not in PRESETS:
            raise unknown("preset", preset, PRESETS)
        defaults = PRESETS[preset]
        if overrides.get("backbone") not in (None, defaults.get("backbone"), OWN, *BACKBONES):
            defaults = defaults | {"image_size": None, "crop": None}  # a hub model has its own
        return defaults | overrides

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.frozen and not self.pretrained:
            raise ValueError(f"frozen needs a pretrained model, but backbone is {self.backbone!r}")
        if self.image_size is None and (self.crop or self.kind is not HUB):
            raise ValueError(f"image_size must be set for a crop, and for {', '.join(BACKBONES)}")
        if self.crop and any(c > s for c, s in zip(self.crop, self.image_size or (), strict=True)):
            raise ValueError(
                f"crop {self.crop} is larger than image_size {self.image_size}; set both"
            )
        if (self.crop or self.flip) and not self.trains_on_pixels:
            raise ValueError("crop and flip need a backbone that is trained on the pixels")
        return self

    @property
    def kind(self) -> BackboneKind:
        if self.backbone == OWN:
            return BackboneKind("", "anything")
        return BACKBONES.get(self.backbone, HUB)

    @property
    def pretrained(self) -> bool:
        """Whether the backbone starts from trained weights."""
        return self.kind.pretrained

    @property
    def hub_model(self) -> str | None:
        """The backbone or the text encoder that `revision` pins, if there is one."""
        return self.backbone if self.kind is HUB else self.text_encoder

    @property
    def has_stages(self) -> bool:
        """Whether the trained layers come in stages, between which CSN can mix."""
        return self.frozen or self.backbone in BACKBONES

    @property
    def trains_on_pixels(self) -> bool:
        """Whether the trained layers see images rather than rows of features."""
        return self.kind.reads != "features" and not self.frozen


def weights_identity(weights: str) -> str:
    """A source's name, or the digest of a local file, whose path says nothing of its content."""
    if weights in NAMED_WEIGHTS:
        return weights
    if Path(weights).is_dir():
        raise InputError(f"{weights} is a folder, and no weights file. Give it as the backbone.")
    if not Path(weights).is_file():
        raise InputError(
            f"The weights file {weights} does not exist. --weights takes the path of a local "
            f"file, or one of: {', '.join(NAMED_WEIGHTS)}."
        )
    return digest_files([Path(weights)])
