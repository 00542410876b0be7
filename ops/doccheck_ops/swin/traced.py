"""A traced model that follows ``train()`` and ``eval()``, and keeps its original's state dict."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import fx, nn
from torch.fx.proxy import TraceError

from doccheck_ops.patches import has_hooks
from doccheck_ops.swin.tracer import trace

# Changes the graph of a model in place.
Rewrite = Callable[[fx.GraphModule, nn.Module], None]
# The `training` flag of each module that tracing looks inside. A graph fixes every branch on those.
Modes = tuple[bool, ...]

_PLAIN_TYPES = bool, int, float, str, type(None)
_SHARED_STATE = (
    "_modules",
    "_parameters",
    "_buffers",
    "_non_persistent_buffers_set",
    "_forward_hooks",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
    "_forward_pre_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_backward_hooks",
    "_backward_pre_hooks",
    "_is_full_backward_hook",
    "_state_dict_hooks",
    "_state_dict_pre_hooks",
    "_load_state_dict_pre_hooks",
    "_load_state_dict_post_hooks",
)


class TracedModel(fx.GraphModule):
    """Holds a graph for each set of modes, and switches to the one that fits.

    Once an attribute or a hook differs from what was traced, the original ``forward`` runs.
    """

    def __init__(
        self,
        model: nn.Module,
        variants: dict[Modes, fx.GraphModule],
        depends_on_modes: bool,
        settings: list[object],
    ) -> None:
        super().__init__(nn.Module(), fx.Graph(), type(model).__name__)
        # Through vars(), so that the model does not become a submodule of its own stand-in.
        vars(self).update(
            {name: vars(model)[name] for name in _SHARED_STATE},
            _model=model,
            training=model.training,
        )
        self._variants, self._depends_on_modes = variants, depends_on_modes
        self._settings = settings
        self._traced_through = _traced_through(model)[1:]
        self._show(_modes(model) if depends_on_modes else next(iter(variants)))

    @classmethod
    def of(cls, model: nn.Module, rewrite: Rewrite) -> "TracedModel":
        """Trace and rewrite the model in its present modes, in training and in evaluation."""
        model = _copy_of_modules(model.original() if isinstance(model, TracedModel) else model, {})
        variants = {_modes(model): _trace(model, rewrite)}
        all_traced = True
        for training in (True, False):
            other = _copy_of_modules(model, {}).train(training)
            # In a mode that cannot be traced, the model's own forward runs.
            with suppress(TraceError):
                variants[_modes(other)] = variants.get(_modes(other)) or _trace(other, rewrite)
            all_traced &= _modes(other) in variants
        return cls(
            model,
            variants,
            not all_traced or len({variant.code for variant in variants.values()}) > 1,
            _settings(model),
        )

    def original(self) -> nn.Module:
        """Return the untraced model, which shares its submodules, tensors and hooks."""
        model: nn.Module = vars(self)["_model"]
        model.training, model._is_full_backward_hook = self.training, self._is_full_backward_hook
        return model

    def train(self, mode: bool = True) -> "TracedModel":
        super().train(mode)
        # The model's own train() may do more, such as keeping a frozen part in evaluation.
        self.original().train(mode)
        self._follow_modes()
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not torch.compiler.is_compiling() and _settings(self.original()) != self._settings:
            return self.original()(*args, **kwargs)
        self._follow_modes()
        return super().__call__(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        model = vars(self).get("_model")
        if model is not None and name in vars(model) and name[0] != "_":
            setattr(model, name, value)
        super().__setattr__(name, value)

    def _follow_modes(self) -> None:
        if self._depends_on_modes:
            modes = (self.training, *(module.training for module in self._traced_through))
            if modes != self._shown:
                self._show(modes)

    def _show(self, modes: Modes) -> None:
        is_traced = modes in self._variants
        self.graph = self._graph_for(modes) if is_traced else _call_of("_run_original")
        self._shown = modes

    def _run_original(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.original().forward(*args, **kwargs)

    def _graph_for(self, modes: Modes) -> fx.Graph:
        variant = self._variants[modes]
        graph = copy.deepcopy(variant.graph)
        shared = *self._modules, *self._parameters, *self._buffers
        for node in graph.find_nodes(op="get_attr"):
            if "." not in node.target and node.target not in shared:
                # Each graph has constants of its own, which stay outside the state dict.
                name = f"{node.target}_{list(self._variants).index(modes)}"
                vars(self)[name] = getattr(variant, node.target)
                node.target = name
        return graph

    def __reduce__(self) -> Any:
        return TracedModel, (
            self.original(),
            self._variants,
            self._depends_on_modes,
            self._settings,
        )

    def __copy__(self) -> "TracedModel":
        return TracedModel(*self.__reduce__()[1])

    def __deepcopy__(self, memo: dict[int, Any]) -> "TracedModel":
        return TracedModel(*copy.deepcopy(self.__reduce__()[1], memo))


def _call_of(method: str) -> fx.Graph:
    """Return a graph that hands all its arguments to a method of its module."""
    graph = fx.Graph()
    arguments = graph.placeholder("*args"), graph.placeholder("**kwargs")
    graph.output(graph.call_method("__call__", (graph.get_attr(method), *arguments)))
    return graph


def _copy_of_modules(module: nn.Module, copies: dict[int, nn.Module]) -> nn.Module:
    """Return new modules that share the parameters and buffers of the old ones."""
    if id(module) not in copies:
        twin = copies[id(module)] = object.__new__(type(module))
        for name, value in vars(module).items():
            vars(twin)[name] = copy.copy(value) if isinstance(value, (dict, list, set)) else value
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


def _settings(model: nn.Module) -> list[object]:
    """Return what a graph has fixed: plain attributes, and which submodules have hooks."""
    settings: list[object] = []
    for module in model.modules():
        settings.append(module is not model and has_hooks(module))
        for name, value in vars(module).items():
            if name[0] != "_" and name != "training" and isinstance(value, _PLAIN_TYPES):
                settings.append((name, value))
    return settings


def _modes(model: nn.Module) -> Modes:
    return tuple(module.training for module in _traced_through(model))


def _trace(model: nn.Module, rewrite: Rewrite) -> fx.GraphModule:
    try:
        traced = trace(model)
        rewrite(traced, model)
    except Exception as error:  # A model that is fed symbols or fake tensors can fail in any way.
        raise TraceError(
            f"torch.fx cannot trace {type(model).__name__} on these inputs "
            f"({type(error).__name__}: {error}). Fuse the submodule that holds the pattern, or for "
            "the Swin models of timm, torchvision and transformers, call accelerate(model)."
        ) from error
    return traced
