"""Finds the strings of a C or C++ file that may hold examples, and what each one documents."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from doccheck.formats.cpp.literals import decoded
from doccheck.formats.cpp.places import Places
from doccheck.formats.cpp.tokens import Token, tokens_of
from doccheck.formats.python.docstrings import DOC_WORD, PROMPT_LINE
from doccheck.model import Docstring, SourceFile

_SECTION = re.compile(r"^\s*Examples?(?:::?|\s*\n\s*---+)\s*$", re.MULTILINE)


def find_docstrings(source: SourceFile, words: Sequence[str]) -> Iterator[Docstring]:
    """The strings that hold one of these words, in file order."""
    tokens = list(tokens_of(source.text))
    wanted = [
        run for run in _strings(tokens) if any(w in tokens[at].text for at in run for w in words)
    ]
    if not wanted:
        return
    places = Places(tokens)
    for run in wanted:
        docstring, place = decoded(source, tokens[run.start : run.stop]), places.of(run.start)
        # A delimiter, as in R"DOC(...)DOC", means nothing to the compiler: the author says with it what the text is.
        is_certain = place.is_attached or any(
            DOC_WORD.search(literal.quote) for literal in docstring.literals
        )
        is_likely = place.variable and (
            DOC_WORD.search(place.variable) or _SECTION.search(docstring.text)
        )
        documents = is_certain or bool(is_likely)
        if documents or _shows_session(docstring.text):
            yield replace(
                docstring, name=place.owner, is_documentation=documents, is_certain=is_certain
            )


def _strings(tokens: list[Token]) -> Iterator[range]:
    """The positions of each run of adjacent literals, with the macros that stand between them."""
    end = 0
    for start in (at for at, token in enumerate(tokens) if token.kind == "string"):
        if start < end:
            continue
        at = end = start + 1
        while at < len(tokens) and tokens[at].kind in ("string", "word"):
            at += 1
            end = at if tokens[at - 1].kind == "string" else end
        yield range(start, end)


def _shows_session(text: str) -> bool:
    """Whether a string that is no documentation has prompts. The `>>>(` that ends a kernel launch is none."""
    return "\n" in text.strip() and any(
        text.startswith(" ", found.end()) for found in PROMPT_LINE.finditer(text)
    )
