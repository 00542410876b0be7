"""Maps torch's CUDA placement to the CPU, and notes which tensors are meant to be on the GPU."""

from __future__ import annotations

import contextlib
import os
import re
import sys
import weakref
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any

from .. import unemulated

# On several ranks, each has the GPU of its number.
OWN_GPU, GPU_COUNT = map(int, os.environ.get("DOCCHECK_RANK", "0/1").split("/"))
_RANDOM = re.compile(
    r"rand|normal|uniform_|bernoulli|multinomial|poisson|\w*dropout|exponential_|cauchy_|geometric_"
)


def is_framework(frame: FrameType) -> bool:
    """Whether the caller is torch or Triton, which would try to use a GPU that they saw."""
    while frame.f_code.co_name == "__torch_function__" and frame.f_back:
        frame = frame.f_back  # Another mode, passing a call on.
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package in ("torch", "triton") and not frame.f_code.co_filename.startswith("<example")


def means_gpu(device: object) -> bool:
    if type(device).__name__ not in ("int", "str", "device"):
        return False
    name = f"cuda:{device}" if isinstance(device, int) else str(device)
    if re.fullmatch(r"cuda:\d+", name) and name != f"cuda:{OWN_GPU}":
        unemulated.refuse("a second GPU")
    return name in ("cuda", f"cuda:{OWN_GPU}")


class Placement:
    """Sees each call of a torch function, once it has been entered."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        # Tensors are tracked by their storage, because views, parameters and `.data` share it.
        self._on_gpu: weakref.WeakSet[object] = weakref.WeakSet()
        device = torch.device("cuda", OWN_GPU)
        self._answers = {"is_cuda": True, "is_cpu": False, "get_device": OWN_GPU, "device": device}

    def enter(self) -> None:
        def dispatch(
            mode: object, function: Any, types: object, args: Any = (), kwargs: Any = None
        ) -> Any:
            return self._call(function, args, dict(kwargs or {}), sys._getframe(1))

        base = self._torch.overrides.TorchFunctionMode
        on_cpu = type("OnCpu", (base,), {"__torch_function__": dispatch})
        on_cpu().__enter__()

    def _call(self, function: Any, args: Any, kwargs: dict[str, Any], caller: FrameType) -> Any:
        name = getattr(function, "__name__", "")
        name = getattr(function.__self__, "__name__", "") if name == "__get__" else name
        if function is self._torch.device or name == "_parse_to":
            return function(*args, **kwargs)
        inputs = list(self._storages([args, list(kwargs.values())]))
        from_gpu = any(storage in self._on_gpu for storage in inputs)
        if from_gpu and name in self._answers and not is_framework(caller):
            return self._answers[name]
        if from_gpu and name == "numpy" and not kwargs.get("force") and not is_framework(caller):
            raise TypeError(
                "a tensor on cuda:0 cannot be converted to numpy: call .cpu() on it first"
            )
        if name == "is_pinned":
            unemulated.refuse("pinned memory")
        if name == "pin_memory":
            return args[0].clone()
        if name in ("cuda", "cpu", "to") and isinstance(args[0], self._torch.Tensor):
            return self._move(name, args[0], args[1:], kwargs)
        to_gpu = self._retarget(function, kwargs, from_gpu)
        if to_gpu and _RANDOM.match(name):
            unemulated.doubt("CUDA's random numbers")
        result = function(*args, **kwargs)
        if to_gpu:
            self._on_gpu.update(
                storage for storage in self._storages([result]) if storage not in inputs
            )
        return result

    def _retarget(self, function: Any, kwargs: dict[str, Any], from_gpu: bool) -> bool:
        """Points a call at the CPU, and returns whether its results are meant to be on the GPU."""
        kwargs.pop("pin_memory", None)
        device, defaults = kwargs.get("device"), sys.modules.get("torch.utils._device")
        if device is None and defaults and function in defaults._device_constructors():
            device = defaults.CURRENT_DEVICE
        if means_gpu(device):
            kwargs["device"] = "cpu"
            return True
        return from_gpu and device is None

    def _move(self, name: str, tensor: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        was_on_gpu = self._is_on_gpu(tensor)
        if name != "to":
            to_gpu = name == "cuda" and means_gpu(kwargs.get("device", [*args, None][0]) or "cuda")
            moved = tensor
        elif args and isinstance(args[0], self._torch.Tensor):
            to_gpu, moved = self._is_on_gpu(args[0]), tensor.to(*args, **kwargs)
        else:
            is_positional = args and not isinstance(args[0], self._torch.dtype)
            device = args[0] if is_positional else kwargs.get("device")
            to_gpu = was_on_gpu if device is None else means_gpu(device)
            if to_gpu and is_positional and device is not None:
                args = ("cpu", *args[1:])
            elif to_gpu and device is not None:
                kwargs["device"] = "cpu"
            moved = tensor.to(*args, **kwargs)
        if moved is tensor and to_gpu != was_on_gpu:
            moved = tensor.clone()
        if to_gpu:
            self._on_gpu.update(self._storages([moved]))
        return moved

    def _is_on_gpu(self, tensor: Any) -> bool:
        return any(storage in self._on_gpu for storage in self._storages([tensor]))

    def _storages(self, values: Any) -> Iterator[object]:
        for value in values:
            if isinstance(value, self._torch.Tensor):
                storage = None
                with contextlib.suppress(RuntimeError), self._torch._C.DisableTorchFunction():
                    storage = value.untyped_storage()  # Sparse and batched tensors have none.
                if storage is not None:
                    yield storage
            elif isinstance(value, (list, tuple)) and not _holds_numbers(value):
                yield from self._storages(value)


def _holds_numbers(values: Sequence[object]) -> bool:
    """A long list of data need not be searched for tensors."""
    return not values or isinstance(values[0], (int, float))
