"""Where runs execute: in this process, in local processes, or on a Dask cluster."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager

from joblib.externals import loky

from mtlbook._compute import collect_less
from mtlbook._errors import InputError
from mtlbook._progress import counted

DIED = (
    "A worker died during a run, perhaps for want of memory or time. Give it more, or use fewer "
    "--jobs, and repeat the command: it resumes."
)


@contextmanager
def open_executor(jobs: int, scheduler: str | None) -> Iterator[Executor | None]:
    """A standard `Executor`, or None where this process is to do the work itself."""
    if scheduler is not None:
        with _dask(scheduler) as executor:
            yield executor
    elif jobs == 1:
        yield None
    else:
        pool = loky.ProcessPoolExecutor(jobs, initializer=_end_with, initargs=(os.getpid(),))
        try:
            yield pool
        except loky.BrokenProcessPool as error:
            raise InputError(DIED) from error
        except BaseException:
            pool.shutdown(kill_workers=True)  # checkpoints make it safe not to wait
            raise
        pool.shutdown()


def call_all(
    executor: Executor | None, calls: Sequence[Callable[[], None]], title: str, progress: bool
) -> None:
    """Make every call, and raise the first failure."""
    if executor is None:
        finished = (call() for call in calls)
    else:
        futures = [executor.submit(call) for call in calls]
        finished = (future.result() for future in as_completed(futures))
    for _ in counted(finished, title, progress, total=len(calls), unit="run"):
        pass


@contextmanager
def _dask(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError(
            "--scheduler needs Dask. Install the project with its extra: pip install '.[dask]'."
        ) from error
    try:
        client = Client(address, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
    with client:
        try:
            yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]
        except KilledWorker as error:
            raise InputError(DIED) from error


def _end_with(parent: int) -> None:
    """Stop a worker whose command was killed; it would otherwise hold its run for hours."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    collect_less()
    threading.Thread(target=watch, daemon=True).start()
