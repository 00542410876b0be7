"""No rewrite may harm a file."""

import codecs
import os
import signal
import subprocess
import sys

import pytest

from doccheck.collect.files import collect_file
from doccheck.config import Settings
from doccheck.fix.draft import Draft, Keep
from doccheck.formats import Search
from doccheck.model import Edit, Finding, Fix, Span
from lint_support import format_draft
from support import COMMAND, PASSING, documented

OLD, NEW = (
    documented(".. code-block:: python\n" + code) for code in ("    a = 'é'", "\n    >>> a = 'é'")
)
posix_only = pytest.mark.skipif(
    os.name != "posix", reason="needs POSIX permissions, links and limits"
)

SAVED_AS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "mixed line ends": lambda text: (
        b"import os\n" + text.replace("\n", "\r\n").encode() + b"x = 1\n"
    ),
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
    "form feed": lambda text: f"\f{text}\f\n".encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("saved", SAVED_AS.values(), ids=SAVED_AS)
def test_the_way_a_file_is_saved_survives(formatted, saved):
    assert formatted(saved(OLD)) == saved(NEW)


@posix_only
def test_permissions_and_symlinks_survive(project):
    real = project.write("elsewhere/real.py", OLD)
    real.chmod(0o751)
    link = project.folder / "link.py"
    link.symlink_to(real)
    assert project.call("format", "link.py").code == 0
    assert (link.is_symlink(), real.stat().st_mode & 0o777, real.read_bytes()) == (
        True,
        0o751,
        NEW.encode(),
    )


def test_a_read_only_file_is_left(project):
    locked, other = project.write("a.py", OLD), project.write("b.py", OLD)
    locked.chmod(0o444)
    result = project.call("format")
    assert (result.code, locked.read_bytes(), other.read_bytes()) == (1, OLD.encode(), NEW.encode())
    assert "a.py:5: file not rewritten: the file is read-only" in result.out


def test_a_file_that_changes_meanwhile_is_left(project):
    example = ">>> with open({!r}, 'a') as file: n = file.write('#')\n>>> 1\n2"
    source = documented(example.format(str(project.folder / "sample.py")))
    path = project.write("sample.py", source)
    result = project.call("run", "--update")
    assert (result.code, result.statuses, path.read_text()) == (1, ["failed"], source + "###")
    assert "changed on disk" in result.out


def test_bytes_that_would_not_come_back_keep_a_file_as_it_is(project):
    data = b"# coding: cp932\n# \x87\x90\n" + documented("f()").encode()
    path = project.write("sample.py", data)
    assert "would change bytes" in project.call("format").out
    assert path.read_bytes() == data


@posix_only
def test_a_full_disk_leaves_the_old_file_and_nothing_else(project):
    import resource

    def allow_only_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    padding = "#" * 10_000
    large, small = project.write("a.py", OLD + padding), project.write("b.py", OLD)
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [*COMMAND, "format"],
        capture_output=True,
        text=True,
        preexec_fn=allow_only_small_files,
        env=environment,
    )
    assert (done.returncode, done.stderr) == (1, "")
    assert "a.py:5: file not rewritten: File too large" in done.stdout
    assert (large.read_bytes(), small.read_bytes()) == ((OLD + padding).encode(), NEW.encode())
    assert sorted(os.listdir()) == ["a.py", "b.py"]


@posix_only
@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize(
    "number", [signal.SIGINT, getattr(signal, "SIGKILL", None)], ids=["SIGINT", "SIGKILL"]
)
def test_killed_while_writing_the_second_file(project, call, number):
    files = [project.write(name, OLD) for name in ("a.py", "b.py", "c.py")]
    script = f"""
import os, signal, sys
from doccheck.cli import main
signal.signal(signal.SIGINT, signal.default_int_handler)
real, calls = os.{call}, []
def fatal(*arguments):
    calls.append(arguments)
    if len(calls) == 2:
        signal.raise_signal({int(number)})
    real(*arguments)
os.{call} = fatal
sys.exit(main(["format"]))
"""
    code = subprocess.run([sys.executable, "-c", script], capture_output=True).returncode
    assert code == (130 if number == signal.SIGINT else -number)
    assert [file.read_bytes().decode() for file in files] == [NEW, OLD, OLD]
    assert number != signal.SIGINT or len(os.listdir()) == 3
    assert "2 files reformatted, 1 file unchanged" in project.call("format").out


def fix(source, old, new, *, safe=True):
    start = source.index(old)
    return Fix((Edit(Span(start, start + len(old)), new),), safe)


def applied(parsed, *fixes):
    findings = [Finding(fix.edits[0].span, "", fix=fix) for fix in fixes]
    return Draft.of(parsed).apply(findings, Settings(), Keep.CODE | Keep.OUTPUT, Keep.NOTHING)


SOURCE = (
    documented(PASSING) + documented(">>> 7", "g") + 'LIMIT = 10\nMESSAGE = "an Example\\n>>> 9"\n'
)


@pytest.mark.parametrize(
    ("old", "new", "safe", "cause"),
    [
        ("10", "11", False, "outside its docstrings"),
        (">>> 9", ">>> 8", False, "outside its docstrings"),
        ("Summary.", '"""; a = r"""', False, "outside its docstrings"),
        ("Summary.", '"""', False, "break the file"),
        ("2 * 3", "3 * 2", True, "code of an example"),
        ("6", "5", True, "expected output"),
    ],
)
def test_a_harmful_fix_is_refused_and_the_others_are_applied(project, old, new, safe, cause):
    parsed = collect_file(project.write("sample.py", SOURCE), Settings(), Search.MARKUP)
    harmful, harmless = fix(SOURCE, old, new, safe=safe), fix(SOURCE, ">>> 7", ">>> 7  # seven")
    result, refused = applied(parsed, harmful, harmless)
    assert [(fix, cause in why.reason) for fix, why in refused.items()] == [(harmful, True)]
    assert result.parsed.source.text == SOURCE.replace(">>> 7", ">>> 7  # seven")


def test_an_unsafe_fix_may_change_an_example_and_the_first_of_two_that_overlap_wins(project):
    parsed = collect_file(project.write("sample.py", SOURCE), Settings(), Search.MARKUP)
    fixes = [fix(SOURCE, "* 3", "+ 4", safe=False), fix(SOURCE, "2 *", "9 -", safe=False)]
    assert applied(parsed, *fixes)[0].parsed.source.text == SOURCE.replace("2 * 3", "2 + 4")


LONG = {
    "list": lambda count: ["a = [", *["    1,"] * count, "]"],
    "body": lambda count: ["def f():", *["    a = 1", "", "# b"] * (count // 3), "    return a"],
    "string": lambda count: ["a = '''", *["b"] * count, "'''"],
    "adjacent strings": lambda count: ["a = (", *["    'b'"] * count, ")"],
}


@pytest.mark.parametrize("prompt", ["", ">>> "], ids=["plain", "prompted"])
@pytest.mark.parametrize("statement", LONG.values(), ids=LONG)
def test_work_grows_linearly_with_a_statement(project, statement, prompt):
    def calls(count):
        code = "".join(f"    {prompt}{line}\n" for line in statement(count))
        path = project.write("sample.py", documented(f".. code-block:: python\n\n{code}"))
        parsed, total = collect_file(path, Settings(), Search.MARKUP), 0

        def count_call(*_):
            nonlocal total
            total += 1

        format_draft(
            collect_file(project.write("warm.py", OLD), Settings(), Search.MARKUP), Settings()
        )
        sys.setprofile(count_call)
        try:
            draft = format_draft(parsed, Settings())
        finally:
            sys.setprofile(None)
        assert (
            [len(example.steps) for example in draft.parsed.examples] == [1]
            and draft.made
            and not draft.left
        )
        return total

    assert calls(240) < 4.4 * calls(60)


@pytest.mark.parametrize("link", ["'b'", "or b"])
def test_a_chain_of_8000_lines(project, link):
    project.configure('convert = "all"')
    lines = ["f('a'", *[link] * 8000, ")"]
    path = project.write("sample.py", documented("\n".join(lines)))
    assert subprocess.run([*COMMAND, "format"], capture_output=True).returncode == 0
    assert path.read_text() == documented(">>> " + "\n... ".join(lines))


def test_a_module_name_does_not_lead_into_an_installed_package(project, monkeypatch):
    path = project.write("env/site-packages/library.py", OLD)
    monkeypatch.syspath_prepend(path.parent)
    for words in (["format"], ["migrate"], ["run", "--update"]):
        result = project.call(*words, "library")
        assert (result.code, "library is installed at" in result.err) == (2, True)
    assert (project.call("format", "--check", "library").code, path.read_bytes()) == (
        1,
        OLD.encode(),
    )
    assert (project.call("format", path).code, path.read_bytes()) == (0, NEW.encode())


def test_many_files_are_shared_between_processes(project):
    paths = [
        project.write(f"m{number:02}.py", OLD + documented("import os\nprint 1"))
        for number in range(24)
    ]
    project.configure("jobs = 3")
    lines = project.start("format").communicate()[0].splitlines()
    assert [line.partition(":")[0] for line in lines if ":14: left" in line] == [
        path.name for path in paths
    ]
    assert all(path.read_bytes().startswith(NEW.encode()) for path in paths)
