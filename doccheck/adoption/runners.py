"""Turns the options of pytest, and of the doctest plug-ins for it, into settings."""

from __future__ import annotations

import os
from pathlib import Path

from doccheck.adoption.draft import Draft
from doccheck.adoption.options import Option, Options
from doccheck.config.values import checked
from doccheck.errors import UsageError
from doccheck.model.dialect import FLAGS

_SEARCHED_ANYWAY = (".py", ".md", ".rst")
_NO_COUNTERPART = {
    "doctest_subpackage_requires": "put `__doctest_requires__` in those modules, or list them under `skip`",
    "--doctest-ignore-import-errors": "a module that cannot be imported is an error; `exclude` it",
    "text_file_comment_chars": "marks are read behind `..`, `#`, `%` and `<!--`",
}


def read_runner(options: Options, draft: Draft) -> bool:
    """Says whether any of them runs the project's examples."""
    preset = _preset(options, draft)
    xdoctest = options.switch("--xdoctest", "--xdoctest-modules", "--xdoc") or options.ini.get(
        "xdoctest_options"
    )
    if xdoctest:
        _xdoctest(options, draft)
    if fences := options.switch("--markdown-docs"):
        draft.set("run-fences", True, fences)
    if not (preset or xdoctest or fences):
        return False
    _files(options, draft)
    for name, advice in _NO_COUNTERPART.items():
        if place := options.switch(name):
            draft.leave(place, advice if name in place else f"{name}: {advice}")
    filters = options.ini.get("filterwarnings")
    if filters and "error" in (
        word.partition(":")[0] for word in " ".join(_lines(filters)).split()
    ):
        draft.leave(
            filters.place,
            "warnings do not fail an example; `setup` can call `warnings.simplefilter`",
        )
    encoding = options.ini.get("doctest_encoding")
    if encoding and str(encoding.value).lower().replace("-", "") not in ("utf8", "ascii"):
        draft.leave(encoding.place, "pages are read as UTF-8")
    return True


def _preset(options: Options, draft: Draft) -> str | None:
    """Chooses among the runners that pytest hosts, of which `conftest.py` may have shown one already."""
    listed = options.ini.get("doctest_optionflags")
    if place := options.switch("--doctest-collect", "--doctest-only-doctests"):
        draft.set("preset", ["scipy"], place)
    if "scipy" in draft.presets:
        for _, place in (one for one in options.values("--doctest-collect") if one.value == "api"):
            draft.set("skip", {"*::_*": "private"}, place)
            draft.leave(place, "compiled and templated docstrings run only with `--import-docs`")
        return "scipy"  # It takes no flags from pytest.
    if place := options.switch("doctest_plus", "--doctest-plus", "--doctest-only"):
        draft.set("preset", ["doctestplus"], place)
        for name in ("rtol", "atol"):
            given = [
                *options.values(f"--doctest-plus-{name}"),
                *filter(None, [options.ini.get(f"doctest_plus_{name}")]),
            ]
            for option in sorted(given, key=_number):
                draft.set(name, _number(option), option.place)
    elif not draft.presets:
        place = options.switch("--doctest-modules", "--doctest-glob") or (listed and listed.place)
        if not (place or draft.uses_doctest) or options.switch(
            "--xdoctest", "--xdoctest-modules", "--xdoc"
        ):
            return None
        draft.set("preset", ["doctest"], place or draft.uses_doctest)
        listed = listed or Option("ELLIPSIS", "pytest's default")
    if listed:
        draft.choose_flags(draft.presets[-1], listed.words, listed.place)
    return draft.presets[-1]


def _xdoctest(options: Options, draft: Draft) -> None:
    for code, place in options.values("--xdoctest-global-exec", "--xdoc-global-exec"):
        try:
            draft.set("setup", [checked("setup", code, draft.root)], place)
        except UsageError as error:
            draft.leave(place, f"the code to run first is {error}")
    given = [
        *options.values("--xdoctest-options", "--xdoc-options"),
        *filter(None, [options.ini.get("xdoctest_options")]),
    ]
    for option in given:
        for flag in " ".join(_lines(option)).upper().replace(",", " ").split():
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


def _files(options: Options, draft: Draft) -> None:
    globs = [*options.values("--doctest-glob", "--xdoctest-glob", "--xdoc-glob")]
    if place := options.switch("doctest_rst", "--doctest-rst"):
        kinds = [
            *options.values("--text-file-format"),
            options.ini.get("text_file_format", Option("rst", "")),
        ]
        globs.append(Option(f"*.{kinds[0].value}", place))
    for pattern, place in globs:
        draft.set("include", [] if pattern.endswith(_SEARCHED_ANYWAY) else [pattern], place)
        draft.runs_pages = place
    for path, place in options.values("--ignore"):
        draft.set("exclude", [f"/{os.path.normpath(path).replace(os.sep, '/')}"], place)
    patterns = [options.ini.get(name) for name in ("norecursedirs", "doctest_norecursedirs")]
    for option in [*options.values("--ignore-glob"), *filter(None, patterns)]:
        draft.set(
            "exclude",
            [as_gitignore(word) for word in option.words if not word.startswith(".")],
            option.place,
        )
    if roots := options.ini.get("pythonpath"):
        draft.set("import-roots", roots.words, roots.place)
    if paths := options.ini.get("testpaths"):
        draft.paths += [path for path in paths.words if (draft.root / path).exists()]


def as_gitignore(pattern: str) -> str:
    """pytest matches a pattern against the end of a path, and lets `*` cross folders.

    Example:
        >>> [as_gitignore(pattern) for pattern in ("build", "*/setup_package.py", "docs/_build")]
        ['build', '**/setup_package.py', '**/docs/_build']
    """
    pattern = pattern.replace("[\\/]", "/").replace("[/]", "/").removeprefix("./")
    return (
        "**/" + pattern.removeprefix("**/").removeprefix("*/")
        if "/" in pattern.rstrip("/")
        else pattern
    )


def _lines(option: Option) -> list[str]:
    return (
        [str(item) for item in option.value]
        if isinstance(option.value, list)
        else [str(option.value)]
    )


def _number(option: Option) -> float:
    try:
        return float(checked("rtol", float(option.value), Path()))
    except (TypeError, ValueError, UsageError):
        raise UsageError(
            f"{option.place}: expected a number of 0 or more, got {option.value!r}"
        ) from None
