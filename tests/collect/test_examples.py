"""Which strings hold examples, and how they divide into examples and steps."""

import textwrap
import warnings
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xdoctest.parser import DoctestParser

from doccheck import find_examples
from doccheck.collect.files import parse_source
from doccheck.config import Settings
from doccheck.model import NOT_DOCUMENTATION, TEMPLATE, Module, SourceFile
from support import REPOSITORY, documented

TEXT = '"""Words.\n\n>>> 1\n1\n"""'


def examples(text, name="m.py", **options):
    return parse_source(SourceFile(Path(name), text), Module("m", ()), Settings(**options)).examples


def steps(example):
    [found] = examples(documented(example))
    return [(step.source, step.want) for step in found.steps]


@pytest.mark.parametrize(
    ("source", "name"),
    [
        (TEXT, "m:0"),
        (f"class A:\n  class B:\n    async def c(self):\n      {TEXT}", "m.A.B.c:0"),
        (f"def a():\n  def b():\n    {TEXT}", "m.a.b:0"),
        (f"try:\n  pass\nexcept E:\n  def a():\n    {TEXT}", "m.a:0"),
        (f"match x:\n  case 1:\n    def a():\n      {TEXT}", "m.a:0"),
        (f"SIZE: int = 1\n{TEXT}", "m.SIZE:0"),
        (f"class A:\n  def __init__(self):\n    self.b = 1\n    {TEXT}", "m.A.b:0"),
        (f"f.__doc__ = {TEXT}", "m.f:0"),
        (f"class A:\n  __doc__ = 'Head.' + shared + {TEXT}", "m.A:0"),
        (f"__doc__ += {TEXT}", "m:0"),
        (f"__test__ = {{'extra': {TEXT}}}", "m.__test__.extra:0"),
        (f"add_docstr(lib.add, {TEXT})", "m.lib.add:0"),
        (f"add = _add_docstr(C.add, {TEXT}.format(**shared))", "m.add:0"),
        (f"attach(f, {TEXT})", "m.f:0"),
        (f"def patch():\n  setattr(f, '__doc__', {TEXT})", "m.patch.f:0"),
        (f"@describe({TEXT})\ndef f(): pass", "m.f:0"),
        (f"class A:\n  p = property(get, doc={TEXT})", "m.A.p:0"),
        (f"SHARED = textwrap.dedent({TEXT})\nf.__doc__ = SHARED", "m.SHARED:0"),
        ("def f():\n  '>>> 1'", "m.f:0"),
    ],
)
def test_documentation_is_found_wherever_it_stands(source, name):
    [example] = examples(source)
    assert (example.id, example.skip) == (name, None)
    assert ">>> 1" in source.split("\n")[example.line - 1]


@pytest.mark.parametrize(
    ("source", "reasons"),
    [
        ('f.__doc__ = f"""\n>>> {name}(1)\n"""', [TEMPLATE]),
        ('f.__doc__ = """\n>>> 1\n{result}\n""".format(result=1)', [TEMPLATE]),
        ('DOC = """\n>>> %s(1)\n"""\nf.__doc__ = DOC % "f"', [TEMPLATE]),
        ('f.__doc__ = """\n>>> """ + name + """(1)\n"""', [TEMPLATE]),
        ('f.__doc__ = """\n>>> NAME(1)\n""".replace("NAME", "f")', [TEMPLATE]),
        ('f.__doc__ = f"""{summary}\n\n>>> {{1: 2}}\n"""', [None]),
        (f"def f():\n  raise ValueError({TEXT})", [NOT_DOCUMENTATION]),
        (f"SAMPLE = {TEXT}", [NOT_DOCUMENTATION]),
        (f"CASES = [Case('name', {TEXT})]", [NOT_DOCUMENTATION]),
        (f"def f():\n  yield {TEXT}", [NOT_DOCUMENTATION]),
        (f"def test():\n  docstring = {TEXT}\n  parse_docstring(docstring)", [NOT_DOCUMENTATION]),
        (f"def test():\n  check(docstring={TEXT})", [NOT_DOCUMENTATION]),
        ('PROMPT = ">>> "\nprint(">>> starting")  # >>> a comment', []),
        ('""">>>>>>> theirs"""', []),
    ],
)
def test_what_cannot_run_is_reported_with_its_reason(source, reasons):
    assert [example.skip for example in examples(source)] == reasons


@pytest.mark.parametrize(
    ("example", "expected"),
    [
        (">>> a = [\n...   1]\n>>> a\n[1]", [("a = [\n  1]", ""), ("a", "[1]")]),
        (">>> @d\n>>> def f():\n>>>     pass\n>>> f", [("@d\ndef f():\n    pass", ""), ("f", "")]),
        (">>> if a: b\n>>> else: c", [("if a: b\nelse: c", "")]),
        (
            ">>> s = '''\n    >>> x\n    ... y'''\n>>> s",
            [("s = '''\n>>> x\n... y'''", ""), ("s", "")],
        ),
        (">>> s = '''\nx\n\ny'''\n>>> s", [("s = '''\nx\n\ny'''", ""), ("s", "")]),
        (">>> f(1,\n      2)\n3", [("f(1,\n  2)", "3")]),
        (">>> f('(')\n...\nend", [("f('(')", "...\nend")]),
        (
            ">>> class A:\n...\n...     x = 1\n...\n>>> A",
            [("class A:\n\n    x = 1\n", ""), ("A", "")],
        ),
        (">>> a\n1\n\n... and so on, in prose.", [("a", "1")]),
        (">>> a\n  1\n>>> # note\n>>> b", [("a", "  1"), ("# note", ""), ("b", "")]),
        ("```\n>>> a\n1\n```\nProse.", [("a", "1")]),
        (">>>\xa0a\n1", [("a", "1")]),
    ],
)
def test_steps(example, expected):
    assert steps(example) == expected


def test_a_prompt_on_the_first_line_has_its_output_at_the_margin():
    [example] = examples('def f():\n    """>>> 1\n    1\n    """')
    assert example.steps[0].want == "1"


def test_headers_start_examples_and_opt_outs_are_set_aside():
    text = (
        '"""\n>>> a\n\nExample::\n  >>> b\n\nBenchmark:\n  >>> c\n'
        '\nNote:\n  >>> d\n\nExamples:\n  >>> # SCRIPT\n  >>> e\n"""'
    )
    found = [
        ([step.source for step in example.steps], bool(example.skip)) for example in examples(text)
    ]
    assert found == [(["a"], False), (["b", "d"], False), (["c"], True), (["# SCRIPT", "e"], True)]


def test_code_blocks_start_examples_only_when_asked():
    text = documented(
        ".. code-block:: python\n\n    >>> a\n\n.. code-block:: pycon\n    :name: b\n\n    >>> b"
    )
    assert [len(examples(text, split=split)) for split in ("section", "code-block")] == [1, 2]


def test_a_page_is_one_example_whose_directives_end_with_their_block():
    page = (
        "Example:\n\n```pycon\n>>> # doctest: +SKIP\n>>> a\n"
        "```\n\n```text\n>>> b\n```\n\n~~~\n>>> c\n~~~\n"
    )
    run, shown = examples(page, "page.md")
    assert [(step.line, step.skip) for step in run.steps] == [(4, ""), (5, ""), (13, None)]
    assert shown.skip == "in a block marked as text"


@pytest.mark.parametrize(
    ("comment", "skip", "requires"),
    [
        ("# xdoctest: +SKIP(it's (very) slow)", "it's (very) slow", ()),
        ('#doctest:+skip(reason="a, b")  # why', "a, b", ()),
        ("# doctest: +REQUIRES(env: GPU, module:a.b) +ELLIPSIS", None, ("env:GPU", "module:a.b")),
        ("# doctest: +REQUIRES(env:A, LINUX), -REQUIRES(env:A)", None, ("LINUX",)),
        ("# doc: a remark", None, ()),
        ("# f()  # doctest: +SKIP", None, ()),
    ],
)
def test_directives_hold_for_what_follows(comment, skip, requires):
    [example] = examples(documented(f">>> {comment}\n>>> '# doctest: -SKIP'"))
    assert (example.steps[1].skip, example.steps[1].requires, example.problems) == (
        skip,
        requires,
        (),
    )


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("+ELIPSIS", "did you mean 'ELLIPSIS'"),
        ("+SKIP('open", "never closed"),
        ("+TIMEOUT(soon)", "number of seconds"),
        ("+REQUIRES(gpu)", "did you mean 'env:GPU'"),
        ("+REQUIRES", "takes an argument"),
    ],
)
def test_a_bad_directive_is_explained(comment, message):
    [example] = examples(documented(f">>> 1  # doctest: {comment}"))
    assert message in example.problems[0].message


def prompt_lines(text):
    return {
        number
        for number, line in enumerate(text.split("\n"), 1)
        if line.lstrip().startswith(">>> ")
    }


def owned_lines(found):
    lines = (line for example in found for step in example.steps for line in step.code)
    # Within a multi-line string, ">>>" is part of the code.
    return sorted(line.line for line in lines if (line.prompt or line.code.lstrip()[:3]) == ">>>")


LINES = [
    *(
        ">>> a",
        ">>> if a:",
        ">>>     b",
        ">>> (",
        ">>> )",
        ">>> '''",
        ">>> \\",
        ">>> # note",
        ">>> @d",
        ">>> else:",
    ),
    *(
        "... c",
        "...     d",
        "...",
        "",
        "text",
        "Example:",
        "Ignore:",
        "Examples",
        "-----",
        "```",
        "```python",
        "~~~c",
    ),
    *(".. code-block:: python", ".. code:: text", ":name: x", "... # note"),
]
lines = st.lists(
    st.tuples(st.sampled_from(["", "  ", "    ", "\t"]), st.sampled_from(LINES)).map("".join),
    max_size=14,
)


@settings(max_examples=700, derandomize=True, deadline=None, database=None)
@given(
    lines,
    st.sampled_from(["m.py", "m.md", "m.rst"]),
    st.sampled_from(["section", "code-block"]),
    st.booleans(),
)
def test_every_prompt_of_any_text_belongs_to_exactly_one_example(lines, name, split, run_fences):
    text = "\n".join(['r"""', *lines, '"""'] if name == "m.py" else lines)
    assert owned_lines(examples(text, name, split=split, run_fences=run_fences)) == sorted(
        prompt_lines(text)
    )


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.sampled_from([*"+-(),'\"# :", "SKIP", "REQUIRES", "TIMEOUT", "env:A", "1", "nan"]),
        max_size=9,
    )
)
def test_any_directive_is_understood_or_reported(pieces):
    text = "".join(pieces)
    [example] = examples(f"'''\n>>> 1  # doctest: {text.replace(chr(39) * 3, '')} \n'''")
    assert (
        example.problems or example.steps[0].directives or not text.partition("#")[0].strip(" ,'")
    )


def test_every_prompt_line_of_a_real_tree_belongs_to_an_example():
    import xdoctest

    for tree in (Path(xdoctest.__file__).parent, REPOSITORY / "doccheck"):
        found = find_examples([tree], Settings())
        assert len(found) > 10
        for path in tree.rglob("*.py"):
            there = [example for example in found if example.path.resolve() == path.resolve()]
            lost = {
                n
                for n in prompt_lines(path.read_text("utf-8"))
                if not any(e.line <= n <= e.end_line for e in there)
            }
            assert not lost, path


STATEMENTS = [
    "x = 1",
    "f(\n    1,\n)",
    "if x:\n    y = 2\nelse:\n    y = 3",
    "@d\ndef g():\n    pass",
    "s = '''a\nb'''",
]


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(STATEMENTS),
            st.sampled_from([">>> ", "... "]),
            st.sampled_from(["", "out", "\ntext\n"]),
        ),
        min_size=1,
        max_size=5,
    )
)
def test_code_and_output_are_read_as_xdoctest_reads_them(parts):
    blocks = (
        ">>> " + code.replace("\n", f"\n{prompt}") + (f"\n{after}" if after else "")
        for code, prompt, after in parts
    )
    text = textwrap.dedent("\n".join(blocks))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = [part for part in DoctestParser().parse(text) if not isinstance(part, str)]
    ours = steps(text)
    assert "\n".join(source for source, _ in ours) == "\n".join(part.source for part in theirs)
    assert [want for _, want in ours if want] == [part.want for part in theirs if part.want]
