"""What an example's names stand for, and where an import or a seed can be added to it."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from doccheck.config import Settings
from doccheck.fix.names import ALIASES, FRAMEWORKS, import_statement
from doccheck.frameworks import GENERATORS, OWN_GENERATORS
from doccheck.model import CannotEditError, ParsedFile, Step
from doccheck.syntax.parsing import dotted, imported_names, module_level, parse_snippet

SEED = 0
_OWN_GENERATORS = {name.rpartition(".")[2] for name in OWN_GENERATORS}


class Addition(NamedTuple):
    """A statement to add above or below the one whose first row is `row`."""

    code: str
    row: int
    is_below: bool = False


class Reference(NamedTuple):
    """An expression for a dotted name, and the import statement that it needs, if any."""

    code: str
    needs: str = ""


def sees_module(parsed: ParsedFile, settings: Settings) -> bool:
    """Whether a file's examples run among the globals of its module."""
    return settings.namespace == "module" and parsed.module.is_importable


def given_imports(parsed: ParsedFile, settings: Settings) -> dict[str, str]:
    """What the names stand for that an example gets from its module's and the setup's imports."""
    of_module = module_level(parsed.tree) if parsed.tree and sees_module(parsed, settings) else ()
    return imported_names([*of_module, *parse_snippet(settings.setup).body])


def only_imports(step: Step) -> bool:
    body = parse_snippet(step.source).body
    return bool(body) and all(isinstance(node, ast.Import | ast.ImportFrom) for node in body)


def only_seeds(step: Step) -> bool:
    """Whether a statement is a bare call of a function with `seed` in its name."""
    match parse_snippet(step.source).body:
        case [*_, ast.Expr(ast.Call(function))]:
            return "seed" in dotted(function).rpartition(".")[2]
    return False


def uses_own_generator(step: Step) -> bool:
    """Whether a statement draws without the global generators, as `default_rng()` lets it."""
    snippet = parse_snippet(step.source)
    nodes = (node for statement in snippet.body for node in ast.walk(statement))
    calls = (node for node in nodes if isinstance(node, ast.Call))
    names = {
        dotted(call.func).rpartition(".")[2] for call in calls if not [*call.args, *call.keywords]
    }
    return "secrets" in snippet.reads or not names.isdisjoint({*_OWN_GENERATORS, "SystemRandom"})


class Scope:
    """The names of one example.

    Attributes:
        imports: What each imported name stands for, the given ones included.
        bound: The names that the example binds.
        variables: Those of them that it does not import.
    """

    def __init__(self, steps: Sequence[Step], given: Mapping[str, str]) -> None:
        self._steps = [step for step in steps if step.has_code]
        snippets = [parse_snippet(step.source) for step in self._steps]
        statements = (statement for snippet in snippets for statement in snippet.body)
        self._own = imported_names(node for top in statements for node in ast.walk(top))
        self.reads = {name for snippet in snippets for name in snippet.reads}
        self.bound = {name for snippet in snippets for name in snippet.binds}
        self.variables = self.bound - self._own.keys()
        imports = {**given, **self._own}
        self.imports = {name: held for name, held in imports.items() if name not in self.variables}

    @cached_property
    def framework(self) -> str | None:
        """The one framework that the example uses or, failing that, is given."""
        used = {self.imports.get(name, name) for name in (*self._own, *self.reads - self.variables)}
        for targets in (used, self.imports.values()):
            if found := {target.partition(".")[0] for target in targets}.intersection(FRAMEWORKS):
                return found.pop() if len(found) == 1 else None
        return None

    def is_free(self, name: str) -> bool:
        return name not in self.imports and name not in self.variables

    def reference(
        self, target: str, module: str, among: Mapping[str, str] | None = None
    ) -> Reference:
        """How to write `target`: through an import, or else through a new one of `module`.

        Example:
            >>> scope = Scope([], {"npr": "numpy.random", "random": "random.random"})
            >>> scope.reference("numpy.random.seed", "numpy")
            Reference(code='npr.seed', needs='')
            >>> scope.reference("random.seed", "random")
            Reference(code='seed', needs='from random import seed')
        """
        imports = self.imports if among is None else among
        holders = [name for name, held in imports.items() if f"{target}.".startswith(f"{held}.")]
        if holders:
            name = max(holders, key=lambda name: (len(imports[name]), name in self._own))
            return Reference(name + target.removeprefix(imports[name]))
        if not module:
            return Reference(target)
        alias = next((name for name, held in ALIASES.items() if held == module), module)
        for name in (alias, module):
            if self.is_free(name.partition(".")[0]):
                return Reference(name + target.removeprefix(module), import_statement(name, module))
        package, _, last = target.rpartition(".")
        if package and self.is_free(last):
            return Reference(last, f"from {package} import {last}")
        raise CannotEditError(f"the example uses the name `{module}` for something else")

    def import_for(self, user: Step, code: str) -> Addition:
        """An import that `user` needs, at the end of the example's first imports."""
        steps = list(self._running_with(user))
        first_other = next(
            at for at, step in enumerate(steps) if not only_imports(step) or step is user
        )
        step = steps[max(first_other - 1, 0)]
        return Addition(code, step.code[0].row, is_below=first_other > 0)

    def call_for(
        self, user: Step, target: str, call: str, *, is_early: bool = True
    ) -> list[Addition]:
        """A call of `target` that `user` depends on, with the import that it needs.

        Args:
            call: The statement, with `{}` in place of the function.
            is_early: Whether it goes above all other work, rather than right above `user`.
        """
        steps = list(self._running_with(user))
        imported = [
            imported_names(parse_snippet(step.source).body) if only_imports(step) else {}
            for step in steps
        ]
        usable = (self.imports.keys() - self._own.keys()).union(*imported)
        among = {name: held for name, held in self.imports.items() if name in usable}
        try:
            reference = self.reference(target, target.partition(".")[0], among)
        except CannotEditError:
            # The example imports the library too late, or only in a part that may not run.
            reference = self.reference(target, target.partition(".")[0])
            name = reference.code.partition(".")[0]
            reference = reference._replace(needs=import_statement(name, self.imports[name]))
        name = reference.code.partition(".")[0]
        start = next((at for at, names in enumerate(imported) if name in names), 0)
        first = next((step for step in steps[start:] if is_early and not only_imports(step)), user)
        needs = [self.import_for(user, reference.needs)] if reference.needs else []
        return [*needs, Addition(call.format(reference.code), first.code[0].row)]

    def seeds_for(self, user: Step, libraries: Iterable[str]) -> list[Addition]:
        """What seeds these libraries before `user` runs."""
        unused = "generator" if "_" in self.reads else "_"
        additions = []
        for generator in (GENERATORS[library] for library in sorted(libraries)):
            # A returned generator is assigned, or the prompt would show it.
            lead = f"{unused} = " if generator.seed_returns_value else ""
            additions += self.call_for(user, generator.seed_function, f"{lead}{{}}({SEED})")
        return additions

    def _running_with(self, user: Step) -> Iterator[Step]:
        """The steps down to `user` that run whenever it does."""
        for step in self._steps:
            if step.skip in (None, user.skip) and set(step.requires) <= set(user.requires):
                yield step
            if step is user:
                return
