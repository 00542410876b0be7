"""The pytest plugin. pytest imports this module in every session, so it only adds options."""

from __future__ import annotations

from typing import Any

import pytest

_SWITCH = {"action": "store_true", "default": None}
_OPTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "": ("collect examples as test items", _SWITCH),
    "-fixtures": ("run them in pytest's process, with its fixtures", _SWITCH),
    "-config": ("read this file instead of the nearest pyproject.toml", {"metavar": "FILE"}),
    "-preset": ("a preset of settings; repeatable", {"action": "append", "metavar": "NAME"}),
    "-device": ("auto, cpu or gpu", {"metavar": "DEVICE"}),
    "-emulate-gpu": ("use the CPU stand-in for a GPU", _SWITCH),
    "-baseline": ("expect the failures that this file holds", {"metavar": "FILE"}),
    "-jobs": ("examples at once (default: one a core)", {"type": int, "metavar": "N"}),
    "-shard": ("only the Kth of N equal shares", {"metavar": "K/N"}),
    "-since": ("only what a change since a git ref can affect", {"metavar": "REF"}),
    "-json": ("write a report that `doccheck merge` reads", {"metavar": "FILE"}),
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("doccheck", "docstring examples, each in a process of its own")
    for name, (text, manner) in _OPTIONS.items():
        group.addoption(f"--doccheck{name}", help=text, **manner)


def pytest_configure(config: pytest.Config) -> None:
    # A worker on another machine may lack the file in which the flag stands.
    is_told = "doccheck" in getattr(config, "workerinput", ())
    if is_told or config.getoption("doccheck") or config.getoption("doccheck_fixtures"):
        from doccheck.pytest_plugin.hooks import Plugin

        config.pluginmanager.register(Plugin(config), "doccheck-items")
