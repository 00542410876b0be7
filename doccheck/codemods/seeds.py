"""How each library is seeded."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from doccheck.codemods.scope import Addition, Scope
from doccheck.frameworks import GENERATORS
from doccheck.frameworks import OWN_GENERATORS as OWN_GENERATORS
from doccheck.model import Step
from doccheck.syntax.names import dotted
from doccheck.syntax.snippets import parse_snippet

SEED = 0
SEED_FUNCTIONS = {name: generator.seed_function for name, generator in GENERATORS.items()}


def seed_statements(scope: Scope, libraries: Iterable[str], user: Step) -> list[Addition]:
    """What seeds these libraries before `user` runs. A returned generator is assigned, or it would be shown."""
    unused = "generator" if "_" in scope.reads else "_"
    additions = []
    for library in sorted(libraries):
        call = (
            f"{unused} = {{}}({SEED})"
            if GENERATORS[library].seed_returns_value
            else f"{{}}({SEED})"
        )
        additions += scope.call_for(user, SEED_FUNCTIONS[library], call)
    return additions


def makes_unseeded_generator(step: Step, scope: Scope) -> bool:
    calls = (
        node
        for top in parse_snippet(step.source).body
        for node in ast.walk(top)
        if isinstance(node, ast.Call)
    )
    return any(
        not (call.args or call.keywords) and dotted(call.func, scope.imports) in OWN_GENERATORS
        for call in calls
    )


def only_seeds(step: Step) -> bool:
    """Whether a statement is a bare call of a function with `seed` in its name."""
    body = parse_snippet(step.source).body
    call = body[-1].value if body and isinstance(body[-1], ast.Expr) else None
    return isinstance(call, ast.Call) and "seed" in dotted(call.func).rpartition(".")[2]
