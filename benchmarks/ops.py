"""Times each op beside the usual torch call and beside ``torch.compile`` of that call.

The contenders take turns in one process, so they share the machine's load and the allocator's settings.
"""

import argparse
import itertools
import os
import statistics
import time
from collections.abc import Callable

import torch
from ops_cases import CASES, Case, Function

Step = Callable[[], object]

# A sample repeats a short call until it has run for about this long.
SAMPLE_SECONDS = 0.01


def output_gradients(case: Case) -> list[torch.Tensor]:
    outputs = case.ours(*case.inputs)
    listed = outputs if isinstance(outputs, tuple) else [outputs]
    return [torch.randn_like(output, memory_format=case.gradient_layout) for output in listed]


def make_step(function: Function, case: Case, grads: list[torch.Tensor]) -> Step:
    """Return one forward and backward, already warmed up."""
    leaves = [tensor for tensor in case.inputs if tensor.requires_grad]

    def step() -> object:
        outputs = function(*case.inputs)
        return torch.autograd.grad(outputs, leaves, grads) if leaves else outputs

    step()
    return step


def seconds_per_call(step: Step, calls: int, device: str) -> float:
    synchronize = torch.get_device_module(device).synchronize
    synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        step()
    synchronize()
    return (time.perf_counter() - start) / calls


def median_seconds(steps: dict[str, Step], rounds: int, device: str) -> dict[str, float]:
    calls = {name: 1 + int(SAMPLE_SECONDS / seconds_per_call(step, 1, device)) for name, step in steps.items()}
    samples = [
        {name: seconds_per_call(step, calls[name], device) for name, step in steps.items()} for _ in range(rounds)
    ]
    return {name: statistics.median(sample[name] for sample in samples) for name in steps}


def peak_bytes(step: Step, device: str) -> int:
    """Return the most tensor memory that a step holds at once, beyond its inputs."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        step()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        step()
    events = sorted(profile.kineto_results.events(), key=lambda event: event.start_ns())
    return max(itertools.accumulate((event.nbytes() for event in events if event.name() == "[memory]"), initial=0))


def copy_bandwidth(rounds: int) -> float:
    """Return the bytes read and written per second by a copy that is far larger than the GPU's cache."""
    source, target = torch.empty(2, 1 << 29, dtype=torch.uint8, device="cuda")
    return 2 * source.nbytes / median_seconds({"copy": lambda: target.copy_(source)}, rounds, "cuda")["copy"]


def measure(name: str, options: argparse.Namespace, bandwidth: float | None) -> list[str]:
    torch.manual_seed(0)
    with torch.device(options.device):
        case = CASES[name](getattr(torch, options.dtype))
    functions = {"torch": case.usual, "ours": case.ours}
    if options.compile:
        torch.compiler.reset()
        functions["compiled"] = torch.compile(case.usual)
    grads = output_gradients(case)
    steps = {label: make_step(function, case, grads) for label, function in functions.items()}
    seconds = median_seconds(steps, options.rounds, options.device)
    peaks = {label: f"{peak_bytes(step, options.device) / 2**20:.0f}" for label, step in steps.items()}
    labels, ours = ("torch", "compiled", "ours"), seconds["ours"]
    row = [
        name,
        *(f"{seconds[label] * 1e3:.4g}" if label in steps else "-" for label in labels),
        *(f"{seconds[label] / ours:.2f}x" if label in steps else "-" for label in labels[:2]),
        " / ".join(peaks.get(label, "-") for label in labels),
    ]
    if bandwidth is not None:
        row.append(f"{case.least_traffic / ours / bandwidth:.0%}" if case.least_traffic else "-")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)} (default: all)")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", choices=["float32", "float16", "bfloat16"], default="float32")
    parser.add_argument("--rounds", type=int, default=21, help="samples of each contender")
    parser.add_argument("--no-compile", dest="compile", action="store_false", help="leave out torch.compile")
    options = parser.parse_args()
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # Or the profiler's log would break up the table.
    if unknown := set(options.cases) - set(CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda: torch sees no GPU")

    header = ["Case", "torch, ms", "compiled, ms", "ours, ms", "Over torch", "Over compiled", "Peak MiB, same order"]
    machine, bandwidth = f"CPU, {torch.get_num_threads()} threads", None
    if options.device == "cuda":
        bandwidth = copy_bandwidth(options.rounds)
        machine = f"{torch.cuda.get_device_name()}, copying at {bandwidth / 1e9:.0f} GB/s"
        header.append("Share of copy bandwidth")
    print(f"torch {torch.__version__}, {options.dtype}, {machine}\n")
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for name in options.cases or CASES:
        print("|", " | ".join(measure(name, options, bandwidth)), "|", flush=True)


if __name__ == "__main__":
    main()
