"""Generative multitask learning on arrays: the decision rule, label shifts and adaptation.

There are T tasks. `labels` is (n, T) integers with -1 for a missing label, `log_probs` is T arrays
of shape (n, K_t), and `prior` is the (K_1, ..., K_T) table of training label probabilities.
"""

import lazy_loader

# Only the classifier needs scikit-learn, and only the paper's tables pandas. Both load slowly.
__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

__all__ = [
    "AdjustedClassifier",
    "Adjuster",
    "Calibration",
    "Diagnosis",
    "GaussianExample",
    "Interval",
    "accuracy_interval",
    "adapt_posterior",
    "alpha_path",
    "calibrate",
    "cell_weights",
    "effective_sample_size",
    "estimate_alpha",
    "estimate_prior",
    "joint_prior",
    "paper_tables",
    "predict",
    "predict_joint",
    "predict_under",
    "reweight",
    "sample_shifts",
    "select_alpha",
    "shift_path",
    "shifted_accuracy",
    "shrink_prior",
    "total_variation",
    "weighted_tau",
]
