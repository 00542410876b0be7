"""Turns a change to a docstring's value into an edit of its file, whatever the file's format."""

from collections.abc import Iterator, Sequence

from doccheck.formats import format_of
from doccheck.formats.blocks import closes_fence
from doccheck.model import PROMPT, CannotEditError, Docstring, Edit, Step


def replace_text(docstring: Docstring, start: int, end: int, value: str) -> Iterator[Edit]:
    """The edit that makes `docstring.text[start:end]` read `value`, in which lines end in LF.

    It is a generator, so that `Finding.fixed_by` can catch its CannotEditError.
    """
    kept = 0
    while start + kept < end and value[kept : kept + 1] == docstring.text[start + kept] in " \t":
        kept += 1  # Indentation that stays keeps its spelling.
    if not docstring.is_documentation:
        raise CannotEditError("the string is not used as documentation")
    if not docstring.is_certain:
        raise CannotEditError(
            "nothing in this file shows that the string is documentation, not data"
        )
    if docstring.has_hole(start + kept, end):
        raise CannotEditError("the text holds a placeholder that is filled in at run time")
    yield format_of(docstring.source.path).edit(docstring, start + kept, end, value[kept:])


def insert_text(docstring: Docstring, index: int, value: str) -> Iterator[Edit]:
    return replace_text(docstring, index, index, value)


def line_above(docstring: Docstring, step: Step, code: str) -> Iterator[Edit]:
    """The edit that puts a line of code above a step, with a prompt if the step has one."""
    first = step.code[0]
    text = f"{'>>> ' if first.prompt else ''}{code}\n{docstring.margin_of(first.row)}"
    return insert_text(docstring, docstring.lines[first.row].content_start, text)


def delete_rows(docstring: Docstring, rows: range) -> Iterator[Edit]:
    """The edit that removes whole lines, which must not include the first."""
    lines = docstring.lines
    return replace_text(docstring, lines[rows.start - 1].end, lines[rows.stop - 1].end, "")


def replace_output(docstring: Docstring, step: Step, output: Sequence[str]) -> Iterator[Edit]:
    """The edit that makes these lines the whole expected output of a step, in the form it has.

    The lines come without a margin, and blank ones as they are. No lines remove the output.
    """
    lines, rows, fence = docstring.lines, step.output_rows, step.block.fence
    if step.other_wants:
        raise CannotEditError("a condition decides which of several outputs holds")
    if not (step.place or step.code[0].prompt):
        raise CannotEditError("a block without prompts has no place for output")
    if not any(map(str.strip, output)) and rows:
        yield from delete_rows(docstring, rows)
        return
    if fence and any(closes_fence(line, fence) for line in output):
        raise CannotEditError("a line of the output would close the fence; make the fence longer")
    if step.place:
        lead, blank = step.place.lead, step.place.lead.rstrip()
    else:
        if any(map(PROMPT.match, output)) or "\n".join(output).lstrip().startswith("... "):
            raise CannotEditError(
                "a line of the output would read as a prompt, and so change the code"
            )
        prompts = [line.row for line in step.code if line.prompt == ">>>"]
        lead = docstring.margin_of(max(prompts, default=step.row))
        keeps_gaps = fence and not all(lines[row].text.strip() for row in rows)
        blank = "" if keeps_gaps else f"{lead}<BLANKLINE>"
    text = "\n".join(lead + line if line.strip() else blank for line in output)
    end = lines[rows.stop - 1].end
    is_last = end == len(docstring.text) and docstring.literals
    if is_last and len(docstring.literals[-1].quote) == 3 and text.endswith(("'", '"', "\\")):
        text += f"\n{lead}"  # Keeps clear of the closing quotes.
    if rows:
        yield from replace_text(docstring, lines[rows.start].start, end, text)
    else:
        yield from insert_text(docstring, end, f"\n{text}")
