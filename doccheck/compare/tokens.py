"""The one grammar of output: its tokens, addresses and colour codes, and how a value looks."""

import re
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from doccheck.frameworks import DTYPE_PREFIX, HEADING, WRAPPER

# A point belongs to a number unless it starts an ellipsis: "1..." has "1", and "1...." has "1.".
_UNSIGNED = r"(?:(?:[0-9]+(?:\.(?!\.\.(?!\.))[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|nan\.?|inf\.?)"
_NUMBER = re.compile(
    rf"""(?P<complex>(?:(?P<open>\()|(?<!\w))
        (?:(?P<real>[-+]?{_UNSIGNED})[ ]*(?=[-+]))?
        (?P<imaginary>[-+]?{_UNSIGNED})j(?(open)\)|(?!\w)))
    |(?P<float>(?:(?<![\w.+-])[-+]|(?<!\w)(?<!\w\.))
        # Not part of a word, or of a version such as 1.2.3.
        (?:(?:{_UNSIGNED}|[0-9]+L)(?!\w|(?<=\d)\.\d)(?<!\.(?=\d))
        |[0-9]+\.[0-9]+(?=[a-zA-Z])))  # With a unit, as in 1.5s.
    """,
    re.VERBOSE,
)
STRING = re.compile(
    r"""(?<![\w\\])[bru]?(?:'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*")(?!\w)"""
)
_PLAIN = r"(?P<space>\s+)|(?P<ellipsis>\.\.\.)"
_TOKEN = re.compile(
    rf"{_PLAIN}|(?P<string>{STRING.pattern})|{_NUMBER.pattern}|(?P<word>\d+(?:\.\d+){{2,}}|\w+)|(?P<mark>.)",
    re.VERBOSE,
)
_STRING_PIECE = re.compile(rf"{_PLAIN}|(?P<string>\w+|.)")
_COLOUR = re.compile(r"(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]")
# An object's address is at least 0x100000. It stands within `<...>`, or after a call as in
# `Generator(PCG64) at 0x7F3A5C1B2E40`.
_ADDRESS_OR_BRACKET = re.compile(
    r"<(?=[\w<])|>|(?P<lead>\w\(\w+\) at |\bat )0x0*[1-9a-fA-F][0-9a-fA-F]{5,15}\b"
)
_DTYPE = re.compile(rf"{DTYPE_PREFIX}(?:b?float|u?int|complex|bool)\d*(?![\w(])|dtype=[\w.]+")
_ARRAY = re.compile(rf"[\[(]*(?:{WRAPPER}\s*[(:]|{HEADING})|<\w[^<>]*>$")
_CALL = re.compile(r"[A-Za-z_][\w.]*\((?:.*[,)(\[{])?$|[\[({]+['\"\d-]|b['\"]")
_CONSTANTS = ("True", "False", "None")


class Kind(Enum):
    SPACE = "space"
    ELLIPSIS = "ellipsis"
    STRING = "string"
    INTEGER = "integer"
    FLOAT = "float"
    COMPLEX = "complex"
    WORD = "word"
    MARK = "mark"  # Any other single character.


_KINDS: dict[str | None, Kind] = {kind.value: kind for kind in Kind}


class Token(NamedTuple):
    """For a number, `parts` holds its real and its imaginary part as they are written."""

    kind: Kind
    text: str
    parts: tuple[str, ...] = ()


def tokens(text: str, *, split_strings: bool = False) -> Iterator[Token]:
    """Divides all of `text`. With `split_strings`, a string comes word by word, as mere text.

    Example:
        >>> [token.kind.value for token in tokens("[1, 2.5]")]
        ['mark', 'integer', 'mark', 'space', 'float', 'mark']
    """
    for match in _TOKEN.finditer(text):
        if split_strings and match.lastgroup == "string":
            yield from map(_token, _STRING_PIECE.finditer(match[0]))
        else:
            yield _token(match)


def number_at(text: str, at: int) -> Token | None:
    """The number that starts at this index, if one does."""
    match = _NUMBER.match(text, at)
    return _token(match) if match else None


def _token(match: re.Match[str]) -> Token:
    kind, text = _KINDS[match.lastgroup], match[0]
    if kind is Kind.COMPLEX:
        return Token(kind, text, (match["real"] or "0", match["imaginary"]))
    if kind is Kind.FLOAT:
        written = text.removesuffix("L")
        return Token(Kind.INTEGER if written.lstrip("+-").isdigit() else kind, text, (written, "0"))
    return Token(kind, text)


def value_of(written: str) -> float:
    return float(written.rstrip("."))


def precision_of(written: str) -> tuple[int, float]:
    """How many decimals a written number has, and one unit of its last digit.

    Example:
        >>> precision_of("1.25e3")
        (2, 10.0)
    """
    digits, _, exponent = written.lower().partition("e")
    decimals = len(digits.partition(".")[2])
    return decimals, float(f"1e{int(exponent or 0) - decimals}") if len(exponent) < 5 else 0.0


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def replaced_outside_strings(pattern: str, template: str, text: str) -> str:
    """`re.sub`, but quoted strings stay as they are."""
    either = rf"(?P<string>{STRING.pattern})|{pattern}"
    return re.sub(either, lambda found: found["string"] or found.expand(template), text)


def without_prefixes(text: str, letters: str) -> str:
    """`text` without these letters in front of its quoted strings."""
    if not any(letter + quote in text for letter in letters for quote in "'\""):
        return text
    return STRING.sub(lambda string: string[0].lstrip(letters), text)


def with_addresses_elided(text: str, mark: str = "0x...") -> str:
    """Real output with `mark` in place of each object's address. Other hexadecimal numbers stay.

    Example:
        >>> with_addresses_elided("<A object at 0x7f3a5c1b2e40> has bad magic at 0x400000", "here")
        '<A object at here> has bad magic at 0x400000'
    """
    depth = 0

    def elided(match: re.Match[str]) -> str:
        nonlocal depth
        if match["lead"]:
            return match["lead"] + mark if depth or match["lead"] != "at " else match[0]
        depth = depth + 1 if match[0] == "<" else max(depth - 1, 0)
        return match[0]

    return _ADDRESS_OR_BRACKET.sub(elided, text) if "at 0x" in text else text


def is_value(text: str) -> bool:
    """Whether a line is, or begins, the way Python shows a value.

    Example:
        >>> list(map(is_value, ["[[1., 2.],", "Tensor(shape=[2],", "True", "[N, C]", "2 ways"]))
        [True, True, True, False, False]
    """
    if _ARRAY.match(text):
        return True
    has_value = text in ("[]", "{}", "()")
    for token in tokens(_DTYPE.sub("None", text.partition("  #")[0])):
        is_string = token.kind is Kind.STRING and token.text[0] != "r"
        if token.parts or is_string or token.text in _CONSTANTS:
            has_value = True
        elif token.kind not in (Kind.SPACE, Kind.ELLIPSIS) and token.text not in "[](){},:":
            return False
    return has_value


def is_array(text: str) -> bool:
    """Whether a line begins as an array is shown, or an object without a repr of its own."""
    return bool(_ARRAY.match(text))


def is_repr(text: str) -> bool:
    """Whether a line begins the way an object or a container is shown, whatever it holds."""
    return bool(_CALL.match(text))
