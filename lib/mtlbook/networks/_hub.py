"""Models from the Hugging Face hub or a local folder, loaded as data: their own code never runs."""

from pathlib import Path
from typing import Any

from mtlbook._errors import InputError
from mtlbook._files import digest_files

_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]  # no code, and no pickle


def locate(name: str, revision: str | None = None) -> tuple[Path, str]:
    """A model's folder, downloaded if need be, and the revision of its weights."""
    if (folder := Path(name)).is_dir():
        found = digest_files(sorted(file for kind in _FILES for file in folder.glob(kind)))
        if revision not in (None, found):
            raise InputError(
                f"The model in {name} has changed since the study was trained on it, counting "
                "every .json and .txt file there. If the study named a hub model, no folder can "
                "stand in for it: to work offline, copy Hugging Face's cache."
            )
        return folder, found
    if folder.is_absolute():
        raise InputError(
            f"The model's folder {name} does not exist. If it has moved, give predict its new "
            "place with --weights."
        )
    import huggingface_hub

    try:
        repository = name if "/" in name else _timm_repository(name)
        kept = huggingface_hub.try_to_load_from_cache(
            repository, "model.safetensors", None, revision
        )
        if revision and isinstance(kept, str):  # spares every run a request
            return Path(kept).parent, revision
        folder = Path(
            huggingface_hub.snapshot_download(repository, revision=revision, allow_patterns=_FILES)
        )
    except Exception as error:  # the hub's client has many families of errors
        raise _unusable(name, error) from error
    return folder, folder.name


def load_model(name: str, revision: str | None) -> Any:
    """The model without its head. It has a `pooler` only if that came with weights."""
    config = load_part("AutoConfig", name, revision)
    (getattr(config, "model_args", None) or {}).pop("num_classes", None)  # timm's, for a head
    model, report = load_part("AutoModel", name, revision, config=config, **_MODEL_OPTIONS)
    if untrained := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"The model {name} has no weights for {untrained[0]}. Choose another.")
    if report["missing_keys"]:
        model.pooler = None
    return model


def is_transformer(name: str, revision: str | None) -> bool:
    return any("Attention" in type(part).__name__ for part in load_model(name, revision).modules())


_MODEL_OPTIONS = {"use_safetensors": True, "dtype": "float32", "output_loading_info": True}


def load_part(loader: str, name: str, revision: str | None, **options: object) -> Any:
    """What one of transformers' `Auto` classes reads from the model's folder."""
    import transformers

    transformers.logging.set_verbosity_error()  # it reports each head that we leave out
    transformers.logging.disable_progress_bar()
    folder, _ = locate(name, revision)
    try:
        return getattr(transformers, loader).from_pretrained(
            folder, trust_remote_code=False, local_files_only=True, **options
        )
    except Exception as error:  # and so does transformers
        raise _unusable(name, error) from error


def _timm_repository(name: str) -> str:
    import timm

    settings = timm.get_pretrained_cfg(name) if timm.is_model(name) else None
    if not (settings and settings.hf_hub_id):
        raise LookupError("it is no folder, no OWNER/NAME on Hugging Face and no model of timm.")
    return str(settings.hf_hub_id)


def _unusable(name: str, error: Exception) -> InputError:
    reason = (str(error).strip() or type(error).__name__).splitlines()[0]
    return InputError(
        f"The model {name} cannot be loaded: {reason}\nCheck the name, or give a local folder "
        "with its config.json, model.safetensors, and image processor or tokenizer. A model that "
        "needs code of its own is refused."
    )
