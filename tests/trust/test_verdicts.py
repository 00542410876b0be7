"""Every failure is named, a skip hides none, and an import's effects fail no right example."""

import pytest

from doccheck import find_examples, load_settings, run_examples
from doccheck.compare import values
from doccheck.model import SkipCause, cause_of
from doccheck.run import process
from doccheck.run.runner import Runner
from support import FAILING, PASSING, documented, module_with

TRACEBACK = "Traceback (most recent call last):\n  ...\n"
SKIP = "import unittest; raise unittest.SkipTest('no device')"


def outcomes_of(project, source, **options):
    path = project.write("sample.py", source)
    return sorted(
        run_examples([path], load_settings([path], **options)),
        key=lambda outcome: outcome.example.line,
    )


def failures_of(outcome):
    """Lines count from the example's first, which is 0."""
    return [
        (found.line - outcome.example.line, found.status.value, found.kind)
        for found in outcome.failures
    ]


def test_every_failure_is_reported_with_its_line_status_and_kind(project):
    mismatches = (
        f"{FAILING}\n{PASSING}\n>>> [][0]\n{TRACEBACK}KeyError: 0\n"
        f">>> 'a'\n'b'\n>>> 1 / 0\n{FAILING}"
    )
    crash = f"{FAILING}\n>>> import os; os._exit(3)"
    hang = f">>> # doctest: +TIMEOUT(0.5)\n{FAILING}\n>>> while True: pass"
    several, crashed, hung = outcomes_of(project, module_with(mismatches, crash, hang))
    assert failures_of(several) == [
        (0, "failed", "output"),
        (4, "failed", "IndexError"),
        (8, "failed", "output"),
        (10, "failed", "ZeroDivisionError"),
    ]
    assert [found.reason for found in several.failures[:2]] == [
        "output differs",
        "exception differs",
    ]
    assert (several.failures[2].want, several.failures[2].got, several.checked_outputs) == (
        "'b'",
        "'a'\n",
        4,
    )
    assert failures_of(crashed) == [(0, "failed", "output"), (2, "crashed", "")]
    assert failures_of(hung) == [(1, "failed", "output"), (3, "timeout", "")]
    assert (crashed.status, crashed.reason) == ("failed", "output differs")


def test_strict_reports_each_output_that_nothing_expects(project):
    [outcome] = outcomes_of(
        project, documented(f">>> 1\n>>> 2\n{PASSING}\n{FAILING}\n>>> print(3)"), strict=True
    )
    assert [line for line, _, _ in failures_of(outcome)] == [0, 1, 4, 6]


def test_statements_with_a_requirement_that_a_skip_cut_off_are_unrun(project):
    needs = "  # doctest: +REQUIRES(env:BIG)"
    example = f">>> a = 1{needs}\n>>> {SKIP}{needs}\n>>> b = 2\n>>> c = 3{needs}"
    [outcome] = outcomes_of(project, documented(example), capability=["BIG"])
    assert (cause_of(outcome.reason), outcome.unrun_lines, outcome.skipped_steps) == (
        SkipCause.SELF,
        (6, 8),
        2,
    )
    [outcome] = outcomes_of(project, f"{SKIP}\n{documented(example)}", capability=["BIG"])
    assert (outcome.status, outcome.reason, outcome.unrun_lines) == (
        "skipped",
        "skipped itself: no device",
        (6, 7, 9),
    )
    [outcome] = outcomes_of(project, documented(f"{FAILING}\n{example}"), capability=["BIG"])
    assert (outcome.status, outcome.unrun_lines) == ("failed", (8, 10))


def test_the_gate_sees_an_example_that_skipped_itself_where_it_could_run(project):
    project.write("m.py", documented(f">>> # doctest: +REQUIRES(env:BIG)\n>>> {SKIP}\n{FAILING}"))
    assert project.call("run", report="a.json").code == 0
    assert project.call("run", "--capability", "BIG", report="b.json").code == 0
    assert project.call("merge", "a.json", "b.json", "--fail-unrun").code == 1


@pytest.mark.parametrize(
    ("module", "examples"),
    [
        (
            "import gettext\ngettext.install('shop')\ndef label(): return _('Basket')",
            (
                ">>> label()\n'Basket'\n>>> label() + _('!')\n'Basket!'",
                ">>> 6\n6\n>>> label() * (_ - 5)\n'Basket'",
            ),
        ),
        (
            "import sys\nsys.displayhook = lambda value: print('Out:', value)",
            (PASSING, f">>> 1\n{PASSING}"),
        ),
        (
            "from __future__ import annotations\nLIMIT = 1\ndef limit(): return LIMIT",
            (
                ">>> from dataclasses import dataclass, fields\n>>> from typing import ClassVar\n"
                ">>> @dataclass\n... class A:\n...     count: ClassVar[int] = 0\n>>> fields(A)\n()",
                ">>> class LIMIT:\n...     a: int\n>>> limit()\n1",
            ),
        ),
    ],
)
def test_right_examples_pass_whatever_their_module_has_set_up(project, module, examples):
    assert project.run(f"{module}\n{module_with(*examples)}").statuses == ["passed", "passed"]


def test_a_module_does_not_get_a_missing_name_from_its_example(project):
    source = "def make(): return Thing()\n" + documented(
        ">>> class Thing:\n...     a: int\n>>> make()"
    )
    assert project.run(source).examples[0]["reason"].startswith("NameError")


def test_output_goes_to_a_file_outside_linux(project, monkeypatch):
    monkeypatch.setattr(process, "_USES_PIPE", False)
    source = module_with(
        f">>> print('a') or 1\na\n1\n{PASSING}", FAILING, ">>> while True: print('x' * 99999)"
    )
    reasons = [outcome.reason for outcome in outcomes_of(project, source, isolation="spawn")]
    assert reasons == ["", "output differs", "printed more than 32 MiB"]


def test_comparing_long_output_reads_only_what_the_expected_output_covers(project, monkeypatch):
    reads = []
    monkeypatch.setattr(
        values, "number_at", lambda *place, real=values.number_at: reads.append(1) or real(*place)
    )
    lines = ">>> print([n / 2 for n in range(1000)])\n" * 30
    source = module_with(
        lines + "[0.0, 1.0]", lines + "[0.0, ..., 7.25]", lines + "[0.0, ..., 499.500001]"
    )
    assert project.run(source).statuses == ["failed", "failed", "passed"]
    assert 0 < len(reads) < 1000


def test_the_readings_of_earlier_output_grow_no_faster_than_the_output(project):
    path = project.write("sample.py", documented(">>> print('x' * 100_000)\n" * 30 + "y"))
    settings, sizes = load_settings([path]), []
    with Runner(settings, lambda want, got, flags: bool(sizes.append(len(got)))) as runner:
        assert [outcome.status for outcome in runner.run(find_examples([path], settings))] == [
            "failed"
        ]
    assert max(sizes) > 3_000_000 and sum(sizes) < 3 * max(sizes)
