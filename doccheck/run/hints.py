"""Advice for the failures that usually come from how doccheck was set up."""

from __future__ import annotations

import re

from doccheck.run.plan import Job

_LACKS_GPU = re.compile(
    r"not compiled with (?:CUDA|GPU)|no NVIDIA driver|No (?:CUDA|HIP) GPUs|ATen_cuda|linked with support for cuda"
    r"|no CUDA-capable device|cudaErrorNoDevice|CUDA driver version|Cannot use GPU|CPU only version|libcuda\.so"
    r"|device should not be 'gpu|Unknown backend:? '?(?:gpu|cuda)|'CUDA' backend|dummy base class",
    re.IGNORECASE,
)
_MISSING_MODULE = re.compile(r"^ModuleNotFoundError: No module named '(\w+)'", re.MULTILINE)
_USUAL_ALIAS = re.compile(r"^NameError: name '(np|pd|plt|nx|nn|F|torch|paddle)' is not defined", re.MULTILINE)


def hint_for(job: Job, traceback: str) -> str:
    ending = traceback[-2000:]
    if not job.devices and _LACKS_GPU.search(ending):
        return "this example needs a GPU: start it with `>>> # doctest: +REQUIRES(env:GPU)`"
    if missing := _MISSING_MODULE.search(ending):
        return (
            f"name the environment that has it with --python or, if it is optional, add REQUIRES(module:{missing[1]})"
        )
    if alias := _USUAL_ALIAS.search(ending):
        return f"if every example may take `{alias[1]}` for granted, import it in the `setup` setting"
    return ""
