"""Lets the commands work on text that is not on disk: standard input, or an editor's buffer."""

from __future__ import annotations

import os
from pathlib import Path

from doccheck.collect.discover import Target, is_checked
from doccheck.collect.modules import forget_folders
from doccheck.commands.project import Project
from doccheck.config import Settings
from doccheck.model import Finding, ParsedFile, Rewrite


def existing_folder(path: Path) -> Path:
    """The folder whose settings hold for a file, even if neither has been created yet."""
    return next(folder for folder in Path(os.path.abspath(path)).parents if os.path.isdir(folder))


def project_of(path: Path, content: bytes | str, settings: Settings) -> Project:
    """A project of one file with this content. It has no target if the settings leave it out."""
    forget_folders()
    return Project(settings, [Target(path, content=content)] if is_checked(path, settings) else [])


def fixed(project: Project, *, formatting: bool, unsafe: bool = False) -> Rewrite | None:
    """The project's one file after `format`, or else after `lint --fix`. Nothing is written."""
    from doccheck.fix.draft import fix_all  # A call that only lints must start quickly.

    linter = project.linter(formatting=formatting)

    def find(parsed: ParsedFile) -> list[Finding]:
        return [found for found in linter.findings(parsed) if formatting or linter.reports(found)]

    parsed = linter.collect(project.targets[0]) if project.targets else None
    return fix_all(parsed, find, project.settings, unsafe=unsafe).rewrite() if parsed else None
