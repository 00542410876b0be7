"""An emulated GPU: the simple calls of `torch.cuda` answer as for a real one; the rest refuse.

This module imports torch, so only a worker that emulates may import it.
"""

from __future__ import annotations

import importlib
import inspect
import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import partial, wraps
from types import FrameType
from typing import Any

from .. import unemulated
from ..after_import import when_imported

torch: Any = importlib.import_module("torch")

_Function = Callable[..., Any]
# On several ranks, each has the GPU of its number.
_OWN_GPU, _GPU_COUNT = map(int, os.environ.get("DOCCHECK_RANK", "0/1").split("/"))
_DEVICE = torch.device("cuda", _OWN_GPU)
# What a tensor that is meant to be on the GPU says about its place.
_ANSWERS = {"is_cuda": True, "is_cpu": False, "get_device": _OWN_GPU, "device": _DEVICE}
_RANDOM = re.compile(
    r"rand|normal|uniform_|bernoulli|multinomial|poisson|\w*dropout|exponential_|cauchy_|geometric_"
)
_HANDLES = "the handles of CUDA streams and events"
# What cannot be emulated, each with a pattern for its names in `torch.cuda` and `accelerator`.
_REFUSED = {
    _HANDLES: r"External|external",
    "CUDA memory statistics": r"[mM]em|caching_allocator",
    "CUDA graphs": r"[gG]raph",
    "CUDA's random numbers": r"rng_state",
    "CUDA device properties": r"^get_(device|arch|gencode)|utilization|temperature|power_draw"
    r"|clock_rate|peer",
}
_MAKE_GROUPS = ("init_process_group", "new_group", "new_subgroups", "new_subgroups_by_enumeration")
# Tensors are tracked by their storage, because views, parameters and `.data` share it.
_on_gpu: weakref.WeakSet[object] = weakref.WeakSet()
_of_thread = threading.local()


def install() -> None:
    unemulated.is_emulating = True
    when_imported("triton.runtime.jit", _patch_triton)
    _patch_devices()
    _patch_autocast()
    for name in _MAKE_GROUPS:
        if real := getattr(getattr(torch, "distributed", None), name, None):
            setattr(torch.distributed, name, _adapted(real, _use_gloo))
    _OnCpu().__enter__()


def _is_framework(frame: FrameType) -> bool:
    """Whether the caller is torch or Triton, which would try to use a GPU that they saw."""
    while frame.f_code.co_name == "__torch_function__" and frame.f_back:
        frame = frame.f_back  # Another mode, passing a call on.
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    return package in ("torch", "triton") and not frame.f_code.co_filename.startswith("<example")


def _means_gpu(device: object) -> bool:
    """Refuses any GPU but the emulated one."""
    if type(device).__name__ not in ("int", "str", "device"):
        return False
    name = f"cuda:{device}" if isinstance(device, int) else str(device)
    if re.fullmatch(r"cuda:\d+", name) and name != f"cuda:{_OWN_GPU}":
        unemulated.refuse("a second GPU")
    return name in ("cuda", f"cuda:{_OWN_GPU}")


def _select(device: object = None) -> None:
    """There is nothing to select or wait for, but a second GPU is refused."""
    _means_gpu(device)


def _refusal(what: str) -> _Function:
    return lambda *arguments, **options: unemulated.refuse(what)


def _patch_devices() -> None:
    """`torch.cuda` and `torch.accelerator` each have some of these names, by their release."""
    stand_ins: dict[str, _Function] = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda *arguments, **options: True,
        "device_count": lambda: _GPU_COUNT,
        "current_accelerator": lambda check_available=False: torch.device("cuda"),
        "current_device": lambda: _OWN_GPU,
        **dict.fromkeys(("current_device_index", "current_device_idx"), lambda: _OWN_GPU),
        **dict.fromkeys(("set_device", "set_device_index", "set_device_idx"), _select),
        "synchronize": _select,
        **dict.fromkeys(("device", "device_index"), lambda device: nullcontext(_means_gpu(device))),
        **dict.fromkeys(("init", "empty_cache", "ipc_collect"), lambda: None),
        "current_stream": _current_stream,
        "default_stream": _default_stream,
        "set_stream": _set_stream,
        **dict.fromkeys(("stream", "StreamContext"), _using_stream),
        "is_current_stream_capturing": lambda: False,
    }
    for module in filter(None, (torch.cuda, getattr(torch, "accelerator", None))):
        for name, value in list(vars(module).items()):
            refused = [what for what, pattern in _REFUSED.items() if re.search(pattern, name)]
            if refused and not name.startswith("_") and callable(value):
                _put_in(module, name, _refusal(refused[0]))
            elif re.fullmatch(r"[A-Z]\w+Tensor", name) and hasattr(torch, name):
                make = partial(lambda kind, *sizes: kind(*sizes).cuda(), getattr(torch, name))
                _put_in(module, name, make)
            elif name in stand_ins:
                _put_in(module, name, stand_ins[name])
    for kind in (Stream, Event):
        _put_in(torch.cuda, kind.__name__, kind, kind)
        if real := getattr(torch, kind.__name__, None):
            _put_in(torch, kind.__name__, partial(_on_any_device, real, kind), kind)
    # No memory is ever reused early, so there is nothing to record.
    _put_in(torch.Tensor, "record_stream", lambda tensor, stream: _DEFAULT.wait_stream(stream))


def _put_in(holder: object, name: str, stand_in: _Function, *kinds: type) -> None:
    """Replaces a callable for all but torch itself. `kinds` are the types that `stand_in` makes."""
    real = getattr(holder, name)

    def call(*arguments: object, **options: object) -> object:
        return (real if _is_framework(sys._getframe(1)) else stand_in)(*arguments, **options)

    if not isinstance(real, type):
        setattr(holder, name, wraps(real)(call))
        return

    # A class stays a class, for isinstance, for subclasses and for `Stream | None`.
    class StandIn(type):
        __call__ = staticmethod(call)

        def __new__(cls, name: str, bases: tuple[type, ...], namespace: dict[str, object]) -> Any:
            if not bases:
                return super().__new__(cls, name, bases, namespace)
            base = real if _is_framework(sys._getframe(1)) or not kinds else kinds[0]
            return type(
                name, tuple(base if isinstance(given, cls) else given for given in bases), namespace
            )

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, (real, *kinds))

        def __subclasscheck__(cls, other: type) -> bool:
            return issubclass(getattr(other, "__wrapped__", other), (real, *kinds))

        def __getattr__(cls, name: str) -> object:
            return getattr(real, name)

    members = {"__module__": real.__module__, "__wrapped__": real}
    setattr(holder, name, StandIn(real.__name__, (), members))


def _adapted(real: _Function, change: Callable[[dict[str, Any]], None]) -> _Function:
    """A function that lets `change` edit its arguments, by their names, and then calls `real`."""

    @wraps(real)
    def adapted(*arguments: object, **options: object) -> object:
        call = inspect.signature(real).bind(*arguments, **options)
        change(call.arguments)
        return real(*call.args, **call.kwargs)

    return adapted


def _patch_autocast() -> None:
    """Autocast runs on the CPU, so the scaler and the rules for CUDA go there too."""
    devices_with_rules = set()

    def cast_on_cpu(given: dict[str, Any]) -> None:
        if given["device_type"] == "cuda":
            given.update(device_type="cpu", dtype=given.get("dtype") or torch.float16)

    def scale_on_cpu(given: dict[str, Any]) -> None:
        if given.get("device", "cuda") == "cuda":
            given["device"] = "cpu"

    def register_on_cpu(given: dict[str, Any]) -> None:
        devices_with_rules.add(given["device_type"])
        if {"cpu", "cuda"} <= devices_with_rules:
            unemulated.refuse("autocast rules for both CUDA and the CPU")
        if given["device_type"] == "cuda":
            given["device_type"] = "cpu"

    torch.amp.autocast.__init__ = _adapted(torch.amp.autocast.__init__, cast_on_cpu)
    torch.amp.GradScaler.__init__ = _adapted(torch.amp.GradScaler.__init__, scale_on_cpu)
    for holder in (torch.library, torch.library.CustomOpDef):
        if register := getattr(holder, "register_autocast", None):
            _put_in(holder, "register_autocast", _adapted(register, register_on_cpu))


def _use_gloo(given: dict[str, Any]) -> None:
    """Puts gloo in the place of NCCL. Each device may have its backend: "cpu:gloo,cuda:nccl"."""
    parts = str(given.get("backend")).lower().split(",")
    if any(part.rpartition(":")[2] == "nccl" or part.startswith("cuda:") for part in parts):
        given["backend"] = "gloo"
        given.pop("pg_options", None)
    given.pop("device_id", None)


def _patch_triton(jit: Any) -> None:
    """Its interpreter quotes the annotation `"tl.constexpr"` a second time, and so loses it."""
    if normalize := getattr(jit, "_normalize_ty", None):
        jit._normalize_ty = lambda kind: normalize(
            kind.strip("'\"") if isinstance(kind, str) else kind
        )


class _OnCpu(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Runs each call of torch on the CPU, and notes which tensors are meant to be on the GPU."""

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = ()
    ) -> Any:
        kwargs = dict(kwargs or ())
        name = getattr(function, "__name__", "")
        name = getattr(function.__self__, "__name__", "") if name == "__get__" else name
        if function is torch.device or name == "_parse_to":
            return function(*args, **kwargs)
        inputs = list(_storages([args, list(kwargs.values())]))
        from_gpu = any(storage in _on_gpu for storage in inputs)
        acts_as_gpu = from_gpu and not _is_framework(sys._getframe(1))
        if acts_as_gpu and name in _ANSWERS:
            return _ANSWERS[name]
        if acts_as_gpu and name == "numpy" and not kwargs.get("force"):
            raise TypeError(
                "a tensor on cuda:0 cannot be converted to numpy: call .cpu() on it first"
            )
        if name == "is_pinned":
            unemulated.refuse("pinned memory")
        if name == "pin_memory":
            return args[0].clone()
        if name in ("cuda", "cpu", "to") and isinstance(args[0], torch.Tensor):
            return _move(name, args[0], args[1:], kwargs)
        kwargs.pop("pin_memory", None)
        device, defaults = kwargs.get("device"), sys.modules.get("torch.utils._device")
        if device is None and defaults and function in defaults._device_constructors():
            device = defaults.CURRENT_DEVICE
        if not (from_gpu if device is None else _means_gpu(device)):
            return function(*args, **kwargs)
        if _RANDOM.match(name):
            unemulated.doubt("CUDA's random numbers")
        result = function(*args, **(kwargs if device is None else {**kwargs, "device": "cpu"}))
        _on_gpu.update(storage for storage in _storages([result]) if storage not in inputs)
        return result


def _move(name: str, tensor: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """`cuda`, `cpu` and `to`. A tensor that changes its device is copied."""
    is_positional = args and not isinstance(args[0], torch.dtype)
    target = args[0] if is_positional else kwargs.get("device")
    if _means_gpu(target) and is_positional:
        args = ("cpu", *args[1:])
    elif _means_gpu(target):
        kwargs["device"] = "cpu"
    if target is None:  # `to` then keeps the device, and the other two are named after theirs.
        target = tensor if name == "to" else name
    to_gpu = _is_on_gpu(target) if isinstance(target, torch.Tensor) else _means_gpu(target)
    moved = tensor.to(*args, **kwargs) if name == "to" else tensor
    if moved is tensor and to_gpu != _is_on_gpu(tensor):
        moved = tensor.clone()
    if to_gpu:
        _on_gpu.update(_storages([moved]))
    return moved


def _is_on_gpu(tensor: Any) -> bool:
    return any(storage in _on_gpu for storage in _storages([tensor]))


def _storages(values: Any) -> Iterator[object]:
    for value in values:
        if isinstance(value, torch.Tensor):
            with suppress(RuntimeError):  # Sparse and batched tensors have none.
                with torch._C.DisableTorchFunction():
                    storage = value.untyped_storage()
                yield storage
        # A long list of numbers need not be searched for tensors.
        elif isinstance(value, (list, tuple)) and value and not isinstance(value[0], (int, float)):
            yield from _storages(value)


class _StreamOrEvent:
    """What the stand-ins for streams and events share. They refuse what torch refuses.

    A CPU does all work at once and in order. So they never wait, and cannot show that an example
    lacks a synchronisation.
    """

    device = _DEVICE

    def synchronize(self) -> None:
        """All work is done already."""

    def query(self) -> bool:
        unemulated.doubt("work that is still queued on a stream", is_lasting=False)
        return True

    def __repr__(self) -> str:
        unemulated.doubt(_HANDLES, is_lasting=False)
        return f"<emulated CUDA {type(self).__name__}>"


class Stream(_StreamOrEvent):
    """`torch.cuda.Stream`, and `torch.Stream` on a GPU."""

    device_index = _OWN_GPU
    cuda_stream = native_handle = stream_id = property(_refusal(_HANDLES))
    priority_range = property(_refusal("CUDA device properties"))

    def __init__(self, device: object = None, priority: int = 0) -> None:
        _require_gpu(device)
        self.priority = priority
        self._outer: list[Stream] = []

    def __enter__(self) -> Stream:
        self._outer.append(_current_stream())
        _set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        _set_stream(self._outer.pop())

    def is_capturing(self) -> bool:
        return False

    def record_event(self, event: Any = None) -> Any:
        event = Event() if event is None else _checked(event, Event)
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        _checked(event, Event)

    def wait_stream(self, stream: Stream) -> None:
        _checked(stream, Stream)


class Event(_StreamOrEvent):
    """`torch.cuda.Event`, and `torch.Event` on a GPU."""

    cuda_event = event_id = ipc_handle = property(_refusal(_HANDLES))

    def __init__(
        self,
        enable_timing: bool = False,
        blocking: bool = False,
        interprocess: bool = False,
        external: bool = False,
    ) -> None:
        self._is_timed = enable_timing
        self._recorded: float | None = None

    def record(self, stream: Stream | None = None) -> None:
        self.wait(stream)
        self._recorded = time.perf_counter()

    def wait(self, stream: Stream | None = None) -> None:
        if stream is not None:
            _checked(stream, Stream)

    def elapsed_time(self, end_event: Event) -> float:
        _checked(end_event, Event)
        if not (self._is_timed and end_event._is_timed):
            raise ValueError(
                "elapsed_time needs two events that were both created with enable_timing=True"
            )
        if self._recorded is None or end_event._recorded is None:
            raise ValueError("elapsed_time needs two events that have both been recorded")
        unemulated.doubt("the time that a GPU takes")
        return (end_event._recorded - self._recorded) * 1000


def _checked(value: object, kind: type) -> Any:
    if not isinstance(value, kind):
        raise TypeError(f"expected a {kind.__name__}, but got {type(value).__name__}")
    return value


def _require_gpu(device: object) -> None:
    if not (device is None or device == -1 or _means_gpu(device)):
        raise ValueError(f"{device} is not a GPU")


def _default_stream(device: object = None) -> Stream:
    _require_gpu(device)
    return _DEFAULT


def _current_stream(device: object = None) -> Stream:
    return getattr(_of_thread, "stream", _default_stream(device))


def _set_stream(stream: Stream | None) -> None:
    if stream is not None:
        _of_thread.stream = _checked(stream, Stream)


def _using_stream(stream: Stream | None) -> object:
    return nullcontext() if stream is None else _checked(stream, Stream)


def _on_any_device(
    real: _Function, stand_in: _Function, device: object = None, *rest: object, **options: object
) -> object:
    """`torch.Stream` and `torch.Event` take any device, and by default the GPU."""
    if rest or "stream_id" in options or not (device is None or _means_gpu(device)):
        return real(*([] if device is None else [device]), *rest, **options)
    return stand_in(**options)


_DEFAULT = Stream()
