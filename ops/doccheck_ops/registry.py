"""Registers the declared ops with ``torch.library``, and calls them for the public functions."""

import functools
import importlib
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.autograd import forward_ad

from doccheck_ops.autograd import autograd_kernel
from doccheck_ops.backend import choice, runs_on_triton
from doccheck_ops.declarations import DECLARATIONS, NAMESPACE, Declaration

# `Library` costs a third of `custom_op` per call, which decides the race on small tensors.
_library = torch.library.Library(NAMESPACE, "DEF")

_PLAIN = frozenset([torch.Tensor, torch.nn.Parameter])
# Inside an op, autograd must not record, and autocast must not undo the precision that the op picks.
_SWITCHED_OFF = functools.reduce(
    operator.or_,
    [
        torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key))
        for key in ("AutogradFunctionality", "AutogradOther", "AutogradNestedTensor", "AutocastCPU", "AutocastCUDA")
    ],
)


@dataclass(frozen=True)
class Op:
    """A forward op as its public function sees it: without the intermediate outputs."""

    raw: Callable[..., Any]
    check: Callable[..., None]
    reference: Callable[..., Any]
    visible: int | slice | None
    # For an in-place op, which has no autograd to go through: what the dispatcher would call.
    direct: Callable[..., Any] | None

    def __call__(self, *args: Any) -> Any:
        backend = choice.backend
        # The reference is plain torch, so it has the forward derivatives and batching rules that the raw op lacks.
        if backend == "reference" or forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
            self.check(*args)
            return self.reference(*args)
        if self.direct is not None and _nothing_intercepts(args[0]):
            return self.direct(*args, backend=backend)
        outputs = self.raw(*args, backend=backend)
        return outputs if self.visible is None else outputs[self.visible]


def _nothing_intercepts(tensors: list[torch.Tensor]) -> bool:
    """Whether the dispatcher has nothing to add. On small tensors it takes as long as the op itself."""
    return (
        not torch.compiler.is_compiling()
        and _PLAIN.issuperset(map(type, tensors))
        and not torch._C._len_torch_dispatch_stack()
        and not torch.overrides.has_torch_function(tensors)
    )


def load(name: str) -> Op:
    """Return the forward op that ``ops.yaml`` declares under this name."""
    declaration = DECLARATIONS[name]
    shown = len(declaration.outputs) - len(declaration.intermediate)
    return Op(
        raw=getattr(getattr(torch.ops, NAMESPACE), name).default,
        check=_find(declaration, "contract", "check_"),
        reference=_find(declaration, "reference"),
        visible=(0 if shown == 1 else slice(shown)) if declaration.intermediate else None,
        direct=_device_kernel(declaration) if declaration.in_place else None,
    )


def _find(declaration: Declaration, module: str, prefix: str = "") -> Any:
    return getattr(importlib.import_module(f"{NAMESPACE}.{declaration.package}.{module}"), prefix + declaration.name)


def _device_kernel(declaration: Declaration) -> Callable[..., Any]:
    check = _find(declaration, "contract", "check_")
    tuned = _find(declaration, "tuned")
    load_kernels = functools.cache(lambda: _find(declaration, "kernels"))  # imports Triton

    def run(*args: Any, backend: str = "auto") -> Any:
        check(*args)
        implementation = load_kernels() if runs_on_triton(backend, args) else tuned
        with torch._C._ExcludeDispatchKeyGuard(_SWITCHED_OFF):
            return implementation(*args)

    return run


def _register(declaration: Declaration) -> None:
    check = _find(declaration, "contract", "check_")
    allocate = _find(declaration, "contract", "allocate_")

    def fake(*args: Any, backend: str = "auto") -> Any:
        check(*args)
        return allocate(*args)

    name = declaration.name
    tags = [getattr(torch.Tag, tag) for tag in ("pt2_compliant_tag", "needs_exact_strides", *declaration.tags)]
    autograd = torch.library.fallthrough_kernel if declaration.in_place else autograd_kernel(declaration)
    torch.library.define(f"{NAMESPACE}::{name}", declaration.schema.removeprefix(name), lib=_library, tags=tags)
    torch.library.register_fake(f"{NAMESPACE}::{name}", fake, lib=_library)
    for key, kernel in (("CompositeExplicitAutograd", _device_kernel(declaration)), ("Autograd", autograd)):
        _library.impl(name, kernel, key)


for _declaration in DECLARATIONS.values():
    _register(_declaration)
