"""An example as a transformer sees it: its code, without prompts, expected output and prose."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from doccheck.model import OPT_OUT_COMMENTS, CodeLine, Docstring, Example, SkipCause, Step, cause_of
from doccheck.syntax.parsing import parse_snippet
from doccheck.syntax.scanner import is_code, split_statements


class Kind(Enum):
    STATEMENT = auto()
    COMMENT = auto()
    # A comment that says how the example runs. It stays whatever a transformer does with it.
    DIRECTIVE = auto()
    # A blank line that stands for rows which the transformer does not see, such as prose.
    GAP = auto()


class Piece(NamedTuple):
    """A statement, a comment line or a gap.

    Attributes:
        step: The step that it is part of. For a gap, the one below it.
        tail: The rows below its code that go wherever it goes, such as its expected output.
    """

    kind: Kind
    lines: tuple[CodeLine, ...]
    step: Step
    tail: range = range(0)
    has_output: bool = False

    @property
    def code(self) -> tuple[str, ...]:
        return tuple(line.code for line in self.lines)

    @property
    def is_fixed(self) -> bool:
        """Whether it stays as and where it is, whatever a transformer does with it."""
        return self.kind in (Kind.DIRECTIVE, Kind.GAP)


@dataclass(frozen=True)
class Script:
    """The pieces of one example in order. `unread` holds the steps that are not valid Python."""

    docstring: Docstring
    pieces: tuple[Piece, ...]
    unread: tuple[Step, ...]

    @classmethod
    def of(cls, docstring: Docstring, steps: Sequence[Step]) -> Script:
        pieces: list[Piece] = []
        unread: list[Step] = []
        for position, step in enumerate(steps):
            if pieces and step.code[0].row < pieces[-1].tail.stop:
                continue
            if step.has_code and not _is_readable(docstring, step):
                unread.append(step)
                continue
            for piece in _pieces_of(step, _end_of_output(steps, position)):
                above = piece.lines[0].row - 1
                if pieces and pieces[-1].lines[-1].row < above:
                    pieces.append(Piece(Kind.GAP, (CodeLine(above, 0, "", "", 0),), step))
                pieces.append(piece)
        return cls(docstring, tuple(pieces), tuple(unread))


def is_meant_as_example(example: Example) -> bool:
    """False for a part that is only shown, such as a block of another language."""
    return cause_of(example.skip) in (None, SkipCause.TEMPLATE, SkipCause.OPTED_OUT)


def _is_readable(docstring: Docstring, step: Step) -> bool:
    last = step.code[-1]
    has_hole = docstring.has_hole(step.code[0].start, last.start + len(last.code))
    return not (has_hole or step.problem or parse_snippet(step.source).error)


def _end_of_output(steps: Sequence[Step], position: int) -> int | None:
    """The row below a step's expected output, which may stand under comments that follow it."""
    step = steps[position]
    end = step.want_rows.stop if step.want else None
    for at in range(position + 1, len(steps)) if step.has_code else ():
        if steps[at].has_code or steps[at].code[0].row != steps[at - 1].want_rows.stop:
            break
        end = steps[at].want_rows.stop if steps[at].want else end
    return end


def _pieces_of(step: Step, end_of_output: int | None) -> Iterator[Piece]:
    """A step holds several if a statement or a comment starts on a `...` prompt."""
    written = {line.row: line for line in step.code}
    parts = [
        tuple(written[line.row] for line in part)
        for part in split_statements([line._replace(prompt="") for line in step.code])
    ]
    for part in parts:
        text = part[0].code.strip()
        if text.startswith("#"):
            is_directive = step.directives or step.want or text[1:].strip() in OPT_OUT_COMMENTS
            tail = range(part[0].row + 1, step.want_rows.stop if part is parts[-1] else 0)
            yield Piece(Kind.DIRECTIVE if is_directive else Kind.COMMENT, part, step, tail)
            continue
        rest = [line for line in step.code if line.row >= part[0].row]
        if any(is_code(line.code) for line in rest[len(part) :]):
            yield Piece(Kind.STATEMENT, part, step)
            continue
        # The last statement takes the rest of the step, so that it stays with its output.
        while not rest[-1].code.strip():
            rest.pop()
        tail = range(rest[-1].row + 1, end_of_output or step.want_rows.stop)
        yield Piece(Kind.STATEMENT, tuple(rest), step, tail, has_output=end_of_output is not None)
        return
