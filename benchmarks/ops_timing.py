"""Timing for the op benchmarks: contenders take turns, and so share the load and the allocator."""

import argparse
import ctypes
import itertools
import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable

import torch

Step = Callable[[], object]

# A sample repeats a short call until it has run for about this long.
SAMPLE_SECONDS = 0.01
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_clock = time.perf_counter


def add_cpu_time_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="for a busy machine: one thread, timed by its CPU time",
    )


def use_cpu_time() -> None:
    """Count only this process's time, on one thread: a second would spin while it waits."""
    global _clock
    _clock = time.process_time
    torch.set_num_threads(1)


def pool_malloc() -> bool:
    """Make glibc keep freed memory. Otherwise the page faults of large tensors get timed."""
    if platform.libc_ver()[0] != "glibc":
        return False
    mallopt = ctypes.CDLL(None).mallopt
    return bool(mallopt(_M_MMAP_MAX, 0) and mallopt(_M_TRIM_THRESHOLD, -1))


def seconds_per_call(step: Step, calls: int, device: str) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = _clock()
    for _ in range(calls):
        step()
    synchronize()
    return (_clock() - start) / calls


def take_turns(steps: dict[str, Step], rounds: int, device: str = "cpu") -> dict[str, list[float]]:
    """Return the seconds of each step in each round. Every other round reverses the order."""
    for step in steps.values():
        step()
    calls = {
        name: 1 + int(SAMPLE_SECONDS / seconds_per_call(step, 1, device))
        for name, step in steps.items()
    }
    samples: dict[str, list[float]] = {name: [] for name in steps}
    for index in range(rounds):
        for name in reversed(steps) if index % 2 else steps:
            samples[name].append(seconds_per_call(steps[name], calls[name], device))
    return samples


def ratios(samples: dict[str, list[float]], first: str, second: str) -> list[float]:
    return [a / b for a, b in zip(samples[first], samples[second], strict=True)]


def median_ratio(samples: dict[str, list[float]], first: str, second: str) -> float:
    return statistics.median(ratios(samples, first, second))


def as_graph_replay(step: Step) -> Step:
    """Capture a step in a CUDA graph. Its replay takes no host time."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()
    return graph.replay


def peak_bytes(step: Step, device: str) -> int:
    """Return the most tensor memory that a step holds at once, beyond its inputs."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return torch.cuda.max_memory_allocated() - before
    os.environ.setdefault(
        "KINETO_LOG_LEVEL", "6"
    )  # Or the profiler's log would break up the table.
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(
        itertools.accumulate(
            (event.nbytes() for event in events if event.name() == "[memory]"), initial=0
        )
    )


def print_header(*columns: str) -> None:
    print_row(columns)
    print("|---" * len(columns) + "|")


def print_row(cells: Iterable[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)
