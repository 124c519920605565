"""Where the large data sets live, and how they get there."""

import os
from pathlib import Path

import platformdirs


def data_dir() -> Path:
    """The folder that holds data sets by name: `MTLBOOK_DATA`, or the user's data folder."""
    return Path(os.environ.get("MTLBOOK_DATA") or platformdirs.user_data_dir("mtlbook")).absolute()
