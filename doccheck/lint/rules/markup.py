"""The markup around examples."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from doccheck.formats.blocks import OPTION, UNDERLINE
from doccheck.formats.edits import insert_text, replace_text
from doccheck.lint.file import CheckedFile
from doccheck.lint.indenting import Indenter
from doccheck.lint.misspelling import misspelling_of, slips
from doccheck.lint.rule import rule
from doccheck.model import Block, BlockKind, Docstring, Finding, Line, ParsedDocstring

_DOTS = re.compile(r"\n[ \t]*\.{1,3}(?! code-block:: (?:python|pycon|text)\n)[ \t]*(?:[cC]|sou)")
_LONE_WORD = re.compile(r"\n[ \t]*[Ee][A-Za-z]{4,8}[ \t]*[:;\uff1a]*[ \t]*(?=\n)")
_DIRECTIVE_LIKE = re.compile(r"(\.{1,3})\s*([A-Za-z][\w -]{2,11}?)\s*(:{0,3})\s*([\w+#-]*)")
_DIRECTIVE_PARTS = re.compile(r"\.\.(\s*)([\w-]+)\s*:+(\s*)([^\s:]*)\s*:*")
_WELL_FORMED = re.compile(r"\.\. +(?:code-block|code|sourcecode) ?::(?: +[\w+#-]+)?", re.IGNORECASE)
_CODE_ON_SAME_LINE = re.compile(r"\.\. +code-block:: *(?:python|pycon) +(?:>>>|import )")
_PYTHON = ("python", "python3", "pycon")
_HEADER_LIKE = re.compile(r"([A-Za-z]{5,9})\s*([:;\uff1a]*)")
_HEADER = re.compile(r"Examples?\s*::?")
_LISTS = re.compile(
    r"(?:Args|Arguments|Parameters|Keyword Arg(?:ument)?s|Attributes|Returns?|Yields?|Raises)\s*:"
)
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
    formats=True,
)
def malformed_code_block(file: CheckedFile) -> Iterator[Finding]:
    """A `code-block` directive or a fence is written so that it will not render.

    Sphinx then drops the block or shows it as running text, often without a warning. The directive needs the exact form
    `.. code-block:: language`, a blank line below it and its options, and a body that is indented under it. A fence
    must be closed.
    """
    for parsed in file.docstrings:
        docstring, indenter = parsed.docstring, Indenter(parsed, file.plain_code_in(parsed))
        rows = _rows_starting(parsed, _DOTS) if parsed.markup.has_directives else ()
        misspelt = {row: fault for row in rows for fault in _spelling_fault(docstring, row)}
        yield from misspelt.values()
        end = 0
        for block in (block for block in parsed.blocks if block.is_code):
            # A block within another one is only shown, so what is wrong with it harms nothing.
            is_shown, end = block.header < end, max(end, block.body.stop)
            if block.kind is BlockKind.DIRECTIVE:
                faults = [*_layout_faults(docstring, block, indenter)]
                faults += _odd_spacing(docstring, block) if block.header not in misspelt else ()
                if not is_shown:
                    yield from faults
                elif block.is_python:
                    yield from (
                        replace(one, is_cosmetic=True)
                        for one in faults
                        if one.is_fixable(unsafe=False)
                    )
            elif (
                block.kind is BlockKind.FENCE
                and block.is_python
                and block.closer is None
                and not is_shown
            ):
                help = f"add a line with {docstring.lines[block.header].text.strip()[:3]} below the code"
                yield Finding(docstring.row_span(block.header), "this fence is never closed", help)


def _rows_starting(parsed: ParsedDocstring, pattern: re.Pattern[str]) -> Iterator[int]:
    """The rows that match from the line end above them, and are neither code, output nor within a code block."""
    text, row, at = f"\n{parsed.docstring.text}\n", 0, 0
    for match in pattern.finditer(text):
        row, at = row + text.count("\n", at, match.start()), match.start()
        if not _is_shown(parsed.docstring.lines, row, parsed.code_block_at(row)):
            yield row


def _is_shown(lines: list[Line], row: int, block: Block | None) -> bool:
    if block and (
        block.kind is not BlockKind.DIRECTIVE or lines[row].indent > lines[block.header].indent
    ):
        return True
    above = row
    while above and lines[above].text.strip() and not lines[above].is_prompt:
        above -= 1
    return lines[above].is_prompt and lines[row].indent >= lines[above].indent


def _spelling_fault(docstring: Docstring, row: int) -> Iterator[Finding]:
    line = docstring.lines[row]
    text = line.text.strip()
    if _WELL_FORMED.fullmatch(text):
        language = text.rpartition(":")[2].strip().lower()
        meant = (
            None
            if language.endswith(("ython", "ython2", "ython3"))
            else misspelling_of(language, _PYTHON)
        )
        if meant and language not in _PYTHON:
            end = line.content_start + len(text)
            finding = Finding(
                docstring.row_span(row),
                f"unknown language `{language}`",
                f"did you mean `{meant}`?",
            )
            yield finding.fixed_by(
                replace_text(docstring, end - len(language), end, meant), safe=False
            )
    elif _CODE_ON_SAME_LINE.match(text):
        yield Finding(
            docstring.row_span(row),
            "code stands on the directive's line",
            "move it below a blank line",
        )
    elif (like := _DIRECTIVE_LIKE.fullmatch(text)) and (like[3] or like[4]):
        word = like[2].lower()
        name = word if word in ("code", "sourcecode") and like[3] else "code-block"
        if slips(word, name) <= 2:
            meant = f".. {name}:: {like[4]}".rstrip()
            finding = Finding(
                docstring.row_span(row), "this is not read as a directive", f"write `{meant}`"
            )
            edits = replace_text(
                docstring, line.content_start, line.content_start + len(text), meant
            )
            yield finding.fixed_by(edits, safe=word == name)


def _odd_spacing(docstring: Docstring, block: Block) -> Iterator[Finding]:
    header = docstring.lines[block.header]
    parts = (
        _DIRECTIVE_PARTS.fullmatch(header.text.strip()) if block.is_python and block.body else None
    )
    if (
        parts
        and (wanted := f"..{parts[1] or ' '}{parts[2]}::{parts[3] or ' '}{parts[4]}") != parts[0]
    ):
        message = "the directive is not in its usual form"
        finding = Finding(
            docstring.row_span(block.header), message, f"write `{wanted}`", is_cosmetic=True
        )
        yield finding.fixed_by(replace_text(docstring, header.content_start, header.end, wanted))


def _layout_faults(docstring: Docstring, block: Block, indenter: Indenter) -> Iterator[Finding]:
    lines, span = docstring.lines, docstring.row_span(block.header)
    if not block.body:
        yield Finding(span, "the code block is empty", "indent its code under it")
        return
    header, first, above = lines[block.header], lines[block.body.start], lines[block.body.start - 1]
    if above.text.strip():
        finding = Finding(span, "no blank line between the directive and its code", "add one")
        yield finding.fixed_by(insert_text(docstring, above.end, "\n"))
    elif OPTION.fullmatch(first.text.strip()) and block.is_python:
        finding = Finding(
            span, "a blank line makes the directive's options part of its code", "remove it"
        )
        yield finding.fixed_by(replace_text(docstring, header.end, above.end, ""), safe=False)
    edits = indenter.edits(block) if block.is_python else None
    if first.indent <= header.indent:
        finding = Finding(span, "the code is not indented under its directive", "indent it")
        yield finding.fixed_by(edits) if edits else finding
    elif edits:
        yield Finding(
            span, "the code is indented unevenly", "run `doccheck format`", is_cosmetic=True
        ).fixed_by(edits)


@rule(
    bad="""
    | Examples:
    | >>> 6 * 7
    | 42
    """,
    good="""
    | Examples:
    |     >>> 6 * 7
    |     42
    """,
    fix="safe",
    formats=True,
)
def indentation(file: CheckedFile) -> Iterator[Finding]:
    """An example is not indented under its header.

    In Google's style a section holds what is indented under its header. The fix moves the examples and leaves prose
    where it is. This is a matter of style: `check` and `format` mind it, and `lint` only if the rule is selected.
    """
    for parsed in file.docstrings:
        indenter = Indenter(parsed, file.plain_blocks_in(parsed))
        for block in parsed.blocks:
            if (
                block.kind is BlockKind.SECTION
                and block.starts_example
                and (edits := indenter.edits(block))
            ):
                span, message = (
                    parsed.docstring.row_span(block.header),
                    "the example is not indented under its header",
                )
                yield Finding(span, message, "run `doccheck format`", is_cosmetic=True).fixed_by(
                    edits
                )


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
def section_header(file: CheckedFile) -> Iterator[Finding]:
    """An Examples header is misspelt or misplaced.

    Documentation tools then show no Examples section, and runners that go by sections miss the code. A header is
    misplaced when it is indented into a section such as `Args:` or `Returns:`, or has a prompt on its own line.

    The fix corrects the spelling. It is unsafe because each header starts a new example, with names of its own.
    """
    for code in file.examples:
        for step in code.example.steps:
            if step.problem and step.problem.rule == "section-header":
                yield step.problem
    for parsed in (parsed for parsed in file.docstrings if parsed.markup.has_sections):
        for row in _rows_starting(parsed, _LONE_WORD):
            yield from _header_fault(parsed.docstring, row)


def _header_fault(docstring: Docstring, row: int) -> Iterator[Finding]:
    lines, text = docstring.lines, docstring.lines[row].text.strip()
    like = _HEADER_LIKE.fullmatch(text)
    if not like or not _heads_example(lines, row):
        return
    if _HEADER.fullmatch(text):
        if around := _enclosing_list(lines, row):
            message = f"the header is indented into the `{around}` section"
            yield Finding(docstring.row_span(row), message, f"dedent it to the level of `{around}`")
        return
    word = "Examples" if like[1].lower().endswith("s") else "Example"
    underlined = bool(UNDERLINE.fullmatch(lines[row + 1].text.strip()))
    starts_paragraph = row == 0 or not lines[row - 1].text.strip() or like[1][0].isupper()
    if _ODD_UNDERLINE.fullmatch(lines[row + 1].text.strip()):
        if text == word and "_" in lines[row + 1].text:  # The others underline an ordinary title.
            yield Finding(
                docstring.row_span(row),
                "this underline makes no section header",
                "underline it with `-`",
            )
        return
    meant = word if underlined else f"{word}{'::' if like[2] == '::' else ':'}"
    is_near = slips(like[1].lower(), word.lower()) <= 2 and like[1].lower() not in (
        "sample",
        "samples",
        "exemplar",
    )
    is_title = underlined and text.lower() == word.lower()
    if (
        is_near
        and starts_paragraph
        and text != meant
        and not is_title
        and not _enclosing_list(lines, row)
    ):
        start = lines[row].content_start
        finding = Finding(
            docstring.row_span(row), f"`{text}` is not read as a section header", f"write `{meant}`"
        )
        yield finding.fixed_by(replace_text(docstring, start, start + len(text), meant), safe=False)


def _heads_example(lines: list[Line], row: int) -> bool:
    """Whether a prompt or a Python block comes before the next line that is indented less."""
    for line in map(lines.__getitem__, range(row + 1, len(lines))):
        text = line.text.strip()
        if line.is_prompt or re.match(r"\.\. code-block:: *py|```py", text):
            return True
        if text and (line.indent < lines[row].indent or _HEADER.fullmatch(text)):
            break
    return False


def _enclosing_list(lines: list[Line], row: int) -> str | None:
    """The header of the section of which this row reads as one more item."""
    indent = lines[row].indent
    above = (line for line in map(lines.__getitem__, reversed(range(row))) if line.text.strip())
    header = next(
        (line for line in above if line.indent < indent or _HEADER.fullmatch(line.text.strip())),
        None,
    )
    return header.text.strip() if header and _LISTS.fullmatch(header.text.strip()) else None
