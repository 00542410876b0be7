"""Runs torch's CUDA code on the CPU.

Placement is mapped by a `TorchFunctionMode`, and the simple `torch.cuda` calls answer as a machine with one GPU
would. Anything else that CUDA is needed for is noted, so that the example is skipped instead of judged.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import re
import sys
from collections.abc import Callable
from typing import Any

from .channel import Message

_UNEMULATED = {
    "CUDA streams": r"Stream|stream",
    "CUDA events": r"Event",
    "CUDA memory statistics": r"mem|Mem|caching_allocator",
    "CUDA graphs": r"[gG]raph",
    "CUDA's random numbers": r"rng_state",
    "CUDA device properties": r"^get_(device|arch|gencode)|utilization|temperature|power_draw|clock_rate|peer",
}
_NEEDS_CUDA = re.compile(
    r"not compiled with CUDA|no NVIDIA driver|No CUDA GPUs|CUDA (is )?not available|ATen_cuda|not linked with support"
    r"|'(Sparse\w*)?CPU' backend|dummy base class|has no attribute '_(cuda|cudnn|cudart|nccl)|NCCL|[pP]in(ned|_)? ?memory"
    r"|(only|must|expected|requires?|needs?)\b[^.\n]*\b(CUDA|cuda|GPU)\b|\b(CUDA|cuda)\b[^.\n]*\b(only|required)"
    r"|not (implemented|supported) (for|on) (CPU|cpu|'(Half|BFloat16)')|Cannot access accelerator|active drivers"
)
# Reading these tells where a tensor is, and on the stand-in the answer is wrong.
_PLACEMENT_QUERIES = ("is_cuda", "is_cpu", "get_device")
_RANDOM = re.compile(r"rand|normal|uniform_|bernoulli|multinomial|poisson|dropout|exponential_|cauchy_|geometric_")

_installed = False
_unemulated: str | None = None
_doubt: str | None = None


class CannotEmulate(BaseException):
    """Not an Exception, so that a broad `except` in the example does not carry on with wrong results."""


def report() -> Message:
    """What could not be emulated so far, and what could make output differ from a real GPU's."""
    return {"unemulated": _unemulated, "doubt": _doubt} if _installed else {}


def note_failure(error: BaseException) -> None:
    global _unemulated
    if _installed and not isinstance(error, (NameError, SyntaxError)) and _NEEDS_CUDA.search(str(error)):
        _unemulated = _unemulated or "a CUDA-only kernel or library"


def install() -> None:
    global _installed
    torch = importlib.import_module("torch")
    _installed = True
    _patch_cuda(torch)
    _patch_autocast(torch)
    _placement_mode(torch).__enter__()


def _refuse(what: str) -> None:
    global _unemulated
    _unemulated = _unemulated or what
    raise CannotEmulate(what)


def _note_doubt(what: str) -> None:
    global _doubt
    _doubt = _doubt or what


def _patch_cuda(torch: Any) -> None:
    cuda = torch.cuda

    def only_first(device: Any = None) -> None:
        _on_cpu(torch, device)

    def scope(device: Any) -> contextlib.AbstractContextManager[None]:
        only_first(device)
        return contextlib.nullcontext()

    for name, value in list(vars(cuda).items()):
        what = next((what for what, pattern in _UNEMULATED.items() if re.search(pattern, name)), None)
        if what and name[0] != "_" and callable(value) and name != "is_current_stream_capturing":
            if isinstance(value, type):
                value.__new__ = staticmethod(lambda *arguments, what=what, **options: _refuse(what))  # type: ignore[assignment]
            else:
                setattr(cuda, name, _for_callers_outside_torch(value, lambda *a, what=what, **k: _refuse(what)))
    answers: dict[str, Callable[..., object]] = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda *arguments, **options: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "set_device": only_first,
        "synchronize": only_first,
        "device": scope,
        **dict.fromkeys(("init", "empty_cache", "ipc_collect"), lambda: None),
    }
    for name, answer in answers.items():
        setattr(cuda, name, _for_callers_outside_torch(getattr(cuda, name), answer))
    for name in [name for name in vars(cuda) if name.endswith("Tensor") and hasattr(torch, name)]:
        setattr(cuda, name, getattr(torch, name))
    # These two start CUDA while their arguments are parsed, before any mode sees the call.
    cuda._lazy_init = lambda: None
    parse_to = torch._C._nn._parse_to
    torch._C._nn._parse_to = lambda *a, **k: (lambda d, *rest: (_on_cpu(torch, d), *rest))(*parse_to(*a, **k))


def _for_callers_outside_torch(real: Callable[..., object], stand_in: Callable[..., object]) -> Callable[..., object]:
    """torch's own code keeps getting the truth, or it would go on to use the GPU that it was promised."""

    @functools.wraps(real, updated=())
    def choose(*arguments: object, **options: object) -> object:
        caller = sys._getframe(1)
        inside = caller.f_globals.get("__name__", "").partition(".")[0] == "torch"
        return (real if inside and caller.f_code.co_filename != "<example>" else stand_in)(*arguments, **options)

    return choose


def _patch_autocast(torch: Any) -> None:
    autocast, scaler = torch.amp.autocast.__init__, torch.amp.GradScaler.__init__

    def on_cpu(self: object, device_type: str, dtype: Any = None, *arguments: object, **options: object) -> None:
        if device_type == "cuda":
            device_type, dtype = "cpu", dtype or torch.float16
        autocast(self, device_type, dtype, *arguments, **options)

    def scaler_on_cpu(self: object, device: str = "cuda", *arguments: object, **options: object) -> None:
        scaler(self, "cpu" if device == "cuda" else device, *arguments, **options)

    torch.amp.autocast.__init__, torch.amp.GradScaler.__init__ = on_cpu, scaler_on_cpu


def _on_cpu(torch: Any, device: Any) -> Any:
    """The CPU for the first GPU; any other device as it is."""
    name = f"cuda:{device}" if type(device) is int else str(device) if isinstance(device, (str, torch.device)) else ""
    if not re.fullmatch(r"cuda(:\d+)?", name):
        return device
    if name not in ("cuda", "cuda:0"):
        _refuse("a second GPU")
    return torch.device("cpu")


def _placement_mode(torch: Any) -> Any:
    def dispatch(self: object, function: Any, types: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        if name in _PLACEMENT_QUERIES or (name == "device" and _is_example(sys._getframe(1))):
            _note_doubt("output that may depend on where a tensor is") if _is_example(sys._getframe(1)) else None
        if function is torch.device:
            return function(*args, **kwargs)
        if name == "record_stream":
            _refuse("CUDA streams")
        if name in ("cuda", "pin_memory"):
            _on_cpu(torch, kwargs.get("device", [*args, None][1]))
            return args[0].clone()
        kwargs.pop("pin_memory", None)
        if "device" in kwargs:
            kwargs["device"] = _on_cpu(torch, kwargs["device"])
        if name == "to" and len(args) > 1:
            args = (args[0], _on_cpu(torch, args[1]), *args[2:])
        if _RANDOM.match(name):
            _note_doubt("CUDA's random numbers")
        return function(*args, **kwargs)

    return type("OnCpu", (torch.overrides.TorchFunctionMode,), {"__torch_function__": dispatch})()


def _is_example(frame: Any) -> bool:
    return bool(frame.f_code.co_filename == "<example>")
