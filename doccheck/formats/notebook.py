"""Jupyter notebooks. The code cells of one are an example, and its stored outputs are not read."""

import json
from json.decoder import scanstring  # type: ignore[attr-defined]
from json.scanner import py_make_scanner  # type: ignore[attr-defined]
from typing import Any

from doccheck.config import Settings
from doccheck.formats.base import Contents, Format, Search, StringBuilder
from doccheck.formats.blocks import with_tags
from doccheck.model import Block, BlockKind, Guard, Markup, Skip, SkipCause, SourceFile, Span


class Notebook(Format):
    language = "notebook JSON"
    listed_suffixes = (".ipynb",)
    why_listed = Skip(
        "a notebook runs when it is named, or under `run-fences`", SkipCause.NO_PROMPTS
    )

    def searched_suffixes(self, settings: Settings) -> tuple[str, ...]:
        return self.listed_suffixes if settings.run_fences else ()

    def may_hold(self, data: bytes, search: Search, settings: Settings) -> bool:
        return True

    def read(self, source: SourceFile, search: Search, settings: Settings) -> Contents:
        try:
            cells = _python_cells(_parse_json(source.text))
        except json.JSONDecodeError as error:
            raise SyntaxError(error.msg, (None, error.lineno, error.colno, None)) from None
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
            raise SyntaxError("it lacks the list of cells that nbformat 4 describes") from None
        string, blocks, row = StringBuilder(source), {}, 0
        for number, pieces, tags in cells:
            # An empty row opens each cell.
            for value, span in [("\n", pieces[0][1]), *pieces, ("\n", pieces[-1][1])]:
                string.add(value, *span)
            body = range(row + 1, row + 2 + sum(value.count("\n") for value, _ in pieces))
            block = Block(BlockKind.LITERAL, "ipython3", row, body, runs_without_prompts=True)
            blocks[row] = with_tags(block._replace(guard=Guard("+IGNORE_WANT"), cell=number), tags)
            row = body.stop
        markup = Markup(blocks.get, blocks, list(blocks), has_sections=False, has_directives=False)
        return Contents([(string.build(prefixes={}), markup)] if cells else [])


FORMATS = (Notebook(),)


class _String(str):
    """A string of the JSON file that knows the offsets between its quotes."""

    span: Span


def _parse_json(text: str) -> Any:
    def parse_string(text: str, start: int, strict: bool) -> tuple[_String, int]:
        value, end = scanstring(text, start, strict)
        string = _String(value)
        string.span = Span(start, end - 1)
        return string, end

    # Only the scanner that is written in Python lets us see the position of each string.
    decoder: Any = json.JSONDecoder()
    decoder.parse_string = parse_string
    decoder.scan_once = py_make_scanner(decoder)
    return decoder.decode(text)


def _python_cells(notebook: Any) -> list[tuple[int, list[tuple[str, Span]], str]]:
    """The number, the strings of the source and the tags of each code cell that has text."""
    metadata = notebook.get("metadata", {})
    kernel, info = metadata.get("kernelspec", {}), metadata.get("language_info", {})
    if not (info.get("name") or kernel.get("language") or "python").lower().startswith("python"):
        return []
    cells = []
    for number, cell in enumerate(notebook["cells"], 1):
        strings: Any = [cell["source"]] if isinstance(cell["source"], str) else cell["source"]
        if cell["cell_type"] == "code" and "".join(strings).strip():
            pieces = [(string.replace("\r\n", "\n"), string.span) for string in strings if string]
            cells.append((number, pieces, " ".join(cell.get("metadata", {}).get("tags", ()))))
    return cells
