"""Bounded blocks of rows, threads to work through them, and kernels compiled on first use."""

import atexit
import functools
import gc
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

from mtlbook._files import cache_dir

P = ParamSpec("P")
R = TypeVar("R")

BLOCK = 2**18  # numbers in one temporary array: 2 MB, which stays in the processor's cache
FEW_CELLS = 16  # on such a grid plain arrays take milliseconds, and compiling a kernel seconds
MAX_THREADS = 8  # more gain little, and each holds its own temporaries

_compiling = threading.Lock()


def collect_less() -> None:
    """For a process of our own: searching for garbage is a fifth of the time of importing torch."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # and its last search, at the exit, takes as long again


def blocks(n_rows: int, width: int, size: int = BLOCK) -> list[slice]:
    """Cut rows of `width` numbers into runs of about `size` numbers."""
    step = max(1, size // width)
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def in_threads(work: Callable[[slice], None], parts: list[slice]) -> None:
    """Do the work for each part, on as many cores as `OMP_NUM_THREADS` allows.

    These are plain threads because Numba's own pools do not all survive a fork or two callers.
    """
    limit = os.environ.get("OMP_NUM_THREADS", "")
    threads = min(len(parts), MAX_THREADS, int(limit) if limit.isdigit() else os.cpu_count() or 1)
    if threads < 2:
        for part in parts:
            work(part)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(work, parts))


def compiled(signature: str, *helpers: Any) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile a function with Numba when it is first called, so that importing stays cheap.

    `helpers` are the plain functions that it calls; their sums may be reordered, for speed. Keep
    them in its file, since Numba's cache watches no other.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*arguments: P.args, **keywords: P.kwargs) -> R:
            with _compiling:
                kernel: Callable[P, R] = _compile(function, signature, helpers)
            return kernel(*arguments, **keywords)

        return call

    return decorate


@functools.cache
def _compile(function: Callable[..., Any], signature: str, helpers: tuple[Any, ...]) -> Any:
    import numba
    from filelock import FileLock

    for helper in helpers:  # a check for division by zero would keep a loop from being vectorised
        options = {"fastmath": {"reassoc", "contract"}, "error_model": "numpy"}
        numba.extending.register_jitable(**options)(helper)
    before = numba.config.CACHE_DIR
    try:
        folder = cache_dir("numba")
        numba.config.CACHE_DIR = str(folder)  # by default Numba writes into the package
        with FileLock(folder / "compiling.lock"):  # one process compiles, the others then load
            return numba.njit(signature, nogil=True, cache=True)(function)
    except Exception:  # an unwritable or damaged cache costs time, never the answer
        return numba.njit(signature, nogil=True)(function)
    finally:
        numba.config.CACHE_DIR = before
