"""-k, -x, --last-failed and --shard."""

import pytest

from support import FAILING, PASSING, module_with

MIXED = module_with(PASSING, FAILING, PASSING, FAILING)


@pytest.mark.parametrize(
    ("expression", "numbers"),
    [("F1", "1"), ("f1 or f2", "12"), ("sample and not (f0 or f3)", "12")],
)
def test_keywords(project, expression, numbers):
    assert list(project.run(MIXED, "-k", expression).verdicts) == [
        f"sample.f{number}:0" for number in numbers
    ]


def test_stopping_at_the_first_failure_accounts_for_the_rest(project):
    result = project.run(
        module_with(FAILING, *[">>> import time; time.sleep(30)"] * 2), "-x", "-j", 1
    )
    assert (result.code, result.statuses) == (1, ["failed", "skipped", "skipped"])
    assert result.report["complete"] is False


def test_last_failed(project):
    assert len(project.run(MIXED, "--last-failed").examples) == 4
    assert project.run(MIXED, "--last-failed").statuses == ["failed", "failed"]
    mended = module_with(PASSING, PASSING, PASSING, FAILING)
    assert project.run(mended, "--last-failed").statuses == ["passed", "failed"]
    assert project.run(mended, "--last-failed").statuses == ["failed"]
    next(project.folder.glob(".doccheck_cache/history-*")).write_text('{"failed": 3')
    assert len(project.run(mended, "--last-failed").examples) == 4


def test_shards_divide_the_work_and_agree_with_a_plain_run(project):
    plain = project.run(MIXED).verdicts
    shards = [project.run(MIXED, "--shard", f"{number}/5") for number in range(1, 6)]
    assert sorted(item for shard in shards for item in shard.verdicts.items()) == sorted(
        plain.items()
    )
    assert (shards[4].code, shards[4].examples) == (0, [])
