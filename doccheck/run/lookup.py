"""Has a worker look up the names in statements that did not run, for the rule `unknown-api`."""

from __future__ import annotations

import ast
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.compare.tracebacks import expected_error
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.model import PLATFORM_TAGS, Docstring, Example, Outcome, Status, Step, limits
from doccheck.run.process import Message, Observed, Worker, WorkerEndedError
from doccheck.run.stages import Recipe, Recipes, StageError
from doccheck.run.warm import WorkerSource


class Fault(NamedTuple):
    """Something that a statement uses and that is not there.

    Attributes:
        node: Stands where the fault does, in the statement's source.
        name: The name that is missing, if one is.
        choices: The names that there are in its place.
    """

    example: Example
    step: Step
    node: ast.expr
    message: str
    name: str
    choices: list[str]


class Lookup:
    """Make it before the run. Since its imports are slow, it starts on what is likely not to run.

    Args:
        own: The packages that it may import.
        recall: Under `--changed`, gives the recorded answer to a question, or else asks it.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        own: Sequence[str],
        source: WorkerSource,
        recipes: Recipes,
        settings: Settings,
        recall: Callable[..., Any] | None,
    ) -> None:
        self._source, self._recipes, self._settings = source, recipes, settings
        self._own, self._recall = own, recall
        self._worker: Worker | None = None
        self._examples: dict[Docstring | None, list[Example]] = defaultdict(list)
        self._faults: dict[Docstring | None, list[Fault]] = {}
        for example in examples:
            if example.docstring and example.docstring.is_documentation:
                self._examples[example.docstring].append(example)
        # This keeps the warm processes alive beyond the last example that uses them.
        for recipe in {self._recipe_for(example) for example in examples}:
            source.expect(recipe.stages)
        # A record has most answers, and with one job nothing is to happen side by side.
        is_worth_it = not recall and settings.processes > 1
        likely = list(filter(_may_not_run, examples)) if is_worth_it else []
        self._ahead = threading.Thread(target=self._look_ahead, args=[likely], daemon=True)
        self._ahead.start()

    def faults(self, outcomes: Iterable[Outcome]) -> Iterator[Fault]:
        """Those in the statements that did not run, although they should have worked."""
        unrun = {outcome.example: steps for outcome in outcomes if (steps := _unrun(outcome))}
        self._ahead.join()
        self._look_into(unrun)
        for docstring in {example.docstring for example in unrun}:
            for fault in self._faults.get(docstring, ()):
                if fault.step in unrun.get(fault.example, ()):
                    yield fault

    def _look_ahead(self, examples: Iterable[Example]) -> None:
        with suppress(UsageError, OSError):  # The run meets the same error, and reports it.
            self._look_into(examples)

    def _look_into(self, examples: Iterable[Example]) -> None:
        """Finds the faults of their whole docstrings. One worker serves all files of a package."""
        wanted = {example.docstring for example in examples} - self._faults.keys()
        files: dict[Recipe, dict[Path, list[list[Example]]]] = defaultdict(dict)
        for docstring, group in self._examples.items():
            if docstring in wanted:
                files[self._recipe_for(group[0])].setdefault(group[0].path, []).append(group)
        for recipe, by_file in files.items():
            with ExitStack() as lifetime:
                self._worker = None
                for groups in by_file.values():
                    self._look_into_file(groups, partial(self._ask, recipe, lifetime))

    def _look_into_file(self, groups: list[list[Example]], ask: Callable[[Message], Any]) -> None:
        """Each group holds the examples of one docstring."""
        first, docstrings = groups[0][0], [_statements(group) for group in groups]
        is_imported = self._sees_module(first) and first.module.name.partition(".")[0] in self._own
        question = {
            "do": "look_up",
            "module": is_imported and first.module.name,
            "own": self._own,
            "setup": self._settings.setup,
            "docstrings": [_described(statements) for statements in docstrings],
        }
        ask_now = partial(ask, {**question, "file": os.path.abspath(first.path)})
        if self._recall:
            answer = self._recall(question, first.module.roots, ask=ask_now)
        else:
            answer, _ = ask_now()
        self._faults.update({group[0].docstring: [] for group in groups})
        for number, position, place, *details in answer:
            example, step = docstrings[number][position]
            self._faults[example.docstring].append(
                Fault(example, step, ast.expr(**place), *details)
            )

    def _ask(
        self, recipe: Recipe, lifetime: ExitStack, request: Message
    ) -> tuple[list[Any], Observed | None]:
        try:
            self._worker = self._worker or lifetime.enter_context(self._source.worker(recipe))
            reply = self._worker.ask(request, self._settings.timeout + limits.IMPORT_GRACE_SECONDS)
        except (StageError, WorkerEndedError):  # An import died, so nothing is known of this file.
            self._worker = None
            return [], None
        self._worker.capture.clear()
        return reply.get("faults", []), self._worker.observed

    def _sees_module(self, example: Example) -> bool:
        return self._settings.namespace == "module" and example.module.is_importable

    def _recipe_for(self, example: Example) -> Recipe:
        """The stages of an example, up to its top package."""
        module = example.module
        if not (self._sees_module(example) and "." in module.name):
            return self._recipes.for_module(module)
        recipe = self._recipes.for_module(module, os.path.abspath(example.path))
        return recipe._replace(stages=recipe.stages[:-1])


def _may_not_run(example: Example) -> bool:
    has_skip = example.skip or any(step.skip is not None for step in example.steps)
    return bool(has_skip or example.requires) and not any(map(_is_about_system, example.requires))


def _is_about_system(requirement: str) -> bool:
    """Whether meeting it may bring names that are missing here."""
    return requirement.startswith("module:") or requirement.lower() in PLATFORM_TAGS


def _unrun(outcome: Outcome) -> list[Step]:
    """The statements that did not run, and are meant to work with this system and its packages."""
    example, steps = outcome.example, outcome.example.steps
    # Any failure but wrong output ends an example.
    last = outcome.failures[-1] if outcome.failures else None
    reached = len(steps)
    if outcome.status is Status.SKIPPED or (last and last.want is None):
        reached = last.step + 1 if last and last.step is not None else 0
    # A requirement that no statement has is one that the module puts on all of them.
    of_module = set(outcome.unmet) - set(example.requires)
    found = []
    for position, step in enumerate(steps):
        was_probed = step.skip is None and not example.skip
        unmet = [name for name in step.requires if name in outcome.unmet or not was_probed]
        is_unrun = position >= reached or step.skip is not None or unmet
        may_fail = step.skip_if or step.may_raise or expected_error(step.want)
        if is_unrun and not may_fail and not any(map(_is_about_system, [*unmet, *of_module])):
            found.append(step)
    return found


def _statements(examples: Iterable[Example]) -> list[tuple[Example, Step]]:
    found = [(example, step) for example in examples for step in example.steps if step.has_code]
    return sorted(found, key=lambda statement: statement[1].line)


def _described(statements: Sequence[tuple[Example, Step]]) -> list[tuple[str, bool, bool]]:
    """Of each statement: its source, whether it starts an example, and if it has a placeholder."""
    described, previous = [], None
    for example, step in statements:
        assert example.docstring
        start, end = step.code[0].start, step.code[-1].start + len(step.code[-1].code)
        has_hole = example.docstring.has_hole(start, end)
        described.append((step.source, example is not previous, has_hole))
        previous = example
    return described
