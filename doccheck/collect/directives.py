"""Works out which directives are in force at each step.

They come from `# doctest:` comments, the settings and the options of blocks, and from the marks of
other runners: pytest-doctestplus's `doctest-skip` and the like, and Sybil's `skip:` comments.
"""

from __future__ import annotations

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, reduce
from itertools import chain
from typing import NamedTuple

from doccheck.compare.labels import labels_in
from doccheck.config import Settings
from doccheck.model import (
    ALIASES,
    NO_BLOCK,
    REMOTE_DATA,
    SKIPS,
    BadDirectiveError,
    Directive,
    Docstring,
    Finding,
    Guard,
    Line,
    Markup,
    Span,
    Step,
    end_of_indented,
    parse_directives,
)
from doccheck.syntax.parsing import parse_python

# The short prefixes are ordinary words too, so they count only before a sign.
PREFIX = re.compile(r"#\s*(?:x?doctest\s*:|x?doc:(?=\s*[+-]))", re.IGNORECASE)
# A directive or a comment, in reStructuredText, Markdown, MyST, TeX or plain text.
_MARK = re.compile(
    r"(?:\.\.|<!--|%|#(?=.*(?:::|-all$))|(?:`{3,}|~{3,}|:{3,})\s*\{)\s*"
    r"doctest-(?P<name>[a-z]+(?:-[a-z]+)*)\s*"
    r"(?:(?:(?P<colons>::|\})|:)(?P<argument>.*?))?\s*(?:-->)?"
)
_SYBIL_SKIP = re.compile(r"(?:\.\.|<!--+|%)\s*skip::?\s*(next|start|end)\b\s*(.*?)\s*(?:--+>)?")
_STATEMENT = re.compile(r"\s*>>>\s+[^\s#]")
_REQUIREMENT = re.compile(r"[\w.-]+(?:(?:\s*,)?\s*[<>=!~]=?=?\s*[\w.*]+)*")


class _InForce(NamedTuple):
    flags: frozenset[str]
    skips: tuple[Directive, ...] = ()
    requires: tuple[str, ...] = ()

    def after(self, directive: Directive) -> _InForce:
        name, enable, arguments, _ = directive
        if name in SKIPS:
            return self._replace(skips=(*self.skips, directive) if enable else ())
        if name == "REQUIRES":
            # A bare `-REQUIRES` ends them all.
            kept = tuple(
                item for item in self.requires if (enable or arguments) and item not in arguments
            )
            return self._replace(requires=kept + arguments if enable else kept)
        if name in ("RANKS", "SOLO", "TIMEOUT"):
            return self
        return self._replace(flags=self.flags | {name} if enable else self.flags - {name})


@cache
def _meaning(text: str, name: str) -> tuple[Directive, ...]:
    """What an alias or a marker stands for. A SKIP without a reason gets its name as one."""
    return tuple(
        found._replace(arguments=(name,)) if found.name == "SKIP" and not found.arguments else found
        for found in parse_directives(text)
    )


def _unaliased(directives: Iterable[Directive], aliases: Mapping[str, str]) -> Iterator[Directive]:
    """Replaces each alias by what it stands for, or behind a minus sign by the opposite."""
    for directive in directives:
        if directive.name not in aliases:
            yield directive
            continue
        for meant in _meaning(aliases[directive.name], directive.name):
            yield meant._replace(enable=meant.enable == directive.enable)


class DirectiveReader:
    """Goes through the steps of one example in order, and gathers what holds for all of it."""

    def __init__(self, docstring: Docstring, settings: Settings, steps: Iterable[Step]) -> None:
        self._docstring, self._settings = docstring, settings
        self.timeout: float | None = None
        self.solo = False
        self.ranks: int | None = None
        self.problems: tuple[Finding, ...] = ()
        # The rest of an example depends on a statement that a marker gives a requirement.
        marked = chain.from_iterable(map(self._marked, steps)) if settings.markers else ()
        required = (directive for directive in marked if directive.name == "REQUIRES")
        self._start = reduce(_InForce.after, required, _InForce(settings.default_flags))
        self._standing = self._start  # What the directives on lines of their own have left.
        self._skipped_block: dict[int, list[Directive]] = {}  # The row where a SKIPBLOCK goes on.
        self._in_force_at: dict[int, _InForce] = {}  # By file line, for nested output.

    def reset(self) -> None:
        """Ends the directives that stood on lines of their own."""
        self._standing = self._start

    def apply(self, step: Step, guards: Sequence[Guard]) -> Step:
        """The step with all that is in force at it. `guards` are what its markup says."""
        written = tuple(self._written_in(step))
        state = self._standing
        if step.printed_at:
            state = self._in_force_at[step.printed_at.start]
        elif written or guards or self._skipped_block or self._settings.markers:
            state = self._enter(step, written, guards)
        if step.is_interwoven:
            self._in_force_at.update(dict.fromkeys((line.line for line in step.code), state))
        # To doctest, three dots below a statement are always its empty last line.
        if "DOCTEST_CMP" in state.flags and step.code[0].prompt:
            first, _, rest = step.want.partition("\n")
            step = replace(step, want=rest) if first.rstrip() == "..." else step
        # Most steps are complete as they were read, and copying one is slow.
        if state == (step.flags, (), ()) and not (written or guards):
            return step
        conditions = [guard.skip_if for guard in guards if guard.skip_if]
        return replace(
            step,
            directives=written,
            flags=state.flags | (step.flags - self._start.flags),
            skip="".join(state.skips[-1].arguments) if state.skips else step.skip,
            skipped_by=state.skips,
            requires=state.requires,
            skip_if=" or ".join(conditions),
        )

    def _enter(self, step: Step, written: Sequence[Directive], guards: Sequence[Guard]) -> _InForce:
        """What is in force at a step. Also notes what of that goes on below it."""
        around = self._skipped_block.get(step.row, [])
        for guard in guards:
            around += parse_directives(guard.options, own_names=self._settings.directive_aliases)
            if guard.requires:
                around.append(Directive("REQUIRES", True, guard.requires, Span(0, 0)))
        state, self._skipped_block = self._standing, {}
        for directive in self._resolved([*around, *self._marked(step), *written]):
            state = state.after(directive)
            if directive.name == "SKIPBLOCK":
                self._skipped_block = {step.want_rows.stop: [directive]} if directive.enable else {}
            elif directive.enable:
                self._note_for_example(directive, step)
        if not step.has_code:
            lasting = (known for known in self._resolved(written) if known.name != "SKIPBLOCK")
            self._standing = reduce(_InForce.after, lasting, self._standing)
        return state

    def check_labels(self, steps: Iterable[Step]) -> None:
        """Output that is labelled with a rank which never runs would never be compared."""
        count = self.ranks or 0
        for step in (step for step in steps if count and step.skip is None):
            for row, line in zip(step.output_rows[::-1], step.want.split("\n")[::-1], strict=False):
                if (rank := max(labels_in(line), default=0)) >= count:
                    message = (
                        f"there is no rank {rank}: RANKS({count}) counts from 0 to {count - 1}"
                    )
                    self._complain(self._docstring.lines[row].content_start, message)
                    return

    def _note_for_example(self, directive: Directive, step: Step) -> None:
        if directive.name == "TIMEOUT":
            self.timeout = float(directive.arguments[0])
        elif directive.name == "SOLO":
            self.solo = True
        elif directive.name == "RANKS":
            count = int(directive.arguments[0])
            self.ranks = self.ranks or count
            if count != self.ranks:
                message = f"RANKS({count}) contradicts RANKS({self.ranks}) above"
                self._complain(step.code[0].start, f"{message}, which holds for the whole example")

    def _complain(self, index: int, message: str, rule: str = "unknown-directive") -> None:
        self.problems += (Finding.at(self._docstring.offset(index), rule, message),)

    def _resolved(self, directives: Iterable[Directive]) -> Iterator[Directive]:
        """The project's aliases may stand for the built-in ones, so those are replaced second."""
        return _unaliased(_unaliased(directives, self._settings.directive_aliases), ALIASES)

    def _marked(self, step: Step) -> Iterator[Directive]:
        """What `markers` makes of a step. A marker that is a comment may stand in its output."""
        source = step.source if step.has_code else ""
        for marker, text in self._settings.markers.items():
            if marker in source or (marker.startswith("#") and marker in step.want):
                yield from _meaning(text, f"holds `{marker}`")

    def _written_in(self, step: Step) -> Iterator[Directive]:
        for line in step.code:
            if line.comment is None:
                continue
            # A directive at the end of commented-out code is commented out with it.
            find = PREFIX.search if line.code[: line.comment].strip() else PREFIX.match
            if prefix := find(line.code, line.comment):
                text, start = line.code[prefix.end() :], line.start + prefix.end()
                try:
                    yield from parse_directives(text, start, self._settings.directive_aliases)
                except BadDirectiveError as error:
                    self._complain(error.index, str(error), error.rule)


def guards_in(docstring: Docstring, markup: Markup) -> dict[int, list[Guard]]:
    """What the marks say about each row."""
    # `reach` is the row that each guard has come to, so that a repeated mark adds nothing.
    guards, reach = defaultdict(list), Counter[Guard]()
    if "doctest-" in docstring.text or "skip:" in docstring.text:
        for rows, guard in _marks(docstring.lines, markup):
            for row in range(max(rows.start, reach[guard]), rows.stop):
                guards[row].append(guard)
            reach[guard] = max(reach[guard], rows.stop)
    return guards


def _marks(lines: list[Line], markup: Markup) -> Iterator[tuple[range, Guard]]:
    shown = range(0)  # A page about these marks shows them in its code blocks.
    started: list[tuple[int, Guard]] = []
    for row, line in enumerate(lines):
        if row in shown:
            continue
        mark, skip = (pattern.fullmatch(line.text.strip()) for pattern in (_MARK, _SYBIL_SKIP))
        if mark and (guard := _doctestplus_guard(mark)):
            is_for_all = mark["name"].endswith("-all")
            yield range(row, len(lines) if is_for_all else _reach(lines, row, markup)), guard
        elif skip and skip[1] == "next":
            yield range(row, _end_of_next_example(lines, row, markup)), _sybil_guard(skip[2])
        elif skip:
            yield from ((range(start, row), guard) for start, guard in started)
            started = [(row, _sybil_guard(skip[2]))] if skip[1] == "start" else []
        elif (block := markup.block_at(row)) and block.is_code and not block.role:
            shown = block.body
    yield from ((range(start, len(lines)), guard) for start, guard in started)


def _sybil_guard(argument: str) -> Guard:
    """Behind `skip: next` may stand a reason in quotes, or `if(condition, reason)`."""
    try:
        match parse_python(re.sub(r"^if\b", "if_", argument)).body:
            case [ast.Expr(ast.Call(ast.Name("if_"), [condition, *_]))]:
                return Guard(skip_if=ast.unparse(condition))
    except SyntaxError:
        pass
    reason = re.sub(r"""[()'"]""", "", argument) or "below a `skip:` comment"
    return Guard(f"+SKIP({reason})")


def _end_of_next_example(lines: list[Line], mark: int, markup: Markup) -> int:
    """To Sybil, an example is one statement with a prompt, or a block of code without any."""
    for row in range(mark + 1, len(lines)):
        block = markup.block_at(row)
        is_script = block and (block.is_python or block.runs_without_prompts)
        if block and is_script and not any(lines[at].is_prompt for at in block.body):
            return block.body.stop
        if _STATEMENT.match(lines[row].text) or _SYBIL_SKIP.fullmatch(lines[row].text.strip()):
            return row + 1
    return len(lines)


def _doctestplus_guard(mark: re.Match[str]) -> Guard | None:
    name, argument = mark["name"].removesuffix("-all"), (mark["argument"] or "").strip()
    if name == "skip":
        skip = Guard(f"+SKIP(doctest-{mark['name']})")
        return Guard(requires=("posix",)) if argument == "win32" else skip
    if name == "remote-data":
        return Guard(requires=(REMOTE_DATA,))
    if name == "requires" and (needs := _REQUIREMENT.findall(argument)):
        return Guard(requires=tuple(f"module:{''.join(need.split())}" for need in needs))
    # Without the colons of a directive, it is a remark that happens to start with these letters.
    return Guard(f"+SKIP(doctest-{mark['name']} is not understood)") if mark["colons"] else None


def _reach(lines: list[Line], mark: int, markup: Markup) -> int:
    """The row below what a mark is about: its body, or else the next block or paragraph."""
    own = markup.block_at(mark) or NO_BLOCK
    if own.body:
        return own.body.stop
    mark = own.closer or mark
    filled = (row for row in range(mark + 1, len(lines)) if lines[row].text.strip())
    first = next((row for row in filled if not _is_stacked(lines[row], lines[mark])), len(lines))
    below = range(first, len(lines))
    if below and lines[first].indent > lines[mark].indent:
        return end_of_indented(lines, first, lines[mark].indent)
    for row in below:
        if lines[row].is_blank:
            return row
        if (block := markup.block_at(row)) and block.is_code:
            return block.body.stop
    return len(lines)


def _is_stacked(line: Line, mark: Line) -> bool:
    return line.indent == mark.indent and _MARK.fullmatch(line.text.strip()) is not None
