"""What holds for every op. The cases come from ``ops.yaml``."""

import inspect
import os
import subprocess
import sys
import threading

import pytest
import torch
from torch.autograd import forward_ad

import doccheck_ops
from doccheck_ops import use_backend
from doccheck_ops.backend import choice
from doccheck_ops.declarations import DECLARATIONS
from ops.parity import TOLERANCE, as_tuple, assert_near
from ops.samples import (
    DIFFERENTIABLE,
    FORWARD_OF,
    FORWARDS,
    call_public,
    float_names,
    named_outputs,
    raw,
    run_public,
    sample,
    with_absences,
)


def of_floats(name, arguments):
    """Return the public function over its float tensors alone, and those tensors."""
    keys = float_names(arguments)
    inputs = tuple(arguments[key].requires_grad_() for key in keys)
    return lambda *values: call_public(name, arguments | dict(zip(keys, values, strict=True))), inputs


def opcheck(name, absent, device, backend, dtype, **options):
    arguments = sample(name, device, dtype, absent, backend)
    if DECLARATIONS[name].backward:
        saved = DECLARATIONS[FORWARD_OF[name]].intermediate if name in FORWARD_OF else ()
        for key in float_names(arguments):
            arguments[key].requires_grad_(key not in saved)
    results = torch.library.opcheck(raw(name), tuple(arguments.values()), {"backend": backend}, **options)
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize(("name", "absent"), with_absences(DECLARATIONS), ids=str)
def test_opcheck(name, absent):
    opcheck(name, absent, "cpu", "torch", torch.float32)


@pytest.mark.parametrize("name", DECLARATIONS)
def test_opcheck_of_the_kernels(name, triton_device):
    opcheck(name, (), triton_device, "triton", torch.float16)


@pytest.mark.parametrize(("name", "absent"), with_absences(DECLARATIONS), ids=str)
def test_kernels_agree_with_the_torch_path(name, absent, triton_device):
    results = []
    for backend in ("triton", "torch"):
        torch.manual_seed(0)
        outputs = named_outputs(name, sample(name, triton_device, absent=absent, backend=backend), backend=backend)
        outputs.pop("posterior", None)  # only the kernels merge the slots of a repeated label
        results.append(outputs)
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("name", "absent"), with_absences(DIFFERENTIABLE), ids=str)
def test_gradcheck(name, absent):
    assert torch.autograd.gradcheck(*of_floats(name, sample(name, dtype=torch.float64, absent=absent)))


@pytest.mark.parametrize("name", FORWARDS)
def test_no_graph_break(name, device):
    torch.compiler.reset()
    arguments = sample(name, device)
    compiled = torch.compile(call_public, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(run_public(name, arguments, compiled), run_public(name, arguments))


@pytest.mark.parametrize("name", FORWARDS)
def test_compiles_with_dynamic_shapes(name):
    torch.compiler.reset()
    arguments = sample(name)
    compiled = torch.compile(call_public, fullgraph=True, dynamic=True, backend="aot_eager")
    torch.testing.assert_close(run_public(name, arguments, compiled), run_public(name, arguments))


@pytest.mark.parametrize("name", FORWARDS)
def test_autocast_changes_nothing(name, device):
    arguments = sample(name, device, torch.bfloat16)
    arguments |= {key: arguments[key].float() for key in ("weight", "bias") if key in arguments}
    with torch.autocast(device, torch.bfloat16):
        under_autocast = run_public(name, arguments)
    for actual, expected in zip(under_autocast, run_public(name, arguments), strict=True):
        assert actual.dtype == expected.dtype
        assert_near(actual, expected, TOLERANCE[torch.bfloat16])


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_inference_mode_and_then_training(name, device):
    arguments = sample(name, device)
    with torch.inference_mode():
        inferred = as_tuple(call_public(name, arguments))
    torch.testing.assert_close(list(inferred), run_public(name, arguments)[: len(inferred)])


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_the_last_output_may_be_changed_in_place(name, device):
    arguments = sample(name, device)

    def doubled(change):
        return run_public(name, arguments, lambda *call: change(as_tuple(call_public(*call))[-1], 2))

    torch.testing.assert_close(doubled(torch.Tensor.mul_), doubled(torch.mul))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_forward_mode_agrees_with_finite_differences(name):
    function, inputs = of_floats(name, sample(name, dtype=torch.float64))
    assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True, check_backward_ad=False, fast_mode=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_function_transforms_agree_with_autograd(name):
    function, inputs = of_floats(name, sample(name, dtype=torch.float64))
    expected = torch.autograd.functional.jacobian(function, inputs)
    for transform in (torch.func.jacfwd, torch.func.jacrev):
        torch.testing.assert_close(transform(function, tuple(range(len(inputs))))(*inputs), expected)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_raw_op_refuses_a_tangent(name):
    first, *rest = sample(name).values()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no forward derivative"):
        raw(name)(forward_ad.make_dual(first, first), *rest)


@pytest.mark.parametrize(
    "name", [name for name in DIFFERENTIABLE if not DECLARATIONS[DECLARATIONS[name].backward].backward]
)
def test_an_undeclared_double_backward_is_refused_and_the_reference_has_it(name):
    function, inputs = of_floats(name, sample(name, dtype=torch.float64))
    with pytest.raises(NotImplementedError, match="use_backend"):
        torch.autograd.gradgradcheck(function, inputs, fast_mode=True)
    with use_backend("reference"):
        assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("name", [name for name in DECLARATIONS if not DECLARATIONS[name].in_place])
def test_a_raw_op_checks_each_tensor_against_the_first(name):
    arguments = sample(name)
    for key in [key for key, value in arguments.items() if isinstance(value, torch.Tensor)][1:]:
        for wrong in (arguments[key][1:], arguments[key].to("meta")):
            with pytest.raises(ValueError, match="expected"):
                raw(name)(*(arguments | {key: wrong}).values())


@pytest.mark.parametrize("name", FORWARDS)
def test_the_meta_device_gives_shapes(name):
    shapes = [[result.shape for result in run_public(name, sample(name, device))] for device in ("meta", "cpu")]
    assert shapes[0] == shapes[1]


def test_use_backend_nests_and_belongs_to_its_thread():
    seen = []
    with use_backend("torch"):
        with pytest.raises(KeyError), use_backend("reference"):
            raise KeyError
        thread = threading.Thread(target=lambda: seen.append(choice.backend))
        thread.start()
        thread.join()
        seen.append(choice.backend)
    assert [*seen, choice.backend] == ["auto", "torch", "auto"]
    with pytest.raises(ValueError, match="name: expected one of"), use_backend("cuda"):
        pass


@pytest.mark.parametrize("name", sorted(set(doccheck_ops.__all__) - {"use_backend", "fuse_layernorm_shift_partition"}))
def test_each_op_has_a_cpu_and_a_gpu_example(name):
    examples = inspect.getdoc(getattr(doccheck_ops, name)).split("Example:")[1:]
    assert ["+REQUIRES(env:GPU)" in example for example in examples] == [False, True]


def test_cpu_use_needs_neither_triton_nor_a_device():
    code = """
import sys, torch, doccheck_ops
doccheck_ops.instance_norm(torch.ones(1, 1, 2))
print("triton" in sys.modules, torch.cuda.is_initialized())
with doccheck_ops.use_backend("triton"):
    doccheck_ops.instance_norm(torch.ones(1, 1, 2))
"""
    env = os.environ | {"TRITON_INTERPRET": "0"}
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env)
    assert result.stdout == "False False\n"
    assert "set TRITON_INTERPRET=1" in result.stderr or "No module named 'triton'" in result.stderr
