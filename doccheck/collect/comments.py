"""Recognises comments that give the output of the statement beside or above them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from doccheck.collect.directives import PREFIX
from doccheck.compare.recognition import is_array, is_value
from doccheck.model import Example, Span, Step
from doccheck.syntax.parsing import parse_python

OUTPUT_WORDS = (
    r"(?:the )?(?:expected |printed )?(?:out(?:put)?s?|res(?:ult)?s?|prints?|returns?|gives)"
)
_LABEL = re.compile(
    rf"(?:[-=]+>|(?:>>> *)?(?P<name>[A-Za-z_][\w.]*(?:\[[^]]*\]|\(\))?|{OUTPUT_WORDS})(?: *(?:==?|:)| is\b:?)"
    r"|(?:prints|returns|gives|outputs)\b)\s*",
    re.IGNORECASE,
)
_NO_SHAPE = re.compile(r"\d\.(?!\.)|True|False")
_RANDOM_REMARK = re.compile(
    r" *(?:# *random(?:ly)?|\(random(?:ly)?\))\.?$", re.IGNORECASE | re.MULTILINE
)
_PRINT = re.compile(r"\bp?print\s*\(")


class Comment(NamedTuple):
    """One comment. `span` holds its indexes, from the "#" on, and `text` is what follows that, stripped."""

    row: int
    span: Span
    text: str
    own_line: bool


class OutputComment(NamedTuple):
    """Comments that read as output.

    Attributes:
        step: The position in `Example.steps` of the statement that they are about.
        shows: Whether that statement prints or is an expression. If not, they give a value that nothing shows.
    """

    step: int
    comments: tuple[Comment, ...]
    shows: bool


def output_comment(example: Example, position: int) -> OutputComment | None:
    """The comments that read as the output of one step."""
    comments, step = comments_after(example, position), example.steps[position]
    values = tuple(_values_among(comments, step)) if comments else ()
    if not values:
        return None
    statement = _last_statement(step)
    if has_print(step) or isinstance(statement, ast.Expr):
        return OutputComment(position, values, shows=True)
    return (
        OutputComment(position, values, shows=False)
        if _gives_assigned_value(values, statement)
        else None
    )


def has_print(step: Step) -> bool:
    return bool(_PRINT.search(step.source))


def comments_after(example: Example, position: int, *, past_output: bool = False) -> list[Comment]:
    """The comments that could hold a step's output: at its end, at a `print` within it, and the run below it.

    A step that has expected output has none, unless `past_output` asks for the run below that.
    """
    step = example.steps[position]
    if not step.has_code or (step.want and not past_output):
        return []
    comments = [] if step.want else list(_comments_within(step))
    row, last = step.want_rows.stop - 1, None
    for below in (example.steps[number] for number in range(position + 1, len(example.steps))):
        line = below.code[0]
        text = line.code.strip()
        if (
            below.has_code
            or below.want
            or PREFIX.search(text)
            or not _only_gap(example, row, line.row)
        ):
            break
        if (
            last is not None
            and (line.row > last + 1 or not text)
            and not _is_value_or_label(text[1:].strip())
        ):
            break
        row = line.row
        if text:
            last, end = row, line.start + len(line.code)
            comments.append(
                Comment(
                    row, Span(end - len(line.code.lstrip()), end), text[1:].strip(), own_line=True
                )
            )
    return comments


def without_label(text: str) -> str:
    """A comment's text without an opening such as `out =`, `Output:` or `=>`.

    Example:
        >>> without_label("out = [1, 2]"), without_label("[1, 2]")
        ('[1, 2]', '[1, 2]')
    """
    label = _LABEL.match(text)
    return text[label.end() :] if label else text


def without_random_remark(text: str) -> str:
    """Lines without a remark at their end that calls the value random, which a seed makes untrue."""
    return _RANDOM_REMARK.sub("", text)


def _is_value_or_label(text: str) -> bool:
    return is_value(text) or is_value(without_label(text)) or bool(text and not without_label(text))


def _only_gap(example: Example, above: int, below: int) -> bool:
    lines = example.docstring.lines if example.docstring else []
    return not any(line.text.strip() for line in lines[above + 1 : below])


def _comments_within(step: Step) -> Iterator[Comment]:
    last = max(line.row for line in step.code if line.code.strip()[:1] not in ("", "#"))
    prints = False
    for line, below in zip_longest(step.code, step.code[1:]):
        column, code = line.comment, line.code[: line.comment].strip()
        if code:
            prints = (line.is_continued and prints) or bool(_PRINT.search(code))
        ends = not (below and below.is_continued)
        if (
            column is not None
            and ends
            and (prints or line.row >= last)
            and not PREFIX.search(line.code)
        ):
            span = Span(line.start + column, line.start + len(line.code))
            yield Comment(line.row, span, line.code[column + 1 :].strip(), own_line=not code)


def _values_among(comments: Sequence[Comment], step: Step) -> Iterator[Comment]:
    """Those that spell values. Below the statement, the first remark ends them: the rest is about other code."""
    depth = 0
    labels: list[Comment] = []  # A label or an empty comment counts only if a value follows.
    for comment in comments:
        text = comment.text
        if depth > 0 or is_value(text) or is_value(without_label(text)):
            yield from (*labels, comment)
            labels = []
            depth = max(depth + sum(map(text.count, "([{")) - sum(map(text.count, ")]}")), 0)
        elif not without_label(text):
            labels.append(comment)
        elif comment.row > step.code[-1].row:
            return
        else:
            labels = []


def _last_statement(step: Step) -> ast.stmt | None:
    try:
        return parse_python(step.source).body[-1]
    except (SyntaxError, IndexError):
        return None


def _gives_assigned_value(values: Sequence[Comment], statement: ast.stmt | None) -> bool:
    """Beside an assignment a list of integers is as likely a shape, and `x = 2` a line that was commented out."""
    if not isinstance(statement, ast.Assign) or not isinstance(
        statement.value, ast.Call | ast.BinOp | ast.Subscript
    ):
        return False
    texts = [comment.text for comment in values if comment.text]
    value = next(filter(None, map(without_label, texts)), "")
    if is_array(value):
        return True
    label = _LABEL.match(texts[0])
    if not label:
        return value.startswith("[") and (values[0].own_line or bool(_NO_SHAPE.search(value)))
    names = {
        node.id
        for target in statement.targets
        for node in ast.walk(target)
        if isinstance(node, ast.Name)
    }
    name = label["name"]
    return (
        not name
        or bool(re.fullmatch(OUTPUT_WORDS, name, re.IGNORECASE))
        or (name in names and value[:1] == "[")
    )
