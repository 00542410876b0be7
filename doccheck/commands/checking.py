"""`check`: lints, runs, and then looks up the names in what did not run, for `unknown-api`."""

import ast
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from doccheck.collect.files import collect_file
from doccheck.collect.modules import module_of
from doccheck.commands import Events, Found, Project, Request
from doccheck.commands.reading import new_findings
from doccheck.commands.running import Session
from doccheck.errors import did_you_mean
from doccheck.formats import format_of
from doccheck.lint.file import ExampleCode, Statement
from doccheck.lint.rules.api import unknown_api
from doccheck.lint.suppression import Suppressions
from doccheck.model import Example, Finding
from doccheck.run.lookup import Fault, Lookup
from doccheck.state.baseline import Baseline
from doccheck.syntax.parsing import module_level, parse_python, parse_snippet


def check(project: Project, request: Request) -> Events:
    linter = project.linter()
    baseline = Baseline(project.settings, writing=request.write_baseline)
    found = linter.lint(project.targets, project.registry.files)
    faults = {(fault.path, fault.owner, fault.rule) for fault in found if not fault.is_cosmetic}

    def is_reported(finding: Finding) -> bool:
        # Besides what `lint` reports: what `format` would change, unless its rule says so already.
        place = finding.path, finding.owner, finding.rule
        return linter.reports(finding) or bool(finding.fix and place not in faults)

    findings = new_findings(project, baseline, linter.choice.names, found, is_reported)
    yield Found(findings)

    looks_up = cache(lambda path: linter.choice.is_on(unknown_api.name, path))
    with Session(project, baseline) as session:
        session.warm_up(changed=request.changed)
        selection = request.select(project.examples(), project.settings)
        wanted = [example for example in selection.examples if looks_up(example.path)]
        own_packages = _own_packages(project, selection.examples) if wanted else []
        lookup = Lookup(session.runner, wanted, own_packages)
        yield from session.run(selection.examples, exit_first=request.exit_first)
        if not session.is_interrupted:
            found = _unknown_apis(project, lookup.faults(session.outcomes.values()))
            files = session.whole_files(selection)
            rules = [unknown_api.name] if any(map(looks_up, files)) else []
            unknown = baseline.new_findings(found, files, rules)
            yield Found(unknown)
            findings = [*findings, *unknown]
    yield session.finished(selection, findings)


def _own_packages(project: Project, examples: Iterable[Example]) -> list[str]:
    """The top names of the checked modules, and the packages beside the settings.

    A file outside any package may be a script. It counts if it has an example that is written to
    import it, or if it only defines things.
    """
    settings, names = project.settings, set()
    sees_module = settings.namespace == "module"
    imported = {example.path for example in examples if sees_module and not example.skip}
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


def _unknown_apis(project: Project, faults: Iterable[Fault]) -> list[Finding]:
    """A finding for each fault that no comment suppresses."""

    @cache
    def suppressions_in(path: Path) -> Suppressions | None:
        parsed = collect_file(path, project.settings)
        return Suppressions(parsed, parsed.examples, project.registry.rules) if parsed else None

    found = {}
    for finding in map(_finding, faults):
        suppressions = suppressions_in(finding.path)
        if not (suppressions and suppressions.cover(finding.rule, finding.line)):
            # A block that several of Sphinx's groups share is reported once.
            found[finding.path, finding.offset, finding.message] = finding
    return [found[place] for place in sorted(found)]


def _finding(fault: Fault) -> Finding:
    example, step = fault.example, fault.step
    assert example.docstring
    statement = Statement(step, step.source, parse_snippet(step.source))
    span = ExampleCode(example, example.docstring).span(statement, fault.node)
    message = fault.message + did_you_mean(fault.name, fault.choices)
    help = "this statement did not run, and would fail"
    finding = Finding(span, message, help, rule=unknown_api.name, owner=example.docstring.name)
    return finding.placed(example.source)
