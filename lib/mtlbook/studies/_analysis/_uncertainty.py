"""Shifted accuracies with their intervals, and the signs that an estimate has collapsed."""

import numpy as np
import pandas as pd

from mtlbook import gmtl
from mtlbook.studies._analysis._evidence import Evidence, row_weights, weighting
from mtlbook.studies._analysis._grouped_rows import design_effect
from mtlbook.studies._analysis._scorer import FEWEST_EFFECTIVE, LEAST_COVERED, Floats

BETAS = np.arange(11) / 5  # along `gmtl.shift_path`: the prior, uniform at 1, reversed at 2


def intervals_table(evidence: Evidence) -> pd.DataFrame:
    """The paper's rule by severity and alpha."""
    return _estimates(evidence, "severity", evidence.scenarios)


def reversal_table(evidence: Evidence) -> pd.DataFrame:
    """The paper's rule by alpha, on the path from the prior to its reverse."""
    path = gmtl.shift_path(evidence.prior, BETAS)
    return _estimates(evidence, "beta", dict(zip(BETAS, path[:, None], strict=True)))


def _estimates(
    evidence: Evidence, key: str, scenarios: dict[str, Floats] | dict[float, Floats]
) -> pd.DataFrame:
    prior, main, alphas = evidence.prior, evidence.main, evidence.alphas
    labels, mix = weighting(evidence.labels, prior, main)
    correct = evidence.share_correct(lambda run: run.test.heads.decide(run.prior, alphas, main))
    has_example = gmtl.cell_counts(labels, prior.shape) > 0
    parts = []
    for name, shifts in scenarios.items():
        weights = row_weights(evidence.labels, prior, shifts.mean(axis=0), main)
        effect = max(design_effect(right, weights, evidence.groups) for right in correct)
        interval = gmtl.accuracy_interval(labels, correct, mix, shifts, main, design_effect=effect)
        effective = np.median(gmtl.effective_sample_size(labels, mix, shifts, main)) / effect
        # With no shift, the test set is the very thing measured, whatever cells it lacks.
        covered = 1.0 if np.allclose(shifts, mix) else shifts[:, has_example].sum(axis=1).mean()
        about = {
            "tau": np.mean(gmtl.weighted_tau(prior, shifts)),
            "total_variation": np.mean(gmtl.total_variation(prior, shifts)),
            "effective_size": effective,
            "covered": covered,
            "collapsed": effective < FEWEST_EFFECTIVE or covered < LEAST_COVERED,
        }
        parts.append(pd.DataFrame({key: name, "alpha": alphas, **interval._asdict(), **about}))
    return pd.concat(parts, ignore_index=True)
