"""The grammar that every reader of output shares."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doccheck.compare.tokens import tokens, with_addresses_elided, without_colour


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.text("01.e-+j'\"\\ \nb(naif_é"), st.booleans())
def test_tokens_add_up_to_the_text(text, split_strings):
    assert "".join(token.text for token in tokens(text, split_strings=split_strings)) == text


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("-3 2L", "integer space integer"),
        ("1e-5,-inf,.5", "float mark float mark float"),
        ("(1. +2.j)", "complex"),
        ("1.2.3 x1", "word space word"),
        ("1.5s", "float word"),
        ("1...", "integer ellipsis"),
        ("1....", "float ellipsis"),
        ("b'1.0' don't", "string space word mark word"),
    ],
)
def test_kinds(text, kinds):
    assert [token.kind.value for token in tokens(text)] == kinds.split()


def test_only_the_addresses_of_objects_are_elided():
    shown = [repr(thing) for thing in (object(), lambda: 0, memoryview(b""), test_kinds.__code__)]
    assert [with_addresses_elided(text).count("at 0x...") for text in shown] == [1] * 4
    others = "0x7f3a5c1b2e40 <Chunk at 0x0040> a < b at 0x400000"
    assert with_addresses_elided(others) == others


def test_colour_codes_go():
    assert without_colour("\x1b[1;31mred\x1b[0m\x1b[K [1m") == "red [1m"
