"""The rule `code-layout`."""

import subprocess
import sys
import textwrap

import pytest

from doccheck.lint.rules import layout
from support import documented, module_with

UNTIDY, TIDY = ">>> print( [1,2] )\n[1, 2]", ">>> print([1, 2])\n[1, 2]"


@pytest.fixture
def formatted(project):
    def format_twice(source, name="sample.py", ruff_settings=""):
        project.configure(f"extend-select = ['code-layout']\nrun-fences = true\n{ruff_settings}")
        file = project.write(name, source)
        assert project.call("format", name).code == 0
        assert project.call("lint", name, "--select", "code-layout").code == 0
        return file.read_bytes().decode()

    return format_twice


def call_of(width):
    return f"f({'a' * (width - 6)}, b)"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (UNTIDY, TIDY),
        (
            ".. code-block:: python\n\n" + textwrap.indent(UNTIDY, "    "),
            ".. code-block:: python\n\n" + textwrap.indent(TIDY, "    "),
        ),
        (">>> for n in 1,2:\n>>>   print(n)\n1\n2", ">>> for n in 1, 2:\n...     print(n)\n1\n2"),
        (">>> #remark\n>>> f(1,\n...   2) #why\n3", ">>> # remark\n>>> f(1, 2)  # why\n3"),
        (
            f">>> {call_of(80)}  # doctest: +SKIP\n1",
            f">>> f(\n...     {'a' * 74},\n...     b,\n... )  # doctest: +SKIP\n1",
        ),
        (">>> import os;os.curdir\n'.'", ">>> import os\n>>> os.curdir\n'.'"),
        (">>> x=1+\\\n...   2", ">>> x = 1 + 2"),
        (">>> x=(1 +)\n>>> y=2", ">>> x=(1 +)\n>>> y = 2"),
        (
            ">>> # fmt: off\n>>> x=1\n>>> # fmt: on\n>>> y=2\n>>> z=3  # fmt: skip",
            ">>> # fmt: off\n>>> x=1\n>>> # fmt: on\n>>> y = 2\n>>> z=3  # fmt: skip",
        ),
    ],
)
def test_code_is_laid_out(formatted, before, after):
    assert formatted(documented(before)) == documented(after)


@pytest.mark.parametrize(
    "example",
    [
        ">>> def f( ):\n...     ''' A docstring that ruff would trim. '''",
        ">>> 1;2\n1\n2",
        ">>> x=(1  # why\n... )  # doctest: +SKIP",
        ">>> x=1  # doccheck: ignore[code-layout]",
        ">>> if x :\n...     def f(): pass",  # ruff's blank line would mislead xdoctest.
    ],
)
def test_what_would_change_its_meaning_is_left(formatted, example):
    assert formatted(documented(example)) == documented(example)


def test_the_nearest_ruff_settings_hold(project, formatted):
    project.write("lib/ruff.toml", "indent-width = 2\nformat.quote-style = 'single'\n")
    source = documented('>>> if x:\n...     y = "a"')
    assert formatted(source, "lib/a.py") == documented(">>> if x:\n...   y = 'a'")
    assert formatted(source, "a.py") == source


def test_lint_notices_a_change_to_the_ruff_settings(project):
    project.write("a.py", documented('>>> x = "a"'))
    assert project.call("lint", "--select", "code-layout").code == 0
    project.write("ruff.toml", "format.quote-style = 'single'\n")
    assert project.call("lint", "--select", "code-layout").code == 1


@pytest.mark.parametrize(
    "settings", ["", "docstring-code-line-length = 60", "quote-style = 'single'"]
)
def test_ruff_and_doccheck_agree(project, formatted, settings):
    lines = [f">>> {call_of(width)}" for width in (60, 61, 76, 77)]
    source = documented("\n".join([*lines, ">>> text='''a'''", ">>> x={'a':\"b\"}"])).strip() + "\n"
    settings = f"[tool.ruff.format]\ndocstring-code-format = true\n{settings}"
    ours = formatted(source, ruff_settings=settings)
    command = [sys.executable, "-m", "ruff", "format", "--no-cache", "-"]
    theirs = subprocess.run(command, input=source, capture_output=True, text=True, check=True)
    assert source != ours == theirs.stdout


def test_pages_and_line_ends(formatted):
    page = "> ```pycon\n> >>> if x : y\n> ```\n\n- ```python\n  s='''a'''\n  if x : y\n  ```\n"
    tidy = (
        "> ```pycon\n> >>> if x:\n> ...     y\n> ```\n\n"
        '- ```python\n  s = """a"""\n  if x:\n      y\n  ```\n'
    )
    assert formatted(page.replace("\n", "\r\n"), "a.md") == tidy.replace("\n", "\r\n")


def test_output_in_comments_keeps_its_form(formatted):
    page = "```python\nprint( 1 )\n#> 1\n```\n"
    assert formatted(page, "a.md") == page


def test_a_script_is_laid_out_as_a_whole(formatted):
    page = ".. testcode::\n\n   a=1\n\n   print( a )\n\n.. testoutput::\n\n   1\n"
    assert formatted(page, "a.rst") == page.replace("a=1", "a = 1").replace("( a )", "(a)")


def test_one_call_of_ruff_serves_many_examples(project, monkeypatch):
    calls, run = [], layout._run_ruff
    monkeypatch.setattr(layout, "_run_ruff", lambda *given: calls.append(given) or run(*given))
    project.write("a.py", module_with(*(f">>> x={number}" for number in range(30))))
    assert len(project.call("lint", "--select", "code-layout").report["diagnostics"]) == 30
    assert len(calls) == 1


def test_bad_ruff_settings_are_named(project):
    project.write("ruff.toml", "line-length = 'long'\n")
    file = project.write("a.py", documented(UNTIDY))
    result = project.call("format", "--select", "code-layout")
    assert (result.code, file.read_text()) == (2, documented(UNTIDY))
    assert "ruff.toml" in result.err


def test_only_the_rule_itself_needs_ruff(project, monkeypatch):
    monkeypatch.setitem(sys.modules, "ruff.__main__", None)
    monkeypatch.setenv("PATH", str(project.folder))
    layout._find_ruff.cache_clear()
    project.write("a.py", documented(UNTIDY))
    assert project.call("lint", "--select", "ALL").code == 0
    result = project.call("format", "--select", "code-layout")
    assert result.code == 2
    assert "pip install ruff" in result.err
