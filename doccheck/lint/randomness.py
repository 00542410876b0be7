"""Follows random values from the call that draws them to the statement that shows them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from doccheck.lint.code import Statement
from doccheck.syntax.names import dotted

_LAYERS = (
    r"(?:Lazy|Simple)?(?:Linear|Bilinear|Conv\w*[123][dD]|"
    r"Embedding|RNN|LSTM|GRU|Multi[hH]eadAttention)(?!TLoss)\w*"
)
_IN_PLACE = r"(?:uniform|normal|exponential|cauchy|log_normal|geometric|bernoulli|random)_"
_NOT_A_DRAW = r"(?!seed$|[gs]et_?state$|[A-Z]|default_rng$)"
_DRAWS = {
    "torch": re.compile(
        r"torch\.(?:rand(?:n|int|perm)?(?:_like)?|normal|bernoulli|multinomial|poisson"
        r"|nn\.init\.(?:\w*(?:uniform|normal)|orthogonal|sparse)_|nn\.functional\.(?:\w*dropout\w*|gumbel_softmax))"
    ),
    "paddle": re.compile(
        r"paddle\.(?:tensor\.)?(?:random\.)?(?:rand(?:n|int|perm)?(?:_like)?|uniform|(?:standard_|log_)?normal|gaussian"
        r"|bernoulli|binomial|multinomial|poisson|standard_gamma|nn\.functional\.(?:\w*dropout\w*|gumbel_softmax))"
    ),
    "numpy": re.compile(rf"numpy\.random\.{_NOT_A_DRAW}\w+"),
    "cupy": re.compile(rf"cupy\.random\.{_NOT_A_DRAW}\w+"),
    "random": re.compile(rf"random\.{_NOT_A_DRAW}\w+"),
}
# These draw when they are used, not when they are made.
_MAKERS = re.compile(rf"(torch|paddle)\.nn\.{_LAYERS}")
_DISTRIBUTIONS = re.compile(r"(torch|paddle)\.distributions?\..+")
_GENERATORS = (
    "numpy.random.default_rng",
    "numpy.random.RandomState",
    "random.Random",
    "random.SystemRandom",
)
_NO_SEED_HELPS = re.compile(r"uuid\.uuid[14]|os\.urandom|secrets\.(?:token_\w+|rand\w+|choice)")
_SAME_VALUES = frozenset(
    {
        "item",
        "tolist",
        "numpy",
        "cpu",
        "cuda",
        "to",
        "detach",
        "clone",
        "astype",
        "reshape",
        "view",
        "data",
        "hex",
    }
    | {
        "print",
        "pprint",
        "list",
        "tuple",
        "str",
        "repr",
        "int",
        "float",
        "round",
        "tensor",
        "to_tensor",
        "array",
    }
)
_ABOUT_FORM = re.compile(
    r"shape|size|dtype|device|place|ndim|dim|numel|stride|len|type|isinstance|layout|names|allclose|isclose|equal\w*"
    r"|array_equal|is_\w+|requires_grad|stop_gradient|(?:zeros|ones|full|empty)_like|new_(?:zeros|ones|full|tensor)"
    r"|(?:in|out)_(?:features|channels)|grad|keys|p|eps|\w*parameters"
)
_OVERWRITES = re.compile(
    r"(?:fill|zero|zeros|ones|constant|copy|eye)_?|set_value|(?:load|set)_state_dict"
)


class Draw(NamedTuple):
    """Where a value's randomness comes from.

    Attributes:
        library: Whose seed would fix it; empty if none would.
        kind: "drawn" for the values themselves, "derived" for what was computed from them, and for an object that is
            not random itself, "generator" if its methods draw and "layer" if its weights were drawn.
    """

    statement: Statement
    call: ast.Call
    library: str
    kind: Literal["drawn", "derived", "generator", "layer"] = "drawn"


def seeds_in(nodes: Iterable[ast.AST], imports: Mapping[str, str]) -> dict[str, int | None]:
    """The libraries that the calls among these nodes seed, each with its seed if that is a plain number."""
    seeds: dict[str, int | None] = {}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name, given = (
            dotted(call.func, imports),
            [*call.args, *(keyword.value for keyword in call.keywords)],
        )
        library, seed = name.partition(".")[0], getattr(given[0], "value", None) if given else None
        is_none = bool(given) and isinstance(given[0], ast.Constant) and seed is None
        if re.search(r"seed|set_\w*state$", name.rpartition(".")[2]) and not name.endswith(
            "initial_seed"
        ):
            # Any other function is a helper such as seed_everything.
            seeded = _DRAWS if library not in _DRAWS else [library] if given and not is_none else []
            seeds.update(dict.fromkeys(seeded, seed if isinstance(seed, int) else None))
    return seeds


class Tracker:
    """Goes through the statements of one example in order.

    Args:
        seeded: The libraries that have a seed already.
        is_wary: Whether an object counts as random once a method of it has been given random values, and still
            does after a part of it has been set.
    """

    def __init__(self, imports: Mapping[str, str], seeded: Iterable[str], *, is_wary: bool) -> None:
        self._imports, self._is_wary = imports, is_wary
        self._seeded = set(seeded)
        self._variables: dict[str, Draw] = {}
        self._distributions: dict[str, str] = {}

    def shown_by(self, statement: Statement) -> Iterator[Draw]:
        """The unseeded draws whose values this statement prints or evaluates to."""
        if "seed" in statement.text or "state" in statement.text:
            self._seeded.update(seeds_in(statement.nodes(), self._imports))
        stack: list[ast.AST] = [*reversed(statement.snippet.body)]
        while stack:
            node = stack.pop()
            if isinstance(node, ast.Expr):
                self._note_change(statement, node.value)
                draw = self._draw_in(statement, node.value)
                # Beside a print, a bare call such as `loss.backward()` is made for its effect.
                is_shown = "print(" not in statement.text or "print" in dotted(
                    getattr(node.value, "func", node)
                )
                if draw and draw.kind in ("drawn", "derived") and is_shown:
                    yield draw
            elif isinstance(node, ast.Assign):
                self._assign(statement, node.targets, node.value)
            elif isinstance(node, ast.For):
                self._assign(statement, [node.target], node.iter)
            if isinstance(node, ast.For | ast.While | ast.If | ast.With | ast.Try):
                stack += reversed(node.body)

    def _assign(self, statement: Statement, targets: list[ast.expr], value: ast.expr) -> None:
        draw = self._draw_in(statement, value)
        made = (
            _DISTRIBUTIONS.fullmatch(dotted(value.func, self._imports))
            if isinstance(value, ast.Call)
            else None
        )
        for target in targets:
            whole = isinstance(target, ast.Name)
            for name in (node.id for node in ast.walk(target) if isinstance(node, ast.Name)):
                old = self._variables.pop(name, None)
                if old and not whole and self._is_wary and not isinstance(target, ast.Tuple):
                    self._variables[name] = old
                elif old and isinstance(target, ast.Subscript):
                    # What is shown next may be the part that was set, also through a view of it.
                    self._variables = {
                        key: one for key, one in self._variables.items() if one.call is not old.call
                    }
                if draw and (whole or isinstance(target, ast.Tuple)):
                    self._variables[name] = draw
                if made and whole:
                    self._distributions[name] = made[1]

    def _note_change(self, statement: Statement, node: ast.expr) -> None:
        """A call on a line of its own may fill its object or its first argument."""
        if not isinstance(node, ast.Call):
            return
        name = dotted(node.func, self._imports)
        last = name.rpartition(".")[2]
        is_function = name.partition(".")[0] in _DRAWS and node.args
        changed = dotted(node.args[0] if is_function else node.func).partition(".")[0]
        if _OVERWRITES.fullmatch(last) or "seed" in last:
            self._variables.pop(changed, None)
        elif (last.endswith("_") or last == "shuffle") and (
            draw := self._new_draw(statement, node)
        ):
            self._variables[changed] = draw
        elif self._is_wary and isinstance(node.func, ast.Attribute) and not is_function:
            draw = None if changed in self._imports else self._draw_in_call(statement, node)
            if draw and changed:
                self._variables.setdefault(changed, draw._replace(kind="derived"))

    def _draw_in(self, statement: Statement, node: ast.expr) -> Draw | None:
        if isinstance(node, ast.Name):
            return self._variables.get(node.id)
        if isinstance(node, ast.Compare | ast.Lambda):
            return None
        if isinstance(node, ast.Attribute):
            draw = (
                None if _ABOUT_FORM.fullmatch(node.attr) else self._draw_in(statement, node.value)
            )
            return draw._replace(kind="derived") if draw and node.attr not in _SAME_VALUES else draw
        if isinstance(node, ast.Call):
            return self._draw_in_call(statement, node)
        parts = (part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr))
        draw = next(filter(None, (self._draw_in(statement, part) for part in parts)), None)
        is_computed = isinstance(node, ast.IfExp) or (
            isinstance(node, ast.BinOp) and not _only_rescales(node)
        )
        return draw._replace(kind="derived") if draw and is_computed else draw

    def _draw_in_call(self, statement: Statement, call: ast.Call) -> Draw | None:
        last = dotted(call.func).rpartition(".")[2]
        if _ABOUT_FORM.fullmatch(last) or _OVERWRITES.fullmatch(last):
            return None
        if draw := self._new_draw(statement, call):
            return draw
        owner = self._draw_in(
            statement, call.func.value if isinstance(call.func, ast.Attribute) else call.func
        )
        if owner and owner.kind == "generator":
            return owner._replace(kind="drawn")
        given = (
            self._draw_in(statement, part)
            for part in (*call.args, *(k.value for k in call.keywords))
        )
        draw = owner or next(filter(None, given), None)
        keeps_kind = last in _SAME_VALUES or (draw and draw.kind == "layer" and not owner)
        return draw._replace(kind="derived") if draw and not keeps_kind else draw

    def _new_draw(self, statement: Statement, call: ast.Call) -> Draw | None:
        name = dotted(call.func, self._imports)
        owner, _, last = name.rpartition(".")
        if any(
            re.fullmatch(r"seed|generator|random_state|\w*_attr", keyword.arg or "")
            for keyword in call.keywords
        ):
            return None
        if name in _GENERATORS:
            return None if call.args or call.keywords else Draw(statement, call, "", "generator")
        if _NO_SEED_HELPS.fullmatch(name):
            return Draw(statement, call, "")
        made = _MAKERS.fullmatch(name)
        library = (
            made[1]
            if made
            else next((key for key, draws in _DRAWS.items() if draws.fullmatch(name)), None)
        )
        if last in ("sample", "rsample") and owner in self._distributions:
            library = self._distributions[owner]
        elif not library and re.fullmatch(_IN_PLACE, last):
            library = "paddle" if "paddle" in self._imports.values() else "torch"
        if library is None or library in self._seeded:
            return None
        return Draw(
            statement,
            call,
            library,
            "layer" if made else "derived" if "dropout" in last else "drawn",
        )


def _only_rescales(node: ast.BinOp) -> bool:
    """Whether the result is as random as the operand, as in `x * 2` and unlike `x * 0` or `x - x`."""
    by_constant = any(
        isinstance(side, ast.Constant) and side.value for side in (node.left, node.right)
    )
    return by_constant and isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Div)
