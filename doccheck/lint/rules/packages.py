"""Examples that change the environment that they run in."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping

from doccheck.lint.code import strings_in
from doccheck.lint.file import CheckedFile
from doccheck.lint.rule import rule
from doccheck.model import Finding
from doccheck.syntax.names import dotted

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
                yield Finding(code.docstring.row_span(statement.step.code[0].row), message, help)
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
    used = (node.id for node in ast.walk(call) if isinstance(node, ast.Name))
    words = [
        *(text for variable in used for text in variables.get(variable, ())),
        *strings_in(call),
    ]
    if is_installer:
        return "install" in (*words, name.rpartition(".")[2])
    command = " ".join(words)
    return bool(_COMMAND.search(command)) and not re.search(r"^echo |--help|--dry-run", command)
