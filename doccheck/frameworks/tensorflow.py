"""TensorFlow, whose tensors are also shown in the examples of Keras."""

from .base import Framework, Reprs

FRAMEWORK = Framework(
    name="tensorflow",
    aliases={"tf": "tensorflow"},
    reprs=Reprs(
        arrays=("tf.Tensor",),
        shapes=("TensorShape",),
        fields=("dtype", "shape"),
        dtype_prefix="tf.",
    ),
    variable_prefixes=("TF_",),
)
