"""Has a worker look up the names in statements that did not run, for the rule `unknown-api`."""

import ast
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.changed.inputs import Observed
from doccheck.compare.tracebacks import expected_error
from doccheck.model import PLATFORM_TAGS, Docstring, Example, Outcome, Status, Step
from doccheck.run.process import Worker, WorkerError
from doccheck.run.recipes import Recipe
from doccheck.run.runner import Runner
from doccheck.run.scheduler import in_background
from doccheck.worker import Message

# The statements of a docstring, in the order of their lines.
_Statements = list[tuple[Example, Step]]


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
    """

    def __init__(self, runner: Runner, examples: Sequence[Example], own: Sequence[str]) -> None:
        self._runner, self._settings, self._own = runner, runner.settings, own
        self._worker: Worker | None = None
        self._faults: list[Fault] = []
        self._unasked: dict[Docstring | None, _Statements] = defaultdict(list)
        for example in examples:
            statements = [(example, step) for step in example.steps if step.has_code]
            if statements and example.docstring and example.docstring.is_documentation:
                self._unasked[example.docstring] += statements
        # This keeps the warm processes alive beyond the last example that uses them.
        for recipe in set(map(self._recipe_for, examples)):
            runner.pool.expect(recipe.stages)
        # A record has most answers, and with one job nothing is to happen side by side.
        is_worth_it = not runner.launcher.is_observing and self._settings.processes > 1
        likely = list(filter(_may_not_run, examples)) if is_worth_it else []
        self._ahead = in_background(self._look_into, likely)

    def faults(self, outcomes: Iterable[Outcome]) -> list[Fault]:
        """Those in the statements that did not run, although they should have worked."""
        unrun = {outcome.example: steps for outcome in outcomes if (steps := _unrun(outcome))}
        self._ahead.exception()  # This waits. What an error has left unasked is asked now.
        self._look_into(unrun)
        return [fault for fault in self._faults if fault.step in unrun.get(fault.example, ())]

    def _look_into(self, examples: Iterable[Example]) -> None:
        """Finds the faults of their whole docstrings. One worker serves all files of a package."""
        wanted = {example.docstring for example in examples}
        files: dict[Recipe, dict[Path, list[_Statements]]] = defaultdict(dict)
        for docstring, statements in self._unasked.items():
            if docstring in wanted:
                statements.sort(key=lambda statement: statement[1].line)
                first, _ = statements[0]
                files[self._recipe_for(first)].setdefault(first.path, []).append(statements)
        for recipe, by_file in files.items():
            with ExitStack() as lifetime:
                self._worker = None
                for docstrings in by_file.values():
                    self._look_into_file(docstrings, partial(self._ask, recipe, lifetime))

    def _look_into_file(self, docstrings: list[_Statements], ask: Callable[[Message], Any]) -> None:
        first, _ = docstrings[0][0]  # Its module and path are those of all.
        is_imported = self._sees_module(first) and first.module.name.partition(".")[0] in self._own
        question = {
            "do": "look_up",
            "module": is_imported and first.module.name,
            "own": self._own,
            "setup": self._settings.setup,
            "docstrings": [_described(statements) for statements in docstrings],
        }
        ask_now = partial(ask, {**question, "file": os.path.abspath(first.path)})
        answer = self._runner.answer(question, first.module.roots, ask_now)
        for number, position, place, *details in answer:
            example, step = docstrings[number][position]
            self._faults.append(Fault(example, step, ast.expr(**place), *details))
        for statements in docstrings:
            del self._unasked[statements[0][0].docstring]

    def _ask(
        self, recipe: Recipe, lifetime: ExitStack, request: Message
    ) -> tuple[list[Any], Observed | None]:
        pool = self._runner.pool
        try:
            self._worker = self._worker or lifetime.enter_context(pool.worker(recipe))
            self._worker.send(request)
            reply = self._worker.receive(pool.seconds)
        except WorkerError:  # An import died, so nothing is known of this file.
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
            return self._runner.recipes.make(module)
        recipe = self._runner.recipes.make(module, os.path.abspath(example.path))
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


def _described(statements: _Statements) -> list[tuple[str, bool, bool]]:
    """Of each statement: its source, whether it starts an example, and if it has a placeholder."""
    described, previous = [], None
    for example, step in statements:
        assert example.docstring
        start, end = step.code[0].start, step.code[-1].start + len(step.code[-1].code)
        has_hole = example.docstring.has_hole(start, end)
        described.append((step.source, example is not previous, has_hole))
        previous = example
    return described
