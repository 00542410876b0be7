"""Times each op beside torch on random shapes, layouts and dtypes. Exits with 1 on a loss."""

import argparse
import dataclasses
import math
import random
import statistics
import sys

import ops_cases as cases
import ops_timing as timing
import torch

DTYPES = [torch.float32, torch.bfloat16, torch.float16, torch.float64]
LAYOUTS = {
    "contiguous": torch.Tensor.contiguous,
    "channels-last": cases.channels_last,
    "batch-first": cases.transposed(0, 1),
    "transposed": cases.transposed(-1, -2),
    "sliced": cases.sliced,
}
# In elements, to keep a sweep within minutes.
LARGEST = 1 << 23


def size(rng: random.Random, least: int, most: int) -> int:
    """Each order of magnitude is as likely as any other, so tiny cases are common."""
    return round(least * (most / least) ** rng.random())


def clip(rng: random.Random, dtype: torch.dtype) -> tuple[str, cases.Case] | None:
    longest, count = size(rng, 2, 2048), size(rng, 1, 300)
    shapes = [(size(rng, 1, longest), size(rng, 1, longest)) for _ in range(count)]
    layout, clipping = (
        rng.choice(["contiguous", "contiguous", "transposed", "sliced"]),
        rng.random() < 0.5,
    )
    if (elements := sum(map(math.prod, shapes))) > LARGEST:
        return None
    label = (
        f"{count} tensors, {elements} elements, {layout}, {'clipped' if clipping else 'unclipped'}"
    )
    return label, cases.clip(shapes, clipping, dtype, LAYOUTS[layout])


def instance_norm(rng: random.Random, dtype: torch.dtype) -> tuple[str, cases.Case] | None:
    rank = rng.randint(1, 3)
    shape = (
        size(rng, 1, 32),
        size(rng, 1, 512),
        *(size(rng, 2, (20000, 256, 64)[rank - 1]) for _ in range(rank)),
    )
    layout = rng.choice(
        ["contiguous", "contiguous", "channels-last", "channels-last", "transposed", "sliced"]
    )
    gradient, affine = rng.choice([layout, "contiguous", "channels-last"]), rng.random() < 0.5
    if math.prod(shape) > LARGEST:
        return None
    label = f"{shape}, {layout}, gradient {gradient}{', affine' * affine}"
    return label, cases.instance_norm(shape, LAYOUTS[layout], LAYOUTS[gradient], dtype, affine)


def swin(rng: random.Random, dtype: torch.dtype) -> tuple[str, cases.Case] | None:
    window = rng.randint(2, 12)
    shape = (
        size(rng, 1, 32),
        window * size(rng, 1, 10),
        window * size(rng, 1, 10),
        size(rng, 4, 1536),
    )
    shift, layout = (
        rng.choice([0, window // 2]),
        rng.choice(["contiguous", "contiguous", "transposed", "sliced"]),
    )
    if math.prod(shape) > LARGEST:
        return None
    return f"{shape}, window {window}, shift {shift}, {layout}", cases.swin(
        shape, window, shift, dtype, LAYOUTS[layout]
    )


def ctc(rng: random.Random, dtype: torch.dtype) -> tuple[str, cases.Case] | None:
    frames = size(rng, 4, 1000)
    shape = frames, size(rng, 1, 64), size(rng, 3, 5000), size(rng, 1, frames // 3)
    layout = rng.choice(["contiguous", "batch-first", "transposed", "sliced"])
    if math.prod(shape[:3]) > LARGEST:
        return None
    return f"{shape}, {layout}", cases.ctc(shape, dtype, LAYOUTS[layout], ragged=True)


OPS = {draw.__name__: draw for draw in (clip, instance_norm, swin, ctc)}


def sweep(name: str, options: argparse.Namespace) -> list[tuple[float, str]]:
    rng, results = random.Random(f"{name} {options.seed}"), []
    torch.manual_seed(options.seed)
    while len(results) < options.count:
        dtype = rng.choice(DTYPES)
        if drawn := OPS[name](rng, dtype):
            label, case = drawn
            if options.forward:
                case = dataclasses.replace(case, inputs=[tensor.detach() for tensor in case.inputs])
            samples = timing.take_turns(
                case.steps({"torch": case.usual, "ours": case.ours}), options.rounds
            )
            ratio = timing.median_ratio(samples, "torch", "ours")
            results.append((ratio, f"{label}, {str(dtype).removeprefix('torch.')}"))
            if options.verbose or ratio < 1:
                print(
                    f"{ratio:6.2f} {statistics.median(samples['ours']) * 1e6:7.0f} us "
                    f"{results[-1][1]}",
                    file=sys.stderr,
                )
    return sorted(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "ops", nargs="*", metavar="OP", help=f"any of {', '.join(OPS)} (default: all)"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=50, help="cases for each op")
    parser.add_argument("--rounds", type=int, default=11, help="samples of each contender")
    parser.add_argument("--forward", action="store_true", help="leave out the backward")
    parser.add_argument(
        "--verbose", action="store_true", help="print every case, not only those that lose"
    )
    timing.add_cpu_time_option(parser)
    options = parser.parse_args()
    if unknown := set(options.ops) - set(OPS):
        parser.error(f"no such op: {', '.join(sorted(unknown))}")
    if options.cpu_time:
        timing.use_cpu_time()
    timing.pool_malloc()
    timing.print_header("Op", "Slower than torch", "Least", "Median", "Most", "The least is at")
    losses = 0
    for name in options.ops or OPS:
        results = sweep(name, options)
        ratios = [ratio for ratio, _ in results]
        slower = sum(ratio < 1 for ratio in ratios)
        spread = (f"{ratio:.2f}" for ratio in (ratios[0], statistics.median(ratios), ratios[-1]))
        timing.print_row([name, f"{slower} of {len(ratios)}", *spread, results[0][1]])
        losses += slower
    return int(losses > 0)


if __name__ == "__main__":
    sys.exit(main())
