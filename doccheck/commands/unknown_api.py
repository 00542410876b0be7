"""The rule `unknown-api`: a worker looks up the names in the statements that did not run."""

import ast
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

from doccheck.changed.inputs import Observed
from doccheck.collect.files import collect_file
from doccheck.collect.modules import module_of
from doccheck.commands import Project
from doccheck.compare.tracebacks import expected_error
from doccheck.errors import did_you_mean
from doccheck.formats import format_of
from doccheck.lint.file import ExampleCode, Statement
from doccheck.lint.rules.api import unknown_api
from doccheck.lint.suppression import Suppressions
from doccheck.model import PLATFORM_TAGS, Docstring, Example, Finding, Outcome, Status, Step
from doccheck.run.process import Worker, WorkerError
from doccheck.run.recipes import Recipe, sees_module
from doccheck.run.runner import Runner
from doccheck.run.scheduler import in_background
from doccheck.syntax.parsing import module_level, parse_python, parse_snippet
from doccheck.worker import Message

RULE = unknown_api.name
# The statements of a docstring, in the order of their lines.
_Statements = list[tuple[Example, Step]]


class Lookup:
    """Make it before the run. Since its imports are slow, it starts on what is likely not to run.

    Args:
        selected: The examples that are about to run.
        is_on: Whether the rule is on in a file.
    """

    def __init__(
        self,
        project: Project,
        runner: Runner,
        selected: Sequence[Example],
        is_on: Callable[[Path], bool],
    ) -> None:
        self._project, self._settings, self._runner = project, project.settings, runner
        examples = [example for example in selected if is_on(example.path)]
        self._own = _own_packages(project, selected) if examples else []
        self._worker: Worker | None = None
        self._suppressions = cache(self._read_suppressions)
        # Each statement that uses something that is not there, with what the worker says of that.
        self._faults: list[tuple[Example, Step, list[Any]]] = []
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

    def findings(self, outcomes: Iterable[Outcome]) -> list[Finding]:
        """Those in the statements that did not run, although they should have worked."""
        unrun = {outcome.example: steps for outcome in outcomes if (steps := _unrun(outcome))}
        self._ahead.exception()  # This waits. What an error has left unasked is asked now.
        self._look_into(unrun)
        found = {}
        for example, step, fault in self._faults:
            if step in unrun.get(example, ()):
                finding = _finding(example, step, *fault)
                suppressions = self._suppressions(finding.path)
                if not (suppressions and suppressions.cover(RULE, finding.line)):
                    # A block that several of Sphinx's groups share is reported once.
                    found[finding.path, finding.offset, finding.message] = finding
        return [found[place] for place in sorted(found)]

    def _read_suppressions(self, path: Path) -> Suppressions | None:
        parsed, rules = collect_file(path, self._settings), self._project.registry.rules
        return Suppressions(parsed, parsed.examples, rules) if parsed else None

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
        module = first.module
        is_own = module.name.partition(".")[0] in self._own
        question = {
            "do": "look_up",
            "module": is_own and sees_module(module, self._settings) and module.name,
            "own": self._own,
            "setup": self._settings.setup,
            "docstrings": [_described(statements) for statements in docstrings],
        }
        ask_now = partial(ask, {**question, "file": os.path.abspath(first.path)})
        answer = self._runner.answer(question, module.roots, ask_now)
        for number, position, *fault in answer:
            example, step = docstrings[number][position]
            self._faults.append((example, step, fault))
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

    def _recipe_for(self, example: Example) -> Recipe:
        """The stages of an example, up to its top package."""
        module = example.module
        if not (sees_module(module, self._settings) and "." in module.name):
            return self._runner.recipes.make(module)
        recipe = self._runner.recipes.make(module, os.path.abspath(example.path))
        return recipe._replace(stages=recipe.stages[:-1])


def _own_packages(project: Project, examples: Iterable[Example]) -> list[str]:
    """The top names of the checked modules, and the packages beside the settings.

    A file outside any package may be a script. It counts if it has an example that is written to
    import it, or if it only defines things.
    """
    settings, names = project.settings, set()
    has_globals = settings.namespace == "module"
    imported = {example.path for example in examples if has_globals and not example.skip}
    for path in (target.path for target in project.targets if format_of(target.path).is_module):
        top, dot, _ = module_of(path, settings).name.partition(".")
        if dot or path.stem == "__init__" or path in imported or _only_defines(path):
            names.add(top)
    for root in (settings.root, settings.root / "src", *settings.import_roots):
        names.update(file.parent.name for file in root.glob("*/__init__.py"))
    return sorted(names - {"setup", "conftest", "__main__"})


def _only_defines(path: Path) -> bool:
    """Whether importing a file calls nothing, apart from what its definitions do."""
    try:
        tree = parse_python(path.read_text("utf-8-sig"))
    except (OSError, SyntaxError, ValueError):
        return False
    return not any(isinstance(node, ast.Call | ast.While) for node in module_level(tree))


def _finding(
    example: Example, step: Step, place: Message, message: str, name: str, choices: list[str]
) -> Finding:
    """`place` is a node's position in the statement. A missing `name` may be one of `choices`."""
    assert example.docstring
    statement = Statement(step, step.source, parse_snippet(step.source))
    span = ExampleCode(example, example.docstring).span(statement, ast.expr(**place))
    message += did_you_mean(name, choices)
    help = "this statement did not run, and would fail"
    finding = Finding(span, message, help, rule=RULE, owner=example.docstring.name)
    return finding.placed(example.source)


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
