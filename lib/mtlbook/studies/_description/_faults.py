"""Checking settings, and saying what is wrong in our own words."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mtlbook._errors import InputError, unknown

Checked = TypeVar("Checked", bound=BaseModel)

# By the start of pydantic's name for a fault.
_MUST_BE = {
    "greater_than_equal": "at least {ge:,}",
    "greater_than": "greater than {gt:,}",
    "less_than_equal": "at most {le:,}, which is the limit",
    "less_than": "less than {lt:,}",
    "too_short": "a list of at least {min_length}",
    "too_long": "a list of at most {max_length}",
    "literal": "{expected}",
    "finite": "a finite number",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "string": "one name or text",
    "list": "a list, such as [a, b]",
    "tuple": "a list, such as [a, b]",
    "path": "a path",
    "source": "a data set's name, a `table`, or `validation` outputs",
    "": "settings of the form `name: value`",
}


def validated(kind: type[Checked], fields: object, origin: str) -> Checked:
    """Check settings, and turn every fault into a line of one readable message."""
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        lines = dict.fromkeys(f"  {_explained(fault, kind)}" for fault in error.errors())
        raise InputError("\n".join([f"{origin} is not valid:", *lines])) from None


def _explained(fault: Any, kind: type[BaseModel]) -> str:
    names = [step for step in fault["loc"] if isinstance(step, str) and step.isidentifier()]
    name = str(fault["loc"][-1]) if fault["type"] == "extra_forbidden" else "".join(names[-1:])
    match fault["type"]:
        case "value_error":
            return str(fault["ctx"]["error"])
        case "extra_forbidden" if len(fault["loc"]) == 1:
            return str(unknown("setting", name, kind.model_fields))
        case "extra_forbidden":
            return f"There is no setting {name!r} for this kind of {names[0]}."
        case "string_type" if fault["input"] is None and isinstance(fault["loc"][-1], int):
            return f"{name} has an empty entry. If you mean the text NULL, put it in quotes."
        case "missing":
            return f"{name} is needed, but is not given in full."
    must = _MUST_BE["path" if name == "table" else next(filter(fault["type"].startswith, _MUST_BE))]
    subject = f"Each entry of {name}" if int in map(type, fault["loc"][-1:]) else name or "It"
    return f"{subject} must be {must.format(**fault.get('ctx', {}))}; got {fault['input']!r:.80}."
