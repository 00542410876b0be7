"""Connects an op to its declared backward, by the names of their arguments and outputs."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from doccheck_ops.declarations import DECLARATIONS, NAMESPACE, Declaration


def autograd_kernel(declaration: Declaration) -> Callable[..., Any]:
    """Build what the dispatcher runs for an op at the Autograd key."""
    methods = {"forward": staticmethod(_forward(declaration)), "backward": staticmethod(_backward(declaration))}
    function: Any = type(declaration.name, (torch.autograd.Function,), methods)

    def kernel(*args: Any, backend: str = "auto") -> Any:
        tensors = [value for value in args if isinstance(value, Tensor)]
        # Going on would drop the tangents, and the caller would take the derivative for zero.
        if forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(t).tangent is not None for t in tensors):
            raise NotImplementedError(f"{declaration.name} has no forward derivative: call the public function")
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors):
            return function.apply(backend, *args)
        with torch._C._AutoDispatchBelowAutograd():
            return _raw(declaration)(*args, backend=backend)

    return kernel


def _raw(declaration: Declaration) -> Any:
    return getattr(getattr(torch.ops, NAMESPACE), declaration.name).default


def _by_name(declaration: Declaration, outputs: Tensor | tuple[Tensor, ...]) -> dict[str, Tensor]:
    return dict(zip(declaration.outputs, outputs if isinstance(outputs, tuple) else (outputs,), strict=True))


def _forward(declaration: Declaration) -> Callable[..., Any]:
    arguments = declaration.arguments
    needed = DECLARATIONS[declaration.backward].arguments if declaration.backward else []

    def forward(ctx: Any, backend: str, *args: Any) -> Any:
        with torch._C._AutoDispatchBelowAutograd():
            result = _raw(declaration)(*args, backend=backend)
        outputs = _by_name(declaration, result)
        kept = {name: value for name, value in (*zip(arguments, args, strict=True), *outputs.items()) if name in needed}
        ctx.backend = backend
        ctx.constants = {name: value for name, value in kept.items() if not isinstance(value, Tensor)}
        ctx.tensor_names = [name for name in kept if name not in ctx.constants]
        ctx.save_for_backward(*(kept[name] for name in ctx.tensor_names))
        ctx.output_types = [(output.shape, output.dtype, output.device) for output in outputs.values()]
        ctx.mark_non_differentiable(*(outputs[name] for name in declaration.intermediate))
        ctx.set_materialize_grads(False)
        return result

    return forward


def _backward(declaration: Declaration) -> Callable[..., Any]:
    def refuse(ctx: Any, *grads: Tensor | None) -> Any:
        raise NotImplementedError(
            f"{declaration.name} cannot be differentiated: run the forward under use_backend('reference')"
        )

    if declaration.backward is None:
        return refuse
    grad_op = DECLARATIONS[declaration.backward]
    arguments = grad_op.arguments
    required = set(arguments) - set(grad_op.optional_tensors)
    sources = [f"grad_{declaration.same_gradient.get(name, name)}" for name in declaration.arguments]

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        values = ctx.constants | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        for output, grad, (shape, dtype, device) in zip(declaration.outputs, grads, ctx.output_types, strict=True):
            if grad is None and f"grad_{output}" in required:
                grad = torch.zeros(shape, dtype=dtype, device=device)
            values[f"grad_{output}"] = grad
        results = _by_name(grad_op, _raw(grad_op)(*(values[name] for name in arguments), backend=ctx.backend))
        wanted = zip(sources, ctx.needs_input_grad[1:], strict=True)
        return None, *(results.get(source) if needed else None for source, needed in wanted)

    return backward
