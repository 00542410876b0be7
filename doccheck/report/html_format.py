"""A report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import html
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from doccheck.compare.diff import diff_lines
from doccheck.model import Cause, Finding, Status
from doccheck.report.account import NEVER_RUN, Row, account, remarks
from doccheck.report.advice import settings_for
from doccheck.report.causes import by_cause
from doccheck.report.outcomes import titled
from doccheck.report.terminal import plural, visible_lines
from doccheck.state.report import ExampleRecord, FailureRecord, Report

_HEAD = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>doccheck report</title><style>
:root { color-scheme: light dark; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 1rem; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; vertical-align: top; padding: .3rem .6rem; border-bottom: 1px solid #8884; }
td, h3 { overflow-wrap: anywhere; }
h3 { font-size: 1rem; margin: 1.6rem 0 .2rem; }
h3.cause { font-size: 1.15rem; } section { border-left: 3px solid #e5484d88; padding-left: 1rem; }
p { margin: .3rem 0; }
pre { background: #8881; padding: .6rem; margin: .4rem 0; overflow-x: auto; border-radius: 4px; }
.tag { padding: .05rem .5rem; border-radius: 1rem; white-space: nowrap; background: #e5484d44; color: inherit; }
.passed, .got { background: #30a46c33; } .skipped { background: #ffc53d44; } .emulated { background: #0090ff33; }
.known { background: #8883; }
details { margin: .6rem 0; } details > :not(summary) { margin-left: 1rem; } summary { cursor: pointer; }
summary h2 { display: inline; font-size: 1.2rem; } body > details { margin-top: 1.2rem; }
.warning { background: #ffc53d44; padding: .3rem .6rem; } li { overflow-wrap: anywhere; } i { opacity: .7; }
.account { margin-top: 1rem; } .account details { margin: .2rem 0; } .account > p { margin-left: 1rem; }
.account details > details { margin-left: 1.5rem; } .bar { float: right; width: 30%; background: #8881; }
.bar span { display: block; height: 1.2rem; padding: 0; border-radius: 0; min-width: 2px; }
.want { background: #e5484d33; } mark { background: #8886; color: inherit; font-weight: bold; }
</style></head><body><h1>doccheck report</h1>
"""


def _text(text: str) -> str:
    return html.escape(visible_lines(text))


def render(report: Report, results: Sequence[ExampleRecord]) -> str:
    """`results` are those of the single jobs: an example that ran on two devices is there twice."""
    failures = [example for example in results if example.status.is_bad]
    anchors = {example: f"failure-{number}" for number, example in enumerate(failures)}
    by_id = {example.id: anchors[example] for example in reversed(failures)}
    merged = {example: by_id[example.id] for example in report.examples if example.status.is_bad}
    parts = [_HEAD, f"<p>{_tags(report.examples, merged)}</p>"]
    parts += [f'<p class="warning">Warning: {_text(warning)}</p>' for warning in report.warnings]
    if report.examples:
        parts += [
            '<div class="account">',
            *_account(account(report.examples), len(report.examples)),
            "</div>",
        ]
    if new := [one for one in failures if not one.baselined]:
        parts += ["<h2>New failures</h2>", *_by_cause(new, anchors)]
    if settings := settings_for(by_cause(report.examples, report.findings)):
        parts += [
            "<h2>Settings that remove these causes</h2>",
            "<pre>{}</pre>".format(_text("\n".join(settings))),
        ]
    if report.findings:
        parts += _folded(
            f"<h2>Diagnostics</h2> {len(report.findings)}",
            _findings(report.findings),
            is_open=not new,
        )
    if known := [one for one in failures if one.baselined]:
        shown = (part for one in known for part in _failures(one, anchors[one]))
        parts += _folded(f"<h2>Known failures, from the baseline</h2> {len(known)}", shown)
    if results:
        parts += _folded(
            "<h2>Modules by device</h2>",
            [_matrix(results, anchors)],
            is_open=not report.has_findings,
        )
    return "\n".join([*parts, "</body></html>\n"])


def _folded(summary: str, parts: Iterable[str], *, is_open: bool = False) -> list[str]:
    return [
        f"<details{' open' if is_open else ''}><summary>{summary}</summary>",
        *parts,
        "</details>",
    ]


def _account(rows: Sequence[Row], total: int) -> Iterator[str]:
    """Each row unfolds to its parts, or else to its examples. Failures have sections of their own."""
    for row in rows:
        count, said = len(row.examples), ", ".join(remarks(row.examples))
        share = f'<span class="tag {row.status.value}" style="width:{count / total:.1%}"></span>'
        summary = f'<b>{count}</b> {_text(row.label)}{said and f" <i>({said})</i>"}<span class="bar">{share}</span>'
        if row.status.is_bad:
            yield f"<p>{summary}</p>"
        elif row.parts:
            yield from _folded(summary, _account(row.parts, total), is_open=row.label == NEVER_RUN)
        else:
            yield from _folded(summary, ["<ul>", *map(_item, row.examples), "</ul>"])


def _item(example: ExampleRecord) -> str:
    said = "".join(f", {remark.partition(' ')[2]}" for remark in remarks([example]))
    title = _text(titled(example.id, example.public_name))
    return f"<li>{title} <i>{_text(example.path)}:{example.line}{said}</i></li>"


def _by_cause(
    examples: Sequence[ExampleRecord], anchors: dict[ExampleRecord, str]
) -> Iterator[str]:
    """Each example stands under the cause of its first new failure. The most frequent cause comes first."""
    groups: defaultdict[Cause | ExampleRecord, list[ExampleRecord]] = defaultdict(list)
    for example in examples:
        groups[example.new_failures[0].cause or example].append(example)
    for cause, (first, *others) in sorted(groups.items(), key=lambda item: -len(item[1])):
        if others and isinstance(cause, Cause):
            yield f'<h3 class="cause">{plural(len(others) + 1, "example")}: {_text(cause.title)}</h3><section>'
            yield from _failures(first, anchors[first])
            rest = (part for one in others for part in _failures(one, anchors[one]))
            yield from [*_folded(f"{len(others)} more with this cause", rest), "</section>"]
        else:
            yield from _failures(first, anchors[first])


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    def table(some: Iterable[Finding]) -> str:
        rows = (
            (f"{one.path.as_posix()}:{one.line}:{one.column}", one.rule, one.message)
            for one in some
        )
        return _table(("Place", "Rule", "Message"), (map(_text, row) for row in rows))

    groups = by_cause((), findings)
    for group in (group for group in groups if len(group.findings) > 1):
        yield from _folded(f"{group.count}: {_text(group.cause.title)}", [table(group.findings)])
    if single := [group.findings[0] for group in groups if len(group.findings) == 1]:
        yield table(single)


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = "".join(f"<th>{_text(cell)}</th>" for cell in header)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>\n" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>"


def _tags(examples: Sequence[ExampleRecord], anchors: dict[ExampleRecord, str]) -> str:
    def label(example: ExampleRecord) -> str:
        return "known" if example.baselined else example.status.value

    counts = Counter(map(label, examples))
    links = {label(one): f' href="#{anchors[one]}"' for one in reversed(examples) if one in anchors}
    names = (name for name in (*(status.value for status in Status), "known") if counts[name])
    return " ".join(
        f'<a class="tag {name}"{links.get(name, "")}>{counts[name]} {name}</a>' for name in names
    )


def _matrix(results: Sequence[ExampleRecord], anchors: dict[ExampleRecord, str]) -> str:
    ran = {one.id for one in results if one.status is not Status.SKIPPED}
    cells: defaultdict[tuple[str, str], dict[tuple[str, Status], ExampleRecord]] = defaultdict(dict)
    for one in results:
        if one.status is not Status.SKIPPED or one.id not in ran:
            cells[one.module or one.path, one.device][one.id, one.status] = one
    devices = sorted({device for _, device in cells})
    rows = [
        [
            _text(module),
            *(_tags(list(cells[module, device].values()), anchors) for device in devices),
        ]
        for module in sorted({module for module, _ in cells})
    ]
    return _table(["Module", *devices], rows)


def _failures(example: ExampleRecord, anchor: str) -> Iterator[str]:
    kind, word = ("tag known", "known") if example.baselined else ("tag", example.status.value)
    yield f'<h3 id="{anchor}"><span class="{kind}">{word}</span> {_text(titled(example.id, example.public_name))}</h3>'
    device = (
        f"{example.device}, {example.ranks} ranks"
        if example.ranks and example.ranks > 1
        else example.device
    )
    for failure in example.failures:
        known = " (in the baseline)" if failure.baselined else ""
        yield f"<p>{_text(f'{example.path}:{failure.line} on {device}: {failure.reason}{known}')}</p>"
        yield from _evidence(failure)
    if example.stderr:
        yield f"<pre>{_text(example.stderr)}</pre>"


def _evidence(failure: FailureRecord) -> Iterator[str]:
    if failure.code:
        yield f"<pre>{_text(failure.code)}</pre>"
    if failure.want is not None and failure.got is not None:
        lines = ['<span class="want">- expected</span> <span class="got">+ got</span>']
        for line in diff_lines(failure.want, failure.got):
            pieces = "".join(
                f"<mark>{_text(text)}</mark>" if marked else _text(text)
                for text, marked in line.pieces
            )
            kind = {"-": "want", "+": "got"}.get(line.sign, "same")
            lines.append(f'<span class="{kind}">{line.sign} {pieces}</span>')
        yield "<pre>{}</pre>".format("\n".join(lines))
    yield from (f"<pre>{_text(text)}</pre>" for text in (failure.traceback, failure.hint) if text)
