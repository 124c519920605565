"""Bounded blocks of rows, threads to work through them, and kernels compiled on first use."""

import functools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

from mtlbook._files import cache_dir

Kernel: TypeAlias = Callable[..., None]

BLOCK = 2**18  # numbers in one temporary array: 2 MB, which stays in the processor's cache
MAX_THREADS = 8  # more gain little, and each holds its own temporaries

_compiling = threading.Lock()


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


def compiled(signature: str) -> Callable[[Kernel], Kernel]:
    """Compile a function with Numba when it is first called, so that importing stays cheap."""

    def decorate(function: Kernel) -> Kernel:
        @functools.wraps(function)
        def call(*arguments: Any) -> None:
            with _compiling:
                kernel = _compile(function, signature)
            kernel(*arguments)

        return call

    return decorate


@functools.cache
def _compile(function: Kernel, signature: str) -> Any:
    import numba
    from filelock import FileLock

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
