"""A stand-in for the Swin block of torchvision.

Its attention module cuts the windows and attends within them in one function, so the attention is
repeated here.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torchvision.models import swin_transformer

from doccheck_ops.patches import has_foreign_code, is_patched
from doccheck_ops.standins.base import StandIn
from doccheck_ops.standins.swin_blocks import BlockSwap, can_fuse, shortcut_and_windows, suits_op
from doccheck_ops.swin.reference import merge_and_unshift, shift_and_partition

# What torchvision adds to the score of two tokens that must not see each other.
_MASKED = -100.0


class SwinTransformerBlock(StandIn, swin_transformer.SwinTransformerBlock):
    def forward(self: Any, x: Tensor) -> Any:
        attention = self.attn
        if _is_patched(self) or not (can_fuse(x, self.norm1, attention) and x.dim() == 4):
            return super().forward(x)
        resolution, window = tuple(x.shape[1:3]), attention.window_size
        # An axis that one window covers is not shifted.
        shift = [
            attention.shift_size[axis] if resolution[axis] > window[axis] else 0 for axis in (0, 1)
        ]
        if not suits_op(resolution, window, shift):
            return super().forward(x)
        geometry = resolution, window[0], shift[0]
        tokens, windows = shortcut_and_windows(x.flatten(1, 2), self.norm1, *geometry)
        attended = _attend(attention, windows, _score_offsets(attention, *geometry))
        x = tokens.view(x.shape) + self.stochastic_depth(merge_and_unshift(attended, *geometry))
        return x + self.stochastic_depth(self.mlp(self.norm2(x)))


def _is_patched(block: Any) -> bool:
    usual_attention = swin_transformer.ShiftedWindowAttention
    return (
        type(block.attn) is not usual_attention
        or is_patched(block, swin_transformer.SwinTransformerBlock, "forward")
        or is_patched(block.attn, usual_attention, "forward")
        or has_foreign_code(swin_transformer, "shifted_window_attention")
    )


def _score_offsets(attention: Any, resolution: tuple[int, ...], window: int, shift: int) -> Tensor:
    """Return the position bias plus the mask, ``(windows or 1, heads, area, area)``."""
    bias: Tensor = attention.get_relative_position_bias()
    if not shift:
        return bias
    # The shift wraps the first rows and columns round to the far edge, where they are no neighbours
    # of the rest.
    rows, columns = (torch.arange(size, device=bias.device) < shift for size in resolution)
    sides = shift_and_partition(
        (2 * rows[:, None] + columns).view(1, -1, 1), resolution, window, shift
    )
    return bias + (sides != sides.mT)[:, None].to(bias.dtype) * _MASKED


def _attend(attention: Any, windows: Tensor, offsets: Tensor) -> Tensor:
    projected = F.linear(windows, attention.qkv.weight, attention.qkv.bias)
    query, key, value = (
        projected.unflatten(2, (3, attention.num_heads, -1)).permute(2, 0, 3, 1, 4).unbind()
    )
    scores = (query * query.shape[3] ** -0.5) @ key.mT
    weights = (scores.unflatten(0, (-1, offsets.shape[0])) + offsets).flatten(0, 1).softmax(3)
    mixed = F.dropout(weights, attention.attention_dropout, attention.training) @ value
    output = F.linear(mixed.transpose(1, 2).flatten(2), attention.proj.weight, attention.proj.bias)
    return F.dropout(output, attention.dropout, attention.training)


def _make_trial() -> tuple[nn.Module, tuple[Any, ...]]:
    options = {"dropout": 0.1, "attention_dropout": 0.1, "stochastic_depth_prob": 0.3}
    return swin_transformer.SwinTransformerBlock(4, 2, [4, 4], [2, 2], **options), (
        torch.randn(4, 8, 12, 4).double(),
    )


_PARTS = "norm1", "attn", "stochastic_depth", "norm2", "mlp"
replace = BlockSwap(
    swin_transformer.SwinTransformerBlock, SwinTransformerBlock, _PARTS, _make_trial, _is_patched
).replace
