"""Puts transformed code back among the prompts, expected output and prose of its example."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

import libcst

from doccheck.codemods.alignment import NewPiece, align
from doccheck.codemods.marks import marked_lines, marked_tree
from doccheck.codemods.rows import RowChanges
from doccheck.codemods.script import Kind, Piece, Script
from doccheck.collect.directives import PREFIX
from doccheck.collect.prompts import cut_indent
from doccheck.model import CannotEditError, CodeLine, Edit
from doccheck.syntax.scanner import Scanner
from doccheck.syntax.snippets import parse_snippet

# New expected output for statements that were there before, by the first row of their step.
Outputs = Mapping[int, Sequence[str]]


def transform(
    script: Script, transformers: Iterable[libcst.CSTTransformer], outputs: Outputs | None = None
) -> Iterator[Edit]:
    """The edits that these transformers make, one after the other. It is a generator, for `Finding.fixed_by`."""
    module = marked_tree(script)
    for transformer in transformers:
        module = libcst.MetadataWrapper(module).visit(transformer)
    yield from splice(script, module, outputs)


def splice(script: Script, module: libcst.Module, outputs: Outputs | None = None) -> Iterator[Edit]:
    """The edits that give an example the code of `module`, which descends from `marked_tree(script)`."""
    if any(piece.step.is_interwoven for piece in script.pieces):
        raise CannotEditError("the example shares blocks with another, or runs them out of order")
    new = align(script.pieces, marked_lines(module))
    statements = [piece for piece in new if piece.is_statement]
    if not statements:
        raise CannotEditError("no statement of the example would be left")
    for piece in statements:
        if error := parse_snippet("\n".join(piece.code)).error:
            raise CannotEditError(
                f"the result is not valid Python: {error.msg}, in `{piece.code[0].strip()[:60]}`"
            )
    yield from _Splicer(script, outputs or {}).changes(new).edits()


class _Splicer:
    def __init__(self, script: Script, outputs: Outputs) -> None:
        self._old, self._docstring, self._outputs = script.pieces, script.docstring, outputs
        self._rows = RowChanges(
            script.docstring, {row for piece in self._old for row in _rows_of(piece)}
        )

    def changes(self, new: Sequence[NewPiece]) -> RowChanges:
        old, rows = self._old, self._rows
        stays = {piece.origin for piece in new if not piece.is_moved}
        gone = (piece for at, piece in enumerate(old) if at not in stays and not piece.is_fixed)
        rows.deleted.update(row for piece in gone for row in _rows_of(piece))
        # New rows go to `place`, and get the margin and the kind of prompt of `neighbour`.
        neighbour, place = old[0], rows.above[old[0].lines[0].row]
        for piece in new:
            origin = None if piece.origin is None else old[piece.origin]
            if origin is None or (piece.is_moved and not origin.is_fixed):
                place += self._new_rows(piece, origin, neighbour)
            elif piece.is_moved:
                continue
            elif origin.kind is Kind.GAP:
                neighbour, place = origin, rows.above[origin.lines[0].row + 1]
            else:
                neighbour, place = origin, rows.below[self._update(origin, piece)]
        return rows

    def _update(self, old: Piece, new: NewPiece) -> int:
        """Changes a piece where it stands. Returns the last of its rows that stays."""
        rows, last = self._rows, old.lines[0].row
        if not old.is_fixed:
            for line, code in _paired(old, new):
                if code is None and line:
                    rows.deleted.add(line.row)
                elif code is not None and line:
                    rows.changed[line.row], last = self._changed_row(old, line, code), line.row
                elif code is not None:
                    rows.below[last].append(self._row(old, "...", code))
        # Only the last statement of a step has a tail that starts at or after the step's end.
        output = (
            self._outputs.get(old.step.code[0].row)
            if old.tail.stop >= old.step.want_rows.stop
            else None
        )
        replaced = old.step.want_rows if output else range(0)
        rows.deleted.update(replaced)
        staying = [last, *(row for row in old.tail if row not in replaced)]
        if output:
            rows.below[max(row for row in staying if row < replaced.start)] += self._output_rows(
                old, output
            )
        return max(staying)

    def _new_rows(self, new: NewPiece, origin: Piece | None, neighbour: Piece) -> list[str]:
        first, *rest = _with_directives(origin, new.code) if origin else new.code
        texts = [
            self._row(neighbour, ">>>", first),
            *(self._row(neighbour, "...", code) for code in rest),
        ]
        if origin is None:
            return texts + self._output_rows(neighbour, new.lines[-1].mark.output)
        lines = self._docstring.lines
        tail = [
            cut_indent(lines[row].text, lines[origin.lines[0].row].indent) for row in origin.tail
        ]
        return texts + self._output_rows(neighbour, tail)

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

    def _output_rows(self, neighbour: Piece, output: Sequence[str]) -> list[str]:
        first = neighbour.step.code[0]
        if output and not first.prompt:
            raise CannotEditError("a block without prompts has no place for output")
        return [self._docstring.margin_of(first.row) + text for text in output]


def _rows_of(piece: Piece) -> list[int]:
    return [] if piece.kind is Kind.GAP else [*(line.row for line in piece.lines), *piece.tail]


def _paired(old: Piece, new: NewPiece) -> Iterator[tuple[CodeLine | None, str | None]]:
    """Each old line with what it becomes. The first stays the first, since it has the primary prompt."""
    first, *code = _with_directives(old, new.code)
    yield old.lines[0], first
    # A line is known by its mark or, where that is lost, by its text.
    lines, marked = old.lines[1:], {line.mark.row for line in new.lines[1:]}
    before = [line.row if line.row in marked else line.code for line in lines]
    after = [line.code if line.mark.row is None else line.mark.row for line in new.lines[1:]]
    after += code[len(after) :]
    for _, start, end, new_start, new_end in SequenceMatcher(
        None, before, after, autojunk=False
    ).get_opcodes():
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
