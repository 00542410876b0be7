"""Decides what a warning does: the `filterwarnings` setting, IGNORE_WARNINGS and SHOW_WARNINGS."""

import importlib
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_ACTIONS = ("default", "always", "ignore", "module", "once", "error")
_FIELDS = ("action", "message", "category", "module", "line")


def parse_filter(text: str) -> tuple[Any, str, str, str, int]:
    """Reads `action:message:category:module:line` as pytest does. Raises ValueError if it is bad.

    Example:
        >>> parse_filter("e:old .*:DeprecationWarning")[:3]
        ('error', 'old .*', 'DeprecationWarning')
    """
    fields = [field.strip() for field in text.split(":")]
    if len(fields) > len(_FIELDS):
        raise ValueError(f"expected at most the five fields {':'.join(_FIELDS)}")
    written, message, category, module, line = fields + [""] * (len(_FIELDS) - len(fields))
    start = "always" if written == "all" else written
    action = next((action for action in _ACTIONS if action.startswith(start)), None)
    if action is None:
        raise ValueError(f"expected one of {', '.join(_ACTIONS)} as the action, got {written!r}")
    if line and not line.isdecimal():
        raise ValueError(f"expected a line number, got {line!r}")
    for pattern in (message, module):
        try:
            re.compile(pattern)
        except re.error as error:
            raise ValueError(f"{pattern!r} is no regular expression: {error}") from None
    if "." not in category:  # Any other category can be found only in the examples' interpreter.
        _category(category)
    return action, message, category, module, int(line or 0)


def _category(name: str) -> type[Warning]:
    module, _, attribute = (name or "Warning").rpartition(".")
    found = getattr(importlib.import_module(module or "builtins"), attribute, None)
    if not (isinstance(found, type) and issubclass(found, Warning)):
        raise ValueError(f"{name} is no class of warnings")
    return found


@contextmanager
def filtered(filters: Iterable[str]) -> Iterator[None]:
    """Puts the filters in force, ahead of any others. Of those that match, the last one wins."""
    if not filters:
        yield
        return
    with warnings.catch_warnings():
        for text in filters:
            action, message, category, module, line = parse_filter(text)
            try:
                kind = _category(category)
            except (ImportError, ValueError) as error:
                raise ValueError(f"filterwarnings: {text!r}: {error}") from None
            warnings.filterwarnings(action, message, kind, module, line)
        yield


@contextmanager
def caught(*, show: bool) -> Iterator[None]:
    """Catches every warning, whatever the filters say. With `show` they are printed at the end."""
    with warnings.catch_warnings(record=True) as found:
        warnings.simplefilter("always")
        try:
            yield
        finally:
            for warning in found if show else ():
                print(f"{warning.category.__name__}: {warning.message}")
