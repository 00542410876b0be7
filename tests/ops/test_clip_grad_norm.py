"""``clip_grad_norm_`` does what torch's does."""

import inspect
import math
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

from doccheck_ops import clip_grad_norm_
from ops.parity import DTYPES, TOLERANCE

theirs = torch.nn.utils.clip_grad_norm_


def with_gradients(grads):
    parameters = [torch.nn.Parameter(torch.zeros_like(grad)) for grad in grads]
    for parameter, grad in zip(parameters, grads, strict=True):
        parameter.grad = grad.clone()
    return parameters


def assert_as_torch(grads, *args, tolerance=1e-6, clip=clip_grad_norm_, arrange=iter, **options):
    results = []
    for function in (clip, theirs):
        parameters = with_gradients(grads)
        norm = function(arrange([*parameters, torch.nn.Parameter(torch.ones(1))]), *args, **options)
        results.append([norm, *(parameter.grad for parameter in parameters)])
    torch.testing.assert_close(*results, rtol=tolerance, atol=0, equal_nan=True)


def test_the_signature():
    ours, expected = (
        [(p.name, p.default) for p in inspect.signature(f).parameters.values()]
        for f in (clip_grad_norm_, theirs)
    )
    assert ours == expected


@pytest.mark.parametrize(
    "dtypes", [*([dtype] * 2 for dtype in DTYPES), DTYPES[1:3], DTYPES], ids=str
)
@pytest.mark.parametrize("max_norm", [0.5, 1e3])
@pytest.mark.parametrize("error_if_nonfinite", [False, True])
def test_norm_and_gradients(device, dtypes, max_norm, error_if_nonfinite):
    grads = [(1 + torch.rand(5, 7)).to(device, dtype) for dtype in dtypes]
    tolerance = max(TOLERANCE[dtype] for dtype in dtypes)
    assert_as_torch(grads, max_norm, error_if_nonfinite=error_if_nonfinite, tolerance=tolerance)


def test_the_epsilon_counts(device):
    assert_as_torch([torch.tensor([3e-6, 4e-6], device=device)], 5.5e-6)


@pytest.mark.parametrize("bad", [math.inf, math.nan])
@pytest.mark.parametrize("max_norm", [1.0, math.inf])
def test_a_norm_that_is_not_finite(device, bad, max_norm):
    grads = [torch.tensor([bad, 2.0], device=device), torch.ones(3, device=device)]
    assert_as_torch(grads, max_norm)
    parameters = with_gradients(grads)
    with pytest.raises(RuntimeError, match="non-finite"):
        clip_grad_norm_(parameters, max_norm, error_if_nonfinite=True)
    assert parameters[1].grad.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "options",
    [
        {"norm_type": 1},
        {"norm_type": "inf"},
        {"norm_type": 0.5},
        {"foreach": False},
        {"foreach": True},
        {"max_norm": 0},
        {"max_norm": torch.tensor(0.5)},
        {"arrange": lambda parameters: parameters[0]},
        {"arrange": lambda parameters: parameters * 2},
        {"arrange": lambda parameters: parameters[2:]},
    ],
)
def test_other_arguments(options):
    assert_as_torch([torch.randn(9), torch.randn(2, 3)], **{"max_norm": 0.5} | options)


def test_gradients_that_share_memory_get_torchs_answer(device):
    results = []
    for clip in (clip_grad_norm_, partial(theirs, foreach=False)):
        base = torch.arange(4.0, device=device)
        parameters = with_gradients([base, base[:2]])
        parameters[0].grad, parameters[1].grad = base, base[:2]
        results.append([clip(parameters, 1.0), base])
    torch.testing.assert_close(*results)


def test_complex_gradients():
    assert_as_torch([torch.randn(9, dtype=torch.complex64), torch.randn(4)], 0.5)


def test_sparse_gradients(device):
    table = torch.nn.Embedding(4, 2, sparse=True, device=device)
    table(torch.tensor([1, 1], device=device)).sum().backward()
    assert clip_grad_norm_(table.parameters(), 1.0).item() == pytest.approx(8**0.5)
    assert table.weight.grad.to_dense().norm().item() == pytest.approx(1.0)


def test_mix_ups_give_warnings():
    with pytest.warns(UserWarning, match="empty generator"):
        clip_grad_norm_((parameter for parameter in ()), 1.0)
    with pytest.warns(UserWarning, match="nothing is clipped"):
        clip_grad_norm_([torch.ones(2)], 1.0)


def test_it_compiles_whole():
    torch.compiler.reset()
    compiled = torch.compile(clip_grad_norm_, fullgraph=True, backend="aot_eager")
    assert_as_torch([torch.randn(9), torch.randn(2, 3)], 0.5, clip=compiled, arrange=list)


@pytest.mark.gpu
def test_several_devices():
    assert_as_torch(
        [torch.randn(9, device="cuda"), torch.randn(4), torch.randn(3, device="cuda")], 0.5
    )


@pytest.mark.skipif(not torch.distributed.is_available(), reason="needs torch.distributed")
def test_sharded_gradients_on_two_ranks(tmp_path):
    command = [sys.executable, Path(__file__).with_name("sharded_clip.py"), tmp_path / "rendezvous"]
    ranks = [
        subprocess.Popen([*command, str(rank)], stdout=subprocess.PIPE, text=True)
        for rank in range(2)
    ]
    try:
        assert [rank.communicate(timeout=300)[0].split()[-1:] for rank in ranks] == [["agreed"]] * 2
    finally:
        for rank in ranks:
            rank.kill()
