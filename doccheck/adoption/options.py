"""Finds pytest's and xdoctest's options: in their settings files, and on the command lines that a project keeps."""

from __future__ import annotations

import configparser
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.adoption.draft import Draft
from doccheck.config.load import parse_toml, read_text
from doccheck.errors import UsageError

# In the order in which pytest looks. The first one that has its section counts alone.
_PYTEST_FILES = (
    "pytest.toml",
    ".pytest.toml",
    "pytest.ini",
    ".pytest.ini",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)
_SCRIPTS = ("tox.ini", "Makefile", "justfile", ".gitlab-ci.yml", ".github/workflows/*.y*ml", "*.sh")
_COMMAND = re.compile(
    r"^[^#\n]*?(?:\b(?:pytest|py\.test)|(?:-m |^[\s@-]*|run: )(x?doctest))[ \t]+(.*)", re.MULTILINE
)
_RUNS_EXAMPLES = ("--doctest", "--xdoc", "--markdown-docs")


class Option(NamedTuple):
    value: Any
    place: str

    @property
    def words(self) -> list[str]:
        """A list in TOML, or the words of a string as a shell divides them."""
        if isinstance(self.value, list):
            return [str(item) for item in self.value]
        try:
            return shlex.split(str(self.value))
        except ValueError as error:
            raise UsageError(f"{self.place}: cannot be divided into words: {error}") from None


@dataclass
class Options:
    """`ini` holds settings by name, and `arguments` each word of a command line with the word after it."""

    ini: dict[str, Option] = field(default_factory=dict)
    arguments: list[tuple[Option, str]] = field(default_factory=list)

    def add_arguments(self, words: list[str], place: str) -> None:
        self.arguments += [
            (Option(word, place), after)
            for word, after in zip(words, [*words[1:], ""], strict=False)
        ]

    def switch(self, *names: str) -> str | None:
        """The place of the first of these flags or true settings that is given."""
        on = (
            one
            for name in names
            if (one := self.ini.get(name)) and str(one.value).lower() not in ("", "false")
        )
        given = (word for word, _ in self.arguments if word.value.partition("=")[0] in names)
        return next((one.place for some in (on, given) for one in some), None)

    def values(self, *flags: str) -> Iterator[Option]:
        """What each use of these flags is given."""
        for (word, place), after in self.arguments:
            flag, equals, value = word.partition("=")
            if flag in flags:
                yield Option(value if equals else after, place)


def read_options(draft: Draft) -> Options:
    options = Options()
    for file in filter(Path.is_file, (draft.root / name for name in _PYTEST_FILES)):
        if (section := _pytest_section(file)) is not None:
            options.ini = {
                key: Option(value, f"{key} in {file.name}") for key, value in section.items()
            }
            break
    if addopts := options.ini.get("addopts"):
        options.add_arguments(addopts.words, addopts.place)
    for file in sorted(
        file for pattern in _SCRIPTS for file in draft.root.glob(pattern) if file.is_file()
    ):
        for words in _commands(file.read_text("utf-8", "replace")):
            options.add_arguments(words, f"a command in {draft.place(file)}")
    for value, place in options.values("-o", "--override-ini"):
        name, equals, given = value.partition("=")
        options.ini.update({name: Option(given, place)} if equals else {})
    pyproject = draft.root / "pyproject.toml"
    if pyproject.is_file() and (
        table := _table(parse_toml(pyproject, read_text(pyproject)), "tool", "xdoctest")
    ):
        options.ini.setdefault(
            "xdoctest_options", Option(table.get("options", ""), "[tool.xdoctest]")
        )
    return options


def _table(table: Any, *keys: str) -> dict[str, Any] | None:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else None


def _pytest_section(file: Path) -> dict[str, Any] | None:
    text, is_pytests_own = read_text(file), "pytest" in file.name
    if file.suffix == ".toml":
        table = _table(
            parse_toml(file, text), *(["pytest"] if is_pytests_own else ["tool", "pytest"])
        )
        section = _table(table, "ini_options") or table
    else:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        try:
            parser.read_string(text, str(file))
        except configparser.Error as error:
            line = getattr(error, "lineno", None) or getattr(error, "errors", [(1,)])[0][0]
            raise UsageError(
                f"{file}:{line}: not a valid INI file: expected a [section] or `name = value`"
            ) from None
        name = "tool:pytest" if file.name == "setup.cfg" else "pytest"
        section = dict(parser[name]) if parser.has_section(name) else None
    return {} if section is None and is_pytests_own else section


def _commands(script: str) -> Iterator[list[str]]:
    """The arguments of each command that runs examples, in the spelling of pytest's flags."""
    for runner, rest in _COMMAND.findall(re.sub(r"\\\r?\n", " ", script)):
        try:
            words = shlex.split(rest, comments=True)
        except ValueError:
            continue  # The line is only a part of a longer command.
        if runner == "xdoctest":
            yield [
                "--xdoctest",
                *(
                    word.replace("--", "--xdoctest-", 1) if word[:2] == "--" else word
                    for word in words
                ),
            ]
        elif runner:
            flags = [after for word, after in pairwise(words) if word in ("-o", "--option")]
            yield ["--doctest-modules", "-o", f"doctest_optionflags={' '.join(flags)}"]
        elif any(word.startswith(_RUNS_EXAMPLES) for word in words):
            yield words
