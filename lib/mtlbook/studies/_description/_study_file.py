"""Reading and writing study files."""

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from mtlbook._errors import InputError, unknown
from mtlbook._files import atomic, sources_dir
from mtlbook._progress import tell
from mtlbook.networks import BACKBONES, LATER_SETTINGS, NAMED_WEIGHTS, OWN, TRANSFORMER_RATE, Recipe
from mtlbook.studies._description._faults import validated
from mtlbook.studies._description._settings import Description

_PATHS = ("table", "images", "validation", "test", "train_labels")
MAX_BYTES, MAX_DEPTH, MAX_VALUES = 10**6, 20, 100_000


class _AsTyped(yaml.SafeLoader):
    """Keeps a task called `no` or `007` as text. Pydantic reads the numbers later."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


def bundled_studies() -> dict[str, Path]:
    """The book's own study files, by name."""
    return {path.stem: path for path in sorted((sources_dir() / "data/studies").glob("*.yml"))}


def read_fields(study: str | os.PathLike[str]) -> dict[str, Any]:
    """The settings in a study file, given by path or by name. Its paths start at its folder."""
    path = Path(study)
    if path.suffix.lower() not in (".yml", ".yaml"):
        if str(study) in bundled_studies():
            path = bundled_studies()[str(study)]
        elif path.suffix or path.is_file():
            raise InputError(
                f"{path} is not a study file, whose name ends in .yml. To study a table, call "
                f"studies.run({ {'data': {'table': str(path)}} }, out, tasks=['A', 'B']) with its "
                f"label columns, or run `mtlbook study {path} --tasks A B --out DIR`."
            )
        elif path.is_dir():
            raise InputError(
                f"{path} is a folder. A study starts from a table of labels: `mtlbook study TABLE "
                "--tasks A B --images FOLDER`. To repeat a study, name its edition's study.yml."
            )
        else:
            raise unknown("study", str(study), bundled_studies())
    try:
        _check_shape(path)
        fields = yaml.load(path.read_bytes(), _AsTyped)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise InputError(f"The study file {path} cannot be read: {error}") from error
    if not isinstance(fields, dict):
        raise InputError(f"The study file {path} must hold settings such as `data` and `pairs`.")
    if fields.keys() >= {"tasks", "pairs"}:
        tell(f"Warning: {path} has both tasks and pairs, and pairs is ignored. Keep one of them.")
    if _states_all(fields.get("recipe"), fields.get("grid")):
        fields["recipe"].setdefault("weigh_validation", False)  # as format 1 trained
    data = fields.get("data")
    if isinstance(data, dict) and "name" in data:  # pydantic does not see a loader's options
        fields["data"] = yaml.safe_load(path.read_bytes())["data"]
        beside = path.absolute().parent / str(data.get("split_file"))
        if beside.is_file():  # format 1 looked only in the working directory
            fields["data"]["split_file"] = str(beside)
    return {"name": path.stem} | spelt_out(fields, path.absolute().parent)


def _check_shape(path: Path) -> None:
    """Refuse a setting that is given twice, and a file that is too deep or unfolds too far."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is past the limit of {MAX_BYTES:,} bytes.")
    depth = 0
    for event in yaml.parse(path.read_bytes(), _AsTyped):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise ValueError(f"it is nested past the limit of {MAX_DEPTH} levels.")
    waiting = [(yaml.compose(path.read_bytes(), _AsTyped), 0)]
    for node, depth in waiting:
        if isinstance(node, yaml.MappingNode):
            names = [str(key.value) for key, _ in node.value if isinstance(key, yaml.ScalarNode)]
            if twice := [name for name, n in Counter(names).items() if n > 1]:
                raise ValueError(f"it gives {twice[0]!r} twice. Keep one.")
            waiting += [(part, depth + 1) for entry in node.value for part in entry]
        elif isinstance(node, yaml.SequenceNode):
            waiting += [(part, depth + 1) for part in node.value]
        if len(waiting) > MAX_VALUES or depth > MAX_DEPTH:
            raise ValueError(
                f"its aliases pass the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels."
            )


def spelt_out(fields: dict[str, Any], start: Path) -> dict[str, Any]:
    """The same settings, with paths taken from `start` and a bare data name as a mapping."""
    fields, data, recipe = dict(fields), fields.get("data"), fields.get("recipe")
    if "tasks" in fields:
        if isinstance(fields["tasks"], str):
            raise InputError(f"tasks must be a list, such as [{fields['tasks']}].")
        fields["pairs"] = [fields.pop("tasks")]
    if isinstance(data, str):
        if Path(data).suffix:
            raise InputError(f"There is no data set {data!r}. For a file, write {{table: {data}}}.")
        fields["data"] = {"name": data}
    elif isinstance(data, pd.DataFrame):
        fields["data"] = {"table": data}
    elif isinstance(data, dict) and "name" not in data:
        paths = [
            key for key in _PATHS if isinstance(data.get(key), str | os.PathLike) and data[key]
        ]
        fields["data"] = data | {key: _from(start, data[key]) for key in paths}
    if isinstance(recipe, dict) and recipe.get("weights") not in (None, *NAMED_WEIGHTS):
        fields["recipe"] = recipe | {"weights": _from(start, recipe["weights"])}
    for key in ("backbone", "text_encoder") if isinstance(recipe, dict) else ():
        name = fields["recipe"].get(key)
        if name and name not in (*BACKBONES, OWN) and Path(folder := _from(start, name)).is_dir():
            fields["recipe"] = fields["recipe"] | {key: folder}
    return fields


def write_study_file(description: Description, path: Path) -> None:
    """State every setting, so that the file repeats the study whatever the defaults become."""
    fields = description.model_dump(mode="json", exclude_none=True)
    if description.recipe:
        recipe = description.recipes()[0].model_dump(mode="json", exclude=set(description.grid))
        fields["recipe"] = {"preset": description.recipe.get("preset", "mlp")} | recipe
    with atomic(path) as scratch:
        text = yaml.safe_dump(fields, sort_keys=False, allow_unicode=True, default_flow_style=None)
        scratch.write_text(text, encoding="utf-8")


def _from(start: Path, path: object) -> str:
    if "$" in str(path) and (start / str(path)).exists():  # a real name may have a $ in it
        return str(start / str(path))
    expanded = Path(os.path.expandvars(str(path))).expanduser()
    if "$MTLBOOK_DATA" in str(expanded):
        raise InputError(f"The study reads {path}. Set MTLBOOK_DATA to the folder of your data.")
    return str(start / expanded)


def describe(
    study: str | os.PathLike[str] | Mapping[str, Any], settings: dict[str, Any]
) -> Description:
    if isinstance(study, Mapping):
        fields = {"name": "study"} | spelt_out(dict(study), Path.cwd())
    elif isinstance(study, str | os.PathLike):
        fields = read_fields(study)
    else:
        raise InputError(
            f"Give examples as a DataFrame or LabelledData; got {type(study).__name__}."
        )
    for name, value in spelt_out(settings, Path.cwd()).items():
        old = fields.get(name)
        if isinstance(value, dict) and isinstance(old, dict) and "name" not in value:
            if name == "recipe":
                value = _without_defaults(old, value, fields.get("grid")) | value
            elif name == "data":
                value = old | value
        fields[name] = value
    if stray := sorted(fields.keys() & {*Recipe.model_fields, "preset"}):
        raise InputError(f"{stray[0]} belongs under recipe, as in recipe: {{{stray[0]}: ...}}.")
    return validated(Description, fields, f"The study {fields['name']}")


def _states_all(recipe: Any, grid: Any) -> bool:
    """Whether a study wrote this recipe, in any format."""
    stated = {name for part in (recipe, grid) if isinstance(part, dict) for name in part}
    return Recipe.model_fields.keys() <= {*stated, *LATER_SETTINGS, "weigh_validation"}


def _without_defaults(recipe: dict[str, Any], new: dict[str, Any], grid: Any) -> dict[str, Any]:
    """An edition's file spells its preset and model out, which would overrule a new choice."""
    changed = [key for key in ("preset", "backbone") if key in new and new[key] != recipe.get(key)]
    if not (changed and _states_all(recipe, grid)):
        return recipe
    preset = {"preset": recipe.get("preset", "mlp")}
    stated, usual = (vars(validated(Recipe, each, "The recipe")) for each in (recipe, preset))
    own = {key: stated[key] for key in recipe if key in stated and stated[key] != usual[key]}
    if own.get("revision") and own.get("learning_rate") == TRANSFORMER_RATE:
        del own["learning_rate"]
    if own.get("crop"):
        own["image_size"] = stated["image_size"]
    elif stated["image_size"] is None:  # the old model had sizes of its own
        own = {key: value for key, value in own.items() if key not in ("image_size", "crop")}
    if "backbone" in changed or not own.keys() & {"backbone", "text_encoder"}:
        own.pop("revision", None)  # it was the old model's
    return preset | own
