"""A report as one HTML page, with no script and nothing to fetch."""

from __future__ import annotations

import html
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from doccheck.model import Status
from doccheck.output.diff import diff_lines
from doccheck.report.outcomes import skip_reasons
from doccheck.report.record import ExampleRecord, Report
from doccheck.report.terminal import visible_lines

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
p { margin: .3rem 0; }
pre { background: #8881; padding: .6rem; margin: .4rem 0; overflow-x: auto; border-radius: 4px; }
.tag { padding: .05rem .5rem; border-radius: 1rem; white-space: nowrap; background: #e5484d44; color: inherit; }
.passed, .got { background: #30a46c33; } .skipped { background: #ffc53d44; } .emulated { background: #0090ff33; }
.want { background: #e5484d33; } mark { background: #8886; color: inherit; font-weight: bold; }
</style></head><body><h1>doccheck report</h1>
"""


def _text(text: str) -> str:
    return html.escape(visible_lines(text))


def render(report: Report, results: Sequence[ExampleRecord]) -> str:
    """`results` are those of the single jobs: an example that ran on two devices is there twice."""
    failures = [example for example in results if example.status.is_bad]
    anchors = {example: f"failure-{number}" for number, example in enumerate(failures)}
    parts = [_HEAD, f"<p>{_tags(report.examples, anchors)}</p>"]
    if results:
        parts += ["<h2>Modules by device</h2>", _matrix(results, anchors)]
    if failures:
        parts += ["<h2>Failures</h2>", *(part for one, anchor in anchors.items() for part in _failure(one, anchor))]
    found = [(f"{item.path}:{item.line}:{item.column}", item.rule, item.message) for item in report.diagnostics]
    if found:
        parts += ["<h2>Diagnostics</h2>", _table(("Place", "Rule", "Message"), (map(_text, row) for row in found))]
    if reasons := [(_text(reason), str(count)) for reason, count in skip_reasons(report.examples)]:
        parts += ["<h2>Skipped</h2>", _table(("Reason", "Examples"), reasons)]
    return "\n".join([*parts, "</body></html>\n"])


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = "".join(f"<th>{_text(cell)}</th>" for cell in header)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>\n" for row in rows)
    return f"<table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>"


def _tags(examples: Sequence[ExampleRecord], anchors: dict[ExampleRecord, str]) -> str:
    counts = Counter(example.status for example in examples)
    links = {one.status: f' href="#{anchors[one]}"' for one in reversed(examples) if one in anchors}
    return " ".join(
        f'<a class="tag {status.value}"{links.get(status, "")}>{counts[status]} {status.value}</a>'
        for status in Status
        if counts[status]
    )


def _matrix(results: Sequence[ExampleRecord], anchors: dict[ExampleRecord, str]) -> str:
    ran = {one.id for one in results if one.status is not Status.SKIPPED}
    cells: defaultdict[tuple[str, str], dict[tuple[str, Status], ExampleRecord]] = defaultdict(dict)
    for one in results:
        if one.status is not Status.SKIPPED or one.id not in ran:
            cells[one.module or one.path, one.device][one.id, one.status] = one
    devices = sorted({device for _, device in cells})
    rows = [
        [_text(module), *(_tags(list(cells[module, device].values()), anchors) for device in devices)]
        for module in sorted({module for module, _ in cells})
    ]
    return _table(["Module", *devices], rows)


def _failure(example: ExampleRecord, anchor: str) -> Iterator[str]:
    known = " (in the baseline)" if example.baselined else ""
    yield f'<h3 id="{anchor}"><span class="tag">{example.status.value}</span> {_text(example.id)}{known}</h3>'
    yield f"<p>{_text(f'{example.place} on {example.device}: {example.reason}')}</p>"
    if example.code:
        yield f"<pre>{_text(example.code)}</pre>"
    if example.want is not None and example.got is not None:
        lines = ['<span class="want">- expected</span> <span class="got">+ got</span>']
        for line in diff_lines(example.want, example.got):
            pieces = "".join(f"<mark>{_text(text)}</mark>" if marked else _text(text) for text, marked in line.pieces)
            kind = {"-": "want", "+": "got"}.get(line.sign, "same")
            lines.append(f'<span class="{kind}">{line.sign} {pieces}</span>')
        yield "<pre>{}</pre>".format("\n".join(lines))
    yield from (f"<pre>{_text(text)}</pre>" for text in (example.traceback, example.stderr, example.hint) if text)
