"""Parses `# doctest:` comments, and works out what is in force at each step."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from doccheck.errors import did_you_mean
from doccheck.model import Directive, Docstring, Finding, Span, Step
from doccheck.model.dialect import DIRECTIVES, PLATFORM_TAGS

# The short prefixes are ordinary words too, so they count only before a sign.
PREFIX = re.compile(r"#\s*(?:x?doctest\s*:|x?doc:(?=\s*[+-]))", re.IGNORECASE)
_NAME = re.compile(r"[\s,]*(([+-]?)\s*([^\s,()#+]+))(\s*\()?")
_END = re.compile(r"[\s,]*(?:#|$)")
_QUOTED_REASON = re.compile(r"""\s*(?:reason\s*=\s*)?(['"])(.*?)\1\s*\)(?=\s*(?:$|[,#+-]))""")
_REQUIREMENT = re.compile(r"-.+|module:[\w.-]+|env:\w+(?:[=!]=.*)?")


class _BadDirectiveError(Exception):
    def __init__(self, message: str, index: int, rule: str = "unknown-directive") -> None:
        super().__init__(message)
        self.index, self.rule = index, rule


def parse_comment(comment: str, start: int = 0) -> Iterator[Directive]:
    """The directives in a comment that begins at index `start`.

    Example:
        >>> [directive[:3] for directive in parse_comment("# doctest: +SKIP('slow :)'), -ellipsis")]
        [('SKIP', True, ('slow :)',)), ('ELLIPSIS', False, ())]
    """
    prefix = PREFIX.search(comment)
    at = prefix.end() if prefix else len(comment)
    while not _END.match(comment, at):
        match = _NAME.match(comment, at)
        if not match:
            raise _BadDirectiveError(f"cannot read the directive at '{comment[at:].strip()}'", start + at)
        name, first = match[3].upper(), start + match.start(1)
        if name not in DIRECTIVES:
            raise _BadDirectiveError(f"unknown directive '{match[3]}'{did_you_mean(name, DIRECTIVES)}", first)
        arguments, at = _arguments(comment, match.end(), name, first) if match[4] else ((), match.end())
        directive = Directive(name, match[2] != "-", arguments, Span(first, start + at))
        _check(directive)
        yield directive


def _arguments(comment: str, at: int, name: str, index: int) -> tuple[tuple[str, ...], int]:
    if name != "REQUIRES" and (quoted := _QUOTED_REASON.match(comment, at)):
        return (quoted[2],), quoted.end()
    depth = 1
    for bracket in re.compile(r"[()]").finditer(comment, at):
        depth += 1 if bracket[0] == "(" else -1
        if not depth:
            text = comment[at : bracket.start()].strip()
            parts = ["".join(part.split()).strip("'\"") for part in text.split(",")] if name == "REQUIRES" else [text]
            return tuple(filter(None, parts)), bracket.end()
    raise _BadDirectiveError(f"the bracket after {name} is never closed", index)


def _check(directive: Directive) -> None:
    index = directive.span.start
    if directive.name == "TIMEOUT" and directive.enable:
        try:
            valid = 0 < float(directive.arguments[0]) < math.inf
        except (IndexError, ValueError):
            valid = False
        if not valid:
            raise _BadDirectiveError("TIMEOUT takes a number of seconds above 0, as in TIMEOUT(60)", index)
    if directive.name == "REQUIRES":
        if directive.enable and not directive.arguments:
            raise _BadDirectiveError("REQUIRES takes an argument, as in REQUIRES(env:GPU)", index)
        for argument in directive.arguments:
            if not _REQUIREMENT.fullmatch(argument) and argument.lower() not in PLATFORM_TAGS:
                forms = "env:NAME, env:NAME==value, module:name, a platform or a --flag"
                hint = did_you_mean(argument, [*PLATFORM_TAGS, f"env:{argument.rpartition(':')[2].upper()}"])
                message = f"unknown requirement '{argument}': expected {forms}{hint}"
                raise _BadDirectiveError(message, index, "unknown-requirement")


class _InForce(NamedTuple):
    flags: frozenset[str]
    skip: str | None = None
    requires: tuple[str, ...] = ()

    def after(self, directive: Directive) -> _InForce:
        name, enable, arguments, _ = directive
        if name == "SKIP":
            return self._replace(skip="".join(arguments) if enable else None)
        if name == "REQUIRES":
            kept = tuple(item for item in self.requires if (enable or arguments) and item not in arguments)
            return self._replace(requires=kept + arguments if enable else kept)
        if name in ("TIMEOUT", "SOLO"):
            return self
        return self._replace(flags=self.flags | {name} if enable else self.flags - {name})


@dataclass
class DirectiveReader:
    """Goes through the steps of one example in order. What holds for the whole example gathers in its fields."""

    docstring: Docstring
    flags: frozenset[str]
    timeout: float | None = None
    solo: bool = False
    problems: tuple[Finding, ...] = ()

    def __post_init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._standing = _InForce(self.flags)

    def apply(self, step: Step, fence: str) -> Step:
        directives = tuple(self._written_in(step)) if any(line.comment is not None for line in step.code) else ()
        state = self._standing
        for directive in directives:
            state = state.after(directive)
            if directive.name == "TIMEOUT" and directive.enable:
                self.timeout = float(directive.arguments[0])
            self.solo = self.solo or (directive.name == "SOLO" and directive.enable)
        if directives and not step.has_code:
            self._standing = state
        return Step(step.code, step.want, step.want_rows, directives, *state, step.problem, fence)

    def _written_in(self, step: Step) -> Iterator[Directive]:
        for line in step.code:
            column = line.comment
            # A directive at the end of commented-out code is commented out with it.
            if column is None or not (line.code[:column].strip() or PREFIX.match(line.code, column)):
                continue
            try:
                yield from parse_comment(line.code[column:], line.start + column)
            except _BadDirectiveError as error:
                self.problems += (Finding.at(self.docstring.offset(error.index), error.rule, str(error)),)
