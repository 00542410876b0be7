import subprocess
import sys
import textwrap

import pytest

from support import PASSING, documented

# A block that uses undefined names gets no prompts.
NAMES = "a = b = c = d = None"
DIRECTIVE = ".. code-block:: python\n\n"


def block(code):
    return DIRECTIVE + textwrap.indent(code, "    ")


CONVERTED = {
    "brackets": (
        "n = max(\n    3,\n\n    4,\n)\nn",
        ">>> n = max(\n...     3,\n...\n...     4,\n... )\n>>> n",
    ),
    "blank line between statements": ("import os\n\nos.sep", ">>> import os\n\n>>> os.sep"),
    "decorators": ("@a\n@b(\n1)\nclass C: pass", ">>> @a\n... @b(\n... 1)\n... class C: pass"),
    "clauses": (
        "if a:\n  b()\n\nelif c:\n  pass\nd()",
        ">>> if a:\n...   b()\n...\n... elif c:\n...   pass\n>>> d()",
    ),
    "one-line clauses": ("try: a()\nfinally: b()", ">>> try: a()\n... finally: b()"),
    "semicolons": ("a = 1; b = 2", ">>> a = 1; b = 2"),
    "backslash": ("a = 1 + \\\n    2", ">>> a = 1 + \\\n...     2"),
    "string": ("s = '''a \n\n# b\nelse:'''", ">>> s = '''a \n...\n... # b\n... else:'''"),
    "comments": (
        "# one\nfor a in b:\n    # two\n    c()\n    # three\n# four",
        ">>> # one\n>>> for a in b:\n...     # two\n...     c()\n...     # three\n>>> # four",
    ),
    "comment at the margin": (
        "def f():\n# one\n    pass",
        ">>> def f():\n...     # one\n...     pass",
    ),
    "comment before a clause": (
        "if a:\n  b()\n# no\nelse:\n  c()",
        ">>> if a:\n...   b()\n...   # no\n... else:\n...   c()",
    ),
    "blank line below a header": ("class A:\n\n    n = 1", ">>> class A:\n...     n = 1"),
    "match": (
        "match a:\n    case 1:\n        pass",
        ">>> match a:\n...     case 1:\n...         pass",
    ),
    "await": ("await a()", ">>> await a()"),
    "spacing of the code": ("f( a ,b )  #c", ">>> f( a ,b )  #c"),
    "one requirement": ("#required:GPU\na()", ">>> # doctest: +REQUIRES(env:GPU)\n>>> a()"),
    "two requirements": (
        "# required: xpu, distributed\na()",
        ">>> # doctest: +REQUIRES(env:XPU, env:DISTRIBUTED)\n>>> a()",
    ),
    "requirement below the code": (
        "a()\n# required: gpu",
        ">>> # doctest: +REQUIRES(env:GPU)\n>>> a()",
    ),
    "skiptest": (
        "# required: skiptest\na()",
        ">>> # doctest: +SKIP('marked as skiptest')\n>>> a()",
    ),
    "remark like a requirement": (
        "# required: a name\n# required: age\na()",
        ">>> # required: a name\n>>> # required: age\n>>> a()",
    ),
}


@pytest.mark.parametrize(("code", "wanted"), CONVERTED.values(), ids=CONVERTED)
def test_a_block_gets_prompts(formatted, code, wanted):
    assert formatted(documented(block(code)), setup=NAMES) == documented(block(wanted))


REWRITTEN = {
    "primary prompts": (
        ">>> for a in b:\n>>>     c()\n>>>\n>>>     d()\n1",
        ">>> for a in b:\n...     c()\n...\n...     d()\n1",
    ),
    "decorator": (">>> @a\n>>> def f(): pass", ">>> @a\n... def f(): pass"),
    "second statement": (">>> a = 1\n... print(a)\n1", ">>> a = 1\n>>> print(a)\n1"),
    "statement below a loop": (
        ">>> for a in b:\n...     c()\n... d()",
        ">>> for a in b:\n...     c()\n>>> d()",
    ),
    "no prompt in brackets": (">>> f(1,\n      2)", ">>> f(1,\n...   2)"),
    "no space": (">>>a = 1", ">>> a = 1"),
    "prompts out of line": (">>> f(1,\n  ...   2)", ">>> f(1,\n...   2)"),
    "blank line": (
        ">>> def f():\n...     a()\n\n...     b()",
        ">>> def f():\n...     a()\n...\n...     b()",
    ),
    "spelling": (
        ">>> a()  #DOCTEST:+skip( 'a ,b' ) -ellipsis # noqa",
        ">>> a()  # doctest: +SKIP('a ,b'), -ELLIPSIS # noqa",
    ),
    "requirements": (
        ">>> # xdoctest: requires(env: gpu,env:Own)",
        ">>> # xdoctest: +REQUIRES(env:GPU, env:Own)",
    ),
    "section without markup": ("a = f()\nprint(a)", ">>> a = f()\n>>> print(a)"),
    "code between prose": (
        "Make one first::\n\n    a = f()\n\nThen use it.\n\na.g()",
        "Make one first::\n\n    >>> a = f()\n\nThen use it.\n\n>>> a.g()",
    ),
    "fence": ("```python\na = 1\n```", "```python\n>>> a = 1\n\n```"),
    "level code": (DIRECTIVE + "a = 1\n\nThat is all.", block(">>> a = 1") + "\n\nThat is all."),
    "level prompts": (DIRECTIVE + PASSING, block(PASSING)),
    "no blank line": (".. code-block:: python\n    a = 1", block(">>> a = 1")),
    "options": (
        ".. code-block:: python\n   :name: n\na = 1",
        ".. code-block:: python\n   :name: n\n\n   >>> a = 1",
    ),
    "broken directive": ("..code-block:python:\n\n    a = 1", block(">>> a = 1")),
}


@pytest.mark.parametrize(("example", "wanted"), REWRITTEN.values(), ids=REWRITTEN)
def test_an_example_is_put_in_order(formatted, example, wanted):
    assert formatted(documented(example)) == documented(wanted)


UNCHANGED = {
    "closing dots": ">>> for a in b:\n...     c()\n...\n1",
    "bare prompt between statements": ">>> a = 1\n>>>\n>>> b = 2",
    "odd expected output": ">>> f()\n  a   \n...\n#b",
    "directive that opens a statement": ">>> # doctest: +SKIP\n... f()",
    "directive over two statements": ">>> f()  # doctest: +SKIP\n... g()",
    "exception of two statements": ">>> f()\n... g()\nTraceback (most recent call last):\nKeyError",
    "directive in a string": ">>> s = '#doctest:+skip'",
    "unknown directive": ">>> #doctest:+ellipsis, +SKPI",
    "prose": "See the guide, which has several.",
    "one word": "None",
    "labelled text": "Input: f(1)\nOutput: 2",
    "shell command": "python train.py --epochs 3",
    "other language": ".. code-block:: text\n\n    a = 1",
    "three columns": ".. code-block:: python\n\n   >>> a = 1",
    "code below prompts": PASSING + "\n\nf(1)",
}


@pytest.mark.parametrize("example", UNCHANGED.values(), ids=UNCHANGED)
def test_left_alone(formatted, example):
    assert formatted(documented(example)) == documented(example)


def test_a_section_is_indented_up_to_its_prose(formatted):
    source = 'def f():\n    """Do.\n\n    Examples:\n\n{}\n\n    See the guide too.\n    """\n'
    before, after = (
        textwrap.indent(block("a = 1"), " " * 4),
        textwrap.indent(block(">>> a = 1"), " " * 8),
    )
    assert formatted(source.format(before)) == source.format(after)


def test_a_level_section_is_not_cut_in_two(formatted):
    source = 'def f():\n    """Do.\n\n    Examples:\n\n    >>> a()\n\n'
    source += '    And then this.\n\n    >>> b()\n    """\n'
    assert formatted(source) == source


LOOP = '"""\nExample:\n    >>> for a in b:\n    PROMPT     c()\n"""'


@pytest.mark.parametrize(
    "source",
    [
        "add_docstr(table[0], {})",
        "DOC = {}\nf.__doc__ = DOC",
        "def attach(f, text):\n    f.__doc__ = text\nattach(g, {})",
        "class A:\n    size = property(get, doc={})",
    ],
)
def test_a_string_that_becomes_a_docstring_is_formatted(formatted, source):
    source = source.format(LOOP)
    assert formatted(source.replace("PROMPT", ">>>")) == source.replace("PROMPT", "...")


@pytest.mark.parametrize(
    "source",
    [
        "SAMPLE_DOC = {}",
        "register(table[0], {})",
        "render_docs({})",
        "TEXT = {}\nrender_docs(TEXT)",
        "Case(name, docstring={})",
        "@cases({})\ndef test(): pass",
    ],
)
def test_a_string_that_may_be_data_is_never_rewritten(project, source):
    source = source.format(
        LOOP.replace("PROMPT", ">>>").replace("c()", "print(1)\n    2").replace(" b:", " 'b':")
    )
    path = project.write("sample.py", source)
    for words in (["format"], ["lint", "--fix", "--unsafe-fixes"], ["run", "--update"]):
        project.call(*words)
        assert path.read_text() == source


def test_ruff_and_format_leave_each_other_alone(project):
    pytest.importorskip("ruff")
    ruff = [
        sys.executable,
        "-m",
        "ruff",
        "format",
        "--isolated",
        "--config=format.docstring-code-format=true",
    ]
    examples = [block(code) for code, _ in CONVERTED.values()] + [
        example for example, _ in REWRITTEN.values()
    ]
    path = project.write("sample.py", "".join(map(documented, examples)))
    texts = []
    for _ in range(3):
        project.call("format")
        texts.append(path.read_text())
        subprocess.run(ruff, capture_output=True, check=True)
        texts.append(path.read_text())
    assert len(set(texts[2:])) == 1


def test_tabs_stay_tabs(formatted):
    source = 'def f():\n\t"""Do.\n\n\tExample:\n{}\n\t"""\n'
    assert formatted(source.format("\tif a():\n\t\tb()"), setup=NAMES) == source.format(
        "\t\t>>> if a():\n\t\t... \tb()"
    )


def test_blocks_outside_examples_need_the_setting(formatted):
    source = documented(block("a = 1"), header="Notes:")
    assert formatted(source) == source
    assert formatted(source, preset="paddle") == documented(block(">>> a = 1"), header="Notes:")


@pytest.mark.parametrize(
    "source",
    [
        documented(block("a = 1") + "\n\n>>>b", header="Ignore:"),
        'def f():\n    return """\n>>> if a:\n>>>     b\n"""\n',
    ],
    ids=["opted out", "not documentation"],
)
def test_what_is_no_example_stays(formatted, source):
    assert formatted(source, convert="all") == source


def test_escapes_keep_their_spelling(formatted):
    source = (
        'def f():\n    """Do.\n\n    Example:\n        {0}a("\\x41\\\\n", \\\n  1)\n'
        '        {0}b(\\"""")\n    """\n'
    )
    source = source.replace('\\"""")', "'\\N{BULLET}')")
    assert formatted(source.replace("{0}", ""), setup=NAMES) == source.replace("{0}", ">>> ")


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("page.md", "# Title\n\n```python\n{}\n```\n\nText.\n"),
        ("page.rst", "Title\n=====\n\n" + DIRECTIVE + "{}\n"),
    ],
)
def test_pages(formatted, name, page):
    def holding(code):
        return page.format(textwrap.indent(code, "   " if name == "page.rst" else ""))

    assert formatted(holding(">>> if a:\n>>>   b"), name) == holding(">>> if a:\n...   b")
    assert formatted(holding("a = 1"), name) == holding("a = 1")
    assert formatted(holding("a = 1"), name, convert="all") == holding(">>> a = 1")


def test_what_is_left_is_reported_at_its_line_on_disk(project):
    path = project.write(
        "sample.py", documented(".. code-block:: python\n    a = 1") + documented(block("print 1"))
    )
    for words, code in ((["--check"], 1), ([], 0), (["--check"], 0)):
        result = project.call("format", *words)
        line = path.read_text().split("\n").index(" " * 12 + "print 1") + 1
        left = [
            (entry["rule"], entry["line"])
            for entry in result.report["diagnostics"]
            if not entry["fixable"]
        ]
        assert (result.code, left) == (code, [("invalid-syntax", line)])
        assert f"sample.py:{line}: left as it is: the block is not valid Python" in result.out


def test_a_template_with_a_placeholder_in_its_code_is_reported(project):
    source = 'f.__doc__ = """Do.\n\nExample:\n    a = {name}(1)\n""".format(name="f")\n'
    path = project.write("sample.py", source)
    assert "sample.py:4: left as it is: the block holds a placeholder" in project.call("format").out
    assert path.read_text() == source


def test_the_diff_is_a_patch(project):
    source = (
        ("# coding: latin-1\n" + documented("a = f('é')"))
        .replace("\n", "\r\n")
        .rstrip()
        .encode("latin-1")
    )
    path = project.write("a b.py", source)
    process = project.start("format", "--diff", text=False)
    patch, _ = process.communicate()
    assert (process.returncode, path.read_bytes()) == (1, source)
    project.write("change.patch", patch)
    project.git("apply", "change.patch")
    assert path.read_bytes() == source.replace(b"a = ", b">>> a = ")


def test_a_name_narrows_it(project):
    project.configure(f'setup = "{NAMES}"')
    path = project.write("sample.py", documented("a()", "f") + documented("a()", "fg"))
    project.call("format", "sample.f")
    assert path.read_text() == documented(">>> a()", "f") + documented("a()", "fg")


def test_a_broken_file_is_named_and_the_others_are_formatted(project):
    project.configure(f'setup = "{NAMES}"')
    project.write("a.py", documented("a()") + "def (:\n")
    other = project.write("b.py", documented("a()"))
    result = project.call("format")
    assert result.code == 1
    assert "a.py:7: file not rewritten: the file is not valid Python" in result.out
    assert other.read_text() == documented(">>> a()")


def test_a_clean_file_needs_neither_libcst_nor_its_own_import(project):
    project.write("sample.py", "raise SystemExit(9)\n" + documented(">>> for a in b:\n...     c()"))
    code = "import sys; from doccheck.cli import main; "
    code += "sys.exit(main(['format']) or 'libcst' in sys.modules)"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).returncode
        == 0
    )


UNTIDY = (
    'def f():\n    """Do.\n\n    Example:\n'
    '    >>> if 1:  #doctest:+ellipsis\n    >>>     pass\n    """\n'
)
TIDIED = {
    "directive-spelling": "# doctest: +ELLIPSIS",
    "indentation": "        >>> if 1:",
    "wrong-prompt": "...     pass",
}


@pytest.mark.parametrize("rule", TIDIED)
def test_each_formatting_rule_can_be_selected_and_ignored(project, rule):
    def applied(*flags):
        path = project.write("sample.py", UNTIDY)
        assert project.call("format", *flags).code == 0
        return {name for name, sign in TIDIED.items() if sign in path.read_text()}

    assert applied("--select", rule) == {rule}
    assert applied("--ignore", rule) == TIDIED.keys() - {rule}
    assert project.call("check", "--ignore", rule).code == 0
    assert [found["rule"] for found in project.call("check").report["diagnostics"]] == [rule]
    assert applied("--select", "undefined-name") == TIDIED.keys()


def test_lint_minds_a_matter_of_style_only_if_it_is_selected(project):
    project.write("sample.py", UNTIDY)
    assert [found["rule"] for found in project.call("lint").report["diagnostics"]] == [
        "wrong-prompt"
    ]
    assert project.call("lint", "--select", "indentation").code == 1


def test_only_libcst_tells_a_statement_that_shows_a_value_from_one_that_does_not(formatted):
    # Split off, the first statement of `shown` would no longer have its value compared.
    silent, shown = ">>> a, (b, c) = f()\nPROMPT b\n1", ">>> print(a) or 2\n... b\n2\n1"
    assert formatted(documented(silent.replace("PROMPT", "..."))) == documented(
        silent.replace("PROMPT", ">>>")
    )
    assert formatted(documented(shown)) == documented(shown)
