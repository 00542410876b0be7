"""Examples as pytest items, run and judged as the command line does it."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from doccheck.api.collecting import collect, examples_of, find_targets
from doccheck.api.running import Runner
from doccheck.errors import UsageError
from doccheck.git import current_commit
from doccheck.model import Example, Outcome, Status
from doccheck.report import json_format
from doccheck.report.outcomes import show_failure
from doccheck.report.record import ExampleRecord, Report
from doccheck.report.terminal import Terminal
from doccheck.settings import load_settings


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
        options = {name: config.getoption(f"doccheck_{name}") for name in ("preset", "device", "emulate_gpu")}
        with _as_pytest_error():
            self.settings = load_settings(self._paths, config=config.getoption("doccheck_config"), **options)
        config.addinivalue_line("markers", "gpu: needs a GPU")
        config.addinivalue_line("markers", "doccheck: an example collected by doccheck")
        self._runner: Runner | None = None
        self._reports: list[Report] = []

    @cached_property
    def examples(self) -> dict[str, list[Example]]:
        """By file. Collected as a whole, so that ids and exclusions are the command line's."""
        by_file: dict[str, list[Example]] = {}
        named = self._config.getoption("pyargs")
        paths = [path for path in self._paths if named or os.path.isdir(path) or re.search(r"\.(py|md|rst)$", path)]
        with _as_pytest_error():
            targets = find_targets(paths, self.settings)
            for example in examples_of(targets, collect(targets, self.settings), self.settings):
                by_file.setdefault(os.path.realpath(example.path), []).append(example)
        return by_file

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> ExampleFile | None:
        examples = self.examples.get(os.path.realpath(file_path))
        return ExampleFile.from_parent(parent, path=file_path, plugin=self, examples=examples) if examples else None

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        examples = [item.example for item in session.items if isinstance(item, ExampleItem)]
        if examples and not self._config.getoption("collectonly"):
            with _as_pytest_error():
                self._runner = Runner(self.settings)
                self._runner.announce(examples)

    def run(self, example: Example) -> Outcome:
        assert self._runner
        # Each xdist worker takes another GPU.
        worker = getattr(self._config, "workerinput", {}).get("workerid", "")
        return self._runner.run_one(example, turn=int(re.sub(r"\D", "", worker) or 0))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, ExampleItem) and item.outcome and report.when == "call":
            # As text on the report, which is how it gets from an xdist worker to the process that writes the file.
            vars(report)["doccheck"] = json_format.render(Report([ExampleRecord.of(item.outcome)]))
            if report.skipped and isinstance(report.longrepr, tuple):
                report.longrepr = (str(item.path), item.example.line, report.longrepr[2])
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if text := getattr(report, "doccheck", None):
            self._reports.append(json_format.parse(text, report.nodeid))

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        file = self._config.getoption("doccheck_json")
        if file and not hasattr(self._config, "workerinput"):
            examples = sorted(
                (one for report in self._reports for one in report.examples), key=lambda one: (one.path, one.line)
            )
            complete = exitstatus in (0, 1, 5) and not (session.shouldfail or session.shouldstop)
            report = Report(examples, complete=complete, commit=current_commit(self.settings.root))
            path = self._config.invocation_params.dir / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json_format.render(report))

    def pytest_unconfigure(self) -> None:
        if self._runner:
            self._runner.close()


class ExampleFile(pytest.File):
    def __init__(self, *, plugin: Plugin, examples: list[Example], **options: Any) -> None:
        super().__init__(**options)
        self._plugin, self._examples = plugin, examples

    def collect(self) -> Iterator[ExampleItem]:
        for example in self._examples:
            item = ExampleItem.from_parent(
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
        self.outcome = outcome = self._plugin.run(self.example)
        if outcome.status.is_bad:
            raise _ExampleFailedError
        if outcome.status is not Status.PASSED:
            pytest.skip(outcome.reason or "emulated: ran clean on the CPU stand-in, and not on a GPU")

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if not (isinstance(excinfo.value, _ExampleFailedError) and self.outcome):
            return super().repr_failure(excinfo, style)
        text = io.StringIO()
        show_failure(Terminal(text), self.outcome, f"pytest --doccheck '{self.nodeid}'")
        return text.getvalue().rstrip()

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.example.line - 1, f"[doccheck] {self.name}"
