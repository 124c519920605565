"""Arrays in a user's .npz file, read without pickle."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mtlbook._errors import InputError, unknown
from mtlbook._words import YES, quote, some
from mtlbook.datasets._tables._cells import MAX_BYTES
from mtlbook.datasets._user._classes import class_key, class_name, find_classes, refuse_signs


def is_npz(path: Path) -> bool:
    if path.suffix.lower() in (".npy", ".pt", ".pth", ".pkl", ".pickle"):
        raise InputError(f"{path}: only .npz files and tables are read. Save it with numpy.savez.")
    return path.suffix.lower() == ".npz"


def load_arrays(path: Path) -> dict[str, NDArray[Any]]:
    name = ""
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ValueError(f"it is past the limit of {MAX_BYTES:,} bytes")
            arrays = {}
            for name in archive.namelist():
                with archive.open(name) as file:
                    arrays[name.removesuffix(".npy")] = np.lib.format.read_array(file)
            return arrays
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {name and f'{quote(name)} in '}{path}: {error}. Save numbers and text "
            "with numpy.savez. Objects are never unpickled; convert them with .astype(str)."
        ) from error


def named_array(path: Path, arrays: dict[str, NDArray[Any]], name: str) -> NDArray[Any]:
    if name not in arrays:
        raise InputError(f"{path}: {unknown('array', name, arrays)}")
    return arrays[name]


def as_text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def array_classes(arrays: dict[str, NDArray[Any]], task: str) -> tuple[str, ...]:
    names = arrays.get(f"{task}_classes", np.empty(0)).ravel().tolist()
    return tuple(class_name(as_text(name)) for name in names)


def array_labels(
    where: str, labels: NDArray[Any], classes: Sequence[str]
) -> tuple[NDArray[np.int64], tuple[str, ...]]:
    """Text is a name. Numbers are positions, unless they fit classes that are named by numbers."""
    if labels.ndim == 0 or labels.size != len(labels):
        raise InputError(f"{where}: the labels must have shape (examples,), got {labels.shape}.")
    named_by_numbers = all(class_key(name).removeprefix("-").isdecimal() for name in classes)
    is_number = labels.dtype.kind in "fiu"
    if labels.dtype.kind == "b":
        true_is_first = not named_by_numbers and class_key(classes[0]) in YES
        labels, is_number = (labels ^ true_is_first).astype(np.int64), not named_by_numbers
    values, codes = np.unique(labels.ravel(), return_inverse=True)
    texts = ["" if v != v else as_text(v) for v in values.tolist()]  # NaN is missing
    places, size = [str(k) for k in range(len(classes))], len(classes)
    # Here 1 may be a position, and so must not pass for the class 01.
    by_name, by_place = (find_classes(texts, each, repad=False) for each in (classes, places))
    # Labels with no 0 among them are no positions, whatever else they fit.
    are_places = is_number and (not named_by_numbers or (0 in by_place and size not in by_place))
    fit_both = are_places and named_by_numbers and size not in by_name
    doubts = (
        f"Warning: {where}: the labels could be names or positions among the classes "
        f"{some(classes, 12)}, and are read as names. If they are positions, every score is wrong. "
        "Save them as text: classes[labels] for positions, or labels.astype(str) for names.",
    ) * bool(fit_both and (by_name != by_place).any())
    are_places = are_places and not doubts
    if len(labels) >= 10:  # among a few rows, all that are known may well be of one class
        refuse_signs(where, texts, classes)
    positions = by_place if are_places else by_name
    if strange := [text for text, k in zip(texts, positions, strict=True) if k == size]:
        raise InputError(
            f"{where}: the label {some(strange)} is none of "
            f"{some(places if are_places else classes, 20)}. Correct it, or write -1 if it is "
            "missing."
        )
    return positions[codes], doubts
