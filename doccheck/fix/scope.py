"""What the names in an example stand for, and where an import or a seed can be added to it."""

import ast
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from doccheck import frameworks
from doccheck.config import Replacement, Settings
from doccheck.model import CannotEditError, Example, Module, ParsedFile, Step
from doccheck.syntax.parsing import Import, dotted, imported_names, module_level, parse_snippet

SEED = 0
Bans = Mapping[str, str | Replacement]
# The frameworks that a name such as `nn` or `F` may belong to.
FRAMEWORKS = tuple(framework.name for framework in frameworks.ALL if framework.shared_aliases)
ALIASES = {
    **frameworks.ALIASES,
    "mpl": "matplotlib",
    "nx": "networkx",
    "pd": "pandas",
    "plt": "matplotlib.pyplot",
    "sns": "seaborn",
    "xr": "xarray",
}
# Standard modules whose names are common for variables, such as `code` and `queue`, are left out.
_OTHER_MODULES = """
    matplotlib networkx pandas scipy sympy
    asyncio collections contextlib copy dataclasses functools io itertools json logging math
    operator os pathlib pickle re shutil subprocess sys tempfile textwrap threading time typing
    warnings
"""
_MODULES = frozenset((*frameworks.FRAMEWORKS, *_OTHER_MODULES.split()))
_OWN_GENERATORS = {"SystemRandom", *(name.rpartition(".")[2] for name in frameworks.OWN_GENERATORS)}


class Addition(NamedTuple):
    """A statement to add above or below the one whose first row is `row`."""

    code: str
    row: int
    is_below: bool = False


def module_called(name: str, framework: str | None) -> str | None:
    """The module that people import under this name, in an example that uses this framework.

    Example:
        >>> module_called("np", None), module_called("F", "paddle"), module_called("F", None)
        ('numpy', 'paddle.nn.functional', None)
    """
    if framework and name in frameworks.FRAMEWORKS[framework].shared_aliases:
        return frameworks.FRAMEWORKS[framework].shared_aliases[name]
    return name if name in _MODULES else ALIASES.get(name)


def import_statement(name: str, target: str) -> str:
    """The import that binds `name` to the module `target`."""
    return f"import {target}" if name == target else f"import {target} as {name}"


def from_import(name: str, target: str) -> str:
    """The same in the form `from package import last`, which also serves for what is no module."""
    package, _, last = target.rpartition(".")
    return f"from {package} {import_statement(name, last)}".removeprefix("from  ")


def usual_import(name: str, module: Module, framework: str | None) -> str:
    """The import of a well-known module or of the project's own package. Empty for other names.

    Example:
        >>> module = Module("shop.cart", ())
        >>> [usual_import(name, module, None) for name in ("pd", "shop", "total")]
        ['import pandas as pd', 'import shop', '']
    """
    package = module.name.partition(".")[0] if module.is_importable else ""
    framework = framework or (package if package in FRAMEWORKS else None)
    target = name if name == package else module_called(name, framework)
    return import_statement(name, target) if target else ""


def is_from_earlier_example(
    name: str, example: Example, others: Iterable[Example], settings: Settings
) -> bool:
    """Whether only a section's header keeps an example from seeing the name.

    Args:
        others: The examples of its file.
    """
    if settings.split != "section" or not example.docstring or not example.module.is_importable:
        return False
    steps = []
    for other in others:
        is_same_text = other.docstring and other.docstring.text == example.docstring.text
        if is_same_text and other.line < example.line and not other.skip:
            steps += [step for step in other.steps if step.skip is None]
    return any(name in parse_snippet(step.source).binds for step in steps)


def bans_on(name: str, bans: Iterable[str]) -> list[str]:
    """The bans that cover a name, from the widest to the narrowest."""
    return sorted((ban for ban in bans if f"{name}.".startswith(f"{ban}.")), key=len)


def replacement_of(name: str, bans: Bans) -> tuple[str, str] | None:
    """The replacement in the narrowest ban on a name, and the rest of the name.

    Example:
        >>> bans = {"old": Replacement("new"), "old.gone": "it has no successor"}
        >>> replacement_of("old.io.read", bans), replacement_of("old.gone", bans)
        (('new', '.io.read'), None)
    """
    for ban in bans_on(name, bans)[-1:]:
        if isinstance(entry := bans[ban], Replacement):
            return entry.replacement, name.removeprefix(ban)
    return None


def advice_for(ban: str, bans: Bans) -> str:
    entry = bans[ban]
    return (
        (entry.advice or f"use `{entry.replacement}`") if isinstance(entry, Replacement) else entry
    )


def sees_module(parsed: ParsedFile, settings: Settings) -> bool:
    """Whether a file's examples run among the globals of its module."""
    return settings.namespace == "module" and parsed.module.is_importable


def given_imports(parsed: ParsedFile, settings: Settings) -> dict[str, str]:
    """What the names stand for that an example gets from its module's and the setup's imports."""
    of_module = module_level(parsed.tree) if parsed.tree and sees_module(parsed, settings) else ()
    return imported_names([*of_module, *parse_snippet(settings.setup).body])


def runs_whenever(step: Step, other: Step) -> bool:
    """Whether no SKIP or requirement leaves a step out where the other one runs."""
    return step.skip in (None, other.skip) and set(step.requires) <= set(other.requires)


def only_imports(step: Step) -> bool:
    body = parse_snippet(step.source).body
    return bool(body) and all(isinstance(node, Import) for node in body)


def only_seeds(step: Step) -> bool:
    """Whether a statement is a bare call of a function with `seed` in its name."""
    match parse_snippet(step.source).body:
        case [*_, ast.Expr(ast.Call(function))]:
            return "seed" in dotted(function).rpartition(".")[2]
    return False


def uses_own_generator(step: Step) -> bool:
    """Whether a statement makes a generator without a seed, as `random.Random()` does."""
    calls = (node for node in parse_snippet(step.source).nodes() if isinstance(node, ast.Call))
    bare = (dotted(call.func) for call in calls if not call.args and not call.keywords)
    return any(name.rpartition(".")[2] in _OWN_GENERATORS for name in bare)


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
        self._own = imported_names(node for snippet in snippets for node in snippet.nodes())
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

    def reference(self, target: str, module: str, imports: Mapping[str, str]) -> tuple[str, str]:
        """How to write `target`: through one of `imports`, or else through a new one of `module`.

        Returns:
            The expression, and the import statement that it needs, if any.

        Example:
            >>> scope = Scope([], {"npr": "numpy.random", "random": "random.random"})
            >>> scope.reference("numpy.random.seed", "numpy", scope.imports)
            ('npr.seed', '')
            >>> scope.reference("random.seed", "random", scope.imports)
            ('seed', 'from random import seed')
        """
        holders = [name for name, held in imports.items() if f"{target}.".startswith(f"{held}.")]
        if holders:
            name = max(holders, key=lambda name: (len(imports[name]), name in self._own))
            return name + target.removeprefix(imports[name]), ""
        if not module:
            return target, ""
        alias = next((name for name, held in ALIASES.items() if held == module), module)
        for name in (alias, module):
            if self.is_free(name.partition(".")[0]):
                return name + target.removeprefix(module), import_statement(name, module)
        package, _, last = target.rpartition(".")
        if package and self.is_free(last):
            return last, from_import(last, target)
        raise CannotEditError(f"the example uses the name `{module}` for something else")

    def import_for(self, user: Step, code: str) -> Addition:
        """An import that `user` needs, at the end of the example's first imports."""
        steps = self._running_above(user)
        if imports := [*takewhile(only_imports, steps)]:
            return Addition(code, imports[-1].row, is_below=True)
        return Addition(code, [*steps, user][0].row)

    def call_for(
        self, user: Step, target: str, call: str, *, is_early: bool = True
    ) -> list[Addition]:
        """A call of `target` that `user` depends on, with the import that it needs.

        Args:
            call: The statement, with `{}` in place of the function.
            is_early: Whether it goes above all other work, rather than right above `user`.
        """
        steps, library = self._running_above(user), target.partition(".")[0]
        imported = [
            imported_names(parse_snippet(step.source).body) if only_imports(step) else {}
            for step in steps
        ]
        usable = (self.imports.keys() - self._own.keys()).union(*imported)
        among = {name: held for name, held in self.imports.items() if name in usable}
        try:
            code, needs = self.reference(target, library, among)
        except CannotEditError:
            # The example imports the library too late, or only in a part that may not run.
            code, _ = self.reference(target, library, self.imports)
            name = code.partition(".")[0]
            needs = import_statement(name, self.imports[name])
        start = next((at for at, names in enumerate(imported) if code.split(".")[0] in names), 0)
        first = next((step for step in steps[start:] if is_early and not only_imports(step)), user)
        imports = [self.import_for(user, needs)] if needs else []
        return [*imports, Addition(call.format(code), first.row)]

    def seeds_for(self, user: Step, libraries: Iterable[str]) -> list[Addition]:
        """What seeds these libraries before `user` runs."""
        unused = "generator" if "_" in self.reads else "_"
        additions = []
        for generator in (frameworks.GENERATORS[library] for library in sorted(libraries)):
            # A returned generator is assigned, or the prompt would show it.
            lead = f"{unused} = " if generator.seed_returns_value else ""
            additions += self.call_for(user, generator.seed_function, f"{lead}{{}}({SEED})")
        return additions

    def _running_above(self, user: Step) -> list[Step]:
        """The statements above `user` that run whenever it does."""
        above = takewhile(lambda step: step is not user, self._steps)
        return [step for step in above if runs_whenever(step, user)]
