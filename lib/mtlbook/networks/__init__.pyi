from ._architectures._cross_stitch import CrossStitch as CrossStitch
from ._architectures._network import Network as Network
from ._architectures._shared_trunk import SharedTrunk as SharedTrunk
from ._assembly import make_network as make_network
from ._backbones._own_module import module_identity as module_identity
from ._batches import Inputs as Inputs
from ._checkpoint import Best as Best
from ._devices import choose_device as choose_device, repeatable as repeatable
from ._embedding import embed as embed, pixels_for as pixels_for
from ._fading import fade as fade
from ._hub import is_transformer as is_transformer, locate as locate
from ._kinds_of_network import ARCHITECTURES as ARCHITECTURES, BACKBONES as BACKBONES, OWN as OWN
from ._recipe import (
    CSN_SETTINGS as CSN_SETTINGS,
    GRID_SETTINGS as GRID_SETTINGS,
    LATER_SETTINGS as LATER_SETTINGS,
    NAMED_WEIGHTS as NAMED_WEIGHTS,
    TRAINING_VERSION as TRAINING_VERSION,
    TRANSFORMER_RATE as TRANSFORMER_RATE,
    Recipe as Recipe,
    weights_identity as weights_identity,
)
from ._table_encoder import (
    ENCODING_VERSION as ENCODING_VERSION,
    ROWS_A_LEVEL as ROWS_A_LEVEL,
    SparseRows as SparseRows,
    TableEncoder as TableEncoder,
)
from ._table_numbers import (
    checkboxes as checkboxes,
    flattened as flattened,
    spoilt_by_standardising as spoilt_by_standardising,
)
from ._text_encoder import embed_texts as embed_texts
from ._training import infer as infer, place as place, train as train
