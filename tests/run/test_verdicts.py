"""The verdict on each kind of example, and the line that is blamed. `# <-` marks that line."""

import os
import sys
import traceback

import pytest

from doccheck import load_settings, run_examples
from doccheck.compare.tracebacks import CHAIN_LINKS
from support import FAILING, NEEDS_GPU, PASSING, documented, module_with

TRACEBACK = "Traceback (most recent call last):\n  ...\n"
CHAIN = (
    ">>> try:\n...     {}['port']\n... except KeyError:\n...     raise ValueError('no port')\n"
    f"{TRACEBACK}KeyError: 'port'\n<BLANKLINE>\n{CHAIN_LINKS[0]}\n<BLANKLINE>\n"
    f"{TRACEBACK}ValueError: no port"
)
CAUSE = (
    ">>> raise ValueError(2) from KeyError(1)\n"
    f"KeyError: 1\n<BLANKLINE>\n{CHAIN_LINKS[1]}\n<BLANKLINE>\n{TRACEBACK}ValueError: 2"
)
NO_UPER = f">>> ''.uper\n{TRACEBACK}AttributeError: 'str' object has no attribute 'uper'"


def blamed(example, old, new):
    """The example with one change, and with its first line marked."""
    assert old in example
    return example.replace(old, new).replace("\n", "  # <-\n", 1)


PASSES = {
    "chain": CHAIN,
    "cause that was never raised": CAUSE,
    "end of a chain": f">>> raise ValueError(2) from KeyError(1)\n{TRACEBACK}ValueError: 2",
    "error with its hint": f"{NO_UPER}. Did you mean: 'upper'?",
    "error without its hint": NO_UPER,
    "future before its await": (
        ">>> import asyncio\n>>> asyncio.run(asyncio.sleep(0))\n"
        ">>> both = asyncio.gather(asyncio.sleep(0, 'a'), asyncio.sleep(0, 'b'))\n"
        ">>> task = asyncio.create_task(asyncio.sleep(0, 'c'))\n"
        ">>> await both, await task\n(['a', 'b'], 'c')"
    ),
    "future that a helper makes": (
        ">>> import asyncio\n>>> def start():\n"
        "...     return asyncio.create_task(asyncio.sleep(0, 2)), asyncio.get_running_loop()\n"
        ">>> task, loop = start()\n>>> await task\n2"
    ),
    "value without the printed text": ">>> print('x') or 1\n1",
    "value": PASSING,
    "primary prompts throughout": ">>> while True:\n>>>     print('once')\n>>>     break\nonce",
    "comment at the margin of a body": ">>> def g():\n>>> # remark\n>>>     return 4\n>>> g()\n4",
    "printed text and a value": ">>> print('x') or 1\nx\n1",
    "printed text without the value": ">>> print('x') or 1\nx",
    "output of earlier statements": ">>> print(1)\n>>> print(2)\n1\n2",
    "output of the nearest statements": (
        ">>> print(0)\n>>> print(1)\n>>> print(2)\n>>> print(3)\n1\n2\n3"
    ),
    "output below a comment": ">>> 1 + 1\n>>> # which is\n2",
    "None spelt out": ">>> {}.get(1)\nNone",
    "underscore": ">>> 5\n>>> _ * 2\n10",
    "values in a loop": ">>> for i in 'ab':\n...     i\n'a'\n'b'",
    "await on one loop": (
        ">>> import asyncio\n>>> async def now(): return asyncio.get_running_loop()\n"
        ">>> a = await now()\n>>> a is await now()\nTrue"
    ),
    "future import": ">>> from __future__ import annotations\n>>> def g(x: Unknown): pass",
    "exception": f">>> [][0]\n{TRACEBACK}IndexError: list ...\n{PASSING}",
    "exception without detail": (
        f">>> [][0]  # doctest: +IGNORE_EXCEPTION_DETAIL\n{TRACEBACK}a.IndexError: other"
    ),
    "expected exit": f">>> raise SystemExit(2)\n{TRACEBACK}SystemExit: 2",
    "expected syntax error": f">>> 1 +\n{TRACEBACK}SyntaxError: ...",
    "output of C and of children": (
        ">>> import os\n>>> _ = os.write(1, b'a\\n'); _ = os.system('echo b')\na\nb"
    ),
    "standard error is not output": ">>> import sys; print('a', file=sys.stderr); print('b')\nb",
    "source of a function": (
        ">>> import inspect\n>>> def g(): return 'mark'\n"
        ">>> print(inspect.getsource(g))\ndef g(): return 'mark'"
    ),
    "broken repr that is not shown": ">>> class A:\n...     __repr__ = None\n>>> A()",
    "skipped output": ">>> print(3)\n>>> # doctest: +SKIP\n4",
    "ignored output": ">>> 3  # doctest: +IGNORE_WANT('varies')\n4",
    "inline requirement": f">>> missing  # doctest: +REQUIRES(env:GPU)\n{PASSING}",
    "skipped syntax error": f">>> a b c  # doctest: +SKIP\n{PASSING}",
    "process pool": (
        ">>> from multiprocessing import Pool\n"
        ">>> with Pool(1) as pool:\n...     pool.map(str, [1])\n['1']"
    ),
    "pickle of its own class": (
        ">>> import pickle\n>>> class A: pass\n>>> type(pickle.loads(pickle.dumps(A()))) is A\nTrue"
    ),
    "several statements on a line": ">>> a = 1; a; a + 1\n1\n2\n>>> b = 1\n... b\n1",
    "fork": ">>> import os\n>>> pid = os.fork()\n>>> os.waitpid(pid, 0)[1]\n0",
    "empty scratch folder": ">>> import os; os.listdir()\n[]\n>>> open('left', 'w').close()",
    "patched json and stdout": (
        ">>> import json, sys; json.dumps = None; sys.stdout.close()\n>>> 1\n1"
    ),
    "output below a comment after a gap": ">>> 3 + 4\n\n>>> # which is\n7",
    "output of a skipped statement": f"{PASSING}\n>>> print(3)  # doctest: +SKIP\n>>> # gives\n4",
    "text above a traceback": f">>> print('opening') or [][0]\nopening\n{TRACEBACK}IndexError: ...",
    "line in a syntax error": (
        f">>> n = 1\n>>> if n:\n... n = 2\n{TRACEBACK}IndentationError: expected an indented...1"
    ),
    "output through /dev/stdout": (
        ">>> import os\n"
        ">>> print('a'); _ = os.system('echo b > /dev/stdout')  # doctest: +REQUIRES(posix)\na\nb"
    ),
    "CRLF": (
        ">>> import os\n"
        ">>> _ = os.write(1, b'a\\r\\nb\\r\\n')  # doctest: -NORMALIZE_WHITESPACE\na\nb"
    ),
    "more output than a pipe holds": ">>> print('x' * 300_000, 1)\nxx... 1",
    "context across await": (
        ">>> import asyncio, contextvars\n"
        ">>> user = contextvars.ContextVar('user', default='guest')\n"
        ">>> async def log_in():\n...     await asyncio.sleep(0.001)\n"
        "...     return user.set('admin')\n"
        ">>> token = await log_in()\n>>> user.get()\n"
        "'admin'\n>>> user.reset(token); user.get()\n'guest'"
    ),
    "cancelled await": (
        ">>> import asyncio\n>>> async def stop():\n...     asyncio.current_task().cancel()\n"
        "...     await asyncio.sleep(9)\n>>> await stop()\n"
        f"{TRACEBACK}asyncio.exceptions.CancelledError"
    ),
    "pickle of a named tuple": (
        ">>> import collections, pickle\n>>> Size = collections.namedtuple('Size', 'w')\n"
        ">>> pickle.loads(pickle.dumps(Size(1)))\nSize(w=1)"
    ),
    "hints of its own class": (
        ">>> from typing import Optional, get_type_hints\n"
        ">>> class Node:\n...     parent: 'Optional[Node]'\n"
        ">>> get_type_hints(Node) == {'parent': Optional[Node]}, Node\n"
        "(True, <class 'sample.Node'>)\n"
        ">>> import sample; 'Optional' in vars(sample), hasattr(sample, 'Optional')\n(False, False)"
    ),
    "source of a class": (
        ">>> import inspect\n>>> class A: x = 1\n>>> class A: y = 1\n"
        ">>> inspect.getsource(A)\n'class A: y = 1\\n'"
    ),
    "pool with its own function": (
        ">>> from multiprocessing import Pool\n>>> def square(n): return n * n\n"
        ">>> with Pool(1) as pool:  # doctest: +REQUIRES(linux)\n...     pool.map(square, [3])\n[9]"
    ),
    "patched clock": (
        ">>> from unittest import mock\n"
        ">>> _ = mock.patch('time.monotonic', side_effect=[1.0]).start()\n"
        ">>> import time; time.monotonic()\n1.0"
    ),
}
FAILS = {
    "stale start of a chain": blamed(CHAIN, "KeyError: 'port'", "KeyError: 'host'"),
    "stale end of a chain": blamed(CHAIN, "ValueError: no port", "ValueError: no host"),
    "other link in a chain": blamed(CHAIN, *CHAIN_LINKS),
    "chain that has become shorter": blamed(CHAIN, "raise ValueError('no port')", "raise"),
    "chain that is suppressed": blamed(CHAIN, "('no port')", "('no port') from None"),
    "stale cause": blamed(CAUSE, "KeyError: 1", "KeyError: 3"),
    "hint that is a library's own": (
        f">>> raise ValueError('no')  # <-\n{TRACEBACK}ValueError: no. Did you mean: 'on'?"
    ),
    "earlier print for a value": ">>> print(4)\n>>> 5  # <-\n4",
    "print on the same line for a value": ">>> print(4); 5  # <-\n4",
    "last value of a loop for all": ">>> for n in (1, 2): n  # <-\n2",
    "output below a lone comment": ">>> x = 5\n\n>>> # x is now  # <-\n7",
    "output below a comment that follows output": f"{PASSING}\n>>> # and then  # <-\n7",
    "wrong text above a traceback": (
        f">>> print('opening') or [][0]  # <-\nclosing\n{TRACEBACK}IndexError: ..."
    ),
    "own exception named like a skip": (
        ">>> class SkipTest(Exception): pass\n>>> raise SkipTest  # <-"
    ),
    "output that a later write would replace": (
        ">>> import os\n>>> print('wrong')  # <-\nright\n"
        ">>> _ = os.system('echo right > /dev/stdout')"
    ),
    "mismatch before a skip": ">>> 1  # <-\n2\n>>> import unittest; raise unittest.SkipTest",
    "wrong value": ">>> 1\n1\n>>> 2  # <-\n3",
    "exception": ">>> def g(): raise KeyError\n>>> g(  # <-\n... )",
    "exception before the expected one": f">>> [][0]  # <-\n>>> 1\n{TRACEBACK}IndexError: ...",
    "other exception": f">>> [][0]  # <-\n{TRACEBACK}KeyError: 0",
    "no exception": f">>> 1  # <-\n{TRACEBACK}KeyError: 0",
    "exception with ignored output": ">>> [][0]  # doctest: +IGNORE_WANT  # <-\n1",
    "None after printing": ">>> print('a')  # <-\nNone",
    "clean exit": ">>> raise SystemExit(0)  # <-",
    "input": ">>> input()  # <-",
    "thread": (
        ">>> from threading import Thread\n"
        ">>> t = Thread(target=[].pop)\n>>> t.start(); t.join()  # <-"
    ),
    "comment that looks like an opt-out": ">>> # Script the model first\n>>> 1  # <-\n2",
    "after a skip has ended": (
        ">>> # doctest: +SKIP(':(')\n>>> missing\n>>> # doctest: -SKIP\n>>> 1  # <-\n2"
    ),
    "met requirements": (
        ">>> # doctest: +REQUIRES(module:json.decoder, cpython, env:PATH, env:PATH!=a)\n"
        ">>> 1  # <-\n2"
    ),
}
ERRORS = {
    "syntax": ">>> 1\n1\n>>> a b  # <-",
    "statement out of place": ">>> break  # <-",
    "prompt without its space": ">>>1  # <-",
    "blank line in a statement": ">>> def g():\n...     a = 1\n\n...     b = 2  # <-",
    "directive": ">>> # doctest: +SIKP  # <-\n>>> 1",
    "open bracket": ">>> (1,  # <-\n2",
}
CRASHES = {
    "hard exit": ">>> import os\n>>> os._exit(0)  # <-",
    "signal": ">>> import os\n>>> os.kill(os.getpid(), 9)  # <-",
    "exit with a copy left running": (
        ">>> import os, time\n>>> os._exit(1) if os.fork() else time.sleep(50)  # <-"
    ),
}
SKIPS = {
    "skip": f">>> # doctest: +SKIP('a), b')\n{FAILING}",
    "device": NEEDS_GPU + FAILING,
    "one of two requirements": f">>> # doctest: +REQUIRES(module:os, module:os_nowhere)\n{FAILING}",
    "flag": f">>> # doctest: +REQUIRES(--slow)\n{FAILING}",
    "opt-out": f">>> # DISABLE_DOCTEST\n{FAILING}",
    "only comments": ">>> # nothing",
    "known failure": ">>> import pytest\n>>> pytest.xfail('wrong here')\n>>> 1 / 0",
    "skips itself instead of raising": f">>> import pytest\n>>> pytest.skip()\n{TRACEBACK}KeyError",
    "skips itself": ">>> import unittest\n>>> raise unittest.SkipTest('not today')",
    "skips itself with pytest": ">>> import pytest\n>>> pytest.importorskip('os_nowhere')",
}
GROUPS = {"passed": PASSES, "failed": FAILS, "error": ERRORS, "crashed": CRASHES, "skipped": SKIPS}
CASES = [
    (status, name, example) for status, group in GROUPS.items() for name, example in group.items()
]
SOURCE = module_with(*(example for _, _, example in CASES))


@pytest.fixture(scope="module", params=["fork", "spawn"])
def outcomes(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("verdicts") / "sample.py"
    path.write_text(SOURCE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPU", "1")  # Devices are probed, so this must not count.
        settings = load_settings([path], isolation=request.param, device="cpu")
        return {outcome.example.id: outcome for outcome in run_examples([path], settings)}


@pytest.mark.parametrize(
    "number", range(len(CASES)), ids=[f"{status}: {name}" for status, name, _ in CASES]
)
def test_verdict(outcomes, number):
    if "os.fork" in CASES[number][2] and not hasattr(os, "fork"):
        pytest.skip("the example forks")
    outcome = outcomes[f"sample.f{number}:0"]
    assert outcome.status == CASES[number][0], outcome.reason
    assert bool(outcome.reason) == (outcome.status != "passed")
    if outcome.status.is_bad:
        assert "# <-" in SOURCE.split("\n")[outcome.failure.line - 1]


BROKEN = documented(f"{PASSING}\n{FAILING}")


@pytest.mark.parametrize(
    ("data", "line"),
    [
        (BROKEN.replace("    ", "\t").encode(), 7),
        (BROKEN.replace("        ", "\xa0" * 8).encode(), 7),
        (BROKEN.encode("utf-8-sig"), 7),
        (BROKEN.replace("\n", "\r\n").encode(), 7),
        (BROKEN.replace("\n", "\r").encode(), 7),
        (f"\f\n{BROKEN}".replace("Summary", "Form\ffeed").encode(), 8),
        (("# coding: cp1252\n" + BROKEN.replace("2 * 3\n", "len('€') * 6\n")).encode("cp1252"), 8),
        (BROKEN.replace('r"""Summary', '"""\\\n    Sum\\nmary').encode(), 8),
        ('é = "😀"; __doc__ = ("a\\n"\n  ">>> 1\\n"\n  "2")'.encode(), 2),
    ],
)
def test_files_as_people_save_them_keep_their_lines(project, data, line):
    [example] = project.run(data).examples
    assert (example["status"], example["failure_line"]) == ("failed", line)


@pytest.mark.parametrize(
    ("data", "place", "cause"),
    [
        (BROKEN + "def g(:\n", 10, "not valid Python 3."),
        (BROKEN + "lazy import json\n" + "x = 1 +* 2\n", None, "not valid Python 3."),
        ("import os\nimport nowhere_at_all\n" + BROKEN, 2, "No module named 'nowhere_at_all'"),
        ("raise SystemExit(0)\n" + BROKEN, 1, "SystemExit"),
        ("import os; os._exit(4)\n" + BROKEN, None, "exited with code 4"),
        (BROKEN.encode("utf-16"), 1, "UTF-16"),
        (bytes(range(256)), 1, "binary"),
        (BROKEN.replace("Summary", "Résumé").encode("latin-1"), 2, "0xe9 is not valid utf-8"),
        ("# coding: nonsense\n" + BROKEN, 1, "nonsense"),
        (BROKEN + "x = " + "(" * 500 + ")" * 500, 10, "nested"),
    ],
)
def test_a_file_that_cannot_be_used_is_an_error_with_its_cause(project, data, place, cause):
    result = project.run(data)
    assert (result.code, result.statuses) == (1, ["error"])
    assert cause in result.examples[0]["reason"]
    assert f"sample.py:{place or ''}" in result.out


def test_strict_drops_the_leniencies(project):
    lenient = (
        ">>> print(1)",
        ">>> 1",
        ">>> 'a'\na",
        ">>> 2 / 3\n0.6666",
        ">>> print(1)\n>>> 2\n2",
        ">>> print(1) or 2\n1",
    )
    source = module_with(*lenient, ">>> print(1)\n>>> 2\n1\n2", ">>> 1  # doctest: +IGNORE_WANT")
    assert project.run(source).statuses == ["passed"] * 8
    assert project.run(source, "--strict").statuses == ["failed"] * 6 + ["passed"] * 2


def test_time_outs(project):
    sleeps = ">>> import time\n>>> time.sleep({})"
    result = project.run(
        module_with(sleeps.format(50), ">>> # doctest: +TIMEOUT(30)\n" + sleeps.format(1)),
        "--timeout",
        0.5,
    )
    assert result.statuses == ["timeout", "passed"]
    assert result.examples[0]["failure_line"] == 6


def test_namespace_and_setup(project):
    source = "HIDDEN = 1\n" + module_with(">>> HIDDEN\n1", ">>> given\n2")
    assert project.run(source).statuses == ["passed", "failed"]
    assert project.run(
        "1 / 0\n" + source, "--namespace", "empty", "--setup", "given = 2"
    ).statuses == [
        "failed",
        "passed",
    ]
    broken = project.run(source, "--setup", "1 / 0")
    assert broken.statuses == ["error", "error"]
    assert broken.examples[0]["reason"].startswith("the setup failed: ZeroDivisionError")


def test_steps_are_counted(project):
    [example] = project.run(
        documented(f"{PASSING}\n>>> a  # doctest: +SKIP\n>>> b = 1\n{PASSING}")
    ).examples
    assert (example["line"], example["checked_outputs"], example["skipped_steps"]) == (5, 2, 1)


def test_pages_share_one_namespace_and_can_run_plain_fences(project):
    project.write(
        "page.md",
        "```python\na = 1\n```\n\n```pycon\n>>> b = 2\n```\nText.\n```pycon\n>>> a + b\n4\n```\n",
    )
    project.write(
        "page.rst", "Title\n~~~~~\n\n>>> c = 1\n\n.. code-block:: pycon\n\n   >>> c\n   1\n"
    )
    first = project.call("run")
    assert [(example["status"], example["reason"][:9]) for example in first.examples] == [
        ("skipped", "has no pr"),
        ("failed", "NameError"),
        ("passed", ""),
    ]
    project.configure("run-fences = true")
    [page] = project.call("run", "page.md").examples
    assert (page["line"], page["failure_line"], page["got"]) == (2, 10, "3\n")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="has no groups of exceptions")
def test_a_group_as_python_prints_it(project):
    code = "raise ExceptionGroup('form', [KeyError('age'), ExceptionGroup('in', [OSError(1)])])"
    with pytest.raises(Exception, match="form") as raised:
        exec(code)
    right = f">>> {code}\n" + "".join(traceback.format_exception(raised.value)).rstrip()
    short = f">>> {code}\n{TRACEBACK}ExceptionGroup: form (2 sub-exceptions)"
    stale = right.replace("| KeyError: 'age'", "| KeyError: 'name'")
    member = f">>> {code}\n{TRACEBACK}OSError: 1"
    result = project.run(module_with(right, short, stale, member))
    assert result.statuses == ["passed", "passed", "failed", "failed"]
    assert "KeyError: 'age'" in result.examples[2]["got"]


def test_a_repr_that_raises_fails_where_every_value_is_shown(project):
    source = "class Cart:\n    __repr__ = None\n" + documented(">>> Cart()")
    assert project.run(source, "--preset", "doctest").statuses == ["failed"]
