"""`format` with `code-layout` on all of Paddle and torch."""

import ast
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path

import pytest
from xdoctest.exceptions import DoctestParseError
from xdoctest.parser import DoctestParser

TESTCODE = re.compile(
    r"^(?P<head>( *)\.\. test(?:code|setup|cleanup)::.*\n(?: +:.*\n)*)"
    r"(?P<code>(?:\2 +\S.*\n| *\n)*)",
    re.MULTILINE,
)
pytestmark = pytest.mark.filterwarnings("ignore:invalid .*escape")


def copy_package(name, folder):
    """An importable copy, in which all but the Python files are links."""
    spec = importlib.util.find_spec(name) or pytest.skip(f"{name} is not installed")

    def copy(source, target):
        return (shutil.copyfile if source.endswith((".py", ".pyi")) else os.symlink)(source, target)

    ignore = shutil.ignore_patterns("__pycache__", "include")
    shutil.copytree(Path(spec.origin).parent, folder / name, ignore=ignore, copy_function=copy)


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*.py")}


def meaning(data):
    """A file's syntax tree, with the code, output and prose that xdoctest reads in each string."""
    tree = ast.parse(data)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            text = TESTCODE.sub(script_tree, node.value)
            node.value = parts_of(text) if ">>>" in text else text
    return ast.dump(tree)


def script_tree(match):
    return f"{match['head']}{ast.dump(ast.parse(textwrap.dedent(match['code'])))}\n\n"


def parts_of(text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            parts = DoctestParser().parse(text.expandtabs())
            found = []
            for part in parts:
                if isinstance(part, str):
                    found += part.split()
                else:
                    found += [*map(ast.dump, ast.parse(part.source).body), *(part.want_lines or ())]
            return found
        except (DoctestParseError, SyntaxError):
            return None


@pytest.mark.parametrize(
    ("name", "preset", "part"), [("paddle", "paddle", "tensor"), ("torch", "pytorch", "nn")]
)
def test_layout_harms_nothing_and_settles(project, name, preset, part):
    copy_package(name, project.folder)
    project.configure(f"preset = '{preset}'")
    project.call("format", name)
    before, verdicts = contents(project.folder), project.call("run", f"{name}/{part}").verdicts
    assert project.call("format", name, "--extend-select", "code-layout").code == 0
    after = contents(project.folder)
    changed = [file for file in after if after[file] != before[file]]
    passed = list(verdicts.values()).count("passed")
    print(f"{len(changed)} files changed; {passed} of {len(verdicts)} examples pass")
    assert len(changed) > 50 and passed > 150
    assert [file for file in changed if meaning(after[file]) != meaning(before[file])] == []
    assert project.call("run", f"{name}/{part}").verdicts == verdicts
    assert project.call("format", name, "--extend-select", "code-layout", "--check").code == 0


@pytest.mark.parametrize("name", ["torch", "networkx"])
def test_ruff_and_doccheck_do_not_undo_each_other(project, name):
    copy_package(name, project.folder)
    project.configure(
        "extend-select = ['code-layout']\n[tool.ruff.format]\ndocstring-code-format = true"
    )
    ruff = [sys.executable, "-m", "ruff", "format", "--no-cache", name]
    subprocess.run(ruff, check=False)
    project.call("format", name)
    subprocess.run(ruff, check=False)
    settled = contents(project.folder)
    project.call("format", name)
    assert [file for file, data in contents(project.folder).items() if data != settled[file]] == []
