"""Rewrites copies of real code bases, and checks the result without doccheck's own parser."""

import ast
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import textwrap
import warnings
import zipfile
from collections import Counter
from itertools import dropwhile, takewhile
from pathlib import Path

import pytest
from xdoctest.exceptions import DoctestParseError
from xdoctest.parser import DoctestParser

DIRECTIVE = re.compile(r"( *)\.\. +code-block:: *python:? *", re.IGNORECASE)
pytestmark = pytest.mark.filterwarnings("ignore:invalid .*escape")


@pytest.fixture(scope="session")
def old_paddle(tmp_path_factory):
    """The sources of Paddle 2.5.2, whose examples had no prompts. Downloads 540 MB, once."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "doccheck-corpora")
    if not (cache / "paddle-2.5.2").exists():
        wheels = tmp_path_factory.mktemp("wheels")
        target = [
            "--only-binary=:all:",
            "--python-version=3.11",
            "--platform=manylinux1_x86_64",
            f"--dest={wheels}",
        ]
        download = [
            sys.executable,
            "-m",
            "pip",
            "download",
            "--no-deps",
            *target,
            "paddlepaddle-gpu==2.5.2",
        ]
        subprocess.run(download, check=True)
        with zipfile.ZipFile(next(wheels.glob("*.whl"))) as wheel:
            wheel.extractall(
                cache / "unfinished", [name for name in wheel.namelist() if name.endswith(".py")]
            )
        (cache / "unfinished").rename(cache / "paddle-2.5.2")
    return cache / "paddle-2.5.2" / "paddle"


def installed(name):
    spec = importlib.util.find_spec(name) or pytest.skip(f"{name} is not installed")
    return Path(spec.origin).parent


def copy_sources(origin, copy):
    for file in origin.rglob("*.py"):
        target = copy / file.relative_to(origin)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, target)


def split(file):
    """A file's syntax tree without its strings, and the strings."""
    tree, strings = ast.parse(file.read_bytes()), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            strings.append(node.value)
            node.value = ""
    return ast.dump(tree), strings


def words(text):
    """Everything in a docstring but prompts, white space and what format respells."""
    text = re.sub(r"#\s*(required|x?doctest)\s*:.*|code-block.*", "", text, flags=re.IGNORECASE)
    return "".join(re.sub(r"^\s*((>>>|\.\.\.)\s*)*", "", text, flags=re.MULTILINE).split())


def xdoctest_code(text):
    """The statements that xdoctest finds, or None if it cannot read the text."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            parts = [
                part
                for part in DoctestParser().parse(text.expandtabs())
                if not isinstance(part, str)
            ]
            return [ast.dump(node) for part in parts for node in ast.parse(part.source).body]
        except (DoctestParseError, SyntaxError):
            return None


def format_copy(project, origin, *flags):
    """Formats a copy and checks its safety. Gives the result, and the changed strings in pairs."""
    copy = project.folder / origin.name
    copy_sources(origin, copy)
    result = project.call("format", *flags, copy)
    assert not [entry for entry in result.report["diagnostics"] if entry["rule"] == "not-written"]
    changed = []
    for file in copy.rglob("*.py"):
        original = origin / file.relative_to(copy)
        if file.read_bytes() != original.read_bytes():
            (old_tree, old), (new_tree, new) = split(original), split(file)
            assert old_tree == new_tree, file
            changed += [pair for pair in zip(old, new, strict=True) if pair[0] != pair[1]]
    for old, new in changed:
        assert words(old) == words(new)
        before, after = xdoctest_code(old), xdoctest_code(new)
        assert before is None or (after is not None and not Counter(before) - Counter(after)), new
    again = project.call("format", "--check", *flags, copy)
    assert not [entry for entry in again.report["diagnostics"] if entry["fixable"]]
    print(f"{len(changed)} strings changed; {result.out.splitlines()[-1]}")
    return result, changed


def promptless_blocks(text):
    """The line numbers and the code of each Python block without prompts."""
    lines = text.split("\n")
    for number, directive in enumerate(map(DIRECTIVE.fullmatch, lines), 1):
        if directive:
            below = list(dropwhile(lambda line: line.lstrip()[:1] in ("", ":"), lines[number:]))
            margin = directive[1] + " " * ("".join(below[:1]).startswith(directive[1] + " "))
            body = list(
                takewhile(
                    lambda line, margin=margin: not line.strip() or line.startswith(margin), below
                )
            )
            if not any(line.lstrip().startswith(">>>") for line in body):
                yield range(number, len(lines) - len(below) + len(body) + 1), "\n".join(body)


def blocks_in(folder):
    return [
        (file, lines)
        for file in folder.rglob("*.py")
        for lines, _ in promptless_blocks(file.read_text("utf-8"))
    ]


def test_old_paddle_is_converted(project, old_paddle):
    result, changed = format_copy(project, old_paddle, "--preset", "paddle")
    for old, new in changed:
        if ">>>" not in old and old.count("code-block") == 1 and ">>>" in new:
            code = "".join(code for _, code in promptless_blocks(old))
            code = textwrap.dedent(re.sub(r"(?m)^ *#.*", "", code))
            assert xdoctest_code(new) == [ast.dump(node) for node in ast.parse(code).body], new
    before, left = blocks_in(old_paddle), blocks_in(project.folder / "paddle")
    reported = [
        (project.folder / entry["path"], entry["line"]) for entry in result.report["diagnostics"]
    ]
    print(f"{len(left)} of {len(before)} blocks left")
    assert len(before) > 2000 and len(left) <= 40
    assert [
        block
        for block in left
        if not any(file == block[0] and line in block[1] for file, line in reported)
    ] == []


@pytest.mark.parametrize(("name", "flags"), [("torch", ["--preset", "pytorch"]), ("networkx", [])])
def test_no_file_is_harmed(project, name, flags):
    _, changed = format_copy(project, installed(name), *flags)
    assert changed


def test_old_paddle_gets_verified_output(project, old_paddle):
    installed("paddle")
    copy_sources(old_paddle / "tensor", project.folder / "tensor")
    project.call("migrate", "--preset", "paddle", "tensor")
    examples = project.call("run", "--preset", "paddle", "tensor").examples
    verified = [
        entry for entry in examples if entry["status"] == "passed" and entry["checked_outputs"]
    ]
    print(f"{len(verified)} of {len(examples)} examples pass with verified output")
    assert len(verified) >= 170
    assert [entry["id"] for entry in examples if entry["reason"] == "output differs"] == []


def unsafely_migrated(project, origin, *flags):
    """Migrates a copy, checks that no file is harmed, and gives the verdicts afterwards."""
    copy = project.folder / origin.name
    copy_sources(origin, copy)
    before = project.call("migrate", "--diff", *flags, copy).verdicts
    result = project.call("migrate", "--unsafe-fixes", *flags, copy)
    print(next(line for line in result.out.splitlines() if "left as they are" in line))
    texts = {file: file.read_bytes() for file in copy.rglob("*.py")}
    assert [
        file for file in texts if split(file)[0] != split(origin / file.relative_to(copy))[0]
    ] == []
    project.call("migrate", "--unsafe-fixes", *flags, copy)
    assert [file for file, text in texts.items() if file.read_bytes() != text] == []
    examples = project.call("run", *flags, copy).examples
    assert [
        entry["id"] for entry in examples if before[entry["id"]] == "passed" != entry["status"]
    ] == []
    return examples


def test_old_paddle_gets_prints_and_seeds(project, old_paddle):
    installed("paddle")
    examples = unsafely_migrated(project, old_paddle / "nn", "--preset", "paddle")
    verified = [
        entry for entry in examples if entry["status"] == "passed" and entry["checked_outputs"]
    ]
    print(f"{len(verified)} of {len(examples)} examples pass with verified output")
    assert len(verified) >= 250


CODEMODS = """
import libcst as cst

class Nothing(cst.CSTTransformer):
    pass

class There(cst.CSTTransformer):
    def leave_Attribute(self, old, new):
        return new.with_changes(attr=cst.Name(new.attr.value + "_there"))

    def leave_SimpleStatementLine(self, old, new):
        return cst.FlattenSentinel([new, cst.parse_statement("added_there(\\n    1,\\n)")])

class Back(cst.CSTTransformer):
    def leave_Name(self, old, new):
        return new.with_changes(value=new.value.removesuffix("_there"))

    def leave_SimpleStatementLine(self, old, new):
        is_added = cst.Module(old.body).code.startswith("added_there(")
        return cst.RemoveFromParent() if is_added else new
"""


@pytest.mark.parametrize("name", ["torch", "paddle", "networkx"])
def test_a_codemod_changes_only_what_it_is_asked_to(project, name):
    """Changing nothing gives the same bytes, and so does changing every statement and back."""
    origin, copy = installed(name), project.folder / name
    copy_sources(origin, copy)
    project.write("round_trip.py", CODEMODS)

    def differing_after(codemod):
        print(codemod, project.call("codemod", f"round_trip.{codemod}", copy).out.splitlines()[-1])
        return [
            file
            for file in copy.rglob("*.py")
            if file.read_bytes() != (origin / file.relative_to(copy)).read_bytes()
        ]

    assert differing_after("Nothing") == []
    assert len(differing_after("There")) > 200
    assert differing_after("Back") == []
