"""What is known of a framework stands in its own module, and the rest takes it from there."""

import ast
import re
import subprocess
import sys

import pytest

from doccheck import frameworks
from support import REPOSITORY

PACKAGE = REPOSITORY / "doccheck"
NAMED = re.compile("torch|paddle", re.IGNORECASE)


def help_rows(tree):
    """The rows of what users are shown: help for flags and rules, and examples in docstrings."""
    for node in ast.walk(tree):
        parts = [node.value] if isinstance(node, ast.keyword) and node.arg == "help" else []
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("_switch", "_value"):
            parts.append(node.args[-1])  # The help of a flag.
        if isinstance(node, ast.FunctionDef):
            rules = [call for call in node.decorator_list if ast.unparse(call).startswith("rule(")]
            parts += [*rules, node.body[0]] if rules else []
        if isinstance(node, ast.Constant) and "Example:" in str(node.value):
            above = node.value.partition("Example:")[0].count("\n")
            yield from range(node.lineno + above, node.end_lineno + 1)
        for part in parts:
            yield from range(part.lineno, part.end_lineno + 1)


def test_elsewhere_only_presets_and_help_name_torch_or_paddle():
    found = []
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "config/presets.py"}:
        if PACKAGE / "frameworks" not in file.parents and NAMED.search(text := file.read_text()):
            excused = set(help_rows(ast.parse(text)))
            for row, line in enumerate(text.splitlines(), 1):
                # A comment that starts with `#:` is the help of a setting.
                if NAMED.search(line) and row not in excused and not line.strip().startswith("#:"):
                    found.append(f"{file.relative_to(PACKAGE)}:{row}")
    assert sorted(found) == []


def test_each_module_is_listed():
    files = {path.stem for path in (PACKAGE / "frameworks").glob("[a-z]*")}
    assert files - {"after_import", "base", "unemulated"} == frameworks.FRAMEWORKS.keys()


def test_no_framework_is_imported_to_know_about_it():
    code = "import sys, doccheck.frameworks as f; print(*f.FRAMEWORKS.keys() & sys.modules.keys())"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert set(done.stdout.split()) <= {"random"}


@pytest.mark.parametrize(
    ("name", "draw"), [("random", "random.random"), ("numpy", "numpy.random.rand")]
)
def test_a_generators_state_shows_draws_and_seeds(name, draw):
    namespace = {name: pytest.importorskip(name)}
    generator = frameworks.GENERATORS[name]
    assert re.fullmatch(generator.draws, draw)

    def state_after(code):
        exec(code, namespace)
        return frameworks.generator_states()[name]

    seeded = state_after(f"{generator.seed_function}(1)")
    assert state_after("pass") == seeded
    assert state_after(f"{draw}()") != seeded
    assert state_after(f"{generator.seed_function}(1)") == seeded
    state_after(f"{generator.seed_function}()")
