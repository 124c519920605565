"""Collections with one class per example, from which L2MT draws its pairs of classes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from mtlbook._errors import InputError
from mtlbook._files import cache_dir, digest
from mtlbook.datasets._data import ImageFiles
from mtlbook.datasets._images._lookup import has_image_suffix
from mtlbook.datasets._images._twins import near_twins

SAMPLED_DOCUMENTS = 1000
FULLEST = 0.2  # of a matrix of words; in a fuller one, all rows look alike
SAME_WORDS = 0.95  # a cosine; a reply that quotes a post mostly falls short of it


@dataclass(frozen=True, eq=False)
class ClassSet:
    """Examples that each belong to one of many classes.

    Attributes
    ----------
    inputs : sparse matrix or ndarray of shape (n, d), or ImageFiles
        A sparse matrix is read as documents by words. Dense columns need like scales.
    labels : ndarray of shape (n,)
        Positions in `classes`.
    classes : tuple of str
    feature_names : tuple of str
        The words, where they are known.

    Examples
    --------
    >>> import numpy as np
    >>> animals = ClassSet(np.eye(3), labels=np.array([0, 1, 1]), classes=("cat", "dog"))
    >>> [animals.classes[k] for k in animals.labels]
    ['cat', 'dog', 'dog']
    """

    inputs: Any
    labels: NDArray[np.int64]
    classes: tuple[str, ...]
    feature_names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        files = isinstance(self.inputs, ImageFiles)
        if not (files or sparse.issparse(self.inputs)):
            rows = np.asarray(self.inputs)  # of objects, if a DataFrame has booleans and numbers
            object.__setattr__(self, "inputs", rows.astype(float) if rows.dtype == object else rows)
        object.__setattr__(self, "labels", np.asarray(self.labels))
        names = (k.item() if isinstance(k, np.generic) else k for k in self.classes)
        object.__setattr__(self, "classes", tuple(names))
        shape = (len(self.inputs), 1) if files else self.inputs.shape
        if len(shape) != 2 or self.labels.shape != shape[:1]:
            raise ValueError(
                f"inputs must be (n, d) and labels (n,), got {shape} and {self.labels.shape}."
            )
        if not np.isin(self.labels, np.arange(len(self.classes))).all():
            raise ValueError(f"labels must be positions in the {len(self.classes)} classes.")
        if self.labels.dtype.kind not in "iu":
            object.__setattr__(self, "labels", self.labels.astype(np.int64))

    @property  # not cached, since the reader may rescale the array in place
    def digest(self) -> str:
        """A name for the examples and their labels."""
        if isinstance(self.inputs, ImageFiles):
            return digest(self.inputs.digest, self.labels, self.classes)
        if sparse.issparse(self.inputs):
            rows = self.inputs.tocsr()
            return digest(rows.data, rows.indices, rows.indptr, self.labels, self.classes)
        return digest(self.inputs, self.labels, self.classes)


def count_copies(inputs: Any) -> int:
    """How many of a `ClassSet`'s inputs repeat an earlier one, or are its near twin."""
    if isinstance(inputs, ImageFiles):
        return len(inputs) - min(len({*inputs.digests}), len({*near_twins(inputs)[0]}))
    if sparse.issparse(inputs):
        inputs = sparse.csr_array(inputs)
    # Rows that differ almost surely differ along a random direction.
    marks = inputs @ np.random.default_rng(0).random(inputs.shape[1])
    copies = int((np.diff(np.sort(marks)) <= 1e-13 * np.abs(marks).max()).sum())
    is_text = sparse.issparse(inputs) and inputs.nnz < FULLEST * np.prod(inputs.shape)
    return max(copies, _count_reposts(inputs)) if is_text else copies


def _count_reposts(counts: Any) -> int:
    """How many documents have nearly the words of an earlier one, estimated from a sample."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rows = sparse.csr_array(TfidfTransformer().fit_transform(abs(counts.astype(float)).log1p()))
    sample = np.random.default_rng(0).permutation(rows.shape[0])[:SAMPLED_DOCUMENTS]
    by_word = rows.T.tocsr()
    nearest = [(rows[[i]] @ by_word).toarray()[0, :i].max(initial=0) for i in sample]
    return round(float(np.mean(np.greater(nearest, SAME_WORDS)) * rows.shape[0]))


def class_folders(folder: str | Path) -> ClassSet:
    """Read images kept in one folder per class, as MIT Indoor 67 and Caltech-256 are.

    Parameters
    ----------
    folder : path
        The parent of the class folders: `Images` or `256_ObjectCategories` in those sets.
        Hidden files and files that are not images are passed over.

    Returns
    -------
    ClassSet
        Its inputs are the files, still on disk.
    """
    root = Path(folder)
    if not root.is_dir():
        raise InputError(f"There is no folder {str(folder)!r}.")
    found = {
        child.name: images
        for child in sorted(root.iterdir())
        if child.is_dir() and not child.name.startswith(".") and (images := _images_in(child))
    }
    if len(found) < 2:
        raise InputError(
            f"{str(folder)!r} must hold a folder of images for each of two or more classes, "
            f"but it has {len(found)}."
        )
    labels = np.repeat(np.arange(len(found)), [len(images) for images in found.values()])
    paths = tuple(path for images in found.values() for path in images)
    return ClassSet(ImageFiles(paths), labels, tuple(found))


def _images_in(folder: Path) -> list[Path]:
    return sorted(
        path
        for path in folder.iterdir()
        if path.is_file() and has_image_suffix(path.name) and path.name[0] != "."
    )


def rcv1(*, min_documents: int = 1000, max_documents: int = 2000) -> ClassSet:
    """Load RCV1 through scikit-learn, which downloads about 650 MB on the first call.

    RCV1 gives each story several topics from a tree. A class here is a topic with no subtopic,
    and a story is kept if it has exactly one such topic.

    Parameters
    ----------
    min_documents : int
        Topics with fewer stories are dropped.
    max_documents : int
        Larger topics keep this many stories, evenly spaced in time.

    Returns
    -------
    ClassSet
    """
    from sklearn.datasets import fetch_rcv1

    if not 1 <= min_documents <= max_documents:
        raise ValueError(
            f"min_documents must be from 1 to max_documents={max_documents}, got {min_documents}."
        )
    try:
        corpus = fetch_rcv1(data_home=cache_dir("scikit-learn"))
    except OSError as error:
        raise InputError(f"RCV1 could not be downloaded: {error}") from error
    names = [str(name) for name in corpus.target_names]
    leaves = [i for i, name in enumerate(names) if not _has_subtopic(name, names)]
    topics = sparse.csr_array(corpus.target)[:, leaves]
    single = np.flatnonzero(topics.sum(axis=1) == 1)
    topic = topics[single] @ np.array(leaves)
    kept = {}
    for leaf in leaves:
        rows = single[topic == leaf]
        if len(rows) >= min_documents:
            size = min(len(rows), max_documents)
            kept[names[leaf]] = rows[np.arange(size) * len(rows) // size]
    if len(kept) < 2:
        raise InputError(f"Fewer than two RCV1 topics have min_documents={min_documents} stories.")
    labels = np.repeat(np.arange(len(kept)), [len(rows) for rows in kept.values()])
    inputs = sparse.csr_array(corpus.data)[np.concatenate(list(kept.values()))]
    return ClassSet(inputs, labels, tuple(kept))


def _has_subtopic(name: str, names: list[str]) -> bool:
    """The four roots end in CAT. Below them a code extends its parent's, as C151 does C15."""
    return name.endswith("CAT") or any(other != name and other.startswith(name) for other in names)
