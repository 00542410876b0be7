"""The part of `check` that reports `unknown-api`, once the run has shown what did not run."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from doccheck.collect.files import collect_file
from doccheck.collect.modules import module_of
from doccheck.commands.project import Project
from doccheck.errors import did_you_mean
from doccheck.formats import format_of
from doccheck.lint.file import ExampleCode, Statement
from doccheck.lint.rule import RuleChoice
from doccheck.lint.rules.api import unknown_api
from doccheck.lint.suppression import Suppressions
from doccheck.model import Example, Finding, Outcome
from doccheck.run.lookup import Fault
from doccheck.run.runner import Runner
from doccheck.selection import Selection
from doccheck.state.baseline import Baseline
from doccheck.syntax.parsing import module_level, parse_python, parse_snippet


class ApiCheck:
    """Make it before the run, and ask for its findings while the runner is still open."""

    def __init__(self, project: Project, runner: Runner, selection: Selection) -> None:
        self._project, self._found = project, selection.found
        self._choice = RuleChoice(project.settings, project.registry.rules)
        self._is_on = cache(lambda path: self._choice.is_on(unknown_api.name, path))
        self._suppressions = cache(self._read_suppressions)
        examples = [example for example in selection.examples if self._is_on(example.path)]
        self._lookup = runner.lookup(
            examples, self._own_packages(selection.examples) if examples else ()
        )

    def sort_out(
        self, outcomes: Collection[Outcome], baseline: Baseline
    ) -> tuple[list[Finding], list[Finding]]:
        """The findings that the baseline holds, and the new ones."""
        is_whole = len(outcomes) == self._found
        files = [target.path for target in self._project.targets if is_whole and not target.only]
        rules = [unknown_api.name] if any(map(self._is_on, files)) else []
        return baseline.sort_out(self._findings(outcomes), files, rules)

    def _findings(self, outcomes: Iterable[Outcome]) -> list[Finding]:
        found = {}
        for fault in self._lookup.faults(outcomes):
            finding = _finding(fault)
            suppressions = self._suppressions(finding.path)
            if not (suppressions and suppressions.cover(finding.rule, finding.line)):
                # A block that several of Sphinx's groups share is reported once.
                found[finding.path, finding.offset, finding.message] = finding
        return [found[place] for place in sorted(found)]

    def _own_packages(self, examples: Iterable[Example]) -> list[str]:
        """The top names of the checked modules, and the packages beside the settings.

        A file outside any package may be a script. It counts if it has an example that is written
        to import it, or if it only defines things.
        """
        settings, names = self._project.settings, set()
        with_examples = {example.path for example in examples if not example.skip}
        if settings.namespace != "module":
            with_examples.clear()
        for path in (target.path for target in self._project.targets):
            if format_of(path).is_module:
                top, dot, _ = module_of(path, settings).name.partition(".")
                if dot or path.stem == "__init__" or path in with_examples or _only_defines(path):
                    names.add(top)
        for root in (settings.root, settings.root / "src", *settings.import_roots):
            names.update(file.parent.name for file in root.glob("*/__init__.py"))
        return sorted(names - {"setup", "conftest", "__main__"})

    def _read_suppressions(self, path: Path) -> Suppressions | None:
        if not (parsed := collect_file(path, self._project.settings)):
            return None
        return Suppressions(parsed, parsed.examples, self._choice.rules)


def _only_defines(path: Path) -> bool:
    """Whether importing a file calls nothing, apart from what its definitions do."""
    try:
        tree = parse_python(path.read_text("utf-8-sig"))
    except (OSError, SyntaxError, ValueError):
        return False
    return not any(isinstance(node, ast.Call | ast.While) for node in module_level(tree))


def _finding(fault: Fault) -> Finding:
    example, step = fault.example, fault.step
    assert example.docstring
    statement = Statement(step, step.source, parse_snippet(step.source))
    span = ExampleCode(example, example.docstring).span(statement, fault.node)
    message = fault.message + did_you_mean(fault.name, fault.choices)
    help = "this statement did not run, and would fail"
    finding = Finding(span, message, help, rule=unknown_api.name, owner=example.docstring.name)
    return finding.placed(example.source)
