"""Keras. Its arrays and devices are those of its back end: JAX, TensorFlow, torch or NumPy.

Its examples show NumPy's arrays whatever the back end, so the preset `keras` turns `ARRAY_CMP` on.
"""

from .base import Framework

FRAMEWORK = Framework(
    name="keras",
    variable_prefixes=("KERAS_",),
)
