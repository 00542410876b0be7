"""The ids of examples, and the PATH arguments that name a part of a file."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from doccheck.collect.discover import Target
from doccheck.collect.files import collect_file
from doccheck.collect.folders import walk
from doccheck.collect.modules import module_of
from doccheck.config import Settings
from doccheck.errors import UsageError, did_you_mean
from doccheck.model import Example, Finding, Module, ParsedFile

# Outside a repository the working folder may be a whole disk, so the search for namesakes has to end somewhere.
_MOST_FILES_SEARCHED = 50_000


def named_examples(targets: Sequence[Target], examples: Sequence[Example]) -> list[Example]:
    """Of all examples in the targets' files, those that are asked for."""
    narrowed = {target.path: target.only for target in targets if target.only}
    for path, names in narrowed.items():
        _check_names(path, names, [example for example in examples if example.path == path])
    return [
        one for one in examples if any(_names(name, one) for name in narrowed.get(one.path, [""]))
    ]


def named_findings(
    parsed: ParsedFile, findings: Sequence[Finding], names: Sequence[str]
) -> list[Finding]:
    """Those in the docstrings that `names` stand for. No name stands for the whole file."""
    if not names or parsed.problem:
        return list(findings)
    return [
        one for one in findings if any(_holds(name, parsed.module, one.owner) for name in names)
    ]


def check_static_names(
    parsed: ParsedFile, findings: Sequence[Finding], names: Sequence[str]
) -> None:
    """Lint and format also take the name of something whose docstring has no example that can run."""
    owners = [*(one.docstring.name for one in parsed.docstrings), *(one.owner for one in findings)]
    unknown = [
        n for n in names if ":" in n or not any(_holds(n, parsed.module, owner) for owner in owners)
    ]
    _check_names(parsed.source.path, unknown, parsed.examples)


def _check_names(path: Path, names: Iterable[str], examples: Sequence[Example]) -> None:
    for name in names:
        if not any(_names(name, example) for example in examples):
            raise UsageError(
                f"{name}: no such example in {path}{did_you_mean(name, (one.id for one in examples))}"
            )


def _names(name: str, example: Example) -> bool:
    """Whether `name` is the example's id, or the name of something that holds it, with or without the module."""
    if not name or example.docstring is None:  # A file's own error stands for whatever is in it.
        return True
    full = example.id.rpartition("::")[2]
    return any(f"{one}:".startswith((f"{name}:", f"{name}.")) for one in (full, example.short_name))


def _holds(name: str, module: Module, owner: str) -> bool:
    prefix = f"{name.rpartition(':')[0] or name}."
    return f"{module.name}.{owner}.".startswith(prefix) or f"{owner}.".startswith(prefix)


def with_unique_ids(examples: Iterable[Example], settings: Settings) -> Iterator[Example]:
    """Puts the path before each id that an earlier file has too, as two files named `conftest.py` or `README.md` do.

    The earlier file need not be among those that were asked for, so an id does not depend on the paths given.
    """
    namesakes, taken = _Namesakes(settings), set[str]()
    for example in examples:
        is_taken = example.id in taken or example.id in namesakes.ids_before(
            example.path, example.module
        )
        taken.add("" if is_taken else example.id)
        yield (
            replace(example, id=f"{example.path.as_posix()}::{example.id}") if is_taken else example
        )


class _Namesakes:
    """Finds the files of a repository, or else of the working folder, that have the same module name."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.ids_before = cache(self._find_ids_before)
        self._top, self._files = cache(self._find_top), cache(self._list_files)

    def _find_ids_before(self, path: Path, module: Module) -> set[str]:
        file = Path(os.path.abspath(path))
        top = self._top(file.parent)
        if top is None:
            return set()
        # A file at the top or in its `src` comes first, so that a stray copy, as in `build`, never takes its ids.
        root = next((root for root in module.roots if file.is_relative_to(root)), file.parent)
        name = file.relative_to(root) if module.is_importable else module.name
        others = [other for other in (top / name, top / "src" / name) if os.path.isfile(other)]
        if file not in others:
            others += self._files(top).get(_last_name(file), [])
        ids: set[str] = set()
        for other in others[: others.index(file)] if file in others else others:
            is_namesake = module_of(
                other, self._settings
            ).name == module.name and not os.path.samefile(other, file)
            if is_namesake and (parsed := collect_file(other, self._settings)):
                ids.update(example.id for example in parsed.examples)
        return ids

    def _find_top(self, folder: Path) -> Path | None:
        if any(part in ("site-packages", "dist-packages") for part in folder.parts):
            return None
        repository = next(
            (above for above in (folder, *folder.parents) if os.path.exists(above / ".git")), None
        )
        return repository or (Path.cwd() if folder.is_relative_to(Path.cwd()) else None)

    def _list_files(self, top: Path) -> dict[tuple[str, ...], list[Path]]:
        files = defaultdict(list)
        for _, file in zip(range(_MOST_FILES_SEARCHED), walk(top, self._settings), strict=False):
            files[_last_name(file)].append(file)
        return files


def _last_name(file: Path) -> tuple[str, ...]:
    """The end of a path that two files must share to have the same module name."""
    return file.parts[-2:] if file.stem == "__init__" else file.parts[-1:]
