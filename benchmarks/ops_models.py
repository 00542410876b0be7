"""Times whole models with and without the ops. A copy of the original shows what is noise."""

import argparse
import copy
import statistics
from collections.abc import Callable
from functools import partial

import ops_timing as timing
import torch
from ops_real_models import MODELS
from torch import Tensor, nn


def step(model: nn.Module, call: Callable[[nn.Module], Tensor]) -> None:
    with torch.set_grad_enabled(model.training):
        output = call(model)
    if model.training:
        torch.autograd.grad(output.sum(), list(model.parameters()), allow_unused=True)


def gain(samples: dict[str, list[float]], name: str) -> str:
    """Return the median of the paired ratios, and their quartiles."""
    low, median, high = statistics.quantiles(timing.ratios(samples, "original", name), n=4)
    return f"{median:.3f} ({low:.3f} to {high:.3f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "models", nargs="*", metavar="MODEL", help=f"any of {', '.join(MODELS)} (default: all)"
    )
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=21, help="samples of each contender")
    timing.add_cpu_time_option(parser)
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"no such model: {', '.join(sorted(unknown))}")
    if options.cpu_time:
        timing.use_cpu_time()
    timing.pool_malloc()
    on_gpu = options.device == "cuda"
    machine = torch.cuda.get_device_name() if on_gpu else f"CPU, {torch.get_num_threads()} threads"
    print(f"torch {torch.__version__}, {machine}, batch {options.batch}\n")
    timing.print_header("Model", "Replaced", "Mode", "Original, ms", "Accelerated", "A plain copy")
    for name in options.models or MODELS:
        torch.manual_seed(0)
        with torch.device(options.device):
            original, call = MODELS[name].build(options.batch)
        original.to(options.device)
        models = {
            "accelerated": copy.deepcopy(original),
            "original": original,
            "copy": copy.deepcopy(original),
        }
        for module in (module for model in models.values() for module in model.modules()):
            if isinstance(module, nn.RNNBase):
                module.flatten_parameters()  # Or cuDNN would gather a copy's weights at each call.
        replaced = MODELS[name].change(models["accelerated"])
        for mode in ("inference", "training"):
            steps = {
                label: partial(step, model.train(mode == "training"), call)
                for label, model in models.items()
            }
            samples = timing.take_turns(steps, options.rounds, options.device)
            time = f"{statistics.median(samples['original']) * 1e3:.4g}"
            timing.print_row(
                [
                    name,
                    str(replaced),
                    mode,
                    time,
                    gain(samples, "accelerated"),
                    gain(samples, "copy"),
                ]
            )


if __name__ == "__main__":
    main()
