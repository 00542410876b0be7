"""What the stand-ins for Swin blocks share.

A block's input is a sum that the block before it has already made and shown to its hooks. So the op
runs without a residual. It still adds the gradient of the shortcut in its backward, which is why
the shortcut comes from the op.
"""

import copy
import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules import module as module_hooks

from doccheck_ops.backend import use_backend
from doccheck_ops.patches import has_hooks, is_plain_layer_norm
from doccheck_ops.standins.base import suits_kernels
from doccheck_ops.swin.api import preln_layernorm_shift_partition


def can_fuse(x: Tensor, norm: nn.Module, *also_skipped: nn.Module) -> bool:
    """Whether the op may run in the place of these modules, which would then not be called."""
    if not suits_kernels(x) or not is_plain_layer_norm(norm) or any(map(has_hooks, also_skipped)):
        return False
    return not module_hooks._has_any_global_hook()


def suits_op(resolution: Sequence[int], window: Sequence[int], shift: Sequence[int]) -> bool:
    """Whether the windows are square, need no padding, and move as far down as across."""
    if window[0] != window[1] or shift[0] != shift[1] or not 0 <= shift[0] < window[0]:
        return False
    return resolution[0] % window[0] == 0 and resolution[1] % window[0] == 0


def shortcut_and_windows(
    tokens: Tensor, norm: Any, resolution: Sequence[int], window: int, shift: int
) -> Any:
    geometry: dict[str, Any] = {
        "resolution": resolution,
        "window_size": window,
        "shift_size": shift,
    }
    return preln_layernorm_shift_partition(
        tokens, None, norm.weight, norm.bias, **geometry, eps=norm.eps
    )


@dataclass(frozen=True)
class BlockSwap:
    """Swaps a library's block for a stand-in, which repeats the steps of that block's ``forward``.

    Those steps can change with any release. So a small block is first run both ways, and must give
    the same.
    """

    original: type[nn.Module]
    stand_in: type[nn.Module]
    # The names of the block's submodules, with the norm in front of the attention first.
    parts: tuple[str, ...]
    # Returns a small block with shifted windows and dropout, and arguments for it.
    make_trial: Callable[[], tuple[nn.Module, tuple[Any, ...]]]
    # Whether any code that the stand-in would skip in this block is no longer the library's.
    is_patched: Callable[[Any], bool]

    def replace(self, block: nn.Module) -> bool:
        if type(block) is not self.original or self.is_patched(block):
            return False
        if self._difference:
            library = self.original.__module__.partition(".")[0]
            warnings.warn(
                f"accelerate leaves the Swin blocks of this release of {library} alone: "
                f"{self._difference}",
                stacklevel=3,
            )
            return False
        if (
            set(block._modules) != set(self.parts)
            or type(block._modules[self.parts[0]]) is not nn.LayerNorm
        ):
            return False
        block.__class__ = self.stand_in
        return True

    @functools.cached_property
    def _difference(self) -> str | None:
        theirs, ours = (
            list(inspect.signature(kind.forward).parameters)
            for kind in (self.original, self.stand_in)
        )
        if theirs != ours:
            return f"their forward takes {', '.join(theirs[1:])}"
        try:
            # Autocast cannot interfere, since the trial is in float64.
            with (
                torch.device("cpu"),
                torch.random.fork_rng([]),
                torch.no_grad(),
                use_backend("torch"),
            ):
                self._run_trial()
        except Exception as error:  # An unknown release can fail in any way.
            return f"a trial block failed with {type(error).__name__}: {error}"
        return None

    def _run_trial(self) -> None:
        block, arguments = self.make_trial()
        for parameter in block.double().parameters():
            parameter.normal_(std=0.5)
        twin = copy.deepcopy(block)
        twin.__class__ = self.stand_in
        # Both runs start from the same random state, so their dropout has to agree too.
        with torch.random.fork_rng([]):
            expected = block(*arguments)
        torch.testing.assert_close(twin(*arguments), expected, rtol=1e-5, atol=1e-5)
