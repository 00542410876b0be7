"""The proposer of `run --update`: real output in place of expected output that is out of date.

Whatever stands right below an example is read as its expected output, also a remark, prose, or code
that lacks its prompt. So an old line is replaced only with evidence that it is output.
"""

import ast
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import dropwhile

from doccheck.collect.legacy import is_prose
from doccheck.compare.labels import labels_in
from doccheck.compare.tokens import is_array, is_repr, is_value
from doccheck.compare.tracebacks import traceback_height
from doccheck.config import Settings
from doccheck.fix.comments import last_statement
from doccheck.fix.edits import output_lines, text_below
from doccheck.fix.loop import brief, matching_steps
from doccheck.fix.migrate import findings_by_step
from doccheck.fix.scope import only_seeds
from doccheck.formats.edits import replace_output
from doccheck.model import (
    CannotEditError,
    Docstring,
    Edit,
    Finding,
    Outcome,
    Refusal,
    Step,
    StepOutput,
)
from doccheck.syntax.parsing import parse_python
from doccheck.syntax.scanner import bracket_balance, bracket_depths

_COMMENT = re.compile(r"(?<!\S)#(?![ \t]*rank[ \t]*\d+\s*$)", re.IGNORECASE)
_WORDS_AFTER_A_VALUE = re.compile(r"""(?<=[\d\])}'",])\s+[^\w\s'"]*\s?[A-Za-z][\w ]*\W?$""")
# Each takes all that it can and gives nothing back, so that a search that fails does so quickly.
_ANY_NUMBER, _ANY_WORD = r"\d+(?!\d)", r"[^\W\d]+(?![^\W\d])"
_LEAST_SIMILARITY = 0.6
# These bounds keep the search for a similar line linear in the size of the output.
_LINES_SEARCHED = 10
_CHARACTERS_COMPARED = 200


def stale_outputs(outcome: Outcome, docstring: Docstring, settings: Settings) -> Iterator[Finding]:
    """A finding for each step that showed something else than it expects."""
    steps, strict = outcome.example.steps, settings.strict
    last_want = max((at for at, step in enumerate(steps) if step.want), default=-1)
    commented = findings_by_step(outcome, docstring, settings) if strict else {}
    last_steps = {finding: position for position, finding in sorted(commented.items())}
    matching = matching_steps(outcome)
    above = ""  # What was shown since the last expected output.
    for output in outcome.outputs:
        position, step = output.step, steps[output.step]
        is_unexpected = strict and output.shown and not step.want and not output.error
        is_unexpected = is_unexpected and "IGNORE_WANT" not in step.flags
        if strict and "DOCTEST_CMP" in step.flags:  # Here output belongs below its own statement.
            is_unexpected, above, last_want = is_unexpected and not output.matches, "", -1
        if is_unexpected and not output.printed and only_seeds(step):
            finding = _finding(docstring, step, "the seed's generator is shown")
            yield finding.refused("write `_ = ` before the call", Refusal.UNFIT_TO_RECORD)
        elif is_unexpected and position in commented:
            # Comments may give the output of several steps. They stand at the last of them.
            finding = commented[position]
            if last_steps[finding] == position:
                yield finding
            above = "" if finding.fix else above
        elif step.want:
            if not output.matches and (above or position not in matching):
                finding = _updated(docstring, step, output, above, settings)
                yield finding
                # What follows may be right for a reader who runs the code that lacks its prompt.
                if not (finding.fix or output.error) and any(map(_is_code, step.want.split("\n"))):
                    return
            above = ""
        else:
            if is_unexpected and position > last_want:
                yield _updated(docstring, step, output, "", settings)
            above += output.shown if strict else output.printed


def _finding(docstring: Docstring, step: Step, message: str) -> Finding:
    row = step.want_rows.start if step.want_rows else step.row
    return Finding(docstring.row_span(row), message, rule="stale-output", owner=docstring.name)


def _updated(
    docstring: Docstring, step: Step, output: StepOutput, above: str, settings: Settings
) -> Finding:
    finding = _finding(docstring, step, "the expected output is out of date")
    if output.error:
        return finding.refused(f"the statement raises {brief(output.error)}")
    # Where a statement prints and also has a value, the old text tells which the author shows.
    prints_enough = step.want and output.printed.count("\n") > step.want.count("\n")
    text = output.printed if prints_enough and not settings.strict else output.shown
    words_above = above.split()
    covers_above = words_above and step.want.split()[: len(words_above)] == words_above
    if settings.strict or covers_above or not text:
        text = above + text
    if not text and (step.printed_at or isinstance(last_statement(step), ast.If)):
        return finding.refused("the code that shows it did not run", Refusal.NOT_RUN)
    return finding.fixed_by(replace_stale_output(docstring, step, text))


def replace_stale_output(docstring: Docstring, step: Step, text: str) -> Iterator[Edit]:
    """Raises CannotEditError where the author's own text would be lost or left stranded."""
    old, new = step.want.split("\n"), output_lines(text, step)
    below, tail = text_below(docstring, step), [*dropwhile(str.strip, new)]
    goes_on = is_value(below) or any(_is_similar(below, line.strip()) for line in tail)
    ends_at_blank_line = not step.place and (not step.block.fence or "DOCTEST_CMP" in step.flags)
    if ends_at_blank_line and below and goes_on and not below.startswith(">>>"):
        raise CannotEditError(
            "the old output may go on below the blank line; write that line as <BLANKLINE>"
        )
    at = _comment_in(old, new)
    if at is None and step.place:  # Its own block or marker says that all but a remark is output.
        pairs = enumerate(zip(old, [*new, *new[-1:] * len(old)], strict=False))
        at = next((at for at, pair in pairs if _has_remark(*map(str.strip, pair))), None)
    elif at is None:
        at = first_authored_line(old, new, is_enclosed=bool(step.block.fence))
    if at is not None:
        raise CannotEditError(
            f"it may hold prose, a remark or code: nothing shows that `{old[at].strip()[:60]}` is "
            "output; move that away from the output, or else delete it"
        )
    if "ELLIPSIS" in step.flags and "..." in step.want and not traceback_height(old):
        new = with_wildcards(step.want.replace("<BLANKLINE>", ""), "\n".join(new)).split("\n")
    yield from replace_output(docstring, step, new)


def with_wildcards(old: str, new: str) -> str:
    """New output that keeps the `...` of the old. Raises CannotEditError if they have no place.

    Example:
        >>> with_wildcards("{'host': '...', 'jobs': 1}", "{'host': 'box7', 'jobs': 2}")
        "{'host': '...', 'jobs': 2}"
    """
    parts, kept, at = old.split("..."), [], 0
    for number, part in enumerate(parts):
        start, end = r"\A\s*" if number == 0 else "", r"\s*\Z" if number == len(parts) - 1 else ""
        patterns = (re.compile(start + pattern + end) for pattern in _loosened(part))
        match = next(filter(None, (pattern.search(new, at) for pattern in patterns)), None)
        if match is None:
            # The dots in an object's address or in an abridged array are not the author's.
            if old.count("...") - old.count("0x...") <= new.count("...") - new.count("0x..."):
                return new
            raise CannotEditError("its `...` has no clear place in the new output; edit it by hand")
        kept.append(match[0])
        at = match.end()
    return "...".join(kept)


def _loosened(part: str) -> Iterator[str]:
    """Patterns for the text between two wildcards: as it is, with any numbers, with any words."""
    pieces = re.findall(r"\s+|\d+|[^\W\d]+|.", part)
    for number, word in (("", ""), (_ANY_NUMBER, ""), (_ANY_NUMBER, _ANY_WORD)):
        pattern = []
        for piece in pieces:
            loose = number if piece.isdigit() else word if piece.isidentifier() else ""
            pattern.append(r"\s*" if piece.isspace() else loose or re.escape(piece))
        # Digits that are cut off, as in 0.333..., keep their length.
        if number and pieces and pieces[-1].isdigit():
            pattern[-1] = rf"\d{{{len(pieces[-1])}}}"
        yield "".join(pattern)


def first_authored_line(old: list[str], new: list[str], *, is_enclosed: bool = False) -> int | None:
    """The position of the first old line that may be something else than output.

    Args:
        new: What the statement shows now.
        is_enclosed: Whether markup, such as a fence, says where the output ends.

    Example:
        >>> first_authored_line(["total: 5", "Args:"], ["total: 4"])
        1
    """
    stack, old, new = traceback_height(old), [*map(str.strip, old)], [*map(str.strip, new)]
    unused = {at: line for at, line in enumerate(new) if line}
    known = {_without_numbers(line) for line in ("", "...", "<BLANKLINE>", *new)}
    first_words = {_first_word(line) for line in new}
    depth = 0  # Of the brackets that the output above has opened.
    for at, line in enumerate(old):
        has_successor, in_its_place = _take_successor(line, at, unused), "".join(new[at : at + 1])
        if at >= stack and _without_numbers(line) not in known:
            is_code = depth == 0 and _is_code(line) and _first_word(line) not in first_words
            is_output = (
                has_successor
                or (depth > 0 and not is_prose(line))
                or (is_enclosed and _may_be_enclosed_output(line, in_its_place))
                or _looks_like_output(line, old[at - 1] if at else None, bool(in_its_place))
            )
            is_authored = is_code or _has_remark(line, in_its_place) or not is_output
            if is_authored and not labels_in(line):
                return at
        depth = max(depth + bracket_balance(line), 0)
    return None


def _comment_in(old: list[str], new: list[str]) -> int | None:
    """The position of an old line with a comment, unless the output has as many `#` of its own."""
    found = [at for at, line in enumerate(old) for _ in _COMMENT.findall(line)]
    return found[-1] if len(found) > sum(len(_COMMENT.findall(line)) for line in new) else None


def _is_code(line: str) -> bool:
    """Whether a line is a statement or a call. `Point(x=1)` and `array([1])` are reprs."""
    if re.fullmatch(r"(?:for|while|if|with|def|class) .*:", line):
        return True
    try:
        statements = parse_python(line).body
    except SyntaxError:
        return False
    match statements:
        case [ast.Expr(ast.Call(function))]:
            return not (is_array(line) or is_value(line)) and ast.unparse(function).islower()
        case [ast.Expr() | ast.AnnAssign()] | []:
            return False
    return True


def _has_remark(old: str, new: str) -> bool:
    """Whether words follow a value and the new line has none there, as in "7 (in cents)"."""
    words = _WORDS_AFTER_A_VALUE.search(old)
    if words and bracket_balance(words[0]) == 0 and not _WORDS_AFTER_A_VALUE.search(new):
        return True
    rest = _layout(old).removeprefix(_layout(new))
    return rest != _layout(old) and bool(re.search(r" .*[aA]", rest))


def _may_be_enclosed_output(old: str, new: str) -> bool:
    """In a fence it is enough that a line has a successor or a number, unless it is a sentence."""
    is_sentence = _has_three_words(old) and not _has_three_words(new)
    return bool(new or re.search(r"\b\d+\b", old)) and not is_sentence


def _has_three_words(line: str) -> bool:
    return "a a a" in _layout(line).lower()


def _looks_like_output(line: str, above: str | None, shows_something: bool) -> bool:
    if above is None:
        # In "f(x) doubles x", text follows the bracket that closes the first one.
        has_sequel = 0 in dropwhile(lambda depth: depth == 0, bracket_depths(line[:-1]))
        is_word = shows_something and re.fullmatch(r"[\w-]+", line, re.ASCII) and not line.istitle()
        return bool(is_value(line) or (is_repr(line) and not has_sequel) or is_word)
    # Below the first line, angle brackets may be an HTML tag, and words in quotes a quotation.
    is_quotation = line[0] in "'\"" and " " in line
    is_data = is_value(line) and not line.startswith("<") and not is_quotation
    return is_data or (_layout(line) == _layout(above) and _is_terse(line))


def _take_successor(line: str, at: int, unused: dict[int, str]) -> bool:
    """Whether a new line is what `line` has become. Each is evidence for one old line only."""
    nearby = range(at - _LINES_SEARCHED, at + _LINES_SEARCHED + 1)
    for other in sorted(unused.keys() & nearby, key=lambda other: abs(other - at)):
        # Other words in the same layout count only where a sentence is unlikely.
        is_in_place = other == at and (at == 0 or _is_terse(line))
        is_alike = is_in_place and _layout(line) == _layout(unused[other])
        if is_alike or _is_similar(line, unused[other]):
            del unused[other]
            return True
    return False


def _is_similar(old: str, new: str) -> bool:
    old, new = old[:_CHARACTERS_COMPARED], new[:_CHARACTERS_COMPARED]
    return old == new or SequenceMatcher(None, old, new, False).ratio() >= _LEAST_SIMILARITY


def _is_terse(line: str) -> bool:
    """Whether a line is unlike a sentence or a heading: no capital, no three words in a row."""
    return not line[:1].isupper() and not _has_three_words(line)


def _layout(line: str) -> str:
    """A line with one sign for each number, capitalised word, other word and gap."""
    words = re.sub(r"[A-Za-z]+", lambda word: "A" if word[0][0].isupper() else "a", line)
    return " ".join(_without_numbers(words).split())


def _without_numbers(line: str) -> str:
    return re.sub(r"\d+", "0", line)


def _first_word(line: str) -> str:
    return re.split(r"\W", line, maxsplit=1)[0]
