"""What notebooks show, and how they become a book or a report."""

import importlib
from typing import TYPE_CHECKING

from mtlbook.publish._outputs import claim, confirm, escape, say, show, show_table
from mtlbook.publish._parameters import check_parameters

__all__ = [
    "build",
    "check_parameters",
    "claim",
    "confirm",
    "escape",
    "init",
    "run_notebook",
    "say",
    "show",
    "show_table",
    "write_report",
    "write_study_reports",
]

if TYPE_CHECKING:
    from mtlbook.publish._build import build
    from mtlbook.publish._report import write_report
    from mtlbook.publish._run import run_notebook
    from mtlbook.publish._sources import init
    from mtlbook.publish._study_reports import write_study_reports
else:
    # Every notebook imports this package, and none should wait for papermill to load.
    _LAZY = {
        "build": "_build",
        "init": "_sources",
        "run_notebook": "_run",
        "write_report": "_report",
        "write_study_reports": "_study_reports",
    }

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
