"""NUMPY_CMP: compares output as the values that it spells, as scipy_doctest does, but without evaluating it."""

from __future__ import annotations

import cmath
import re
from typing import NamedTuple

from doccheck.compare.dtypes import canonical_dtype
from doccheck.compare.reprs import Call, Container, Name, NotAValueError, read_value

_LONGEST = 1_000_000
_OBJECT = re.compile(r"at 0x[0-9a-fA-F]+>")
_SCALAR_TYPE = re.compile(r"(?:u?int|float|complex)\d+|c?longdouble|bool_?|str_|bytes_")
# Python's own numbers, from the narrowest on, with the types that NumPy gives them.
_DTYPES = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_GAP = Name("...")


class _Array(NamedTuple):
    """An array or a NumPy scalar. `dtype` and `shape` are None where the repr leaves them out."""

    data: object
    dtype: object = None
    shape: object = None


def numpy_accepts(
    got: str, want: str, rtol: float, atol: float, *, same_dtype: bool = False
) -> bool:
    """Whether both spell the same value, in the same shape.

    Example:
        >>> numpy_accepts("(np.float64(0.3333), array([0., 2.]))", "(0.333, [0, 2])", 0.01, 0)
        True
        >>> numpy_accepts("array([[1., 1.]])", "array([[1.], [1.]])", 0.01, 0)
        False
    """
    if want.lstrip().startswith("#"):
        return True  # By scipy_doctest's convention, a remark at the top says that the output is only an illustration.
    if _OBJECT.search(got) and (not want or "<" in want):
        return True  # An object without a repr of its own, such as a plot's legend, has no value to compare.
    if len(got) > _LONGEST:
        return False
    want = want.replace("<BLANKLINE>", "")
    is_printed = all(text.lstrip().startswith("[") and "," not in text for text in (got, want))
    try:
        wanted, found = _unpacked(
            *(read_value(text, has_commas=not is_printed) for text in (want, got))
        )
        if (
            isinstance(wanted, Container)
            and isinstance(found, Container)
            and wanted.bracket != found.bracket
        ):
            return False
        return _Comparison(rtol, atol).same(_plain(wanted), _plain(found), same_dtype)
    except (NotAValueError, OverflowError):
        return False


def _unpacked(wanted: object, found: object) -> tuple[object, object]:
    """A named tuple may be written as a plain one. Where both have names for their fields, those must agree."""
    named = [
        one for one in (wanted, found) if isinstance(one, Call) and one.fields and not one.arguments
    ]
    if len(named) == 2 and list(named[0].fields) != list(named[1].fields):
        raise NotAValueError
    tuples = {id(one): Container("(", [*one.fields.values()]) for one in named}
    return tuples.get(id(wanted), wanted), tuples.get(id(found), found)


def _plain(value: object) -> object:
    """The same with `_Array` for NumPy's calls. Nobody can tell what the arguments of other calls mean."""
    if isinstance(value, Container):
        return Container(value.bracket, [_plain(item) for item in value.items])
    if isinstance(value, Name) and _SCALAR_TYPE.fullmatch(value.text.removeprefix("np.")):
        return Call("dtype", [canonical_dtype(value)], {})
    if (
        isinstance(value, Name)
        and value.text not in ("...", "--")
        and not value.text.startswith("np.")
    ):
        raise NotAValueError
    if not isinstance(value, Call):
        return value
    name, fields = value.name.removeprefix("np."), value.fields
    if (
        name in ("array", "matrix")
        and len(value.arguments) == 1
        and fields.keys() <= {"dtype", "shape"}
    ):
        data, dtype = _plain(value.arguments[0]), canonical_dtype(fields.get("dtype"))
        return _Array(
            _as_bytes(data) if str(dtype).startswith("S") else data, dtype, fields.get("shape")
        )
    if _SCALAR_TYPE.fullmatch(name) and len(value.arguments) == 1 and not fields:
        return _Array(_plain(value.arguments[0]), None if name.endswith("_") else name)
    if name == "masked_array" and fields.keys() >= {"data", "mask"}:
        data = _Array(_plain(fields["data"]), canonical_dtype(fields.get("dtype")))
        return Container(name, [data, _plain(fields["mask"])])
    if name in ("slice", "range") and not fields:
        return Container(name, [_plain(argument) for argument in value.arguments])
    if name == "dtype" and len(value.arguments) == 1:
        return Call(name, [canonical_dtype(value)], {})
    if value.name.startswith("np."):
        return value
    raise NotAValueError


def _as_bytes(data: object) -> object:
    """In an array of bytes, text stands for bytes too."""
    if isinstance(data, Container):
        return Container(data.bracket, [_as_bytes(item) for item in data.items])
    return data.removeprefix("b") if isinstance(data, str) else data


def _layout(value: object) -> tuple[tuple[int, ...], object] | None:
    """The shape and type of the array that NumPy would make of a value; None if it is ragged or holds no numbers."""
    if isinstance(value, _Array):
        inner = _layout(value.data)
        return inner and (inner[0], value.dtype or inner[1])
    if not isinstance(value, Container):
        return ((), _DTYPES[type(value)]) if type(value) in _DTYPES else None
    parts = [_layout(item) for item in value.items if item != _GAP]
    known = [part for part in parts if part]
    if (
        value.bracket not in "[("
        or len(known) < len(parts)
        or len({shape for shape, _ in known}) > 1
    ):
        return None
    dtypes = [str(dtype) for _, dtype in known] or ["float64"]
    widest = max(
        dtypes, key=lambda dtype: ("biufc".find(dtype[:1]), dtype in _DTYPES.values(), dtype)
    )
    return (len(parts), *(known[0][0] if known else ())), widest


class _Comparison(NamedTuple):
    rtol: float
    atol: float

    def same(self, want: object, got: object, same_dtype: bool) -> bool:
        if same_dtype and (wanted := _layout(want)) and (found := _layout(got)):
            return wanted[1] == found[1] and self.same(want, got, False)
        if isinstance(want, _Array) or isinstance(got, _Array):
            want, got = (one if isinstance(one, _Array) else _Array(one) for one in (want, got))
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
            return sorted(map(repr, map(_bare, want.items))) == sorted(
                map(repr, map(_bare, got.items))
            )
        if want.bracket == ":":  # The keys make one array, and the values another.
            halves = (
                (Container("[", want.items[at::2]), Container("[", got.items[at::2]))
                for at in (0, 1)
            )
            return all(self.same(*pair, same_dtype) for pair in halves)
        return all(self.same(*pair, same_dtype) for pair in zip(want.items, got.items, strict=True))

    def _is_close(self, want: complex, got: complex) -> bool:
        if want == got or (isinstance(want, int) and isinstance(got, int)):
            return want == got  # A count or an index is never nearly right.
        if not (cmath.isfinite(want) and cmath.isfinite(got)):
            return cmath.isnan(want) and cmath.isnan(got)
        return abs(want - got) <= self.atol + self.rtol * abs(got)


def _bare(value: object) -> object:
    return value.data if isinstance(value, _Array) else value
