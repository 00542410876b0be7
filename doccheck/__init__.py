"""Lint, format and run docstring examples under CPU and GPU requirements.

The names in `__all__` are the public interface. Everything else may change between releases.

Example:
    >>> import doccheck, pathlib
    >>> _ = pathlib.Path("page.md").write_text(">>" + "> 6 * 7\\n41\\n")
    >>> [(outcome.status.value, outcome.reason) for outcome in doccheck.run_examples(["page.md"])]
    [('failed', 'output differs')]
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from doccheck.version import VERSION

if TYPE_CHECKING:
    from doccheck.config import Settings
    from doccheck.errors import UsageError
    from doccheck.interface import find_examples, run_examples
    from doccheck.lint.rule import rule
    from doccheck.model import Example, Finding, Outcome, Status
    from doccheck.plugins import hookimpl, load_settings

__version__ = VERSION
__all__ = [
    "Example",
    "Finding",
    "Outcome",
    "Settings",
    "Status",
    "UsageError",
    "find_examples",
    "hookimpl",
    "load_settings",
    "rule",
    "run_examples",
]

# The names are loaded on first use, because pytest imports this package in every session and a hook
# must start quickly.
_HOMES = {
    "Example": "model",
    "Finding": "model",
    "Outcome": "model",
    "Settings": "config",
    "Status": "model",
    "UsageError": "errors",
    "find_examples": "interface",
    "hookimpl": "plugins",
    "load_settings": "plugins",
    "rule": "lint.rule",
    "run_examples": "interface",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'doccheck' has no attribute '{name}'")
    return getattr(importlib.import_module(f"doccheck.{_HOMES[name]}"), name)
