"""What holds for every op. The cases come from ``ops.yaml``."""

import importlib
import inspect
import os
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

import doccheck_ops
from doccheck_ops import set_default_backend, use_backend
from doccheck_ops.backend import current_backend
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

NOT_OPS = {"use_backend", "set_default_backend", "fuse_layernorm_shift_partition"}


def of_floats(name, arguments):
    """Return the public function over its float tensors alone, and those tensors."""
    keys = float_names(arguments)
    inputs = tuple(arguments[key].requires_grad_() for key in keys)
    return lambda *values: call_public(
        name, arguments | dict(zip(keys, values, strict=True))
    ), inputs


def opcheck(name, absent, device, backend, dtype, **options):
    arguments = sample(name, device, dtype, absent, backend)
    if DECLARATIONS[name].backward:
        saved = DECLARATIONS[FORWARD_OF[name]].intermediate if name in FORWARD_OF else ()
        for key in float_names(arguments):
            arguments[key].requires_grad_(key not in saved)
    results = torch.library.opcheck(
        raw(name), tuple(arguments.values()), {"backend": backend}, **options
    )
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize("name", DECLARATIONS)
def test_opcheck(name):
    opcheck(name, (), "cpu", "native", torch.float32)


@pytest.mark.parametrize(("name", "absent"), with_absences(DECLARATIONS), ids=str)
@pytest.mark.parametrize("backend", ["native", "torch"])
def test_opcheck_with_every_combination_of_optional_inputs(name, absent, backend):
    opcheck(name, absent, "cpu", backend, torch.float32)


@pytest.mark.parametrize("name", DECLARATIONS)
@pytest.mark.parametrize(
    ("backend", "dtype"), [("native", torch.bfloat16), ("torch", torch.float16)], ids=str
)
def test_opcheck_in_half_precision(name, backend, dtype):
    opcheck(name, (), "cpu", backend, dtype)


@pytest.mark.parametrize("name", DECLARATIONS)
def test_opcheck_of_the_kernels(name, triton_device):
    opcheck(name, (), triton_device, "triton", torch.float16)


@pytest.mark.parametrize(("name", "absent"), with_absences(DECLARATIONS), ids=str)
@pytest.mark.parametrize("kernels", ["triton", "native"])
def test_kernels_agree_with_the_torch_path(name, absent, kernels, request):
    device = request.getfixturevalue("triton_device") if kernels == "triton" else "cpu"
    results = []
    for backend in (kernels, "torch"):
        torch.manual_seed(0)
        outputs = named_outputs(
            name, sample(name, device, absent=absent, backend=backend), backend=backend
        )
        outputs.pop(
            "posterior", None
        )  # only the Triton kernels merge the slots of a repeated label
        results.append(outputs)
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("name", "absent"), with_absences(DIFFERENTIABLE), ids=str)
@pytest.mark.parametrize("backend", ["native", "torch"])
def test_gradcheck(name, absent, backend):
    with use_backend(backend):
        assert torch.autograd.gradcheck(
            *of_floats(name, sample(name, dtype=torch.float64, absent=absent)),
            check_batched_grad=True,
        )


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
        return run_public(
            name, arguments, lambda *call: change(as_tuple(call_public(*call))[-1], 2)
        )

    torch.testing.assert_close(doubled(torch.Tensor.mul_), doubled(torch.mul))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_forward_mode_agrees_with_finite_differences(name):
    function, inputs = of_floats(name, sample(name, dtype=torch.float64))
    assert torch.autograd.gradcheck(
        function, inputs, check_forward_ad=True, check_backward_ad=False, fast_mode=True
    )


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_function_transforms_agree_with_autograd(name):
    function, inputs = of_floats(name, sample(name, dtype=torch.float64))
    expected = torch.autograd.functional.jacobian(function, inputs)
    for transform in (torch.func.jacfwd, torch.func.jacrev):
        torch.testing.assert_close(
            transform(function, tuple(range(len(inputs))))(*inputs), expected
        )


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_raw_op_refuses_a_tangent(name):
    first, *rest = sample(name).values()
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="no forward derivative"):
        raw(name)(forward_ad.make_dual(first, first), *rest)


@pytest.mark.parametrize(("name", "absent"), with_absences(DIFFERENTIABLE), ids=str)
@pytest.mark.parametrize("backend", ["native", "torch"])
def test_second_and_third_derivatives(name, absent, backend):
    function, inputs = of_floats(name, sample(name, dtype=torch.float64, absent=absent))

    def slopes(*values):
        total = sum(output.sin().sum() for output in as_tuple(function(*values)))
        return torch.autograd.grad(total, values, create_graph=True)

    with use_backend(backend):
        assert torch.autograd.gradcheck(slopes, inputs, fast_mode=True)
        assert torch.autograd.gradgradcheck(slopes, inputs, fast_mode=True)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_gradient_penalty_agrees_with_the_reference(name, device):
    function, inputs = of_floats(name, sample(name, device))

    def penalty_gradients():
        total = as_tuple(function(*inputs))[-1].sin().sum()
        (slope,) = torch.autograd.grad(total, inputs[0], create_graph=True)
        return torch.autograd.grad(slope.square().sum(), inputs)

    actual = penalty_gradients()
    with use_backend("reference"):
        torch.testing.assert_close(actual, penalty_gradients(), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("wrong", [None, [1.0], np.ones(3)], ids=["none", "list", "array"])
def test_what_is_no_tensor_is_named(name, wrong):
    arguments = sample(name)
    first = next(iter(arguments))
    with pytest.raises(TypeError, match=f"{first}: expected a tensor"):
        call_public(name, arguments | {first: wrong})


@pytest.mark.parametrize("name", [name for name in DECLARATIONS if not DECLARATIONS[name].in_place])
def test_a_raw_op_checks_each_tensor_against_the_first(name):
    arguments = sample(name)
    for key in [key for key, value in arguments.items() if isinstance(value, torch.Tensor)][1:]:
        for wrong in (arguments[key][1:], arguments[key].to("meta")):
            with pytest.raises(ValueError, match="expected"):
                raw(name)(*(arguments | {key: wrong}).values())


@pytest.mark.parametrize("name", FORWARDS)
def test_the_meta_device_gives_shapes(name):
    shapes = [
        [result.shape for result in run_public(name, sample(name, device))]
        for device in ("meta", "cpu")
    ]
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize("name", DECLARATIONS)
def test_the_torch_path_never_reads_a_device(name):
    """A meta tensor has no values, so this fails on whatever would make the host wait for a GPU."""
    implementation = getattr(
        importlib.import_module(f"doccheck_ops.{DECLARATIONS[name].package}.torch_calls"), name
    )
    assert all(
        output.is_meta for output in as_tuple(implementation(*sample(name, "meta").values()))
    )


@pytest.mark.gpu
@pytest.mark.parametrize("name", FORWARDS)
@pytest.mark.parametrize("backend", ["triton", "torch"])
def test_a_cuda_graph_replays_forward_and_backward(name, backend):
    arguments = {
        key: value.cuda() if torch.is_tensor(value) else value
        for key, value in sample(name, "cuda").items()
    }
    if DECLARATIONS[name].in_place:  # The same addresses each time, as gradients have.
        step = partial(call_public, name, arguments | {"clip_norm": 1e3})
    else:
        step = partial(run_public, name, arguments)
    graph = torch.cuda.CUDAGraph()
    with use_backend(backend):
        expected = [result.detach() for result in as_tuple(step())]
        with torch.cuda.graph(graph):
            actual = list(as_tuple(step()))
    graph.replay()
    torch.testing.assert_close(actual, expected)


def test_use_backend_nests_and_belongs_to_its_thread():
    seen = []
    with use_backend("torch"):
        with pytest.raises(KeyError), use_backend("reference"):
            raise KeyError
        thread = threading.Thread(target=lambda: seen.append(current_backend()))
        thread.start()
        thread.join()
        seen.append(current_backend())
    assert [*seen, current_backend()] == ["auto", "torch", "auto"]
    with pytest.raises(ValueError, match="name: expected one of"), use_backend("cuda"):
        pass


@pytest.fixture
def reference_by_default():
    set_default_backend("reference")
    yield
    set_default_backend(None)


def test_the_default_back_end_holds_for_all_threads_outside_a_block(reference_by_default):
    seen = []
    with use_backend("torch"):
        thread = threading.Thread(target=lambda: seen.append(current_backend()))
        thread.start()
        thread.join()
        seen.append(current_backend())
    with pytest.raises(ValueError, match="name: expected one of"):
        set_default_backend("auto")
    seen.append(current_backend())
    set_default_backend(None)
    assert [*seen, current_backend()] == ["reference", "torch", "reference", "auto"]


def test_a_checkpoint_recomputes_with_the_default_back_end(reference_by_default):
    function, inputs = of_floats("instance_norm", sample("instance_norm"))
    seen = []

    def watched(*values):
        seen.append(current_backend())
        return function(*values)

    checkpoint(watched, *inputs, use_reentrant=False).sum().backward()
    assert seen == ["reference"] * 2


@pytest.mark.usefixtures("native")
def test_a_compiled_function_follows_the_default_back_end(reference_by_default):
    torch.compiler.reset()
    graphs = []
    compiled = torch.compile(
        doccheck_ops.instance_norm, backend=lambda graph, _: graphs.append(graph.code) or graph
    )
    compiled(torch.randn(1, 2, 3))
    set_default_backend("native")
    compiled(torch.randn(1, 2, 3))
    assert ["backend = 'native'" in code for code in graphs] == [False, True]


@pytest.mark.parametrize("name", DIFFERENTIABLE)
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(name, reentrant, device):
    function, inputs = of_floats(name, sample(name, device))
    expected = torch.autograd.grad(as_tuple(function(*inputs))[-1].sin().sum(), inputs)
    as_tuple(checkpoint(function, *inputs, use_reentrant=reentrant))[-1].sin().sum().backward()
    torch.testing.assert_close(tuple(tensor.grad for tensor in inputs), expected)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_program_exported_without_gradients_still_trains(name, device):
    class Model(torch.nn.Module):
        def forward(self, *inputs):
            return as_tuple(function(*inputs))[-1].sin().sum()

    if current_backend() == "reference":
        pytest.skip("is plain torch")
    function, inputs = of_floats(name, sample(name, device))
    with torch.no_grad():
        program = torch.export.export(Model(), tuple(tensor.detach() for tensor in inputs)).module()
    torch.testing.assert_close(
        *(torch.autograd.grad(model(*inputs), inputs) for model in (program, Model()))
    )


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_tensors_whose_memory_does_not_hold_their_values(name, device):
    """A negated view holds the opposite values, and the gradient of ``sgn`` has no memory."""
    function, inputs = of_floats(name, sample(name, device))
    torch.testing.assert_close(
        function(*(torch._neg_view(-tensor) for tensor in inputs)), function(*inputs)
    )
    grads = torch.autograd.grad(as_tuple(function(*inputs))[-1].sgn().sum(), inputs)
    assert not any(grad.any() for grad in grads)


@pytest.mark.parametrize("name", FORWARDS)
def test_the_profiler_sees_the_op(name):
    run_public(name, sample(name))
    with torch.autograd.profiler.profile() as profile:
        run_public(name, sample(name))
    assert f"doccheck_ops::{name}" in {event.name for event in profile.function_events}


@pytest.mark.parametrize("name", sorted(set(doccheck_ops.__all__) - NOT_OPS))
def test_each_op_has_a_cpu_and_a_gpu_example(name):
    examples = inspect.getdoc(getattr(doccheck_ops, name)).split("Example:")[1:]
    examples = [example for example in examples if "+RANKS(" not in example]
    assert ["+REQUIRES(env:GPU)" in example for example in examples] == [False, True]


def test_cpu_use_loads_no_triton_no_symbolic_shapes_and_no_device():
    code = """
import sys, torch, doccheck_ops
doccheck_ops.instance_norm(torch.ones(1, 1, 2))
print({"triton", "sympy"} & sys.modules.keys() != set(), torch.cuda.is_initialized())
with doccheck_ops.use_backend("triton"):
    doccheck_ops.instance_norm(torch.ones(1, 1, 2))
"""
    env = os.environ | {"TRITON_INTERPRET": "0"}
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env)
    assert result.stdout == "False False\n"
    assert "set TRITON_INTERPRET=1" in result.stderr or "No module named 'triton'" in result.stderr
