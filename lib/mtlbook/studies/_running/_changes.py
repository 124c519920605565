"""How a study differs from the one that its folder holds, since a forgotten option is easy."""

from pathlib import Path
from typing import Any

from mtlbook._errors import InputError
from mtlbook._words import some
from mtlbook.datasets import LabelledData
from mtlbook.studies._description._settings import Description
from mtlbook.studies._running._own_outputs import OwnOutputs
from mtlbook.studies._store._folder import SOURCE_FILES, Manifest, find_edition, read_manifest
from mtlbook.studies._store._runs import kept_models

_IMMATERIAL = {"name", "about", "images", *SOURCE_FILES}  # the data's digest speaks for its paths


def change_notes(
    folder: Path, description: Description, data: LabelledData, own: OwnOutputs | None = None
) -> list[str]:
    """A note, if this study will answer in place of another."""
    try:
        manifest = read_manifest(edition := find_edition(folder))
        old = _settings(Description.model_validate(manifest.description))
    except (InputError, ValueError):  # there is no study, or none to compare with
        return []
    if manifest.format == 1:
        old["weigh_validation"] = False  # whatever its preset has now
    new = _settings(description)
    names = [name for name in new if name in old and old[name] != new[name]]
    if "preset" in names:  # which brings a dozen more
        names = [name for name in names if name not in vars(description.recipes()[0])]
    changes = [f"{name} was {old[name]!r:.80} and is now {new[name]!r:.80}" for name in names]
    known = {*manifest.features}
    features = [*data.feature_names, *(column.name for column in data.columns)]
    if manifest.rows != len(data):
        changes.append(f"the data had {manifest.rows:,} rows and now have {len(data):,}")
    if added := [name for name in features if name not in known]:
        changes.append(f"new rows will also need the features {some(added, 20)}, unless excluded")
    if dropped := sorted(known - {*features}):
        changes.append(f"it no longer uses the features {some(dropped, 20)}")
    has_other_digest = "pairs" in names or (manifest.format, manifest.inputs) == (1, "outputs")
    if not (added or dropped or has_other_digest) and manifest.rows == len(data):
        is_other = manifest.provenance.get("data_digest") != data.digest
        said = "the data have changed" + ", or which rows stay in one fold" * (not own)
        changes += [said] * (is_other or _other_outputs(manifest, own))
    return [
        f"This is not the study that the folder holds: {'; '.join(changes)}. Once it ends, "
        f"predict will use the new one. The old one stays in {edition}."
    ] * bool(changes)


def _other_outputs(manifest: Manifest, own: OwnOutputs | None) -> bool:
    """The digest of saved outputs speaks only for their labels."""
    if not own:
        return False
    return kept_models(manifest.models, manifest.methods[0]) != {model for model, _ in own.runs}


def _settings(description: Description) -> dict[str, Any]:
    fields = description.model_dump(mode="json")
    fields |= fields.pop("data") | {"preset": fields.pop("recipe").get("preset")}
    fields |= description.recipes()[0].model_dump(mode="json", exclude=set(description.grid))
    return {name: value for name, value in fields.items() if name not in _IMMATERIAL}
