"""`--import-docs`: the examples that exist only once a module has been imported."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from doccheck.collect.discover import Target
from doccheck.collect.examples import NOT_DOCUMENTATION, TEMPLATE, parse_docstring
from doccheck.collect.modules import module_of
from doccheck.config import Settings
from doccheck.formats import format_of
from doccheck.formats.blocks import markup_of
from doccheck.model import Docstring, Example, Finding, Module, Skip, SourceFile
from doccheck.model.skips import NO_PROMPTS

_PROGRAMS = ("__main__.py", "conftest.py", "setup.py")
# Imports each module from its file, and gives an error or its docstrings by name, also those of the further names. Each
# comes with the public name of its object.
_Importer = Callable[
    [Sequence[tuple[Module, str, list[str]]]], list[dict[str, tuple[str, str]] | str]
]


def with_imported(
    static: list[Example], targets: Sequence[Target], settings: Settings, importer: _Importer
) -> list[Example]:
    """`static` with its templates replaced by what they become, and with the examples that no source spells out."""
    by_path: defaultdict[Path, list[Example]] = defaultdict(list)
    # As in a file, the blocks that do not run are numbered last.
    unrun = [example for example in static if example.skip == NO_PROMPTS]
    static = [example for example in static if example.skip != NO_PROMPTS]
    for example in static:
        by_path[example.path].append(example)
    paths = [target.path for target in targets if _is_importable(target.path, by_path[target.path])]
    modules = {path: module_of(path, settings) for path in paths}
    requests = [
        (modules[path], os.path.abspath(path), _template_names(by_path[path])) for path in paths
    ]
    answers = importer(requests)
    known = {_signature(example) for example in static if example.skip != TEMPLATE}
    templates = {example: _patterns(example) for example in static if example.skip == TEMPLATE}
    filled: set[Example] = set()
    texts: set[str] = set()
    added: set[tuple[str, str]] = set()
    attached: dict[str, Skip | None] = {}  # Each imported example, with why it is skipped.
    seen = Counter(example.id.rpartition(":")[0] for example in static if example not in templates)
    for path, answer in zip(paths, answers, strict=True):
        module, there = modules[path], by_path[path]
        if isinstance(answer, str):
            # Where the file has examples that run, they report the failure themselves. A skip is no failure.
            if all(example.skip for example in there) and not isinstance(answer, Skip):
                there.append(_unimportable(path, module, answer, seen))
            continue
        for name, (text, public_name) in answer.items():
            if text in texts:
                continue  # Another module exports the same object.
            texts.add(text)
            squeezed = _squeezed(text)
            origins = [
                one
                for one, patterns in templates.items()
                if all(p.search(squeezed) for p in patterns)
            ]
            origins.sort(
                key=lambda example: not example.docstring or example.docstring.name != name
            )
            anchor = next((example for example in origins if example.path == path), None)
            docstring = _docstring(path, name, text, anchor)
            for example in parse_docstring(
                docstring, markup_of(docstring, settings), module, settings, Counter()
            ).examples:
                signature = _signature(example)
                attached[signature] = example.skip
                if signature in known:
                    continue
                filled.update(origins)
                # Docstrings that differ only in their prose have the same example, which sees the same names.
                if (module.name, signature) not in added:
                    added.add((module.name, signature))
                    there.append(replace(_numbered(example, seen), public_name=public_name))
    for example in unrun:
        by_path[example.path].append(_numbered(example, seen))
    examples = (
        example
        for target in targets
        for example in sorted(by_path[target.path], key=lambda e: e.line)
    )
    return [_promoted(example, attached) for example in examples if example not in filled]


def _promoted(example: Example, attached: dict[str, Skip | None]) -> Example:
    """A string that did not look like documentation runs after all, at its own lines, if an object carries it."""
    if example.skip != NOT_DOCUMENTATION:
        return example
    return replace(example, skip=attached.get(_signature(example), NOT_DOCUMENTATION))


def _is_importable(path: Path, examples: list[Example]) -> bool:
    is_module = format_of(path).is_module and path.suffix in format_of(path).suffixes
    broken = any(example.docstring is None for example in examples)
    return is_module and path.name not in _PROGRAMS and not broken


def _template_names(examples: list[Example]) -> list[str]:
    return [
        example.docstring.name
        for example in examples
        if example.skip == TEMPLATE and example.docstring
    ]


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _signature(example: Example) -> str:
    return _squeezed("\0".join(f"{step.source}\0{step.want}" for step in example.steps))


def _patterns(example: Example) -> list[re.Pattern[str]]:
    """They match the first line of each statement of a template, whatever its placeholders became."""
    assert example.docstring
    return [_pattern(example.docstring, step.code[0].row) for step in example.steps]


def _pattern(docstring: Docstring, row: int) -> re.Pattern[str]:
    line = docstring.lines[row]
    holes = (hole for hole in docstring.holes if line.start < hole.end and hole.start < line.end)
    edges = [
        line.start,
        *(min(max(edge, line.start), line.end) for hole in holes for edge in hole),
        line.end,
    ]
    fixed = (
        _squeezed(docstring.text[start:end])
        for start, end in zip(edges[::2], edges[1::2], strict=True)
    )
    return re.compile(
        ".{0,200}?".join(map(re.escape, fixed)) if len(edges) < 8 else re.escape(next(fixed))
    )


def _docstring(path: Path, name: str, text: str, template: Example | None) -> Docstring:
    """An imported text has no place of its own in the file, so all of it stands at its template's first prompt."""
    source = template.source if template else SourceFile(path, "")
    offset = source.line_starts[template.line - 1] if template else 0
    return Docstring(source, name, text, ((0, offset, offset),))


def _numbered(example: Example, seen: Counter[str]) -> Example:
    name = example.id.rpartition(":")[0]
    seen[name] += 1
    return replace(example, id=f"{name}:{seen[name] - 1}")


def _unimportable(path: Path, module: Module, reason: str, seen: Counter[str]) -> Example:
    problem = Finding.at(
        0, "invalid-syntax", f"cannot import {module.name} to read its docstrings: {reason}"
    )
    return Example(
        f"{module.name}:{seen[module.name]}",
        SourceFile(path, ""),
        module,
        1,
        1,
        problems=(problem,),
    )
