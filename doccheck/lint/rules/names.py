"""Names that an example cannot use."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import accumulate

from doccheck.codemods.aliases import module_called
from doccheck.codemods.bans import advice_for, bans_on, replacement_of
from doccheck.codemods.missing import is_from_earlier_example, usual_import
from doccheck.codemods.scope import import_statement
from doccheck.frameworks import GROUP_NAMES
from doccheck.lint.code import ExampleCode, Statement, line_at, strings_in
from doccheck.lint.file import CheckedFile
from doccheck.lint.misspelling import misspelling_of
from doccheck.lint.namespace import ALWAYS_DEFINED, ANY, BINDS_BY_HAND, names_bound_by_hand
from doccheck.lint.repairs import Repairs
from doccheck.lint.rule import rule
from doccheck.model import Cause, CauseKind, Finding
from doccheck.syntax.names import dotted, imported_names
from doccheck.syntax.parsing import parse_python

_MOST_NAMES_COMPARED = 200
_FOR_TYPE_CHECKERS = re.compile(r"if (?:\w+\.)?TYPE_CHECKING:")
_WORD = re.compile(r"[^\W\d]\w*")


@rule(
    bad="""
    | >>> math.sqrt(4)
    | 2.0
    """,
    good="""
    | >>> import math
    | >>> math.sqrt(4)
    | 2.0
    """,
    fix="unsafe",
)
def undefined_name(file: CheckedFile) -> Iterator[Finding]:
    """An example uses a name that nothing defines.

    It would end in a `NameError`. An example sees the builtins, the names from the `setup` setting and, unless
    `namespace = "empty"`, the globals of its module. Star imports are followed through the source of other modules.
    Where one leads to compiled code, or a module fills `globals()` by hand, any name may exist and none is reported.

    Each name is reported once for each example. Examples under separate headers share no names.

    The fix imports a well-known module or alias, such as `os`, `np` or `F`. It is unsafe because it goes by the name.
    """
    for code in file.examples:
        if suspects := _suspects(file, code):
            repairs, found = Repairs(file, code), []
            for statement, node in _confirmed(code, suspects):
                help = _name_help(file, code, statement, node.id)
                cause = _cause(file, repairs, code, statement, node.id)
                finding = Finding(
                    code.span(statement, node), f"undefined name `{node.id}`", help, cause=cause
                )
                needed = _missing_import(repairs, code, statement, node.id)
                found.append((finding, (statement.step, needed) if needed else None))
            yield from repairs.attach("undefined-name", found, repairs.add_imports)


def _cause(
    file: CheckedFile, repairs: Repairs, code: ExampleCode, statement: Statement, name: str
) -> Cause:
    if is_from_earlier_example(
        name, code.example, (other.example for other in file.examples), file.settings
    ):
        return Cause(CauseKind.EARLIER_EXAMPLE)
    is_module = name not in code.bound_names and f"{name}." in statement.text
    setup = usual_import(name, code.example.module, repairs.scope.framework) if is_module else ""
    return Cause(CauseKind.UNDEFINED_NAME, name, setup=setup)


def _missing_import(
    repairs: Repairs, code: ExampleCode, statement: Statement, name: str
) -> str | None:
    """The import for a name that is used as a module would be."""
    if name in code.bound_names or f"{name}." not in statement.text:
        return None
    module = module_called(name, repairs.scope.framework)
    return module and import_statement(name, module)


def _suspects(file: CheckedFile, code: ExampleCode) -> set[str]:
    """The names that may be undefined. For most examples there are none, which spares them pyflakes."""
    suspects: set[str] = set()
    bound: set[str] = set()
    for statement in code.statements:
        suspects |= statement.snippet.reads - bound
        (bound.difference_update if statement.snippet.may_unbind else bound.update)(
            statement.snippet.binds
        )
    suspects -= ALWAYS_DEFINED
    if not suspects or _may_follow_unknown_code(code):
        return set()
    given = file.given_names & {ANY, *suspects}
    given.update(GROUP_NAMES if file.settings.join_group and code.example.is_distributed else ())
    for statement in code.statements:
        if any(word in statement.text for word in BINDS_BY_HAND):
            given |= names_bound_by_hand(statement.text, statement.snippet.body)
            # A test such as `"name" in globals()` guards the uses of that name.
            texts = (text for node in statement.snippet.body for text in strings_in(node))
            given.update(filter(str.isidentifier, texts))
        if statement.snippet.error:
            given.update(
                _WORD.findall(f"{statement.text} {statement.step.want}")
            )  # It may bind any of these.
        elif "*" in statement.text and "import" in statement.text:
            stars = (node for node in statement.nodes() if isinstance(node, ast.ImportFrom))
            given.update(
                name
                for node in stars
                if node.names[0].name == ANY
                for name in file.finder.exports(node)
            )
    return set() if ANY in given else suspects - given


def _may_follow_unknown_code(code: ExampleCode) -> bool:
    """Whether a placeholder in the example, or on a line of its own just above, may be filled with statements."""
    docstring, steps = code.docstring, code.example.steps
    if not docstring.holes:
        return False
    lines_above = (docstring.lines[row] for row in reversed(range(steps[0].code[0].row)))
    above = next((line for line in lines_above if line.text.strip()), None)
    start = above.content_start if above else 0
    first, last = (
        docstring.lines[steps[0].code[0].row],
        docstring.lines[steps[-1].want_rows.stop - 1],
    )
    return docstring.has_hole(start, start + 1) or docstring.has_hole(first.start, last.end)


def _confirmed(code: ExampleCode, suspects: set[str]) -> Iterator[tuple[Statement, ast.Name]]:
    """The first use of each suspect that pyflakes finds undefined."""
    from pyflakes import checker, messages

    statements = [statement for statement in code.statements if not statement.snippet.error]
    try:
        found = checker.Checker(
            parse_python("\n".join(s.text for s in statements)), withDoctest=False
        ).messages
    except (RecursionError, SyntaxError):
        return
    starts = [0, *accumulate(statement.text.count("\n") + 1 for statement in statements)]
    unreported = set(suspects)
    for message in sorted(found, key=lambda message: (message.lineno, message.col)):
        is_undefined = isinstance(message, messages.UndefinedName | messages.ImportStarUsage)
        if not is_undefined or (name := message.message_args[0]) not in unreported:
            continue
        number = min(bisect_right(starts, message.lineno - 1), len(statements)) - 1
        statement, line = statements[number], message.lineno - starts[number]
        # A name within a string annotation is never looked up, and pyflakes places it at the string.
        is_name = (
            line_at(statement.step, line)
            .code.encode(errors="replace")
            .startswith(name.encode(), message.col)
        )
        is_harmless = statement.expects("NameError") or _FOR_TYPE_CHECKERS.match(statement.text)
        if is_name and not is_harmless and not _is_from_earlier_turn(statement, name):
            unreported.remove(name)
            end = message.col + len(name.encode())
            yield (
                statement,
                ast.Name(
                    name, lineno=line, end_lineno=line, col_offset=message.col, end_col_offset=end
                ),
            )


def _is_from_earlier_turn(statement: Statement, name: str) -> bool:
    """Whether a loop binds the name and reads it only under a condition, as in `if turn: print(previous)`."""
    loop = statement.snippet.body[-1] if statement.snippet.body else None
    if name not in statement.snippet.binds or not isinstance(loop, ast.For | ast.While):
        return False
    branches = (
        node for node in ast.walk(loop) if isinstance(node, ast.If | ast.IfExp | ast.BoolOp)
    )
    reads = (node for branch in branches for node in ast.walk(branch) if isinstance(node, ast.Name))
    return any(node.id == name and isinstance(node.ctx, ast.Load) for node in reads)


def _name_help(file: CheckedFile, code: ExampleCode, statement: Statement, name: str) -> str:
    if any(isinstance(node, ast.ClassDef) and node.name == name for node in statement.snippet.body):
        return f"this line is in the body of `{name}`; if it should follow the class, dedent it and start it with `>>>`"
    bound = code.bound_names
    if name in bound:
        return f"the example binds `{name}` elsewhere, but not by the time this line runs"
    if (
        len(name) > 3
        and len(bound) < _MOST_NAMES_COMPARED
        and (meant := misspelling_of(name, bound))
    ):
        return f"did you mean `{meant}`?"
    if file.settings.namespace == "empty":
        return "define or import it in the example"
    return "define or import it in the example, or for all examples in the `setup` setting"


@rule(
    bad="""
    | >>> from os import popen
    """,
    good="""
    | >>> from subprocess import getoutput
    """,
    fix="unsafe",
    settings='banned-api."os.popen" = { replacement = "subprocess.getoutput" }',
)
def banned_api(file: CheckedFile) -> Iterator[Finding]:
    """An example uses a module or function that the project has banned.

    Readers copy examples, so one that shows a retired API keeps it alive. The `banned-api` setting maps dotted names to
    the advice to show, and a name bans everything below it. Imports, aliases and attribute access are all followed.

    In place of the advice there may be a table with a `replacement`, and optionally `advice`. The fix then renames the
    uses and the imports, by the narrowest ban that covers each. It is unsafe because the two may behave differently.
    """
    bans = file.settings.banned_api
    banned = _reported(tuple(bans.items()))
    words = {name.rpartition(".")[2] for name in banned}
    if not file.mentions(words):
        return
    for code in file.examples:
        imports = file.imports(code)
        aliases = [
            alias
            for alias, name in imports.items()
            if alias not in code.imports and _ban(name, banned)
        ]
        found = []
        for statement in code.matching(re.compile("|".join(map(re.escape, [*words, *aliases])))):
            for node, name in _banned_in(statement, code, imports, banned):
                finding = Finding(
                    code.span(statement, node), f"`{name}` is banned", advice_for(name, bans)
                )
                has_replacement = any(
                    replacement_of(ban, bans) for ban in bans if f"{ban}.".startswith(f"{name}.")
                )
                found.append((finding, statement.step if has_replacement else None))
        repairs = Repairs(file, code)
        yield from repairs.attach("banned-api", found, repairs.rename)


@cache
def _reported(entries: tuple[tuple[str, object], ...]) -> list[str]:
    """The bans to look for. A replacement within a wider ban only refines the fix."""
    bans = dict(entries)
    return [ban for ban, entry in entries if isinstance(entry, str) or bans_on(ban, bans)[0] == ban]


def _ban(name: str, banned: Sequence[str]) -> str | None:
    return next((ban for ban in banned if f"{name}.".startswith(f"{ban}.")), None)


def _banned_in(
    statement: Statement, code: ExampleCode, imports: Mapping[str, str], banned: Sequence[str]
) -> Iterator[tuple[ast.expr | ast.stmt, str]]:
    for node in statement.nodes():
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = (
                [a.name for a in node.names]
                if isinstance(node, ast.Import)
                else imported_names([node]).values()
            )
            yield from (
                (node, ban) for ban in dict.fromkeys(_ban(name, banned) for name in names) if ban
            )
        elif isinstance(node, ast.Attribute | ast.Name):
            first, name = dotted(node).partition(".")[0], dotted(node, imports)
            # What the example imports under a name of its own is reported at that import.
            is_variable = first in code.bound_names and first not in code.imports
            if not is_variable and not _ban(code.imports.get(first, ""), banned):
                ban = _ban(name, banned)
                if ban and (ban == name or isinstance(node, ast.Name)):
                    yield node, ban
