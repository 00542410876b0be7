"""What the gate excuses, and the account of a tree."""

import json
import re

from support import FAILING, PASSING, module_with

NEEDS = ">>> # doctest: +REQUIRES({})\n"
SOURCE = module_with(
    NEEDS.format("env:IPU") + PASSING,
    NEEDS.format("env:IPU, env:BIG") + PASSING,
    ">>> 1  # doctest: +REQUIRES(env:IPU)\n>>> 2  # doctest: +REQUIRES(env:BIG)",
    NEEDS.format("env:gpu") + PASSING,
)


def job(project, name, *flags, source=SOURCE):
    project.write("sample.py", source)
    project.call("run", "sample.py", "--device", "cpu", *flags, report=name)


def gate(project, *words):
    result = project.call("merge", "--fail-unrun", *words)
    assert result.code == bool(result.report["diagnostics"])
    return [
        (finding["line"], finding["message"].rpartition("requires ")[2])
        for finding in result.report["diagnostics"]
    ]


def test_a_job_that_leaves_an_example_out_does_not_count_as_having_run_it(project):
    project.write("page.md", "```python\n# doctest: +REQUIRES(env:BIG)\nx = 1\n```\n")
    project.call("run", report="plain.json")
    project.configure("run-fences = true")
    project.call("run", report="fences.json")
    assert project.call("merge", "plain.json", "--fail-unrun").code == 0
    assert project.call("merge", "plain.json", "fences.json", "--fail-unrun").code == 1


def test_a_statement_is_excused_by_any_requirement_that_no_job_met(project):
    job(project, "cpu")
    assert gate(project, "cpu", "--allow-unmet", "env:IPU") == [(22, "env:BIG"), (29, "env:gpu")]
    project.configure('allow-unmet = ["IPU"]')
    assert gate(project, "cpu", "--allow-unmet", "env:GPU,env:BIG") == []
    # This job has an IPU, so its other requirement keeps the second example from running.
    job(project, "ipu", "--capability", "IPU")
    assert gate(project, "cpu", "ipu", "--allow-unmet", "env:GPU") == [
        (14, "env:BIG"),
        (22, "env:BIG"),
    ]


def test_what_is_excused_is_counted_and_a_slip_is_pointed_out(project):
    job(project, "cpu")
    result = project.call("merge", "cpu", "--allow-unmet", "env:IPU,env:BIGG")
    assert [example["excused"] for example in result.examples] == [True, True, False, False]
    assert "4 with a requirement that no job met (2 excused)" in result.out
    assert "no example requires env:BIGG; did you mean 'env:BIG'?" in result.out


def test_in_an_older_report_all_that_is_unmet_has_to_be_excused(project):
    job(project, "cpu")
    report = json.loads((project.folder / "cpu").read_text())
    for example in report["examples"]:
        del example["unrun_unmet"]
    project.write("cpu", json.dumps(report))
    assert [line for line, _ in gate(project, "cpu", "--allow-unmet", "env:IPU,env:GPU")] == [
        14,
        21,
    ]


def test_the_baseline_accepts_what_is_unrun_today(project):
    project.configure('baseline = "known.json"')
    project.write("known.json", "")
    job(project, "cpu")
    assert gate(project, "cpu", "--write-baseline") == []
    assert project.call("check", "--write-baseline", "--device", "cpu").code == 0
    assert project.call("merge", "cpu", "--write-baseline").code == 0
    job(project, "cpu", source="\n" + SOURCE.replace("env:gpu", "env:gpu, env:NEW"))
    assert gate(project, "cpu") == [(30, "env:gpu, env:NEW")]
    job(project, "all", "--capability", "IPU,BIG")
    result = project.call("merge", "all", "--fail-unrun")
    assert (result.code, "3 entries of the baseline no longer fail" in result.out) == (0, True)


def test_the_gate_writes_the_failures_of_all_jobs_as_a_run_would(project):
    source = module_with(f"{FAILING}\n{FAILING}", NEEDS.format("env:BIG") + ">>> 1 / 0")
    job(project, "cpu", source=source)
    job(project, "big", "--capability", "BIG", source=source)
    assert (
        project.call("merge", "cpu", "big", "--baseline", "gate.json", "--write-baseline").code == 0
    )
    job(
        project,
        "both",
        "--capability",
        "BIG",
        "--baseline",
        "run.json",
        "--write-baseline",
        source=source,
    )
    assert (project.folder / "gate.json").read_text() == (project.folder / "run.json").read_text()
    assert project.call("merge", "cpu", "big", "--baseline", "run.json").code == 0
    assert project.call("merge", "cpu", "big").code == 1


def test_each_example_stands_in_one_row_of_the_account(project):
    skipped = ">>> 1 / 0  # doctest: +SKIP(why)"
    source = module_with(
        PASSING, ">>> x = 1", f"{PASSING}\n{skipped}", f">>> x = 1\n{skipped}", FAILING, skipped
    )
    result = project.run(
        source + SOURCE.replace("def f", "def g"), "--device", "cpu", "--html", "page.html"
    )
    rows = [
        "     1  output verified",
        "     1  ran without a check",
        "     2  ran only in part (1 without a check)",
        "     1  went wrong",
        "     5  never run",
        "     4  a requirement is not met",
        "           2  requires env:IPU, env:BIG",
        "           1  requires env:IPU",
        "           1  requires env:gpu",
        "     1  SKIP: why",
    ]
    assert (
        "\n".join(["Of 10 examples:", *rows[:5], "Never run, by cause:", *rows[5:]]) in result.out
    )
    shown = re.findall(r"<b>(\d+)</b> ([^<]*)", (project.folder / "page.html").read_text())
    assert shown == [tuple(row.split(maxsplit=1)) for row in rows]


def test_an_example_whose_parts_ran_in_different_jobs_ran_in_whole(project):
    source = module_with(
        ">>> 1  # doctest: +REQUIRES(env:A)\n>>> 2  # doctest: +REQUIRES(env:B)\n2"
    )
    for name in "AB":
        job(project, name, "--capability", name, source=source)
    assert "1  ran only in part (1 without a check)" in project.call("merge", "A").out
    [whole] = project.call("merge", "A", "B").examples
    assert (whole["skipped_steps"], whole["checked_outputs"]) == (0, 1)


def test_reused_passes_and_ranks_are_shown(project):
    example = {
        "id": "m.f:0",
        "path": "m.py",
        "line": 3,
        "status": "passed",
        "cached": True,
        "ranks": 2,
    }
    project.write("job", json.dumps({"version": 1, "examples": [example]}))
    assert "1 passed (1 cached)" in project.call("merge", "job", "--html", "page.html").out
    assert "(1 cached, 1 on 2 ranks)" in (project.folder / "page.html").read_text()
