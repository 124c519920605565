"""Results in, figures out. Nothing here computes a result."""

from mtlbook.figures._beyond import (
    adaptation_by_batch_size,
    adaptation_by_severity,
    interval_table,
    reversal,
)
from mtlbook.figures._covariance import covariances
from mtlbook.figures._measure_table import measure_table
from mtlbook.figures._naming import method_name
from mtlbook.figures._overview import accuracy_overview, forecast_overview, heat_overview
from mtlbook.figures._pair import (
    alpha_sweeps,
    budget_curves,
    cell_accuracies,
    joint_table,
    oracle_curves,
)
from mtlbook.figures._slider import Slider, group_slider, shift_slider
from mtlbook.figures._style import COLORS, color, plain, subplots

__all__ = [
    "COLORS",
    "Slider",
    "accuracy_overview",
    "adaptation_by_batch_size",
    "adaptation_by_severity",
    "alpha_sweeps",
    "budget_curves",
    "cell_accuracies",
    "color",
    "covariances",
    "forecast_overview",
    "group_slider",
    "heat_overview",
    "interval_table",
    "joint_table",
    "measure_table",
    "method_name",
    "oracle_curves",
    "plain",
    "reversal",
    "shift_slider",
    "subplots",
]
