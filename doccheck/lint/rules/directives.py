"""Directives that do not say what their author meant."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from doccheck.collect.directives import PREFIX
from doccheck.collect.examples import TEMPLATE
from doccheck.collect.legacy import plain_blocks, requirement_comments, requirement_directive
from doccheck.lint.code import Code
from doccheck.lint.rule import Finding, rule
from doccheck.lint.spelling import misspelling_of, slips
from doccheck.lint.subject import Subject, by_format, replacement, row_span
from doccheck.model import Directive, Span
from doccheck.model.dialect import DEVICES, DIRECTIVES
from doccheck.settings import Settings

_WORD_AT = re.compile(r"[+-]?\s*\w+")
_NEAR_PREFIX = re.compile(r"#\s*([A-Za-z -]{0,10}?)\s*[:;=\uff1a]?\s*(?=\+\s*([A-Z_]{4,})\b)")
_USUAL_REQUIREMENTS = ("CPU", "CUDNN", "CUSTOM_DEVICE", "DISTRIBUTED", "HPU", "IPU", "MLU", "NCCL", "NPU", "TPU")
_USUAL_MODULES = ("matplotlib", "networkx", "numpy", "paddle", "pandas", "scipy", "torch", "torchvision", "triton")


def _problems(code: Code, kind: str, help: str) -> Iterator[Finding]:
    """What collection could not read. A placeholder may complete it, so a template is given the benefit."""
    source = code.docstring.source
    for problem in code.example.problems:
        if problem.kind == kind and code.example.skip != TEMPLATE:
            word = _WORD_AT.match(source.text, problem.offset)
            yield Finding(Span(problem.offset, word.end() if word else problem.offset + 1), problem.message, help)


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
def unknown_directive(subject: Subject) -> Iterator[Finding]:
    """A directive is misspelt or cannot be read.

    An unknown name or a bad argument makes the example an error. A slip in the `# doctest:` prefix is quieter: the
    directive becomes an ordinary comment. The fix corrects the prefix; it is unsafe because the directive then takes
    effect.

    The rule also reports a suppression comment that names no known rule.
    """
    for code in subject.examples:
        yield from _problems(code, "unknown-directive", "")
        for _, start, comment in code.comments if "+" in code.text else ():
            near = _NEAR_PREFIX.match(comment)
            if near and near[2] in DIRECTIVES and not PREFIX.search(comment) and _is_near_prefix(near[1]):
                prefix = "# xdoctest: " if near[1].lower().startswith("x") else "# doctest: "
                fix = replacement(code.docstring, start, start + near.end(), prefix, safe=False)
                span = code.docstring.span(start, start + near.end(2))
                yield Finding(span, "this comment is not read as a directive", f"start it with `{prefix.strip()}`", fix)


def _is_near_prefix(word: str) -> bool:
    return not word or slips(word.lower().removeprefix("x"), "doctest") <= 2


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
def unknown_requirement(subject: Subject) -> Iterator[Finding]:
    """A requirement is a near miss of a known name, or has no valid form.

    No machine meets a misspelt requirement, so its example is skipped everywhere. Known names are the devices, a few
    usual ones such as `DISTRIBUTED`, and those in the settings `known-requirements`, `capability`, `probes` and
    `device-aliases`. A name that resembles none of them is taken for the project's own. To keep one that does, add it
    to `known-requirements`.
    """
    known = _known_names(subject.settings)
    for code in subject.examples:
        yield from _problems(code, "unknown-requirement", "")
        for step in code.example.steps:
            for directive in step.directives:
                if directive.name == "REQUIRES" and not code.has_hole(step):
                    yield from _near_misses(code, directive, known)


def _known_names(settings: Settings) -> frozenset[str]:
    own = (*settings.known_requirements, *settings.capability, *settings.probes, *settings.device_aliases)
    return frozenset(name.removeprefix("env:") for name in (*DEVICES, *_USUAL_REQUIREMENTS, *own))


def _near_misses(code: Code, directive: Directive, known: frozenset[str]) -> Iterator[Finding]:
    docstring = code.docstring
    for argument in directive.arguments:
        kind, _, name = re.split("[=!]=", argument)[0].partition(":")
        if meant := _meant(kind, name, known):
            written = re.compile(rf"(?<=[:\s]){re.escape(name)}\b").search(docstring.text, *directive.span)
            start, end = written.span() if written else directive.span
            fix = replacement(docstring, start, end, meant, safe=False) if written else None
            message = f"unknown requirement `{kind}:{name}`"
            yield Finding(docstring.span(start, end), message, f"did you mean `{kind}:{meant}`?", fix)


@lru_cache(maxsize=1024)
def _meant(kind: str, name: str, known: frozenset[str]) -> str | None:
    if kind == "module":
        # Package names crowd together (simpy, torchx), so only lost, doubled or swapped letters count.
        meant = None if name in _USUAL_MODULES else misspelling_of(name, _USUAL_MODULES)
        return meant if meant and set(name.lower()) <= set(meant) else None
    if kind != "env" or name in known or name.upper() in DEVICES:
        return None
    is_numbered = name[-1].isdigit() and name.rstrip("0123456789_") in known
    return None if is_numbered else misspelling_of(name, known)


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
)
def legacy_requirement(subject: Subject) -> Iterator[Finding]:
    """A requirement is written as a `# required:` comment.

    To a runner that is an ordinary comment, so the example runs, and fails, where the device is missing. The fix writes
    the directive that says the same, as `doccheck format` does.
    """
    message = "a `# required:` comment has no effect"
    for code in subject.examples:
        for comment in requirement_comments(code.example, subject.settings) if "equir" in code.text.lower() else ():
            row = code.docstring.row_at(comment.span.start)
            fix = by_format(code.docstring, range(row, row + 1))
            yield Finding(code.docstring.span(*comment.span), message, f"write `{comment.directive}`", fix)
    for parsed in subject.docstrings:
        text = parsed.docstring.text
        if "#" not in text or not re.search(r"(?i)\n\s*#\s*require", text):
            continue
        for code in subject.examples_in(parsed):
            yield from _above_first_prompt(code, subject.settings, message)
        for plain in plain_blocks(parsed, subject.settings):
            for row, line in zip(plain.rows, plain.code, strict=True):
                if directive := requirement_directive(line.strip(), subject.settings):
                    fix = None if plain.problem else by_format(parsed.docstring, plain.rows)
                    yield Finding(row_span(parsed.docstring, row), message, f"write `>>> {directive}`", fix)


def _above_first_prompt(code: Code, settings: Settings, message: str) -> Iterator[Finding]:
    """The comment that a conversion by hand left behind."""
    lines = code.docstring.lines
    row = next((row for row in reversed(range(code.example.steps[0].code[0].row)) if lines[row].text.strip()), None)
    if row is not None and (directive := requirement_directive(lines[row].text.strip(), settings)):
        fix = replacement(code.docstring, lines[row].content_start, lines[row].end, f">>> {directive}", safe=True)
        yield Finding(row_span(code.docstring, row), message, f"write `>>> {directive}`", fix)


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
def skip_without_reason(subject: Subject) -> Iterator[Finding]:
    """A SKIP does not say why.

    Without a reason nobody can tell when the example may run again, and reports have nothing to show for it. The
    `paddle` preset turns this rule on.
    """
    for code in subject.examples:
        for step in code.example.steps:
            for directive in step.directives:
                if directive.name == "SKIP" and directive.enable and not "".join(directive.arguments).strip():
                    help = "give one, as in `+SKIP('needs a network')`"
                    yield Finding(code.docstring.span(*directive.span), "SKIP has no reason", help)
