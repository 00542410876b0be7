"""The expressions of `-k`."""

from __future__ import annotations

import re
from collections.abc import Callable

from doccheck.errors import UsageError

_WORD = re.compile(r"[()]|[^\s()]+")


def keyword_test(expression: str) -> Callable[[str], bool]:
    """Says whether a text fits the expression, whatever its case. Raises UsageError if the expression is faulty."""
    words = _WORD.findall(expression.lower())
    _KeywordMatch(words, "").whole()
    return lambda text: _KeywordMatch(words, text.lower()).whole()


class _KeywordMatch:
    """Evaluates parts of names joined by `and`, `or`, `not` and brackets, as pytest's -k does."""

    def __init__(self, words: list[str], text: str) -> None:
        self._words, self._text, self._at = words, text, 0

    def whole(self) -> bool:
        result = self._any()
        if self._at < len(self._words):
            raise UsageError(f"-k: expected 'and' or 'or' before '{self._words[self._at]}'")
        return result

    def _take(self, word: str) -> bool:
        found = self._words[self._at : self._at + 1] == [word]
        self._at += found
        return found

    def _any(self) -> bool:
        result = self._all()
        while self._take("or"):
            result |= self._all()
        return result

    def _all(self) -> bool:
        result = self._one()
        while self._take("and"):
            result &= self._one()
        return result

    def _one(self) -> bool:
        if self._take("not"):
            return not self._one()
        if self._take("("):
            result = self._any()
            if not self._take(")"):
                raise UsageError("-k: a bracket is never closed")
            return result
        if self._at == len(self._words) or self._words[self._at] in ("and", "or", ")"):
            raise UsageError("-k: a name is missing from the expression")
        self._at += 1
        return self._words[self._at - 1] in self._text
