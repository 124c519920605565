"""How far a batch's estimated mix of labels may be out, and so any forecast that rests on it."""

import numpy as np
from numpy.typing import NDArray

from mtlbook.gmtl._adaptation import estimate_prior
from mtlbook.gmtl._arrays import Floats
from mtlbook.gmtl._interval import Z, wilson


class MixLuck:
    """From the likelihood's curvature at EM's estimate. `sizes` counts cells' validation rows."""

    def __init__(self, posterior: Floats, prior: Floats, sizes: Floats, effect: float = 1) -> None:
        n, ratios = len(posterior), (posterior / prior).reshape(len(posterior), -1)
        fitted = estimate_prior(np.log(np.maximum(posterior, 1e-300)), prior, tol=1e-4).ravel()
        q = (n * fitted + 1) / (n + prior.size)
        slopes, calibration = ratios / (ratios @ q)[:, None], q**2 @ (1 / sizes)
        # For an absent cell the likelihood has little curvature, but a slope that bounds it.
        luck = Z * slopes.std(axis=0) * np.sqrt(1 / n + calibration)
        fall = n * np.maximum(1 - slopes.mean(axis=0) - luck, 0)
        inverse = np.linalg.inv(slopes.T @ slopes + np.diag(1 / q + fall**2))
        sums = inverse.sum(axis=1)
        of_batch = inverse - np.outer(sums, sums) / sums.sum()  # q sums to 1
        # What labels would remove of it comes again from the validation rows, through calibration.
        blur = (of_batch - (np.diag(q) - np.outer(q, q)) / n) * n * calibration
        self._of_batch, self._blur, self._effect = effect * of_batch, effect * blur, effect
        self._fitted, self._q, self._sizes, self._weights = fitted, q, sizes, slopes + 1e-300

    def around_table(self, estimate: Floats) -> tuple[Floats, Floats]:
        """Each cell's 95% interval, which holds both EM's estimate and this one."""
        variance = self._of_batch.diagonal() + np.maximum(self._blur.diagonal(), 0)
        ends = wilson(self._fitted, variance / (self._q * (1 - self._q)))
        low, high = (end.reshape(estimate.shape) for end in ends)
        return np.minimum(low, estimate), np.maximum(high, estimate)

    def around(self, value: float, points: NDArray[np.int8]) -> tuple[float, float]:
        """A forecast's 95% interval, from the 1, 0 or -1 that each row would score in each cell."""
        mean, square = (np.average(each, 0, self._weights) for each in (points, abs(points)))
        of_mix = sum(max(mean @ part @ mean, 0) for part in (self._of_batch, self._blur))
        # No mix is worse than its worst cell, or better than its best.
        reach = np.clip([value - mean.min(), mean.max() - value], 0, Z * np.sqrt(of_mix))
        # The cells' own scores are known only as well as their validation rows show them.
        within = square - mean**2 + 1 / (self._sizes + 2)
        of_cells = self._effect * within @ (self._q**2 / self._sizes + self._q / len(points))
        below, above = np.sqrt(reach**2 + Z**2 * of_cells).tolist()
        return max(value - below, float(points.min())), min(value + above, float(points.max()))
