"""Follows imports from file to file, to tell whether some code can reach a change."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from pathlib import Path

from doccheck.collect.files import UnreadableError, decode, read_bytes
from doccheck.collect.modules import module_of
from doccheck.config import Settings
from doccheck.syntax.parsing import parse_python

# With one of these modules or functions, code can load any file by a name that it works out as it runs.
_LOADING_MODULES = frozenset(
    {"imp", "importlib", "lazy_loader", "pkg_resources", "pkgutil", "runpy", "subprocess"}
)
_LOADING_FUNCTIONS = frozenset({"__import__", "exec"})


class ImportGraph:
    """Files are parsed only as far as a question needs them.

    Args:
        files: All Python files of the project, deleted ones included.
        changed: Those whose code has changed.
    """

    def __init__(
        self, files: Collection[Path], changed: Collection[Path], settings: Settings
    ) -> None:
        self._files, self._settings = files, settings
        self._reaches = dict.fromkeys(changed, True)
        self._changed = set(changed)
        self._needs = cache(self._read)
        self._named: defaultdict[str, set[Path]] = defaultdict(set)
        for file in files:
            for name in self._names_of(file):
                self._named[name].add(file)

    def reaches_change(self, file: Path, trees: Iterable[ast.AST]) -> bool:
        """Whether importing a file, or running further code in its place, can execute a changed file."""
        module = module_of(file, self._settings)
        own = self._found(module.name, file) if module.is_importable else set()
        waiting = list(own.union(*(self._imported_by(tree, file) for tree in trees)))
        seen = set(waiting)
        if any(map(self._reaches.get, waiting)):
            return True
        for one in waiting:
            needs = set() if one in self._reaches else self._needs(one)
            if any(map(self._reaches.get, needs)):
                self._reaches[one] = True
                return True
            waiting += needs - seen
            seen |= needs
        self._reaches.update(dict.fromkeys(seen, False))
        return False

    def _names_of(self, file: Path) -> Iterator[str]:
        """Any folder that is not a package may be on the search path, as that of a script is."""
        yield module_of(file, self._settings).name
        parts = [] if file.stem == "__init__" else [file.stem]
        for folder in file.parents:
            if parts and folder / "__init__.py" not in self._files:
                yield ".".join(parts)
            parts.insert(0, folder.name)

    def _read(self, file: Path) -> set[Path]:
        try:
            return self._imported_by(parse_python(decode(file, read_bytes(file)).text), file)
        except (UnreadableError, SyntaxError):
            return self._changed  # A newer Python may well be able to import it.

    def _imported_by(self, tree: ast.AST, file: Path) -> set[Path]:
        found: set[Path] = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id in _LOADING_FUNCTIONS:
                return self._changed
            for name in (
                self._names_in(node, file) if isinstance(node, ast.Import | ast.ImportFrom) else ()
            ):
                if name.partition(".")[0] in _LOADING_MODULES:
                    return self._changed
                found |= self._found(name, file)
        return found

    def _names_in(self, node: ast.Import | ast.ImportFrom, file: Path) -> list[str]:
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        own = module_of(file, self._settings).name.split(".") + ["__init__"] * (
            file.stem == "__init__"
        )
        parts = [*(own[: -node.level] if node.level else ()), *filter(None, [node.module])]
        return [".".join([*parts, alias.name]) for alias in node.names]

    def _found(self, name: str, importer: Path) -> set[Path]:
        """The files that an import of `name` may run, with the `__init__.py` of each package on the way."""
        parts = name.split(".")
        found = {importer.with_name(f"{parts[0]}.py")} if parts[0].isidentifier() else set()
        found = found.union(
            *(self._named.get(".".join(parts[:end]), ()) for end in range(1, len(parts) + 1))
        )
        if parts[-1] == "*":  # A package's `__all__` may list its submodules.
            folders = {
                file.parent for file in self._named.get(name[:-2], ()) if file.stem == "__init__"
            }
            found.update(file for file in self._files if _holder(file) in folders)
        return {file for file in found if file in self._files}


def _holder(file: Path) -> Path:
    return file.parent.parent if file.stem == "__init__" else file.parent
