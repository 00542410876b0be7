"""The ids of examples, and the PATH arguments that name a part of a file."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import islice, takewhile
from pathlib import Path

from doccheck.collect.discover import Target
from doccheck.collect.files import collect_file
from doccheck.collect.folders import walk
from doccheck.collect.modules import module_of
from doccheck.config import Settings
from doccheck.errors import UsageError, did_you_mean
from doccheck.model import Example, Finding, Module, ParsedFile
from doccheck.worker.origins import is_installed

# Outside a repository the working folder may be a whole disk, so the search has to end somewhere.
_MOST_FILES_SEARCHED = 50_000


def named_examples(targets: Sequence[Target], examples: Sequence[Example]) -> list[Example]:
    """Of all examples in the targets' files, those that are asked for."""
    narrowed = {target.path: target.only for target in targets if target.only}
    for path, names in narrowed.items():
        _check_names(path, names, [example for example in examples if example.path == path])
    return [
        example
        for example in examples
        if any(_names_example(name, example) for name in narrowed.get(example.path, [""]))
    ]


def named_findings(
    parsed: ParsedFile, findings: Sequence[Finding], names: Sequence[str]
) -> list[Finding]:
    """Those in the docstrings that `names` stand for. No name stands for the whole file."""
    if not names or parsed.problem:
        return list(findings)
    return [
        finding
        for finding in findings
        if any(_names_owner(name, parsed.module, finding.owner) for name in names)
    ]


def check_static_names(
    parsed: ParsedFile, findings: Sequence[Finding], names: Sequence[str]
) -> None:
    """Lint and format also take the name of something that has no example that can run."""
    owners = [documented.docstring.name for documented in parsed.docstrings]
    owners += [finding.owner for finding in findings]
    for name in names:
        if ":" in name or not any(_names_owner(name, parsed.module, owner) for owner in owners):
            _check_names(parsed.source.path, [name], parsed.examples)


def _check_names(path: Path, names: Iterable[str], examples: Sequence[Example]) -> None:
    for name in names:
        if not any(_names_example(name, example) for example in examples):
            hint = did_you_mean(name, (example.id for example in examples))
            raise UsageError(f"{name}: no such example in {path}{hint}")


def _names_example(name: str, example: Example) -> bool:
    """Whether `name` is its id or that of something that holds it, with or without the module."""
    if not name or example.docstring is None:  # A file's own error stands for whatever is in it.
        return True
    spellings = example.id.rpartition("::")[2], example.short_name
    return any(f"{spelling}:".startswith((f"{name}:", f"{name}.")) for spelling in spellings)


def _names_owner(name: str, module: Module, owner: str) -> bool:
    prefix = f"{name.rpartition(':')[0] or name}."
    return f"{module.name}.{owner}.".startswith(prefix) or f"{owner}.".startswith(prefix)


def with_unique_ids(examples: Iterable[Example], settings: Settings) -> Iterator[Example]:
    """Puts the path before each id that an earlier file has too, as two `conftest.py` would.

    The earlier file need not be among those asked for, so an id does not depend on the paths given.
    """
    namesakes, taken = _Namesakes(settings), set[str]()
    for example in examples:
        if example.id in taken or example.id in namesakes.ids_before(example.path, example.module):
            yield replace(example, id=f"{example.path.as_posix()}::{example.id}")
        else:
            taken.add(example.id)
            yield example


class _Namesakes:
    """Finds the files with the same module name in a repository, or else in the working folder."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.ids_before = cache(self._find_ids_before)
        self._top, self._files = cache(_top_folder), cache(self._list_files)

    def _find_ids_before(self, path: Path, module: Module) -> set[str]:
        file = Path(os.path.abspath(path))
        if (top := self._top(file.parent)) is None:
            return set()
        # A file at the top or in `src` comes first, so that a copy in `build` never takes its ids.
        root = next(filter(file.is_relative_to, module.roots), file.parent)
        name = file.relative_to(root) if module.is_importable else module.name
        candidates = list(filter(os.path.isfile, (top / name, top / "src" / name)))
        if file not in candidates:
            candidates += self._files(top).get(_last_name(file), [])
        ids: set[str] = set()
        for other in takewhile(file.__ne__, candidates):
            is_namesake = module_of(other, self._settings).name == module.name
            if is_namesake and not other.samefile(file):
                parsed = collect_file(other, self._settings)
                ids.update(example.id for example in (parsed.examples if parsed else ()))
        return ids

    def _list_files(self, top: Path) -> dict[tuple[str, ...], list[Path]]:
        files = defaultdict(list)
        for file in islice(walk(top, self._settings), _MOST_FILES_SEARCHED):
            files[_last_name(file)].append(file)
        return files


def _top_folder(folder: Path) -> Path | None:
    if is_installed(str(folder)):
        return None
    for above in (folder, *folder.parents):
        if os.path.exists(above / ".git"):
            return above
    return Path.cwd() if folder.is_relative_to(Path.cwd()) else None


def _last_name(file: Path) -> tuple[str, ...]:
    """The end of a path that two files must share to have the same module name."""
    return file.parts[-2:] if file.stem == "__init__" else file.parts[-1:]
