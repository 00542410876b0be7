"""Gives each of NumPy's types one spelling, so that `float64`, `np.float64` and `'<f8'` compare equal."""

from __future__ import annotations

import re

from doccheck.compare.reprs import Call, Container, Name

_CODE = re.compile(r"[|<=]?([biufcSU])(\d{1,9})")
_KINDS = {"i": "int", "u": "uint", "f": "float", "c": "complex"}
_SYNONYMS = {
    **dict.fromkeys(("?", "b1", "bool_"), "bool"),
    "int": "int64",
    "float": "float64",
    "complex": "complex128",
    "d": "float64",
    "f": "float32",
    "O": "object",
}


def canonical_dtype(value: object) -> object:
    """The name of a plain type. For a structured one, its fields with such names.

    Example:
        >>> [canonical_dtype(value) for value in ("'<f8", Name("np.float64"), "'|S5", "'>i4")]
        ['float64', 'float64', 'S5', '>i4']
    """
    if (
        isinstance(value, Call)
        and value.name in ("dtype", "np.dtype")
        and len(value.arguments) == 1
    ):
        inner = canonical_dtype(value.arguments[0])
        return (inner, value.fields) if value.fields else inner
    if isinstance(value, Container) and value.bracket == "[":
        return [_field(item) for item in value.items]
    if not isinstance(value, Name | str):
        return value
    name = value.text.removeprefix("np.") if isinstance(value, Name) else value.removeprefix("'")
    if code := _CODE.fullmatch(name):
        name = f"{_KINDS[code[1]]}{int(code[2]) * 8}" if code[1] in _KINDS else code[1] + code[2]
    return _SYNONYMS.get(name, name)


def _field(item: object) -> object:
    if not isinstance(item, Container) or len(item.items) < 2:
        return item
    name, dtype, *shape = item.items
    return name, canonical_dtype(dtype), shape
