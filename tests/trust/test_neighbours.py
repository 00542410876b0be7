"""An example gets the same verdict forked, spawned, in a shard and alone."""

import random

import pytest

from support import documented, linux_only, module_with

pytestmark = linux_only

LAZY = {
    "lazy/__init__.py": "",
    "lazy/plain.py": "import colorsys\nif __name__ == '__main__':\n    print('as a program')",
    "lazy/reads.py": "import os\nMODE = os.environ.get('MODE', 'usual')",
    "lazy/writes.py": "import os\nos.environ['LOADED'] = '1'",
    "lazy/warns.py": "import warnings\nwarnings.warn('old', DeprecationWarning)",
}
MODULES = (
    "",
    "from pathlib import Path\nDATA = Path('data').resolve()",
    "import os, tempfile\nDATA = os.path.join(tempfile.mkdtemp(), 'data')",
    (
        "import os\nDATA = os.environ['PWD'] + '/data'\n"
        "os.environ['MODE'] = 'module'\nimport lazy.reads"
    ),
)
# Some of these fail, and some pass under only some of the modules above.
EXAMPLES = (
    ">>> import os; os.mkdir(DATA)",
    ">>> import os; os.path.exists(DATA)\nTrue",
    ">>> import os; os.path.dirname(DATA) == os.getcwd()\nTrue",
    ">>> import lazy.plain, lazy.reads, lazy.warns, lazy.writes, os\n>>> os.environ['LOADED']\n'1'",
    ">>> import os; os.environ['LOADED']\n'1'",
    ">>> import lazy; lazy.plain",
    ">>> import lazy.reads; lazy.reads.MODE\n'usual'",
    (
        ">>> import os; getattr(os, 'environ').update(MODE='own')\n"
        ">>> import lazy.reads; lazy.reads.MODE\n'own'"
    ),
    ">>> import warnings\n>>> with warnings.catch_warnings(record=True) as seen:\n"
    "...     warnings.simplefilter('always'); import lazy.warns\n>>> len(seen)\n1",
    ">>> import warnings; warnings.simplefilter('error')\n>>> import lazy.warns",
    ">>> import runpy; _ = runpy.run_module('lazy.plain', run_name='__main__')\nas a program",
    ">>> import sys; sys.modules['colorsys'] = None\n>>> import lazy.plain",
)
IMPORTS_ALL = EXAMPLES[3]


@pytest.fixture
def lazy(project):
    for name, text in LAZY.items():
        project.write(name, text)


@pytest.mark.usefixtures("lazy")
@pytest.mark.parametrize("preload", ["[]", '["lazy.plain", "lazy.reads"]'])
def test_generated_suites_get_the_same_verdicts_in_every_mode(project, preload):
    project.configure(f"preload = {preload}")
    draw = random.Random(3)
    for number, module in enumerate(MODULES):
        examples = [IMPORTS_ALL, *draw.sample(EXAMPLES, 5 if number else len(EXAMPLES))]
        project.write(f"m{number}.py", f"{module}\n{module_with(*examples)}")
    spawned = project.call("run", "--isolation", "spawn").verdicts
    assert set(spawned.values()) == {"passed", "failed"}
    for jobs in (1, 3):
        assert project.call("run", "-j", jobs).verdicts == spawned
    assert (
        project.call("run", "--shard", "1/2").verdicts
        | project.call("run", "--shard", "2/2").verdicts
        == spawned
    )
    for name in draw.sample(sorted(spawned), 3):
        assert project.call("run", name).verdicts == {name: spawned[name]}


@pytest.mark.usefixtures("lazy")
def test_a_variable_from_the_setup_reaches_a_module_that_others_have_imported(project):
    source = module_with(*[">>> import lazy.reads; lazy.reads.MODE\n'set up'"] * 8)
    assert set(
        project.run(source, "--setup", "import os; os.environ['MODE'] = 'set up'", "-j", 1).statuses
    ) == {"passed"}


@pytest.mark.parametrize("isolation", ["fork", "spawn", "shared"])
def test_every_isolation_gives_the_same_verdicts(project, isolation):
    """None of these can pass with a neighbour's help, which shared workers would allow."""
    examples = {
        ">>> STATE.append(1); STATE\n[1]": "passed",
        ">>> STATE.append(2); STATE\n[2]": "passed",
        ">>> open('made', 'x').close()": "passed",
        ">>> open('made')": "failed",
        ">>> 1\n2": "failed",
        ">>> import os; os._exit(1)": "crashed",
        ">>> import unittest; raise unittest.SkipTest": "skipped",
        ">>> while True: pass  # doctest: +TIMEOUT(0.1)": "timeout",
        ">>> return": "error",
    }
    result = project.run("STATE = []\n" + module_with(*examples), "--isolation", isolation, "-j", 1)
    assert result.statuses == list(examples.values())


def test_no_statement_runs_twice_whatever_the_neighbours_import(project):
    log = project.folder / "log"
    last = f">>> print(file=open({str(log)!r}, 'a'))\n>>> import os; os.environ['A'] = '1'\n"
    source = module_with(*[">>> import asyncio"] * 8, f"{last}>>> import asyncio")
    assert project.run(source, "-j", 1).statuses == ["passed"] * 9
    assert log.read_text() == "\n"


@pytest.mark.parametrize("folder", ["os.getcwd()", "tempfile.gettempdir()"])
def test_a_path_that_an_installed_package_took_carries_nothing_to_a_neighbour(project, folder):
    project.write("site-packages/store.py", f"import os, tempfile\nDATA = {folder} + '/data'")
    project.configure(f"env = {{ PYTHONPATH = '{project.folder / 'site-packages'}' }}")
    pair = (">>> os.mkdir(DATA)", ">>> os.path.exists(DATA)\nTrue")
    result = project.run("import os\nfrom store import DATA\n" + module_with(*pair * 2), "-j", 1)
    assert result.statuses == ["passed", "failed"] * 2


def test_a_module_that_took_its_folder_is_imported_once_for_each_job(project):
    log = project.folder / "imports"
    module = (
        f"import os\nopen({str(log)!r}, 'a').write('.')\n"
        f"HERE = os.getcwd()\nopen('made', 'w').write('a')\n"
    )
    example = ">>> HERE == os.getcwd(), os.listdir(), open('made').read()\n(True, ['made'], 'a')\n"
    example += (
        ">>> _ = open('made', 'w').write('b'); os.mkdir('more'); import time; time.sleep(0.02)"
    )
    assert project.run(module + module_with(*[example] * 12), "-j", 2).statuses == ["passed"] * 12
    assert len(log.read_text()) <= 2


@pytest.mark.parametrize(
    ("module", "example"),
    [
        ("import mmap\ncell = mmap.mmap(-1, 1)", ">>> cell[0]\n0\n>>> cell[0] = 1"),
        (
            "import subprocess\nchild = subprocess.Popen(['sleep', '90'])",
            ">>> child.kill(); child.wait()\n-9",
        ),
        ("import os\nos.mkdir('in'); os.chdir('in')", ">>> os.path.basename(os.getcwd())\n'in'"),
    ],
)
def test_forks_share_no_memory_child_or_folder_from_an_import(project, module, example):
    assert (
        project.run(f"{module}\n{module_with(example, example, example)}", "-j", 1).statuses
        == ["passed"] * 3
    )


@pytest.mark.parametrize(
    ("library", "seed", "draw"),
    [
        ("random", "source.setstate(source.Random(7).getstate())", "random()"),
        ("numpy.random", "source.set_state(source.RandomState(7).get_state())", "random()"),
        ("torch", "source.manual_seed(2 ** 50)", "rand(1).item()"),
    ],
)
def test_any_way_of_seeding_on_import_holds_for_each_example(project, library, seed, draw):
    pytest.importorskip(library)
    module = f"import {library} as source\n{seed}\nFIRST = source.{draw}\n{seed}\n"
    example = f">>> source.{draw} == FIRST\nTrue"
    assert (
        project.run(module + documented(example) + documented(example, "g")).statuses
        == ["passed"] * 2
    )
