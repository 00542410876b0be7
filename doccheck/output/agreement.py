"""Decides whether a comment gives the same values as real output.

People abridge what they copy into a comment: `[1., 2.]` stands for a whole `Tensor(...)`, and `2` for `2.0`. So this
is looser about form than matching an expected output is, and no looser about values.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from doccheck.settings import Settings

_WRAPPER = re.compile(
    r"\b(?:[Tt]ensor|array|matrix|(?:torch|paddle)\.Size|np\.[a-z]+\d*)(?=\()"
    r"|Parameter containing:|\bnp\.(?=True|False)"
)
_DESCRIPTION = re.compile(
    r"\b(?:shape|size)=[\[(][\d, -]*[\])]|\bplace=\w+(?:\([\w:]*\))?|\bgrad_fn=<\w+>"
    r"|\b(?:dtype|device|layout|stop_gradient|requires_grad)=[\w.:'\"<|]+"
)
_EMPTY = re.compile(r"\[\]|\(\)|\{\}")
_UNSIGNED = r"(?:(?:\d+(?:\.(?!\.\.)\d*)?|\.\d+)(?:[eE][-+]?\d+)?|nan\.?|inf\.?)"
_TOKEN = re.compile(
    rf"(?P<string>(?<!\w)(?:'[^'\n]{{0,2000}}'|\"[^\"\n]{{0,2000}}\"))|\.\.\.|\d+(?:\.\d+){{2,}}|(?:True|False)(?=_\b)"
    rf"|(?:(?P<real>[-+]?{_UNSIGNED}) ?(?=[-+]))?(?P<imaginary>[-+]?{_UNSIGNED})j(?!\w)"
    rf"|(?P<number>[-+]?{_UNSIGNED})L?(?!\w)|\w+|[^\s,(){{}}\[]"
)


class _Item(NamedTuple):
    """A word or number. `closed` counts the square brackets that close before it, which is what gives the shape."""

    text: str
    parts: tuple[str, ...]
    closed: int


def values_agree(comment: str, output: str, settings: Settings) -> bool:
    """Whether both hold the same words and numbers, in the same shape.

    Example:
        >>> values_agree("[1, 0.33]", "Tensor(shape=[2], dtype=float32, [1.0, 0.33333334])", Settings())
        True
        >>> values_agree("[[1, 2]]", "[[1], [2]]", Settings()), values_agree("2", "2.4", Settings())
        (False, False)
    """
    if _WRAPPER.search(output):
        comment, output = _DESCRIPTION.sub("", comment), _DESCRIPTION.sub("", output)
    comment, output = _WRAPPER.sub("", comment), _WRAPPER.sub("", output)
    said, shown = list(_items(comment)), list(_items(output))
    if not said or not shown:
        return not said and not shown and all(_EMPTY.search(text) for text in (comment, output))
    if len(said) == len(shown) and _same(said, shown, settings):
        return True
    # One gap in the middle, as in [1, 2, ..., 9].
    gaps = [at for at, item in enumerate(said) if item.text == "..."]
    if len(gaps) != 1 or not 0 < gaps[0] < len(said) <= len(shown):
        return False
    head, tail = said[: gaps[0]], said[gaps[0] + 1 :]
    return _same(head, shown[: len(head)], settings) and _same(tail, shown[len(shown) - len(tail) :], settings)


def _items(text: str) -> Iterator[_Item]:
    closed = 0
    for match in _TOKEN.finditer(text):
        if match[0] == "]":
            closed += 1
            continue
        if match["string"]:
            first, *rest = match[0][1:-1].split() or [""]
            yield from (_Item(first, (), closed), *(_Item(word, (), 0) for word in rest))
        elif match["imaginary"]:
            yield _Item(match[0], (match["real"] or "0", match["imaginary"]), closed)
        elif match[0] != "_":
            yield _Item(match[0], (match["number"], "0") if match["number"] else (), closed)
        closed = 0


def _same(said: Sequence[_Item], shown: Sequence[_Item], settings: Settings) -> bool:
    for at, (one, other) in enumerate(zip(said, shown, strict=True)):
        if at and one.closed != other.closed:
            return False
        if one.text == other.text:
            continue
        if not (one.parts and other.parts):
            return False
        if not all(_close(written, real, settings) for written, real in zip(one.parts, other.parts, strict=True)):
            return False
    return True


def _close(written: str, real: str, settings: Settings) -> bool:
    if written.lstrip("+-").isdigit() and real.lstrip("+-").isdigit():
        return written.lstrip("+") == real.lstrip("+")
    said, shown = float(written.rstrip(".")), float(real.rstrip("."))
    if not (math.isfinite(said) and math.isfinite(shown)):
        return str(said) == str(shown)
    digits, _, exponent = written.lower().partition("e")
    decimals = len(digits.partition(".")[2])
    # Two decimals or more may be rounded, and four or more cut off. With fewer, 0.5 would stand for 0.54.
    units = 1.0 if decimals >= 4 else 0.5 if decimals >= 2 and said else 0.0
    rounding = units * float(f"1e{int(exponent or 0) - decimals}") if units and len(exponent) < 6 else 0.0
    return abs(said - shown) <= max(rounding, settings.atol + settings.rtol * abs(shown))
