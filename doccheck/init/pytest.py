"""Finds the options of pytest and its doctest plug-ins, and turns them into settings.

They stand in pytest's settings files, and in the commands of a project's scripts.
"""

import ast
import configparser
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.config import checked, parse_toml, read_text
from doccheck.errors import UsageError
from doccheck.init.draft import SettingsDraft, content_of
from doccheck.init.python_file import PythonFile
from doccheck.model import FLAGS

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
_RUNS_A_COMMAND = r"pytest\.main|.*\.(?:run|call|check_call|check_output|Popen|system)"
_VARIABLE = re.compile(r"\$[\w({]")
_TAKE_A_PATH = ("--ignore", "--deselect", "--cov", "--rootdir", "--cov-config", "-c", "-p", "-k")
_RUNS_EXAMPLES = ("--doctest", "--xdoc", "--markdown-docs")
_SEARCHED_ANYWAY = (".py", ".md", ".rst")
_DEFAULT_PAGES = "test*.txt"
_XDOCTEST = ("--xdoctest", "--xdoctest-modules", "--xdoc")
_NO_COUNTERPART = {
    "doctest_subpackage_requires": "put `__doctest_requires__` in those modules, or see `skip`",
    "--doctest-ignore-import-errors": "a module that cannot be imported is an error; `exclude` it",
    "text_file_comment_chars": "marks are read behind `..`, `#`, `%` and `<!--`",
}
# A filter for one of these concerns pytest or a plug-in, and would make each example import that.
_PYTESTS_OWN_WARNING = re.compile(r"[^:]*:[^:]*:\s*_?pytest")


class Option(NamedTuple):
    """A setting, or a flag of a command. `value` is None if a script takes it from a variable."""

    name: str
    value: Any
    place: str

    @property
    def is_on(self) -> bool:
        return self.name.startswith("-") or str(self.value).lower() not in ("", "false")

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


class Options(list[Option]):
    """The flags of all commands, and after them the settings."""

    @property
    def runs_examples(self) -> bool:
        has_flag = any(option.name.startswith(_RUNS_EXAMPLES) for option in self)
        return has_flag or bool(self.switch("doctest_plus", "xdoctest_options"))

    def switch(self, *names: str) -> str | None:
        """The place of the first of these flags or true settings that is given."""
        return next(
            (option.place for option in self if option.name in names and option.is_on), None
        )

    def named(self, *names: str) -> list[Option]:
        """Those of these options whose value is known."""
        return [option for option in self if option.name in names and option.value is not None]


def read_options(files: list[PythonFile], draft: SettingsDraft) -> Options:
    settings, flags = _settings_in(draft.root), Options()
    if addopts := settings.get("addopts"):
        flags += _flags_in(addopts.words, addopts.place)
    for name, script in _scripts(files, draft):
        for words in _commands(script):
            flags += _flags_in(words, f"a command in {name}")
            for before, word in pairwise(["", *words]):
                if word and not word.startswith(("-", "/", "..")) and before not in _TAKE_A_PATH:
                    draft.add_path(draft.root / word)
    for _, override, place in flags.named("-o", "--override-ini"):
        name, equals, value = override.partition("=")
        if equals:
            settings[name] = Option(name, value, place)
    pyproject = draft.root / "pyproject.toml"
    document = parse_toml(pyproject, read_text(pyproject)) if pyproject.is_file() else {}
    if table := _table(document, "tool", "xdoctest"):
        option = Option("xdoctest_options", table.get("options", ""), "[tool.xdoctest]")
        settings.setdefault(option.name, option)
    return Options([*flags, *settings.values()])


def _settings_in(root: Path) -> dict[str, Option]:
    for file in filter(Path.is_file, (root / name for name in _PYTEST_FILES)):
        if (section := _pytest_section(file)) is not None:
            return {key: Option(key, section[key], f"{key} in {file.name}") for key in section}
    return {}


def _flags_in(words: list[str], place: str) -> Iterator[Option]:
    for word, after in pairwise([*words, ""]):
        # `-Werror` is short for `-W=error`, and `--xdoc-style` for `--xdoctest-style`.
        in_full = re.sub(r"^(-\w)(?=[^=])", r"\1=", re.sub("^--xdoc-", "--xdoctest-", word))
        flag, equals, value = in_full.partition("=")
        value = value if equals else after
        if flag.startswith("-"):
            yield Option(flag, None if _VARIABLE.search(value) else value, place)


def _scripts(files: list[PythonFile], draft: SettingsDraft) -> Iterator[tuple[str, str]]:
    """The name and the text of each script. Of one in Python, each call makes a line of text."""
    for path in draft.files:
        is_script = _SCRIPT.fullmatch(path.name)
        data = content_of(path) if is_script or not path.suffix else b""
        if (is_script or data.startswith(b"#!")) and re.search(rb"doctest|xdoc|-docs", data):
            yield draft.name_of(path), data.decode(errors="replace")
    # A test that starts pytest does so on files of its own making.
    for file in (file for file in files if not file.path.match("test_*.py")):
        for call in file.calls(_RUNS_A_COMMAND):
            words = [word for argument in call.args for word in _words_in(argument)]
            line = words[0] if len(words) == 1 else shlex.join(words)
            yield file.name, f"pytest {line}" if file.called(call) == "pytest.main" else line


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


def read_plugins(options: Options, draft: SettingsDraft) -> bool:
    """Says whether doctest, or a plug-in like it, collects the project's files under pytest."""
    _choose_preset(options, draft)
    has_xdoctest = options.switch(*_XDOCTEST) or options.named("xdoctest_options")
    if not (draft.presets or has_xdoctest or options.switch("--markdown-docs")):
        return False
    for option in options:
        # Of xdoctest's flags, only the one for pages works without xdoctest being turned on.
        if has_xdoctest or not re.match("--xdoctest-(?!glob)", option.name):
            _take(option, options, draft)
    pages = (content_of(file) for file in draft.files if file.match(_DEFAULT_PAGES))
    if draft.presets and not draft.runs_pages and any(b">>>" in page for page in pages):
        draft.set("include", [_DEFAULT_PAGES], "pytest's default")
    return True


def _take(option: Option, options: Options, draft: SettingsDraft) -> None:
    """Turns one option into what says the same to doccheck."""
    name, value, place = option
    match name:
        case "--markdown-docs":
            draft.set("run-fences", True, place)
        case "doctest_rst" | "--doctest-rst" if option.is_on:
            kinds = options.named("--text-file-format", "text_file_format")
            include_pattern(f"*.{kinds[0].value if kinds else 'rst'}", place, draft)
        case _ if name in _NO_COUNTERPART and option.is_on:
            advice = _NO_COUNTERPART[name]
            draft.leave(place, advice if name in place else f"{name}: {advice}")
        case _ if value is None:
            pass  # The options below need their value.
        case "--doctest-glob" | "--xdoctest-glob":
            include_pattern(value, place, draft)
        case "--ignore":
            draft.exclude(draft.root, [value], place)
        case "--ignore-glob" | "norecursedirs" | "doctest_norecursedirs":
            patterns = [as_gitignore(word) for word in option.words if not word.startswith(".")]
            draft.set("exclude", patterns, place)
        case "testpaths":
            for path in option.words:
                draft.add_path(draft.root / path)
        case "doctest_encoding" if str(value).lower().replace("-", "") not in ("utf8", "ascii"):
            draft.leave(place, "pages are read as UTF-8")
        case "--xdoctest-analysis" if value == "dynamic":
            draft.set("import-docs", True, place)
        case "--xdoctest-style" if value == "freeform":
            draft.set("split", "docstring", place)
        case "--xdoctest-global-exec":
            try:
                draft.set("setup", [checked("setup", value, draft.root)], place)
            except UsageError as error:
                draft.leave(place, f"the code to run first is {error}")
        case "--xdoctest-options" | "xdoctest_options":
            for flag in " ".join(option.lines).upper().replace(",", " ").split():
                if flag.lstrip("+-") in FLAGS:
                    draft.set("flags", [flag.lstrip("+")], place)
                else:
                    draft.leave(place, f"{flag} cannot be turned on for all examples")


def read_shared_options(options: Options, draft: SettingsDraft) -> None:
    """Reads what holds for every test under pytest, whichever runner it hosts."""
    for roots in options.named("pythonpath"):
        draft.set("import-roots", roots.words, roots.place)
    if any(plugin == "no:warnings" for _, plugin, _ in options.named("-p")):
        return
    for filters in options.named("filterwarnings"):
        take_filters(filters.lines, filters.place, draft)
    for _, text, place in options.named("-W", "--pythonwarnings"):
        # On the command line the message and the module are plain text, and not patterns.
        action, message, category, module, line = [*text.split(":", 4), "", "", "", ""][:5]
        parts = (action, re.escape(message), category, module and rf"{re.escape(module)}\Z", line)
        take_filters([":".join(parts).rstrip(":")], place, draft)


def take_filters(filters: list[str], place: str, draft: SettingsDraft) -> None:
    for text in filters:
        try:
            if not _PYTESTS_OWN_WARNING.match(text):
                checked("filterwarnings", [text], draft.root)
                draft.set("filterwarnings", [text], place)
        except UsageError as error:
            draft.leave(place, str(error))


def _choose_preset(options: Options, draft: SettingsDraft) -> None:
    """Chooses among the runners that pytest hosts, of which a `conftest.py` may have shown one."""
    if place := options.switch("--doctest-collect", "--doctest-only-doctests"):
        draft.set("preset", ["scipy"], place)
    if "scipy" in draft.presets:
        for _, strategy, place in options.named("--doctest-collect"):
            if strategy == "api":
                draft.set("skip", {"*::_*": "private"}, place)
                draft.leave(place, "compiled and templated docstrings need `--import-docs`")
        return  # It takes no flags from pytest.
    flags = next(iter(options.named("doctest_optionflags")), None)
    if place := options.switch("doctest_plus", "--doctest-plus", "--doctest-only"):
        draft.set("preset", ["doctestplus"], place)
        for name in ("rtol", "atol"):
            given = options.named(f"doctest_plus_{name}", f"--doctest-plus-{name}")
            for option in sorted(given, key=_number):
                draft.set(name, _number(option), option.place)
    elif not draft.presets:
        place = options.switch("--doctest-modules", "--doctest-glob")
        place = place or (flags.place if flags else draft.uses_doctest)
        if not place or options.switch(*_XDOCTEST):
            return
        draft.set("preset", ["doctest"], place)
        flags = flags or Option("doctest_optionflags", "ELLIPSIS", "pytest's default")
    if flags:
        draft.choose_flags(draft.presets[-1], flags.words, flags.place)


def include_pattern(pattern: str, place: str, draft: SettingsDraft) -> None:
    """Notes that the runner runs the pages that match."""
    draft.runs_pages = place
    if not pattern.endswith(_SEARCHED_ANYWAY):
        draft.set("include", [as_gitignore(pattern)], place)


def as_gitignore(pattern: str) -> str:
    """pytest matches a pattern against the end of a path, and lets `*` cross folders.

    Example:
        >>> [as_gitignore(pattern) for pattern in ("build", "*/setup_package.py", "docs/_build")]
        ['build', '**/setup_package.py', '**/docs/_build']
    """
    pattern = pattern.replace("[\\/]", "/").replace("[/]", "/").removeprefix("./")
    if "/" not in pattern.rstrip("/"):
        return pattern
    return "**/" + pattern.removeprefix("**/").removeprefix("*/")


def _number(option: Option) -> float:
    try:
        return float(checked("rtol", float(option.value), Path()))
    except (TypeError, ValueError, UsageError):
        message = f"{option.place}: expected a number of 0 or more, got {option.value!r}"
        raise UsageError(message) from None
