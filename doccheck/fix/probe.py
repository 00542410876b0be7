"""Looks at an example's variables and random generators from within its process.

`observation` sends this file's text along with the example. So it may use only the standard library of Python 3.9,
and it prints nothing until `report`.
"""

from __future__ import annotations

import hashlib
import importlib
import json
import math
import os
import pickle
import random
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

REPORT_LEAD = "\n[doccheck probe] "
_LONGEST_TEXT = 20_000
_STATES: dict[str, Callable[[Any], object]] = {
    "random": lambda _: random.getstate(),
    "numpy": lambda _: importlib.import_module("numpy.random").get_state(),
    "torch": lambda torch: torch.get_rng_state().tolist(),
    "paddle": lambda paddle: paddle.get_rng_state("cpu"),
}
# Work on a GPU draws from a generator of its own.
_DEVICE_STATES: dict[str, Callable[[Any], object]] = {
    "torch": lambda torch: torch.cuda.is_initialized() and torch.cuda.get_rng_state().tolist(),
    "paddle": lambda paddle: paddle.get_rng_state(),
}
_states: dict[str, str] = {}
_changes: list[tuple[int, str]] = []
_values: list[dict[str, object]] = []


def after(position: int) -> None:
    """Notes which libraries' generators the step at `position` has moved on."""
    for library in [name for name in _STATES if name in sys.modules]:
        digest = hashlib.sha256()
        for states in (_STATES, _DEVICE_STATES):
            with suppress(
                Exception
            ):  # It is another release, or a project's own module of this name.
                digest.update(pickle.dumps(states[library](sys.modules[library])))
        if _states.setdefault(library, digest.hexdigest()) != digest.hexdigest():
            _changes.append((position, library))
        _states[library] = digest.hexdigest()


def look(position: int, expression: str, compute: Callable[[], Any]) -> None:
    """Notes what `print` would show for a value, and how many elements it has."""
    try:
        value = compute()
        text = f"{value!s}\n"
    except Exception:
        return
    size = 1
    with suppress(Exception):
        size = (
            math.prod(value.shape)
            if hasattr(value, "shape")
            else 1
            if isinstance(value, str)
            else len(value)
        )
    is_result = not (
        value is None or isinstance(value, (type, type(sys), set, frozenset)) or callable(value)
    )
    if len(text) <= _LONGEST_TEXT:
        _values.append(
            {
                "position": position,
                "expression": expression,
                "text": text,
                "size": abs(int(size)),
                "is_result": is_result,
            }
        )


def report() -> None:
    os.write(
        1, (REPORT_LEAD + json.dumps({"changes": _changes, "values": _values}) + "\n").encode()
    )
