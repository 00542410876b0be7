"""--since: the examples that a change can reach by imports."""

import pytest

from support import FAILING, PASSING, documented

BASE = "def f():\n    return 1\n"


def since(project, *flags):
    result = project.call("run", "--since", "HEAD", *flags)
    assert result.code in (0, 1), result.err
    return {example["path"].removeprefix("lib/") for example in result.examples}


def test_imports_are_followed(project):
    imports = {
        "base": BASE,
        "middle": "from . import (  # note\n    base,\n)\n",
        "top": "import lib.middle as m\n",
        "apart": "import os\nTEXT = 'import lib.base'\n",
    }
    project.write(".gitignore", "report.json")
    project.write("lib/__init__.py", "")
    for name, code in imports.items():
        project.write(f"lib/{name}.py", code + documented(PASSING, "g"))
    project.write("page.md", ">>> from lib.base \\\n...     import f\n")
    project.commit()
    assert since(project) == set()
    project.write("lib/base.py", f"# A comment.\n{BASE}" + documented(FAILING, "g"))
    project.write("README.md", "Only prose.")
    assert since(project) == {"base.py"}
    project.write("lib/base.py", BASE.replace("1", "2") + documented(PASSING, "g"))
    project.write("new.py", documented(PASSING))
    assert since(project) == {"base.py", "middle.py", "top.py", "page.md", "new.py"}
    assert "--since HEAD left out 1 example" in project.call("run", "--since", "HEAD").out
    project.commit()
    (project.folder / "lib/middle.py").unlink()
    assert since(project) == {"top.py"}
    project.write("lib/__init__.py", "changed = True")
    assert "apart.py" in since(project)
    assert project.call("run", "--since", "no-such-branch").code == 2


def test_each_way_to_reach_a_file(project):
    ways = {
        "export.md": ">>> import pkg.other\n",
        "star.md": ">>> from stars import *\n",
        "registry.md": ">>> import registry\n",
        "first_line.py": 'def g():\n    """>>> import base"""\n',
        "scripts/tool.py": "import helper\n" + documented(PASSING),
        "path.md": ">>> import sys; sys.path.append('scripts')\n>>> import helper\n",
    }
    others = {
        "base.py": BASE,
        "pkg/__init__.py": "from .core import f\n",
        "pkg/core.py": "from base import f\n",
        "pkg/other.py": "",
        "stars/__init__.py": "__all__ = ['member']\n",
        "stars/member.py": "def g():\n    import base\n",
        "registry.py": "import importlib\nimportlib.import_module('ba' + 'se')\n",
        "scripts/helper.py": "import base\n",
        "apart.md": PASSING,
    }
    for name, text in (ways | others).items():
        project.write(name, text)
    project.commit()
    project.write("base.py", BASE.replace("1", "2"))
    assert since(project) == set(ways)
    assert since(project, "--setup", "import pkg") == {*ways, "apart.md"}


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
