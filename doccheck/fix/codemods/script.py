"""Takes an example's code out to a transformer, and puts the result back among its other rows.

The transformer sees no prompts, expected output or prose. libcst builds new nodes on every pass,
but hands on the string that ends each line. So that string says where a new line came from, and no
transformer can tell it from an ordinary line end.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from enum import Enum, auto
from functools import cached_property, partial
from itertools import product, zip_longest

import libcst
from libcst.metadata import MetadataWrapper, PositionProvider

from doccheck.collect.directives import PREFIX
from doccheck.collect.steps import cut_indent
from doccheck.fix.edits import before_code, change_row, remove_rows
from doccheck.formats.edits import insert_text, replace_text
from doccheck.model import OPT_OUT_COMMENTS, CannotEditError, CodeLine, Docstring, Edit, Step
from doccheck.syntax.layout import layout_of, parse_code
from doccheck.syntax.parsing import parse_snippet
from doccheck.syntax.scanner import Scanner, is_code, split_statements

_LEAST_SIMILARITY = 0.6
_CHARACTERS_COMPARED = 400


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
        self.docstring = docstring
        self.pieces: list[Piece] = []
        self.unread: list[Step] = []
        for position, step in enumerate(steps):
            first, last = step.code[0], step.code[-1]
            if self.pieces and first.row < self.pieces[-1].tail.stop:
                continue
            has_hole = docstring.has_hole(first.start, last.start + len(last.code))
            if step.has_code and (has_hole or step.problem or parse_snippet(step.source).error):
                self.unread.append(step)
                continue
            for piece in _pieces_of(step, _end_of_output(steps, position)):
                above = piece.lines[0].row - 1
                if self.pieces and self.pieces[-1].lines[-1].row < above:
                    self.pieces.append(Piece(Kind.GAP, [CodeLine(above, 0, "", "", 0)], step))
                self.pieces.append(piece)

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
                text = piece.code[0].strip()
                is_loose_directive = piece.rows[0] is not None and PREFIX.match(text)
                is_kept = piece.is_statement or bool(text and not is_loose_directive)
            if is_kept:
                pieces.append(piece)
        return pieces


def _end_of_output(steps: Sequence[Step], position: int) -> int | None:
    """The row below a step's expected output, which may stand under comments that follow it."""
    step = steps[position]
    end = step.want_rows.stop if step.want else None
    for at in range(position + 1, len(steps)) if step.has_code else ():
        if steps[at].has_code or steps[at].row != steps[at - 1].want_rows.stop:
            break
        end = steps[at].want_rows.stop if steps[at].want else end
    return end


def _pieces_of(step: Step, end_of_output: int | None) -> Iterator[Piece]:
    """A step holds several if a statement or a comment starts on a `...` prompt."""
    written = {line.row: line for line in step.code}
    parts = [*split_statements([line._replace(prompt="") for line in step.code])]
    # All that follows the last statement is its tail, which includes comments on `...` prompts.
    # The comments that end a block without prompts or output stand for themselves.
    has_tail = step.has_code and (step.code[0].prompt or end_of_output is not None)
    while has_tail and not is_code(parts[-1][0].code):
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
        mark, place = _Mark("\n"), self.get_metadata(PositionProvider, original_node)
        mark.row = self._lines[place.start.line - 1].row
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


def splice(script: Script, new: Sequence[NewPiece]) -> Iterator[Edit]:
    """The edits that give an example new code. Raises CannotEditError where that would do harm."""
    if any(piece.step.is_interwoven for piece in script.pieces):
        raise CannotEditError("the example shares blocks with another, or runs them out of order")
    _align(script.pieces, new)
    kept = {piece.origin for piece in new}
    for old in script.pieces:
        if old.has_output and old not in kept:
            raise CannotEditError(
                f"the expected output of line {old.step.line} would lose its statement"
            )
    statements = [piece.code for piece in new if piece.is_statement]
    if not statements:
        raise CannotEditError("no statement of the example would be left")
    for code in statements:
        if error := parse_snippet("\n".join(code)).error:
            raise CannotEditError(
                f"the result is not valid Python: {error.msg}, in `{code[0].strip()[:60]}`"
            )
    yield from _Splicer(script).edits(new)


def _align(old: Sequence[Piece], new: Sequence[NewPiece]) -> None:
    """Settles the origin of each new piece, so that no two share one, and finds the moved ones."""
    copies = defaultdict(list)
    for piece in new:
        copies[piece.origin].append(piece)
    for origin, pieces in copies.items():
        if origin and len(pieces) > 1:
            pieces.remove(max(reversed(pieces), key=partial(_similarity, origin)))
            for copy in pieces:
                copy.origin = None
    # A piece is known by its mark. One that was built afresh has none, so there its text counts.
    before = [piece if piece in copies else piece.code for piece in old]
    after = [piece.origin or piece.code for piece in new]
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    for tag, start, end, new_start, new_end in matcher.get_opcodes():
        gone, fresh = old[start:end], new[new_start:new_end]
        if tag != "equal":
            for piece in fresh:
                piece.is_moved = piece.origin is not None
            gone = [lost for lost in gone if lost not in copies and lost.kind is Kind.STATEMENT]
            fresh = [piece for piece in fresh if piece.is_statement and not piece.is_moved]
        _pair(gone, fresh)


def _pair(gone: Sequence[Piece], fresh: Sequence[NewPiece]) -> None:
    """Takes pieces without a mark for the successors of those that are gone from the same place.

    If their numbers differ, it pairs the two that are most alike, and then those above and below.
    """
    if len(gone) == len(fresh):
        for origin, piece in zip(gone, fresh, strict=True):
            piece.origin = origin
        return
    pairs = product(range(len(gone)), range(len(fresh)))
    scores = ((_similarity(gone[was], fresh[now]), was, now) for was, now in pairs)
    similarity, was, now = max(scores, default=(0, 0, 0))
    if similarity >= _LEAST_SIMILARITY:
        fresh[now].origin = gone[was]
        _pair(gone[:was], fresh[:now])
        _pair(gone[was + 1 :], fresh[now + 1 :])


def _similarity(old: Piece, new: NewPiece) -> float:
    """The similarity of the texts from 0 to 1, and 1 more for the same kind of statement."""
    texts = ["\n".join(old.code), "\n".join(new.code)]
    kinds = [[type(node) for node in parse_snippet(text).body[-1:]] for text in texts]
    before, after = (text[:_CHARACTERS_COMPARED] for text in texts)
    return (kinds[0] == kinds[1]) + SequenceMatcher(None, before, after, autojunk=False).ratio()


class _Splicer:
    """Gathers the changes to the rows of one example. Each text is a row with its margin."""

    def __init__(self, script: Script) -> None:
        self._old, self._docstring = script.pieces, script.docstring
        rows = (row for piece in self._old if piece.kind is not Kind.GAP for row in piece.rows)
        # What each row of the example becomes. None deletes it.
        self._texts: dict[int, str | None] = {row: self._docstring.lines[row].text for row in rows}
        self._above: dict[int, list[str]] = defaultdict(list)
        self._below: dict[int, list[str]] = defaultdict(list)

    def edits(self, new: Sequence[NewPiece]) -> Iterator[Edit]:
        self._place(new)
        docstring, deleted = self._docstring, []
        for row, text in self._texts.items():
            line, above = docstring.lines[row], "\n".join(self._above[row]).lstrip(" \t")
            if text is not None:
                if above:
                    inserted = f"{above}\n{docstring.margin_of(row)}"
                    yield from insert_text(docstring, line.content_start, inserted)
                yield from change_row(docstring, row, text)
            elif above:
                yield from replace_text(docstring, line.content_start, line.end, above)
            else:
                deleted.append(row)
            if below := self._below[row]:
                yield from insert_text(docstring, line.end, "\n" + "\n".join(below))
        yield from remove_rows(docstring, deleted, self._texts)

    def _place(self, new: Sequence[NewPiece]) -> None:
        staying = {piece.origin for piece in new if not piece.is_moved}
        for old in self._old:
            if old not in staying and not old.is_fixed:
                self._texts |= dict.fromkeys(old.rows)
        # New rows go to `place`, and get the margin and the kind of prompt of `neighbour`.
        neighbour, place = self._old[0], self._above[self._old[0].lines[0].row]
        for piece in new:
            origin = piece.origin
            if origin is None or (piece.is_moved and not origin.is_fixed):
                place += self._new_rows(piece, neighbour)
            elif not piece.is_moved and origin.kind is Kind.GAP:
                neighbour, place = origin, self._above[origin.lines[0].row + 1]
            elif not piece.is_moved:
                neighbour, place = origin, self._below[self._update(origin, piece)]

    def _update(self, old: Piece, new: NewPiece) -> int:
        """Changes a piece where it stands. Returns the last of its rows that stays."""
        last = old.lines[0].row
        for line, code in () if old.is_fixed else _paired(old, new):
            if line is None:
                self._below[last].append(self._row(old, "...", code or ""))
            elif code is None:
                self._texts[line.row] = None
            else:
                last = line.row
                if code != line.code:
                    self._texts[line.row] = self._changed_row(old, line, code)
        if len(old.lines) > 1 and len(new.code) == 1:
            # The bare `...` that ended a block would be read as the output of a single line.
            bare = (line.row for line in old.step.code if not line.code.strip())
            self._texts |= {row: None for row in bare if row in old.tail}
        return max([last, *(row for row in old.tail if self._texts[row] is not None)])

    def _new_rows(self, new: NewPiece, neighbour: Piece) -> list[str]:
        first, *rest = _with_directives(new)
        texts = [self._row(neighbour, ">>>", first)]
        texts += [self._row(neighbour, "...", code) for code in rest]
        if new.origin is None or not new.origin.tail:
            return texts
        if not neighbour.step.code[0].prompt:
            raise CannotEditError("a block without prompts has no place for output")
        lines, margin = self._docstring.lines, self._docstring.margin_of(neighbour.step.row)
        indent = lines[new.origin.lines[0].row].indent
        return texts + [margin + cut_indent(lines[row].text, indent) for row in new.origin.tail]

    def _changed_row(self, piece: Piece, line: CodeLine, code: str) -> str:
        if code and line.code:
            return before_code(self._docstring, line) + code
        return self._row(piece, line.prompt or "...", code)

    def _row(self, neighbour: Piece, prompt: str, code: str) -> str:
        first = neighbour.step.code[0]
        if first.prompt:
            return f"{self._docstring.margin_of(first.row)}{prompt}{code and ' '}{code}"
        return code and before_code(self._docstring, first) + code


def _paired(old: Piece, new: NewPiece) -> Iterator[tuple[CodeLine | None, str | None]]:
    """Each old line with what it becomes. The first stays the first, since it has the `>>>`."""
    first, *code = _with_directives(new)
    yield old.lines[0], first
    # A line is known by its mark or, where that is lost, by its text.
    lines, marked = old.lines[1:], set(new.rows[1:])
    before = [line.row if line.row in marked else line.code for line in lines]
    after = [row or text for row, text in zip_longest(new.rows[1:], new.code[1:])]
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        yield from zip_longest(lines[start:end], code[new_start:new_end])


def _with_directives(new: NewPiece) -> list[str]:
    """The lines of a statement, with each directive that it has lost put back at its end."""
    scanner, code = Scanner(), list(new.code)
    last = max(at for at, line in enumerate(code) if line[: scanner.feed(line)].strip() or at == 0)
    for line in new.origin.lines if new.origin and new.origin.step.directives else ():
        # A directive at the end of commented-out code is commented out with it.
        find = PREFIX.search if is_code(line.code) else PREFIX.match
        found = None if line.comment is None else find(line.code, line.comment)
        directive = line.code[found.start() :].rstrip() if found else ""
        if not any(directive in text for text in new.code):
            code[last] += f"  {directive}"
    return code
