"""The standard library's `random`."""

from __future__ import annotations

from typing import Any

from .base import ANY_DRAW, Framework, GlobalGenerator


class MersenneTwister(GlobalGenerator):
    """It renews its 624 words at the first draw, and then only when they are used up.

    So after one draw those words tell whether it has been seeded since.
    """

    seed_function = "random.seed"
    draws = rf"random\.{ANY_DRAW}"
    module = "random"

    def find(self, module: Any) -> Any:
        module.random()
        return module

    def seed_mark(self, generator: Any) -> object:
        return generator.getstate()[1][:-1]

    def reseed(self, generator: Any, seed: int) -> None:
        generator.seed(seed)

    def state(self, module: Any) -> object:
        return module.getstate()


class Random(Framework):
    name = "random"
    generator = MersenneTwister()
    own_generators = ("random.Random",)
