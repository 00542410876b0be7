"""The one call that puts the ops into an existing model."""

import importlib
import sys
import warnings

from torch import nn

from doccheck_ops.patches import has_own_methods
from doccheck_ops.standins.torch_norms import NormStandIn

# Each row names what is counted, the library module that defines it, and our module with
# `replace(module) -> bool`. A model cannot hold a class from a module that was never imported, so
# no library is imported here.
_STAND_INS = (
    ("instance_norm", "torch.nn", "torch_norms"),
    ("ctc", "torch.nn", "torch_ctc"),
    ("ctc", "transformers.loss.loss_ctc", "transformers_ctc"),
    ("swin", "timm.models.swin_transformer", "timm_swin"),
    ("swin", "torchvision.models.swin_transformer", "torchvision_swin"),
    ("swin", "transformers.models.swin.modeling_swin", "transformers_swin"),
)


def accelerate(model: nn.Module, *, keep_layout: bool = False) -> dict[str, int]:
    """Make a model's instance norms, CTC losses and Swin blocks use the ops, in place.

    It takes ``nn.InstanceNorm1d/2d/3d``, ``nn.CTCLoss``, the loss of transformers' CTC models, and
    the Swin blocks of timm, torchvision and transformers. Each stays the same object, with the same
    parameters and hooks, and becomes an instance of a subclass. A call that the op cannot serve
    runs the original code.

    Args:
        model: Any module. It may itself be one of those that are replaced.
        keep_layout: Whether a replaced norm returns channels-last output for channels-last input,
            which makes a channels-last model faster. torch's norm returns contiguous output, so
            code that takes a ``view`` of it may then need ``reshape``.

    Returns:
        How many of each kind were replaced, under ``"instance_norm"``, ``"ctc"`` and ``"swin"``.
        If all three are zero, there is also a warning.

    Raises:
        TypeError: If ``model`` is not a module.

    Example:
        >>> import torch
        >>> from doccheck_ops import accelerate
        >>> model = torch.nn.Sequential(torch.nn.ReLU(), torch.nn.InstanceNorm1d(1))
        >>> accelerate(model)
        {'instance_norm': 1, 'ctc': 0, 'swin': 0}
        >>> model(torch.tensor([[[-5.0, 2.0]]]))
        tensor([[[-1.0000,  1.0000]]])

    Example:
        >>> # doctest: +REQUIRES(env:GPU)
        >>> import torch
        >>> from doccheck_ops import accelerate
        >>> model = torch.nn.InstanceNorm1d(1, affine=True).cuda()
        >>> accelerate(model)
        {'instance_norm': 1, 'ctc': 0, 'swin': 0}
        >>> model(torch.tensor([[[0.0, 2.0]]], device="cuda")).detach().cpu()
        tensor([[[-1.0000,  1.0000]]])
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"model: expected a torch.nn.Module, got {type(model).__name__}")
    counts = dict.fromkeys((kind for kind, _, _ in _STAND_INS), 0)
    modules = [module for module in model.modules() if not has_own_methods(module)]
    for kind, library, ours in _STAND_INS:
        if library in sys.modules:
            replace = importlib.import_module(f"{__package__}.{ours}").replace
            counts[kind] += sum(map(replace, modules))
    norms = [module for module in modules if keep_layout and isinstance(module, NormStandIn)]
    for norm in norms:
        norm.keep_layout = True
    if not any(counts.values()) and not norms:
        warnings.warn(
            f"accelerate replaced nothing in {type(model).__name__}. It takes "
            "nn.InstanceNorm1d/2d/3d without running statistics, nn.CTCLoss, transformers' CTC "
            "models, and the Swin blocks of timm, torchvision and transformers, but not their "
            "subclasses, nothing whose methods were patched, and nothing twice.",
            stacklevel=2,
        )
    return counts
