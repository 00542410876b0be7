"""Times each op beside torch's call, its compiled form, and a copy of the op's least traffic."""

import argparse
import statistics

import ops_timing as timing
import torch
from ops_cases import CASES, LARGE_CASES

ALL_CASES = CASES | LARGE_CASES


def measure(name: str, dtype: str, options: argparse.Namespace) -> list[str]:
    torch.manual_seed(0)
    with torch.device(options.device):
        case = ALL_CASES[name](getattr(torch, dtype))
        source, target = torch.zeros(2, case.least_traffic // 8, dtype=torch.int32)
    functions = {"torch": case.usual, "ours": case.ours}
    if options.compile and not options.graph:
        torch.compiler.reset()
        functions["compiled"] = torch.compile(case.usual)
    steps = case.steps(functions) | {"floor": lambda: target.copy_(source)}
    timed = steps
    if options.graph:
        captured = [label for label in steps if label != "torch" or case.usual_can_be_captured]
        timed = steps | {label: timing.as_graph_replay(steps[label]) for label in captured}
    samples = timing.take_turns(timed, options.rounds, options.device)

    def ratio(first: str, second: str) -> str:
        return f"{timing.median_ratio(samples, first, second):.2f}" if first in samples else "-"

    return [
        name,
        dtype,
        *(f"{statistics.median(samples[label]) * 1e3:.3g}" for label in ("torch", "ours")),
        *(ratio("torch", "ours"), ratio("compiled", "ours"), ratio("ours", "floor")),
        " / ".join(
            f"{timing.peak_bytes(steps[label], options.device) / 2**20:.1f}"
            for label in ("torch", "ours")
        ),
    ]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(ALL_CASES)}")
    parser.add_argument(
        "--large", action="store_true", help="take the large cases by default, not the usual ones"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument(
        "--dtype",
        action="append",
        choices=["float32", "float16", "bfloat16"],
        help="default: float32 and bfloat16",
    )
    parser.add_argument("--rounds", type=int, default=21, help="samples of each contender")
    parser.add_argument(
        "--no-compile", dest="compile", action="store_false", help="leave out torch.compile"
    )
    parser.add_argument(
        "--graph", action="store_true", help="replay CUDA graphs, except of torch's CTC"
    )
    parser.add_argument(
        "--plain-malloc", action="store_true", help="keep the allocator's default settings"
    )
    timing.add_cpu_time_option(parser)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(ALL_CASES):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("--device cuda: torch sees no GPU")
    if options.graph and options.device != "cuda":
        parser.error("--graph needs --device cuda")
    if options.cpu_time and options.device != "cpu":
        parser.error("--cpu-time needs --device cpu")
    return options


def main() -> None:
    options = parse_options()
    if options.cpu_time:
        timing.use_cpu_time()
    if options.device == "cuda":
        machine = torch.cuda.get_device_name() + (", graph replay" if options.graph else "")
    else:
        pooled = not options.plain_malloc and timing.pool_malloc()
        machine = (
            f"CPU, {torch.get_num_threads()} threads, {'pooled' if pooled else 'plain'} malloc"
        )
    print(f"torch {torch.__version__}, {machine}\n")
    ratios = "Over torch", "Over compiled", "Times the floor"
    timing.print_header("Case", "dtype", "torch, ms", "ours, ms", *ratios, "Peak MiB: torch / ours")
    for name in options.cases or (LARGE_CASES if options.large else CASES):
        for dtype in options.dtype or ["float32", "bfloat16"]:
            timing.print_row(measure(name, dtype, options))


if __name__ == "__main__":
    main()
