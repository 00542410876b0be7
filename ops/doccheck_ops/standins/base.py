"""What every stand-in class shares."""

from typing import Any, cast

from torch import Tensor, fx, nn

from doccheck_ops.registry import has_kernels_for, is_exporting


class StandIn(nn.Module):
    """Comes first among the bases of a stand-in, and the class that it stands in for comes second.

    A stand-in keeps the name of that class, since initialisers and sharding policies often go by
    names.
    """

    def __prepare_scriptable__(self) -> nn.Module:
        """TorchScript cannot compile the ops, so it gets the original class with this state."""
        [original] = [base for base in type(self).__bases__ if not issubclass(base, StandIn)]
        twin = cast(nn.Module, object.__new__(original))
        vars(twin).update(vars(self))
        return twin

    def _as_graph_leaf(self, *args: Any) -> Any:
        """Record one call in an fx graph, as the tracer does for the modules of ``torch.nn``."""
        tracer = next(value.tracer for value in args if isinstance(value, fx.Proxy))
        assert isinstance(tracer, fx.Tracer)
        return tracer.create_proxy("call_module", tracer.path_of_module(self), args, {})


def suits_kernels(x: object) -> bool:
    """Whether our ops may take this input. An export keeps torch's ops, to run anywhere."""
    if not isinstance(x, Tensor) or x.is_nested or not x.is_floating_point() or is_exporting():
        return False
    return has_kernels_for(x) and not hasattr(x, "device_mesh")
