"""`doccheck init`."""

import pytest

from doccheck.cli import main
from doccheck.config import parse_toml
from support import documented, module_with

FIXTURE = "import pytest\n@pytest.fixture(autouse=True)\ndef names(doctest_namespace, tmp_path):\n"


def init(project, files):
    for name, text in files.items():
        project.write(name, text)
    result, file = project.call("init", report=None), project.folder / "pyproject.toml"
    assert result.code == 0, result.err
    return parse_toml(file, file.read_text("utf-8-sig"))["tool"]["doccheck"], " ".join(
        result.out.replace("#", "").split()
    )


NUMBER_ON = "--doctest-modules -o doctest_optionflags=NUMBER"
NUMBER = {"preset": "doctest", "flags": ["NUMBER"]}
SET_UPS = {
    "nothing": ({"pytest.ini": "[pytest]\naddopts = -q"}, {}),
    "pytest.ini": ({"pytest.ini": "[pytest]\ndoctest_optionflags = NUMBER"}, NUMBER),
    "tox.ini": ({"tox.ini": "[pytest]\ndoctest_optionflags =\n  NUMBER"}, NUMBER),
    "setup.cfg": (
        {"setup.cfg": "[tool:pytest]\ndoctest_optionflags = NUMBER", "tox.ini": "[tox]"},
        NUMBER,
    ),
    "pytest.toml": ({"pytest.toml": "[pytest]\ndoctest_optionflags = ['NUMBER']"}, NUMBER),
    "native table": ({"pyproject.toml": "[tool.pytest]\ndoctest_optionflags = ['NUMBER']"}, NUMBER),
    "the first file counts": (
        {"pytest.ini": "", "tox.ini": "[pytest]\naddopts = --doctest-modules"},
        {},
    ),
    "a command": ({"Makefile": "test:\n\tpython -m doctest -o NUMBER \\\n\t  README.md\n"}, NUMBER),
    "pytest's own pages": (
        {"pytest.ini": "[pytest]\ndoctest_optionflags = NUMBER", "tests/test_cart.txt": ">>> 1"},
        {**NUMBER, "include": ["test*.txt"]},
    ),
    "files": (
        {
            "pytest.ini": "[pytest]\naddopts = --doctest-glob='*.txt' --ignore old/\n"
            "norecursedirs = .* build\npythonpath = lib",
            "docs/conftest.py": "collect_ignore = ['conf.py']",
        },
        {
            "preset": "doctest",
            "flags": ["ELLIPSIS"],
            "include": ["*.txt"],
            "exclude": ["/old", "build", "/docs/conf.py"],
            "import-roots": ["lib"],
        },
    ),
    "doctestplus": (
        {
            "setup.cfg": "[tool:pytest]\ndoctest_plus = enabled\ndoctest_plus_rtol = 1e-3\n"
            "doctest_optionflags = FLOAT_CMP ELLIPSIS"
        },
        {"preset": "doctestplus", "rtol": 0.001, "flags": ["FLOAT_CMP", "-NORMALIZE_WHITESPACE"]},
    ),
    "xdoctest": (
        {
            "pytest.ini": "[pytest]\naddopts = --xdoctest --xdoctest-global-exec='import os\\n"
            "import re'",
            "pyproject.toml": "[tool.xdoctest]\noptions = '+IGNORE_WHITESPACE,-ELLIPSIS'",
        },
        {"setup": ["import os\nimport re"], "flags": ["IGNORE_WHITESPACE", "-ELLIPSIS"]},
    ),
    "scipy_doctest": (
        {
            "conftest.py": "from scipy_doctest.conftest import dt_config\n"
            "if dt_config:\n  dt_config.strict_check = True\n"
            "  dt_config.rndm_markers.add('# noise')\n  dt_config.skiplist = set(['a.b'])\n"
            "  dt_config.atol = 0.5\n"
            "  dt_config.pytest_extra_xfail['x.rst'] = 'old'\n"
            "  dt_config.pytest_extra_ignore += ['a/c']\n"
            "  dt_config.optionflags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE\n"
        },
        {
            "preset": "scipy",
            "flags": ["STRICT_DTYPE", "-IGNORE_EXCEPTION_DETAIL"],
            "atol": 0.5,
            "exclude": ["**/a/c"],
            "markers": {"# noise": "IGNORE_WANT"},
            "skip": {"a.b": "listed in skiplist", "*x.rst": "old"},
        },
    ),
    "a context around each example": (
        {
            "conftest.py": "import numpy as np\nfrom scipy_doctest.conftest import dt_config\n"
            "def around(test):\n"
            "  print(test)\n  with np.printoptions(2):\n    yield\n"
            "dt_config.user_context_mgr = around\n"
        },
        {
            "preset": "scipy",
            "setup": [
                "import numpy as np",
                "_context_5_7 = np.printoptions(2)",
                "_context_5_7.__enter__()",
                "del np",
            ],
        },
    ),
    "a fixture that seeds": (
        {
            "tox.ini": "[testenv]\ncommands = pytest --xdoctest src",
            "conftest.py": "import random\n@fixture(autouse=True)\ndef seed():\n  random.seed(1)\n",
            "tests/conftest.py": "@fixture(autouse=True)\ndef other():\n  print()\n",
        },
        {"setup": ["import random", "random.seed(1)"]},
    ),
    "sphinx and pytest": (
        {
            "pytest.ini": "[pytest]\naddopts = --doctest-modules",
            "docs/conf.py": "raise SystemExit\nextensions = ['sphinx.ext.doctest']\n"
            "doctest_global_setup = '''\nimport os\n'''\n"
            "doctest_default_flags = doctest.NORMALIZE_WHITESPACE\ndoctest_path = ['../lib']\n"
            "doctest_test_doctest_blocks = ''\nexclude_patterns = ['_build']\n",
        },
        {
            "preset": ["doctest", "sphinx"],
            "setup": ["import os"],
            "flags": [
                "NORMALIZE_WHITESPACE",
                "-DONT_ACCEPT_TRUE_FOR_1",
                "-IGNORE_EXCEPTION_DETAIL",
            ],
            "import-roots": ["lib"],
            "page-prompts": "directives",
            "exclude": ["/docs/_build"],
        },
    ),
    "transformers": (
        {"conftest.py": "import doctest\ndoctest.DocTestParser = HfDocTestParser"},
        {"preset": "transformers"},
    ),
    "a script in any folder": (
        {"ci/deep/all.sh": f"pytest -n 2 \\\n  {NUMBER_ON} | tee log"},
        NUMBER,
    ),
    "a script without a suffix": ({".ci/run": f"#!/bin/sh\npytest {NUMBER_ON}"}, NUMBER),
    "a folded command": ({".github/ci.yml": f"run: >\n  pytest\n  {NUMBER_ON}"}, NUMBER),
    "a task": ({"pyproject.toml": f'[tool.tasks]\ntest = "pytest {NUMBER_ON}"'}, NUMBER),
    "a variable": ({"env.sh": f'export PYTEST_ADDOPTS="{NUMBER_ON} --ignore=$OLD"'}, NUMBER),
    "nox": (
        {"noxfile.py": f"session.run('pytest', {str(NUMBER_ON.split())[1:-1]}, *rest)"},
        NUMBER,
    ),
    "a comment, a page, and another project": (
        {
            "a.sh": f"# pytest {NUMBER_ON}",
            "README.md": f"pytest {NUMBER_ON}",
            "lib/Makefile": f"pytest {NUMBER_ON}",
            "lib/pyproject.toml": "[tool.doccheck]",
        },
        {},
    ),
    "warning filters": (
        {
            "pytest.ini": f"[pytest]\naddopts = {NUMBER_ON} -Wignore:a.b\nfilterwarnings =\n"
            "  error\n"
            "  ignore:old .*:UserWarning\n  ignore::pytest.PytestWarning"
        },
        {**NUMBER, "filterwarnings": ["error", "ignore:old .*:UserWarning", r"ignore:a\.b"]},
    ),
    "filters of tests that run no example": ({"pytest.ini": "[pytest]\nfilterwarnings=error"}, {}),
    "a module that tests itself": (
        {"m.py": "import doctest\nif __name__ == '__main__':\n  doctest.testmod(globs={'a': 1})"},
        {"preset": "doctest"},
    ),
    "the same beside another runner": (
        {"m.py": "import doctest\ndoctest.testmod()", "Makefile": "all:\n\txdoctest m all"},
        {},
    ),
    "Sybil": (
        {
            "docs/conftest.py": "import os\nfrom sybil import Sybil\n"
            "from sybil.parsers.rest import DocTestParser, PythonCodeBlockParser\n"
            "def names(space):\n  space['sep'] = os.sep\n"
            "Sybil([DocTestParser(optionflags=NUMBER), PythonCodeBlockParser()], setup=names,\n"
            "      patterns=['*.rst', '*.txt'], excludes=['old/*']).pytest()",
            "docs/a.rst": ".. code-block:: python\n\n   pass",
            "README.md": "```python\ninstall()\n```",
        },
        {
            **NUMBER,
            "setup": ["import os", "sep = os.sep"],
            "run-fences": True,
            "include": ["*.txt"],
            "exclude": ["**/old/*"],
            "skip": {"README.md": "the project's runner does not run its code"},
        },
    ),
    "pytest-examples": (
        {
            "pytest.ini": "[pytest]\nfilterwarnings = error",
            "tests/test_docs.py": "import pytest\nfrom pytest_examples import find_examples\n"
            "DOCS = Path(__file__).parent.parent / 'docs'\n"
            "@pytest.mark.filterwarnings('ignore:a')\n"
            "@pytest.mark.parametrize('example', find_examples(*[str(DOCS)]))\ndef test(): pass",
            "tests/conftest.py": "os.environ.setdefault('A', '1')\nif CI: os.environ['B'] = '2'\n"
            "@fixture(autouse=True)\ndef quiet(monkeypatch):\n"
            "  os.environ['C'] = '3'\n  monkeypatch.setenv('D', '4')\n  yield\n",
            "tests/unit/conftest.py": "os.environ['E'] = '5'",
            "docs/a.md": "```py\npass\n```",
            "README.md": "```py\ninstall()\n```",
        },
        {
            "preset": "pytest-examples",
            "filterwarnings": ["error", "ignore:a"],
            "env": {"A": "1", "C": "3", "D": "4"},
            "skip": {"README.md": "the project's runner does not run its code"},
        },
    ),
    "no fence runs unless the runner's paths are known": (
        {"test_docs.py": "import pytest_examples\npytest_examples.find_examples(pages())"},
        {},
    ),
    "directives of the project's own": (
        {
            "docs/_ext/tabs.py": "from sphinx.ext.doctest import TestcodeDirective as Code\n"
            "class Tab(Code): pass\nclass Diff(Directive):\n"
            "  def run(self): node(testnodetype='a')\n"
            "def setup(app):\n  app.add_directive('tab', Tab)\n  app.add_directive('diff', Diff)\n"
            "  app.add_directive('logo', Logo)"
        },
        {"block-aliases": {"tab": "testcode", "diff": "code-block"}},
    ),
}


@pytest.mark.parametrize(("files", "wanted"), SET_UPS.values(), ids=SET_UPS)
def test_what_is_carried_over(project, files, wanted):
    assert init(project, files)[0] == wanted


def test_the_namespace_becomes_setup_code_that_works(project):
    body = [
        "from . import prices",
        "doctest_namespace['fr'] = fractions",
        "doctest_namespace.update({'join': os.path.join}, prices=prices, twice=twice)",
        "half = fractions.Fraction(1, 2)",
        "doctest_namespace['half'] = half",
        "folder = tmp_path / 'a'",
        "doctest_namespace['folder'] = folder",
        "yield",
        "raise SystemExit",
    ]
    head = (
        "raise SystemExit\nimport fractions, os.path\nTWO = 2\ndef twice(x):\n    return TWO * x\n"
    )
    files = {
        "shop/conftest.py": head + FIXTURE + "".join(f"    {line}\n" for line in body),
        "shop/__init__.py": documented(
            ">>> fr.Fraction(1), twice(half), prices.TEA, join('a')\n"
            "(Fraction(1, 1), Fraction(1, 1), 3, 'a')"
        ),
        "shop/prices.py": "TEA = 3",
    }
    _, said = init(project, files)
    assert "shop/conftest.py:14: `folder = tmp_path / 'a'` depends on pytest" in said
    assert "shop/conftest.py:15: `doctest_namespace['folder'] = folder`" in said
    assert "doccheck-changed" in said and "doccheck run" in said
    assert project.call("run").statuses == ["passed"]


OWN_RUNNER = """
import doctest, fractions, warnings
from tempfile import TemporaryDirectory
if __name__ == "__main__":
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", "soon: gone", DeprecationWarning)
    with TemporaryDirectory() as folder:
        for module in modules():
            doctest.DocTestSuite(module, optionflags=doctest.ELLIPSIS, extraglobs={
                "fr": fractions, "folder": folder, "own": module})
"""


def test_a_runner_of_the_projects_own_is_read_as_far_as_it_can_be(project):
    warns = ">>> import warnings; warnings.warn({!r}, DeprecationWarning)"
    unused = "[pytest]\ndoctest_optionflags = ELLIPSIS\nfilterwarnings = ignore:other"
    uses_names = ">>> import os; os.listdir(folder), fr.Fraction(1)\n([], Fraction(...))"
    source = module_with(uses_names, warns.format("soon: gone"), warns.format("other"))
    _, said = init(project, {"tools/docs.py": OWN_RUNNER, "m.py": source, "pytest.ini": unused})
    assert "tools/docs.py:9: this is a runner of the project's own" in said
    assert "the name `own` is not known" in said
    assert project.call("run", "m.py").statuses == ["passed", "passed", "failed"]


def test_a_statement_that_doctest_cuts_at_a_blank_line_runs_whole(project):
    cut = ">>> class Cart:\n...     size = 1\n\n...     total = {}"
    source = module_with(cut.format("size") + "\n>>> Cart.total\n1", cut.format("1 / 0"))
    init(project, {"test.sh": "pytest --doctest-modules", "m.py": source})
    assert project.call("run").statuses == ["passed", "failed"]
    assert project.call("lint").out.count("blank-line-in-statement") >= 2


def test_transformers_generated_docstrings_run_and_one_that_names_cuda_is_skipped(project):
    generated = "def forward(): pass\nforward.__doc__ = '>' * 3 + ' 1 / 0'\n"
    project.configure('preset = "transformers"\nmarkers = { cuda = "REQUIRES(env:GPU)" }')
    source = generated + documented(">>> 1 / 0\n>>> model.to('cuda')\n>>> model.device")
    assert sorted(project.run(source, "--device", "cpu").statuses) == ["failed", "skipped"]


@pytest.mark.parametrize(
    "script",
    [
        "import xdoctest\nxdoctest.doctest_module(name)",
        "from doctest import DocTestRunner\nclass Runner(DocTestRunner): pass",
        "for block in fences(README):\n    exec(block)",
    ],
)
def test_a_runner_that_cannot_be_read_is_named(project, script):
    settings, said = init(project, {"tools/check_docs.py": script, "loader.py": "exec(code)"})
    assert settings == {}
    assert "tools/check_docs.py:2: this is a runner of the project's own" in said
    assert "loader.py" not in said


def test_a_script_that_executes_fences_is_named_whatever_it_is_called(project):
    script = "import re\nfor block in re.findall('```python(.*?)```', text): exec(block)"
    assert "tools/go.py:2: this is a runner" in init(project, {"tools/go.py": script})[1]


def test_in_a_subfolder_the_projects_file_is_the_one_that_counts(project, monkeypatch):
    file = project.write("pyproject.toml", f"[tool.pytest.ini_options]\naddopts = '{NUMBER_ON}'\n")
    below = project.write("shop/m.py", "").parent
    monkeypatch.chdir(below)
    assert main(["init"]) == 0
    assert parse_toml(file, written := file.read_text())["tool"]["doccheck"] == NUMBER
    own = project.write("shop/pyproject.toml", "[project]\n")
    assert main(["init"]) == 0
    assert (file.read_text(), own.read_text()) == (written, "[project]\n")


def test_what_is_not_carried_over_is_named(project):
    files = {
        "pytest.ini": "[pytest]\ndoctest_optionflags = SLOW",
        "conftest.py": "doctest.register_optionflag('SLOW')\nif OLD:\n"
        "    collect_ignore = ['a.py']\n",
        "broken/conftest.py": "doctest(",
        "docs/conf.py": "extensions = ['sphinx.ext.doctest']\n"
        "doctest_global_setup = open('a').read()",
    }
    settings, said = init(project, files)
    assert "exclude" not in settings and "setup" not in settings
    for words in (
        "flag SLOW",
        "conftest.py:3: collect_ignore",
        "broken/conftest.py:1",
        "conf.py:2",
    ):
        assert words in said


def test_setup_code_that_is_not_python_is_named_with_its_place(project):
    files = {
        "test.sh": "pytest --xdoc --xdoc-global-exec='a(' --xdoc-style freeform --ignore $OLD",
        "docs/conf.py": "extensions = ['sphinx.ext.doctest']\ndoctest_global_setup = 'b('",
    }
    settings, said = init(project, files)
    assert settings == {"preset": "sphinx", "split": "docstring"}
    assert "a command in test.sh: the code to run first is not valid Python" in said
    assert "docs/conf.py:2: doctest_global_setup is not valid Python" in said


@pytest.mark.parametrize("old", [b"", b"a = 1", b"\xef\xbb\xbf# \xc3\xa9\r\na = 1\r\n"])
def test_the_files_own_bytes_stay_and_a_second_call_changes_nothing(project, old):
    project.write("pytest.ini", "[pytest]\naddopts = --doctest-modules")
    file = project.write("pyproject.toml", old)
    shown = project.call("init", "--diff", report=None)
    assert (shown.code, file.read_bytes()) == (1, old) and '+preset = "doctest"' in shown.out
    init(project, {})
    new = file.read_bytes()
    assert new.startswith(old) and new.count(b"\r\n") == (new.count(b"\n") if b"\r" in old else 0)
    assert [project.call("init", *flags, report=None).code for flags in ([], ["--diff"])] == [0, 0]
    assert file.read_bytes() == new


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("pyproject.toml", "a = 1\nb =\n", "pyproject.toml:2: not valid TOML"),
        ("pyproject.toml", "tool = { a = 1 }", "left as it is"),
        ("tox.ini", "[pytest]\nnonsense", "tox.ini:2: not a valid INI file"),
        ("pytest.ini", "[pytest]\naddopts = 'open", "addopts in pytest.ini: cannot be divided"),
        (
            "pytest.ini",
            "[pytest]\ndoctest_plus = on\ndoctest_plus_atol = tiny",
            "expected a number",
        ),
    ],
)
def test_a_broken_set_up_is_an_error_and_nothing_is_written(project, name, text, message):
    file = project.write(name, text)
    result = project.call("init", report=None)
    assert result.code == 2 and message in result.err
    assert [*project.folder.iterdir()] == [file] and file.read_text() == text
