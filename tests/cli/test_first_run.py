"""Failures and findings with one cause are shown once, with the settings that remove it."""

import json
import re

from support import FAILING, documented, module_with

OFFLINE = """import socket
def fetch():
    try:
        raise socket.gaierror(-3, "Temporary failure in name resolution")
    except OSError:
        raise RuntimeError("no weights")
def plot():
    try:
        import absent_plotter
    except ImportError as error:
        raise RuntimeError("cannot plot") from error
def check():
    raise ValueError("not fitted")
"""
TWO_SECTIONS = (
    'def two():\n    """Do.\n\n    Example:\n        >>> n = 1\n\n'
    '    Example:\n        >>> n\n        1\n    """\n'
)


def settings_in(output):
    return re.search(r"^\[tool\.doccheck\]\n(.+\n)+", output, re.MULTILINE)[0]


def test_a_cause_is_shown_once_and_every_report_keeps_all(project):
    project.write(
        "m.py", module_with(*(f">>> math.floor({n})" for n in range(6)), FAILING, FAILING)
    )
    result = project.call("check", "--html", "page.html")
    assert (
        result.out.count("NameError: name 'math'") == 2
    )  # In the headline and in the traceback of one failure.
    assert result.out.count("undefined-name") == 1
    assert result.out.count("output differs") == 2
    assert "6 failures and 6 diagnostics: undefined name `math`" in result.out
    assert "m.py:5, m.py:11, m.py:17, m.py:23 and 2 more" in result.out
    assert (result.statuses.count("failed"), len(result.report["diagnostics"])) == (8, 6)
    for flags in (["-v"], ["--output-format", "concise"]):
        shown = project.call("check", *flags).out
        assert (len(re.findall(r": failed m\.f", shown)), shown.count("undefined-name")) == (8, 6)

    page = (project.folder / "page.html").read_text()
    project.write("all.json", json.dumps(result.report))
    project.call("merge", "all.json", "--html", "merged.html")
    assert (project.folder / "merged.html").read_text() == page
    marks = [
        "&quot;import math&quot;",
        "6 examples: undefined name <code>math</code>",
        "5 more with this cause",
        "m.f6:0</h3>",
    ]
    assert sorted(marks, key=page.index) == marks
    assert "<details><summary><h2>Modules by device" in page


def test_the_advice_can_be_pasted(project):
    project.write("lib/__init__.py", "VALUE = 1\n")
    examples = [
        ">>> os.sep",
        ">>> lib.VALUE",
        ">>> VALUE",
        ">>> import absent_one",
        ">>> fetch()",
        ">>> plot()",
    ]
    spelt_otherwise = [">>> 1\n2  # may vary", ">>> 1 / 3\n0.33"]
    project.write("lib/page.py", module_with(*spelt_otherwise))
    project.write("lib/m.py", OFFLINE + TWO_SECTIONS + module_with(*examples))
    project.write("lib/optional.py", "import absent_two\n" + module_with(*[FAILING] * 21))
    first = project.call("check")
    assert (first.statuses.count("failed"), first.statuses.count("error")) == (9, 21)
    project.write("pyproject.toml", settings_in(first.out))
    second = project.call("check")
    assert second.code == 0
    needs = [
        example["reason"].split("needs ")[1]
        for example in second.examples
        if example["status"] == "skipped"
    ]
    assert needs == ["absent_one", "the network", "absent_plotter", *["absent_two"] * 21]


def test_a_broken_setup_is_no_reason_to_skip(project):
    out = project.run(module_with(FAILING, FAILING), "--setup", "import absent_one").out
    assert "2 failures: the setup failed: ModuleNotFoundError" in out
    assert "[tool.doccheck]" not in out


def test_random_output_is_not_run_again_to_find_its_seed(project):
    log = project.folder / "log"
    draw = (
        f">>> import random\n>>> _ = open({str(log)!r}, 'a').write('x')\n>>> random.random()\n0.5"
    )
    assert project.run(module_with(draw, draw, draw)).statuses == ["failed"] * 3
    assert log.read_text() == "xxx"


def test_each_failure_has_the_cause_that_was_seen(project):
    cases = {
        ">>> fetch()": ("network", "REMOTE_DATA"),
        ">>> plot()": ("missing-module", "REQUIRES(module:absent_plotter)"),
        ">>> print('a\\n\\nb')\na\n\nb": ("blank-line", "<BLANKLINE>"),
        ">>> print('a\\n\\nb')\nc\n\nb": (None, ""),
        ">>> import random\n>>> got = []\n>>> got.append(random.random())\n>>> got\n[2.5]": (
            "unseeded",
            "`random`",
        ),
        ">>> import uuid\n>>> uuid.uuid4().int\n1": ("unseeded", "IGNORE_WANT"),
        ">>> import random\n>>> n = random.random()\n>>> 1\n2": (None, ""),
        ">>> import random\n>>> random.seed(1)\n>>> random.random()\n2.5": (None, ""),
        ">>> check()\nTraceback (most recent call last):\nKeyError: 1": (None, ""),
        ">>> raise ValueError(\"name 'np' is not defined\")": ("exception", ""),
    }
    for example, (kind, hint) in zip(
        project.run(OFFLINE + module_with(*cases)).examples, cases.values(), strict=True
    ):
        [failure] = example["failures"]
        assert (failure["cause"] or {}).get("kind") == kind
        assert hint in failure["hint"] if hint else not failure["hint"]


def test_exceptions_share_a_cause_only_if_they_come_from_one_place(project):
    project.write("broken.py", "raise OSError('no disk')\n" + module_with(FAILING, FAILING))
    project.write(
        "m.py", OFFLINE + module_with(">>> check()", ">>> [check()]", ">>> 1 / 0", ">>> 2 / 0")
    )
    out = project.call("run").out
    assert "2 failures: ValueError: not fitted" in out
    assert "2 failures: OSError: no disk" in out
    assert len(re.findall(r"failed m\.f\d:0: ZeroDivisionError", out)) == 2


def test_findings_with_equal_messages_are_folded_only_when_there_are_many(project):
    for count, shown in ((3, 3), (4, 1)):
        project.write("m.py", module_with(*[">>> if 1:\n>>>     pass"] * count))
        out = project.call("lint").out
        assert len(re.findall(r"^m\.py:\d+:\d+: wrong-prompt", out, re.MULTILINE)) == shown
    assert "4 diagnostics: wrong-prompt" in out
    assert project.call(*re.search("`doccheck (lint .*)` fixes them", out)[1].split()).code == 0


def test_imported_text_is_shown_with_its_statement_and_public_name(project):
    project.write("lib/__init__.py", "from lib._impl import Child, area\n")
    project.write(
        "other.py",
        "class Base:\n" + "".join(f"    {line}\n" for line in documented(FAILING).split("\n")),
    )
    project.write(
        "lib/_impl.py",
        "import functools, other\n"
        "def attach(g, prose, *lines):\n"
        "    g.__doc__ = prose + '\\n\\n' + '\\n'.join(lines).replace('$', '>' * 3)\n"
        "def area(): pass\ndef twin(): pass\n"
        "attach(area, 'One.', '$ side = 2', '$ side * side', '5')\n"
        "attach(twin, 'Two.', '$ side = 2', '$ side * side', '5')\n"
        "class Child(other.Base):\n"
        "    def f(self): pass\n    f.__doc__ = other.Base.f.__doc__\n"
        "    alias = other.Base.f\n"
        "    @functools.wraps(other.Base.f)\n    def wrapper(self): pass\n",
    )
    result = project.call("run", "lib", "--import-docs")
    [example] = result.examples
    assert (example["public_name"], example["code"]) == ("lib.area", ">>> side * side")
    assert (
        "failed lib.area (lib._impl.area:0): output differs\n"
        "  | >>> side = 2\n> | >>> side * side\n" in result.out
    )
