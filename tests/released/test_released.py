"""Files that a release wrote open in every later one.

Each folder here holds those of one commit, and their sources.
"""

import json
from pathlib import Path

import pytest

FIRST, SECOND = "56fc76b", "55ed812"


@pytest.fixture(params=[FIRST, SECOND])
def released(project, request):
    for file in (Path(__file__).parent / request.param).iterdir():
        project.write(file.name.removesuffix(".in"), file.read_bytes())
    return project


def holds(new, old):
    """Whether all of `old` is there. Objects may have gained keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def assert_opens_whole(project, names, *flags):
    reports = [json.loads((project.folder / name).read_text()) for name in names]
    merged = project.call("merge", *names, *flags).report
    findings = [finding for report in reports for finding in report["diagnostics"]]
    assert holds(merged["diagnostics"], findings)
    examples = {example["id"]: example for report in reports for example in report["examples"]}
    assert len(merged["examples"]) == len(examples)
    assert holds({example["id"]: example for example in merged["examples"]}, examples)


def unrun(gate):
    findings = gate.report["diagnostics"]
    return [finding["message"] for finding in findings if finding["rule"] == "unrun-example"]


@pytest.mark.parametrize("names", [["check.json"], ["shard-1.json", "shard-2.json"]])
def test_a_report_opens_whole(released, names):
    assert_opens_whole(released, names)


@pytest.mark.parametrize("released", [SECOND], indirect=True)
def test_a_merged_report_opens_whole(released):
    assert_opens_whole(released, ["merged.json"], "--fail-unrun", "--allow-unmet", "env:BIG")


def test_a_report_merges_with_a_new_one(released):
    gate = released.call("merge", "check.json", "--fail-unrun")
    assert len(unrun(gate)) == 2
    assert "1 skipped by an explicit SKIP" in gate.out
    released.call("run", "--device", "cpu", "--capability", "BIG", report="new.json")
    [message] = unrun(released.call("merge", "check.json", "new.json", "--fail-unrun"))
    assert message.startswith("shapes.on_a_gpu:0 ")
    assert message.endswith("ran in no job: requires env:GPU")


def new_failures(project, command):
    result = project.call(command, "--baseline", "baseline.json")
    assert "no longer fail" not in result.out
    assert not result.report["diagnostics"]
    failures = (failure for example in result.examples for failure in example["failures"])
    return [failure["statement"] for failure in failures if not failure["baselined"]]


@pytest.mark.parametrize(
    # The first release saw only the first failure of an example, and so never accepted the second.
    ("released", "never_seen"),
    [(FIRST, ["2 + 2"]), (SECOND, [])],
    indirect=["released"],
)
def test_a_baseline_accepts_what_it_did(released, never_seen):
    released.configure('device = "cpu"')
    assert new_failures(released, "lint") == []
    assert new_failures(released, "check") == new_failures(released, "run") == never_seen
    released.write("guide.md", "```pycon\n>>> \"a\" * 2\n'a'\n>>> 1 / 0\n```\n")
    assert new_failures(released, "run") == ["1 / 0", *never_seen]


@pytest.mark.parametrize("released", [SECOND], indirect=True)
def test_a_baseline_is_written_again_as_it_was(released):
    before = (released.folder / "baseline.json").read_bytes()
    released.configure('baseline = "baseline.json"\ndevice = "cpu"')
    assert unrun(released.call("merge", "check.json", "--fail-unrun")) == []
    released.call("check", "--write-baseline")
    assert (released.folder / "baseline.json").read_bytes() == before
