"""From PATH arguments to the examples that they name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from doccheck.collect.discover import EXTENSION_SUFFIXES, Target, discover
from doccheck.collect.files import PROMPTS, collect_file
from doccheck.errors import UsageError, did_you_mean
from doccheck.model import Example, ParsedFile
from doccheck.settings import Settings, load_settings

Paths = Iterable["str | os.PathLike[str]"]


def find_examples(paths: Paths, settings: Settings | None = None) -> list[Example]:
    """The examples in files, folders, modules or example ids. Nothing is imported unless `import_docs` is set.

    Raises:
        UsageError: A path names nothing.

    Example:
        >>> [example.id for example in find_examples(["doccheck.errors"])]
        ['doccheck.errors.nearest:0']
    """
    paths = as_list(paths)
    settings = settings or load_settings(paths)
    targets = find_targets(paths, settings)
    return examples_of(targets, collect(targets, settings), settings)


def as_list(paths: Paths) -> list[str | os.PathLike[str]]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def find_targets(paths: Paths, settings: Settings) -> list[Target]:
    """The files that `paths` stand for. Module names are looked up in the interpreter that will run the examples."""

    def search_path() -> Sequence[str]:
        from doccheck.run.runner import Runner

        with Runner(settings) as runner:
            return runner.search_path()

    return discover(paths, settings, search_path if settings.python or settings.use_venv else None)


def collect(
    targets: Iterable[Target], settings: Settings, marker: re.Pattern[str] = PROMPTS, *, keep_tree: bool = False
) -> Iterator[ParsedFile]:
    for target in targets:
        if target.path.suffix not in EXTENSION_SUFFIXES:
            parsed = collect_file(target.path, settings, marker, keep_tree=keep_tree)
            if parsed:
                yield parsed


def examples_of(targets: Sequence[Target], files: Iterable[ParsedFile], settings: Settings) -> list[Example]:
    return choose_examples(targets, [example for file in files for example in file.examples], settings)


def choose_examples(targets: Sequence[Target], examples: list[Example], settings: Settings) -> list[Example]:
    """Of all examples in the targets' files, those that are asked for, with ids that differ."""
    if settings.import_docs:
        from doccheck.api.imported import with_imported

        examples = with_imported(examples, targets, settings)
    narrowed = {target.path: target.only for target in targets if target.only}
    for path, names in narrowed.items():
        there = [example for example in examples if example.path == path]
        for name in names:
            if not any(_is_named(example, name) for example in there):
                hint = did_you_mean(name, (example.id for example in there))
                raise UsageError(f"{name}: no such example in {path}{hint}")
    wanted = (e for e in examples if e.path not in narrowed or any(_is_named(e, name) for name in narrowed[e.path]))
    return list(_with_unique_ids(wanted))


def _is_named(example: Example, name: str) -> bool:
    """Whether `name` is the example's id, or the name of something that holds it, with or without the module."""
    if example.docstring is None:
        return True  # The file's own error, which stands for whatever is in it.
    full = (f"{example.id}:", f"{example.id.removeprefix(f'{example.module.name}.')}:")
    return any(spelling.startswith((f"{name}:", f"{name}.")) for spelling in full)


def _with_unique_ids(examples: Iterable[Example]) -> Iterator[Example]:
    """Two files can have one module name, as conftest.py does. The later one's ids get its path in front."""
    taken: set[str] = set()
    for example in examples:
        yield replace(example, id=f"{example.path.as_posix()}::{example.id}") if example.id in taken else example
        taken.add(example.id)
