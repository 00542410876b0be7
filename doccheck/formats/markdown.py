"""Markdown, with the extensions of MyST, MkDocs and MDX."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from functools import cached_property
from itertools import groupby, takewhile
from typing import TYPE_CHECKING

from doccheck.formats.blocks import (
    FENCE_OPENER,
    INVISIBLE,
    OPTION,
    as_directive,
    with_attributes,
    with_tags,
)
from doccheck.formats.page import Page, PageFormat
from doccheck.formats.rest import read_rest
from doccheck.model import PYTHON_LABELS, Block, BlockKind

if TYPE_CHECKING:
    from markdown_it.token import Token

_DIRECTIVE = re.compile(r"\{([\w:-]+)[^{}.]*\}\s*([\w+#-]*)")
_LANGUAGE = re.compile(r"[\w+#-]+|\{.*?(?<![^\s{])\.([\w+#-]+)")
_CODE_DIRECTIVES = frozenset({"code", "code-block", "sourcecode"})
# These MyST directives and Quarto cells hold text as it is, and no Markdown.
_VERBATIM = PYTHON_LABELS | {
    *("bash", "csv-table", "dot", "graphviz", "julia", "math", "mermaid", "ojs"),
    *("parsed-literal", "r", "raw", "sh", "sql"),
}
_LONGEST_FRONT_MATTER = 60
_CONTAINERS = ("blockquote_open", "list_item_open", "note_open")
_LIST_MARKER = re.compile(r"[^\s>%]")
_COMMENT_END = re.compile(r"\s*--+>")
_INVISIBLE = re.compile(rf"\s*(?:<!--+|%)\s*{INVISIBLE}:+\s*([\w-]+)\s*")
_TAG = re.compile(r"<(/?)([A-Za-z][\w.-]*)(?:\s[^<>]*)?(?<!/)>")
_CLOSER = re.compile(r"</([A-Za-z][\w.-]*)>\s*")
_KERNEL = re.compile(r"---\n(?:.*\n)*?kernelspec:\n(?: .*\n)*? +language: *(\w+)")


class Markdown(PageFormat):
    comment = "<!-- %s -->"
    suffixes: tuple[str, ...] = (".md", ".markdown")
    listed_suffixes: tuple[str, ...] = (".mdown", ".mkd", ".myst", ".qmd", ".rmd")
    has_directives = False
    without = frozenset[str]()  # The parser's rules that are off.

    def parse(self, page: Page) -> None:
        _Reader(page).read(self.without)


class Mdx(Markdown):
    """In MDX, indentation lays out components and marks no code."""

    comment = "{/* %s */}"
    suffixes = (".mdx",)
    listed_suffixes = ()
    without = frozenset({"code"})


FORMATS = (Markdown(), Mdx())


class _Reader:
    """Reads a page, and then the Markdown inside its fences and HTML blocks.

    `without` always names the parser's rules that are off.
    """

    def __init__(self, page: Page) -> None:
        self._page = page
        kernel = _KERNEL.match("\n".join(page.written[:_LONGEST_FRONT_MATTER]))
        self._cell_language = kernel[1].lower() if kernel else "python"
        self._waiting: list[tuple[range, frozenset[str]]] = []  # What is still to be parsed.

    def read(self, without: frozenset[str]) -> None:
        self._parse(range(len(self._page.texts)), without)
        while self._waiting:
            self._parse(*self._waiting.pop())

    def _parse(self, rows: range, without: frozenset[str]) -> None:
        from doccheck.formats.markdown_parser import block_tokens  # It is slow to import.

        page, covered, previous = self._page, set[int](), ""
        page.breaks.update((rows.start, rows.stop))
        for token in block_tokens(page.texts[rows.start : rows.stop], without):
            own = rows[token.map[0] : token.map[1]] if token.map else range(0)
            if token.type in _CONTAINERS:
                page.breaks.update((own.start, own.stop))
            elif token.nesting == 0 and own:
                covered.update(own)
                read = self._fence if token.type in ("fence", "colon_fence") else self._leaf
                read(token, own, without)
            # An example may be cut in two or joined with the next, so a run of them counts as one.
            if token.type != "doctest" or previous != "doctest":
                is_prose = token.type in ("inline", "html_block")
                prose = token.content.partition(">>>")[0] if is_prose else ""
                page.structure.append((token.type, token.markup, token.info, prose))
            previous = token.type
        for row in rows:
            if row not in covered and not page.texts[row].strip("> \t"):
                page.keep_end(row, "")

    def _leaf(self, token: Token, rows: range, without: frozenset[str]) -> None:
        page, content = self._page, token.content.split("\n")
        if token.type == "inline":
            # The parser has stripped the paragraph, so the white space at its end is put back.
            last = page.texts[rows[: len(content)][-1]]
            content[-1] += last[len(last.rstrip()) :]
            pairs = zip(rows, content, strict=False)
            if not all(page.texts[row].endswith(text.lstrip()) for row, text in pairs):
                return
        self._unwrap(rows, content if token.content else [])
        if token.type == "raw_html":
            last = page.texts[rows[-1]]
            if len(rows) > 1 and (closer := _COMMENT_END.search(last)):
                page.drop_end(rows[-1], len(last) - closer.start())
            if not self._invisible(rows.start, rows[1:]):
                self._waiting.append((rows[1:], without | {"raw_html"}))
        elif token.type == "inline" and INVISIBLE in token.content:
            self._percent_comments(rows)
        elif token.type == "code_block" and any(
            FENCE_OPENER.fullmatch(text.strip()) for text in content
        ):
            # Other dialects read a fence as a fence however far it is indented.
            self._waiting.append((rows, without | {"code"}))
        elif token.type == "code_block":
            self._add(Block(BlockKind.LITERAL, "", rows.start, rows))
        if token.type != "raw_html" and ">>>" in token.content:
            self._end_at_closing_tags(rows)
            if rows.stop < len(page.texts) and page.texts[rows.stop].strip("> \t"):
                page.breaks.add(rows.stop)

    def _fence(self, token: Token, rows: range, without: frozenset[str]) -> None:
        page, content = self._page, token.content.split("\n")[:-1]
        body = rows[1 : 1 + len(content)]
        closer = rows[-1] if len(rows) > len(content) + 1 else None
        opening = page.texts[rows.start]
        page.keep_end(rows.start, opening[opening.index(token.markup) :])
        self._unwrap(body, content)
        if closer is not None:
            page.keep_end(closer, "")
        page.breaks.update((rows.start, body.stop))
        info = token.info.strip()
        block = Block(BlockKind.FENCE, "", rows.start, body, closer, token.markup if closer else "")
        directive, language = _DIRECTIVE.match(info), _LANGUAGE.match(info)
        if not directive and token.type == "fence":
            label = (language[1] or language[0]).lower() if language else ""
            self._add(with_attributes(block._replace(label=label), info))
        elif directive and directive[1].lower() == "eval-rst":
            read_rest(page, body)
        elif directive and (code := self._directive(block, directive)):
            self._add(code)
        else:
            # mkdocstrings writes `::: name` with no closer. Each would hold the rest of the page.
            is_closed = closer or token.type == "fence"
            self._waiting.append((body, without if is_closed else without | {"colon_fence"}))

    def _directive(self, block: Block, directive: re.Match[str]) -> Block | None:
        """The code of a MyST directive or a Quarto cell. None if it holds more Markdown."""
        page, info = self._page, directive.string
        name, language = directive[1].lower(), directive[2].lower()
        block = block._replace(label=name, body=self._without_options(block.body))
        head = page.texts[block.header + 1 : block.body.start]
        options = [text for text in head if text.strip() != "---"]
        if name == "code-cell":
            language = language or self._cell_language
            label = "ipython3" if language in ("python", "python3") else language
            return with_tags(block._replace(label=label), " ".join(options))
        if name in _CODE_DIRECTIVES or name in _VERBATIM:
            label = language if name in _CODE_DIRECTIVES else name
            return with_attributes(block._replace(label=label), info)
        if name.startswith("doctest-"):
            return block._replace(label="doctest")
        body = page.texts[block.body.start : block.body.stop]
        return as_directive(block, info[directive.start(2) :], options, body, page.aliases)

    def _invisible(self, header: int, body: range) -> bool:
        """Adds the code of one of Sybil's comments, if such a comment opens at `header`."""
        opener = _INVISIBLE.fullmatch(self._page.texts[header])
        if not opener or opener[1].lower() not in PYTHON_LABELS:
            return False
        self._add(Block(BlockKind.LITERAL, "python", header, body, runs_without_prompts=True))
        return True

    def _percent_comments(self, paragraph: range) -> None:
        """In MyST each line of a comment starts with a percent sign."""
        texts = self._page.texts
        for is_comment, run in groupby(paragraph, lambda row: texts[row].lstrip().startswith("%")):
            header, *rest = run
            if is_comment and rest and _INVISIBLE.fullmatch(texts[header]):
                body = range(header + 1, rest[-1] + 1)
                self._unwrap(body, [texts[row].lstrip()[1:] for row in body])
                self._invisible(header, body)

    def _unwrap(self, rows: range, content: list[str]) -> None:
        """Leaves of each row only what stands inside its containers, and notes their prefix."""
        page = self._page
        for row, text in zip(rows, content, strict=False):
            page.keep_end(row, text)
            if text.strip():
                prefix = _LIST_MARKER.sub(" ", page.dropped_start(row))
                page.prefixes[row] = f"{prefix} " if prefix.endswith(">") else prefix

    def _without_options(self, body: range) -> range:
        """A MyST directive may start with `:name: value` lines, or with YAML between two rules."""
        texts = [text.strip() for text in self._page.texts[body.start : body.stop]]
        if texts[:1] == ["---"] and "---" in texts[1:]:
            return body[texts.index("---", 1) + 1 :]
        return body[len(list(takewhile(OPTION.fullmatch, texts))) :]

    def _end_at_closing_tags(self, rows: range) -> None:
        """Takes the closers off the output that belong to elements opened above its prompt."""
        page, prompt = self._page, rows.start
        for row in rows:
            text = page.texts[row]
            if text.lstrip().startswith(">>>"):
                prompt = row
            end = len(text)
            while closer := _CLOSER.fullmatch(text, max(text.rfind("</", 0, end), 0), end):
                if self._depth_above(closer[1], prompt) <= self._depth_above(closer[1], row + 1):
                    break
                end = closer.start()
            if end < len(text):
                page.drop_end(row, len(text) - end)
                page.structure.append(text[end:])
                page.breaks.add(row + 1 if text[:end].strip() else row)

    def _depth_above(self, element: str, row: int) -> int:
        depths = self._depths[element.lower()]
        return depths[bisect_left(depths, (row,)) - 1][1]

    @cached_property
    def _depths(self) -> dict[str, list[tuple[int, int]]]:
        """For each HTML element, the row of each of its tags and how many are open behind that."""
        depths: defaultdict[str, list[tuple[int, int]]] = defaultdict(lambda: [(-1, 0)])
        for row, text in enumerate(self._page.written):
            for closes, name in _TAG.findall(text):
                known = depths[name.lower()]
                known.append((row, max(known[-1][1] + (-1 if closes else 1), 0)))
        return depths

    def _add(self, block: Block) -> None:
        filled = [row for row in block.body if self._page.texts[row].strip()]
        body = range(filled[0], filled[-1] + 1) if filled else block.body[:0]
        self._page.blocks[block.header] = block._replace(body=body)
        self._page.breaks.update((block.header, block.body.stop))
