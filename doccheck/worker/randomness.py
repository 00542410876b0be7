"""Gives a forked process the random state that a new interpreter would have.

A generator that nobody seeded gets a new seed; otherwise unseeded output would look stable. One that an import
seeded on purpose keeps its state.
"""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

# The seeds that torch and Paddle draw for themselves are 53 bits long, and the ones that people type are short.
_CHOSEN_BELOW = 1 << 32
_seeded = False
_state: tuple[Any, ...] | None = None


@contextmanager
def watching() -> Iterator[None]:
    """Notes whether the code inside seeds the standard generator, whose state does not tell."""

    def seed(*arguments: Any, **options: Any) -> None:
        global _seeded
        _seeded = any(value is not None for value in (*arguments[:1], options.get("a")))
        original(*arguments, **options)

    original, random.seed = random.seed, seed
    try:
        yield
    finally:
        if random.seed is seed:
            random.seed = original


def remember() -> None:
    """Python reseeds `random` in every fork, so a chosen state has to be carried over."""
    global _state
    _state = random.getstate() if _seeded else None


def renew() -> None:
    if _state:
        random.setstate(_state)
    for name in ("numpy.random", "torch", "paddle"):
        if name in sys.modules:
            renew_module(name)


def renew_module(name: str) -> None:
    module = sys.modules[name]
    fresh = int.from_bytes(os.urandom(6), "big") + _CHOSEN_BELOW
    with suppress(AttributeError):  # Another release, or a project's own module of this name.
        if name == "numpy.random" and module.get_bit_generator()._seed_seq is not None:
            generator = module.get_bit_generator()
            generator.state = type(generator)(fresh).state
        elif name in ("torch", "paddle"):
            generator = module.default_generator if name == "torch" else module.base.core.default_cpu_generator()
            if generator.initial_seed() >= _CHOSEN_BELOW:
                generator.manual_seed(fresh)
