"""The grammar of directives, which stand in comments, in the options of a block and in the settings."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Iterator

from doccheck.errors import did_you_mean
from doccheck.model.dialect import DIRECTIVES, MOST_RANKS, PLATFORM_TAGS
from doccheck.model.example import Directive
from doccheck.model.text import Span

_NAME = re.compile(r"[\s,]*(([+-]?)\s*([^\s,()#+]+))(\s*\()?")
_END = re.compile(r"[\s,]*(?:#|$)")
_QUOTED_REASON = re.compile(r"""\s*(?:reason\s*=\s*)?(['"])(.*?)\1\s*\)(?=\s*(?:$|[,#+-]))""")
_REQUIREMENT = re.compile(r"-.+|module:[\w.-]+(?:(?:[<>]=?|[=!~]=)\d[\w.*]*)?|env:\w+(?:[=!]=.*)?")


class BadDirectiveError(Exception):
    def __init__(self, message: str, index: int, rule: str = "unknown-directive") -> None:
        super().__init__(message)
        self.index, self.rule = index, rule


def parse_directives(
    text: str, start: int = 0, own_names: Collection[str] = ()
) -> Iterator[Directive]:
    """The directives in a text that begins at index `start`. `own_names` are those that the project adds.

    Example:
        >>> [directive[:3] for directive in parse_directives("+SKIP('slow :)'), -ellipsis")]
        [('SKIP', True, ('slow :)',)), ('ELLIPSIS', False, ())]
    """
    at = 0
    while not _END.match(text, at):
        match = _NAME.match(text, at)
        if not match:
            raise BadDirectiveError(
                f"cannot read the directive at '{text[at:].strip()}'", start + at
            )
        name, first = match[3].upper(), start + match.start(1)
        if name not in DIRECTIVES and name not in own_names:
            hint = did_you_mean(name, [*DIRECTIVES, *own_names])
            raise BadDirectiveError(f"unknown directive '{match[3]}'{hint}", first)
        arguments, at = (
            _arguments(text, match.end(), name, first) if match[4] else ((), match.end())
        )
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
            parts = (
                ["".join(part.split()).strip("'\"") for part in text.split(",")]
                if name == "REQUIRES"
                else [text]
            )
            return tuple(filter(None, parts)), bracket.end()
    raise BadDirectiveError(f"the bracket after {name} is never closed", index)


def _check(directive: Directive) -> None:
    index = directive.span.start
    if directive.name == "TIMEOUT" and directive.enable:
        try:
            valid = 0 < float(directive.arguments[0]) < math.inf
        except (IndexError, ValueError):
            valid = False
        if not valid:
            raise BadDirectiveError(
                "TIMEOUT takes a number of seconds above 0, as in TIMEOUT(60)", index
            )
    if directive.name == "RANKS":
        if not directive.enable:
            raise BadDirectiveError(
                "RANKS holds for the whole example, and cannot be turned off", index
            )
        if "".join(directive.arguments) not in map(str, range(1, MOST_RANKS + 1)):
            raise BadDirectiveError(
                f"RANKS takes a whole number from 1 to {MOST_RANKS}, as in RANKS(2)", index
            )
    if directive.name == "REQUIRES":
        if directive.enable and not directive.arguments:
            raise BadDirectiveError("REQUIRES takes an argument, as in REQUIRES(env:GPU)", index)
        for argument in directive.arguments:
            if not _REQUIREMENT.fullmatch(argument) and argument.lower() not in PLATFORM_TAGS:
                forms = "env:NAME, env:NAME==value, module:name, a platform or a --flag"
                hint = did_you_mean(
                    argument, [*PLATFORM_TAGS, f"env:{argument.rpartition(':')[2].upper()}"]
                )
                message = f"unknown requirement '{argument}': expected {forms}{hint}"
                raise BadDirectiveError(message, index, "unknown-requirement")
