"""``accelerate`` on the real Swin-Ts, MONAI's UNet and wav2vec2, and the norms' export to ONNX.

They run in ``tox -e models``, because torchvision needs another build of torch than the other tests
pin.
"""

import copy
import importlib
import sys
from functools import partial
from unittest import mock

import pytest
import torch
from torch import nn

import doccheck_ops
from ops.watch import assert_same_model, op_calls, pickled
from support import REPOSITORY

pytest.importorskip("torchvision", reason="runs in tox -e models")
with mock.patch.object(sys, "path", [str(REPOSITORY / "benchmarks"), *sys.path]):
    real = importlib.import_module("ops_real_models")

SWIN = "preln_layernorm_shift_partition"
swins = pytest.mark.parametrize(
    "build", [real.timm_swin, real.torchvision_swin, real.transformers_swin]
)


def accelerated(built, **expected):
    """Return an accelerated copy, the original and the call. The norms get random weights."""
    original, call = built
    for module in original.modules():
        if isinstance(module, nn.LayerNorm):
            nn.init.normal_(module.weight, 1.0, 0.2)
            nn.init.normal_(module.bias, 0.0, 0.2)
    ours = copy.deepcopy(original)
    assert doccheck_ops.accelerate(ours) == {"instance_norm": 0, "ctc": 0, "swin": 0} | expected
    return ours, original, call


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@swins
@pytest.mark.parametrize("training", [True, False])
def test_every_block_of_a_swin_runs_the_op_and_agrees(build, training):
    ours, original, call = accelerated(build(2), swin=12)
    assert op_calls(partial(call, ours.train(training))) == {SWIN: 12}
    assert_same_model(ours, original.train(training), call, 1e-4)


@swins
def test_padded_windows_take_the_original_path(build):
    """Only the first three stages, at 84, 42 and 21 tokens, are multiples of the window."""
    ours, original, call = accelerated(build(1, side=336), swin=12)
    assert op_calls(partial(call, ours)) == {SWIN: 10}
    assert_same_model(ours, original, call, 1e-4)


@pytest.mark.parametrize(
    "build",
    [partial(real.timm_swin, strict_img_size=False), real.torchvision_swin, real.transformers_swin],
)
def test_an_oblong_image(build):
    ours, original, _ = accelerated(build(1), swin=12)
    images = torch.randn(1, 3, 224, 448)
    assert op_calls(lambda: ours(images))[SWIN] >= 10
    assert_same_model(
        ours, original, lambda model: getattr(output := model(images), "logits", output), 1e-4
    )


@swins
def test_a_swin_keeps_its_state_dict_and_can_be_copied(build):
    ours, _, call = accelerated(build(1), swin=12)
    other = build(1)[0].eval()
    ours.load_state_dict(other.state_dict())
    other.load_state_dict(ours.state_dict())
    for twin in (copy.deepcopy(ours), pickled(ours)):
        assert op_calls(partial(call, twin.eval())) == {SWIN: 12}
        torch.testing.assert_close(call(twin), call(other), rtol=1e-4, atol=1e-4)


@swins
def test_every_hook_in_a_swin_sees_what_it_saw_before(build):
    ours, original, call = accelerated(build(1), swin=12)
    seen = {ours: [], original: []}
    for model, log in seen.items():
        for name, module in model.eval().named_modules():
            module.register_forward_hook(
                lambda _, __, out, name=name, log=log: log.append(
                    (name, out.shape if torch.is_tensor(out) else None)
                )
            )
        call(model)
    assert seen[ours] == seen[original]


@swins
def test_a_hook_on_a_block_does_not_cost_it_the_op(build):
    ours, original, call = accelerated(build(1), swin=12)
    for model in (ours, original):
        block = next(
            m for m in model.modules() if type(m).__name__ in ("SwinTransformerBlock", "SwinLayer")
        )
        block.register_forward_pre_hook(lambda _, inputs: (2 * inputs[0], *inputs[1:]))
    assert op_calls(partial(call, ours)) == {SWIN: 12}
    assert_same_model(ours, original, call, 1e-4)


@pytest.mark.parametrize(
    ("build", "part", "method"),
    [
        (real.timm_swin, "SwinTransformerBlock", "_attn"),
        (real.torchvision_swin, "ShiftedWindowAttention", "forward"),
        (real.transformers_swin, "SwinLayer", "cyclic_shift"),
    ],
)
def test_a_patched_method_still_runs(build, part, method, monkeypatch):
    model, call = build(1)
    module = next(m for m in model.eval().modules() if type(m).__name__ == part)
    original_class = type(module)
    original = getattr(original_class, method)
    patched_before = copy.deepcopy(model)
    twin = next(m for m in patched_before.modules() if type(m) is original_class)
    setattr(twin, method, partial(original, twin))
    assert doccheck_ops.accelerate(patched_before)["swin"] == 11
    doccheck_ops.accelerate(model)
    setattr(module, method, partial(original, module))
    assert op_calls(partial(call, model)) == {SWIN: 11}
    monkeypatch.setattr(original_class, method, lambda *args, **kwargs: original(*args, **kwargs))
    assert op_calls(partial(call, model)) == {}


@swins
def test_a_swin_under_autocast(build):
    ours, original, call = accelerated(build(1), swin=12)
    assert_same_model(ours, original, torch.autocast("cpu", torch.bfloat16)(call), 0.1)


@swins
def test_a_swin_compiles_whole(build):
    torch.compiler.reset()
    ours, original, call = accelerated(build(1), swin=12)
    graphs = []
    compiled = torch.compile(
        ours.eval(), fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    assert_same_model(compiled, original.eval(), call, 1e-4)
    assert graphs[0].code.count(f"doccheck_ops.{SWIN}.default(") == 12


@pytest.mark.parametrize(
    ("build", "turn_on"),
    [
        (real.timm_swin, "set_grad_checkpointing"),
        (real.transformers_swin, "gradient_checkpointing_enable"),
    ],
)
def test_a_swin_with_checkpointing(build, turn_on):
    ours, original, call = accelerated(build(1), swin=12)
    getattr(ours, turn_on)()
    assert_same_model(ours.train(), original.train(), call, 1e-4)


def test_transformers_saves_and_shows_what_it_did_before(tmp_path):
    ours, original, _ = accelerated(real.transformers_swin(1), swin=12)
    images, outputs = torch.randn(1, 3, 224, 224), []
    ours.save_pretrained(tmp_path)
    for model in (ours, type(original).from_pretrained(tmp_path)):
        model.eval().set_attn_implementation("eager")
        outputs.append(dict(model(images, output_hidden_states=True, output_attentions=True)))
    assert outputs[0]["attentions"]
    torch.testing.assert_close(*outputs, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("build", [real.timm_swin, real.torchvision_swin])
def test_the_graph_pass_says_that_it_found_nothing(build):
    with pytest.warns(UserWarning, match="found no add.*accelerate"):
        doccheck_ops.fuse_layernorm_shift_partition(build(1)[0], torch.randn(1, 3, 224, 224))


def test_the_graph_pass_points_from_transformers_to_accelerate():
    with pytest.raises(torch.fx.proxy.TraceError, match="accelerate"):
        doccheck_ops.fuse_layernorm_shift_partition(
            real.transformers_swin(1)[0], torch.randn(1, 3, 224, 224)
        )


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last_3d], ids=str)
def test_every_norm_of_a_unet_runs_the_op_and_agrees(layout):
    ours, original, call = accelerated(real.monai_unet(2, layout=layout), instance_norm=17)
    assert op_calls(partial(call, pickled(ours))) == {"instance_norm": 17}
    # A value within rounding of zero can land on either side of a PReLU, which float32 gradients
    # would show.
    torch.testing.assert_close(call(ours), call(original), rtol=1e-3, atol=1e-3)
    volumes = torch.randn(2, 1, 32, 32, 32).double()
    assert_same_model(ours.double(), original.double(), lambda model: model(volumes), 1e-9)


@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_the_loss_of_wav2vec2_runs_the_op_and_agrees(reduction):
    ours, original, call = accelerated(
        real.wav2vec2(3, num_hidden_layers=2, ctc_loss_reduction=reduction), ctc=1
    )
    assert op_calls(partial(call, copy.deepcopy(ours))) == {"ctc_loss": 1}
    assert_same_model(ours.train(), original.train(), call, 1e-3)


@pytest.mark.parametrize("dynamo", [True, False])
@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 4, 5), (3, 4, 5), (1, 3, 2, 4, 5)], ids=str)
def test_the_norms_export_to_onnx(dynamo, shape, tmp_path):
    import onnx
    import onnxruntime

    is_unbatched = shape[0] == 3
    stand_in = getattr(nn, f"InstanceNorm{len(shape) - 2 + is_unbatched}d")(3, affine=True)
    model = nn.Sequential(stand_in, *[doccheck_ops.InstanceNorm(3)] * (not is_unbatched)).eval()
    for parameter in model.parameters():
        nn.init.normal_(parameter)
    doccheck_ops.accelerate(model)
    path, x = str(tmp_path / "model.onnx"), torch.randn(shape)
    torch.onnx.export(model, (torch.randn(shape),), path, input_names=["x"], dynamo=dynamo)
    assert "InstanceNormalization" in {node.op_type for node in onnx.load(path).graph.node}
    [y] = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(
        None, {"x": x.numpy()}
    )
    torch.testing.assert_close(torch.from_numpy(y), model(x), rtol=1e-4, atol=1e-4)
