"""``accelerate`` on torch's own modules. The models of other libraries are tested in ``tests/corpus``."""

import copy
from functools import partial

import pytest
import torch
from torch import nn

from doccheck_ops import accelerate, use_backend
from doccheck_ops.standins.swin_blocks import BlockSwap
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
    ],
    ids=["concatenated", "blank-in-a-target", "float-targets"],
)
def test_the_loss_takes_what_torch_takes(labels):
    results = []
    scores = torch.randn(7, 2, 4).log_softmax(2) - torch.rand(
        4
    )  # as after a penalty, they do not add up to one
    for loss in pair(nn.CTCLoss(reduction="sum")):
        value = loss(scores.requires_grad_(), *labels)
        results.append([value, *torch.autograd.grad(value, scores)])
    torch.testing.assert_close(*results)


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
    return BlockSwap(Block, stand_in, ("norm",), lambda: (Block(), (torch.randn(3, 2).double(),)))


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
