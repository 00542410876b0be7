"""The optional per-channel weight and bias of a normalisation."""

import torch
from torch import Tensor, nn


def filled(parameter: Tensor | None, default: float, channels: int, like: Tensor) -> Tensor:
    """Return the parameter in the dtype of ``like``, or a constant in its place."""
    return (
        like.new_full((channels,), default)
        if parameter is None
        else parameter.to(like.dtype).contiguous()
    )


class AffineModule(nn.Module):
    """Holds a weight that starts at one and a bias that starts at zero."""

    weight: nn.Parameter | None
    bias: nn.Parameter | None

    def __init__(
        self,
        channels: int,
        weight: bool,
        bias: bool,
        device: torch.device | str | None,
        dtype: torch.dtype | None,
    ) -> None:
        super().__init__()
        for name, present in (("weight", weight), ("bias", bias)):
            values = torch.empty(channels, device=device, dtype=dtype)
            self.register_parameter(name, nn.Parameter(values) if present else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        if self.weight is not None:
            nn.init.ones_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)
