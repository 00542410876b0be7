"""Builds the kernels for GPUs that are not here, and prints a JSON line for each binary.

It is a script, because a process in which Triton interprets cannot also compile. The real launchers
run, on tensors that are never read, so each kernel is specialised exactly as a launch on a GPU
would specialise it.

    compile_kernels.py one GPU DTYPE    one variant of each kernel
    compile_kernels.py all GPU DTYPE    every variant that the launchers can choose
    compile_kernels.py tiny GPU DTYPE   CTC's kernels with the block of 4 that a test sets

``all`` first checks that random shapes lead to no variant beyond the listed ones.
"""

import importlib
import itertools
import json
import random
import re
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

import doccheck_ops
from doccheck_ops.norm.api import normalise

TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90": GPUTarget("cuda", 90, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
}


@dataclass
class Launch:
    kernel: triton.JITFunction
    args: tuple
    options: dict

    @property
    def name(self):
        return f"{self.kernel.fn.__module__.split('.')[1]}.{self.kernel.fn.__name__}"

    def specialise(self, backend):
        if (self.name, type(backend)) not in BINDERS:
            binder = create_function_from_signature(
                self.kernel.signature, self.kernel.params, backend
            )
            BINDERS[self.name, type(backend)] = binder
        return BINDERS[self.name, type(backend)](*self.args, **self.options)

    def build(self, target):
        backend = make_backend(TARGETS[target])
        parsed, *source = self.kernel._pack_args(
            backend, dict(self.options), *self.specialise(backend)
        )
        binary = triton.compile(
            ASTSource(self.kernel, *source), target=TARGETS[target], options=parsed.__dict__
        )
        return {"kernel": self.name, "target": target, "options": self.options, **resources(binary)}


BINDERS = {}


def resources(binary):
    """Return the bytes spilled, and for NVIDIA the registers and the loads of each width."""
    if "amdgcn" in binary.asm:
        return {"spilled": int(re.search(r"ScratchSize: (\d+)", binary.asm["amdgcn"])[1])}
    with tempfile.NamedTemporaryFile(suffix=".cubin", buffering=0) as file:
        file.write(binary.asm["cubin"])
        usage = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True
        )
    loads = re.findall(r"ld\.global(?:\.L\d::\w+)*(?:\.v(\d))?\.b(\d+)", binary.asm["ptx"])
    widths = [int(lanes or 1) * int(bits) // 8 for lanes, bits in loads]
    return {
        "spilled": int(re.search(r"STACK:(\d+)", usage)[1]),
        "registers": int(re.search(r"REG:(\d+)", usage)[1]),
        "loads": {width: widths.count(width) for width in sorted(set(widths))},
    }


def variants(cases, *args):
    """Return one launch for each binary that the cases would make Triton build."""
    found, backend = {}, make_backend(TARGETS["sm_90"])

    def record(kernel, programs, *args, **options):
        launch = Launch(kernel, args, options)
        _, specialisation, extra = launch.specialise(backend)
        found.setdefault(repr((launch.name, specialisation, extra)), launch)

    with ExitStack() as stack:
        for home in ("clip.kernels", "ctc.kernels", "norm.tiling", "swin.kernels"):
            stack.enter_context(
                mock.patch.object(importlib.import_module(f"doccheck_ops.{home}"), "launch", record)
            )
        stack.enter_context(doccheck_ops.use_backend("triton"))
        cases(*args)
    return found


def run_norm(dtype, shape, channels_last, affine=True):
    x = (
        torch.empty(shape[0], *shape[:0:-1], dtype=dtype).mT
        if channels_last
        else torch.empty(shape, dtype=dtype)
    )
    parameters = [torch.empty(shape[1], dtype=dtype, requires_grad=True) for _ in range(2 * affine)]
    if channels_last:
        normalise(x, *(parameters or [None, None]), 1e-5, contiguous=True)
    result = doccheck_ops.instance_norm(x.requires_grad_(), *parameters)
    for _ in range(2):
        (result,) = torch.autograd.grad(result, x, torch.empty_like(x), create_graph=True)


def run_swin(dtype, batch, side, channels, optional=True):
    x = torch.empty(batch, side * side, channels, dtype=dtype, requires_grad=True)
    others = (
        [x, *(torch.empty(channels, dtype=dtype) for _ in range(2))] if optional else [None] * 3
    )
    geometry = {"resolution": (side, side), "window_size": side, "shift_size": side // 2}
    outputs = doccheck_ops.preln_layernorm_shift_partition(x, *others, **geometry)[
        0 if optional else 1 :
    ]
    torch.autograd.grad(outputs, x, outputs)


def run_ctc(dtype, frames, batch, vocabulary, size, batch_first):
    logits = torch.empty(frames, batch, vocabulary, dtype=dtype)
    if batch_first:
        logits = logits.view(batch, frames, vocabulary).transpose(0, 1)
    targets = torch.ones(batch, size, dtype=torch.int64)
    doccheck_ops.ctc_loss(
        logits.requires_grad_(), targets, [frames] * batch, [size] * batch
    ).backward()


def listed_shapes(dtype):
    """No length is a multiple of 16, which is where the compiler vectorises without help."""
    doccheck_ops.clip_by_global_norm_([torch.empty(4, dtype=dtype)], 1.0)
    for size in (7 * 7, 14 * 14, 30 * 30, 45 * 45, 150 * 150):
        run_norm(dtype, (2, 3, size), channels_last=False)
    for channels, size in itertools.product((3, 4, 8, 21, 20, 24), (7 * 7, 150 * 150)):
        run_norm(dtype, (2, channels, size), channels_last=True)
    # The launcher leaves the last of these to the torch path.
    for block, rest in itertools.product((32, 128, 256, 512, 1024, 2048, 4096, 8192), (8, 4, 1)):
        run_swin(dtype, 1, 2, block - rest)
    for vocabulary, batch_first in itertools.product((29, 129, 5001), (False, True)):
        run_ctc(dtype, 3, 2, vocabulary, 1, batch_first)
    for size in (100, 200, 400, 1500):
        run_ctc(dtype, 3, 2, 5000, size, False)


def absent_inputs(dtype):
    run_norm(dtype, (1, 1, 2), channels_last=False, affine=False)
    run_swin(dtype, 1, 1, 96, optional=False)


def random_shapes(dtype):
    rng = random.Random(0)

    def size(most):
        return round(most ** rng.random())

    for _ in range(100):
        doccheck_ops.clip_by_global_norm_(
            [torch.empty(size(10**5), dtype=dtype) for _ in range(size(20))], 1.0
        )
        run_norm(dtype, (size(8), size(100), 1 + size(30000)), rng.random() < 0.5)
        run_swin(dtype, size(8), size(8), size(8192))
        run_ctc(dtype, size(64), size(16), 1 + size(6000), size(1200), rng.random() < 0.5)


def every_variant(dtype):
    listed = variants(listed_shapes, dtype)
    if unlisted := variants(random_shapes, dtype).keys() - listed.keys():
        sys.exit(f"variants that no listed shape reaches: {unlisted}")
    return (listed | variants(absent_inputs, dtype)).values()


def first_variants(dtype):
    return {
        launch.name: launch for launch in reversed(variants(listed_shapes, dtype).values())
    }.values()


def tiny_variants(dtype):
    with mock.patch("doccheck_ops.ctc.kernels.block_size", lambda *_: 4):
        return variants(run_ctc, dtype, 11, 1, 4, 7, False).values()


def main(mode, target, dtype):
    torch.set_num_threads(1)
    modes = {"one": first_variants, "all": every_variant, "tiny": tiny_variants}
    for launch in modes[mode](getattr(torch, dtype)):
        print(json.dumps(launch.build(target)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
