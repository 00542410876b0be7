"""`--since`: asks git what has changed, and works out which examples that can affect."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from doccheck.changed.fingerprints import Change, fingerprint
from doccheck.collect.files import UnreadableError, read_bytes
from doccheck.collect.folders import pattern_rule
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.formats import format_of
from doccheck.git import GitError, git, listed_by
from doccheck.model import Example


def affected(
    ref: str, examples: Sequence[Example], settings: Settings
) -> tuple[list[Example], str]:
    """The examples that the changes since the work left `ref` can affect.

    A change to documentation affects its own file. Any other affects all examples, and then the
    second result names it.
    """
    real = {path: path.resolve() for path in {example.path for example in examples}}
    try:
        start = os.path.commonpath([file.parent for file in real.values()] or [Path.cwd()])
        top = Path(git(Path(start), "rev-parse", "--show-toplevel").strip())
        base = git(top, "merge-base", "--end-of-options", ref, "HEAD").strip()
    except GitError as error:
        advice = "a shallow clone needs the history fetched"
        raise UsageError(f"--since {ref}: {error} ({advice})") from None
    changed = listed_by(
        top, "diff", "--name-only", "--no-renames", "--ignore-submodules=none", base
    )
    changed |= listed_by(top, "ls-files", "--others", "--exclude-standard")
    is_data = pattern_rule(settings.root, settings.data_files)
    for name in sorted(name for name in changed if "__pycache__/" not in name):
        if is_data(str(top / name)) or not _is_documentation(top, base, name, settings):
            return list(examples), f"{name} may affect any example"
    unchanged = {
        top / name for name in listed_by(top, "ls-files", "--recurse-submodules") - changed
    }
    return [example for example in examples if real[example.path] not in unchanged], ""


def _is_documentation(top: Path, base: str, name: str, settings: Settings) -> bool:
    """Whether a change is only to a page, or only to the docstrings and comments of a module."""
    file = top / name
    if file.suffix != ".py":
        # Inside a package a page may be data, and so may a file of a kind that is not searched.
        kind = format_of(file)
        is_page = file.suffix.lower() in kind.suffixes and not kind.is_module
        return is_page and not any(os.path.isfile(above / "__init__.py") for above in file.parents)
    # Under `import-docs` a docstring may be copied into that of another module.
    if not settings.import_docs:
        with contextlib.suppress(GitError, UnreadableError):  # It is new, or it is gone.
            old = fingerprint(os.fsencode(git(top, "cat-file", "blob", f"{base}:{name}")))
            new = fingerprint(data := read_bytes(file))
            # A module that names `__doc__` may use its docstrings as data.
            harmless = Change.TEXT if b"__doc__" in data else Change.PROSE
            return bool(old and new and old.change_to(new) <= harmless)
    return False
