"""Finds the expected output that shows random values, for the rule and for the hint at a failure."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from doccheck.codemods.seeds import SEED, SEED_FUNCTIONS
from doccheck.lint.code import ExampleCode, Statement
from doccheck.model import Cause, CauseKind, Step
from doccheck.syntax.names import dotted, imported_names
from doccheck.syntax.snippets import parse_snippet

if TYPE_CHECKING:
    from doccheck.lint.randomness import Draw

# The text of an example that draws holds one of these.
_DRAW_HINTS = (
    *(
        "rand",
        "Random",
        "default_rng",
        "sample",
        "shuffle",
        "choice",
        "uuid",
        "secrets",
        "dropout",
        "gumbel",
    ),
    *(
        "normal",
        "uniform",
        "gaussian",
        "bernoulli",
        "nomial",
        "poisson",
        "gamma",
        "exponential_",
        "cauchy_",
    ),
    *(
        "geometric_",
        "orthogonal_",
        "Linear",
        "Bilinear",
        "Conv",
        "Embedding",
        "RNN",
        "LSTM",
        "GRU",
        "Attention",
    ),
)
_VARIES = re.compile(
    r"#[^#\n]*?\b(?:may (?:vary|differ)|varies)\b|# *(?:random|uninitiali[sz]ed)(?= *(?:$|[#,;(]))",
    re.I | re.M,
)
_SHOWS_SHAPE = re.compile(r"(?:print\()?[\w.\[\]]+\.shape\)?")
# This matches decimals that no simple number, such as 0.5 or 0.25, has.
_ARBITRARY_FLOAT = re.compile(r"\d\.(?!(?:\d|25|75)0*(?!\d)|9{4}|0{4})\d{2}")
_ELIDED_OR_NO_VALUE = re.compile(r"\w+=(?:\[[^]]*\]|\w+\([^)]*\)|[^,)]+)|[\d.]*\.\.\.")


def unseeded(library: str, seed: int | None = None) -> Cause:
    """The cause of random output. `seed` is the one that the project's tests use."""
    setup = (
        f"import {library}; {SEED_FUNCTIONS[library]}({SEED if seed is None else seed})"
        if library
        else ""
    )
    return Cause(CauseKind.UNSEEDED, library, setup=setup)


def varying_mark(step: Step) -> str | None:
    """The comment, beside a statement or in its expected output, which says that the output varies."""
    comments = (line.code[line.comment :] for line in step.code if line.comment is not None)
    return next(
        (found[0] for text in (step.want, *comments) if (found := _VARIES.search(text))), None
    )


def may_show_draws(code: ExampleCode) -> bool:
    """A quick test that spares most examples the real work."""
    shown = (
        s
        for s in code.statements
        if s.step.want and s.step.skip is None and not _SHOWS_SHAPE.fullmatch(s.text)
    )
    return code.mentions(_DRAW_HINTS) and any(shown)


def random_outputs(
    code: ExampleCode, imports: Mapping[str, str], setup: str
) -> Iterator[tuple[Draw, Statement]]:
    """Those of `shown_draws` whose expected output looks random."""
    for draw, statement in shown_draws(code, imports, setup, is_wary=False):
        want = statement.step.want
        # A result can be the same whatever was drawn, as the sum of a softmax is. Then it is a simple number.
        values = r"\w" if "choice" in dotted(draw.call.func) else r"\d|'\w"
        shows_values = draw.kind == "drawn" and re.search(values, _ELIDED_OR_NO_VALUE.sub("", want))
        if shows_values or _ARBITRARY_FLOAT.search(want):
            yield draw, statement


def shown_draws(
    code: ExampleCode, imports: Mapping[str, str], setup: str, *, is_wary: bool
) -> Iterator[tuple[Draw, Statement]]:
    """Each draw that neither the example nor the setup seeds, with a checked statement that shows what came of it."""
    from doccheck.lint.randomness import Tracker, seeds_in  # Most files never need its tables.

    nodes = [node for top in parse_snippet(setup).body for node in ast.walk(top)]
    tracker = Tracker(
        imports, seeds_in(nodes, {**imports, **imported_names(nodes)}), is_wary=is_wary
    )
    for statement in code.statements:
        step = statement.step
        try:
            draws = list(tracker.shown_by(statement))
        except RecursionError:
            return
        if (
            draws
            and step.skip is None
            and "IGNORE_WANT" not in step.flags
            and not statement.expects("Traceback")
        ):
            yield from ((draw, statement) for draw in draws)
