"""Backbones, the multitask architectures and their one training loop."""

import importlib
from typing import TYPE_CHECKING

from mtlbook.networks._recipe import Recipe

if TYPE_CHECKING:
    from mtlbook.networks._architectures import CrossStitch
    from mtlbook.networks._assembly import make_network
    from mtlbook.networks._embedding import embed
    from mtlbook.networks._training import train

__all__ = ["CrossStitch", "Recipe", "embed", "make_network", "train"]


def __getattr__(name: str) -> object:
    # Reading a finished study needs only `Recipe`, and torch takes seconds to load.
    if name in __all__:
        for module in ("_architectures", "_assembly", "_embedding", "_training"):
            if found := getattr(importlib.import_module(f"{__name__}.{module}"), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
