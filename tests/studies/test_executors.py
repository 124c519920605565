"""Wherever runs execute, and whatever is killed, the results are those of one quiet process."""

import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import safetensors.numpy

from mtlbook import InputError, studies
from mtlbook.studies._running import _executors
from mtlbook.studies._running._dispatch import Dispatcher
from mtlbook.studies._running._executors import open_executor
from mtlbook.studies._store._runs import RunStore


def assert_same_study(folder, expected):
    assert (folder / "results.csv").read_bytes() == (expected / "results.csv").read_bytes()
    names = {path.name for path in (expected / "runs").iterdir()}
    assert {path.name for path in (folder / "runs").iterdir()} == names
    for name in names:
        ours, theirs = (safetensors.numpy.load_file(f / "runs" / name) for f in (folder, expected))
        assert all((ours[key] == theirs[key]).all() for key in theirs)


def wait_for_a_run(folder):
    deadline = time.monotonic() + 300
    while not list(folder.glob("runs/[!.]*.safetensors")):
        assert time.monotonic() < deadline, "no run finished"
        time.sleep(0.002)


def test_a_killed_command_with_two_jobs_resumes(shop, shop_folder, tmp_path):
    described = json.dumps(shop, default=str)
    code = f"from mtlbook import studies; studies.run({described}, {str(tmp_path)!r}, jobs=2)"
    with subprocess.Popen([sys.executable, "-c", code], stderr=subprocess.DEVNULL) as command:
        wait_for_a_run(tmp_path)
        command.kill()
    assert not (tmp_path / "results.csv").exists()
    studies.run(shop, tmp_path, jobs=1)
    assert_same_study(tmp_path, shop_folder)


def test_two_commands_can_write_one_folder(shop, shop_folder, tmp_path):
    together = threading.Barrier(2)

    def command(_):
        together.wait()
        return studies.run(shop, tmp_path, jobs=1).seeds

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(command, range(2))) == [2, 2]
    assert_same_study(tmp_path, shop_folder)


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # Dask leaves a dead worker's socket open
def test_dask_gives_the_local_results_though_a_worker_is_killed(shop, shop_folder, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with distributed.LocalCluster(n_workers=0, scheduler_kwargs=scheduler, **loopback) as cluster:
        start = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        start += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard"]
        start += ["--no-nanny", "--nthreads=1", f"--local-directory={tmp_path / 'scratch'}"]
        workers = [subprocess.Popen(start, stderr=subprocess.DEVNULL) for _ in range(2)]
        try:
            cluster.wait_for_workers(2, timeout=120)
            with ThreadPoolExecutor(1) as pool:
                study = pool.submit(
                    studies.run, shop, tmp_path, scheduler=cluster.scheduler_address
                )
                wait_for_a_run(tmp_path)
                workers[0].kill()
                assert not study.done()
                study.result(timeout=300)
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert_same_study(tmp_path, shop_folder)


def test_a_worker_that_dies_is_one_message():
    with pytest.raises(InputError, match="A worker died"), open_executor(2, None) as executor:
        executor.submit(os._exit, 1).result()


def test_what_cannot_reach_a_worker_is_one_message():
    lock = threading.Lock()
    with pytest.raises(InputError, match="jobs=1"), open_executor(2, None) as executor:
        executor.submit(lambda: lock).result()


def test_an_interruption_ends_busy_workers_at_once_and_in_silence(capfd):
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt), open_executor(2, None) as executor:
        executor.submit(int).result()
        waiting = [executor.submit(time.sleep, 600) for _ in range(20)]
        raise KeyboardInterrupt
    assert all(future.done() for future in waiting)
    assert time.monotonic() - started < 300
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("scheduler", "kept"), [("cluster", True), (None, False)])
def test_an_interruption_leaves_the_inputs_of_tasks_that_may_still_run(tmp_path, scheduler, kept):
    store = RunStore(tmp_path)
    store.scratch.mkdir()
    dispatcher = Dispatcher(SimpleNamespace(store=store), None, None, scheduler, "cpu", False)
    with pytest.raises(KeyboardInterrupt), dispatcher:
        raise KeyboardInterrupt
    assert store.scratch.exists() == kept


def test_the_first_reference_of_a_process_keeps_to_one_thread(tmp_path):
    code = """
import sys, pathlib, numpy as np, threadpoolctl
from mtlbook.datasets import Split
from mtlbook.studies._running._references import Prepared, Rival
from mtlbook.studies._store._runs import RunStore

class Watched(Rival):
    def _trees(self, *given):
        fitted = super()._trees(*given)
        print({pool["num_threads"] for pool in threadpoolctl.threadpool_info()})
        return fitted

folder, rows = pathlib.Path(sys.argv[1]), np.arange(60)
np.save(folder / "inputs.npy", rows[:, None])
split = Split(*np.split(rows, 3))
rival = Watched("reference", "accuracy", "", rows[:, None] % 2, 2, split, trees=True)
rival.fit(Prepared(folder / "inputs.npy"), RunStore(folder))
"""
    command, variables = [sys.executable, "-c", code, tmp_path], {"OMP_NUM_THREADS": "4"}
    assert subprocess.check_output(command, env=os.environ | variables, text=True) == "{1}\n"


def test_a_task_left_by_an_earlier_command_cannot_find_another_table_s_inputs(
    shop, shop_table, tmp_path, monkeypatch
):
    def stop(_, calls, *rest):
        raise StopIteration(calls[0].args[1].source)

    monkeypatch.setattr("mtlbook.studies._running._dispatch.call_all", stop)
    tables, paths = (shop_table(400, 0), shop_table(400, 0).eval("a = -a")), set()
    for table in tables:
        with pytest.raises(StopIteration) as stopped:
            studies.run(shop | {"data": {"table": table}}, tmp_path, jobs=1)
        paths.add(stopped.value.value)
    assert len(paths) == 2


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_scheduler_that_stops_is_one_message():
    distributed = pytest.importorskip("distributed")
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        distributed.LocalCluster(n_workers=0, scheduler_kwargs=scheduler, **loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as other,
        pytest.raises(InputError, match="it resumes"),
        open_executor(1, cluster.scheduler_address) as executor,
    ):
        waiting = executor.submit(int)
        other.shutdown()
        waiting.result(timeout=120)


def test_the_command_says_each_time_that_the_last_worker_has_left(monkeypatch, capsys):
    monkeypatch.setattr(_executors, "WATCH_SECONDS", 0)
    counts = iter([{}, {}, {"a": 1}, {"a": 1}, {}, {}])  # and then the scheduler is lost
    client = SimpleNamespace(nthreads=lambda: next(counts))
    _executors._miss_workers(client, "tcp://here", threading.Event())
    assert capsys.readouterr().err.count("tcp://here has no workers") == 2
