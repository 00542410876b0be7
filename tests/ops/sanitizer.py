"""Makes Triton's interpreter report bad launch options, accesses out of bounds, and races."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import torch
from triton.runtime import interpreter


class Launch:
    """The memory that one launch was given, and who touched it."""

    def __init__(self, name, args):
        self.name = name
        self.regions = [extent(arg) for arg in args if isinstance(arg, torch.Tensor)]
        if name in ("squares_kernel", "scale_kernel"):  # these reach their tensors through a table
            rows = args[0].view(-1, 4).tolist()
            self.regions += [
                (start, start + count * (2 if code else 4)) for _, start, count, code in rows
            ]
        self.starts, self.stops = np.array(self.regions, dtype=np.uint64).T
        self.accesses = {"load": [], "store": [], "atomic": []}

    def record(self, kind, pointers, mask):
        addresses = np.unique(
            pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)]
        )
        inside = ((addresses[:, None] >= self.starts) & (addresses[:, None] < self.stops)).any(1)
        assert inside.all(), f"{self.name}: {kind} out of bounds"
        self.accesses[kind].append(
            (addresses, np.full(len(addresses), interpreter.interpreter_builder.grid_idx[0]))
        )

    def check_races(self):
        """What one program stores, no other may touch. Atomics may meet only other atomics."""
        touched = [access for accesses in self.accesses.values() for access in accesses]
        for writes, others in (
            (self.accesses["store"], touched),
            (self.accesses["atomic"], self.accesses["load"]),
        ):
            if writes and others:
                written, writers = map(np.concatenate, zip(*writes, strict=True))
                addresses, programs = map(np.concatenate, zip(*others, strict=True))
                written, first = np.unique(written, return_index=True)
                if len(written):
                    nearest = np.searchsorted(written, addresses).clip(max=len(written) - 1)
                    clash = (written[nearest] == addresses) & (writers[first][nearest] != programs)
                    assert not clash.any(), f"{self.name}: two programs race for an address"


def check_options(name, options):
    """The interpreter ignores these, but the compiler or the driver would refuse them."""
    warps = options.get("num_warps", 4)
    # A block holds at most 1,024 threads, and a warp of an AMD GPU has 64.
    assert warps in (1, 2, 4, 8, 16), f"{name}: num_warps must be a power of 2 up to 16"
    assert options.get("num_stages", 1) >= 0, f"{name}: num_stages must not be negative"


def extent(tensor):
    span = 1 + sum(
        (size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return tensor.data_ptr(), tensor.data_ptr() + (
        span * tensor.element_size() if tensor.numel() else 0
    )


def _language_patched_once():
    """The interpreter patches Triton's language at each call of a helper, which is slow."""
    patch_language, scopes = interpreter._patch_lang, {}

    def once_for_each_module(function):
        if function.__module__ not in scopes:
            scopes[function.__module__] = patch_language(function)
        return scopes[function.__module__]

    return mock.patch.object(interpreter, "_patch_lang", once_for_each_module)


@contextmanager
def sanitized():
    builder, executor = interpreter.InterpreterBuilder, interpreter.GridExecutor
    run, launches = executor.__call__, []

    def checked_run(self, *args, **kwargs):
        check_options(self.fn.__name__, kwargs)
        launches.append(Launch(self.fn.__name__, args))
        with _language_patched_once():
            run(self, *args, **kwargs)
        launches.pop().check_races()

    def watch(method, kind, pointers_at, mask_at):
        original = getattr(builder, method)

        def watched(self, *args):
            launches[-1].record(kind, args[pointers_at], args[mask_at])
            return original(self, *args)

        return mock.patch.object(builder, method, watched)

    with (
        mock.patch.object(executor, "__call__", checked_run),
        watch("create_masked_load", "load", 0, 1),
        watch("create_masked_store", "store", 0, 2),
        watch("create_atomic_rmw", "atomic", 1, 3),
    ):
        yield


@contextmanager
def launches_seen():
    """Yields a list that collects the name of each kernel that runs, interpreted or compiled."""
    import triton

    names = []

    def watch(kind):
        original = kind.run

        def run(self, *args, **kwargs):
            names.append(f"{self.fn.__module__.split('.')[1]}.{self.fn.__name__}")
            return original(self, *args, **kwargs)

        return mock.patch.object(kind, "run", run)

    with watch(interpreter.InterpretedFunction), watch(triton.JITFunction):
        yield names
