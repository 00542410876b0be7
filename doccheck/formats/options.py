"""What markup says about running the code in it or below it.

That is the name, options and attributes of a code block, pytest-doctestplus's marks, and Sybil's
`skip:` comments.
"""

from __future__ import annotations

import ast
import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from doccheck.model import (
    ALL_GROUPS,
    DEFAULT_GROUP,
    NO_BLOCK,
    PYTHON_LABELS,
    REMOTE_DATA,
    Block,
    Docstring,
    Guard,
    Line,
    Markup,
    Role,
    Skip,
    SkipCause,
    end_of_indented,
)
from doccheck.syntax.parsing import is_python, parse_python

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
# Sybil's comment that holds code to run. A page with one is meant to be a single session.
INVISIBLE = "invisible-code-block"
_KNOWN_OPTIONS = frozenset(
    {"options", "pyversion", "skipif"}
    | {"caption", "class", "hide", "linenos", "name", "no-trim-doctest-flags", "trim-doctest-flags"}
)
_OPTION = re.compile(r":?([\w-]+):(?:\s+(.*))?")
_IN_QUOTES = re.compile(r"'[^']*'|\"[^\"]*\"")
_NOTEST = re.compile(r"(?<![^\s{,.])notest(?![^\s,}])")
_ATTRIBUTE = re.compile(r"""(?<![\w-])(test|requires|group)=(["'])(.*?)\2""")
_NESTED_MARKUP = (">>>", ".. ", "```", ":::")

# A directive or a comment, in reStructuredText, Markdown, MyST, TeX or plain text.
_MARK = re.compile(
    r"(?:\.\.|<!--|%|#(?=.*(?:::|-all$))|(?:`{3,}|~{3,}|:{3,})\s*\{)\s*"
    r"doctest-(?P<name>[a-z]+(?:-[a-z]+)*)\s*(?:(?:(?P<colons>::|\})|:)(?P<argument>.*?))?\s*(?:-->)?"
)
_SYBIL_SKIP = re.compile(r"(?:\.\.|<!--+|%)\s*skip::?\s*(next|start|end)\b\s*(.*?)\s*(?:--+>)?")
_STATEMENT = re.compile(r"\s*>>>\s+[^\s#]")
_REQUIREMENT = re.compile(r"[\w.-]+(?:(?:\s*,)?\s*[<>=!~]=?=?\s*[\w.*]+)*")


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


def guards_in(docstring: Docstring, markup: Markup) -> dict[int, list[Guard]]:
    """What the marks say about each row."""
    guards, reach = defaultdict(list), Counter[Guard]()  # A mark that is repeated adds nothing.
    if "doctest-" in docstring.text or "skip:" in docstring.text:
        for rows, guard in _marks(docstring.lines, markup):
            for row in range(max(rows.start, reach[guard]), rows.stop):
                guards[row].append(guard)
            reach[guard] = max(reach[guard], rows.stop)
    return guards


def _marks(lines: list[Line], markup: Markup) -> Iterator[tuple[range, Guard]]:
    shown = range(0)  # A page about these marks shows them in its code blocks.
    started: list[tuple[int, Guard]] = []
    for row, line in enumerate(lines):
        if row in shown:
            continue
        mark, skip = (pattern.fullmatch(line.text.strip()) for pattern in (_MARK, _SYBIL_SKIP))
        if mark and (guard := _doctestplus_guard(mark)):
            is_for_all = mark["name"].endswith("-all")
            yield range(row, len(lines) if is_for_all else _reach(lines, row, markup)), guard
        elif skip and skip[1] == "next":
            yield range(row, _end_of_next_example(lines, row, markup)), _sybil_guard(skip[2])
        elif skip:
            yield from ((range(start, row), guard) for start, guard in started)
            started = [(row, _sybil_guard(skip[2]))] if skip[1] == "start" else []
        elif (block := markup.block_at(row)) and block.is_code and not block.role:
            shown = block.body
    yield from ((range(start, len(lines)), guard) for start, guard in started)


def _sybil_guard(argument: str) -> Guard:
    """Behind `skip: next` may stand a reason in quotes, or `if(condition, reason)`."""
    try:
        match parse_python(re.sub(r"^if\b", "if_", argument)).body:
            case [ast.Expr(ast.Call(ast.Name("if_"), [condition, *_]))]:
                return Guard(skip_if=ast.unparse(condition))
    except SyntaxError:
        pass
    reason = re.sub(r"""[()'"]""", "", argument) or "below a `skip:` comment"
    return Guard(f"+SKIP({reason})")


def _end_of_next_example(lines: list[Line], mark: int, markup: Markup) -> int:
    """To Sybil, an example is one statement with a prompt, or a block of code without any."""
    for row in range(mark + 1, len(lines)):
        block = markup.block_at(row)
        is_script = block and (block.is_python or block.runs_without_prompts)
        if block and is_script and not any(lines[at].is_prompt for at in block.body):
            return block.body.stop
        if _STATEMENT.match(lines[row].text) or _SYBIL_SKIP.fullmatch(lines[row].text.strip()):
            return row + 1
    return len(lines)


def _doctestplus_guard(mark: re.Match[str]) -> Guard | None:
    name, argument = mark["name"].removesuffix("-all"), (mark["argument"] or "").strip()
    if name == "skip":
        skip = Guard(f"+SKIP(doctest-{mark['name']})")
        return Guard(requires=("posix",)) if argument == "win32" else skip
    if name == "remote-data":
        return Guard(requires=(REMOTE_DATA,))
    if name == "requires" and (needs := _REQUIREMENT.findall(argument)):
        return Guard(requires=tuple(f"module:{''.join(need.split())}" for need in needs))
    # Without the colons of a directive, it is a remark that happens to start with these letters.
    return Guard(f"+SKIP(doctest-{mark['name']} is not understood)") if mark["colons"] else None


def _reach(lines: list[Line], mark: int, markup: Markup) -> int:
    """The row below what a mark is about: its body, or else the next block or paragraph."""
    own = markup.block_at(mark) or NO_BLOCK
    if own.body:
        return own.body.stop
    mark = own.closer or mark
    filled = (row for row in range(mark + 1, len(lines)) if lines[row].text.strip())
    first = next((row for row in filled if not _is_stacked(lines[row], lines[mark])), len(lines))
    below = range(first, len(lines))
    if below and lines[first].indent > lines[mark].indent:
        return end_of_indented(lines, first, lines[mark].indent)
    for row in below:
        if lines[row].is_blank:
            return row
        if (block := markup.block_at(row)) and block.is_code:
            return block.body.stop
    return len(lines)


def _is_stacked(line: Line, mark: Line) -> bool:
    return line.indent == mark.indent and _MARK.fullmatch(line.text.strip()) is not None
