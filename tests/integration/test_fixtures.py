"""`pytest --doccheck-fixtures`."""

import json
import os
import subprocess
import sys

from support import FAILING, NEEDS_GPU, module_with

CONFTEST = """import fractions, inspect, pathlib, sys
import pytest

def note(text):
    with open("log", "a") as log:
        print(text, file=log)

@pytest.fixture(scope="session", autouse=True)
def names(doctest_namespace):
    note("session")
    doctest_namespace["fr"] = fractions

@pytest.fixture(autouse=True)
def around(request, monkeypatch):
    import sample
    monkeypatch.setattr(sample, "MODE", "patched")
    if "f1:" in request.node.name:
        pytest.skip("not here")
    if "f2:" in request.node.name:
        raise OSError("no database")
    hooks = sys.displayhook, inspect.getfile, vars(sample).get("__getattr__")
    yield
    assert hooks == (sys.displayhook, inspect.getfile, vars(sample).get("__getattr__"))

@pytest.fixture
def basket():
    items = []
    yield items
    note(items)
"""
EXAMPLES = {
    ">>> fr.Fraction(2, 4), MODE\n(Fraction(1, 2), 'patched')\n"
    ">>> getfixture('basket').append(7)": "passed",
    ">>> 'skipped by the fixture'": "skipped",
    ">>> 'the fixture fails'": "error",
    ">>> class Own: pass\n>>> import os; _ = os.write(1, b'a\\n'); print('b')\na\nb": "passed",
    ">>> Own": "failed",
    FAILING: "failed",
    ">>> getfixture('absent')": "failed",
    ">>> import pytest; pytest.skip('later')": "skipped",
    NEEDS_GPU + FAILING: "skipped",
}
if sys.platform != "win32":
    EXAMPLES[">>> while True: pass  # doctest: +TIMEOUT(0.1)"] = "timeout"


def run_pytest(*words):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-p",
        "doccheck.pytest_plugin",
        "--doccheck",
        "--doccheck-fixtures",
    ]
    variables = {
        **os.environ,
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }  # The other plugins only cost time.
    return subprocess.run(
        [*command, *words], capture_output=True, text=True, check=False, env=variables
    )


def test_examples_get_fixtures_and_each_is_accounted_for(project):
    project.configure('device = "cpu"')
    project.write("conftest.py", CONFTEST)
    project.write("src/sample.py", "MODE = 'plain'\n" + module_with(*EXAMPLES))
    project.write("src/unimportable.py", "import absent_one\n" + module_with(FAILING))
    done = run_pytest("--doccheck-json", "report.json")
    report = json.loads((project.folder / "report.json").read_text())
    assert [example["status"] for example in report["examples"]] == [*EXAMPLES.values(), "error"]
    assert report["complete"]
    assert "2 passed, 3 skipped, 1 error in" in done.stdout
    assert "failed sample.f5:0: output differs" in done.stdout
    assert (project.folder / "log").read_text() == "session\n[7]\n"


def test_fixtures_cannot_reach_another_interpreter(project):
    project.configure(f"python = '{sys.executable}'")
    done = run_pytest()
    assert done.returncode == 4
    assert "`python` needs a process for each example" in done.stderr
