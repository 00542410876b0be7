"""Type stubs. Their examples see the module that the stub describes."""

from __future__ import annotations

import os
from pathlib import Path

from doccheck.formats.python import Python


class Stub(Python):
    suffixes = ()
    named_suffixes = (".pyi",)

    def module_file(self, path: Path) -> Path | None:
        source = path.with_suffix(".py")
        return source if os.path.isfile(source) else path

    def stated_name(self, path: Path) -> tuple[Path, list[str]] | None:
        """A tree of stubs, such as `numpy-stubs`, describes a package that is installed somewhere else."""
        top = None
        for folder in path.parents:
            if os.path.isfile(folder / "__init__.py"):
                return None
            if folder.name.endswith("-stubs") and folder.name.removesuffix("-stubs").isidentifier():
                # A project is often named like the package of stubs in it, so the innermost such folder counts.
                is_project = os.path.isfile(folder / "pyproject.toml") and not os.path.isfile(
                    folder / "__init__.pyi"
                )
                top = top if is_project else folder
                break
            if not (folder.name.isidentifier() and os.path.isfile(folder / "__init__.pyi")):
                break
            top = folder
        if top is None:
            return None
        return top.parent, [top.name.removesuffix("-stubs"), *path.parent.relative_to(top).parts]
