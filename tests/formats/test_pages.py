"""Markdown, MyST, MkDocs, MDX and reStructuredText as people write them."""

from pathlib import Path

import pytest

from doccheck.collect.files import parse_source
from doccheck.config import Settings
from doccheck.model import Module, SourceFile

PLAIN, CHECKED = [("a", "")], [("a", "1")]
FOUND = {
    "MyST options": ("md", "```{code-block} python\n:caption: A\n:linenos:\n\na\n```", PLAIN),
    "MyST options in YAML": ("md", "```{code-cell} python\n---\ntags: [x]\n---\na\n```", PLAIN),
    "MyST doctest": ("md", "```{doctest}\n:hide:\n>>> a\n1\n```", CHECKED),
    "code in a colon fence": ("md", ":::{code-block} python\na\n:::", PLAIN),
    "prompts right in a note": ("md", ":::note\n>>> a\n1\n:::\nText.", CHECKED),
    "eval-rst in a quote": (
        "md",
        "> ```{eval-rst}\n> - .. code:: python\n>\n>      a\n> ```",
        PLAIN,
    ),
    "Quarto cell": ("md", "```{python}\na\n```\n```{r}\nb\n```", PLAIN),
    "attributes before the language": ("md", '``` {#one title="b.c" .python}\na\n```', PLAIN),
    "highlighted lines": ("md", "```py{1,2}\na\n```", PLAIN),
    "tabs": (
        "md",
        '=== "One"\n\n    ```python\n    a\n    ```\n\n===+ "Two"\n    >>> a\n    1',
        PLAIN + CHECKED,
    ),
    "fence indented too far": (
        "md",
        "Term\n:   Text.\n\n        ```pycon\n        >>> a\n        1\n        ```",
        CHECKED,
    ),
    "tab as indentation": ("md", "-\tItem\n\n\t```pycon\n\t>>> a\n\t1\n\t```", CHECKED),
    "mkdocstrings entries": ("md", "::: lib.f\n\n::: lib.g\n\n```python\na\n```", PLAIN),
    "quote without a space": ("md", ">```pycon\n> >>> a\n>1\n>```", CHECKED),
    "output that looks like markup": (
        "md",
        "Text.\n>>> a\n- b\n> c\n# d\n---",
        [("a", "- b\n> c\n# d\n---")],
    ),
    "prompt below a quote": ("md", "> Text.\n>>> a\n1", CHECKED),
    "prompt deep in a paragraph": ("md", "> Text.\n>      >>> a\n>      1", CHECKED),
    "list item ends the output": ("md", "- >>> a\n  1\n- Next.", CHECKED),
    "fence ends the output": ("md", ">>> a\n1\n```sh\nls\n```", CHECKED),
    "comment": ("md", "<!--\n>>> a\n1 -->\nText.", CHECKED),
    "fence in a comment": ("md", "<!-- hidden\n```python\n\na\n```\n-->", PLAIN),
    "unclosed fence in a comment": ("md", "<!--\n```sh\n-->\n\n>>> a\n1", CHECKED),
    "fence right below a tag": ("md", "<details>\n```python\na\n\na\n```\n</details>", PLAIN * 2),
    "closing tags": ("md", "<details><pre>\n>>> a\n1\n</pre></details>\nText.", CHECKED),
    "closing tag on the line": ("md", "<pre>\n>>> a\n1</pre>", CHECKED),
    "tags as output": (
        "md",
        "<div>\n>>> a\n<div>\n</div>\n</p>\n</div>",
        [("a", "<div>\n</div>\n</p>")],
    ),
    "components": (
        "mdx",
        "<Tabs>\n    <Tab>\n        ```py\n        a\n        ```\n    </Tab>\n</Tabs>",
        PLAIN,
    ),
    "prompts in a component": ("mdx", "<Tip>\n>>> a\n1\n</Tip>", CHECKED),
    "statement with a gap": ("rst", ">>> if a:\n...   b\n\n...   c", [("if a:\n  b\n\n  c", "")]),
    "option without a blank line": ("rst", ".. code:: python\n  :name: n\n    a", PLAIN),
    "prompt behind a directive": ("rst", ".. note:: >>> a\n   1", CHECKED),
    "markup that is only shown": ("rst", "Write::\n\n   .. code:: python\n\n      a", []),
    "titles with backticks": ("rst", "One\n```\n\n.. code:: python\n\n  a\n\nTwo\n```", PLAIN),
    "fence in a text file": ("txt", "```pycon\n>>> a\n1\n```", CHECKED),
}


def examples(suffix, text):
    source = SourceFile(Path(f"page.{suffix}"), text)
    return parse_source(source, Module("page", ()), Settings(run_fences=True)).examples


@pytest.mark.parametrize(("suffix", "text", "expected"), FOUND.values(), ids=FOUND)
def test_what_is_found(suffix, text, expected):
    steps = [
        step for example in examples(suffix, text) for step in example.steps if not example.skip
    ]
    assert [(step.source, step.want) for step in steps] == expected
    assert all(step.code[0].code in text.split("\n")[step.line - 1] for step in steps)


SKIP = ">>> # doctest: +SKIP"


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("md", f"{SKIP}\n>>> a\n\n>>> b"),
        ("md", f"    {SKIP}\n\n    >>> a\n\nText.\n\n    >>> b"),
        ("md", f"- {SKIP}\n  >>> a\n- ```\n  >>> b\n  ```"),
        ("rst", f"{SKIP}\n>>> a\n\n>>> b"),
        ("rst", f"::\n\n  {SKIP}\n\n  >>> a\n\n>>> b"),
        ("rst", f".. doctest::\n\n  {SKIP}\n\n  >>> a\n\n>>> b"),
        ("rst", f".. code:: python\n\n{SKIP}\n\n>>> a\n\nText.\n\n>>> b"),
    ],
)
def test_a_directive_ends_with_its_block(suffix, text):
    [example] = examples(suffix, text)
    assert [step.source for step in example.steps if step.skip is None] == ["b"]


def test_a_blank_line_in_a_container_gets_the_prefix_with_its_text(project):
    page = "> - ```python\n>   def f():\n>       a = 1\n>\n>       return a\n>   ```\n"
    path = project.write("page.md", page)
    project.configure('convert = "all"')
    assert project.call("format").code == 0
    wanted = (
        "> - ```python\n>   >>> def f():\n>   ...     a = 1\n"
        ">   ...\n>   ...     return a\n>   ```\n"
    )
    assert path.read_text() == wanted


def test_removing_output_takes_its_prefix_along(project):
    path = project.write("page.md", "> ```pycon\n> >>> a = 1\n> 1\n> 2\n> ```\n")
    assert project.call("run", "--update").code == 0
    assert path.read_text() == "> ```pycon\n> >>> a = 1\n> ```\n"


@pytest.mark.parametrize(
    "page", ["<!--\n>>> print('a', '--' + '>')\nold\n-->\n", ">>> print('`' * 3)\nold\n\nText.\n"]
)
def test_output_that_would_change_the_markup_is_refused(project, page):
    path = project.write("page.md", page)
    assert (project.call("run", "--update").code, path.read_text()) == (1, page)
