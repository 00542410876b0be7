"""`doccheck codemod`: whatever a transformer does to the code, all around it stays in place."""

import sys

import pytest

from support import documented

CODEMODS = '''
import libcst as cst
import libcst.matchers as m
from libcst.codemod import SkipFile, VisitorBasedCodemodCommand
from libcst.codemod.visitors import AddImportsVisitor
from libcst.metadata import FullyQualifiedNameProvider


class Rename(cst.CSTTransformer):
    def __init__(self, old="old", new="new"):
        self.old, self.new = old, new

    def leave_Name(self, old, new):
        return new.with_changes(value=self.new) if new.value == self.old else new


def calls(node, name):
    return bool(m.findall(node, m.Call(m.Name(name))))


class Lines(cst.CSTTransformer):
    """Does to a statement what the name of the function in it says."""

    def leave_SimpleStatementLine(self, old, new):
        if calls(new, "drop"):
            return cst.RemoveFromParent()
        if calls(new, "rebuild"):
            return cst.parse_statement("rebuilt(\\n    1,\\n)")
        if calls(new, "expand"):
            parts = ["a = expand(1)", "print(a)", "del a"]
            return cst.FlattenSentinel(map(cst.parse_statement, parts))
        if calls(new, "surround"):
            before, after = map(cst.parse_statement, ["before()", "after()"])
            return cst.FlattenSentinel([before, new, after])
        if calls(new, "split"):
            parts = [part.with_changes(semicolon=cst.MaybeSentinel.DEFAULT) for part in new.body]
            return cst.FlattenSentinel([new.with_changes(body=[part]) for part in parts])
        if calls(new, "wrap"):
            block = cst.IndentedBlock([new.with_changes(leading_lines=())])
            items = [cst.WithItem(cst.Name("lock"))]
            return cst.With(items, block, leading_lines=new.leading_lines)
        if calls(new, "join"):
            return new.with_changes(body=cst.parse_statement("joined(1)").body)
        if calls(new, "spoil"):
            return new.with_changes(body=[cst.Expr(cst.Name("class"))])
        if calls(new, "fail"):
            raise KeyError("no such key")
        return new

    def leave_Module(self, old, new):
        if calls(new, "first"):
            body = sorted(new.body, key=lambda line: not calls(line, "first"))
            return new.with_changes(body=body)
        return cst.parse_module(new.code.replace("text(", "afresh(")) if calls(new, "text") else new


class Imports(VisitorBasedCodemodCommand):
    @staticmethod
    def add_args(parser):
        parser.add_argument("--timeout", required=True, help="the module to import")

    def __init__(self, context, timeout):
        super().__init__(context)
        self.name = timeout

    def visit_Call(self, node):
        if calls(node, "skip"):
            raise SkipFile("asked to")
        if calls(node, "warn"):
            self.warn("look here")
        AddImportsVisitor.add_needed_import(self.context, self.name)


class Qualify(cst.CSTTransformer):
    METADATA_DEPENDENCIES = (FullyQualifiedNameProvider,)

    def leave_Call(self, old, new):
        [name] = self.get_metadata(FullyQualifiedNameProvider, old.func)
        return new.with_changes(args=[cst.Arg(cst.SimpleString(repr(name.name)))])


class Unwrap(cst.CSTTransformer):
    def leave_With(self, old, new):
        return cst.FlattenSentinel(new.body.body)
'''


@pytest.fixture
def codemod(project, monkeypatch):
    """Applies a codemod to one file, and gives its new text and the result."""
    monkeypatch.delitem(sys.modules, "mods", raising=False)
    project.write("mods.py", CODEMODS)

    def call(words, source, name="sample.py"):
        path = project.write(name, source)
        result = project.call("codemod", *words.split(), name)
        return path.read_bytes().decode(), result

    return call


CHANGED = {
    "one of two equal statements": (
        ">>> drop(1)\n>>> f()\n1\n>>> f()\n2",
        ">>> f()\n1\n>>> f()\n2",
    ),
    "a paragraph": (">>> f()\n\n>>> drop()\n\n>>> g()", ">>> f()\n\n>>> g()"),
    "its directive stays": (
        ">>> f()\n>>> # doctest: +SKIP\n>>> drop()\n>>> g()",
        ">>> f()\n>>> # doctest: +SKIP\n>>> g()",
    ),
    "built afresh": (
        ">>> f()\n\nProse.\n\n>>> rebuild()  # doctest: +ELLIPSIS\n1...",
        ">>> f()\n\nProse.\n\n>>> rebuilt(\n...     1,\n... )  # doctest: +ELLIPSIS\n1...",
    ),
    "expanded": (
        ">>> print(expand(1))\n1\n>>> g()",
        ">>> a = expand(1)\n>>> print(a)\n1\n>>> del a\n>>> g()",
    ),
    "surrounded": (
        ">>> f()\n1\n>>> surround()\n2",
        ">>> f()\n1\n>>> before()\n>>> surround()\n2\n>>> after()",
    ),
    "output below a comment": (
        ">>> surround()\n>>> # It gives:\n2\n>>> # Or:\n3",
        ">>> before()\n>>> surround()\n>>> # It gives:\n2\n>>> # Or:\n3\n>>> after()",
    ),
    "a directive at its end": (
        ">>> surround()\n... # doctest: +SKIP\n1",
        ">>> before()\n>>> surround()\n... # doctest: +SKIP\n1\n>>> after()",
    ),
    "a comment at its end": (
        ">>> f()  # Why\n...      # and how.\n>>> drop()",
        ">>> f()  # Why\n...      # and how.",
    ),
    "split": (">>> a = split(); a\n1", ">>> a = split()\n>>> a\n1"),
    "wrapped": (">>> # Why.\n>>> wrap()\n1", ">>> # Why.\n>>> with lock:\n...     wrap()\n1"),
    "joined": (">>> join(\n...     1,\n... )  # Why.\n1", ">>> joined(1)  # Why.\n1"),
    "within a block": (
        ">>> for n in m:\n...     surround()\n...\n...     drop()\n...\n1",
        ">>> for n in m:\n...     before()\n...     surround()\n...     after()\n...\n1",
    ),
    "moved": (
        ">>> f()\n1\n>>> g()\n2\n>>> first()\n3\n  4",
        ">>> first()\n3\n  4\n>>> f()\n1\n>>> g()\n2",
    ),
    "parsed anew": (
        ">>> # doctest: +SKIP\n>>> f()\n1\n\nProse.\n\n>>> text()\n2\n>>> f()\n3",
        ">>> # doctest: +SKIP\n>>> f()\n1\n\nProse.\n\n>>> afresh()\n2\n>>> f()\n3",
    ),
    "without prompts": ("import a\nsurround()", "import a\nbefore()\nsurround()\nafter()"),
}


@pytest.mark.parametrize(("old", "new"), CHANGED.values(), ids=CHANGED)
def test_each_statement_keeps_its_output(codemod, old, new):
    text, result = codemod("mods.Lines", documented(old))
    assert (text, result.code) == (documented(new), 0)


def test_a_directive_from_within_a_block_covers_no_more_than_before(codemod):
    old = ">>> with lock:\n...     # Why.\n...     # doctest: +SKIP\n...     f()\n1\n>>> g()"
    new = ">>> # Why.\n>>> f()  # doctest: +SKIP\n1\n>>> g()"
    assert codemod("mods.Unwrap", documented(old))[0] == documented(new)


def test_the_prompt_that_ended_a_block_goes_with_the_block(codemod):
    old = ">>> with lock:\n...     # Why.\n...     f()\n...\n1\n>>> with lock:\n...     g()\n..."
    new = ">>> # Why.\n>>> f()\n1\n>>> g()"
    assert codemod("mods.Unwrap", documented(old))[0] == documented(new)


def test_a_directive_that_is_commented_out_stays_a_comment(codemod):
    comment, call = "# g()  # doctest: +SKIP", "f()  # doctest: +ELLIPSIS"
    old = f">>> with lock:\n...     {comment}\n...     {call}\n1"
    assert codemod("mods.Unwrap", documented(old))[0] == documented(f">>> {comment}\n>>> {call}\n1")


@pytest.mark.parametrize("directive", ["SKIP", "REQUIRES(env:GPU)"])
def test_the_import_of_a_package_runs_whenever_its_users_do(codemod, directive):
    top = ">>> # doctest: +REQUIRES(module:lib)\n"
    part = f">>> # Why.\n>>> # doctest: +{directive}\n>>> f()\n>>> # doctest: -{directive}\n"
    words = "rename.RenameCommand --old_name lib.old --new_name lib.new"
    text, _ = codemod(words, "import lib as l\n" + documented(f"{top}{part}>>> l.old()"))
    assert text == "import lib as l\n" + documented(f"{top}>>> import lib\n{part}>>> lib.new()")


@pytest.mark.parametrize(
    ("example", "cause"),
    [
        (">>> f()\n>>> drop()\n1", "output of line 6 would lose its statement"),
        (">>> drop()", "no statement of the example would be left"),
        (">>> spoil()", "the result is not valid Python"),
        (">>> fail()", "KeyError at mods.py:47: 'no such key'"),
        (">>> f()\n\n.. code-block:: python\n\n    >>> drop()\n", "empty a block"),
    ],
)
def test_a_refusal_leaves_the_example_and_keeps_the_other_changes(codemod, example, cause):
    text, result = codemod("mods.Lines", documented(example) + documented(">>> join()", "g"))
    assert text == documented(example) + documented(">>> joined(1)", "g")
    [found] = result.report["diagnostics"]
    assert (result.code, found["line"]) == (1, 5) and cause in found["message"]


PAGES = {
    "a.md": "> - old\n>\n>   ```pycon\n>   >>> {}\n>   1\n>   ```\n\n"
    "```text\n>>> surround()\n```\n",
    "b.rst": "* Item::\r\n\r\n      >>> {}\r\n      1\r\n\r\nProse.\r\n",
    "c.py": 'def f():\n    """>>> {}\n    1\n    """\n',
}


@pytest.mark.parametrize(
    ("name", "prefix"), [("a.md", "\n>   "), ("b.rst", "\r\n      "), ("c.py", "\n    ")]
)
def test_new_lines_stay_in_their_container(codemod, name, prefix):
    text, _ = codemod("mods.Lines", PAGES[name].format(f"drop(){prefix}>>> surround()"), name)
    wanted = PAGES[name].format(f"before(){prefix}>>> surround()")
    assert text == wanted.replace(f"{prefix}1", f"{prefix}1{prefix}>>> after()")


def test_a_page_is_one_example_with_its_plain_fences(project, codemod):
    page = "```pycon\n>>> old()\n```\n\n```python\nif a:\n    old()\n```\n\n"
    page += "```pycon\n>>> old()\nold\n```\n"
    assert codemod("mods.Rename", page, "a.md")[0] == page.replace(">>> old", ">>> new")
    for setting in ('convert = "all"', "run-fences = true"):
        project.configure(setting)
        assert codemod("mods.Rename", page, "a.md")[0] == page.replace("old()", "new()")


def test_escapes_and_invalid_statements_stay(codemod):
    source = 'def f():\n    """\n    >>> old("\\\\n\\x41")\n    >>> old(= 1)\n'
    source += '    >>> old  # old\n    """\n'
    text, result = codemod("mods.Rename --new=é", source)
    assert text == source.replace('old("', 'é("').replace("old  #", "é  #")
    assert (
        result.code == 0
        and "sample.py:4: left as it is: Rename does not see this statement" in result.out
    )


@pytest.mark.parametrize(
    ("names", "old", "new"),
    [
        (
            "lib.old lib.new",
            ">>> from lib import old\n>>> old(1)\n1",
            ">>> from lib import new\n>>> new(1)\n1",
        ),
        (
            "lib.old lib.new",
            ">>> import lib\n>>> lib.old(1)\n1",
            ">>> import lib\n>>> lib.new(1)\n1",
        ),
        ("sample.old sample.new", ">>> old(1)\n1", ">>> new(1)\n1"),
        (
            "lib.old lib.new",
            ">>> import lib as l\n>>> l.old(1)\n1",
            ">>> import lib\n>>> lib.new(1)\n1",
        ),
        ("old new", ">>> old(1)\n1", ">>> new(1)\n1"),
        ("os.old os.new", ">>> os.old(1)\n1", ">>> os.new(1)\n1"),
        (
            "sample.old other.new",
            ">>> # doctest: +SKIP\n>>> old(1)",
            ">>> # doctest: +SKIP\n>>> from other import new\n>>> new(1)",
        ),
        ("sample.old sample.new", ">>> old = 1\n>>> old\n1", ">>> old = 1\n>>> old\n1"),
    ],
)
def test_libcst_renames_what_is_imported_or_given(codemod, names, old, new):
    words = "rename.RenameCommand --old_name {} --new_name {}".format(*names.split())
    text, result = codemod(words, "import os\n" + documented(old))
    assert (text, result.code) == ("import os\n" + documented(new), 0)


def test_a_command_gets_its_flags_and_its_context(codemod):
    source = documented(">>> # doctest: +SKIP\n>>> warn()") + documented(">>> skip()", "g")
    text, result = codemod("mods.Imports --timeout time", source)
    assert text == source.replace(">>> warn", ">>> import time\n        >>> warn")
    assert (
        result.code == 0
        and "says: look here" in result.out
        and "skips this example: asked to" in result.out
    )
    assert "'sample.g')" in codemod("mods.Qualify", documented(">>> g()"))[0]


def test_diff_writes_nothing_and_a_name_narrows(project, codemod):
    source = documented(">>> old") + documented(">>> old", "g")
    text, result = codemod("--diff mods.Rename", source)
    assert (text, result.code, result.out.count("\n+        >>> new\n")) == (source, 1, 2)
    project.call("codemod", "mods.Rename", "sample.py::g")
    assert (project.folder / "sample.py").read_text() == documented(">>> old") + documented(
        ">>> new", "g"
    )


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("Rename", "expected a codemod as module.Class"),
        ("absent.Rename", "no module absent"),
        ("mods.Renam", "did you mean 'Rename'?"),
        ("mods.calls", "is neither a libcst.CSTTransformer nor a libcst codemod"),
        ("broken.Rename", "cannot import broken: ModuleNotFoundError at broken.py:1"),
        ("mods.Imports", "required: --timeout"),
        ("mods.Rename --nwe a", "unknown flag --nwe"),
        ("rename.RenameCommand --old_name a:b --new_name c", "should not contain any colons"),
    ],
)
def test_bad_usage_is_named(project, codemod, words, message):
    project.write("broken.py", "import absent\n")
    text, result = codemod(words, documented(">>> old"))
    assert (text, result.code) == (documented(">>> old"), 2) and message in result.err


def test_the_comment_that_ends_a_block_without_prompts_outlives_the_last_statement(codemod):
    page = ".. testcode::\n\n    f()\n    drop()\n\n    # A closing remark.\n"
    text, result = codemod("mods.Lines", page, "page.rst")
    assert (text, result.code) == (page.replace("    drop()\n", ""), 0)
