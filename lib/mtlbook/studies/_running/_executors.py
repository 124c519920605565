"""Where runs execute: in this process, in local processes, or on a Dask cluster."""

import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, as_completed
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe, wait
from pickle import PicklingError
from typing import Any

from joblib.externals import loky
from tqdm import tqdm

from mtlbook._compute import collect_less
from mtlbook._errors import InputError
from mtlbook._progress import counted, tell

# Or glibc hands a step's activations back to the system, and faults them in again for the next.
KEEP_MEMORY = {"MALLOC_TOP_PAD_": str(2**26), "MALLOC_MMAP_THRESHOLD_": str(2**25)}
UNSENT = (
    "The backbone cannot be sent to other processes. Make it inside its function, or use jobs=1."
)
LOST = "The scheduler at {} stopped answering. Start it, and repeat the command: it resumes."
NO_WORKERS = (
    "The scheduler at {} has no workers. Training waits for one to join. If they join and stop, "
    "read their logs: each needs the same version of mtlbook as this command."
)
WATCH_SECONDS = 5.0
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
        heard, said = Pipe(duplex=False)
        pool = loky.ProcessPoolExecutor(
            jobs, initializer=_end_with, initargs=(heard,), env=KEEP_MEMORY
        )
        with heard, said, pool:
            try:
                yield pool
            except loky.BrokenProcessPool as error:
                raise InputError(DIED) from error
            except BaseException as error:
                said.send("stop")  # loky's own kill_workers prints a traceback if runs are waiting
                if isinstance(error, PicklingError):
                    raise InputError(UNSENT) from error
                raise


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
        done = threading.Event()
        threading.Thread(target=_miss_workers, args=(client, address, done), daemon=True).start()
        executor = client.get_executor(pure=False)  # type: ignore[no-untyped-call]
        try:
            yield executor
        except KilledWorker as error:
            raise InputError(DIED) from error
        except CancelledError as error:
            raise InputError(LOST.format(address)) from error
        finally:
            done.set()
            executor.shutdown(wait=False)


def _miss_workers(client: Any, address: str, done: threading.Event) -> None:
    """Say whenever there come to be none, since the command would wait in silence."""
    had_any = True
    with suppress(Exception):  # a lost scheduler is the command's to report
        while not done.is_set():
            if not (has_any := bool(client.nthreads())) and had_any:
                tell(NO_WORKERS.format(address))
            had_any = has_any
            done.wait(WATCH_SECONDS)


def _end_with(command: Connection) -> None:
    """Stop a worker once its command says so or is killed. Checkpoints make that safe."""

    def watch() -> None:
        wait([command])
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the command's to answer
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a stopped worker would leak
    collect_less()
    threading.Thread(target=watch, daemon=True).start()
