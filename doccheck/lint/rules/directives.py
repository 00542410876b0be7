"""Directives that do not say what their author meant."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from doccheck.collect.directives import PREFIX
from doccheck.formats.edits import replace_text
from doccheck.frameworks import COMPANIONS, FRAMEWORKS
from doccheck.lint.code import ExampleCode
from doccheck.lint.file import CheckedFile
from doccheck.lint.misspelling import misspelling_of, slips
from doccheck.lint.rule import rule
from doccheck.model import Directive, Docstring, Finding, Span
from doccheck.model.dialect import DEVICES, DIRECTIVES
from doccheck.model.skips import TEMPLATE

_WORD_AT = re.compile(r"[+-]?\s*\w+")
_NEAR_PREFIX = re.compile(r"#\s*([A-Za-z -]{0,10}?)\s*[:;=\uff1a]?\s*(?=\+\s*([A-Z_]{4,})\b)")
_USUAL_REQUIREMENTS = (
    *("CPU", "CUDNN", "CUSTOM_DEVICE", "DISTRIBUTED", "HPU"),
    *("IPU", "MLU", "NCCL", "NPU", "TPU"),
)
_USUAL_MODULES = (*FRAMEWORKS, *COMPANIONS, "matplotlib", "networkx", "pandas", "scipy")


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
        for _, start, comment in code.comments if "+" in code.text else ():
            near = _NEAR_PREFIX.match(comment)
            if (
                near
                and near[2] in names
                and _is_near_prefix(near[1])
                and not PREFIX.search(comment)
            ):
                prefix = "# xdoctest:" if near[1].lower().startswith("x") else "# doctest:"
                span = code.docstring.span(start, start + near.end(2))
                message, help = (
                    "this comment is not read as a directive",
                    f"start it with `{prefix}`",
                )
                edits = replace_text(code.docstring, start, start + near.end(), f"{prefix} ")
                yield Finding(span, message, help).fixed_by(edits, safe=False)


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
def unknown_requirement(file: CheckedFile) -> Iterator[Finding]:
    """A requirement is a near miss of a known name, or has no valid form.

    No machine meets a misspelt requirement, so its example is skipped everywhere. Known names are
    the devices, a few usual ones such as `DISTRIBUTED`, and those in the settings
    `known-requirements`, `capability`, `probes` and `device-aliases`. A name that resembles none of
    them is taken for the project's own. To keep one that does, add it to `known-requirements`.
    """
    settings = file.settings
    own = [*settings.known_requirements, *settings.capability, *settings.probes]
    names = (*DEVICES, *_USUAL_REQUIREMENTS, *own, *settings.device_aliases)
    known = frozenset(name.removeprefix("env:") for name in names)
    for code in file.examples:
        yield from _problems(code, "unknown-requirement")
        for step, directive in code.directives:
            if directive.name == "REQUIRES" and not code.has_hole(step):
                yield from _near_misses(code.docstring, directive, known)


def _near_misses(
    docstring: Docstring, directive: Directive, known: frozenset[str]
) -> Iterator[Finding]:
    for argument in directive.arguments:
        kind, _, name = re.split("[=!~]=|[<>]", argument)[0].partition(":")
        if meant := _meant(kind, name, known):
            pattern = re.compile(rf"(?<=[:\s]){re.escape(name)}\b")
            written = pattern.search(docstring.text, *directive.span)
            start, end = written.span() if written else directive.span
            message, help = (
                f"unknown requirement `{kind}:{name}`",
                f"did you mean `{kind}:{meant}`?",
            )
            finding = Finding(docstring.span(start, end), message, help)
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
