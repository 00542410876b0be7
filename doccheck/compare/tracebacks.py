"""Reads an expected traceback, and compares it with the exception that was raised."""

import re
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple

TRACEBACK_HEADER = re.compile(
    r"^(?: *\+ Exception Group )?Traceback \((?:most recent call last|innermost last)\):[ \t]*$",
    re.MULTILINE,
)
# The sentences between the exceptions of a chain.
CHAIN_LINKS = (
    "During handling of the above exception, another exception occurred:",
    "The above exception was the direct cause of the following exception:",
)
_MESSAGE = re.compile(r"^(?: *\| )?(?=\w)", re.MULTILINE)
_GROUP_MARGIN = re.compile(r" *(?:\| ?|\+ Exception Group )")
_GROUP_RULE = re.compile(r" *\+(?:-\+)?-+(?: (\d+|\.\.\.) -+)?\s*")
# Whether a message ends in a "Did you mean" hint depends on the release of Python.
_HINT = re.compile(
    r"^((?:Name|UnboundLocal|Attribute|Import|ModuleNotFound|Type|Syntax)Error: .*?)"
    r"\. Did you (?:mean|forget to import)\b.*"
)


class Traceback(NamedTuple):
    """A traceback as it is written or printed.

    Attributes:
        message: All that follows its first stack.
        printed: The output that stands above it.
    """

    text: str
    message: str
    printed: str = ""


class _Entry(NamedTuple):
    """An exception of a chain or group. `link` is the sentence or the number above it."""

    link: str
    lines: list[str]


def expected_error(want: str) -> Traceback | None:
    """The traceback in an expected output, if it has one."""
    text = textwrap.dedent(want) if "Traceback" in want else ""
    header = TRACEBACK_HEADER.search(text)
    if not (header and (message := _MESSAGE.search(text, header.end()))):
        return None
    above = text[: header.start()]
    # A cause that was never raised has no stack, so its chain does not begin with a header.
    if above.replace("<BLANKLINE>", "").rstrip().endswith(CHAIN_LINKS):
        return Traceback(text, text)
    return Traceback(text[header.start() :], text[message.end() :], above.rstrip("\n"))


def traceback_height(lines: Sequence[str]) -> int:
    """How many of the lines are a traceback, down to the first line of its exception."""
    error = expected_error("\n".join(lines))
    if error and TRACEBACK_HEADER.match(lines[0].strip()):
        return len(lines) - error.message.count("\n")
    return 0


def texts_to_show(want: Traceback, got: Traceback) -> tuple[str, str]:
    """What a report sets side by side: the messages, or of a chain or group all but the stacks."""
    if len(_entries(want.text)) == 1:
        return want.message, got.message
    return _outline(want), _outline(got)


def _outline(traceback: Traceback) -> str:
    lines = [line for link, lines in _entries(traceback.text) for line in (link, *lines)]
    return "\n".join(filter(None, lines))


def error_matches(
    want: Traceback,
    got: Traceback,
    flags: frozenset[str],
    compare: Callable[[str, str, frozenset[str]], bool],
) -> bool:
    """Whether `got` is the expected exception. An expected chain may leave out its start."""

    def is_same(written: str, real: str) -> bool:
        pairs = [
            (written, real),
            (_HINT.sub(r"\1", written), real),
            (written, _HINT.sub(r"\1", real)),
        ]
        if "IGNORE_EXCEPTION_DETAIL" in flags:
            pairs.append((_class_name(written), _class_name(real)))
        return any(compare(*pair, flags) for pair in dict.fromkeys(pairs))

    wanted = _entries(want.text)
    if len(wanted) == 1:
        return is_same(want.message, got.message)
    if compare(want.message, got.message, flags):
        return True  # It is one exception, whose message quotes a traceback.
    found = _entries(got.text)[-len(wanted) :]
    return (
        found[0].link in ("", *CHAIN_LINKS)
        and [entry.link for entry in found[1:]] == [entry.link for entry in wanted[1:]]
        and all(
            is_same("\n".join(written.lines), "\n".join(real.lines))
            for written, real in zip(wanted, found, strict=True)
        )
    )


def _entries(traceback: str) -> list[_Entry]:
    """The exceptions of a traceback, without their stacks."""
    entries, in_stack = [_Entry("", [])], False
    for line in traceback.split("\n"):
        margin = _GROUP_MARGIN.match(line)
        text = line[margin.end() :] if margin else line
        in_stack = bool(TRACEBACK_HEADER.match(text)) or (in_stack and not re.match(r"\w", text))
        if in_stack or text.strip() in ("", "<BLANKLINE>"):
            continue
        if rule := _GROUP_RULE.fullmatch(line):
            entries += [_Entry(f"+-- {rule[1]} --", [])] if rule[1] else []
        elif text.strip() in CHAIN_LINKS:
            entries.append(_Entry(line.strip(), []))
        else:
            entries[-1].lines.append(text)
    return entries


def _class_name(message: str) -> str:
    name = re.split(r"[:\n]", message, maxsplit=1)[0]
    return name.rpartition(".")[2] or name
