"""Finds add, LayerNorm, roll and window partition in an fx graph whose nodes carry their shapes."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx

from doccheck_ops.patches import has_hooks, is_plain_layer_norm

_RESHAPES = ("view", "reshape", "flatten", "unflatten")


@dataclass(frozen=True)
class Match:
    """One occurrence. ``path`` leads from the norm to the 6-D view that ``swap`` permutes."""

    add: fx.Node
    path: list[fx.Node]
    swap: fx.Node
    shift: int
    # The nodes after the add that the fused op depends on, in graph order: sizes, views and
    # parameters.
    prerequisites: list[fx.Node]


def match(module: fx.GraphModule, swap: fx.Node) -> Match | None:
    """Return the occurrence that ends at this node, if fusing it cannot change the result."""
    if not _swaps_window_axes(swap):
        return None
    path = [argument(swap, 0, "input")]
    while calls(path[0], *_RESHAPES, "contiguous", "roll"):
        path.insert(0, argument(path[0], 0, "input"))
    norm = path[0]
    if not _is_layer_norm(module, norm) or not _adds_equal_shapes(
        add := argument(norm, 0, "input")
    ):
        return None
    if any(len([user for user in node.users if not reads_shape(user)]) != 1 for node in path):
        return None
    shift = _shift(path)
    nodes = list(module.graph.nodes)
    between = nodes[nodes.index(add) + 1 : nodes.index(swap)]
    prerequisites = _prerequisites(path, between)
    if shift is None or prerequisites is None or any(_writes(module, node) for node in between):
        return None
    return Match(add, path, swap, shift, prerequisites)


def calls(node: fx.Node, *names: str) -> bool:
    """Whether a node calls one of these, as a tensor method or as a function of torch."""
    if node.op == "call_method":
        return node.target in names
    homes = (torch, torch.nn.functional, operator)
    return node.op == "call_function" and any(
        node.target is getattr(h, name, None) for h in homes for name in names
    )


def argument(node: fx.Node, position: int, name: str, default: Any = None) -> Any:
    return node.args[position] if position < len(node.args) else node.kwargs.get(name, default)


def reads_shape(node: fx.Node) -> bool:
    return calls(node, "size", "dim") or (
        node.target is getattr and node.args[1] in ("shape", "ndim", "device")
    )


def shape_of(value: object) -> tuple[int, ...]:
    """Return a node's shape on the example inputs, or ``()`` if it has none that is known."""
    meta = value.meta.get("tensor_meta") if isinstance(value, fx.Node) else None
    shape = tuple(getattr(meta, "shape", ()))
    return shape if all(isinstance(size, int) for size in shape) else ()


def _axes(dims: object, rank: int) -> list[int]:
    if isinstance(dims, (tuple, list)) and all(isinstance(dim, int) for dim in dims):
        return [dim % rank for dim in dims]
    return []


def _swaps_window_axes(node: fx.Node) -> bool:
    if len(shape_of(node)) != 6:
        return False
    if calls(node, "permute"):
        dims = node.args[1:] if len(node.args) > 2 else argument(node, 1, "dims")
        return _axes(dims, 6) == [0, 1, 3, 2, 4, 5]
    dims = argument(node, 1, "dim0"), argument(node, 2, "dim1")
    return calls(node, "transpose", "swapdims") and sorted(_axes(dims, 6)) == [2, 3]


def _is_layer_norm(module: fx.GraphModule, node: fx.Node) -> bool:
    if node.op == "call_module":
        return is_plain_layer_norm(module.get_submodule(str(node.target)))
    if not calls(node, "layer_norm"):
        return False
    sizes = argument(node, 1, "normalized_shape")
    if isinstance(sizes, fx.Node):
        is_last_size = calls(sizes, "getitem") and sizes.args[1] == slice(-1, None)
        return is_last_size or len(shape_of(argument(node, 2, "weight"))) == 1
    return len(sizes) == 1


def _adds_equal_shapes(node: fx.Node) -> bool:
    if (
        not calls(node, "add")
        or node.kwargs.get("alpha", 1) != 1
        or "out" in node.kwargs
        or len(node.args) > 2
    ):
        return False
    terms = argument(node, 0, "input"), argument(node, 1, "other")
    return len(shape_of(node)) in (3, 4) and all(
        shape_of(term) == shape_of(node) and term.meta["tensor_meta"].dtype.is_floating_point
        for term in terms
    )


def _shift(path: list[fx.Node]) -> int | None:
    """Return the shift if the path cuts each image into square windows, else ``None``."""
    tokens = shape_of(path[0])
    batch, rows, window, columns, window_width, channels = shape_of(path[-1])
    same_dtype = all(
        node.meta["tensor_meta"].dtype == path[0].meta["tensor_meta"].dtype for node in path
    )
    if window != window_width or (batch, channels) != (tokens[0], tokens[-1]) or not same_dtype:
        return None
    rolls = [node for node in path if calls(node, "roll")]
    if not rolls:
        return 0
    shifts, dims = argument(rolls[0], 1, "shifts"), argument(rolls[0], 2, "dims")
    if len(rolls) > 1 or shape_of(rolls[0]) != (batch, rows * window, columns * window, channels):
        return None
    if (
        sorted(_axes(dims, 4)) != [1, 2]
        or not isinstance(shifts, (tuple, list))
        or shifts[0] != shifts[1]
    ):
        return None
    return -shifts[0] if isinstance(shifts[0], int) and 0 <= -shifts[0] < window else None


def _prerequisites(path: list[fx.Node], between: list[fx.Node]) -> list[fx.Node] | None:
    """Return what must move up to the add, or ``None`` if any of it is real work on tensors."""
    needed = {path[-1]}
    for node in reversed(between):
        if node in needed:
            on_tensors = any("tensor_meta" in other.meta for other in (node, *node.all_input_nodes))
            if on_tensors and node not in path and node.op != "get_attr" and not reads_shape(node):
                return None
            needed.update(node.all_input_nodes)
    return [node for node in between if node in needed]


def _writes(module: fx.GraphModule, node: fx.Node) -> bool:
    """Whether a node may work in place. The fused op would read its inputs before that write."""
    if node.op == "call_module":
        for part in module.get_submodule(str(node.target)).modules():
            is_known = type(part).__module__.startswith("torch.nn.") and not has_hooks(part)
            if not is_known or getattr(part, "inplace", False):
                return True
        return False
    name = getattr(node.target, "__name__", str(node.target))
    in_place = (
        name.endswith("_")
        or name == "setitem"
        or node.kwargs.get("inplace")
        or "out" in node.kwargs
    )
    return node.op != "get_attr" and bool(in_place)
