"""Data sets by name."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial

from mtlbook._errors import InputError, unknown
from mtlbook.datasets._data import LabelledData, select_tasks
from mtlbook.datasets._named._attributes import attributes_of_people
from mtlbook.datasets._named._embedded import adult, yeast
from mtlbook.datasets._named._garments import PAIRS, garments
from mtlbook.datasets._named._street_photos import street_photos
from mtlbook.datasets._named._taskonomy import taskonomy
from mtlbook.datasets._named._waterbirds import waterbirds

LOADERS: dict[str, Callable[..., LabelledData]] = {
    **{name: partial(garments, name) for name in PAIRS},
    "yeast": yeast,
    "adult": adult,
    "waterbirds": waterbirds,
    "street-photos": street_photos,
    "attributes-of-people": attributes_of_people,
    "taskonomy": taskonomy,
}


def load(name: str, tasks: Sequence[str] | None = None, **options: object) -> LabelledData:
    """Load a data set by name.

    Parameters
    ----------
    name : str
        "adult", "garments", "garments-binary" and "yeast" are embedded. "waterbirds",
        "street-photos", "attributes-of-people" and "taskonomy" are read
        from the folder `MTLBOOK_DATA`.
    tasks : sequence of str, optional
        The tasks to keep, in order. By default, all.
    **options
        The set's own options, which the manual's page on data sets lists.

    Examples
    --------
    >>> load("yeast", ["class1", "class2"]).labels.shape
    (2417, 2)
    """
    if name not in LOADERS:
        raise unknown("data set", name, LOADERS)
    known = inspect.signature(LOADERS[name]).parameters
    for option in options:
        if not known:
            raise InputError(f"{name} takes no options, got {option!r}.")
        if option not in known:
            raise unknown(f"{name} option", option, known)
    data = LOADERS[name](**options)
    return data if tasks is None else select_tasks(data, tasks, name)
