"""Reads the comments that give output: `print(x)  # [1, 2]`, or `# out.shape is [2, 3]`.

A comment only suggests what it is about. Each reading is a guess until a run has borne it out.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from doccheck.collect.directives import PREFIX
from doccheck.compare.tokens import is_array, is_value
from doccheck.model import Example, Span, Step
from doccheck.syntax.parsing import dotted, parse_snippet
from doccheck.syntax.scanner import bracket_balance, is_code

_OUTPUT_WORDS = r"(?:expected |printed )?(?:out(?:put)?s?|res(?:ult)?s?|prints?|returns?|gives)"
_NAME = rf"{_OUTPUT_WORDS}|(?!shape\b)[a-z_]\w*(?:\.(?!shape\b)\w+|\[[^]]*\]|\(\))*"
_SIGN = r"(?: *(?:[-=]+>|==?|:)| is\b:?)"
_AFTER_A_VERB = r"(?:(?<=prints)|(?<=returns)|(?<=gives)|(?<=outputs))\b"
# Such as `out =`, `Output:`, `=>`, `returns`, `out.shape is`, `the shape:` or `>>> out`.
_LABEL = re.compile(
    rf"(?:the )?(?P<prompt>>>> *)?(?P<name>{_NAME})?"
    rf"(?:(?P<shape>[. ]*\bshape\b){_SIGN}?|{_SIGN}|(?(prompt)$|{_AFTER_A_VERB}))\s*",
    re.IGNORECASE,
)
# Several of these may share a line, as in `out shape: [2, 3], mask.shape [2]`.
_NAMED_SHAPE = re.compile(r"\b(\w+)[. ]+shape:? *(\[[\d, ]*\]),? *")
_INTEGERS = re.compile(r"(?:[\w.]*Size\()?[\[(][\dL, ]*[\])]\)?")
_LIST_OF_NUMBERS = re.compile(r"(?<!\w)\[[\[\s]*[-+.\d]")
# "1. Load it" and "2D input" start with no number.
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?[,; ]")
_RANDOM_REMARK = re.compile(r" *(?:# *random(?:ly)?|\(random(?:ly)?\))\.?$", re.IGNORECASE)
_PRINT = re.compile(r"\bp?print\s*\(")


class Comment(NamedTuple):
    """`span` holds the indexes from the "#" on, and `text` is what follows that, stripped."""

    row: int
    span: Span
    text: str
    own_line: bool


@dataclass
class Value:
    """A value that some comments spell, with what its label says about it."""

    comments: list[Comment]
    text: str
    name: str = ""
    is_shape: bool = False

    @property
    def is_named_output(self) -> bool:
        return bool(re.fullmatch(_OUTPUT_WORDS, self.name, re.IGNORECASE))


class Claim(NamedTuple):
    """A value that nothing prints, which comments give after the step at `position`.

    Attributes:
        readings: What it may be the value of, the likeliest first. Each is some expressions, which
            are to be printed one after the other.
    """

    position: int
    value: Value
    readings: list[tuple[str, ...]]


def has_print(step: Step) -> bool:
    return bool(_PRINT.search(step.source))


def without_label(text: str) -> str:
    """A comment's text without an opening such as `out =`, `Output:` or `=>`.

    Example:
        >>> without_label("out = [1, 2]"), without_label("[1, 2]")
        ('[1, 2]', '[1, 2]')
    """
    label = _LABEL.match(text)
    return text[label.end() :] if label else text


def without_random_remark(text: str) -> str:
    """Lines without a last word that calls their value random, which a seed makes untrue."""
    return "\n".join(_RANDOM_REMARK.sub("", line) for line in text.split("\n"))


def comments_after(example: Example, position: int) -> list[Comment]:
    """The comments that could give a step's output: at its end, at a `print` in it, and below."""
    steps, step = example.steps, example.steps[position]
    if not step.has_code or not example.docstring:
        return []
    comments = [] if step.want else [*_comments_within(step)]
    row, has_begun = step.want_rows.stop, False
    for at in range(position + 1, len(steps)):
        line, text = steps[at].code[0], steps[at].source.strip()
        if steps[at].has_code or steps[at].want or PREFIX.search(text):
            break
        gap = example.docstring.lines[row : line.row]
        has_prose = any(between.text.strip() for between in gap)
        if has_prose or (has_begun and (gap or not text) and not _value_in(text[1:].strip())):
            break
        row, has_begun = line.row + 1, has_begun or bool(text)
        if text:
            end = line.start + len(line.code)
            span = Span(end - len(line.code.lstrip()), end)
            comments.append(Comment(line.row, span, text[1:].strip(), own_line=True))
    return comments


def _comments_within(step: Step) -> Iterator[Comment]:
    last = max(line.row for line in step.code if is_code(line.code))
    prints = False
    for line, below in zip_longest(step.code, step.code[1:]):
        column, code = line.comment, line.code[: line.comment].strip()
        if code:
            prints = (line.is_continued and prints) or bool(_PRINT.search(code))
        if column is None or (below and below.is_continued) or PREFIX.search(line.code):
            continue
        if prints or line.row >= last:
            span = Span(line.start + column, line.start + len(line.code))
            yield Comment(line.row, span, line.code[column + 1 :].strip(), own_line=not code)


def _value_in(text: str) -> Value | None:
    """The value that a line begins. After a label it may be empty, and begin on the next line."""
    if is_value(text):
        return Value([], text)
    if len(shapes := _NAMED_SHAPE.findall(text)) > 1 and not _NAMED_SHAPE.sub("", text):
        names, sizes = zip(*shapes, strict=True)
        return Value([], "\n".join(sizes), ",".join(names), is_shape=True)
    label = _LABEL.match(text)
    rest = text[label.end() :] if label else ""
    if label and (is_value(rest) or not rest.strip("[( ")):
        return Value([], rest, label["name"] or "", bool(label["shape"]))
    return None


def values_after(example: Example, position: int) -> list[Value]:
    """The values in the comments after a step. Below the statement, a remark ends them."""
    values: list[Value] = []
    last, depth = None, 0
    for comment in comments_after(example, position):
        text = without_random_remark(comment.text)
        if last and (depth > 0 or not text or (is_value(text) and not last.is_shape)):
            last.text = f"{last.text}\n{text}".strip()
        elif last := _value_in(text):
            values.append(last)
        elif text and comment.row > example.steps[position].code[-1].row:
            break
        if last:
            last.comments.append(comment)
            depth = max(depth + bracket_balance(text), 0)
    values = [value for value in values if value.text]
    # Several values for one name are choices that the reader could make.
    labels = [(value.name, value.is_shape) for value in values if value.name]
    return values if has_print(example.steps[position]) or len({*labels}) == len(labels) else []


def shown_values(example: Example, position: int) -> list[Comment]:
    """The comments that spell what a step shows, if it prints or is an expression."""
    step = example.steps[position]
    values = [] if step.want else values_after(example, position)
    values = [value for value in values if not value.is_shape or "shape" in step.source]
    is_related = values and (values[0].name in step.source or values[0].is_named_output)
    # At a prompt None shows nothing, so `# Returns None` is a remark.
    is_shown = (
        is_related and values[0].text != "None" and isinstance(last_statement(step), ast.Expr)
    )
    if not (values and (is_shown or has_print(step))):
        return []
    comments = [comment for value in values for comment in value.comments]
    # A line such as `# Careful:` is no label of the value below it.
    return comments if is_related or without_label(comments[0].text) else comments[1:]


def unread_values(example: Example, position: int) -> list[Comment]:
    """The comments that hold a list of numbers or start with one, where no value is read."""
    step = example.steps[position]
    comments = comments_after(example, position) if step.code[0].prompt and not step.want else []
    has_value = comments and (results_of(step) or isinstance(last_statement(step), ast.Expr))
    lists = [
        comment
        for comment in comments
        if _LIST_OF_NUMBERS.search(comment.text) or (has_value and _NUMBER.match(comment.text))
    ]
    return [] if lists and values_after(example, position) else lists


def claims_in(example: Example) -> list[Claim]:
    """The values and shapes that comments give for variables which nothing prints."""
    claims = []
    variables: set[str] = set()
    for position, step in enumerate(example.steps):
        results, bound = results_of(step), parse_snippet(step.source).binds
        # After `size = 3`, the comment `# size = 5` offers another choice.
        is_literal = isinstance(last_statement(step), ast.Assign) and not results
        variables = variables - bound if is_literal else variables | bound
        if has_print(step) and not step.want and shown_values(example, position):
            continue
        subjects = () if step.want else results or tuple(filter(None, [printed_by(step)]))
        for value in values_after(example, position):
            if re.split(r"[.,\[]", value.name)[0] in variables:
                names = value.name.split(",") if value.is_shape else [value.name]
                readings = _readings(tuple(names), value)
            else:
                readings = _readings(subjects, value)
                readings = readings if value.is_named_output or not value.name else []
            if readings and value.text != "None" and not _belongs_to_next(example, position, value):
                claims.append(Claim(position, value, readings))
    return claims


def _readings(subjects: tuple[str, ...], value: Value) -> list[tuple[str, ...]]:
    """All subjects together and then each alone, as values and as shapes."""
    shapes = tuple(subject.removesuffix(".shape") + ".shape" for subject in subjects)
    groups = [shapes] if value.is_shape else [subjects]
    if not value.is_shape and all(map(_INTEGERS.fullmatch, value.text.split("\n"))):
        groups.append(shapes)
    readings = (reading for group in groups for reading in (group, *zip(group)) if reading)
    return list(dict.fromkeys(readings))


def _belongs_to_next(example: Example, position: int, value: Value) -> bool:
    """Whether a comment belongs to the next statement rather than to the one above it."""
    following = next_statement(example, position)
    if following is None:
        return False
    step, rows = example.steps[following], [comment.row for comment in value.comments]
    if step.want or shown_values(example, following):
        subjects = (value.name, *results_of(example.steps[position]))
        if printed_by(step) in subjects and not value.is_shape:
            return True
    is_set_off = example.docstring and not example.docstring.lines[rows[0] - 1].text.strip()
    return bool(is_set_off and value.comments[0].own_line) and rows[-1] + 1 == step.row


def sure_claim(example: Example, position: int) -> Claim | None:
    """The claim about a step's own result, if it takes no run to tell it from a remark."""
    values = values_after(example, position)
    if not values or values[0].is_shape or values[0].text == "None":
        return None
    value, first, results = values[0], values[0].comments[0], results_of(example.steps[position])
    if value.name and not value.is_named_output:
        # `# size = 2` is as likely a line that was commented out.
        is_large = value.text.startswith("[") or is_array(value.text)
        results = (value.name,) if value.name in results and is_large else ()
    # Beside an assignment, `# [2, 3]` is as likely a shape.
    is_list = value.text.startswith("[") and (first.own_line or not _INTEGERS.fullmatch(value.text))
    is_sure = is_list or is_array(value.text) or without_label(first.text) != first.text
    return Claim(position, value, [results]) if results and is_sure else None


def next_statement(example: Example, position: int) -> int | None:
    below = range(position + 1, len(example.steps))
    return next((at for at in below if example.steps[at].has_code), None)


def last_statement(step: Step) -> ast.stmt | None:
    """The statement that a step ends in, also within a `with` block."""
    node = (parse_snippet(step.source).body or [None])[-1]
    while isinstance(node, ast.With):
        node = node.body[-1]
    return node


def results_of(step: Step) -> tuple[str, ...]:
    """The variables that a step ends by computing. `n = 3` computes none."""
    node = last_statement(step)
    if not isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign) or not node.value:
        return ()
    is_computed = any(
        isinstance(part, ast.Name | ast.Call | ast.BinOp) for part in ast.walk(node.value)
    )
    if isinstance(node.value, ast.Lambda) or not (is_computed or isinstance(node, ast.AugAssign)):
        return ()
    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
    parts = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    names = (ast.unparse(part) for part in parts if isinstance(part, ast.Name | ast.Attribute))
    return tuple(name for name in names if name != "_")


def printed_by(step: Step) -> str | None:
    """The variable that a step prints, if it does no more than that."""
    match parse_snippet(step.source).body:
        case [ast.Expr(ast.Call(ast.Name("print"), [argument], []))]:
            name = dotted(argument)
            return name if name[:1] not in ("", ".") else None
    return None
