"""NumPy."""

from __future__ import annotations

from typing import Any

from .base import ANY_DRAW, Framework, Reprs
from .random import MersenneTwister


class _Generator(MersenneTwister):
    seed_function = "numpy.random.seed"
    draws = rf"numpy\.random\.{ANY_DRAW}"
    module = "numpy.random"

    def seed_mark(self, generator: Any) -> object:
        return generator.get_state(False)["state"]["key"].tobytes()

    def state(self, module: Any) -> object:
        return module.get_state()


class NumPy(Framework):
    name = "numpy"
    aliases = {"np": "numpy"}
    reprs = Reprs(arrays=("array", "matrix"), fields=("dtype", "shape"), dtype_prefix="np.")
    generator = _Generator()
    own_generators = ("numpy.random.default_rng", "numpy.random.RandomState")
    variable_prefixes = ("NPY_",)
