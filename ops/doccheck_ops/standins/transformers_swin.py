"""A stand-in for the Swin block of transformers."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.models.swin import modeling_swin

from doccheck_ops.patches import has_foreign_code, is_patched
from doccheck_ops.standins.base import StandIn
from doccheck_ops.standins.swin_blocks import BlockSwap, can_fuse, shortcut_and_windows, suits_op
from doccheck_ops.swin.reference import merge_and_unshift


class SwinLayer(StandIn, modeling_swin.SwinLayer):
    def forward(
        self: Any,
        hidden_states: Tensor,
        input_dimensions: tuple[int, int],
        always_partition: bool = False,
        **kwargs: Any,
    ) -> Any:
        if not always_partition:
            self.set_shift_and_window_size(input_dimensions)
        window, shift, norm = self.window_size, self.shift_size, self.layernorm_before
        if _is_patched(self) or not (
            can_fuse(hidden_states, norm)
            and suits_op(input_dimensions, (window, window), (shift, shift))
        ):
            return super().forward(hidden_states, input_dimensions, always_partition, **kwargs)
        tokens, windows = shortcut_and_windows(hidden_states, norm, input_dimensions, window, shift)
        mask = self.get_attn_mask(*input_dimensions, dtype=windows.dtype, device=windows.device)
        attended, weights = self.attention(windows, mask, **kwargs)
        image = merge_and_unshift(self.dropout(attended), input_dimensions, window, shift)
        tokens = tokens + self.drop_path(image.flatten(1, 2))
        return tokens + self.dropout(self.mlp(self.layernorm_after(tokens))), weights


def _is_patched(block: nn.Module) -> bool:
    if has_foreign_code(modeling_swin, "window_partition", "window_reverse"):
        return True
    return is_patched(block, modeling_swin.SwinLayer, "forward", "maybe_pad", "cyclic_shift")


def _make_trial() -> tuple[nn.Module, tuple[Any, ...]]:
    dropout = {"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1}
    config = modeling_swin.SwinConfig(window_size=4, attn_implementation="eager", **dropout)
    block = modeling_swin.SwinLayer(config, 4, (8, 12), 2, drop_path_rate=0.3, shift_size=2)
    return block, (torch.randn(4, 96, 4).double(), (8, 12))


_PARTS = "layernorm_before", "attention", "layernorm_after", "mlp", "dropout", "drop_path"
replace = BlockSwap(modeling_swin.SwinLayer, SwinLayer, _PARTS, _make_trial, _is_patched).replace
