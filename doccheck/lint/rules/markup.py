"""The markup around examples."""

from __future__ import annotations

import re
from collections.abc import Iterator

from doccheck.collect.blocks import OPTION, UNDERLINE, closes_fence
from doccheck.collect.prompts import is_prompt
from doccheck.lint.rule import Finding, rule
from doccheck.lint.spelling import misspelling_of, slips
from doccheck.lint.subject import Subject, by_format, replacement, row_span
from doccheck.model import Block, Docstring, Line, ParsedDocstring, Span

_DOTS = re.compile(r"\n[ \t]*\.{1,3}(?! code-block:: (?:python|pycon|text)\n)[ \t]*(?:[cC]|sou)")
_LONE_WORD = re.compile(r"\n[ \t]*[Ee][A-Za-z]{4,8}[ \t]*[:;\uff1a]*[ \t]*(?=\n)")
_DIRECTIVE_LIKE = re.compile(r"(\.{1,3})\s*([A-Za-z][\w -]{2,11}?)\s*(:{0,3})\s*([\w+#-]*)")
_WELL_FORMED = re.compile(r"\.\. +(?:code-block|code|sourcecode) ?::(?: +[\w+#-]+)?", re.IGNORECASE)
_CODE_ON_SAME_LINE = re.compile(r"\.\. +code-block:: *(?:python|pycon) +(?:>>>|import )")
_PYTHON = ("python", "python3", "pycon")
_HEADER_LIKE = re.compile(r"([A-Za-z]{5,9})\s*([:;\uff1a]*)")
_HEADER = re.compile(r"Examples?\s*::?")
_LISTS = re.compile(r"(?:Args|Arguments|Parameters|Keyword Arg(?:ument)?s|Attributes|Returns?|Yields?|Raises)\s*:")
_ODD_UNDERLINE = re.compile(r"([_~^*+.#'\"`])\1{2,}")


@rule(
    bad="""
    | .. code-block:: python
    |     >>> 6 * 7
    |     42
    """,
    good="""
    | .. code-block:: python
    |
    |     >>> 6 * 7
    |     42
    """,
    fix="safe",
)
def malformed_code_block(subject: Subject) -> Iterator[Finding]:
    """A `code-block` directive or a fence is written so that it will not render.

    Sphinx then drops the block or shows it as running text, often without a warning. The directive needs the exact form
    `.. code-block:: language`, a blank line below it and its options, and a body that is indented under it. A fence
    must be closed.
    """
    is_markdown = subject.source.is_markdown
    for parsed in subject.docstrings:
        docstring, lines = parsed.docstring, parsed.docstring.lines
        for block in _outermost(parsed):
            if block.kind == "directive" and not is_markdown:
                yield from _layout_faults(docstring, block)
            elif block.kind == "fence" and block.is_python:
                opening = lines[block.header].text.strip()[:3]
                if not any(closes_fence(lines[row], opening) for row in range(block.body.stop, len(lines))):
                    help = f"add a line with {opening} below the code"
                    yield Finding(row_span(docstring, block.header), "this fence is never closed", help)
        if not is_markdown:
            for row in _rows_starting(subject, parsed, _DOTS):
                yield from _spelling_fault(docstring, row)


def _outermost(parsed: ParsedDocstring) -> Iterator[Block]:
    """The code blocks that are markup themselves, rather than shown by another."""
    end = 0
    for block in parsed.blocks:
        if block.kind in ("directive", "fence") and block.header >= end:
            end = block.body.stop
            yield block


def _rows_starting(subject: Subject, parsed: ParsedDocstring, pattern: re.Pattern[str]) -> Iterator[int]:
    """The rows that match from the line end above them, and are neither code, output nor within a code block."""
    text, row, at = f"\n{parsed.docstring.text}\n", 0, 0
    for match in pattern.finditer(text):
        row, at = row + text.count("\n", at, match.start()), match.start()
        if not _is_shown(parsed.docstring.lines, row, subject.code_block_at(parsed, row)):
            yield row


def _is_shown(lines: list[Line], row: int, block: Block | None) -> bool:
    if block and (block.kind == "fence" or lines[row].indent > lines[block.header].indent):
        return True
    above = row
    while above and lines[above].text.strip() and not is_prompt(lines[above]):
        above -= 1
    return is_prompt(lines[above]) and lines[row].indent >= lines[above].indent


def _spelling_fault(docstring: Docstring, row: int) -> Iterator[Finding]:
    line = docstring.lines[row]
    text = line.text.strip()
    if _WELL_FORMED.fullmatch(text):
        language = text.rpartition(":")[2].strip().lower()
        meant = None if language.endswith(("ython", "ython2", "ython3")) else misspelling_of(language, _PYTHON)
        if meant and language not in _PYTHON:
            end = line.content_start + len(text)
            fix = replacement(docstring, end - len(language), end, meant, safe=False)
            yield Finding(row_span(docstring, row), f"unknown language `{language}`", f"did you mean `{meant}`?", fix)
    elif _CODE_ON_SAME_LINE.match(text):
        yield Finding(row_span(docstring, row), "code stands on the directive's line", "move it below a blank line")
    elif (like := _DIRECTIVE_LIKE.fullmatch(text)) and (like[3] or like[4]):
        word = like[2].lower()
        name = word if word in ("code", "sourcecode") and like[3] else "code-block"
        if slips(word, name) <= 2:
            meant = f".. {name}:: {like[4]}".rstrip()
            fix = replacement(docstring, line.content_start, line.content_start + len(text), meant, safe=word == name)
            yield Finding(row_span(docstring, row), "this is not read as a directive", f"write `{meant}`", fix)


def _layout_faults(docstring: Docstring, block: Block) -> Iterator[Finding]:
    lines, span = docstring.lines, row_span(docstring, block.header)
    if not block.body:
        yield Finding(span, "the code block is empty", "indent its code under it")
        return
    first, above = lines[block.body.start], lines[block.body.start - 1]
    if above.text.strip():
        fix = replacement(docstring, above.end, above.end, "\n", safe=True)
        yield Finding(span, "no blank line between the directive and its code", "add one", fix)
    elif OPTION.fullmatch(first.text.strip()) and block.is_python:
        fix = replacement(docstring, lines[block.header].end, above.end, "", safe=False)
        yield Finding(span, "a blank line makes the directive's options part of its code", "remove it", fix)
    if first.indent <= lines[block.header].indent:
        fix = by_format(docstring, block.body) if block.is_python and is_prompt(first) else None
        yield Finding(span, "the code is not indented under its directive", "indent it", fix)


@rule(
    bad="""
    | Exmaples:
    |     >>> 6 * 7
    |     42
    """,
    good="""
    | Examples:
    |     >>> 6 * 7
    |     42
    """,
    fix="unsafe",
)
def section_header(subject: Subject) -> Iterator[Finding]:
    """An Examples header is misspelt or misplaced.

    Documentation tools then show no Examples section, and runners that go by sections miss the code. A header is
    misplaced when it is indented into a section such as `Args:` or `Returns:`, or has a prompt on its own line.

    The fix corrects the spelling. It is unsafe because each header starts a new example, with names of its own.
    """
    for code in subject.examples:
        for step in code.example.steps:
            if step.problem and step.problem.kind == "section-header":
                yield Finding(Span(step.problem.offset, step.problem.offset + 3), step.problem.message)
    for parsed in () if subject.source.is_document else subject.docstrings:
        for row in _rows_starting(subject, parsed, _LONE_WORD):
            yield from _header_fault(parsed.docstring, row)


def _header_fault(docstring: Docstring, row: int) -> Iterator[Finding]:
    lines, text = docstring.lines, docstring.lines[row].text.strip()
    like = _HEADER_LIKE.fullmatch(text)
    if not like or not _heads_example(lines, row):
        return
    if _HEADER.fullmatch(text):
        if around := _enclosing_list(lines, row):
            message = f"the header is indented into the `{around}` section"
            yield Finding(row_span(docstring, row), message, f"dedent it to the level of `{around}`")
        return
    word = "Examples" if like[1].lower().endswith("s") else "Example"
    underlined = bool(UNDERLINE.fullmatch(lines[row + 1].text.strip()))
    starts_paragraph = row == 0 or not lines[row - 1].text.strip() or like[1][0].isupper()
    if _ODD_UNDERLINE.fullmatch(lines[row + 1].text.strip()):
        if text == word and "_" in lines[row + 1].text:  # The others underline an ordinary title.
            yield Finding(row_span(docstring, row), "this underline makes no section header", "underline it with `-`")
        return
    meant = word if underlined else f"{word}{'::' if like[2] == '::' else ':'}"
    is_near = slips(like[1].lower(), word.lower()) <= 2 and like[1].lower() not in ("sample", "samples", "exemplar")
    is_title = underlined and text.lower() == word.lower()
    if is_near and starts_paragraph and text != meant and not is_title and not _enclosing_list(lines, row):
        start = lines[row].content_start
        fix = replacement(docstring, start, start + len(text), meant, safe=False)
        yield Finding(row_span(docstring, row), f"`{text}` is not read as a section header", f"write `{meant}`", fix)


def _heads_example(lines: list[Line], row: int) -> bool:
    """Whether a prompt or a Python block comes before the next line that is indented less."""
    for line in map(lines.__getitem__, range(row + 1, len(lines))):
        text = line.text.strip()
        if is_prompt(line) or re.match(r"\.\. code-block:: *py|```py", text):
            return True
        if text and (line.indent < lines[row].indent or _HEADER.fullmatch(text)):
            break
    return False


def _enclosing_list(lines: list[Line], row: int) -> str | None:
    """The header of the section of which this row reads as one more item."""
    indent = lines[row].indent
    above = (line for line in map(lines.__getitem__, reversed(range(row))) if line.text.strip())
    header = next((line for line in above if line.indent < indent or _HEADER.fullmatch(line.text.strip())), None)
    return header.text.strip() if header and _LISTS.fullmatch(header.text.strip()) else None
