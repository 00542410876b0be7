import copy
import random
import threading

import numpy as np
import pytest
import torch
from torch import fx, nn
from torch.nn import functional as F

from doccheck_ops import (
    fuse_layernorm_shift_partition,
    instance_norm,
    preln_layernorm_shift_partition,
)
from ops.watch import op_calls, pickled


def partition(image, window=2):
    batch, height, width, channels = image.shape
    split = image.view(batch, height // window, window, width // window, window, channels)
    return split.permute(0, 1, 3, 2, 4, 5).contiguous().view(-1, window * window, channels)


class Start(nn.Module):
    """The pattern on an 8 by 4 image with 4 channels. A test replaces any of its steps."""

    def __init__(self, norm=None, **steps):
        super().__init__()
        self.norm = norm or nn.LayerNorm(4, eps=0.1)
        self.steps = {
            "add": lambda x, residual: x + residual,
            "normalise": lambda module, summed: module.norm(summed),
            "view": lambda normed: normed.view(-1, 8, 4, 4),
            "roll": lambda image: torch.roll(image, shifts=(-1, -1), dims=(1, 2)),
            "partition": partition,
        } | steps
        for parameter in self.parameters():
            nn.init.normal_(parameter)

    def forward(self, x, residual):
        summed = self.steps["add"](x, residual)
        image = self.steps["view"](self.steps["normalise"](self, summed))
        return summed, self.steps["partition"](self.steps["roll"](image))


def same(value):
    return value


def fusions(module):
    return sum(node.target is preln_layernorm_shift_partition for node in module.graph.nodes)


def assert_same_function(fused, model, *inputs):
    results = []
    for module in (fused, model):
        leaves = [tensor.detach().requires_grad_() for tensor in inputs]
        outputs = module(*leaves)
        loss = sum(output.sin().sum() for output in outputs)
        results.append([outputs, torch.autograd.grad(loss, [*leaves, *model.parameters()])])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


def split_and_swap(*shape, order=(0, 1, 3, 2, 4, 5)):
    return lambda image: image.reshape(shape).permute(order)


MATCHES = {
    "shifted": {},
    "unshifted": {"roll": same},
    "zero shift": {"roll": lambda image: image.roll((0, 0), (1, 2))},
    "negative axes": {"roll": lambda image: image.roll([-1, -1], [-2, -3]).contiguous()},
    "torch.add": {"add": lambda x, residual: torch.add(x, other=residual)},
    "a tensor added to itself": {"add": lambda x, residual: (product := x * residual).add(product)},
    "functional norm": {
        "normalise": lambda m, x: F.layer_norm(x, x.shape[-1:], m.norm.weight, m.norm.bias, 0.2)
    },
    "no bias": {"norm": nn.LayerNorm(4, bias=False)},
    "no parameters": {"norm": nn.LayerNorm(4, elementwise_affine=False)},
    "sizes read from the norm": {
        "view": lambda normed: normed.reshape(normed.size(0), 8, 4, normed.shape[-1])
    },
    "unflatten": {"view": lambda normed: normed.unflatten(1, (8, 4))},
    "transpose": {
        "partition": lambda image: torch.transpose(image.view(-1, 2, 4, 1, 4, 4), 3, 2).flatten(
            0, 2
        )
    },
    "straight to six axes": {
        "view": same,
        "roll": same,
        "partition": split_and_swap(-1, 4, 2, 2, 2, 4),
    },
}

NEAR_MISSES = {
    "no add": {"add": lambda x, residual: x * residual},
    "alpha": {"add": lambda x, residual: torch.add(x, residual, alpha=2)},
    "scalar add": {"add": lambda x, residual: x * residual + 1},
    "broadcast add": {"add": lambda x, residual: x + residual[0]},
    "in-place add": {"add": lambda x, residual: x.clone().add_(residual)},
    "write to the sum": {
        "normalise": lambda module, summed: (summed.mul_(2), module.norm(summed))[1]
    },
    "another norm": {"norm": nn.RMSNorm(4)},
    "norm over two axes": {"norm": nn.LayerNorm((32, 4))},
    "activation": {"view": lambda normed: normed.relu().view(-1, 8, 4, 4)},
    "second reader of the norm": {
        "view": lambda normed: (normed.sum(), normed.view(-1, 8, 4, 4))[1]
    },
    "second reader of the roll": {"partition": lambda image: partition(image) + image.mean()},
    "unequal shifts": {"roll": lambda image: image.roll((-1, 0), (1, 2))},
    "roll back": {"roll": lambda image: image.roll((1, 1), (1, 2))},
    "roll by a window": {"roll": lambda image: image.roll((-2, -2), (1, 2))},
    "roll of other axes": {"roll": lambda image: image.roll((-1, -1), (2, 3))},
    "roll of one axis": {"roll": lambda image: image.roll(-1, 1)},
    "flat roll": {"roll": lambda image: image.roll(-1)},
    "two rolls": {"roll": lambda image: image.roll((-1, -1), (1, 2)).roll((-1, -1), (1, 2))},
    "roll of another image": {"partition": split_and_swap(-1, 2, 2, 4, 2, 4)},
    "another permutation": {
        "partition": split_and_swap(-1, 4, 2, 2, 2, 4, order=(0, 2, 4, 1, 3, 5))
    },
    "oblong windows": {"partition": split_and_swap(-1, 2, 4, 2, 2, 4)},
    "windows across samples": {"roll": same, "partition": split_and_swap(1, -1, 2, 2, 2, 4)},
    "channels split": {"roll": same, "partition": split_and_swap(-1, 4, 2, 4, 2, 2)},
}


@pytest.mark.parametrize("name", MATCHES)
def test_spellings_of_the_pattern_are_fused(name):
    model = Start(**MATCHES[name])
    fused = fuse_layernorm_shift_partition(model, *torch.randn(2, 2, 32, 4))
    assert fusions(fused) == 1
    assert not [
        node for node in fused.graph.nodes if node.op == "call_module" or "roll" in node.name
    ]
    assert_same_function(fused, model, torch.randn(3, 4, 32).mT, torch.randn(3, 32, 4))


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses_are_left_alone(name):
    model = Start(**NEAR_MISSES[name])
    with pytest.warns(
        UserWarning, match="found no add, LayerNorm and window partition in Start.*accelerate"
    ):
        assert (
            fuse_layernorm_shift_partition(model, *torch.randn(2, 2, 32, 4)).code
            == fx.symbolic_trace(model).code
        )


def test_a_norm_with_a_hook_is_left_alone():
    model = Start()
    model.norm.register_forward_hook(lambda module, inputs, output: 2 * output)
    with pytest.warns(UserWarning, match="found no add"):
        assert fusions(fuse_layernorm_shift_partition(model, *torch.randn(2, 2, 32, 4))) == 0


def test_images_keep_their_own_resolution():
    model = Start(view=same)
    fused = fuse_layernorm_shift_partition(model, *torch.randn(2, 1, 8, 4, 4))
    assert fusions(fused) == 1
    assert_same_function(fused, model, *torch.randn(2, 3, 4, 8, 4))


def test_an_add_that_broadcasts_only_in_a_larger_batch():
    model = Start()
    fused = fuse_layernorm_shift_partition(model, *torch.randn(2, 1, 32, 4))
    assert fusions(fused) == 1
    assert_same_function(fused, model, torch.randn(1, 32, 4), torch.randn(3, 32, 4))


class Chain(nn.Module):
    """Two occurrences share a sum, which is also read before either norm. A third follows."""

    def __init__(self):
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(4) for _ in range(3))
        self.statistics = nn.BatchNorm1d(32)

    def forward(self, x, residual):
        summed = x + residual
        early = self.statistics(summed)
        first, second = (partition(norm(summed).view(-1, 8, 4, 4)) for norm in self.norms[:2])
        summed = summed + (first * second).view_as(early)
        return early, partition(self.norms[2](summed).view(-1, 8, 4, 4).roll((-1, -1), (1, 2)))


def test_several_occurrences_and_an_untouched_original():
    model, inputs = fx.symbolic_trace(Chain()), torch.randn(2, 2, 32, 4)
    code = model.code
    fused = fuse_layernorm_shift_partition(model, *inputs)
    assert fusions(fused) == 2
    assert (model.code, fusions(model), model.statistics.num_batches_tracked) == (code, 0, 0)
    assert fused.state_dict().keys() == model.state_dict().keys()
    assert_same_function(fused, model, *inputs)
    assert fusions(fuse_layernorm_shift_partition(fused, *inputs)) == 2


def test_a_model_that_holds_the_other_ops():
    model = Start(add=lambda x, residual: instance_norm(x) + residual)
    fused = fuse_layernorm_shift_partition(model, *torch.randn(2, 2, 32, 4))
    assert fusions(fused) == 1
    assert_same_function(fused, model, *torch.randn(2, 2, 32, 4))


def test_the_result_compiles_whole():
    model = Start()
    fused = fuse_layernorm_shift_partition(model, *torch.randn(2, 2, 32, 4))
    assert_same_function(
        torch.compile(fused, fullgraph=True, backend="aot_eager"), model, *torch.randn(2, 2, 32, 4)
    )


class Noise(nn.Module):
    def forward(self, x):
        return x + torch.rand_like(x) if self.training else x * torch.tensor(2.0)


class Modal(nn.Module):
    """Has branches on the mode, constants, an unused parameter and a non-persistent buffer."""

    def __init__(self):
        super().__init__()
        self.norm, self.noise, self.unused = nn.LayerNorm(4), Noise(), nn.Linear(1, 1)
        self.register_buffer("offset", torch.ones(4), persistent=False)

    def forward(self, x, residual):
        windows = partition(self.norm(x + residual).view(-1, 8, 4, 4))
        return self.noise(F.dropout(windows, 0.5, self.training)) + self.offset + torch.arange(4.0)


def assert_same_draw(fused, model, dtype=torch.float32):
    inputs, results = torch.randn(2, 3, 32, 4, dtype=dtype), []
    for module in (fused, model):
        torch.manual_seed(1)
        results.append(module(*inputs))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("starts_training", [True, False])
@pytest.mark.parametrize(
    "duplicate",
    [same, copy.deepcopy, pickled],
    ids=["same", "copy", "pickle"],
)
def test_the_result_follows_train_and_eval(starts_training, duplicate):
    model = Modal().train(starts_training)
    fused = duplicate(fuse_layernorm_shift_partition(model, *torch.randn(2, 2, 32, 4)))
    assert_same_draw(fused, model)
    for training in (False, True, False):
        fused.train(training)
        assert op_calls(lambda: fused(*torch.ones(2, 1, 32, 4))) == {
            "preln_layernorm_shift_partition": 1
        }
        assert_same_draw(fused, model.train(training))
    assert_same_draw(fused.double().train(), model.double().train(), torch.float64)


def test_the_result_follows_the_mode_of_one_part():
    model = Modal()
    fused = fuse_layernorm_shift_partition(model, *torch.randn(2, 2, 32, 4))
    for module in (fused, model):
        module.noise.eval()
    assert_same_draw(fused, model)


def test_the_result_has_the_state_dict_of_the_model_and_leaves_it_as_it_was():
    model = Modal()
    before = [set(vars(module)) for module in model.modules()], list(dict(model.named_buffers()))
    fused = fuse_layernorm_shift_partition(model, *torch.randn(2, 2, 32, 4)).eval()
    assert (
        [set(vars(module)) for module in model.modules()],
        list(dict(model.named_buffers())),
    ) == before
    assert all(module.training for module in model.modules())
    fused.load_state_dict({key: value + 1 for key, value in model.state_dict().items()})
    model.load_state_dict(fused.state_dict())
    assert model.norm.weight.tolist() == [2.0] * 4


def test_a_model_that_cannot_be_traced():
    model = Start(view=lambda normed: normed if normed.sum() > 0 else -normed)
    with pytest.raises(fx.proxy.TraceError, match=r"cannot trace Start.*control flow.*accelerate"):
        fuse_layernorm_shift_partition(model, *torch.randn(2, 2, 32, 4))


class ReversedGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 1

    @staticmethod
    def backward(ctx, grad):
        return -grad


class Step(nn.Module):
    """Applies ``step(self, x)``, which may use any kind of state."""

    def __init__(self, step):
        super().__init__()
        self.step, self.linear = step, nn.Linear(4, 4)
        self.register_buffer("total", torch.zeros(()))
        self.plain, self.history, self.calls = torch.zeros(()), [], 0

    def forward(self, x):
        return self.step(self, x)


class StepThenPattern(Step):
    def __init__(self, step):
        super().__init__(step)
        self.start = Start()

    def forward(self, x):
        return self.start(x, self.step(self, x))[1]


def within(make_context):
    def step(module, x):
        with make_context():
            return module.linear(x).float()

    return step


def add_through_an_alias(module, x):
    total = alias = module.linear(x)
    alias += x
    return total


def add_to_a_size(module, x):
    size = other = x.size(0)
    other += 1
    return x * size + other


def add_to_a_buffer(module, x):
    module.total += 1
    return x + module.total


def add_to_data(module, x):
    module.total.data += 1
    return x + module.total


def count_calls(module, x):
    module.calls += 1
    return x * module.calls


def with_a_seed(module, x):
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        return x + torch.rand(4)


# A graph holds these.
RECORDED = {
    "+=": add_through_an_alias,
    "+= on a size": add_to_a_size,
    "a draw": lambda module, x: x + torch.randn(4),
    "a buffer in place": lambda module, x: x + module.total.add_(1),
    "a plain tensor in place": lambda module, x: x + module.plain.add_(1),
    "a fresh tensor in place": lambda module, x: x + torch.zeros(4).add_(x.sum()),
    "listed parameters": lambda module, x: x + sum(p.T.sum() for p in [next(module.parameters())]),
}
UNRECORDABLE = {
    "no_grad": within(torch.no_grad),
    "enable_grad": within(torch.enable_grad),
    "autocast": within(lambda: torch.autocast("cpu")),
    "autocast off": within(lambda: torch.autocast("cpu", enabled=False)),
    "a backward of its own": lambda module, x: ReversedGradient.apply(x),
    "Python's draw": lambda module, x: x * 2 if random.random() < 0.001 else x,
    "NumPy's draw": lambda module, x: x * np.random.rand(),
    "a seed": with_a_seed,
    "+= on a buffer": add_to_a_buffer,
    "+= on data": add_to_data,
    "a counter": count_calls,
    "a list": lambda module, x: (module.history.append(1), x * len(module.history))[1],
}


def assert_same_training(fused, twin):
    """Take three steps with each, from the same random state, and compare all that they give."""
    x, results = torch.randn(2, 32, 4), []
    for module in (fused, twin):
        for seed in (torch.manual_seed, random.seed, np.random.seed):
            seed(1)
        leaf = x.clone().requires_grad_()
        outputs = torch.stack([module(leaf) for _ in range(3)])
        outputs.sin().sum().backward()
        grads = {name: p.grad for name, p in module.named_parameters()}
        results.append([outputs, leaf.grad, grads, module.state_dict()])
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-3)


def fused_with_twin(model):
    twin = copy.deepcopy(model)
    states = torch.get_rng_state(), random.getstate()
    try:
        return fuse_layernorm_shift_partition(model, torch.ones(2, 32, 4)), twin
    finally:
        assert torch.equal(torch.get_rng_state(), states[0]) and random.getstate() == states[1]
        torch.testing.assert_close(model.state_dict(), twin.state_dict())
        for step in (module for module in model.modules() if isinstance(module, Step)):
            assert (step.plain, step.history, step.calls) == (0, [], 0)


@pytest.mark.parametrize("name", RECORDED)
def test_what_torchs_tracer_would_lose_is_kept(name):
    fused, twin = fused_with_twin(StepThenPattern(RECORDED[name]))
    assert fusions(fused) == 1
    assert_same_training(fused, twin)


@pytest.mark.parametrize("name", UNRECORDABLE)
def test_what_no_graph_holds_is_refused_in_the_root(name):
    with pytest.raises(fx.proxy.TraceError, match="cannot trace StepThenPattern"):
        fused_with_twin(StepThenPattern(UNRECORDABLE[name]))


@pytest.mark.parametrize("name", UNRECORDABLE)
def test_a_submodule_that_no_graph_holds_is_left_as_it_is(name):
    model = nn.Sequential(Step(UNRECORDABLE[name]), StepThenPattern(lambda module, x: x.cos()))
    fused, twin = fused_with_twin(model)
    assert fusions(fused) == 1
    assert_same_training(fused, twin)


@pytest.mark.parametrize(
    "step",
    [
        lambda module, x: x * 2 if isinstance(x, torch.Tensor) else x,
        lambda module, x: x * 2 if torch.is_grad_enabled() else x,
        lambda module, x: x * 2 if torch.rand([]) < 0.5 else x,
        lambda module, x: x * 2 if module.total > 0 else x,
    ],
    ids=["a type", "the grad mode", "a draw", "a buffer"],
)
def test_a_branch_that_a_graph_would_fix_is_refused(step):
    with pytest.raises(fx.proxy.TraceError):
        fused_with_twin(StepThenPattern(step))


def test_hooks_are_kept_in_a_submodule_and_refused_on_the_root():
    model, seen = nn.Sequential(Step(add_through_an_alias), StepThenPattern(add_to_a_size)), []
    model[0].register_forward_hook(lambda module, inputs, output: seen.append(1) or output * 2)
    fused, twin = fused_with_twin(model)
    assert (fusions(fused), seen) == (1, [])
    assert_same_training(fused, twin)
    assert len(seen) == 6
    model.register_forward_pre_hook(lambda *_: None)
    with pytest.raises(fx.proxy.TraceError, match="would lose its hooks"):
        fuse_layernorm_shift_partition(model, torch.ones(2, 32, 4))


def test_a_hook_on_the_result_runs_once_and_outlasts_a_copy():
    fused, seen = fuse_layernorm_shift_partition(Modal(), *torch.ones(2, 2, 32, 4)), []
    fused.register_forward_hook(lambda *_: seen.append(1))
    fused.noise.eval()  # No graph was traced for these modes.
    for module in (fused, copy.deepcopy(fused), copy.deepcopy(fused).eval()):
        module(*torch.ones(2, 2, 32, 4))
    assert len(seen) == 3


def test_a_call_under_no_grad_and_an_attribute_that_cannot_be_copied():
    model = Start()
    model.lock = threading.Lock()
    with torch.no_grad(), torch.autocast("cpu"):
        fused = fuse_layernorm_shift_partition(model, *torch.randn(2, 2, 32, 4))
        assert torch.is_autocast_enabled("cpu") and not torch.is_grad_enabled()
    assert fusions(fused) == 1
    assert_same_function(fused, model, *torch.randn(2, 2, 32, 4))


def test_an_optional_input_that_the_example_gave_cannot_be_left_out():
    class Optional(Start):
        def forward(self, x, flag=None):
            return super().forward(x, x if flag is None else -x)

    x = torch.randn(2, 32, 4)
    with pytest.raises(fx.proxy.TraceError, match="its graph runs"):
        fuse_layernorm_shift_partition(Optional(), x)
    with pytest.raises(TypeError, match="flag: expected a tensor"):
        fuse_layernorm_shift_partition(Optional(), x, x)(x)


@pytest.mark.parametrize("given", [{"mask": torch.zeros(4)}, {"double": True}], ids=str)
def test_an_argument_that_the_example_left_out_is_not_ignored(given):
    class Optional(Start):
        def forward(self, x, mask=None, double=False):
            x = x * mask if isinstance(mask, torch.Tensor) else x
            return super().forward(x, x * 2 if double is True else x)

    x = torch.randn(2, 32, 4)
    fused = fuse_layernorm_shift_partition(Optional(), x)
    assert len(fused(x)) == 2
    with pytest.raises(TypeError, match="as when the model was fused"):
        fused(x, **given)


def test_a_generator_outside_the_model_is_noticed():
    generator = random.Random(1)
    with pytest.raises(fx.proxy.TraceError, match="generator outside the model"):
        fused_with_twin(StepThenPattern(lambda module, x: x if generator.random() < 2 else -x))


@pytest.mark.parametrize(
    "change",
    [
        lambda model: setattr(model, "calls", 3),
        lambda model: setattr(model.start.norm, "eps", 1.0),
        lambda model: model.start.norm.register_forward_hook(lambda module, inputs, y: 2 * y),
    ],
    ids=["root attribute", "eps", "hook"],
)
def test_later_changes_to_the_result_take_effect(change):
    fused, twin = fused_with_twin(StepThenPattern(lambda module, x: x.sin() * module.calls))
    for module in (fused, twin):
        change(module)
    assert_same_training(copy.deepcopy(fused), twin)
