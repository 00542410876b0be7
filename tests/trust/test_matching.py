"""Changing one character of a passing output fails it, but for the leniencies that the manual lists."""

import ast
import random
import string
from decimal import Decimal

import pytest

from doccheck.compare.matching import output_matches
from doccheck.config import Settings

CHARACTERS = string.ascii_letters + string.digits + " .,-+'\"[]()<>=:_"
WORDS = [
    "b",
    "u",
    "B",
    "512 b",
    "at 0x0040",
    "0x7f3a5c1b2e40",
    "1.50",
    "v1.10",
    "nan",
    "it's",
    "a b",
    "[ 1]",
    "x=1",
]


def some_value(draw, depth=2):
    if depth and draw.random() < 0.6:
        items = [some_value(draw, depth - 1) for _ in range(draw.randint(1, 3))]
        return draw.choice(
            [items, tuple(items), dict(zip(draw.sample(WORDS, 3), items, strict=False))]
        )
    number = round(draw.uniform(-1, 1) * 10 ** draw.randint(-3, 4), draw.randint(1, 7))
    word = draw.choice(WORDS)
    return draw.choice([number, number, draw.randint(-999, 10**7), word, word.encode(), True, None])


def changed(draw, text):
    at = draw.randrange(len(text))
    return text[:at] + draw.choice(["", draw.choice(CHARACTERS)]) + text[at + draw.randint(0, 1) :]


def is_documented(got, want, strict):
    """Whether the manual lets the two match. It goes by Python's parser, so that it shares nothing with the matcher."""
    if got.split() == want.split():
        return True
    try:
        nodes = [list(ast.walk(ast.parse(text.strip(), mode="eval"))) for text in (got, want)]
    except SyntaxError:
        return False
    shapes = [
        [type(node) for node in found if isinstance(node, ast.List | ast.Tuple | ast.Dict)]
        for found in nodes
    ]
    real, expected = (
        list(leaves(found[0].body, text.strip()))
        for found, text in zip(nodes, (got, want), strict=True)
    )
    same_shape = shapes[0] == shapes[1] and len(real) == len(expected)
    return same_shape and all(
        is_close(*one, *other, strict) for one, other in zip(real, expected, strict=True)
    )


def leaves(node, text):
    if isinstance(node, ast.Constant | ast.UnaryOp):
        yield ast.literal_eval(node), ast.get_source_segment(text, node)
    elif isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from leaves(child, text)


def is_close(real, real_text, expected, written, strict):
    if isinstance(real, str | bytes):
        prefixes = "u" if strict else "ub"
        return real_text.lstrip(prefixes).split() == written.lstrip(prefixes).split()
    if not (isinstance(real, float) and isinstance(expected, float)):
        return real_text == written
    unit = 10.0 ** Decimal(written).as_tuple().exponent * (0.5 if strict else 1)
    decimals = len(written.lower().partition("e")[0].partition(".")[2])
    return abs(real - expected) <= max(
        1e-7 + 1e-5 * abs(expected), unit * 1.001 if decimals >= 4 else 0
    )


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("strict", [False, True])
def test_a_change_of_one_character_fails(strict):
    draw, settings, caught, excused = random.Random(7), Settings(strict=strict), 0, 0
    for _ in range(8000):
        got = repr([some_value(draw)])
        want = changed(draw, got)
        if not output_matches(got, want, settings.default_flags, settings):
            caught += 1
        elif want != got:
            assert is_documented(got, want, strict), (got, want)
            excused += 1
    assert caught > 10 * excused > 0
