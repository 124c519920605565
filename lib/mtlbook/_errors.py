"""The error for faults that a user can mend, and the caution for those that stop nothing."""

import difflib
import logging
from collections.abc import Iterable
from functools import cache


class InputError(ValueError):
    """A fault in a user's file or setting. The command line prints it with no traceback."""


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """Build the error for a misspelt name, with the choices and the nearest of them."""
    choices = list(known)
    nearest = difflib.get_close_matches(str(name), choices, n=1, cutoff=0.5)
    hint = commas(str(name)) or (f" Did you mean {nearest[0]!r}?" if nearest else "")
    return InputError(f"There is no {kind} {name!r}.{hint} Choose from: {', '.join(choices)}.")


def commas(name: str) -> str:
    """A hint for a name that is really a list, as in `--tasks a,b`."""
    spaced = " ".join(name.replace(",", " ").split())
    return f" Separate names with spaces, not commas: {spaced}." * ("," in name)


@cache
def log_once(logger: str, message: str) -> None:
    """A warning would stop older programs that run with warnings as errors."""
    logging.getLogger(logger).warning(message)


def log_warnings(notes: Iterable[str]) -> None:
    """In Python nobody reads the notes unasked. The command line prints them, and mutes this."""
    for note in notes:
        if note.startswith(("Warning: ", "From the study: ")):
            logging.getLogger("mtlbook.studies").warning(note)
