"""Turns the options of pytest, and of the doctest plug-ins for it, into settings."""

from __future__ import annotations

import re
from pathlib import Path

from doccheck.config import checked
from doccheck.errors import UsageError
from doccheck.init.draft import SettingsDraft, content_of
from doccheck.init.options import Option, Options
from doccheck.model import FLAGS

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


def read_plugins(options: Options, draft: SettingsDraft) -> bool:
    """Says whether doctest, or a plug-in like it, collects the project's files under pytest."""
    _choose_preset(options, draft)
    if xdoctest := options.switch(*_XDOCTEST) or options.settings("xdoctest_options"):
        _read_xdoctest(options, draft)
    if fences := options.switch("--markdown-docs"):
        draft.set("run-fences", True, fences)
    if not (draft.presets or xdoctest or fences):
        return False
    _read_files(options, draft)
    for name, advice in _NO_COUNTERPART.items():
        if place := options.switch(name):
            draft.leave(place, advice if name in place else f"{name}: {advice}")
    for encoding, place in options.settings("doctest_encoding"):
        if str(encoding).lower().replace("-", "") not in ("utf8", "ascii"):
            draft.leave(place, "pages are read as UTF-8")
    return True


def read_shared_options(options: Options, draft: SettingsDraft) -> None:
    """Reads what holds for every test under pytest, whichever runner it hosts."""
    for roots in options.settings("pythonpath"):
        draft.set("import-roots", roots.words, roots.place)
    if any(plugin == "no:warnings" for plugin, _ in options.values("-p")):
        return
    for filters in options.settings("filterwarnings"):
        take_filters(filters.lines, filters.place, draft)
    for text, place in options.values("-W", "--pythonwarnings"):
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
        for strategy, place in options.values("--doctest-collect"):
            if strategy == "api":
                draft.set("skip", {"*::_*": "private"}, place)
                draft.leave(place, "compiled and templated docstrings need `--import-docs`")
        return  # It takes no flags from pytest.
    flags = options.ini.get("doctest_optionflags")
    if place := options.switch("doctest_plus", "--doctest-plus", "--doctest-only"):
        draft.set("preset", ["doctestplus"], place)
        for name in ("rtol", "atol"):
            given = options.settings(f"doctest_plus_{name}")
            for option in sorted([*given, *options.values(f"--doctest-plus-{name}")], key=_number):
                draft.set(name, _number(option), option.place)
    elif not draft.presets:
        place = options.switch("--doctest-modules", "--doctest-glob")
        place = place or (flags.place if flags else draft.uses_doctest)
        if not place or options.switch(*_XDOCTEST):
            return
        draft.set("preset", ["doctest"], place)
        flags = flags or Option("ELLIPSIS", "pytest's default")
    if flags:
        draft.choose_flags(draft.presets[-1], flags.words, flags.place)


def _read_xdoctest(options: Options, draft: SettingsDraft) -> None:
    for code, place in options.values("--xdoctest-global-exec", "--xdoc-global-exec"):
        try:
            draft.set("setup", [checked("setup", code, draft.root)], place)
        except UsageError as error:
            draft.leave(place, f"the code to run first is {error}")
    given = options.values("--xdoctest-options", "--xdoc-options")
    for option in [*given, *options.settings("xdoctest_options")]:
        for flag in " ".join(option.lines).upper().replace(",", " ").split():
            if flag.lstrip("+-") in FLAGS:
                draft.set("flags", [flag.lstrip("+")], option.place)
            else:
                draft.leave(option.place, f"{flag} cannot be turned on for all examples")
    for kind, place in options.values("--xdoctest-analysis", "--xdoc-analysis"):
        if kind == "dynamic":
            draft.set("import-docs", True, place)
    for style, place in options.values("--xdoctest-style", "--xdoc-style"):
        if style == "freeform":
            draft.set("split", "docstring", place)


def _read_files(options: Options, draft: SettingsDraft) -> None:
    for pattern, place in options.values("--doctest-glob", "--xdoctest-glob", "--xdoc-glob"):
        include_pattern(pattern, place, draft)
    if switch := options.switch("doctest_rst", "--doctest-rst"):
        kinds = [*options.values("--text-file-format"), *options.settings("text_file_format")]
        include_pattern(f"*.{kinds[0].value if kinds else 'rst'}", switch, draft)
    for path, place in options.values("--ignore"):
        draft.set("exclude", [f"/{draft.name_of(draft.root / path)}"], place)
    folders = options.settings("norecursedirs", "doctest_norecursedirs")
    for option in [*options.values("--ignore-glob"), *folders]:
        patterns = [as_gitignore(word) for word in option.words if not word.startswith(".")]
        draft.set("exclude", patterns, option.place)
    pages = (content_of(file) for file in draft.files if file.match(_DEFAULT_PAGES))
    if draft.presets and not draft.runs_pages and any(b">>>" in page for page in pages):
        draft.set("include", [_DEFAULT_PAGES], "pytest's default")
    for paths in options.settings("testpaths"):
        for path in paths.words:
            draft.add_path(draft.root / path)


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
