"""The formats that CI systems read: GitHub annotations, JUnit XML and a Markdown job summary."""

from __future__ import annotations

import re
from collections import Counter
from html import escape
from xml.etree import ElementTree

from doccheck.model import Status
from doccheck.output.diff import diff_lines
from doccheck.report.outcomes import skip_reasons
from doccheck.report.record import ExampleRecord, Report
from doccheck.report.terminal import visible, visible_lines

# GitHub drops a job summary above 1 MiB.
_MOST_LISTED = 50
_MOST_CHARACTERS = 4000


def evidence(example: ExampleRecord) -> str:
    """The failing statement, and its diff or traceback, as plain text."""
    diff = diff_lines(example.want, example.got) if example.want is not None and example.got is not None else ()
    parts = [example.code, "\n".join(f"{line.sign} {line.text}" for line in diff), example.traceback, example.hint]
    return visible_lines("\n".join(part.rstrip("\n") for part in parts if part))


def github(report: Report) -> str:
    def annotation(message: str, **properties: object) -> str:
        def data(text: str) -> str:
            return visible_lines(text).replace("%", "%25").replace("\n", "%0A")

        pairs = (
            f"{key}={data(str(value)).replace(':', '%3A').replace(',', '%2C')}" for key, value in properties.items()
        )
        return f"::error {','.join(pairs)}::{data(message)}\n"

    lines = [
        annotation(found.message, file=found.path, line=found.line, col=found.column, title=f"doccheck {found.rule}")
        for found in report.diagnostics
    ]
    for example in (example for example in report.examples if example.is_finding):
        message, title = f"{example.reason}\n{evidence(example)}".strip(), f"{example.id} {example.status.value}"
        lines.append(annotation(message, file=example.path, line=example.failure_line or example.line, title=title))
    return "".join(lines)


def junit(report: Report) -> str:
    suite = ElementTree.Element("testsuite", name="doccheck")

    def add(name: str, group: str, path: str, line: int, seconds: float = 0) -> ElementTree.Element:
        texts = {"name": name, "classname": group, "file": path, "line": str(line), "time": f"{seconds:.3f}"}
        return ElementTree.SubElement(suite, "testcase", {key: visible(text) for key, text in texts.items()})

    def mark(case: ElementTree.Element, tag: str, kind: str, message: str, text: str = "") -> None:
        ElementTree.SubElement(case, tag, type=visible(kind), message=visible(message)).text = text

    for example in report.examples:
        case = add(example.id, example.module or example.path, example.path, example.line, example.seconds)
        if example.is_finding:
            tag = "failure" if example.status is Status.FAILED else "error"
            mark(case, tag, example.status.value, example.reason, evidence(example))
        elif example.status is not Status.PASSED:
            # JUnit has no word for an emulated or a known result, and neither is a pass.
            reason = "in the baseline" if example.baselined else example.reason or "ran clean on the CPU stand-in"
            mark(case, "skipped", example.status.value, reason)
    for found in report.diagnostics:
        case = add(f"{found.rule} at {found.line}:{found.column}", found.path, found.path, found.line)
        mark(case, "failure", found.rule, found.message)
    counts = {name: len(suite.findall(f"*/{name.rstrip('s')}")) for name in ("failures", "errors", "skipped")}
    totals = {"tests": len(suite), **counts, "time": round(sum(example.seconds for example in report.examples), 3)}
    suite.attrib.update({name: str(value) for name, value in totals.items()})
    root = ElementTree.Element("testsuites", suite.attrib)
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root).decode()}\n'


def _inline(text: str) -> str:
    """Text that Markdown shows as it is, also in a table cell."""
    return re.sub(r"[\\`*_\[\]|~$@#!]", lambda match: f"&#{ord(match[0])};", escape(visible(text[:300])))


def markdown(report: Report) -> str:
    counts = Counter(example.status for example in report.examples)
    lines = [f"## doccheck: {'findings' if report.has_findings else 'clean'}", "", "| Result | Count |", "|---|--:|"]
    lines += [f"| {status.value} | {counts[status]} |" for status in Status if counts[status]]
    lines += [f"| diagnostics | {len(report.diagnostics)} |", ""]
    failures = [example for example in report.examples if example.is_finding]
    for example in failures[:_MOST_LISTED]:
        title = f"{example.place} {example.id}: {example.reason}"
        body = escape(evidence(example)[:_MOST_CHARACTERS]).replace("\n", "&#10;")
        lines += [f"<details><summary>{escape(visible(title))}</summary><pre>{body}</pre></details>", ""]
    found = [(f"{item.path}:{item.line}", item.rule, item.message) for item in report.diagnostics]
    reasons = [(reason, str(count)) for reason, count in skip_reasons(report.examples)]
    for header, rows in ((("Place", "Rule", "Message"), found), (("Skipped because", "Count"), reasons)):
        if rows:
            table = [header, ("---",) * len(header), *rows[:_MOST_LISTED]]
            lines += [*(f"| {' | '.join(map(_inline, row))} |" for row in table), ""]
    if max(len(failures), len(found), len(reasons)) > _MOST_LISTED:
        lines += [f"Each list stops at {_MOST_LISTED} entries. The job's log has all of them.", ""]
    return "\n".join(lines)
