"""Jupyter notebooks, and the cells of MyST pages."""

import json

import pytest


def cell(source, *tags, kind="code"):
    lines = source.splitlines(keepends=True)
    stored = [{"output_type": "stream", "name": "stdout", "text": ["stale\n"]}]
    return {"cell_type": kind, "metadata": {"tags": tags}, "outputs": stored, "source": lines}


def notebook(*cells, language="python"):
    metadata = {"kernelspec": {"language": language}}
    return json.dumps({"cells": cells, "metadata": metadata, "nbformat": 4}, indent=1)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_failure_names_its_line_and_its_cell(project, end):
    cells = cell("Words.", kind="markdown"), cell('a = "é"\nprint(a)'), cell("b = 1\nassert a == b")
    text = notebook(*cells)
    project.write("a.ipynb", "\ufeff" + text.replace("\n", end))
    [example] = project.call("run", "a.ipynb", "--strict").examples
    assert "assert a == b" in text.split("\n")[example["failure_line"] - 1]
    assert example["reason"] == "cell 3: AssertionError"


def test_in_a_folder_it_is_counted_and_runs_only_under_run_fences(project):
    project.write("a.ipynb", notebook(cell("undefined")))
    project.write("broken.ipynb", "{")
    result = project.call("check")
    assert (result.code, result.statuses) == (0, ["skipped", "skipped"])
    assert "run-fences" in result.examples[0]["reason"]
    project.configure("run-fences = true")
    assert project.call("run").statuses == ["failed", "error"]


def test_magics_tags_and_directives_hold(project):
    cells = [
        cell("%matplotlib inline\n!exit \\\n  1\nfiles = !ls\nprint?\nsize = (7\n% 4)"),
        cell("if size:\n    %pip install nothing\n    size += 1"),
        cell("%%bash\necho (\n"),
        cell("%%time\nif size:\n    !ls\n    size += 1"),
        cell("size += 1\n1 / 0\nsize += 1", "raises-exception"),
        cell("size = 0", "skip-execution"),
        cell("# doctest: +REQUIRES(env:GPU)\nsize = 0"),
        cell("%time size += 1\ndisplay(size)"),
        cell("undefined(files)", "skip-execution"),
        cell("def f(:", "raises-exception"),
        cell("assert size == 7, size"),
    ]
    project.write("a.ipynb", notebook(*cells))
    result = project.call("check", "a.ipynb")
    assert (result.code, result.statuses) == (0, ["passed"])
    assert result.examples[0]["skipped_steps"] == 9


@pytest.mark.parametrize("command", ["format", "lint --fix --unsafe-fixes", "run --update"])
def test_a_notebook_is_never_rewritten(project, command):
    text = notebook(cell("#doctest:+ellipsis\nimport random\nprint(random.random())\n#> 3"))
    file = project.write("a.ipynb", text)
    project.call(*command.split(), "a.ipynb")
    assert file.read_text() == text


@pytest.mark.parametrize(
    ("text", "line"), [('{\n"cells": [,]}', 2), ("[]", 1), ('{"cells": [{"source": 1}]}', 1)]
)
def test_a_broken_notebook_is_an_error_at_its_line(project, text, line):
    project.write("a.ipynb", text)
    [example] = project.call("run", "a.ipynb").examples
    assert (example["status"], example["failure_line"]) == ("error", line)
    assert "not valid notebook JSON" in example["reason"]


def test_other_languages_are_no_examples(project):
    project.configure("run-fences = true")
    project.write("a.ipynb", notebook(cell("x <- 1"), language="R"))
    project.write("a.md", "---\nkernelspec:\n  language: R\n---\n```{code-cell}\nx <- 1\n```\n")
    assert project.call("run").examples == []


def test_myst_cells_are_read_as_a_notebooks_are(project):
    project.configure("run-fences = true")
    page = (
        "```{code-cell} ipython3\n%load_ext nothing\na = 1\n```\n"
        "```{code-cell}\n:tags: [raises-exception]\n\na += 1\n1 / 0\n```\n"
        "```{code-cell}\n---\ntags:\n  - skip-execution\n---\na = 0\n```\n"
        "```{code-cell} python\nassert a == 3\n```\n"
    )
    project.write("a.md", page)
    [example] = project.call("run").examples
    assert page.split("\n")[example["failure_line"] - 1] == "assert a == 3"
    project.write("a.md", page.replace("== 3", "== 2"))
    assert project.call("check").code == 0
