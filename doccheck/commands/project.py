"""What a command is given: a `Project` of files with their settings, and the call's `Request`.

The paths of a call are divided among projects, since each file belongs to its nearest settings.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from doccheck.collect.discover import Target, discover, is_checked, pattern_rule
from doccheck.collect.files import collect_file, listed_examples
from doccheck.collect.modules import forget_folders
from doccheck.config import SETTINGS_FILE, Settings
from doccheck.errors import UsageError
from doccheck.model import Example, ParsedFile
from doccheck.plugins import Registry
from doccheck.selection import Selection, named_examples, select, with_unique_ids
from doccheck.state.cache import read_history

if TYPE_CHECKING:
    from doccheck.lint.linter import Linter
    from doccheck.run.debugging import Console

Paths = Sequence["str | os.PathLike[str]"]
# Gives the settings that hold for a file or folder.
SettingsOf = Callable[[Path], Settings]


@dataclass(frozen=True)
class Project:
    """Files to check, and the settings that they share."""

    settings: Settings
    found: Sequence[Target] = ()

    @cached_property
    def targets(self) -> list[Target]:
        """The files to check. The other ones that were found are only listed."""
        return [target for target in self.found if not target.is_listed]

    @cached_property
    def registry(self) -> Registry:
        return Registry(self.settings)

    def linter(self, *, formatting: bool = False, migrating: bool = False) -> Linter:
        from doccheck.lint.linter import Linter

        rules = self.registry.rules
        return Linter(self.settings, rules, formatting=formatting, migrating=migrating)

    def examples(self, files: Iterable[ParsedFile] | None = None) -> list[Example]:
        """The examples that the targets name. Nothing is imported unless `import_docs` is set.

        Args:
            files: The targets' files, for a caller that has collected them already.
        """
        settings, targets = self.settings, self.targets
        if files is None:
            found = (collect_file(each.path, settings, data=each.content) for each in targets)
            files = filter(None, found)
        examples = [example for parsed in files for example in parsed.examples]
        if settings.import_docs:
            from doccheck.collect.imported import with_imported
            from doccheck.run.runner import Runner

            with Runner(settings) as runner:
                examples = with_imported(examples, targets, settings, runner.imported_docs)
        for target in self.found:
            examples += listed_examples(target.path, settings) if target.is_listed else []
        return named_examples(targets, list(with_unique_ids(examples, settings)))


@dataclass(frozen=True)
class Request:
    """What one call asks for besides its paths and settings. The names are those of the flags.

    Attributes:
        keywords: An expression over parts of ids and paths, as for `-k`.
        since: A git ref; only what a change since then can affect is run.
        changed: Whether an earlier pass is reused while nothing that it depended on has changed.
        write: Whether a rewrite goes to the disk.
        cov: The modules or paths whose coverage a run measures.
        debugger: Where a run opens a debugger at each failure.
    """

    keywords: str | None = None
    since: str | None = None
    last_failed: bool = False
    changed: bool = False
    exit_first: bool = False
    write_baseline: bool = False
    write: bool = True
    fix: bool = False
    unsafe_fixes: bool = False
    update: bool = False
    cov: Sequence[str] = ()
    debugger: Console | None = None

    def select(self, examples: Sequence[Example], settings: Settings) -> Selection:
        failed = read_history(settings).failed if self.last_failed else ()
        return select(examples, settings, keywords=self.keywords, since=self.since, failed=failed)

    def for_each(self, projects: Sequence[Project]) -> Iterator[tuple[Project, Request]]:
        """The projects in which to carry it out, each with what is asked of it."""
        if self.cov and len(projects) > 1:
            roots = ", ".join(str(project.settings.root) for project in projects)
            cause = f"each of these has its settings: {roots}"
            raise UsageError(f"--cov measures one project, and {cause}")
        if self.last_failed:
            failing = [project for project in projects if read_history(project.settings).failed]
            projects = failing or projects
        has_baseline = any(project.settings.baseline for project in projects)
        for project in projects:
            # Beside a project with a baseline, one without is checked as usual.
            has_none = has_baseline and not project.settings.baseline
            yield project, replace(self, write_baseline=False) if has_none else self


def find_projects(
    paths: Paths, settings_of: SettingsOf, *, to_write: bool = False
) -> list[Project]:
    """The files that `paths` stand for, each once, grouped by their settings.

    Where there is no file, the result is one project without targets.
    """
    given: dict[Path, list[str | os.PathLike[str]]] = defaultdict(list)
    for path in paths:
        given[settings_of(Path(path)).root].append(path)
    found: dict[Path, dict[Path, Target]] = defaultdict(dict)
    for names in given.values():
        for target in _search(names, settings_of(Path(names[0])), settings_of, to_write):
            targets = found[settings_of(target.path).root]
            # A whole file wins over a part of it.
            if target.path not in targets or not (target.only or target.is_listed):
                targets[target.path] = target
    groups = [list(targets.values()) for targets in found.values()]
    projects = [Project(settings_of(targets[0].path), targets) for targets in groups]
    return projects or [Project(settings_of(Path(*paths[:1])))]


def unsaved_project(path: Path, content: bytes | str, settings_of: SettingsOf) -> Project:
    """A project of one file whose content is standard input, or an editor's text.

    Neither the file nor its folder has to exist. There is no target if the settings leave it out.
    """
    folders = Path(os.path.abspath(path)).parents
    settings = settings_of(next(filter(os.path.isdir, folders)))
    forget_folders()
    return Project(settings, [Target(path, content=content)] if is_checked(path, settings) else [])


def find_targets(
    paths: Paths, settings: Settings, *, to_write: bool = False, also: tuple[str, ...] = ()
) -> list[Target]:
    """The files that `paths` stand for under these settings alone."""
    has_own_python = settings.python or settings.use_venv
    search_path = partial(_search_path, settings) if has_own_python else None
    return discover(paths, settings, search_path, to_write=to_write, also=also)


def _search_path(settings: Settings) -> Sequence[str]:
    """Where the interpreter that runs the examples looks for modules."""
    from doccheck.run.runner import Runner

    with Runner(settings) as runner:
        return runner.search_path()


def _search(
    paths: Paths, settings: Settings, settings_of: SettingsOf, to_write: bool
) -> list[Target]:
    """A folder with settings of its own is searched by those, less what the outer ones exclude."""
    targets, inner_roots = [], []
    for target in find_targets(paths, settings, to_write=to_write, also=(SETTINGS_FILE,)):
        if target.path.name != SETTINGS_FILE:
            targets.append(target)
        elif settings_of(target.path).root == target.path.absolute().parent != settings.root:
            inner_roots.append(target.path.parent)
    is_excluded = pattern_rule(settings.root, settings.exclude)
    # The outermost comes last, so its search replaces those of the folders within it.
    for root in sorted(inner_roots, reverse=True):
        targets = [target for target in targets if not target.path.is_relative_to(root)]
        inner = _search([root], settings_of(root), settings_of, to_write)
        targets += [target for target in inner if not is_excluded(os.path.abspath(target.path))]
    return targets
