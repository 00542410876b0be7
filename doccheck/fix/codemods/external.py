"""`doccheck codemod`: loads a user's transformer or command, and applies it to examples."""

from __future__ import annotations

import argparse
import builtins
import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import resolve_name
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
from doccheck.fix.codemods.alignment import Entry, entries_of, last_row, marked_tree, with_entries
from doccheck.fix.codemods.script import Kind, Script, is_meant_as_example
from doccheck.fix.codemods.splice import splice
from doccheck.fix.draft import Draft, Keep, obstacles, with_refusals
from doccheck.fix.names import from_import
from doccheck.fix.scope import Scope, given_imports, sees_module
from doccheck.model import CannotEditError, Finding, Fix, ParsedFile
from doccheck.selection import named_findings
from doccheck.syntax.parsing import imported_names, parse_snippet

_Import = libcst.Import | libcst.ImportFrom
_NAME_PROVIDERS = {FullyQualifiedNameProvider, QualifiedNameProvider, ScopeProvider}
# The new tree, or None if the code is as it was, and the codemod's warnings.
_Transformed = tuple[libcst.Module | None, list[str]]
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
        given, found = given_imports(parsed, settings), []
        for text in parsed.docstrings:
            docstring, findings = text.docstring, list[Finding]()
            parts = [example.steps for example in text.examples if is_meant_as_example(example)]
            blocks = plain_blocks(text, settings)
            for steps in (*parts, *(read_promptless(docstring, block.rows) for block in blocks)):
                prelude = _Prelude(
                    parsed, Scope(steps, given), given, sees_module(parsed, settings)
                )
                findings += self._findings(Script.of(docstring, steps), parsed, prelude)
            # They share one fix, because a block without prompts may stand within an example.
            edits = (edit for finding in findings if finding.fix for edit in finding.fix.edits)
            fix = Fix(tuple(edits), safe=False)
            found += [
                replace(finding, fix=finding.fix and fix, rule="codemod", owner=docstring.name)
                for finding in findings
            ]
        found, start = named_findings(parsed, found, only), Draft.of(parsed)
        draft, reasons = start.apply(found, settings, Keep.NOTHING, Keep.PROSE | Keep.OUTPUT)
        left = [finding for finding in found if not finding.fix]
        return draft.leaving([*left, *obstacles(with_refusals(found, reasons))], found_in=start)

    def _findings(self, script: Script, parsed: ParsedFile, prelude: _Prelude) -> Iterator[Finding]:
        name, docstring = self.kind.__name__, script.docstring
        for step in script.unread[:1]:
            more = f" and {len(script.unread) - 1} more" if script.unread[1:] else ""
            why = "it is not valid Python or holds a placeholder"
            message = f"{name} does not see this statement{more}: {why}"
            yield Finding(docstring.row_span(step.code[0].row), message, is_cosmetic=True)
        if not any(piece.kind is Kind.STATEMENT for piece in script.pieces):
            return
        span = docstring.row_span(script.pieces[0].lines[0].row)
        try:
            module, remarks = self._transformed(marked_tree(script), parsed, prelude)
            edits = [*splice(script, prelude.with_missing_packages(module))] if module else []
        except CannotEditError as error:
            yield Finding(span, f"{name} cannot change this example; {error}")
            return
        yield from (Finding(span, f"{name} says: {text}", is_cosmetic=True) for text in remarks)
        if edits:
            yield Finding(span, f"{name} changes this example", fix=Fix(tuple(edits)))

    def _transformed(
        self, module: libcst.Module, parsed: ParsedFile, prelude: _Prelude
    ) -> _Transformed:
        """Raises CannotEditError if the codemod raises."""
        if _NAME_PROVIDERS.intersection(self.kind.get_inherited_dependencies()) and prelude.code:
            result, remarks = self._run(prelude.added_to(module), parsed)
            if result and (result := prelude.taken_from(result, module)):
                return result, remarks
            # With the prelude, `old` reads as `module.old`. A codemod that was told to look for
            # plain `old` has passed it over, so it gets another chance.
        return self._run(module, parsed)

    def _run(self, module: libcst.Module, parsed: ParsedFile) -> _Transformed:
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
            return None, [*context.warnings, f"it skips this example: {reason}".removesuffix(": ")]
        except (Exception, SystemExit) as error:
            raise CannotEditError(f"it raises {_described(error)}") from None
        return result if is_changed else None, context.warnings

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
            full_package_name=_package_of(parsed),
            metadata_manager=manager,
        )


def _package_of(parsed: ParsedFile) -> str:
    name = parsed.module.name
    return name if parsed.source.path.stem == "__init__" else name.rpartition(".")[0]


class _Prelude:
    """Tells a codemod what the names stand for that one example uses without importing them.

    They come from its module or from the setup. A codemod that follows imports gets them as imports
    above the code, and those are taken out again afterwards.

    Args:
        given: What its module and the setup import.
        sees_module: Whether any other name that it reads is taken for a global of its module.
    """

    def __init__(
        self, parsed: ParsedFile, scope: Scope, given: Mapping[str, str], sees_module: bool
    ) -> None:
        is_importable = sees_module and parsed.module.name.replace(".", "_").isidentifier()
        self._module = parsed.module.name if is_importable else ""
        self._given = {
            name: _absolute(target, _package_of(parsed)) for name, target in given.items()
        }
        self._packages = {held.partition(".")[0] for held in scope.imports.values()} - scope.reads
        free = sorted(name for name in scope.reads - scope.bound if name != "_")
        own = {
            name: f"{self._module}.{name}"
            for name in free
            if self._module and not hasattr(builtins, name)
        }
        targets = own | {name: self._given[name] for name in free if name in self._given}
        self.code = "".join(f"{from_import(name, target)}\n" for name, target in targets.items())

    def added_to(self, module: libcst.Module) -> libcst.Module:
        return module.with_changes(body=[*libcst.parse_module(self.code).body, *module.body])

    def taken_from(self, result: libcst.Module, original: libcst.Module) -> libcst.Module | None:
        """The result without the imports that the example is given. None if no more has changed."""
        entries = entries_of(result)
        rest = with_entries(result, [entry for entry in entries if not _is_new_import(entry)])
        if [*filter(None, rest.code.split("\n"))] == [*filter(None, original.code.split("\n"))]:
            return None
        needed = (self._needed(entry) if _is_new_import(entry) else entry for entry in entries)
        return with_entries(result, [*filter(None, needed)])

    def with_missing_packages(self, result: libcst.Module) -> libcst.Module:
        """Imports each package that the result names in full, and the example only by an alias.

        libcst's `RenameCommand` turns `np.old` into `numpy.new`, and does not import `numpy`.
        """
        code = parse_snippet(result.code)
        missing = sorted((code.reads - code.binds - self._given.keys()) & self._packages)
        imports = [libcst.parse_statement(f"import {name}") for name in missing]
        return result.with_changes(body=[*imports, *result.body])

    def _needed(self, entry: Entry) -> Entry | None:
        node = libcst.ensure_type(entry, libcst.SimpleStatementLine).body[0]
        if not isinstance(node, _Import) or isinstance(node.names, libcst.ImportStar):
            return entry
        aliases = (alias.with_changes(comma=libcst.MaybeSentinel.DEFAULT) for alias in node.names)
        needed = [
            alias
            for alias in aliases
            if not self._is_given(node.with_changes(names=[alias]), alias)
        ]
        return entry.with_changes(body=[node.with_changes(names=needed)]) if needed else None

    def _is_given(self, node: _Import, alias: libcst.ImportAlias) -> bool:
        statement = parse_snippet(libcst.Module(()).code_for_node(node))
        [(name, target)] = imported_names(statement.body).items()
        is_submodule = not alias.asname and "." in alias.evaluated_name
        return not is_submodule and target in (self._given.get(name), f"{self._module}.{name}")


def _is_new_import(entry: Entry) -> bool:
    if not isinstance(entry, libcst.SimpleStatementLine) or last_row(entry) is not None:
        return False
    return len(entry.body) == 1 and isinstance(entry.body[0], _Import)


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
