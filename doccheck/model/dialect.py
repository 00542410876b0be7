"""The words of the example dialect, and the grammar of its directives.

Directives stand in comments, in options of blocks and in settings.
"""

import math
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from doccheck.errors import did_you_mean
from doccheck.frameworks import RANKS_REQUIREMENTS
from doccheck.model.text import Span

DEFAULT_FLAGS = frozenset({"ELLIPSIS", "NORMALIZE_WHITESPACE", "NORMALIZE_REPR", "FLOAT_CMP"})
FLAGS = DEFAULT_FLAGS | {
    "ALLOW_BYTES",
    "ALLOW_UNICODE",
    "ARRAY_CMP",
    "DOCTEST_CMP",
    "DONT_ACCEPT_BLANKLINE",
    "DONT_ACCEPT_TRUE_FOR_1",
    "FIX",
    "IGNORE_EXCEPTION_DETAIL",
    "IGNORE_LAYOUT",
    "IGNORE_MAIN",
    "IGNORE_WANT",
    "IGNORE_WARNINGS",
    "IGNORE_WHITESPACE",
    "NUMBER",
    "NUMPY_CMP",
    "SHOW_WARNINGS",
    "STRICT_DTYPE",
    # These are accepted for other runners' sake, and change nothing.
    "ASYNC",
    "FAIL_FAST",
    "REPORT_CDIFF",
    "REPORT_NDIFF",
    "REPORT_ONLY_FIRST_FAILURE",
    "REPORT_UDIFF",
}
REMOTE_DATA = "env:REMOTE_DATA"
# Other runners' names for what doccheck has a directive for.
ALIASES = {
    "IGNORE_OUTPUT": "IGNORE_WANT",
    "IGNORE_OUTPUT_3": "IGNORE_WANT",
    "IGNORE_RESULT": "IGNORE_WANT",
    "REMOTE_DATA": f"REQUIRES({REMOTE_DATA})",
}
SKIPS = ("SKIP", "SKIPBLOCK")
DIRECTIVES = FLAGS | {"RANKS", "REQUIRES", "SOLO", "TIMEOUT", *SKIPS, *ALIASES}

MOST_RANKS = 64

DEVICES = ("GPU", "CUDA", "ROCM", "XPU", "MPS", "MULTI_GPU")
PLATFORM_TAGS = frozenset(
    {"win32", "linux", "darwin", "cygwin", "aix", "freebsd", "posix", "nt", "java"}
    | {"cpython", "ironpython", "jython", "pypy", "py2", "py3"}
)

OPT_OUT_HEADERS = (
    "Ignore",
    "Script",
    "Benchmark",
    "DisableDoctest",
    "DisableExample",
    "SkipDoctest",
    "Sympy",
)
OPT_OUT_COMMENTS = frozenset(
    {"DISABLE", "FAILING", "SCRIPT", "UNSTABLE", "pytest.skip"}
    | {"DISABLE_DOCTEST", "FAILING_DOCTEST", "SLOW_DOCTEST", "UNSTABLE_DOCTEST"}
)

_NAME = re.compile(r"[\s,]*(([+-]?)\s*([^\s,()#+]+))(\s*\()?")
_END = re.compile(r"[\s,]*(?:#|$)")
_QUOTED_REASON = re.compile(r"""\s*(?:reason\s*=\s*)?(['"])(.*?)\1\s*\)(?=\s*(?:$|[,#+-]))""")
# What stands in the brackets of a directive, which may hold brackets itself.
_IN_BRACKETS = re.compile(r"((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)")
_REQUIREMENT = re.compile(r"-.+|module:[\w.-]+(?:(?:[<>]=?|[=!~]=)\d[\w.*]*)?|env:\w+(?:[=!]=.*)?")


class Directive(NamedTuple):
    """One `+NAME(argument)`. `span` holds its indexes, and `name` is in upper case."""

    name: str
    enable: bool
    arguments: tuple[str, ...]
    span: Span


class BadDirectiveError(Exception):
    def __init__(self, message: str, index: int, rule: str = "unknown-directive") -> None:
        super().__init__(message)
        self.index, self.rule = index, rule


def means_ranks(requirement: str) -> bool:
    """Whether it is a requirement that holds where an example runs on several ranks."""
    return requirement.removesuffix("==1") in RANKS_REQUIREMENTS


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
