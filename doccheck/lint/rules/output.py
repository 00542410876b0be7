"""Output that is shown to the reader, but cannot be checked."""

import ast
import re
from collections.abc import Iterator
from functools import partial

from doccheck.collect.legacy import is_prose
from doccheck.compare.tokens import is_value
from doccheck.fix.comments import (
    Claim,
    Comment,
    comments_after,
    has_print,
    shown_values,
    sure_claim,
)
from doccheck.fix.edits import add_line, remove_comments, row_below, row_for_print
from doccheck.formats.edits import replace_text
from doccheck.frameworks import GENERATORS, OWN_GENERATORS
from doccheck.lint.file import CheckedFile, ExampleCode, Statement
from doccheck.lint.randomness import (
    Draw,
    looks_random,
    may_show_draws,
    shown_draws,
    unseeded,
    varying_mark,
)
from doccheck.lint.rule import rule
from doccheck.model import Block, BlockKind, Edit, Example, Finding, Step
from doccheck.syntax.parsing import dotted, strings_in
from doccheck.syntax.scanner import bracket_balance

_REPR = re.compile(
    r"Traceback \(most recent call last\)"
    r"""|[A-Z]\w*\((?:\w+=|[\[{(\d'"-]|$)|\{['"\d]|\[+['"(]|b['"]"""
)
_BRACKET_OR_COMMA = re.compile(r"[][(){}]|,$")
_MIGRATE_DOES_IT = "`doccheck migrate` does so from a real run"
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

    Nothing compares a comment with what the code prints, so it goes out of date unnoticed. The rule
    reports a comment that spells a value, beside or below a statement that has no expected output.
    Remarks, such as `# Returns None`, and shapes, such as `# [batch, width]`, are left alone.

    Only a run can tell what the real output is: `doccheck migrate` writes it in the comment's
    place. Where nothing shows the value, the fix adds a `print` above the comment, which is then
    ready for that.
    """
    for code in file.examples:
        if all(step.directives for step, _, _ in code.example.comments):
            continue
        claims = {}
        for comment, claim in _output_comments(code.example):
            how = "print the value to get it" if claim else _MIGRATE_DOES_IT
            span, help = code.docstring.span(*comment.span), f"write it as expected output; {how}"
            claims[Finding(span, "output in a comment is never checked", help)] = claim
        yield from file.fixed_together("output-in-comment", claims, partial(_add_prints, code))


def _output_comments(example: Example) -> Iterator[tuple[Comment, Claim | None]]:
    """The first comment of each output, with its claim if nothing prints the value."""
    for position, step in enumerate(example.steps):
        if step.want or not (comments := comments_after(example, position)):
            continue
        printed = _PRINTS_TEXT.match(step.code[0].code)
        if shown := shown_values(example, position):
            yield shown[0], None
        elif printed and comments[0].text == printed[2]:
            yield comments[0], None
        elif claim := sure_claim(example, position):
            yield claim.value.comments[0], claim


def _add_prints(code: ExampleCode, claims: list[Claim]) -> Iterator[Edit]:
    """The comments stay, below the prints: only a run can turn them into output."""
    for position, value, readings in claims:
        step = code.example.steps[position]
        beside = [comment for comment in value.comments if not comment.own_line]
        prints = [f"print({expression})" for expression in readings[0]]
        row = row_for_print(code.docstring, step, value.comments)
        yield from remove_comments(code.docstring, step, beside)
        for line in (*prints, *(f"# {comment.text}" for comment in beside)):
            yield from add_line(code.docstring, step, row, line)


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

    Expected output ends at a line that is indented less than the prompt and, outside a fence, at a
    blank line. What follows is prose and is compared with nothing. A blank line within output is
    written as `<BLANKLINE>`. Within a code block, any such text is reported.

    The fix joins the output to its statement. It is unsafe because the output is checked from then
    on.
    """
    for parsed, examples in file.docstrings.items():
        for code in examples:
            for statement in code.statements:
                step, lines = statement.step, code.docstring.lines
                row = row_below(code.docstring, step)
                if row is None or lines[row].is_prompt or not step.code[0].prompt:
                    continue
                block = parsed.code_block_at(step.row)
                has_ended = block and (block.kind is BlockKind.FENCE or row > step.want_rows.stop)
                if block and has_ended and row not in block.body:
                    continue
                if _is_output(code, statement, row, block):
                    finding = Finding(code.docstring.row_span(row), *_complaint(step, row))
                    yield finding.fixed_by(_attached(code, statement, row), safe=False)


def _is_output(code: ExampleCode, statement: Statement, row: int, block: Block | None) -> bool:
    """Whether the text in a row below a statement is, by its looks, what the statement shows."""
    step, line, body = statement.step, code.docstring.lines[row], statement.snippet.body
    text, prints = line.text.strip(), has_print(step)
    shows_something = body and (prints or step.want or isinstance(body[-1], ast.Expr))
    is_markup = text.startswith(("...", "#", "```", "~~~"))
    if not shows_something or is_markup or code.docstring.has_hole(line.start, line.end):
        return False
    is_level = line.indent >= code.docstring.lines[step.row].indent
    # A fence, or a block that is indented under its directive, has no room for prose.
    is_indented = block and line.indent > code.docstring.lines[block.header].indent
    if block and block.label and is_level and row in block.body and (block.closer or is_indented):
        return True
    goes_on = is_level and bracket_balance(step.want) > 0 and _BRACKET_OR_COMMA.search(text)
    is_repr = _REPR.match(text) and not re.search(r"[)\]}'\"] [a-z]+ [a-z]+", text)
    if (goes_on and not is_prose(text)) or is_repr or is_value(text):
        return True
    if prints and is_level and not step.want and code.mentions([f"'{text}'", f'"{text}"']):
        return True
    literals = [part.strip() for part in strings_in(body[-1])] if prints else []
    return any(
        text == part or (len(part) > 3 and is_level and text.startswith(part)) for part in literals
    )


def _complaint(step: Step, row: int) -> tuple[str, str]:
    if row == step.want_rows.stop:
        return "this output is indented less than its prompt, so it is never checked", "indent it"
    if step.want:
        return "a blank line ends the expected output above this", "write it as `<BLANKLINE>`"
    return "this output follows a blank line, so it is never checked", "remove the blank line"


def _attached(code: ExampleCode, statement: Statement, row: int) -> Iterator[Edit]:
    docstring, step = code.docstring, statement.step
    lines, margin = docstring.lines, docstring.margin_of(step.row)
    missing = margin[: max(lines[step.row].indent - lines[row].indent, 0)]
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

    The next run prints other values. The rule follows draws from `random` and the frameworks, and
    the weights of new layers, through variables to the statement that shows them. Each library
    needs its own seed, in the example, in `setup`, or in a `conftest.py` that pytest would apply to
    it. Showing a shape or a comparison is fine, and so is output under SKIP or IGNORE_WANT, or with
    a comment such as `# may vary` or `# random`.

    The fix adds the seed, and `doccheck run --update` then records the values.
    `doccheck migrate --unsafe-fixes` does both.
    """
    for code in filter(may_show_draws, file.examples):
        imports, reported, needs = file.imports(code), set(), {}
        for draw, shown in shown_draws(code, imports, file.settings.setup, is_wary=False):
            source = draw.library or dotted(draw.call.func, imports)
            is_random = looks_random(draw, shown.step.want) and not varying_mark(shown.step)
            if is_random and draw.library not in reported and source not in file.conftest_seeds:
                reported.add(draw.library)
                can_seed = draw.library or source in OWN_GENERATORS
                needs[_unseeded(code, draw, shown)] = draw if can_seed else None
        yield from file.fixed_together("unseeded-random", needs, partial(_add_seeds, file, code))


def _unseeded(code: ExampleCode, draw: Draw, shown: Statement) -> Finding:
    function = dotted(draw.call.func).lstrip(".")
    message = f"the expected output depends on `{function}`, which is not seeded"
    seed = draw.library and GENERATORS[draw.library].seed_function
    advice = f"call `{seed}(0)` first" if seed else "use a seeded generator"
    help = f"{advice}, or mark line {shown.step.line} with `# doctest: +IGNORE_WANT`"
    span = code.span(draw.statement, draw.call)
    return Finding(span, message, help, cause=unseeded(draw.library))


def _add_seeds(file: CheckedFile, code: ExampleCode, draws: list[Draw]) -> Iterator[Edit]:
    scope, seeds = file.scope(code), []
    for draw in draws:
        seeds += scope.seeds_for(draw.statement.step, [draw.library] if draw.library else [])
    has_own_generator = not all(draw.library for draw in draws)
    return code.add(seeds, scope if has_own_generator else None)
