"""Counts the calls of our ops, and compares an accelerated model with its original."""

import collections
import pickle

import torch


def op_calls(function):
    """Return how often each of our ops ran, as the profiler saw it."""
    with torch.no_grad(), torch.autograd.profiler.profile() as profile:
        function()
    events = [event for event in profile.function_events if event.name.startswith("doccheck_ops::")]
    outermost = [
        event for event in events if not event.cpu_parent or event.cpu_parent.name != event.name
    ]
    return collections.Counter(event.name.removeprefix("doccheck_ops::") for event in outermost)


def pickled(model):
    return pickle.loads(pickle.dumps(model))


def assert_same_model(ours, original, call, tolerance=1e-5):
    """Compare the tensor that ``call(model)`` returns, and the gradients, from one seed."""
    results = []
    for model in (ours, original):
        torch.manual_seed(1)
        output = call(model)
        parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        loss = (output * torch.randn(output.shape).to(output)).sum()
        grads = torch.autograd.grad(loss, parameters, materialize_grads=True)
        # One vector, since a gradient that should be zero, such as that of a bias before a norm, is
        # only rounding.
        results.append([output.detach(), torch.cat([grad.flatten() for grad in grads])])
    for actual, expected in zip(*results, strict=True):
        torch.testing.assert_close(
            actual, expected, rtol=0, atol=tolerance * expected.abs().max().item()
        )
