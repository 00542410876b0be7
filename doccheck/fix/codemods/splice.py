"""Puts transformed code back among the prompts, expected output and prose of its example."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from itertools import product, zip_longest

from doccheck.collect.directives import PREFIX
from doccheck.collect.steps import cut_indent
from doccheck.fix.codemods.script import Kind, NewPiece, Piece, Script
from doccheck.fix.edits import before_code, change_row, remove_rows
from doccheck.formats.edits import insert_text, replace_text
from doccheck.model import CannotEditError, CodeLine, Edit
from doccheck.syntax.parsing import parse_snippet
from doccheck.syntax.scanner import Scanner

_LEAST_SIMILARITY = 0.6
_CHARACTERS_COMPARED = 400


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
        return max([last, *old.tail])

    def _new_rows(self, new: NewPiece, neighbour: Piece) -> list[str]:
        first, *rest = _with_directives(new)
        texts = [self._row(neighbour, ">>>", first)]
        texts += [self._row(neighbour, "...", code) for code in rest]
        if new.origin is None or not new.origin.tail:
            return texts
        if not neighbour.step.code[0].prompt:
            raise CannotEditError("a block without prompts has no place for output")
        lines, margin = self._docstring.lines, self._docstring.margin_of(neighbour.step.code[0].row)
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
        found = None if line.comment is None else PREFIX.search(line.code, line.comment)
        directive = line.code[found.start() :].rstrip() if found else ""
        if not any(directive in text for text in new.code):
            code[last] += f"  {directive}"
    return code
