"""The pytest plugin's entry point. pytest imports it in every session, so it only adds options."""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("doccheck", "docstring examples, each in a process of its own")
    group.addoption("--doccheck", action="store_true", help="collect examples as test items")
    group.addoption(
        "--doccheck-fixtures",
        action="store_true",
        help="run them in pytest's process, with its fixtures",
    )
    group.addoption(
        "--doccheck-config",
        metavar="FILE",
        help="read this file instead of the nearest pyproject.toml",
    )
    group.addoption(
        "--doccheck-preset",
        action="append",
        metavar="NAME",
        help="a preset of settings; repeatable",
    )
    group.addoption("--doccheck-device", metavar="DEVICE", help="auto, cpu or gpu")
    group.addoption(
        "--doccheck-emulate-gpu",
        action="store_true",
        default=None,
        help="use the CPU stand-in for a GPU",
    )
    group.addoption(
        "--doccheck-baseline", metavar="FILE", help="expect the failures that this file holds"
    )
    group.addoption(
        "--doccheck-jobs", type=int, metavar="N", help="examples at once (default: one a core)"
    )
    group.addoption("--doccheck-shard", metavar="K/N", help="only the Kth of N equal shares")
    group.addoption(
        "--doccheck-since", metavar="REF", help="only what a change since a git ref can affect"
    )
    group.addoption(
        "--doccheck-json", metavar="FILE", help="write a report that `doccheck merge` reads"
    )


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("doccheck") or config.getoption("doccheck_fixtures"):
        from doccheck.pytest_items import Plugin

        config.pluginmanager.register(Plugin(config), "doccheck-items")
