"""An fx tracer that records all that a module does, or else does not look inside it.

torch's own tracer loses ``no_grad`` and autocast blocks, hooks, ``+=`` and changes to attributes,
and turns random draws into constants.
"""

import functools
import operator
import pickle
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.fx.proxy import Attribute, TraceError
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from doccheck_ops.patches import has_hooks
from doccheck_ops.swin.snapshots import all_generators, fingerprint, random_state_kept, scratch_copy

_UPDATES: tuple[str, ...] = ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow")
_UPDATES += ("and", "or", "xor", "lshift", "rshift")
_AUTOCAST_DEVICES = "cpu", "cuda"


def trace(model: nn.Module) -> fx.GraphModule:
    """Trace a copy of the model. A submodule that a graph cannot hold stays a call of that module.

    Raises:
        TraceError: If a graph cannot hold what the model's own ``forward`` does.
    """
    if has_hooks(model) or _has_own_call(model) or nn.modules.module._has_any_global_hook():
        raise TraceError("a graph would lose its hooks: register them on the result instead")
    opaque: set[str] = set()
    generators = all_generators()
    generator_states = pickle.dumps(generators)
    while True:
        try:
            # A block that sets a mode shows only where the opposite mode held before it.
            first, second = (_trace_once(model, opaque, usual) for usual in (True, False))
        except _UntraceablePart as part:
            opaque.add(part.name)
            continue
        if pickle.dumps(generators) != generator_states:
            raise TraceError("it draws from a random generator outside the model")
        if first.code != second.code:
            raise TraceError("it does not take the same steps in each call")
        return first


def _trace_once(model: nn.Module, opaque: set[str], usual_modes: bool) -> fx.GraphModule:
    root = scratch_copy(model)
    if isinstance(root, fx.GraphModule):
        return root
    autocast_before = [torch.is_autocast_enabled(device) for device in _AUTOCAST_DEVICES]
    try:
        with random_state_kept(), torch.inference_mode(False), torch.set_grad_enabled(usual_modes):
            for device in _AUTOCAST_DEVICES:
                torch.set_autocast_enabled(device, not usual_modes)
            torch.default_generator.seed()  # So that a model's own manual_seed shows.
            graph = _Tracer(opaque).trace(root)
    finally:
        for device, enabled in zip(_AUTOCAST_DEVICES, autocast_before, strict=True):
            torch.set_autocast_enabled(device, enabled)
    return fx.GraphModule(root, graph)


def _has_own_call(module: nn.Module) -> bool:
    own_classes = type(module).__mro__[: type(module).__mro__.index(nn.Module)]
    is_graph = isinstance(module, fx.GraphModule)
    return not is_graph and any("__call__" in vars(kind) for kind in own_classes)


def _modes() -> list[object]:
    """Return the settings of this thread that a block can change, and that no graph holds."""
    return [
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        *map(torch.is_autocast_enabled, _AUTOCAST_DEVICES),
        torch.get_default_dtype(),
        torch._C._len_torch_function_stack() > 1,
        torch.default_generator.initial_seed(),
    ]


class _UntraceablePart(BaseException):
    """Names the innermost submodule whose trace failed. No handler in a model may catch it."""

    def __init__(self, name: str) -> None:
        self.name = name


def update_(name: str, target: Any, value: Any) -> Any:
    """Do ``target += value`` or the like, in place where Python does so."""
    return getattr(operator, f"i{name}")(target, value)


class _Proxy(fx.Proxy):
    def __getattr__(self, name: str) -> "_Attribute":
        return _Attribute(self, name)

    def __setattr__(self, name: str, value: object) -> None:
        if name not in ("tracer", "node", "_node", "root", "attr"):
            raise TraceError(f"it sets {name} on a tensor")
        super().__setattr__(name, value)

    def _update(self, name: str, value: object) -> fx.Proxy:
        return self.tracer.create_proxy("call_function", update_, (name, self, value), {})


class _Attribute(_Proxy, Attribute):
    pass


for _name in _UPDATES:
    setattr(_Proxy, f"__i{_name}__", functools.partialmethod(_Proxy._update, _name))


class _RecordConcreteCalls(TorchFunctionMode):
    """Records the calls of torch that involve no input, which would otherwise become constants."""

    def __init__(self, tracer: fx.Tracer) -> None:
        super().__init__()
        self.tracer = tracer

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        values = tree_leaves((args, kwargs))
        name = getattr(function, "__name__", "")
        if not any(isinstance(value, Tensor) for value in values):
            # Only the result tells whether a call without tensors makes one.
            if not isinstance(result := function(*args, **kwargs), Tensor):
                return result
        elif name == "__get__":
            return self.tracer.create_proxy(
                "call_function", getattr, (args[0], function.__self__.__name__), {}
            )
        elif getattr(Tensor, name, None) is function:
            return self.tracer.create_proxy("call_method", name, args, kwargs)
        return self.tracer.create_proxy("call_function", function, args, kwargs)


class _Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def __init__(self, opaque: Collection[str] = ()) -> None:
        super().__init__()
        self.opaque = opaque
        self.modes = _modes()

    def proxy(self, node: fx.Node) -> fx.Proxy:
        return _Proxy(node, self)

    def create_node(self, *args: Any, **kwargs: Any) -> fx.Node:
        self._check_modes()
        return super().create_node(*args, **kwargs)

    def _check_modes(self) -> None:
        if _modes() != self.modes:
            raise TraceError("a graph cannot hold no_grad, autocast, manual_seed or the like")

    def create_arg(self, value: Any) -> Any:
        # The tracer's own look at a tensor is no step of the model.
        with torch._C.DisableTorchFunction():
            return super().create_arg(value)

    def get_fresh_qualname(self, prefix: str) -> str:
        name: str = super().get_fresh_qualname(prefix)
        self.constants.append(name)
        return name

    def create_args_for_root(self, *args: Any, **kwargs: Any) -> Any:
        forward, arguments = super().create_args_for_root(*args, **kwargs)
        self.constants: list[str] = []

        @functools.wraps(forward)
        def watched(*arguments: Any) -> Any:
            with _RecordConcreteCalls(self):
                return self._without_side_effects(self.root, lambda: forward(*arguments))

        return watched, arguments

    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return name in self.opaque or has_hooks(module) or super().is_leaf_module(module, name)

    def call_module(
        self, module: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        name = self.path_of_module(module)
        call = functools.partial(super().call_module, module, forward, args, kwargs)
        if self.is_leaf_module(module, name):
            if _has_own_call(module):
                raise TraceError(f"a graph would run the __call__ of {name} twice")
            return call()
        self._check_modes()
        try:
            return self._without_side_effects(module, call)
        except Exception as error:  # A module that is fed symbols can fail in any way.
            raise _UntraceablePart(name) from error

    def _without_side_effects(self, module: nn.Module, call: Callable[[], Any]) -> Any:
        before = self._fingerprint(module)
        result = call()
        if self._fingerprint(module) != before:
            raise TraceError("it changes attributes, or draws random numbers outside torch")
        return result

    def _fingerprint(self, module: nn.Module) -> object:
        """Leave out the constants that the tracer itself stores on the root."""
        constants = {name: vars(self.root).pop(name) for name in self.constants}
        with torch._C.DisableTorchFunction():
            result = fingerprint(module)
        vars(self.root).update(constants)
        return result
