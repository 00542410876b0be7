"""The rules that read prompts, comments and markup. Tables pair text with what is underlined."""

import pytest

from lint_support import docstring, lint, marked
from support import PASSING, documented


def table(*rows):
    return pytest.mark.parametrize(("text", "expected"), rows)


@table(
    (">>> if 1:\n...     pass\n>>> else:\n...     pass", [">>>"]),
    (">>> @staticmethod\n>>> def g():\n>>>     pass", [">>>"]),
    (">>> a = 1\n... b = 2", ["..."]),
    (">>> a = [1,\n         2]", ["2]"]),
    (">>>a = 1", [">>>a"]),
    (">>> a = 1\n>> print(a)", [">>"]),
    (">>> for n in []:\n    print(n)", ["print(n)"]),
    (">>> for n in []:\n..     print(n)", ["..     print(n)"]),
    (">>> a = 1\nprint(a)", ["print(a)"]),
    ("# doctest: +SKIP\n>>> 1", ["# doctest: +SKIP"]),
    (">>> for n in []:\n...     pass\n...\n>>> # Next.\n>>> a = 1; b = 2", []),
    (">>> text = '''a\nb\n'''", []),
    (">>> # A remark.\n... a = 1", []),
    (">>> print('y = 2')\ny = 2\n... and so on", []),
    (">>> print('>> 1')\n>> 1", []),
)
def test_wrong_prompt(text, expected):
    assert marked(documented(text), "wrong-prompt") == expected


@table(
    (">>> def g():\n\n...     pass", ["...     pass"]),
    (">>> a = [1,\n\n...      2]", ["...      2]"]),
    (">>> if 1:\n...     pass\n\n... else:\n...     pass", ["... else:"]),
    (">>> def g():\n...     pass\n\n>>> g()", []),
    (">>> text = '''a\n\nb'''", []),
    (">>> a = 1\n\n... and then some prose.", []),
)
def test_blank_line_in_statement(text, expected):
    assert marked(documented(text), "blank-line-in-statement") == expected


@table(
    (">>> 1 + 1\n\n2", ["2"]),
    (">>> print('hello there')\n\nhello there", ["hello there"]),
    (">>> make()\n\nPoint(x=1, y=2)", ["Point(x=1, y=2)"]),
    (">>> x\ntensor([[1],\n\n        [2]])", ["[2]])"]),
    ("  >>> [1, 2]\n[1, 2]", ["[1, 2]"]),
    (">>> x = 'a b'\n>>> print(x)\n\na b", ["a b"]),
    (">>> run()\n\nThat prints nothing.", []),
    (">>> run()\n\n1. First, run it.", []),
    (">>> run()\n\n[1] A book about it.", []),
    (">>> run()\n\nPoint(1, 2) is what it makes.", []),
    (">>> a = 1\n\n2", []),
    (">>> x\nf((1 + ...)\n\nThat is all (for now).", []),
    ("```python\n>>> run()\n```\n\n42", []),
)
def test_detached_output(text, expected):
    assert marked(documented(text), "detached-output") == expected


@table(
    (">>> print(1)  # 1", ["# 1"]),
    (">>> x\n>>> # Tensor(shape=[1],\n>>> #        [1.])", ["# Tensor(shape=[1],"]),
    (">>> out = add(1, 2)\n>>> # out = [3]", ["# out = [3]"]),
    (">>> print('good day')\n>>> # good day", ["# good day"]),
    (">>> print(1)  # one\n>>> x = ones(2, 3)  # [2, 3]", []),
    (">>> print(1)  # 1\n1", []),
    (">>> prepare()\n>>> # width = 2", []),
    (">>> shape = make([2, 2])\n>>> # shape = [2, 2]\n>>> # shape = (2, 2)", []),
)
def test_output_in_comment(text, expected):
    assert marked(documented(text), "output-in-comment") == expected


@table(
    ("doctest: +SKIPP", 1),
    ("xdoctest: +TIMEOUT(soon)", 1),
    ("doctest +SKIP", 1),
    ("doctets: +SKIP", 1),
    ("doctest: +SKIP('a :)'), -ellipsis", 0),
    ("Never add +SKIP here.", 0),
    ("1 +NUMBER", 0),
)
def test_unknown_directive(text, expected):
    assert len(marked(documented(f">>> # {text}\n{PASSING}"), "unknown-directive")) == expected


@table(
    ("env:GUP", ["GUP"]),
    ("env:GPU, env:GPUS", ["GPUS"]),
    ("env:MULTIGPU==1", ["MULTIGPU"]),
    ("env:distributed", ["distributed"]),
    ("env:TORCH_DOCTEST_CUAD", ["TORCH_DOCTEST_CUAD"]),
    ("module:troch", ["troch"]),
    ("GPU", ["+REQUIRES"]),
    ("env:gpu, env:TPU, env:MPI, env:CUDA12, env:MY_SERVER, env:TORCH_DOCTEST_XPU", []),
    ("module:torchx, module:simpy, linux, --slow", []),
)
def test_unknown_requirement(text, expected):
    source = documented(f">>> # doctest: +REQUIRES({text})\n{PASSING}")
    assert marked(source, "unknown-requirement", preset="pytorch") == expected


def test_a_requirement_can_be_declared_known():
    source = documented(f">>> # doctest: +REQUIRES(env:GPUS)\n{PASSING}")
    assert marked(source, "unknown-requirement", known_requirements=["GPUS"]) == []


@table(
    (".. code-block:: python\n\n    # required: gpu\n    x = 1", ["# required: gpu"]),
    (">>> # Required: xpu, gpu\n>>> x = 1", ["# Required: xpu, gpu"]),
    ("# required: gpu\n>>> x = 1", ["# required: gpu"]),
    (">>> # required: patience\n>>> x = '# required: gpu'", []),
)
def test_legacy_requirement(text, expected):
    assert marked(documented(text), "legacy-requirement") == expected


@table(("+SKIP", 1), ("+SKIP('')", 1), ("+SKIP('slow')", 0), ("-SKIP", 0))
def test_skip_without_reason(text, expected):
    assert len(marked(documented(f">>> 1  # doctest: {text}"), "skip-without-reason")) == expected


@table(
    ("model = f()\nmodel.run()", [True]),
    (".. code-block:: python\n\n    print 'old'", [False]),
    ("See the tutorial.", []),
    ('SOME_VARIABLE="1,2"', []),
    (".. code-block:: bash\n\n    ls", []),
)
def test_legacy_example(text, expected):
    assert [
        bool(found.fix) for found in lint(documented(text), select=["legacy-example"])
    ] == expected


@table(
    (r">>> 'a\nb'", [r"\n"]),
    (r">>> 'a\tb'", [r"\t"]),
    (r">>> re.compile(r'\d+')", [r"\d"]),
    (r">>> b'\xe9'", [r"\xe9"]),
    (">>> 'it\\'s'", ["\\'"]),
    (">>> a = 1 + \\\n...     2", ["\\"]),
    (">>> text\n'a\\nb'", [r"\n"]),
    (r">>> 'a\\nb', '\u00e9'", []),
    (r">>> \"\"\"a\"\"\"", []),
    (">>> a = 1 + \\\n    2", []),
    (">>> print(table)\na\\tb", []),
    ("Ends lines with \\n.\n\n>>> 1", []),
)
def test_needs_raw_docstring(text, expected):
    assert marked(docstring(text, prefix=""), "needs-raw-docstring") == expected
    assert marked(docstring(text), "needs-raw-docstring") == []


def test_no_raw_prefix_is_offered_where_another_escape_needs_decoding():
    (found,) = lint(docstring(r">>> 'a\tb\\'", prefix=""), select=["needs-raw-docstring"])
    assert found.fix is None


@table(
    (".. code-block: python\n\n    >>> 1", 1),
    ("..code-block:: python\n\n    >>> 1", 1),
    (".. code-block::python\n\n    >>> 1", 1),
    (".. code_block:: python\n\n    >>> 1", 1),
    (".. code-block:: pyhton\n\n    >>> 1", 1),
    (".. code-block:: python\n\n>>> 1", 1),
    (".. code-block:: python\n    :name: one\n    >>> 1", 1),
    (".. code-block:: python\n\n    :name: one\n\n    >>> 1", 1),
    (".. code-block:: python", 1),
    ("```python\n>>> 1", 1),
    (".. code-block:: python\n    :name: one\n\n    >>> 1", 0),
    (".. code-block:: cython\n\n    cdef int a", 0),
    (".. code-block:: rst\n\n    .. code-block: python\n        >>> 1", 0),
    (">>> if 1:\n...     code\n\n.. comment: something", 0),
)
def test_malformed_code_block(text, expected):
    assert len(marked(docstring(text), "malformed-code-block")) == expected


@table(
    ("Exampel:\n    >>> 1", ["Exampel:"]),
    ("examples:\n    >>> 1", ["examples:"]),
    ("Examples\n    >>> 1", ["Examples"]),
    ("Examples\uff1a\n    >>> 1", ["Examples\uff1a"]),
    ("Exmples\n-------\n>>> 1", ["Exmples"]),
    ("Example: >>> 1", [">>>"]),
    ("Returns:\n    Nothing.\n\n    Examples:\n        >>> 1", ["Examples:"]),
    ("Examples\n--------\n>>> 1", []),
    ("Args:\n    a: A number.\n\n        Example::\n\n            >>> 1", []),
    ("Args:\n    example:\n        A sample.\n\nExample:\n    >>> 1", []),
    ("It adds, for\nexample:\n\n>>> 1", []),
    ("EXAMPLES\n========\n>>> 1", []),
    ("Explain:\n    >>> 1", []),
)
def test_section_header(text, expected):
    assert marked(docstring(text), "section-header") == expected


@pytest.mark.parametrize(
    "source",
    [
        'def f():\n    raise ValueError("""Write\n    >>> broken(\n    """)\n',
        'def f():\n    pass\nf.__doc__ = f"""\n>>> {call}(x,\n...  {more}\n"""\n',
        'DOC = """\nExample:\n    {start}\n    >>> started\n""".format(start=1)\n',
        docstring("Ignore:\n    >>> scratch("),
    ],
)
def test_what_is_no_example_or_not_known_is_left_alone(source):
    assert lint(source) == []


def test_pages_share_names_and_keep_exact_lines():
    page = (
        "# Title\n\n```pycon\n>>> a = 1\n```\n\n```text\n>>> (\n```\n\n```pycon\n>>> a + b\n```\n"
    )
    page = page.replace("\n", "\r\n")
    assert [(found.rule, found.line, found.column) for found in lint(page, name="page.md")] == [
        ("undefined-name", 12, 9)
    ]


def test_plain_fences_are_linted_only_when_they_run():
    page = "```python\nprint(b)\n```\n"
    assert marked(page, "undefined-name", name="page.md") == []
    assert marked(page, "undefined-name", name="page.md", run_fences=True) == ["b"]


def test_restructured_text_is_checked_for_its_directives():
    page = "Title\n=====\n\n.. code-block:: python\n   >>> 1\n   1\n"
    assert [(found.rule, found.line) for found in lint(page, name="page.rst")] == [
        ("malformed-code-block", 4)
    ]
