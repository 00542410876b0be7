"""Has pytest collect what the command line does, and gathers the verdicts into a report."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any

import pytest

from doccheck.collect.discover import is_checked
from doccheck.commands.project import Project, find_projects
from doccheck.commands.running import Session
from doccheck.errors import UsageError
from doccheck.model import Example
from doccheck.plugins import NearestSettings
from doccheck.pytest_plugin import machines
from doccheck.pytest_plugin.items import ExampleFile, ExampleItem, Suite
from doccheck.report.destinations import Destinations
from doccheck.report.terminal import visible, without_commands
from doccheck.selection import Selection, select
from doccheck.state.report import Report

_SETTINGS = ("preset", "device", "emulate_gpu", "baseline", "jobs", "shard")


@contextmanager
def _as_pytest_error() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(f"doccheck: {error}") from None


class Plugin:
    """Under pytest-xdist there is one in the controller, which reports, and one in each worker."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._is_worker = hasattr(config, "workerinput")
        self._parcel = getattr(config, "workerinput", {}).get("doccheck")
        self._paths = [argument.partition("::")[0] for argument in config.args]
        options = {name: config.getoption(f"doccheck_{name}") for name in _SETTINGS}
        self._settings_of = NearestSettings(config.getoption("doccheck_config"), options)
        config.addinivalue_line("markers", "gpu: needs a GPU")
        config.addinivalue_line("markers", "doccheck: an example collected by doccheck")
        self._files: dict[Path, tuple[Suite, list[Example]]] = {}
        self._selection = Selection([], 0)
        self._cleanup = ExitStack()
        config.add_cleanup(self._cleanup.close)
        self._destinations: Destinations | None = None
        self._reports: list[Report] = []
        self._finished: set[str] = set()

    @cached_property
    def _projects(self) -> list[Project]:
        if self._parcel:
            return machines.unpack(self._parcel, self._config)
        paths = [
            path
            for path in self._paths
            if not os.path.isfile(path) or is_checked(Path(path), self._settings_of(path))
            if os.path.exists(path) or self._config.getoption("pyargs")
        ]
        return find_projects(paths, self._settings_of)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        if (file := self._config.getoption("doccheck_json")) and not self._is_worker:
            with _as_pytest_error():
                files = {"json": self._config.invocation_params.dir / file}
                self._destinations = Destinations("full", files, self._projects[0].settings)
                for project in self._projects:
                    checked = (target.path for target in project.targets)
                    self._destinations.spare(project.settings, checked)
                # Should pytest die, an earlier run's report must not stand for this one.
                self._destinations.publish(Report(complete=False))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        if any(map(machines.is_elsewhere, specs)):
            with _as_pytest_error():
                self._parcel = machines.prepare(self._projects, self._config)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if machines.is_elsewhere(node.gateway.spec):
            node.workerinput["doccheck"] = self._parcel

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """The examples are collected as a whole, so that ids and shards are the command line's."""
        if isinstance(collector, pytest.Session) and not self._files:
            with _as_pytest_error():
                for project in self._projects:
                    self._collect(project)

    def _collect(self, project: Project) -> None:
        option = self._config.getoption
        fixtures = bool(option("doccheck_fixtures"))
        suite = Suite(project, with_fixtures=fixtures, one_by_one=self._is_worker)
        selection = select(project.examples(), project.settings, since=option("doccheck_since"))
        taken = {example.id for example in self._selection.examples}
        for example in selection.examples:
            if example.id in taken:
                example = replace(example, id=f"{example.path.as_posix()}::{example.id}")
            self._selection.examples.append(example)
            self._files.setdefault(example.path.resolve(), (suite, []))[1].append(example)
        self._selection.digest += selection.digest

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> ExampleFile | None:
        if (found := self._files.get(file_path.resolve())) is None:
            return None
        return ExampleFile.from_parent(parent, path=file_path, suite=found[0], examples=found[1])

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        """Adds the examples in folders such as `build`, which pytest does not search for tests."""
        report = (yield).get_result()
        if not (isinstance(collector, pytest.Directory) and report.passed):
            return
        entered, folder = {child.path.name for child in report.result}, collector.path.resolve()
        for file in self._below.get(folder, ()):
            inside = file.relative_to(folder)
            if inside.parts[0] not in entered and not _is_ignored(collector, inside):
                report.result.append(self.pytest_collect_file(collector.path / inside, collector))

    @cached_property
    def _below(self) -> dict[Path, list[Path]]:
        """For each folder, the files with examples in its subfolders."""
        below = defaultdict(list)
        for file in self._files:
            for folder in file.parent.parents:
                below[folder].append(file)
        return below

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if self._config.getoption("collectonly"):
            return
        batches = defaultdict(list)
        for suite, items in groupby(session.items, lambda item: getattr(item, "suite", None)):
            if isinstance(suite, Suite):
                batches[suite].append([vars(item)["example"] for item in items])
        with _as_pytest_error():
            for suite, own in batches.items():
                suite.start(self._cleanup.enter_context(Session(suite.project)), own)
                self._cleanup.callback(suite.stop)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not isinstance(item, ExampleItem) or report.when == "teardown":
            return
        if report.when == "setup" and call.excinfo:
            item.not_set_up(call.excinfo)
        if item.outcome or call.excinfo:
            # The verdict travels on pytest's report, which gets from a worker to the controller.
            verdict = item.suite.session.report(self._selection, [item.example])
            report.doccheck = verdict.to_json()
            if report.skipped and isinstance(report.longrepr, tuple):
                report.longrepr = (
                    os.path.relpath(item.path),
                    item.example.line,
                    report.longrepr[2],
                )

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if text := getattr(report, "doccheck", None):
            self._reports.append(Report.from_json(text, report.nodeid))
        if report.when == "teardown":
            self._finished.add(report.nodeid)

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if not self._destinations:
            return
        parts, option = self._reports, self._config.getoption
        examples = [example for part in parts for example in part.examples]
        # A worker that crashes finishes no item, and these flags end well without running any.
        is_short = len(self._finished) < session.testscollected or exitstatus not in (0, 1, 5)
        is_dry = option("collectonly") or option("setuponly")
        report = replace(
            max(parts, key=lambda part: part.job != "cpu", default=Report()),
            examples=sorted(examples, key=lambda example: (example.path, example.line)),
            complete=not (is_short or is_dry) and all(part.complete for part in parts),
            warnings=self._warnings(),
        )
        with _as_pytest_error():
            self._destinations.publish(report)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for warning in map(visible, self._warnings()):
            terminalreporter.line(without_commands(f"doccheck: warning: {warning}"), yellow=True)

    def _warnings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(text for report in self._reports for text in report.warnings))


def _is_ignored(folder: pytest.Collector, inside: Path) -> bool:
    """Whether `--ignore` or a conftest.py leaves a file out. `norecursedirs` is only for tests."""
    patterns = folder.config.getini("norecursedirs")
    saved, patterns[:] = patterns[:], []
    try:
        paths = (folder.path / part for part in (inside, *inside.parents[:-1]))
        ignores = folder.ihook.pytest_ignore_collect
        return any(ignores(collection_path=path, config=folder.config) for path in paths)
    finally:
        patterns[:] = saved
