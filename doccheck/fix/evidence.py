"""Tells old expected output from documentation that merely stands right below an example.

Both are read as expected output. An update may remove a line only with evidence that it is output.
"""

from __future__ import annotations

import re
from difflib import SequenceMatcher
from itertools import accumulate, dropwhile

from doccheck.compare.labels import labels_in
from doccheck.compare.recognition import is_repr, is_value, traceback_height

_NUMBER_OR_WORD = re.compile(r"(?P<number>[0-9]+)|(?P<word>[A-Za-z]+)|\s+")
_ONE_WORD = re.compile(r"[\w-]+", re.ASCII)
_PLACEHOLDERS = ("...", "<BLANKLINE>")
_LEAST_SIMILARITY = 0.6
# These bounds keep the search for a similar line linear in the size of the output.
_LINES_SEARCHED = 10
_CHARACTERS_COMPARED = 200


def first_doubtful_line(old: list[str], new: list[str]) -> int | None:
    """The position of the first line in `old` that may be documentation, given that the statement now shows `new`.

    Example:
        >>> first_doubtful_line(["total: 5", "Args:"], ["total: 4"])
        1
    """
    old, stack = [line.rstrip() for line in old], traceback_height(old)
    unmatched = {at: line.strip() for at, line in enumerate(new) if line.strip()}
    without_numbers = {re.sub(r"\d+", "0", line) for line in unmatched.values()}
    closed_at = 0  # The lines before this one lie within the brackets of a line that is output.
    for at, line in enumerate(map(str.strip, old)):
        has_successor = _take_successor(line, at, unmatched)
        if at < max(stack, closed_at) or labels_in(line):
            continue
        repeats = line in _PLACEHOLDERS or re.sub(r"\d+", "0", line) in without_numbers
        repeats = repeats or (
            at > 0 and _layout(line) == _layout(old[at - 1].strip()) and _is_terse(line)
        )
        if not (
            has_successor
            or repeats
            or (_opens_output(line, bool(new)) if at == 0 else _is_data(line))
        ):
            return at
        closed_at = _end_of_brackets(old, at)
    return None


def _opens_output(line: str, shows_something: bool) -> bool:
    is_one_word = bool(_ONE_WORD.fullmatch(line)) and not line.istitle()
    return (
        is_value(line)
        or (is_repr(line) and not _goes_on_after_brackets(line))
        or (shows_something and is_one_word)
    )


def _goes_on_after_brackets(line: str) -> bool:
    """Whether text follows the bracket that closes the first one, as in "f(x) doubles x"."""
    depths = accumulate((character in "([{") - (character in ")]}") for character in line[:-1])
    return 0 in dropwhile(lambda depth: depth == 0, depths)


def _is_terse(line: str) -> bool:
    """Whether a line is unlike both a sentence and a heading: not capitalised, and without three words in a row."""
    return not line[:1].isupper() and "a a a" not in _layout(line).lower()


def _is_data(line: str) -> bool:
    """Below the first line, angle brackets may be an HTML tag, and words in quotes a quotation."""
    return is_value(line) and not line.startswith("<") and not (line[0] in "'\"" and " " in line)


def _take_successor(line: str, at: int, unmatched: dict[int, str]) -> bool:
    """Whether a new line is what `line` has become. Each new line is evidence for one old line only."""
    nearby = sorted(
        range(at - _LINES_SEARCHED, at + _LINES_SEARCHED + 1), key=lambda other: abs(other - at)
    )
    found = next(
        (other for other in nearby if other in unmatched and _is_similar(line, unmatched[other])),
        None,
    )
    # Different words in the same layout count only where a sentence is unlikely: at the top, or in a terse line.
    if (
        found is None
        and _layout(line) == _layout(unmatched.get(at, ""))
        and (at == 0 or _is_terse(line))
    ):
        found = at
    return found is not None and unmatched.pop(found, None) is not None


def _is_similar(one: str, other: str) -> bool:
    matcher = SequenceMatcher(
        None, one[:_CHARACTERS_COMPARED], other[:_CHARACTERS_COMPARED], autojunk=False
    )
    return one == other or (
        matcher.quick_ratio() >= _LEAST_SIMILARITY and matcher.ratio() >= _LEAST_SIMILARITY
    )


def _layout(line: str) -> str:
    """A line with one sign for each number, capitalised word, other word and gap."""
    return _NUMBER_OR_WORD.sub(
        lambda found: (
            "0"
            if found["number"]
            else " "
            if not found["word"]
            else "A"
            if found[0][0].isupper()
            else "a"
        ),
        line,
    )


def _end_of_brackets(lines: list[str], first: int) -> int:
    """The position after the line that closes the brackets which `lines[first]` opens."""
    depth = 0
    for at in range(first, len(lines)):
        depth += sum(map(lines[at].count, "([{")) - sum(map(lines[at].count, ")]}"))
        if depth <= 0:
            return at + 1
    return first + 1
