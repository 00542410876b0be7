"""The standard library's `random`."""

from typing import Any

from .base import ANY_DRAW, Framework, GlobalGenerator


def after_a_draw(random: Any) -> Any:
    """A Mersenne Twister renews its 624 words at the first draw, and then when they are used up.

    So after one draw, those words tell whether it has been seeded since.
    """
    random.random()
    return random


_GENERATOR = GlobalGenerator(
    seed_function="random.seed",
    draws=rf"random\.{ANY_DRAW}",
    module="random",
    find=after_a_draw,
    seed_mark=lambda random: random.getstate()[1][:-1],
    reseed=lambda random, seed: random.seed(seed),
    states=(lambda random: random.getstate(),),
)
FRAMEWORK = Framework(name="random", generator=_GENERATOR, own_generators=("random.Random",))
