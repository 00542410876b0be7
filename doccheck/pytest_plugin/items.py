"""Examples as pytest items, and verdicts as their results."""

from __future__ import annotations

import io
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from doccheck.commands import Project
from doccheck.commands.running import Session
from doccheck.model import Example, Failure, Outcome, Skip, SkipCause, Status
from doccheck.pytest_plugin.machines import free_gpus
from doccheck.report.display import show_failures
from doccheck.report.terminal import Terminal, visible, without_commands
from doccheck.run.in_process import InProcess


class Suite:
    """The examples of one project, which run when pytest asks for their verdicts.

    Args:
        with_fixtures: Whether they run in pytest's own process.
        one_by_one: Whether pytest-xdist spreads the work. Otherwise they run side by side.
    """

    session: Session

    def __init__(self, project: Project, *, with_fixtures: bool, one_by_one: bool) -> None:
        self.project, self._one_by_one = project, one_by_one
        self.in_process = InProcess(project.settings) if with_fixtures else None
        self._running: dict[Example, Generator[object]] = {}

    def start(self, session: Session, batches: Sequence[Sequence[Example]]) -> None:
        """A batch holds examples that follow each other among the items."""
        self.session = session
        session.runner.announce([example for batch in batches for example in batch])
        for batch in () if self._one_by_one else batches:
            self._running.update(dict.fromkeys(batch, session.run(batch)))

    def stop(self) -> None:
        for events in self._running.values():
            events.close()

    def verdict(self, example: Example, names: Mapping[str, object]) -> Outcome:
        session = self.session
        if self.in_process:
            return session.accept(
                session.runner.run_with(example, partial(self.in_process.execute, names=names))
            )
        # The whole batch is under way, and each item waits for its own verdict.
        while example in self._running and example not in session.outcomes:
            if not next(self._running[example], None):
                break
        if session.is_interrupted:
            raise KeyboardInterrupt
        if example in session.outcomes:
            return session.outcomes[example]
        with free_gpus(session.runner.gpus, session.runner.gpus_needed(example)) as gpus:
            return session.accept(session.runner.run_one(example, gpus))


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
    pass


class ExampleItem(pytest.Item):
    def __init__(self, *, suite: Suite, example: Example, **options: Any) -> None:
        super().__init__(**options)
        self.suite, self.example = suite, example
        self.outcome: Outcome | None = None

    def runtest(self) -> None:
        self.outcome = outcome = self.suite.verdict(self.example, self._names())
        reason = without_commands(visible(outcome.reason))
        if outcome.baselined:
            pytest.xfail(f"in the baseline: {reason}")
        if outcome.status.is_bad:
            raise _ExampleFailedError
        if outcome.status is not Status.PASSED:
            pytest.skip(reason or "emulated: ran clean on the CPU stand-in, and not on a GPU")

    def not_set_up(self, raised: pytest.ExceptionInfo[BaseException]) -> None:
        """Gives the verdict where a mark or a fixture has skipped it, or a fixture has failed."""
        if raised.errisinstance(pytest.skip.Exception):
            skip = Skip(f"skipped by pytest: {raised.value}", SkipCause.SELF)
            self.outcome = Outcome(self.example, Status.SKIPPED, skip)
        else:
            reason, kind = f"a fixture failed: {raised.exconly().splitlines()[0]}", raised.typename
            failure = Failure(self.example.line, status=Status.ERROR, reason=reason, kind=kind)
            self.outcome = Outcome(self.example, Status.ERROR).with_failures([failure])
        self.suite.session.outcomes[self.example] = self.outcome

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if not (isinstance(excinfo.value, _ExampleFailedError) and self.outcome):
            return super().repr_failure(excinfo)
        text = io.StringIO()
        flags = "--doccheck --doccheck-fixtures" if self.suite.in_process else "--doccheck"
        show_failures(Terminal(text), self.outcome, f"pytest {flags} '{self.nodeid}'")
        return text.getvalue().rstrip()

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.example.line - 1, f"[doccheck] {self.name}"

    def _names(self) -> dict[str, object]:
        return {}


class FixtureItem(ExampleItem, pytest.Function):
    """An example that runs in pytest's own process. As a function it gets the autouse fixtures."""

    def __init__(self, **options: Any) -> None:
        super().__init__(callobj=lambda request: None, **options)

    def setup(self) -> None:
        if self.suite.in_process and self.suite.session.runner.will_run(self.example):
            # As under pytest's doctest plugin, the module is there before any fixture asks for it.
            self.suite.in_process.load(self.example)
            super().setup()

    def _names(self) -> dict[str, object]:
        names: dict[str, object] = {}
        if isinstance(request := self.funcargs.get("request"), pytest.FixtureRequest):
            names["getfixture"] = request.getfixturevalue
            with suppress(pytest.FixtureLookupError):  # The doctest plugin is turned off.
                names.update(request.getfixturevalue("doctest_namespace"))
        return names
