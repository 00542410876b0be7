"""Follows brackets, strings and comments through lines of code, without parsing them."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, zip_longest

from doccheck.model import CodeLine

_TOKEN = re.compile(r"""[][(){}#]|'''|\"\"\"|['"]|\\$""")
_QUOTE_OR_COMMENT = re.compile(r"""['"#\\]""")
_STRING_END = {quote: re.compile(rf"\\.|\\$|{quote}") for quote in ("'''", '"""', "'", '"')}
CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")
_OPENS_BLOCK = re.compile(r"(?:if|for|while|try)\b")


def is_code(line: str) -> bool:
    """Whether a line is neither blank nor a comment."""
    return line.lstrip()[:1] not in ("", "#")


def bracket_balance(text: str) -> int:
    """How many more brackets a text opens than it closes. Unlike `Scanner`, it ignores quoting.

    Example:
        >>> bracket_balance("tensor([[1, 2],"), bracket_balance("[3, 4]])")
        (2, -2)
    """
    return sum(map(text.count, "([{")) - sum(map(text.count, ")]}"))


def bracket_depths(text: str) -> Iterator[int]:
    """The `bracket_balance` of a text up to and including each of its characters.

    Example:
        >>> list(bracket_depths("f([])"))
        [0, 1, 2, 1, 0]
    """
    return accumulate(map(bracket_balance, text))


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
        if not self.quote and not _QUOTE_OR_COMMENT.search(code):
            # Counting is faster than scanning, and fits most lines.
            self.depth = max(self.depth + bracket_balance(code), 0)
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
            self.quote = ""  # The string is never closed, which the compiler will report.
        return None


def split_statements(lines: Sequence[CodeLine]) -> Iterator[tuple[CodeLine, ...]]:
    """Groups lines into top-level statements and, between those, single comment lines."""
    statement: list[CodeLine] = []
    # Comments and blank lines. Whether they belong to the statement shows only further down.
    pending: list[CodeLine] = []
    is_decorated = is_compound = has_comment = False
    for line, below in zip_longest(lines, lines[1:]):
        code = line.code.strip()
        is_inside = is_compound and bool(code) and line.code[0].isspace()
        if not line.is_continued and code[:1] in ("", "#"):
            is_attached = not has_comment if is_inside else line.prompt == "..." and not pending
            pending.append(line)
            if statement and is_attached:
                statement += pending
                pending = []
            else:
                has_comment = has_comment or bool(code)
            continue
        is_clause = is_compound and bool(CLAUSE.match(code))
        is_prompted_on = line.prompt == "..." and not pending
        if line.is_continued or is_decorated or is_inside or is_clause or is_prompted_on:
            statement += pending
        else:
            # A comment on the primary prompt that is followed by "..." opens the statement.
            opening = [pending.pop()] if line.prompt == "..." else []
            yield from _finished(statement, pending)
            statement, is_compound = opening, False
        pending, has_comment = [], False
        statement.append(line)
        if not line.is_continued:
            is_decorated = code.startswith("@")
            is_compound = is_compound or bool(_OPENS_BLOCK.match(code))
        if not (is_compound or (below and below.is_continued)):
            is_compound = line.code[: line.comment].rstrip().endswith(":")
    yield from _finished(statement, pending)


def _finished(statement: list[CodeLine], pending: list[CodeLine]) -> Iterator[tuple[CodeLine, ...]]:
    if statement:
        yield tuple(statement)
    yield from ((line,) for line in pending if line.prompt or line.code.strip())
