"""Runs a model and its graph on fake tensors, to see that both take the same steps.

Fake tensors cost no compute, and leave buffers and random state as they are.
"""

import io
from collections.abc import Callable
from contextlib import redirect_stderr
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.fx.passes.shape_prop import ShapeProp
from torch.fx.proxy import TraceError
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from doccheck_ops.swin.snapshots import random_state_kept, scratch_copy


class _Steps(TorchDispatchMode):
    """Lists the ops that run, each with where its tensors came from."""

    def __init__(self, inputs: list[Tensor]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.steps: list[str] = []
        # The tensors are kept alive, so that no two have the same id.
        self.origins = {id(x): (f"input {index}", x) for index, x in enumerate(inputs)}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        tensors = [value for value in tree_leaves(result) if isinstance(value, Tensor)]
        if tensors:
            self.note(op, args, kwargs)
        for index, tensor in enumerate(tensors):
            self.origins[id(tensor)] = f"result {index} of step {len(self.steps)}", tensor
        return result

    def note(self, what: object, *arguments: Any) -> None:
        described = [self._describe(value) for value in tree_leaves(arguments)]
        self.steps.append(f"{what}({', '.join(described)})")

    def _describe(self, value: object) -> str:
        if isinstance(value, Tensor):
            return self.origins.get(id(value), ("a constant",))[0]
        return repr(value) if isinstance(value, (int, float, str)) else type(value).__name__


def record_shapes(traced: fx.GraphModule, model: nn.Module, inputs: tuple[Any, ...]) -> None:
    """Give each node its shape on these inputs, and raise if the graph is not true to the model.

    A symbol answers some questions wrongly, such as ``isinstance(x, Tensor)`` or ``x is None``.
    """
    mode = FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv(), static_shapes=True)
    known: list[Tensor] = []

    def as_fake(tensor: Tensor) -> Tensor:
        known.append(fake := mode.from_tensor(tensor))
        return fake

    def steps_of(run: Callable[..., Any]) -> list[str]:
        # ShapeProp prints the traceback of an error before it raises it.
        log, quiet = _Steps(known), redirect_stderr(io.StringIO())
        with random_state_kept(), mode, torch.enable_grad(), log, quiet:
            output = run(*fakes)
            log.note("return", output)
        return log.steps

    fakes = tree_map_only(Tensor, as_fake, inputs)
    original, root = (_without_hooks(scratch_copy(module, as_fake)) for module in (model, traced))
    assert isinstance(root, fx.GraphModule)
    expected, actual = steps_of(original), steps_of(ShapeProp(root).propagate)
    for wanted, got in zip(expected, actual, strict=False):
        if wanted != got:
            raise TraceError(f"its graph runs {got} where it runs {wanted}")
    for node, twin in zip(traced.graph.nodes, root.graph.nodes, strict=True):
        node.meta.update(twin.meta)


def _without_hooks(model: nn.Module) -> nn.Module:
    """A user's hook must not be shown fake tensors."""
    for module in model.modules():
        module._forward_hooks.clear()
        module._forward_pre_hooks.clear()
    return model
