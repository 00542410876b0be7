"""Follows brackets, strings and comments through lines of code, in one pass and without parsing them."""

from __future__ import annotations

import re

_TOKEN = re.compile(r"""[][(){}#]|'''|\"\"\"|['"]|\\$""")
_QUOTE_OR_COMMENT = re.compile(r"""['"#\\]""")
_STRING_END = {quote: re.compile(rf"\\.|\\$|{quote}") for quote in ("'''", '"""', "'", '"')}


class Scanner:
    """The state between two lines of code.

    Example:
        >>> scanner = Scanner()
        >>> scanner.feed("x = ['#',  # a comment"), scanner.is_open
        (11, True)
        >>> scanner.feed("]"), scanner.is_open
        (None, False)
    """

    def __init__(self) -> None:
        self.depth = 0
        self.quote = ""
        self._continued = False

    @property
    def is_open(self) -> bool:
        """Whether the next line belongs to the same logical line."""
        return bool(self.depth or self.quote or self._continued)

    def feed(self, code: str) -> int | None:
        """Reads one line, and returns the column of its comment."""
        at, self._continued = 0, False
        if not self.quote and not _QUOTE_OR_COMMENT.search(code):  # Most lines, and much faster than token by token.
            opened = code.count("(") + code.count("[") + code.count("{")
            self.depth = max(self.depth + opened - code.count(")") - code.count("]") - code.count("}"), 0)
            return None
        while match := (_STRING_END[self.quote] if self.quote else _TOKEN).search(code, at):
            token, at = match[0], match.end()
            if token == "\\":
                self._continued = True
            elif self.quote:
                self.quote = "" if token == self.quote else self.quote
            elif token == "#":
                return match.start()
            elif token in "([{":
                self.depth += 1
            elif token in ")]}":
                self.depth = max(self.depth - 1, 0)
            else:
                self.quote = token
        if len(self.quote) == 1 and not self._continued:
            self.quote = ""  # Unterminated: the compiler will say so.
        return None
