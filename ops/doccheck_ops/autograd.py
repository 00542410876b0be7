"""Connects an op to its declared backward, by the names of their arguments and outputs.

The names are turned into positions once, since on small tensors this code takes longer than the
kernels.
"""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from doccheck_ops.declarations import DECLARATIONS, Declaration
from doccheck_ops.derivatives import pulled_back

# Takes an op's arguments and the name of a back end, and returns the op's outputs.
Runner = Callable[[tuple[Any, ...], str], Any]


def recorder(
    declaration: Declaration, run_backward: Runner | None, reference: Callable[..., Any]
) -> Callable[..., Any]:
    """Return ``record(run, backend, *args)``, which runs the op and adds it to autograd's graph."""
    forward, backward = (
        _wired(declaration, run_backward) if run_backward else _through_reference(reference)
    )
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(declaration.name, (torch.autograd.Function,), methods)
    record: Callable[..., Any] = function.apply
    return record


def _through_reference(
    reference: Callable[..., Any],
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """For an op without a declared backward, let autograd differentiate its reference."""

    def forward(ctx: Any, run: Runner, backend: str, *args: Any) -> Any:
        ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in args))
        ctx.constants = [None if isinstance(value, Tensor) else value for value in args]
        return run(args, backend)

    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(ctx.saved_tensors, ctx.constants, strict=True)
        args = [constant if tensor is None else tensor for tensor, constant in pairs]
        learned = [i for i, needed in enumerate(ctx.needs_input_grad[2:]) if needed]

        def of_learned(*tensors: Tensor) -> Any:
            changed = dict(zip(learned, tensors, strict=True))
            return reference(*(changed.get(i, value) for i, value in enumerate(args)))

        results = pulled_back(of_learned, [args[i] for i in learned], grads)
        by_position = dict(zip(learned, results, strict=True))
        return None, None, *map(by_position.get, range(len(args)))

    return forward, backward


def _wired(
    declaration: Declaration, run_backward: Runner
) -> tuple[Callable[..., Any], Callable[..., Any]]:
    grad_op = DECLARATIONS[str(declaration.backward)]
    known = [*declaration.arguments, *declaration.outputs]
    tensors = [name for name in grad_op.tensors if name in known]
    constants = [name for name in grad_op.arguments if name in known and name not in tensors]
    grads = [f"grad_{name}" for name in declaration.outputs]
    pick_tensors = _picker(tensors, known)
    pick_constants = _picker(constants, known)
    pick_intermediates = _picker(list(declaration.intermediate), list(declaration.outputs))
    pick_arguments = _picker(grad_op.arguments, [*grads, *tensors, *constants])
    # An output that nothing used has no gradient. If the backward cannot do without it, it gets
    # zeros.
    required = [
        i
        for i, name in enumerate(grads)
        if name in set(grad_op.tensors) - set(grad_op.optional_tensors)
    ]
    sources = [
        f"grad_{declaration.same_gradient.get(name, name)}" for name in declaration.arguments
    ]
    # Pairs of an argument's position in `forward` and its gradient's position among the backward's
    # outputs.
    routes = [
        (i + 2, grad_op.outputs.index(name))
        for i, name in enumerate(sources)
        if name in grad_op.outputs
    ]
    flag = (
        declaration.arguments.index(declaration.set_for_backward)
        if declaration.set_for_backward
        else None
    )

    def forward(ctx: Any, run: Runner, backend: str, *args: Any) -> Any:
        if flag is not None:
            args = (*args[:flag], True, *args[flag + 1 :])
        outputs = run(args, backend)
        values = args + outputs
        ctx.save_for_backward(*pick_tensors(values))
        ctx.mark_non_differentiable(*pick_intermediates(outputs))
        ctx.set_materialize_grads(False)
        ctx.details = (
            backend,
            pick_constants(values),
            [(i, outputs[i].shape, outputs[i].dtype) for i in required],
        )
        return outputs

    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        backend, constants, output_types = ctx.details
        saved = ctx.saved_tensors
        values = [*grads, *saved, *constants]
        for i, shape, dtype in output_types:
            if values[i] is None:
                values[i] = saved[0].new_zeros(shape, dtype=dtype)
        results = run_backward(pick_arguments(values), backend)
        if not isinstance(results, tuple):
            results = (results,)
        needed = ctx.needs_input_grad
        input_grads: list[Tensor | None] = [None] * len(needed)
        for argument, result in routes:
            if needed[argument]:
                input_grads[argument] = results[result]
        return tuple(input_grads)

    return forward, backward


def _picker(wanted: list[str], names: list[str]) -> Callable[[Any], tuple[Any, ...]]:
    """Return a function that picks the wanted values from those in the order of ``names``."""
    positions = [names.index(name) for name in wanted]
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return lambda values: (values[positions[0]],) if positions else ()
