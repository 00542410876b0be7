"""Runs a user's transformer or codemod command on the code of an example."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import libcst
from libcst.codemod import Codemod, CodemodContext, SkipFile
from libcst.metadata import (
    FullRepoManager,
    FullyQualifiedNameProvider,
    QualifiedNameProvider,
    ScopeProvider,
)

from doccheck.codemods.loading import CodemodClass, described
from doccheck.codemods.prelude import Prelude, package_of
from doccheck.errors import UsageError
from doccheck.model import CannotEditError, ParsedFile

_NAME_PROVIDERS = {FullyQualifiedNameProvider, QualifiedNameProvider, ScopeProvider}


class Transformed(NamedTuple):
    """`module` is None if the code is as it was. `remarks` are the codemod's warnings."""

    module: libcst.Module | None
    remarks: list[str]


@dataclass(frozen=True)
class ExternalCodemod:
    """A class with the arguments of its constructor. Each example gets an instance of its own."""

    kind: CodemodClass
    arguments: Mapping[str, object]

    def __post_init__(self) -> None:
        try:
            self._instance(CodemodContext())
        except (Exception, SystemExit) as error:
            raise UsageError(f"{self.kind.__name__}: {described(error)}") from None

    def apply(self, module: libcst.Module, parsed: ParsedFile, prelude: Prelude) -> Transformed:
        """Raises CannotEditError if the codemod raises."""
        if _NAME_PROVIDERS.intersection(self.kind.get_inherited_dependencies()) and prelude.code:
            result, remarks = self._run(prelude.added_to(module), parsed)
            if result and (result := prelude.taken_from(result, module)):
                return Transformed(result, remarks)
            # With the prelude `old` reads as `module.old`, so a codemod that was told plain `old` has passed it over.
        return self._run(module, parsed)

    def _run(self, module: libcst.Module, parsed: ParsedFile) -> Transformed:
        context = self._context(parsed)
        try:
            instance = self._instance(context)
            if isinstance(instance, Codemod):
                result = instance.transform_module(module)
            elif context.metadata_manager:
                cache = context.metadata_manager.get_cache_for_path(str(context.filename))
                result = libcst.MetadataWrapper(module, cache=cache).visit(instance)
            else:
                result = libcst.MetadataWrapper(module, unsafe_skip_copy=True).visit(instance)
            is_changed = libcst.ensure_type(result, libcst.Module).code != module.code
        except SkipFile as reason:
            return Transformed(
                None, [*context.warnings, f"it skips this example: {reason}".removesuffix(": ")]
            )
        except (Exception, SystemExit) as error:
            raise CannotEditError(f"it raises {described(error)}") from None
        return Transformed(result if is_changed else None, context.warnings)

    def _instance(self, context: CodemodContext) -> libcst.CSTTransformer | Codemod:
        if issubclass(self.kind, Codemod):
            return self.kind(context, **self.arguments)
        return self.kind(**self.arguments)

    def _context(self, parsed: ParsedFile) -> CodemodContext:
        file, name, manager = os.path.abspath(parsed.source.path), parsed.module.name, None
        if FullyQualifiedNameProvider in self.kind.get_inherited_dependencies():
            root = next(
                (root for root in parsed.module.roots if Path(file).is_relative_to(root)),
                Path(file).parent,
            )
            manager = FullRepoManager(root, [file], [FullyQualifiedNameProvider])
        return CodemodContext(
            filename=file,
            full_module_name=name,
            full_package_name=package_of(parsed),
            metadata_manager=manager,
        )
