"""`--emulate-gpu`."""

import pytest

from doccheck import load_settings, run_examples
from support import NEEDS_GPU, module_with

pytest.importorskip("torch")

ONES = ">>> x = torch.ones(2, device='cuda')\n"
TIMED = (
    ">>> start, end = (torch.cuda.Event(enable_timing={}) for _ in 'ab')\n"
    ">>> start.record(); end.record(); end.synchronize()\n>>> start.elapsed_time(end)"
)
CASES = {
    "placement": (
        ONES + ">>> x + torch.ones(2).cuda() + torch.ones(2).to('cuda:0')\n"
        "tensor([3., 3.], device='cuda:0')",
        "emulated",
    ),
    "queries": (
        ONES
        + (
            ">>> (x * 2).is_cuda, x.cpu().is_cuda, str(x.device), torch.cuda.is_available()\n"
            "(True, False, 'cuda:0', True)"
        ),
        "emulated",
    ),
    "a copy is a copy": (">>> a = torch.zeros(1); _ = a.cuda().add_(1); a.item()\n0.0", "emulated"),
    "default device": (
        ">>> with torch.device('cuda'):\n...     torch.zeros(1).is_cuda\nTrue",
        "emulated",
    ),
    "training under autocast": (
        ONES + ">>> net = torch.nn.Linear(2, 1).to('cuda')\n>>> with torch.autocast('cuda'):\n"
        "...     y = net(x)\n"
        ">>> y.backward(); torch.optim.SGD(net.parameters()).step(); torch.cuda.synchronize()\n"
        ">>> y.dtype, net.weight.grad.is_cuda\n(torch.float16, True)",
        "emulated",
    ),
    "random input, fixed output": (
        ">>> torch.rand(2, device='cuda').shape\ntorch.Size([2])",
        "emulated",
    ),
    "wrong output": (ONES + ">>> x.sum().item()\n3.0", "failed"),
    "wrong output of CPU random numbers": (">>> torch.rand(1).cuda().item()\n7.0", "failed"),
    "real error": (ONES + ">>> x @ torch.ones(3, device='cuda')", "failed"),
    "numpy without cpu": (ONES + ">>> x.numpy()", "failed"),
    "stream": (
        ONES + ">>> side, main = torch.cuda.Stream(), torch.cuda.current_stream()\n"
        ">>> side.wait_stream(main)\n"
        ">>> with torch.cuda.stream(side):\n...     y = x * 2\n"
        "...     torch.cuda.current_stream() == side\nTrue\n"
        ">>> y.record_stream(main); main.wait_event(side.record_event())\n"
        ">>> torch.cuda.current_stream() == main\nTrue\n"
        ">>> y, side.device.type, isinstance(side, torch.Stream)\n"
        "(tensor([2., 2.], device='cuda:0'), 'cuda', True)",
        "emulated",
    ),
    "stream of any device": (
        ">>> with torch.Stream(device='cuda') as s:\n"
        "...     torch.accelerator.current_stream() is s\nTrue\n"
        ">>> torch.Stream('cpu').device.type\n'cpu'",
        "emulated",
    ),
    "timing": (TIMED.format(True) + " >= 0\nTrue", "emulated"),
    "timing that was not asked for": (TIMED.format(False), "failed"),
    "a time as output": (TIMED.format(True) + "\n-1.0", "the time that a GPU takes"),
    "a stream is no event": (">>> torch.cuda.Stream().wait_event(torch.cuda.Stream())", "failed"),
    "busy stream": (
        ">>> torch.cuda.Stream().query()\nFalse",
        "work that is still queued on a stream",
    ),
    "wrong output after a query": (">>> torch.cuda.Stream().query()\nTrue\n>>> 1\n2", "failed"),
    "stream of a second GPU": (">>> torch.cuda.Stream(1)", "a second GPU"),
    "graph": (">>> torch.cuda.CUDAGraph()", "CUDA graphs"),
    "caught graph": (
        ">>> try: torch.cuda.CUDAGraph()\n... except BaseException: pass",
        "CUDA graphs",
    ),
    "memory": (">>> torch.cuda.memory_allocated()\n0", "CUDA memory statistics"),
    "random output": (
        ">>> _ = torch.manual_seed(0); torch.rand(1, device='cuda').item()\n0.3990",
        "CUDA's random numbers",
    ),
    "second GPU": (">>> torch.ones(1, device='cuda:1')", "a second GPU"),
    "kernel": (ONES + ">>> torch._cslt_compress(x)", "a CUDA-only kernel or library"),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    path = tmp_path_factory.mktemp("emulation") / "sample.py"
    others = (
        ">>> torch.cuda.is_available()\nFalse",
        ">>> # doctest: +REQUIRES(env:MULTI_GPU)\n>>> 1",
    )
    path.write_text(
        "import torch\n"
        + module_with(*(NEEDS_GPU + example for example, _ in CASES.values()), *others)
    )
    found = run_examples([path], load_settings([path], emulate_gpu=True, device="cpu"))
    return sorted(found, key=lambda outcome: outcome.example.line)


@pytest.mark.parametrize(("number", "name"), list(enumerate(CASES)))
def test_verdict(outcomes, number, name):
    outcome, expected = outcomes[number], CASES[name][1]
    if expected in ("emulated", "failed"):
        assert outcome.status == expected, outcome.reason
    else:
        assert (outcome.status, outcome.reason) == ("skipped", f"cannot be emulated: {expected}")
    assert outcome.unmet == ("env:GPU",)


def test_what_cannot_be_emulated_is_unrun(outcomes):
    outcome = outcomes[list(CASES).index("graph")]
    assert outcome.unrun_lines == (outcome.example.steps[-1].line,)


def test_other_examples_are_not_emulated(outcomes):
    assert [outcome.status for outcome in outcomes[-2:]] == ["passed", "skipped"]
