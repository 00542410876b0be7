"""Where an undefined name was most likely meant to come from."""

from __future__ import annotations

from collections.abc import Iterable

from doccheck.codemods.aliases import module_called
from doccheck.codemods.scope import FRAMEWORKS, import_statement
from doccheck.config import Settings
from doccheck.model import Example, Module
from doccheck.syntax.snippets import parse_snippet


def usual_import(name: str, module: Module, framework: str | None) -> str:
    """The import of a well-known module or of the project's own package. Empty for any other name.

    Example:
        >>> [usual_import(name, Module("shop.cart", ()), None) for name in ("pd", "shop", "total")]
        ['import pandas as pd', 'import shop', '']
    """
    package = module.name.partition(".")[0] if module.is_importable else ""
    target = (
        name
        if name == package
        else module_called(name, framework or (package if package in FRAMEWORKS else None))
    )
    return import_statement(name, target) if target else ""


def is_from_earlier_example(
    name: str, example: Example, others: Iterable[Example], settings: Settings
) -> bool:
    """Whether only a section's header keeps an example from seeing the name. `others` are the examples of its file."""
    if settings.split != "section" or not example.docstring or not example.module.is_importable:
        return False
    text = example.docstring.text
    above = (
        one
        for one in others
        if one.line < example.line and one.docstring and one.docstring.text == text
    )
    steps = (step for one in above if not one.skip for step in one.steps if step.skip is None)
    return any(name in parse_snippet(step.source).binds for step in steps)
