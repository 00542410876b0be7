"""The markup of Sphinx's doctest extension, of doctestplus, and `notest`."""

from collections import defaultdict
from pathlib import Path

import pytest

from dialect_pages import PAGES, as_rest, block, write_pages
from doccheck import load_settings
from doccheck.collect.files import parse_source
from doccheck.model import Module, SourceFile
from support import documented


def test_sphinx_pages_get_sphinxs_verdicts_and_no_rewrite(project):
    wanted, found = write_pages(project), defaultdict(list)
    for example in project.call("run", "--preset", "sphinx").examples:
        found[example["path"]].append(example["status"])
    assert {path: " ".join(statuses) for path, statuses in found.items()} == wanted
    project.configure('convert = "all"')
    assert project.call("format", "--check").code == 0
    findings = {
        (one["path"][5:-3].rstrip("."), one["rule"])
        for one in project.call("lint").report["diagnostics"]
    }
    assert findings == {
        ("apart", "undefined-name"),
        ("bad_cleanup", "undefined-name"),
        ("skipif_all", "invalid-syntax"),
    }


def test_a_script_is_blamed_at_its_line_and_cleaned_up_after(project):
    mark = project.folder / "cleaned"
    cleanup = block("testcleanup", f"open({str(mark)!r}, 'w').close()")
    project.write("a.rst", as_rest([block("testcode", "x = 1\nx / 0\nx = 2"), cleanup]))
    project.write(
        "b.rst", as_rest([block("testcode", "x = 1\nprint(x)"), block("testoutput", "2")])
    )
    project.write("c.rst", as_rest([block("doctest", ">>> 1", ":skipif: unknown")]))
    examples = project.call("run").examples
    assert [(one["status"], one["failure_line"]) for one in examples] == [
        ("failed", 4),
        ("failed", 4),
        ("error", 4),
    ]
    assert examples[2]["reason"].startswith("in :skipif: NameError") and mark.exists()


def test_a_shared_block_is_reported_once_and_its_code_is_not_rewritten(project):
    page = as_rest(
        [
            block("testsetup *", "import old"),
            block("testcode a", "old.f()"),
            block("testcode b", "old.g()"),
        ]
    )
    path = project.write("page.rst", page)
    project.configure('banned-api = { old = { replacement = "new" } }')
    found = project.call("lint", "--fix", "--unsafe-fixes").report["diagnostics"]
    assert [one["rule"] for one in found if one["line"] == 3] == [
        "banned-api"
    ] and path.read_text() == page


def test_docstrings_take_the_same_directives(project):
    pages = ("wrong", "late_setup", "skipif", "groups")
    source = "".join(documented(as_rest(PAGES[name][0]), name) for name in pages)
    assert project.run(source).statuses == " ".join(PAGES[name][1] for name in pages).split()


def examples(suffix, text, **options):
    source, settings = SourceFile(Path(f"page.{suffix}"), text), load_settings(**options)
    return parse_source(source, Module("page", ()), settings).examples


NET, SCIPY = ("env:REMOTE_DATA",), ("module:scipy>=1.2", "module:h5py")
GUARDED = [
    ("rst", ".. doctest-skip::\n\n  >>> a\n\n  Text.\n\n  >>> a\n\n>>> b", "skip"),
    ("rst", ".. doctest-skip::\n\n>>> a\n>>> a\n\n>>> b", "skip"),
    ("rst", ".. doctest-skip::\n.. code-block:: python\n\n  >>> a\n\n  >>> a\n\n>>> b", "skip"),
    ("rst", "- .. doctest-skip::\n\n    >>> a\n\n  >>> b", "skip"),
    ("rst", ">>> b\n\n.. doctest-skip-all\n\n>>> a\n\nText::\n\n  >>> a", "skip"),
    ("rst", "Write::\n\n  .. doctest-skip-all\n\n>>> b\n\n.. doctest-later::\n\n  >>> a", "skip"),
    ("rst", ".. doctest-skip:: win32\n\n  >>> a\n\n>>> b", ("posix",)),
    ("rst", ".. doctest-requires:: scipy >= 1.2, h5py\n\n  >>> a\n\n>>> b", SCIPY),
    ("rst", ">>> b\n\n.. doctest-requires-all:: scipy>=1.2 h5py\n\n>>> a", SCIPY),
    ("rst", ".. doctest-remote-data::\n\n  .. testsetup::\n\n    >>> a\n\n>>> b", NET),
    ("rst", ">>> b\n\n.. doctest-remote-data-all::\n\n>>> a", NET),
    ("txt", "# doctest-skip::\n\n  >>> a\n\n>>> b", "skip"),
    ("md", "<!-- doctest-skip -->\n```pycon\n>>> a\n\n>>> a\n```\n>>> b", "skip"),
    ("md", "```{doctest-requires} scipy>=1.2, h5py\n>>> a\n```\n>>> b", SCIPY),
    ("md", ">>> b\n\n<!-- doctest-skip-all -->\n\n```python\n>>> a\n```", "skip"),
    ("md", "```{eval-rst}\n.. doctest-skip::\n\n  >>> a\n```\n>>> b", "skip"),
    ("md", "```{doctest}\n---\noptions: '+SKIP'\n---\n>>> a\n```\n>>> b", "skip"),
]


@pytest.mark.parametrize(("suffix", "text", "guard"), GUARDED)
def test_a_mark_covers_its_block_and_no_more(suffix, text, guard):
    [example] = examples(suffix, text)
    found = {
        (step.source, "skip" if step.skip is not None else step.requires) for step in example.steps
    }
    assert found == {("a", guard), ("b", ())}


@pytest.mark.parametrize(
    ("suffix", "text", "reason"),
    [
        ("md", "```python notest\n>>> a\n```", "marked notest"),
        ("md", "```{.python .notest}\na\n```", "marked notest"),
        ("py", documented("```python notest\n>>> a\n```"), "marked notest"),
        ("rst", ".. testoutput::\n\n  a", "follows no testcode"),
        (
            "rst",
            ".. testcode::\n  :later: 1\n\n  a\n\n.. testoutput::\n\n  1",
            "the option :later: is not understood",
        ),
        ("rst", ".. doctest::\n  :options: +SKIPP\n\n  >>> a", "did you mean 'SKIP'"),
        ("rst", ".. ipython:: python\n\n  a", "the ipython directive is not understood"),
    ],
)
def test_what_is_not_to_run_or_not_understood_is_reported(suffix, text, reason):
    [example] = examples(suffix, text, run_fences=True)
    assert reason in example.skip and example.steps[0].source == "a"


@pytest.mark.parametrize(
    ("choice", "sources"), [("all", "abc"), ("doctest-blocks", "ac"), ("directives", "c")]
)
def test_page_prompts(choice, sources):
    found = examples(
        "rst", ">>> a\n\nShown::\n\n  >>> b\n\n.. doctest::\n\n  >>> c", page_prompts=choice
    )
    assert "".join(step.source for one in found if not one.skip for step in one.steps) == sources
    assert sum(len(one.steps) for one in found) == 3
