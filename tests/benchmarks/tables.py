"""Time and peak memory of reading a table for a study, beside a plain `pandas.read_csv`.

python tests/benchmarks/tables.py

A table has an id, two text labels and 20 features. Each reading runs in a process of its own.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BASE_ROWS = 10_000
FORMS = {
    "commas": {},
    "semicolons, decimal commas": {"sep": ";", "decimal": ","},
    "commas, one short row": {},  # which takes the slower reader
}


def write(form: str, path: str, n: str) -> None:
    import numpy as np
    import pandas as pd

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(BASE_ROWS, 20)).round(4)).add_prefix("x")
    frame.insert(0, "colour", rng.choice(["red", "green", "blue"], BASE_ROWS))
    frame.insert(0, "hat", rng.choice(["no", "yes"], BASE_ROWS))
    header, *rows = frame.to_csv(index=False, **FORMS[form]).splitlines()
    sep = FORMS[form].get("sep", ",")
    with Path(path).open("w") as file:
        file.write(f"id{sep}{header}\n" + "9999999,no,red\n" * ("short" in form))
        file.writelines(f"{i:07d}{sep}{rows[i % BASE_ROWS]}\n" for i in range(int(n)))


def measure(form: str, path: str, reader: str) -> None:
    import pandas as pd

    from mtlbook.datasets import TableSource, read_labelled

    start = time.process_time()
    if reader == "pandas":
        pd.read_csv(path, **FORMS[form])
    else:
        read_labelled(TableSource(table=path), ["hat", "colour"])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"{time.process_time() - start:.2f} | {megabytes:,.0f}", end="")


def in_own_process(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, __file__, *map(str, arguments)], text=True)


def main() -> None:
    print("| Table | Rows | File, MB | CPU s | Peak MB | pandas, CPU s | pandas, peak MB |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for form in FORMS:
            for n in (BASE_ROWS, 10 * BASE_ROWS, 100 * BASE_ROWS):
                in_own_process("write", form, path, n)
                ours, plain = (in_own_process("measure", form, path, r) for r in ("ours", "pandas"))
                print(f"| {form} | {n:,} | {path.stat().st_size / 2**20:.0f} | {ours} | {plain} |")


if __name__ == "__main__":
    {"main": main, "write": write, "measure": measure}[(sys.argv[1:] or ["main"])[0]](*sys.argv[2:])
