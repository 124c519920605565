"""Execute notebooks with papermill, accepting only a run that reached its end."""

import asyncio
import io
import json
import logging
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import ensure_event_loop
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from mtlbook._edited_notebooks import STAMP, cells_digest, set_aside_if_edited
from mtlbook._errors import InputError
from mtlbook._files import atomic
from mtlbook._progress import tell
from mtlbook.publish import _book_sources
from mtlbook.publish._parameters import checked

PULSE_SECONDS = 10.0
# A progress bar's title and count. Tried only where a line starts, or a long one takes minutes.
_BAR = re.compile(r"(?<![^\r\n])([^\r\n]+?): +\d+%\|[^|]*\| (\d+/\d+)")
_QUICK = [
    "--IPKernelApp.exec_lines=__import__('mtlbook._compute')._compute.collect_less()",
    "--HistoryManager.enabled=False",
]

# papermill's guess at the declared names misses `X | None`; ours are checked before it runs.
logging.getLogger("papermill").addHandler(logging.NullHandler())


def run_notebook(
    notebook: str | Path,
    parameters: Mapping[str, object] | None = None,
    out: str | Path | None = None,
) -> Path:
    """Execute one notebook with new parameters, in the current directory.

    Parameters
    ----------
    notebook : path or str
        A ``.py`` or ``.ipynb`` file, or a chapter's name such as ``"gmtl_tau"``.
    parameters : dict, optional
        Checked against the notebook's annotations before it starts. Text is converted.
    out : path, optional
        The executed notebook, written only if every cell succeeds. By default ``NAME.out.ipynb``.

    Returns
    -------
    pathlib.Path
        Where the executed notebook is.
    """
    path = _book_sources.find_notebook(notebook)
    out = output_file(out or f"{path.stem}.out.ipynb", ".ipynb", path)
    with atomic(out) as scratch:
        scratch.touch()  # a folder that cannot be written fails now, not after the run
        executed = execute_file(path, parameters or {})
        plain = _book_sources.with_plain_prose(executed, out.parent)
        plain.metadata[STAMP] = cells_digest(plain)
        nbformat.write(plain, scratch)
        set_aside_if_edited(out)
    return out


def output_file(name: str | Path, suffix: str, notebook: Path) -> Path:
    path = Path(name).expanduser()
    if path.suffix != suffix or path.is_dir():
        raise InputError(f"The output must be a file whose name ends in {suffix}, got {path}.")
    if path.exists() and path.samefile(notebook):
        raise InputError(f"{path} is the notebook itself. Name another file for the output.")
    return path


def execute_file(path: Path, parameters: Mapping[str, object]) -> NotebookNode:
    notebook = _book_sources.read_notebook(path)
    given = checked(parameters, _book_sources.parameter_types(notebook))
    defaults = _book_sources.parameter_defaults(notebook)
    # As in Jupyter, "." is the notebook's own folder.
    here = {name: str(path.parent) for name in ("study", "folder") if defaults.get(name) == "."}
    values = _book_sources.injected(notebook) | here | given if here or given else {}
    home = path.parent.parent
    root = home if _book_sources.is_book(home) else _book_sources.default_root()
    with workers(1) as (pool, stop):
        environment = {"MTLBOOK_ROOT": str(root)}
        run = pool.submit(execute, path.stem, notebook, values, Path.cwd(), environment, stop)
        executed = run.result()
    for warning in warnings_of(executed):
        tell(warning)
    return executed


def warnings_of(executed: NotebookNode) -> list[str]:
    """The warnings that a page will leave out, for whoever makes it."""
    outputs = [output for cell in executed.cells for output in cell.get("outputs", [])]
    text = "".join(output.text for output in outputs if output.get("name") == "stderr")
    return list(dict.fromkeys(re.findall(r"\w+Warning: .*", text)))


@contextmanager
def workers(jobs: int) -> Iterator[tuple[ThreadPoolExecutor, threading.Event]]:
    """Threads for `execute`, and the signal that kills their kernels on an error or Ctrl-C."""
    pool, stop = ThreadPoolExecutor(jobs), threading.Event()
    try:
        yield pool, stop
    finally:
        stop.set()
        pool.shutdown(cancel_futures=True)


def execute(
    name: str,
    notebook: NotebookNode,
    parameters: Mapping[str, object],
    cwd: Path,
    environment: Mapping[str, str],
    stop: threading.Event,
) -> NotebookNode:
    """Run a notebook in a fresh kernel. Call it on one of the `workers`."""
    values = json.loads(json.dumps(parameters))  # papermill would pass a tuple as its repr
    try:
        with _kernel(cwd, environment, stop, pulse := _Pulse(name)) as manager:
            how = {"progress_bar": False, "stderr_file": pulse, "iopub_timeout": 120}
            executed: NotebookNode = papermill.execute_notebook(
                notebook, None, values, km=manager, **how
            )
    except papermill.PapermillExecutionError as error:
        if error.ename == "InputError":
            raise InputError(f"{name}: {error.evalue}") from None
        trace = re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error.traceback))
        raise InputError(f"{name} failed in cell {error.exec_count}:\n{trace}") from None
    except DeadKernelError:
        raise InputError(f"The kernel that ran {name} died. Did it run out of memory?") from None
    # papermill returns normally from `sys.exit()`, with the later cells marked as completed.
    if any(cell.metadata.papermill.get("exception") for cell in executed.cells):
        raise InputError(f"{name} stopped before its last cell.")
    return executed


class _Pulse(io.StringIO):
    """Takes a kernel's standard error, and now and then tells how far the notebook has come."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.started, self.beats = name, time.monotonic(), 0

    def beat(self) -> None:
        if time.monotonic() - self.started >= (self.beats + 1) * PULSE_SECONDS:
            self.beats += 1
            bars = _BAR.findall(self.getvalue())
            latest = "".join(f" ({title}: {count})" for title, count in bars[-1:])
            tell(f"    {self.name}: running for {self.beats * PULSE_SECONDS:g} s{latest}")
            self.truncate(self.seek(0))


class _Manager(AsyncKernelManager):
    """Remembers its clients, since papermill closes none of a manager that it was given."""

    clients: tuple[Any, ...] = ()

    def client(self, **kwargs: Any) -> Any:
        self.clients = (*self.clients, super().client(**kwargs))
        return self.clients[-1]


@contextmanager
def _kernel(
    cwd: Path, environment: Mapping[str, str], stop: threading.Event, pulse: _Pulse
) -> Iterator[_Manager]:
    async def kill_when_stopped() -> None:
        while not stop.is_set():
            await asyncio.sleep(0.1)
            pulse.beat()
        if manager.provisioner:
            await manager.provisioner.kill()

    loop = ensure_event_loop()  # the one that papermill will drive on this thread
    with tempfile.TemporaryDirectory() as scratch:
        # With no folders to search, `python3` can only be the interpreter that is running.
        manager = _Manager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        manager.connection_file = f"{scratch}/kernel.json"
        if os.name == "posix" and len(scratch) < 90:  # a socket's path has about 100 characters
            manager.transport, manager.ip = "ipc", f"{scratch}/k"  # no ports to race for
        variables = {**os.environ, **environment, "IPYTHONDIR": scratch}
        variables.pop("MPLBACKEND", None)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        start = manager.start_kernel(cwd=str(cwd), env=variables, extra_arguments=_QUICK, **quiet)
        loop.run_until_complete(start)
        watcher = loop.create_task(kill_when_stopped())
        try:
            yield manager
        finally:
            watcher.cancel()
            for client in manager.clients:
                client.stop_channels()
            loop.run_until_complete(manager.shutdown_kernel(now=stop.is_set()))
            loop.close()
