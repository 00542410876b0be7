"""``accelerate`` on single modules. Whole models of other libraries are in ``tests/corpus``."""

import copy
from functools import partial, wraps

import pytest
import torch
from torch import nn

from doccheck_ops import accelerate, use_backend
from doccheck_ops.ctc.api import reduced_loss
from doccheck_ops.patches import is_patched
from doccheck_ops.standins.swin_blocks import BlockSwap, can_fuse, shortcut_and_windows
from doccheck_ops.swin.reference import shift_and_partition
from ops.parity import assert_parity
from ops.watch import assert_same_model, op_calls, pickled

NORMS = [nn.InstanceNorm1d, nn.InstanceNorm2d, nn.InstanceNorm3d]
LABELS = torch.tensor([[1, 1, 2], [3, 2, 0]]), torch.tensor([7, 5]), torch.tensor([3, 2])


class Recogniser(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.loss = (
            nn.Conv1d(2, 4, 1),
            nn.InstanceNorm1d(4, affine=True),
            nn.CTCLoss(),
        )

    def forward(self, x, targets, input_lengths, target_lengths):
        return self.loss(
            self.norm(self.conv(x)).permute(2, 0, 1).log_softmax(2),
            targets,
            input_lengths,
            target_lengths,
        )


def pair(original):
    for parameter in original.parameters():
        nn.init.normal_(parameter)
    ours = copy.deepcopy(original)
    accelerate(ours)
    return ours, original


def recognise(model):
    return model(torch.arange(28.0).view(2, 2, 7).sin(), *LABELS)


def test_counts_and_identity():
    model = nn.ModuleList([Recogniser(), *(norm(3) for norm in NORMS)])
    model.append(model[1])
    modules, parameters, text = (
        list(model.modules()),
        list(map(id, model.parameters())),
        repr(model),
    )
    assert accelerate(model) == {"instance_norm": 4, "ctc": 1, "swin": 0}
    assert (list(model.modules()), list(map(id, model.parameters())), repr(model)) == (
        modules,
        parameters,
        text,
    )
    assert all(map(isinstance, model[1:], NORMS))


class OwnNorm(nn.InstanceNorm1d):
    pass


def with_own_forward():
    norm = nn.InstanceNorm1d(2)
    norm.forward = torch.relu
    return norm


@pytest.mark.parametrize(
    "make",
    [
        nn.ReLU,
        partial(nn.InstanceNorm1d, 2, track_running_stats=True),
        partial(OwnNorm, 2),
        with_own_forward,
        lambda: pair(Recogniser())[0],
    ],
    ids=["other", "running-statistics", "subclass", "own-forward", "twice"],
)
def test_nothing_to_replace_gives_a_warning(make):
    model = make()
    with pytest.warns(UserWarning, match="replaced nothing"):
        assert accelerate(model) == {"instance_norm": 0, "ctc": 0, "swin": 0}


def test_only_a_module_is_taken():
    with pytest.raises(TypeError, match=r"model: expected a torch\.nn\.Module, got generator"):
        accelerate(Recogniser().parameters())


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize(
    "duplicate", [lambda model: model, copy.deepcopy, pickled], ids=["same", "copy", "pickle"]
)
@pytest.mark.parametrize("training", [True, False])
def test_the_ops_run_and_agree(duplicate, training):
    ours, original = pair(Recogniser())
    ours = duplicate(ours).train(training)
    assert op_calls(partial(recognise, ours)) == {"instance_norm": 1, "ctc_loss": 1}
    assert_same_model(ours, original.train(training), recognise)


def test_state_dicts_go_both_ways():
    ours, other = pair(Recogniser())[0], Recogniser()
    ours.load_state_dict(other.state_dict())
    assert_same_model(ours, other, recognise)
    other.load_state_dict(ours.state_dict())
    assert ours.state_dict()._metadata == other.state_dict()._metadata


def test_hooks_from_before_and_after():
    model, seen = Recogniser(), []
    before = model.norm.register_forward_hook(lambda *_: seen.append("before"))
    accelerate(model)
    model.norm.register_full_backward_hook(lambda *_: seen.append("after"))
    recognise(model).backward()
    before.remove()
    recognise(model)
    assert seen == ["before", "after"]


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize("batch", [(), (3,)], ids=["unbatched", "batched"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_norms_give_torchs_values_and_layout(axes, batch, channels_last):
    ours, original = pair(NORMS[axes - 1](3, eps=0.1, affine=True))
    x = torch.randn(*batch, *[3] * axes, 3)
    x = x.movedim(-1, len(batch)) if channels_last else x
    assert op_calls(lambda: ours(x)) == {"instance_norm": 1}
    assert ours(x).stride() == original(x).stride()
    assert_same_model(ours, original, lambda norm: norm(x))


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize("duplicate", [copy.copy, pickled])
def test_keep_layout_keeps_channels_last(duplicate):
    ours, original = nn.InstanceNorm2d(3, affine=True), nn.InstanceNorm2d(3, affine=True)
    if duplicate is pickled:
        accelerate(ours)
    accelerate(ours, keep_layout=True)
    x = torch.randn(2, 3, 4, 5)
    for value in (x, x.contiguous(memory_format=torch.channels_last)):
        assert duplicate(ours)(value).stride() == value.stride()
        assert_same_model(duplicate(ours), original, lambda norm, value=value: norm(value))


@pytest.mark.usefixtures("native")
def test_contiguous_output_takes_no_copy():
    ours, _ = pair(nn.InstanceNorm2d(3))
    x = torch.randn(2, 4, 5, 3).movedim(3, 1)
    with torch.autograd.profiler.profile() as profile:
        assert ours(x).is_contiguous()
    assert not {"aten::copy_", "aten::clone"} & {event.name for event in profile.function_events}


@pytest.mark.parametrize("patched_first", [True, False])
@pytest.mark.parametrize("on_class", [True, False])
@pytest.mark.filterwarnings("ignore:accelerate replaced nothing")
def test_a_patched_method_still_runs(patched_first, on_class, monkeypatch):
    norm = nn.InstanceNorm1d(2)

    @wraps(nn.InstanceNorm1d._apply_instance_norm)
    def negate(*arguments):
        return -arguments[-1]

    if not patched_first:
        accelerate(norm)
    monkeypatch.setattr(nn.InstanceNorm1d if on_class else norm, "_apply_instance_norm", negate)
    assert accelerate(norm)["instance_norm"] == 0
    x = torch.randn(1, 2, 3)
    assert torch.equal(norm(x), -x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
@pytest.mark.parametrize("mode", ["eager", "fx"])
def test_an_accelerated_model_can_be_quantized(mode):
    from torch.ao import quantization
    from torch.ao.quantization import quantize_fx

    x, results = torch.randn(2, 3, 6, 6), []
    layers = nn.Conv2d(3, 4, 1), nn.InstanceNorm2d(4, affine=True)
    for model in pair(nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub())):
        if mode == "eager":
            model.qconfig = quantization.default_qconfig
            prepared, convert = quantization.prepare(model.eval()), quantization.convert
        else:
            mapping = quantization.get_default_qconfig_mapping()
            prepared = quantize_fx.prepare_fx(model.eval(), mapping, (x,))
            convert = quantize_fx.convert_fx
        prepared(x)
        results.append(convert(prepared)(x))
    torch.testing.assert_close(*results, rtol=0, atol=0 if mode == "eager" else 0.1)


@pytest.mark.parametrize("shape", [(3,), (2, 3, 4, 5), (2, 4, 5), (2, 3, 1)], ids=str)
def test_norms_refuse_what_torch_refuses(shape):
    messages = []
    for norm in pair(nn.InstanceNorm1d(3, affine=True)):
        with pytest.raises(ValueError, match=r"[Ee]xpected") as error:
            norm(torch.ones(shape))
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_running_statistics_that_are_turned_on_later():
    norm, _ = pair(nn.InstanceNorm1d(1))
    norm.track_running_stats, norm.running_mean, norm.running_var = (
        True,
        torch.zeros(1),
        torch.ones(1),
    )
    norm(torch.tensor([[[1.0, 3.0]]]))
    assert norm.running_mean.item() == pytest.approx(0.2)


@pytest.mark.parametrize(
    "labels",
    [
        (torch.tensor([1, 1, 2, 3, 2]), (7, 5), (3, 2)),
        (torch.tensor([[1, 0, 2], [3, 2, 0]]), *LABELS[1:]),
        (LABELS[0].float(), *LABELS[1:]),
        (LABELS[0], LABELS[1][:, None], LABELS[2][:, None]),
    ],
    ids=["concatenated", "blank-in-a-target", "float-targets", "columns-of-lengths"],
)
@pytest.mark.parametrize("compiled", [False, True])
def test_the_loss_takes_what_torch_takes(labels, compiled):
    # As after a penalty, the probabilities do not add up to one.
    scores = torch.randn(7, 2, 4).log_softmax(2) - torch.rand(4)
    ours, original = pair(nn.CTCLoss(reduction="sum"))
    if compiled:
        torch.compiler.reset()
        ours = torch.compile(ours, backend="aot_eager")
    results = []
    for loss in (ours, original):
        value = loss(scores.requires_grad_(), *labels)
        results.append([value, *torch.autograd.grad(value, scores)])
    torch.testing.assert_close(*results)


@pytest.mark.usefixtures("native")
@pytest.mark.parametrize(
    "targets",
    [
        [[1, 4, 2], [3, 2, 0]],
        [[0, 1, 2], [-1, 2, 0]],
        [[1.0, 9.0, 2.0], [3, 2, 0]],
        [0, 1, 2, 3, 4],
    ],
    ids=["too-large", "after-a-blank", "float", "concatenated"],
)
def test_a_label_out_of_range_never_reaches_torch(targets):
    loss, _ = pair(nn.CTCLoss())
    with pytest.raises(ValueError, match="expected a label in the range"):
        loss(torch.randn(7, 2, 4).log_softmax(2), torch.tensor(targets), *LABELS[1:])


def test_lengths_that_do_not_fit_get_torchs_error():
    loss, _ = pair(nn.CTCLoss())
    with pytest.raises(RuntimeError, match="Expected input_lengths to have value at most 7"):
        loss(torch.randn(7, 2, 4), LABELS[0], (8, 5), (3, 2))


@pytest.mark.parametrize("labels_on_cpu", [True, False])
@pytest.mark.parametrize("keep_layout", [True, False])
def test_the_stand_ins_of_the_norm_and_the_loss_run_triton(
    triton_device, labels_on_cpu, keep_layout
):
    from ops.sanitizer import launches_seen

    original = Recogniser().to(triton_device)
    original.conv = nn.Identity()
    ours = copy.deepcopy(original)
    accelerate(ours, keep_layout=keep_layout)
    x = torch.randn(2, 7, 4, device=triton_device).mT
    lengths = [tensor if labels_on_cpu else tensor.to(triton_device) for tensor in LABELS[1:]]
    with launches_seen() as names:
        assert_same_model(
            ours, original, lambda model: model(x, LABELS[0].to(triton_device), *lengths), 1e-4
        )
    assert {"norm.forward_kernel", "ctc.lattice_kernel", "ctc.backward_kernel"} <= set(names)


def test_a_blank_in_a_target_under_triton(triton_device):
    """This is what a compiled stand-in asks of the kernels."""
    labels = torch.tensor([[0, 0, 2], [0, 2, 0]]), *LABELS[1:]
    assert_parity(
        lambda scores: reduced_loss(scores, labels, 0, "sum", None, False, True, allow_blank=True),
        lambda scores: nn.functional.ctc_loss(scores, *labels, reduction="sum"),
        [torch.randn(7, 2, 4).log_softmax(2)],
        triton_device,
    )


def test_the_reference_back_end_means_the_original_code():
    ours, original = pair(Recogniser())
    with use_backend("reference"):
        assert torch.equal(recognise(ours), recognise(original))
        assert op_calls(partial(recognise, ours)) == {}


@pytest.mark.usefixtures("native")
def test_it_compiles_whole():
    torch.compiler.reset()
    ours, original = pair(Recogniser())
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    assert_same_model(compiled, original, recognise)
    with torch.no_grad():  # so that the calls of the compiler are not counted
        recognise(compiled)
    assert op_calls(partial(recognise, compiled)) == {"instance_norm": 1, "ctc_loss": 1}


@pytest.mark.usefixtures("native")
def test_an_fx_trace_keeps_the_modules_whole():
    ours, original = pair(Recogniser())
    traced = torch.fx.symbolic_trace(ours)
    assert traced.code == torch.fx.symbolic_trace(original).code
    assert op_calls(partial(recognise, traced)) == {"instance_norm": 1, "ctc_loss": 1}


@pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning"
)
@pytest.mark.parametrize(
    "export",
    [
        lambda model, x: torch.export.export(model, (x,)).module(),
        torch.jit.trace,
        lambda model, _: torch.jit.script(model),
    ],
    ids=["export", "trace", "script"],
)
def test_an_exported_model_holds_only_torchs_ops(export):
    ours, original = pair(nn.Sequential(nn.InstanceNorm2d(3, affine=True)))
    x = torch.randn(2, 3, 4, 5)
    exported = export(ours, x)
    assert op_calls(lambda: exported(x)) == {}
    torch.testing.assert_close(exported(x), original(x))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(2)

    def forward(self, x):
        return self.norm(x)


class Faithful(Block):
    pass


class Outdated(Block):
    def forward(self, x):
        return x


class OtherArguments(Block):
    def forward(self, x, mask=None):
        return self.norm(x)


def swap_for(stand_in):
    return BlockSwap(
        Block,
        stand_in,
        ("norm",),
        lambda: (Block(), (torch.randn(3, 2).double(),)),
        lambda block: is_patched(block, Block, "forward"),
    )


@pytest.mark.parametrize(
    ("stand_in", "reason"), [(Outdated, "not close"), (OtherArguments, "their forward takes x")]
)
def test_a_block_that_a_release_has_changed_is_left_alone(stand_in, reason):
    block = Block()
    with pytest.warns(
        UserWarning, match=f"leaves the Swin blocks of this release of .* alone.*{reason}"
    ):
        assert not swap_for(stand_in).replace(block)
    assert type(block) is Block


def test_a_trial_draws_no_random_numbers_and_a_block_with_other_parts_is_left_alone():
    plain, extended, state = Block(), Block(), torch.get_rng_state()
    extended.scale = nn.Identity()
    assert list(map(swap_for(Faithful).replace, (plain, extended))) == [True, False]
    assert torch.equal(torch.get_rng_state(), state)


class WindowBlock(nn.Module):
    """The start of a Swin block, for machines that have none of the libraries."""

    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(8)

    def forward(self, x):
        return x + shift_and_partition(self.norm(x), (4, 6), 2, 1).view(x.shape)


class FusedWindowBlock(WindowBlock):
    def forward(self, x):
        assert can_fuse(x, self.norm)
        shortcut, windows = shortcut_and_windows(x, self.norm, (4, 6), 2, 1)
        return shortcut + windows.view(x.shape)


def torchvision_block():
    swin = pytest.importorskip("torchvision.models.swin_transformer")
    return swin.SwinTransformerBlock(8, 2, [2, 2], [1, 1]), lambda model, x: model(x)


def timm_block():
    swin = pytest.importorskip("timm.models.swin_transformer")
    block = swin.SwinTransformerBlock(8, (4, 6), num_heads=2, window_size=2, shift_size=1)
    return block, lambda model, x: model(x)


def transformers_block():
    swin = pytest.importorskip("transformers.models.swin.modeling_swin")
    config = swin.SwinConfig(window_size=2, attn_implementation="eager")
    block = swin.SwinLayer(config, 8, (4, 6), 2, shift_size=1)
    return block, lambda model, x: model(x.flatten(1, 2), (4, 6))[0]


def own_block():
    return WindowBlock(), lambda model, x: model(x.flatten(1, 2))


@pytest.mark.parametrize("make", [own_block, torchvision_block, timm_block, transformers_block])
def test_the_stand_ins_of_swin_blocks_run_triton(triton_device, make):
    from ops.sanitizer import launches_seen

    original, call = make()
    ours = copy.deepcopy(original.to(triton_device))
    if make is own_block:
        trial = WindowBlock(), (torch.randn(1, 24, 8).double(),)
        swap = BlockSwap(WindowBlock, FusedWindowBlock, ("norm",), lambda: trial, lambda _: False)
        assert swap.replace(ours)
    else:
        assert accelerate(ours)["swin"] == 1
    x = torch.randn(2, 4, 6, 8, device=triton_device)
    with launches_seen() as names:
        assert_same_model(ours, original, lambda model: call(model, x), 1e-4)
    assert names == ["swin.forward_kernel", "swin.backward_kernel"]
