"""An example as a transformer sees it: its code, without prompts, expected output and prose.

libcst builds new nodes on every pass, but hands on the string that ends each line. So that string
says where a new line came from, and no transformer can tell it from an ordinary line end.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import libcst
from libcst.metadata import MetadataWrapper, PositionProvider

from doccheck.collect.directives import PREFIX
from doccheck.model import OPT_OUT_COMMENTS, CannotEditError, CodeLine, Docstring, Step
from doccheck.syntax.layout import layout_of, parse_code
from doccheck.syntax.parsing import parse_snippet
from doccheck.syntax.scanner import is_code, split_statements


class Kind(Enum):
    STATEMENT = auto()
    COMMENT = auto()
    # A comment that says how the example runs.
    DIRECTIVE = auto()
    # A blank line that stands for rows which the transformer does not see, such as prose.
    GAP = auto()


@dataclass(frozen=True, eq=False)
class Piece:
    """A statement, a comment line or a gap of the old code.

    Attributes:
        step: The step that it is part of. For a gap, the one below it.
        tail: The rows below its code that go wherever it goes, such as its expected output.
    """

    kind: Kind
    lines: Sequence[CodeLine]
    step: Step
    tail: range = range(0)
    has_output: bool = False

    @property
    def code(self) -> tuple[str, ...]:
        return tuple(line.code for line in self.lines)

    @property
    def rows(self) -> list[int]:
        return [*(line.row for line in self.lines), *self.tail]

    @property
    def is_fixed(self) -> bool:
        """Whether it stays as and where it is, whatever a transformer does with it."""
        return self.kind in (Kind.DIRECTIVE, Kind.GAP)


@dataclass(eq=False)
class NewPiece:
    """A statement, a comment line or a gap of the new code.

    Attributes:
        rows: The row that each line came from. A new line has None, as has one within a string.
        origin: The old piece that it takes the place of.
        is_moved: Whether it now stands on the other side of pieces that have stayed.
    """

    code: tuple[str, ...]
    rows: Sequence[int | None] = ()
    origin: Piece | None = None
    is_moved: bool = False

    @property
    def is_statement(self) -> bool:
        return is_code(self.code[0])


class Script:
    """The code of one example.

    Attributes:
        unread: The steps that are left out, because they are not valid Python.
    """

    def __init__(self, docstring: Docstring, steps: Sequence[Step]) -> None:
        pieces: list[Piece] = []
        self.docstring, self.pieces = docstring, pieces
        self.unread: list[Step] = []
        for position, step in enumerate(steps):
            first, last = step.code[0], step.code[-1]
            if pieces and first.row < pieces[-1].tail.stop:
                continue
            has_hole = docstring.has_hole(first.start, last.start + len(last.code))
            if step.has_code and (has_hole or step.problem or parse_snippet(step.source).error):
                self.unread.append(step)
                continue
            for piece in _pieces_of(step, _end_of_output(steps, position)):
                above = piece.lines[0].row - 1
                if pieces and pieces[-1].lines[-1].row < above:
                    pieces.append(Piece(Kind.GAP, [CodeLine(above, 0, "", "", 0)], step))
                pieces.append(piece)

    @cached_property
    def tree(self) -> libcst.Module:
        """Raises CannotEditError if libcst cannot give a tree that spells the code exactly."""
        lines = [line for piece in self.pieces for line in piece.lines]
        module = parse_code([line.code for line in lines])
        if module is None or module.code != "".join(f"{line.code}\n" for line in lines):
            raise CannotEditError("libcst cannot read the code without changing it")
        return MetadataWrapper(module, unsafe_skip_copy=True).visit(_Marker(lines))

    def divide(self, module: libcst.Module) -> list[NewPiece]:
        """The pieces of a transformed `tree`, each with the origin that its marks tell."""
        by_row: dict[int | None, Piece] = {
            line.row: piece for piece in self.pieces for line in piece.lines
        }
        pieces, seen = [], set()
        for piece in _marked_pieces(module):
            sources = [by_row[row] for row in piece.rows if row in by_row]
            sources = [old for old in sources if (old.kind is Kind.STATEMENT) == piece.is_statement]
            if len({(old.step.skip, old.step.requires) for old in sources}) > 1:
                raise CannotEditError(
                    "it would join statements that stand under different directives"
                )
            origin = piece.origin = max(sources, key=lambda old: old.has_output, default=None)
            if origin:
                # A directive or a gap that has been copied stays in one place.
                is_kept = not (origin.is_fixed and origin in seen)
                seen.add(origin)
            else:
                # A directive from within a statement goes back there, or it would cover the rest.
                is_loose_directive = piece.rows[0] is not None and PREFIX.search(piece.code[0])
                is_kept = piece.is_statement or bool(
                    piece.code[0].strip() and not is_loose_directive
                )
            if is_kept:
                pieces.append(piece)
        return pieces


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
    parts = [*split_statements([line._replace(prompt="") for line in step.code])]
    # All that follows the last statement is its tail, which includes comments on `...` prompts.
    while step.has_code and not is_code(parts[-1][0].code):
        parts.pop()
    for part in parts:
        text, is_last = part[0].code.strip(), part is parts[-1]
        kind = Kind.STATEMENT
        if text.startswith("#"):
            is_directive = step.directives or step.want or text[1:].strip() in OPT_OUT_COMMENTS
            kind = Kind.DIRECTIVE if is_directive else Kind.COMMENT
        tail = range(part[-1].row + 1, (end_of_output or step.want_rows.stop) if is_last else 0)
        has_output = is_last and step.has_code and end_of_output is not None
        yield Piece(kind, [written[line.row] for line in part], step, tail, has_output)


class _Mark(str):
    """A line end that knows its row in the docstring."""

    row: int

    def __deepcopy__(self, memo: object) -> _Mark:
        return self


class _Marker(libcst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, lines: Sequence[CodeLine]) -> None:
        self._lines = lines

    def leave_Newline(
        self, original_node: libcst.Newline, updated_node: libcst.Newline
    ) -> libcst.Newline:
        mark = _Mark("\n")
        mark.row = self._lines[
            self.get_metadata(PositionProvider, original_node).start.line - 1
        ].row
        return libcst.Newline(mark)


def _marked_pieces(module: libcst.Module) -> Iterator[NewPiece]:
    """Each statement as collection will find it, and each single line between those."""
    rows = {
        place.start.line - 1: node.value.row
        for node, place in MetadataWrapper(module).resolve(PositionProvider).items()
        if isinstance(node, libcst.Newline) and isinstance(node.value, _Mark)
    }
    lines = module.code.replace("\r\n", "\n").removesuffix("\n").split("\n")
    ends = {part.start: part.stop for part in layout_of(lines, to_rewrite=False).statements}
    start = 0
    while start < len(lines):
        end = ends.get(start, start + 1)
        yield NewPiece(tuple(lines[start:end]), [rows.get(at) for at in range(start, end)])
        start = end
