"""Code that Python refuses."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from doccheck.lint.file import CheckedFile, ExampleCode, Statement, line_at
from doccheck.lint.rule import rule
from doccheck.model import Docstring, Edit, Finding, Fix, Literal, Span, Step
from doccheck.syntax.parsing import parse_snippet

# Python counts the lines of the statement, which would mislead beside a line of the file.
_LINE_MENTION = re.compile(r" \(detected at line \d+\)| on line \d+")
_ESCAPE = re.compile(r"\\(?:\r\n|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_PROMPT_AHEAD = re.compile(r"[ \t]*(?:>>>|\.\.\.)")
_LINE_ENDS_AHEAD = re.compile(r"(?:\\n)*(?:\\?[\r\n]|'''|\"\"\"|[ \t]*(?:>>>|\.\.\.) )")
_BYTES_LITERAL = re.compile(r"""\b[bB]['"]""")
_CONTROLS = {"n": "line break", "t": "tab", "r": "carriage return"}


@rule(
    bad="""
    | >>> # doctest: +SKIP('needs a cluster')
    | >>> sizes = [2, 4
    """,
    good="""
    | >>> # doctest: +SKIP('needs a cluster')
    | >>> sizes = [2, 4]
    """,
)
def invalid_syntax(file: CheckedFile) -> Iterator[Finding]:
    """A statement is not valid Python.

    A reader who pastes it gets a `SyntaxError`. Skipped and GPU-only examples are checked as well,
    since no run may ever reach them. A statement whose expected output is a `SyntaxError` is left
    alone, and so is one that holds a template's placeholder, such as `%(name)s`.

    The rule also reports a file that cannot be read or parsed, because its examples would go
    unchecked.
    """
    if problem := file.parsed.problem:
        yield problem
    for code in file.examples:
        for statement in code.statements:
            error, requires = statement.snippet.error, statement.step.requires
            if not error or statement.expects("SyntaxError", "IndentationError", "TabError"):
                continue
            # Code that requires some version of Python may use syntax that this one lacks.
            if not any(need.startswith("module:python>") for need in requires):
                message = _LINE_MENTION.sub("", error.msg).rstrip(".")
                span = _error_span(code, statement.step, error)
                yield Finding(span, message, _syntax_help(statement))


def _error_span(code: ExampleCode, step: Step, error: SyntaxError) -> Span:
    line = line_at(step, error.lineno or 1)
    start = min(max((error.offset or 1) - 1, 0), max(len(line.code) - 1, 0))
    end = (error.end_offset or 0) - 1 if error.end_lineno == error.lineno else len(line.code)
    end = min(max(end, start + 1), len(line.code))
    return code.docstring.span(line.start + start, line.start + end)


def _syntax_help(statement: Statement) -> str:
    step = statement.step
    if "\xa0" in statement.text:
        return "replace the non-breaking space with an ordinary one"
    if statement.text.lstrip().startswith(("!", "%")):
        return "this is IPython's syntax; show it in a block of its own, without a prompt"
    if statement.text[:1].isspace():
        return "put exactly one space between the prompt and a top-level statement"
    if step.want and not parse_snippet(f"{statement.text}\n{step.want}").error:
        return "the lines below are read as expected output; start each with `... `"
    return ""


@rule(
    bad=r'''
    | def rows(text):
    |     """Splits text into rows.
    |
    |     Example:
    |         >>> rows("a\nb")
    |         ['a', 'b']
    |     """
    |     return text.splitlines()
    ''',
    good=r'''
    | def rows(text):
    |     r"""Splits text into rows.
    |
    |     Example:
    |         >>> rows("a\nb")
    |         ['a', 'b']
    |     """
    |     return text.splitlines()
    ''',
    fix="unsafe",
)
def needs_raw_docstring(file: CheckedFile) -> Iterator[Finding]:
    r"""An example holds a backslash that its docstring uses up.

    Python decodes the escapes of a docstring before anything reads the example, so `\n` cuts the
    line in two, a backslash at the end of a line joins it to the next prompt, and `\d` draws a
    warning. Doubled backslashes, escaped quotes and escapes that spell a printable character are
    fine.

    The fix adds the `r` prefix. It is offered only where no other escape of the docstring relies on
    being decoded, and is unsafe because it changes backslashes in the prose too.
    """
    help = "make the docstring raw with an `r` prefix, or double the backslash"
    for parsed, examples in file.docstrings.items():
        for literal in parsed.docstring.literals:
            is_exempt = literal.raw or len(literal.quote) == 1
            if is_exempt or file.source.text.find("\\", *literal.body) < 0:
                continue
            escapes = (_harmful_escapes(code, literal) for code in examples)
            for span, message in islice(chain.from_iterable(escapes), 1):
                yield Finding(span, message, help, _raw_prefix(parsed.docstring, literal))


def _harmful_escapes(code: ExampleCode, literal: Literal) -> Iterator[tuple[Span, str]]:
    docstring, text = code.docstring, code.docstring.source.text
    broken = {statement.step.row for statement in code.statements if statement.snippet.error}
    for step in code.example.steps:
        is_broken = step.row in broken
        for row in range(step.row, step.want_rows.stop):
            line, is_want = docstring.lines[row], row in step.want_rows
            start, end = docstring.span(line.start, min(line.end + 1, len(docstring.text)))
            within = max(start, literal.body.start), min(end, literal.body.end)
            for escape in _ESCAPE.finditer(text, *within):
                before = text[start : escape.start()]
                if message := _harm(escape, before, is_want=is_want, is_broken=is_broken):
                    yield Span(escape.start(), escape.start() + len(escape[0].rstrip())), message


def _harm(escape: re.Match[str], before: str, *, is_want: bool, is_broken: bool) -> str | None:
    """What decoding this escape does to the example. `before` is the text of its line so far."""
    written, letter = escape[0], escape[0][1]
    in_quotes = "'" in before or '"' in before
    if letter in "\r\n":
        joins = _PROMPT_AHEAD.match(escape.string, escape.end()) and before.strip()
        return "the backslash joins this line and the next prompt" if joins else None
    if letter in "'\"":
        return f"`{written}` loses its backslash before the example is read" if is_broken else None
    if letter in "\\uUN":
        return None
    if letter == "x" and len(written) == 4 and chr(int(written[2:], 16)).isprintable():
        is_bytes = _BYTES_LITERAL.search(before)
        return f"`{written}` becomes a character in a bytes literal" if is_bytes else None
    if letter not in "abfnrtvx01234567":
        return f"`{written}` is not a valid escape in a docstring that is not raw"
    if not in_quotes and (is_want or not is_broken):
        return None  # The escape lays out the example on purpose.
    if letter == "n" and not is_broken and _LINE_ENDS_AHEAD.match(escape.string, escape.end()):
        return None
    character = _CONTROLS.get(letter, "control character")
    return f"`{written}` becomes a real {character} before the example is read"


def _raw_prefix(docstring: Docstring, literal: Literal) -> Fix | None:
    text = docstring.source.text
    for escape in _ESCAPE.finditer(text, *literal.body):
        letter = escape[0][1]
        joins_prompt = letter in "\r\n" and _PROMPT_AHEAD.match(text, escape.end())
        if letter in f"\\uUN\r\n{literal.quote[0]}" and not joins_prompt:
            return None
    quote = literal.body.start - len(literal.quote)
    prefix = "r" + literal.prefix.lower().replace("u", "")
    edit = Edit(Span(quote - len(literal.prefix), quote), prefix)
    return Fix((edit,), safe=False) if docstring.is_certain else None
