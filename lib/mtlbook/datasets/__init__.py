"""Every source of examples becomes one type, `LabelledData`."""

from mtlbook.datasets._class_sets import ClassSet, class_folders, rcv1
from mtlbook.datasets._data import ImageFiles, LabelledData, Split
from mtlbook.datasets._describe import describe
from mtlbook.datasets._embedded import fashion_mnist
from mtlbook.datasets._garments import draw_garments, garment_prior
from mtlbook.datasets._images import decode_images
from mtlbook.datasets._named import load
from mtlbook.datasets._newsgroups import newsgroups
from mtlbook.datasets._outputs import read_labels, read_outputs
from mtlbook.datasets._source import TableSource, read_labelled
from mtlbook.datasets._splits import split_rows
from mtlbook.datasets._tables import write_table

__all__ = [
    "ClassSet",
    "ImageFiles",
    "LabelledData",
    "Split",
    "TableSource",
    "class_folders",
    "decode_images",
    "describe",
    "draw_garments",
    "fashion_mnist",
    "garment_prior",
    "load",
    "newsgroups",
    "rcv1",
    "read_labelled",
    "read_labels",
    "read_outputs",
    "split_rows",
    "write_table",
]
