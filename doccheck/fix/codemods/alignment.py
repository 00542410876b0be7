"""Follows an example's statements through a transformer, to tell which new one is which old one.

libcst builds new nodes on every pass, but hands on the string that ends each line. So that string
says where the line came from, and no transformer can tell it from an ordinary line end.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from itertools import product
from typing import NamedTuple

import libcst
from libcst.metadata import MetadataWrapper, PositionProvider

from doccheck.fix.codemods.script import Kind, Piece, Script
from doccheck.model import CannotEditError, CodeLine
from doccheck.syntax.layout import parse_code
from doccheck.syntax.parsing import parse_snippet
from doccheck.syntax.scanner import Scanner, is_code, split_statements

_Statement = libcst.SimpleStatementLine | libcst.BaseCompoundStatement
# The top level of a tree is easier to change as one list of statements and comment lines.
Entry = _Statement | libcst.EmptyLine
_LEAST_SIMILARITY = 0.6
_CHARACTERS_COMPARED = 400


class _Mark(str):
    """A line end that knows its row in the docstring."""

    row: int

    def __deepcopy__(self, memo: object) -> _Mark:
        return self


class _Line(NamedTuple):
    """`row` is where the line came from. It is None for a new one, or one that ends in a string."""

    code: str
    row: int | None


def marked_tree(script: Script) -> libcst.Module:
    """Raises CannotEditError if libcst cannot give a tree that spells the code exactly."""
    lines = [line for piece in script.pieces for line in piece.lines]
    module = parse_code([line.code for line in lines])
    if module is None or module.code != "".join(f"{line.code}\n" for line in lines):
        raise CannotEditError("libcst cannot read the code without changing it")
    return MetadataWrapper(module, unsafe_skip_copy=True).visit(_Marker(lines))


def _marked_lines(module: libcst.Module) -> list[_Line]:
    rows = {
        place.start.line: node.value.row
        for node, place in MetadataWrapper(module).resolve(PositionProvider).items()
        if isinstance(node, libcst.Newline) and isinstance(node.value, _Mark)
    }
    lines = module.code.replace("\r\n", "\n").removesuffix("\n").split("\n")
    return [_Line(code, rows.get(number)) for number, code in enumerate(lines, 1)]


def last_row(entry: Entry) -> int | None:
    """The last of the rows that the lines of an entry came from. None if all of them are new."""
    rows = []
    nodes: list[libcst.CSTNode] = [entry]
    while nodes:
        node = nodes.pop()
        if isinstance(node, libcst.Newline) and isinstance(node.value, _Mark):
            rows.append(node.value.row)
        nodes += node.children
    return max(rows, default=None)


def entries_of(module: libcst.Module) -> list[Entry]:
    entries: list[Entry] = [*module.header]
    for statement in module.body:
        entries += [*statement.leading_lines, statement.with_changes(leading_lines=())]
    return [*entries, *module.footer]


def with_entries(module: libcst.Module, entries: Sequence[Entry]) -> libcst.Module:
    body: list[_Statement] = []
    lines: list[libcst.EmptyLine] = []
    for entry in entries:
        if isinstance(entry, libcst.EmptyLine):
            lines.append(entry)
        else:
            body.append(entry.with_changes(leading_lines=lines))
            lines = []
    return module.with_changes(header=(), body=body, footer=lines)


class _Marker(libcst.CSTTransformer):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self, lines: Sequence[CodeLine]) -> None:
        self._rows = [line.row for line in lines]

    def leave_Newline(
        self, original_node: libcst.Newline, updated_node: libcst.Newline
    ) -> libcst.Newline:
        mark = _Mark("\n")
        mark.row = self._rows[self.get_metadata(PositionProvider, original_node).start.line - 1]
        return libcst.Newline(mark)


@dataclass
class NewPiece:
    """A statement, a comment or a gap of the new code.

    Attributes:
        origin: The position of the old piece that it takes the place of.
        is_moved: Whether it now stands on the other side of pieces that have stayed.
    """

    lines: list[_Line]
    origin: int | None = None
    is_moved: bool = False

    @property
    def code(self) -> tuple[str, ...]:
        return tuple(line.code for line in self.lines)

    @property
    def is_statement(self) -> bool:
        return is_code(self.lines[0].code)


def align(old: Sequence[Piece], module: libcst.Module) -> list[NewPiece]:
    """The pieces of the new code. Raises CannotEditError if expected output would be orphaned."""
    by_row = {line.row: at for at, piece in enumerate(old) for line in piece.lines}
    new = _with_origins(old, _split_into_pieces(_marked_lines(module), by_row), by_row)
    # A piece is known by its mark. One that was built afresh has none, so there its text counts.
    marked = {piece.origin for piece in new}
    before = [at if at in marked else piece.code for at, piece in enumerate(old)]
    after = [piece.code if piece.origin is None else piece.origin for piece in new]
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        gone, fresh = [*range(start, end)], new[new_start:new_end]
        if tag != "equal":
            for piece in fresh:
                piece.is_moved = piece.origin is not None
            gone = [at for at in gone if at not in marked and old[at].kind is Kind.STATEMENT]
            fresh = [piece for piece in fresh if piece.is_statement and not piece.is_moved]
        _pair(old, gone, fresh)
    kept = {piece.origin for piece in new}
    for at, lost in enumerate(old):
        if lost.has_output and at not in kept:
            line = lost.step.line
            raise CannotEditError(f"the expected output of line {line} would lose its statement")
    return new


def _split_into_pieces(lines: Sequence[_Line], by_row: dict[int, int]) -> list[NewPiece]:
    """Divides lines as collection will. Of the blank lines between statements, only gaps stay."""
    scanner, code = Scanner(), []
    for at, line in enumerate(lines):
        is_continued = scanner.is_open
        code.append(CodeLine(at, 0, "", line.code, 0, scanner.feed(line.code), is_continued))
    lengths = {part[0].row: part[-1].row + 1 - part[0].row for part in split_statements(code)}
    pieces: list[NewPiece] = []
    at = 0
    while at < len(lines):
        piece = NewPiece(list(lines[at : at + lengths.get(at, 1)]))
        if at in lengths or _origins(piece, by_row):
            pieces.append(piece)
        at += len(piece.lines)
    return pieces


def _origins(piece: NewPiece, by_row: dict[int, int]) -> list[int]:
    return list(dict.fromkeys(by_row[line.row] for line in piece.lines if line.row in by_row))


def _with_origins(
    old: Sequence[Piece], new: list[NewPiece], by_row: dict[int, int]
) -> list[NewPiece]:
    """Gives each piece the origin that its marks tell. Of copies, the most similar gets it."""
    copies: dict[int, list[NewPiece]] = defaultdict(list)
    kept, comments = [], []
    for piece in new:
        origins = _origins(piece, by_row)
        statements = [at for at in origins if old[at].kind is Kind.STATEMENT]
        if statements and not piece.is_statement:
            comments.append((statements[0], piece))
            continue
        if len({(old[at].step.skip, old[at].step.requires) for at in statements}) > 1:
            raise CannotEditError("it would join statements that stand under different directives")
        origins = statements if piece.is_statement else origins
        origin = max(origins, key=lambda at: old[at].has_output, default=None)
        if origin is not None:
            copies[origin].append(piece)
        # A directive or a gap that has been copied stays in one place.
        if origin is None or not old[origin].is_fixed or len(copies[origin]) == 1:
            kept.append(piece)
    successors = {}
    for at, pieces in copies.items():
        is_contested = len(pieces) > 1 and not old[at].is_fixed
        successor = (
            max(pieces[::-1], key=partial(_similarity, old[at])) if is_contested else pieces[0]
        )
        successors[at], successor.origin = successor, at
    # A comment on a `...` prompt ends the statement above it, but libcst gives it to the one below.
    for at, comment in comments:
        if at in successors:
            successors[at].lines += comment.lines
    return kept


def _pair(old: Sequence[Piece], gone: Sequence[int], fresh: Sequence[NewPiece]) -> None:
    """Takes pieces without a mark for the successors of those that are gone from the same place.

    If their numbers differ, it pairs the two that are most alike, and then those above and below.
    """
    if len(gone) == len(fresh):
        for at, piece in zip(gone, fresh, strict=True):
            piece.origin = at
        return
    pairs = product(range(len(gone)), range(len(fresh)))
    scores = ((_similarity(old[gone[was]], fresh[now]), was, now) for was, now in pairs)
    similarity, was, now = max(scores, default=(0, 0, 0))
    if similarity >= _LEAST_SIMILARITY:
        fresh[now].origin = gone[was]
        _pair(old, gone[:was], fresh[:now])
        _pair(old, gone[was + 1 :], fresh[now + 1 :])


def _similarity(old: Piece, new: NewPiece) -> float:
    """The similarity of the texts from 0 to 1, and 1 more for the same kind of statement."""
    texts = ["\n".join(piece.code) for piece in (old, new)]
    kinds = [[type(node) for node in parse_snippet(text).body[-1:]] for text in texts]
    before, after = (text[:_CHARACTERS_COMPARED] for text in texts)
    return (kinds[0] == kinds[1]) + SequenceMatcher(None, before, after, autojunk=False).ratio()
