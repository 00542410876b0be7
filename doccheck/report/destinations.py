"""Where a command's report goes."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from doccheck.errors import UsageError
from doccheck.git import current_commit
from doccheck.report.terminal import Terminal
from doccheck.state import report_json
from doccheck.state.report import ExampleRecord, Report

# For each kind of report, the suffixes that say that a file is one, and some text that each has near its start.
_SIGNS = {
    "json": ((".json",), b'{"version": 1, "doccheck": '),
    "html": ((".html", ".htm"), b"<title>doccheck report</title>"),
}


class Destinations:
    """The files and the format that were asked for. Making one checks the files, so that a slip does not cost a run.

    Attributes:
        terminal: Takes what is meant for people. It is standard error where standard output is for a program.
    """

    def __init__(self, output_format: str, files: Mapping[str, Path], root: Path) -> None:
        self.format, self._files, self._root = output_format, dict(files), root
        if str(files.get("json")) == "-":
            self.format = "json"
            del self._files["json"]
        self.terminal = Terminal(sys.stderr if self.format in ("json", "junit") else sys.stdout)
        for kind, path in self._files.items():
            check_writable(kind, path)

    def make_room_for(self, text: str) -> None:
        """Moves what is meant for people to standard error, which leaves standard output to a patch or a file."""
        if self.format in ("json", "junit"):
            raise UsageError(
                f"{text} and the {self.format} report would both go to standard output; use --json FILE"
            )
        self.terminal = Terminal(sys.stderr)

    def publish(self, report: Report, results: Sequence[ExampleRecord] | None = None) -> None:
        """Writes the report in every format asked for. `results` are the single jobs' ones behind a merged report."""
        if (
            report.examples
            and not report.commit
            and (self.format == "json" or "json" in self._files)
        ):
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
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not (
        os.access(path, os.W_OK) or (path.parent.is_dir() and os.access(path.parent, os.W_OK))
    ):
        raise UsageError(f"--{kind} {path}: cannot be written there")
    # A flag without its value takes the first PATH for one.
    if path.is_file() and not _may_write_to(kind, path):
        raise UsageError(
            f"--{kind} {path}: that would overwrite a file that is no such report; choose another name"
        )


def _may_write_to(kind: str, path: Path) -> bool:
    """Whether the file's suffix or its first bytes say that it is a report of this kind, or it is empty."""
    if kind == "summary":
        # A summary is appended to a file that other steps share and that may have any name, but it is no source.
        return path.suffix.lower() not in (".py", ".pyi", ".rst", ".toml")
    suffixes, signature = _SIGNS[kind]
    with path.open("rb") as file:
        head = file.read(1024)
    is_report = head.lstrip().startswith((b"{", b"<!doctype")) and signature in b" ".join(
        head.split()
    ).replace(b"{ ", b"{")
    return path.suffix.lower() in suffixes or is_report or not head


def _rendered(kind: str, report: Report, results: Sequence[ExampleRecord] | None) -> str:
    if kind == "json":
        return report_json.render(report)
    from doccheck.report import ci_formats, html_format

    if kind == "html":
        return html_format.render(report, report.examples if results is None else results)
    return {"github": ci_formats.github, "junit": ci_formats.junit, "summary": ci_formats.markdown}[
        kind
    ](report)
