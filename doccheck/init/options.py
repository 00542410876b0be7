"""Finds the options of pytest and xdoctest, in their settings files and in a project's scripts."""

from __future__ import annotations

import ast
import configparser
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.config import parse_toml, read_text
from doccheck.errors import UsageError
from doccheck.init.draft import SettingsDraft, content_of
from doccheck.init.python_file import PythonFile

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
_SCRIPT = re.compile(
    r".*\.(?:sh|bash|zsh|bat|cmd|ps1|ya?ml|mk|just|toml|ini|cfg)|(?:gnu)?makefile.*|\.?justfile"
    r"|(?:docker|jenkins)file.*",
    re.IGNORECASE,
)
# A variable such as PYTEST_ADDOPTS counts as a call of pytest.
_COMMAND = re.compile(
    r"^[^#\n]*?(?:\b(?:pytest|py\.test)|\bPYTEST\w*[ \t]*[+:?]?[=:]"
    r"|(?:-m |^[ \t@-]*|run:? |= *\"?)(x?doctest))(?:[ \t]+|(?<=[=:]))(.*)",
    re.MULTILINE,
)
# A command goes on after a backslash, and in YAML also without one.
_CONTINUATION = re.compile(r"\\\r?\n|\r?\n[ \t]+(?=--)")
_STARTS_A_PROCESS = re.compile(r".*\.(?:run|call|check_call|check_output|Popen|system)")
_TAKE_A_PATH = ("--ignore", "--deselect", "--cov", "--rootdir", "--cov-config", "-c", "-p", "-k")
_RUNS_EXAMPLES = ("--doctest", "--xdoc", "--markdown-docs")


class Option(NamedTuple):
    value: Any
    place: str

    @property
    def lines(self) -> list[str]:
        """A list in TOML, or the lines of a string."""
        items = self.value if isinstance(self.value, list) else str(self.value).splitlines()
        return [line for item in items if (line := str(item).strip())]

    @property
    def words(self) -> list[str]:
        """A list in TOML, or the words of a string as a shell divides them."""
        if isinstance(self.value, list):
            return self.lines
        try:
            return shlex.split(str(self.value))
        except ValueError as error:
            raise UsageError(f"{self.place}: cannot be divided into words: {error}") from None


@dataclass
class Options:
    """`ini` holds settings by name, and `arguments` each word of a command with the next one."""

    ini: dict[str, Option] = field(default_factory=dict)
    arguments: list[tuple[Option, str]] = field(default_factory=list)

    @property
    def runs_examples(self) -> bool:
        has_flag = any(word.value.startswith(_RUNS_EXAMPLES) for word, _ in self.arguments)
        return has_flag or bool(self.switch("doctest_plus", "xdoctest_options"))

    def add_arguments(self, words: list[str], place: str) -> None:
        self.arguments += [(Option(word, place), after) for word, after in pairwise([*words, ""])]

    def switch(self, *names: str) -> str | None:
        """The place of the first of these flags or true settings that is given."""
        for option in self.settings(*names):
            if str(option.value).lower() not in ("", "false"):
                return option.place
        given = (word for word, _ in self.arguments if word.value.partition("=")[0] in names)
        return next((word.place for word in given), None)

    def settings(self, *names: str) -> list[Option]:
        return [self.ini[name] for name in names if name in self.ini]

    def values(self, *flags: str) -> Iterator[Option]:
        """What each use of these flags is given, unless a script takes it from a variable."""
        for (word, place), after in self.arguments:
            flag, equals, value = word.partition("=")
            if flag not in flags and word[:2] in flags and word[2:]:
                flag, equals, value = word[:2], "=", word[2:]  # As in -Werror.
            value = value if equals else after
            if flag in flags and not re.search(r"\$[\w({]", value):
                yield Option(value, place)


def read_options(files: list[PythonFile], draft: SettingsDraft) -> Options:
    options = Options()
    for file in filter(Path.is_file, (draft.root / name for name in _PYTEST_FILES)):
        if (section := _pytest_section(file)) is not None:
            for key, value in section.items():
                options.ini[key] = Option(value, f"{key} in {file.name}")
            break
    for addopts in options.settings("addopts"):
        options.add_arguments(addopts.words, addopts.place)
    for name, script in _scripts(files, draft):
        for words in _commands(script):
            options.add_arguments(words, f"a command in {name}")
            for before, word in pairwise(["", *words]):
                if word and not word.startswith(("-", "/", "..")) and before not in _TAKE_A_PATH:
                    draft.add_path(draft.root / word)
    for value, place in options.values("-o", "--override-ini"):
        name, equals, given = value.partition("=")
        if equals:
            options.ini[name] = Option(given, place)
    pyproject = draft.root / "pyproject.toml"
    document = parse_toml(pyproject, read_text(pyproject)) if pyproject.is_file() else {}
    if table := _table(document, "tool", "xdoctest"):
        option = Option(table.get("options", ""), "[tool.xdoctest]")
        options.ini.setdefault("xdoctest_options", option)
    return options


def _scripts(files: list[PythonFile], draft: SettingsDraft) -> Iterator[tuple[str, str]]:
    """The name and the text of each script. Of one in Python, each call makes a line of text."""
    for path in draft.files:
        is_script = _SCRIPT.fullmatch(path.name)
        data = content_of(path) if is_script or not path.suffix else b""
        if (is_script or data.startswith(b"#!")) and re.search(rb"doctest|xdoc|-docs", data):
            yield draft.name_of(path), data.decode(errors="replace")
    # A test that starts pytest does so on files of its own making.
    for file in (file for file in files if not file.path.match("test_*.py")):
        for name, call in file.calls():
            words = [word for argument in call.args for word in _words_in(argument)]
            line = words[0] if len(words) == 1 else shlex.join(words)
            if name == "pytest.main" or (_STARTS_A_PROCESS.fullmatch(name) and words):
                yield file.name, f"pytest {line}" if name == "pytest.main" else line


def _words_in(node: ast.expr) -> list[str]:
    if isinstance(node, ast.List | ast.Tuple):
        return [word for item in node.elts for word in _words_in(item)]
    return [str(node.value) if isinstance(node, ast.Constant) else "$unknown"]


def _table(table: Any, *keys: str) -> dict[str, Any] | None:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, dict) else None


def _pytest_section(file: Path) -> dict[str, Any] | None:
    text, is_pytests_own = read_text(file), "pytest" in file.name
    if file.suffix == ".toml":
        keys = ["pytest"] if is_pytests_own else ["tool", "pytest"]
        table = _table(parse_toml(file, text), *keys)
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
    for runner, rest in _COMMAND.findall(_CONTINUATION.sub(" ", script)):
        words = _split(rest)
        if runner == "xdoctest":
            yield ["--xdoctest", *(re.sub("^--", "--xdoctest-", word) for word in words)]
        elif runner and words:
            flags = [after for word, after in pairwise(words) if word in ("-o", "--option")]
            yield ["--doctest-modules", "-o", f"doctest_optionflags={' '.join(flags)}"]
        elif any(word.startswith(_RUNS_EXAMPLES) for word in words):
            yield words


def _split(arguments: str) -> list[str]:
    """The words up to the end of the command, which may stand in quotes that opened before it."""
    # The first reading is for a variable's value, and the last for a task in TOML or YAML.
    whole = re.fullmatch(r"""(["'])([^"']*)\1\s*""", arguments)
    for text in (whole[2] if whole else arguments, re.sub(r"""["'][^"']*$""", "", arguments)):
        with suppress(ValueError):
            words = shlex.split(text, comments=True)
            return list(takewhile(lambda word: word not in ("&&", "||", "|", ";"), words))
    return []
