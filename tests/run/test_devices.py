"""Probing and scheduling, with a stand-in for torch that has as many GPUs as it is shown."""

import sys

import pytest

from support import FAILING, NEEDS_GPU, PASSING, documented, module_with

STAND_IN = """
import os, types
def count():
    return len([name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",") if name])
cuda = types.SimpleNamespace(is_available=lambda: count() > 0, device_count=count)
cuda.get_device_name = lambda number: "Toy"
"""
# Its GPU 1 is full.
JAX = """
import os, types
def visible():
    return [name for name in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if name]
def devices(backend):
    assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
    if not visible():
        raise RuntimeError("Unknown backend: 'gpu' requested")
    client = types.SimpleNamespace(platform_version="cuda 12090")
    return [types.SimpleNamespace(device_kind="Toy", client=client) for _ in visible()]
class Array(float):
    item = float.__float__
    def __add__(self, other):
        if visible() == ["1"]:
            raise RuntimeError("out of memory")
        return self
device_put = lambda value, device: Array(value)
"""
SEES = ">>> import os\n>>> os.environ['CUDA_VISIBLE_DEVICES'], os.getenv('GPU')\n{!r}"


@pytest.fixture
def gpus(project, tmp_path, monkeypatch):
    (tmp_path / "site/torch").mkdir(parents=True)
    (tmp_path / "site/torch/__init__.py").write_text(STAND_IN)
    # Beside CuPy the driver is asked too, so the machine's own nvidia-smi must be out of reach.
    (tmp_path / "site/cupy.py").touch()
    monkeypatch.setenv("PATH", str(tmp_path / "site"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    project.configure('frameworks = ["torch"]')
    return lambda visible: monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)


@pytest.mark.parametrize("isolation", ["fork", "spawn"])
def test_each_example_sees_only_the_devices_that_it_declares(project, gpus, isolation):
    gpus("5,7")
    both = ">>> # doctest: +REQUIRES(env:multi_gpu)\n" + SEES.format(("5,7", "1"))
    one = [NEEDS_GPU + SEES.format((name, "1")) for name in "5757"]
    source = module_with(
        *one, both, SEES.format(("", None)), ">>> # doctest: +REQUIRES(env:ROCM)\n" + FAILING
    )
    result = project.run(source, "-j", 1, "--isolation", isolation)
    assert result.statuses == ["passed"] * 6 + ["skipped"]
    assert [example["device"] for example in result.examples[4:6]] == ["gpu", "cpu"]


def test_a_device_has_one_example_at_a_time(project, gpus):
    gpus("0,1")
    lock = f"os.path.join({str(project.folder)!r}, os.environ['CUDA_VISIBLE_DEVICES'])"
    holds = (
        f"{NEEDS_GPU}>>> import os, time\n>>> os.mkdir({lock}); time.sleep(0.1); os.rmdir({lock})"
    )
    assert project.run(module_with(*[holds] * 8), "-j", 6).statuses == ["passed"] * 8


def test_the_device_flag(project, gpus):
    source = module_with(NEEDS_GPU + PASSING, PASSING)
    gpus("0")
    assert project.run(source, "--device", "gpu").statuses == ["passed", "passed"]
    assert project.run(source, "--device", "cpu").statuses == ["skipped", "passed"]
    gpus("")
    assert project.run(source).examples[0]["reason"] == "requires env:GPU"
    refused = project.run(documented(PASSING), "--device", "gpu")
    assert refused.code == 2
    assert "no usable GPU (torch: sees no GPU; nvidia-smi: not installed)" in refused.err


def test_a_probe_that_crashes_finds_nothing_and_says_so(project, gpus, tmp_path):
    (tmp_path / "site/torch/__init__.py").write_text("import os; os.abort()")
    cause = "exited with code 3" if sys.platform == "win32" else "SIGABRT"
    assert cause in project.run(documented(PASSING), "--device", "gpu").err


def test_devices_shows_what_was_found_and_how(project, gpus):
    gpus("3")
    result = project.call("devices", "--preset", "pytorch", "--capability", "IPU")
    present = {name for name, found in result.report["capabilities"].items() if found["present"]}
    assert present == {"GPU", "CUDA", "TORCH_DOCTEST_CUDA", "IPU"}
    assert "torch: Toy" in result.out
    assert "Visible GPUs: 3" in result.out


def test_jax_has_to_compute_on_each_of_its_gpus(project, gpus):
    project.write("../site/jax/__init__.py", JAX)
    project.configure('frameworks = ["jax"]')
    gpus("1,4")
    result = project.call("devices")
    assert result.report["gpus"] == ["4"]
    assert result.report["capabilities"]["CUDA"] == {"present": True, "how": "found by jax"}
    assert result.report["warnings"] == ["GPU 1 is left out: jax: RuntimeError: out of memory"]
    gpus("")
    assert "jax: sees no GPU" in project.call("devices").out


def test_other_requirements_come_from_variables_flags_and_probes(project, monkeypatch):
    monkeypatch.setenv("SET", "a")
    project.configure(
        '[tool.doccheck.probes]\nYES = "import os; os.sep"\nNO = "0"\nBROKEN = "1 / 0"'
    )
    names = (
        "env:SET==a",
        "env:IPU",
        "--slow",
        "env:YES",
        "env:SET==b",
        "env:UNSET",
        "env:NO",
        "env:BROKEN",
    )
    source = module_with(*(f">>> # doctest: +REQUIRES({name})\n{PASSING}" for name in names))
    assert (
        project.run(source, "--capability=IPU,--slow").statuses == ["passed"] * 4 + ["skipped"] * 4
    )


def test_an_undeclared_gpu_gets_a_hint(project):
    pytest.importorskip("torch")
    result = project.run(documented(">>> import torch\n>>> torch.ones(1).cuda()"))
    assert result.statuses == ["failed"]
    assert "+REQUIRES(env:GPU)" in result.out


@pytest.mark.gpu
def test_on_a_real_gpu(project):
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a GPU")
    uses = ">>> torch.cuda.device_count(), torch.ones(2, device='cuda').sum().item()\n(1, 2.0)"
    declared = NEEDS_GPU + uses
    source = "import torch\ntorch.cuda.is_available()\n" + module_with(
        *[declared] * 3, ">>> torch.ones(1).cuda()"
    )
    assert project.run(source, "--device", "gpu").statuses == ["passed"] * 3 + ["failed"]
