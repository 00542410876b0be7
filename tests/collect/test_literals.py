"""The literal decoder, held against Python's own parser."""

import ast
import warnings
from pathlib import Path

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from doccheck.formats.base import StringBuilder
from doccheck.formats.python_strings import add_literals
from doccheck.model import SourceFile, Span

PIECES = [
    *(
        "a",
        "é",
        "😀",
        " ",
        "\t",
        "\f",
        "{",
        "%",
        "#",
        "'",
        '"',
        "\n",
        "\r\n",
        "\r",
        "\x85",
        "\u2028",
    ),
    *(
        "\\\\",
        "\\n",
        "\\'",
        '\\"',
        "\\\n",
        "\\\r\n",
        "\\x41",
        "\\101",
        "\\7",
        "\\u00e9",
        "\\U0001F600",
    ),
    *("\\N{BULLET}", "\\N{LF}", "\\d", "\\8", "\\ ", "\\é"),
]
literals = st.builds(
    lambda prefix, quote, pieces: prefix + quote + "".join(pieces) + quote,
    st.sampled_from(["", "r", "R", "u"]),
    st.sampled_from(['"""', "'''", '"""', '"', "'"]),
    st.lists(st.sampled_from(PIECES), max_size=8),
)


def decoded(text, template=""):
    builder = StringBuilder(SourceFile(Path("a.py"), text))
    add_literals(builder, Span(0, len(text)), template)
    return builder.build("")


def value_of(text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            node = ast.parse(f"({text})", mode="eval").body
        except SyntaxError:
            return None
    is_whole = isinstance(node, ast.Constant) and node.end_lineno == len(
        SourceFile(Path(), text).line_starts
    )
    return node.value if is_whole else None


@settings(
    max_examples=600,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.filter_too_much],
)
@given(
    st.lists(literals, min_size=1, max_size=2), st.sampled_from([" ", "\n  ", " # it's\n", " \\\n"])
)
def test_value_and_positions_agree_with_python(tokens, gap):
    text = gap.join(tokens)
    assume(all(value_of(token) is not None for token in tokens) and value_of(text) is not None)
    docstring = decoded(text)
    assert docstring.text == value_of(text)
    offsets = [docstring.offset(index) for index in range(len(docstring.text))]
    assert offsets == sorted(set(offsets))
    for character, offset in zip(docstring.text, offsets, strict=True):
        assert text[offset] in (character, "\\", "\r")


@pytest.mark.parametrize(
    ("text", "template", "value", "holes"),
    [
        ('f"a{b}c{{d}}"', "", "a{b}c{d}", ["{b}"]),
        (
            """f"{b['}']!r:>{width}} {c:'^3}." """,
            "",
            "{b['}']!r:>{width}} {c:'^3}.",
            ["{b['}']!r:>{width}}", "{c:'^3}"],
        ),
        ('rf"\\{b}"', "", "\\{b}", ["{b}"]),
        ('"{name} {{1: 2}}"', "{", "{name} {1: 2}", ["{name}"]),
        ('"%(name)s 5%% {x}"', "%", "%(name)s 5% {x}", ["%(name)s"]),
    ],
)
def test_placeholders_are_holes(text, template, value, holes):
    docstring = decoded(text, template)
    assert docstring.text == value
    assert [docstring.text[start:end] for start, end in docstring.holes] == holes
