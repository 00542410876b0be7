"""`doccheck init`."""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path

from doccheck.adoption import draft_for
from doccheck.adoption.writing import appended, has_settings, save
from doccheck.cli import exit_codes
from doccheck.config import Settings
from doccheck.report.rewrites import Verbs, show_rewrite
from doccheck.report.terminal import Terminal

_FILE = Path("pyproject.toml")
_NEXT_STEPS = """\
For .pre-commit-config.yaml, with the URL and the commit that you get doccheck from:

  - repo: URL
    rev: COMMIT
    hooks:
      - id: doccheck-lint
      - id: doccheck-changed

For CI, and to try now:

  doccheck run{paths}

To accept what fails today, add `--baseline doccheck-baseline.json`, the first time with `--write-baseline`."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--diff",
        action="store_true",
        help="write nothing, show the change, and exit 1 if there is one",
    )


def main(arguments: argparse.Namespace, settings: Settings) -> int:
    terminal = Terminal(sys.stderr if arguments.diff else None)
    if has_settings(_FILE):
        terminal.line(f"{_FILE} has [tool.doccheck] already, so it is left as it is")
        return 0
    draft = draft_for(Path.cwd())
    rewrite = appended(_FILE, draft.text())
    if arguments.diff:
        show_rewrite(terminal, rewrite, Verbs("extend", "extended"), diff=True, verbose=False)
        return exit_codes.FINDINGS
    save(rewrite)
    terminal.line(("added to ", "green"), f"{_FILE}:")
    terminal.line()
    for line in draft.text().splitlines():
        terminal.line((line and f"  {line}", "dim" if line.startswith("#") else ""))
    terminal.line()
    if not draft.values:
        terminal.line(
            "Nothing here asks for other settings than the defaults, which are xdoctest's dialect."
        )
        terminal.line(
            'If your examples are written for doctest or pytest, add `preset = "doctest"`.'
        )
        terminal.line()
    for line in _NEXT_STEPS.format(
        paths="".join(f" {shlex.quote(path)}" for path in draft.paths)
    ).splitlines():
        terminal.line((line, "bold" if line.startswith(" ") else ""))
    return 0
