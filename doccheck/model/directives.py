"""The grammar of directives, which stand in comments, in options of blocks and in settings."""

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
# What stands in the brackets of a directive, which may hold brackets itself.
_IN_BRACKETS = re.compile(r"((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")
_REQUIREMENT = re.compile(r"-.+|module:[\w.-]+(?:(?:[<>]=?|[=!~]=)\d[\w.*]*)?|env:\w+(?:[=!]=.*)?")


class BadDirectiveError(Exception):
    def __init__(self, message: str, index: int, rule: str = "unknown-directive") -> None:
        super().__init__(message)
        self.index, self.rule = index, rule


def parse_directives(
    text: str, start: int = 0, own_names: Collection[str] = ()
) -> Iterator[Directive]:
    """The directives in a text that begins at index `start`. `own_names` are the project's.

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
    inside = _IN_BRACKETS.match(comment, at)
    if not inside:
        raise BadDirectiveError(f"the bracket after {name} is never closed", index)
    parts = [inside[1].strip()]
    if name == "REQUIRES":
        parts = ["".join(part.split()).strip("'\"") for part in inside[1].split(",")]
    return tuple(filter(None, parts)), inside.end()


def _check(directive: Directive) -> None:
    name, enable, arguments, (index, _) = directive
    message = ""
    if name == "TIMEOUT" and enable and not _is_seconds("".join(arguments)):
        message = "TIMEOUT takes a number of seconds above 0, as in TIMEOUT(60)"
    elif name == "RANKS" and not enable:
        message = "RANKS holds for the whole example, and cannot be turned off"
    elif name == "RANKS" and "".join(arguments) not in map(str, range(1, MOST_RANKS + 1)):
        message = f"RANKS takes a whole number from 1 to {MOST_RANKS}, as in RANKS(2)"
    elif name == "REQUIRES" and enable and not arguments:
        message = "REQUIRES takes an argument, as in REQUIRES(env:GPU)"
    if message:
        raise BadDirectiveError(message, index)
    for argument in arguments if name == "REQUIRES" else ():
        if not _REQUIREMENT.fullmatch(argument) and argument.lower() not in PLATFORM_TAGS:
            forms = "env:NAME, env:NAME==value, module:name, a platform or a --flag"
            as_variable = f"env:{argument.rpartition(':')[2].upper()}"
            hint = did_you_mean(argument, [*PLATFORM_TAGS, as_variable])
            message = f"unknown requirement '{argument}': expected {forms}{hint}"
            raise BadDirectiveError(message, index, "unknown-requirement")


def _is_seconds(text: str) -> bool:
    try:
        return 0 < float(text) < math.inf
    except ValueError:
        return False
