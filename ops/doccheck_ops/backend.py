"""Which implementation of an op runs."""

import functools
import importlib.util
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from doccheck_ops.native import extension

Backend = Literal["native", "triton", "torch", "reference"]
BACKENDS = get_args(Backend)


# Unlike a ContextVar, a thread-local is something torch.compile can read and guard on.
class _Choice(threading.local):
    def __init__(self) -> None:
        self.backend: str | None = None


_choice = _Choice()
_default = "auto"


def current_backend() -> str:
    """Return the name that the user chose, or ``"auto"``."""
    return _choice.backend or _default


def _check_name(name: str) -> None:
    if name not in BACKENDS:
        raise ValueError(f"name: expected one of {BACKENDS}, got {name!r}")


@contextmanager
def use_backend(name: Backend) -> Iterator[None]:
    """Choose the implementation of every op that this thread calls inside the block.

    A backward uses the back end of its forward, wherever it runs. A forward that runs in another
    thread, as under ``DataParallel``, or again after the block, as under checkpointing, follows
    :func:`set_default_backend`.

    Args:
        name: ``"native"``, ``"triton"``, ``"torch"`` or ``"reference"``.

    Raises:
        ValueError: If there is no such back end.

    Example:
        >>> import torch
        >>> from doccheck_ops import instance_norm, use_backend
        >>> with use_backend("reference"):
        ...     instance_norm(torch.tensor([[[1.0, 3.0]]]), eps=0.0).tolist()
        [[[-1.0, 1.0]]]
    """
    _check_name(name)
    previous, _choice.backend = _choice.backend, name
    try:
        yield
    finally:
        _choice.backend = previous


def set_default_backend(name: Backend | None) -> None:
    """Choose the implementation of every op in all threads, outside any :func:`use_backend` block.

    Args:
        name: As for :func:`use_backend`. ``None`` restores the choice by device: Triton for CUDA
            tensors, and the native kernels for CPU tensors, or Triton's interpreter under
            ``TRITON_INTERPRET=1``.

    Raises:
        ValueError: If there is no such back end.

    Example:
        >>> import torch
        >>> from doccheck_ops import instance_norm, set_default_backend
        >>> set_default_backend("torch")
        >>> instance_norm(torch.tensor([[[1.0, 3.0]]]), eps=0.0).tolist()
        [[[-1.0, 1.0]]]
        >>> set_default_backend(None)
    """
    global _default
    if name is not None:
        _check_name(name)
    _default = name or "auto"


def eagerly(name: str, *args: Any) -> Any:
    """Offer a whole call to ``native/module.cpp``. Returns ``None`` if it is declined."""
    if torch.compiler.is_compiling():
        return None
    backend = _choice.backend or _default
    if backend != "native" and (backend != "auto" or _interpreter_requested()):
        return None
    if extension.loaded is None and not (_starts_on_cpu(args[0]) and extension.is_available()):
        return None
    return getattr(extension.loaded, name)(*args)


def _starts_on_cpu(data: object) -> bool:
    """Only real CPU tensors are worth a build."""
    first = data[0] if isinstance(data, list) and data else data
    return (
        isinstance(first, Tensor) and type(first) in (Tensor, torch.nn.Parameter) and first.is_cpu
    )


def backend_for_device(on_cpu: bool, on_cuda: bool) -> str:
    """Return what ``"auto"`` stands for: the device's kernels, or else ``"torch"``."""
    if (on_cuda or (on_cpu and _interpreter_requested())) and _triton_installed():
        return "triton"
    return "native" if on_cpu and extension.is_available() else "torch"


def backend_for_call(backend: str, args: Sequence[Any]) -> str:
    """Return the back end of a call. Empty inputs, and float64 under Triton, get ``"torch"``."""
    data: Sequence[Tensor] = args[0] if isinstance(args[0], list) else args[:1]
    first = data[0]
    if backend == "auto":
        backend = backend_for_device(first.is_cpu, first.is_cuda)
    elif backend not in ("native", "triton", "torch"):
        raise ValueError(
            f"backend: expected 'auto', 'native', 'triton' or 'torch', got {backend!r}"
        )
    elif backend == "native" and not first.is_cpu:
        raise RuntimeError(f"the native back end needs CPU tensors, got tensors on {first.device}")
    if backend == "triton" and torch.float64 in {
        getattr(value, "dtype", None) for value in (*data, *args[1:])
    }:
        return "torch"
    return backend if first.numel() or any(map(Tensor.numel, data)) else "torch"


def _interpreter_requested() -> bool:
    return os.environ.get("TRITON_INTERPRET", "").lower() in ("1", "true", "on", "yes", "y")


@functools.cache
def _triton_installed() -> bool:
    return importlib.util.find_spec("triton") is not None
