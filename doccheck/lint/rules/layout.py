"""Has ruff's formatter lay out the code of examples, many statements in one call."""

import ast
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from doccheck.errors import UsageError
from doccheck.formats.edits import replace_text
from doccheck.lint.file import CheckedFile, ExampleCode
from doccheck.lint.rule import rule
from doccheck.lint.rules.prompts import may_share_output
from doccheck.model import Docstring, Finding, Step
from doccheck.syntax.parsing import is_same_code, parse_snippet
from doccheck.syntax.scanner import Scanner

_SWITCH = re.compile(r"^\s*#\s*fmt:\s*(on|off)\s*$", re.MULTILINE)
_SEPARATOR = "__doccheck_separator__"
_FENCE = "~" * 40


class _Excerpt(NamedTuple):
    """Some code, with the quotes of its docstring and its column there. A page's has neither."""

    code: str
    quotes: str = ""
    column: int = 0


@rule(
    bad="""
    | >>> sizes = [1, 2]
    | >>> print( sizes )
    | [1, 2]
    """,
    good="""
    | >>> sizes = [1, 2]
    | >>> print(sizes)
    | [1, 2]
    """,
    default=False,
    fix="safe",
    formats=True,
    uses_ruff=True,
)
def code_layout(file: CheckedFile) -> Iterator[Finding]:
    """An example's code is not laid out as ruff's formatter would lay it out.

    The fix lays it out under the project's own ruff settings. It also reaches the examples that
    ruff passes over, such as those under `code-block` or `Example::`, and elsewhere it gives what
    ruff gives. Expected output, directives and comments stay with their statements. A statement
    is left alone if its syntax tree would change, or if it stands below `# fmt: off`.

    The rule needs ruff, which the extra `layout` installs, so `ALL` does not select it.
    """
    steps = [(code.docstring, step) for code in file.examples for step in _movable_steps(code)]
    excerpts = [_excerpt(docstring, step) for docstring, step in steps]
    results = _lay_out([excerpt for excerpt in excerpts if excerpt not in file.laid_out], file.path)
    for (docstring, step), excerpt in zip(steps, excerpts, strict=True):
        new = results.get(excerpt, excerpt.code)
        # ruff is asked again only where a comment or a backslash could keep it from settling.
        if new == excerpt.code or not ("#" in new or "\\\n" in excerpt.code):
            file.laid_out.add(excerpt._replace(code=new))
        if new != excerpt.code and is_same_code(excerpt.code, new) and _keeps_comments(step, new):
            yield from _finding(docstring, step, new)


def _movable_steps(code: ExampleCode) -> Iterator[Step]:
    """The steps that are valid Python behind the right prompts."""
    if code.example.skip or any(map(_is_entangled, code.example.steps)):
        return
    is_off = False
    for step in code.example.steps:
        first, *rest = step.code
        if "fmt:" in step.source and (switches := _SWITCH.findall(step.source)):
            is_off = switches[-1] == "off"
        elif not (is_off or step.problem or code.has_hole(step)):
            is_prompted = all(line.prompt == (first.prompt and "...") for line in rest)
            if is_prompted and first.code.strip() and not parse_snippet(step.source).error:
                yield step


def _is_entangled(step: Step) -> bool:
    """Whether output stands among its code, or its code is not simply what the file spells."""
    return bool(step.is_interwoven or step.printed_at or (step.place and step.place.lead.strip()))


def _excerpt(docstring: Docstring, step: Step) -> _Excerpt:
    if not docstring.literals:
        return _Excerpt(step.source)
    first = step.code[0]
    written = docstring.lines[first.row]
    column = written.indent + first.start - written.content_start
    if len(docstring.runs) > 1:
        # An escape takes more room in the file than the character that it stands for.
        spans = [docstring.span(line.start, line.start + len(line.code)) for line in step.code]
        column += max(
            end - start - len(line.code)
            for line, (start, end) in zip(step.code, spans, strict=True)
        )
    return _Excerpt(step.source, "'''" if docstring.literals[0].quote == "'''" else '"""', column)


def _keeps_comments(step: Step, new: str) -> bool:
    """ruff may join two comments on one line, where other runners would miss a directive."""
    comments = [column for column in map(Scanner().feed, new.split("\n")) if column is not None]
    return len(comments) == sum(line.comment is not None for line in step.code)


def _finding(docstring: Docstring, step: Step, new: str) -> Iterator[Finding]:
    """Gives nothing where the new code cannot be written, since nobody could act on that."""
    first, last = step.code[0], step.code[-1]
    if first.prompt:
        lines, margin = _prompted(step, new), docstring.margin_of(first.row)
        start = docstring.lines[first.row].content_start
    else:
        lines, start = new.split("\n"), first.start
        margin = docstring.text[docstring.lines[first.row].start : start]
    if lines:
        text = "\n".join([lines[0], *(line and margin + line for line in lines[1:])])
        message = "the code is not laid out as ruff would lay it out"
        span = docstring.span(first.start, first.start + len(first.code))
        edits = replace_text(docstring, start, last.start + len(last.code), text)
        finding = Finding(span, message, "run `doccheck format`", is_cosmetic=True).fixed_by(edits)
        if finding.fix:
            yield finding


def _prompted(step: Step, new: str) -> list[str]:
    """The new lines with their prompts, or none if they would not run as the old ones do."""
    body = parse_snippet(new).body
    if len(body) < 2:
        statements = [new.split("\n")]
    elif ";" in step.source and _can_split(step, body):
        statements = [new.split("\n")[node.lineno - 1 : node.end_lineno] for node in body]
    else:
        return []
    # xdoctest takes three bare dots below a first line for expected output.
    if any(lines[1:2] == [""] for lines in statements):
        return []
    return [
        f"{'...' if number else '>>>'}{line and ' '}{line}"
        for lines in statements
        for number, line in enumerate(lines)
    ]


def _can_split(step: Step, body: tuple[ast.stmt, ...]) -> bool:
    """Whether each statement of `a; b` may get a prompt of its own."""
    is_simple = not any(hasattr(node, "body") for node in body)
    has_comment = any(line.comment is not None for line in step.code)
    return is_simple and not has_comment and not (step.want and may_share_output(step, body[:-1]))


def _lay_out(excerpts: Iterable[_Excerpt], path: Path) -> dict[_Excerpt, str]:
    """The code of each excerpt, laid out under the ruff settings that hold for `path`."""
    results = {excerpt: excerpt.code for excerpt in excerpts}
    batches = defaultdict(list)
    for excerpt in results:
        if not any(mark and mark in excerpt.code for mark in (excerpt.quotes, _FENCE, _SEPARATOR)):
            # ruff would pass over the whole of a docstring in which a line ends in a backslash.
            batches["" if "\\\n" in f"{excerpt.code}\n" else excerpt.quotes].append(excerpt)
    for quotes, batch in batches.items():
        codes = _in_docstring(batch, quotes, path) if quotes else _at_top_level(batch, path)
        for excerpt, code in zip(batch, codes, strict=True):
            if not excerpt.quotes or excerpt.quotes not in code:
                results[excerpt] = code
    return results


def _in_docstring(excerpts: Sequence[_Excerpt], quotes: str, path: Path) -> list[str]:
    """Lays out each excerpt as a fence in one made-up docstring.

    ruff then chooses the line length and the quotes as it does in the real one.
    """
    # The other kind of quotes keeps ruff from changing these, and the second line sets the margin.
    lines = [f"r{quotes}" + ("'''" if quotes == '"""' else '"""'), "margin"]
    for code, _, column in excerpts:
        fence = [f"{_FENCE}python", *code.split("\n"), _FENCE]
        lines += [line and " " * column + line for line in fence]
    text = _run_ruff("\n".join([*lines, quotes]), path, "format.docstring-code-format = true")
    bodies = [body.split("\n")[1:-1] for body in text.split(_FENCE)[1::2]]
    return [
        "\n".join(line[excerpt.column :] for line in body)
        for excerpt, body in zip(excerpts, bodies, strict=True)
    ]


def _at_top_level(excerpts: Sequence[_Excerpt], path: Path) -> list[str]:
    text = _run_ruff("".join(f"{_SEPARATOR}\n{excerpt.code}\n" for excerpt in excerpts), path)
    return [code.strip("\n") for code in text.split(f"{_SEPARATOR}\n")[1:]]


def _run_ruff(code: str, path: Path, *options: str) -> str:
    command = [_find_ruff(), "format", "--stdin-filename", str(path.absolute().with_suffix(".py"))]
    command += [f"--config={option}" for option in ('format.line-ending = "lf"', *options)]
    done = subprocess.run(command, input=code.encode(), capture_output=True, check=False)
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        raise UsageError(f"{path}: code-layout: {cause}")
    return done.stdout.decode()


@cache
def _find_ruff() -> str:
    """The ruff that is installed beside doccheck, or else the one on the PATH."""
    try:
        from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

        return str(find_ruff_bin())
    except (ImportError, FileNotFoundError):
        if found := shutil.which("ruff"):
            return found
    raise UsageError("the rule code-layout needs ruff (the extra `layout`): pip install ruff")
