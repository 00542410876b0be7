"""Flags, settings and exit codes."""

import runpy
import shlex

import pytest

import doccheck
from support import FAILING, PASSING, REPOSITORY, documented, module_with


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run --timeuot 3", "did you mean '--timeout'"),
        ("run --timeout 0", "above 0"),
        ("run --timeout soon", "invalid float value"),
        ("run --preset torch", "did you mean 'pytorch'"),
        ("run --shard 3/2", "K/N"),
        ("run --capability GPU", "devices are probed"),
        ("run --setup import", "not valid Python"),
        ("run --device gpu --emulate-gpu", "choose one"),
        ("run --config none.toml", "none.toml: cannot be read"),
        ("run -k '(a'", "never closed"),
        ("run --diff", "goes with --update"),
        ("run --html sample.py", "would overwrite"),
        ("run --html sample.py/a.html", "cannot be written"),
        ("run smaple.py", "did you mean 'sample.py'"),
        ("run no.such.module", "no such file, folder or module"),
        ("rnu sample.py", "did you mean 'run'"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(project, words, message):
    project.write("sample.py", documented(PASSING))
    result = project.call(*shlex.split(words))
    assert result.code == 2
    assert message in result.err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("timout = 3", "pyproject.toml:2: timout: unknown setting; did you mean 'timeout'?"),
        ("\njobs = true", "pyproject.toml:3: jobs: expected a whole number"),
        ("exclude = 'a'", "expected a list"),
        ("flags = ['ELIPSIS']", "did you mean 'ELLIPSIS'"),
        ("probes = {A = 'import a'}", "must end in an expression"),
        ("timeout =\xa03", "non-breaking space"),
        ("timeout = ", "pyproject.toml:2: not valid TOML"),
    ],
)
def test_bad_settings_name_their_line(project, settings, message):
    project.configure(settings)
    result = project.call("run")
    assert result.code == 2
    assert message in result.err


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_flags_win_over_the_nearest_file_which_wins_over_its_preset(project, encoding):
    project.configure("timeout = 1")
    text = (
        '[tool.doccheck]\r\n\tpreset = "paddle"\r\ntimeout = 2\r\njobs = 2\r\nsetup = ["a = 1"]\r\n'
    )
    project.write("sub/pyproject.toml", text.encode(encoding))
    project.write("sub/deeper/pyproject.toml", "[tool.other]")
    settings = doccheck.load_settings([project.write("sub/deeper/m.py", "")], jobs=3)
    assert (settings.namespace, settings.timeout, settings.jobs) == ("empty", 2, 3)
    assert settings.setup.startswith("import paddle")
    assert settings.setup.endswith("\na = 1")
    assert doccheck.load_settings().timeout == 1


def test_finding_nothing_is_not_a_pass(project):
    project.write("empty.py", "x = 1\n")
    codes = {
        command: project.call(command).code
        for command in ("check", "run", "list", "lint", "format")
    }
    assert codes == {"check": 5, "run": 5, "list": 5, "lint": 0, "format": 0}
    assert project.call("run", "--allow-empty").code == 0
    assert project.run(documented(PASSING), "-k", "other").code == 5


def test_check_is_the_default_and_does_all_three(project):
    unformatted = ">>> if True:\n>>>     pass"
    project.write(
        "sample.py", module_with(FAILING, ">>> # doctest: +SKIP\n>>> nowhere", unformatted)
    )
    result = project.call("sample.py")
    assert (result.code, result.statuses) == (1, ["failed", "skipped", "passed"])
    assert [(found["rule"], found["line"]) for found in result.report["diagnostics"]] == [
        ("undefined-name", 13),
        ("wrong-prompt", 20),
    ]
    project.write("sample.py", documented(unformatted))
    assert [project.call(command).code for command in ("check", "format", "check")] == [1, 0, 0]


def test_check_does_not_report_through_format_what_lint_was_told_to_ignore(project):
    project.write(
        "a.py", documented(">>> if True:\n>>>     pass  # doccheck: ignore[wrong-prompt]")
    )
    project.write("b.py", documented(">>> if True:\n>>>     pass"))
    project.write("c.py", documented(">>> 1  #doctest:+ellipsis"))
    assert [
        project.call("check", name, "--ignore", "wrong-prompt").code for name in ("b.py", "c.py")
    ] == [0, 1]
    assert project.call("check", "a.py").code == 0


def test_a_baseline_lets_only_new_findings_fail(project):
    old = (FAILING, ">>> # doctest: +SKIP\n>>> nowhere", ">>> if True:\n>>>     pass")
    project.configure('baseline = "known.json"')
    project.write("sample.py", module_with(*old))
    assert project.call("check", "--write-baseline").code == 0
    project.write("sample.py", "\n\n" + module_with(*old))
    known = project.call("check")
    assert (known.code, known.statuses[0], known.examples[0]["baselined"]) == (0, "failed", True)
    project.write("sample.py", module_with(*old, FAILING))
    new = project.call("run")
    assert new.code == 1
    assert "sample.f3:0" in new.out
    assert "sample.f0:0" not in new.out


def test_the_python_interface(project):
    project.write("sample.py", module_with(PASSING, FAILING))
    assert [example.line for example in doccheck.find_examples(["sample.py"])] == [5, 12]
    verdicts = {
        outcome.example.id: outcome.status for outcome in doccheck.run_examples("sample.py")
    }
    assert verdicts == {
        "sample.f0:0": doccheck.Status.PASSED,
        "sample.f1:0": doccheck.Status.FAILED,
    }
    with pytest.raises(doccheck.UsageError):
        doccheck.find_examples(["missing.py"])
    assert all(getattr(doccheck, name) for name in doccheck.__all__)


def test_the_page_of_settings_is_current():
    page = runpy.run_path(str(REPOSITORY / ".ci/settings_page.py"))["page"]()
    assert (REPOSITORY / "docs/settings.md").read_text("utf-8") == page, "run .ci/settings_page.py"


@pytest.mark.parametrize("command", ["lint", "format", "check", "run", "list"])
def test_every_command_takes_the_same_names(project, command):
    project.write("a.py", documented(PASSING))
    assert [project.call(command, f"a.py::{name}").code for name in ("f", "f:0", "f:99", "g")] == [
        0,
        0,
        2,
        2,
    ]
