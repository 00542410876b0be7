"""Where a command's report goes."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from doccheck.errors import UsageError
from doccheck.report import json_format
from doccheck.report.record import ExampleRecord, Report
from doccheck.report.terminal import Terminal
from doccheck.settings import Settings

_REPORT_FILES = {
    "json": ((".json",), b'{"version": 1, "'),
    "html": ((".html", ".htm"), b"<title>doccheck report</title>"),
}


class Output:
    """`terminal` takes what is meant for people. It is standard error where standard output is for a program."""

    def __init__(self, arguments: argparse.Namespace, settings: Settings) -> None:
        self._files: dict[str, Path] = {
            kind: path for kind in ("json", "html", "summary") if (path := getattr(arguments, kind, None))
        }
        self._root = settings.root
        self.format = settings.output_format if hasattr(arguments, "output_format") else "full"
        if str(self._files.get("json")) == "-":
            self.format = "json"
            del self._files["json"]
        self.verbose: bool = getattr(arguments, "verbose", False)
        self.terminal = Terminal(sys.stderr if self.format in ("json", "junit") else sys.stdout)
        for kind, path in self._files.items():
            check_writable(kind, path)

    @property
    def shows_frames(self) -> bool:
        """Whether findings get their code frame and evidence, or one line each."""
        return self.format in ("full", "github")

    def publish(self, report: Report, results: Sequence[ExampleRecord] | None = None) -> None:
        """Writes the report in every format asked for. `results` are the single jobs' ones behind a merged report."""
        if report.examples and not report.commit and (self.format == "json" or "json" in self._files):
            from doccheck.git import current_commit

            report = replace(report, commit=current_commit(self._root))
        for kind, path in self._files.items():
            try:
                with path.open("a" if kind == "summary" else "w", encoding="utf-8") as file:
                    file.write(_rendered(kind, report, results))
            except OSError as error:
                raise UsageError(f"--{kind} {path}: cannot be written: {error.strerror}") from None
        if self.format in ("json", "junit", "github"):
            Terminal().raw(_rendered(self.format, report, results))


def check_writable(kind: str, path: Path) -> None:
    """Before the run, so that a mistyped folder does not cost its results."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not (os.access(path, os.W_OK) or (path.parent.is_dir() and os.access(path.parent, os.W_OK))):
        raise UsageError(f"--{kind} {path}: cannot be written there")
    # A flag without its value takes the first PATH for one.
    if path.is_file() and not _may_replace(kind, path):
        raise UsageError(f"--{kind} {path}: that would overwrite a file that is no such report; choose another name")


def _may_replace(kind: str, path: Path) -> bool:
    """Whether the file's suffix or its first bytes say that it is a report of this kind, or it is empty."""
    if kind == "summary":
        # A summary is appended, so it destroys nothing. Its file is shared with other steps and may have any name.
        return path.suffix.lower() not in (".py", ".pyi", ".rst", ".toml")
    suffixes, signature = _REPORT_FILES[kind]
    with path.open("rb") as file:
        head = file.read(1024)
    return path.suffix.lower() in suffixes or signature in head or not head.strip()


def _rendered(kind: str, report: Report, results: Sequence[ExampleRecord] | None) -> str:
    if kind == "json":
        return json_format.render(report)
    from doccheck.report import ci_formats, html_format

    if kind == "html":
        return html_format.render(report, report.examples if results is None else results)
    return {"github": ci_formats.github, "junit": ci_formats.junit, "summary": ci_formats.markdown}[kind](report)
