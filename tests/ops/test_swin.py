from functools import partial

import pytest
import torch
from torch.nn import functional as F

from doccheck_ops import PreLNLayerNormShiftPartition, preln_layernorm_shift_partition
from ops.parity import DTYPES, assert_parity


def oracle(x, residual, weight, bias, *, resolution, window_size, shift_size):
    """Partitions with ``unfold``, to share no arithmetic with the package."""
    summed = x.clone() if residual is None else x + residual
    image = F.layer_norm(summed, summed.shape[2:], weight, bias).unflatten(1, resolution)
    image = image.roll((-shift_size, -shift_size), (1, 2))
    windows = image.unfold(1, window_size, window_size).unfold(2, window_size, window_size)
    return summed, windows.flatten(4).flatten(0, 2).mT


def compare(
    inputs, device, resolution=(4, 6), window_size=2, shift_size=1, pick=slice(None), tolerance=None
):
    options = {"resolution": resolution, "window_size": window_size, "shift_size": shift_size}
    ours, theirs = partial(preln_layernorm_shift_partition, **options), partial(oracle, **options)
    return assert_parity(
        lambda *args: ours(*args)[pick],
        lambda *args: theirs(*args)[pick],
        inputs,
        device,
        tolerance,
    )


def random_inputs(batch=2, tokens=24, channels=10):
    return [*torch.randn(2, batch, tokens, channels), *torch.randn(2, channels)]


@pytest.mark.parametrize(
    ("batch", "resolution", "window_size", "shift_size", "channels"),
    [
        (2, (6, 9), 3, 0, 5),
        (3, (9, 6), 3, 2, 33),
        (1, (7, 14), 7, 3, 96),
        (2, (4, 4), 4, 1, 16),
        (1, (1, 1), 1, 0, 3),
        (1, (2, 2), 2, 1, 2050),
        (1, (2, 2), 2, 1, 8200),
        (0, (4, 6), 2, 1, 3),
    ],
    ids=str,
)
def test_awkward_shapes(device, batch, resolution, window_size, shift_size, channels):
    compare(
        random_inputs(batch, resolution[0] * resolution[1], channels),
        device,
        resolution,
        window_size,
        shift_size,
    )


def test_no_channels(device):
    summed, windows = PreLNLayerNormShiftPartition(
        0, resolution=(4, 6), window_size=2, device=device
    )(*torch.ones(2, 3, 24, 0, device=device))
    assert (summed.shape, windows.shape) == ((3, 24, 0), (18, 4, 0))


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
@pytest.mark.parametrize("changed", [(0, 1, 2, 3), (0, 1), (1,), (2, 3)], ids=str)
def test_dtypes_promote_as_in_an_add(device, dtype, changed):
    inputs = [
        tensor.to(dtype) if index in changed else tensor
        for index, tensor in enumerate(random_inputs())
    ]
    summed, windows, *_ = compare(inputs, device)
    assert summed.dtype == windows.dtype == (inputs[0] + inputs[1]).dtype


@pytest.mark.parametrize("pick", [0, 1])
def test_only_one_output_is_used(device, pick):
    compare(random_inputs(), device, pick=pick)


@pytest.mark.parametrize("absent", [(1,), (2,), (3,), (1, 2, 3)], ids=str)
def test_absent_inputs(device, absent):
    compare(
        [None if index in absent else tensor for index, tensor in enumerate(random_inputs())],
        device,
    )


def test_strided_inputs(device):
    compare(
        [
            torch.randn(2, 10, 24).mT,
            torch.randn(24, 20)[:, ::2].expand(2, -1, -1),
            *torch.randn(10, 2).T,
        ],
        device,
    )


def test_a_large_mean(device):
    x, residual, *parameters = random_inputs(channels=96)
    compare([x + 100, residual, *parameters], device, tolerance=1e-4)


def test_a_backward_program_that_takes_several_tiles(triton_device, monkeypatch):
    monkeypatch.setattr("doccheck_ops.swin.kernels._MOST_BACKWARD_PROGRAMS", 2)
    compare(random_inputs(batch=3, channels=100), triton_device)


def test_the_module_loads_a_layer_norm():
    x, residual, weight, bias = random_inputs()
    options = {"resolution": (4, 6), "window_size": 2, "shift_size": 1}
    module = PreLNLayerNormShiftPartition(10, **options)
    assert module.state_dict().keys() == torch.nn.LayerNorm(10).state_dict().keys()
    module.load_state_dict({"weight": weight, "bias": bias})
    torch.testing.assert_close(module(x, residual), oracle(x, residual, weight, bias, **options))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"window_size": 4}, r"window_size: expected .* divides the resolution \(4, 6\), got 4"),
        ({"window_size": 0}, "window_size: expected a positive size"),
        ({"shift_size": 2}, "shift_size: expected 0 <= shift_size < window_size"),
        ({"shift_size": -1}, "shift_size: expected 0 <= shift_size < window_size"),
        ({"resolution": (4, 4)}, r"x: expected shape \(B, 16, C\) for the resolution \(4, 4\)"),
        ({"resolution": (-4, -6)}, r"resolution: expected \(H, W\)"),
        ({"resolution": (24,)}, r"resolution: expected \(H, W\)"),
        ({"residual": torch.ones(1, 24, 10)}, r"residual: expected shape \(2, 24, 10\)"),
        ({"weight": torch.ones(9)}, r"weight: expected shape \(10,\)"),
        ({"bias": torch.ones(10, device="meta")}, "bias: expected a tensor on device cpu"),
    ],
)
def test_argument_errors(change, message):
    arguments = dict(zip(["x", "residual", "weight", "bias"], random_inputs(), strict=True))
    with pytest.raises(ValueError, match=message):
        preln_layernorm_shift_partition(
            **arguments | {"resolution": (4, 6), "window_size": 2} | change
        )
