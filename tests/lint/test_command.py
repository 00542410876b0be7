"""`doccheck lint`: choosing rules, suppressing, output and fixes."""

import subprocess
import sys

import pytest

from lint_support import docstring, marked
from support import PASSING, documented, module_with

UNDEFINED = ">>> missing"
MISPROMPTED = ">>> if True:\n>>>     pass"
DETACHED = ">>> 1 + 1\n\n2"


def rules(result):
    return [found["rule"] for found in result.report["diagnostics"]]


def test_a_finding_has_a_frame_and_help(project):
    project.write("a.py", documented(MISPROMPTED))
    result = project.call("lint")
    assert result.code == 1
    assert result.out.splitlines() == [
        "a.py:6:9: wrong-prompt [*] this line continues a statement, but starts with `>>>`",
        "  4 |     Example:",
        "  5 |         >>> if True:",
        "  6 |         >>>     pass",
        "    |         ^^^",
        '  7 |     """',
        "  help: start it with `...`",
        "",
        "Found 1 problem.",
        "[*] 1 can be fixed with `doccheck lint --fix`.",
    ]


def test_no_example_is_no_fault(project):
    project.write("a.py", "x = 1\n")
    result = project.call("lint")
    assert (result.code, result.out) == (0, "No problem found.\n")


def test_statistics(project):
    project.write("a.py", module_with(UNDEFINED, MISPROMPTED, UNDEFINED))
    assert project.call("lint", "--statistics").out.splitlines()[:2] == [
        "2      undefined-name",
        "1  [*] wrong-prompt",
    ]


@pytest.mark.parametrize(
    ("settings", "flags", "expected"),
    [
        ("", [], ["undefined-name", "wrong-prompt"]),
        (
            "",
            ["--select", "wrong-prompt,skip-without-reason"],
            ["wrong-prompt", "skip-without-reason"],
        ),
        (
            "",
            ["--select", "ALL", "--ignore", "wrong-prompt"],
            ["undefined-name", "skip-without-reason"],
        ),
        ('ignore = ["undefined-name"]', ["--ignore", "wrong-prompt"], []),
        ('ignore = ["undefined-name"]', ["--select", "undefined-name"], ["undefined-name"]),
        ('preset = "paddle"', ["--select", "wrong-prompt"], ["wrong-prompt"]),
        ('select = ["wrong-prompt"]\npreset = "paddle"', [], ["wrong-prompt"]),
        (
            'per-file-ignores = { "src/old/" = ["undefined-name"], "b.py" = ["ALL"] }',
            [],
            ["wrong-prompt"],
        ),
    ],
)
def test_choosing_rules(project, settings, flags, expected):
    project.configure(settings)
    project.write("src/old/a.py", module_with(UNDEFINED, MISPROMPTED, ">>> 1  # doctest: +SKIP"))
    assert rules(project.call("lint", *flags)) == expected


def test_an_unknown_rule_is_bad_usage(project):
    project.configure('per-file-ignores = { "a.py" = ["undefined-names"] }')
    result = project.call("lint")
    assert result.code == 2
    assert (
        "per-file-ignores: a.py: unknown rule 'undefined-names'; did you mean 'undefined-name'?"
        in result.err
    )


def test_a_name_narrows_to_one_docstring(project):
    project.write("a.py", module_with(UNDEFINED, MISPROMPTED))
    assert rules(project.call("lint", "a.py::f1")) == ["wrong-prompt"]
    assert project.call("lint", "a.py::f2").code == 2


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (documented(">>> a  # doccheck: ignore[undefined-name]\n>>> b"), ["b"]),
        (documented(">>> a  # doccheck: ignore[wrong-prompt]"), ["a"]),
        (documented(">>> [a,\n...  b]  # noqa\n>>> c  # noqa: F821\n>>> d  # noqa: E501"), ["d"]),
        (
            documented(">>> a\n>>> # doccheck: ignore\n>>> b\n>>> c") + documented(">>> d"),
            ["a", "d"],
        ),
        (documented(">>> a, '# doccheck: ignore'"), ["a"]),
        (documented(">>> a").rstrip() + "  # doccheck: ignore\n" + documented(">>> b"), ["b"]),
        (
            documented(">>> a").replace("():", "():  # doccheck: ignore[undefined-name]")
            + documented(">>> b"),
            ["b"],
        ),
        (documented(">>> a").rstrip() + "  # noqa\n", ["a"]),
        ("TEXT = 'x # doccheck: ignore-file'\n" + documented(">>> a"), ["a"]),
        ("# doccheck: ignore-file[undefined-name]\n\n" + module_with(">>> a", ">>> b"), []),
    ],
)
def test_suppression(source, expected):
    assert marked(source, "undefined-name") == expected


@pytest.mark.parametrize(
    ("name", "page"),
    [
        (
            "a.md",
            "<!-- doccheck: ignore -->\n```pycon\n>>> a\n\n>>> b\n```\n\n```pycon\n>>> c\n```\n",
        ),
        ("a.rst", ".. doccheck: ignore[undefined-name]\n\n>>> a\n>>> b\n\n>>> c\n"),
        ("a.md", "Write `<!-- doccheck: ignore-file -->`.\n\n```pycon\n>>> c\n```\n"),
        ("a.md", "```text\n# doccheck: ignore-file\n```\n\n```pycon\n>>> c\n```\n"),
    ],
)
def test_suppression_in_a_page(name, page):
    assert marked(page, "undefined-name", name=name) == ["c"]


def test_a_misspelt_suppression_is_reported(project):
    project.write("a.py", documented(">>> a  # doccheck: ignore[undefined]"))
    assert rules(project.call("lint")) == ["undefined-name", "unknown-directive"]


def test_fix_keeps_line_ends_and_leaves_what_is_unsafe_or_ignored(project):
    ignored = ">>> if True:\n>>>     pass  # noqa"
    file = project.write("a.py", module_with(MISPROMPTED, DETACHED, ignored).replace("\n", "\r\n"))
    result = project.call("lint", "--fix")
    fixed = ">>> if True:\n...     pass"
    assert file.read_bytes().decode() == module_with(fixed, DETACHED, ignored).replace("\n", "\r\n")
    assert (result.code, rules(result)) == (1, ["detached-output"])
    assert "Found 2 problems (1 fixed, 1 remaining)." in result.out
    assert project.call("lint", "--fix", "--unsafe-fixes").code == 0
    assert file.read_bytes().decode() == module_with(fixed, ">>> 1 + 1\n2", ignored).replace(
        "\n", "\r\n"
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "Example:\n    .. code-block:: python\n        # required: gpu\n        x = 1",
            "Example:\n    .. code-block:: python\n\n"
            "        >>> # doctest: +REQUIRES(env:GPU)\n        >>> x = 1",
        ),
        (">>> print('[1,\\n\\n2]')\n[1,\n\n2]", ">>> print('[1,\\n\\n2]')\n[1,\n<BLANKLINE>\n2]"),
        ("    >>> [1]\n[1]", "    >>> [1]\n    [1]"),
        (">>> # doctest +SKIP\n>> print(1)", ">>> # doctest: +SKIP\n>>> print(1)"),
    ],
)
def test_fixes_follow_each_other(project, before, after):
    file = project.write("a.py", docstring(before))
    assert project.call("lint", "--fix", "--unsafe-fixes").code == 0
    assert file.read_text() == docstring(after)


def test_a_read_only_file_is_reported_and_kept(project):
    file = project.write("a.py", documented(MISPROMPTED))
    file.chmod(0o444)
    result = project.call("lint", "--fix")
    assert (result.code, rules(result)) == (1, ["wrong-prompt", "not-written"])
    assert file.read_text() == documented(MISPROMPTED)


@pytest.mark.parametrize("content", [b"\0\1\2", b"# \xff >>>\n", b"def f(:\n    '>>> 1'\n"])
def test_an_unreadable_file_is_a_finding(project, content):
    project.write("a.py", content)
    result = project.call("lint")
    assert (result.code, rules(result)) == (1, ["invalid-syntax"])


def test_lint_imports_neither_the_code_nor_slow_libraries(project):
    project.write(
        "a.py",
        "raise SystemExit('imported')\n"
        + module_with(PASSING, DETACHED, ">>> if True:\n...     pass"),
    )
    script = "import sys, doccheck.cli; doccheck.cli.main(['lint', 'a.py']); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "detached-output" in done.stdout
    assert not {"libcst", "xdoctest", "rich", "pyflakes.checker", "doccheck.run", "a"} & set(
        done.stdout.splitlines()[-1].split()
    )


@pytest.mark.parametrize("prompt", ["... ", ""])
def test_a_comment_at_the_end_of_a_class_stays_in_it(project, prompt):
    lines = [
        f"{prompt and '>>> '}class Door:",
        f"{prompt}    ajar = True",
        "",
        f"{prompt}    # end",
    ]
    file = project.write("a.py", documented("\n".join(lines)))
    assert project.call("format").code == 0
    assert file.read_text() == documented(
        ">>> class Door:\n...     ajar = True\n...\n...     # end"
    )
