"""Whether a module still does what its library wrote, so that an op may run in its place."""

from typing import Any

from torch import nn

from doccheck_ops.dispatch import constant_under_compile


def has_hooks(module: nn.Module) -> bool:
    """Whether calling the module does more than its class's ``forward``."""
    hooks = (
        module._forward_hooks,
        module._forward_pre_hooks,
        module._backward_hooks,
        module._backward_pre_hooks,
    )
    return any(hooks) or "forward" in module.__dict__


def has_own_methods(module: nn.Module) -> bool:
    """Whether a method of the module's class has been replaced on this one instance."""
    return any(callable(getattr(type(module), name, None)) for name in vars(module))


def is_patched(module: nn.Module, original: type, *names: str) -> bool:
    """Whether one of these methods has been replaced, on the module or on its library's class."""
    return any(name in module.__dict__ for name in names) or has_foreign_code(original, *names)


@constant_under_compile
def has_foreign_code(owner: Any, *names: str) -> bool:
    """Whether a function of a class or a Python module comes from outside the owner's package."""
    library = (owner.__module__ if isinstance(owner, type) else owner.__name__).partition(".")[0]
    for name in names:
        if (function := getattr(owner, name, None)) is not None:
            # Unlike `__module__`, this is not copied by `functools.wraps`.
            home = getattr(function, "__globals__", {}).get("__name__", "")
            if home.partition(".")[0] != library:
                return True
    return False


def is_plain_layer_norm(layer: nn.Module) -> bool:
    if type(layer) is not nn.LayerNorm or len(layer.normalized_shape) != 1:
        return False
    return not (has_hooks(layer) or has_foreign_code(nn.LayerNorm, "forward"))
