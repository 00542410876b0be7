"""Checks the values of CTC's labels and lengths, also under a compiler or a transform."""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.jit._trace import is_tracing

from doccheck_ops.declarations import NAMESPACE
from doccheck_ops.registry import is_exporting_to_onnx


class LabelError(ValueError):
    """A label is none of the classes. torch's own loss would read outside its input."""


def within(lengths: Tensor, size: int) -> Tensor:
    """Return a ``(B, size)`` mask of what is not padding."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def values_are_readable(logits: Tensor) -> bool:
    return not (_is_transformed() or logits.is_meta or is_fake(logits) or _is_captured(logits))


def _is_transformed() -> bool:
    if torch.compiler.is_compiling() or is_tracing():
        return True
    return torch._C._are_functorch_transforms_active()


def _is_captured(tensor: Tensor) -> bool:
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def checked_targets(
    logits: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    allow_blank: bool,
) -> Tensor:
    """Return the padded or concatenated targets, or raise if a value does not fit the logits.

    Under a compiler or a transform the check becomes an op, which runs once the values exist.
    """
    frames, _, vocabulary = logits.shape
    arguments = targets, input_lengths, target_lengths, frames, vocabulary, blank, allow_blank
    if values_are_readable(logits):
        _check(*arguments)
    elif _is_transformed() and not is_exporting_to_onnx():
        return _check_op(*arguments)  # type: ignore[no-any-return]
    return targets


def _check(
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    frames: int,
    vocabulary: int,
    blank: int,
    allow_blank: bool,
) -> None:
    if targets.dim() == 1:
        # The rest is checked once these are padded.
        _check_total(target_lengths.tolist(), len(targets))
        return
    # On a GPU, each of the small steps below would be a launch.
    targets, target_lengths = targets.cpu(), target_lengths.cpu()
    _check_lengths("input_lengths", input_lengths, "T", frames)
    _check_lengths("target_lengths", target_lengths, "S", targets.shape[1])
    used = within(target_lengths, targets.shape[1])
    unknown = used & ((targets < 0) | (targets >= vocabulary))
    wrong = unknown if allow_blank else unknown | (used & (targets == blank))
    if wrong.any():
        error, places = (LabelError, unknown) if unknown.any() else (ValueError, wrong)
        sample, position = places.nonzero()[0].tolist()
        raise error(
            f"targets[{sample}, {position}]: expected a label in the range 0 <= label < V = "
            f"{vocabulary} other than the blank, {blank}, got {targets[sample, position].item()}"
        )


def _check_total(lengths: list[int], total: int) -> None:
    if min(lengths, default=0) < 0 or sum(lengths) != total:
        raise ValueError(
            f"target_lengths: expected lengths >= 0 that add up to the {total} labels of the 1-D "
            f"targets, got {lengths}"
        )


def _check_lengths(name: str, lengths: Tensor, limit_name: str, limit: int) -> None:
    for sample, length in enumerate(lengths.tolist()):
        if not 0 <= length <= limit:
            raise ValueError(
                f"{name}[{sample}]: expected 0 <= length <= {limit_name} = {limit}, got {length}"
            )


def _check_and_copy(targets: Tensor, *arguments: Any) -> Tensor:
    """The loss reads the copy, so that no compiler drops the check as unused."""
    if not any(map(_is_captured, (targets, *arguments[:2]))):
        _check(targets, *arguments)
    return targets.clone()


def _check_each(info: Any, axes: tuple[int | None, ...], *arguments: Any) -> tuple[Tensor, int]:
    """The rule for ``vmap``."""
    results = []
    for index in range(info.batch_size):
        pairs = zip(arguments, axes, strict=True)
        one_call = [value if axis is None else value.select(axis, index) for value, axis in pairs]
        results.append(_check_op(*one_call))
    return torch.stack(results), 0


_NAME = f"{NAMESPACE}::checked_ctc_targets"
_library = torch.library.Library(NAMESPACE, "FRAGMENT")
torch.library.define(
    _NAME,
    "(Tensor targets, Tensor input_lengths, Tensor target_lengths, "
    "SymInt frames, SymInt vocabulary, SymInt blank, bool allow_blank) -> Tensor",
    lib=_library,
    tags=[torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe],
)
_library.impl(_NAME, _check_and_copy, "CompositeExplicitAutograd")
torch.library.register_fake(_NAME, lambda targets, *_: torch.empty_like(targets), lib=_library)
torch.library.register_vmap(_NAME, _check_each, lib=_library)
_check_op = getattr(torch.ops, NAMESPACE).checked_ctc_targets.default
