"""The edits that proposers are made of. Each is a generator, for `Finding.fixed_by`."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from doccheck.compare.tokens import with_addresses_elided, without_colour
from doccheck.fix.comments import Comment
from doccheck.formats.edits import delete_rows, insert_text, replace_output, replace_text
from doccheck.model import CannotEditError, CodeLine, Docstring, Edit, Step, limits

_LONGEST_OUTPUT = 20 * limits.REPORT_CHARACTERS


def output_lines(text: str, step: Step) -> list[str]:
    """Real output as it is written for a step. Raises CannotEditError if it is too long."""
    if len(text) > _LONGEST_OUTPUT:
        raise CannotEditError(f"the output has {len(text):,} characters; print less")
    if "ELLIPSIS" in step.flags and text.strip() == "...":
        raise CannotEditError("the output is `...`, which would match anything")
    if "ELLIPSIS" in step.flags:
        text = with_addresses_elided(text)
    lines = without_colour(text).replace("\r\n", "\n").rstrip("\n").split("\n")
    # Editors and formatters would strip the ends of lines anyway.
    return [line.rstrip() for line in lines] if "NORMALIZE_WHITESPACE" in step.flags else lines


def write_output(docstring: Docstring, step: Step, text: str) -> Iterator[Edit]:
    yield from replace_output(docstring, step, output_lines(text, step))


def add_line(
    docstring: Docstring, step: Step, row: int, code: str, text: str = ""
) -> Iterator[Edit]:
    """Adds a line of code above a row that follows `step`, with `text` as its output."""
    first, margin = step.code[0], docstring.margin_of(step.row)
    line = f"\n{margin}{'>>> ' if first.prompt else ''}{code}"
    yield from insert_text(docstring, docstring.lines[row - 1].end, line)
    if text:
        yield from write_output(
            docstring, replace(step, want_rows=range(row, row), place=None), text
        )


def row_below(docstring: Docstring, step: Step) -> int | None:
    """The first row that is not blank below a step and its expected output."""
    rows = range(step.want_rows.stop, len(docstring.lines))
    return next((row for row in rows if docstring.lines[row].text.strip()), None)


def text_below(docstring: Docstring, step: Step) -> str:
    row = row_below(docstring, step)
    return "" if row is None else docstring.lines[row].text.strip()


def row_for_print(docstring: Docstring, step: Step, comments: Sequence[Comment]) -> int:
    """The row of the first comment, or of the blank lines above it, but not one within the step."""
    row = max(step.want_rows.stop, comments[0].row if comments else 0)
    while row > step.want_rows.stop and docstring.lines[row - 1].text.strip() in ("", ">>>"):
        row -= 1
    return row


def remove_comments(
    docstring: Docstring, step: Step, comments: Sequence[Comment]
) -> Iterator[Edit]:
    """Removes comments that stand in or below a step, with the blank lines above them."""
    for comment in comments:
        line = docstring.lines[comment.row]
        if comment.own_line:
            first = min(comment.row, row_for_print(docstring, step, [comment]))
            yield from delete_rows(docstring, range(first, comment.row + 1))
        else:
            code = line.text[: comment.span.start - line.start].rstrip()
            yield from replace_text(docstring, line.start + len(code), comment.span.end, "")


def before_code(docstring: Docstring, line: CodeLine) -> str:
    """The margin and the prompt of a line of code, as they are written."""
    return docstring.text[docstring.lines[line.row].start : line.start]


def change_row(docstring: Docstring, row: int, text: str) -> Iterator[Edit]:
    """Replaces only what differs, so that the rest of the row keeps its escapes."""
    line = docstring.lines[row]
    if text != line.text:
        start = _common_length(line.text, text)
        end = _common_length(line.text[start:][::-1], text[start:][::-1])
        changed = text[start : len(text) - end]
        yield from replace_text(docstring, line.start + start, line.end - end, changed)


def _common_length(old: str, new: str) -> int:
    """How many characters two texts start with alike."""
    length = min(len(old), len(new))
    return next((at for at in range(length) if old[at] != new[at]), length)


def remove_rows(
    docstring: Docstring, rows: Collection[int], own: Collection[int]
) -> Iterator[Edit]:
    """Removes some of the rows of an example. `own` holds all of them."""
    lines = docstring.lines
    for _, run in groupby(enumerate(sorted(rows)), key=lambda pair: pair[1] - pair[0]):
        adjacent = [row for _, row in run]
        start, stop = adjacent[0], adjacent[-1] + 1
        if start - 1 not in own and stop in own:
            # The first row may share its line with the opening quotes or a list's marker.
            level = lines[stop if start else 0]
            margin = level.text[: level.content_start - level.start]
            yield from replace_text(
                docstring, lines[start].start, lines[stop].content_start, margin
            )
        elif start == 0:
            yield from replace_text(docstring, lines[0].content_start, lines[stop - 1].end, "")
        else:
            around = [lines[start - 1], *lines[stop : stop + 1]]
            is_paragraph = start > 1 and not any(line.text.strip() for line in around)
            yield from delete_rows(docstring, range(start - is_paragraph, stop))
