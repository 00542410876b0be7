"""Each file takes the settings of the nearest pyproject.toml, whatever else a call names."""

import pytest

import doccheck
from support import FAILING, PASSING, documented

NEEDS_MATH = documented(">>> math.floor(2.5)\n2")
NEEDS_OS = documented(">>> os.curdir\n'.'")


@pytest.fixture
def nested(project):
    project.configure("setup = 'import os'")
    project.write("top.py", NEEDS_OS)
    project.write("lib/pyproject.toml", "[tool.doccheck]\nsetup = 'import math'\n")
    project.write("lib/inner.py", NEEDS_MATH)
    return project


@pytest.mark.parametrize("paths", [[], ["lib/inner.py", "top.py"], ["lib", "."]])
def test_each_file_has_its_own_settings(nested, paths):
    result = nested.call("check", *paths)
    assert (result.code, result.verdicts) == (0, {"top.f:0": "passed", "inner.f:0": "passed"})
    assert result.out.count("passed") == 1


def test_settings_are_not_inherited(nested):
    nested.write("lib/other.py", NEEDS_OS)
    assert nested.call("run").verdicts["other.f:0"] == "failed"


def test_a_file_without_the_table_is_passed_over(nested):
    nested.write("tools/pyproject.toml", "[project]\nname = 'tools'\n")
    nested.write("tools/tool.py", NEEDS_OS)
    assert nested.call("run", "tools").statuses == ["passed"]


def test_config_holds_for_every_file(nested):
    assert nested.call("run", "--config", "pyproject.toml").verdicts["inner.f:0"] == "failed"


def test_an_inner_folder_is_searched_by_its_own_patterns(nested):
    nested.write(
        "lib/pyproject.toml", "[tool.doccheck]\nexclude = ['inner.py']\ninclude = ['*.doc']"
    )
    nested.write("lib/guide.doc", PASSING)
    assert {example["path"] for example in nested.call("run").examples} == {
        "top.py",
        "lib/guide.doc",
    }


@pytest.mark.parametrize("pattern", ["lib/", "lib/inner.py"])
def test_what_the_outer_settings_exclude_stays_out(nested, pattern):
    assert list(nested.call("run", "--exclude", pattern).verdicts) == ["top.f:0"]


def test_a_bad_inner_file_is_named(nested):
    nested.write("lib/pyproject.toml", "[tool.doccheck]\ntimeuot = 3\n")
    result = nested.call("lint")
    assert result.code == 2
    assert "pyproject.toml:2: timeuot" in result.err


def test_selection_spans_the_projects(nested):
    nested.write("lib/wrong.py", documented(FAILING))
    assert nested.call("run").code == 1
    assert list(nested.call("run", "--last-failed").verdicts) == ["wrong.f:0"]
    assert nested.call("run", "-k", "top").code == 0
    assert nested.call("run", "-k", "nothing").code == 5


def test_shards_of_several_projects_merge(nested):
    for number in (1, 2):
        nested.call("run", "--shard", f"{number}/2", report=f"{number}.json")
    assert nested.call("merge", "1.json", "2.json").statuses == ["passed", "passed"]


def test_the_first_failure_stops_the_later_projects(nested):
    nested.write("top.py", documented(FAILING))
    result = nested.call("run", "-x", report="stopped.json")
    assert result.statuses == ["failed"]
    assert nested.call("merge", "stopped.json").code == 2


def test_one_baseline_serves_all_projects(nested):
    nested.write("top.py", documented(FAILING))
    nested.write("lib/inner.py", documented(FAILING))
    assert nested.call("run", "--baseline", "known.json", "--write-baseline").code == 0
    assert nested.call("run", "--baseline", "known.json").code == 0


def test_only_the_projects_that_have_a_baseline_write_one(nested):
    nested.write("lib/pyproject.toml", "[tool.doccheck]\nbaseline = 'known.json'\n")
    assert nested.call("run", "--write-baseline").code == 0
    assert "math.floor" in (nested.folder / "lib/known.json").read_text()
    nested.write("top.py", documented(FAILING))
    assert nested.call("run", "--write-baseline").code == 1


def test_the_python_interface_does_the_same(nested):
    assert [outcome.status.value for outcome in doccheck.run_examples(["."])] == ["passed"] * 2
