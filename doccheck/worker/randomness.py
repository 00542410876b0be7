"""Gives a forked example the random state that a new interpreter would have.

A generator that no import has seeded gets a new seed, or all examples would draw the same numbers.
To tell, its mark is compared with the one that it had when its framework had just been imported.
"""

from __future__ import annotations

import os
import random
from contextlib import suppress
from functools import partial
from typing import Any

from ..frameworks import GENERATORS
from ..frameworks.after_import import when_imported

_first_seen: dict[str, tuple[Any, object]] = {}  # Each generator, with its first mark.
_unseeded: set[str] = set()
_state = random.getstate()


def watch() -> None:
    """Starts to note the generators, in a new interpreter."""
    for name, generator in GENERATORS.items():
        if generator.module:
            when_imported(generator.module, partial(_note, name))


def _note(name: str, module: Any) -> None:
    with suppress(Exception):  # It is another release, or a project's own module of this name.
        generator = GENERATORS[name].find(module)
        _first_seen[name] = generator, GENERATORS[name].seed_mark(generator)


def before_forks() -> None:
    global _state
    _state = random.getstate()
    _unseeded.clear()
    for name, (generator, first_mark) in _first_seen.items():
        with suppress(Exception):
            if GENERATORS[name].seed_mark(generator) == first_mark:
                _unseeded.add(name)


def after_fork(*, for_example: bool) -> None:
    # Python itself reseeds `random` in every fork, even if its seed was chosen.
    random.setstate(_state)
    for name in _unseeded if for_example else ():
        GENERATORS[name].reseed(_first_seen[name][0], int.from_bytes(os.urandom(4), "big"))
