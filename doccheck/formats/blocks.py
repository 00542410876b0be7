"""Recognises the markup of docstrings and reStructuredText: headers, directives and fences.

That includes what the name, options and attributes of a code block say about running it.
It also takes markup that is slightly wrong, so that lint can report it and format can correct it.
"""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence

from doccheck.config import Settings
from doccheck.model import (
    ALL_GROUPS,
    DEFAULT_GROUP,
    OPT_OUT_HEADERS,
    PYTHON_LABELS,
    Block,
    BlockKind,
    Docstring,
    Guard,
    Line,
    Markup,
    Role,
    Skip,
    SkipCause,
    end_of_indented,
    least_indent,
    next_blank,
    next_filled,
    trimmed,
)
from doccheck.syntax.parsing import is_python

# Sybil's comment that holds code to run. A page with one is meant to be a single session.
INVISIBLE = "invisible-code-block"
_HEADER = re.compile(rf"(Examples?|Doctest|{'|'.join(OPT_OUT_HEADERS)})\s*::?")
_DIRECTIVE = re.compile(r"\.\.\s*(?:code-block|code|sourcecode)\s*::?\s*([\w+#-]*)[\s:]*")
_OTHER_DIRECTIVE = re.compile(rf"\.\. +({INVISIBLE}(?=:)|[\w-]+(?= ?::)) ?::?(.*)")
OPTION = re.compile(r":[\w-]+:(?:\s.*)?")
FENCE_OPENER = re.compile(r"(`{3,}|~{3,})\s*(?:\{code-(?:block|cell)\}\s*)?\{?\.?([\w+#-]*)[^`]*")
UNDERLINE = re.compile(r"-{3,}|={3,}")
_OTHER_HEADER = re.compile(r"[A-Z][A-Za-z ]{2,25}::?")
# A quick test that spares nearly every line of a docstring the patterns above.
_MAY_OPEN_BLOCK = re.compile(rf"\s*(?:\.\.|```|~~~|Example|Doctest|{'|'.join(OPT_OUT_HEADERS)})")

# The directives of Sphinx's doctest extension.
_ROLES = {
    "doctest": Role.PROMPTS,
    "testsetup": Role.SETUP,
    "testcode": Role.CODE,
    "testoutput": Role.OUTPUT,
    "testcleanup": Role.CLEANUP,
}
# Other tools run the code of these when they build a page, each by rules of its own.
_FOREIGN = ("ipython", "jupyter-execute")
_KNOWN_OPTIONS = frozenset(
    {"options", "pyversion", "skipif"}
    | {"caption", "class", "hide", "linenos", "name", "no-trim-doctest-flags", "trim-doctest-flags"}
)
_NAME_AND_VALUE = re.compile(r":?([\w-]+):(?:\s+(.*))?")
_IN_QUOTES = re.compile(r"'[^']*'|\"[^\"]*\"")
_NOTEST = re.compile(r"(?<![^\s{,.])notest(?![^\s,}])")
_ATTRIBUTE = re.compile(r"""(?<![\w-])(test|requires|group)=(["'])(.*?)\2""")
_NESTED_MARKUP = (">>>", ".. ", "```", ":::")


def markup_of(docstring: Docstring, settings: Settings) -> Markup:
    """The markup of a string in a program."""
    lines = docstring.lines

    def block_at(row: int) -> Block | None:
        return _section_at(lines, row) or code_block_at(lines, row, settings.block_aliases)

    openers = {row for row, line in enumerate(lines) if _MAY_OPEN_BLOCK.match(line.text)}
    return Markup(block_at, openers)


def _section_at(lines: list[Line], row: int) -> Block | None:
    """The section whose header stands at `row`, if it is about examples."""
    text = lines[row].text.strip()
    if header := _HEADER.fullmatch(text):
        is_opt_out = header[1] in OPT_OUT_HEADERS
        kind = BlockKind.OPT_OUT if is_opt_out else BlockKind.SECTION
        skip = only_shown(f"in a section headed {header[1]}:") if is_opt_out else None
        body = _indented_body(lines, row, row + 1, kind)
        return Block(kind, header[1], row, body, starts_example=not is_opt_out, skip=skip)
    if text in ("Example", "Examples") and _is_underlined(lines, row):
        end = next(
            (end for end in range(row + 2, len(lines)) if _is_underlined(lines, end)), len(lines)
        )
        return Block(BlockKind.SECTION, text, row, trimmed(lines, row + 2, end))
    return None


def code_block_at(lines: list[Line], row: int, aliases: Mapping[str, str]) -> Block | None:
    """The directive or fence that opens at `row`, if one does."""
    text = lines[row].text.strip()
    if directive := _DIRECTIVE.fullmatch(text):
        options = range(row + 1, _end_of_options(lines, range(row + 1, len(lines))))
        start = next((at for at in options if _is_misplaced_code(lines, at, row + 1)), options.stop)
        body = _indented_body(lines, row, start, BlockKind.DIRECTIVE)
        return Block(BlockKind.DIRECTIVE, directive[1].lower(), row, body)
    if directive := _OTHER_DIRECTIVE.fullmatch(text):
        return _other_directive(lines, row, directive[1], directive[2], aliases)
    fence = FENCE_OPENER.fullmatch(text)
    # A bare row of tildes underlines a title, and so does one of backticks that nothing closes.
    if not fence or not (fence[1][0] == "`" or fence[2]):
        return None
    closer = next(
        (end for end in range(row + 1, len(lines)) if closes_fence(lines[end].text, fence[1])), None
    )
    if closer is None and not fence[2]:
        return None
    body = trimmed(lines, row + 1, closer or len(lines))
    block = Block(BlockKind.FENCE, fence[2].lower(), row, body, closer, fence[1] if closer else "")
    return with_attributes(block, text)


def _other_directive(
    lines: list[Line], row: int, name: str, argument: str, aliases: Mapping[str, str]
) -> Block | None:
    end = end_of_indented(lines, row + 1, lines[row].indent)
    start = _end_of_options(lines, range(row + 1, end))
    margin = least_indent(lines[row + 1 : end])
    block = Block(BlockKind.LITERAL, name, row, trimmed(lines, start, end), margin=margin)
    options = [line.text for line in lines[row + 1 : start]]
    body = [line.text for line in lines[start:end]]
    return as_directive(block, argument, options, body, aliases)


def closes_fence(text: str, opening: str) -> bool:
    text = text.strip()
    return text.startswith(opening) and not text.strip(opening[0])


def _end_of_options(lines: list[Line], rows: range) -> int:
    """The row below the options at the start of `rows`. One goes on in lines that are deeper."""
    for row in rows:
        line, first = lines[row], lines[rows.start]
        goes_on = line.indent > first.indent and not (line.is_blank or line.is_prompt)
        if not (goes_on or OPTION.fullmatch(line.text.strip())):
            return row
    return rows.stop


def _is_misplaced_code(lines: list[Line], row: int, first_option: int) -> bool:
    """Whether a row that seems to continue an option must be code, as no other body follows."""
    if OPTION.fullmatch(lines[row].text.strip()):
        return False
    below = next_filled(lines, next_blank(lines, row))
    between = range(lines[first_option].indent, lines[row].indent)
    return below == len(lines) or lines[below].indent not in between


def _is_underlined(lines: list[Line], row: int) -> bool:
    if row + 1 >= len(lines) or not UNDERLINE.fullmatch(lines[row + 1].text.strip()):
        return False
    return lines[row].text.strip()[:1].isalpha() and (row == 0 or lines[row - 1].is_blank)


def _indented_body(lines: list[Line], header: int, start: int, kind: BlockKind) -> range:
    """The rows indented under a header or, if the author forgot that, those level with it."""
    indent = lines[header].indent
    start = next_filled(lines, start)
    if start == len(lines) or lines[start].indent != indent:
        return trimmed(lines, start, end_of_indented(lines, start, indent))
    ends = (row for row in range(start, len(lines)) if _ends_level_body(lines, row, indent, kind))
    return trimmed(lines, start, next(ends, len(lines)))


def _ends_level_body(lines: list[Line], row: int, indent: int, kind: BlockKind) -> bool:
    text, after_gap = lines[row].text.strip(), lines[row - 1].is_blank
    if not text or lines[row].indent != indent:
        return bool(text) and lines[row].indent < indent
    if kind is BlockKind.OPT_OUT:
        return after_gap and not lines[row].is_prompt
    if kind is BlockKind.DIRECTIVE and text.startswith((".. ", "..code")):
        return True
    return bool(_HEADER.fullmatch(text) or (after_gap and _OTHER_HEADER.fullmatch(text)))


def only_shown(reason: str) -> Skip:
    return Skip(reason, SkipCause.ONLY_SHOWN)


def as_directive(
    block: Block,
    argument: str,
    option_lines: Iterable[str],
    body: Sequence[str],
    aliases: Mapping[str, str],
) -> Block | None:
    """What the directive that the block's label names makes of it. None if it holds no code."""
    name, options = aliases.get(block.label, block.label), _options(option_lines)
    language = argument.strip().lower()
    has_markup = any(line.lstrip().startswith(_NESTED_MARKUP) for line in body)
    unknown = min(options.keys() - _KNOWN_OPTIONS, default=None)
    # A project's directive has options of its own, which matter only if they change the syntax.
    if unknown and block.label in aliases:
        is_readable = has_markup or name == "testoutput"
        unknown = None if is_readable or is_python(textwrap.dedent("\n".join(body))) else unknown
    skip = None if unknown is None else only_shown(f"the option :{unknown}: is not understood")
    if name in _ROLES:
        return _as_test(block._replace(label=name, skip=skip), argument, options)
    if name == "code-block":
        return block._replace(label=language or "python", skip=skip)
    if name == INVISIBLE and language in PYTHON_LABELS:
        return block._replace(label="python", runs_without_prompts=True)
    skip = only_shown(f"the {name} directive is not understood")
    if name in _FOREIGN and not any(line.lstrip().startswith(">>>") for line in body):
        return block._replace(skip=skip, runs_without_prompts=True)
    # Only the name suggests that a project's directive holds code, so its block is just counted.
    if ("code" in name or name == "plot") and not has_markup and language in ("", *PYTHON_LABELS):
        return block._replace(label="python", skip=only_shown(f"{skip}; see `block-aliases`"))
    return None


def _as_test(block: Block, argument: str, options: Mapping[str, str]) -> Block:
    versions = "".join(options.get("pyversion", "").split())
    requires = (f"module:python{versions}",) if versions else ()
    role = _ROLES[block.label]
    groups = tuple(dict.fromkeys(filter(None, map(str.strip, argument.split(",")))))
    return block._replace(
        role=role,
        guard=Guard(options.get("options", ""), requires, options.get("skipif", "")),
        groups=(ALL_GROUPS,) if ALL_GROUPS in groups else groups or (DEFAULT_GROUP,),
        runs_without_prompts=role is not Role.PROMPTS,
    )


def _options(lines: Iterable[str]) -> dict[str, str]:
    """Reads `:name: value`, and MyST's `name: value`. A value goes on in deeper lines."""
    options: dict[str, str] = {}
    name, margin = "", None
    for line in filter(str.strip, lines):
        indent, option = len(line) - len(line.lstrip()), _NAME_AND_VALUE.fullmatch(line.strip())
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


def with_attributes(block: Block, info: str) -> Block:
    """The same with what stands behind a fence's language, such as `notest` or `test="skip"`."""
    attributes = {name: value for name, _, value in _ATTRIBUTE.findall(info)}
    test, version = attributes.get("test", ""), attributes.get("requires", "")
    if _NOTEST.search(info):
        return block._replace(skip=only_shown("in a fence marked notest"))
    if test.startswith(("skip", "xfail")):
        return block._replace(skip=only_shown(f'in a fence marked test="{test}"'))
    if version and not re.fullmatch(r"\d+(?:\.\d+)*", version):
        return block._replace(skip=only_shown(f'requires="{version}" is not understood'))
    guard = Guard(
        "+IGNORE_WANT" if test == "no-print-intercept" else "",
        (f"module:python>={version}",) if version else (),
    )
    groups = (f"group {attributes['group']}",) if "group" in attributes else ()
    return with_tags(block._replace(guard=guard, groups=groups), info)


def with_tags(block: Block, tags: str) -> Block:
    """The same with the tags of a notebook's cell, which are looked for in a text."""
    if "skip-execution" in tags:
        # Such a cell is often left out because it would raise.
        block = block._replace(
            guard=block.guard._replace(options="+SKIP(skip-execution)"), may_raise=True
        )
    return block._replace(may_raise=True) if "raises-exception" in tags else block
