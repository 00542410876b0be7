"""Pages for Sphinx's doctest extension, with statuses that `tests/corpus` holds against Sphinx."""

import textwrap


def block(name, body, *options):
    return name, body, options


CODE = block("testcode", "print(1 + 1)")
PAGES = {
    "right": ([CODE, block("testoutput", "2")], "passed"),
    "wrong": ([CODE, block("testoutput", "3")], "failed"),
    "unexpected": ([CODE], "failed"),
    "no_echo": ([block("testcode", "1 + 1\nprint('a')\n3"), block("testoutput", "a")], "passed"),
    "no_value": ([block("testcode", "None"), block("testoutput", "None")], "failed"),
    "blank_lines": (
        [block("testcode", "print('a\\n\\n  >>> b')"), block("testoutput", "a\n\n  >>> b")],
        "passed",
    ),
    "exception": (
        [
            block("testcode", "1 / 0\nprint('never')"),
            block(
                "testoutput", "Traceback (most recent call last):\n  ...\nZeroDivisionError: any"
            ),
        ],
        "passed",
    ),
    "options": (
        [
            block("testcode", "print('a   b')"),
            block("testoutput", "a b", ":options: +NORMALIZE_WHITESPACE"),
        ],
        "passed",
    ),
    "option_off": ([CODE, block("testoutput", "...", ":hide:", ":options: -ELLIPSIS")], "failed"),
    "skipped_output": (
        [block("testcode", "1 / 0"), block("testoutput", "1", ":options: +SKIP")],
        "skipped",
    ),
    "late_setup": ([block("doctest", ">>> base\n2"), block("testsetup", "base = 2")], "passed"),
    "early_cleanup": ([block("testcleanup", "del x"), block("testcode", "x = 1")], "passed"),
    "bad_cleanup": ([block("testcode", "x = 1"), block("testcleanup", "del y")], "failed"),
    "groups": (
        [
            block("testsetup *", "base = 2"),
            block("testcode a, b", "x = base"),
            block("testcode a", "x += 1\nprint(x)"),
            block("doctest b", ">>> x\n2"),
            block("testoutput a", "3"),
            block("doctest", ">>> base, 'x' in dir()\n(2, False)"),
        ],
        "passed passed passed",
    ),
    "apart": ([block("testcode a", "x = 1"), block("testcode b", "x")], "passed failed"),
    "in_order": (
        [block("testsetup *", "x = 1"), block("testcode a", "x"), block("doctest b", ">>> x")],
        "passed failed",
    ),
    "skipif": (
        [block("doctest", ">>> 1 / 0", ":skipif: 1 < 2"), block("doctest", ">>> 1\n1")],
        "passed",
    ),
    "skipif_false": ([block("doctest", ">>> 1 / 0", ":skipif: 1 > 2")], "failed"),
    "skipif_all": (
        [block("testsetup", "x = 1"), block("testcode", "no python", ":skipif: True")],
        "skipped",
    ),
    "either_output": (
        [
            CODE,
            block("testoutput", "2", ":skipif: False"),
            block("testoutput", "3", ":skipif: True"),
        ],
        "passed",
    ),
    "neither_output": (
        [
            CODE,
            block("testoutput", "2", ":skipif: True"),
            block("testoutput", "3", ":skipif: False"),
        ],
        "failed",
    ),
    "pyversion": (
        [
            block("doctest", ">>> 1 / 0", ":pyversion: < 3.5"),
            block("doctest", ">>> 1\n1", ":pyversion: >3.5, <4"),
        ],
        "passed",
    ),
    "no_module": ([block("doctest", ">>> class A: pass\n>>> A\n<class 'A'>")], "passed"),
    "true_is_not_1": ([block("doctest", ">>> True\n1")], "failed"),
}


def as_rest(blocks):
    parts = []
    for head, body, options in blocks:
        name, _, groups = head.partition(" ")
        parts.append(
            f".. {name}:: {groups}".rstrip()
            + textwrap.indent("\n".join(["", *options, "", body]), "   ")
        )
    return "\n\nText.\n\n".join(parts) + "\n"


def as_myst(blocks):
    parts = []
    for head, body, options in blocks:
        name, _, groups = head.partition(" ")
        parts.append("\n".join([f"```{{{name}}} {groups}".rstrip(), *options, body, "```"]))
    return "\n\nText.\n\n".join(parts) + "\n"


def write_pages(project):
    """Writes each page in both markups, and returns the statuses by file."""
    for name, (blocks, _) in PAGES.items():
        project.write(f"rest_{name}.rst", as_rest(blocks))
        project.write(f"myst_{name}.md", as_myst(blocks))
    return {
        file: PAGES[name][1] for name in PAGES for file in (f"rest_{name}.rst", f"myst_{name}.md")
    }
