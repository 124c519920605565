"""A few plain measures of each photo, in which a new camera, crop or scan shows."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mtlbook._progress import counted
from mtlbook.datasets._data import ImageFiles
from mtlbook.datasets._images._decoding import map_files, open_image

LOOKS = (
    "rough aspect ratio",
    "brightness",
    "contrast",
    "colourfulness",
    "detail",
    "edge direction",
    "sharpness",
)
SIDE = 64
BLACK, ASKED_IF_BLACK = 16, 20  # the white of 12 bits in a 16-bit file; images


def looks(files: ImageFiles, rows: NDArray[np.int64]) -> NDArray[np.float64]:
    """The `LOOKS` of these rows' images."""
    found = map_files(_measure, [files.paths[row] for row in rows])
    return np.array([*counted(found, "Measuring images", total=len(rows))])


def nearly_black(paths: list[Path]) -> list[str]:
    """A warning, if most of a sample of the images show next to nothing."""
    sample = paths[:: 1 + len(paths) // ASKED_IF_BLACK]
    dark = [path for path in sample if np.asarray(open_image(path, SIDE)).max() <= BLACK]
    if len(dark) <= len(sample) / 2:
        return []
    return [
        f"Warning: most images are read as nearly black, such as {dark[0].name}. If they are "
        "16-bit files that use only 8 to 12 of the bits, scale them to the full range."
    ]


def _measure(path: Path) -> NDArray[np.float64]:
    image = open_image(path, SIDE)
    pixels = np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR), float)
    grey, colour = pixels.mean(axis=2), np.ptp(pixels, axis=2).mean()
    down, across = (abs(np.diff(grey, axis=axis)).mean() + 1e-3 for axis in (0, 1))
    shape = 2 ** (round(4 * np.log2(image.width / image.height)) / 4)  # a pixel more is no change
    found = shape, grey.mean(), grey.std(), colour, down + across, across / (down + across)
    # Unlike detail, this hardly depends on how many edges there are, so a slight blur shows.
    sharpness = 100 * sum(abs(np.diff(grey, 2, axis)).mean() for axis in (0, 1)) / (down + across)
    return np.maximum([*found, sharpness], 0.01).round(2)  # a zero would count as no value
