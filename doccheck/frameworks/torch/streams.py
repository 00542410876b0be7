"""Stand-ins for CUDA's streams and events. They refuse what torch refuses.

A CPU does all work at once and in order. So they never wait, and cannot show that an example lacks
a synchronisation.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from .. import unemulated
from .placement import OWN_GPU, means_gpu

_Kind = TypeVar("_Kind")
_of_thread = threading.local()


def _checked(value: object, kind: type[_Kind]) -> _Kind:
    if not isinstance(value, kind):
        raise TypeError(f"expected a {kind.__name__}, but got {type(value).__name__}")
    return value


def _refusing(what: str) -> Any:
    return property(lambda self: unemulated.refuse(what))


class _OnGpu:
    @property
    def device(self) -> object:
        return sys.modules["torch"].device("cuda", OWN_GPU)

    def synchronize(self) -> None:
        """All work is done already."""

    def query(self) -> bool:
        unemulated.doubt("work that is still queued on a stream", is_lasting=False)
        return True

    def __repr__(self) -> str:
        unemulated.doubt("the handles of CUDA streams and events", is_lasting=False)
        return f"<emulated CUDA {type(self).__name__}>"


class Stream(_OnGpu):
    """`torch.cuda.Stream`, and `torch.Stream` on a GPU."""

    device_index = OWN_GPU
    cuda_stream = native_handle = stream_id = _refusing("the handles of CUDA streams and events")
    priority_range = _refusing("CUDA device properties")

    def __init__(self, device: object = None, priority: int = 0) -> None:
        _require_gpu(device)
        self.priority = priority
        self._outer: list[Stream] = []

    def __enter__(self) -> Stream:
        self._outer.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *error: object) -> None:
        set_stream(self._outer.pop())

    def is_capturing(self) -> bool:
        return False

    def record_event(self, event: Event | None = None) -> Event:
        event = Event() if event is None else _checked(event, Event)
        event.record(self)
        return event

    def wait_event(self, event: Event) -> None:
        _checked(event, Event)

    def wait_stream(self, stream: Stream) -> None:
        _checked(stream, Stream)


class Event(_OnGpu):
    """`torch.cuda.Event`, and `torch.Event` on a GPU."""

    cuda_event = event_id = ipc_handle = _refusing("the handles of CUDA streams and events")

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
        end = _checked(end_event, Event)
        if not (self._is_timed and end._is_timed):
            raise ValueError(
                "elapsed_time needs two events that were both created with enable_timing=True"
            )
        if self._recorded is None or end._recorded is None:
            raise ValueError("elapsed_time needs two events that have both been recorded")
        unemulated.doubt("the time that a GPU takes")
        return (end._recorded - self._recorded) * 1000


def _require_gpu(device: object) -> None:
    if not (device is None or device == -1 or means_gpu(device)):
        raise ValueError(f"{device} is not a GPU")


def default_stream(device: object = None) -> Stream:
    _require_gpu(device)
    return _DEFAULT


def current_stream(device: object = None) -> Stream:
    return getattr(_of_thread, "stream", default_stream(device))


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        _of_thread.stream = _checked(stream, Stream)


def using(stream: Stream | None) -> contextlib.AbstractContextManager[object]:
    """`torch.cuda.stream`."""
    return contextlib.nullcontext() if stream is None else _checked(stream, Stream)


def on_gpu_only(
    real: Callable[..., object], stand_in: Callable[..., object]
) -> Callable[..., object]:
    """For `torch.Stream` and `torch.Event`, which take any device, and by default the GPU."""

    def make(device: object = None, *arguments: object, **options: object) -> object:
        if arguments or "stream_id" in options or not (device is None or means_gpu(device)):
            return real(*([] if device is None else [device]), *arguments, **options)
        return stand_in(**options)

    return make


_DEFAULT = Stream()
