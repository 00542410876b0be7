"""What the rewrite loop guarantees, whichever proposer feeds it."""

import random
import subprocess
import sys

import pytest

from doccheck.commands import updating
from doccheck.fix.update import with_wildcards
from doccheck.model import CannotEditError
from rewrite_support import assert_left, rewritten
from support import NEEDS_GPU, documented, module_with

UPDATE, UNSAFE = ("run", "--update"), ("migrate", "--unsafe-fixes")
SECRET = "made-up-7f3a91c2e5"
IMPORTS = ">>> import datetime, getpass, os, pathlib, platform, socket\n"
IMPORTS += ">>> import sqlite3, subprocess, sys, time\n"
VARIES = "differs from run to run"
NOT_FOR_EVERYONE = {
    "datetime.date.today().ctime()": VARIES,
    "datetime.datetime.now(datetime.timezone.utc).year": VARIES,
    "time.strftime('%B')": VARIES,
    "datetime.datetime.fromtimestamp(0).hour": VARIES,
    "pathlib.Path.home().name": "the output",
    "getpass.getuser()": "the output",
    "os.environ.get('SHOP_PIN', '0')": VARIES,
    "os.getenv('SHOP_KEY', 'demo')[:4]": VARIES,
    "len(os.environ['SHOP_KEY'])": "KeyError: 'SHOP_KEY' for another reader",
    "os.environ['SHOP_KEY']": "holds the value of $SHOP_KEY",
    "socket.gethostname()": "the output holds",
    "subprocess.getoutput('echo $SHOP_KEY')[2:11].upper()": "holds a part of $SHOP_KEY",
    "platform.python_version()": "version of Python",
    "sys.version_info[:3]": "version of Python",
    "*sqlite3.connect('').execute('select current_date'),": "today's date",
    "__file__": "the output holds",
    "os.__file__": "the output holds",
}


@pytest.fixture
def secret(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", SECRET)
    monkeypatch.setenv("SHOP_PIN", "4711")


@pytest.mark.usefixtures("secret")
def test_update_writes_only_what_another_reader_would_see(project):
    cases = {code: (f"{IMPORTS}>>> {code}\n-1", why) for code, why in NOT_FOR_EVERYONE.items()}
    cases["raises"] = (f"{IMPORTS}>>> int(os.environ['SHOP_KEY'])\n1", "'$SHOP_KEY'")
    result = assert_left(project, cases, *UPDATE)
    assert SECRET not in result.out + result.err + str(result.report)


@pytest.mark.usefixtures("secret")
def test_migrate_writes_only_what_another_reader_would_see(project):
    examples = [f"{IMPORTS}>>> print({code})" for code in NOT_FOR_EVERYONE]
    examples.append(f"{IMPORTS}>>> key = os.environ.get('SHOP_KEY')  # 'demo'")
    path = project.write("sample.py", module_with(*examples))
    result = project.call(*UNSAFE)
    assert path.read_text() == module_with(*examples)
    assert result.out.count("left as it is: ") == len(examples) and SECRET not in result.out


@pytest.mark.usefixtures("secret")
def test_what_all_readers_share_is_written(project):
    project.configure('env = { SHOP_NAME = "corner-shop" }')
    shown = {
        "os.environ['SHOP_NAME']": "'corner-shop'",
        "len(os.environ['SHOP_PIN'])  # doctest: +REQUIRES(env:SHOP_PIN)": "4",
        "os.environ.setdefault('SHOP_OWN', 'x') + os.environ['SHOP_OWN']": "'xx'",
        "subprocess.call([sys.executable, '-c', ''], env=os.environ.copy())": "0",
        "datetime.datetime(2020, 1, 2)": "datetime.datetime(2020, 1, 2, 0, 0)",
        "'/'.join(['', 'nowhere', 'shop'])": "'/nowhere/shop'",
    }
    cases = {code: (f"{IMPORTS}>>> {code}\n-1",) for code in shown}
    examples, result = rewritten(project, cases, *UPDATE)
    assert examples == {code: f"{IMPORTS}>>> {code}\n{text}" for code, text in shown.items()}
    assert result.code == 0


@pytest.mark.usefixtures("secret")
@pytest.mark.parametrize("words", [UPDATE, UNSAFE], ids=" ".join)
def test_what_a_shared_import_has_read_is_neither_written_nor_repeated(project, words):
    module = "import os\nKEY, PIN = os.getenv('SHOP_KEY', 'demo'), os.getenv('SHOP_PIN', '0')\n"
    examples = [">>> KEY[:4]\n'demo'", ">>> PIN\n'0'", ">>> print(PIN)", ">>> print(KEY[:3])"]
    source = module + module_with(*examples, ">>> print(KEY[:7])  # 'demo'")
    path = project.write("sample.py", source)
    assert SECRET[:7] not in project.call(*words).out
    assert path.read_text() == source


@pytest.mark.usefixtures("secret")
def test_the_report_of_an_interrupted_call_holds_no_secret(project, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(updating, "stale_skips", interrupt)
    result = project.run(documented(f"{IMPORTS}>>> os.environ['SHOP_KEY']\n''"), "--audit-skips")
    assert (result.code, result.statuses) == (130, ["failed"])
    assert SECRET not in result.out + result.err + str(result.report)


def test_the_order_of_two_strings_is_tried_with_more_hash_seeds(project):
    log = project.write("seeds", "")
    note = f">>> with open({str(log)!r}, 'a') as file: print(hash('a'), file=file)\n"
    assert project.run(documented(f"{note}>>> sorted({{'a', 'b'}})\n[]"), "--update").code == 0
    assert len(set(log.read_text().split())) >= 7


def test_a_remark_behind_an_arrow_and_a_tail_that_doctest_does_not_read_stay(project):
    project.configure('run-fences = true\nflags = ["+DOCTEST_CMP"]')
    pages = {
        "arrow.md": "```python\nprint(1)\n#> 2 (in cents)\n```\n",
        "tail.md": "```pycon\n>>> print('pear 4\\n\\n[2 rows]')\npear 3\n\n[1 rows]\n```\n",
    }
    paths = {name: project.write(name, page) for name, page in pages.items()}
    assert project.call(*UPDATE).out.count("left as it is: ") == 2
    assert {name: path.read_text() for name, path in paths.items()} == pages


def test_a_skip_that_another_reader_needs_is_not_stale(project, monkeypatch):
    monkeypatch.setenv("SHOP_PIN", "4711")
    example = ">>> import os\n>>> len(os.environ['SHOP_PIN'])  # doctest: +SKIP\n4"
    assert project.run(documented(example), "--audit-skips").code == 0


def test_update_keeps_what_the_author_wrote(project):
    authored = "it may hold prose, a remark or code"
    cases = {
        "remark": (">>> 4 * 2\n7  # in cents", authored),
        "remark in words": (">>> [1, 2, 3, 4]\n[1, 2, 3, 5] in cents", authored),
        "remark on a longer value": (">>> [1, 2, 3, 4]\n[1, 2, 3] in cents", authored),
        "remark on a row": (">>> print('[[1],\\n [2]]')\n[[1],\n [3]]  <- the sum", authored),
        "second #": (">>> print('Item #2')\nItem #1  # the first", authored),
        "comment": (">>> side = 3\n# Now square it.\n>>> side\n3", authored),
        "code, and what it leads to": (">>> side = 3\nside = 4\n>>> side\n4", authored),
        "call": (">>> side = 3\nprint(side)\n3", authored),
        "wildcard": (">>> 5\n[0, ..., 9]", "its `...` has no clear place"),
        "tail": (">>> print('a 1\\n\\n[2 rows]')\na 0\n\n[1 rows]", "may go on below the blank"),
        "after a GPU": (
            ">>> n = 8\n>>> n = 64  # doctest: +REQUIRES(env:GPU)\n>>> n\n64",
            "a statement above it did not run (requires env:GPU)",
        ),
        "only dots": (">>> print('...')\n1", "would match anything"),
        "in a branch": (">>> if 0:\n...     print(1)\n1", "the code that shows it did not run"),
        "after a SKIP": (">>> n = 8\n>>> n = 64  # doctest: +SKIP\n>>> n\n64", "not run (SKIP)"),
    }
    assert_left(project, cases, *UPDATE, "--device", "cpu")


def test_output_above_a_statement_that_did_not_run_is_updated(project):
    example = f">>> import time\n>>> [time.time(), 2]\n[..., {{}}]\n{NEEDS_GPU}>>> 3\n4"
    project.run(documented(example.format(1)), "--update", "--device", "cpu")
    assert (project.folder / "sample.py").read_text() == documented(example.format(2))


@pytest.mark.parametrize(
    ("old", "real", "new"),
    [
        ("0.333...", "0.6666666", "0.666..."),
        ("[0, 1, ..., 9]", "[0, 1, 2, 3, 10]", "[0, 1, ..., 10]"),
        ("a\n...\nend 1", "a\nb\nc\nend 2", "a\n...\nend 2"),
        ("{'a': '...', 'b': 'old'}", "{'a': 'x, y', 'b': 'new'}", "{'a': '...', 'b': 'new'}"),
        ("<A object at 0x...>", "5", "5"),
        ("[0, ..., 9]", "array([[0, ..., 7]])", "array([[0, ..., 7]])"),
        ("{'a': '...'}", "{'a': 'x', 'b': 2}", None),
    ],
)
def test_wildcards_survive_or_the_place_is_refused(old, real, new):
    if new is None:
        with pytest.raises(CannotEditError):
            with_wildcards(old, real)
    else:
        assert with_wildcards(old, real) == new


def test_every_form_of_output_is_replaced_whole(project):
    project.configure("run-fences = true")
    pages = {
        "fence.md": "```pycon\n>>> print('pear 4\\n\\n[4 rows]')\npear {0}\n\n[{0} rows]\n```\n",
        "arrow.md": "```python\ndef f():\n    print(4)\n    #> {0}\nf()\nprint(4)\n#> {0}\n```\n",
        "sphinx.rst": ".. testcode::\n\n   print('4\\n\\nsome pears')\n\n.. testoutput::\n\n"
        "   {0}\n\n   some pears\n\nProse.\n",
    }
    paths = {name: project.write(name, page.format(3)) for name, page in pages.items()}
    assert project.call(*UPDATE).code == 0
    assert {name: path.read_text() for name, path in paths.items()} == {
        name: page.format(4) for name, page in pages.items()
    }


def test_in_a_fence_any_text_but_a_sentence_is_output(project):
    page = "```pycon\n>>> print('Fruit\\n\\npear 4')\n{}\n```\n"
    table = project.write("table.md", page.format("Vegetables\n\nApple 3\n\nPlum 5"))
    remark = project.write("remark.md", page.format("Fruit\n\nNow we go on."))
    assert project.call(*UPDATE).statuses == ["failed", "passed"]
    assert table.read_text() == page.format("Fruit\n\npear 4")
    assert remark.read_text() == page.format("Fruit\n\nNow we go on.")


# Each is a statement with its real and a stale output. "{}" takes a mark that has to survive.
STATEMENTS = [
    ("6 * 7", "42", "41"),
    ("print('total:', 4)", "total: 4", "total: 5"),
    ("print([1, 2], [3], sep='\\n')", "[1, 2]\n[3]", "[1, 3]\n[4]\n[5]"),
    ("dict(a=1, b='c')", "{'a': 1, 'b': 'c'}", "{'a': 2, 'b': '...'}"),
    ("out = sorted([2, 1])", "", "[1, 2]"),
    ("random.random()", "0.5", "0.25"),
]
PLAIN = [""] * 8
BESIDE_CODE = [*PLAIN, "  # {}", "  # doctest: +SKIP  # {}", "  # [1, 2] is {}", "  # 42  # {}"]
BEHIND_OUTPUT = [*PLAIN, "  # {}", " ({})", "  <- {}"]
BELOW = [*PLAIN, "\n>>> # {}", "\n>>> # 42\n>>> # {}", "\n>>> # [1, 2]\n>>> # {}:", "\n>>> {} = 1"]
READ_AS_OUTPUT = [
    "\n# {}",
    "\n{} = 3",
    "\nprint({})",
    "\nimport {}",
    "\nThis is about {}.",
    "\n:param {}: a number",
    "\n\nNow we see {} here.\n",
    "\n\n{}.run()\n",
]


def generated_example(choose, marks):
    """Every other one passes, because only then is its code changed or a SKIP in it tried."""
    parts, passes = [">>> import random"], choose([True, False])
    for _ in range(3):
        code, real, stale = choose(STATEMENTS[:-1] if passes else STATEMENTS)
        output = choose([real, "", ""] if passes else [real, stale, stale, ""])
        behind = choose(BEHIND_OUTPUT) if output and not passes else ""
        around = [choose(BESIDE_CODE), behind, choose(BELOW if passes else BELOW + READ_AS_OUTPUT)]
        if not output and real and choose([True, False]):
            around[2] = "".join(f"\n>>> # {line}" for line in real.split("\n")) + around[2]
        for at, text in enumerate(around):
            if "{}" in text:
                marks.append(f"mark_{len(marks)}_")
                around[at] = text.replace("{}", marks[-1])
        parts.append(f">>> {code}{around[0]}" + (output and f"\n{output}") + "".join(around[1:]))
    return "\n".join(parts)


@pytest.mark.parametrize(
    "words", [UPDATE, (*UPDATE, "--strict"), UNSAFE, (*UPDATE, "--audit-skips")], ids=" ".join
)
def test_no_rewrite_drops_a_comment_a_line_of_code_or_prose(project, words):
    choose, marks = random.Random(len(words[-1])).choice, []
    examples = [generated_example(choose, marks) for _ in range(40)]
    paths = [project.write("sample.py", module_with(*examples[::2]))]
    for number, example in enumerate(examples[1::2]):
        paths.append(project.write(f"page{number}.md", f"```pycon\n{example}\n```\n"))
    texts = {path: path.read_text() for path in paths}
    project.call(*words)
    before, after = "".join(texts.values()), "".join(path.read_text() for path in paths)
    assert after != before
    assert [mark for mark in marks if mark not in after] == []
    assert [code for code, _, _ in STATEMENTS if after.count(code) < before.count(code)] == []


@pytest.mark.parametrize(
    ("words", "code", "executions"),
    [(UPDATE, "1\n2", 3), (("migrate",), "print(1)  # 1", 3), (UNSAFE, "a = math.e  # 2.72", 6)],
)
def test_how_often_an_example_runs(project, words, code, executions):
    log = project.write("runs", "")
    count = f">>> with open({str(log)!r}, 'a') as file: _ = file.write('x')\n"
    project.write("sample.py", documented(f"{count}>>> {code}"))
    assert project.call(*words).code == 0
    assert len(log.read_text()) == executions


def test_a_diff_is_the_patch_for_the_rewrite(project):
    page = "".join(
        f"Text\n\n```pycon\n>>> print('a\\nb\\n{n % 3}')\na\nb\n1\n```\n" for n in range(9)
    )
    module = module_with(
        *[">>> a = 1\n1", ">>> print(1, 2, sep='\\n')\n1", ">>> 1\n1"] * 3
    ).rstrip()
    paths = [project.write("a page.md", page), project.write("sample.py", module)]
    patch = subprocess.run(
        [sys.executable, "-m", "doccheck", *UPDATE, "--diff"], capture_output=True
    ).stdout
    assert b"\n-a\n" not in patch
    subprocess.run(["git", "apply"], input=patch, check=True)
    patched = [path.read_bytes() for path in paths]
    project.write("a page.md", page)
    project.write("sample.py", module)
    assert project.call(*UPDATE).code == 0
    assert patched == [path.read_bytes() for path in paths]
