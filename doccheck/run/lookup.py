"""Has a worker look up the names in statements that did not run, for the rule `unknown-api`."""

from __future__ import annotations

import ast
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

from doccheck.compare.tracebacks import expected_error
from doccheck.config import Settings
from doccheck.model import Example, Outcome, SkipCause, Status, Step, cause_of, limits
from doccheck.model.dialect import PLATFORM_TAGS
from doccheck.run.process import Message, Observed, Worker, WorkerEndedError
from doccheck.run.stages import Recipe, Recipes, StageError
from doccheck.run.warm import WorkerSource
from doccheck.syntax.parsing import parse_python

_NOT_CODE = (SkipCause.NOT_DOCUMENTATION, SkipCause.NOT_REACHED)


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


class _Statement(NamedTuple):
    example: Example
    step: Step
    is_reported: bool


class Lookup:
    """Make it before the run: it keeps the warm processes that it will need from being ended.

    Args:
        recall: Under `--changed`, gives the recorded answer to a question, or else asks it.
    """

    def __init__(
        self,
        examples: Iterable[Example],
        source: WorkerSource,
        recipes: Recipes,
        settings: Settings,
        recall: Callable[..., Any] | None,
    ) -> None:
        self._source, self._recipes, self._settings = source, recipes, settings
        self._recall = recall
        self._worker: Worker | None = None
        for recipe in {self._recipe_for(example) for example in examples}:
            source.expect(recipe.stages)

    def faults(self, outcomes: Iterable[Outcome], own: Collection[str]) -> Iterator[Fault]:
        """`own` names the packages to import. One worker serves all files of a package."""
        files: dict[Recipe, dict[object, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
        for outcome in outcomes:
            if outcome.example.docstring and cause_of(outcome.reason) not in _NOT_CODE:
                files[self._recipe_for(outcome.example)][outcome.example.path].append(outcome)
        for recipe, by_file in files.items():
            with ExitStack() as lifetime:
                self._worker = None
                for of_file in by_file.values():
                    yield from self._in_file(of_file, own, partial(self._ask, recipe, lifetime))

    def _in_file(
        self, outcomes: list[Outcome], own: Collection[str], ask: Callable[[Message], Any]
    ) -> Iterator[Fault]:
        docstrings = list(_docstrings_to_check(outcomes))
        if not docstrings:
            return
        module, file = outcomes[0].example.module, os.path.abspath(outcomes[0].example.path)
        # The run did not import a file whose examples are all only shown, and it may be a script.
        is_only_shown = all(outcome.example.skip for outcome in outcomes)
        sees_module = self._settings.namespace == "module" and module.is_importable
        is_imported = sees_module and not (is_only_shown and _is_script(outcomes[0].example))
        request = {
            "do": "look_up",
            "module": {"name": module.name, "file": file} if is_imported else None,
            "own": sorted(own),
            "setup": self._settings.setup,
            "docstrings": [_described(statements) for statements in docstrings],
        }
        question = {**request, "module": is_imported and module.name}
        ask_now = partial(ask, request)
        for fault in (
            self._recall(question, module.roots, ask=ask_now) if self._recall else ask_now()[0]
        ):
            example, step, _ = docstrings[fault["docstring"]][fault["statement"]]
            place = dict(zip(ast.expr._attributes, fault["place"], strict=True))
            yield Fault(
                example, step, ast.expr(**place), fault["message"], fault["name"], fault["choices"]
            )

    def _ask(
        self, recipe: Recipe, lifetime: ExitStack, request: Message
    ) -> tuple[list[Message], Observed | None]:
        try:
            self._worker = self._worker or lifetime.enter_context(self._source.worker(recipe))
            reply = self._worker.ask(request, self._settings.timeout + limits.IMPORT_GRACE_SECONDS)
        except (StageError, WorkerEndedError):  # An import died, so nothing is known of this file.
            self._worker = None
            return [], None
        self._worker.capture.clear()
        return reply.get("faults", []), self._worker.observed

    def _recipe_for(self, example: Example) -> Recipe:
        """The stages of an example, up to its top package."""
        module = example.module
        sees_module = self._settings.namespace == "module" and module.is_importable
        if not (sees_module and "." in module.name):
            return self._recipes.for_module(module)
        recipe = self._recipes.for_module(module, os.path.abspath(example.path))
        return recipe._replace(stages=recipe.stages[:-1])


def _is_script(example: Example) -> bool:
    """Whether its file stands outside any package, and does more on import than define things."""
    if "." in example.module.name or example.path.stem == "__init__":
        return False
    try:
        body = parse_python(example.source.text).body
    except SyntaxError:
        return True
    actions = (node.value if isinstance(node, ast.Expr) else node for node in body)
    return any(isinstance(node, ast.Call | ast.For | ast.While | ast.With) for node in actions)


def _docstrings_to_check(outcomes: Iterable[Outcome]) -> Iterator[list[_Statement]]:
    """All statements of each docstring in which some did not run, in the order of their lines."""
    docstrings: dict[object, list[_Statement]] = defaultdict(list)
    for outcome in outcomes:
        example = outcome.example
        docstrings[example.docstring] += [
            _Statement(
                example, step, _did_not_run(outcome, position) and _should_work(outcome, step)
            )
            for position, step in enumerate(example.steps)
            if step.has_code
        ]
    for statements in docstrings.values():
        if any(statement.is_reported for statement in statements):
            yield sorted(statements, key=lambda statement: statement.step.line)


def _did_not_run(outcome: Outcome, position: int) -> bool:
    step = outcome.example.steps[position]
    if (
        outcome.status is Status.SKIPPED
        or step.skip is not None
        or step.line in outcome.unrun_lines
    ):
        return True
    # After any failure but wrong output the example ends. An error keeps all of it from starting.
    last = outcome.failures[-1] if outcome.failures else None
    if not last or last.want is not None:
        return False
    return last.step is None or position > last.step


def _should_work(outcome: Outcome, step: Step) -> bool:
    """Whether a statement is meant to work with the packages and the system that are here."""
    required = outcome.example.requires
    unmet = [name for name in outcome.unmet if name in step.requires or name not in required]
    if outcome.example.skip:  # Its requirements were never probed.
        unmet = list(step.requires)
    if any(name.startswith("module:") or name.lower() in PLATFORM_TAGS for name in unmet):
        return False
    return not (step.skip_if or expected_error(step.want))


def _described(statements: Sequence[_Statement]) -> list[Message]:
    described, previous = [], None
    for example, step, is_reported in statements:
        assert example.docstring
        start, end = step.code[0].start, step.code[-1].start + len(step.code[-1].code)
        described.append(
            {
                "source": step.source,
                "starts_example": example is not previous,
                "is_known": not example.docstring.has_hole(start, end),
                "is_reported": is_reported,
            }
        )
        previous = example
    return described
