"""20 Newsgroups, embedded as word counts."""

import numpy as np
from scipy import sparse

from mtlbook._files import sources_dir
from mtlbook.datasets._named._class_sets import ClassSet


def newsgroups() -> ClassSet:
    """Load the word counts of 20 Newsgroups.

    Stop words, words in fewer than ten posts, and repeated posts are left out.

    Returns
    -------
    ClassSet
        Its inputs are a sparse matrix of posts by words.

    Examples
    --------
    >>> len(newsgroups().classes)
    20
    """
    with np.load(sources_dir() / "data" / "newsgroups.npz") as stored:
        labels = stored["labels"].astype(np.int64)
        indices = stored["indices"].astype(np.int32)
        counts = sparse.csr_array(
            (stored["counts"].astype(np.float32), indices, stored["indptr"]),
            shape=(len(labels), len(stored["words"])),
        )
        return ClassSet(counts, labels, *(tuple(stored[k].tolist()) for k in ("classes", "words")))
