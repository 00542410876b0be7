"""markdown-it-py, taught about prompts, MkDocs's notes and HTML around examples."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, fence, html_block
from markdown_it.token import Token
from mdit_py_plugins.colon_fence import colon_fence_plugin

# The parser sees these in place of a prompt, which it would take for three block quotes.
_PROMPT_MASK = "\ue000" * 3
_PROMPT = re.compile(r"(?<!>)>>>(?!>)|(?<=>)(?<!>>)>>>(?= \S)")
# An MkDocs note, folded note or tab. Its content is indented by four columns.
_NOTE = re.compile(r'(?:!!!|\?\?\?\+?) *[\w"]|===[+!]* +"')
_RUNS_TO_ITS_CLOSER = re.compile(r"<!--|<(?:pre|script|style|textarea)\b", re.IGNORECASE)
_TAG = re.compile(r"<(/?)([A-Za-z][\w.-]*)(?:\s[^<>]*)?(?<!/)>")
_CLOSER = re.compile(r"</([A-Za-z][\w.-]*)>\s*")
_INTERRUPTS = ["paragraph", "reference", "blockquote"]
_DEEPEST = 100


def block_tokens(lines: Sequence[str], without: frozenset[str]) -> list[Token]:
    """The block structure of some lines. `without` names the parser's rules that are off."""
    parser, tokens = _parser(without), list[Token]()
    text = _PROMPT.sub(_PROMPT_MASK, "".join(f"{line}\n" for line in lines))
    parser.block.parse(text, parser, {}, tokens)
    for token in tokens:
        token.content = token.content.replace(_PROMPT_MASK, ">>>")
    return tokens


@cache
def _parser(without: frozenset[str]) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": _DEEPEST}).use(colon_fence_plugin)
    parser.block.ruler.before("fence", "note", _note, {"alt": [*_INTERRUPTS, "list"]})
    parser.block.ruler.before("blockquote", "doctest", _doctest, {"alt": _INTERRUPTS})
    parser.block.ruler.before("html_block", "tags", _line_of_tags, {"alt": _INTERRUPTS})
    parser.block.ruler.before("html_block", "raw_html", _raw_html, {"alt": _INTERRUPTS})
    return parser.disable(["html_block", *without])


def _start(state: StateBlock, row: int) -> int:
    return state.bMarks[row] + state.tShift[row]


def _note(state: StateBlock, first: int, stop: int, silent: bool) -> bool:
    """An MkDocs note or tab. The library's own rule would end it at two blank lines."""
    if state.is_code_block(first) or not _NOTE.match(state.src, _start(state, first)):
        return False
    if not silent:
        outside = state.blkIndent, state.lineMax
        state.blkIndent += 4
        end = first + 1
        while end < stop and (state.isEmpty(end) or state.sCount[end] >= state.blkIndent):
            end += 1
        state.lineMax = end
        token = state.push("note_open", "div", 1)
        token.map, token.info = [first, end], state.src[_start(state, first) : state.eMarks[first]]
        state.md.block.tokenize(state, first + 1, end)
        state.push("note_close", "div", -1)
        (state.blkIndent, state.lineMax), state.line = outside, end
    return True


def _doctest(state: StateBlock, first: int, stop: int, silent: bool) -> bool:
    """Prompts without markup run to a blank line or a fence, even if output looks like a list."""
    if state.is_code_block(first) or not state.src.startswith(_PROMPT_MASK, _start(state, first)):
        return False
    if not silent:
        end = first + 1
        while end < stop and not state.isEmpty(end) and state.sCount[end] >= state.blkIndent:
            if fence(state, end, stop, True):
                break
            end += 1
        token = state.push("doctest", "pre", 0)
        token.map, token.content = [first, end], state.getLines(first, end, state.blkIndent, True)
        state.line = end
    return True


def _raw_html(state: StateBlock, first: int, stop: int, silent: bool) -> bool:
    """A comment or a `pre` element, which holds everything up to its closer."""
    if not (
        _RUNS_TO_ITS_CLOSER.match(state.src, _start(state, first))
        and html_block(state, first, stop, silent)
    ):
        return False
    if not silent:
        state.tokens[-1].type = "raw_html"
    return True


def _line_of_tags(state: StateBlock, first: int, stop: int, silent: bool) -> bool:
    """Other HTML ends with its line, as in MDX and MkDocs, so a fence right below it is a fence."""
    return not _raw_html(state, first, stop, True) and html_block(state, first, first + 1, silent)


class Tags:
    """Knows which elements are open at each row of a page."""

    def __init__(self, rows: Sequence[str]) -> None:
        self._rows = rows

    def closers_at_end(self, text: str, row: int, first: int) -> int:
        """How many characters at the end of `text` close elements opened above the row `first`.

        Tags that the example opened itself are part of its output, and so are their closers.
        """
        start = len(text)
        while closer := _CLOSER.fullmatch(text, max(text.rfind("</", 0, start), 0), start):
            if self._depth_above(closer[1], first) <= self._depth_above(closer[1], row + 1):
                break
            start = closer.start()
        return len(text) - start

    def _depth_above(self, name: str, row: int) -> int:
        depths = self._depths[name.lower()]
        return depths[bisect_left(depths, (row,)) - 1][1]

    @cached_property
    def _depths(self) -> dict[str, list[tuple[int, int]]]:
        """For each element, the row of each of its tags and how many are open behind that."""
        depths: defaultdict[str, list[tuple[int, int]]] = defaultdict(lambda: [(-1, 0)])
        for row, text in enumerate(self._rows):
            for closes, name in _TAG.findall(text):
                known = depths[name.lower()]
                known.append((row, max(known[-1][1] + (-1 if closes else 1), 0)))
        return depths
