"""Directives and requirements that are misspelt, or do not say what their author meant."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache

from doccheck.collect.directives import PREFIX
from doccheck.config import Settings
from doccheck.fix.scope import only_imports
from doccheck.formats.edits import delete_rows, line_above, replace_text
from doccheck.frameworks import COMPANIONS, FRAMEWORKS
from doccheck.lint.file import CheckedFile, ExampleCode
from doccheck.lint.misspelling import is_within, misspelling_of
from doccheck.lint.rule import rule
from doccheck.lint.rules.prompts import added_prompts
from doccheck.model import (
    DEVICES,
    DIRECTIVES,
    TEMPLATE,
    CodeLine,
    Directive,
    Docstring,
    Edit,
    Example,
    Finding,
    ParsedDocstring,
    Span,
    Step,
)

_WORD_AT = re.compile(r"[+-]?\s*\w+")
_NEAR_PREFIX = re.compile(r"#\s*([A-Za-z -]{0,10}?)\s*[:;=\uff1a]?\s*(?=\+\s*([A-Z_]{4,})\b)")
_USUAL_REQUIREMENTS = (
    *("CPU", "CUDNN", "CUSTOM_DEVICE", "DISTRIBUTED", "HPU"),
    *("IPU", "MLU", "NCCL", "NPU", "TPU"),
)
_USUAL_MODULES = (*FRAMEWORKS, *COMPANIONS, "matplotlib", "networkx", "pandas", "scipy")
_DEVICE_SPELLINGS = {f"env:{name.lower()}": f"env:{name}" for name in DEVICES}
_REQUIRED = re.compile(r"#\s*require[ds]?\s*:\s*(\w+(?:\s*,\s*\w+)*)[\s,.]*", re.IGNORECASE)
# The names that make a `# required:` comment more than a remark.
_SKIP_WORDS = frozenset({"SKIP", "SKIPTEST"})
_HARDWARE = frozenset({*DEVICES, "CUSTOM_DEVICE", "DISTRIBUTED", "IPU", "MLU", "NPU"})
_NO_EFFECT = "a `# required:` comment has no effect"
_READ_TO_THE_END = re.compile(r"([\s,]*?)\s*(?:#|$)")


def _problems(code: ExampleCode, rule: str) -> Iterator[Finding]:
    """What collection could not read. In a template, a placeholder may complete a directive."""
    for problem in code.example.problems:
        if problem.rule == rule and code.example.skip != TEMPLATE:
            word = _WORD_AT.match(code.docstring.source.text, problem.offset)
            span = Span(*word.span()) if word else Span(problem.offset, problem.offset + 1)
            yield Finding(span, problem.message)


@rule(
    bad="""
    | >>> # doctest: +REQUIRE(env:GPU)
    | >>> import cupy
    """,
    good="""
    | >>> # doctest: +REQUIRES(env:GPU)
    | >>> import cupy
    """,
    fix="unsafe",
)
def unknown_directive(file: CheckedFile) -> Iterator[Finding]:
    """A directive is misspelt or cannot be read.

    An unknown name or a bad argument makes the example an error. A slip in the `# doctest:` prefix
    is quieter: the directive becomes an ordinary comment. The fix corrects the prefix; it is unsafe
    because the directive then takes effect.

    The rule also reports a suppression comment that names no known rule.
    """
    yield from file.suppressions.faults
    names = DIRECTIVES.union(file.settings.directive_aliases)
    for code in file.examples:
        yield from _problems(code, "unknown-directive")
        for _, start, comment in code.example.comments:
            near = _NEAR_PREFIX.match(comment)
            if not near or near[2] not in names or PREFIX.search(comment):
                continue
            word = near[1].lower()
            if not word or is_within(2, word.removeprefix("x"), "doctest"):
                prefix = "# xdoctest:" if word.startswith("x") else "# doctest:"
                span = code.docstring.span(start, start + near.end(2))
                finding = Finding(
                    span, "this comment is not read as a directive", f"start it with `{prefix}`"
                )
                edits = replace_text(code.docstring, start, start + near.end(), f"{prefix} ")
                yield finding.fixed_by(edits, safe=False)


@rule(
    bad="""
    | >>> # doctest: +REQUIRES(env:DISTRIBUTD)
    | >>> import torch.distributed
    """,
    good="""
    | >>> # doctest: +REQUIRES(env:DISTRIBUTED)
    | >>> import torch.distributed
    """,
    fix="unsafe",
)
def unknown_requirement(file: CheckedFile) -> Iterator[Finding]:
    """A requirement is a near miss of a known name, or has no valid form.

    No machine meets a misspelt requirement, so its example is skipped everywhere. Known names are
    the devices, a few usual ones such as `DISTRIBUTED`, and those in the settings
    `known-requirements`, `capability`, `probes` and `device-aliases`. A name that resembles none of
    them is taken for the project's own. To keep one that does, add it to `known-requirements`.
    """
    known = frozenset({*DEVICES, *_USUAL_REQUIREMENTS, *_own_requirements(file.settings)})
    for code in file.examples:
        yield from _problems(code, "unknown-requirement")
        for step, directive in code.directives:
            if directive.name == "REQUIRES" and not code.has_hole(step):
                yield from _near_misses(code.docstring, directive, known)


def _own_requirements(settings: Settings) -> list[str]:
    names = [*settings.known_requirements, *settings.capability, *settings.probes]
    return [name.removeprefix("env:") for name in (*names, *settings.device_aliases)]


def _near_misses(
    docstring: Docstring, directive: Directive, known: frozenset[str]
) -> Iterator[Finding]:
    for argument in directive.arguments:
        kind, _, name = re.split("[=!~]=|[<>]", argument)[0].partition(":")
        if meant := _meant(kind, name, known):
            pattern = re.compile(rf"(?<=[:\s]){re.escape(name)}\b")
            written = pattern.search(docstring.text, *directive.span)
            start, end = written.span() if written else directive.span
            message = f"unknown requirement `{kind}:{name}`"
            finding = Finding(
                docstring.span(start, end), message, f"did you mean `{kind}:{meant}`?"
            )
            edits = replace_text(docstring, start, end, meant)
            yield finding.fixed_by(edits, safe=False) if written else finding


@lru_cache(maxsize=1024)
def _meant(kind: str, name: str, known: frozenset[str]) -> str | None:
    if kind == "module":
        # Many real names are near misses, such as simpy, so a foreign letter makes another name.
        meant = None if name in _USUAL_MODULES else misspelling_of(name, _USUAL_MODULES)
        return meant if meant and set(name.lower()) <= set(meant) else None
    if kind != "env" or name in known or name.upper() in DEVICES:
        return None
    is_numbered = name[-1].isdigit() and name.rstrip("0123456789_") in known
    return None if is_numbered else misspelling_of(name, known)


@rule(
    bad="""
    | >>> # doctest: +SKIP
    | >>> name = input()
    """,
    good="""
    | >>> # doctest: +SKIP('waits for the keyboard')
    | >>> name = input()
    """,
    default=False,
)
def skip_without_reason(file: CheckedFile) -> Iterator[Finding]:
    """A SKIP does not say why.

    Without a reason nobody can tell when the example may run again, and reports have nothing to
    show for it. The `paddle` preset turns this rule on.
    """
    help = "give one, as in `+SKIP('needs a network')`"
    for code in file.examples:
        for _, directive in code.directives:
            has_reason = "".join(directive.arguments).strip()
            if directive.name == "SKIP" and directive.enable and not has_reason:
                yield Finding(code.docstring.span(*directive.span), "SKIP has no reason", help)


@rule(
    bad="""
    | >>> # doctest: +SKIP('once failed')
    | >>> 6 * 7
    | 42
    """,
    good="""
    | >>> 6 * 7
    | 42
    """,
    needs_run=True,
)
def stale_skip(file: CheckedFile) -> Iterable[Finding]:
    """A SKIP is not needed: its example passes without it.

    Only a run can tell, so `doccheck run --audit-skips` reports this and `lint` never does. With
    `--update` that command removes the SKIP.

    A SKIP may also be there because the code is slow or unsafe, or fails on other machines. To keep
    it, suppress or ignore this rule. The audit then does not run that code either.
    """
    return ()


@rule(
    bad="""
    | >>> # required: gpu
    | >>> import cupy
    """,
    good="""
    | >>> # doctest: +REQUIRES(env:GPU)
    | >>> import cupy
    """,
    fix="safe",
    formats=True,
)
def legacy_requirement(file: CheckedFile) -> Iterator[Finding]:
    """A requirement is written as a `# required:` comment.

    To a runner that is an ordinary comment, so the example runs, and fails, where the device is
    missing. The fix writes the directive that says the same. A block without prompts first gets
    those.
    """
    for parsed, examples in file.docstrings.items():
        docstring = parsed.docstring
        for code in examples:
            for span, directive in _requirement_comments(code.example, file.settings):
                finding = Finding(docstring.span(*span), _NO_EFFECT, f"write `{directive}`")
                edits = _as_directive(parsed, code.example, span, directive)
                yield finding if code.example.skip else finding.fixed_by(edits)
            yield from _above_first_prompt(code, file.settings)
        for plain in file.legacy_examples[parsed]:
            may_convert = not plain.problem and "legacy-example" not in file.ignored_rules
            for row in plain.rows:
                if found := _unprompted(docstring, row, file.settings):
                    edits = added_prompts(docstring, plain, file.is_fixing)
                    yield found[0].fixed_by(edits) if may_convert else found[0]


def _requirement_comments(example: Example, settings: Settings) -> Iterator[tuple[Span, str]]:
    """The indexes of each such comment on a line of its own, and the directive that it means."""
    for line in (line for step in example.steps for line in step.code):
        column = line.comment
        if column is None or line.is_continued or line.code[:column].strip():
            continue
        if directive := _requirement_directive(line.code[column:], settings):
            yield Span(line.start + column, line.start + len(line.code)), directive


def _requirement_directive(comment: str, settings: Settings) -> str | None:
    """The directive for a `# required:` comment.

    One of its names must be known, or a mere remark would switch the example off for good.

    Example:
        >>> _requirement_directive("# required: gpu,xpu", Settings())
        '# doctest: +REQUIRES(env:GPU, env:XPU)'
        >>> _requirement_directive("# required: patience", Settings()) is None
        True
    """
    match = _REQUIRED.fullmatch(comment)
    if not match:
        return None
    names = dict.fromkeys(name.strip().upper() for name in match[1].split(","))
    if not names.keys() & {*_HARDWARE, *_SKIP_WORDS, *_own_requirements(settings)}:
        return None
    needs = ", ".join(f"env:{name}" for name in names if name not in _SKIP_WORDS and name != "CPU")
    parts = [f"+REQUIRES({needs})"] if needs else []
    parts += [f"+SKIP('marked as {name.lower()}')" for name in names if name in _SKIP_WORDS][:1]
    return f"# doctest: {', '.join(parts)}"


def _unprompted(docstring: Docstring, row: int, settings: Settings) -> tuple[Finding, str] | None:
    """The finding for such a comment on a row without a prompt, and what the row should be."""
    if directive := _requirement_directive(docstring.lines[row].text.strip(), settings):
        meant = f">>> {directive}"
        return Finding(docstring.row_span(row), _NO_EFFECT, f"write `{meant}`"), meant
    return None


def _above_first_prompt(code: ExampleCode, settings: Settings) -> Iterator[Finding]:
    """The comment that a conversion by hand left behind."""
    docstring, lines = code.docstring, code.docstring.lines
    above = reversed(range(code.example.steps[0].row))
    row = next((row for row in above if lines[row].text.strip()), None)
    if row is not None and (found := _unprompted(docstring, row, settings)):
        finding, meant = found
        edits = replace_text(docstring, lines[row].content_start, lines[row].end, meant)
        yield finding.fixed_by(edits)


def _as_directive(
    parsed: ParsedDocstring, example: Example, span: Span, directive: str
) -> Iterator[Edit]:
    """The comment was about its whole block. A directive holds from its line on, so it moves up."""
    docstring = parsed.docstring
    row = docstring.row_at(span.start)
    first, last = (
        bisect_left(example.steps, edge, key=lambda step: step.row)
        for edge in (_start_of_block(parsed, row), row)
    )
    above = example.steps[first:last]
    spellings = (directive, docstring.text[span.start : span.end])
    is_said = any(step.source.strip() in spellings for step in above)
    runs_anywhere = all(only_imports(step) for step in above if step.has_code)
    if is_said or runs_anywhere or not above[0].code[0].prompt:
        yield from replace_text(docstring, *span, directive)
    else:
        yield from line_above(docstring, above[0], directive)
        yield from delete_rows(docstring, range(row, row + 1))


def _start_of_block(parsed: ParsedDocstring, row: int) -> int:
    """The first row of the section, block or paragraph that holds a row."""
    if parsed.markup.has_sections:
        return max((block.body.start for block in parsed.blocks if row in block.body), default=0)
    if block := parsed.code_block_at(row):
        return block.body.start
    lines = parsed.docstring.lines
    return next((above for above in range(row, 0, -1) if not lines[above - 1].text.strip()), 0)


@rule(
    bad="""
    | >>> print("a  b")  #doctest:+ellipsis
    | a ...
    """,
    good="""
    | >>> print("a  b")  # doctest: +ELLIPSIS
    | a ...
    """,
    fix="safe",
    formats=True,
)
def directive_spelling(file: CheckedFile) -> Iterator[Finding]:
    """A directive is not spelt in the canonical way.

    Names and devices are in upper case, each name has its sign, and commas stand between them. The
    prefix `xdoctest` stays. This is a matter of style: `check` and `format` mind it, and `lint`
    only if the rule is selected.
    """
    for code in file.examples:
        for step in () if code.example.skip else code.example.steps:
            for line in step.code if step.directives else ():
                yield from _respelt(code.docstring, step, line)


def _respelt(docstring: Docstring, step: Step, line: CodeLine) -> Iterator[Finding]:
    text, end = docstring.text, line.start + len(line.code)
    directives = [found for found in step.directives if line.start <= found.span.start < end]
    rest = directives and _READ_TO_THE_END.match(text, directives[-1].span.end, end)
    if not rest:
        return  # What cannot be read is for `unknown-directive` to report.
    *_, prefix = PREFIX.finditer(text, line.start, directives[0].span.start + 1)
    # A project that writes "xdoctest" does so to keep the standard library from reading it.
    word = "xdoctest" if "x" in prefix[0].lower() else "doctest"
    wanted = f"# {word}: {', '.join(_spelled(directive, text) for directive in directives)}"
    span = Span(prefix.start(), rest.end(1))
    if text[span.start : span.end] != wanted:
        message = "the directive is not spelt in the canonical way"
        finding = Finding(docstring.span(*span), message, f"write `{wanted}`", is_cosmetic=True)
        yield finding.fixed_by(replace_text(docstring, *span, wanted))


def _spelled(directive: Directive, text: str) -> str:
    if directive.name == "REQUIRES":
        arguments = ", ".join(
            _DEVICE_SPELLINGS.get(name.lower(), name) for name in directive.arguments
        )
    else:
        arguments = text[directive.span.start : directive.span.end].partition("(")[2][:-1].strip()
    sign = "+" if directive.enable else "-"
    return f"{sign}{directive.name}({arguments})" if arguments else f"{sign}{directive.name}"
