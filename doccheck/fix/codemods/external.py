"""`doccheck codemod`: loads a user's transformer or command, and applies it to examples."""

from __future__ import annotations

import argparse
import ast
import builtins
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from importlib.util import resolve_name
from itertools import takewhile
from pathlib import Path
from typing import Any

import libcst
from libcst.codemod import Codemod, CodemodCommand, CodemodContext, SkipFile
from libcst.metadata import (
    FullRepoManager,
    FullyQualifiedNameProvider,
    QualifiedNameProvider,
    ScopeProvider,
)

from doccheck.collect.legacy import plain_blocks
from doccheck.collect.steps import read_promptless
from doccheck.config import Settings
from doccheck.errors import UsageError, did_you_mean
from doccheck.fix.codemods.script import Kind, NewPiece, Script, splice
from doccheck.fix.draft import Draft, Keep
from doccheck.fix.scope import Scope, from_import, given_imports, runs_whenever, sees_module
from doccheck.model import CannotEditError, Finding, Fix, ParsedFile
from doccheck.selection import named_findings
from doccheck.syntax.parsing import imported_names, parse_snippet

_NAME_PROVIDERS = {FullyQualifiedNameProvider, QualifiedNameProvider, ScopeProvider}
CodemodClass = type[libcst.CSTTransformer] | type[Codemod]
_LIBCST_COMMANDS = "libcst.codemod.commands"
_FLAG_OPTIONS: dict[str, dict[str, Any]] = {
    "int": {"type": int},
    "float": {"type": float},
    "bool": {"action": argparse.BooleanOptionalAction},
}
_NOT_THE_CODEMOD = (
    f"{Path(__file__).parents[2]}{os.sep}",
    os.path.dirname(importlib.__file__),
    os.path.dirname(libcst.__file__),
    "<",
)


@dataclass(frozen=True)
class ExternalCodemod:
    """A class with the arguments of its constructor. Each example gets an instance of its own."""

    kind: CodemodClass
    arguments: Mapping[str, object]

    def __post_init__(self) -> None:
        try:
            self._instance(CodemodContext())
        except (Exception, SystemExit) as error:
            raise UsageError(f"{self.kind.__name__}: {_described(error)}") from None

    def apply(self, parsed: ParsedFile, settings: Settings, only: Sequence[str]) -> Draft:
        """The file after the codemod. What is left is cosmetic, unless a change was refused."""
        given, found = _GivenNames(parsed, settings), []
        for text in parsed.docstrings:
            docstring, findings = text.docstring, list[Finding]()
            parts = [example.steps for example in text.examples if example.is_meant_as_example]
            blocks = plain_blocks(text, settings)
            for steps in (*parts, *(read_promptless(docstring, block.rows) for block in blocks)):
                script, scope = Script(docstring, steps), Scope(steps, given.imports)
                findings += self._findings(script, scope, given)
            # They share one fix, because a block without prompts may stand within an example.
            edits = (edit for finding in findings if finding.fix for edit in finding.fix.edits)
            fix = Fix(tuple(edits), safe=False)
            for finding in findings:
                own = replace(finding, rule="codemod", owner=docstring.name)
                # One without a fix is listed as it is.
                found.append(replace(own, fix=fix) if own.fix else replace(own, obstacle=own))
        found = named_findings(parsed, found, only)
        return Draft.of(parsed).apply(found, settings, Keep.NOTHING, Keep.PROSE | Keep.OUTPUT)[0]

    def _findings(self, script: Script, scope: Scope, given: _GivenNames) -> Iterator[Finding]:
        name, docstring = self.kind.__name__, script.docstring
        if script.unread:
            more = f" and {len(script.unread) - 1} more" if script.unread[1:] else ""
            why = "it is not valid Python or holds a placeholder"
            span = docstring.row_span(script.unread[0].row)
            yield Finding(
                span, f"{name} does not see this statement{more}: {why}", is_cosmetic=True
            )
        if not any(piece.kind is Kind.STATEMENT for piece in script.pieces):
            return
        span = docstring.row_span(script.pieces[0].lines[0].row)
        try:
            pieces, warnings = self._transformed(script, scope, given)
            edits = [] if pieces is None else [*splice(script, given.with_packages(pieces, scope))]
        except CannotEditError as error:
            yield Finding(span, f"{name} cannot change this example; {error}")
            return
        for warning in warnings:
            yield Finding(span, f"{name} says: {warning}", is_cosmetic=True)
        if edits:
            yield Finding(span, f"{name} changes this example", fix=Fix(tuple(edits)))

    def _transformed(
        self, script: Script, scope: Scope, given: _GivenNames
    ) -> tuple[list[NewPiece] | None, list[str]]:
        """The new code, or None if it is as it was, and the codemod's warnings."""
        follows_imports = _NAME_PROVIDERS.intersection(self.kind.get_inherited_dependencies())
        if follows_imports and (imports := given.imports_for(scope)):
            body, context = [*imports, *script.tree.body], self._context(given)
            result = self._run(script.tree.with_changes(body=body), context)
            pieces = given.without_imports(script.divide(result), script) if result else None
            if pieces is not None:
                return pieces, context.warnings
            # Below its import, `old` reads as `module.old`. A codemod that was told to look for
            # plain `old` has passed it over, so it gets another chance.
        context = self._context(given)
        result = self._run(script.tree, context)
        return script.divide(result) if result else None, context.warnings

    def _run(self, tree: libcst.Module, context: CodemodContext) -> libcst.Module | None:
        """The new tree, or None if the code is as it was. Raises CannotEditError if it raises."""
        try:
            instance = self._instance(context)
            if isinstance(instance, Codemod):
                result = instance.transform_module(tree)
            else:
                manager = context.metadata_manager
                cache = manager.get_cache_for_path(str(context.filename)) if manager else {}
                result = libcst.MetadataWrapper(tree, unsafe_skip_copy=True, cache=cache).visit(
                    instance
                )
            return result if libcst.ensure_type(result, libcst.Module).code != tree.code else None
        except SkipFile as reason:
            context.warnings.append(f"it skips this example: {reason}".removesuffix(": "))
            return None
        except (Exception, SystemExit) as error:
            raise CannotEditError(f"it raises {_described(error)}") from None

    def _instance(self, context: CodemodContext) -> libcst.CSTTransformer | Codemod:
        if issubclass(self.kind, Codemod):
            return self.kind(context, **self.arguments)
        return self.kind(**self.arguments)

    def _context(self, given: _GivenNames) -> CodemodContext:
        file, manager = os.path.abspath(given.parsed.source.path), None
        if FullyQualifiedNameProvider in self.kind.get_inherited_dependencies():
            roots = (root for root in given.parsed.module.roots if Path(file).is_relative_to(root))
            root = next(roots, os.path.dirname(file))
            manager = FullRepoManager(root, [file], [FullyQualifiedNameProvider])
        return CodemodContext(
            filename=file,
            full_module_name=given.parsed.module.name,
            full_package_name=given.package,
            metadata_manager=manager,
        )


class _GivenNames:
    """The names that a file's examples get from its module or from the setup.

    A codemod that follows imports sees them as imports above the code, and those are taken out
    again afterwards.
    """

    def __init__(self, parsed: ParsedFile, settings: Settings) -> None:
        self.parsed, module = parsed, parsed.module.name
        self.package = (
            module if parsed.source.path.stem == "__init__" else module.rpartition(".")[0]
        )
        is_importable = sees_module(parsed, settings) and module.replace(".", "_").isidentifier()
        # A name that nothing imports is taken for a global of this module.
        self._module = module if is_importable else ""
        written = given_imports(parsed, settings)
        self.imports = {name: _absolute(held, self.package) for name, held in written.items()}

    def imports_for(self, scope: Scope) -> list[libcst.BaseStatement]:
        """The imports of the names which an example uses and does not bind."""
        free = sorted(scope.reads - scope.bound - {"_"})
        own = [name for name in free if self._module and not hasattr(builtins, name)]
        targets = {name: f"{self._module}.{name}" for name in own}
        targets |= {name: self.imports[name] for name in free if name in self.imports}
        return [
            libcst.parse_statement(from_import(name, target)) for name, target in targets.items()
        ]

    def without_imports(self, pieces: list[NewPiece], script: Script) -> list[NewPiece] | None:
        """The pieces without new imports of given names. None if only imports have changed."""
        kept, other_lines = [], list[str]()
        for piece in pieces:
            match parse_snippet("\n".join(piece.code)).body:
                case [ast.Import() | ast.ImportFrom() as node] if not piece.origin:
                    kept += self._not_given(piece, node)
                case _:
                    kept.append(piece)
                    other_lines += filter(None, piece.code)
        return None if other_lines == [*filter(None, script.tree.code.split("\n"))] else kept

    def _not_given(self, piece: NewPiece, node: ast.Import | ast.ImportFrom) -> list[NewPiece]:
        needed, targets = copy(node), imported_names([node])
        needed.names = []
        for alias in node.names:
            name = alias.asname or alias.name  # That of a submodule is not among the targets.
            given = (self.imports.get(name), f"{self._module}.{name}")
            if name == "*" or targets.get(name, "") not in given:
                needed.names.append(alias)
        if needed.names == node.names:
            return [piece]
        return [NewPiece((ast.unparse(needed),))] if needed.names else []

    def with_packages(self, pieces: list[NewPiece], scope: Scope) -> list[NewPiece]:
        """Imports each package that the result names in full, and the example only by an alias.

        libcst's `RenameCommand` turns `np.old` into `numpy.new`, and does not import `numpy`.
        """
        code = parse_snippet("\n".join(line for piece in pieces for line in piece.code))
        packages = {held.partition(".")[0] for held in scope.imports.values()} - scope.reads
        missing = sorted((code.reads - code.binds - self.imports.keys()) & packages)
        place = _place_for_imports(pieces)
        imports = [NewPiece((f"import {name}",)) for name in missing]
        return [*pieces[:place], *imports, *pieces[place:]]


def _place_for_imports(pieces: Sequence[NewPiece]) -> int:
    """The top, or the place below the first directives if those cover every statement."""
    steps = [piece.origin.step for piece in pieces if piece.origin and piece.is_statement]
    place = 0
    for at, piece in enumerate(takewhile(lambda piece: not piece.is_statement, pieces)):
        old = piece.origin
        covers_all = old and all(runs_whenever(old.step, step) for step in steps)
        if old and old.kind is Kind.DIRECTIVE and covers_all:
            place = at + 1
    return place


def _absolute(target: str, package: str) -> str:
    holder, _, last = target.rpartition(".")
    with suppress(ImportError):
        return f"{resolve_name(holder, package)}.{last}" if target.startswith(".") else target
    return target


def load_class(name: str) -> CodemodClass:
    """Looks in the working folder, among the installed modules, and among libcst's own commands."""
    module_name, _, class_name = name.replace(":", ".").rpartition(".")
    if not all(map(str.isidentifier, (*module_name.split("."), class_name))) or class_name == "py":
        hint = "expected a codemod as module.Class, such as rename.RenameCommand"
        raise UsageError(f"{name}: {hint}")
    names: dict[str, object] = {}
    for candidate in (module_name, f"{_LIBCST_COMMANDS}.{module_name}"):
        if class_name not in names and (module := _imported(candidate)):
            names |= vars(module)
    codemods = {
        key: found
        for key, found in names.items()
        if isinstance(found, type) and issubclass(found, libcst.CSTTransformer | Codemod)
    }
    if class_name in codemods:
        return codemods[class_name]
    if class_name in names:
        raise UsageError(f"{name} is neither a libcst.CSTTransformer nor a libcst codemod")
    if names:
        hint = did_you_mean(class_name, [*codemods])
        raise UsageError(f"{name}: {module_name} has no class {class_name}{hint}")
    places = f"in the working folder, installed, or in {_LIBCST_COMMANDS}"
    raise UsageError(f"{name}: no module {module_name} {places}")


def add_flags(kind: CodemodClass, parser: argparse.ArgumentParser) -> None:
    """A command declares its flags. For another class, each parameter of `__init__` is one."""
    if issubclass(kind, CodemodCommand) and kind.add_args is not CodemodCommand.add_args:
        kind.add_args(parser)
        return
    parameters = [*inspect.signature(kind.__init__).parameters.values()]
    # The first is `self`, and a codemod's second is its context.
    for parameter in parameters[2 if issubclass(kind, Codemod) else 1 :]:
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            continue
        name, default, annotation = parameter.name, parameter.default, parameter.annotation
        annotation = type(default) if annotation is parameter.empty else annotation
        options = _FLAG_OPTIONS.get(str(getattr(annotation, "__name__", annotation)), {})
        flags = dict.fromkeys((f"--{name}", f"--{name.replace('_', '-')}"))
        parser.add_argument(*flags, required=default is parameter.empty, default=default, **options)


def _described(error: BaseException) -> str:
    """An exception on one line, with the last line of the codemod's own code that ran."""
    place = ""
    for frame in traceback.extract_tb(error.__traceback__):
        if not frame.filename.startswith(_NOT_THE_CODEMOD):
            place = f" at {frame.filename.removeprefix(os.getcwd() + os.sep)}:{frame.lineno}"
    return f"{type(error).__name__}{place}: {' '.join(str(error).split())[:300]}".removesuffix(": ")


def _imported(name: str) -> object | None:
    folder = os.getcwd()
    sys.path.insert(0, folder)
    try:
        return importlib.import_module(name)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
            return None
        raise UsageError(f"cannot import {name}: {_described(error)}") from None
    finally:
        sys.path.remove(folder)
