"""Blocks without prompts: counted by default, and run when asked."""

import textwrap
from pathlib import Path

import pytest

from doccheck.collect.files import collect_file
from doccheck.config import Settings
from doccheck.model import SkipCause
from support import FAILING, PASSING, documented

APART = 'run-fences = true\nsplit = "code-block"'


def fence(code, info="python"):
    return f"```{info}\n{code}\n```\n"


def examples(name, text, **options):
    return collect_file(Path(name), Settings(**options), data=text).examples


def sources(name, text, **options):
    """The statements of each example that is meant to run."""
    return [
        [step.source for step in example.steps if step.skip is None]
        for example in examples(name, text, **options)
        if not example.skip
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", fence("a")),
        ("a.md", "~~~ Python3\na\n~~~"),
        ("a.md", fence("a", "{ .py title='b' }")),
        ("a.md", fence("a", "{code-cell}")),
        ("a.mdx", fence("a", "ipython3")),
        ("a.rst", ".. sourcecode:: python\n\n  a"),
        ("a.rst", ".. highlight:: python\n\n.. code-block::\n\n  a"),
        ("a.rst", ".. highlight:: python\n\nSo::\n\n  a\n\n.. highlight:: sh\n\nOr::\n\n  b"),
        ("a.py", documented(fence("a"), header="Usage:")),
        ("a.py", documented(".. code-block:: python\n\n  a")),
    ],
)
def test_a_block_is_counted_with_its_code_and_runs_when_asked(project, name, text):
    project.write(name, text)
    assert project.call("list").statuses == ["skipped"]
    [example] = examples(name, text)
    assert example.skip.cause is SkipCause.NO_PROMPTS
    assert [step.source for step in example.steps] == ["a"]
    assert sources(name, text, run_fences=True) == [["a"]]


@pytest.mark.parametrize(
    ("name", "text", "reason"),
    [
        ("a.md", fence("a", 'python {test="skip - slow"}'), 'test="skip - slow"'),
        ("a.md", fence("a", "python notest"), "notest"),
        ("a.md", fence("In [1]: a", "ipython"), "IPython's prompts"),
        ("a.py", documented(fence("a"), header="Ignore:"), "Ignore:"),
        ("a.rst", ".. tabbed-code::\n\n  a", "block-aliases"),
        ("a.rst", ".. plot::\n  :context:\n\n  a", "plot directive"),
    ],
)
@pytest.mark.parametrize("run_fences", [False, True])
def test_a_block_that_is_not_meant_to_run_says_why(name, text, reason, run_fences):
    [example] = examples(name, text, run_fences=run_fences)
    assert reason in example.skip


def test_counted_blocks_move_no_id():
    source = documented(fence("a")) + documented(f"{fence('b')}\n{PASSING}")
    assert [example.id for example in examples("m.py", source)] == [
        "m.f.code-block:0",
        "m.f.code-block:1",
        "m.f:0",
    ]


def test_counted_blocks_are_neither_linted_nor_formatted(project):
    files = {
        "a.md": fence("def f(: ..."),
        "m.py": documented(fence("print(1)\n#> 1")) + documented(fence("%time a", "ipython"), "g"),
    }
    for name, text in files.items():
        project.write(name, text)
    assert project.call("lint").code == project.call("format").code == 0
    assert {name: (project.folder / name).read_text() for name in files} == files


def test_a_text_file_is_named_in_a_folder_and_runs_when_it_is_asked_for(project):
    text = f"{FAILING}\n\n>>>1\n"
    file = project.write("notes.txt", text)
    project.write("requirements.txt", "numpy\n")
    project.write("data.txt", b"\0\1")
    result = project.call("check")
    assert (result.code, result.verdicts) == (0, {"notes.txt:0": "skipped"})
    project.call("format")
    assert file.read_text() == text
    project.write("notes.txt", FAILING)
    assert project.call("run", ".", "notes.txt").statuses == ["failed"]
    project.configure('include = ["notes.txt"]')
    assert project.call("run").statuses == ["failed"]


@pytest.mark.parametrize(
    "code",
    [
        "print(20 + 2)\n#> 22",
        "20 + 2\n\n#> 22",
        "print('a\\n\\n' + '2' * 2)\n#> a\n#>\n#> 22",
        "for n in (1, 2):\n    print(n)\n    #> 1\n"
        "    #> 2\n    print(n * 11)\n    #> 11\n    #> 22",
        "def f(n):\n    print(\n        n * 11\n    )\n    #> 22\n\nprint(1)\n#> 1\nf(2)",
        "try:\n    1 / 0\nexcept Exception:\n    print([1, 2 * 11])\n"
        '    """\n    [\n        1,\n        22,\n    ]\n    """',
    ],
)
def test_output_within_the_code_is_compared_and_updated(project, code):
    project.configure(APART)
    wrong = fence(code.replace("22", "23"))
    file = project.write("a.md", f"{fence(code)}\n!!! note\n{textwrap.indent(wrong, '    ')}")
    assert project.call("run").statuses == ["passed", "failed"]
    assert project.call("run", "--update").code == 0
    assert "23" not in file.read_text()
    assert project.call("run").statuses == ["passed", "passed"]


def test_output_of_a_print_that_never_runs_fails_unless_it_is_skipped(project):
    project.configure(APART)
    code = "if False:\n    print(1)\n    #> 1"
    project.write("a.md", fence(code) + fence(f"a = 1\n# doctest: +SKIP\n{code}"))
    assert project.call("run").statuses == ["failed", "passed"]


def test_an_empty_arrow_and_one_without_a_space_are_compared(project):
    project.configure(APART)
    codes = ["print()\n#>", "print(1)\n#>", "print(1)\n#>1", "print(1)\n#>2"]
    project.write("a.md", "".join(map(fence, codes)))
    assert project.call("run").statuses == ["passed", "failed", "passed", "failed"]


@pytest.mark.parametrize("name", ["README", "guide.md.in"])
def test_a_text_without_a_suffix_and_a_template_are_named(project, name):
    project.write(name, f"Some words.\n\n{PASSING}")
    assert project.call("run").verdicts == {f"{name}:0": "skipped"}
    assert project.call("run", name).statuses == ["passed"]


@pytest.mark.parametrize(
    ("name", "text", "preset"),
    [
        ("a.md", fence("{}", "pycon"), "doctest"),
        ("a.rst", ".. code-block:: pycon\n\n{}\n", "pytorch"),
        ("a.rst", ".. doctest::\n\n{}\n", "sphinx"),
    ],
)
def test_text_below_a_blank_line_in_a_block_is_reported(project, name, text, preset):
    project.write(name, text.format("  >>> print('a')\n  a\n\n  [0 rows x 2 columns]") + "\nProse.")
    [found] = project.call("lint", "--preset", preset).report["diagnostics"]
    assert found["rule"] == "detached-output"


def test_code_for_a_newer_python_is_no_syntax_error(project):
    project.configure(APART)
    project.write("a.md", fence("a = 1 if", 'python requires="4.0"'))
    assert project.call("check").code == 0


def test_an_arrow_within_a_remark_is_output_only_below_a_print():
    page = fence("a = f()\n\n# Printing it gives:\n#> 1\nprint(a)\n\n# That is:\n#> 2")
    [example] = examples("a.md", page, run_fences=True)
    assert [step.want for step in example.steps if step.want] == ["2"]


def test_a_cell_of_a_group_is_not_lost_when_it_calls_display(project):
    project.configure(APART)
    project.write("a.md", fence("display(1 / 0)", 'ipython3 group="one"'))
    assert project.call("run").statuses == ["failed"]


def test_attributes_of_a_fence(project):
    project.configure('preset = "pytest-examples"')
    fences = [
        fence("a = 1", 'python {group="one"}'),
        fence("assert 'a' not in globals()", 'py requires="3.8"'),
        fence("1 / 0", 'python {requires="4.0"}'),
        fence("print(1)\n#> 2", 'python {test="no-print-intercept"}'),
        fence("print(0.1 + 0.2)\n#> 0.3"),
        fence("assert a == 1", 'python {group="one"}'),
    ]
    project.write("a.md", "".join(fences))
    assert project.call("run").statuses == ["passed", "passed", "skipped", "passed", "failed"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.rst", ".. skip: next\n\n>>> no\n>>> a\n\n>>> b"),
        ("a.rst", ">>> a\n\n.. skip: start 'why (not)'\n\n>>> no\n>>> no\n\n.. skip: end\n\n>>> b"),
        ("a.rst", ".. skip: next\n\nSo:\n\n.. code:: python\n\n  no\n  no\n\n>>> a\n>>> b"),
        ("a.md", f"<!--- skip: next -->\n{fence('no')}\n>>> a\n>>> b"),
        ("a.md", f">>> a\n>>> b\n\n% skip: start\n\n{fence('>>> no')}"),
        ("a.md", fence("% skip: start", "text") + ">>> a\n>>> b"),
        ("a.rst", ".. invisible-code-block: python\n\n  a\n\n>>> b"),
        ("a.md", "<!--- invisible-code-block: python\na\n--->\n\n>>> b"),
        ("a.md", "Text.\n% invisible-code-block: python\n%\n% a\n\n>>> b"),
        ("a.py", documented(".. invisible-code-block: python\n\n  a\n\n>>> b")),
    ],
)
@pytest.mark.parametrize("run_fences", [False, True])
def test_sybils_comments(name, text, run_fences):
    assert sources(name, text, run_fences=run_fences) == [["a", "b"]]


def test_sybils_conditions_see_the_examples_names(project):
    page = ">>> a = 1\n\n.. skip: next if(a == {}, reason='no')\n\n>>> 1 / 0\n"
    project.write("a.rst", page.format(1))
    project.write("b.rst", page.format(2))
    assert project.call("run").statuses == ["passed", "failed"]


def test_a_page_with_invisible_code_is_not_divided():
    page = "<!-- invisible-code-block: python\na\n-->\n" + fence(">>> b")
    assert sources("a.md", page, split="code-block") == [["a", "b"]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.rst", ".. own::\n  :title: One\n\n  a"),
        ("a.md", fence("a", "{own}")),
        ("a.py", documented(".. own::\n\n  a")),
    ],
)
def test_a_projects_directive_is_read_as_its_alias(name, text):
    assert sources(name, text, block_aliases={"own": "testcode"}) == [["a"]]
    [counted] = examples(name, text, block_aliases={"own": "code-block"})
    assert counted.skip.cause is SkipCause.NO_PROMPTS


def test_an_option_that_changes_the_syntax_is_not_understood():
    text = ".. own::\n  :tabs: 2\n\n  a\n  ---\n  b"
    [example] = examples("a.rst", text, block_aliases={"own": "testcode"})
    assert ":tabs:" in example.skip


def test_a_marker_gives_its_requirement_to_the_whole_example():
    markers = {"cuda": "REQUIRES(env:GPU)"}
    [example] = examples("a.md", ">>> a\n>>> a.cuda()\n\n>>> b", markers=markers)
    assert {step.requires for step in example.steps} == {("env:GPU",)}


@pytest.mark.parametrize(
    ("name", "table"),
    [
        ("a.md", "| a | b |\n|---|---|\n| Sum | `>>> 1 + 1` |"),
        ("a.rst", "+-----------+\n| >>> 1 + 1 |\n| 3         |\n+-----------+"),
    ],
)
def test_a_prompt_in_a_table_is_counted(project, name, table):
    project.write(name, table)
    result = project.call("check")
    assert (result.code, result.statuses) == (0, ["skipped"])
    assert "table" in result.examples[0]["reason"]
