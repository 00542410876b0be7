"""Works out which statement of a transformed example is which of the old one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import pairwise, product

from doccheck.fix.codemods.marks import MarkedLine
from doccheck.fix.codemods.script import Kind, Piece
from doccheck.model import CannotEditError, CodeLine
from doccheck.syntax.scanner import Scanner, split_statements
from doccheck.syntax.snippets import parse_snippet

_LEAST_SIMILARITY = 0.6
_CHARACTERS_COMPARED = 400


@dataclass
class NewPiece:
    """A statement, a comment or a gap of the new code.

    Attributes:
        origin: The position of the old piece that it takes the place of.
        is_moved: Whether it now stands on the other side of pieces that have stayed.
    """

    lines: list[MarkedLine]
    origin: int | None = None
    is_moved: bool = False

    @property
    def code(self) -> tuple[str, ...]:
        return tuple(line.code for line in self.lines)

    @property
    def is_statement(self) -> bool:
        return self.lines[0].code.strip()[:1] not in ("", "#")


def align(old: Sequence[Piece], lines: Sequence[MarkedLine]) -> list[NewPiece]:
    """The pieces of the new code with their origins. Raises CannotEditError if expected output would be orphaned."""
    by_row = {line.row: at for at, piece in enumerate(old) for line in piece.lines}
    new = _divided(lines, by_row)
    _follow_marks(old, new, by_row)
    new = _with_trailing_comments_rejoined(old, new, by_row)
    staying = _staying(new, len(old))
    taken = {piece.origin for piece in new}
    # A statement that was built afresh has no mark. It can only stand for one that is gone from the same place.
    for (new_start, old_start), (new_end, old_end) in pairwise(
        [(-1, -1), *staying, (len(new), len(old))]
    ):
        gone = [
            at
            for at in range(old_start + 1, old_end)
            if at not in taken and old[at].kind is not Kind.GAP
        ]
        _pair_by_text(
            old, gone, [piece for piece in new[new_start + 1 : new_end] if piece.origin is None]
        )
    stays = {at for at, _ in _staying(new, len(old))}
    for at, piece in enumerate(new):
        piece.is_moved = piece.origin is not None and at not in stays
    taken = {piece.origin for piece in new}
    if lost := next(
        (piece for at, piece in enumerate(old) if piece.has_output and at not in taken), None
    ):
        raise CannotEditError(
            f"the expected output of line {lost.step.line} would lose its statement"
        )
    return new


def _divided(lines: Sequence[MarkedLine], by_row: dict[int, int]) -> list[NewPiece]:
    """Divides lines as collection will. Of the blank lines between statements only the gaps are kept."""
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


def _follow_marks(old: Sequence[Piece], new: list[NewPiece], by_row: dict[int, int]) -> None:
    copies: dict[int, list[NewPiece]] = defaultdict(list)
    for piece in new:
        origins = [
            at
            for at in _origins(piece, by_row)
            if (old[at].kind is Kind.STATEMENT) == piece.is_statement
        ]
        if len({(old[at].step.skip, old[at].step.requires) for at in origins}) > 1:
            raise CannotEditError("it would join statements that stand under different directives")
        if origins:
            copies[max(origins, key=lambda at: old[at].has_output)].append(piece)
    for at, pieces in copies.items():
        heir = (
            max(reversed(pieces), key=lambda piece: _likeness(old[at], piece))
            if pieces[1:]
            else pieces[0]
        )
        heir.origin = at
        if old[at].is_fixed:
            new[:] = [
                piece for piece in new if piece is heir or all(piece is not copy for copy in pieces)
            ]


def _with_trailing_comments_rejoined(
    old: Sequence[Piece], new: Sequence[NewPiece], by_row: dict[int, int]
) -> list[NewPiece]:
    """A comment on a `...` prompt ends the statement above it, but libcst gives it to the one below."""
    heirs, kept = {piece.origin: piece for piece in new}, []
    for piece in new:
        owner = next(iter(_origins(piece, by_row)), None)
        if piece.is_statement or owner is None or old[owner].kind is not Kind.STATEMENT:
            kept.append(piece)
        elif owner in heirs:
            heirs[owner].lines += piece.lines
    return kept


def _staying(new: Sequence[NewPiece], count: int) -> list[tuple[int, int]]:
    """The new and the old position of the pieces that have kept their order."""
    blocks = SequenceMatcher(
        None, [piece.origin for piece in new], range(count), autojunk=False
    ).get_matching_blocks()
    return [(block.a + step, block.b + step) for block in blocks for step in range(block.size)]


def _pair_by_text(old: Sequence[Piece], gone: Sequence[int], fresh: Sequence[NewPiece]) -> None:
    matcher = SequenceMatcher(
        None, [old[at].code for at in gone], [piece.code for piece in fresh], autojunk=False
    )
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        some, others = gone[start:end], fresh[new_start:new_end]
        if tag != "equal":
            some = [at for at in some if old[at].kind is Kind.STATEMENT]
            others = [piece for piece in others if piece.is_statement]
        for at, piece in (
            zip(some, others, strict=True)
            if len(some) == len(others)
            else _alike(old, some, others)
        ):
            piece.origin = at


def _alike(
    old: Sequence[Piece], gone: Sequence[int], fresh: Sequence[NewPiece]
) -> Iterator[tuple[int, NewPiece]]:
    """Pairs the two statements that are most alike, and then does the same above and below them."""
    pairs = product(range(len(gone)), range(len(fresh)))
    best = max(
        ((_likeness(old[gone[one]], fresh[other]), one, other) for one, other in pairs),
        default=None,
    )
    if best and best[0] >= _LEAST_SIMILARITY:
        _, one, other = best
        yield from _alike(old, gone[:one], fresh[:other])
        yield gone[one], fresh[other]
        yield from _alike(old, gone[one + 1 :], fresh[other + 1 :])


def _likeness(old: Piece, new: NewPiece) -> float:
    """The similarity of the texts from 0 to 1, and 1 more if both are the same kind of statement."""
    texts = ["\n".join(piece.code) for piece in (old, new)]
    kinds = [[type(node) for node in parse_snippet(text).body[-1:]] for text in texts]
    one, other = (text[:_CHARACTERS_COMPARED] for text in texts)
    return (kinds[0] == kinds[1]) + SequenceMatcher(None, one, other, autojunk=False).ratio()
