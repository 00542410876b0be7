"""The formats that CI systems read: GitHub annotations, JUnit XML and a Markdown job summary."""

from __future__ import annotations

import os
import re
from collections import Counter
from html import escape
from pathlib import Path
from xml.etree import ElementTree

from doccheck.compare.diff import diff_lines
from doccheck.model import Status
from doccheck.report.account import account
from doccheck.report.terminal import visible, visible_lines
from doccheck.state.report import FailureRecord, Report

# GitHub drops a job summary above 1 MiB.
_MOST_LISTED = 50
_MOST_CHARACTERS = 4000


def _evidence(failure: FailureRecord) -> str:
    """The failing statement, and its diff or traceback, as plain text."""
    diff = (
        diff_lines(failure.want, failure.got)
        if failure.want is not None and failure.got is not None
        else ()
    )
    parts = [
        failure.code,
        "\n".join(f"{line.sign} {line.text}" for line in diff),
        failure.traceback,
        failure.hint,
    ]
    return visible_lines("\n".join(part.rstrip("\n") for part in parts if part))


def github(report: Report) -> str:
    def annotation(message: str, level: str = "error", /, **properties: object) -> str:
        def data(text: str) -> str:
            return visible_lines(text).replace("%", "%25").replace("\n", "%0A")

        pairs = (
            f"{key}={data(str(value)).replace(':', '%3A').replace(',', '%2C')}"
            for key, value in properties.items()
        )
        return f"::{level} {','.join(pairs)}::{data(message)}\n"

    # GitHub shows only the first ten annotations of a step, so failures go before findings.
    lines = []
    for example in report.examples:
        for failure in example.new_failures:
            message, title = (
                f"{failure.reason}\n{_evidence(failure)}".strip(),
                f"{example.id} {failure.status.value}",
            )
            lines.append(
                annotation(
                    message, file=_in_repository(example.path), line=failure.line, title=title
                )
            )
    for found in report.findings:
        place = {"file": _in_repository(found.path), "line": found.line, "col": found.column}
        lines.append(annotation(found.message, **place, title=f"doccheck {found.rule}"))
    lines += [annotation(warning, "warning", title="doccheck") for warning in report.warnings]
    return "".join(lines)


def _in_repository(path: str | Path) -> str:
    """A path from the root of its repository, which is where GitHub looks for it whatever the working folder is."""
    file, workspace = (
        Path(os.path.abspath(path)),
        Path(os.environ.get("GITHUB_WORKSPACE") or Path.cwd()),
    )
    # The outermost repository counts, since the files of a submodule are seen from its parent.
    roots = [above for above in file.parents if os.path.exists(above / ".git")]
    root = next(
        (one for one in reversed(roots) if one.is_relative_to(workspace)),
        roots[0] if roots else workspace,
    )
    return (file.relative_to(root) if file.is_relative_to(root) else Path(path)).as_posix()


def junit(report: Report) -> str:
    suite = ElementTree.Element("testsuite", name="doccheck")

    def add(name: str, group: str, path: str, line: int, seconds: float = 0) -> ElementTree.Element:
        texts = {
            "name": name,
            "classname": group,
            "file": path,
            "line": str(line),
            "time": f"{seconds:.3f}",
        }
        return ElementTree.SubElement(
            suite, "testcase", {key: visible(text) for key, text in texts.items()}
        )

    def mark(case: ElementTree.Element, tag: str, kind: str, message: str, text: str = "") -> None:
        # GitLab reads only an element's text, so that has to say everything.
        ElementTree.SubElement(case, tag, type=visible(kind), message=visible(message)).text = (
            text or visible(message)
        )

    for example in report.examples:
        case = add(
            example.id, example.module or example.path, example.path, example.line, example.seconds
        )
        if new := example.new_failures:
            texts = (
                f"{visible(f'{example.path}:{one.line}: {one.reason}')}\n{_evidence(one)}".strip()
                for one in new
            )
            tag = "failure" if new[0].status is Status.FAILED else "error"
            mark(case, tag, new[0].status.value, new[0].reason, "\n\n".join(texts))
        elif example.status is not Status.PASSED:
            # JUnit has no word for an emulated or a known result, and neither is a pass.
            reason = (
                "in the baseline"
                if example.baselined
                else example.reason or "ran clean on the CPU stand-in"
            )
            mark(case, "skipped", example.status.value, reason)
    for found in report.findings:
        path = found.path.as_posix()
        case = add(f"{found.rule} at {found.line}:{found.column}", path, path, found.line)
        mark(
            case,
            "failure",
            found.rule,
            found.message,
            visible(f"{path}:{found.line}: {found.message}"),
        )
    counts = {
        name: len(suite.findall(f"*/{name.rstrip('s')}"))
        for name in ("failures", "errors", "skipped")
    }
    totals = {
        "tests": len(suite),
        **counts,
        "time": round(sum(example.seconds for example in report.examples), 3),
    }
    suite.attrib.update({name: str(value) for name, value in totals.items()})
    root = ElementTree.Element("testsuites", suite.attrib)
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root).decode()}\n'


def _inline(text: str) -> str:
    """Text that Markdown shows as it is, also in a table cell."""
    return re.sub(
        r"[\\`*_\[\]|~$@#!]", lambda match: f"&#{ord(match[0])};", escape(visible(text[:300]))
    )


def markdown(report: Report) -> str:
    counts = Counter(example.status for example in report.examples)
    lines = [
        f"## doccheck: {'findings' if report.has_findings else 'clean'}",
        "",
        "| Result | Count |",
        "|---|--:|",
    ]
    lines += [f"| {status.value} | {counts[status]} |" for status in Status if counts[status]]
    known = sum(example.baselined for example in report.examples)
    lines += [f"| known failures, from the baseline | {known} |"] if known else []
    lines += [f"| diagnostics | {len(report.findings)} |", ""]
    lines += [line for warning in report.warnings for line in (f"Warning: {_inline(warning)}", "")]
    failures = [
        (example, failure) for example in report.examples for failure in example.new_failures
    ]
    for example, failure in failures[:_MOST_LISTED]:
        title = f"{example.path}:{failure.line} {example.id}: {failure.reason}"
        body = escape(_evidence(failure)[:_MOST_CHARACTERS]).replace("\n", "&#10;")
        lines += [
            f"<details><summary>{escape(visible(title))}</summary><pre>{body}</pre></details>",
            "",
        ]
    found = [
        (f"{item.path.as_posix()}:{item.line}", item.rule, item.message) for item in report.findings
    ]
    proved = account(report.examples)
    causes = (cause for row in proved for cause in row.parts)
    reasons = [
        (row.label, str(len(row.examples))) for cause in causes for row in cause.parts or [cause]
    ]
    for header, rows in (
        (("Place", "Rule", "Message"), found),
        (("What was proved", "Count"), [(row.label, str(len(row.examples))) for row in proved]),
        (("Skipped because", "Count"), reasons),
    ):
        if rows:
            table = [header, ("---",) * len(header), *rows[:_MOST_LISTED]]
            lines += [*(f"| {' | '.join(map(_inline, row))} |" for row in table), ""]
    if max(len(failures), len(found), len(reasons)) > _MOST_LISTED:
        lines += [f"Each list stops at {_MOST_LISTED} entries. The job's log has all of them.", ""]
    return "\n".join(lines)
