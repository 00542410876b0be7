"""The presets for doctest and the runners that are built on it."""

from functools import cache

import pytest

from dialect_outputs import SHARED, STRICTER
from doccheck import load_settings
from doccheck.compare.matching import output_matches
from support import documented, module_with

settings_of = cache(lambda preset: load_settings(preset=preset))


@pytest.mark.parametrize(("preset", "flags", "got", "want", "passes"), SHARED + STRICTER)
def test_comparison(preset, flags, got, want, passes):
    settings = settings_of(preset)
    assert (
        output_matches(f"{got}\n", want, settings.default_flags | {*flags.split()}, settings)
        == passes
    )


@pytest.mark.parametrize(
    "text", ["[" * 5000, "-" * 5000, "9" * 5000, "1e999", "a." * 9, "f(a=", "{1:", "9" * 400, ""]
)
def test_odd_output_is_a_mismatch_and_no_error(text):
    settings = settings_of("scipy")
    flags = settings.default_flags | {"STRICT_DTYPE", "NUMBER", "FLOAT_CMP"}
    assert not output_matches(text, "1.5", flags, settings) and not output_matches(
        "1.5", text, flags, settings
    )


def test_each_statement_answers_for_its_own_output_and_update_follows(project):
    source = module_with(
        ">>> print(1)\n>>> print(2)\n1\n2",
        ">>> 1\n>>> 2\n2",
        ">>> 1  # doctest: +IGNORE_WANT\n>>> 2\n2",
    )
    assert project.run(source, "--preset", "doctest").statuses == ["failed", "failed", "passed"]
    assert project.call("run", "--preset", "doctest", "--update").code == 0
    updated = module_with(
        ">>> print(1)\n1\n>>> print(2)\n2",
        ">>> 1\n1\n>>> 2\n2",
        ">>> 1  # doctest: +IGNORE_WANT\n>>> 2\n2",
    )
    assert (project.folder / "sample.py").read_text() == updated


def test_lone_dots_end_a_statement(project):
    source = module_with(
        ">>> for n in (1, 2): n\n...\n1\n2\n>>> class A: pass\n...",
        ">>> 1  # doctest: +ELLIPSIS\n...",
    )
    assert project.run(source, "--preset", "doctest").statuses == ["passed", "failed"]


def test_scipys_markers_and_empty_namespace(project):
    examples = [
        ">>> 1  # random\n2",
        ">>> 1\n2  # may vary",
        ">>> 'a'.title()",
        ">>> 1 / 0  # may vary",
        ">>> f0",
    ]
    result = project.run(
        module_with(*examples, ">>> # random numbers\n>>> 1\n2"), "--preset", "scipy"
    )
    assert result.statuses == ["passed"] * 3 + ["failed"] * 3
    assert result.examples[0]["checked_outputs"] == 0


def test_transformers_style(project):
    example = (
        ">>> load_dataset = len\n>>> load_dataset('a')\n>>> 2 / 3\n0.67\n```\n\n"
        "Example:\n\n```py\n>>> _ > 0\nTrue\n```"
    )
    assert project.run(
        documented(f"```python\n{example}"), "--preset", "transformers"
    ).statuses == ["passed"]


def test_presets_combine_in_any_order(project):
    one, other = (
        load_settings(preset=names) for names in (["scipy", "doctest"], ["doctest", "scipy"])
    )
    assert one.default_flags == other.default_flags == settings_of("scipy").default_flags
    assert one.rtol == other.rtol == 0.01
    both = load_settings(preset=["pytorch", "paddle"], setup="x = 1", flags=["-IGNORE_WHITESPACE"])
    assert [
        line
        for line in both.setup.split("\n")
        if line in ("import torch", "import paddle", "x = 1")
    ] == [
        "import torch",
        "import paddle",
        "x = 1",
    ]
    assert "IGNORE_WHITESPACE" not in both.default_flags
    result = project.run(
        module_with(">>> 2.0\n2", ">>> 1"), "--preset", "scipy", "--preset", "doctest"
    )
    assert (
        result.statuses == ["passed", "failed"] and "--preset scipy --preset doctest" in result.out
    )
