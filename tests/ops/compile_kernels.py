"""Builds every kernel for GPUs that are not here, and prints a JSON line for each binary.

It is a script, because a process in which Triton interprets cannot also compile. The real launchers run, on
tensors that are never read, so each kernel is specialised exactly as a launch on a GPU would specialise it.
"""

import importlib
import json
import re
import subprocess
import tempfile
from contextlib import ExitStack
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource, make_backend
from triton.runtime.jit import create_function_from_signature

import doccheck_ops

TARGETS = {
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90": GPUTarget("cuda", 90, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
}


def build(kernel, target, args, options):
    backend = make_backend(target)
    binder = create_function_from_signature(kernel.signature, kernel.params, backend)
    bound, specialization, extra = binder(*args, **options)
    parsed, signature, constexprs, attributes = kernel._pack_args(backend, options, bound, specialization, extra)
    return triton.compile(ASTSource(kernel, signature, constexprs, attributes), target=target, options=parsed.__dict__)


def spilled_bytes(binary):
    if "amdgcn" in binary.asm:
        return int(re.search(r"ScratchSize: (\d+)", binary.asm["amdgcn"])[1])
    with tempfile.NamedTemporaryFile(suffix=".cubin", buffering=0) as file:
        file.write(binary.asm["cubin"])
        usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return int(re.search(r"STACK:(\d+)", usage)[1])


def launcher(targets):
    def launch(kernel, programs, *args, **options):
        for target in targets:
            binary = build(kernel, TARGETS[target], args, dict(options))
            line = {
                "kernel": f"{kernel.fn.__module__.split('.')[1]}.{kernel.fn.__name__}",
                "target": target,
                "bytes": len(binary.kernel),
                "spilled": spilled_bytes(binary),
                "vectorised": bool(
                    re.search(r"ld\.global\.v4|_load_dwordx4", binary.asm.get("ptx") or binary.asm["amdgcn"])
                ),
            }
            print(json.dumps(line))

    return launch


def run_norm(x, affine, order):
    parameters = torch.empty(2, x.shape[1], requires_grad=True) if affine else ()
    result = doccheck_ops.instance_norm(x.requires_grad_(), *parameters)
    for _ in range(order):
        (result,) = torch.autograd.grad(result, x, torch.empty_like(x), create_graph=True)


def run_swin(x, affine, **geometry):
    parameters = torch.empty(2, x.shape[2]) if affine else (None, None)
    outputs = doccheck_ops.preln_layernorm_shift_partition(x.requires_grad_(), x, *parameters, **geometry)
    torch.autograd.grad(outputs if affine else outputs[1], x, outputs if affine else outputs[1])


def run_ctc(logits, size):
    frames, batch, _ = logits.shape
    targets = torch.ones(batch, size, dtype=torch.int64)
    doccheck_ops.ctc_loss(logits.requires_grad_(), targets, [frames] * batch, [size] * batch).backward()


def usual_cases():
    doccheck_ops.clip_by_global_norm_([torch.empty(4), torch.empty(4)], 1.0)
    run_norm(torch.empty(2, 16, 32, 32), affine=True, order=2)
    run_norm(torch.empty(2, 64, 32, 32, dtype=torch.bfloat16, memory_format=torch.channels_last), affine=True, order=2)
    run_swin(
        torch.empty(2, 196, 96, dtype=torch.bfloat16), affine=True, resolution=(14, 14), window_size=7, shift_size=3
    )
    run_ctc(torch.empty(8, 2, 1024, dtype=torch.float16), size=80)


def cases_of_size_one():
    """The compiler turns an integer argument of 1 into a constant, which the interpreter never does."""
    run_norm(torch.empty(1, 1, 1, dtype=torch.float16), affine=False, order=2)
    run_swin(torch.empty(1, 1, 1), affine=False, resolution=(1, 1), window_size=1)
    run_ctc(torch.empty(1, 1, 1), size=0)


def widest_cases():
    run_swin(torch.empty(1, 4, 8192), affine=True, resolution=(2, 2), window_size=2)
    run_ctc(torch.empty(2, 2, 5001), size=1500)


def compile_all(cases, targets):
    homes = [
        importlib.import_module(f"doccheck_ops.{name}")
        for name in ("clip.kernels", "ctc.kernels", "norm.tiling", "swin.kernels")
    ]
    with ExitStack() as stack:
        for home in homes:
            stack.enter_context(mock.patch.object(home, "launch", launcher(targets)))
        stack.enter_context(doccheck_ops.use_backend("triton"))
        cases()


if __name__ == "__main__":
    compile_all(usual_cases, TARGETS)
    compile_all(cases_of_size_one, ["sm_90"])
    compile_all(widest_cases, ["sm_80"])
