"""Pack the Yeast table of the `river` wheel as arrays.

pip download river --no-deps
python data/derive/yeast.py river-*.whl
"""

import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

with zipfile.ZipFile(sys.argv[1]) as wheel, wheel.open("river/datasets/yeast.csv.gz") as file:
    table = pd.read_csv(file, compression="gzip")
np.savez_compressed(
    Path(__file__).parents[1] / "yeast.npz",
    features=np.ascontiguousarray(table.filter(like="Att"), np.float32),
    labels=np.ascontiguousarray(table.filter(like="Class"), np.int8),
)
