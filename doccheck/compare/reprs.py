"""Reads the repr of numbers, containers and NumPy's arrays as data. Nothing is evaluated."""

from __future__ import annotations

import math
from typing import NamedTuple

from doccheck.compare.tokens import Kind, Token, tokens, value_of

_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_CONSTANTS: dict[str, object] = {
    **dict.fromkeys(("True", "np.True_"), True),
    **dict.fromkeys(("False", "np.False_"), False),
    **dict.fromkeys(("NaN", "np.nan"), math.nan),
    **dict.fromkeys(("Inf", "np.inf"), math.inf),
    "None": None,
}
_DEEPEST = 50
_END = Token(Kind.MARK, "")


class NotAValueError(Exception):
    pass


class Name(NamedTuple):
    """A dotted name, the `--` of a masked element, or an ellipsis."""

    text: str


class Call(NamedTuple):
    name: str
    arguments: list[object]
    fields: dict[str, object]


class Container(NamedTuple):
    """`bracket` is the opening one, or ":" for a dictionary, whose items are its keys and values in turn."""

    bracket: str
    items: list[object]


def read_value(text: str, *, has_commas: bool = True) -> object:
    """Gives a number, a string, None, or one of the classes above. A printed array has no commas.

    Example:
        >>> read_value("array([1., nan], dtype=float32)  # a remark")
        Call(name='array', arguments=[Container(bracket='[', items=[1.0, nan])], fields={'dtype': Name(text='float32')})
    """
    return _Reader(text, has_commas).whole()


class _Reader:
    def __init__(self, text: str, has_commas: bool) -> None:
        self._has_commas, self._depth = has_commas, 0
        self._ahead: list[Token] = []
        in_comment = False
        for token in tokens(text):
            in_comment = (in_comment and "\n" not in token.text) or token.text == "#"
            if in_comment or token.kind is Kind.SPACE:
                continue
            # A complex number comes with its brackets, which may be those of a call.
            has_brackets = token.kind is Kind.COMPLEX and token.text.startswith("(")
            self._ahead += (
                [
                    Token(Kind.MARK, "("),
                    token._replace(text=token.text[1:-1]),
                    Token(Kind.MARK, ")"),
                ]
                if has_brackets
                else [token]
            )
        self._ahead = [_END, _END, *reversed(self._ahead)]

    def whole(self) -> object:
        items = [self._value()]
        is_tuple = self._ahead[-1].text == ","
        while self._takes(",") and self._ahead[-1] is not _END:
            items.append(self._value())
        if self._ahead[-1] is not _END:
            raise NotAValueError
        return Container("(", items) if is_tuple else items[0]

    def _takes(self, text: str) -> bool:
        return self._ahead[-1].text == text and bool(self._ahead.pop())

    def _value(self) -> object:
        token = self._ahead[-1]
        if token is _END or self._depth > _DEEPEST:
            raise NotAValueError
        self._ahead.pop()
        if token.parts:
            return self._with_imaginary_part(_number(token))
        if token.kind is Kind.STRING:
            prefix = token.text[: token.text.index(token.text[-1])]
            return prefix.replace("u", "") + "'" + token.text[len(prefix) + 1 : -1]
        if token.kind is Kind.ELLIPSIS or (token.text == "-" and self._takes("-")):
            return Name("..." if token.kind is Kind.ELLIPSIS else "--")
        if token.text in ("-", "+"):
            return self._signed(token.text)
        if token.text in _CLOSERS:
            return self._container(token.text)
        if token.kind is not Kind.WORD:
            raise NotAValueError
        return self._named(token.text)

    def _with_imaginary_part(self, real: complex) -> complex:
        """People write `1 + 2j`, where Python shows `(1+2j)`."""
        sign, after = self._ahead[-1].text, self._ahead[-2]
        if sign not in ("-", "+") or after.kind is not Kind.COMPLEX:
            return real
        del self._ahead[-2:]
        return real - _number(after) if sign == "-" else real + _number(after)

    def _signed(self, sign: str) -> object:
        """A sign that a space or a name, as in `-np.inf`, keeps apart from its number."""
        number = None if self._ahead[-1].text in ("-", "+") else self._value()
        if not isinstance(number, int | float | complex):
            raise NotAValueError
        return -number if sign == "-" else number

    def _named(self, name: str) -> object:
        while self._ahead[-2] is not _END and self._takes("."):
            name += f".{self._ahead.pop().text}"
        if not self._takes("("):
            return _CONSTANTS.get(name, Name(name))
        call = Call(name, [], {})
        self._depth += 1
        while not self._takes(")"):
            if self._ahead[-1].kind is Kind.WORD and self._ahead[-2].text == "=":
                field, _ = self._ahead.pop().text, self._ahead.pop()
                call.fields[field] = self._value()
            else:
                call.arguments.append(self._value())
            self._separator(")")
        self._depth -= 1
        return call

    def _container(self, opener: str) -> object:
        items: list[object] = []
        closer, bracket, has_comma = _CLOSERS[opener], opener, False
        self._depth += 1
        while not self._takes(closer):
            items.append(self._value())
            if opener == "{" and self._takes(":"):
                bracket = ":"
                items.append(self._value())
            has_comma = self._separator(closer) or has_comma
        self._depth -= 1
        return (
            items[0]
            if opener == "(" and len(items) == 1 and not has_comma
            else Container(bracket, items)
        )

    def _separator(self, closer: str) -> bool:
        if self._takes(","):
            return True
        if self._ahead[-1].text != closer and (self._has_commas or closer != "]"):
            raise NotAValueError
        return False


def _number(token: Token) -> int | float | complex:
    if token.kind is Kind.COMPLEX:
        return complex(*map(value_of, token.parts))
    try:
        return int(token.parts[0]) if token.kind is Kind.INTEGER else value_of(token.parts[0])
    except ValueError:  # Python refuses to read an integer of thousands of digits.
        raise NotAValueError from None
