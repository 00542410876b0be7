"""`--import-docs`: the examples that exist only once a module has been imported."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from doccheck.collect.discover import Target
from doccheck.collect.examples import parse_docstring
from doccheck.collect.modules import module_of
from doccheck.collect.opt_outs import with_skip_setting
from doccheck.config import Settings
from doccheck.formats import format_of
from doccheck.formats.blocks import markup_of
from doccheck.model import (
    NO_PROMPTS,
    NOT_DOCUMENTATION,
    TEMPLATE,
    Docstring,
    Example,
    Finding,
    Module,
    Skip,
    SourceFile,
    Span,
)

_PROGRAMS = ("__main__.py", "conftest.py", "setup.py")
# Takes modules, each with its file and the names of its templates. For each it gives an error, or
# by name its docstrings with the public names of their objects.
_Importer = Callable[
    [Sequence[tuple[Module, str, list[str]]]], list[dict[str, tuple[str, str]] | str]
]


def with_imported(
    static: list[Example], targets: Sequence[Target], settings: Settings, importer: _Importer
) -> list[Example]:
    """`static` with its templates filled in, and with the examples that no source spells out."""
    merger = _Merger(static, settings)
    modules = {
        target.path: module_of(target.path, settings)
        for target in targets
        if _is_importable(target.path, merger.by_path[target.path])
    }
    requests = [
        (module, os.path.abspath(path), _template_names(merger.by_path[path]))
        for path, module in modules.items()
    ]
    for (path, module), answer in zip(modules.items(), importer(requests), strict=True):
        if not isinstance(answer, str):
            for name, (text, public_name) in answer.items():
                merger.add_docstring(path, module, name, text, public_name)
        elif not isinstance(answer, Skip):  # A module that skips itself has not failed.
            merger.add_failure(path, module, answer)
    return [example for target in targets for example in merger.examples_in(target.path)]


class _Merger:
    """Joins the examples of imported docstrings with those that the source shows."""

    def __init__(self, static: list[Example], settings: Settings) -> None:
        self._settings = settings
        self.by_path: defaultdict[Path, list[Example]] = defaultdict(list)
        for example in static:
            self.by_path[example.path].append(example)
        self._templates = {found: [*_patterns(found)] for found in static if found.skip == TEMPLATE}
        complete = [example for example in static if example.skip not in (TEMPLATE, NO_PROMPTS)]
        self._known = set(map(_signature, complete))
        self._counts = Counter(example.id.rpartition(":")[0] for example in complete)
        self._filled: set[Example] = set()  # The templates that an imported text came from.
        self._texts: set[str] = set()
        self._added: set[tuple[str, str]] = set()  # The module and signature of each new example.
        self._imported: dict[str, Skip | None] = {}  # Why each signature is skipped, if it is.

    def add_docstring(
        self, path: Path, module: Module, name: str, text: str, public_name: str
    ) -> None:
        if text in self._texts:
            return  # Another module exports the same object.
        self._texts.add(text)
        squeezed = _squeezed(text)
        templates = [
            template
            for template, patterns in self._templates.items()
            if all(pattern.search(squeezed) for pattern in patterns)
        ]
        docstring = _docstring(path, name, text, templates)
        markup = markup_of(docstring, self._settings)
        parsed = parse_docstring(docstring, markup, module, self._settings, Counter())
        for example in parsed.examples:
            signature = _signature(example)
            self._imported[signature] = example.skip
            if signature in self._known:
                continue
            self._filled.update(templates)
            # Docstrings that differ only in their prose have the same example.
            if (module.name, signature) not in self._added:
                self._added.add((module.name, signature))
                new_id = self._next_id(example.id.rpartition(":")[0])
                self.by_path[path].append(replace(example, id=new_id, public_name=public_name))

    def add_failure(self, path: Path, module: Module, reason: str) -> None:
        message = f"cannot import {module.name} to read its docstrings: {reason}"
        problems = (Finding.at(0, "invalid-syntax", message),)
        example = Example(
            self._next_id(module.name), SourceFile(path, ""), module, 1, 1, problems=problems
        )
        self.by_path[path].append(with_skip_setting(example, self._settings))

    def examples_in(self, path: Path) -> Iterator[Example]:
        for example in sorted(self.by_path[path], key=lambda example: example.line):
            if example.skip == NOT_DOCUMENTATION:
                # Such a string runs after all, at its own lines, if an object carries it.
                yield replace(example, skip=self._imported.get(_signature(example), example.skip))
            elif example not in self._filled:
                yield example

    def _next_id(self, name: str) -> str:
        self._counts[name] += 1
        return f"{name}:{self._counts[name] - 1}"


def _is_importable(path: Path, examples: list[Example]) -> bool:
    is_module = format_of(path).is_module and path.suffix in format_of(path).suffixes
    is_broken = any(example.docstring is None for example in examples)
    return is_module and path.name not in _PROGRAMS and not is_broken


def _template_names(examples: list[Example]) -> list[str]:
    templates = (example.docstring for example in examples if example.skip == TEMPLATE)
    return [docstring.name for docstring in templates if docstring]


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _signature(example: Example) -> str:
    """What two copies of an example have in common, wherever they stand."""
    return _squeezed("\0".join(f"{step.source}\0{step.want}" for step in example.steps))


def _patterns(template: Example) -> Iterator[re.Pattern[str]]:
    """They match the first line of each statement, whatever its placeholders have become."""
    docstring = template.docstring
    assert docstring
    for line in (docstring.lines[step.row] for step in template.steps):
        holes = [
            hole for hole in docstring.holes if line.start < hole.end and hole.start < line.end
        ]
        around = pairwise([Span(line.start, line.start), *holes, Span(line.end, line.end)])
        fixed = [docstring.text[left.end : right.start] for left, right in around]
        # Many wildcards would make the search slow, so then the start of the line has to do.
        parts = fixed if len(fixed) <= 3 else fixed[:1]
        yield re.compile(".{0,200}?".join(re.escape(_squeezed(part)) for part in parts))


def _docstring(path: Path, name: str, text: str, templates: list[Example]) -> Docstring:
    """An imported text has no place in the file, so all of it stands at its template's prompt."""
    here = [template for template in templates if template.path == path]
    if not here:
        return Docstring(SourceFile(path, ""), name, text, ((0, 0, 0),))
    named = (found for found in here if found.docstring and found.docstring.name == name)
    template = next(named, here[0])
    offset = template.source.line_starts[template.line - 1]
    return Docstring(template.source, name, text, ((0, offset, offset),))
