"""Gives a forked example the random state that a new interpreter would have.

A generator that no import has seeded gets a new seed, or all examples would draw the same numbers. Whether it was
seeded shows in a fingerprint, which is first taken when its library has just been imported.
"""

from __future__ import annotations

import os
import random
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from .after_import import after_import


class _Library(NamedTuple):
    """`generator` finds the library's global generator. `fingerprint` changes with its seed, but not with each draw."""

    generator: Callable[[Any], Any]
    fingerprint: Callable[[Any], object]
    seed: str  # The method that seeds it.


def _started(twister: Any) -> Any:
    """A Mersenne Twister renews its block of 624 words at the first draw, and then only when the block is used up."""
    twister.random()
    return twister


_LIBRARIES = {
    "random": _Library(_started, lambda module: module.getstate()[1][:-1], "seed"),
    "numpy.random": _Library(
        _started, lambda module: module.get_state(False)["state"]["key"].tobytes(), "seed"
    ),
    "torch": _Library(
        lambda torch: torch.default_generator, lambda found: found.initial_seed(), "manual_seed"
    ),
    "paddle": _Library(
        lambda paddle: paddle.base.core.default_cpu_generator(),
        lambda found: found.initial_seed(),
        "manual_seed",
    ),
}
_first_seen: dict[str, tuple[Any, object]] = {}  # Each generator, with its first fingerprint.
_unseeded: dict[
    str, Callable[[int], object]
] = {}  # For each generator that no import has seeded, how to seed it.
_state = random.getstate()


def watch() -> None:
    """Starts to take fingerprints, in a new interpreter."""
    _note("random", random)
    for name in _LIBRARIES.keys() - {"random"}:
        after_import(name, partial(_note, name))


def _note(name: str, module: Any) -> None:
    with suppress(Exception):  # It is another release, or a project's own module of this name.
        generator = _LIBRARIES[name].generator(module)
        _first_seen[name] = generator, _LIBRARIES[name].fingerprint(generator)


def seeded() -> set[str]:
    """The libraries whose generator is no longer as they made it."""
    names = set(_first_seen)
    for name, (generator, first) in _first_seen.items():
        with suppress(Exception):
            names -= {name} if _LIBRARIES[name].fingerprint(generator) == first else set()
    return names


def before_forks() -> None:
    global _state
    _state = random.getstate()
    _unseeded.clear()
    for name in _first_seen.keys() - seeded():
        _unseeded[name] = getattr(_first_seen[name][0], _LIBRARIES[name].seed)


def after_fork(*, for_example: bool) -> None:
    # Python itself reseeds `random` in every fork, even if its seed was chosen.
    if not (for_example and "random" in _unseeded):
        random.setstate(_state)
    for name in _unseeded.keys() - {"random"} if for_example else ():
        _unseeded[name](int.from_bytes(os.urandom(4), "big"))
