"""`migrate --unsafe-fixes`. Each table is one file and one call, which saves time."""

import random

import pytest

from rewrite_support import assert_left, rewritten
from support import NEEDS_GPU, documented

np = pytest.importorskip("numpy")

UNSAFE = ("migrate", "--unsafe-fixes")
NUMPY, RANDOM = ">>> import numpy as np\n", ">>> import random\n"
SEEDED = RANDOM + ">>> random.seed(0)\n"
DRAW, DRAWS = random.Random(0).random(), np.random.RandomState(0).rand(2)

CHANGED = {
    "beside": ("n = len('abc')  # 3", ">>> n = len('abc')\n>>> print(n)\n3"),
    "below, after a remark": (
        "a = sorted([2, 1])  # in order\n# [1,\n#  2]\n# Next.\nint()",
        ">>> a = sorted([2, 1])  # in order\n>>> print(a)\n[1, 2]\n>>> # Next.\n>>> int()",
    ),
    "below a blank line": (
        "a = abs(1)\n\n# 1\n\nint()",
        ">>> a = abs(1)\n>>> print(a)\n1\n\n>>> int()",
    ),
    "labelled": (
        "a = abs(-1j)\nb = complex(a)\n# a: 1\n# b.imag is 0",
        ">>> a = abs(-1j)\n>>> b = complex(a)\n>>> print(a)\n1.0\n>>> print(b.imag)\n0.0",
    ),
    "shapes": (
        NUMPY + ">>> a, b = np.eye(2), np.eye(3)\n>>> # a shape: [2, 2]\n>>> # b.shape (3, 3)\n"
        ">>> c = b[:2]  # [2, 3]",
        NUMPY + ">>> a, b = np.eye(2), np.eye(3)\n>>> print(a.shape)\n(2, 2)\n"
        ">>> print(b.shape)\n(3, 3)\n>>> c = b[:2]\n>>> print(c.shape)\n(2, 3)",
    ),
    "shapes on one line": (
        NUMPY + ">>> a, b = np.eye(2), np.eye(3)\n>>> # a shape: [2, 2], b.shape [3, 3]",
        NUMPY + ">>> a, b = np.eye(2), np.eye(3)\n>>> print(a.shape)\n(2, 2)\n"
        ">>> print(b.shape)\n(3, 3)",
    ),
    "two targets": (
        "a, b = divmod(7, 2)  # (3, 1)",
        ">>> a, b = divmod(7, 2)\n>>> print(a)\n3\n>>> print(b)\n1",
    ),
    "changed in place": (
        "a = list('b')\na.clear()\n# a = []",
        ">>> a = list('b')\n>>> a.clear()\n>>> print(a)\n[]",
    ),
    "printed already": ("a = abs(-2)  # 2\nprint(a)", ">>> a = abs(-2)\n>>> print(a)\n2"),
    "in a block": (
        "with memoryview(b'a') as m:\n    a = len(m)  # 1",
        ">>> with memoryview(b'a') as m:\n...     a = len(m)\n>>> print(a)\n1",
    ),
    "random comment": (
        RANDOM + ">>> print(random.random())  # 0.12",
        f"{SEEDED}>>> print(random.random())\n{DRAW}",
    ),
    "random output": (RANDOM + ">>> random.random()\n0.12", f"{SEEDED}>>> random.random()\n{DRAW}"),
    "recorded with the seed": (
        f"{RANDOM}>>> random.random()\n{DRAW:.5f}",
        f"{SEEDED}>>> random.random()\n{DRAW:.5f}",
    ),
    "the name is taken": (
        ">>> from random import random\n>>> a = random()",
        ">>> from random import random\n>>> from random import seed\n"
        f">>> seed(0)\n>>> a = random()\n>>> print(a)\n{DRAW}",
    ),
    "import and seed": (
        "# Draw.\nx = np.random.rand(2)\n# [0.1 0.2]",
        f"{NUMPY}>>> np.random.seed(0)\n>>> # Draw.\n"
        f">>> x = np.random.rand(2)\n>>> print(x)\n{DRAWS}",
    ),
    "its own generator": (
        NUMPY + ">>> print(np.random.default_rng().random())",
        f"{NUMPY}>>> print(np.random.default_rng(0).random())\n{np.random.default_rng(0).random()}",
    ),
    "a shape may be random too": (
        NUMPY + ">>> x = np.random.rand(9, 9)",
        NUMPY + ">>> np.random.seed(0)\n>>> x = np.random.rand(9, 9)\n>>> print(x.shape)\n(9, 9)",
    ),
    "last result": (
        ">>> a = 2\n>>> b = a * 3  # scaled",
        ">>> a = 2\n>>> b = a * 3  # scaled\n>>> print(b)\n6",
    ),
    "last expression": (">>> abs(-1)\n>>> abs(-2)", ">>> abs(-1)\n>>> abs(-2)\n2"),
    "renamed": (">>> import math\n>>> math.root(4)\n2.0", ">>> import math\n>>> math.sqrt(4)\n2.0"),
}
UNCHANGED = {
    "a remark": ">>> n = 3  # three heads",
    "another choice": ">>> size = 3\n>>> # size = 5",
    "about the next": ">>> a = abs(1)\n\n>>> # a = 2\n>>> a = abs(2)\n>>> assert a",
    "a form that is not read": ">>> a = [abs(1)]  # [1] is all that it holds\n>>> assert a",
    "a number with a remark": ">>> print(1 + 1)  # 3, in cents",
    "a function": ">>> a = getattr(str, 'upper')",
    "an object": ">>> a = object()",
    "a path": ">>> import os\n>>> a = os.path.abspath(os.__file__)",
    "given further down": ">>> print([1])\n\n[1]",
    "too long": ">>> print(*range(99), sep='\\n')",
}
BANS = """
banned-api."math.root" = { replacement = "math.sqrt" }
banned-api."math.exp" = { replacement = "math.log" }
"""


def test_code_is_changed_and_a_second_call_has_nothing_to_do(project):
    project.configure(BANS)
    cases = CHANGED | {name: (example, example) for name, example in UNCHANGED.items()}
    examples, result = rewritten(project, cases, *UNSAFE)
    assert examples == {name: wanted for name, (_, wanted) in cases.items()}
    assert (result.code, set(result.statuses)) == (0, {"passed"})
    assert "(6 without a result, 3 unfit to record, 2 not understood)" in result.out
    again = project.call(*UNSAFE, "sample.py")
    assert "1 file unchanged" in again.out
    assert [(entry["line"], entry["checked_outputs"]) for entry in result.examples] == [
        (entry["line"], entry["checked_outputs"]) for entry in again.examples
    ]


def test_what_cannot_be_kept_is_undone_and_listed(project):
    project.configure(BANS)
    once = f"open({str(project.folder / 'runs')!r}, 'a+').tell()"
    cases = {
        "contradicted": (">>> a = 2 + 2\n>>> # 5", "`a` is 4"),
        "another shape": (RANDOM + ">>> a = [random.random()]  # [0.1, 0.2]", "`a` is [0."),
        "seeded by its author": (
            SEEDED + ">>> print(random.random())  # 0.12",
            "the run shows 0.84",
        ),
        "no seed helps": (
            ">>> import time\n>>> a = 1 + time.perf_counter() / 1e12  # 1.0",
            "differs from run to run",
        ),
        "wrong rename": (
            ">>> import math\n>>> math.exp(0)\n1.0",
            "undone, because the example then does not pass",
        ),
        "fails further on": (">>> a = abs(1)  # 1\n>>> a\n2", "does not pass: output differs"),
        "raises further on": (">>> a = abs(1)  # 1\n>>> a / 0", "does not pass: ZeroDivisionError"),
        "no GPU": (
            NEEDS_GPU + ">>> import torch\n>>> torch.ones(1)",
            "did not run (requires env:GPU)",
        ),
        "skipped": (
            ">>> abs(1)\n1\n>>> math.root(4)  # doctest: +SKIP",
            "did not run (SKIP)",
            "did not run (SKIP)",
        ),
        "passes only once": (
            f">>> assert math.pi and {once} < 1; _ = {once[:-7]}.write('a')",
            "AssertionError",
        ),
    }
    assert_left(project, cases, *UNSAFE, "--device", "cpu")


def test_output_that_varies_late_leaves_the_other_changes(project):
    runs = project.write("runs", "")
    start = f">>> with open({str(runs)!r}, 'a') as file: _ = file.write('a'); run = file.tell()\n"
    late = ">>> b = int(run > 3)  # 0"
    cases = {
        "late": (
            f"{start}>>> a = abs(-1)  # 1\n{late}",
            f"{start}>>> a = abs(-1)\n>>> print(a)\n1\n{late}",
        )
    }
    examples, result = rewritten(project, cases, *UNSAFE)
    assert examples == {"late": cases["late"][1]}
    assert "(1 varying)" in result.out


def test_a_coin_gets_a_seed(project):
    """One in 1,024 falls as the seeded one does in all ten runs, and is left as contradicted."""
    old = RANDOM + ">>> a = random.random() < 0.5  # True"
    new = f"{SEEDED}>>> a = random.random() < 0.5\n>>> print(a)\nFalse"
    examples, result = rewritten(project, dict.fromkeys(range(4), (old,)), *UNSAFE)
    texts = [*examples.values()]
    assert texts.count(new) >= 3 and {*texts} <= {old, new}
    assert result.out.count("`a` is False") == texts.count(old)
    assert set(result.statuses) == {"passed"}


def rigged_coin(project, *, slow_run):
    """Gives `heads`, which is true only in the twelfth run, and never under the seed."""
    runs = project.write("runs", "")
    return (
        f">>> with open({str(runs)!r}, 'a') as file: _ = file.write('a'); run = file.tell()\n"
        f">>> time.sleep(1.3 if run == {slow_run} else 0)\n"
        f">>> heads = random.random() != {DRAW} and run == 12\n"
    )


def test_a_coin_that_turns_in_the_last_run_gets_a_seed_though_one_run_was_slow(project):
    start, coin = ">>> import random, time\n", rigged_coin(project, slow_run=1)
    examples, _ = rewritten(project, {"coin": (f"{start}{coin}>>> # heads: True",)}, *UNSAFE)
    assert examples["coin"] == f"{start}>>> random.seed(0)\n{coin}>>> print(heads)\nFalse"


def test_a_coin_that_turns_in_the_last_run_is_not_recorded_though_one_run_was_slow(project):
    old = f">>> import random, time\n{rigged_coin(project, slow_run=2)}>>> heads\nTrue"
    assert_left(project, {"coin": (old, "differs from run to run")}, "run", "--update")


@pytest.mark.parametrize(
    ("imports", "draw"),
    [
        ("import os", "os.urandom(1)"),
        ("import uuid", "uuid.uuid4()"),
        ("from secrets import token_hex", "token_hex()"),
        ("from numpy.random import default_rng", "default_rng(None).random()"),
        ("import importlib", "importlib.import_module('numpy.random').rand()"),
    ],
)
def test_a_coin_from_the_system_that_turns_in_the_last_run_is_not_recorded(project, imports, draw):
    coin = rigged_coin(project, slow_run=None).replace("random.random()", draw)
    old = f">>> import time\n>>> {imports}\n{coin}>>> heads\nTrue"
    assert_left(project, {"coin": (old, "differs from run to run")}, "run", "--update")


def test_plain_migrate_lists_what_it_would_take_code_to_check(project):
    cases = {
        name: (f">>> a = sorted([2, 1])  # {name}", "try `--unsafe-fixes`")
        for name in ("[1, 2]", "shape: [2]")
    }
    assert_left(project, cases, "migrate")


@pytest.mark.parametrize("name", ["sample.py", "page.md"])
def test_a_framework_gets_its_device_and_a_silent_seed(project, monkeypatch, name):
    project.write(
        "site/torch.py",
        "import os, random, types\n"
        "cuda = types.SimpleNamespace(is_available=lambda: True, device_count=lambda: 1,"
        " get_device_name=str, is_initialized=bool)\n"
        "source, set_default_device = random.Random(), lambda name: None\n"
        "getattr(os, 'register_at_fork', dict)(after_in_child=source.seed)\n"
        "def rand(): return source.random()\n"
        "def manual_seed(seed): source.seed(seed); return source\n"
        "get_rng_state = lambda: types.SimpleNamespace(tolist=source.getstate)\n",
    )
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "site"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    project.configure('frameworks = ["torch"]')
    start = NEEDS_GPU + ">>> import torch\n"
    wanted = ">>> _ = torch.manual_seed(0)\n>>> torch.set_default_device('cuda')\n"
    wanted += f">>> a = torch.rand()\n>>> print(a)\n{DRAW}"
    spell = (
        documented
        if name == "sample.py"
        else lambda text: "".join(f"> {line}\n" for line in f"```pycon\n{text}\n```".split("\n"))
    )
    path = project.write(name, spell(start + ">>> a = torch.rand()  # 0.5"))
    assert project.call(*UNSAFE, "--strict", name).code == 0
    assert path.read_text() == spell(start + wanted)


def test_strict_update_minds_seeds_comments_and_chance(project):
    seed = ">>> def seed(n): return object()\n>>> seed(0)\n"
    cases = {
        "generator": (seed + ">>> print(1)\n2", seed + ">>> print(1)\n1"),
        "agreeing comment": (">>> print([1.0])\n>>> # [1]", ">>> print([1.0])\n[1.0]"),
        "contradicted comment": (">>> print(2)  # 3",) * 2,
        "varies above": (RANDOM + ">>> print(1 + random.random() / 1e9)\n>>> print(1)\n2",) * 2,
        **{
            f"coin {number}": (RANDOM + ">>> print(random.randrange(4))",) * 2
            for number in range(8)
        },
    }
    examples, result = rewritten(project, cases, "run", "--update", "--strict")
    assert examples == {name: wanted for name, (_, wanted) in cases.items()}
    assert "write `_ = ` before the call" in result.out and "the run shows 2" in result.out
