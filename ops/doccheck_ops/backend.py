"""Which implementation of an op runs."""

import functools
import importlib.util
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, get_args

import torch

Backend = Literal["triton", "torch", "reference"]
BACKENDS = get_args(Backend)


# Unlike a ContextVar, a thread-local is something torch.compile can read and guard on.
class _Choice(threading.local):
    def __init__(self) -> None:
        self.backend = "auto"


choice = _Choice()


@contextmanager
def use_backend(name: Backend) -> Iterator[None]:
    """Choose the implementation of every op that this thread calls inside the block.

    A backward uses the back end of its forward, wherever it runs. Outside any block, CUDA tensors use
    Triton and CPU tensors use the tuned torch path, or Triton's interpreter under ``TRITON_INTERPRET=1``.

    Args:
        name: ``"triton"``, ``"torch"`` or ``"reference"``.

    Raises:
        ValueError: If there is no such back end.

    Example:
        >>> import torch
        >>> from doccheck_ops import instance_norm, use_backend
        >>> with use_backend("reference"):
        ...     instance_norm(torch.tensor([[[1.0, 3.0]]]), eps=0.0).tolist()
        [[[-1.0, 1.0]]]
    """
    if name not in BACKENDS:
        raise ValueError(f"name: expected one of {BACKENDS}, got {name!r}")
    previous, choice.backend = choice.backend, name
    try:
        yield
    finally:
        choice.backend = previous


def runs_on_triton(backend: str, args: Sequence[Any]) -> bool:
    """Whether the kernels serve a call. They leave float64 and empty inputs to the torch path."""
    if backend == "torch":
        return False
    data = args[0] if isinstance(args[0], list) else args[:1]
    if backend == "auto":
        if not (data[0].is_cuda or _interpreter_requested()) or not _triton_installed():
            return False
    elif backend != "triton":
        raise ValueError(f"backend: expected 'auto', 'triton' or 'torch', got {backend!r}")
    if any(isinstance(value, torch.Tensor) and value.dtype == torch.float64 for value in (*data, *args[1:])):
        return False
    return any(tensor.numel() for tensor in data)


def _interpreter_requested() -> bool:
    return os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y")


@functools.cache
def _triton_installed() -> bool:
    return importlib.util.find_spec("triton") is not None
