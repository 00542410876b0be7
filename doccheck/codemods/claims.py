"""Reads the comments that state the value or the shape of a variable which nothing prints.

A comment only suggests what it is about. Each reading is a guess until a run has shown that it agrees.
"""

from __future__ import annotations

import ast
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from doccheck.collect.comments import (
    OUTPUT_WORDS,
    Comment,
    comments_after,
    has_print,
    output_comment,
    without_random_remark,
)
from doccheck.compare.recognition import is_value
from doccheck.model import Example, Step
from doccheck.syntax.names import dotted
from doccheck.syntax.snippets import parse_snippet

_SUBJECT = r"[A-Za-z_]\w*(?:\.(?!(?:shape|data)\b)[A-Za-z_]\w*(?:\(\))?|\[-?\d+\])*"
_VERB = r"(?:\s*(?:[-=]+>|==?|:)|\s*\b(?:is|are|will be|should be|as follows?)\b)"
# Such as `out =`, `Output:`, `out.shape is`, `pool_out shape:`, `shape=`, `=>` or a `print(out)` that is commented out.
_LABEL = re.compile(
    rf"(?:>>> *)?(?:print\((?P<printed>{_SUBJECT})(?P<printed_shape>\.shape)?\)"
    rf"|(?:with |and )?(?:the )?(?:(?P<subject>(?!shape\b|is\b)(?:expected |printed )?{_SUBJECT})(?:'s)?)?"
    rf"(?P<aspect>[. ]*\b(?:shape|value|data)\b)?)(?P<verb>{_VERB}*)\s*",
    re.IGNORECASE,
)
_GENERIC = re.compile(OUTPUT_WORDS, re.IGNORECASE)
_INTEGERS = re.compile(r"(?:[\w.]*Size\()?[\[(][\dL, ]*[\])]\)?")
_COMPUTATIONS = (
    ast.Call,
    ast.Subscript,
    ast.Attribute,
    ast.Compare,
    ast.comprehension,
    ast.Await,
    ast.Name,
)

# The expressions whose printed values, one after the other, a comment may be giving.
Reading = tuple[str, ...]


class Stated(NamedTuple):
    """One value in a comment, with what it may be about, the likeliest first."""

    text: str
    readings: tuple[Reading, ...]


class Claim(NamedTuple):
    """Comment lines that can only be replaced together, and the values that they state after a step."""

    position: int
    comments: tuple[Comment, ...]
    values: tuple[Stated, ...]


def claims_in(example: Example) -> list[Claim]:
    claims: list[Claim] = []
    variables: dict[
        str, bool
    ] = {}  # Whether each was computed. Otherwise `# size = 5` offers another choice.
    stand_above = (
        False  # Whether the last comment that gave a value was about the statement below it.
    )
    for position, step in enumerate(example.steps):
        assignment = last_assignment(step)
        is_input = not variables.keys() & parse_snippet(step.source).reads
        variables |= dict.fromkeys(
            _variables_of(step), assignment is None or is_computation(assignment)
        )
        comments = comments_after(example, position, past_output=True)
        # The comments that `migrate` knows for the output of a `print` need no more code.
        if not comments or (
            has_print(step)
            and (output_comment(example, position) or not (step.want or printed_by(step)))
        ):
            stand_above = stand_above and not step.has_code
            continue
        reader = _Reader(
            _subjects_of(step), {name for name, is_computed in variables.items() if is_computed}
        )
        found = list(reader.read(position, comments))
        first = _first_introducing(example, position, comments, stand_above=stand_above)
        stand_above = any(claim.comments[0].row >= first for claim in found)
        claims += [
            claim
            for claim in found
            if claim.comments[0].row < first
            and all(value.text and value.readings for value in claim.values)
            and not (is_input and assignment and _repeats_arguments(claim, assignment))
            and not _is_printed_next(example, claim)
        ]
    return claims


def printed_by(step: Step) -> str | None:
    """The variable that a step prints, if it does no more than that."""
    body = parse_snippet(step.source).body
    call = body[0].value if len(body) == 1 and isinstance(body[0], ast.Expr) else None
    if (
        isinstance(call, ast.Call)
        and dotted(call.func) == "print"
        and len(call.args) == 1
        and not call.keywords
    ):
        name = dotted(call.args[0])
        return name if name[:1] not in ("", ".") else None
    return None


def next_statement(example: Example, position: int) -> int | None:
    return next(
        (at for at in range(position + 1, len(example.steps)) if example.steps[at].has_code), None
    )


def last_assignment(step: Step) -> ast.Assign | ast.AnnAssign | ast.AugAssign | None:
    """The assignment that a step ends in, also within a `with` block."""
    node = (parse_snippet(step.source).body or [None])[-1]
    while isinstance(node, ast.With):
        node = node.body[-1]
    return (
        node
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) and node.value
        else None
    )


def is_computation(assignment: ast.Assign | ast.AnnAssign | ast.AugAssign) -> bool:
    """Whether its value takes a run to know, unlike that of `n = 3` or `names = ["a", "b"]`."""
    if isinstance(assignment, ast.AugAssign) or isinstance(assignment.value, ast.BinOp):
        return True
    value = assignment.value
    return (
        value is not None
        and not isinstance(value, ast.Lambda)
        and any(isinstance(node, _COMPUTATIONS) for node in ast.walk(value))
    )


def targets_of(assignment: ast.Assign | ast.AnnAssign | ast.AugAssign) -> tuple[str, ...]:
    """The variables and attributes that it sets. An element is left out, as a comment there may be about the whole."""
    target = assignment.targets[0] if isinstance(assignment, ast.Assign) else assignment.target
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    names = (ast.unparse(part) for part in parts if isinstance(part, ast.Name | ast.Attribute))
    return tuple(name for name in names if name != "_")


def _variables_of(step: Step) -> set[str]:
    nodes = (node for top in parse_snippet(step.source).body for node in ast.walk(top))
    return {node.id for node in nodes if isinstance(node, ast.Name)} & parse_snippet(
        step.source
    ).binds


def _subjects_of(step: Step) -> tuple[str, ...]:
    """What a value without a label is about, after this step."""
    if step.want:
        return ()
    assignment = last_assignment(step)
    return (
        targets_of(assignment)
        if assignment and is_computation(assignment)
        else tuple(filter(None, [printed_by(step)]))
    )


def _first_introducing(
    example: Example, position: int, comments: Sequence[Comment], *, stand_above: bool
) -> float:
    """The row from which comments are about the next statement: they touch that, and a blank line sets them off."""
    following, above = next_statement(example, position), example.steps[position].want_rows.stop - 1
    if following is None:
        return math.inf
    first, rows = example.steps[following].code[0].row, {comment.row for comment in comments}
    while first - 1 in rows and first - 1 > above:
        first -= 1
    return first if stand_above or first - 1 > above else math.inf


def _is_printed_next(example: Example, claim: Claim) -> bool:
    """Whether the next statement shows the same value, with output or a comment of its own."""
    at = next_statement(example, claim.position)
    if at is None or not (example.steps[at].want or output_comment(example, at)):
        return False
    return all((printed_by(example.steps[at]),) in value.readings for value in claim.values)


def _repeats_arguments(
    claim: Claim, assignment: ast.Assign | ast.AnnAssign | ast.AugAssign
) -> bool:
    """Whether it only says again how large an input was made, as in `x = ones(2, 3)  # [2, 3]`."""
    text, call = claim.values[0].text, assignment.value
    if len(claim.values) > 1 or not _INTEGERS.fullmatch(text) or not isinstance(call, ast.Call):
        return False
    sizes = re.findall(r"\d+", text)
    groups = [
        call.args,
        *(node.elts for node in ast.walk(call) if isinstance(node, ast.List | ast.Tuple)),
    ]
    return len(sizes) > 1 and any(
        sizes == [ast.unparse(part) for part in group] for group in groups
    )


@dataclass
class _Value:
    """A value while it is being read. `subjects` is empty if its label names nothing that the example has."""

    subjects: tuple[str, ...]
    is_shape: bool = False
    lines: list[str] = field(default_factory=list)

    @property
    def depth(self) -> int:
        return sum(sum(map(line.count, "([{")) - sum(map(line.count, ")]}")) for line in self.lines)

    def stated(self) -> Stated:
        text, subjects = "\n".join(self.lines), self.subjects
        shapes = tuple(subject.removesuffix(".shape") + ".shape" for subject in subjects)
        may_be_shape = all(_INTEGERS.fullmatch(line) for line in self.lines)
        groups = [shapes] if self.is_shape else [subjects, shapes] if may_be_shape else [subjects]
        readings = (reading for group in groups for reading in (group, *zip(group)) if reading)
        return Stated(text, tuple(dict.fromkeys(readings)))


class _Reader:
    """Reads the comments after one step. `targets` is what a value without a label is about."""

    def __init__(self, targets: tuple[str, ...], variables: set[str]) -> None:
        self._targets, self._variables = targets, variables

    def read(self, position: int, comments: Sequence[Comment]) -> Iterator[Claim]:
        groups: list[tuple[list[Comment], list[_Value]]] = []
        subjects, last = (
            self._targets,
            None,
        )  # What a bare value would be about, and the value that it would go on.
        empty: list[
            Comment
        ] = []  # An empty comment belongs to a value only if more of that value follows.
        for comment in comments:
            if not (text := without_random_remark(comment.text)):
                empty.append(comment)
                continue
            if last and self._goes_on(last, text):
                last.lines.append(text)
                groups[-1][0].extend([*empty, comment])
            elif values := self._values_in(text, subjects):
                groups.append(([comment], values))
                last, subjects = values[-1], values[-1].subjects
            else:
                # After a remark on a line of its own a bare value is about something else, unless that announces it.
                named = tuple(
                    name for name in self._targets if re.search(rf"\b{re.escape(name)}\b", text)
                )
                last, subjects = (
                    None,
                    named if text.endswith(":") else () if comment.own_line else subjects,
                )
            empty = []
        about = Counter(
            (value.subjects, value.is_shape)
            for _, values in groups
            for value in values
            if value.lines
        )
        for lines, values in groups:
            # Several values for one variable are choices that the reader could make.
            if all(about[value.subjects, value.is_shape] == 1 for value in values):
                yield Claim(position, tuple(lines), tuple(value.stated() for value in values))

    def _goes_on(self, value: _Value, text: str) -> bool:
        if value.depth > 0:
            return is_value(text) or not self._values_in(text, ())
        return is_value(text) and not (value.is_shape and value.lines)

    def _values_in(self, text: str, subjects: tuple[str, ...]) -> list[_Value]:
        """The values on a line that holds nothing but labels and values. The last may go on in the lines below."""
        if is_value(text):
            return [_Value(subjects, lines=[text])]
        values: list[_Value] = []
        while text and (label := _LABEL.match(text)):
            name = label["printed"] or label["subject"] or ""
            written, text = _first_value(text[label.end() :])
            is_shape = bool(label["printed_shape"]) or "shape" in (label["aspect"] or "").lower()
            is_label = (
                label["verb"] or label["aspect"] or label["printed"] or _GENERIC.fullmatch(name)
            )
            if not (
                is_label or (name in self._variables and not written) or (written and not name)
            ):
                return []
            if written and not (
                _INTEGERS.fullmatch(written)
                if is_shape
                else is_value(written) or _only_opens(written)
            ):
                return []
            subjects = self._subjects(name) if label[0] else subjects
            values.append(_Value(subjects, is_shape, [written] if written else []))
        return values

    def _subjects(self, name: str) -> tuple[str, ...]:
        if re.split(r"[.\[]", name)[0] in self._variables:
            return (name,)
        return self._targets if not name or _GENERIC.fullmatch(name) else ()


def _first_value(text: str) -> tuple[str, str]:
    """Divides a line after its first value: at the bracket that closes it, or else at a comma before a label."""
    depth = 0
    for at, character in enumerate(text):
        depth += (character in "([{") - (character in ")]}")
        if depth <= 0 and character in ")]},;" and not is_value(text[at + 1 :].lstrip(",; ")):
            return text[: at + 1].rstrip(",;"), text[at + 1 :].lstrip(",;.) ")
    return text, ""


def _only_opens(text: str) -> bool:
    return not text.strip("[( ")
