"""Lints samples, in memory or on disk."""

from pathlib import Path

from doccheck.api.collecting import find_targets
from doccheck.api.linting import Linter
from doccheck.collect.files import parse_source
from doccheck.model import Module, SourceFile
from doccheck.settings import load_settings
from support import documented


def lint(source, *, name="sample.py", **options):
    linter = Linter(load_settings(config=None, **options))
    module = Module(Path(name).stem, (str(Path.cwd()),))
    return linter.lint_parsed(parse_source(SourceFile(Path(name), source), module, linter.settings, linter.marker))


def lint_files(paths, settings=None):
    settings = settings or load_settings(paths)
    return Linter(settings).lint(find_targets(paths, settings))


def marked(source, rule, **options):
    """The text that each finding of one rule underlines."""
    return [one.code[one.column - 1 :][: one.width] for one in lint(source, select=[rule], **options)]


def prompted(code):
    """A function whose example is `code`. A line gets a prompt unless it starts with "=", which marks output."""
    lines = [
        line[1:] if line.startswith("=") else f"{'...' if line.startswith((' ', 'else', 'except')) else '>>>'} {line}"
        for line in code.split("\n")
    ]
    return documented("\n".join(lines))


def docstring(text, prefix="r"):
    """A function with `text` below its summary."""
    body = "".join(f"    {line}".rstrip() + "\n" for line in text.split("\n"))
    return f'def f():\n    {prefix}"""Summary.\n\n{body}    """\n'
