"""Takes out of output what differs between two runs of a right example.

That is the address of an object, the device of a tensor, and the order of a set.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from doccheck.compare.tokens import STRING, with_addresses_elided
from doccheck.compare.values import DEVICE_TAG
from doccheck.frameworks import REPRS, any_of

_ANY_ADDRESS = "0xADDRESS"
# What an author writes in place of an address: any digits, or an ellipsis.
_WRITTEN_ADDRESS = re.compile(r"(?<=\bat\s)0x(?:[0-9a-fA-F]*\.\.\.|[0-9a-fA-F]+\b)")
_TAGS = {name: reprs.device_tag for reprs in REPRS if reprs.device_tag for name in reprs.arrays}
_ANY_TAG = re.compile(any_of(_TAGS.values()))
_TAG_OR_BRACKET = re.compile(
    rf"{_ANY_TAG.pattern}|(?P<opening>(?:(?<![a-zA-Z0-9])(?:{'|'.join(_TAGS)}))?\()|\)"
)
_SET_SYNTAX = re.compile(rf"({STRING.pattern}|[][(){{}}<>:]|,\s+)")
_DEEPEST = 50


def with_neutral_addresses(got: str, want: str) -> tuple[str, str]:
    got = with_addresses_elided(got, _ANY_ADDRESS)
    # A number that the real output still has was no address, so the expected output keeps it too.
    kept = set(_WRITTEN_ADDRESS.findall(got)) if "0x" in want else set()
    want = _WRITTEN_ADDRESS.sub(lambda found: found[0] if found[0] in kept else _ANY_ADDRESS, want)
    return got, want


def with_neutral_devices(text: str, mark: str = DEVICE_TAG) -> str:
    """`text` with `mark` in place of each tensor's device tag. Another object's field is no tag.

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


@dataclass
class _Bracket:
    """An open bracket, with the pieces of text of each item in it."""

    opening: str
    is_set: bool
    items: list[list[str]] = field(default_factory=lambda: [[]])

    @property
    def text(self) -> str:
        items = ["".join(pieces) for pieces in self.items]
        has_gap = any(item == "..." for item in items)
        return self.opening + ", ".join(sorted(items) if self.is_set and not has_gap else items)


def with_sorted_sets(text: str) -> str:
    r"""`text` with the items of each set in order, or as it is if its brackets do not pair up.

    Example:
        >>> with_sorted_sets("{'b': {(2, 1), (1, 2)}, 'a': '{2, 1}'}, x_{2, 1}")
        "{'b': {(1, 2), (2, 1)}, 'a': '{2, 1}'}, x_{2, 1}"
    """
    stack, before = [_Bracket("", False)], ""
    for piece in filter(None, _SET_SYNTAX.split(text)):
        inner = stack[-1]
        if piece in "([{<" and len(stack) < _DEEPEST:
            stack.append(_Bracket(piece, piece == "{" and not re.match(r"[\w^)\]}]", before[-1:])))
        elif inner.opening + piece in ("()", "[]", "{}", "<>"):
            stack.pop()
            stack[-1].items[-1].append(inner.text + piece)
        elif inner.is_set and piece.rstrip() == ",":
            inner.items.append([])
        else:
            inner.is_set = inner.is_set and piece != ":"
            inner.items[-1].append(piece)
        before = piece
    return stack[0].text if len(stack) == 1 else text
