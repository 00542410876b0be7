"""Output that is shown to the reader, but cannot be checked."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from doccheck.collect.legacy import is_prose
from doccheck.compare.recognition import is_value
from doccheck.fix.comments import (
    Claim,
    Comment,
    claims_in,
    comments_after,
    has_print,
    is_surely_output,
    results_of,
    shown_values,
    values_after,
)
from doccheck.formats.edits import replace_text
from doccheck.frameworks import GENERATORS, OWN_GENERATORS
from doccheck.lint.code import ExampleCode, Statement, strings_in
from doccheck.lint.file import CheckedFile
from doccheck.lint.randomness import may_show_draws, random_outputs, unseeded, varying_mark
from doccheck.lint.repairs import Repairs
from doccheck.lint.rule import rule
from doccheck.model import Block, BlockKind, Edit, Example, Finding
from doccheck.syntax.names import dotted
from doccheck.syntax.scanner import bracket_balance

_REPR = re.compile(
    r"Traceback \(most recent call last\)|[A-Z]\w*\((?:\w+=|[\[{(\d'\"-]|$)|\{['\"\d]|\[+['\"(]|b['\"]"
)
_BRACKET_OR_COMMA = re.compile(r"[][(){}]|,$")
_PRINTS_TEXT = re.compile(r"""print\((['"])([^'"]+)\1\)""")


@rule(
    bad="""
    | >>> out = sorted([2, 1])
    | >>> # [1, 2]
    """,
    good="""
    | >>> out = sorted([2, 1])
    | >>> print(out)
    | [1, 2]
    """,
    fix="unsafe",
)
def output_in_comment(file: CheckedFile) -> Iterator[Finding]:
    """Output is written as a comment.

    Nothing compares a comment with what the code prints, so it goes out of date unnoticed. The rule reports a comment
    that spells a value, beside or below a statement that has no expected output. Remarks and shapes such as
    `# [batch, width]` are left alone.

    Only a run can tell what the real output is: `doccheck migrate` writes it in the comment's place. Where
    nothing shows the value, the fix adds a `print` above the comment, which is then ready for that.
    """
    for code in file.examples:
        if not any(not step.directives for step, _, _ in code.comments):
            continue
        findings = []
        for comment, claim in sorted(_output_comments(code.example), key=lambda pair: pair[0]):
            span = code.docstring.span(*comment.span)
            how = (
                "print the value to get it"
                if claim
                else "`doccheck migrate` does so from a real run"
            )
            help = f"write it as expected output; {how}"
            findings.append((Finding(span, "output in a comment is never checked", help), claim))
        repairs = Repairs(file, code)
        yield from repairs.attach("output-in-comment", findings, repairs.add_prints)


def _output_comments(example: Example) -> Iterator[tuple[Comment, Claim | None]]:
    """The first comment of each output, with its claim if nothing prints the value."""
    may_claim = False
    for position, step in enumerate(example.steps):
        if step.want or not (comments := comments_after(example, position)):
            continue
        printed = _PRINTS_TEXT.match(step.code[0].code)
        if values := shown_values(example, position):
            yield values[0], None
        elif printed and comments[0].text == printed[2]:
            yield comments[0], None
        else:
            may_claim = may_claim or bool(values_after(example, position))
    claims = {claim.position: claim for claim in reversed(claims_in(example) if may_claim else [])}
    for position, claim in claims.items():
        is_result = claim.readings[0][0] in results_of(example.steps[position])
        if is_result and is_surely_output(claim.value) and not shown_values(example, position):
            yield claim.value.comments[0], claim


@rule(
    bad="""
    | >>> sorted([2, 1])
    |
    | [1, 2]
    """,
    good="""
    | >>> sorted([2, 1])
    | [1, 2]
    """,
    fix="unsafe",
)
def detached_output(file: CheckedFile) -> Iterator[Finding]:
    """Output is cut off from its statement.

    Expected output ends at a blank line, or at a line that is indented less than the prompt. What follows is prose and
    is compared with nothing. A blank line within output is written as `<BLANKLINE>`.

    The fix joins the output to its statement. It is unsafe because the output is checked from then on.
    """
    for parsed in file.docstrings:
        for code in file.examples_in(parsed):
            for statement in code.statements:
                row = _row_after(code, statement)
                if row and _is_output(
                    code, statement, row, parsed.code_block_at(statement.step.code[0].row)
                ):
                    yield _detached(code, statement, row)


def _row_after(code: ExampleCode, statement: Statement) -> int | None:
    """The first row below a statement that is not blank, unless it has a prompt."""
    lines, row = code.docstring.lines, statement.step.want_rows.stop
    while row < len(lines) and not lines[row].text.strip():
        row += 1
    return (
        row
        if row < len(lines) and statement.step.code[0].prompt and not lines[row].is_prompt
        else None
    )


def _is_output(code: ExampleCode, statement: Statement, row: int, block: Block | None) -> bool:
    step, lines = statement.step, code.docstring.lines
    text, want = lines[row].text.strip(), step.want
    prints = has_print(step)
    if not statement.snippet.body or not (
        prints or want or isinstance(statement.snippet.body[-1], ast.Expr)
    ):
        return False
    if text.startswith(("...", "#", "```", "~~~")) or code.docstring.has_hole(
        lines[row].start, lines[row].end
    ):
        return False
    is_level = lines[row].indent >= lines[step.code[0].row].indent
    if (
        block
        and row not in block.body
        and (block.kind is BlockKind.FENCE or row > step.want_rows.stop)
    ):
        return False
    is_unfinished = bracket_balance(want) > 0
    if is_unfinished and is_level and _BRACKET_OR_COMMA.search(text) and not is_prose(text):
        return True
    if is_value(text):
        return True
    if _REPR.match(text) and not re.search(r"[)\]}'\"] [a-z]+ [a-z]+", text):
        return True
    literals = [part.strip() for part in strings_in(statement.snippet.body[-1])] if prints else []
    if prints and is_level and not want and code.mentions([f"'{text}'", f'"{text}"']):
        return True
    return any(
        text == part or (len(part) > 3 and is_level and text.startswith(part)) for part in literals
    )


def _detached(code: ExampleCode, statement: Statement, row: int) -> Finding:
    step, span = statement.step, code.docstring.row_span(row)
    if row == step.want_rows.stop:
        finding = Finding(
            span,
            "this output is indented less than its prompt, so it is never checked",
            "indent it",
        )
    elif step.want:
        finding = Finding(
            span, "a blank line ends the expected output above this", "write it as `<BLANKLINE>`"
        )
    else:
        finding = Finding(
            span,
            "this output follows a blank line, so it is never checked",
            "remove the blank line",
        )
    return finding.fixed_by(_attached(code, statement, row), safe=False)


def _attached(code: ExampleCode, statement: Statement, row: int) -> Iterator[Edit]:
    docstring, step = code.docstring, statement.step
    lines, margin = docstring.lines, docstring.margin_of(step.code[0].row)
    missing = margin[: max(lines[step.code[0].row].indent - lines[row].indent, 0)]
    end = row + 1
    while end < len(lines) and lines[end].text.strip() and lines[end].indent >= lines[row].indent:
        if lines[end].is_prompt or lines[end].text.lstrip().startswith(("```", "~~~")):
            break
        end += 1
    gap = [f"{margin}<BLANKLINE>"] * (row - step.want_rows.stop) if step.want else []
    text = "\n".join([*gap, *(missing + line.text for line in lines[row:end])])
    return replace_text(docstring, lines[step.want_rows.stop].start, lines[end - 1].end, text)


@rule(
    bad="""
    | >>> import random
    | >>> random.random()
    | 0.8444218515250481
    """,
    good="""
    | >>> import random
    | >>> random.seed(0)
    | >>> random.random()
    | 0.8444218515250481
    """,
    fix="unsafe",
)
def unseeded_random(file: CheckedFile) -> Iterator[Finding]:
    """The expected output holds random values, and nothing sets a seed.

    The next run prints other values. The rule follows draws from `random`, NumPy, CuPy, torch and Paddle, and the
    weights of new layers, through variables to the statement that shows them. Each library needs its own seed, in the
    example, in `setup`, or in a `conftest.py` that pytest would apply to it. Showing a shape or a comparison is fine,
    and so is output under SKIP or IGNORE_WANT, or with a comment such as `# may vary` or `# random`.

    The fix adds the seed, and `doccheck run --update` then records the values. `doccheck migrate --unsafe-fixes`
    does both.
    """
    for code in filter(may_show_draws, file.examples):
        reported, found = set(), []
        for draw, shown in random_outputs(code, file.imports(code), file.settings.setup):
            source = draw.library or dotted(draw.call.func, file.imports(code))
            if (
                draw.library in reported
                or varying_mark(shown.step)
                or source in file.conftest_seeds
            ):
                continue
            reported.add(draw.library)
            message = f"the expected output depends on `{dotted(draw.call.func).lstrip('.')}`, which is not seeded"
            advice = (
                f"call `{GENERATORS[draw.library].seed_function}(0)` first"
                if draw.library
                else "use a seeded generator"
            )
            help = f"{advice}, or mark line {shown.step.line} with `# doctest: +IGNORE_WANT`"
            can_seed = draw.library or source in OWN_GENERATORS
            finding = Finding(
                code.span(draw.statement, draw.call), message, help, cause=unseeded(draw.library)
            )
            found.append((finding, (draw.statement.step, draw.library) if can_seed else None))
        repairs = Repairs(file, code)
        yield from repairs.attach("unseeded-random", found, repairs.add_seeds)
