"""Copies and fingerprints of a model's Python state, which tracing must not change or hide."""

import copy
import gc
import io
import pickle
import random
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, fx, nn

_OPAQUE = Tensor, nn.Module, fx.Proxy, fx.Graph, type, types.FunctionType, types.ModuleType


class _Fingerprinter(pickle.Pickler):
    """Pickles plain data by value, and tensors, modules and what it cannot pickle by identity."""

    def __init__(self) -> None:
        self.file = io.BytesIO()
        self.opaque: dict[int, object] = {}
        super().__init__(self.file)

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, _OPAQUE) and _can_be_pickled(value):
            return None
        self.opaque[id(value)] = value
        return id(value)


def _can_be_pickled(value: object) -> bool:
    try:
        value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    except Exception:  # A lock, a file or a process group can refuse in any way.
        return isinstance(value, (type(None), bool, int, float, str, bytes))
    return True


def _pickled_attributes(model: nn.Module) -> _Fingerprinter:
    pickler = _Fingerprinter()
    pickler.dump([vars(module) for module in model.modules()])
    return pickler


def fingerprint(model: nn.Module) -> tuple[object, ...]:
    """Return a value that changes with the attributes of the modules, and with any random draw."""
    generators = pickle.dumps((random.getstate(), np.random.get_state()))
    return _pickled_attributes(model).file.getvalue(), generators


def scratch_copy(model: nn.Module, convert: Callable[[Tensor], Tensor] = lambda x: x) -> nn.Module:
    """Return a deep copy in which each tensor is ``convert(tensor)``, by default the same one."""
    own = set(map(id, model.modules()))
    memo = {
        key: convert(value) if isinstance(value, Tensor) else value
        for key, value in _pickled_attributes(model).opaque.items()
        if key not in own and not isinstance(value, fx.Graph)
    }
    return copy.deepcopy(model, memo)


def all_generators() -> list[object]:
    """Return the random generators of Python and NumPy that exist anywhere in the process."""
    kinds = np.random.Generator, np.random.RandomState
    return [x for x in gc.get_objects() if type(x) is random.Random or type(x) in kinds]


@contextmanager
def random_state_kept() -> Iterator[None]:
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng([]):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
