"""Blocks nested in random containers, held against markdown-it-py and docutils."""

import itertools
import os
import random
import re

import docutils.core
import pytest
from docutils import nodes
from markdown_it import MarkdownIt
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.colon_fence import colon_fence_plugin

from doccheck import find_examples

PAGES = int(os.environ.get("DOCCHECK_FUZZ_ROUNDS", "60"))


def behind(first, rest=None):
    """A container that puts `first` before its first line and `rest` before the others."""
    rest = " " * len(first) if rest is None else rest
    return lambda lines: [
        first + lines[0],
        *((rest + line) if line else rest.rstrip() for line in lines[1:]),
    ]


def labelled(label):
    """A field or a footnote. Its indentation is that of its least indented line below the first."""
    return lambda lines: behind(label, "   ")([*lines, "", "End."])


def below(*head, indent):
    return lambda lines: [*head, *behind(" " * indent)(lines)]


def between(opening, closing):
    return lambda lines: [*opening, *lines, *closing]


def fenced(mark, info):
    def wrap(lines):
        longest = max(
            (len(run) for line in lines for run in re.findall(f"{mark}+", line)), default=0
        )
        fence = mark * max(longest + 1, 3)
        return [fence + info, *lines, fence]

    return wrap


MARKDOWN = {
    "containers": [
        *map(behind, ["- ", "*   ", "1. ", "10) "]),
        behind("> ", "> "),
        lambda lines: ["Quoted.", "", *behind(" > ", " > ")(lines)],
        below("- Item.", "", indent=2),
        below('!!! note "Title"', "", indent=4),
        below("??? tip", indent=4),
        between(["<details>", "<summary>More</summary>", ""], ["", "</details>"]),
        fenced("`", "{note}"),
        fenced(":", "{tip}"),
    ],
    "blocks": [
        fenced("`", "pycon"),
        fenced("~", " python"),
        fenced("`", 'python title="a.py"'),
        fenced("`", " { .python .annotate }"),
        fenced("`", ""),
        below("Like this.", "", indent=4),
    ],
    "prose": [["Some *prose*."], ["```text", "Not an example.", "```"], ["## A title"]],
}
REST = {
    "containers": [
        *map(behind, ["- ", "*  ", "1. ", "#. ", "(a) "]),
        labelled(":Field: "),
        labelled(".. [#] "),
        below("- Item.", "", indent=2),
        below("A term", indent=4),
        below("Quoted.", "", indent=2),
        below(".. note::", "", indent=3),
        below(".. admonition:: Title", "   :class: wide", "", indent=3),
    ],
    "blocks": [
        lambda lines: lines,
        below("Like this::", "", indent=4),
        below("::", "", indent=1),
        below(".. code:: pycon", "", indent=3),
        below(".. code-block:: python", "   :class: one", "      two", "", indent=3),
    ],
    "prose": [["Some *prose*."], [".. code:: text", "", "   Not an example."]],
}


def markdown_parts(text):
    """The code of each example, and everything else that the page is rendered from."""
    code, rest = [], []
    for token in MarkdownIt().use(admon_plugin).use(colon_fence_plugin).parse(text):
        if re.fullmatch(r"\{\w+\}", token.info):
            inner_code, inner_rest = markdown_parts(token.content)
            code, rest = code + inner_code, [*rest, token.info, inner_rest]
        elif token.content.startswith(">>>") and token.type in ("fence", "code_block"):
            code, rest = [*code, token.content.rstrip()], [*rest, token.info]
        else:
            rest.append((token.type, token.content, token.info))
    return code, rest


def rest_parts(text):
    options = {"report_level": 5, "syntax_highlight": "none"}
    document = docutils.core.publish_doctree(text, settings_overrides=options)
    blocks = document.findall(
        lambda node: isinstance(node, nodes.literal_block | nodes.doctest_block)
    )
    examples = [node for node in blocks if node.astext().startswith(">>>")]
    code = [node.astext() for node in examples]
    for node in examples:
        node.clear()
    return code, re.sub(r' line="\d+"', "", document.pformat())


def page(chooser, markup, numbers):
    """A page whose examples have a wrong prompt and stale output."""

    def part(depth):
        if depth and chooser.random() < 0.75:
            inner = [part(depth - 1) for _ in range(chooser.randint(1, 2))]
            return chooser.choice(markup["containers"])(joined(inner))
        if chooser.random() < 0.2:
            return chooser.choice(markup["prose"])
        number = next(numbers)
        return chooser.choice(markup["blocks"])(
            [f">>> for a in [{number}]:", ">>>     print(a, '', ' b', sep='\\n')", "old"]
        )

    def joined(parts):
        return [
            line
            for at, one in enumerate(parts)
            for line in (*["", "Between.", ""] * bool(at), *one)
        ]

    return "\n".join(["Start.", "", *joined([part(chooser.randint(0, 4)) for _ in range(2)]), ""])


@pytest.mark.parametrize(
    ("suffix", "markup", "parts"), [("md", MARKDOWN, markdown_parts), ("rst", REST, rest_parts)]
)
def test_the_code_is_found_and_rewritten_within_its_containers(project, suffix, markup, parts):

    chooser, numbers = random.Random(suffix), itertools.count()
    pages = [page(chooser, markup, numbers) for _ in range(PAGES)]
    paths = [
        project.write(f"{at}.{suffix}", text.replace("\n", "\n" if at % 5 else "\r\n"))
        for at, text in enumerate(pages)
    ]
    found = 0
    for path, text in zip(paths, pages, strict=True):
        steps = [
            step for example in find_examples([path]) for step in example.steps if not example.skip
        ]
        assert [
            ">>> " + step.source.replace("\n", "\n>>> ") + f"\n{step.want}" for step in steps
        ] == parts(text)[0], text
        found += len(steps)
    assert found == next(numbers) > 2 * PAGES
    assert (
        project.call("format").code
        == project.call("run", "--update").code
        == project.call("check").code
        == 0
    )
    for path, text in zip(paths, pages, strict=True):
        (old_code, old_rest), (code, rest) = parts(text), parts(path.read_text())
        assert rest == old_rest, text
        shown = (
            re.sub(r"\[(\d+)\](.*)old$", r"[\1]\2\1\n<BLANKLINE>\n b", one, flags=re.DOTALL)
            for one in old_code
        )
        assert code == [one.replace("\n>>> ", "\n... ") for one in shown], text
