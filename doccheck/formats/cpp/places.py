"""Works out what a string is for from the calls, tables and assignments around it.

It knows how Python's C API, pybind11, nanobind and Boost.Python attach a docstring.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from doccheck.formats.cpp.tokens import Token

_TYPES = frozenset({"class_", "classh", "enum_", "native_enum"})
_BINDS = re.compile(r"def(?:_\w+)?|add_(?:static_)?property|value")
_TABLES = frozenset(
    {"PyMethodDef", "PyGetSetDef", "PyMemberDef", "PyModuleDef", "PyTypeObject", "PyType_Slot"}
)
_DOC_FIELDS = frozenset({"tp_doc", "ml_doc", "m_doc", "__doc__"})
_DOC_AFFIX = re.compile(r"^_*doc_+|_+(?:doc|docs|docstr|docstring)_*$", re.IGNORECASE)
_PAIRS = {")": "(", "]": "[", "}": "{"}


class Place(NamedTuple):
    """Where a string stands.

    Attributes:
        owner: The name of what it would document.
        is_attached: Whether the code shows that it becomes a docstring.
        variable: The variable or macro that it is the value of.
    """

    owner: str = ""
    is_attached: bool = False
    variable: str = ""


class Places:
    """Answers by the position of a token. Brackets need not pair up, since both sides of an `#ifdef` are there."""

    def __init__(self, tokens: list[Token]) -> None:
        self._tokens, self._texts = tokens, [*(token.text for token in tokens), ""]
        self._around: list[int] = []  # For each token the bracket that holds it, or -1.
        self._opener: dict[int, int] = {}
        opened = [-1]
        for at, token in enumerate(tokens):
            if token.text in _PAIRS and self._texts[opened[-1]] == _PAIRS[token.text]:
                self._opener[at] = opened.pop()
            self._around.append(opened[-1])
            if token.text in ("(", "[", "{"):
                opened.append(at)

    def of(self, at: int) -> Place:
        place = self._directly(at)
        if place.variable and not place.is_attached:
            uses = (self._directly(use) for use in self._uses.get(place.variable, ()))
            return next((use for use in uses if use.is_attached), place)
        return place

    @cached_property
    def _uses(self) -> dict[str, list[int]]:
        uses: dict[str, list[int]] = {}
        for at, token in enumerate(self._tokens):
            if token.kind == "word":
                uses.setdefault(token.text, []).append(at)
        return uses

    def _directly(self, at: int) -> Place:
        """Goes outwards through calls such as `dedent(...)`, up to one that binds or to the end of the statement."""
        is_wrapped = False
        while True:
            before, bracket = list(self._item_before(at)), self._around[at]
            if equals := next((one for one in before if self._texts[one] == "="), None):
                return self._assigned(equals, bracket, is_wrapped)
            if self._texts[bracket] == "{" and self._is_table(bracket):
                return Place(self._first_name(bracket), True)
            if self._texts[bracket] != "(":
                return Place()
            if place := self._passed(bracket):
                return place
            at, is_wrapped = bracket, is_wrapped or self._callee(bracket) != "string"

    def _assigned(self, equals: int, bracket: int, is_wrapped: bool) -> Place:
        target = self._opener.get(equals - 1, equals) - 1  # Steps over `[]`, `()` or `("__doc__")`.
        name, inside = self._texts[target], "".join(self._texts[target + 1 : equals])
        if name in _DOC_FIELDS or (name, inside) in (("doc", "()"), ("attr", '("__doc__")')):
            return Place(self._type_behind(target - 1), True)
        # An assignment among the arguments of a call is a default value, as in `py::arg("text") = "..."`.
        if self._texts[bracket] == "(" or self._tokens[target].kind != "word":
            return Place()
        return Place(
            _DOC_AFFIX.sub("", name),
            variable="" if is_wrapped and "doc" not in name.lower() else name,
        )

    def _passed(self, bracket: int) -> Place | None:
        callee, start = self._callee(bracket), self._start_of_callee(bracket)
        if callee == "PyDoc_STRVAR":
            return Place(_DOC_AFFIX.sub("", self._texts[bracket + 1]), True)
        if callee == "PyDoc_STR":
            return self._directly(bracket)._replace(is_attached=True)
        if self._is_type(bracket):
            return Place(self._first_name(bracket), True)
        is_method = self._texts[start - 1] in (".", "->")
        if _BINDS.fullmatch(callee) and (is_method or callee == "def"):
            name = self._first_name(bracket) or "__init__"
            return Place(".".join(filter(None, (self._type_behind(start - 1), name))), True)
        return None

    def _item_before(self, at: int) -> Iterator[int]:
        """The tokens from here back to the start of the argument or statement, without those in brackets."""
        while (at := at - 1) > self._around[at + 1] and self._texts[at] not in (",", ";", "}"):
            yield at
            at = self._opener.get(at, at)

    def _start_of_callee(self, bracket: int) -> int:
        """The position of the name before a bracket, in front of its template arguments if it has any."""
        at, depth = bracket - 1, 0
        while (
            at > 0 and (depth or self._texts[at] == ">") and self._texts[at] not in (";", "{", "}")
        ):
            depth += (self._texts[at] == ">") - (self._texts[at] == "<")
            at -= 1
        return at

    def _callee(self, bracket: int) -> str:
        return self._texts[self._start_of_callee(bracket)]

    def _is_type(self, bracket: int) -> bool:
        """Whether the bracket is that of `class_<T>(` or of `class_<T> variable(`."""
        return not _TYPES.isdisjoint((self._callee(bracket), self._callee(bracket - 1)))

    def _is_table(self, brace: int) -> bool:
        outer = self._around[brace]
        declarations = [brace, outer] if self._texts[outer] == "{" else [brace]
        return any(
            self._texts[at] in _TABLES for start in declarations for at in self._item_before(start)
        )

    def _first_name(self, bracket: int) -> str:
        """The first of the two first arguments that is a name in quotes."""
        commas = 0
        for at in range(bracket + 1, len(self._tokens)):
            if self._around[at] < bracket or commas == 2:
                break
            if self._around[at] == bracket:
                commas += self._texts[at] == ","
                if re.fullmatch(r'"[\w.]+"', self._texts[at]):
                    return self._texts[at][1:-1]
        return ""

    def _type_behind(self, dot: int) -> str:
        """The Python name of the class that the chain of calls before this dot binds to, if the file shows it."""
        while self._texts[dot] in (".", "->") and (bracket := self._opener.get(dot - 1)):
            if self._is_type(bracket):
                return self._first_name(bracket)
            dot = self._start_of_callee(bracket) - 1
        if self._texts[dot] not in (".", "->"):
            return ""
        # The chain starts at a variable, whose nearest declaration counts.
        for use in reversed(
            [at for at in self._uses.get(self._texts[dot - 1], ()) if at < dot - 1]
        ):
            if self._texts[use + 1] in ("(", "="):
                bracket = next((at for at in range(use + 1, dot) if self._texts[at] == "("), use)
                return self._first_name(bracket) if self._is_type(bracket) else ""
            if self._texts[use - 1] == "&":
                break  # A parameter, which is bound in another function.
        return ""
