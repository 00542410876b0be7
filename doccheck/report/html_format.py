"""A report as one HTML page with nothing to fetch. `page.html` holds its style and its filter."""

import base64
import hashlib
import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from string import Template

from doccheck.compare.diff import diff_lines
from doccheck.config import SETTINGS_FILE, parse_toml, read_text
from doccheck.errors import UsageError
from doccheck.git import has_changed_since
from doccheck.model import Cause, Finding, Status
from doccheck.report.advice import by_cause, settings_for
from doccheck.report.ci_formats import INCOMPLETE
from doccheck.report.summary import NEVER_RUN, Row, account, what_would_run
from doccheck.report.terminal import plural, visible_lines
from doccheck.state.report import ExampleRecord, FailureRecord, Report, grouped, titled

_Anchors = dict[ExampleRecord, str]


def render(report: Report, root: Path) -> str:
    # In the results of several jobs, an example that ran on two devices is there twice.
    results = report.job_results or report.examples
    failing = [example for example in results if example.status.is_bad]
    anchors = {example: f"failure-{number}" for number, example in enumerate(failing)}
    # An example of a merged report leads to its first failure in any job.
    by_id = {example.id: anchors[example] for example in reversed(failing)}
    merged = {example: by_id[example.id] for example in report.examples if example.status.is_bad}
    page = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    script = page.partition("<script>")[2].partition("</script>")[0]
    return Template(page).substitute(
        project=_text(_project_name(root)),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        top="\n".join(_top(report, merged, root)),
        body="\n".join(_body(report, results, anchors)),
    )


def _project_name(root: Path) -> str:
    with suppress(UsageError, KeyError, TypeError):
        file = root / SETTINGS_FILE
        return str(parse_toml(file, read_text(file))["project"]["name"])
    return root.name


def _text(text: str) -> str:
    return html.escape(visible_lines(text))


def _prose(text: str) -> str:
    """A message of ours, in which backticks mark code."""
    return re.sub(r"`([^`\n]+)`", r"<code>\1</code>", _text(text))


def _top(report: Report, anchors: _Anchors, root: Path) -> Iterator[str]:
    about = "doccheck report"
    if report.commit:
        about += f" of commit <code>{_text(report.commit[:12])}</code>"
        about += " with uncommitted changes" if has_changed_since(root, report.commit) else ""
    yield f'<p class="about">{about}</p>'
    found = plural(len(report.findings), "diagnostic")
    link = f' <a class="tag" href="#diagnostics">{found}</a>' if report.findings else ""
    yield f"<p>{_tags(report.examples, anchors) + link or 'Nothing was found.'}</p>"
    for warning in report.warnings if report.complete else (INCOMPLETE, *report.warnings):
        yield f'<p class="warning">Warning: {_prose(warning)}</p>'


def _body(report: Report, results: Sequence[ExampleRecord], anchors: _Anchors) -> Iterator[str]:
    new = [example for example in anchors if not example.baselined]
    if new:
        rows = (_index_row(example, anchors[example]) for example in new)
        index = _table(("Failing example", "Reason"), rows, "list")
        yield f'<section><div class="index">{index}</div></section>'
    if report.examples:
        yield '<section class="account"><h2>What was proved</h2>'
        yield from _account(account(report.examples), len(report.examples))
        yield from (f"<p><i>{_prose(note)}</i></p>" for note in what_would_run(report.examples))
        yield "</section>"
    if settings := "\n".join(settings_for(by_cause(report.examples, report.findings))):
        yield f"<section><h2>Settings that would help</h2><pre>{_text(settings)}</pre></section>"
    if new:
        articles = _failures_by_cause(new, anchors)
        yield from ["<section><h2>New failures</h2>", *articles, "</section>"]
    if report.findings:
        title = f'<h2 id="diagnostics">Diagnostics</h2> {len(report.findings)}'
        yield _folded(title, _findings(report.findings), is_open=not new)
    if known := [_failing(example, anchors) for example in anchors if example.baselined]:
        yield _folded(f"<h2>Known failures, from the baseline</h2> {len(known)}", known)
    if results:
        matrix = _matrix(results, anchors)
        yield _folded("<h2>Modules by device</h2>", [matrix], is_open=not report.has_findings)


def _folded(summary: str, parts: Iterable[str], *, is_open: bool = False) -> str:
    opening = f"<details{' open' if is_open else ''}><summary>{summary}</summary>"
    return "\n".join([opening, *parts, "</details>"])


def _table(header: Iterable[str], rows: Iterable[Iterable[str]], kind: str = "") -> str:
    head = "".join(f"<th>{_text(cell)}</th>" for cell in header)
    body = "".join(f"<tr><td>{' </td><td>'.join(row)}</td></tr>\n" for row in rows)
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table>'


def _label(example: ExampleRecord) -> str:
    return "known" if example.baselined else example.status.value


def _tags(examples: Sequence[ExampleRecord], anchors: _Anchors) -> str:
    """A count for each status, which leads to the first failure with that status."""
    tags = []
    for label, members in grouped(examples, _label, (status.value for status in Status)).items():
        link = f' href="#{anchors[members[0]]}"' if members[0] in anchors else ""
        tags.append(f'<a class="tag {label}"{link}>{len(members)} {label}</a>')
    return " ".join(tags)


def _index_row(example: ExampleRecord, anchor: str) -> tuple[str, str]:
    failure = example.new_failures[0]
    link = f'<a href="#{anchor}">{_text(titled(example))}</a>'
    name = f'<span class="tag">{_label(example)}</span> {link}'
    return name, f"{_prose(failure.reason[:200])} <i>{_text(example.path)}:{failure.line}</i>"


def _account(rows: Iterable[Row], total: int) -> Iterator[str]:
    """Each row unfolds to its parts, or else to its examples. Failures have their own sections."""
    for row in rows:
        count = len(row.examples)
        remarks = Counter(remark for example in row.examples for remark in _remarks(example))
        said = ", ".join(f"{number} {remark}" for remark, number in sorted(remarks.items()))
        share = f'<span class="tag {row.status.value}" style="width:{count / total:.1%}"></span>'
        summary = f'<span class="bar">{share}</span><b>{count}</b> {_prose(row.label)}'
        summary += f" <i>({said})</i>" if said else ""
        if row.status.is_bad:
            yield f"<p>{summary}</p>"
        elif row.parts:
            yield _folded(summary, _account(row.parts, total), is_open=row.label == NEVER_RUN)
        else:
            yield _folded(summary, ["<ul>", *map(_item, row.examples), "</ul>"])


def _remarks(example: ExampleRecord) -> list[str]:
    has_ranks = (example.ranks or 1) > 1 and example.status is not Status.SKIPPED
    remarks = {"cached": example.cached, f"on {example.ranks} ranks": has_ranks}
    return [remark for remark, holds in (remarks | {"excused": example.excused}).items() if holds]


def _item(example: ExampleRecord) -> str:
    about = ", ".join([f"{example.path}:{example.line}", *_remarks(example)])
    # The filter also goes by the status and the reason, which the row above shows.
    unseen = f"<span hidden> {example.status.value} {_text(example.reason)}</span>"
    return f"<li>{_text(titled(example))} <i>{_text(about)}</i>{unseen}</li>"


def _failures_by_cause(examples: Sequence[ExampleRecord], anchors: _Anchors) -> Iterator[str]:
    """Each example stands under the cause of its first new failure, the most frequent first."""
    groups = grouped(examples, lambda example: example.new_failures[0].cause or example)
    for cause, members in sorted(groups.items(), key=lambda item: -len(item[1])):
        first, *others = (_failing(example, anchors) for example in members)
        if others and isinstance(cause, Cause):
            title = f'<h3 class="cause">{len(members)} examples: {_prose(cause.title)}</h3>'
            rest = _folded(f"{len(others)} more with this cause", others)
            yield f"<section>{title}{first}{rest}</section>"
        else:
            yield first


def _failing(example: ExampleRecord, anchors: _Anchors) -> str:
    tag = f'<span class="tag {_label(example)}">{_label(example)}</span>'
    parts = [f'<article id="{anchors[example]}"><h3>{tag} {_text(titled(example))}</h3>']
    device = example.device + (f", {example.ranks} ranks" if (example.ranks or 1) > 1 else "")
    for failure in example.failures:
        known = " (in the baseline)" if failure.baselined else ""
        place = _text(f"{example.path}:{failure.line} on {device}")
        parts += [f"<p>{place}: {_prose(failure.reason)}{known}</p>", *_evidence(failure)]
    stderr = f"<pre>{_text(example.stderr)}</pre>" if example.stderr else ""
    return "\n".join([*parts, stderr, "</article>"])


def _evidence(failure: FailureRecord) -> Iterator[str]:
    blocks = [_text(failure.code)]
    if failure.want is not None and failure.got is not None:
        lines = ['<span class="want">- expected</span> <span class="got">+ got</span>']
        for line in diff_lines(failure.want, failure.got):
            pieces = "".join(
                f"<mark>{_text(text)}</mark>" if is_marked else _text(text)
                for text, is_marked in line.pieces
            )
            kind = {"-": "want", "+": "got"}.get(line.sign, "same")
            lines.append(f'<span class="{kind}">{line.sign} {pieces}</span>')
        blocks.append("\n".join(lines))
    yield from (f"<pre>{block}</pre>" for block in (*blocks, _text(failure.traceback)) if block)
    if failure.hint:
        yield f'<p class="hint">Hint: {_prose(failure.hint)}</p>'


def _findings(findings: Sequence[Finding]) -> Iterator[str]:
    def row(found: Finding) -> tuple[str, str, str]:
        place = f"{found.path.as_posix()}:{found.line}:{found.column}"
        return _text(place), _text(found.rule), _prose(found.message)

    header, single = ("Place", "Rule", "Message"), []
    for group in by_cause((), findings):
        if len(group.findings) > 1:
            table = _table(header, map(row, group.findings), "list")
            yield _folded(f"{group.count}: {_prose(group.cause.title)}", [table])
        else:
            single += group.findings
    if single:
        yield _table(header, map(row, single), "list")


def _matrix(results: Sequence[ExampleRecord], anchors: _Anchors) -> str:
    """An example counts once for each result on a device, and as skipped only if no job ran it."""
    ran = {result.id for result in results if result.status is not Status.SKIPPED}
    distinct = {
        (result.id, result.device, result.status): result
        for result in results
        if result.status is not Status.SKIPPED or result.id not in ran
    }
    cells = grouped(distinct.values(), lambda result: (result.module or result.path, result.device))
    devices = sorted({device for _, device in cells})
    rows = [
        [_text(module), *(_tags(cells.get((module, device), ()), anchors) for device in devices)]
        for module in sorted({module for module, _ in cells})
    ]
    return _table(["Module", *devices], rows)
