"""TensorFlow, whose tensors are also shown in the examples of Keras."""

from __future__ import annotations

from .base import Framework, Reprs


class TensorFlow(Framework):
    name = "tensorflow"
    aliases = {"tf": "tensorflow"}
    reprs = Reprs(
        arrays=("tf.Tensor",),
        shapes=("TensorShape",),
        fields=("dtype", "shape"),
        dtype_prefix="tf.",
    )
    variable_prefixes = ("TF_",)
