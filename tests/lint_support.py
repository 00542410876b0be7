"""Lints samples, in memory or on disk."""

from pathlib import Path

from doccheck import load_settings
from doccheck.collect.files import parse_source
from doccheck.commands import Request, reading
from doccheck.commands.project import Project, find_targets
from doccheck.fix.draft import fix_all
from doccheck.formats import Search
from doccheck.lint.linter import Linter
from doccheck.model import Module, SourceFile
from doccheck.plugins import Registry
from support import documented


def linter_for(settings, **options):
    return Linter(settings, Registry(settings).rules, **options)


def collected(source, settings, name="sample.py"):
    module = Module(Path(name).stem, (str(Path.cwd()),), name.endswith(".py"))
    return parse_source(SourceFile(Path(name), source), module, settings, Search.MARKUP)


def lint(source, *, name="sample.py", **options):
    settings = load_settings(config=None, **options)
    return [
        found
        for found in linter_for(settings).findings(collected(source, settings, name))
        if not found.is_cosmetic
    ]


def lint_files(paths, settings=None):
    settings = settings or load_settings(paths)
    *_, finished = reading.lint(Project(settings, find_targets(paths, settings)), Request())
    return finished.report.findings


def format_draft(parsed, settings):
    return fix_all(parsed, linter_for(settings, formatting=True).findings, settings)


def marked(source, rule, **options):
    """The text that each finding of one rule underlines."""
    return [
        found.code[found.column - 1 :][: found.width]
        for found in lint(source, select=[rule], **options)
    ]


def prompted(code):
    """A function whose example is `code`. Lines get prompts, but "=" marks one as output."""
    lines = [
        line[1:]
        if line.startswith("=")
        else f"{'...' if line.startswith((' ', 'else', 'except')) else '>>>'} {line}"
        for line in code.split("\n")
    ]
    return documented("\n".join(lines))


def docstring(text, prefix="r"):
    """A function with `text` below its summary."""
    body = "".join(f"    {line}".rstrip() + "\n" for line in text.split("\n"))
    return f'def f():\n    {prefix}"""Summary.\n\n{body}    """\n'
