"""Reads the repr of numbers, containers and arrays as data. Nothing is evaluated."""

from __future__ import annotations

import re
from typing import NamedTuple

from doccheck.compare.tokens import Kind, Token, replaced_outside_strings, tokens
from doccheck.frameworks import REPRS, any_of

SCALAR_TYPE = re.compile(r"(?:u?int|b?float|complex)\d+|c?longdouble|bool_?|str_|bytes_")
_ARRAY_FIELDS = {name: set(reprs.fields) for reprs in REPRS for name in reprs.arrays}
_SHAPES = {name for reprs in REPRS for name in reprs.shapes}
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_CONSTANTS = {"True": True, "np.True_": True, "False": False, "np.False_": False, "None": None}
_HEADING = any_of(re.escape(line) for reprs in REPRS for line in reprs.headings)
# Each of these patterns is replaced, outside strings, by a spelling that the reader knows.
_RESPELLINGS = {
    rf"#.*|<BLANKLINE>|{_HEADING}": "",
    r"\b(?:NaN|np\.nan)\b": "nan",
    r"\b(?:Inf|np\.inf)\b": "inf",
    r"(?<=[-+]) +(?=[\d.]|inf)": "",
    r"(?<==)(?:<\w+>|\w+\(\w+:\d+\))": "None",  # The values of fields such as `grad_fn`.
    r"<(?P<name>[\w.]+): (?P<rest>[^<>]*)numpy=(?P<data>[^<>]*)>": r"\g<name>(\g<rest>\g<data>)",
}
_DTYPE_CODE = re.compile(r"[|<=]?([biufcSU])(\d{1,9})")
_DTYPE_PREFIX = re.compile(rf"^(?:{any_of(re.escape(reprs.dtype_prefix) for reprs in REPRS)})")
_DTYPE_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_DTYPE_SYNONYMS = {
    **dict.fromkeys(("?", "b1", "bool_"), "bool"),
    "int": "int64",
    "float": "float64",
    "complex": "complex128",
    "d": "float64",
    "f": "float32",
    "O": "object",
}
_DEEPEST = 50
_END = Token(Kind.MARK, "")


class NotAValueError(Exception):
    pass


class Name(NamedTuple):
    """A dotted name, the `--` of a masked element, or an ellipsis."""

    text: str


GAP = Name("...")


class Call(NamedTuple):
    name: str
    arguments: list[object]
    fields: dict[str, object]


class Container(NamedTuple):
    """`bracket` is the opening one. A dictionary has ":", and its keys and values in turn."""

    bracket: str
    items: list[object]


class Array(NamedTuple):
    """Any framework's array or scalar. What its repr leaves out is None."""

    data: object
    dtype: object = None
    shape: object = None
    device: object = None


def as_array(value: object) -> Array:
    return value if isinstance(value, Array) else Array(value)


def read_value(text: str, *, needs_commas: bool = True) -> object:
    """Gives one of the classes above, a number's token, a string, a boolean or None.

    A string comes as its prefix, one quote and its text. A printed array has no commas.

    Example:
        >>> read_value("array([True, 'a'], dtype=object)  # a remark")
        Array(data=Container(bracket='[', items=[True, "'a"]), dtype=Name(text='object'), ...)
    """
    for pattern, spelling in _RESPELLINGS.items():
        text = replaced_outside_strings(pattern, spelling, text)
    return _Reader(text, needs_commas).whole()


class _Reader:
    def __init__(self, text: str, needs_commas: bool) -> None:
        self._needs_commas, self._depth = needs_commas, 0
        found: list[Token] = []
        for token in tokens(text):
            # A complex number comes with its brackets, which may be those of a call.
            if token.kind is Kind.COMPLEX and token.text.startswith("("):
                found += [Token(Kind.MARK, "("), *tokens(token.text[1:-1]), Token(Kind.MARK, ")")]
            elif token.kind is not Kind.SPACE:
                found.append(token)
        self._ahead = [_END, _END, *reversed(found)]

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
        if self._ahead[-1] is _END or self._depth > _DEEPEST:
            raise NotAValueError
        token = self._ahead.pop()
        if token.parts:
            return token
        if token.kind is Kind.STRING:
            prefix = token.text[: token.text.index(token.text[-1])]
            return prefix.replace("u", "") + "'" + token.text[len(prefix) + 1 : -1]
        if token.kind is Kind.ELLIPSIS or (token.text == "-" and self._takes("-")):
            return GAP if token.kind is Kind.ELLIPSIS else Name("--")
        if token.text not in _CLOSERS and token.kind is not Kind.WORD:
            raise NotAValueError
        self._depth += 1
        value = self._container(token.text) if token.text in _CLOSERS else self._named(token.text)
        self._depth -= 1
        return value

    def _named(self, name: str) -> object:
        while self._ahead[-2] is not _END and self._takes("."):
            name += f".{self._ahead.pop().text}"
        if not self._takes("("):
            return _CONSTANTS.get(name, Name(name))
        call = Call(name, [], {})
        while not self._takes(")"):
            if self._ahead[-1].kind is Kind.WORD and self._ahead[-2].text == "=":
                field, _ = self._ahead.pop().text, self._ahead.pop()
                call.fields[field] = self._value()
            else:
                call.arguments.append(self._value())
            self._separator(")")
        return _unwrapped(call)

    def _container(self, opener: str) -> object:
        items: list[object] = []
        closer, bracket, has_comma = _CLOSERS[opener], opener, False
        while not self._takes(closer):
            items.append(self._value())
            if opener == "{" and self._takes(":"):
                bracket = ":"
                items.append(self._value())
            has_comma = self._separator(closer) or has_comma
        only_groups = opener == "(" and len(items) == 1 and not has_comma
        return items[0] if only_groups else Container(bracket, items)

    def _separator(self, closer: str) -> bool:
        if self._takes(","):
            return True
        if self._ahead[-1].text != closer and (self._needs_commas or closer != "]"):
            raise NotAValueError
        return False


def _unwrapped(call: Call) -> object:
    """The array or shape that a call spells, or else the call."""
    name, fields = call.name.removeprefix("np."), call.fields
    if len(call.arguments) != 1:
        return call
    [data] = call.arguments
    if name in _SHAPES and isinstance(data, Container):
        return Container("(", data.items)
    if name in _ARRAY_FIELDS and fields.keys() <= _ARRAY_FIELDS[name]:
        data = data.data if isinstance(data, Array) else data
        shape = fields.get("shape", fields.get("size"))
        return Array(data, fields.get("dtype"), shape, fields.get("device"))
    if SCALAR_TYPE.fullmatch(name) and not fields:
        return Array(data, None if name.endswith("_") else Name(name))
    return call


def canonical_dtype(value: object) -> object:
    """One spelling for each type: its name, or for a structured type its fields with such names.

    Example:
        >>> [canonical_dtype(read_value(text)) for text in ("'<f8'", "np.float64", "dtype('|S5')")]
        ['float64', 'float64', 'S5']
    """
    match value:
        case Call("dtype" | "np.dtype", [inner], fields):
            return (canonical_dtype(inner), fields) if fields else canonical_dtype(inner)
        case Container("[", fields):
            return [canonical_dtype(field) for field in fields]
        case Container("(", [field, dtype, *shape]):
            return field, canonical_dtype(dtype), shape
        case Name(text) | str(text):
            name = _DTYPE_PREFIX.sub("", text.removeprefix("'"))
            if code := _DTYPE_CODE.fullmatch(name):
                kind = _DTYPE_KINDS.get(code[1])
                name = f"{kind}{int(code[2]) * 8}" if kind else code[1] + code[2]
            return _DTYPE_SYNONYMS.get(name, name)
    return value
