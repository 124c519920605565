"""Which device computes, and how."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import torch

from mtlbook._errors import InputError

CPU = torch.device("cpu")
_ONE_RUN_AT_A_TIME = threading.RLock()  # torch's seed and thread count belong to the process


def choose_device(name: str = "auto") -> torch.device:
    """The named device. "auto" is `MTLBOOK_DEVICE`, or a CUDA GPU that can run, or the CPU."""
    name = os.environ.get("MTLBOOK_DEVICE", name) if name == "auto" else name
    if name == "auto":
        with suppress(InputError):
            return choose_device("cuda" if torch.cuda.is_available() else "cpu")
        return CPU
    try:
        return (torch.ones(1, device=name) + 1).device  # an old card has memory, but no kernels
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"The device {name!r} cannot be used here: {str(error).splitlines()[0]} "
            "Use --device cpu, or auto."
        ) from error


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    """bfloat16 on GPUs that have it. Unlike float16, it needs no loss scaling."""
    if device.type == "cuda":
        with torch.cuda.device(device):  # the question goes to the current GPU
            if torch.cuda.is_bf16_supported(including_emulation=False):
                return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()


@contextmanager
def repeatable(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed the CPU and this device alone, and put the caller's generators back afterwards.

    It uses one thread, since the order of a sum depends on their number, and has cuDNN keep to
    kernels with a fixed order.
    """
    others = [] if device.type in ("cpu", "meta") else [device]
    kind = device.type if others else "cuda"
    with _ONE_RUN_AT_A_TIME, torch.random.fork_rng(others, device_type=kind):
        threads, cudnn = torch.get_num_threads(), torch.backends.cudnn
        kernels = cudnn.deterministic, cudnn.benchmark
        cudnn.deterministic, cudnn.benchmark = True, False  # `cudnn.flags` would also reset TF32
        torch.set_num_threads(1)
        torch.default_generator.manual_seed(int(seed))
        for other in others:
            state = torch.Generator(other).manual_seed(int(seed)).get_state()
            getattr(torch, kind).set_rng_state(state, other)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
            cudnn.deterministic, cudnn.benchmark = kernels
