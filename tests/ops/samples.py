"""Small arguments for every op in ``ops.yaml``. A backward's come from its forward's, by name."""

import itertools

import torch

import doccheck_ops
from doccheck_ops.declarations import DECLARATIONS

FORWARD_OF = {
    declaration.backward: name for name, declaration in DECLARATIONS.items() if declaration.backward
}
FORWARDS = [name for name in DECLARATIONS if name not in FORWARD_OF]
DIFFERENTIABLE = [name for name in FORWARDS if DECLARATIONS[name].backward]
# Arguments of the raw ops that the public functions set themselves.
INTERNAL = ("allow_blank", "contiguous", "keep_posterior", "normalized", "torch_rule")


def raw(name):
    return getattr(torch.ops.doccheck_ops, name).default


def named_outputs(name, arguments, **options):
    outputs = raw(name)(*arguments.values(), **options)
    return dict(
        zip(
            DECLARATIONS[name].outputs,
            outputs if isinstance(outputs, tuple) else [outputs],
            strict=True,
        )
    )


def sample(name, device="cpu", dtype=torch.float32, absent=(), backend="torch"):
    """Return the op's arguments by name, in order, with ``None`` for the absent ones."""

    def floats(*shape):
        return torch.randn(shape).to(device, dtype)

    if name in FORWARD_OF:
        values = sample(FORWARD_OF[name], device, dtype, backend=backend)
        outputs = named_outputs(FORWARD_OF[name], values, backend=backend)
        values |= outputs
        values |= {
            f"grad_{key}": torch.randn_like(value)
            for key, value in outputs.items()
            if value.is_floating_point()
        }
    else:
        values = {
            "clip_by_global_norm_": {
                "tensors": [floats(3, 2), floats(5)],
                "clip_norm": 0.5,
                "auto_skip_clip": None,
                "torch_rule": False,
            },
            "instance_norm": {
                "x": floats(2, 3, 2, 3),
                "weight": floats(3),
                "bias": floats(3),
                "eps": 1e-5,
                "contiguous": False,
            },
            "preln_layernorm_shift_partition": {
                "x": floats(2, 8, 5),
                "residual": floats(2, 8, 5),
                "weight": floats(5),
                "bias": floats(5),
                "resolution": (2, 4),
                "window_size": 2,
                "shift_size": 1,
                "eps": 1e-5,
            },
            "ctc_loss": {
                "logits": floats(5, 2, 4),
                "targets": torch.tensor([[1, 1, 3], [2, 3, 0]], device=device),
                "input_lengths": torch.tensor([5, 3]),
                "target_lengths": torch.tensor([3, 2]),
                "blank": 0,
                "allow_blank": False,
                "normalized": False,
                "keep_posterior": True,
            },
        }[name]
    return {key: None if key in absent else values[key] for key in DECLARATIONS[name].arguments}


def with_absences(names):
    """Pair each op with every subset of its optional tensors."""
    return [
        (name, absent)
        for name in names
        for count in range(len(DECLARATIONS[name].optional_tensors) + 1)
        for absent in itertools.combinations(DECLARATIONS[name].optional_tensors, count)
    ]


def float_names(arguments):
    return [
        key
        for key, value in arguments.items()
        if isinstance(value, torch.Tensor) and value.is_floating_point()
    ]


def call_public(name, arguments):
    return getattr(doccheck_ops, name)(
        **{key: value for key, value in arguments.items() if key not in INTERNAL}
    )


def run_public(name, arguments, call=call_public):
    """Run on copies. Return the outputs, then the gradients or what was written in place."""
    if DECLARATIONS[name].in_place:
        tensors = [tensor.clone() for tensor in arguments["tensors"]]
        return [call(name, arguments | {"tensors": tensors}), *tensors]
    leaves = {key: arguments[key].clone().requires_grad_() for key in float_names(arguments)}
    outputs = call(name, arguments | leaves)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    return [
        *outputs,
        *torch.autograd.grad(sum(output.sin().sum() for output in outputs), list(leaves.values())),
    ]
