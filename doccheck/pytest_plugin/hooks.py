"""Makes a pytest item of each example that the command line would run, and reports on them."""

from __future__ import annotations

import io
import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Any, cast

import pytest

from doccheck.collect.discover import is_checked
from doccheck.commands.project import Project, find_projects
from doccheck.commands.running import Session
from doccheck.errors import UsageError
from doccheck.model import Example, Failure, Outcome, Skip, SkipCause, Status
from doccheck.plugins import NearestSettings
from doccheck.pytest_plugin import machines
from doccheck.pytest_plugin.in_process import InProcess
from doccheck.report.destinations import Destinations
from doccheck.report.problems import show_failures
from doccheck.report.terminal import Terminal, visible, without_commands
from doccheck.run.plan import Job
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
            for path in (argument.partition("::")[0] for argument in self._config.args)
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
                suite.start(own, self._cleanup)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, None]:
        report = (yield).get_result()
        setup_error = report.when == "setup" and call.excinfo
        if isinstance(item, ExampleItem) and (setup_error or report.when == "call"):
            session = item.suite.session
            if setup_error:
                session.outcomes[item.example] = _not_set_up(item.example, setup_error)
            # The verdict travels on pytest's report, which gets from a worker to the controller.
            report.doccheck = session.report(self._selection, [item.example]).to_json()
            if report.skipped and isinstance(report.longrepr, tuple):
                report.longrepr = os.path.relpath(item.path), item.example.line, report.longrepr[2]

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


def _not_set_up(example: Example, raised: pytest.ExceptionInfo[BaseException]) -> Outcome:
    """The verdict where a mark or a fixture has skipped an example, or a fixture has failed."""
    if raised.errisinstance(pytest.skip.Exception):
        skip = Skip(f"skipped by pytest: {raised.value}", SkipCause.SELF)
        return Outcome(example, Status.SKIPPED, skip)
    reason = f"a fixture failed: {raised.exconly().splitlines()[0]}"
    failure = Failure(example.line, status=Status.ERROR, reason=reason, kind=raised.typename)
    return Outcome(example, Status.ERROR).with_failures([failure])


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


# Items


class Suite:
    """The examples of one project, which run when pytest asks for their verdicts.

    Args:
        with_fixtures: Whether they run in pytest's own process.
        one_by_one: Whether pytest-xdist spreads the work. Otherwise they run side by side.
    """

    session: Session

    def __init__(self, project: Project, *, with_fixtures: bool, one_by_one: bool) -> None:
        self.project, self._one_by_one = project, one_by_one
        self.in_process = InProcess(project) if with_fixtures else None
        self._running: dict[Example, Generator[object]] = {}

    def start(self, batches: Sequence[Sequence[Example]], cleanup: ExitStack) -> None:
        """A batch holds examples that follow each other among the items."""
        self.session = cleanup.enter_context(Session(self.project))
        self.session.runner.announce([example for batch in batches for example in batch])
        for batch in () if self._one_by_one or self.in_process else batches:
            events = cleanup.enter_context(closing(self.session.run(batch)))
            self._running.update(dict.fromkeys(batch, events))

    def job_for(self, example: Example) -> Job | None:
        """None if the example has no statement to run here."""
        planned = self.session.runner.plans[example]
        return planned if isinstance(planned, Job) else None

    def verdict(self, example: Example) -> Outcome:
        session, runner = self.session, self.session.runner
        # The whole batch is under way, and each item waits for its own verdict.
        while example in self._running and example not in session.outcomes:
            if not next(self._running[example], None):
                break
        if session.is_interrupted:
            raise KeyboardInterrupt
        if example in session.outcomes:
            return session.outcomes[example]
        with machines.free_gpus(runner.machine.gpus, runner.gpus_needed(example)) as gpus:
            return session.accept(runner.run_one(example, gpus))


class ExampleFile(pytest.File):
    def __init__(self, *, suite: Suite, examples: list[Example], **options: Any) -> None:
        super().__init__(**options)
        self._suite, self._examples = suite, examples

    def collect(self) -> Iterator[ExampleItem]:
        kind = FixtureItem if self._suite.in_process else ExampleItem
        for example in self._examples:
            name = example.id.rpartition("::")[2]
            item = kind.from_parent(self, name=name, suite=self._suite, example=example)
            item.add_marker("doccheck")
            if any(map(self._suite.project.settings.device_of, example.requires)):
                item.add_marker("gpu")
            yield item


class _ExampleFailedError(Exception):
    """Unlike that of `pytest.fail`, its text gets no prefix in pytest's summary or JUnit report."""


class ExampleItem(pytest.Item):
    def __init__(self, *, suite: Suite, example: Example, **options: Any) -> None:
        super().__init__(**options)
        self.suite, self.example = suite, example

    def runtest(self) -> None:
        outcome = self._verdict()
        reason = without_commands(visible(outcome.reason))
        if outcome.baselined:
            pytest.xfail(f"in the baseline: {reason}")
        if outcome.status.is_bad:
            text = io.StringIO()
            flags = "--doccheck --doccheck-fixtures" if self.suite.in_process else "--doccheck"
            show_failures(Terminal(text), outcome, f"pytest {flags} '{self.nodeid}'")
            raise _ExampleFailedError(text.getvalue().rstrip())
        if outcome.status is not Status.PASSED:
            pytest.skip(reason or "emulated: ran clean on the CPU stand-in, and not on a GPU")

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        is_verdict = excinfo.errisinstance(_ExampleFailedError)
        return str(excinfo.value) if is_verdict else super().repr_failure(excinfo)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.example.line - 1, f"[doccheck] {self.name}"

    def _verdict(self) -> Outcome:
        return self.suite.verdict(self.example)


class FixtureItem(ExampleItem, pytest.Function):
    """An example that runs in pytest's own process. As a function it gets the autouse fixtures."""

    def __init__(self, **options: Any) -> None:
        super().__init__(callobj=lambda request: None, **options)

    def setup(self) -> None:
        if self.suite.in_process and self.suite.job_for(self.example):
            # As under pytest's doctest plugin, the module is there before any fixture asks for it.
            self.suite.in_process.load(self.example)
            super().setup()

    def _verdict(self) -> Outcome:
        in_process, job = self.suite.in_process, self.suite.job_for(self.example)
        if not (in_process and job) or job.base.ranks:
            return super()._verdict()
        getfixture = cast(pytest.FixtureRequest, self.funcargs["request"]).getfixturevalue
        names = {"getfixture": getfixture}
        with suppress(pytest.FixtureLookupError):  # The doctest plugin is turned off.
            names.update(getfixture("doctest_namespace"))
        return self.suite.session.accept(in_process.run(job, names))
