"""Files that a release wrote open in every later one. Each folder here holds those of one commit, and their sources."""

import json
from pathlib import Path

import pytest


@pytest.fixture
def released(project):
    for file in (Path(__file__).parent / "56fc76b").iterdir():
        project.write(file.name.removesuffix(".in"), file.read_bytes())
    return project


@pytest.mark.parametrize("names", [["check.json"], ["shard-1.json", "shard-2.json"]])
def test_a_report_opens_whole(released, names):
    reports = [json.loads((released.folder / name).read_text()) for name in names]
    merged = released.call("merge", *names).report
    assert merged["diagnostics"] == [found for report in reports for found in report["diagnostics"]]
    examples = {example["id"]: example for example in merged["examples"]}
    for old in (example for report in reports for example in report["examples"]):
        assert examples.pop(old["id"]).items() >= old.items()
    assert not examples


def test_a_report_merges_with_a_new_one(released):
    gate = released.call("merge", "check.json", "--fail-unrun")
    assert sum(found["rule"] == "unrun-example" for found in gate.report["diagnostics"]) == 2
    assert "1 skipped by an explicit SKIP" in gate.out
    released.call("run", "--device", "cpu", "--capability", "BIG", report="new.json")
    gate = released.call("merge", "check.json", "new.json", "--fail-unrun")
    [unrun] = [
        found["message"] for found in gate.report["diagnostics"] if found["rule"] == "unrun-example"
    ]
    assert unrun == "shapes.on_a_gpu:0 ran in no job: requires env:GPU"


def test_a_baseline_accepts_what_it_did(released):
    released.configure('baseline = "baseline.json"\ndevice = "cpu"')
    results = [released.call(command) for command in ("check", "lint", "run")]
    assert [(result.code, "no longer fail" in result.out) for result in results] == [(0, False)] * 3
    released.write("guide.md", "```pycon\n>>> 1 / 0\n```\n")
    assert released.call("run").code == 1
