"""What a process does with a run: train it, and store what it leaves. Loads torch."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from filelock import FileLock
from numpy.typing import NDArray

from mtlbook.networks import (
    CrossStitch,
    Inputs,
    Recipe,
    SparseRows,
    choose_device,
    fade,
    infer,
    make_network,
    repeatable,
    train,
    weights_identity,
)
from mtlbook.studies._analysis._held_out import HELD_OUT
from mtlbook.studies._running._inputs import Prepared, open_inputs
from mtlbook.studies._store import _provenance
from mtlbook.studies._store._runs import Model, Run, RunStore


def execute(
    run: Run,
    prepared: Prepared,
    store: RunStore,
    module: Callable[..., Any] | None,
    device: str,
    progress: bool,
) -> None:
    """Train a run and store its weights and held-out outputs, unless that has been done."""
    key = run.key
    # A scheduler may hand out a run again while the worker that it gave up on still has it.
    with FileLock(store.scratch / f"{key}.lock"):
        if not store.path(key).exists():
            _train(run, prepared, store, module, choose_device(device), progress)
        store.checkpoint(key).unlink(missing_ok=True)


def _train(
    run: Run,
    prepared: Prepared,
    store: RunStore,
    module: Callable[..., Any] | None,
    device: torch.device,
    progress: bool,
) -> None:
    started, recipe = time.process_time(), run.recipe
    inputs, rows = open_inputs(prepared.source, recipe), None if run.starts else run.split.train
    network = make_network(
        run.architecture,
        run.n_classes,
        inputs,
        recipe,
        train_rows=rows,
        seed=run.seed,
        backbone=module,
    )
    if isinstance(network, CrossStitch):
        for column, start in zip(network.columns, run.starts, strict=True):
            column.load_state_dict(stored_weights(store, start))
    elif run.faded and prepared.encoder and isinstance(inputs, SparseRows):
        train_rows = run.split.train
        blocks = prepared.encoder.wide_blocks(len(train_rows))
        if not fade(network, inputs.matrix[train_rows], run.labels[train_rows], blocks):
            # It would only repeat its plain twin, so it is left untrained, and loses to that.
            return store.write(run.key, {}, {"losses": [np.inf] * len(run.n_classes)})
    best = train(
        network,
        inputs,
        run.labels,
        run.split,
        recipe,
        seed=run.seed,
        device=device,
        validation_weights=run.validation_weights,
        checkpoint=store.checkpoint(run.key),
        progress=progress,
    )
    arrays: dict[str, NDArray[Any]] = {}
    if prepared.encoder:
        text = prepared.encoder.model_dump_json().encode()
        arrays["0/encoder/json"] = np.frombuffer(text, np.uint8)
    by_epoch: dict[int, dict[str, NDArray[Any]]] = {}  # roles that stop together share the work
    for role, record in best.items():
        if record.epoch not in by_epoch:
            network.load_state_dict(record.weights)
            left = {f"weights/{name}": weight.numpy() for name, weight in record.weights.items()}
            by_epoch[record.epoch] = left | _held_out(network, inputs, run)
            if module:
                by_epoch[record.epoch]["probe/0"] = probe(network, inputs.shape[1:], recipe)
        arrays |= {f"{role}/{name}": array for name, array in by_epoch[record.epoch].items()}
    on_gpu = device.type == "cuda"
    facts = {
        "architecture": run.architecture,
        "n_classes": run.n_classes,
        "recipe": recipe.model_dump(),
        "start_weights": weights_identity(recipe.weights),
        "input_shape": inputs.shape[1:],
        "losses": [record.loss for record in best.values()],
        "epochs": [record.epoch for record in best.values()],
        "commit": _provenance.commit(),
        "torch": torch.__version__,
        "hardware": torch.cuda.get_device_name(device) if on_gpu else _provenance.processor(),
        "cpu_seconds": round(time.process_time() - started, 1),
    }
    store.write(run.key, arrays, facts)


def _held_out(network: Any, inputs: Inputs, run: Run) -> dict[str, NDArray[Any]]:
    arrays: dict[str, NDArray[Any]] = {}
    for split in HELD_OUT:
        with repeatable(run.seed):
            heads = infer(network, inputs, getattr(run.split, split), run.recipe)
        arrays |= {f"{split}/{i}": head.numpy() for i, head in enumerate(heads)}
    return arrays


def probe(network: Any, shape: tuple[int, ...], recipe: Recipe) -> NDArray[np.float32]:
    """Outputs on made-up inputs, by which to know a reader's module again."""
    noise = np.random.default_rng(0).integers(256, size=(4, *shape), dtype=np.uint8)
    inputs = noise if len(shape) > 1 else (noise / 128 - 1).astype(np.float32)
    with repeatable(0):
        return infer(network, inputs, np.arange(len(inputs)), recipe)[0].numpy()


def stored_weights(store: RunStore, model: Model) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in store.read(model, "weights").items()}
