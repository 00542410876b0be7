"""--since: the examples that a change can affect."""

import pytest

from support import FAILING, PASSING, documented

BASE = "def f():\n    return 1\n"


def since(project, *flags):
    result = project.call("run", "--since", "HEAD", *flags)
    assert result.code in (0, 1), result.err
    return {example["path"].removeprefix("lib/") for example in result.examples}


def test_documentation_selects_its_own_file_and_code_selects_all(project):
    project.write(".gitignore", "report.json")
    project.write("lib/__init__.py", "")
    project.write("lib/base.py", BASE + documented(PASSING, "g"))
    project.write("lib/other.py", documented(PASSING))
    project.write("page.md", PASSING)
    project.commit()
    assert since(project) == set()
    project.write("lib/base.py", f"# A comment.\n{BASE}" + documented(FAILING, "g", "Usage:"))
    project.write("README.md", "Only prose.")
    project.write("new.md", PASSING)
    assert since(project) == {"base.py", "new.md"}
    assert "--since HEAD left out 2 examples" in project.call("run", "--since", "HEAD").out
    project.commit()
    project.write("lib/base.py", BASE.replace("1", "2"))
    assert since(project) == {"other.py", "page.md", "new.md"}
    project.commit()
    (project.folder / "lib/base.py").unlink()
    assert since(project) == {"other.py", "page.md", "new.md"}
    assert project.call("run", "--since", "no-such-branch").code == 2


@pytest.mark.parametrize("name", ["cli.py", "table.md"])
def test_documentation_that_is_used_as_data_selects_all(project, name):
    project.configure("data-files = ['table.md']")
    project.write(name, "'Counts words.'\nUSAGE = __doc__\n")
    project.write("page.md", PASSING)
    project.commit()
    project.write(name, "'Drops words.'\nUSAGE = __doc__\n")
    assert since(project) == {"page.md"}


@pytest.mark.parametrize(
    "name", ["pyproject.toml", "conf/docs.toml", "lib/kernel.cu", "lib/template.md", "data.txt"]
)
def test_everything_runs_where_there_is_no_telling(project, name):
    project.write("lib/__init__.py", documented(PASSING))
    project.commit()
    project.write(name, "")
    result = project.call("run", "--since", "HEAD")
    assert result.statuses == ["passed"]
    assert f"({name} may affect any example)" in result.out


def test_a_change_in_a_submodule(project):
    project.write("page.md", PASSING)
    project.write("inner/code.py", "")
    project.git("init", "-q", "inner")
    project.git("-C", "inner", "add", "-A")
    project.git("-C", "inner", "commit", "-qm", "Save")
    project.commit()
    assert since(project) == set()
    project.write("inner/code.py", "x = 1")
    assert since(project) == {"page.md"}
