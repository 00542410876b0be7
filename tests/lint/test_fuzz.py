"""Shuffled pieces of examples never crash a rule, and their fixes harm nothing."""

import ast
import os
import random
import warnings

import pytest

from doccheck import load_settings
from doccheck.collect.discover import Target
from doccheck.fix.draft import fix_all
from doccheck.lint.rules import BUILT_IN_RULES
from lint_support import linter_for

ROUNDS = int(os.environ.get("DOCCHECK_FUZZ_ROUNDS", "60"))
SAMPLES = [
    text for rule in BUILT_IN_RULES for text in (rule.bad, rule.good) if not text.startswith("def ")
]
LINES = [
    *(line.strip() for text in SAMPLES for line in text.split("\n")),
    *(
        "",
        "",
        "",
        "...",
        ">>>",
        ">> x = 1",
        "```",
        "```python",
        "Returns:",
        "Examples",
        "--------",
        "Example: >>> 1",
    ),
    *(
        ">>> 'a\\rb', c",
        ">>> s = '''",
        "'''",
        ">>> é = ü +\\",
        ">>> x = f(",
        "... )",
        ">>> {hole}",
        "\f",
        "\t>>> y",
    ),
    *(
        ">>> del x",
        ">>> from . import *",
        ">>> print(*x, **y)",
        ">>> lambda: x.cuda()",
        ">>> class A(B): c = A",
    ),
    *(
        ">>> a  # noqa",
        "# doccheck: ignore[x]",
        "<!-- doccheck: ignore -->",
        "# doctest: +SKIP",
        ":name: a",
        "[1,",
    ),
    *(
        ">>> # doctest: +REQUIRES(env:, module:)",
        ">>> x: int",
        ">>> x.y[0].uniform_()",
        ">>> nn.init.normal_()",
    ),
]


def shuffled(chooser):
    pieces = [
        chooser.choice(SAMPLES) if chooser.random() < 0.2 else chooser.choice(LINES)
        for _ in range(chooser.randint(1, 9))
    ]
    margins = [" " * chooser.choice([0, 4, 4, 4, 8]) for _ in pieces]
    return "\n".join(
        margin + piece.replace("\n", f"\n{margin}")
        for margin, piece in zip(margins, pieces, strict=True)
    )


def code_only(text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        body = ast.parse(text).body
    return [ast.dump(node) for node in (*body[0].body[1:], *body[1:])]


@pytest.mark.parametrize("kind", ["", "r", "f", "md", "rst"])
def test_shuffled_examples(project, kind):
    settings = load_settings(select=["ALL", "code-layout"], no_cache=True)
    chooser, linter = random.Random(kind), linter_for(settings)
    is_page, fixed = kind in ("md", "rst"), 0
    for _ in range(ROUNDS):
        text = shuffled(chooser)
        source = (
            text if is_page else f'def f():\n    {kind}"""{text} """\n    return 1\nafter = 2\n'
        )
        target = Target(project.write(f"a.{kind if is_page else 'py'}", source))
        for found in linter.lint([target]):
            assert 1 <= found.line <= source.count("\n") + 1, source
            assert found.column <= len(found.code) + 1, source
        rewrite = fix_all(linter.collect(target), linter.findings, settings, unsafe=True).rewrite()
        fixed += rewrite.changed
        if rewrite.changed and not is_page:
            assert code_only(rewrite.text) == code_only(source), source
    assert fixed
