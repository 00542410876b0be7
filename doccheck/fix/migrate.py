"""The proposer of `migrate`: real output in place of the comments that agree with it.

People abridge what they copy into a comment: `[1., 2.]` stands for a whole array's repr, and `2`
for `2.0`. So agreement is looser about form than the usual comparison, but not about values.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from doccheck.compare.tokens import Kind, Token, tokens
from doccheck.compare.values import FloatRule
from doccheck.config import Settings
from doccheck.fix.comments import (
    Comment,
    claims_in,
    comments_after,
    shown_values,
    unread_values,
    without_label,
    without_random_remark,
)
from doccheck.fix.draft import Objection
from doccheck.fix.edits import remove_comments, write_output
from doccheck.fix.loop import brief, not_run
from doccheck.frameworks import HEADING, REPRS, WRAPPER, any_of
from doccheck.model import Docstring, Finding, Outcome, Refusal, StepOutput

_FIELDS = any_of(field for reprs in REPRS for field in reprs.fields)
_WRAPPING = re.compile(
    rf"\b(?:{WRAPPER}|np\.[a-z]+\d*)(?=\()|{HEADING}"
    r"|\bnp\.(?=True|False)|(?:(?<=True)|(?<=False))_\b"
)
_DESCRIPTION = re.compile(rf"\b(?:{_FIELDS})=(?:[\[(][\d, -]*[\])]|[\w.:'\"<>|]+(?:\([\w:]*\))?)")
_EMPTY = re.compile(r"\[\]|\(\)|\{\}")
_TRUTHS = ("True", "False")
_PUNCTUATION = frozenset(",(){}[")
# How many statements above its own a comment may give the output of.
_LOOK_BACK = 8
# Says whether a comment's text gives real output, which the steps at these positions showed.
Agreement = Callable[[str, str, Sequence[int]], bool]


class Match(NamedTuple):
    """Comments that give `text`, which the steps at `positions` showed between them."""

    positions: Sequence[int]
    comments: Sequence[Comment]
    text: str


def outputs_for_comments(
    outcome: Outcome, docstring: Docstring, settings: Settings
) -> Iterator[Finding]:
    """A finding for each comment that gives output, with a fix where the run bears it out."""
    found = findings_by_step(outcome, docstring, settings)
    yield from dict.fromkeys(found.values())
    ran = {output.step for output in outcome.outputs}
    not_printed = Objection(
        "the code shows nothing of it; try `--unsafe-fixes`", Refusal.NOT_PRINTED
    )
    for position, value, _ in [] if outcome.example.skip else claims_in(outcome.example):
        if position not in found:
            refusal = not_printed if position in ran else not_run(outcome, position)
            yield comment_finding(docstring, value.comments).refused(*refusal)


def findings_by_step(
    outcome: Outcome, docstring: Docstring, settings: Settings
) -> dict[int, Finding]:
    """The findings for comments that give what a step shows, by the position of that step."""
    found = unconfirmed_comments(outcome, docstring)
    matches = matched_comments(outcome, lambda said, real, _: values_agree(said, real, settings))
    for positions, comments, text in matches:
        step = outcome.example.steps[positions[-1]]
        edits = chain(
            write_output(docstring, step, text), remove_comments(docstring, step, comments)
        )
        found |= dict.fromkeys(positions, comment_finding(docstring, comments).fixed_by(edits))
    return found


def unconfirmed_comments(outcome: Outcome, docstring: Docstring) -> dict[int, Finding]:
    """What to list for each step whose comments may give output, unless they turn out to agree."""
    example, found = outcome.example, {}
    outputs = {output.step: output for output in outcome.outputs}
    for position in range(len(example.steps) if docstring.is_documentation else 0):
        output = outputs.get(position)
        if comments := shown_values(example, position):
            refusal = _why_not_shown(output) if output else not_run(outcome, position)
            found[position] = comment_finding(docstring, comments).refused(*refusal)
        elif output and (comments := unread_values(example, position)):
            finding = comment_finding(docstring, comments, "a comment may give output")
            finding = finding.refused("its form is not one that is read", Refusal.NOT_UNDERSTOOD)
            found[position] = replace(finding, is_cosmetic=True)
    return found


def _why_not_shown(output: StepOutput) -> Objection:
    if output.error:
        return Objection(f"the statement raises {brief(output.error)}", Refusal.FAILING)
    if output.shown.strip():
        return Objection(f"the run shows {brief(output.shown)}", Refusal.CONTRADICTED)
    return Objection(
        "the statement shows nothing; print the value and migrate again", Refusal.NOT_PRINTED
    )


def matched_comments(outcome: Outcome, agree: Agreement) -> Iterator[Match]:
    """The comments that give what their step has shown, or what the last few steps have."""
    printers: list[StepOutput] = []  # The steps that have printed since the last expected output.
    for output in outcome.outputs:
        has_output = bool(outcome.example.steps[output.step].want)
        match = None if has_output else _match(outcome, output, printers, agree)
        if match:
            yield match
        if match or has_output:
            printers = []
        elif output.printed:
            printers = [*printers[1 - _LOOK_BACK :], output]


def _match(
    outcome: Outcome, output: StepOutput, printers: list[StepOutput], agree: Agreement
) -> Match | None:
    comments = comments_after(outcome.example, output.step)
    if not comments or output.error or not output.shown.strip():
        return None
    texts = {text: [output.step] for text in (output.printed, output.shown) if text}
    for first in range(len(printers)):
        above = printers[first:]
        text = "".join(printer.printed for printer in above) + output.shown
        texts[text] = [*(printer.step for printer in above), output.step]
    values = shown_values(outcome.example, output.step)
    below = [comment for comment in comments if comment.own_line]
    for text, positions in texts.items():
        # Plain text cannot be told from a remark by its looks, so try as many lines as it has.
        height = len(text.strip().split("\n"))
        for chosen in filter(None, (values, comments[:height], below[:height])):
            lines = [comment.text for comment in chosen]
            readings = {"\n".join(lines), "\n".join(map(without_label, lines))}
            # Taking a part of a value would leave the rest stranded below the real output.
            if {*values} <= {*chosen} and any(agree(said, text, positions) for said in readings):
                return Match(positions, chosen, text)
    return None


def comment_finding(
    docstring: Docstring,
    comments: Sequence[Comment],
    message: str = "output is written as a comment",
) -> Finding:
    span = docstring.span(*comments[0].span)
    return Finding(span, message, rule="output-in-comment", owner=docstring.name)


class _Item(NamedTuple):
    """A word or number. `closed` counts the `]` before it, which give the shape."""

    token: Token
    closed: int


def values_agree(comment: str, output: str, settings: Settings) -> bool:
    """Whether both hold the same words and numbers, in the same shape.

    Example:
        >>> values_agree("[1, 0.33]", "array([1.0, 0.33333334], dtype=float32)", Settings())
        True
        >>> values_agree("[[1, 2]]", "[[1], [2]]", Settings())
        False
    """
    if _WRAPPING.search(output):
        comment, output = _DESCRIPTION.sub("", comment), _DESCRIPTION.sub("", output)
    comment, output = _WRAPPING.sub("", comment), _WRAPPING.sub("", output)
    said, shown = list(_items(comment)), list(_items(output))
    if not said or not shown:
        return not said and not shown and all(_EMPTY.search(text) for text in (comment, output))
    if _same(said, shown, settings):
        return True
    # One gap in the middle, as in [1, 2, ..., 9].
    gaps = [at for at, item in enumerate(said) if item.token.kind is Kind.ELLIPSIS]
    if len(gaps) != 1 or not 0 < gaps[0] < len(said) <= len(shown):
        return False
    head, tail = said[: gaps[0]], said[gaps[0] + 1 :]
    starts_alike = _same(head, shown[: len(head)], settings)
    return starts_alike and _same(tail, shown[len(shown) - len(tail) :], settings)


def same_shape(old: str, new: str, settings: Settings) -> bool:
    """Whether `old` could be another draw of `new`: it has the same words and the same nesting.

    Example:
        >>> [same_shape(old, "[0.5 0.25]", Settings()) for old in ("[0.1, 0.9]", "[0.1]", "[3, 4]")]
        [True, False, False]
    """
    said = [*tokens(without_random_remark(old).replace("<BLANKLINE>", "").strip())]
    shown = [*tokens(new)]
    if _has_fraction(shown) and not _has_fraction(said):
        return False
    if [token.kind for token in said] == [Kind.STRING] and len(new.split()) == 1:
        return True  # A string is printed without its quotes.
    depths = {_depth(old), _depth(new)}
    # A framework may once have shown a scalar as a list of one.
    is_nested_alike = len(depths) == 1 or max(depths) == 1
    return is_nested_alike and values_agree(_blanked(said), _blanked(shown), settings)


def _has_fraction(text: Sequence[Token]) -> bool:
    return any(token.kind in (Kind.FLOAT, Kind.COMPLEX) for token in text)


def _depth(text: str) -> int:
    return max((run.count("[") for run in re.findall(r"\[[\[\s]*", text)), default=0)


def _blanked(text: Sequence[Token]) -> str:
    """The text with 0 for each number, string and truth value."""
    return "".join(
        "0" if token.parts or token.kind is Kind.STRING or token.text in _TRUTHS else token.text
        for token in text
    )


def _items(text: str) -> Iterator[_Item]:
    closed = 0
    for token in tokens(text):
        if token.text == "]":
            closed += 1
        elif token.kind is Kind.STRING:
            for word in token.text.lstrip("bru")[1:-1].split() or [""]:
                yield _Item(Token(Kind.WORD, word), closed)
                closed = 0
        elif token.kind is not Kind.SPACE and token.text not in _PUNCTUATION:
            yield _Item(token, closed)
            closed = 0


def _same(said: Sequence[_Item], shown: Sequence[_Item], settings: Settings) -> bool:
    return len(said) == len(shown) and all(
        (at == 0 or written.closed == real.closed) and _agrees(written.token, real.token, settings)
        for at, (written, real) in enumerate(zip(said, shown, strict=True))
    )


def _agrees(said: Token, shown: Token, settings: Settings) -> bool:
    if not (said.parts and shown.parts):
        return said.text == shown.text
    if said.kind is shown.kind is Kind.INTEGER:
        return said.parts[0].lstrip("+") == shown.parts[0].lstrip("+")
    if FloatRule(settings).allows(shown, said):
        return True
    # In a comment two decimals are enough to count as rounded, though not as cut off.
    return FloatRule(replace(settings, strict=True), decimals=2).allows(shown, said)
