"""Shows which statements draw random values, so that a rewrite does not record mere chance."""

import os
import sys
import time
from functools import cache

from ..frameworks import generator_states
from .origins import watch


def random_states() -> dict[str, str]:
    """For each source of random values, a text that changes with a draw.

    The operating system's source has the empty name. `secrets`, `uuid4` and a generator that is
    made without a seed draw from it.
    """
    return generator_states() | _system_state()


@cache
def _system_state() -> dict[str, str]:
    state = {"": "unused"}

    def note_draw(*unused: object) -> None:
        # No seed reaches this source, so its state must never be the same in two runs.
        state[""] = f"{os.getpid()} {time.time_ns()}"

    watch(os, "urandom", note_draw)
    # `random` keeps the function under a name of its own.
    if hasattr(sys.modules.get("random"), "_urandom"):
        watch(sys.modules["random"], "_urandom", note_draw)
    return state
