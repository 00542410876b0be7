"""A changed expected output fails, but for the leniencies that the manual lists."""

import ast
import random
import re
import string
from decimal import ROUND_DOWN, ROUND_HALF_DOWN, ROUND_HALF_UP, Decimal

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


def random_value(draw, depth=2):
    if depth and draw.random() < 0.6:
        items = [random_value(draw, depth - 1) for _ in range(draw.randint(1, 3))]
        return draw.choice(
            [items, tuple(items), dict(zip(draw.sample(WORDS, 3), items, strict=False))]
        )
    number = round(draw.uniform(-1, 1) * 10 ** draw.randint(-3, 4), draw.randint(1, 7))
    number *= draw.choice([1, 1, 1, 1e-9, 1e20])
    word = draw.choice(WORDS)
    return draw.choice([number, number, draw.randint(-999, 10**7), word, word.encode(), True, None])


def changed(draw, text):
    at = draw.randrange(len(text))
    return text[:at] + draw.choice(["", draw.choice(CHARACTERS)]) + text[at + draw.randint(0, 1) :]


def is_documented(got, want, strict):
    """Whether the manual lets the two match. This shares no code with the matcher."""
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
        is_close(*shown, *written, strict) for shown, written in zip(real, expected, strict=True)
    )


def leaves(node, text):
    if isinstance(node, ast.Constant | ast.UnaryOp):
        yield ast.literal_eval(node), ast.get_source_segment(text, node)
    elif isinstance(node, ast.expr):
        for child in ast.iter_child_nodes(node):
            yield from leaves(child, text)


def is_close(real, real_text, expected, written, strict):
    if not (isinstance(real, float) and isinstance(expected, float)):
        return real_text == written.lstrip("u")
    real, expected = Decimal(real_text), Decimal(written.replace(" ", ""))
    roundings = [ROUND_HALF_UP, ROUND_HALF_DOWN]
    is_noise = abs(real - expected) <= Decimal("1e-7") + Decimal("1e-5") * abs(expected)
    if any(
        real.quantize(expected, way) == expected for way in roundings + [ROUND_DOWN] * (not strict)
    ):
        return is_noise or decimals(written) >= 4
    if decimals(written) >= 4 and abs(real - expected) <= Decimal("1e-5") * abs(expected):
        return True
    is_real_rounded = any(expected.quantize(real, way) == real for way in roundings)
    return is_noise and decimals(real_text) >= 4 and is_real_rounded


def decimals(written):
    return len(written.lower().partition("e")[0].partition(".")[2])


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("strict", [False, True])
def test_a_change_of_one_character_fails(strict):
    draw, settings, caught, excused = random.Random(7), Settings(strict=strict), 0, 0
    for _ in range(4000):
        got = repr([random_value(draw)])
        want = changed(draw, got)
        if not output_matches(got, want, settings.default_flags, settings):
            caught += 1
        elif want != got:
            assert is_documented(got, want, strict), (got, want)
            excused += 1
    assert caught > 10 * excused > 0


# Each kind of change is a pattern, and what replaces one of its matches.
CHANGES = {
    "first digit": (r"(?<![\w.+-])-?[0.]*[1-7]", lambda text: f"{text[:-1]}{int(text[-1]) + 2}"),
    "exponent": (r"(?<=e[-+])\d+", lambda text: str(int(text) + 1)),
    "sign": (r"(?<![\w.+-])-?(?=[0.]*[1-9])", lambda text: "" if text else "-"),
    "quotes added": (r"^(?:[-\d[({].*|True|None)$|(?<=[(\[])(?:\d+|True)(?=,)", repr),
    "quotes dropped": (r"(?<!b)'(?:1\.50|nan|0x\w+|\[ 1\])'", lambda text: text[1:-1]),
    "prefix": (r"(?:^|(?<=[({\[])|(?<=[,:] ))b?(?=')", lambda text: "" if text else "b"),
    "space in a string": (r"(?<='a) (?=b')", lambda text: "  "),
    "integer to float": (r"(?<![\w.+-])\d+(?![\w.])", lambda text: f"{text}.0"),
    "list to tuple": (r"^\[.*\]$", lambda text: f"({text[1:-1]})"),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_a_changed_digit_sign_quote_prefix_or_type_never_passes(kind):
    (pattern, change), draw, settings, tried = CHANGES[kind], random.Random(kind), Settings(), 0
    while tried < 200:
        got = repr(random_value(draw))
        if places := list(re.finditer(pattern, got)):
            place, tried = draw.choice(places), tried + 1
            want = got[: place.start()] + change(place[0]) + got[place.end() :]
            assert not output_matches(got, want, settings.default_flags, settings), (got, want)
