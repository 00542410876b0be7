"""Appends the drafted settings to `pyproject.toml`, whose own bytes stay as they are."""

from __future__ import annotations

from pathlib import Path

from doccheck.atomic import replace_file
from doccheck.config import check_preset
from doccheck.config.load import parse_toml, read_text
from doccheck.errors import UsageError
from doccheck.model import Rewrite, SourceFile


def has_settings(file: Path) -> bool:
    tool = parse_toml(file, read_text(file)).get("tool") if file.exists() else None
    return isinstance(tool, dict) and "doccheck" in tool


def appended(file: Path, settings: str) -> Rewrite:
    """The file with the settings at its end. Raises UsageError if it would then not be valid."""
    try:
        source = SourceFile(file, file.read_bytes().decode() if file.exists() else "")
    except UnicodeDecodeError:
        raise UsageError(f"{file}:1: not valid UTF-8; save the file in that encoding") from None
    old = source.text.replace("\r\n", "\n")
    gap = "" if not old or old.endswith("\n\n") else "\n" if old.endswith("\n") else "\n\n"
    try:
        table = parse_toml(file, (old + gap + settings).removeprefix("\ufeff"))["tool"]["doccheck"]
        check_preset("init", {name: value for name, value in table.items() if name != "preset"})
        settings.encode()
    except (UsageError, UnicodeEncodeError, KeyError, TypeError) as error:
        raise UsageError(
            f"{file}: left as it is, because the settings would not be valid in it: {error}"
        ) from None
    return Rewrite(source, source.text + (gap + settings).replace("\n", source.line_end(0)))


def save(rewrite: Rewrite) -> None:
    file = rewrite.source.path

    def check_unchanged() -> None:
        if (file.read_bytes() if file.exists() else b"") != rewrite.source.text.encode():
            raise UsageError(f"{file}: it has changed in the meantime; run the command again")

    replace_file(file, rewrite.text.encode(), check_unchanged)
