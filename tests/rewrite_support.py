"""Rewrites a table of examples as one file, in one call."""

import ast

from support import documented


def rewritten(project, cases, *words):
    """Each case's example after the command, and the result."""
    path = project.write(
        "sample.py", "".join(documented(case[0], f"f{n}") for n, case in enumerate(cases.values()))
    )
    result = project.call(*words, "sample.py")
    texts = [
        ast.get_docstring(node).partition("Example:\n")[2]
        for node in ast.parse(path.read_text()).body
    ]
    examples = ["\n".join(line[4:] for line in text.split("\n")).rstrip() for text in texts]
    return dict(zip(cases, examples, strict=True)), result


def assert_left(project, cases, *words):
    examples, result = rewritten(project, cases, *words)
    changed = {name: text for name, text in examples.items() if text != cases[name][0]}
    assert not changed, changed
    messages = [entry["message"] for entry in result.report["diagnostics"]]
    causes = [cause for case in cases.values() for cause in case[1:]]
    assert len(messages) == len(causes), messages
    wrong = [pair for pair in zip(causes, messages, strict=True) if pair[0] not in pair[1]]
    assert not wrong, wrong
    assert result.code == 1
    return result
