"""ARRAY_CMP: compares arrays by their shape and values, whichever framework shows them."""

from __future__ import annotations

from typing import NamedTuple

from doccheck.compare.floats import FloatRule
from doccheck.compare.reprs import (
    GAP,
    Array,
    Call,
    Container,
    Name,
    NotAValueError,
    as_array,
    canonical_dtype,
    read_value,
)
from doccheck.compare.tokens import Kind, Token


def arrays_agree(got: str, want: str, rule: FloatRule, *, same_dtype: bool = False) -> bool:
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
    return _Comparison(rule._replace(is_real_shortened=True), same_dtype).same(wanted, found)


class _Comparison(NamedTuple):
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
