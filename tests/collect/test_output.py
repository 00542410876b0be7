"""Where expected output ends, and how it is replaced."""

from pathlib import Path

import pytest

from doccheck.collect.files import collect_file
from doccheck.config import Settings
from doccheck.formats.edits import replace_output
from doccheck.model import CannotEditError
from support import documented

RAISES = "Traceback (most recent call last):\n  ...\n"
DURING = "During handling of the above exception, another exception occurred:"
CAUSE = "The above exception was the direct cause of the following exception:"


def examples(name, text, **options):
    return collect_file(Path(name), Settings(**options), data=text).examples


def wants(name, text, **options):
    return [step.want for example in examples(name, text, **options) for step in example.steps]


def fenced(text):
    return f"```pycon\n{text}\n```\n"


@pytest.mark.parametrize(
    ("session", "expected"),
    [
        (">>> a\n1\n\n\n2\n\n>>> b\n3\n", ["1\n\n\n2", "3"]),
        (">>> a\n\n1", ["\n1"]),
        (">>> a\n1\n\n# Next:\n# this.\n>>> b", ["1", ""]),
        (">>> a\n1\n\n# Title\n\ntext", ["1\n\n# Title\n\ntext"]),
    ],
)
def test_in_a_fence_output_goes_on_below_a_blank_line(session, expected):
    assert wants("a.md", fenced(session)) == expected
    assert wants("a.rst", fenced(session)) == expected
    assert wants("a.py", documented(fenced(session))) == expected


def test_elsewhere_and_for_doctest_a_blank_line_ends_output():
    session = ">>> a\n1\n\nProse."
    assert wants("a.md", session) == wants("a.py", documented(session)) == ["1"]
    assert wants("a.md", fenced(session), flags=("DOCTEST_CMP",)) == ["1"]


def test_a_chained_traceback_is_one_output():
    chain = f"{RAISES}A\n\n{DURING}\n\n{RAISES}B\n\n{CAUSE}\n\n{RAISES}C"
    assert wants("a.py", documented(f">>> a\n{chain}\n\nProse.")) == [chain]


@pytest.mark.parametrize(
    ("code", "want"),
    [
        (">>> for a in b: print(a)", "2"),
        (">>> with a: f(\n>>> )", "2"),
        (">>> if a:\n...     print(a)", "2"),
        (">>> format(a)", "...\n2"),
    ],
)
def test_dots_close_a_compound_statement_and_are_output_below_any_other(code, want):
    assert wants("a.py", documented(f"{code}\n...\n2")) == [want]


@pytest.mark.parametrize("opener", ["!!! note", '???+ tip "Title"', '=== "Tab"'])
def test_two_blank_lines_do_not_end_a_note(opener):
    page = f"{opener}\n\n\n    ```pycon\n    >>> a\n\n\n    >>> b\n    1\n    ```\nText."
    assert wants("a.md", page) == ["", "1"]


def replaced(name, text, output, **options):
    [example] = examples(name, text, **options)
    [(span, new)] = replace_output(example.docstring, example.steps[-1], output)
    return text[: span.start] + new + text[span.end :]


@pytest.mark.parametrize(
    ("name", "template", "old", "new"),
    [
        ("a.md", "```\n>>> a\n{}\n```", "1\n\n2", "3\n\n4"),
        ("a.md", "> ```\n> >>> a\n{}\n> ```", "> 1", "> 3\n> <BLANKLINE>\n> 4"),
        ("a.rst", ".. testcode::\n\n  a\n\n.. testoutput::\n\n{}\n", "  1\n\n  2", "  3\n\n  4"),
        ("a.md", "```{{testcode}}\na\n```\n```{{testoutput}}\n{}\n```", "1", "3\n\n4"),
    ],
)
def test_the_whole_output_is_replaced_in_its_own_form(name, template, old, new):
    assert replaced(name, template.format(old), ["3", "", "4"]) == template.format(new)


@pytest.mark.parametrize("line", ["```", ">>> a", "... a"])
def test_output_that_would_read_as_something_else_is_refused(line):
    with pytest.raises(CannotEditError):
        replaced("a.md", fenced(">>> a\n1"), [line])


def test_unsaved_text_is_refused_as_a_file_is():
    assert "null bytes" in collect_file(Path("a.py"), Settings(), data="\0").problem.message
