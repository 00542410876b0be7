"""Asks git what has changed, and works out which examples that can affect."""

from __future__ import annotations

import ast
import contextlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from doccheck.changed.fingerprints import Change, fingerprint
from doccheck.collect.files import UnreadableError, read_bytes
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.formats import FORMATS
from doccheck.git import GitError, git, listed_by
from doccheck.model import Example
from doccheck.selection.imports import ImportGraph
from doccheck.syntax.parsing import parse_python


class Affected(NamedTuple):
    """`why_all` names the change for which there is no telling what it affects."""

    examples: Sequence[Example]
    why_all: str = ""


def affected(ref: str, examples: Sequence[Example], settings: Settings) -> Affected:
    """The examples whose file has changed since the work left `ref`, or that can import changed code."""
    real = {path: Path(os.path.realpath(path)) for path in {example.path for example in examples}}
    by_file = defaultdict(list)
    for example in examples:
        by_file[real[example.path]].append(example)
    try:
        start = os.path.commonpath([file.parent for file in by_file]) if by_file else "."
        top = Path(git(Path(start), "rev-parse", "--show-toplevel").strip())
        base = git(top, "merge-base", "--end-of-options", ref, "HEAD").strip()
    except GitError as error:
        raise UsageError(
            f"--since {ref}: {error} (a shallow clone needs the history fetched)"
        ) from None
    changed = _listed(top, "diff", "--name-only", "--no-renames", "--ignore-submodules=none", base)
    changed |= _listed(top, "ls-files", "--others", "--exclude-standard")
    changed = {file for file in changed if "__pycache__" not in file.parts}
    known = _listed(top, "ls-files", "--recurse-submodules") | changed
    if unknown := [file for file in changed if file.suffix != ".py" and not _is_page(file)]:
        return Affected(
            examples, f"{min(unknown).relative_to(top).as_posix()} may affect any example"
        )
    # Under `import-docs` a docstring may be copied into that of another module.
    code = {
        one
        for one in changed
        if one.suffix == ".py" and (settings.import_docs or _code_differs(top, base, one))
    }
    chosen = {file for file in by_file if file in changed or file not in known}
    if code:
        graph = ImportGraph({file for file in known if file.suffix == ".py"}, code, settings)
        for_all = [
            settings.setup,
            *settings.probes.values(),
            *(f"import {name}" for name in settings.plugins),
        ]
        for file in by_file.keys() - chosen:
            sources = [
                *for_all,
                *(step.source for example in by_file[file] for step in example.steps),
            ]
            chosen |= {file} if graph.reaches_change(file, _parsed(sources)) else set()
    return Affected([example for example in examples if real[example.path] in chosen])


def _listed(top: Path, *words: str) -> set[Path]:
    return {top / name for name in listed_by(top, *words)}


def _is_page(file: Path) -> bool:
    """Whether it is documentation, which only its own examples depend on. Inside a package it may be data."""
    has_suffix = any(
        file.suffix.lower() in known.suffixes for known in FORMATS if not known.is_module
    )
    return has_suffix and not any(os.path.isfile(folder / "__init__.py") for folder in file.parents)


def _code_differs(top: Path, base: str, file: Path) -> bool:
    with contextlib.suppress(GitError, UnreadableError):  # It is new, or it is gone.
        old = fingerprint(
            os.fsencode(git(top, "cat-file", "blob", f"{base}:{file.relative_to(top).as_posix()}"))
        )
        new = fingerprint(read_bytes(file))
        return not old or not new or old.change_to(new) is Change.CODE
    return True


def _parsed(sources: Iterable[str]) -> Iterator[ast.AST]:
    for source in sources:
        with contextlib.suppress(SyntaxError):  # What does not parse imports nothing.
            yield parse_python(source)
