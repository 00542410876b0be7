"""Data flows one way: a layer imports only from the rows above its own."""

import ast
import sys

import pytest

from support import REPOSITORY

ROWS = [
    {"errors", "frameworks", "version"},
    {"worker"},
    {"atomic", "git", "model", "parallel"},
    {"config"},
    {"syntax"},
    {"compare"},
    {"formats"},
    {"collect"},
    {"state"},
    {"changed"},
    {"init", "selection"},
    {"fix"},
    {"lint", "run"},
    {"plugins"},
    {"commands"},
    {"report"},
    {"server"},
    {"cli", "interface"},
    {"pytest_plugin", "__init__", "__main__"},
]
PACKAGE = REPOSITORY / "doccheck"


def imports(layer):
    for file in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "layer", sorted({path.stem for path in PACKAGE.iterdir()} - {"__pycache__", "py", "worker"})
)
def test_a_layer_imports_only_from_above(layer):
    [row] = [number for number, names in enumerate(ROWS) if layer in names]
    used = {name.split(".")[1] for name in imports(layer) if name.startswith("doccheck.")}
    assert used <= {layer}.union(*ROWS[:row])
    assert not {name.partition(".")[0] for name in imports(layer)} & {"torch", "paddle", "numpy"}


@pytest.mark.parametrize("layer", ["frameworks", "worker"])
def test_the_worker_needs_only_the_standard_library(layer):
    assert {name.partition(".")[0] for name in imports(layer)} <= sys.stdlib_module_names
