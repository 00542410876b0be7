"""Decides whether output matches: as text or else by value, or as under doctest."""

import ast
import math
import re
from collections.abc import Callable
from functools import partial

from doccheck.compare.tokens import (
    STRING,
    Token,
    precision_of,
    replaced_outside_strings,
    value_of,
    with_addresses_elided,
    without_colour,
    without_prefixes,
)
from doccheck.compare.values import (
    DEVICE_TAG,
    EXACT_SPACE,
    FloatRule,
    IsClose,
    equal_by_value,
    tolerances,
)
from doccheck.config import Settings
from doccheck.frameworks import REPRS, any_of
from doccheck.syntax.parsing import parse_python

_ANY_ADDRESS = "0xADDRESS"
# In expected output an address may have any digits, or end in an ellipsis.
_WRITTEN_ADDRESS = re.compile(r"(?<=\bat\s)0x(?:[0-9a-fA-F]*\.\.\.|[0-9a-fA-F]+\b)")
# For each name that wraps a tensor, a pattern for the part of its repr that names the device.
_TAGS = {name: reprs.device_tag for reprs in REPRS if reprs.device_tag for name in reprs.arrays}
_ANY_TAG = re.compile(any_of(_TAGS.values()))
_TAG_OR_BRACKET = re.compile(
    rf"{_ANY_TAG.pattern}|(?P<opening>(?:(?<!\w)(?:{'|'.join(_TAGS)}))?\()|\)"
)
_QUOTED = re.compile(r"""(['"])(.*)\1""", re.DOTALL)
_SET_SYNTAX = re.compile(rf"({STRING.pattern}|[][(){{}}<>:]|,\s+)")
_DEEPEST = 50
_DTYPE_CODE = re.compile(r"""(?<=['"])[|<>]?(?:([iu])[48]|([biufcSaUV][0-9]+))(?=['"])""")
# Longer output is not searched for sets, quotes or arrays, which would take too long.
_LONGEST_PARSED = 1_000_000
# Under DOCTEST_CMP, these flags are passed on to doctest itself.
_DOCTEST_FLAGS = (
    "DONT_ACCEPT_BLANKLINE",
    "DONT_ACCEPT_TRUE_FOR_1",
    "ELLIPSIS",
    "NORMALIZE_WHITESPACE",
)
_PREFIXES = {"ALLOW_BYTES": "b", "ALLOW_UNICODE": "u"}
# pytest's NUMBER rounds whatever has a point or an exponent, also within a string or a word.
_FLOAT = re.compile(
    r"[-+]?(?:(?<!\d)\d+(?:\.\d*|(?=[eE][-+]?\d))|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII
)
_BLANKLINE = re.compile(r"^<BLANKLINE>[^\S\n]*$", re.MULTILINE)

# Given the expected output, the real output and the flags in force, says whether they match.
Comparison = Callable[[str, str, frozenset[str]], bool]


def built_in_comparison(settings: Settings) -> Comparison:
    return lambda want, got, flags: output_matches(got, want, flags, settings)


def output_matches(got: str, want: str, flags: frozenset[str], settings: Settings) -> bool:
    """Whether `got` is acceptable where `want` is expected.

    Example:
        >>> settings = Settings()
        >>> output_matches("0.33333334", "0.3333", settings.default_flags, settings)
        True
    """
    if got == (f"{want}\n" if want else ""):
        return True
    if "FIX" in flags:
        got, want = _without_platform_details(got), _without_platform_details(want)
    if "IGNORE_MAIN" in flags:
        got, want = got.replace("__main__.", ""), want.replace("__main__.", "")
    if "IGNORE_LAYOUT" in flags and _differ_in_layout(got, want):
        return True
    accepts = _doctest_accepts if "DOCTEST_CMP" in flags else _matches
    if accepts(got, want, flags, settings):
        return True
    if len(got) > _LONGEST_PARSED or not flags & {"ARRAY_CMP", "NUMPY_CMP"}:
        return False
    from doccheck.compare.arrays import arrays_agree, numpy_accepts  # Most runs never need it.

    rule, same_dtype = FloatRule.of(settings, flags), "STRICT_DTYPE" in flags
    # `arrays_agree` ignores comments, so it could miss a part of real output that has a `#`.
    if "ARRAY_CMP" in flags and "#" not in got and arrays_agree(got, want, rule, same_dtype):
        return True
    return "NUMPY_CMP" in flags and numpy_accepts(got, want, *tolerances(settings), same_dtype)


def visible_text(text: str) -> str:
    """What a terminal shows: no colour codes, trailing white space or overwritten text."""
    lines = without_colour(text).rstrip().split("\n")
    return "\n".join(line.rstrip(" \t\r").rpartition("\r")[2] for line in lines)


def _without_platform_details(text: str) -> str:
    """`text` without the byte order and size in type codes, and without Python 2's spellings.

    Example:
        >>> _without_platform_details("[('a', '<i8'), (u'b', '|S4')], 7L")
        "[('a', 'i'), ('b', 'S4')], 7"
    """
    text = _DTYPE_CODE.sub(r"\1\2", text)
    return re.sub(r"(?<=[0-9])L\b", "", without_prefixes(text, "u"))


def _differ_in_layout(got: str, want: str) -> bool:
    """Whether a formatter of code could have made `want` of `got`.

    It changes white space, and puts a comma after the last item where it breaks lines.
    """
    layout = r"\s+|,(?=\s*[])}])" if "\n" in want else r"\s+"
    return replaced_outside_strings(layout, "", got) == replaced_outside_strings(layout, "", want)


def _matches(got: str, want: str, flags: frozenset[str], settings: Settings) -> bool:
    """doccheck's own comparison. Each attempt lets one more kind of difference pass."""
    if got.rstrip("\n") == want:
        return True
    if "DONT_ACCEPT_BLANKLINE" not in flags and got.strip() != want.strip():
        want = want.replace("<BLANKLINE>\n", "\n").replace("<BLANKLINE>", "\n")
    is_close = FloatRule.of(settings, flags).allows if flags & {"FLOAT_CMP", "NUMBER"} else None
    shown = visible_text(got), visible_text(want)
    if _says_the_same(*shown, flags, is_close):
        return True
    prefixes = "ub" if "ALLOW_BYTES" in flags else "u"
    got, want = (
        with_neutral_devices(without_prefixes(text, prefixes))
        for text in _with_neutral_addresses(*shown)
    )
    if (got, want) != shown and _says_the_same(got, want, flags, is_close):
        return True
    if len(got) > _LONGEST_PARSED:
        return False
    if "{" in want and _says_the_same(
        _with_sorted_sets(got), _with_sorted_sets(want), flags, is_close
    ):
        return True
    return "NORMALIZE_REPR" in flags and _differ_in_quotes(got, want, flags)


def _says_the_same(got: str, want: str, flags: frozenset[str], is_close: IsClose | None) -> bool:
    """Whether they match under the flags for white space and ellipses, as text or by value."""
    plain_got, plain_want = got, want
    if "IGNORE_WHITESPACE" in flags:
        plain_got, plain_want = "".join(got.split()), "".join(want.split())
    elif "NORMALIZE_WHITESPACE" in flags:
        if "'" in got or '"' in got:
            got = STRING.sub(lambda string: string[0].replace(" ", EXACT_SPACE), got)
        plain_got, plain_want = " ".join(got.split()), " ".join(want.split())
    parts = plain_want.split("...") if "ELLIPSIS" in flags else [plain_want]
    return _has_parts(plain_got, parts) or equal_by_value(got, want, flags, is_close)


def _has_parts(got: str, parts: list[str]) -> bool:
    """Whether `got` is these parts with anything between them."""
    if len(parts) == 1:
        return got == parts[0]
    first, last = parts[0].rstrip(), parts[-1].lstrip()
    at, end = len(first), len(got) - len(last)
    if at > end or not got.startswith(first) or not got.endswith(last):
        return False
    for part in map(str.strip, parts[1:-1]):
        if (at := got.find(part, at, end)) < 0:
            return False
        at += len(part)
    return True


def _differ_in_quotes(got: str, want: str, flags: frozenset[str]) -> bool:
    """Whether they match once quotes are put around one of them, as in `a.zip` and `'a.zip'`."""
    if quoted := _QUOTED.fullmatch(got):
        quote, bare = quoted.groups()
        return _says_the_same(got, quote + want + quote, flags, None) and not _is_literal(bare)
    if quoted := _QUOTED.fullmatch(want):
        as_string = quoted[1] + got + quoted[1]
        return _says_the_same(as_string, want, flags - {"ELLIPSIS"}, None) and not _is_literal(got)
    return False


def _is_literal(text: str) -> bool:
    """Whether a reader would take the text for a value other than this string."""
    try:
        [statement] = parse_python(re.sub(r"\b(?:nan|inf)\b", "0", text.strip())).body
        ast.literal_eval(getattr(statement, "value", "") if type(statement) is ast.Expr else "")
    except (SyntaxError, ValueError, TypeError, RecursionError):
        return False
    return True


def _with_neutral_addresses(got: str, want: str) -> tuple[str, str]:
    """Both texts, with one and the same word in place of each address of an object."""
    got = with_addresses_elided(got, _ANY_ADDRESS)
    # What the real output still has after `at` is a plain number, and has to match exactly.
    kept = set(_WRITTEN_ADDRESS.findall(got)) if "0x" in want else set()
    want = _WRITTEN_ADDRESS.sub(lambda found: found[0] if found[0] in kept else _ANY_ADDRESS, want)
    return got, want


def with_neutral_devices(text: str, mark: str = DEVICE_TAG) -> str:
    """`text` with `mark` in place of each tensor's device tag. Other objects keep their `device=`.

    Example:
        >>> with_neutral_devices("Job(tensor(1, device='cuda:1'), device='cuda:1')", "")
        "Job(tensor(1), device='cuda:1')"
    """
    open_calls = [""]

    def neutral(found: re.Match[str]) -> str:
        if found["opening"]:
            open_calls.append(found[0].removesuffix("("))
        elif found[0] == ")":
            del open_calls[max(len(open_calls) - 1, 1) :]
        elif re.fullmatch(_TAGS.get(open_calls[-1], ""), found[0]):
            return mark
        return found[0]

    return _TAG_OR_BRACKET.sub(neutral, text) if _ANY_TAG.search(text) else text


def _with_sorted_sets(text: str) -> str:
    r"""`text` with the items of each set in order, or as it is if its brackets do not pair up.

    Example:
        >>> _with_sorted_sets("{'b': {(2, 1), (1, 2)}, 'a': '{2, 1}'}, x_{2, 1}")
        "{'b': {(1, 2), (2, 1)}, 'a': '{2, 1}'}, x_{2, 1}"
    """
    stack = [[""]]  # For each open bracket: that bracket, and the pieces of text after it.
    for piece in filter(None, _SET_SYNTAX.split(text)):
        if piece in "([{<" and len(stack) < _DEEPEST:
            stack.append([piece])
        elif stack[-1][0] + piece in ("()", "[]", "{}", "<>"):
            bracket, *pieces = stack.pop()
            is_attached = re.match(r"[\w^)\]}]", stack[-1][-1][-1:])  # As in TeX's `x_{2, 1}`.
            is_set = bracket == "{" and ":" not in pieces and not is_attached
            stack[-1].append(bracket + (_in_order(pieces) if is_set else "".join(pieces)) + piece)
        else:
            stack[-1].append(piece)
    return "".join(stack[0]) if len(stack) == 1 else text


def _in_order(pieces: list[str]) -> str:
    """The content of a set with its items sorted, unless an ellipsis stands for some of them."""
    grouped: list[list[str]] = [[]]
    for piece in pieces:
        if piece.rstrip() == ",":
            grouped.append([])
        else:
            grouped[-1].append(piece)
    items = ["".join(group) for group in grouped]
    return ", ".join(items if "..." in items else sorted(items))


def _doctest_accepts(got: str, want: str, flags: frozenset[str], settings: Settings) -> bool:
    """DOCTEST_CMP: doctest's own comparison, with the flags that pytest and doctestplus add to it.

    Example:
        >>> [_doctest_accepts("0.667\\n", "0.66", frozenset(flags), Settings())
        ...  for flags in ([], ["NUMBER"])]
        [False, True]
    """
    import doctest  # It is slow to import, and only some presets need it.

    prefixes = "".join(letter for flag, letter in _PREFIXES.items() if flag in flags)
    got, want = without_prefixes(got, prefixes), without_prefixes(want, prefixes)
    if "IGNORE_WHITESPACE" in flags:
        got, want = "".join(got.split()), "".join(_BLANKLINE.sub("", want).split())
    got, want = got + "\n" * (got[-1:] not in ("", "\n")), want and f"{want}\n"
    readings = [got]
    if "NUMBER" in flags:
        readings.append(_rounded_like(got, want))
    if "NORMALIZE_REPR" in flags and got[:1] in ("'", '"') and got[-2] == got[0]:
        readings.append(f"{got[1:-2]}\n")
    standard = sum(getattr(doctest, name) for name in _DOCTEST_FLAGS if name in flags)
    # This is the standard library's own class, even where a pytest plug-in such as doctestplus has
    # replaced `doctest.OutputChecker` by a subclass.
    checker = doctest.OutputChecker.__mro__[-2]()
    if any(checker.check_output(want, reading, standard) for reading in readings):
        return True
    if "FLOAT_CMP" not in flags:
        return False
    want = want if "DONT_ACCEPT_BLANKLINE" in flags else _BLANKLINE.sub("", want)
    # doctestplus counts the white space before a float as part of it.
    got, want = (re.sub(r"(?<=\S)\s+(?=[-+]?[0-9]*\.[0-9])", " ", text) for text in (got, want))
    is_close = partial(_is_close_in_doctestplus, *tolerances(settings))
    return equal_by_value(got.removesuffix("\n"), want.removesuffix("\n"), flags, is_close)


def _is_close_in_doctestplus(
    rtol: float, atol: float, got: Token, want: Token, in_prose: bool
) -> bool:
    """doctestplus's FLOAT_CMP: real and imaginary parts count apart, and integers as text."""
    for real, written in zip(got.parts, want.parts, strict=True):
        found, expected = value_of(real), value_of(written)
        are_floats = not any(text.lstrip("+-").isdigit() for text in (real, written))
        is_near = abs(found - expected) <= atol + rtol * abs(expected) < math.inf
        if real != written and not (are_floats and (is_near or str(found) == str(expected))):
            return False
    return True


def _rounded_like(got: str, want: str) -> str:
    """`got` with the expected spelling for each float that is within a unit of its last digit."""
    written = _FLOAT.findall(want)
    if len(written) != len(_FLOAT.findall(got)):
        return got
    remaining = iter(written)

    def spelling(real: re.Match[str]) -> str:
        expected: str = next(remaining)
        is_near = abs(float(real[0]) - float(expected)) <= precision_of(expected)[1] < math.inf
        return expected if is_near else real[0]

    return _FLOAT.sub(spelling, got)
