"""Stand-ins for ``nn.InstanceNorm1d``, ``nn.InstanceNorm2d`` and ``nn.InstanceNorm3d``."""

import sys
from typing import Any

from torch import Tensor, fx, nn
from torch.nn.modules.instancenorm import _InstanceNorm

from doccheck_ops.norm.api import normalise
from doccheck_ops.patches import is_patched
from doccheck_ops.standins.base import StandIn, suits_kernels

_SKIPPED_METHODS = "forward", "_check_input_dim", "_handle_no_batch_input", "_apply_instance_norm"


class NormStandIn(StandIn):
    original: type[_InstanceNorm]
    spatial_axes: int
    # torch's result is contiguous for any input, and a model may rely on that to take views of it.
    keep_layout = False

    def forward(self: Any, input: Tensor) -> Any:
        if isinstance(input, fx.Proxy):
            return self._as_graph_leaf(input)
        if suits_kernels(input) and _is_replaceable(self, self.original):
            unbatched = input.dim() == self.spatial_axes + 1
            x = input.unsqueeze(0) if unbatched else input
            shape = x.shape
            # For other shapes torch has its own errors and warnings, as for a single position.
            if (
                len(shape) == self.spatial_axes + 2
                and shape[1] == self.num_features
                and x.numel() > shape[0] * shape[1]
            ):
                y = normalise(x, self.weight, self.bias, self.eps, not self.keep_layout)
                return y.squeeze(0) if unbatched else y
        return super().forward(input)


class InstanceNorm1d(NormStandIn, nn.InstanceNorm1d):
    original, spatial_axes = nn.InstanceNorm1d, 1


class InstanceNorm2d(NormStandIn, nn.InstanceNorm2d):
    original, spatial_axes = nn.InstanceNorm2d, 2


class InstanceNorm3d(NormStandIn, nn.InstanceNorm3d):
    original, spatial_axes = nn.InstanceNorm3d, 3


_CLASSES = {kind.original: kind for kind in (InstanceNorm1d, InstanceNorm2d, InstanceNorm3d)}


def _is_replaceable(norm: _InstanceNorm, original: type) -> bool:
    if norm.track_running_stats or norm._buffers.get("running_mean") is not None:
        return False
    return not is_patched(norm, original, *_SKIPPED_METHODS)


def replace(module: Any) -> bool:
    if type(module) not in _CLASSES or not _is_replaceable(module, type(module)):
        return False
    module.__class__ = _CLASSES[type(module)]
    return True


def _register_for_quantization() -> None:
    """torch looks up a module's quantized form by its exact class."""
    mappings = sys.modules.get("torch.ao.quantization.quantization_mappings")
    quantized = getattr(mappings, "DEFAULT_STATIC_QUANT_MODULE_MAPPINGS", {})
    for original, stand_in in _CLASSES.items():
        if original in quantized:
            quantized[stand_in] = quantized[original]


_register_for_quantization()
