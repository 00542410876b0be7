"""Whether a call must go through torch's dispatcher, which takes longer than a small op."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor
from torch._C import _dispatch_keys, _dispatch_tls_local_include_set, _has_torch_function
from torch._C._autograd import _profiler_enabled
from torch.autograd import forward_ad
from torch.compiler import is_compiling

Function = TypeVar("Function", bound=Callable[..., object])


def constant_under_compile(function: Function) -> Function:
    """Make ``torch.compile`` call the function while it traces, and keep only the result.

    ``torch.compiler.assume_constant_result`` sets the same mark, but first spends seconds on
    importing the compiler.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


def key_set(*names: str) -> torch._C.DispatchKeySet:
    return functools.reduce(
        operator.or_, (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, n)) for n in names)
    )


# Any other key marks a tensor whose memory does not simply hold its values (sparse, meta, lazily
# negated, batched, a subclass), or a thread that is being traced or has entered a mode or a
# transform.
_USUAL_KEYS: int = key_set(
    "CPU",
    "CUDA",
    "BackendSelect",
    "ADInplaceOrView",
    "AutogradCPU",
    "AutogradCUDA",
    "AutocastCPU",
    "AutocastCUDA",
).raw_repr()


def can_bypass_dispatcher(tensors: Sequence[Tensor | None]) -> bool:
    """Whether these are ordinary tensors, and no compiler, tracer, profiler or mode watches."""
    if (
        is_compiling()
        or _has_torch_function(tensors)
        or _profiler_enabled()
        or forward_ad._current_level >= 0
    ):
        return False
    keys: int = _dispatch_tls_local_include_set().raw_repr() | _USUAL_KEYS
    try:
        for tensor in tensors:
            if tensor is not None:
                keys |= _dispatch_keys(tensor).raw_repr()
    except TypeError:
        # This is no tensor, which the dispatcher will report by the name of the argument.
        return False
    return keys == _USUAL_KEYS
