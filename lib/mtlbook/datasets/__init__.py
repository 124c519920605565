"""Every source of examples becomes one type, `LabelledData`."""

from mtlbook.datasets._data import (
    STILL as STILL,
    Column,
    ImageFiles,
    Kind as Kind,
    LabelledData,
    Split,
    checked as checked,
    select_tasks as select_tasks,
)
from mtlbook.datasets._images._decoding import (
    DecodedImages,
    decode_images,
    open_image as open_image,
    require_unchanged as require_unchanged,
)
from mtlbook.datasets._named._class_sets import (
    ClassSet,
    class_folders,
    count_copies as count_copies,
    rcv1,
)
from mtlbook.datasets._named._embedded import FASHION_CLASSES as FASHION_CLASSES, fashion_mnist
from mtlbook.datasets._named._garments import draw_garments, garment_prior
from mtlbook.datasets._named._loaders import load
from mtlbook.datasets._named._newsgroups import newsgroups
from mtlbook.datasets._splits import (
    N_FOLDS as N_FOLDS,
    is_cross_validated as is_cross_validated,
    split_rows,
)
from mtlbook.datasets._tables._writing import write_table
from mtlbook.datasets._user._answers import like_source as like_source
from mtlbook.datasets._user._describe import Description, column_uses as column_uses, describe
from mtlbook.datasets._user._familiar import (
    Familiar as Familiar,
    familiar_features as familiar_features,
    familiar_images as familiar_images,
)
from mtlbook.datasets._user._labelled import read_for_pairs as read_for_pairs, read_labelled
from mtlbook.datasets._user._new_examples import read_inputs as read_inputs
from mtlbook.datasets._user._new_labels import (
    find_labels as find_labels,
    find_row_groups as find_row_groups,
    find_targets as find_targets,
    find_tasks as find_tasks,
)
from mtlbook.datasets._user._review import selective_labels as selective_labels
from mtlbook.datasets._user._saved_outputs import (
    SavedOutputs,
    read_labels,
    read_noted_labels as read_noted_labels,
    read_outputs,
)
from mtlbook.datasets._user._source import TableSource
from mtlbook.datasets._user._subjects import Subjects as Subjects
from mtlbook.datasets._user._task_table import (
    FEWEST_TRAINING_ROWS as FEWEST_TRAINING_ROWS,
    TaskTable as TaskTable,
    read_task_table as read_task_table,
)

__all__ = [
    "ClassSet",
    "Column",
    "DecodedImages",
    "Description",
    "ImageFiles",
    "LabelledData",
    "SavedOutputs",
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
