"""Every source of examples becomes one type, `LabelledData`."""

from mtlbook.datasets._data import ImageFiles, LabelledData, Split
from mtlbook.datasets._embedded import fashion_mnist
from mtlbook.datasets._garments import draw_garments, garment_prior
from mtlbook.datasets._images import decode_images
from mtlbook.datasets._named import load
from mtlbook.datasets._splits import is_cross_validated, split_rows

__all__ = [
    "ImageFiles",
    "LabelledData",
    "Split",
    "decode_images",
    "draw_garments",
    "fashion_mnist",
    "garment_prior",
    "is_cross_validated",
    "load",
    "split_rows",
]
