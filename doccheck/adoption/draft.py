"""The settings that `init` has gathered so far, each with where it comes from, and their text."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from doccheck.config.presets import PRESETS
from doccheck.model.dialect import DEFAULT_FLAGS, FLAGS

_WIDTH = 100
# The flags that a runner's own list of flags replaces. The others in a preset make up how that runner compares.
_CHOSEN_BY_LIST = {
    "ELLIPSIS",
    "NORMALIZE_WHITESPACE",
    "IGNORE_EXCEPTION_DETAIL",
    "NUMBER",
    "DONT_ACCEPT_TRUE_FOR_1",
}


class Draft:
    """What is to be written to the `pyproject.toml` in `root`.

    Attributes:
        values: The settings, by their names in the file.
        left: What could not be carried over, each with its place.
        paths: Where the project's runner looks for examples.
        uses_doctest: The place that shows that pytest runs examples, if its options do not.
        runs_pages: The place that has pytest run the examples of pages, if any.
    """

    def __init__(self, root: Path) -> None:
        self.root = root
        self.values: dict[str, Any] = {}
        self.left: list[str] = []
        self.paths: list[str] = []
        self.uses_doctest = self.runs_pages = ""
        self._origins: dict[str, list[str]] = {}
        # For each preset whose runner was given flags: those flags, and where they stand.
        self._runner_flags: dict[str, tuple[list[str], str]] = {}

    @property
    def presets(self) -> list[str]:
        return list(self.values.get("preset", ()))

    def place(self, file: Path, line: int = 0) -> str:
        name = (
            file.relative_to(self.root).as_posix() if file.is_relative_to(self.root) else str(file)
        )
        return f"{name}:{line}" if line else name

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
        self.left += [] if f"{place}: {message}" in self.left else [f"{place}: {message}"]

    def choose_flags(self, preset: str, names: Iterable[str], place: str) -> None:
        """Notes the whole list of flags that the runner of a preset starts with."""
        known = []
        for name in names:
            if name in FLAGS:
                known.append(name)
            else:
                self.leave(place, f"the flag {name} cannot be turned on for all examples")
        self._runner_flags[preset] = known, place

    def settle_flags(self) -> None:
        """Sets `flags` to what the runners' lists add to their presets, or take from them."""
        given: set[str] = set()
        wanted: set[str] = set()
        for preset in self.presets:
            own = _flags_of(preset)
            given |= own
            wanted |= (
                own - _CHOSEN_BY_LIST | {*self._runner_flags[preset][0]}
                if preset in self._runner_flags
                else own
            )
        changes = [*sorted(wanted - given), *(f"-{name}" for name in sorted(given - wanted))]
        for _, place in self._runner_flags.values():
            self.set("flags", changes, place)

    def text(self) -> str:
        lines = ["[tool.doccheck]"] if self.values else ["[tool.doccheck]", "# The defaults apply."]
        for name in sorted(
            self.values, key=lambda name: (isinstance(self.values[name], dict), name != "preset")
        ):
            value, comment = self.values[name], _comment(f"From {'; '.join(self._origins[name])}.")
            if isinstance(value, dict):
                pairs = (f"{_toml(key)} = {_toml(item)}" for key, item in value.items())
                lines += ["", f"[tool.doccheck.{name}]", *comment, *pairs]
            else:
                lines += [
                    *comment,
                    *_assignment(name, value[0] if name == "preset" and len(value) == 1 else value),
                ]
        if self.left:
            lines += [
                "",
                "# Not carried over:",
                *(line for note in self.left for line in _comment(note, "- ")),
            ]
        return "".join(f"{line}\n" for line in lines)


def _flags_of(preset: str) -> set[str]:
    listed: Any = PRESETS[preset]["flags"]
    return {
        name
        for name in (*DEFAULT_FLAGS - {"NORMALIZE_REPR"}, *listed)
        if name in FLAGS and f"-{name}" not in listed
    }


def _comment(text: str, bullet: str = "") -> list[str]:
    printable = re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", " ", text)
    lines = textwrap.wrap(printable, _WIDTH - 4, break_long_words=False, break_on_hyphens=False)
    return [
        f"# {' ' * len(bullet) if number else bullet}{line}" for number, line in enumerate(lines)
    ]


def _assignment(name: str, value: object) -> Iterator[str]:
    if len(line := f"{name} = {_toml(value)}") <= _WIDTH or not isinstance(value, list):
        yield line
    else:
        yield from (f"{name} = [", *(f"    {_toml(item)}," for item in value), "]")


def _toml(value: object) -> str:
    """JSON spells strings, numbers and lists as TOML does, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
