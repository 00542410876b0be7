"""`migrate` and `run --update`. Each table is one file and one call, which saves time."""

import pytest

from doccheck.config import Settings
from doccheck.fix.migrate import values_agree
from rewrite_support import assert_left, rewritten
from support import FAILING, NEEDS_GPU, documented, module_with

RANDOM = ">>> import random\n"
TENSOR = "Tensor(shape=[2], dtype=float32, place=Place(cpu), stop_gradient=True,\n       [1., 2.])"
SHOW_TENSOR = f">>> print({TENSOR!r})"


MIGRATED = {
    "abridged": (f"{SHOW_TENSOR}\n>>> # [1, 2]", f"{SHOW_TENSOR}\n{TENSOR}"),
    "from a GPU": (
        f"{SHOW_TENSOR}\n>>> # Tensor(shape=[2], place=CUDAPlace(0),\n>>> #   [1., 2.])",
        f"{SHOW_TENSOR}\n{TENSOR}",
    ),
    "expression": ("a = abs(-3)\na  # 3", ">>> a = abs(-3)\n>>> a\n3"),
    "trailing and below": (
        "print([[1], [2]])  # [[1],\n                   #  [2]]",
        ">>> print([[1], [2]])\n[[1], [2]]",
    ),
    "labelled": (
        "a = list(range(2))\nprint(a)\n# a = [0, 1]",
        ">>> a = list(range(2))\n>>> print(a)\n[0, 1]",
    ),
    "label on its own line": ("print(7)\n# Output:\n# 7", ">>> print(7)\n7"),
    "arrow": ("len('ab')  # => 2", ">>> len('ab')\n2"),
    "printed label": ("print('n =', 2)\n# n = 2", ">>> print('n =', 2)\nn = 2"),
    "text": (
        "print('all done')\n# all done\n# Go on.\nprint()",
        ">>> print('all done')\nall done\n>>> # Go on.\n>>> print()",
    ),
    "after a gap": (
        "print(7)\n\n# 7\n\n# Next.\nint()",
        ">>> print(7)\n7\n\n>>> # Next.\n>>> int()",
    ),
    "remark beside": ("print(7)  # the sum\n# 7", ">>> print(7)  # the sum\n7"),
    "loop": (
        "for n in (1, 2):\n    print(n)\n# 1\n# 2",
        ">>> for n in (1, 2):\n...     print(n)\n1\n2",
    ),
    "within a block": (
        "if int:\n    print(1)  # 1\n    print(2)\n    # 2",
        ">>> if int:\n...     print(1)\n...     print(2)\n1\n2",
    ),
    "two prints": ("print(1)\nprint(2)\n# 1\n# 2", ">>> print(1)\n>>> print(2)\n1\n2"),
    "remark above": ("print(7)\n# Careful:\n# 7", ">>> print(7)\n7\n>>> # Careful:"),
    "remark": ("print(7)\n# Seven is prime.", ">>> print(7)\n>>> # Seven is prime."),
}


def test_migrate_writes_real_output(project):
    examples, result = rewritten(project, MIGRATED, "migrate")
    assert examples == {name: wanted for name, (_, wanted) in MIGRATED.items()}
    assert (result.code, set(result.statuses)) == (0, {"passed"})
    ran = project.call("run", "sample.py")
    assert [(entry["line"], entry["checked_outputs"]) for entry in result.examples] == [
        (entry["line"], entry["checked_outputs"]) for entry in ran.examples
    ]


def test_migrate_lists_the_comments_that_it_leaves(project):
    cases = {
        "contradicted": (">>> print([1, 2])\n>>> # [1, 3]", "the run shows [1, 2]"),
        "partly true": (">>> print(1)\n>>> # 1\n>>> # 2", "the run shows 1"),
        "GPU": (NEEDS_GPU + ">>> print(1)  # 1", "did not run (requires env:GPU)"),
        "raises": (">>> print(1 / 0)  # 1", "raises ZeroDivisionError"),
        "shows nothing": (">>> out = list((1, 2))\n>>> # out = [1, 2]", "shows nothing"),
        "random": (
            RANDOM + ">>> print(1 + random.random() / 1e6)  # 1.0",
            "differs from run to run",
        ),
    }
    assert_left(project, cases, "migrate", "--device", "cpu")


UPDATED = {
    "longer": (
        ">>> print('a\\n\\n  b')\nx\n>>> 1\n2",
        ">>> print('a\\n\\n  b')\na\n<BLANKLINE>\n  b\n>>> 1\n1",
    ),
    "shorter": (">>> 5\n1\n2\n\nSome prose.", ">>> 5\n5\n\nSome prose."),
    "gone": (">>> a = 5\n5", ">>> a = 5"),
    "several statements": (">>> print(1)\n>>> print(2)\n1\n3", ">>> print(1)\n>>> print(2)\n1\n2"),
    "below a comment": (">>> print(1)\n>>> # so:\n3", ">>> print(1)\n>>> # so:\n1"),
    "address": (">>> object()\n1", ">>> object()\n<object object at 0x...>"),
    "no longer raises": (">>> 5\nTraceback (most recent call last):\nKeyError: 5", ">>> 5\n5"),
    "near enough": (">>> 2 / 3\n0.6667", ">>> 2 / 3\n0.6667"),
    "ignored": (">>> 1  # doctest: +IGNORE_WANT\n2", ">>> 1  # doctest: +IGNORE_WANT\n2"),
    "never expected": (">>> print(1)", ">>> print(1)"),
    "not formatted": (">>> if 1:\n>>>     print(1)\n2", ">>> if 1:\n>>>     print(1)\n1"),
}


def test_a_remark_about_none_is_no_output(project):
    remarks = (">>> {}.get('k')  # Returns None", ">>> a = {}.get('k')  # => None")
    path = project.write("sample.py", module_with(*remarks))
    assert (project.call("lint").code, project.call("migrate").code) == (0, 0)
    assert path.read_text() == module_with(*remarks)
    project.write("sample.py", documented(">>> print({}.get('k'))  # None"))
    assert project.call("lint").code == 1


def test_update_rewrites_stale_output(project):
    examples, result = rewritten(project, UPDATED, "run", "--update")
    assert examples == {name: wanted for name, (_, wanted) in UPDATED.items()}
    assert (result.code, set(result.statuses)) == (0, {"passed"})


def test_update_lists_what_it_refuses(project, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "1")
    cases = {
        "random": (RANDOM + ">>> random.random()\n2", "differs from run to run"),
        "hash seed": (">>> hash('a')\n2", "differs from run to run"),
        "exception": (">>> int('a')\n2", "raises ValueError"),
        "other exception": (
            ">>> int('a')\nTraceback (most recent call last):\nKeyError: 1",
            "raises ValueError",
        ),
        "prose": (">>> a = 1\nNow we can go on.", "may hold prose"),
        "prose below a value": (">>> 1\n2\nNow we can go on.", "may hold prose"),
        "reads as a prompt": (">>> print('>' * 3, 'a')\n2", "change the code"),
        "ends the string": (">>> print(chr(34) * 3)\n2", "would end this raw string"),
        "control character": (">>> print(chr(7))\n2", "is not printable"),
    }
    assert_left(project, cases, "run", "--update")


def test_a_refusal_keeps_the_other_changes_and_the_lines_true(project):
    example = RANDOM + ">>> print(*'ab', sep='\\n')\n{}\n>>> random.random()\n2"
    path = project.write(
        "sample.py", documented(example.format("x")) + documented(">>> 1 / 0", "g")
    )
    result = project.call("run", "--update")
    assert path.read_text() == documented(example.format("a\nb")) + documented(">>> 1 / 0", "g")
    assert [entry["line"] for entry in result.report["diagnostics"]] == [10]
    assert [entry["failure_line"] for entry in result.examples] == [9, 16]


def test_update_escapes_for_each_kind_of_literal(project):
    code = ">>> print(*map(chr, (92, 123, 37, 8364, 34)), sep='')"
    source = (
        '# coding: latin-1\ndef f():\n    """\\\n    Do.\n\n    CODE\n    old"""\n'
        'def g():\n    "CODE\\n" "old\\n"\n'
        'def h(): pass\nh.__doc__ = f"""{f.__name__}\n\nCODE\nold\n"""\n'
        'def k(): pass\nk.__doc__ = """%s\n\nCODE\nold\n""" % "Do."\n'
    )
    path = project.write("sample.py", source.replace("CODE", code).replace("\n", "\r\n"))
    assert project.call("run", "--update").statuses == ["passed"] * 4
    namespace = {}
    exec(path.read_bytes(), namespace)
    assert [namespace[name].__doc__.split()[-1] for name in "fghk"] == ['\\{%€"'] * 4
    assert path.read_bytes().count(b"\n") == path.read_bytes().count(b"\r\n")


def test_strict_update_adds_what_was_never_expected(project):
    path = project.write("sample.py", documented(">>> print(1)\n>>> 2\n3\n>>> 4"))
    assert project.call("run", "--update", "--strict").code == 0
    assert path.read_text() == documented(">>> print(1)\n>>> 2\n1\n2\n>>> 4\n4")


def test_pages_are_updated_and_migrated(project):
    markdown = project.write("a.md", "- Item\n\n  ```pycon\n  >>> '\\\\'\n  old\n  ```\n")
    rst = project.write("b.rst", "Text::\n\n    >>> print(1)  # 1\n\nMore.")
    assert project.call("run", "--update").code == project.call("migrate").code == 0
    assert markdown.read_text() == "- Item\n\n  ```pycon\n  >>> '\\\\'\n  '\\\\'\n  ```\n"
    assert rst.read_text() == "Text::\n\n    >>> print(1)\n    1\n\nMore."


def test_a_fence_that_runs_without_prompts_keeps_its_comment(project):
    project.configure("run-fences = true")
    page = project.write("a.md", "```python\nprint(1)  # 1\n```\n")
    assert "a.md:2: left as it is" in project.call("migrate").out
    assert page.read_text() == "```python\nprint(1)  # 1\n```\n"


@pytest.mark.parametrize(
    ("words", "example", "added"),
    [(["run", "--update"], FAILING, "8"), (["migrate"], "print(2 * 4)  # 8", "8")],
)
def test_diff_writes_nothing(project, words, example, added):
    path = project.write("sample.py", documented(example))
    result = project.call(*words, "--diff")
    assert (result.code, path.read_text()) == (1, documented(example))
    assert result.out.startswith("--- a/sample.py\n") and f"\n+        {added}\n" in result.out


@pytest.mark.parametrize(
    ("comment", "output", "agree"),
    [
        (
            "[[1 2]\n[3 4]]",
            "tensor([[1., 2.],\n [3., 4.]], device='cuda:0', grad_fn=<AddBackward0>)",
            True,
        ),
        ("[2L, 3L]", "torch.Size([2, 3])", True),
        ("[10.]", "Tensor(shape=[], dtype=float32, 10.)", True),
        ("0.6+0.8j, 1j", "[(0.60000002+0.80000001j), (0.+1.j)]", True),
        ("[inf., -inf, nan]", "[inf, -inf, nan]", True),
        ("[0, 1, ..., 4]", "[0, 1, 2, 3, 4]", True),
        ("0.67", "0.6666", True),
        ("True", "np.True_", True),
        ("()", "paddle.Size([])", True),
        ("'a b'", "a b", True),
        ("[1, 2, 3, 4]", "[[1, 2], [3, 4]]", False),
        ("[1, 2]", "[1, 2, 3]", False),
        ("[0, 1, ..., 5]", "[0, 1, 2, 3, 4]", False),
        ("0.5", "0.54", False),
        ("0.00", "0.006", False),
        ("1e-07", "9e-07", False),
        ("1000000", "1000001", False),
        ("-1", "1", False),
        ("inf", "-inf", False),
        ("1", "True", False),
        ("'1.10'", "'1.1'", False),
        ("shape=[2] n=1", "shape=[3] n=1", False),
        ("...", "1", False),
        ("", "[]", False),
    ],
)
def test_agreement(comment, output, agree):
    assert values_agree(comment, output, Settings()) is agree
