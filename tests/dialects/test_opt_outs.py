"""What an author, or the settings, say about not running an example."""

import pytest

from support import PASSING, documented, module_with

RAISES = ">>> 1 / 0"
CLASS = (
    'class Cart:\n    """\n    >>> 1 / 0\n    """\n'
    '    def add(self):\n        """\n        >>> 1 / 0\n        """\n'
)


def verdicts(result):
    return {
        name.partition(".")[2].removesuffix(":0"): status
        for name, status in result.verdicts.items()
    }


@pytest.mark.parametrize(
    ("patterns", "skipped"),
    [
        ("['Cart']", {"Cart"}),
        ("('Cart.*', '.')", {"Cart.add", ""}),
        ("['*']", {"", "Cart", "Cart.add"}),
        ("[]", set()),
    ],
)
def test_a_list_of_skips_is_read_without_an_import(project, patterns, skipped):
    project.write(
        "sample.py", f'"""\n{RAISES}\n"""\nraise SystemExit\n__doctest_skip__ = {patterns}\n{CLASS}'
    )
    listed = [
        one
        for one in project.call("list").examples
        if one["reason"] == "listed in __doctest_skip__"
    ]
    assert {one["id"].removeprefix("sample").strip(".:0") for one in listed} == skipped


def test_requirements_take_versions_and_names_of_distributions(project):
    needs = {
        "f0": "pytest>=8, <999",
        "f1": "pytest<1",
        "f2": "absent_one",
        "f3": "markdown-it-py",
        "f4": "python>=3",
    }
    table = {(name,): [need] for name, need in needs.items()}
    examples = "".join(documented(PASSING, name) for name in needs)
    for head in (f"__doctest_requires__ = {table}\n", f"__doctest_requires__ = dict({table})\n"):
        result = project.run(head + examples)
        assert result.statuses == ["passed", "skipped", "skipped", "passed", "passed"]
        assert (result.examples[1]["reason"], result.examples[1]["unmet"]) == (
            "requires module:pytest<1",
            ["module:pytest<1"],
        )


@pytest.mark.parametrize("namespace", ["module", "empty"])
def test_a_module_is_asked_about_the_skips_that_it_builds(project, namespace):
    head = "import sys\n__doctest_skip__ = []\n"
    head += "if sys.path:\n    __doctest_skip__ += ['f']\nelse:\n    __doctest_skip__ = ['g']\n"
    result = project.run(
        head + documented(RAISES) + documented(RAISES, "g"), "--namespace", namespace
    )
    assert verdicts(result) == {"f": "skipped", "g": "failed"}


def test_a_docstring_that_only_an_import_reveals_is_skipped_too(project):
    source = "__doctest_skip__ = ['f']\ndef f(): pass\nf.__doc__ = '>' * 3 + ' 1 / 0'\n"
    assert project.run(source, "--import-docs").statuses == ["skipped"]


def test_a_list_that_is_none_is_an_error_and_nothing_runs(project):
    result = project.run("__doctest_skip__ = 3\n" + documented(">>> open('ran', 'w')"))
    assert result.statuses == ["error"]
    assert "__doctest_skip__ must be a list of strings" in result.examples[0]["reason"]


def test_the_skip_setting_takes_ids_public_names_wildcards_and_paths(project):
    project.write("shop/__init__.py", documented(RAISES) + documented(RAISES, "fg") + CLASS)
    project.write("shop/_private.py", documented(RAISES, "hidden") + documented(RAISES, "plot_a"))
    project.write("docs/page.rst", RAISES)
    keys = ["shop.f:0", "shop.Cart", "shop.hidden", "*.plot_*", "docs/"]
    project.configure("[tool.doccheck.skip]\n" + "".join(f'"{key}" = "why"\n' for key in keys))
    kept = [
        one["id"]
        for one in project.call("list").examples
        if one["reason"] != "skipped in the settings: why"
    ]
    assert kept == ["shop.fg:0"]


def test_other_runners_flags_and_a_projects_own(project):
    project.configure(
        'directive-aliases = { slow = "SKIP", '
        'QUIET = "+IGNORE_RESULT", NET = "REMOTE_DATA", NOTE = "" }'
    )
    examples = [
        ">>> 1 / 0  # doctest: +SLOW",
        ">>> 1  # doctest: +QUIET, +NOTE\n2",
        ">>> # doctest: +SLOW\n>>> 1 / 0\n>>> # doctest: -SLOW\n>>> 1\n2",
        ">>> 1 / 0  # doctest: +NET",
        ">>> 1 / 0  # doctest: +SKIPBLOCK\n>>> # More.\n>>> 2 / 0\n\n>>> 1\n1",
        ">>> import warnings\n>>> warnings.simplefilter('error')\n"
        ">>> warnings.warn('a')  # doctest: +IGNORE_WARNINGS",
        ">>> import warnings\n>>> warnings.warn('a') or 1  # doctest: "
        "+SHOW_WARNINGS\n1\nUserWarning: a",
    ]
    source = "".join(documented(example, f"f{number}") for number, example in enumerate(examples))
    result = project.run(source)
    assert result.statuses == [
        "skipped",
        "passed",
        "failed",
        "skipped",
        "passed",
        "passed",
        "passed",
    ]
    assert [result.examples[at]["reason"] for at in (0, 3)] == [
        "SKIP: SLOW",
        "requires env:REMOTE_DATA",
    ]
    assert project.call("run", "sample.py::f3", "--capability", "REMOTE_DATA").statuses == [
        "failed"
    ]
    assert (project.call("format").code, (project.folder / "sample.py").read_text()) == (0, source)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            'directive-aliases = { SLOW = "SKIPP" }',
            "SLOW: unknown directive 'SKIPP'; did you mean 'SKIP'?",
        ),
        ('directive-aliases = { "a b" = "SKIP" }', "expected the name of a flag"),
        ('markers = { "" = "SKIP" }', "expected some text"),
        ('skip = { "a.b" = "" }', "expected a reason for skipping a.b"),
        ('skip = ["a.b"]', "expected a table"),
        ('preset = ["doctest", "sphynx"]', "did you mean 'sphinx'?"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(project, settings, message):
    project.configure(settings)
    result = project.call("list", report=None)
    assert result.code == 2 and "pyproject.toml:2: " in result.err and message in result.err


def test_include_adds_files_of_any_suffix(project):
    for name in ("a.txt", "docs/b.doctest", "c.tex", "d.mdx"):
        project.write(name, PASSING)
    project.configure('include = ["*.txt", "docs/*.doctest"]')
    verdicts = project.call("run").verdicts
    assert [name for name in verdicts if verdicts[name] == "skipped"] == ["c.tex:0"]
    assert sorted(verdicts) == ["a.txt:0", "c.tex:0", "d.mdx:0", "docs/b.doctest:0"]
    assert project.call("run", "docs/b.doctest:0").statuses == ["passed"]
    project.write("e.other", PASSING)
    assert project.call("list", "e.other", report=None).code == 2


def test_convert_never_leaves_code_without_prompts(project):
    source = documented(".. code-block:: python\n\n    print(1)")
    path = project.write("sample.py", source)
    assert project.call("format", "--check").code == 1
    project.configure('convert = "never"')
    assert (project.call("format").code, project.call("lint").code, path.read_text()) == (
        0,
        0,
        source,
    )


def test_versions_that_packaging_rejects_are_read_as_they_are_meant(project):
    met = ["pytest>=1.9.*", "pytest>1.*,<999.*", "pytest>=1.9+cpu", "python~=3", "python==3.*"]
    unmet = ["pytest>=999.*", "pytest<1.*", "python~=4", "python~=2.7", "python!=3.*"]
    table = {f"f{number}": [need] for number, need in enumerate(met + unmet)}
    source = f"__doctest_requires__ = dict({table})\n" + module_with(*[PASSING] * len(table))
    assert project.run(source).statuses == ["passed"] * len(met) + ["skipped"] * len(unmet)
    directive = ">>> # doctest: +REQUIRES(module:pytest>=1.9.*)\n"
    assert project.run(documented(directive + PASSING)).statuses == ["passed"]
