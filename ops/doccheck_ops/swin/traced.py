"""A traced model that still follows ``train()`` and ``eval()``, and keeps the whole state dict of its original."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from torch import Tensor, fx, nn
from torch.fx.proxy import TraceError

# The `training` flag of each module that tracing looks inside. A graph fixes every branch on those.
Modes = tuple[bool, ...]

_SHARED_STATE = (
    "_modules",
    "_parameters",
    "_buffers",
    "_non_persistent_buffers_set",
    "_state_dict_hooks",
    "_state_dict_pre_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


class TracedModel(fx.GraphModule):
    """Holds a graph for each set of modes, and switches to the one that fits."""

    def __init__(
        self, model: nn.Module, variants: dict[Modes, fx.GraphModule], depends_on_modes: bool
    ) -> None:
        super().__init__(nn.Module(), fx.Graph(), type(model).__name__)
        # Through vars(), so that the model does not become a submodule of its own stand-in.
        vars(self).update(
            {name: vars(model)[name] for name in _SHARED_STATE},
            _model=model,
            training=model.training,
        )
        self._variants, self._depends_on_modes = variants, depends_on_modes
        self._traced_through = _traced_through(model)[1:]
        self._show(_modes(model) if depends_on_modes else next(iter(variants)))

    @classmethod
    def of(cls, model: nn.Module, rewrite: Callable[[fx.GraphModule], None]) -> "TracedModel":
        """Trace a copy of the model in its present modes, in training and in evaluation, and rewrite each graph."""
        model = _copy_of_modules(model.original() if isinstance(model, TracedModel) else model, {})
        variants = {_modes(model): _trace(model, rewrite)}
        all_traced = True
        for training in (True, False):
            other = _copy_of_modules(model, {}).train(training)
            # A mode that cannot be traced is only an error for those who switch to it.
            with suppress(TraceError):
                variants[_modes(other)] = variants.get(_modes(other)) or _trace(other, rewrite)
            all_traced &= _modes(other) in variants
        return cls(
            model,
            variants,
            not all_traced or len({variant.code for variant in variants.values()}) > 1,
        )

    def original(self) -> nn.Module:
        """Return the untraced model, which shares its submodules and tensors with this one."""
        model: nn.Module = vars(self)["_model"]
        model.training = self.training
        return model

    def train(self, mode: bool = True) -> "TracedModel":
        super().train(mode)
        # The model's own train() may do more, such as keeping a frozen part in evaluation.
        self.original().train(mode)
        self._follow_modes()
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._follow_modes()
        return super().__call__(*args, **kwargs)

    def _follow_modes(self) -> None:
        if self._depends_on_modes:
            modes = (self.training, *(module.training for module in self._traced_through))
            if modes != self._shown:
                self._show(modes)

    def _show(self, modes: Modes) -> None:
        if modes not in self._variants:
            # The example inputs may no longer suit the model's device or dtype, so this graph is not rewritten.
            self._variants[modes] = _trace(self.original(), lambda _: None)
        variant = self._variants[modes]
        graph = copy.deepcopy(variant.graph)
        for node in graph.find_nodes(op="get_attr"):
            if "." not in node.target and node.target not in (
                *self._modules,
                *self._parameters,
                *self._buffers,
            ):
                node.target = self._keep_constant(getattr(variant, node.target), modes, node.target)
        self.graph, self._shown = graph, modes

    def _keep_constant(self, value: object, modes: Modes, name: str) -> str:
        """Hold a constant of one graph, outside the state dict, and return its new name."""
        name = f"{name}_{list(self._variants).index(modes)}"
        if not isinstance(value, Tensor):
            setattr(self, name, value)
        elif name not in self._buffers:
            self.register_buffer(name, value, persistent=False)
        return name

    def __reduce__(self) -> Any:
        return TracedModel, (self.original(), self._variants, self._depends_on_modes)

    def __copy__(self) -> "TracedModel":
        return TracedModel(*self.__reduce__()[1])

    def __deepcopy__(self, memo: dict[int, Any]) -> "TracedModel":
        return TracedModel(*copy.deepcopy(self.__reduce__()[1], memo))


def _copy_of_modules(module: nn.Module, copies: dict[int, nn.Module]) -> nn.Module:
    """Return new modules that share the parameters and buffers of the old ones."""
    if id(module) not in copies:
        twin = copies[id(module)] = object.__new__(type(module))
        for name, value in vars(module).items():
            vars(twin)[name] = copy.copy(value) if isinstance(value, (dict, set)) else value
        for name, child in module._modules.items():
            twin._modules[name] = None if child is None else _copy_of_modules(child, copies)
    return copies[id(module)]


def _traced_through(model: nn.Module) -> list[nn.Module]:
    tracer = fx.Tracer()
    return [
        module
        for name, module in model.named_modules()
        if not name or not tracer.is_leaf_module(module, name)
    ]


def _modes(model: nn.Module) -> Modes:
    return tuple(module.training for module in _traced_through(model))


def _trace(model: nn.Module, rewrite: Callable[[fx.GraphModule], None]) -> fx.GraphModule:
    # The tracer stores the constants that it meets on the module that it is given.
    root = _copy_of_modules(model, {})
    try:
        graph = (
            copy.deepcopy(root.graph)
            if isinstance(root, fx.GraphModule)
            else fx.Tracer().trace(root)
        )
        traced = fx.GraphModule(root, graph)
        rewrite(traced)
    except Exception as error:  # A model that is fed symbols or fake tensors can fail in any way.
        raise TraceError(
            f"torch.fx cannot trace {type(model).__name__} on these inputs ({type(error).__name__}: {error}). "
            "For the Swin models of timm, torchvision and transformers, call accelerate(model)."
        ) from error
    return traced
