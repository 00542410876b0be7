"""The pytest plugin's entry point. pytest imports it in every session, so it only adds options."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("doccheck", "docstring examples, each in a process of its own")
    group.addoption("--doccheck", action="store_true", help="collect examples as test items")
    group.addoption("--doccheck-config", metavar="FILE", help="read this file instead of the nearest pyproject.toml")
    group.addoption("--doccheck-preset", metavar="NAME", help="pytorch or paddle")
    group.addoption("--doccheck-device", metavar="DEVICE", help="auto, cpu or gpu")
    group.addoption("--doccheck-emulate-gpu", action="store_true", default=None, help="use the CPU stand-in for a GPU")
    group.addoption("--doccheck-json", metavar="FILE", help="write a report that `doccheck merge` reads")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("doccheck"):
        from doccheck.pytest_items import Plugin

        config.pluginmanager.register(Plugin(config), "doccheck-items")
