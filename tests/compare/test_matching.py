"""Matching by text and by value."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xdoctest.checker import check_output

from doccheck.compare.matching import output_matches
from doccheck.config import Settings


def matches(got, want, *flags, **options):
    chosen = Settings(flags=flags, **options)
    return output_matches(got, want, chosen.default_flags, chosen)


@pytest.mark.parametrize(
    ("got", "want"),
    [
        ("[100.0004, 2.5]", "[100., 2.50]"),
        ("0.66666", "0.6666"),
        ("-0.66666", "-0.6666"),
        ("6.123233995736766e-17", "0.0"),
        ("0.99999994", "1.0"),
        ("1.00000004e-08", "1e-08"),
        ("[0.22000027, 26.09257889]", "[0.22000003, 26.09257698]"),
        ("[0.00000001]", "[1.2e-08]"),
        ("loss: 0.5", "loss: 0.5000"),
        ("'a.zip'", "a.zip"),
        ("a.zip", "'a.zip'"),
        ("'two  spaces'", "two  spaces"),
        ("['a  b',   'c']", "['a  b',\n 'c']"),
        ("'a  long  string'", "'a  long\n string'"),
        ("['x', 'a  b']", "...a  b']"),
        ("{8, 1}", "{1, 8}"),
        (
            "{'k': [frozenset({'b', 'a, z'}), 0.30000000000000004]}",
            "{'k': [frozenset({'a, z', 'b'}), 0.3]}",
        ),
        ("{(2, 1), (1, 2)}", "{(1, 2),\n (2, 1)}"),
        ("{<Color.RED: 1>, <Color.BLUE: 2>}", "{<Color.BLUE: 2>, <Color.RED: 1>}"),
        ("tensor([1.], device='cuda:1', size=(1,))", "tensor([1.], device='cuda:0', size=(1,))"),
        (
            "(tensor(1, device='mps:0'), tensor(2, device='mps:0'))",
            "(tensor(1), tensor(2, device='cuda'))",
        ),
        ("1.23456e-09", "1.2346e-09"),
        ("[-0.0, -4.3711e-08]", "[0., 0.]"),
        ("array([ 1.  , 10.25])", "array([1., 10.25])"),
        ("took 1.0000001s.", "took 1.0s."),
        ("it is 0.30000000000000004.", "it is 0.3."),
        ("don't 0.30000000000000004 won't", "don't 0.3 won't"),
        ("[nan, -inf, 1.0000001]", "[nan, -inf., 1.]"),
        ("(1.0000001-2j)", "1.-2.j"),
        ("[0. +1.j]", "[1j]"),
        ("tensor([1.], device='cuda:0')", "tensor([1.])"),
        ("Tensor(place=Place(cpu), [1.])", "Tensor(place=Place(gpu:0), [1.])"),
        ("<A at 0x7f00aa> 1.0000001", "<A at 0x55d0bb> 1.0"),
        ("<A at 0x7f00aa> 1.0000001", "<A at 0x...> 1.0"),
        ("[1.0000001, 5, 6, 0.123456]", "[1.0, ..., 0.12...]"),
        ("'long text' 1.0000001", "'lo...' 1.0"),
        ("1.0000001\n\n2", "1.0\n<BLANKLINE>\n2"),
        (
            "<function f.<locals>.<lambda> at 0x7f3a5c1b2e40>",
            "<function f.<locals>.<lambda> at 0x1234>",
        ),
        ("'<A at 0x000001D2A5C1B2E0>' at 0x40", "'<A at 0x7f3a5c1b2e40>' at 0x40"),
        ("Generator(PCG64) at 0x7F3A5C1B2E40", "Generator(PCG64) at 0x1F00AA00"),
        ("['a', 1.0000001]", "[u'a', 1.0]"),
        ("\x1b[31m1.0000001\x1b[0m", "1.0"),
        ("tensor([[1, 2], [-3, 4]])", "tensor([[ 1,  2],\n [ -3,  4]])"),
        ("tensor([ True, False])", "tensor([True,  False])"),
        ("topk(\nvalues=1,\nindices=2)", "topk(values=1, indices=2)"),
        ("Tensor(place=Place(cpu), 1)", "Tensor(place=CPUPlace(), 1)"),
        (" 10%\r100%", "100%"),
    ],
)
def test_equal_by_value(got, want):
    assert matches(got, want)


@pytest.mark.parametrize(
    ("got", "want"),
    [
        ("0.334", "0.333"),
        ("0.6667", "0.6666"),
        ("0.34", "0.3"),
        ("0.0002", "0.0001"),
        ("0.0", "0.0001"),
        ("0.3333", "0.33333333"),
        ("1e-12", "1e-08"),
        ("0.0", "1e-08"),
        ("Adam(eps=1e-08)", "Adam(eps=0.0)"),
        ("tensor([1.0000e-12])", "tensor([0.])"),
        ("my_tensor(1, device='cpu')", "my_tensor(1, device='cuda')"),
        ("1.0000e-12", "1.0000e-08"),
        ("-1e-09", "1e-09"),
        ("$250000.00", "$250002.00"),
        ("9007199254740992.0", "9007199254740993.0"),
        ("1e999", "2e999"),
        ("1.0", "1e-99999999999999999999"),
        ("needs Python 3.10", "needs Python 3.1"),
        ("(needs Python 3.1)", "(needs Python 3.10)"),
        ("'8080'", "8080"),
        ("8080", "'8080'"),
        ("'None'", "None"),
        ("'nan'", "nan"),
        ("'0x1f'", "0x1f"),
        ("'[1, 2, 3]'", "[1, ...]"),
        ("\"'a'\"", "'a'"),
        ("b'a'", "'a'"),
        ("['a']", "[b'a']"),
        ("b'a'", "a"),
        ("'   a   '", "' a '"),
        ("['a b']", "['a  b']"),
        ("['a  b', 'a b']", "['a b', 'a  b']"),
        ("'a  b'", "a b"),
        ("a  b", "'a b'"),
        ("tensor([1.])", "tensor([1.], device='cuda:0')"),
        ("(tensor(1), tensor(2, device='cuda:0'))", "(tensor(1, device='cuda:0'), tensor(2))"),
        ("Job(n=1, device='cpu')", "Job(n=1, device='cuda')"),
        ("Job(tensor(1), device='cpu')", "Job(tensor(1))"),
        ("{1, 8}", "{1, 1, 8}"),
        ("{(1, 2)}", "{(2, 1)}"),
        ("{'a': 1, 'b': 2}", "{'b': 2, 'a': 1}"),
        ("'{1, 8}'", "'{8, 1}'"),
        ("x_{1, 8}", "x_{8, 1}"),
        ("5e-07", "2e-07"),
        ("1.0", "1"),
        ("1000001", "1000000"),
        ("-0.5", "0.5"),
        ("1j", "1.0"),
        ("(1+2j)", "(1-2j)"),
        ("nan", "0.0"),
        ("inf", "1e308"),
        ("1e308", "inf"),
        ("-inf", "inf"),
        ("['2.50']", "['2.5']"),
        ("v1.10", "v1.1"),
        ("1.10.0", "1.1.0"),
        ("a 1.0", "b 1.0"),
        ("[1.0, 2.0]", "[1.0]"),
        ("[1,2]", "[1, 2]"),
        ("0xff", "0xfe"),
        ("0xdeadbeef", "0xdeadbeee"),
        ("tensor([1.], device='meta')", "tensor([1.])"),
        ("cuda:1", "cuda:0"),
        ("'512 b'", "'512 B'"),
        ("'512 b'", "'512 '"),
        ("{'u': 1}", "{'b': 1}"),
        ("", "'"),
        ("'0xffffffffffff'", "'0x100000000000'"),
        ("0x7f3a5c1b2e40", "0x7f3a5c1b2e41"),
        ("bad magic at 0x0040", "bad magic at 0x0010"),
        ("<A> fault at 0x7f3a5c1b2e40", "<A> fault at 0x7f3a5c1b2e41"),
        ("<Chunk at 0x00000040>", "<Chunk at 0x00000010>"),
        ("'[ 1]'", "'[1]'"),
        ("[ ] to do", "[] to do"),
        ("[1 2]", "[12]"),
        ("( a)", "(a)"),
        ("12.5", "1 2.5..."),
        ("2 -1.0", "2 - 1.0"),
        ("[1.0, 3.0]", "[1.0, ..., 2.0, ...]"),
        ("1.0", "1.0 ... 1.0"),
    ],
)
def test_different(got, want):
    assert not matches(got, want)


def test_flags_and_tolerances():
    assert matches("3.1416", "3.14", "NUMBER")
    assert not matches("1.0000001", "1.0", "-FLOAT_CMP")
    assert not matches("a b c", "a ... c", "-ELLIPSIS")
    assert not matches("a  1.0", "a 1.0", "-NORMALIZE_WHITESPACE")
    assert not matches(" a", "a", "-NORMALIZE_WHITESPACE")
    assert matches("a \r\nb\r\n", "a\nb", "-NORMALIZE_WHITESPACE")
    assert matches("[1,2.0000001]", "[1, 2.0]", "IGNORE_WHITESPACE")
    assert not matches("[ 1]", "[1]", "-NORMALIZE_WHITESPACE")
    assert not matches("3.1416", "3.15", "NUMBER")
    assert matches("f(a=[1], b='x y')", "f(\n    a=[1],\n    b='x y',\n)", "IGNORE_LAYOUT")
    assert not matches("f(b='x y')", "f(\n    b='xy',\n)", "IGNORE_LAYOUT")
    assert matches("a=f(1)", "a = f(1)", "IGNORE_LAYOUT")
    assert not matches("(1,)", "(1)", "IGNORE_LAYOUT")
    assert matches("b'a'", "'a'", "ALLOW_BYTES")
    assert matches("' a '", "'a'", "IGNORE_WHITESPACE")


def test_a_tolerance_that_is_set_holds_and_brings_no_other_with_it():
    assert matches("1.01", "1.0", rtol=0.1)
    assert matches("250000.00", "250002.00", rtol=1e-5)
    assert matches("1e-12", "1e-08", atol=1e-7)
    assert matches("6e-17", "0.0", rtol=1e-3)
    assert not matches("1e-12", "1e-08", rtol=1e-3)
    assert not matches("250000.00", "250002.00", atol=1e-9)
    assert not matches("1.0000001", "1.0", rtol=0, atol=0)


def test_strict_accepts_only_true_rounding():
    assert matches("0.66666", "0.6667", strict=True)
    assert matches("0.00015", "0.0001", strict=True)
    assert not matches("0.66666", "0.6666", strict=True)
    assert not matches("0.0", "0.0001", strict=True)
    assert not matches("3.149", "3.14", "NUMBER", strict=True)


# Quotes come in pairs, because xdoctest drops a lone one, and a b or u before a closing one.
PIECES = [
    *"a \n.,(-je",
    "'x'",
    'u"x y"',
    "...",
    "1",
    "2.5",
    "nan",
    "\n<BLANKLINE>\n",
    "0x",
    "\x1b[1m",
]
texts = st.lists(st.sampled_from(PIECES), max_size=7).map("".join)


@settings(max_examples=800, derandomize=True, deadline=None, database=None)
@given(texts, texts.filter(str.strip))
def test_whatever_xdoctest_accepts_is_accepted_unless_it_is_about_quotes(got, want):
    is_about_quotes = got.count("'") + got.count('"') != want.count("'") + want.count('"')
    assert matches(got, want) or is_about_quotes or not check_output(got, want)


def test_inputs_that_would_take_a_backtracking_matcher_for_ever():
    assert not matches("1.0 " * 20_000, "1.0 ... " * 2_000 + "2.0")
    assert not matches("1.0 " * 10_000, "... " + "1.0 " * 5_000 + "2.0 ...")
    assert not matches("a" + " " * 300_000 + "b", "a c", "-NORMALIZE_WHITESPACE")
    assert not matches("1" * 300_000 + "x", "'" + " '" * 50_000)
    assert matches("0.10000001, " * 20_000, "0.1, " * 20_000)
