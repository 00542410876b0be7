"""The settings that `init` has gathered so far, each with its origin, and their text."""

import json
import os
import re
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from doccheck.collect.files import UnreadableError, read_bytes
from doccheck.config import PRESETS
from doccheck.init.python_file import UnknownValueError
from doccheck.model import DEFAULT_FLAGS, FLAGS

_WIDTH = 100
_MOST_ORIGINS = 4
# The flags that a runner's own list of flags replaces. A preset's other flags stay.
_CHOSEN_BY_LIST = {
    "ELLIPSIS",
    "NORMALIZE_WHITESPACE",
    "IGNORE_EXCEPTION_DETAIL",
    "NUMBER",
    "DONT_ACCEPT_TRUE_FOR_1",
}


class SettingsDraft:
    """What is to be written to the `pyproject.toml` in `root`.

    Attributes:
        files: The project's files.
        values: The settings, by their names in the file.
        paths: Where the project's runner looks for examples.
        fenced: The files whose code without prompts that runner runs.
        running_tests: The files of tests that run examples, as under pytest-examples.
        uses_doctest: The place that shows that pytest runs examples, if its options do not.
        runs_pages: The place that has pytest run the examples of pages, if any.
    """

    def __init__(self, root: Path, files: list[Path]) -> None:
        self.root, self.files = root, files
        self.values: dict[str, Any] = {}
        self._left: list[str] = []
        self.paths: list[str] = []
        self.fenced: set[Path] = set()
        self.running_tests: set[Path] = set()
        self.uses_doctest = self.runs_pages = ""
        self._origins: dict[str, list[str]] = {}
        # For each preset whose runner was given flags: those flags, by the place of their list.
        self._runner_flags: dict[str, dict[str, list[str]]] = {}

    @property
    def presets(self) -> list[str]:
        return list(self.values.get("preset", ()))

    def name_of(self, path: Path) -> str:
        """A path as settings spell it."""
        return Path(os.path.relpath(path, self.root)).as_posix()

    def add_path(self, path: Path) -> None:
        name = self.name_of(path)
        if os.path.exists(path) and not any(map(Path(name).is_relative_to, self.paths)):
            self.paths.append(name)

    def set(self, name: str, value: Any, origin: str) -> None:
        """Lists and tables add to what is there."""
        if isinstance(value, list | dict) and not value:
            return
        if name == "setup":  # A statement may have to run twice.
            value = [*self.values.get(name, ()), *value]
        elif isinstance(value, list):
            value = list(dict.fromkeys([*self.values.get(name, ()), *value]))
        elif isinstance(value, dict):
            value = self.values.get(name, {}) | value
        self.values[name] = value
        self._origins[name] = list(dict.fromkeys([*self._origins.get(name, ()), origin]))

    def leave(self, place: str, message: str) -> None:
        """Notes something that is not carried over."""
        self._left.append(f"{place}: {message}")

    @contextmanager
    def unless_unknown(self, place: str, message: str) -> Iterator[None]:
        """Leaves a note in place of the rest of the block, once that meets an unknown value."""
        try:
            yield
        except UnknownValueError:
            self.leave(place, message)

    def exclude(self, folder: Path, patterns: Iterable[str], place: str) -> None:
        """Excludes the files that match patterns which start at a folder."""
        self.set("exclude", [f"/{self.name_of(folder / pattern)}" for pattern in patterns], place)

    def choose_flags(self, preset: str, names: Iterable[str], place: str) -> None:
        """Notes a whole list of flags that the runner of a preset starts with."""
        chosen = self._runner_flags.setdefault(preset, {}).setdefault(place, [])
        for name in names:
            if name in FLAGS:
                chosen.append(name)
            else:
                self.leave(place, f"the flag {name} cannot be turned on for all examples")

    def settle_flags(self) -> None:
        """Sets `flags` to what the runners' lists add to their presets, or take from them."""
        given: set[str] = set()
        wanted: set[str] = set()
        for preset in self.presets:
            own, lists = _flags_of(preset), self._runner_flags.get(preset, {}).values()
            given |= own
            wanted |= (own - _CHOSEN_BY_LIST).union(*lists) if lists else own
        changes = [*sorted(wanted - given), *(f"-{name}" for name in sorted(given - wanted))]
        for places in self._runner_flags.values():
            for place in places:
                self.set("flags", changes, place)

    def text(self) -> str:
        lines = ["[tool.doccheck]"] if self.values else ["[tool.doccheck]", "# The defaults apply."]
        # In TOML, tables have to come last.
        tables = [name for name, value in self.values.items() if isinstance(value, dict)]
        for name in sorted(self.values, key=lambda name: (name in tables, name != "preset")):
            value, origins = self.values[name], self._origins[name]
            unnamed = origins[_MOST_ORIGINS:]
            more = f"; and {len(unnamed)} more" if unnamed else ""
            comment = _comment(f"From {'; '.join(origins[:_MOST_ORIGINS])}{more}.")
            if name in tables:
                lines += ["", f"[tool.doccheck.{name}]", *comment]
                lines += [f"{_toml(key)} = {_toml(item)}" for key, item in value.items()]
            else:
                is_one_preset = name == "preset" and len(value) == 1
                lines += [*comment, *_assignment(name, value[0] if is_one_preset else value)]
        if self._left:
            lines += ["", "# Not carried over:"]
        for note in dict.fromkeys(self._left):
            lines += _comment(note, "- ")
        return "".join(f"{line}\n" for line in lines)


def content_of(file: Path) -> bytes:
    """Empty for a file that cannot be read, which a run reports if it holds examples."""
    try:
        return read_bytes(file)
    except UnreadableError:
        return b""


def _flags_of(preset: str) -> set[str]:
    listed: Any = PRESETS[preset].get("flags", ())
    return {
        name
        for name in (*DEFAULT_FLAGS - {"NORMALIZE_REPR"}, *listed)
        if name in FLAGS and f"-{name}" not in listed
    }


def _comment(text: str, bullet: str = "") -> list[str]:
    printable = re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", " ", text)
    return textwrap.wrap(
        printable,
        _WIDTH - 2 + len(bullet),
        initial_indent=f"# {bullet}",
        subsequent_indent=f"# {' ' * len(bullet)}",
        break_long_words=False,
        break_on_hyphens=False,
    )


def _assignment(name: str, value: object) -> list[str]:
    """A list that is too long for one line gets a line for each item."""
    if len(line := f"{name} = {_toml(value)}") <= _WIDTH or not isinstance(value, list):
        return [line]
    return [f"{name} = [", *(f"    {_toml(item)}," for item in value), "]"]


def _toml(value: object) -> str:
    """JSON spells strings, numbers and lists as TOML does, but for one control character."""
    text = value if isinstance(value, str) else ""
    if "\n" in text and "'''" not in text and text.replace("\n", "").isprintable():
        return f"'''\n{text}'''"  # Code keeps its lines.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
