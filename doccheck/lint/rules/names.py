"""What an example cannot or should not use: undefined names, banned APIs and installers."""

import ast
import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import accumulate

from doccheck.fix.scope import (
    Scope,
    advice_for,
    bans_on,
    import_statement,
    is_from_earlier_example,
    module_called,
    replacement_of,
    usual_import,
)
from doccheck.frameworks import GROUP_NAMES
from doccheck.lint.file import CheckedFile, ExampleCode, Statement, line_at
from doccheck.lint.misspelling import misspelling_of
from doccheck.lint.namespace import ALWAYS_DEFINED, ANY, BINDS_BY_HAND, names_bound_by_hand
from doccheck.lint.rule import rule
from doccheck.model import Cause, CauseKind, Edit, Finding, Step
from doccheck.syntax.parsing import dotted, names_in, strings_in, undefined_names

_MOST_NAMES_COMPARED = 200
_FOR_TYPE_CHECKERS = re.compile(r"if (?:\w+\.)?TYPE_CHECKING:")
_CONDITIONS = ast.If | ast.IfExp | ast.BoolOp
_WORD = re.compile(r"[^\W\d]\w*")
_HINTS = ("install", "uv", "poetry", "pdm")
_COMMAND = re.compile(
    r"(?:^|[\s/;&|!%])(?:(?:pip[\d.x]*|conda|(?:micro)?mamba|apt(?:-get)?|yum|dnf|brew|npm"
    r"|setup\.py)(?: +-\S+)* +install|(?:uv|poetry|pdm) +add|easy_install)\b"
)
_STARTS_PROCESS = re.compile(
    r"subprocess\.\w+|os\.(?:system|popen|exec\w+|spawn\w+)|asyncio\.create_subprocess_\w+"
    r"|.*\.(?:system|run_line_magic)"
)
_INSTALLER = re.compile(r"pip(?:\.[\w.]+)?\.main|(?:micropip|piplite)\.install")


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

    It would end in a `NameError`. An example sees the builtins, the names from the `setup` setting
    and, unless `namespace = "empty"`, the globals of its module. Star imports are followed through
    the source of other modules. Where one leads to compiled code, or a module fills `globals()` by
    hand, any name may exist and none is reported.

    Each name is reported once for each example. Examples under separate headers share no names.

    The fix imports a well-known module or alias, such as `os`, `np` or `F`. It is unsafe because it
    goes by the name.
    """
    for code in file.examples:
        suspects = _suspects(file, code)
        if suspects and (uses := list(_confirmed(code, suspects))):
            scope = file.scope(code)
            needs = dict(_undefined(file, code, scope.framework, *use) for use in uses)
            add_imports = partial(_add_imports, code, scope)
            yield from file.fixed_together("undefined-name", needs, add_imports)


def _add_imports(code: ExampleCode, scope: Scope, needs: list[tuple[Step, str]]) -> Iterator[Edit]:
    return code.add([scope.import_for(user, statement) for user, statement in needs])


def _undefined(
    file: CheckedFile,
    code: ExampleCode,
    framework: str | None,
    statement: Statement,
    node: ast.Name,
) -> tuple[Finding, tuple[Step, str] | None]:
    """The finding for a name, and the import that its step needs if the name is a module's."""
    name = node.id
    is_module = name not in code.bound_names and f"{name}." in statement.text
    setup = usual_import(name, code.example.module, framework) if is_module else ""
    cause = Cause(CauseKind.UNDEFINED_NAME, name, setup=setup)
    examples = (other.example for other in file.examples)
    if is_from_earlier_example(name, code.example, examples, file.settings):
        cause = Cause(CauseKind.EARLIER_EXAMPLE)
    help = _name_help(file, code, statement, name)
    finding = Finding(code.span(statement, node), f"undefined name `{name}`", help, cause=cause)
    module = module_called(name, framework) if is_module else None
    return finding, (statement.step, import_statement(name, module)) if module else None


def _suspects(file: CheckedFile, code: ExampleCode) -> set[str]:
    """The names that may be undefined. Most examples have none, which spares them pyflakes."""
    suspects: set[str] = set()
    bound: set[str] = set()
    for snippet in (statement.snippet for statement in code.statements):
        suspects |= snippet.reads - bound
        if snippet.may_unbind:
            bound -= snippet.binds
        else:
            bound |= snippet.binds
    suspects -= ALWAYS_DEFINED
    if not suspects or _may_follow_unknown_code(code):
        return set()
    given = file.given_names & {ANY, *suspects}
    given.update(GROUP_NAMES if file.settings.join_group and code.example.is_distributed else ())
    for statement in code.statements:
        given.update(_bound_unseen(file, statement))
    return set() if ANY in given else suspects - given


def _bound_unseen(file: CheckedFile, statement: Statement) -> Iterator[str]:
    """The names that a statement may define although pyflakes does not see it."""
    text = statement.text
    if statement.snippet.error:
        yield from _WORD.findall(f"{text} {statement.step.want}")
    if "*" in text and "import" in text:
        yield from file.finder.star_imported(statement.nodes())
    if any(word in text for word in BINDS_BY_HAND):
        yield from names_bound_by_hand(text, statement.snippet.body)
        # A test such as `"name" in globals()` guards the uses of that name.
        for node in statement.snippet.body:
            yield from filter(str.isidentifier, strings_in(node))


def _may_follow_unknown_code(code: ExampleCode) -> bool:
    """Whether a placeholder in the example, or starting the line above, may stand for code."""
    docstring, steps = code.docstring, code.example.steps
    if not docstring.holes:
        return False
    first, lines = steps[0].row, docstring.lines
    start = next((line.content_start for line in lines[:first][::-1] if line.text.strip()), 0)
    end = lines[steps[-1].want_rows.stop - 1].end
    return docstring.has_hole(start, start + 1) or docstring.has_hole(lines[first].start, end)


def _confirmed(code: ExampleCode, suspects: set[str]) -> Iterator[tuple[Statement, ast.Name]]:
    """The first use of each suspect that pyflakes finds undefined."""
    statements = [
        statement
        for statement in code.statements
        if suspects & (statement.snippet.reads | statement.snippet.binds)
        or statement.text.startswith("from __future__ import annotations")
    ]
    starts = [0, *accumulate(statement.text.count("\n") + 1 for statement in statements)]
    unreported = set(suspects)
    for node in undefined_names("\n".join(statement.text for statement in statements)):
        number = min(bisect_right(starts, node.lineno - 1), len(statements)) - 1
        statement = statements[number]
        node.lineno = node.end_lineno = node.lineno - starts[number]
        if node.id in unreported and _would_raise(statement, node):
            unreported.remove(node.id)
            yield statement, node


def _would_raise(statement: Statement, node: ast.Name) -> bool:
    """Whether the use of an undefined name would end the example."""
    line = line_at(statement.step, node.lineno).code.encode(errors="replace")
    # A name within a string annotation is never looked up, and pyflakes places it at the string.
    is_in_string = not line.startswith(node.id.encode(), node.col_offset)
    is_meant = statement.expects("NameError") or _FOR_TYPE_CHECKERS.match(statement.text)
    return not (is_in_string or is_meant or _is_from_earlier_turn(statement, node.id))


def _is_from_earlier_turn(statement: Statement, name: str) -> bool:
    """Whether a loop binds the name and reads it under a condition: `if turn: print(last)`."""
    loop = statement.snippet.body[-1] if statement.snippet.body else None
    if name not in statement.snippet.binds or not isinstance(loop, ast.For | ast.While):
        return False
    branches = (node for node in ast.walk(loop) if isinstance(node, _CONDITIONS))
    return any(name in names_in(branch, ast.Load) for branch in branches)


def _name_help(file: CheckedFile, code: ExampleCode, statement: Statement, name: str) -> str:
    if any(isinstance(node, ast.ClassDef) and node.name == name for node in statement.snippet.body):
        advice = "if it should follow the class, dedent it and start it with `>>>`"
        return f"this line is in the body of `{name}`; {advice}"
    bound = code.bound_names
    if name in bound:
        return f"the example binds `{name}` elsewhere, but not by the time this line runs"
    may_be_slip = len(name) > 3 and len(bound) < _MOST_NAMES_COMPARED
    if may_be_slip and (meant := misspelling_of(name, bound)):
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

    Readers copy examples, so one that shows a retired API keeps it alive. The `banned-api` setting
    maps dotted names to the advice to show, and a name bans everything below it. Imports, aliases
    and attribute access are all followed.

    In place of the advice there may be a table with a `replacement`, and optionally `advice`. The
    fix then renames the uses and the imports, by the narrowest ban that covers each. It is unsafe
    because the two may behave differently.
    """
    bans = file.settings.banned_api
    banned = _reported(tuple(bans.items()))
    words = {name.rpartition(".")[2] for name in banned}
    if not file.mentions(words):
        return
    for code in file.examples:
        imports = file.imports(code)
        given = imports.keys() - code.imports.keys()
        hints = [*words, *(alias for alias in given if _ban(imports[alias], banned))]
        users = {}
        for statement in code.statements:
            if any(hint in statement.text for hint in hints):
                for node, name in _banned_in(statement, code, imports, banned):
                    can_fix = any(replacement_of(ban, bans) for ban in bans if _ban(ban, [name]))
                    finding = Finding(
                        code.span(statement, node), f"`{name}` is banned", advice_for(name, bans)
                    )
                    users[finding] = statement.step if can_fix else None
        yield from file.fixed_together("banned-api", users, partial(_rename, file, code))


def _rename(file: CheckedFile, code: ExampleCode, users: list[Step]) -> Iterator[Edit]:
    from doccheck.fix.codemods.transformers import rename  # It imports libcst.

    scope, bans = file.scope(code), file.settings.banned_api
    return rename(code.docstring, code.example.steps, scope, bans, users[0])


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
            package = (
                f"{'.' * node.level}{node.module}." if isinstance(node, ast.ImportFrom) else ""
            )
            found = dict.fromkeys(_ban(package + alias.name, banned) for alias in node.names)
            yield from ((node, ban) for ban in found if ban)
        elif isinstance(node, ast.Attribute | ast.Name):
            first, name = dotted(node).partition(".")[0], dotted(node, imports)
            # What the example imports under a name of its own is reported at that import.
            is_excused = first in code.variables or _ban(code.imports.get(first, ""), banned)
            ban = None if is_excused else _ban(name, banned)
            if ban and (ban == name or isinstance(node, ast.Name)):
                yield node, ban


@rule(
    bad="""
    | >>> import os
    | >>> status = os.system("pip install pyyaml")
    | >>> import yaml
    """,
    good="""
    | >>> # doctest: +REQUIRES(module:yaml)
    | >>> import yaml
    """,
)
def installs_package(file: CheckedFile) -> Iterator[Finding]:
    """An example installs a package.

    That changes the environment of whoever runs it, needs a network, and makes other examples
    depend on the order in which they run. The rule knows pip, conda, uv and the system's package
    managers, called through `subprocess`, `os` or a shell escape. A command in a comment or a
    message is fine.
    """
    message = "the example installs a package"
    help = "name the package in the text, and add `# doctest: +REQUIRES(module:NAME)`"
    for code in file.examples:
        if not code.mentions(_HINTS):
            continue
        imports, variables = file.imports(code), dict[str, list[str]]()
        for statement in code.statements:
            shell_command = statement.text.removeprefix("!").removeprefix("python -m")
            if statement.snippet.error and _COMMAND.match(shell_command):
                yield Finding(code.docstring.row_span(statement.step.row), message, help)
            for node in statement.nodes():
                if isinstance(node, ast.Assign):
                    variables[dotted(node.targets[0])] = strings_in(node.value)
                elif isinstance(node, ast.Call) and _installs(node, imports, variables):
                    yield Finding(code.span(statement, node), message, help)


def _installs(
    call: ast.Call, imports: Mapping[str, str], variables: Mapping[str, list[str]]
) -> bool:
    name = dotted(call.func, imports)
    is_installer = bool(_INSTALLER.fullmatch(name))
    if not is_installer and not _STARTS_PROCESS.fullmatch(name):
        return False
    words = [
        *(text for variable in names_in(call) for text in variables.get(variable, ())),
        *strings_in(call),
    ]
    if is_installer:
        return "install" in (*words, name.rpartition(".")[2])
    command = " ".join(words)
    return bool(_COMMAND.search(command)) and not re.search(r"^echo |--help|--dry-run", command)
