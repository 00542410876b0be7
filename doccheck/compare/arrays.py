"""Compares output as data. It is read as numbers, containers and arrays, and never evaluated.

ARRAY_CMP compares arrays by their shape and values, whichever framework shows them. NUMPY_CMP
accepts the other spellings that scipy_doctest does.
"""

import cmath
import re
from typing import NamedTuple, TypeGuard

from doccheck.compare.tokens import Kind, Token, replaced_outside_strings, tokens, value_of
from doccheck.compare.values import FloatRule
from doccheck.frameworks import DTYPE_PREFIX, HEADING, REPRS

_SCALAR_TYPE = re.compile(r"(?:u?int|b?float|complex)\d+|c?longdouble|bool_?|str_|bytes_")
_ARRAY_FIELDS = {name: set(reprs.fields) for reprs in REPRS for name in reprs.arrays}
_SHAPES = {name for reprs in REPRS for name in reprs.shapes}
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_CONSTANTS = {"True": True, "np.True_": True, "False": False, "np.False_": False, "None": None}
# Each of these patterns is replaced, outside strings, by a spelling that the reader knows.
_RESPELLINGS = {
    rf"#.*|<BLANKLINE>|{HEADING}": "",
    r"\b(?:NaN|np\.nan)\b": "nan",
    r"\b(?:Inf|np\.inf)\b": "inf",
    # A sign may stand apart from its number, but `[1 - 2]` is not `[1, -2]`.
    r"(?<![^\[({,:=])\s*(?P<sign>[-+]) +(?=[\d.]|inf)": r"\g<sign>",
    r"(?<=[-+]) +(?=(?:[\d.]+(?:[eE][-+]?\d+)?|inf)j)": "",
    r"(?<==)(?:<\w+>|\w+\(\w+:\d+\))": "None",  # The values of fields such as `grad_fn`.
    r"<(?P<name>[\w.]+): (?P<rest>[^<>]*)numpy=(?P<data>[^<>]*)>": r"\g<name>(\g<rest>\g<data>)",
    r"\(": "( ",  # Or a complex number would take the brackets of a call for its own.
}
_DTYPE_CODE = re.compile(r"[|<=]?([biufcSU])(\d{1,9})")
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
# Python's own numbers, from the narrowest on, with the types that NumPy gives them.
_DTYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_DEEPEST = 50
_END = Token(Kind.MARK, "")


class NotAValueError(ValueError):
    """The text is not the repr of one value."""


class Name(NamedTuple):
    """A dotted name, the `--` of a masked element, or an ellipsis."""

    text: str


_GAP = Name("...")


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


def _as_array(value: object) -> Array:
    return value if isinstance(value, Array) else Array(value)


def _read_value(text: str, *, needs_commas: bool = True) -> object:
    """Gives one of the classes above, a number's token, a string, a boolean or None.

    A string comes as its prefix, one quote and its text. A printed array has no commas.

    Example:
        >>> _read_value("array([True, 'a'], dtype=object)  # a remark")
        Array(data=Container(bracket='[', items=[True, "'a"]), dtype=Name(text='object'), ...)
    """
    for pattern, spelling in _RESPELLINGS.items():
        text = replaced_outside_strings(pattern, spelling, text)
    if not text.strip():
        raise NotAValueError
    return _Reader(text, needs_commas).container("(", _END.text, depth=0)


class _Reader:
    """Reads by recursive descent. `depth` counts the brackets around the next token."""

    def __init__(self, text: str, needs_commas: bool) -> None:
        self._needs_commas = needs_commas
        found = [token for token in tokens(text) if token.kind is not Kind.SPACE]
        self._ahead = [_END, _END, *reversed(found)]

    def container(self, bracket: str, closer: str, depth: int) -> object:
        items: list[object] = []
        has_comma = False
        while not self._takes(closer):
            items.append(self._value(depth))
            if closer == "}" and self._takes(":"):
                bracket = ":"
                items.append(self._value(depth))
            has_comma |= self._takes_comma(closer)
        only_groups = bracket == "(" and len(items) == 1 and not has_comma
        return items[0] if only_groups else Container(bracket, items)

    def _value(self, depth: int) -> object:
        match token := self._ahead.pop():
            case Token(Kind.INTEGER | Kind.FLOAT | Kind.COMPLEX):
                return token
            case Token(Kind.STRING, text):
                prefix, _, content = text[:-1].partition(text[-1])
                return f"{prefix.replace('u', '')}'{content}"
            case Token(Kind.ELLIPSIS):
                return _GAP
            case Token(Kind.MARK, "-") if self._takes("-"):
                return Name("--")
            case Token(Kind.MARK, "[" | "(" | "{" as bracket) if depth < _DEEPEST:
                return self.container(bracket, _CLOSERS[bracket], depth + 1)
            case Token(Kind.WORD, name) if depth < _DEEPEST:
                return self._name_or_call(name, depth + 1)
        raise NotAValueError

    def _name_or_call(self, name: str, depth: int) -> object:
        while self._ahead[-2].kind is Kind.WORD and self._takes("."):
            name += f".{self._ahead.pop().text}"
        if not self._takes("("):
            return _CONSTANTS.get(name, Name(name))
        call = Call(name, [], {})
        while not self._takes(")"):
            if self._ahead[-1].kind is Kind.WORD and self._ahead[-2].text == "=":
                field, _ = self._ahead.pop().text, self._ahead.pop()
                call.fields[field] = self._value(depth)
            else:
                call.arguments.append(self._value(depth))
            self._takes_comma(")")
        return _unwrapped(call)

    def _takes(self, text: str) -> bool:
        """Whether that text comes next. If so, it is consumed."""
        return self._ahead[-1].text == text and bool(self._ahead.pop())

    def _takes_comma(self, closer: str) -> bool:
        """Only the last item may go without one, or any item in a row of a printed array."""
        if self._ahead[-1].text not in (",", closer) and (self._needs_commas or closer != "]"):
            raise NotAValueError
        return self._takes(",")


def _unwrapped(call: Call) -> object:
    """The array or shape that a call spells, or else the call."""
    name, fields = call.name.removeprefix("np."), call.fields
    match call.arguments:
        case [Container(_, sizes)] if name in _SHAPES:
            return Container("(", sizes)
        case [data] if name in _ARRAY_FIELDS and fields.keys() <= _ARRAY_FIELDS[name]:
            shape = fields.get("shape", fields.get("size"))
            return Array(_as_array(data).data, fields.get("dtype"), shape, fields.get("device"))
        case [data] if _SCALAR_TYPE.fullmatch(name) and not fields:
            return Array(data, None if name.endswith("_") else Name(name))
    return call


def _canonical_dtype(value: object) -> object:
    """One spelling for each type: its name, or for a structured type its fields with such names.

    Example:
        >>> [_canonical_dtype(_read_value(text)) for text in ("'<f8'", "np.float64", "'|S5'")]
        ['float64', 'float64', 'S5']
    """
    match value:
        case Call("dtype" | "np.dtype", [inner], fields):
            return (_canonical_dtype(inner), fields) if fields else _canonical_dtype(inner)
        case Container("[", fields):
            return [_canonical_dtype(field) for field in fields]
        case Container("(", [field, dtype, *shape]):
            return field, _canonical_dtype(dtype), shape
        case Name(text) | str(text):
            name = re.sub(f"^{DTYPE_PREFIX}", "", text.removeprefix("'"))
            if code := _DTYPE_CODE.fullmatch(name):
                kind = _DTYPE_KINDS.get(code[1])
                name = f"{kind}{int(code[2]) * 8}" if kind else code[1] + code[2]
            return _DTYPE_SYNONYMS.get(name, name)
    return value


def arrays_agree(got: str, want: str, rule: FloatRule, same_dtype: bool = False) -> bool:
    """Whether both show the same, but for what wraps their arrays.

    Example:
        >>> from doccheck.config import Settings
        >>> [arrays_agree("(tensor([0.3333, 2.0000]), 1)", want, FloatRule(Settings()))
        ...  for want in ("(array([0.33333334, 2.]), 1)", "([0.3333, 2], 1)", "([[0.3333, 2]], 1)")]
        [True, True, False]
    """
    try:
        wanted, found = (_read_value(text, needs_commas=False) for text in (want, got))
    except NotAValueError:
        return False
    # Frameworks print different numbers of digits, so the real output may well be the shorter one.
    return _ArrayRules(rule._replace(is_real_shortened=True), same_dtype).same(wanted, found)


class _ArrayRules(NamedTuple):
    rule: FloatRule
    same_dtype: bool

    def same(self, want: object, got: object, in_array: bool = False) -> bool:
        match want, got:
            case (Array(), _) | (_, Array()):
                return self._same_arrays(_as_array(want), _as_array(got))
            case Container(bracket, wanted), Container(other, found) if bracket == other:
                return self._same_items(wanted, found, in_array)
            case Call(name, wanted, fields), Call(other, found, other_fields) if name == other:
                return list(fields) == list(other_fields) and self._same_items(
                    [*wanted, *fields.values()], [*found, *other_fields.values()], in_array
                )
            case Token() as written, Token() as real:
                if written.kind is real.kind is Kind.INTEGER:
                    return written.parts == real.parts
                return (in_array or written.kind is real.kind) and self.rule.allows(real, written)
            case Call("dtype" | "np.dtype"), Name():
                return _canonical_dtype(want) == _canonical_dtype(got)
        return type(want) is type(got) and want == got

    def _same_arrays(self, want: Array, got: Array) -> bool:
        dtypes = [_canonical_dtype(array.dtype) for array in (want, got) if array.dtype]
        if self.same_dtype and dtypes and dtypes[0] != dtypes[-1]:
            return False
        if want.device and not got.device:  # A CPU array does not match a device tag.
            return False
        # The data of an abridged or empty array does not show its shape, but a field may.
        shapes = {_shape_of(array.data) for array in (want, got) if _holds_values(array.data)}
        for shape in (want.shape, got.shape):
            if isinstance(shape, Container):
                shapes.add(tuple(size.text for size in shape.items if isinstance(size, Token)))
        return len(shapes) <= 1 and self.same(want.data, got.data, in_array=True)

    def _same_items(self, want: list[object], got: list[object], in_array: bool) -> bool:
        if _GAP in want and len(got) >= len(want):
            start, after = want.index(_GAP), len(want) - want.index(_GAP) - 1
            got = [*got[:start], _GAP, *got[len(got) - after :]]
        return len(want) == len(got) and all(
            self.same(*pair, in_array) for pair in zip(want, got, strict=True)
        )


def _holds_values(data: object) -> bool:
    """Whether the data of an array is all there: neither abridged nor empty."""
    if isinstance(data, Container):
        return bool(data.items) and all(map(_holds_values, data.items))
    return data != _GAP


def _shape_of(data: object) -> tuple[str, ...]:
    if isinstance(data, Container) and data.bracket == "[":
        return str(len(data.items)), *_shape_of(data.items[0])
    return ()


def numpy_accepts(got: str, want: str, rtol: float, atol: float, same_dtype: bool = False) -> bool:
    """Whether both spell the same value, in the same shape.

    Example:
        >>> numpy_accepts("(np.float64(0.3333), array([0., 2.]))", "(0.333, [0, 2])", 0.01, 0)
        True
        >>> numpy_accepts("array([[1., 1.]])", "array([[1.], [1.]])", 0.01, 0)
        False
    """
    # Under scipy_doctest, a remark at the top says that the output is only an illustration.
    if want.lstrip().startswith("#"):
        return True
    # An object without a repr of its own, such as a plot's legend, has no value to compare.
    if re.search(r"at 0x[0-9a-fA-F]+>", got) and (not want or "<" in want):
        return True
    is_printed = all(text.lstrip().startswith("[") and "," not in text for text in (got, want))
    try:
        values = [_read_value(text, needs_commas=not is_printed) for text in (want, got)]
        # A named tuple may be written as a plain one. Where both name their fields, those agree.
        field_names = {tuple(call.fields) for call in values if _is_named_tuple(call)}
        values = [
            Container("(", [*value.fields.values()]) if _is_named_tuple(value) else value
            for value in values
        ]
        brackets = {value.bracket for value in values if isinstance(value, Container)}
        if len(field_names) > 1 or len(brackets) > 1:
            return False
        return _NumpyRules(rtol, atol).same(_plain(values[0]), _plain(values[1]), same_dtype)
    except (ValueError, OverflowError):
        return False


def _is_named_tuple(value: object) -> TypeGuard[Call]:
    return isinstance(value, Call) and bool(value.fields) and not value.arguments


def _plain(value: object) -> object:
    """A value with Python's numbers and one spelling of each type. Raises for an unknown name."""
    match value:
        case Token(Kind.COMPLEX, _, parts):
            return complex(*map(value_of, parts))
        case Token(kind, _, (digits, _)):
            return int(digits) if kind is Kind.INTEGER else value_of(digits)
        case Container(bracket, items):
            return Container(bracket, [_plain(item) for item in items])
        case Array(data, dtype, shape):
            data, dtype = _plain(data), _canonical_dtype(dtype)
            return Array(_as_bytes(data) if str(dtype).startswith("S") else data, dtype, shape)
        case Name(text) if _SCALAR_TYPE.fullmatch(text.removeprefix("np.")):
            return Call("dtype", [_canonical_dtype(value)], {})
        case Call("dtype" | "np.dtype", [_]):
            return Call("dtype", [_canonical_dtype(value)], {})
        case Call("masked_array", _, {"data": data, "mask": mask, **others}):
            return _plain(Container("masked_array", [Array(data, others.get("dtype")), mask]))
        case Call("slice" | "range" as name, arguments, fields) if not fields:
            return _plain(Container(name, arguments))
        case Name(name) | Call(name) if name not in ("...", "--") and not name.startswith("np."):
            raise NotAValueError
    return value


def _as_bytes(data: object) -> object:
    """In an array of bytes, text stands for bytes too."""
    if isinstance(data, Container):
        return Container(data.bracket, [_as_bytes(item) for item in data.items])
    return data.removeprefix("b") if isinstance(data, str) else data


def _layout(value: object) -> tuple[tuple[int, ...], object] | None:
    """The shape and type of the array that NumPy makes of a value, if it is one of numbers."""
    if isinstance(value, Array):
        inner = _layout(value.data)
        return inner and (inner[0], value.dtype or inner[1])
    if not isinstance(value, Container):
        return ((), _DTYPES[type(value)]) if type(value) in _DTYPES else None
    parts = [_layout(item) for item in value.items if item != _GAP]
    known = [part for part in parts if part]
    is_ragged = len({shape for shape, _ in known}) > 1
    if value.bracket not in "[(" or len(known) < len(parts) or is_ragged:
        return None
    dtypes = [str(dtype) for _, dtype in known] or ["float64"]
    return (len(parts), *(known[0][0] if known else ())), max(dtypes, key=_width)


def _width(dtype: str) -> tuple[int, bool, str]:
    """Sorts types so that the last one can hold the values of all."""
    return "biufc".find(dtype[:1]), dtype in _DTYPES.values(), dtype


class _NumpyRules(NamedTuple):
    rtol: float
    atol: float

    def same(self, want: object, got: object, same_dtype: bool) -> bool:
        if same_dtype and (wanted := _layout(want)) and (found := _layout(got)):
            return wanted[1] == found[1] and self.same(want, got, False)
        match want, got:
            case (Array(), _) | (_, Array()):
                want, got = _as_array(want), _as_array(got)
                differs = same_dtype and want.dtype and got.dtype and want.dtype != got.dtype
                has_items = isinstance(got.data, Container) and bool(got.data.items)
                has_shape = want.shape == got.shape or (has_items and got.shape is None)
                return has_shape and not differs and self.same(want.data, got.data, same_dtype)
            case Container("{", items), Container("{", others):
                return _members(items) == _members(others)
            case Container(bracket, items), Container(other, others):
                if bracket == other == ":":
                    items, others = _keys_and_values(items), _keys_and_values(others)
                is_same_kind = bracket == other or {bracket, other} == {"[", "("}
                verdicts = (
                    self.same(*pair, same_dtype) for pair in zip(items, others, strict=True)
                )
                return is_same_kind and len(items) == len(others) and all(verdicts)
            case (int() | float() | complex() as written, int() | float() | complex() as real):
                return self._is_close(written, real)
        return type(want) is type(got) and want == got

    def _is_close(self, want: complex, got: complex) -> bool:
        if want == got or (isinstance(want, int) and isinstance(got, int)):
            return want == got  # A count or an index is never nearly right.
        if not (cmath.isfinite(want) and cmath.isfinite(got)):
            return cmath.isnan(want) and cmath.isnan(got)
        return abs(want - got) <= self.atol + self.rtol * abs(got)


def _members(items: list[object]) -> list[str]:
    """The items of a set, in a form that does not depend on their order."""
    return sorted(repr(_as_array(item).data) for item in items)


def _keys_and_values(items: list[object]) -> list[object]:
    """The keys of a dictionary are compared as one array, and its values as another."""
    return [Container("[", items[::2]), Container("[", items[1::2])]
