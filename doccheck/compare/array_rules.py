"""The two comparisons that read output as values.

ARRAY_CMP compares arrays by their shape and values, whichever framework shows them. NUMPY_CMP
accepts the other spellings that scipy_doctest does, but evaluates nothing.
"""

from __future__ import annotations

import cmath
import re
from typing import NamedTuple, TypeGuard

from doccheck.compare.reprs import (
    GAP,
    SCALAR_TYPE,
    Array,
    Call,
    Container,
    Name,
    NotAValueError,
    as_array,
    canonical_dtype,
    read_value,
)
from doccheck.compare.tokens import Kind, Token, value_of
from doccheck.compare.values import FloatRule

_OBJECT = re.compile(r"at 0x[0-9a-fA-F]+>")
# Python's own numbers, from the narrowest on, with the types that NumPy gives them.
_DTYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}


def arrays_agree(got: str, want: str, rule: FloatRule, same_dtype: bool = False) -> bool:
    """Whether both show the same, but for what wraps their arrays.

    Example:
        >>> from doccheck.config import Settings
        >>> [arrays_agree("(tensor([0.3333, 2.0000]), 1)", want, FloatRule(Settings()))
        ...  for want in ("(array([0.33333334, 2.]), 1)", "([0.3333, 2], 1)", "([[0.3333, 2]], 1)")]
        [True, True, False]
    """
    try:
        wanted, found = (read_value(text, needs_commas=False) for text in (want, got))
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
                return self._same_arrays(as_array(want), as_array(got))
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
                return canonical_dtype(want) == canonical_dtype(got)
        return type(want) is type(got) and want == got

    def _same_arrays(self, want: Array, got: Array) -> bool:
        dtypes = [canonical_dtype(array.dtype) for array in (want, got) if array.dtype]
        if self.same_dtype and dtypes and dtypes[0] != dtypes[-1]:
            return False
        if want.device and not got.device:  # As by default, a tag needs a real one.
            return False
        # An abridged array tells its shape only if it names it.
        shapes = {_shape_of(array.data) for array in (want, got) if _holds_values(array.data)}
        for shape in (want.shape, got.shape):
            if isinstance(shape, Container):
                shapes.add(tuple(size.text for size in shape.items if isinstance(size, Token)))
        return len(shapes) <= 1 and self.same(want.data, got.data, in_array=True)

    def _same_items(self, want: list[object], got: list[object], in_array: bool) -> bool:
        if GAP in want and len(got) >= len(want):
            start, after = want.index(GAP), len(want) - want.index(GAP) - 1
            got = [*got[:start], GAP, *got[len(got) - after :]]
        return len(want) == len(got) and all(
            self.same(*pair, in_array) for pair in zip(want, got, strict=True)
        )


def _holds_values(data: object) -> bool:
    """Whether the data of an array is all there: neither abridged nor empty."""
    if isinstance(data, Container):
        return bool(data.items) and all(map(_holds_values, data.items))
    return data != GAP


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
    if _OBJECT.search(got) and (not want or "<" in want):
        return True
    is_printed = all(text.lstrip().startswith("[") and "," not in text for text in (got, want))
    try:
        values = [read_value(text, needs_commas=not is_printed) for text in (want, got)]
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
    except (NotAValueError, OverflowError, ValueError):
        return False


def _is_named_tuple(value: object) -> TypeGuard[Call]:
    return isinstance(value, Call) and bool(value.fields) and not value.arguments


def _plain(value: object) -> object:
    """The same with Python's numbers and one spelling of each type. It refuses unknown names."""
    match value:
        case Token(Kind.COMPLEX, _, parts):
            return complex(*map(value_of, parts))
        case Token(kind, _, (digits, _)):
            return int(digits) if kind is Kind.INTEGER else value_of(digits)
        case Container(bracket, items):
            return Container(bracket, [_plain(item) for item in items])
        case Array(data, dtype, shape):
            data, dtype = _plain(data), canonical_dtype(dtype)
            return Array(_as_bytes(data) if str(dtype).startswith("S") else data, dtype, shape)
        case Name(text) if SCALAR_TYPE.fullmatch(text.removeprefix("np.")):
            return Call("dtype", [canonical_dtype(value)], {})
        case Call("dtype" | "np.dtype", [_]):
            return Call("dtype", [canonical_dtype(value)], {})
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
    parts = [_layout(item) for item in value.items if item != GAP]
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
        if isinstance(want, Array) or isinstance(got, Array):
            want, got = as_array(want), as_array(got)
            differs = same_dtype and want.dtype and got.dtype and want.dtype != got.dtype
            has_items = isinstance(got.data, Container) and bool(got.data.items)
            has_shape = want.shape == got.shape or (has_items and got.shape is None)
            return has_shape and not differs and self.same(want.data, got.data, same_dtype)
        if isinstance(want, Container) and isinstance(got, Container):
            return self._same_items(want, got, same_dtype)
        if isinstance(want, int | float | complex) and isinstance(got, int | float | complex):
            return self._is_close(want, got)
        return type(want) is type(got) and want == got

    def _same_items(self, want: Container, got: Container, same_dtype: bool) -> bool:
        is_same_kind = want.bracket == got.bracket or {want.bracket, got.bracket} == {"[", "("}
        if len(want.items) != len(got.items) or not is_same_kind:
            return False
        if want.bracket == "{":
            return _members(want) == _members(got)
        if want.bracket == ":":  # The keys make one array, and the values another.
            want, got = _keys_and_values(want), _keys_and_values(got)
        return all(self.same(*pair, same_dtype) for pair in zip(want.items, got.items, strict=True))

    def _is_close(self, want: complex, got: complex) -> bool:
        if want == got or (isinstance(want, int) and isinstance(got, int)):
            return want == got  # A count or an index is never nearly right.
        if not (cmath.isfinite(want) and cmath.isfinite(got)):
            return cmath.isnan(want) and cmath.isnan(got)
        return abs(want - got) <= self.atol + self.rtol * abs(got)


def _members(items: Container) -> list[str]:
    return sorted(repr(as_array(item).data) for item in items.items)


def _keys_and_values(dictionary: Container) -> Container:
    return Container("(", [Container("[", dictionary.items[start::2]) for start in (0, 1)])
