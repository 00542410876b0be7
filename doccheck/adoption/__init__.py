"""`doccheck init`: reads how a project runs its examples today, without importing anything, and writes settings."""

from __future__ import annotations

from pathlib import Path

from doccheck.adoption.code import tree_of
from doccheck.adoption.conftest import read_conftest, read_ignored_files
from doccheck.adoption.draft import Draft
from doccheck.adoption.fixtures import read_other_fixtures
from doccheck.adoption.options import read_options
from doccheck.adoption.runners import read_runner
from doccheck.adoption.sphinx import read_sphinx
from doccheck.collect.discover import walk
from doccheck.collect.modules import forget_folders
from doccheck.config import Settings

__all__ = ["Draft", "draft_for"]
# A conftest.py without any of these has nothing to do with examples.
_WORDS = ("octest", "DocTest", "collect_ignore", "autouse")
_PYTEST_PAGES = "test*.txt"


def draft_for(folder: Path) -> Draft:
    """The settings that carry the set-up of the project in a folder over. Raises UsageError if it cannot be read."""
    forget_folders()
    draft = Draft(folder)
    files = sorted(
        walk(folder, Settings(root=folder, include=(_PYTEST_PAGES,))),
        key=lambda file: (len(file.parts), file),
    )
    options = read_options(draft)
    trees = ((file, tree_of(file, draft, *_WORDS)) for file in files if file.name == "conftest.py")
    conftests = [(file, tree) for file, tree in trees if tree]
    for file, tree in conftests:
        read_conftest(file, tree, draft)
    if read_runner(options, draft):
        for file, tree in conftests:
            read_other_fixtures(file, tree, draft)
            read_ignored_files(file, tree, draft)
        if (
            draft.presets
            and not draft.runs_pages
            and any(file.match(_PYTEST_PAGES) for file in files)
        ):
            draft.set("include", [_PYTEST_PAGES], "pytest's default")
    for file in (file for file in files if file.name == "conf.py"):
        read_sphinx(file, draft)
    draft.settle_flags()
    return draft
