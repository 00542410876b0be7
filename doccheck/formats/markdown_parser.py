"""markdown-it-py, taught about prompts, MkDocs's notes and HTML around examples."""

import re
from collections.abc import Sequence
from functools import cache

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
_INTERRUPTS = ["paragraph", "reference", "blockquote"]
_DEEPEST = 100


def block_tokens(lines: Sequence[str], without: frozenset[str]) -> list[Token]:
    """The block structure of some lines. `without` names the parser's rules that are off."""
    parser, tokens = _parser(without), list[Token]()
    text = _PROMPT.sub(_PROMPT_MASK, "".join(f"{line}\n" for line in lines))
    parser.block.parse(text, parser, {"without": without}, tokens)
    for token in tokens:
        token.content = token.content.replace(_PROMPT_MASK, ">>>")
    return tokens


@cache
def _parser(without: frozenset[str]) -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": _DEEPEST}).use(colon_fence_plugin)
    parser.block.ruler.before("fence", "note", _note, {"alt": [*_INTERRUPTS, "list"]})
    parser.block.ruler.before("blockquote", "doctest", _doctest, {"alt": _INTERRUPTS})
    parser.block.ruler.at("html_block", _html, {"alt": _INTERRUPTS})
    # "raw_html" names only a part of the rule for HTML, which looks it up itself.
    return parser.disable([*without - {"raw_html"}])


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


def _html(state: StateBlock, first: int, stop: int, silent: bool) -> bool:
    """A comment or a `pre` element is raw: it holds everything up to its closer.

    Other HTML ends with its line, as in MDX and MkDocs, so a fence right below it is a fence.
    """
    if not _RUNS_TO_ITS_CLOSER.match(state.src, _start(state, first)):
        return html_block(state, first, first + 1, silent)
    is_raw = "raw_html" not in state.env["without"] and html_block(state, first, stop, silent)
    if is_raw and not silent:
        state.tokens[-1].type = "raw_html"
    return is_raw
