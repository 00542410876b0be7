"""How a worker gets ready for an example: its environment variables and its stages of imports.

The stages go from the general to the particular: the setup's imports, the `preload` list, the top
package, the module. They are the same in every isolation, and whichever other examples run.
"""

import ast
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import takewhile
from typing import Any, NamedTuple

from doccheck import frameworks
from doccheck.config import Settings
from doccheck.git import without_repository
from doccheck.model import DEVICES, Module

Gpus = tuple[str, ...]

CUDA_LIST, HIP_LIST = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"
# Parallel examples use the cores already, and a thread pool would hang a warm process's forks.
_ONE_THREAD = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "MKL", "OPENBLAS", "NUMEXPR")}
# A new process pays a page fault for each page that it touches. So malloc is told to use huge pages
# and to keep freed memory, which does no harm in a process that lives for one example.
_MALLOC = "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=4000000000"
# In `preload`, this stands for the module that an example belongs to.
_OWN_MODULE = "."


class Frozen(dict[str, Any]):
    """A dictionary that is never changed, and so can be a key."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.values()))


# Each stage is a request to a worker.
Stages = tuple[Frozen, ...]


class Recipe(NamedTuple):
    """How to get a worker ready.

    Attributes:
        gpus: Those that its environment makes visible.
        may_fork: Whether a fork will do in the place of a new interpreter.
    """

    environment: Frozen
    stages: Stages = ()
    gpus: Gpus = ()
    may_fork: bool = True


class Recipes:
    """Makes the recipes of one run. `first_stages` come before all others."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.first_stages: list[Frozen] = []
        statements = ast.parse(settings.setup).body
        imports = takewhile(lambda node: isinstance(node, ast.Import | ast.ImportFrom), statements)
        self._setup_imports = "\n".join(map(ast.unparse, imports))
        # The cache also keeps later changes to doccheck's own variables from parting the workers.
        self._environment = cache(partial(environment, settings))

    def make(
        self,
        module: Module,
        file: str | None = None,
        devices: Iterable[str] = (),
        gpus: Gpus = (),
        *,
        emulated: bool = False,
    ) -> Recipe:
        """Without a file, the module itself is not imported."""
        variables = frameworks.FORK_VARIABLES | self._environment(frozenset(devices), gpus)
        setup = Frozen(do="setup", roots=module.roots, code=self._setup_imports)
        stages = [*self.first_stages, setup]
        if emulated:
            variables |= frameworks.EMULATION_VARIABLES
            stages.append(Frozen(do="emulate"))
        if modules := preloaded(self._settings):
            stages.append(Frozen(do="preload", modules=modules))
        importing = partial(Frozen, do="import", filters=self._settings.filterwarnings)
        if file and "." in module.name:
            stages.append(importing(name=module.name.partition(".")[0], file=None))
        if file:
            stages.append(importing(name=module.name, file=file))
        return Recipe(Frozen(variables), tuple(stages), gpus)


def preloaded(settings: Settings) -> tuple[str, ...]:
    """The modules that are imported ahead for every example."""
    return tuple(name for name in settings.preload if name != _OWN_MODULE)


def sees_module(module: Module, settings: Settings) -> bool:
    """Whether a module's examples start with its globals."""
    return settings.namespace == "module" and module.is_importable


def imports_module(module: Module, settings: Settings) -> bool:
    """Whether a module is imported ahead of its own examples."""
    is_wanted = settings.namespace == "module" or _OWN_MODULE in settings.preload
    return is_wanted and module.is_importable


def environment(
    settings: Settings, devices: Iterable[str] = (), gpus: Sequence[str] = ()
) -> dict[str, str]:
    """The variables of a worker that may use `devices` and sees only `gpus`."""
    variables = inherited(settings) | _ONE_THREAD | {"MPLBACKEND": "Agg"} | settings.env
    variables.setdefault("GLIBC_TUNABLES", _MALLOC)
    names = set(devices)
    names.update(
        alias for alias, device in settings.device_aliases.items() if device.upper() in names
    )
    for name in (*DEVICES, *settings.device_aliases):
        variables.pop(name, None)
    variables.update(dict.fromkeys(sorted(names), "1"))
    if "XPU" not in names:
        variables["XPU_VISIBLE_DEVICES"] = ""
    return seeing_only(gpus, variables, is_on_cpu=not gpus and names.isdisjoint(("XPU", "MPS")))


def inherited(settings: Settings) -> dict[str, str]:
    """doccheck's own variables, as far as they suit a worker, and those of the settings."""
    variables = without_repository(os.environ)
    if variables.get("PYTHONPATH"):
        # Workers start in a scratch folder, where relative entries would lead nowhere.
        variables["PYTHONPATH"] = os.pathsep.join(
            map(os.path.abspath, variables["PYTHONPATH"].split(os.pathsep))
        )
    # Optimisation would remove the examples' assertions.
    variables.pop("PYTHONOPTIMIZE", None)
    return variables | declared(settings)


def declared(settings: Settings) -> dict[str, str]:
    """The variables that `env` and `capability` set."""
    names = (name.removeprefix("env:") for name in settings.capability if not name.startswith("-"))
    return dict.fromkeys(names, "1") | settings.env


def seeing_only(
    gpus: Sequence[str], variables: Mapping[str, str], *, is_on_cpu: bool = False
) -> dict[str, str]:
    """`variables` for a process that sees these GPUs as 0, 1... `is_on_cpu`: it has no device."""
    shown = {**variables, **dict.fromkeys((HIP_LIST, CUDA_LIST), ",".join(gpus))}
    for framework in frameworks.ALL:
        framework.adapt_variables(shown, not is_on_cpu)
    return shown
