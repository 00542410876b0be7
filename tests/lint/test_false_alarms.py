"""What lint and format must leave alone, and the real faults that look like it."""

import textwrap

import pytest

from lint_support import lint, lint_files, marked
from support import documented

RANDOM = ">>> import numpy as np\n>>> np.random.rand()\n0.5488135"
AUTOUSE = "import numpy, pytest\n@pytest.fixture(autouse=True)\n"


def blocks(*codes):
    return "\n\n".join(
        ".. code-block:: python\n\n" + textwrap.indent(code, "    ") for code in codes
    )


@pytest.mark.parametrize(
    ("source", "converted"),
    [
        (documented(blocks("fit(your_model)")), []),
        (documented("model = load()\nmodel.run()"), []),
        (documented(blocks("n = n + 1")), []),
        (documented(blocks("def g():\n    return absent\ng()")), []),
        (documented(blocks("# required: gpu\nfit(model)")), []),
        (documented(blocks("f()")), ["f()"]),
        ("globals().update(a=1)\n" + documented(blocks("f()", "g()")), ["f()"]),
        (
            documented(blocks("from math import *\nsqrt(pi)", "from absent import *\nh()")),
            ["from math import *"],
        ),
        (documented(blocks("n = 1", "print(n)")), ["n = 1", "print(n)"]),
        (documented(blocks("n = load()", "print(n)")), []),
        (documented(blocks(">>> n = 1", "print(n)")), ["print(n)"]),
        (
            documented(
                blocks(">>> n = 1") + "\n\nExample:\n" + textwrap.indent(blocks("print(n)"), "    ")
            ),
            [],
        ),
    ],
)
def test_a_fragment_is_no_legacy_example(source, converted):
    assert marked(source, "legacy-example") == converted
    assert len([found for found in lint(source) if found.fix and found.fix.safe]) == len(converted)


def test_only_migrate_and_convert_all_give_a_fragment_prompts(project):
    source, converted = documented(blocks("fit(model)")), documented(blocks(">>> fit(model)"))
    path = project.write("sample.py", source)
    assert project.call("format").code == 0
    assert project.call("check", "--allow-empty").code == 0
    assert path.read_text() == source
    assert marked(source, "legacy-example", convert="all") == ["fit(model)"]
    assert marked(source, "legacy-example", setup="fit = model = print") == ["fit(model)"]
    project.call("migrate")
    assert path.read_text() == converted


@pytest.mark.parametrize(
    ("code", "reported"),
    [
        (documented(">>> globals().update(a=1)", "g"), ["a"]),
        ("# Fills globals() and exec(code).\n'global a'\n", ["a"]),
        ("known = 'a' in globals() or globals().get('a') or globals()['a']\n", ["a"]),
        ("exec(code, {})\n", ["a"]),
        ("def g():\n    global a\n", []),
        ("def g(name):\n    globals()[name] = 1\n", []),
        ("fill(globals())\n", []),
        ("locals().update(other)\n", []),
        ("setattr(sys.modules[__name__], name, 1)\n", []),
        ("exec(code)\n", []),
    ],
)
def test_only_code_that_fills_the_globals_excuses_a_name(code, reported):
    assert marked(code + documented(">>> a"), "undefined-name") == reported


def test_an_example_that_asks_for_a_name_excuses_only_that():
    source = documented(">>> if 'a' in globals():\n...     print(a)\n>>> b")
    assert marked(source, "undefined-name") == ["b"]


@pytest.mark.parametrize(
    "code",
    [
        ">>> %(name)s(1)",
        ">>> from stats import %(name)s\n>>> g(x=1, %(shapes)s 3 %% 2)",
        ">>> %(set_up)s\n>>> print(a, b)",
        ">>> abs(%s)",
        ">>> frame.{method}()",
        ">>> import {{ package }}",
        ">>> $name(1)",
        ">>> ${name}_of(1)",
        ">>> import @PACKAGE@",
    ],
)
def test_a_placeholder_is_no_syntax_error(project, code):
    assert lint(documented(code)) == []
    project.write("sample.py", documented(code))
    assert [example["skip_cause"] for example in project.call("list").examples] == ["template"]


@pytest.mark.parametrize(
    "code",
    [
        ">>> print('%(name)s' % names",
        ">>> print {a}",
        ">>> %time f()",
        ">>> $ ls",
        ">>> %(name)s(1)\n>>> 1 +",
    ],
)
def test_a_syntax_error_beside_a_placeholder_is_one(code):
    assert len(marked(documented(code), "invalid-syntax")) == 1


def test_a_template_that_a_decorator_fills_in_runs_with_import_docs(project):
    fill = "def fill(g):\n    g.__doc__ %= {'name': 'abs'}\n    return g\n@fill\n"
    assert project.run(fill + documented(">>> %(name)s(-1)\n1"), "--import-docs").statuses == [
        "passed"
    ]


@pytest.mark.parametrize(
    ("code", "setup"),
    [
        (RANDOM + "  # may vary", ""),
        (RANDOM + "\n# random", ""),
        (RANDOM.replace("rand()", "rand()  # results may differ"), ""),
        (RANDOM, "from numpy.random import seed; seed(1)"),
        (
            ">>> from numpy import ones as r, random\n>>> random.rand()\n0.548",
            "import numpy.random as r; r.seed(1)",
        ),
    ],
)
def test_marked_or_seeded_output_is_not_reported(code, setup):
    assert marked(documented(code), "unseeded-random", setup=setup) == []


@pytest.mark.parametrize(
    ("conftest", "reported"),
    [
        ("import numpy as np\nnp.random.seed(0)\n", 0),
        (AUTOUSE + "def seeded():\n    numpy.random.seed(0)\n", 0),
        (
            AUTOUSE
            + "def first(other): pass\n@pytest.fixture\ndef other():\n    seed_everything(1)\n",
            0,
        ),
        ("def pytest_runtest_setup(item):\n    from numpy import random\n    random.seed(0)\n", 0),
        (AUTOUSE.replace("True", "False") + "def seeded():\n    numpy.random.seed(0)\n", 1),
        ("import random\nrandom.seed(0)\n", 1),
        ("import numpy\nnumpy.random.seed(None)\n", 1),
        ("def broken(:\n", 1),
    ],
)
def test_a_conftest_above_the_file_can_seed(project, conftest, reported):
    path = project.write("lib/sample.py", documented(RANDOM))
    project.write("tests/conftest.py", "import numpy\nnumpy.random.seed(0)\n")
    assert len(lint_files([path])) == 1
    project.write("conftest.py", conftest)  # The cache has to notice it.
    assert len(lint_files([path])) == reported


@pytest.mark.parametrize(
    ("body", "reported"),
    [
        ("monkeypatch.setattr(numpy.random, 'default_rng', print)", 0),
        ("fix()", 0),
        ("numpy.random.seed(0)", 1),
    ],
)
def test_a_conftest_can_replace_the_maker_of_generators(project, body, reported):
    project.write(
        "lib/__init__.py", "import numpy as np\ndef fix():\n    np.random.default_rng = print\n"
    )
    project.write(
        "lib/conftest.py", f"from lib import fix\n{AUTOUSE}def seeded(monkeypatch):\n    {body}\n"
    )
    path = project.write(
        "lib/sample.py", documented(RANDOM.replace("rand()", "default_rng().random()"))
    )
    assert len(lint_files([path])) == reported
