"""What the training photos show, by a frozen model's features, and whether new ones show it too."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mtlbook._compute import blocks
from mtlbook._words import some
from mtlbook.datasets._data import MISSING, Split
from mtlbook.datasets._user._familiar import TRAINING_IMAGES
from mtlbook.datasets._user._odd_shares import (
    FEWEST_IN_GROUP,
    are_too_many,
    highest_share,
    label_groups,
)

MOST_AXES, ROWS_AN_AXIS = 64, 4
FARTHEST = 0.05  # of the held-out photos
WAY = 0.25  # from the usual share of odd photos to all of them
OTHER_SUBJECT = (
    "Warning: {:.0%} of the images show something unlike those of training, most of all {}. "
    "The measured accuracy may not hold for them. Look at those, and label a few to check."
)
OR_RARE = " They may just be of a class that the study has few photos of."


class Subjects(NamedTuple):
    """The leading `axes` of the standardised features. A photo beyond `limit` from them is odd.

    `usual` is the share of odd held-out photos in the class or the group that has the most.
    It `is_sure` if every class had enough of them to count.
    """

    mean: NDArray[Any]
    scale: NDArray[Any]
    axes: NDArray[Any]
    limit: float = np.inf
    usual: float = 0
    is_sure: bool = False

    @classmethod
    def of(cls, features: NDArray[Any], labels: NDArray[np.int64], split: Split) -> Self:
        from sklearn.utils.extmath import randomized_svd

        train, held_out = (
            np.random.default_rng(0).permutation(rows)[:TRAINING_IMAGES]
            for rows in (split.train, np.concatenate([split.validation, split.test]))
        )
        seen = features[train]
        mean, spread = seen.mean(axis=0), seen.std(axis=0)
        scale = spread + (1e-3 * spread.mean() or 1)  # a feature may be constant in training
        n_axes = min(MOST_AXES, 1 + min(seen.shape) // ROWS_AN_AXIS)
        found = cls(mean, scale, randomized_svd((seen - mean) / scale, n_axes, random_state=0)[2])
        distances, groups = found.distances(features[held_out]), label_groups(labels[held_out])
        limit = float(np.quantile(distances, 1 - FARTHEST))
        usual = highest_share(distances > limit, groups)
        sizes = (
            (task[held_out] == k).sum() for task in labels.T for k in {*task.tolist()} - {MISSING}
        )
        return found._replace(limit=limit, usual=usual, is_sure=min(sizes) >= FEWEST_IN_GROUP)

    def distances(self, features: NDArray[Any]) -> NDArray[Any]:
        parts = ((features[rows] - self.mean) / self.scale for rows in blocks(*features.shape))
        return np.hstack([np.linalg.norm(p - p @ self.axes.T @ self.axes, axis=1) for p in parts])

    def difference(self, features: NDArray[Any], names: Sequence[str]) -> str:
        """A warning, if far more of these photos are odd than any mix of labels explains."""
        distances = self.distances(features)
        if not are_too_many(odd := distances > self.limit, self.usual, WAY):
            return ""
        farthest = some(names[row] for row in np.argsort(-distances)[:3])
        return OTHER_SUBJECT.format(odd.mean(), farthest) + OR_RARE * (not self.is_sure)
