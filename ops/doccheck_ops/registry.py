"""Registers the declared ops with ``torch.library``, and calls them for the public functions."""

import functools
import importlib
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.jit._trace import is_tracing

from doccheck_ops.arguments import expect_tensor
from doccheck_ops.autograd import recorder
from doccheck_ops.backend import backend_for_call, backend_for_device, current_backend
from doccheck_ops.declarations import DECLARATIONS, NAMESPACE, Declaration
from doccheck_ops.dispatch import can_bypass_dispatcher, constant_under_compile, key_set

# `Library` costs a third of `custom_op` per call.
_library = torch.library.Library(NAMESPACE, "DEF")

# The module of an op's package that holds each back end.
_MODULES = {"native": "native", "triton": "kernels", "torch": "torch_calls"}
# Inside an op, autograd must not record, and autocast must not undo the precision that the op
# picks.
_SWITCHED_OFF = key_set(
    "AutogradFunctionality", "AutogradOther", "AutogradNestedTensor", "AutocastCPU", "AutocastCUDA"
)
# The dispatcher is slow to enter, but it looks through a long list faster than Python can.
_MOST_TO_INSPECT = 16


class Op:
    """A declared op. A public function calls it, and is not shown the intermediate outputs."""

    def __init__(self, declaration: Declaration) -> None:
        self._name, self._package = declaration.name, declaration.package
        self._check = _find(self._package, "contract", f"check_{self._name}")
        self._allocate = _find(self._package, "contract", f"allocate_{self._name}")
        self._in_place = declaration.in_place
        self._tensor_positions = [declaration.arguments.index(name) for name in declaration.tensors]
        self._defaults = declaration.defaults
        self._declared_tensors = [
            (position, name, name in declaration.optional_tensors)
            for position, name in zip(self._tensor_positions, declaration.tensors, strict=True)
            if not self._in_place
        ]
        # A backward op that declares its own backward needs no reference.
        has_reference = not (declaration.is_backward and declaration.backward)
        reference: Any = _find(self._package, "reference", self._name) if has_reference else None
        self._reference = reference
        run_backward = load(declaration.backward).run if declaration.backward else None
        self._record = recorder(declaration, run_backward, reference)
        shown = len(declaration.outputs) - len(declaration.intermediate)
        self._visible = (0 if shown == 1 else slice(shown)) if declaration.intermediate else None
        self._register(declaration)
        self._raw = getattr(getattr(torch.ops, NAMESPACE), self._name).default

    def __call__(self, *args: Any) -> Any:
        for position, name, is_optional in self._declared_tensors:
            if not (is_optional and args[position] is None):
                expect_tensor(name, args[position])
        backend = current_backend()
        if backend == "reference" or needs_plain_torch():
            self._check(*args)
            return self._reference(*args)
        outputs = self.run(args, backend)
        return outputs if self._visible is None else outputs[self._visible]

    def run(self, args: tuple[Any, ...], backend: str) -> Any:
        """Return all the outputs, and record the call if an argument needs a gradient."""
        tensors = args[0] if self._in_place else [args[i] for i in self._tensor_positions]
        if len(tensors) > _MOST_TO_INSPECT or not can_bypass_dispatcher(tensors):
            return self._raw(*args, backend=backend)
        if not self._in_place and _needs_gradient(tensors):
            return self._record(self._compute, backend, *args)
        return self._compute(args, backend)

    def _with_defaults(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """The dispatcher leaves out the last arguments if they equal their defaults."""
        return args + self._defaults[len(args) :]

    def _compute(self, args: tuple[Any, ...], backend: str) -> Any:
        self._check(*args)
        chosen = backend_for_call(backend, args)
        implementation = _find(self._package, _MODULES[chosen], self._name)
        with torch._C._ExcludeDispatchKeyGuard(_SWITCHED_OFF):
            return implementation(*args)

    def _redispatch(self, args: tuple[Any, ...], backend: str) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            return self._raw(*args, backend=backend)

    def _register(self, declaration: Declaration) -> None:
        def on_device(*args: Any, backend: str = "auto") -> Any:
            return self._compute(self._with_defaults(args), backend)

        def fake(*args: Any, backend: str = "auto") -> Any:
            args = self._with_defaults(args)
            self._check(*args)
            return self._allocate(*args)

        def with_autograd(*args: Any, backend: str = "auto") -> Any:
            args = self._with_defaults(args)
            tensors = [value for value in args if isinstance(value, Tensor)]
            # Going on would drop the tangents, and the caller would take the derivative for zero.
            if forward_ad._current_level >= 0 and any(
                forward_ad.unpack_dual(t).tangent is not None for t in tensors
            ):
                raise NotImplementedError(
                    f"{self._name} has no forward derivative: call the public function"
                )
            if _needs_gradient(tensors):
                return self._record(self._redispatch, backend, *args)
            return self._redispatch(args, backend)

        name = f"{NAMESPACE}::{self._name}"
        tags = [
            getattr(torch.Tag, tag)
            for tag in ("pt2_compliant_tag", "needs_exact_strides", *declaration.tags)
        ]
        torch.library.define(
            name, declaration.schema.removeprefix(self._name), lib=_library, tags=tags
        )
        torch.library.register_fake(name, fake, lib=_library)
        _library.impl(self._name, on_device, "CompositeExplicitAutograd")
        _library.impl(
            self._name,
            torch.library.fallthrough_kernel if self._in_place else with_autograd,
            "Autograd",
        )


@functools.cache
def load(name: str) -> Op:
    """Return the op of this name in ``ops.yaml``. The first call registers it."""
    return Op(DECLARATIONS[name])


def needs_plain_torch() -> bool:
    """Whether the caller needs forward derivatives, batching rules or ONNX nodes."""
    if forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active():
        return True
    return is_exporting_to_onnx()


def is_exporting_to_onnx() -> bool:
    return is_exporting() and torch.onnx.is_in_onnx_export()


def is_exporting() -> bool:
    # In torch 2.11, the public is_exporting() is also true under torch.compile.
    return torch.compiler._is_exporting_flag or bool(is_tracing())


def has_kernels_for(tensor: Tensor) -> bool:
    """Whether a stand-in should use our op. Without kernels, torch's own call is faster."""
    backend = current_backend()
    if backend == "reference" or needs_plain_torch() or not (tensor.is_cpu or tensor.is_cuda):
        return False
    return backend != "auto" or _device_has_kernels(tensor.is_cpu)


def _needs_gradient(values: Sequence[object]) -> bool:
    return torch.is_grad_enabled() and torch._C._any_requires_grad(*values)


@constant_under_compile
def _device_has_kernels(on_cpu: bool) -> bool:
    return backend_for_device(on_cpu, not on_cpu) != "torch"


# Modules are imported on first use, so that a CPU never has to import Triton.
@functools.cache
def _find(package: str, module: str, name: str) -> Any:
    return getattr(importlib.import_module(f"{NAMESPACE}.{package}.{module}"), name)
