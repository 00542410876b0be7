"""The registry of rules, presets and comparisons, and the settings that depend on it."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pluggy

from doccheck.config import (
    PRESETS,
    SETTINGS_FILE,
    Settings,
    check_preset,
    nearest_file,
    read_settings,
)
from doccheck.errors import UsageError
from doccheck.model import Finding
from doccheck.worker.origins import is_installed

if TYPE_CHECKING:
    from doccheck.lint.file import CheckedFile
    from doccheck.lint.rule import Rule

_hookspec = pluggy.HookspecMarker("doccheck")
hookimpl = pluggy.HookimplMarker("doccheck")


def load_settings(
    paths: Iterable[str | os.PathLike[str]] = (),
    *,
    config: str | os.PathLike[str] | None = None,
    **options: object,
) -> Settings:
    """The settings that hold for `paths`.

    Args:
        paths: The nearest `pyproject.toml` with a `[tool.doccheck]` table is looked for above
            what these have in common, and then above the working folder.
        config: A file to read instead.
        options: Settings that win over the file, with underscores for hyphens. None is ignored.

    Raises:
        UsageError: A key or value is wrong, the file cannot be read, or a plug-in is broken.

    Example:
        >>> settings = load_settings(preset="paddle", jobs=2)
        >>> settings.namespace, settings.jobs
        ('empty', 2)
    """
    return NearestSettings(config, options)(*paths)


class NearestSettings:
    """Gives each path the settings of the nearest file above it, or else of the working folder.

    Args:
        config: A file that holds for every path instead.
        options: Settings that win over any file.
    """

    def __init__(
        self, config: str | os.PathLike[str] | None, options: Mapping[str, object]
    ) -> None:
        self._config, self._options = config, options
        self._of_folder, self._of_file = cache(self._find), cache(self._read)

    def __call__(self, *paths: str | os.PathLike[str]) -> Settings:
        """The settings of the folder that holds all these paths. Names of modules do not count."""
        names = (os.fspath(path).partition("::")[0] for path in paths)
        existing = [os.path.abspath(name) for name in names if os.path.lexists(name)]
        try:
            common = os.path.commonpath(existing)
        except ValueError:  # There are none, or they are on several drives.
            common = os.getcwd()
        return self._of_folder(common if os.path.isdir(common) else os.path.dirname(common))

    def _find(self, folder: str) -> Settings:
        if self._config:
            return self._of_file(Path(self._config))
        parent = os.path.dirname(folder)
        if parent != folder and not os.path.exists(os.path.join(folder, SETTINGS_FILE)):
            return self._of_folder(parent)
        return self._of_file(nearest_file(Path(folder)) or nearest_file(Path.cwd()))

    def _read(self, file: Path | None) -> Settings:
        return read_settings(file, self._options, lambda settings: Registry(settings).presets)


class _Hooks:
    @_hookspec
    def doccheck_compare(self, want: str, got: str, flags: frozenset[str]) -> bool | None:
        """Whether the output matches. None leaves the decision to the next plug-in."""

    @_hookspec
    def doccheck_rules(self) -> Iterable[Rule] | None:
        """More lint rules."""

    @_hookspec
    def doccheck_presets(self) -> Mapping[str, Mapping[str, object]] | None:
        """More presets, each a table of settings under its name."""


class Registry:
    """What doccheck, the installed plug-ins and those in the `plugins` setting offer.

    doccheck's own rules and comparison are imported on first use, since few commands need both.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._manager = manager = pluggy.PluginManager("doccheck")
        manager.add_hookspecs(_Hooks)
        self._plugins = _load(settings.plugins, settings.root, tuple(sys.path))
        for name, plugin in self._plugins.items():
            with _blamed_on(name):
                if not manager.is_registered(plugin):
                    manager.register(plugin, name)
                    manager.check_pending()
                if not manager.get_hookcallers(plugin):
                    raise TypeError("it has no function that is marked with @doccheck.hookimpl")

    def compare(self, want: str, got: str, flags: frozenset[str]) -> bool:
        from doccheck.compare.matching import output_matches

        for plugin, answer in self._answers("doccheck_compare", want=want, got=got, flags=flags):
            with _blamed_on(plugin):
                # Anything else, such as a message or a match object, would count as a pass.
                if answer not in (True, False):
                    expected = "doccheck_compare must return True, False or None"
                    raise TypeError(f"{expected}, not {answer!r}")
            return bool(answer)
        return output_matches(got, want, flags, self._settings)

    @cached_property
    def rules(self) -> dict[str, Rule]:
        from doccheck.lint.rule import Rule
        from doccheck.lint.rules import BUILT_IN_RULES

        rules = {rule.name: rule for rule in BUILT_IN_RULES}
        for plugin, offered in self._answers("doccheck_rules"):
            with _blamed_on(plugin):
                for rule in offered:
                    if not isinstance(rule, Rule):
                        raise TypeError(
                            f"doccheck_rules gave {rule!r}, which was not made with @doccheck.rule"
                        )
                    _add(rules, rule.name, _guarded(plugin, rule), "rule")
        return rules

    @cached_property
    def presets(self) -> dict[str, Mapping[str, object]]:
        presets: dict[str, Mapping[str, object]] = dict(PRESETS)
        for plugin, offered in self._answers("doccheck_presets"):
            with _blamed_on(plugin):
                for name, table in dict(offered).items():
                    check_preset(name, table)
                    _add(presets, name, table, "preset")
        return presets

    @property
    def files(self) -> list[Path]:
        """The source of the plug-ins, of their packages and of the project's modules they use."""
        plugins = self._plugins.values()
        tops = {getattr(plugin, "__name__", "").partition(".")[0] for plugin in plugins}
        files = {getattr(plugin, "__file__", None) for plugin in plugins}
        for name, module in [*sys.modules.items()] if plugins else ():
            file, top = getattr(module, "__file__", None) or "", name.partition(".")[0]
            is_other = top in (*sys.stdlib_module_names, "doccheck") or is_installed(file)
            if top in tops or (Path(file).is_relative_to(self._settings.root) and not is_other):
                files.add(file)
        return sorted(map(Path, filter(None, files)))

    def _answers(self, hook: str, **arguments: object) -> Iterator[tuple[str, Any]]:
        """Each plug-in that has an answer, with that answer, in the order that pluggy gives them.

        They are called one by one, so that a fault can be blamed on its plug-in.
        """
        for offer in reversed(getattr(self._manager.hook, hook).get_hookimpls()):
            with _blamed_on(offer.plugin_name):
                answer = offer.function(*(arguments[name] for name in offer.argnames))
            if answer is not None:
                yield offer.plugin_name, answer


def _add(known: dict[str, Any], name: str, value: object, kind: str) -> None:
    if known.setdefault(name, value) is not value:
        raise ValueError(f"there is a {kind} named '{name}' already")


@contextmanager
def _blamed_on(plugin: str) -> Iterator[None]:
    """Turns what a plug-in raises into a message that names it and the line of its own code."""
    try:
        yield
    except (Exception, SystemExit) as error:
        import traceback

        machinery = tuple(
            os.path.dirname(file or "") for file in (__file__, pluggy.__file__, importlib.__file__)
        )
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith(("<", *machinery))
            and "contextlib" not in frame.filename
        ]
        place = f"{frames[-1].filename}:{frames[-1].lineno}: " if frames else ""
        cause = str(error) if isinstance(error, UsageError) else f"{type(error).__name__}: {error}"
        raise UsageError(f"plug-in {plugin}: {place}{' '.join(cause.split())}") from None


def _guarded(plugin: str, rule: Rule) -> Rule:
    def check(file: CheckedFile) -> list[Finding]:
        with _blamed_on(plugin):
            findings = list(rule.check(file) or ())
            length = len(file.source.text)
            for finding in findings:
                if not (isinstance(finding, Finding) and 0 <= finding.offset <= length):
                    raise TypeError(
                        f"the rule {rule.name} gave something that is no Finding within {file.path}"
                    )
            return findings

    return rule._replace(check=check)


@cache
def _load(names: tuple[str, ...], folder: Path, search_path: tuple[str, ...]) -> dict[str, object]:
    """The installed plug-ins and the named ones. `search_path` is only a part of the cache key."""
    from importlib.metadata import entry_points

    plugins: dict[str, object] = {}
    for entry in entry_points(group="doccheck"):
        with _blamed_on(entry.name):
            plugins[entry.name] = entry.load()
    for name in names:
        with _blamed_on(name):
            plugins[name] = _import(name, folder)
    return plugins


def forget_plugins(files: Container[str]) -> None:
    """Has the modules in these files imported anew, for `--watch`."""
    _load.cache_clear()
    for name, module in [*sys.modules.items()]:
        if (file := getattr(module, "__file__", None) or "") in files and not is_installed(file):
            del sys.modules[name]
            # Python would take the old bytecode after a second edit within one second.
            with suppress(OSError):
                os.unlink(importlib.util.cache_from_source(file))


def _import(name: str, folder: Path) -> object:
    """A module from beside the settings file, or else an installed one."""
    top = name.partition(".")[0]
    beside = importlib.machinery.PathFinder.find_spec(top, [str(folder)])
    loaded = sys.modules.get(top)
    if beside and beside.origin and loaded and getattr(loaded, "__file__", None) != beside.origin:
        # Another project's plug-in of that name was loaded earlier in this process.
        for other in [other for other in sys.modules if other.partition(".")[0] == top]:
            del sys.modules[other]
    sys.path.insert(0, str(folder))
    try:
        return importlib.import_module(name)
    finally:
        sys.path.remove(str(folder))
