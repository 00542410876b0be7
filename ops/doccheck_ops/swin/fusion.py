"""The graph pass that swaps the fused Swin op into a model."""

import warnings
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx, nn

from doccheck_ops.swin.api import preln_layernorm_shift_partition
from doccheck_ops.swin.pattern import Match, argument, calls, match, reads_shape, shape_of
from doccheck_ops.swin.traced import TracedModel


def fuse_layernorm_shift_partition(model: nn.Module, *example_inputs: Any) -> fx.GraphModule:
    """Replace each add, LayerNorm, optional roll and window partition in a model by the fused op.

    Anything else is left alone: another permutation, unequal shifts, an add that broadcasts, a norm
    with hooks, or a normalised tensor that something else also reads. So is a whole submodule that
    does what a graph cannot hold, such as a ``no_grad`` or autocast block, a hook, a random branch
    or a change to an attribute. If nothing is fused, there is a warning.

    Args:
        model: A module that ``torch.fx`` can trace, or a ``GraphModule``. It is not changed.
        *example_inputs: Arguments for the model. Only their shapes are used, and only to recognise
            the pattern: the result takes whatever batch sizes and resolutions the model takes.

    Returns:
        A module that computes the same and shares its parameters with ``model``. It has the same
        state dict, and follows its own ``train()`` and ``eval()``.

    Raises:
        torch.fx.proxy.TraceError: If a graph cannot hold what the model's own ``forward`` does, or
            the model does not take the example inputs.

    Example:
        >>> import torch
        >>> from doccheck_ops import fuse_layernorm_shift_partition
        >>> class Start(torch.nn.Module):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.norm = torch.nn.LayerNorm(8)
        ...
        ...     def forward(self, x, residual):
        ...         image = self.norm(x + residual).view(-1, 4, 4, 8).roll((-1, -1), (1, 2))
        ...         return image.view(-1, 2, 2, 2, 2, 8).transpose(2, 3).reshape(-1, 4, 8)
        >>> model, x = Start(), torch.arange(128.0).view(1, 16, 8).sin()
        >>> fused = fuse_layernorm_shift_partition(model, x, x)
        >>> "preln_layernorm_shift_partition" in fused.code, "roll" in fused.code
        (True, False)
        >>> torch.allclose(fused(x, x), model(x, x), atol=1e-5)
        True
    """
    fused = TracedModel.of(model, partial(_fuse, inputs=example_inputs))
    if not fused.graph.find_nodes(op="call_function", target=preln_layernorm_shift_partition):
        warnings.warn(
            "fuse_layernorm_shift_partition found no add, LayerNorm and window partition in "
            f"{type(model).__name__}. For the Swin models of timm, torchvision and transformers, "
            "call accelerate(model).",
            stacklevel=2,
        )
    return fused


def _fuse(module: fx.GraphModule, model: nn.Module, inputs: tuple[Any, ...]) -> None:
    # This loads torch's symbolic shapes, which takes half a second.
    from doccheck_ops.swin.rehearsal import record_shapes

    record_shapes(module, model, inputs)
    _guard_inputs(module.graph, inputs)
    for node in list(module.graph.nodes):
        if found := match(module, node):
            _replace(module, found)
    module.graph.lint()
    module.recompile()


def _guard_inputs(graph: fx.Graph, examples: tuple[Any, ...]) -> None:
    """Refuse another kind of argument than the example's: the model may take other steps for it."""
    inputs = graph.find_nodes(op="placeholder")
    for position, node in enumerate(inputs):
        if node.target.startswith("*"):
            continue
        example = examples[position] if position < len(examples) else node.args[0]
        if node.args or not isinstance(example, Tensor):
            with graph.inserting_after(inputs[-1]):
                guard = graph.call_function(expect_kind, (node.target, node, _kind_of(example)))
            guard.meta["is_wrapped"] = True  # So that it outlasts pickling, which traces again.


def _kind_of(value: object) -> str:
    if value is None or isinstance(value, bool):
        return str(value)
    return "a tensor" if isinstance(value, Tensor) else f"a value of type {type(value).__name__}"


def expect_kind(name: str, value: object, kind: str) -> None:
    if not isinstance(value, fx.Proxy) and _kind_of(value) != kind:
        raise TypeError(
            f"{name}: expected {kind}, as when the model was fused, got {_kind_of(value)}"
        )


def _replace(module: fx.GraphModule, found: Match) -> None:
    graph, add, norm = module.graph, found.add, found.path[0]
    terms = argument(add, 0, "input"), argument(add, 1, "other")
    tracer = fx.proxy.GraphAppendingTracer(graph)
    with graph.inserting_before(add):
        # A term that matched an example batch of one may still broadcast over a larger batch.
        broadcast: Any = fx.Proxy(graph.call_function(torch.broadcast_tensors, terms), tracer)
        x, residual = broadcast[0], broadcast[1]
        for node in found.prerequisites:
            add.prepend(node)
        weight, bias, eps = _norm_arguments(module, norm)
        split: Any = fx.Proxy(_keep_only_shapes(found, x.node), tracer)
        window = split.size(2)
        options = {
            "resolution": ((split.size(1) * window).node, (split.size(3) * window).node),
            "window_size": window.node,
            "shift_size": found.shift,
            "eps": eps,
        }
        inputs = x.flatten(1, -2).node, residual.flatten(1, -2).node, weight, bias
        fused: Any = fx.Proxy(
            graph.call_function(preln_layernorm_shift_partition, inputs, options), tracer
        )
        summed = fused[0] if len(shape_of(add)) == 3 else fused[0].view(x.size())
        windows = fused[1].view(split.transpose(2, 3).size())
    for old, new in ((found.swap, windows.node), (add, summed.node)):
        new.meta = old.meta
        old.replace_all_uses_with(new)
        graph.erase_node(old)


def _norm_arguments(module: fx.GraphModule, norm: fx.Node) -> tuple[Any, Any, Any]:
    if norm.op != "call_module":
        return (
            argument(norm, 2, "weight"),
            argument(norm, 3, "bias"),
            argument(norm, 4, "eps", 1e-5),
        )
    layer = module.get_submodule(str(norm.target))
    weight, bias = (
        None if getattr(layer, name) is None else module.graph.get_attr(f"{norm.target}.{name}")
        for name in ("weight", "bias")
    )
    return weight, bias, layer.eps


def _keep_only_shapes(found: Match, x: fx.Node) -> fx.Node:
    """Turn the old path into views of ``x``, and return the last of them.

    The views cost nothing, and they still tell the rest of the graph the sizes that it reads from
    them.
    """
    for user in list(found.add.users):
        if reads_shape(user):
            user.replace_input_with(found.add, x)
    latest = x
    for node in found.path:
        if node is found.path[0] or calls(node, "roll", "contiguous"):
            node.replace_all_uses_with(latest)
            node.graph.erase_node(node)
        else:
            if node.target == "view":
                node.target = "reshape"  # unlike the norm's output, x need not be contiguous
            latest = node
    return latest
