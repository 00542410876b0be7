"""Asks git what has changed, and follows imports to the files that a change can affect."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path

from doccheck.collect.modules import module_of
from doccheck.collect.source import UnreadableError, read_bytes
from doccheck.errors import UsageError
from doccheck.git import GitError, git, listed_by
from doccheck.settings import Settings

# A pattern, not a syntax tree: the imports inside examples count too, and so do those of a file that does not parse.
_IMPORT = re.compile(
    r"(?:^|[;:])[ \t]*(?:(?:>>>|\.\.\.)[ \t]+)?(?:from[ \t]+([\w.]+)[ \t]+)?import[ \t]*(\([^)]*|(?:\\\r?\n|[^\n#;])+)",
    re.MULTILINE,
)
_NAME = re.compile(r"(?:^|[,(])(?:\s|\\|\.\.\.|#[^\n]*)*([\w.*]+)")


def affected_files(ref: str, files: Collection[Path], settings: Settings) -> set[Path]:
    """Those of `files` that changed since the work left `ref`, or that import a changed file, directly or not."""
    try:
        start = os.path.commonpath([Path(os.path.abspath(file)).parent for file in files]) if files else "."
        top = Path(git(Path(start), "rev-parse", "--show-toplevel").strip())
        base = git(top, "merge-base", "--end-of-options", ref, "HEAD").strip()
    except GitError as error:
        raise UsageError(f"--since {ref}: {error} (a shallow clone needs the history fetched)") from None
    untracked = _listed(top, "ls-files", "--others", "--exclude-standard")
    changed = _listed(top, "diff", "--name-only", "--no-renames", base) | untracked
    real = {file: Path(os.path.realpath(file)) for file in files}
    if Path(os.path.realpath(settings.root), "pyproject.toml") in changed:
        return set(files)
    python = {file for file in _listed(top, "ls-files") | changed if file.suffix == ".py"}
    importers = _importers(python, set(real.values()), changed, settings)
    affected, stack = set(changed), list(changed)
    while stack:
        new = importers[stack.pop()] - affected
        affected |= new
        stack += new
    return {file for file in files if real[file] in affected}


def _listed(top: Path, *words: str) -> set[Path]:
    return {top / name for name in listed_by(top, *words)}


def _importers(python: set[Path], checked: set[Path], changed: set[Path], settings: Settings) -> dict[Path, set[Path]]:
    names = {file: module_of(file, settings).name for file in python}
    files_named = defaultdict(set)
    for file, name in names.items():
        files_named[name].add(file)
    importers = defaultdict(set)
    for file in python | checked:
        package = names.get(file, "") if file.name == "__init__.py" else names.get(file, "").rpartition(".")[0]
        own = [names[file]] if file in names else []
        for name in [*own, *_imported_names(file, package, settings.setup)]:
            while name:
                neighbour = {file.with_name(f"{name}.py")} & python
                if targets := files_named[name] | neighbour:
                    break
                name = name.rpartition(".")[0]
            else:
                continue
            # The packages above a module run first, but depend on far more than it does: only their own change counts.
            while name := name.rpartition(".")[0]:
                targets |= files_named[name] & changed
            for target in targets:
                importers[target].add(file)
    return importers


def _imported_names(file: Path, package: str, setup: str) -> Iterator[str]:
    try:
        text = read_bytes(file).decode("utf-8-sig", errors="replace")
    except UnreadableError:
        return
    for origin, members in _IMPORT.findall(f"{text}\n{setup}" if ">>>" in text else text):
        if level := len(origin) - len(origin.lstrip(".")):
            parts = package.split(".")
            origin = ".".join(filter(None, [*parts[: len(parts) - level + 1], origin.lstrip(".")]))
        yield from (f"{origin}.{name}" if origin else name for name in _NAME.findall(members))
