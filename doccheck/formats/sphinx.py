"""The directives of Sphinx's doctest extension, whichever markup they are written in."""

from __future__ import annotations

import re
from collections.abc import Iterable

from doccheck.model import Block, Guard, Role, Skip, SkipCause, SphinxTest
from doccheck.model.markup import DEFAULT_GROUP

ROLES = {
    "doctest": Role.PROMPTS,
    "testsetup": Role.SETUP,
    "testcode": Role.CODE,
    "testoutput": Role.OUTPUT,
    "testcleanup": Role.CLEANUP,
}
# Other tools run the code of these when they build a page, each by rules of its own.
FOREIGN = ("ipython", "jupyter-execute")
_KNOWN_OPTIONS = frozenset(
    {"options", "pyversion", "skipif"}
    | {"caption", "class", "hide", "linenos", "name", "no-trim-doctest-flags", "trim-doctest-flags"}
)
_OPTION = re.compile(r":?([\w-]+):(?:\s+(.*))?")
_IN_QUOTES = re.compile(r"'([^']*)'|\"([^\"]*)\"")


def as_test(block: Block, argument: str, option_lines: Iterable[str], margin: int) -> Block:
    """The block of a directive, which its label names, with what the directive's argument and options mean."""
    options = _options(option_lines)
    versions = "".join(options.get("pyversion", "").split())
    guard = Guard(
        options.get("options", ""),
        (f"module:python{versions}",) * bool(versions),
        options.get("skipif", ""),
    )
    groups = tuple(filter(None, map(str.strip, argument.split(",")))) or (DEFAULT_GROUP,)
    unknown = min(options.keys() - _KNOWN_OPTIONS, default=None)
    skip = None if unknown is None else not_understood(f"the option :{unknown}:")
    test = SphinxTest(ROLES[block.label], groups, guard, margin)
    return block._replace(test=test, skip=skip, runs_without_prompts=test.role is not Role.PROMPTS)


def not_understood(what: str) -> Skip:
    return Skip(f"{what} is not understood", SkipCause.ONLY_SHOWN)


def _options(lines: Iterable[str]) -> dict[str, str]:
    """Reads `:name: value`, and MyST's `name: value`. A value goes on in the lines that are indented further."""
    options: dict[str, str] = {}
    name, margin = "", None
    for line in filter(str.strip, lines):
        indent, option = len(line) - len(line.lstrip()), _OPTION.fullmatch(line.strip())
        if option and (margin is None or indent <= margin):
            name, margin = option[1], indent
            options[name] = option[2] or ""
        else:
            options[name] = f"{options.get(name, '')} {line.strip()}".lstrip("|> ")
    # MyST takes the quotes off a value, which reStructuredText has no use for.
    return {
        name: value[1:-1] if _IN_QUOTES.fullmatch(value) else value
        for name, value in options.items()
    }
