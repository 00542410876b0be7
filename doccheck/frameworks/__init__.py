"""All that doccheck knows of each framework. Another one takes a module, named in `_MODULES`.

Workers load this package too. So it keeps to Python 3.9, the standard library and relative imports,
and only a function that runs in a worker may import a framework.
"""

import importlib
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from types import ModuleType
from typing import Any

from .base import Framework

_MODULES = ("random", "numpy", "torch", "paddle", "jax", "cupy", "tensorflow", "keras")
ALL: tuple[Framework, ...] = tuple(
    importlib.import_module(f"{__name__}.{name}").FRAMEWORK for name in _MODULES
)
FRAMEWORKS = {framework.name: framework for framework in ALL}

ALIASES = dict(item for framework in ALL for item in framework.aliases.items())
COMPANIONS = tuple(name for framework in ALL for name in framework.companions)
# What these names are taken for in an example that does not import them.
CUSTOMARY_IMPORTS = {**FRAMEWORKS["numpy"].aliases, **FRAMEWORKS["torch"].shared_aliases}
REPRS = tuple(framework.reprs for framework in ALL)
GENERATORS = {framework.name: framework.generator for framework in ALL if framework.generator}
OWN_GENERATORS = tuple(name for framework in ALL for name in framework.own_generators)
PROBES = {framework.name: framework.probe for framework in ALL if framework.probe}
VARIABLE_PREFIXES = tuple(prefix for framework in ALL for prefix in framework.variable_prefixes)
FORK_VARIABLES = dict(item for framework in ALL for item in framework.fork_variables.items())
EMULATION_VARIABLES = dict(
    item for framework in ALL for item in framework.emulation_variables.items()
)
RANKS = tuple(framework.ranks for framework in ALL if framework.ranks)
RANKS_REQUIREMENTS = tuple(ranks.requirement for ranks in RANKS)
GROUP_NAMES = tuple(name for ranks in RANKS for name in ranks.group_names)


def any_of(patterns: Iterable[str]) -> str:
    """A pattern that matches what any of these does. An empty one counts as none.

    Example:
        >>> any_of(["a+", "", "b"]), any_of([""])
        ('(?:a+)|(?:b)', '(?!)')
    """
    return "|".join(f"(?:{pattern})" for pattern in patterns if pattern) or "(?!)"


# No framework has an exception class for these, so the messages are all that there is to go by.
NO_GPU_MESSAGES = any_of(framework.no_gpu_messages for framework in ALL)
UNSUPPORTED_COLLECTIVES = any_of(ranks.unsupported for ranks in RANKS)
# Patterns for the parts of any framework's reprs. `WRAPPER` is the name around an array or a shape.
_WRAPPERS = [name for reprs in REPRS for name in (*reprs.arrays, *reprs.shapes)]
WRAPPER = f"(?:{any_of(map(re.escape, _WRAPPERS))})"
HEADING = any_of(re.escape(line) for reprs in REPRS for line in reprs.headings)
DTYPE_PREFIX = f"(?:{any_of(re.escape(reprs.dtype_prefix) for reprs in REPRS)})"


def generator_states() -> dict[str, str]:
    """In a worker: for each loaded framework, a digest that changes when it draws or is seeded."""
    import hashlib
    import pickle

    states = {}
    for name, generator in GENERATORS.items():
        if name in sys.modules and generator.module:
            digest = hashlib.sha256()
            for read in generator.states:
                # It may be another release, or a project's own module of this name.
                with suppress(Exception):
                    digest.update(pickle.dumps(read(importlib.import_module(generator.module))))
            states[name] = digest.hexdigest()
    return states


def fork_obstacles() -> list[str]:
    """In a worker: what the frameworks have started that a fork could not use."""
    return [obstacle for framework in ALL if (obstacle := framework.fork_obstacle())]


def wait_for_gpu() -> None:
    """In a worker: raises if GPU work has failed. A kernel runs after its launch has returned."""
    for framework in ALL:
        if isinstance(module := sys.modules.get(framework.name), ModuleType):  # It may be a mock.
            with suppress(AttributeError):  # It is a project's own module of this name.
                framework.wait_for_gpu(module)


def provide_group(namespace: dict[str, Any], store: str, code: str, gpus: bool) -> None:
    """In a worker: joins the process group that an example takes for granted."""
    for ranks in RANKS:
        ranks.provide_group(namespace, store, code, gpus)


def emulate_gpu() -> None:
    """In a worker: puts the CPU in the place of a GPU, for each framework that can."""
    for framework in ALL:
        framework.emulate_gpu()
