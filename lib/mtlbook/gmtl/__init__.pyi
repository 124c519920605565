from ._adaptation import (
    default_estimates as default_estimates,
    estimate_alpha as estimate_alpha,
    estimate_prior as estimate_prior,
    likelihoods as likelihoods,
    predict_under as predict_under,
    reweight as reweight,
    shrink_prior as shrink_prior,
    tilt as tilt,
)
from ._adjuster import Adjuster as Adjuster
from ._arrays import marginals as marginals
from ._calibration import Calibration as Calibration, calibrate as calibrate
from ._classifier import AdjustedClassifier as AdjustedClassifier
from ._column_order import of_column_order as of_column_order
from ._diagnosis import (
    FEWEST_TO_TRUST as FEWEST_TO_TRUST,
    ROWS_TO_CHECK as ROWS_TO_CHECK,
    WORTH_WARNING as WORTH_WARNING,
    Diagnosis as Diagnosis,
    possible_loss as possible_loss,
    rests_on_unseen as rests_on_unseen,
    too_few_to_adapt as too_few_to_adapt,
)
from ._doubts import SLACK as SLACK, of_echoes as of_echoes
from ._gaussian import GaussianExample as GaussianExample
from ._goals import (
    FEWEST_IN_GROUP as FEWEST_IN_GROUP,
    FINE_ALPHAS as FINE_ALPHAS,
    GIVES_UP as GIVES_UP,
    by_group as by_group,
    goal_alpha as goal_alpha,
    goal_value as goal_value,
    judged as judged,
    pool_small_groups as pool_small_groups,
    select_alpha as select_alpha,
    too_few_to_choose as too_few_to_choose,
)
from ._held_out_mix import (
    FEWEST_EXPECTED as FEWEST_EXPECTED,
    cell_counts as cell_counts,
    differs_unmendably as differs_unmendably,
    looks_resampled as looks_resampled,
    mix_weights as mix_weights,
    own_mix as own_mix,
    raked as raked,
    scored_mix as scored_mix,
    scored_weights as scored_weights,
    shares as shares,
    stood_for as stood_for,
    stood_in as stood_in,
)
from ._interval import (
    Interval as Interval,
    accuracy_interval as accuracy_interval,
    wilson as wilson,
)
from ._kinds import (
    KINDS as KINDS,
    NOT_LOGITS as NOT_LOGITS,
    SUM_TOLERANCE as SUM_TOLERANCE,
    SURE as SURE,
    are_probabilities as are_probabilities,
)
from ._paper import paper_tables as paper_tables
from ._partial_labels import (
    shared_out as shared_out,
    unlabelled_gap as unlabelled_gap,
    unlike_tasks as unlike_tasks,
)
from ._path import alpha_path as alpha_path
from ._prior import joint_prior as joint_prior
from ._rule import predict as predict, predict_joint as predict_joint
from ._shifts import (
    sample_shifts as sample_shifts,
    shift_path as shift_path,
    total_variation as total_variation,
)
from ._small_batches import adapt_posterior as adapt_posterior
from ._tau import weighted_tau as weighted_tau
from ._weighting import (
    cell_weights as cell_weights,
    effective_sample_size as effective_sample_size,
    shifted_accuracy as shifted_accuracy,
)
