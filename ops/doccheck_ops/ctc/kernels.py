"""The CTC loss in Triton. Only the logits and their gradient are ever ``(T, B, V)``.

The forward lists each sample's classes, takes their log-probabilities, runs the recursion of
``lattice`` both ways at once, and turns that into the posterior. The backward is the softmax less
the posterior.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from doccheck_ops.alignment import VECTOR, multiple, split_rows
from doccheck_ops.ctc.contract import (
    Outputs,
    allocate_ctc_loss,
    allocate_ctc_loss_grad,
    checked_labels,
)
from doccheck_ops.ctc.lattice import lattice_kernel, load_length
from doccheck_ops.launch import block_size, ceil_div, launch, streams

TILE = 1024
_LANES = (64, 128, 256, 512, 1024)
_SLOTS_PER_PROGRAM = 32


@triton.jit
def _load_class(targets, slot, size, blank, vocabulary):
    label = tl.load(targets + slot - 1, mask=(slot > 0) & (slot <= size), other=blank)
    return tl.minimum(tl.maximum(label, 0), vocabulary - 1)


@streams()
def classes_kernel(
    classes, firsts, targets, target_lengths, slots, blank, vocabulary, BLOCK: tl.constexpr
):
    """Write the class in each slot, and the first slot that holds the same class."""
    program = tl.program_id(0).to(tl.int64)
    sample, block = program // tl.cdiv(slots, BLOCK), program % tl.cdiv(slots, BLOCK)
    size = load_length(target_lengths, sample, slots - 1)
    targets += sample * (slots - 1)
    slot = block * BLOCK + tl.arange(0, BLOCK)
    own = _load_class(targets, slot, size, blank, vocabulary)
    first, start = slot, block * 0
    while start <= block * BLOCK:
        earlier = start + tl.arange(0, BLOCK)
        same = own[:, None] == _load_class(targets, earlier, size, blank, vocabulary)[None, :]
        first = tl.minimum(first, tl.min(tl.where(same, earlier[None, :], slot[:, None]), axis=1))
        start += BLOCK
    tl.store(classes + sample * slots + slot, own, mask=slot < slots)
    tl.store(firsts + sample * slots + slot, first, mask=slot < slots)


@triton.jit
def _locate(frames, BLOCK_FRAMES: tl.constexpr):
    """Return this program's sample, and its frames as a column."""
    program = tl.program_id(0).to(tl.int64)
    blocks = tl.cdiv(frames, BLOCK_FRAMES)
    return program // blocks, program % blocks * BLOCK_FRAMES + tl.arange(0, BLOCK_FRAMES)[:, None]


@triton.jit
def _load_logits(rows, columns, mask):
    return tl.where(mask, tl.load(rows + columns, mask=mask).to(tl.float32), float("-inf"))


@triton.jit
def _include(peak, total, values):
    """Update each frame's largest logit, and its sum of exponentials measured from that."""
    higher = tl.maximum(peak, tl.max(values, axis=1)[:, None])
    base = tl.where(higher == float("-inf"), 0.0, higher)  # every class so far may be masked
    return higher, total * tl.exp(peak - base) + tl.sum(tl.exp(values - base), axis=1)[:, None]


@triton.jit
def _normalizers(logits, origin, active, vocabulary, BLOCK_CLASSES: tl.constexpr):
    body_origin, body, edge, in_edge = split_rows(origin, vocabulary)
    total = tl.zeros(origin.shape, tl.float32)
    peak, total = _include(
        total - float("inf"), total, _load_logits(logits + origin, edge, active & in_edge)
    )
    start = tl.zeros([], tl.int64)
    while start < vocabulary:
        columns = multiple(start, BLOCK_CLASSES) + tl.arange(0, BLOCK_CLASSES)[None, :]
        peak, total = _include(
            peak, total, _load_logits(logits + body_origin, columns, active & (columns < body))
        )
        start += BLOCK_CLASSES
    return tl.where(active, peak, 0.0), tl.where(active, tl.log(total), 0.0)


@streams("logits")
def emissions_kernel(
    logits, classes, normalizers, input_lengths, emissions, normalized,
    frames, batch, vocabulary, slots, frame_stride, sample_stride,
    BLOCK_FRAMES: tl.constexpr, BLOCK_CLASSES: tl.constexpr, BLOCK_SLOTS: tl.constexpr,
):  # fmt: skip
    """Write the log-probabilities of a sample's classes, ``(B, T, S + 1)``, but for padding."""
    sample, frame = _locate(frames, BLOCK_FRAMES)
    active = frame < load_length(input_lengths, sample, frames)
    origin = frame * frame_stride + sample * sample_stride
    peak = tl.zeros([BLOCK_FRAMES, 1], tl.float32)
    log_total = peak
    if normalized == 0:
        peak, log_total = _normalizers(logits, origin, active, vocabulary, BLOCK_CLASSES)
    tl.store(normalizers + (frame * batch + sample) * 2, peak, mask=frame < frames)
    tl.store(normalizers + (frame * batch + sample) * 2 + 1, log_total, mask=frame < frames)
    start = sample * 0
    while start < slots:
        slot = start + tl.arange(0, BLOCK_SLOTS)[None, :]
        mask = active & (slot < slots)
        own = tl.load(classes + sample * slots + slot, mask=slot < slots, other=0)
        values = _load_logits(logits + origin, own, mask)
        tl.store(
            emissions + (sample * frames + frame) * slots + slot,
            values - peak - log_total,
            mask=mask,
        )
        start += BLOCK_SLOTS


@streams()
def posterior_kernel(
    emissions, alphas, betas, likelihoods, firsts, input_lengths, target_lengths, posterior,
    frames, batch, slots, BLOCK_FRAMES: tl.constexpr, BLOCK_SLOTS: tl.constexpr,
):  # fmt: skip
    """Add each label's probability to the first slot of its class, in a zeroed ``posterior``."""
    sample, frame = _locate(frames, BLOCK_FRAMES)
    likelihood = tl.load(likelihoods + sample)
    active = frame < tl.where(
        likelihood == float("-inf"), 0, load_length(input_lengths, sample, frames)
    )
    size = load_length(target_lengths, sample, slots - 1)
    row, out = (sample * frames + frame) * slots, posterior + (frame * batch + sample) * slots
    on_labels = tl.zeros([BLOCK_FRAMES, 1], tl.float32)
    start = sample * 0 + 1
    while start <= size:
        slot = start + tl.arange(0, BLOCK_SLOTS)[None, :]
        mask = active & (slot <= size)
        emission = tl.load(emissions + row + slot, mask=mask, other=float("-inf"))
        both = tl.load(alphas + row + slot, mask=mask, other=0.0) + tl.load(
            betas + row + slot, mask=mask, other=0.0
        )
        # Alpha and beta both include the frame's own emission.
        log_share = (both - emission.to(tl.float64) - likelihood).to(tl.float32)
        share = tl.where(
            emission == float("-inf"), 0.0, tl.exp(tl.where(log_share > 0.0, 0.0, log_share))
        )
        # Rounded to multiples of 2**-23, shares add exactly, so the order of the atomics cannot
        # show.
        share = (share + 1.0) - 1.0
        first = tl.load(firsts + sample * slots + slot, mask=slot <= size, other=0)
        tl.atomic_add(out + first, share, mask=mask, sem="relaxed")
        on_labels += tl.sum(share, axis=1)[:, None]
        start += BLOCK_SLOTS
    no_blank = (tl.load(emissions + row, mask=active, other=0.0) == float("-inf")) | (
        on_labels > 1.0
    )
    tl.atomic_add(out, tl.where(no_blank, 0.0, 1.0 - on_labels), mask=active, sem="relaxed")


@triton.jit
def _write_softmax(out, rows, columns, mask, active, peak, log_total, scale):
    softmax = tl.exp(_load_logits(rows, columns, active & mask) - peak - log_total)
    tl.store(out + columns, tl.where(active, softmax * scale, 0.0), mask=mask)


@streams("logits", "grad_logits")
def backward_kernel(
    logits, classes, normalizers, posterior, grad_losses, grad_logits,
    frames, batch, vocabulary, slots, frame_stride, sample_stride,
    BLOCK_FRAMES: tl.constexpr, BLOCK_CLASSES: tl.constexpr, BLOCK_SLOTS: tl.constexpr,
    LOGITS_VECTOR: tl.constexpr,
):  # fmt: skip
    """Rows are split where the gradient is aligned. The logits there have ``LOGITS_VECTOR``."""
    sample, frame = _locate(frames, BLOCK_FRAMES)
    exists = frame < frames
    row = frame * batch + sample
    shares = posterior + row * slots
    mass = tl.zeros([BLOCK_FRAMES, BLOCK_SLOTS], tl.float32)
    start = sample * 0
    while start < slots:
        slot = start + tl.arange(0, BLOCK_SLOTS)[None, :]
        mass += tl.load(shares + slot, mask=exists & (slot < slots), other=0.0)
        start += BLOCK_SLOTS
    active = exists & ~(tl.sum(mass, axis=1)[:, None] == 0.0)

    origin, out_origin = frame * frame_stride + sample * sample_stride, row * vocabulary
    rows, out = logits + origin, grad_logits + out_origin
    scale = tl.load(grad_losses + sample).to(tl.float32)
    peak = tl.load(normalizers + row * 2, mask=exists, other=0.0)
    log_total = tl.load(normalizers + row * 2 + 1, mask=exists, other=0.0)
    body_origin, body, edge, in_edge = split_rows(out_origin, vocabulary)
    _write_softmax(out, rows, edge, exists & in_edge, active, peak, log_total, scale)
    out_body, rows_body = (
        grad_logits + body_origin,
        logits + multiple(origin + body_origin - out_origin, LOGITS_VECTOR),
    )
    start = sample * 0
    while start < vocabulary:
        columns = multiple(start, BLOCK_CLASSES) + tl.arange(0, BLOCK_CLASSES)[None, :]
        _write_softmax(
            out_body, rows_body, columns, exists & (columns < body), active, peak, log_total, scale
        )
        start += BLOCK_CLASSES

    # The sample's own classes are now written again, by other threads, and that write has to come
    # second.
    tl.debug_barrier()
    start = sample * 0
    while start < slots:
        slot = start + tl.arange(0, BLOCK_SLOTS)[None, :]
        own = tl.load(classes + sample * slots + slot, mask=slot < slots, other=-1)
        share = tl.load(shares + slot, mask=active & (slot < slots), other=0.0)
        # Only the first slot of a class has a share, so no address is written twice here.
        writes = ~(share == 0.0) & (own >= 0) & (own < vocabulary)
        own_softmax = tl.exp(_load_logits(rows, own, writes) - peak - log_total)
        tl.store(out + own, (own_softmax - share) * scale, mask=writes)
        start += BLOCK_SLOTS


def _launch_on_logits(
    kernel: object, logits: Tensor, classes: Tensor, *args: object, **options: int
) -> None:
    """Launch a kernel that takes whole frames."""
    frames, batch, vocabulary = logits.shape
    block_classes = block_size(vocabulary, 32, 256, TILE)
    block_frames = TILE // block_classes
    shape = frames, batch, vocabulary, classes.shape[1], *logits.stride()[:2]
    options |= {
        "BLOCK_FRAMES": block_frames,
        "BLOCK_CLASSES": block_classes,
        "BLOCK_SLOTS": max(32, 256 // block_frames),
    }
    launch(
        kernel,
        batch * ceil_div(frames, block_frames),
        logits,
        classes,
        *args,
        *shape,
        **options,
        num_warps=2,
    )


def _with_packed_rows(logits: Tensor) -> Tensor:
    """Batch-first logits are read where they lie."""
    return logits if logits.stride(2) == 1 else logits.contiguous()


def ctc_loss(
    logits: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int,
    allow_blank: bool,
    normalized: bool,
    keep_posterior: bool,
) -> Outputs:
    targets, *lengths = checked_labels(
        logits, targets, input_lengths, target_lengths, blank, allow_blank
    )
    outputs = allocate_ctc_loss(logits, targets, keep_posterior)
    losses, classes, posterior, normalizers = outputs
    frames, batch, vocabulary = logits.shape
    slots = classes.shape[1]
    shape = frames, batch, slots

    firsts = torch.empty_like(classes)
    inputs = classes, firsts, targets, lengths[1], slots, blank, vocabulary
    launch(
        classes_kernel,
        batch * ceil_div(slots, _SLOTS_PER_PROGRAM),
        *inputs,
        BLOCK=_SLOTS_PER_PROGRAM,
    )
    emissions = losses.new_empty(batch, frames, slots)
    if not keep_posterior:
        normalizers = losses.new_empty(frames, batch, 2)
    tensors: tuple[Tensor, ...] = (
        _with_packed_rows(logits),
        classes,
        normalizers,
        lengths[0],
        emissions,
    )
    _launch_on_logits(emissions_kernel, *tensors, int(normalized))

    directions = 2 if keep_posterior else 1
    lattice = losses.new_empty(directions, batch, frames, slots, dtype=torch.float64)
    likelihoods = lattice.new_empty(batch)
    lanes = block_size(slots, *_LANES)
    tensors = emissions, classes, *lengths, lattice, likelihoods, losses
    launch(
        lattice_kernel,
        directions * batch,
        *tensors,
        *shape,
        BLOCK=lanes,
        num_warps=min(ceil_div(lanes, 32), 16),
    )

    if keep_posterior:
        tensors = emissions, *lattice.unbind(), likelihoods, firsts, *lengths, posterior.zero_()
        launch(
            posterior_kernel,
            batch * ceil_div(frames, 8),
            *tensors,
            *shape,
            BLOCK_FRAMES=8,
            BLOCK_SLOTS=64,
        )
    return outputs


def ctc_loss_grad(
    grad_losses: Tensor,
    logits: Tensor,
    classes: Tensor,
    posterior: Tensor,
    normalizers: Tensor,
    normalized: bool,
) -> Tensor:
    grad_logits, logits = allocate_ctc_loss_grad(grad_losses, logits), _with_packed_rows(logits)
    axes = zip(logits.shape[:2], logits.stride(), grad_logits.stride(), strict=False)
    aligned_alike = all(
        size == 1 or (theirs - ours) % VECTOR.value == 0 for size, theirs, ours in axes
    )
    inputs = (
        normalizers.float().contiguous(),
        posterior.float().contiguous(),
        grad_losses.contiguous(),
    )
    vector = VECTOR.value if aligned_alike else 1
    _launch_on_logits(
        backward_kernel, logits, classes.contiguous(), *inputs, grad_logits, LOGITS_VECTOR=vector
    )
    return grad_logits
