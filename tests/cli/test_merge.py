"""`doccheck merge`. A capability stands in for the device that only one job has."""

import json

import pytest

from support import FAILING, PASSING, module_with

NEEDS = ">>> # doctest: +REQUIRES(env:{})\n"
SOURCE = module_with(
    PASSING,
    NEEDS.format("A") + PASSING,
    f"{PASSING}\n>>> 1  # doctest: +REQUIRES(env:A)\n>>> 2  # doctest: +REQUIRES(env:B)",
    ">>> # doctest: +SKIP\n" + NEEDS.format("C") + FAILING,
)


def job(project, name, *flags, source=SOURCE):
    project.write("sample.py", source)
    project.call("run", "sample.py", *flags, report=name)
    return name


def unrun(result):
    return [(found["message"].split()[0], found["line"]) for found in result.report["diagnostics"]]


def test_the_gate_opens_once_every_statement_has_run_somewhere(project):
    plain, a, b = (
        job(project, "plain"),
        job(project, "a", "--capability", "A"),
        job(project, "b", "--capability", "B"),
    )
    assert project.call("merge", plain).code == 0
    alone = project.call("merge", plain, "--fail-unrun")
    assert (alone.code, unrun(alone)) == (1, [("sample.f1:0", 13), ("sample.f2:0", 22)])
    assert "sample.f1:0 ran in no job: requires env:A" in alone.out
    assert "1 skipped by an explicit SKIP" in alone.out
    assert unrun(project.call("merge", plain, a, "--fail-unrun", report="two")) == [
        ("sample.f2:0", 23)
    ]
    both = project.call("merge", a, plain, b, "--fail-unrun")
    assert (both.code, both.statuses) == (0, ["passed", "passed", "passed", "skipped"])
    assert project.call("merge", "two", b, "--fail-unrun").code == 0


def test_the_worst_result_wins(project):
    source = module_with(">>> n\n1")
    good, bad = (job(project, f"{n}.json", "--setup", f"n = {n}", source=source) for n in (1, 2))
    for order in ((good, bad), (bad, good)):
        result = project.call("merge", *order)
        assert (result.code, result.statuses) == (1, ["failed"])


def test_an_emulated_run_does_not_open_the_gate(project):
    def report(status):
        example = {"id": "m.f:0", "path": "m.py", "line": 3, "status": status}
        return project.write(
            status, json.dumps({"version": 1, "examples": [example], "diagnostics": []})
        )

    emulated = project.call("merge", report("emulated"), "--fail-unrun")
    assert (emulated.code, emulated.statuses) == (1, ["emulated"])
    real = project.call("merge", report("passed"), report("emulated"), "--fail-unrun")
    assert (real.code, real.statuses) == (0, ["passed"])


def test_shards_must_all_be_there_and_of_one_source(project):
    shards = [job(project, f"s{number}", "--shard", f"{number}/3") for number in (1, 2, 3)]
    assert project.call("merge", *shards).verdicts == project.run(SOURCE).verdicts
    missing = project.call("merge", "s1", "s3", "s3")
    assert missing.code == 2
    assert "shard 2/3 of the cpu job is missing" in missing.err
    changed = project.call(
        "merge", "s1", "s2", job(project, "other", "--shard", "3/3", source=SOURCE + "x = 1\n")
    )
    assert changed.code == 2
    assert "different sources: sample.py differs" in changed.err


def test_reports_of_different_commits_do_not_merge(project):
    for name in ("one", "two"):
        project.write("code.py", f"name = {name!r}")
        project.commit()
        job(project, name)
    assert "are reports of different sources" in project.call("merge", "one", "two").err


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-200], "cut short"),
        (lambda text: "", "cut short"),
        (lambda text: "[]", "not a doccheck report"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "format version 2"),
        (
            lambda text: text.replace('"passed"', '"fine"'),
            "examples[0]: status: unexpected value 'fine'",
        ),
        (lambda text: text.replace('"id"', '"name"'), "'id' is missing"),
    ],
)
def test_a_damaged_report_is_refused(project, damage, message):
    project.write("bad", damage((project.folder / job(project, "good")).read_text()))
    result = project.call("merge", "good", "bad")
    assert result.code == 2
    assert result.err.startswith("error: bad:")
    assert message in result.err
