"""`run --audit-skips`."""

import pytest

from support import FAILING, NEEDS_GPU, PASSING, documented, module_with

SKIP, END = ">>> # doctest: +SKIP('old')\n", ">>> # doctest: -SKIP\n"


def stale_lines(result):
    assert {entry["rule"] for entry in result.report["diagnostics"]} <= {"stale-skip"}
    return [entry["line"] for entry in result.report["diagnostics"]]


def test_only_a_skip_whose_statements_all_pass_twice_is_stale(project):
    once = str(project.folder / "once")
    needed = [
        SKIP + FAILING,
        SKIP + f">>> import os\n>>> os.mkdir({once!r})",
        SKIP + PASSING + "\n" + NEEDS_GPU + PASSING,
        SKIP + ">>> import unittest\n>>> raise unittest.SkipTest",
        PASSING + "\n" + SKIP + ">>> # Only a comment.",
        ">>> 1 + 1\n" + SKIP + "3",
        SKIP + ">>> 1 +",
    ]
    source = module_with(SKIP + PASSING, *needed)
    result = project.run(source, "--audit-skips", "--device", "cpu")
    assert (result.code, stale_lines(result)) == (1, [5])
    assert result.statuses[0] == "skipped"
    assert "stale-skip the example passes without this SKIP" in result.out
    assert (project.folder / "sample.py").read_text() == source


def test_output_after_a_random_draw_has_to_hold_in_further_runs(project):
    log = str(project.folder / "runs")
    count = (
        f">>> with open({log!r}, 'a') as file:\n...     runs = file.write('x') and file.tell()\n"
    )
    source = documented(SKIP + count + ">>> import random\n>>> random.random() < 3 - runs\nTrue")
    assert project.run(source, "--audit-skips").code == 0


def test_update_removes_the_stale_ones_and_nothing_else(project):
    fails, kept = ">>> 1 / 0  # doctest: +SKIP\n", "  # doccheck: ignore[stale-skip]"
    pairs = [
        (SKIP + PASSING + "\n" + END + PASSING, PASSING + "\n" + PASSING),
        (
            ">>> x = 1  # doctest: +SKIP\n>>> x  # xdoctest: +SKIP  # why\n1",
            ">>> x = 1\n>>> x  # why\n1",
        ),
        (">>> 1  # note  # doctest: +SKIP, +NUMBER\n1", ">>> 1  # note  # doctest: +NUMBER\n1"),
        (SKIP + fails + PASSING, fails + PASSING),
        (
            SKIP + FAILING + "\n" + END + SKIP + PASSING + "\n" + END + ">>> 1",
            SKIP + FAILING + "\n" + END + PASSING + "\n>>> 1",
        ),
        (">>> 1 + 1\n" + SKIP + "2", ">>> 1 + 1\n2"),
        (">>> # doctest: +SKIPBLOCK\n" + PASSING, PASSING),
        (SKIP + SKIP + PASSING, PASSING),
        (f">>> 1  # doctest: +SKIP{kept}\n1",) * 2,
        (FAILING,) * 2,
    ]
    old, new = (module_with(*examples) for examples in zip(*pairs, strict=True))
    result = project.run(old.replace("\n", "\r\n"), "--audit-skips", "--update")
    assert (project.folder / "sample.py").read_bytes().decode() == new.replace("\n", "\r\n")
    assert result.statuses == ["passed"] * 8 + ["skipped", "failed"]
    assert stale_lines(result) == []


def test_a_skip_on_the_first_line_of_a_docstring_or_a_page(project):
    module = project.write(
        "sample.py", 'def f():\n    """>>> # doctest: +SKIP\n    >>> 1\n    1\n    """\n'
    )
    page = project.write("page.rst", SKIP + PASSING + "\n")
    quoted = project.write("page.md", "> ```pycon\n> " + SKIP + "> >>> 1\n> 1\n> ```\n")
    result = project.call("run", ".", "--audit-skips", "--update")
    assert (result.code, result.statuses) == (0, ["passed"] * 3)
    assert module.read_text() == 'def f():\n    """>>> 1\n    1\n    """\n'
    assert (page.read_text(), quoted.read_text()) == (
        PASSING + "\n",
        "> ```pycon\n> >>> 1\n> 1\n> ```\n",
    )


def test_a_comment_that_cannot_go_is_left_and_listed(project):
    source = documented(SKIP + ">>> # DISABLE_DOCTEST\n" + PASSING)
    result = project.run(source, "--audit-skips", "--update")
    assert (result.code, stale_lines(result)) == (1, [5])
    assert "the example then does not pass: opted out" in result.out
    assert (project.folder / "sample.py").read_text() == source


def test_diff_and_baseline(project):
    source = documented(SKIP + PASSING)
    shown = project.run(source, "--audit-skips", "--update", "--diff")
    assert (shown.code, (project.folder / "sample.py").read_text()) == (1, source)
    assert f"-        {SKIP}" in shown.out
    assert (
        project.run(source, "--audit-skips", "--baseline", "known.json", "--write-baseline").code
        == 0
    )
    assert (
        project.call("lint", "sample.py", "--baseline", "known.json", "--write-baseline").code == 0
    )
    assert project.run(source, "--audit-skips", "--baseline", "known.json").code == 0


@pytest.mark.parametrize(
    "setting", ['per-file-ignores = {"sample.py" = ["stale-skip"]}', 'skip = {"sample.f" = "harm"}']
)
def test_code_that_the_settings_keep_out_is_not_run(project, setting):
    project.configure(setting)
    mark = project.folder / "ran"
    assert (
        project.run(
            documented(SKIP + f">>> open({str(mark)!r}, 'w').close()"), "--audit-skips"
        ).code
        == 0
    )
    assert not mark.exists()
