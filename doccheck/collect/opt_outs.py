"""What keeps a whole block or example from running, apart from its directives.

That may be its markup, a placeholder in it, its first comment, the settings, or its module's
`__doctest_skip__` and `__doctest_requires__`.
"""

import ast
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from doccheck.config import Settings
from doccheck.formats.blocks import only_shown
from doccheck.model import (
    NO_BLOCK,
    NO_PROMPTS,
    NOT_DOCUMENTATION,
    OPT_OUT_COMMENTS,
    TEMPLATE,
    BadDirectiveError,
    Block,
    Docstring,
    Example,
    Markup,
    ParsedDocstring,
    Skip,
    SkipCause,
    Span,
    Step,
    parse_directives,
)
from doccheck.syntax.parsing import parse_snippet

LISTED = Skip("listed in __doctest_skip__", SkipCause.OPTED_OUT)
_VARIABLES = ("__doctest_skip__", "__doctest_requires__")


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
_IPYTHON_PROMPT = re.compile(r"\s*In \[\d*\]:")
_ANY_FIELD = re.compile("|".join(template.field for template in _TEMPLATES))
_STRING_OR_COMMENT = re.compile(r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*"|#.*""")


def why_block_is_skipped(
    block: Block, docstring: Docstring, markup: Markup, settings: Settings, by_block: bool
) -> Skip | None:
    """Why a code block is not meant to run. `by_block` says whether each is an example."""
    if block.skip or block.role:
        return block.skip or _why_unreadable(block.guard.options, settings)
    lines, in_page = docstring.lines[block.body.start : block.body.stop], not markup.has_sections
    if (in_page or by_block) and not (block.is_python or block.label in ("", "doctest")):
        return only_shown(f"in a block marked as {block.label}")
    if in_page and any(line.is_prompt for line in lines):
        above = takewhile(lambda line: not line.is_prompt, lines)
        if any('"""' in line.text or "'''" in line.text for line in above):
            return only_shown("in a docstring that a code block shows")
        if skip := why_not_a_test(block, markup, settings):
            return skip
    if block.is_python and lines and _IPYTHON_PROMPT.match(lines[0].text):
        return only_shown("IPython's prompts are not understood")
    return None


def why_not_a_test(block: Block, markup: Markup, settings: Settings) -> Skip | None:
    """What the `page-prompts` setting says about the prompts in a block, or in none."""
    choice = settings.page_prompts
    is_test = block.label == "doctest" or (settings.run_fences and block.is_python)
    is_covered = choice == "all" or (choice == "doctest-blocks" and block is NO_BLOCK)
    if markup.has_sections or is_test or is_covered:
        return None
    return only_shown(f'only shown, because page-prompts is "{choice}"')


def _why_unreadable(options: str, settings: Settings) -> Skip | None:
    try:
        list(parse_directives(options, own_names=settings.directive_aliases))
    except BadDirectiveError as error:
        return only_shown(f"`:options: {options}` ({error}) is not understood")
    return None


def why_not_run(docstring: Docstring, steps: list[Step]) -> Skip | None:
    """The reason that an example's own text gives, if any."""
    if not docstring.is_documentation:
        return NOT_DOCUMENTATION
    lines = docstring.lines
    for step in steps if docstring.holes else ():
        if docstring.has_hole(lines[step.row].start, lines[step.want_rows.stop - 1].end):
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
    from doccheck.worker.introspection import opt_outs  # Few modules have them.

    variables, has_others = _opt_out_variables(tree)
    for parsed in docstrings:
        try:
            is_listed, needs = opt_outs(variables, parsed.docstring.name)
            asks_module = has_others
        except TypeError:  # The worker reports what is wrong with the variable.
            is_listed, needs, asks_module = False, [], True
        requires = [f"module:{need}" for need in needs]
        examples = []
        for example in parsed.examples:
            steps = tuple(
                replace(step, requires=tuple(dict.fromkeys([*requires, *step.requires])))
                for step in example.steps
            )
            skip = example.skip or (LISTED if is_listed else None)
            examples.append(replace(example, steps=steps, skip=skip, asks_module=asks_module))
        yield replace(parsed, examples=tuple(examples))


def _opt_out_variables(tree: ast.Module) -> tuple[dict[str, object], bool]:
    """Those whose only mention assigns a literal at the top level, and whether there are others."""
    fields = ("id", "name", "asname", "value")
    words = (getattr(node, field, None) for node in ast.walk(tree) for field in fields)
    mentions = Counter(word for word in words if word in _VARIABLES)
    variables = {}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name), *_]) | ast.AnnAssign(ast.Name(name)) if (
                mentions[name] == 1
            ):
                with suppress(ValueError, TypeError, SyntaxError):
                    variables[name] = ast.literal_eval(node.value or "")
    return variables, len(variables) < len(mentions)
