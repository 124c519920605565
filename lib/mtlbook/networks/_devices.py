"""Which device computes, and how."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from mtlbook._errors import InputError

_ONE_RUN_AT_A_TIME = threading.RLock()  # torch's seed and thread count belong to the process


def choose_device(name: str = "auto") -> torch.device:
    """The named device, or for "auto" a CUDA GPU if there is one, else the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"The device {name!r} cannot be used here: {str(error).splitlines()[0]} "
            "Use --device cpu, or auto."
        ) from error


def mixed_precision(device: torch.device) -> AbstractContextManager[Any]:
    """bfloat16 on GPUs that have it. Unlike float16, it needs no loss scaling."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.autocast("cuda", torch.bfloat16)
    return nullcontext()


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Seed torch and use one thread, since the order of a sum depends on the thread count."""
    with _ONE_RUN_AT_A_TIME, torch.random.fork_rng(devices=[]):
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        torch.manual_seed(seed)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
