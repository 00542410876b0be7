"""The markup around examples, and their indentation under it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from doccheck.collect.legacy import PlainBlock
from doccheck.collect.steps import cut_indent
from doccheck.formats.blocks import OPTION, UNDERLINE
from doccheck.formats.edits import insert_text, replace_text
from doccheck.lint.file import CheckedFile
from doccheck.lint.misspelling import is_within, misspelling_of
from doccheck.lint.rule import rule
from doccheck.model import (
    Block,
    BlockKind,
    Docstring,
    Edit,
    Finding,
    Line,
    ParsedDocstring,
)

# A line that may be meant for a code directive, unless it is plainly a right one.
_MAYBE_DIRECTIVE = re.compile(
    r"\n[ \t]*\.{1,3}(?! code-block:: (?:python|pycon|text)\n)[ \t]*(?:[cC]|sou)"
)
# A line that may be meant for an Examples header.
_MAYBE_HEADER = re.compile(r"\n[ \t]*[Ee][A-Za-z]{4,8}[ \t]*[:;\uff1a]*[ \t]*(?=\n)")
_DIRECTIVE_LIKE = re.compile(
    r"\.{1,3}\s*(?P<name>[A-Za-z][\w -]{2,11}?)\s*(?P<colons>:{0,3})\s*(?P<language>[\w+#-]*)"
)
_DIRECTIVE_PARTS = re.compile(r"\.\.(\s*)([\w-]+)\s*:+(\s*)([^\s:]*)\s*:*")
_WELL_FORMED = re.compile(r"\.\. +(?:code-block|code|sourcecode) ?::(?: +[\w+#-]+)?", re.IGNORECASE)
_CODE_ON_SAME_LINE = re.compile(r"\.\. +code-block:: *(?:python|pycon) +(?:>>>|import )")
_PYTHON = ("python", "python3", "pycon")
_NOT_MISSPELT = ("sample", "samples", "exemplar")
_HEADER = re.compile(r"Examples?\s*::?")
_LISTS = re.compile(
    r"(?:Args|Arguments|Parameters|Keyword Arg(?:ument)?s|Attributes|Returns?|Yields?|Raises)\s*:"
)
_ODD_UNDERLINE = re.compile(r"([_~^*+.#'\"`])\1{2,}")
_INDENT_WIDTH = 4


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

    Sphinx then drops the block or shows it as running text, often without a warning. The directive
    needs the exact form `.. code-block:: language`, a blank line below it and its options, and a
    body that is indented under it. A fence must be closed.
    """
    for parsed in file.docstrings:
        docstring, indenter = parsed.docstring, _Indenter(parsed, file.promptless[parsed])
        rows = _rows_starting(parsed, _MAYBE_DIRECTIVE) if parsed.markup.has_directives else ()
        misspelt = {row: fault for row in rows if (fault := _spelling_fault(docstring, row))}
        yield from misspelt.values()
        end = 0
        for block in (block for block in parsed.blocks if block.is_code):
            # A block within another one is only shown, so what is wrong with it harms nothing.
            is_nested, end = block.header < end, max(end, block.body.stop)
            faults = [*_block_faults(docstring, block, indenter)]
            faults += _odd_spacing(docstring, block) if block.header not in misspelt else ()
            for fault in faults:
                if not is_nested:
                    yield fault
                elif block.is_python and fault.is_fixable(unsafe=False):
                    yield replace(fault, is_cosmetic=True)


def _respelt(docstring: Docstring, row: int, message: str, meant: str, *, safe: bool) -> Finding:
    """The finding for a row that should read `meant`, with its fix."""
    line = docstring.lines[row]
    edits = replace_text(docstring, line.content_start, line.start + len(line.text.rstrip()), meant)
    return Finding(docstring.row_span(row), message, f"write `{meant}`").fixed_by(edits, safe=safe)


def _rows_starting(parsed: ParsedDocstring, pattern: re.Pattern[str]) -> Iterator[int]:
    """The rows of prose that a pattern matches, starting at the line end above them."""
    for match in pattern.finditer(f"\n{parsed.docstring.text}\n"):
        row = parsed.docstring.row_at(match.start())
        if not _is_code_or_output(parsed.docstring.lines, row, parsed.code_block_at(row)):
            yield row


def _is_code_or_output(lines: list[Line], row: int, block: Block | None) -> bool:
    is_directive = block and block.kind is BlockKind.DIRECTIVE
    if block and (not is_directive or lines[row].indent > lines[block.header].indent):
        return True
    above = row
    while above and lines[above].text.strip() and not lines[above].is_prompt:
        above -= 1
    return lines[above].is_prompt and lines[row].indent >= lines[above].indent


def _spelling_fault(docstring: Docstring, row: int) -> Finding | None:
    text = docstring.lines[row].text.strip()
    if _WELL_FORMED.fullmatch(text):
        language = text.rpartition(":")[2].strip().lower()
        is_known = language in _PYTHON or language.endswith(("ython", "ython2", "ython3"))
        if not is_known and (meant := misspelling_of(language, _PYTHON)):
            message, right = f"unknown language `{language}`", text[: -len(language)] + meant
            finding = _respelt(docstring, row, message, right, safe=False)
            return replace(finding, help=f"did you mean `{meant}`?")
    elif _CODE_ON_SAME_LINE.match(text):
        message = "code stands on the directive's line"
        return Finding(docstring.row_span(row), message, "move it below a blank line")
    elif (like := _DIRECTIVE_LIKE.fullmatch(text)) and (like["colons"] or like["language"]):
        word = like["name"].lower()
        name = word if word in ("code", "sourcecode") and like["colons"] else "code-block"
        if is_within(2, word, name):
            message, meant = "this is not read as a directive", f".. {name}:: {like['language']}"
            return _respelt(docstring, row, message, meant.rstrip(), safe=word == name)
    return None


def _odd_spacing(docstring: Docstring, block: Block) -> Iterator[Finding]:
    parts = _DIRECTIVE_PARTS.fullmatch(docstring.lines[block.header].text.strip())
    if parts and block.kind is BlockKind.DIRECTIVE and block.is_python and block.body:
        before, name, after, language = parts.groups()
        meant = f"..{before or ' '}{name}::{after or ' '}{language}"
        if meant != parts[0]:
            message = "the directive is not in its usual form"
            finding = _respelt(docstring, block.header, message, meant, safe=True)
            yield replace(finding, is_cosmetic=True)


def _block_faults(docstring: Docstring, block: Block, indenter: _Indenter) -> Iterator[Finding]:
    lines, span = docstring.lines, docstring.row_span(block.header)
    if block.kind is BlockKind.FENCE and block.is_python and block.closer is None:
        help = f"add a line with {lines[block.header].text.strip()[:3]} below the code"
        yield Finding(span, "this fence is never closed", help)
    if block.kind is not BlockKind.DIRECTIVE:
        return
    if not block.body:
        yield Finding(span, "the code block is empty", "indent its code under it")
        return
    header, first, above = lines[block.header], lines[block.body.start], lines[block.body.start - 1]
    if above.text.strip():
        finding = Finding(span, "no blank line between the directive and its code", "add one")
        yield finding.fixed_by(insert_text(docstring, above.end, "\n"))
    elif OPTION.fullmatch(first.text.strip()) and block.is_python:
        message = "a blank line makes the directive's options part of its code"
        removal = replace_text(docstring, header.end, above.end, "")
        yield Finding(span, message, "remove it").fixed_by(removal, safe=False)
    edits = indenter.edits(block) if block.is_python else None
    if first.indent <= header.indent:
        finding = Finding(span, "the code is not indented under its directive", "indent it")
        yield finding.fixed_by(edits) if edits else finding
    elif edits:
        message = "the code is indented unevenly"
        yield Finding(span, message, "run `doccheck format`", is_cosmetic=True).fixed_by(edits)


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

    In Google's style a section holds what is indented under its header. The fix moves the examples
    and leaves prose where it is. This is a matter of style: `check` and `format` mind it, and
    `lint` only if the rule is selected.
    """
    message, help = "the example is not indented under its header", "run `doccheck format`"
    for parsed in file.docstrings:
        indenter = _Indenter(parsed, file.legacy_examples[parsed])
        for block in parsed.blocks:
            is_section = block.kind is BlockKind.SECTION and block.starts_example
            if is_section and (edits := indenter.edits(block)):
                span = parsed.docstring.row_span(block.header)
                yield Finding(span, message, help, is_cosmetic=True).fixed_by(edits)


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

    Documentation tools then show no Examples section, and runners that go by sections miss the
    code. A header is misplaced when it is indented into a section such as `Args:` or `Returns:`, or
    has a prompt on its own line.

    The fix corrects the spelling. It is unsafe because each header starts a new example, with names
    of its own.
    """
    for code in file.examples:
        for step in code.example.steps:
            if step.problem and step.problem.rule == "section-header":
                yield step.problem
    for parsed in (parsed for parsed in file.docstrings if parsed.markup.has_sections):
        for row in _rows_starting(parsed, _MAYBE_HEADER):
            if _heads_example(parsed.docstring.lines, row):
                yield from _header_faults(parsed.docstring, row)


def _header_faults(docstring: Docstring, row: int) -> Iterator[Finding]:
    """What is wrong with a lone word above an example."""
    lines, span = docstring.lines, docstring.row_span(row)
    text, below = lines[row].text.strip(), lines[row + 1].text.strip()
    written, around = text.lower().rstrip(" \t:;\uff1a"), _enclosing_list(lines, row)
    word = "Examples" if written.endswith("s") else "Example"
    if _HEADER.fullmatch(text):
        if around:
            message = f"the header is indented into the `{around}` section"
            yield Finding(span, message, f"dedent it to the level of `{around}`")
    elif _ODD_UNDERLINE.fullmatch(below):
        if text == word and "_" in below:  # The other characters underline an ordinary title.
            yield Finding(span, "this underline makes no section header", "underline it with `-`")
    elif not around and is_within(2, written, word.lower()) and written not in _NOT_MISSPELT:
        is_underlined = UNDERLINE.fullmatch(below)
        colons = "::" if text[len(written) :].strip() == "::" else ":"
        meant = word if is_underlined else word + colons
        is_right = text.lower() == word.lower() if is_underlined else text == meant
        starts_paragraph = row == 0 or lines[row - 1].is_blank or text[0].isupper()
        if starts_paragraph and not is_right:
            yield _respelt(
                docstring, row, f"`{text}` is not read as a section header", meant, safe=False
            )


def _heads_example(lines: list[Line], row: int) -> bool:
    """Whether a prompt or a Python block comes before the next line that is indented less."""
    for line in (lines[below] for below in range(row + 1, len(lines))):
        text = line.text.strip()
        if line.is_prompt or re.match(r"\.\. code-block:: *py|```py", text):
            return True
        if text and (line.indent < lines[row].indent or _HEADER.fullmatch(text)):
            break
    return False


def _enclosing_list(lines: list[Line], row: int) -> str | None:
    """The header of the section of which this row reads as one more item."""
    for line in (lines[above] for above in reversed(range(row))):
        text = line.text.strip()
        if text and (line.indent < lines[row].indent or _HEADER.fullmatch(text)):
            return text if _LISTS.fullmatch(text) else None
    return None


class _Indenter:
    """Indents the examples of one docstring. `plains` are those without prompts."""

    def __init__(self, parsed: ParsedDocstring, plains: Sequence[PlainBlock]) -> None:
        self._parsed, self._docstring = parsed, parsed.docstring
        self._lines = parsed.docstring.lines
        self._plains = [plain for plain in plains if not plain.problem]
        self._converted = {plain.block.header for plain in self._plains}

    def edits(self, block: Block) -> Iterator[Edit] | None:
        """Moves the examples at a block's start one step in from its header. Prose stays."""
        lines, first, in_docstring = self._lines, block.body.start, self._parsed.markup.has_sections
        # The first line of a string has no margin of its own to indent from.
        if not block.body or (block.header == 0 and in_docstring):
            return None
        header, old = lines[block.header], lines[first].indent
        options = [row for row in range(block.header + 1, first) if lines[row].text.strip()]
        step = old - header.indent
        is_converted = (block.header if block.is_code else first) in self._converted
        # Two or three columns can be a house style, but in code that is being given its prompts
        # an odd number is taken for a slip.
        if step > 1 and not (is_converted and step % 2 and not options and in_docstring):
            return None
        end = self._end_of_examples(block)
        rest = range(end, block.body.stop)
        holds_more = any(
            row in self._stretches or lines[row].text.lstrip().startswith(".. code") for row in rest
        )
        # Moving the start alone would put the rest outside the block.
        if first not in self._stretches or (rest and (step > 0 or holds_more)):
            return None
        indented = [row for row in options if lines[row].indent > header.indent]
        margin = self._docstring.margin_of(indented[0] if indented else block.header)
        if not indented:
            margin += "\t" if "\t" in margin else " " * _INDENT_WIDTH
        if self._docstring.margin_of(first).expandtabs() == margin.expandtabs():
            return None
        unindented = [row for row in options if row not in indented]
        return self._shifted([*unindented, *range(first, end)], old, margin)

    @cached_property
    def _stretches(self) -> dict[int, int]:
        """The stretches that are surely examples or their markup: first row, and the row below."""
        known = {plain.rows.start: plain.rows.stop for plain in self._plains}
        for example in self._parsed.examples:
            steps = () if example.skip else example.steps
            known |= {step.row: step.want_rows.stop for step in steps}
        for block in self._parsed.blocks:
            body, is_directive = block.body, block.kind is BlockKind.DIRECTIVE
            if is_directive and block.is_python and body and body.start in known:
                is_indented = self._lines[body.start].indent > self._lines[block.header].indent
                known[block.header] = body.stop if is_indented else body.start
        return known

    def _end_of_examples(self, block: Block) -> int:
        end = row = block.body.start
        while row < block.body.stop and (
            row in self._stretches or not self._lines[row].text.strip()
        ):
            end, row = self._stretches.get(row, end), self._stretches.get(row, row + 1)
        return end

    def _shifted(self, rows: Sequence[int], old: int, margin: str) -> Iterator[Edit]:
        for line in (self._lines[row] for row in rows):
            # White space past the margin may be part of a string, even on a blank line.
            if rest := cut_indent(line.text, old):
                yield from replace_text(self._docstring, line.start, line.end - len(rest), margin)
