"""Opt-outs that stand apart from an example: `__doctest_skip__`, `__doctest_requires__` and the `skip` setting."""

from __future__ import annotations

import ast
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from doccheck.config import Settings
from doccheck.model import Example, ParsedDocstring, Skip, SkipCause

_SKIP, _REQUIRES = "__doctest_skip__", "__doctest_requires__"
LISTED = Skip(f"listed in {_SKIP}", SkipCause.OPTED_OUT)
_PRIVATE_PART = re.compile(r"\._\w+")


def skip_in_settings(example: Example, settings: Settings) -> Skip | None:
    """A key of `skip` is an id, the name of what holds examples, or a path, and may have wildcards."""
    path = Path(os.path.abspath(example.path))
    file = (
        path.relative_to(settings.root).as_posix()
        if path.is_relative_to(settings.root)
        else path.as_posix()
    )
    # What a private module defines is known by the name of the package that exports it.
    public = _PRIVATE_PART.sub("", example.module.name) + example.id.removeprefix(
        example.module.name
    )
    names = (example.id, public, f"{file}::{example.id}", f"{file}::{example.short_name}")
    for key, reason in settings.skip.items():
        if any(
            fnmatchcase(name, pattern)
            for name in names
            for pattern in (key, f"{key.rstrip('/')}[.:/]*")
        ):
            return Skip(f"skipped in the settings: {reason}", SkipCause.OPTED_OUT)
    return None


def with_module_opt_outs(
    docstrings: Sequence[ParsedDocstring], tree: ast.Module
) -> tuple[ParsedDocstring, ...]:
    """Applies the two variables where they are plain data. Where code builds them, the examples ask the module."""
    skipped, required = (
        _strings(_value_of(_SKIP, tree, [])),
        _required(_value_of(_REQUIRES, tree, {})),
    )

    def applied(example: Example, name: str) -> Example:
        needs = [
            f"module:{need}"
            for patterns, some in required or ()
            if _covers(patterns, name)
            for need in some
        ]
        steps = tuple(
            replace(step, requires=tuple(dict.fromkeys([*needs, *step.requires])))
            for step in example.steps
        )
        skip = example.skip or (LISTED if _covers(skipped or (), name) else None)
        return replace(
            example, steps=steps, skip=skip, asks_module=skipped is None or required is None
        )

    return tuple(
        replace(
            parsed,
            examples=tuple(applied(example, parsed.docstring.name) for example in parsed.examples),
        )
        for parsed in docstrings
    )


def _covers(patterns: Sequence[str], name: str) -> bool:
    return any(
        fnmatchcase(name, pattern) if name else pattern in (".", "*") for pattern in patterns
    )


def _value_of(variable: str, tree: ast.Module, default: object) -> object:
    """None unless the module's only mention of the variable is one assignment of a literal, at its top level."""
    fields = (
        getattr(node, field, None)
        for node in ast.walk(tree)
        for field in ("id", "name", "asname", "value")
    )
    mentions = sum(value == variable for value in fields)
    for node in tree.body if mentions == 1 else ():
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and target.id == variable:
                try:
                    return ast.literal_eval(node.value)
                except (ValueError, TypeError):
                    return None
    return None if mentions else default


def _strings(value: Any) -> list[str] | None:
    items = [value] if isinstance(value, str) else value
    return (
        [*items]
        if isinstance(items, list | tuple | set) and all(isinstance(one, str) for one in items)
        else None
    )


def _required(value: object) -> list[tuple[list[str], list[str]]] | None:
    if not isinstance(value, dict):
        return None
    required = []
    for key, item in value.items():
        patterns, needs = _strings(key), _strings(item)
        if patterns is None or needs is None:
            return None
        required.append((patterns, ["".join(need.split()) for need in needs]))
    return required
