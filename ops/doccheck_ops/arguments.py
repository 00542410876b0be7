"""Argument checks that the ops share. Each message names the argument and what was expected."""

import torch
from torch import Tensor, fx

FLOAT_DTYPES = (torch.float32, torch.float16, torch.bfloat16, torch.float64)


def expect_tensor(name: str, value: object) -> None:
    if not isinstance(value, (Tensor, fx.Proxy)):
        raise TypeError(f"{name}: expected a tensor, got {type(value).__name__}")


def expect_float(name: str, tensor: Tensor) -> None:
    if tensor.dtype not in FLOAT_DTYPES:
        raise TypeError(
            f"{name}: expected float16, bfloat16, float32 or float64, got {tensor.dtype}"
        )


def expect_shape(name: str, tensor: Tensor, shape: tuple[int, ...]) -> None:
    if tensor.shape != shape:
        raise ValueError(f"{name}: expected shape {tuple(shape)}, got {tuple(tensor.shape)}")


def expect_floats(shape: tuple[int, ...], device: torch.device, **tensors: Tensor | None) -> None:
    """Check that each tensor that is present holds floats of this shape, on this device."""
    for name, tensor in tensors.items():
        if tensor is not None and (
            tensor.dtype not in FLOAT_DTYPES or tensor.shape != shape or tensor.device != device
        ):
            expect_float(name, tensor)
            expect_shape(name, tensor, shape)
            raise ValueError(
                f"{name}: expected a tensor on device {device}, got one on {tensor.device}"
            )


def expect_eps(eps: float) -> None:
    if not eps >= 0:
        raise ValueError(f"eps: expected a number >= 0, got {eps}")
