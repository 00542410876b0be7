"""What a name usually stands for, and what the `banned-api` setting says about it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from doccheck import frameworks
from doccheck.config import Settings
from doccheck.config.schema import Replacement
from doccheck.model import Example, Module
from doccheck.syntax.parsing import parse_snippet

Bans = Mapping[str, str | Replacement]
# The frameworks that a name such as `nn` or `F` may belong to.
FRAMEWORKS = tuple(framework.name for framework in frameworks.ALL if framework.shared_aliases)
ALIASES = {
    **frameworks.ALIASES,
    "mpl": "matplotlib",
    "nx": "networkx",
    "pd": "pandas",
    "plt": "matplotlib.pyplot",
    "sns": "seaborn",
    "xr": "xarray",
}
# Standard modules whose names are common for variables, such as `code` and `queue`, are left out.
_OTHER_MODULES = """
    matplotlib networkx pandas scipy sympy
    asyncio collections contextlib copy dataclasses functools io itertools json logging math
    operator os pathlib pickle re shutil subprocess sys tempfile textwrap threading time typing
    warnings
"""
_MODULES = frozenset((*frameworks.FRAMEWORKS, *_OTHER_MODULES.split()))


def module_called(name: str, framework: str | None) -> str | None:
    """The module that people import under this name, in an example that uses this framework.

    Example:
        >>> module_called("np", None), module_called("F", "paddle"), module_called("F", None)
        ('numpy', 'paddle.nn.functional', None)
    """
    if framework and name in frameworks.FRAMEWORKS[framework].shared_aliases:
        return frameworks.FRAMEWORKS[framework].shared_aliases[name]
    return name if name in _MODULES else ALIASES.get(name)


def import_statement(name: str, target: str) -> str:
    """The import that binds `name` to the module `target`."""
    return f"import {target}" if name == target else f"import {target} as {name}"


def from_import(name: str, target: str) -> str:
    """The same in the form `from package import last`, which also serves for what is no module."""
    package, _, last = target.rpartition(".")
    return f"from {package} {import_statement(name, last)}".removeprefix("from  ")


def usual_import(name: str, module: Module, framework: str | None) -> str:
    """The import of a well-known module or of the project's own package. Empty for other names.

    Example:
        >>> module = Module("shop.cart", ())
        >>> [usual_import(name, module, None) for name in ("pd", "shop", "total")]
        ['import pandas as pd', 'import shop', '']
    """
    package = module.name.partition(".")[0] if module.is_importable else ""
    framework = framework or (package if package in FRAMEWORKS else None)
    target = name if name == package else module_called(name, framework)
    return import_statement(name, target) if target else ""


def is_from_earlier_example(
    name: str, example: Example, others: Iterable[Example], settings: Settings
) -> bool:
    """Whether only a section's header keeps an example from seeing the name.

    Args:
        others: The examples of its file.
    """
    if settings.split != "section" or not example.docstring or not example.module.is_importable:
        return False
    steps = []
    for other in others:
        is_same_text = other.docstring and other.docstring.text == example.docstring.text
        if is_same_text and other.line < example.line and not other.skip:
            steps += [step for step in other.steps if step.skip is None]
    return any(name in parse_snippet(step.source).binds for step in steps)


def bans_on(name: str, bans: Iterable[str]) -> list[str]:
    """The bans that cover a name, from the widest to the narrowest."""
    return sorted((ban for ban in bans if f"{name}.".startswith(f"{ban}.")), key=len)


def replacement_of(name: str, bans: Bans) -> tuple[str, str] | None:
    """The replacement in the narrowest ban on a name, and the rest of the name.

    Example:
        >>> bans = {"old": Replacement("new"), "old.gone": "it has no successor"}
        >>> replacement_of("old.io.read", bans), replacement_of("old.gone", bans)
        (('new', '.io.read'), None)
    """
    for ban in bans_on(name, bans)[-1:]:
        if isinstance(entry := bans[ban], Replacement):
            return entry.replacement, name.removeprefix(ban)
    return None


def advice_for(ban: str, bans: Bans) -> str:
    entry = bans[ban]
    return (
        (entry.advice or f"use `{entry.replacement}`") if isinstance(entry, Replacement) else entry
    )
