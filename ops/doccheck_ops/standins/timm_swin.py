"""A stand-in for the Swin block of timm."""

from typing import Any

import torch
from timm.models import swin_transformer
from torch import Tensor, nn

from doccheck_ops.patches import has_foreign_code, is_patched
from doccheck_ops.standins.base import StandIn
from doccheck_ops.standins.swin_blocks import BlockSwap, can_fuse, shortcut_and_windows, suits_op
from doccheck_ops.swin.reference import merge_and_unshift


class SwinTransformerBlock(StandIn, swin_transformer.SwinTransformerBlock):
    def forward(self: Any, x: Tensor) -> Any:
        if (
            not can_fuse(x, self.norm1)
            or _is_patched(self)
            or x.dim() != 4
            or not suits_op(x.shape[1:3], self.window_size, self.shift_size)
        ):
            return super().forward(x)
        geometry = tuple(x.shape[1:3]), self.window_size[0], self.shift_size[0]
        tokens, windows = shortcut_and_windows(x.flatten(1, 2), self.norm1, *geometry)
        attended = self.attn(
            windows, mask=self.get_attn_mask(x) if self.dynamic_mask else self.attn_mask
        )
        tokens = tokens + self.drop_path1(merge_and_unshift(attended, *geometry)).flatten(1, 2)
        return (tokens + self.drop_path2(self.mlp(self.norm2(tokens)))).view(x.shape)


def _is_patched(block: nn.Module) -> bool:
    if has_foreign_code(swin_transformer, "window_partition", "window_reverse"):
        return True
    return is_patched(block, swin_transformer.SwinTransformerBlock, "forward", "_attn")


def _make_trial() -> tuple[nn.Module, tuple[Any, ...]]:
    options = {
        "num_heads": 2,
        "window_size": 4,
        "shift_size": 2,
        "proj_drop": 0.1,
        "attn_drop": 0.1,
        "drop_path": 0.3,
    }
    return swin_transformer.SwinTransformerBlock(4, (8, 12), **options), (
        torch.randn(4, 8, 12, 4).double(),
    )


_PARTS = "norm1", "attn", "drop_path1", "norm2", "mlp", "drop_path2"
replace = BlockSwap(
    swin_transformer.SwinTransformerBlock, SwinTransformerBlock, _PARTS, _make_trial, _is_patched
).replace
