"""Follows random values from the call that draws them to the statement that shows them."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from doccheck.fix.scope import SEED
from doccheck.frameworks import GENERATORS, OWN_GENERATORS
from doccheck.lint.file import ExampleCode, Statement
from doccheck.lint.seeds import seeds_in
from doccheck.model import Cause, CauseKind, Step
from doccheck.syntax.parsing import (
    dotted,
    imported_names,
    keywords,
    last_name,
    names_in,
    parse_snippet,
)

# The text of an example that draws holds one of these.
_HINTS = {"Random", "default_rng", "uuid", "secrets"}.union(
    *(generator.hints.split() for generator in GENERATORS.values())
)
# These are left for `re` to compile on first use, since most files never need them.
_NO_SEED_HELPS = r"uuid\.uuid[14]|os\.urandom|secrets\.(?:token_\w+|rand\w+|choice)"
_FIXES_THE_DRAW = r"seed|generator|random_state|\w*_attr"  # Keyword arguments.
# The functions, methods and attributes that give the same values in another form,
_SAME_VALUES = (
    r"item|tolist|numpy|cpu|cuda|to|detach|clone|astype|reshape|view|data|hex|p?print"
    r"|list|tuple|str|repr|int|float|round|tensor|to_tensor|array"
)
# those whose result does not depend on the values,
_ABOUT_FORM = (
    r"shape|size|dtype|device|place|ndim|dim|numel|stride|len|type|isinstance|layout|names"
    r"|allclose|isclose|equal\w*|array_equal|is_\w+|requires_grad|stop_gradient"
    r"|(?:zeros|ones|full|empty)_like|new_(?:zeros|ones|full|tensor)"
    r"|(?:in|out)_(?:features|channels)|grad|keys|p|eps|\w*parameters"
)
# and those that put other values in their place.
_OVERWRITES = r"(?:fill|zero|zeros|ones|constant|copy|eye)_?|set_value|(?:load|set)_state_dict"
_SAYS_IT_VARIES = (
    r"(?im)#[^#\n]*?\b(?:may (?:vary|differ)|varies)\b"
    r"|# *(?:random|uninitiali[sz]ed)(?= *(?:$|[#,;(]))"
)
_SHOWS_SHAPE = r"(?:print\()?[\w.\[\]]+\.shape\)?"
# Decimals that no simple number, such as 0.5 or 0.25, has.
_ARBITRARY_FLOAT = r"\d\.(?!(?:\d|25|75)0*(?!\d)|9{4}|0{4})\d{2}"
_ELIDED_OR_NO_VALUE = r"\w+=(?:\[[^]]*\]|\w+\([^)]*\)|[^,)]+)|[\d.]*\.\.\."


class Draw(NamedTuple):
    """Where a value's randomness comes from.

    Attributes:
        library: Whose seed would fix it; empty if none would.
        kind: "drawn" for the values themselves, and "derived" for what was computed from them.
            An object is a "generator" if its methods draw, and a "layer" if its weights were drawn.
    """

    statement: Statement
    call: ast.Call
    library: str
    kind: Literal["drawn", "derived", "generator", "layer"] = "drawn"


def unseeded(library: str, seed: int | None = None) -> Cause:
    """The cause of random output. `seed` is the one that the project's tests use."""
    if not library:
        return Cause(CauseKind.UNSEEDED)
    call = f"{GENERATORS[library].seed_function}({SEED if seed is None else seed})"
    return Cause(CauseKind.UNSEEDED, library, setup=f"import {library}; {call}")


def varying_mark(step: Step) -> str | None:
    """The comment, beside a statement or in its expected output, which says that this varies."""
    comments = [line.code[line.comment :] for line in step.code if line.comment is not None]
    found = re.search(_SAYS_IT_VARIES, "\n".join([step.want, *comments]))
    return found[0] if found else None


def may_show_draws(code: ExampleCode) -> bool:
    """A quick test that spares most examples the real work."""
    return code.mentions(_HINTS) and any(
        step.want and step.skip is None and not re.fullmatch(_SHOWS_SHAPE, text)
        for step, text, _ in code.statements
    )


def looks_random(draw: Draw, want: str) -> bool:
    """Whether an expected output that comes of a draw would differ with another draw."""
    a_value = r"\w" if "choice" in dotted(draw.call.func) else r"\d|'\w"
    shows_values = re.search(a_value, re.sub(_ELIDED_OR_NO_VALUE, "", want))
    # What is derived can be the same whatever was drawn, as the sum of a softmax is.
    return bool((draw.kind == "drawn" and shows_values) or re.search(_ARBITRARY_FLOAT, want))


def shown_draws(
    code: ExampleCode, imports: Mapping[str, str], setup: str, *, is_wary: bool
) -> Iterator[tuple[Draw, Statement]]:
    """Each draw that nothing seeds, with a checked statement that shows what came of it."""
    nodes = list(parse_snippet(setup).nodes())
    seeded = seeds_in(nodes, {**imports, **imported_names(nodes)})
    tracker = _Tracker(imports, seeded, is_wary=is_wary)
    for statement in code.statements:
        try:
            draws = list(tracker.shown_by(statement))
        except RecursionError:
            return
        is_checked = statement.step.skip is None and "IGNORE_WANT" not in statement.step.flags
        if is_checked and not statement.expects("Traceback"):
            yield from ((draw, statement) for draw in draws)


class _Tracker:
    """Goes through the statements of one example in order, noting which variables are random.

    Args:
        seeded: The libraries that have a seed already.
        is_wary: Whether an object counts as random once a method of it has been given random
            values, and still does after a part of it has been set.
    """

    def __init__(self, imports: Mapping[str, str], seeded: Iterable[str], *, is_wary: bool) -> None:
        self._imports, self._is_wary = imports, is_wary
        self._seeded = set(seeded)
        self._variables: dict[str, Draw] = {}
        self._distributions: dict[str, str] = {}  # Each variable that holds one, with its library.
        self._statement: Statement

    def shown_by(self, statement: Statement) -> Iterator[Draw]:
        """The unseeded draws whose values this statement prints or evaluates to."""
        self._statement = statement
        if "seed" in statement.text or "state" in statement.text:
            self._seeded.update(seeds_in(statement.nodes(), self._imports))
        stack = [*reversed(statement.snippet.body)]
        while stack:
            match stack.pop():
                case ast.Expr(value):
                    if isinstance(value, ast.Call):
                        self._note_change(value)
                    draw = self._draw_in(value)
                    # Beside a print, a bare call such as `loss.backward()` is made for its effect.
                    is_print = isinstance(value, ast.Call) and "print" in dotted(value.func)
                    is_shown = is_print or "print(" not in statement.text
                    if draw and draw.kind in ("drawn", "derived") and is_shown:
                        yield draw
                case ast.Assign(targets, value):
                    self._assign(targets, value)
                case ast.For(target, items, body):
                    self._assign([target], items)
                    stack += reversed(body)
                case ast.While(_, body) | ast.If(_, body) | ast.With(_, body) | ast.Try(body):
                    stack += reversed(body)

    def _assign(self, targets: list[ast.expr], value: ast.expr) -> None:
        draw = self._draw_in(value)
        called = dotted(value.func, self._imports) if isinstance(value, ast.Call) else ""
        for target in targets:
            for name in names_in(target):
                if isinstance(target, ast.Name | ast.Tuple):
                    self._variables.pop(name, None)
                    self._variables.update({name: draw} if draw else {})
                elif name in self._variables and not self._is_wary:
                    self._forget(name, with_views=isinstance(target, ast.Subscript))
            if isinstance(target, ast.Name) and (library := _library_of(called, "distributions")):
                self._distributions[target.id] = library

    def _forget(self, name: str, *, with_views: bool) -> None:
        """A part of a variable was set, and what is shown next may be just that part."""
        call = self._variables.pop(name).call
        if with_views:
            others = self._variables.items()
            self._variables = {other: draw for other, draw in others if draw.call is not call}

    def _note_change(self, call: ast.Call) -> None:
        """A call on a line of its own may fill its object or its first argument."""
        name = dotted(call.func, self._imports)
        last = name.rpartition(".")[2]
        is_function = name.partition(".")[0] in GENERATORS and call.args
        changed = dotted(call.args[0] if is_function else call.func).partition(".")[0]
        if re.fullmatch(_OVERWRITES, last) or "seed" in last:
            self._variables.pop(changed, None)
        elif (last.endswith("_") or last == "shuffle") and (draw := self._new_draw(call)):
            self._variables[changed] = draw
        elif self._is_wary and isinstance(call.func, ast.Attribute) and not is_function:
            draw = None if changed in self._imports else self._draw_in_call(call)
            if draw and changed:
                self._variables.setdefault(changed, draw._replace(kind="derived"))

    def _draw_in(self, node: ast.expr) -> Draw | None:
        match node:
            case ast.Name(name):
                return self._variables.get(name)
            case ast.Call():
                return self._draw_in_call(node)
            case ast.Compare() | ast.Lambda():
                return None
            case ast.Attribute(owner, name):
                draw = None if re.fullmatch(_ABOUT_FORM, name) else self._draw_in(owner)
                return draw if re.fullmatch(_SAME_VALUES, name) else _derived(draw)
        draw = self._first_draw(ast.iter_child_nodes(node))
        is_computed = isinstance(node, ast.BinOp) and not _only_rescales(node)
        return _derived(draw) if is_computed or isinstance(node, ast.IfExp) else draw

    def _first_draw(self, nodes: Iterable[ast.AST]) -> Draw | None:
        draws = (self._draw_in(node) for node in nodes if isinstance(node, ast.expr))
        return next(filter(None, draws), None)

    def _draw_in_call(self, call: ast.Call) -> Draw | None:
        last = last_name(call.func)
        if re.fullmatch(_ABOUT_FORM, last) or re.fullmatch(_OVERWRITES, last):
            return None
        if draw := self._new_draw(call):
            return draw
        owner = self._draw_in(
            call.func.value if isinstance(call.func, ast.Attribute) else call.func
        )
        if owner and owner.kind == "generator":
            return owner._replace(kind="drawn")
        draw = owner or self._first_draw([*call.args, *(given.value for given in call.keywords)])
        wraps_layer = draw and draw.kind == "layer" and not owner
        return draw if wraps_layer or re.fullmatch(_SAME_VALUES, last) else _derived(draw)

    def _new_draw(self, call: ast.Call) -> Draw | None:
        name = dotted(call.func, self._imports)
        owner, _, last = name.rpartition(".")
        if any(re.fullmatch(_FIXES_THE_DRAW, keyword) for keyword in keywords(call)):
            return None
        if name in (*OWN_GENERATORS, "random.SystemRandom"):
            is_seeded = call.args or call.keywords
            return None if is_seeded else Draw(self._statement, call, "", "generator")
        if re.fullmatch(_NO_SEED_HELPS, name):
            return Draw(self._statement, call, "")
        of_layer = _library_of(name, "layers")
        of_sample = self._distributions.get(owner) if last in ("sample", "rsample") else None
        library = (
            of_sample or of_layer or _library_of(name, "draws") or self._library_of_method(last)
        )
        if not library or library in self._seeded:
            return None
        draw = Draw(self._statement, call, library, "layer" if of_layer else "drawn")
        return _derived(draw) if "dropout" in last else draw

    def _library_of_method(self, method: str) -> str | None:
        """Several libraries have such methods. One that the example imports is the likeliest."""
        libraries = [name for name, found in GENERATORS.items() if found.methods]
        imported = [name for name in libraries if name in self._imports.values()]
        library = imported[-1] if imported else libraries[0]
        return library if re.fullmatch(GENERATORS[library].methods, method) else None


def _library_of(name: str, kind: Literal["draws", "layers", "distributions"]) -> str | None:
    """The library that has this dotted name among those of a kind."""
    library = name.partition(".")[0]
    is_known = library in GENERATORS and re.fullmatch(getattr(GENERATORS[library], kind), name)
    return library if is_known else None


def _derived(draw: Draw | None) -> Draw | None:
    return draw and draw._replace(kind="derived")


def _only_rescales(node: ast.BinOp) -> bool:
    """Whether the result is as random as the operand, as in `x * 2` and unlike `x * 0`."""
    sides = (node.left, node.right)
    by_constant = any(isinstance(side, ast.Constant) and side.value for side in sides)
    return by_constant and isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Div)
