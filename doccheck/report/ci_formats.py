"""The formats that CI systems read: GitHub's annotations and job summary, JUnit XML and SARIF."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from html import escape
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from doccheck.compare.diff import diff_lines
from doccheck.model import Finding, Span, Status
from doccheck.report.summary import account, what_would_run
from doccheck.report.terminal import visible, visible_lines, without_commands
from doccheck.state.report import FailureRecord, Report, grouped
from doccheck.version import VERSION

INCOMPLETE = "The run was stopped before all examples had run"
# GitHub drops a job summary above 1 MiB.
_MOST_LISTED = 50
_MOST_CHARACTERS = 4000


def _problems(report: Report) -> Iterator[tuple[str, Finding]]:
    """Each new failure and each finding, with a title. A failure is a finding without a column.

    Failures come first, because GitHub shows only ten annotations of a step.
    """
    for example in report.examples:
        for failure in example.new_failures:
            status, path = failure.status.value, _in_repository(Path(example.path))
            message, rule = f"{failure.reason}\n{_evidence(failure)}".strip(), f"example-{status}"
            found = Finding(Span(0, 0), message, rule=rule, path=path, line=failure.line)
            yield f"{example.id} {status}", found
    for found in report.findings:
        yield f"doccheck {found.rule}", replace(found, path=_in_repository(found.path))


def _evidence(failure: FailureRecord) -> str:
    """The failing statement, and its diff or traceback, as plain text."""
    parts = [failure.code]
    if failure.want is not None and failure.got is not None:
        parts += [f"{line.sign} {line.text}" for line in diff_lines(failure.want, failure.got)]
    parts += [failure.traceback, failure.hint]
    return visible_lines("\n".join(part.rstrip("\n") for part in parts if part))


def _in_repository(path: Path) -> Path:
    """A path from the root of its repository, where GitHub looks whatever the working folder is."""
    file = Path(os.path.abspath(path))
    workspace = Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
    roots = [above for above in file.parents if os.path.exists(above / ".git")]
    # The outermost repository counts, since the files of a submodule are seen from its parent.
    inside = [root for root in roots if root.is_relative_to(workspace)]
    root = (inside[-1:] or roots or [workspace])[0]
    return file.relative_to(root) if file.is_relative_to(root) else path


def github(report: Report) -> str:
    def data(text: str) -> str:
        return visible_lines(text).replace("%", "%25").replace("\n", "%0A")

    def annotation(level: str, message: str, **properties: object) -> str:
        pairs = ",".join(
            f"{key}={data(str(value)).replace(':', '%3A').replace(',', '%2C')}"
            for key, value in properties.items()
            if value
        )
        return f"::{level} " + without_commands(f"{pairs}::{data(message)}\n")

    lines = [
        annotation(
            "error",
            found.message,
            file=found.path.as_posix(),
            line=found.line,
            col=found.column,
            title=title,
        )
        for title, found in _problems(report)
    ]
    lines += [annotation("warning", warning, title="doccheck") for warning in report.warnings]
    return "".join(lines)


def sarif(report: Report) -> str:
    from doccheck.lint.rules import BUILT_IN_RULES

    def text(message: str) -> dict[str, str]:
        # In a message, `[text](target)` would be a link.
        return {"text": visible_lines(message).replace("](", "]\\(")}

    descriptions = {rule.name: rule.summary for rule in BUILT_IN_RULES}
    rules, results = {}, []
    for title, found in _problems(report):
        rule, path = found.rule, found.path
        description = descriptions.get(rule, rule.replace("-", " ").capitalize())
        rules[rule] = {"id": rule, "shortDescription": text(description)}
        uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
        region = {"startLine": max(found.line, 1), "startColumn": max(found.column, 1)}
        place = {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
        said = text(found.message if found.column else f"{title}: {found.message}")
        results.append({"ruleId": rule, "level": "error", "message": said, "locations": [place]})
    invocation = {
        "executionSuccessful": report.complete,
        "toolExecutionNotifications": [{"message": text(warning)} for warning in report.warnings],
    }
    run = {
        "tool": {"driver": {"name": "doccheck", "version": VERSION, "rules": [*rules.values()]}},
        "invocations": [invocation],
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def junit(report: Report) -> str:
    suite = ElementTree.Element("testsuite", name="doccheck")

    def add(name: str, group: str, seconds: float = 0, **place: object) -> ElementTree.Element:
        texts = {"name": name, "classname": group, **place, "time": f"{seconds:.3f}"}
        attributes = {key: visible(str(text)) for key, text in texts.items()}
        return ElementTree.SubElement(suite, "testcase", attributes)

    def mark(case: ElementTree.Element, tag: str, kind: str, message: str, text: str = "") -> None:
        element = ElementTree.SubElement(case, tag, type=visible(kind), message=visible(message))
        # GitLab reads only an element's text, so that has to say everything.
        element.text = visible_lines(text or message)

    for example in report.examples:
        path = example.path
        case = add(
            example.id, example.module or path, example.seconds, file=path, line=example.line
        )
        if new := example.new_failures:
            texts = (f"{path}:{bad.line}: {bad.reason}\n{_evidence(bad)}".strip() for bad in new)
            tag = "failure" if new[0].status is Status.FAILED else "error"
            mark(case, tag, new[0].status.value, new[0].reason, "\n\n".join(texts))
        elif example.status is not Status.PASSED:
            # JUnit has no word for an emulated or a known result, and neither is a pass.
            reason = "in the baseline" if example.baselined else example.reason
            mark(case, "skipped", example.status.value, reason or "ran clean on the CPU stand-in")
    for found in report.findings:
        path = found.path.as_posix()
        case = add(f"{found.rule} at {found.line}:{found.column}", path, file=path, line=found.line)
        mark(case, "failure", found.rule, found.message, f"{path}:{found.line}: {found.message}")
    if not report.complete:
        mark(add("the whole run", "doccheck"), "error", "incomplete", INCOMPLETE)
    for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(name, str(len(suite.findall(f"*/{tag}"))))
    seconds = sum(example.seconds for example in report.examples)
    suite.attrib.update(tests=str(len(suite)), time=f"{seconds:.3f}")
    root = ElementTree.Element("testsuites", suite.attrib)
    root.append(suite)
    ElementTree.indent(root)
    # In a log, `##` starts the commands of several CI systems, and so does `::` at a line's start.
    xml = ElementTree.tostring(root).decode().replace("##", "&#35;&#35;")
    xml = re.sub(r"(?m)^([ \t]*)::", r"\1&#58;:", xml)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{xml}\n'


def _inline(text: str) -> str:
    """Text that Markdown shows as it is, also in a table cell."""
    text = escape(visible(text[:300]), quote=False)
    return re.sub(r"[\\`*_\[\]|~$@#!]", lambda match: f"&#{ord(match[0])};", text)


def _table(header: tuple[str, ...], rows: Sequence[Sequence[object]]) -> str:
    table = [header, ("---",) * len(header), *rows[:_MOST_LISTED]] if rows else []
    return "\n".join(f"| {' | '.join(_inline(str(cell)) for cell in row)} |" for row in table)


def markdown(report: Report) -> str:
    examples = report.examples
    statuses = grouped(examples, lambda example: example.status, Status)
    counts = [(status.value, len(members)) for status, members in statuses.items()]
    if known := sum(example.baselined for example in examples):
        counts.append(("known failures, from the baseline", known))
    without_findings = "clean" if report.complete else "incomplete"
    blocks = [
        f"## doccheck: {'findings' if report.has_findings else without_findings}",
        _table(("Result", "Count"), [*counts, ("diagnostics", len(report.findings))]),
        *(f"Warning: {_inline(warning)}" for warning in report.warnings),
    ]
    failures = [(example, failure) for example in examples for failure in example.new_failures]
    for example, failure in failures[:_MOST_LISTED]:
        title = escape(visible(f"{example.path}:{failure.line} {example.id}: {failure.reason}"))
        body = escape(_evidence(failure)[:_MOST_CHARACTERS]).replace("\n", "&#10;")
        blocks.append(f"<details><summary>{title}</summary><pre>{body}</pre></details>")
    proved = list(account(examples))
    causes = proved[-1].parts if proved else ()
    reasons = [reason for cause in causes for reason in cause.parts or [cause]]
    blocks += [
        _table(
            ("Place", "Rule", "Message"),
            [
                (f"{found.path.as_posix()}:{found.line}", found.rule, found.message)
                for found in report.findings
            ],
        ),
        _table(("What was proved", "Count"), [(row.label, len(row.examples)) for row in proved]),
        _table(("Skipped because", "Count"), [(row.label, len(row.examples)) for row in reasons]),
        *map(_inline, what_would_run(examples)),
    ]
    if max(len(failures), len(report.findings), len(reasons)) > _MOST_LISTED:
        blocks.append(f"Each list stops at {_MOST_LISTED} entries. The job's log has all of them.")
    return "".join(f"{block}\n\n" for block in blocks if block)


FORMATS = {"github": github, "junit": junit, "sarif": sarif, "summary": markdown}
