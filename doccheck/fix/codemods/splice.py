"""Puts transformed code back among the prompts, expected output and prose of its example."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

import libcst

from doccheck.collect.directives import PREFIX
from doccheck.collect.steps import cut_indent
from doccheck.fix.codemods.alignment import NewPiece, align
from doccheck.fix.codemods.script import Kind, Piece, Script
from doccheck.fix.edits import change_row, remove_rows
from doccheck.formats.edits import insert_text, replace_text
from doccheck.model import CannotEditError, CodeLine, Edit
from doccheck.syntax.parsing import parse_snippet
from doccheck.syntax.scanner import Scanner


def splice(script: Script, module: libcst.Module) -> Iterator[Edit]:
    """The edits that give an example the code of `module`, which comes from `marked_tree`."""
    if any(piece.step.is_interwoven for piece in script.pieces):
        raise CannotEditError("the example shares blocks with another, or runs them out of order")
    new = align(script.pieces, module)
    statements = [piece for piece in new if piece.is_statement]
    if not statements:
        raise CannotEditError("no statement of the example would be left")
    for piece in statements:
        if error := parse_snippet("\n".join(piece.code)).error:
            raise CannotEditError(
                f"the result is not valid Python: {error.msg}, in `{piece.code[0].strip()[:60]}`"
            )
    yield from _Splicer(script).edits(new)


class _Splicer:
    """Gathers the changes to the rows of one example. Each new text is a row with its margin."""

    def __init__(self, script: Script) -> None:
        self._old, self._docstring = script.pieces, script.docstring
        self._changed: dict[int, str] = {}
        self._deleted: set[int] = set()
        self._above: dict[int, list[str]] = defaultdict(list)
        self._below: dict[int, list[str]] = defaultdict(list)

    def edits(self, new: Sequence[NewPiece]) -> Iterator[Edit]:
        self._place(new)
        docstring, deleted = self._docstring, self._deleted
        for row in sorted({*self._changed, *self._above, *self._below}):
            line = docstring.lines[row]
            above = "\n".join(self._above[row]).lstrip(" \t")
            if above and row in deleted:
                deleted.remove(row)
                yield from replace_text(docstring, line.content_start, line.end, above)
            elif above:
                text = f"{above}\n{docstring.margin_of(row)}"
                yield from insert_text(docstring, line.content_start, text)
            yield from change_row(docstring, row, self._changed.get(row, line.text))
            if below := self._below[row]:
                yield from insert_text(docstring, line.end, "\n" + "\n".join(below))
        own = {row for piece in self._old for row in _rows_of(piece)}
        yield from remove_rows(docstring, deleted, own)

    def _place(self, new: Sequence[NewPiece]) -> None:
        old = self._old
        stays = {piece.origin for piece in new if not piece.is_moved}
        gone = (piece for at, piece in enumerate(old) if at not in stays and not piece.is_fixed)
        self._deleted.update(row for piece in gone for row in _rows_of(piece))
        # New rows go to `place`, and get the margin and the kind of prompt of `neighbour`.
        neighbour, place = old[0], self._above[old[0].lines[0].row]
        for piece in new:
            origin = None if piece.origin is None else old[piece.origin]
            if origin is None or (piece.is_moved and not origin.is_fixed):
                place += self._new_rows(piece, origin, neighbour)
            elif piece.is_moved:
                continue
            elif origin.kind is Kind.GAP:
                neighbour, place = origin, self._above[origin.lines[0].row + 1]
            else:
                neighbour, place = origin, self._below[self._update(origin, piece)]

    def _update(self, old: Piece, new: NewPiece) -> int:
        """Changes a piece where it stands. Returns the last of its rows that stays."""
        last = old.lines[0].row
        for line, code in () if old.is_fixed else _paired(old, new):
            if line is None:
                self._below[last].append(self._row(old, "...", code or ""))
            elif code is None:
                self._deleted.add(line.row)
            else:
                self._changed[line.row], last = self._changed_row(old, line, code), line.row
        return max([last, *old.tail])

    def _new_rows(self, new: NewPiece, origin: Piece | None, neighbour: Piece) -> list[str]:
        first, *rest = _with_directives(origin, new.code) if origin else new.code
        texts = [self._row(neighbour, ">>>", first)]
        texts += [self._row(neighbour, "...", code) for code in rest]
        if origin is None or not origin.tail:
            return texts
        if not neighbour.step.code[0].prompt:
            raise CannotEditError("a block without prompts has no place for output")
        lines, margin = self._docstring.lines, self._docstring.margin_of(neighbour.step.code[0].row)
        indent = lines[origin.lines[0].row].indent
        return texts + [margin + cut_indent(lines[row].text, indent) for row in origin.tail]

    def _changed_row(self, piece: Piece, line: CodeLine, code: str) -> str:
        written = self._docstring.lines[line.row]
        if code == line.code:
            return written.text
        if code and line.code:
            return written.text[: line.start - written.start] + code
        return self._row(piece, line.prompt or "...", code)

    def _row(self, neighbour: Piece, prompt: str, code: str) -> str:
        first = neighbour.step.code[0]
        if first.prompt:
            return f"{self._docstring.margin_of(first.row)}{prompt}{code and ' '}{code}"
        written = self._docstring.lines[first.row]
        return code and written.text[: first.start - written.start] + code


def _rows_of(piece: Piece) -> list[int]:
    return [] if piece.kind is Kind.GAP else [*(line.row for line in piece.lines), *piece.tail]


def _paired(old: Piece, new: NewPiece) -> Iterator[tuple[CodeLine | None, str | None]]:
    """Each old line with what it becomes. The first stays the first, since it has the `>>>`."""
    first, *code = _with_directives(old, new.code)
    yield old.lines[0], first
    # A line is known by its mark or, where that is lost, by its text.
    lines, marked = old.lines[1:], {line.row for line in new.lines[1:]}
    before = [line.row if line.row in marked else line.code for line in lines]
    after = [line.code if line.row is None else line.row for line in new.lines[1:]]
    after += code[len(after) :]
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    for _, start, end, new_start, new_end in matcher.get_opcodes():
        yield from zip_longest(lines[start:end], code[new_start:new_end])


def _with_directives(old: Piece, code: Sequence[str]) -> list[str]:
    """The new lines of a statement, with each directive that it has lost put back at its end."""
    scanner, lines = Scanner(), list(code)
    last = max(at for at, line in enumerate(code) if line[: scanner.feed(line)].strip() or at == 0)
    for line in old.lines if old.step.directives else ():
        found = None if line.comment is None else PREFIX.search(line.code, line.comment)
        directive = line.code[found.start() :].rstrip() if found else ""
        if any(directive in text for text in code):
            continue
        if line.code[: line.comment].strip():
            lines[last] += f"  {directive}"
        else:
            lines.append(line.code)
    return lines
