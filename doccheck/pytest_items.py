"""Shows the checker's examples as pytest items, and its verdicts as their results."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import Any

import pytest

from doccheck.commands.events import Judged, Noted, Started
from doccheck.commands.project import Project, find_targets
from doccheck.commands.request import Request
from doccheck.commands.session import Session
from doccheck.errors import UsageError
from doccheck.formats import is_supported
from doccheck.model import Example, Failure, Outcome, Skip, SkipCause, Status
from doccheck.plugins import load_settings
from doccheck.report.destinations import Destinations
from doccheck.report.problems import show_failures
from doccheck.report.terminal import Terminal, visible
from doccheck.run.in_process import InProcess
from doccheck.selection import Selection
from doccheck.state import report_json
from doccheck.state.report import Report

_SETTINGS = ("preset", "device", "emulate_gpu", "baseline", "jobs", "shard")


@contextmanager
def _as_pytest_error() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise pytest.UsageError(f"doccheck: {error}") from None


class Plugin:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._paths = [argument.partition("::")[0] for argument in config.args]
        self._xdist_worker: str | None = getattr(config, "workerinput", {}).get("workerid")
        options = {name: config.getoption(f"doccheck_{name}") for name in _SETTINGS}
        with _as_pytest_error():
            self.settings = load_settings(
                self._paths, config=config.getoption("doccheck_config"), **options
            )
            file = None if self._xdist_worker else config.getoption("doccheck_json")
            files = {"json": config.invocation_params.dir / file} if file else {}
            self._destinations = Destinations("full", files, self.settings)
            self.in_process = (
                InProcess(self.settings) if config.getoption("doccheck_fixtures") else None
            )
        config.addinivalue_line("markers", "gpu: needs a GPU")
        config.addinivalue_line("markers", "doccheck: an example collected by doccheck")
        self._session: Session | None = None
        # Each example's neighbours among the items, with no other kind of test between them.
        self._batches: dict[Example, list[Example]] = {}
        self._running: dict[int, Generator[Started | Judged | Noted]] = {}
        self._reports: list[Report] = []

    @cached_property
    def _selection(self) -> Selection:
        """The examples are collected as a whole, so that ids and exclusions are the command line's."""
        named = self._config.getoption("pyargs")
        paths = [path for path in self._paths if named or os.path.isdir(path) or is_supported(path)]
        request = Request(since=self._config.getoption("doccheck_since"))
        with _as_pytest_error():
            project = Project(self.settings, find_targets(paths, self.settings))
            return request.select(project.examples(), self.settings)

    @cached_property
    def _by_file(self) -> dict[str, list[Example]]:
        return {
            os.path.realpath(path): [*some]
            for path, some in groupby(self._selection.examples, lambda one: one.path)
        }

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> ExampleFile | None:
        examples = self._by_file.get(os.path.realpath(file_path))
        return (
            ExampleFile.from_parent(parent, path=file_path, plugin=self, examples=examples)
            if examples
            else None
        )

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        for _, items in groupby(session.items, type):
            batch = [item.example for item in items if isinstance(item, ExampleItem)]
            self._batches.update(dict.fromkeys(batch, batch))
        if self._batches and not self._config.getoption("collectonly"):
            with _as_pytest_error():
                self._session = Session(Project(self.settings))
                self._session.runner.announce(list(self._batches))

    def run(self, example: Example) -> Outcome:
        session, batch = self._session, self._batches[example]
        assert session
        if not self._xdist_worker and example not in session.outcomes:
            # The whole batch runs side by side, and each item waits for its own verdict.
            events = self._running.setdefault(id(batch), session.run(batch))
            while example not in session.outcomes and next(events, None):
                continue
            if session.is_interrupted:
                raise KeyboardInterrupt
        # Under xdist the workers are the parallelism, and each takes another GPU.
        return session.outcomes.get(example) or session.run_one(
            example, int(re.sub(r"\D", "", self._xdist_worker or "") or 0)
        )

    def will_run(self, example: Example) -> bool:
        return self._session is not None and self._session.runner.will_run(example)

    def run_in_process(self, example: Example, names: Mapping[str, object]) -> Outcome:
        assert self._session and self.in_process
        return self._session.run_with(example, partial(self.in_process.execute, names=names))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not (isinstance(item, ExampleItem) and self._session):
            return
        if report.when == "setup" and call.excinfo:
            self._session.outcomes[item.example] = _not_set_up(item.example, call.excinfo)
        if (report.when == "setup" and call.excinfo) or (report.when == "call" and item.outcome):
            # The verdict travels as text on pytest's report, because that gets from an xdist worker to the controller.
            report.doccheck = report_json.render(
                self._session.report(self._selection, [item.example])
            )
            if report.skipped and isinstance(report.longrepr, tuple):
                report.longrepr = (str(item.path), item.example.line, report.longrepr[2])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if text := getattr(report, "doccheck", None):
            self._reports.append(report_json.parse(text, report.nodeid))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        examples = sorted(
            (one for part in self._reports for one in part.examples),
            key=lambda one: (one.path, one.line),
        )
        stopped = exitstatus not in (0, 1, 5) or session.shouldfail or session.shouldstop
        # Flags such as --collect-only and --setup-plan end well without running anything.
        unrun = self._batches.keys() - (self._session.outcomes if self._session else ())
        first = self._reports[0] if self._reports else Report()
        with _as_pytest_error():
            complete = not (stopped or unrun or self._config.getoption("collectonly"))
            self._destinations.publish(replace(first, examples=examples, complete=complete))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for warning in dict.fromkeys(
            warning for report in self._reports for warning in report.warnings
        ):
            terminalreporter.line(f"doccheck: warning: {visible(warning)}", yellow=True)

    def pytest_unconfigure(self) -> None:
        for events in self._running.values():
            events.close()
        if self._session:
            self._session.close()


def _not_set_up(example: Example, raised: pytest.ExceptionInfo[BaseException]) -> Outcome:
    """The verdict on an example that a mark or a fixture has skipped, or whose fixture has failed."""
    if raised.errisinstance(pytest.skip.Exception):
        return Outcome(
            example, Status.SKIPPED, Skip(f"skipped by pytest: {raised.value}", SkipCause.SELF)
        )
    reason = f"a fixture failed: {raised.exconly().splitlines()[0]}"
    failure = Failure(example.line, status=Status.ERROR, reason=reason, kind=raised.typename)
    return Outcome(example, Status.ERROR).with_failures([failure])


class ExampleFile(pytest.File):
    def __init__(self, *, plugin: Plugin, examples: list[Example], **options: Any) -> None:
        super().__init__(**options)
        self._plugin, self._examples = plugin, examples

    def collect(self) -> Iterator[ExampleItem]:
        for example in self._examples:
            item = (FixtureItem if self._plugin.in_process else ExampleItem).from_parent(
                self, name=example.id.rpartition("::")[2], plugin=self._plugin, example=example
            )
            item.add_marker("doccheck")
            if any(self._plugin.settings.device_of(name) for name in example.requires):
                item.add_marker("gpu")
            yield item


class _ExampleFailedError(Exception):
    pass


class ExampleItem(pytest.Item):
    def __init__(self, *, plugin: Plugin, example: Example, **options: Any) -> None:
        super().__init__(**options)
        self._plugin, self.example = plugin, example
        self.outcome: Outcome | None = None

    def runtest(self) -> None:
        self.outcome = outcome = self._verdict()
        if outcome.baselined:
            pytest.xfail(f"in the baseline: {outcome.reason}")
        if outcome.status.is_bad:
            raise _ExampleFailedError
        if outcome.status is not Status.PASSED:
            pytest.skip(
                outcome.reason or "emulated: ran clean on the CPU stand-in, and not on a GPU"
            )

    def _verdict(self) -> Outcome:
        return self._plugin.run(self.example)

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if not (isinstance(excinfo.value, _ExampleFailedError) and self.outcome):
            return super().repr_failure(excinfo)
        text = io.StringIO()
        flags = "--doccheck --doccheck-fixtures" if self._plugin.in_process else "--doccheck"
        show_failures(Terminal(text), self.outcome, f"pytest {flags} '{self.nodeid}'")
        return text.getvalue().rstrip()

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.example.line - 1, f"[doccheck] {self.name}"


class FixtureItem(ExampleItem, pytest.Function):
    """An example that runs in pytest's own process. As a function it gets the autouse fixtures."""

    def __init__(self, **options: Any) -> None:
        super().__init__(callobj=lambda request: None, **options)

    def setup(self) -> None:
        if self._plugin.in_process and self._plugin.will_run(self.example):
            # As under pytest's doctest plugin, the module is there before any fixture asks for it.
            self._plugin.in_process.load(self.example)
            super().setup()

    def _verdict(self) -> Outcome:
        names: dict[str, object] = {}
        if isinstance(request := self.funcargs.get("request"), pytest.FixtureRequest):
            names["getfixture"] = request.getfixturevalue
            with suppress(pytest.FixtureLookupError):  # The doctest plugin is turned off.
                names.update(request.getfixturevalue("doctest_namespace"))
        return self._plugin.run_in_process(self.example, names)
