"""Several ranks with the real frameworks, with coverage.py and under pytest."""

import importlib.util
import subprocess
import sys

import pytest

from support import documented, module_with

TWO = ">>> # doctest: +RANKS(2)\n>>> import os\n>>> rank = int(os.environ['RANK'])\n"


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


@needs("torch")
def test_torch_talks_through_gloo_and_the_preset_joins_the_group(project):
    two, total = (
        ">>> # doctest: +RANKS(2)\n",
        ">>> t = torch.tensor([rank + 1])\n>>> dist.all_reduce(t)\n>>> t\n",
    )
    top = "from torch.distributed import init_process_group\n"
    top += "def join():\n    init_process_group('gloo')\n"
    source = top + module_with(
        two + ">>> # As if init_process_group had been called.\n" + total + "tensor([3])",
        two
        + ">>> dist.is_initialized()\nFalse\n>>> dist.init_process_group('gloo')\n"
        + total
        + "tensor([3])",
        two + ">>> join()\n" + total + "tensor([3])",
        two + ">>> dist.all_reduce(torch.ones(1) if rank else 'text')",
    )
    result = project.run(source, "--preset", "pytorch")
    assert result.statuses == ["passed", "passed", "passed", "failed"], result.out
    assert result.examples[3]["reason"].startswith("rank 0: TypeError")
    assert project.call("lint", "sample.py", "--preset", "pytorch").code == 0


@needs("torch")
def test_under_emulation_each_rank_has_its_gpu_and_nccl_is_gloo(project):
    example = """\
>>> # doctest: +RANKS(2), +REQUIRES(env:MULTI_GPU)
>>> dist.init_process_group("nccl", device_id=torch.device("cuda", rank))
>>> t = torch.ones(1, device=f"cuda:{rank}")
>>> dist.all_reduce(t, group=dist.new_group([0, 1], backend="nccl"))
>>> t.item(), t.device.index, torch.cuda.device_count()
(2.0, 0, 2) # Rank 0
(2.0, 1, 2) # Rank 1"""
    result = project.run(
        documented(example), "--preset", "pytorch", "--device", "cpu", "--emulate-gpu"
    )
    assert result.statuses == ["emulated"], result.out


@needs("paddle")
def test_paddles_collectives_run_or_say_what_gloo_lacks(project):
    names = ("all_reduce", "broadcast", "all_to_all")
    modules = (f"paddle.distributed.communication.{name}" for name in names)
    result = project.call("run", *modules, "--preset", "paddle", "--ranks", 2, "--device", "cpu")
    verdicts = {
        one["id"].rpartition(".")[2]: one["reason"] or one["status"] for one in result.examples
    }
    assert verdicts["all_reduce:0"] == verdicts["broadcast:0"] == "passed"
    assert verdicts["alltoall:0"] == "gloo does not support all_to_all"


def test_coverage_joins_the_ranks(project):
    pytest.importorskip("coverage")
    branches = "def side(rank):\n    if rank:\n        return 1\n    return 2\n"
    assert (
        "100.0% covered"
        in project.run(branches + documented(TWO + ">>> side(rank)"), "--cov", "sample.py").out
    )


def test_pytest_gives_ranks_processes_even_with_fixtures(project):
    project.write("sample.py", documented(TWO + ">>> rank\n0 # Rank 0\n1 # Rank 1"))
    words = [sys.executable, "-m", "pytest", "--doccheck", "--doccheck-fixtures", "sample.py"]
    assert "1 passed" in subprocess.run(words, capture_output=True, text=True, check=False).stdout
