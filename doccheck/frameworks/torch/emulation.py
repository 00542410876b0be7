"""An emulated GPU: the simple calls of `torch.cuda` answer as for a real one; the rest refuse."""

from __future__ import annotations

import contextlib
import functools
import importlib
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

from .. import unemulated
from ..after_import import when_imported
from . import streams
from .placement import GPU_COUNT, OWN_GPU, Placement, is_framework, means_gpu

_Function = Callable[..., object]
# What cannot be emulated, each with a pattern for its names in `torch.cuda`.
_REFUSED = {
    "the handles of CUDA streams and events": r"External|external",
    "CUDA memory statistics": r"[mM]em|caching_allocator",
    "CUDA graphs": r"[gG]raph",
    "CUDA's random numbers": r"rng_state",
    "CUDA device properties": r"^get_(device|arch|gencode)|utilization|temperature|power_draw"
    r"|clock_rate|peer",
}
_MAKE_GROUPS = ("init_process_group", "new_group", "new_subgroups", "new_subgroups_by_enumeration")


def install() -> None:
    torch = importlib.import_module("torch")
    unemulated.start()
    _patch_triton()
    _patch_accelerator(torch)
    _patch_cuda(torch)
    _patch_autocast(torch)
    _patch_distributed(torch)
    Placement(torch).enter()


def _refusal(what: str) -> _Function:
    return lambda *arguments, **options: unemulated.refuse(what)


def _select(device: object = None) -> None:
    means_gpu(device)


def _patch_cuda(torch: Any) -> None:
    cuda = torch.cuda
    stand_ins: dict[str, _Function] = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda *arguments, **options: True,
        "device_count": lambda: GPU_COUNT,
        "current_device": lambda: OWN_GPU,
        "set_device": _select,
        "synchronize": _select,
        "device": lambda device: contextlib.nullcontext(means_gpu(device)),
        **dict.fromkeys(("init", "empty_cache", "ipc_collect"), lambda: None),
        "current_stream": streams.current_stream,
        "default_stream": streams.default_stream,
        "set_stream": streams.set_stream,
        **dict.fromkeys(("stream", "StreamContext"), streams.using),
        "is_current_stream_capturing": lambda: False,
    }
    for name, value in list(vars(cuda).items()):
        what = next((what for what, pattern in _REFUSED.items() if re.search(pattern, name)), None)
        if what and not name.startswith("_") and callable(value):
            stand_ins[name] = _refusal(what)
        elif re.fullmatch(r"[A-Z]\w+Tensor", name) and hasattr(torch, name):
            stand_ins[name] = functools.partial(
                lambda kind, *sizes: kind(*sizes).cuda(), getattr(torch, name)
            )
    _put_in(cuda, stand_ins)
    for name, kind in (("Stream", streams.Stream), ("Event", streams.Event)):
        setattr(cuda, name, _outside_framework(getattr(cuda, name), kind, kind))
        if real := getattr(torch, name, None):
            setattr(torch, name, _outside_framework(real, streams.on_gpu_only(real, kind), kind))
    # No memory is ever reused early, so there is nothing to record.
    _put_in(
        torch.Tensor,
        {"record_stream": lambda tensor, stream: streams.current_stream().wait_stream(stream)},
    )


def _patch_accelerator(torch: Any) -> None:
    stand_ins: dict[str, _Function] = {
        "is_available": lambda: True,
        "device_count": lambda: GPU_COUNT,
        "current_accelerator": lambda check_available=False: torch.device("cuda"),
        **dict.fromkeys(("current_device_index", "current_device_idx"), lambda: OWN_GPU),
        **dict.fromkeys(("set_device_index", "set_device_idx", "synchronize"), _select),
        "device_index": lambda device: contextlib.nullcontext(means_gpu(device)),
        "current_stream": streams.current_stream,
        "set_stream": streams.set_stream,
        "empty_cache": lambda: None,
    }
    accelerator = getattr(torch, "accelerator", None)
    for name in dir(accelerator):
        if re.search("memory_|_memory", name):
            stand_ins[name] = _refusal("CUDA memory statistics")
    _put_in(accelerator, stand_ins)


def _put_in(holder: object, stand_ins: dict[str, _Function]) -> None:
    """A name that this release of torch lacks stays missing."""
    for name, stand_in in stand_ins.items():
        if hasattr(holder, name):
            setattr(holder, name, _outside_framework(getattr(holder, name), stand_in))


def _outside_framework(real: Any, stand_in: _Function, *kinds: type) -> object:
    """Calls `real` for torch itself, and `stand_in` for others. `kinds` are the latter's types."""

    def call(*arguments: object, **options: object) -> object:
        return (real if is_framework(sys._getframe(1)) else stand_in)(*arguments, **options)

    if not isinstance(real, type):
        return functools.wraps(real)(call)

    # A class stays a class, for isinstance, for subclasses and for `Stream | None`.
    class StandIn(type):
        def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, object]) -> Any:
            if not bases:
                return super().__new__(cls, name, bases, namespace)
            base = real if is_framework(sys._getframe(1)) or not kinds else kinds[0]
            return type(
                name, tuple(base if isinstance(given, cls) else given for given in bases), namespace
            )

        def __call__(cls, *arguments: object, **options: object) -> object:
            return (real if is_framework(sys._getframe(1)) else stand_in)(*arguments, **options)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, (real, *kinds))

        def __subclasscheck__(cls, other: type) -> bool:
            return issubclass(getattr(other, "__wrapped__", other), (real, *kinds))

        def __getattr__(cls, name: str) -> object:
            return getattr(real, name)

    return StandIn(real.__name__, (), {"__module__": real.__module__, "__wrapped__": real})


def _patch_autocast(torch: Any) -> None:
    autocast, scaler = torch.amp.autocast.__init__, torch.amp.GradScaler.__init__

    def autocast_on_cpu(
        self: object, device_type: str, dtype: object = None, *rest: object, **options: object
    ) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.float16
        autocast(self, device_type, dtype, *rest, **options)

    def scaler_on_cpu(self: object, device: str = "cuda", *rest: object, **options: object) -> None:
        scaler(self, "cpu" if device == "cuda" else device, *rest, **options)

    torch.amp.autocast.__init__, torch.amp.GradScaler.__init__ = autocast_on_cpu, scaler_on_cpu
    devices: set[str] = set()
    for holder in (torch.library, torch.library.CustomOpDef):
        if register := getattr(holder, "register_autocast", None):
            _put_in(
                holder,
                {"register_autocast": functools.partial(_register_on_cpu, register, devices)},
            )


def _register_on_cpu(
    register: _Function,
    devices: set[str],
    op: object,
    device_type: str,
    *rest: object,
    **options: object,
) -> object:
    """Autocast runs on the CPU, so a rule for CUDA goes there. `devices` have had one so far."""
    devices.add(device_type)
    if {"cpu", "cuda"} <= devices:
        unemulated.refuse("autocast rules for both CUDA and the CPU")
    return register(op, "cpu" if device_type == "cuda" else device_type, *rest, **options)


def _patch_distributed(torch: Any) -> None:
    """Puts gloo in the place of NCCL."""
    dist = getattr(torch, "distributed", None)
    for name in _MAKE_GROUPS:
        if hasattr(dist, name):
            setattr(dist, name, _on_gloo(getattr(dist, name)))


def _on_gloo(real: _Function) -> _Function:
    @functools.wraps(real)
    def make(*arguments: object, **options: object) -> object:
        call = inspect.signature(real).bind(*arguments, **options)
        # A backend may be given for each device, as in "cpu:gloo,cuda:nccl".
        parts = str(call.arguments.get("backend")).lower().split(",")
        if any(part.rpartition(":")[2] == "nccl" or part.startswith("cuda:") for part in parts):
            call.arguments["backend"] = "gloo"
            call.arguments.pop("pg_options", None)
        call.arguments.pop("device_id", None)
        return real(*call.args, **call.kwargs)

    return make


def _patch_triton() -> None:
    """Its interpreter quotes the annotation `"tl.constexpr"` a second time, and so loses it."""

    def patch(jit: Any) -> None:
        if normalize := getattr(jit, "_normalize_ty", None):
            jit._normalize_ty = lambda kind: normalize(
                kind.strip("'\"") if isinstance(kind, str) else kind
            )

    when_imported("triton.runtime.jit", patch)
