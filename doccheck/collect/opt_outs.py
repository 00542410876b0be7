"""What keeps a whole example from running, apart from its directives.

That may be a placeholder in it, its first comment, the `skip` setting, or its module's
`__doctest_skip__` and `__doctest_requires__`.
"""

from __future__ import annotations

import ast
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.config import Settings
from doccheck.model import (
    NO_PROMPTS,
    NOT_DOCUMENTATION,
    OPT_OUT_COMMENTS,
    TEMPLATE,
    Docstring,
    Example,
    ParsedDocstring,
    Skip,
    SkipCause,
    Span,
    Step,
)
from doccheck.syntax.parsing import parse_snippet

LISTED = Skip("listed in __doctest_skip__", SkipCause.OPTED_OUT)


class _Template(NamedTuple):
    """How one kind of template is written.

    Attributes:
        field: Matches a placeholder.
        escape: What stands for a single character once the template is filled in.
        is_distinct: Whether no slip of the hand would give such a placeholder.
    """

    field: str
    escape: str = ""
    is_distinct: bool = False


_TEMPLATES = (
    _Template(r"%\(\w+\)[-#0+]?\d*(?:\.\d+)?[sdrfgi]", "%%", is_distinct=True),
    _Template(r"(?<![\w)\]%])%(?:\.\d+)?[sdrf]\b", "%%"),
    _Template(r"\$\{\w+\}", r"\$\$", is_distinct=True),
    _Template(r"\$[A-Za-z_]\w*", r"\$\$"),
    _Template(r"\{\{ *[A-Za-z_][\w.]* *\}\}"),
    _Template(r"\{(?:\w[\w.]*(?:![rs])?)?\}"),
    _Template(r"@[A-Z_]+@", is_distinct=True),
)
_ANY_FIELD = re.compile("|".join(template.field for template in _TEMPLATES))
_STRING_OR_COMMENT = re.compile(r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|#.*""")


def why_not_run(docstring: Docstring, steps: list[Step]) -> Skip | None:
    """The reason that an example's own text gives, if any."""
    if not docstring.is_documentation:
        return NOT_DOCUMENTATION
    lines = docstring.lines
    for step in steps if docstring.holes else ():
        if docstring.has_hole(lines[step.code[0].row].start, lines[step.want_rows.stop - 1].end):
            return TEMPLATE
    first = steps[0].code[0].code.strip()
    if first.startswith("#") and first[1:].strip() in OPT_OUT_COMMENTS:
        return Skip(f"opted out by the comment {first[1:].strip()}", SkipCause.OPTED_OUT)
    return None


def unfilled_placeholders(docstring: Docstring, steps: Iterable[Step]) -> tuple[Span, ...]:
    """The indexes of all placeholders, if one of them is what keeps a statement from being Python.

    A decorator or another module fills such a docstring in, so only its broken code can tell.
    """
    if not docstring.literals or docstring.holes:
        return ()
    patterns: set[str] = set()
    for step in steps:
        code = step.source
        # Looking for single characters first is much faster than the pattern.
        if ("%" in code or "$" in code or "{" in code or "@" in code) and _ANY_FIELD.search(code):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # What compiling warns of is not ours to show.
                patterns.update(_patterns_that_break(code))
    found = (match for pattern in patterns for match in re.finditer(pattern, docstring.text))
    return tuple(sorted(Span(*match.span()) for match in found))


def _patterns_that_break(code: str) -> Iterator[str]:
    bare = _STRING_OR_COMMENT.sub("''", code) if parse_snippet(code).error else ""
    for field, escape, is_distinct in _TEMPLATES:
        if not re.search(field, bare):
            continue
        if is_distinct or not parse_snippet(re.sub(field, "name", code)).error:
            yield from filter(None, (field, escape))


def with_skip_setting(example: Example, settings: Settings) -> Example:
    """A key of `skip` is an id, the name of what holds examples, or a path, with wildcards."""
    if not settings.skip or example.skip not in (None, NO_PROMPTS):
        return example
    path, module, root = Path(os.path.abspath(example.path)), example.module.name, settings.root
    file = (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
    # What a private module defines is known by the name of the package that exports it.
    public = re.sub(r"\._\w+", "", module) + example.id.removeprefix(module)
    names = (example.id, public, f"{file}::{example.id}", f"{file}::{example.short_name}")
    for key, reason in settings.skip.items():
        below = f"{key.rstrip('/')}[.:/]*"
        if any(fnmatchcase(name, key) or fnmatchcase(name, below) for name in names):
            skip = Skip(f"skipped in the settings: {reason}", SkipCause.OPTED_OUT)
            return replace(example, skip=skip)
    return example


def with_module_opt_outs(
    docstrings: Sequence[ParsedDocstring], tree: ast.Module
) -> Iterator[ParsedDocstring]:
    """Applies the two variables where they are plain data. If not, the examples ask the module."""
    skipped = _strings(_value_of("__doctest_skip__", tree, []))
    required = _required(_value_of("__doctest_requires__", tree, {}))
    asks_module = skipped is None or required is None
    for parsed in docstrings:
        name, examples = parsed.docstring.name, []
        needs = [need for patterns, need in required or () if _covers(patterns, name)]
        for example in parsed.examples:
            steps = tuple(
                replace(step, requires=tuple(dict.fromkeys([*needs, *step.requires])))
                for step in example.steps
            )
            skip = example.skip or (LISTED if _covers(skipped or (), name) else None)
            examples.append(replace(example, steps=steps, skip=skip, asks_module=asks_module))
        yield replace(parsed, examples=tuple(examples))


def _covers(patterns: Sequence[str], name: str) -> bool:
    return any(
        fnmatchcase(name, pattern) if name else pattern in (".", "*") for pattern in patterns
    )


def _value_of(variable: str, tree: ast.Module, default: object) -> object:
    """None unless the variable's only mention is one assignment of a literal, at the top level."""
    fields = ("id", "name", "asname", "value")
    mentions = sum(
        getattr(node, field, None) == variable for node in ast.walk(tree) for field in fields
    )
    for node in tree.body if mentions == 1 else ():
        match node:
            case ast.Assign([ast.Name(name), *_]) | ast.AnnAssign(ast.Name(name)) if (
                name == variable
            ):
                try:
                    return ast.literal_eval(node.value or "")
                except (ValueError, TypeError, SyntaxError):
                    return None
    return None if mentions else default


def _strings(value: Any) -> list[str] | None:
    items = [value] if isinstance(value, str) else value
    if isinstance(items, list | tuple | set) and all(isinstance(item, str) for item in items):
        return list(items)
    return None


def _required(value: object) -> list[tuple[list[str], str]] | None:
    """Each requirement in `__doctest_requires__`, with the patterns of the names it is for."""
    if not isinstance(value, dict):
        return None
    required = []
    for key, item in value.items():
        patterns, needs = _strings(key), _strings(item)
        if patterns is None or needs is None:
            return None
        required += [(patterns, f"module:{''.join(need.split())}") for need in needs]
    return required
