"""Generated examples, held against Python's own parser and xdoctest's."""

import ast
import textwrap
import warnings
from pathlib import Path

from hypothesis import given, seed
from hypothesis import settings as options
from hypothesis import strategies as st
from xdoctest.parser import DoctestParser

from doccheck.collect.files import parse_source
from doccheck.config import Settings
from doccheck.formats import Search
from doccheck.formats.edits import replace_text
from doccheck.model import CannotEditError, Module, SourceFile
from lint_support import format_draft

SETTINGS = Settings(convert="all")  # The generated code uses undefined names.
SIMPLE = [
    "a = 1",
    "print(a)  # [1]",
    "a = 1; b = 2",
    "f(1,\n  2)",
    "f(\n\n# why\n)",
    "d = {\n    'k': [\n        1,  # )\n    ],\n}",
    "s = '''x\n\n  else:\n# y \n'''",
    's = """x\ny"""',
    "a = 1 + \\\n    2",
    "s = 'é\\n#' \"(\"",
    "f = lambda: ...",
    "...",
]
HEADS = [
    "for a in b:",
    "while a:  # c",
    "def f(a,\n      b):",
    "@d\nclass A:",
    "@d\n# c\n\ndef f():",
    "with a as b:",
]
CLAUSES = [
    ("if a:", "else:"),
    ("if a:", "elif b:"),
    ("try:", "except E:"),
    ("try:", "finally:"),
    ("for a in b:", "else:"),
]
# "|" keeps a line at the margin however deep its statement is.
FILLER = st.sampled_from(
    ["", "", "", "\n", "\n\n", "# note\n", "|# note\n", "\n  # note\n", "#doctest:+ellipsis\n"]
)


def suites(statements):
    parts = st.lists(st.tuples(FILLER, statements), min_size=1, max_size=3)
    return parts.map(lambda pairs: "\n".join(filler + statement for filler, statement in pairs))


def compounds(statements):
    body = suites(statements).map(
        lambda code: textwrap.indent(code, "    ", lambda line: line.strip()[:1] not in "|")
    )
    single = st.builds("{}\n{}".format, st.sampled_from(HEADS), body)
    return single | st.builds(
        "{0[0]}\n{1}\n{2}{0[1]}\n{3}".format, st.sampled_from(CLAUSES), body, FILLER, body
    )


PROGRAMS = suites(st.recursive(st.sampled_from(SIMPLE), compounds, max_leaves=6)).map(
    lambda code: code.replace("|", "").lstrip()
)


def collected(text):
    return parse_source(
        SourceFile(Path("sample.py"), text), Module("sample", ()), SETTINGS, Search.MARKUP
    )


def function(example, line_end):
    body = textwrap.indent(example, " " * 8).replace("\\", "\\\\").replace('"""', '\\"\\"\\"')
    return f'def f():\n    """Do.\n\n    Examples:\n{body}\n    """\n'.replace("\n", line_end)


def check(program, source):
    draft = format_draft(collected(source), SETTINGS)
    text = draft.parsed.source.text
    assert not draft.left
    assert not format_draft(collected(text), SETTINGS).made
    assert ("\r" in text) == ("\r" in source)
    steps = [step for example in draft.parsed.examples for step in example.steps]
    assert not any(step.problem or step.want for step in steps)
    wanted = [ast.dump(statement) for statement in ast.parse(program).body]
    assert [
        ast.dump(statement) for step in steps for statement in ast.parse(step.source).body
    ] == wanted
    starts = {statement.lineno for statement in ast.parse(program).body}
    assert sum(step.has_code for step in steps) == len(starts)
    assert all(
        [line.prompt for line in step.code] == [">>>", *["..."] * (len(step.code) - 1)]
        for step in steps
    )
    parts = DoctestParser().parse(ast.get_docstring(ast.parse(text).body[0]))
    parts = [part for part in parts if not isinstance(part, str)]
    assert not any(part.want for part in parts)
    assert [
        ast.dump(statement) for part in parts for statement in ast.parse(part.source).body
    ] == wanted


@seed(1)
@options(max_examples=120, deadline=None, database=None)
@given(PROGRAMS, st.sampled_from(["", "    "]), st.sampled_from(["\n", "\r\n", "\r"]))
def test_converted_code_is_the_same_to_python_and_xdoctest(program, indent, line_end):
    check(
        program, function(".. code-block:: python\n\n" + textwrap.indent(program, indent), line_end)
    )


@seed(2)
@options(max_examples=120, deadline=None, database=None)
@given(PROGRAMS, st.booleans())
def test_corrected_prompts_are_the_same_to_python_and_xdoctest(program, everywhere):
    lines = [f">>> {line}" if line else ">>>" if everywhere else "" for line in program.split("\n")]
    check(program, function("\n".join(lines), "\n"))


@seed(3)
@options(max_examples=400, deadline=None, database=None)
@given(
    st.sampled_from(["", "r", "f", "rf"]),
    st.sampled_from(['"""', "'''", '"', "'"]),
    st.text(st.sampled_from("a \\\"'{}%\n\r\0\x0c\u2028\ud800é€"), max_size=8),
    st.sampled_from(["", " z"]),
)
def test_an_edit_gives_the_value_or_is_refused(prefix, quote, value, tail):
    source = f"__doc__ = {prefix}{quote}>>> old{tail}{quote}\n"
    try:
        [((start, end), text)] = replace_text(
            collected(source).docstrings[0].docstring, 4, 7, value
        )
    except CannotEditError:
        assert "r" in prefix
        return
    namespace = {}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        exec((source[:start] + text + source[end:]).encode(), namespace)
    assert namespace["__doc__"] == f">>> {value}{tail}"
