"""Which files are checked, and under which names they are imported."""

import os
import sys

import pytest

from support import FAILING, PASSING, documented, module_with

SOURCE = documented(PASSING)


def ids(project, *words):
    return [example["id"] for example in project.call("list", *words).examples]


def test_ignored_and_excluded_files_are_left_out(project):
    project.git("init", "-q")
    project.write(".gitignore", "build/\n*_pb.py\n")
    project.write("lib/.gitignore", "!keep_pb.py\n")
    project.configure('exclude = ["lib/old"]')
    project.write("env/pyvenv.cfg", "")
    for name in ("build/a", "lib/a_pb", "lib/keep_pb", "lib/old/b", "lib/c", "env/d", ".hidden/e"):
        project.write(f"{name}.py", SOURCE)
    assert ids(project) == ids(project, "lib") == ["lib.c.f:0", "lib.keep_pb.f:0"]
    assert ids(project, "build") == ["build.a.f:0"]
    assert ids(project, "lib/old/b.py", "lib/c.py", "lib/c.py") == ["lib.c.f:0"]


@pytest.mark.skipif(os.name != "posix", reason="needs symbolic links")
def test_symlink_loops_end_and_nothing_is_counted_twice(project):
    project.write("lib/a.py", SOURCE)
    os.symlink("..", "lib/up")
    os.symlink("a.py", "lib/b.py")
    os.symlink("loop.py", "lib/loop.py")
    result = project.call("run", "lib")
    assert result.statuses == ["passed", "error"]
    assert "lib/loop.py:1" in result.out


@pytest.mark.parametrize(
    ("files", "name"),
    [
        ({"src/top/__init__.py": "", "src/top/m.py": ""}, "top.m"),
        ({"src/space/top/__init__.py": "", "src/space/top/m.py": ""}, "space.top.m"),
        ({"python/top/__init__.py": "", "python/top/loose/m.py": ""}, "top.loose.m"),
        ({"space/top/__init__.py": "import space.top.m", "space/top/m.py": ""}, "space.top.m"),
        (
            {
                "space/near.py": "",
                "space/top/__init__.py": "",
                "space/top/m.py": "from .. import near\n",
            },
            "space.top.m",
        ),
        ({"space/top/near.py": "", "space/top/m.py": "from . import near\n"}, "space.top.m"),
        ({"scripts/near.py": "", "scripts/m.py": "import near\n"}, "scripts.m"),
        ({"my-scripts/m.py": ""}, "m"),
        ({"json/m.py": ""}, "m"),
        ({"random.py": ""}, "random"),
    ],
)
def test_modules_get_their_true_names(project, files, name):
    *others, last = files
    for path in others:
        project.write(path, files[path])
    project.write(last, files[last] + documented(f">>> f.__module__\n{name!r}"))
    assert project.call("run").verdicts == {f"{name}.f:0": "passed"}


def test_a_folder_named_like_an_installed_package_does_not_hide_it(project):
    project.write("rich/demo.py", "import rich.text\n" + SOURCE)
    assert project.call("run").statuses == ["passed"]


def test_a_main_module_is_not_run_as_a_program(project):
    project.write("__main__.py", SOURCE + "if __name__ == '__main__':\n    raise SystemExit(3)\n")
    assert project.call("run").statuses == ["passed"]


def test_the_checkout_wins_over_an_installed_copy(project, tmp_path, monkeypatch):
    (tmp_path / "installed/top").mkdir(parents=True)
    (tmp_path / "installed/top/__init__.py").write_text("WHERE = 'installed'")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "installed"))
    project.write(
        "src/top/__init__.py", "WHERE = 'here'\n" + documented(">>> import top; top.WHERE\n'here'")
    )
    project.write("README.md", ">>> import top; top.WHERE\n'here'\n")
    assert project.call("run").statuses == ["passed", "passed"]


def test_a_path_can_be_a_module_or_an_example(project):
    project.write("top/__init__.py", SOURCE)
    project.write("top/m.py", module_with(PASSING, FAILING))
    assert len(ids(project, "top")) == 3
    assert ids(project, "top.m") == ["top.m.f0:0", "top.m.f1:0"]
    assert (
        ids(project, "top.m.f1:0")
        == ids(project, "top.m.f1")
        == ids(project, "top/m.py::f1:0")
        == ["top.m.f1:0"]
    )
    assert ids(project, "top.f:0") == ["top.f:0"]
    missing = project.call("run", "top.m.f2:0")
    assert missing.code == 2
    assert "did you mean 'top.m.f" in missing.err


def test_files_with_one_module_name_get_different_ids(project):
    for folder in ("a-1", "b-1"):
        project.write(
            f"{folder}/m.py", f"WHERE = {folder!r}\n" + documented(f">>> WHERE\n{folder!r}")
        )
    assert project.call("run").verdicts == {"m.f:0": "passed", "b-1/m.py::m.f:0": "passed"}
    assert project.call("run", "b-1/m.py::m.f:0").statuses == ["passed"]


def test_import_docs_fills_in_templates_and_finds_attached_text(project):
    template = (
        'def make(n):\n    def f(): pass\n    f.__doc__ = f"""\n'
        '    >>> {n} + 1\n    2\n    """\n    return f\n'
    )
    project.write("m.py", template + "one, two = make(1), make(2)\n" + documented(PASSING, "plain"))
    assert project.call("run").statuses == ["skipped", "passed"]
    result = project.call("run", "--import-docs")
    assert result.verdicts == {"m.one:0": "passed", "m.two:0": "failed", "m.plain:0": "passed"}
    assert result.examples[1]["failure_line"] == 4


def test_import_docs_keeps_a_template_that_nothing_filled_in(project):
    unused = 'def make(f, n):\n    f.__doc__ = f"""\n    >>> import os\n    >>> abs({n})\n    """\n'
    built = 'def g(): pass\ng.__doc__ = "".join(reversed(["> import os", ">>"]))\n'
    project.write("m.py", unused + built)
    assert project.call("run", "--import-docs").verdicts == {
        "m.g:0": "passed",
        "m.make.f:0": "skipped",
    }


def test_import_docs_runs_a_plain_string_that_an_object_carries(project):
    project.write("texts.py", 'f = """\n>>> 1 + 1\n3\n"""\nunused = """\n>>> 2 + 2\n4\n"""\n')
    project.write("m.py", 'import texts\ndef f(): pass\nf.__doc__ = vars(texts)["f"]\n')
    assert project.call("run").statuses == ["skipped", "skipped"]
    result = project.call("run", "--import-docs")
    assert result.verdicts == {"texts.f:0": "failed", "texts.unused:0": "skipped"}
    assert result.examples[0]["failure_line"] == 2


def test_import_docs_leaves_an_imported_object_to_its_own_module(project):
    project.write("top/__init__.py", 'def f(): pass\nf.__doc__ = ">" * 3 + " 1"\n')
    for name in "ab":
        project.write(f"top/{name}.py", "from top import f\n" + documented(PASSING, "g"))
    assert set(project.call("run", "--import-docs").verdicts) == {
        "top.f:0",
        "top.a.g:0",
        "top.b.g:0",
    }
    assert set(project.call("run", "top/a.py", "--import-docs").verdicts) == {"top.a.g:0"}


def test_import_docs_reads_a_compiled_module(project):
    if not hasattr(pytest.importorskip("_decimal"), "__file__"):
        pytest.skip("_decimal is built into this interpreter")
    result = project.call("run", "_decimal", "--import-docs", "--setup", "from decimal import *")
    assert result.verdicts["_decimal.Decimal.from_float:0"] == "passed"


IGNORE_FILES = [
    "*\n!*/\n!*.py\n",
    "*\n!lib/\n!lib/**\n",
    "/*\n!/lib\n/lib/*\n!/lib/deep\n",
    "lib/*\n!lib/a.py\n",
    "lib/\n!lib/a.py\n",
    "**/deep/**\n!**/deep/b.py\n",
    "a.py  \n# b.py\n",
    "deep/\n*.py\n!b.*\n",
]


@pytest.mark.parametrize("patterns", IGNORE_FILES)
def test_gitignore_means_what_it_means_to_git_also_outside_a_repository(project, patterns):
    project.write(".gitignore", patterns)
    for folder in ("", "lib/", "lib/deep/", "other/deep/"):
        for name in "ab":
            project.write(f"{folder}{name}.py", SOURCE)
    outside = {example["path"] for example in project.call("list", "--allow-empty").examples}
    project.git("init", "-q")
    listed = project.git("ls-files", "--others", "--exclude-standard", "*.py").stdout.split()
    assert {example["path"] for example in project.call("list").examples} == outside == set(listed)


def test_tracked_files_and_other_repositories_are_searched(project):
    for name in ("build/kept.py", "build/made.py", "private.py", "inner/a.py", "inner/b.py"):
        project.write(name, SOURCE)
    project.write(".gitignore", "build/\n")
    project.write("inner/.gitignore", "b.py\n")
    project.git("init", "-q")
    project.git("init", "-q", "inner")
    project.git("add", "-f", "build/kept.py")
    project.write(".git/info/exclude", "private.py\n")
    assert [example["path"] for example in project.call("list").examples] == [
        "build/kept.py",
        "inner/a.py",
    ]


def test_exclude_can_take_a_file_back(project):
    project.configure('exclude = ["docs/*", "!docs/kept.py"]')
    for name in ("docs/kept.py", "docs/other.py"):
        project.write(name, SOURCE)
    assert ids(project) == ids(project, "docs/kept.py", "docs/other.py") == ["docs.kept.f:0"]


@pytest.mark.parametrize("in_repository", [False, True])
def test_an_id_does_not_depend_on_the_paths_given(project, in_repository):
    for folder in "ab":
        project.write(f"{folder}/pyproject.toml", "[tool.doccheck]")
        project.write(f"{folder}/README.md", PASSING)
        project.write(f"{folder}/tests/conftest.py", SOURCE)
    project.write("a-copy/lib/__init__.py", SOURCE)
    project.write("src/lib/__init__.py", SOURCE)
    if in_repository:
        project.commit()
    together = {example["path"]: example["id"] for example in project.call("list").examples}
    assert len(set(together.values())) == 6
    assert together["src/lib/__init__.py"] == "lib.f:0"
    assert {path: ids(project, path)[0] for path in together} == together


@pytest.mark.skipif(sys.version_info < (3, 14), reason="t-strings are new in Python 3.14")
def test_prompts_in_a_t_string_are_accounted_for(project):
    project.write(
        "m.py", 'f.__doc__ = render(t"""\n>>> {name}(1)\n""")\nTEXT = t"""\n>>> 1\n{name}\n"""\n'
    )
    assert [(example["line"], example["status"]) for example in project.call("list").examples] == [
        (2, "skipped"),
        (5, "skipped"),
    ]


def test_import_docs_passes_over_a_module_that_skips_itself(project):
    project.write("m.py", "import unittest\nraise unittest.SkipTest('no driver')\n")
    assert project.call("run", "--import-docs", "--allow-empty").code == 0


def test_import_docs_reports_a_failed_import_beside_examples_that_need_none(project):
    project.write("m.py", f"raise OSError\n{SOURCE}")
    words = ("run", "--import-docs", "--namespace", "empty")
    assert project.call(*words).verdicts == {"m:0": "error", "m.f:0": "passed"}
    project.configure('skip = { "m:0" = "needs a device" }')
    assert project.call(*words).code == 0
