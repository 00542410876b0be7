"""`run --cov` and `run --pdb`."""

import io

import coverage
import pytest

from support import FAILING, PASSING, module_with

LIBRARY = (
    "def used(n):\n    if n:\n        return 1 / (n - 1)\n"
    "    return 0\ndef unused():\n    return 2\n"
)


def missing_lines(project):
    measured = coverage.Coverage()
    measured.load()
    files = {path.name: str(path) for path in project.folder.rglob("*.py")}
    names = {
        name.replace("\\", "/").rpartition("/")[2] for name in measured.get_data().measured_files()
    }
    return {name: measured.analysis(files[name])[2] for name in names}


@pytest.mark.parametrize("isolation", ["fork", "spawn"])
def test_coverage_counts_imports_and_the_lines_of_every_example(project, isolation):
    project.write("src/lib/__init__.py", "VERSION = 1\n")
    project.write("src/lib/never.py", "import os\n")
    project.write("src/lib/m.py", LIBRARY + module_with(">>> used(0)", ">>> used(1)"))
    project.write("beside.py", module_with(PASSING))
    result = project.call("run", "--cov", "lib", "--setup", "import lib", "--isolation", isolation)
    assert result.statuses == ["passed", "passed", "failed"]
    assert missing_lines(project) == {"__init__.py": [], "never.py": [1], "m.py": [6]}
    assert "Wrote .coverage: 80.0% covered\n" in result.out


def test_coverage_follows_the_projects_settings_and_says_what_a_crash_lost(project):
    project.write(
        ".coveragerc",
        "[run]\nbranch = true\nparallel = true\nrelative_files = true\nsource = elsewhere\n",
    )
    result = project.run(
        LIBRARY + module_with(">>> used(0)", ">>> import os; os._exit(1)"), "--cov", "sample"
    )
    data = coverage.CoverageData()
    data.read()
    assert data.measured_files() == {"sample.py"}
    assert (2, 4) in data.arcs("sample.py")
    assert "without the lines of 1 example that did not end" in result.out


def test_what_keeps_coverage_from_being_measured_is_a_usage_error(project):
    def error(*flags):
        result = project.run(module_with(PASSING), *flags)
        assert result.code == 2
        return result.err

    assert "--cov absent: no such" in error("--cov", "absent")
    assert "not a module or package" in error("--cov", "sample.f0")
    assert "does not go with --update" in error("--cov", "sample", "--update")
    project.write(".coveragerc", "[run]\nbranch = perhaps\n")
    assert ".coveragerc" in error("--cov", "sample")
    project.write("blocked/sitecustomize.py", "import sys\nsys.modules['coverage'] = None\n")
    project.configure(f"env = {{ PYTHONPATH = '{project.folder / 'blocked'}' }}")
    assert "pip install coverage" in error("--cov", "sample")


def test_the_debugger_opens_at_each_failure_with_the_state_of_that_moment(project, monkeypatch):
    typed = ["p size", "c", "p n * 111", "up", "p size", "c", "p inner", "c", "quit"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(typed) + "\n"))
    examples = [
        ">>> size = 'first'\n>>> 1\n2\n>>> size = 'second'\n>>> used(1)",
        ">>> inner = 'held'\n>>> breakpoint()",
    ]
    result = project.run(LIBRARY + module_with(*examples, FAILING, PASSING), "--pdb")
    marks = [
        "output differs",
        "p size\n'first'",
        "ZeroDivisionError",
        "\n111",
        "p size\n'second'",
        "p inner\n'held'",
    ]
    assert sorted(marks, key=result.out.index) == marks
    assert result.out.count("failed sample.f0:0: output differs") == 1
    assert (result.code, result.statuses) == (1, ["failed", "passed", "failed", "skipped"])
    assert not result.report["complete"]


def test_time_in_the_debugger_is_not_the_examples_and_known_failures_open_none(
    project, monkeypatch
):
    project.run(module_with(FAILING), "--baseline", "known.json", "--write-baseline")
    monkeypatch.setattr("sys.stdin", io.StringIO("import time; time.sleep(0.7)\nc\n"))
    source = module_with(FAILING, f"{FAILING}\n>>> import time; time.sleep(0.1)")
    result = project.run(source, "--pdb", "--baseline", "known.json", "--timeout", "0.6")
    assert result.out.count("Entering pdb") == 1
    assert [len(example["failures"]) for example in result.examples] == [1, 1]
