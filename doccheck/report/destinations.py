"""Where a command's report goes."""

import contextlib
import os
import re
import sys
from collections.abc import Container, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from doccheck.atomic import replace_file
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.git import current_commit
from doccheck.report.terminal import Terminal
from doccheck.state.report import Report

_FOR_PROGRAMS = ("json", "junit", "sarif")
# How each kind of report begins.
_SIGNATURES = {
    "json": re.compile(rb'\s*{\s*"version": 1,\s*"doccheck": '),
    "html": re.compile(rb"<!doctype.*<title>doccheck report", re.DOTALL),
    "summary": re.compile(rb"## doccheck: "),
}
_SUFFIXES = {"json": (".json",), "html": (".html", ".htm")}
_SOURCE_SUFFIXES = (".ipynb", ".py", ".pyi", ".rst", ".toml")
_BASELINE = re.compile(rb'\W*(version": 1,\s*")?findings"')


class Destinations:
    """The files and the format that were asked for. They are checked before a slip costs a run.

    Attributes:
        terminal: Takes what is meant for people. It is standard error where standard output is for
            a program.
    """

    def __init__(self, output_format: str, files: Mapping[str, Path], settings: Settings) -> None:
        self.format, self._files, self._root = output_format, dict(files), settings.root
        if str(files.get("json")) == "-":
            self.format = "json"
            del self._files["json"]
        self.terminal = Terminal(sys.stderr if self.format in _FOR_PROGRAMS else sys.stdout)
        self.spare(settings, ())
        if len({os.path.realpath(path) for path in self._files.values()}) < len(self._files):
            raise UsageError("two reports would go to the same file; choose another name")

    def spare(self, settings: Settings, checked: Iterable[Path]) -> None:
        """Raises UsageError if a report would go to the baseline or to a file that is checked."""
        taken = set(map(os.path.realpath, checked if self._files else ()))
        for kind, path in self._files.items():
            check_destination(kind, path, settings.baseline, taken)

    def make_room_for(self, text: str) -> None:
        """Moves what is meant for people to standard error, which leaves room for `text`."""
        if self.format in _FOR_PROGRAMS:
            both = f"{text} and the {self.format} report"
            raise UsageError(f"{both} would both go to standard output; use --json FILE")
        self.terminal = Terminal(sys.stderr)

    def publish(self, report: Report) -> None:
        """Writes the report in every format that was asked for."""
        names_commit = report.examples and (self.format == "json" or "json" in self._files)
        if (names_commit or "html" in self._files) and not report.commit:
            report = replace(report, commit=current_commit(self._root))
        for kind, path in self._files.items():
            try:
                _write(path, self._render(kind, report).encode(), kind == "summary")
            except OSError as error:
                raise UsageError(f"--{kind} {path}: cannot be written: {error.strerror}") from None
        if self.format in (*_FOR_PROGRAMS, "github"):
            Terminal().raw(self._render(self.format, report))

    def _render(self, kind: str, report: Report) -> str:
        if kind == "html":
            from doccheck.report import html_format

            return html_format.render(report, self._root)
        if kind == "json":
            text = report.to_json()
        else:
            from doccheck.report import ci_formats

            text = ci_formats.FORMATS[kind](report)
        # In a log, `##` starts the commands of several CI systems.
        return text.replace("##", "\\u0023\\u0023") if kind in ("json", "sarif") else text


def check_destination(
    kind: str, path: Path, baseline: Path | None = None, checked: Container[str] = ()
) -> None:
    """Raises UsageError unless a report can go to this file, and would destroy nothing there."""
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise UsageError(f"--{kind} {path}: cannot be written there")
    real, head = os.path.realpath(path), b""
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(1024)
    is_report = _SIGNATURES[kind].match(head)
    # A flag without its value takes the first PATH for one. A summary is appended to a file that
    # other steps share, and that may have any name.
    suffix = path.suffix.lower()
    is_fitting = suffix in _SUFFIXES[kind] if kind in _SUFFIXES else suffix not in _SOURCE_SUFFIXES
    if head and not is_report and (not is_fitting or _BASELINE.match(head)):
        objection = "that would overwrite a file that is no such report"
    elif baseline and real == os.path.realpath(baseline):
        objection = "that is the baseline"
    elif real in checked and not is_report:
        objection = "that file is being checked"
    else:
        return
    raise UsageError(f"--{kind} {path}: {objection}; choose another name")


def _write(path: Path, data: bytes, append: bool) -> None:
    is_stream = (path.exists() and not path.is_file()) or path.is_relative_to("/dev/fd")
    if append or is_stream or path.parent == Path("/dev"):
        with path.open("ab") as file:
            file.write(data)
    else:
        replace_file(path, data)
