"""Runs examples."""

from __future__ import annotations

from collections.abc import Generator, Sequence

from doccheck.api.collecting import Paths, as_list, find_examples
from doccheck.api.selecting import select
from doccheck.model import Example, Outcome
from doccheck.run.machine import Machine
from doccheck.run.runner import Runner
from doccheck.settings import Settings, load_settings

__all__ = ["Machine", "Runner", "examine_machine", "run", "run_examples"]


def run_examples(paths: Paths, settings: Settings | None = None) -> Generator[Outcome]:
    """Runs the examples in files, folders, modules or example ids, and yields each verdict as it is reached.

    Closing the generator ends the run and its processes.

    Raises:
        UsageError: A path names nothing, the interpreter does not work, or `device="gpu"` finds no GPU.
    """
    paths = as_list(paths)
    settings = settings or load_settings(paths)
    yield from run(select(find_examples(paths, settings), settings).examples, settings)


def run(examples: Sequence[Example], settings: Settings, *, record: bool = False) -> Generator[Outcome]:
    """Runs examples in fresh processes. With `record`, each outcome holds what every step showed."""
    with Runner(settings) as runner:
        yield from runner.run(examples, record=record)


def examine_machine(settings: Settings) -> tuple[str, Machine]:
    """The interpreter that would run examples, and what its probes find."""
    with Runner(settings) as runner:
        return runner.interpreter, runner.examine()
